/* A 64-bit hash: multiplies, rotates and shifts on register pairs. */
#include "kernel.h"

uint64_t words[2048], hashes[64];
int length;

static uint64_t rotate(uint64_t x, int by) { return x << by | x >> (64 - by); }

KERNEL uint64_t hash(const uint64_t *p, int n, uint64_t seed) {
  uint64_t a = seed, b = ~seed;
  for (int i = 0; i + 1 < n; i += 2) {
    a = rotate(a + p[i] * 0x9e3779b97f4a7c15u, 31) * 5 + b;
    b = rotate(b ^ p[i + 1], 27) * 0xd1342543de82ef95u;
  }
  a ^= b >> 29, a *= 0x2545f4914f6cdd1du;
  return a ^ a >> 32;
}

void setup(void) { fill_random(words, sizeof words), length = opaque(128); }
void run(void) { for (int i = 0; i < 64; i++) hashes[i] = hash(words + 30 * i, length - i, i); }
uint32_t check(void) { return digest(hashes, sizeof hashes); }
