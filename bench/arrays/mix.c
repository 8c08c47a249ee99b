/* Mixes two audio streams with saturation. */
#include "kernel.h"

int16_t left[3001], right[3001], mixed[3001];
int samples;

KERNEL void mix(const int16_t *a, const int16_t *b, int16_t *out, int n) {
  for (int i = 0; i < n; i++) {
    int sum = a[i] + b[i];
    out[i] = (int16_t)(sum > 32767 ? 32767 : sum < -32768 ? -32768 : sum);
  }
}

void setup(void) { fill_random(left, sizeof left), fill_random(right, sizeof right), samples = opaque(3001); }
void run(void) { mix(left, right, mixed, samples); }
uint32_t check(void) { return digest(mixed, sizeof mixed); }
