/* Compresses text and noisy samples at three levels, and expands them again. */
#include "kernel.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { TEXT = 96 << 10, SAMPLES = 32 << 10, SIZE = TEXT + SAMPLES, LEVELS = 3 };
static const int levels[LEVELS] = {1, 6, 9};
static uint8_t input[SIZE], packed[LEVELS][2 * SIZE], unpacked[LEVELS][SIZE];
static uLongf packed_size[LEVELS], crc[LEVELS];

void setup(void) {
  fill_text(input, TEXT);
  for (int i = TEXT; i < SIZE; i++) input[i] = input[i - 1] + next_random() % 7 - 3;
}

void run(void) {
  for (int i = 0; i < LEVELS; i++) {
    uLongf size = SIZE;
    packed_size[i] = sizeof packed[i];
    if (compress2(packed[i], &packed_size[i], input, SIZE, levels[i]) != Z_OK) abort();
    if (uncompress(unpacked[i], &size, packed[i], packed_size[i]) != Z_OK || size != SIZE) abort();
    crc[i] = crc32(0, unpacked[i], SIZE);
  }
}

uint32_t check(void) {
  for (int i = 0; i < LEVELS; i++) {
    if (memcmp(input, unpacked[i], SIZE)) abort();
    printf("level %d: %lu bytes, crc %08lx\n", levels[i], packed_size[i], crc[i]);
  }
  return digest(packed, sizeof packed);
}
