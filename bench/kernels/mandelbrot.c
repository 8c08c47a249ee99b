/* Single-precision iteration with an exit that depends on the data. */
#include "kernel.h"

uint8_t image[32][48];
int limit;

KERNEL void render(uint8_t (*out)[48], int most, float step) {
  for (int row = 0; row < 32; row++)
    for (int column = 0; column < 48; column++) {
      float cx = column * step - 2.0f, cy = row * step - 1.0f, x = 0, y = 0;
      int n = 0;
      for (; n < most && x * x + y * y <= 4.0f; n++) {
        float next = x * x - y * y + cx;
        y = 2.0f * x * y + cy, x = next;
      }
      out[row][column] = n;
    }
}

void setup(void) { limit = opaque(40); }
void run(void) { render(image, limit, 0.0625f); }
uint32_t check(void) { return digest(image, sizeof image); }
