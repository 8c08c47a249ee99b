/* Changes case, counts a letter, and applies a key stream. */
#include "kernel.h"

uint8_t letters[5000], upper[5000], key[5000];
uint32_t found;
int length;

KERNEL void to_upper(const uint8_t *in, uint8_t *out, int n) {
  for (int i = 0; i < n; i++) out[i] = in[i] >= 'a' && in[i] <= 'z' ? in[i] - 32 : in[i];
}

KERNEL uint32_t occurrences(const uint8_t *p, int n, uint8_t wanted) {
  uint32_t count = 0;
  for (int i = 0; i < n; i++) count += p[i] == wanted;
  return count;
}

KERNEL void encipher(uint8_t *p, const uint8_t *stream, int n) {
  for (int i = 0; i < n; i++) p[i] ^= stream[i];
}

void setup(void) { fill_text(letters, sizeof letters), fill_random(key, sizeof key), length = opaque(4999); }
void run(void) { to_upper(letters, upper, length), found = occurrences(upper, length, (uint8_t)opaque('E')), encipher(upper, key, length); }
uint32_t check(void) { return digest(upper, sizeof upper) ^ found; }
