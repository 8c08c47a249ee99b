/* Level 1 linear algebra on words and floats. */
#include "kernel.h"

int32_t a[1000], b[1000], c[1000], product;
float x[1000], y[1000];
int length;

KERNEL void add(const int32_t *p, const int32_t *q, int32_t *out, int n) {
  for (int i = 0; i < n; i++) out[i] = (int32_t)((uint32_t)p[i] + (uint32_t)q[i]);
}

KERNEL int32_t dot(const int32_t *p, const int32_t *q, int n) {
  uint32_t sum = 0;
  for (int i = 0; i < n; i++) sum += (uint32_t)p[i] * (uint32_t)q[i];
  return (int32_t)sum;
}

KERNEL void saxpy(float factor, const float *in, float *out, int n) {
  for (int i = 0; i < n; i++) out[i] += factor * in[i];
}

void setup(void) {
  fill_random(a, sizeof a), fill_random(b, sizeof b), length = opaque(1000);
  for (int i = 0; i < 1000; i++) x[i] = (float)(a[i] >> 20), y[i] = (float)(b[i] >> 20);
}
void run(void) { add(a, b, c, length), product = dot(a, c, length), saxpy(0.25f, x, y, length); }
uint32_t check(void) { return digest(c, sizeof c) ^ digest(y, sizeof y) ^ (uint32_t)product; }
