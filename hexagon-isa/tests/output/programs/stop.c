// For each packet of the code linked after this file: replaces it with a fault, runs `outermost`
// afresh, and if the packet is reached writes its address, the registers and the stack. Ends by
// writing the number of packets.
#include "support.h"

enum { STACK_WORDS = 10240, PARSE_BITS = 0xc000, NOP = 0x7f00c000 };
// `{ r28 = memw(gp+#0) }`, and GP is zero.
enum { FAULT = 0x4980c01c };

extern uint32_t our_code[], our_code_end[], stack_top[];
void run(void), restart(void);
int busy(int *, int), framed(int), early_exit(int), large_frame(int), aligned_slot(int), leaf(int),
    crowded_leaf(int *), tail_caller(int), switched(int), catcher(int);

static uint32_t *stop, replaced[4], length, packets;
static int numbers[40] = {1, 2, 3};

// Changes every callee-saved register, so that its own unwind entry matters.
int clang_frame(int depth) {
    __asm__ volatile("r17:16 = #-1; r19:18 = #-1; r21:20 = #-1; r23:22 = #-1; r25:24 = #-1; r27:26 = #-1"
                     ::: "r16", "r17", "r18", "r19", "r20", "r21", "r22", "r23", "r24", "r25", "r26", "r27");
    if (depth > 0) return busy(numbers, depth - 1) + 1;
    if (depth < 0) return 1;
    int sum = leaf(3) + crowded_leaf(numbers) + framed(100) + early_exit(0) + early_exit(1);
    for (int i = 0; i < 5; i++) sum += switched(i);
    return sum + large_frame(5) + aligned_slot(1) + tail_caller(2) + catcher(1);
}

int outermost(void) { return clang_frame(2) + 1; }

static void on_fault(int signal, void *info, uint32_t *context) {
    uint32_t *registers = context + 6;
    // QEMU 7 and QEMU 10 differ on where the PC is.
    CHECK(context[48] == (uint32_t)stop || context[47] == (uint32_t)stop);
    put(&stop, 4);
    put(registers, 32 * 4);
    put((void *)registers[29], (uint32_t)stack_top - registers[29]);
    restart();
}

void next(void) {
    memcpy(stop, replaced, 4 * length);
    stop = stop ? stop + length : our_code;
    if (stop == our_code_end) put(&packets, 4), finish("", 0);
    packets += *stop != NOP;
    // All of the packet goes: the rest would be an illegal one, on which QEMU 10 and 11 abort.
    uint32_t parse;
    length = 0;
    do {
        parse = (replaced[length] = stop[length]) & PARSE_BITS;
        stop[length++] = FAULT;
    } while (parse != PARSE_BITS && parse != 0);
    // What an earlier run saved must not pass for this one's.
    for (volatile uint32_t *word = stack_top - STACK_WORDS; word < stack_top; word++) *word = 0xdead0000;
    run();
}

void test(void) {
    enum { SIGSEGV = 11, SA_SIGINFO = 4, SA_NODEFER = 0x40000000 };
    uint32_t action[5] = {(uint32_t)on_fault, SA_SIGINFO | SA_NODEFER};
    CHECK(!sys(SYS_SIGACTION, SIGSEGV, (long)action, 0, 8));
    long start = (long)our_code & -0x10000;
    CHECK(!sys(SYS_MPROTECT, start, (long)our_code_end - start, 7, 0));
    restart();
}

__asm__(".section .bss\n.p2align 6\n.zero 4096\nown_stack_top:\n.zero 40960\n"
        ".globl stack_top\nstack_top:\n"
        ".section .text.last,\"ax\"\n"
        ".globl run, restart, returned, our_code\n"
        "run:\n"
        ".irp n,16,17,18,19,20,21,22,23,24,25,26,27,30\n r\\n = #1000+\\n\n .endr\n"
        "r29 = ##stack_top\n call outermost\n"
        "returned:\nrestart:\n r29 = ##own_stack_top\n jump next\n"
        "our_code:\n.text");
