/* Scales samples by a Q15 gain, and narrows them to 8 bits. */
#include "kernel.h"

int16_t pcm[3000];
uint8_t narrow[3000];
int samples, level;

KERNEL void scale(int16_t *x, int n, int16_t gain) {
  for (int i = 0; i < n; i++) x[i] = (int16_t)(x[i] * gain >> 15);
}

KERNEL void quantise(const int16_t *x, uint8_t *out, int n) {
  for (int i = 0; i < n; i++) {
    int v = (x[i] >> 6) + 128;
    out[i] = (uint8_t)(v < 0 ? 0 : v > 255 ? 255 : v);
  }
}

void setup(void) { fill_random(pcm, sizeof pcm), samples = opaque(3000), level = opaque(23170); }
void run(void) { scale(pcm, samples, (int16_t)level), quantise(pcm, narrow, samples); }
uint32_t check(void) { return digest(narrow, sizeof narrow); }
