/* Writes and reads exponential Golomb codes through a bit buffer. */
#include "kernel.h"

uint16_t values[3000], decoded[3000];
uint8_t stream[12000];
int count;

KERNEL void encode(const uint16_t *in, int n, uint8_t *out) {
  uint32_t buffer = 0;
  int held = 0;
  for (int i = 0; i < n; i++) {
    uint32_t code = in[i] + 1;
    int width = 63 - 2 * __builtin_clz(code);
    buffer = buffer << width | code;
    for (held += width; held >= 8;) held -= 8, *out++ = buffer >> held;
  }
  *out = buffer << (8 - held);
}

KERNEL void decode(const uint8_t *in, int n, uint16_t *out) {
  uint32_t buffer = 0;
  int held = 0;
  for (int i = 0; i < n; i++) {
    for (; held <= 24; held += 8) buffer |= (uint32_t)*in++ << (24 - held);
    int width = 2 * __builtin_clz(buffer) + 1;
    out[i] = (buffer >> (32 - width)) - 1;
    buffer <<= width, held -= width;
  }
}

void setup(void) {
  for (int i = 0; i < 3000; i++) {
    uint32_t r = next_random();
    values[i] = r >> 21 >> r % 11;
  }
  count = opaque(3000);
}
void run(void) { encode(values, count, stream), decode(stream, count, decoded); }
uint32_t check(void) { return digest(stream, sizeof stream) ^ digest(decoded, sizeof decoded); }
