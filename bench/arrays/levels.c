/* Brightens, thresholds and subtracts 8-bit images, a row at a time. */
#include "kernel.h"

uint8_t image[40][100], other[40][100], result[3][40][100];
int width;

KERNEL void brighten(const uint8_t *in, uint8_t *out, int n, uint8_t by) {
  for (int i = 0; i < n; i++) out[i] = (uint8_t)(in[i] + by > 255 ? 255 : in[i] + by);
}

KERNEL void threshold(const uint8_t *in, uint8_t *out, int n, uint8_t level) {
  for (int i = 0; i < n; i++) out[i] = in[i] > level ? 255 : 0;
}

KERNEL void difference(const uint8_t *a, const uint8_t *b, uint8_t *out, int n) {
  for (int i = 0; i < n; i++) out[i] = (uint8_t)(a[i] > b[i] ? a[i] - b[i] : b[i] - a[i]);
}

void setup(void) { fill_random(image, sizeof image), fill_random(other, sizeof other), width = opaque(100); }
void run(void) {
  for (int y = 0; y < 40; y++) {
    brighten(image[y], result[0][y], width, other[y][0]);
    threshold(image[y], result[1][y], width, other[y][1]);
    difference(image[y], other[y], result[2][y], width);
  }
}
uint32_t check(void) { return digest(result, sizeof result); }
