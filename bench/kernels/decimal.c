/* Prints 64-bit numbers in decimal and reads them back. */
#include "kernel.h"

int64_t numbers[400], sum;
char text[400 * 22];
int count;

KERNEL char *print(char *out, int64_t value) {
  char digits[20];
  int n = 0;
  uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
  if (value < 0) *out++ = '-';
  do digits[n++] = '0' + rest % 10; while (rest /= 10);
  while (n) *out++ = digits[--n];
  *out++ = ',';
  return out;
}

KERNEL int64_t total(const char *p) {
  uint64_t all = 0;
  for (; *p; p++) {
    int negative = *p == '-';
    uint64_t value = 0;
    for (p += negative; *p != ','; p++) value = value * 10 + (*p - '0');
    all += negative ? -value : value;
  }
  return all;
}

void setup(void) {
  fill_random(numbers, sizeof numbers), count = opaque(400);
  for (int i = 0; i < 400; i++) numbers[i] >>= i % 60;
}
void run(void) {
  char *end = text;
  for (int i = 0; i < count; i++) end = print(end, numbers[i]);
  sum = total(text);
}
uint32_t check(void) { return digest(text, sizeof text) ^ digest(&sum, sizeof sum); }
