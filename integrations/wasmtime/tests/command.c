/* Uses each part of WASI that the runtime has. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static long long nanoseconds(clockid_t clock) {
  struct timespec now;
  if (clock_gettime(clock, &now)) abort();
  return now.tv_sec * 1000000000ll + now.tv_nsec;
}

int main(int argc, char **argv) {
  long long start = nanoseconds(CLOCK_MONOTONIC), random = 0;
  for (int i = 1; i < argc; i++) printf("[%s]", argv[i]);
  for (int c; (c = getchar()) != EOF;) putchar(c);
  if (nanoseconds(CLOCK_MONOTONIC) <= start) abort();
  if (getentropy(&random, sizeof random) || !random) abort();
  if (getenv("PATH") || fopen("/dev/null", "r")) abort();
  fprintf(stderr, "%lld\n", nanoseconds(CLOCK_REALTIME) / 1000000000);
  return argc;
}
