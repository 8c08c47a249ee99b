/* Levenshtein distance between two strings, one row at a time. */
#include "kernel.h"

uint8_t text[320];
uint16_t row[161];
int length;

KERNEL void distance(const uint8_t *a, const uint8_t *b, int n, uint16_t *cost) {
  for (int j = 0; j <= n; j++) cost[j] = j;
  for (int i = 1; i <= n; i++) {
    int diagonal = cost[0];
    cost[0] = i;
    for (int j = 1; j <= n; j++) {
      int best = diagonal + (a[i - 1] != b[j - 1]);
      diagonal = cost[j];
      if (diagonal + 1 < best) best = diagonal + 1;
      if (cost[j - 1] + 1 < best) best = cost[j - 1] + 1;
      cost[j] = best;
    }
  }
}

void setup(void) { fill_text(text, sizeof text), length = opaque(160); }
void run(void) { distance(text, text + 160, length, row); }
uint32_t check(void) { return digest(row, sizeof row); }
