/* Cross-fades two 8-bit planes, and smooths the result. */
#include "kernel.h"

uint8_t from[4000], to[4000], faded[4000], smoothed[4000];
int length, weight;

KERNEL void fade(const uint8_t *a, const uint8_t *b, uint8_t *out, int n, uint8_t alpha) {
  for (int i = 0; i < n; i++) out[i] = (uint8_t)((a[i] * alpha + b[i] * (255 - alpha) + 128) >> 8);
}

KERNEL void smooth(const uint8_t *in, uint8_t *out, int n) {
  for (int i = 1; i < n - 1; i++) out[i] = (uint8_t)((in[i - 1] + 2 * in[i] + in[i + 1] + 2) >> 2);
}

void setup(void) { fill_random(from, sizeof from), fill_random(to, sizeof to), length = opaque(4000), weight = opaque(77); }
void run(void) { fade(from, to, faded, length, (uint8_t)weight), smooth(faded, smoothed, length); }
uint32_t check(void) { return digest(smoothed, sizeof smoothed); }
