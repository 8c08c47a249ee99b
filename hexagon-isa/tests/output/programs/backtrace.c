// Unwinds with libunwind, from a call in each function of prologues.clif up to `enter`, which
// must be found with the callee-saved registers that it set.
#include <stdint.h>
#include <stdio.h>
#include <unwind.h>

typedef int Function(int);
Function bare, saving, wrapped, large, limited, own_conventions;
int enter(int argument, Function *function);
extern char returned[];

__asm__(".text\n.globl enter, returned\nenter:\n.cfi_startproc\n allocframe(#48)\n"
        ".cfi_def_cfa r30, 8\n.cfi_offset r31, -4\n.cfi_offset r30, -8\n"
        ".irp n,16,17,18,19,20,21,22,23,24,25,26,27\n"
        " memw(r29+#4*\\n-64) = r\\n\n r\\n = #1000+\\n\n.endr\n"
        " callr r1\nreturned:\n"
        ".irp n,16,17,18,19,20,21,22,23,24,25,26,27\n r\\n = memw(r29+#4*\\n-64)\n.endr\n"
        " dealloc_return\n.cfi_endproc");

static int looks, found;

static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *depth) {
    if (_Unwind_GetIP(frame) != (uintptr_t)returned)
        return ++*(int *)depth < 16 ? _URC_NO_REASON : _URC_END_OF_STACK;
    int is_right = 1;
    for (int n = 16; n < 28; n++) is_right &= _Unwind_GetGR(frame, n) == 1000u + n;
    found += is_right;
    return _URC_END_OF_STACK;
}

int look(int value) {
    int depth = 0;
    looks++;
    _Unwind_Backtrace(visit, &depth);
    return value + 1;
}

int main(void) {
    Function *functions[] = {bare, saving, wrapped, large, limited, own_conventions};
    for (unsigned n = 0; n < sizeof functions / sizeof *functions; n++) enter(1, functions[n]);
    printf("%d of %d backtraces are right\n", found, looks);
    return found != 11 || looks != 11;
}
