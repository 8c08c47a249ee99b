/* Decodes UTF-8 to UTF-16 with a state machine, replacing what is malformed. */
#include "kernel.h"

uint8_t bytes[10000];
uint16_t units[10000];
int size;

KERNEL void decode(const uint8_t *in, int n, uint16_t *out) {
  uint32_t code = 0, pending = 0;
  for (int i = 0; i < n; i++) {
    uint8_t c = in[i];
    if (pending) {
      if ((c & 0xc0) != 0x80) pending = 0, *out++ = 0xfffd;
      else if (code = code << 6 | (c & 0x3f), --pending == 0) {
        if (code < 0x10000) *out++ = code;
        else *out++ = 0xd7c0 + (code >> 10), *out++ = 0xdc00 | (code & 0x3ff);
      }
    } else if (c < 0x80) *out++ = c;
    else if (c >= 0xc2 && c < 0xe0) code = c & 0x1f, pending = 1;
    else if (c >= 0xe0 && c < 0xf0) code = c & 0x0f, pending = 2;
    else if (c >= 0xf0 && c < 0xf5) code = c & 0x07, pending = 3;
    else *out++ = 0xfffd;
  }
}

void setup(void) {
  static const uint8_t leads[8] = {'a', 'e', ' ', 't', 0xc3, 0xd0, 0xe4, 0xf1}, tails[8] = {0, 0, 0, 0, 1, 1, 2, 3};
  for (int i = 0; i < 9996;) {
    uint32_t kind = next_random() >> 29;
    bytes[i++] = leads[kind];
    for (int k = 0; k < tails[kind]; k++) bytes[i++] = 0x80 + next_random() % 65;
  }
  size = opaque(sizeof bytes);
}
void run(void) { decode(bytes, size, units); }
uint32_t check(void) { return digest(units, sizeof units); }
