/* Autocorrelation of speech samples, in 64 bits. */
#include "kernel.h"

int16_t frame[240];
int64_t lags[32];
int length;

KERNEL void correlate(const int16_t *x, int n, int64_t *out) {
  for (int lag = 0; lag < 32; lag++) {
    int64_t sum = 0;
    for (int i = lag; i < n; i++) sum += x[i] * x[i - lag];
    out[lag] = sum;
  }
}

void setup(void) { fill_random(frame, sizeof frame), length = opaque(240); }
void run(void) { correlate(frame, length, lags); }
uint32_t check(void) { return digest(lags, sizeof lags); }
