/* Counts the squares that rooks and knights reach on 64-bit chess boards. */
#include "kernel.h"

uint64_t boards[300][3];
uint32_t scores[300];
int count;

static const uint64_t NOT_A = 0xfefefefefefefefeu, NOT_H = 0x7f7f7f7f7f7f7f7fu;

KERNEL uint32_t mobility(uint64_t rooks, uint64_t knights, uint64_t empty) {
  uint32_t score = 0;
  for (; knights; knights &= knights - 1) {
    uint64_t at = knights & -knights, east = at << 1 & NOT_A, west = at >> 1 & NOT_H;
    uint64_t one = east | west, two = (east << 1 & NOT_A) | (west >> 1 & NOT_H);
    score += __builtin_popcountll((one << 16 | one >> 16 | two << 8 | two >> 8) & empty);
  }
  for (; rooks; rooks &= rooks - 1) {
    int square = __builtin_ctzll(rooks);
    for (uint64_t at = 1ull << square; (at = at << 8 & empty);) score += 2;
    for (uint64_t at = 1ull << square; (at = at >> 1 & NOT_H & empty);) score += square & 7;
  }
  return score;
}

void setup(void) {
  for (int i = 0; i < 300; i++) {
    uint64_t r[4];
    fill_random(r, sizeof r);
    boards[i][0] = r[0] & r[1] & r[2] & r[3], boards[i][1] = r[0] & r[1] & ~r[2] & r[3], boards[i][2] = ~(r[0] & r[1]);
  }
  count = opaque(300);
}
void run(void) { for (int i = 0; i < count; i++) scores[i] = mobility(boards[i][0], boards[i][1], boards[i][2]); }
uint32_t check(void) { return digest(scores, sizeof scores); }
