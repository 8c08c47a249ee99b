/* Horspool's substring search, for patterns taken from the text itself. */
#include "kernel.h"

uint8_t text[8192];
uint32_t found[12];
int size;

KERNEL uint32_t occurrences(const uint8_t *s, int n, const uint8_t *pattern, int m) {
  uint8_t skip[256];
  uint32_t count = 0;
  for (int c = 0; c < 256; c++) skip[c] = m;
  for (int i = 0; i < m - 1; i++) skip[pattern[i]] = m - 1 - i;
  for (int at = 0; at + m <= n; at += skip[s[at + m - 1]]) {
    int i = m - 1;
    while (i >= 0 && s[at + i] == pattern[i]) i--;
    count += i < 0;
  }
  return count;
}

void setup(void) { fill_text(text, sizeof text), size = opaque(sizeof text); }
void run(void) { for (int i = 0; i < 12; i++) found[i] = occurrences(text, size, text + 97 * i, 3 + i); }
uint32_t check(void) { return digest(found, sizeof found); }
