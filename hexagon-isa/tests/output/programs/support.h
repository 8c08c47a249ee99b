// What a test program needs in place of a C library. It defines `test`, and this file the rest.
#include <stddef.h>
#include <stdint.h>

enum { SYS_WRITE = 64, SYS_EXIT = 94, SYS_SIGACTION = 134, SYS_MMAP = 222, SYS_MPROTECT = 226 };

static inline long sys(long number, long a, long b, long c, long d) {
    register long r6 __asm__("r6") = number, r0 __asm__("r0") = a, r1 __asm__("r1") = b,
                  r2 __asm__("r2") = c, r3 __asm__("r3") = d, r4 __asm__("r4") = -1,
                  r5 __asm__("r5") = 0;
    __asm__ volatile("trap0(#1)"
                     : "+r"(r0)
                     : "r"(r6), "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(r5)
                     : "memory");
    return r0;
}

static void put(const void *bytes, long size) {
    for (long done; size > 0; size -= done, bytes += done)
        if ((done = sys(SYS_WRITE, 1, (long)bytes, size, 0)) < 0) sys(SYS_EXIT, 2, 0, 0, 0);
}

static void finish(const char *text, int status) {
    for (; *text; text++) put(text, 1);
    sys(SYS_EXIT, status, 0, 0, 0);
}

#define CHECK(condition) ((condition) ? (void)0 : finish("failed: " #condition "\n", 1))

void *memcpy(void *to, const void *from, size_t size) {
    for (size_t i = 0; i < size; i++) ((volatile char *)to)[i] = ((const char *)from)[i];
    return to;
}

void *memset(void *to, int byte, size_t size) {
    for (size_t i = 0; i < size; i++) ((volatile char *)to)[i] = byte;
    return to;
}

static inline void set_thread_pointer(void *end) { __asm__ volatile("ugp = %0" ::"r"(end) : "memory"); }

void test(void);

void _start(void) {
    test();
    finish("passed\n", 0);
}
