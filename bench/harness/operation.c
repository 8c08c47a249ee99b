/* Applies OPERATION to 1,000 triples of operands of type T, each made by OPERAND. */
#include "kernel.h"

T x[1000], y[1000], z[1000], results[1000];

/* An integer of a random length, so that quotients of every size occur. */
#define INTEGER (T)(((uint64_t)next_random() << 32 | next_random()) >> (64 - 8 * sizeof(T)) >> next_random() % (8 * sizeof(T)) | 1)
#define REAL (T)((next_random() + 1.0) / (next_random() % 1000000 + 1.0))

KERNEL T operate(T a, T b, T c) { return OPERATION; }

void setup(void) {
  for (int i = 0; i < 1000; i++) {
    T a = OPERAND, b = OPERAND;
    x[i] = a > b ? a : b, y[i] = a > b ? b : a, z[i] = OPERAND;
  }
}
void run(void) { for (int i = 0; i < 1000; i++) results[i] = operate(x[i], y[i], z[i]); }
uint32_t check(void) { return digest(results, sizeof results); }
