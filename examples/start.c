// The whole of a Linux program that needs no C library. Its exit status is the result of a CLIF function.
int sum_of_squares(int a, int b);

void _start(void) {
    int result = sum_of_squares(3, 4);
    register int status __asm__("r0") = result, exit_group __asm__("r6") = 94;
    __asm__ volatile("trap0(#1)" : : "r"(status), "r"(exit_group));
}
