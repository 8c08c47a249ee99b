/* The Internet checksum, and the mean, variance and range of a signal. */
#include "kernel.h"

uint16_t packet[750];
uint8_t pixels[3000];
int16_t signal_[2000];
uint32_t results[5];
int words, count, samples;

KERNEL uint32_t checksum(const uint16_t *p, int n) {
  uint32_t sum = 0;
  while (n-- > 0) sum += *p++;
  while (sum >> 16) sum = (sum & 0xffff) + (sum >> 16);
  return ~sum & 0xffff;
}

KERNEL void moments(const uint8_t *p, int n, uint32_t *out) {
  uint32_t sum = 0, squares = 0;
  for (int i = 0; i < n; i++) sum += p[i], squares += p[i] * p[i];
  out[0] = sum, out[1] = squares;
}

KERNEL void range(const int16_t *x, int n, uint32_t *out) {
  int low = 32767, high = -32768;
  for (int i = 0; i < n; i++) low = x[i] < low ? x[i] : low, high = x[i] > high ? x[i] : high;
  out[0] = (uint32_t)low, out[1] = (uint32_t)high;
}

void setup(void) {
  fill_random(packet, sizeof packet), fill_random(pixels, sizeof pixels), fill_random(signal_, sizeof signal_);
  words = opaque(750), count = opaque(3000), samples = opaque(2000);
}
void run(void) { results[0] = checksum(packet, words), moments(pixels, count, results + 1), range(signal_, samples, results + 3); }
uint32_t check(void) { return digest(results, sizeof results); }
