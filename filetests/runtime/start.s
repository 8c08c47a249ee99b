// The program that makes a test's calls under the emulator. It needs no linker and no libc:
// it refers to nothing but itself and the fixed addresses below, and start.words holds its
// encoding. src/emulator/runtime.rs describes the same layouts from the other side.

// The control block, which the host fills in.
    .set CURSOR,        0x20000     // the record of the call being made
    .set RECORDS_END,   0x20004
    .set HANDLERS,      0x20008     // rows of: return address, tag or -1, handler, FP minus SP
    .set HANDLERS_END,  0x2000c
    .set THREAD,        0x20010     // the thread pointer
    .set STACK_TOP,     0x20014
    .set SAVED_LR,      0x20018
    .set CALLEE,        0x2001c
    .set TIMER_ON,      0x20020     // struct itimerval
    .set TIMER_OFF,     0x20040     // struct itimerval, all zero
    .set SIGNAL_STACK,  0x20060     // stack_t
    .set SIGNAL_ACTION, 0x20070     // struct sigaction
    .set PACKETS,       0x20090     // the packet counter before and after the call

// A call's record.
    .set SIZE,          0
    .set TRAMPOLINE,    4
    .set FUNCTION,      8
    .set STATUS,        12          // 0 for a return, a signal's number, or UNCAUGHT
    .set FAULT_PC,      16
    .set FAULT_ADDRESS, 20
    .set COUNT,         24
    .set STACK_AFTER,   28
    .set REGISTERS,     32          // r16 to r27, before the call and then after it
    .set SLOTS,         80          // the arguments, and then the results

    .set UNCAUGHT,      -1
    .set DIRT,          0xdbc5a697
    .set DIRTY_BYTES,   4096

    .macro syscall number
    r6 = #\number
    trap0(#1)
    .endm

    .macro on_signal number
    r0 = #\number
    r1 = ##SIGNAL_ACTION
    r3:2 = combine(#8,#0)
    syscall 134                     // rt_sigaction
    .endm

    .macro set_timer value
    r0 = #2                         // ITIMER_PROF: CPU time, so that a busy machine is no hang
    r1 = ##\value
    r2 = #0
    syscall 103                     // setitimer
    .endm

// The entry points, a word each, in the order of `Entry` in runtime.rs.
    jump .Lstart
    jump .Lsignal
    jump .Lcounted_call
    jump .Lthrow
    jump .Lmemmove
    jump .Lmemset
    jump .Lmemcmp

.Lstart:
    r0 = memw(##THREAD)
    ugp = r0
    r0 = ##SIGNAL_STACK
    r1 = #0
    syscall 132                     // sigaltstack
    on_signal 4                     // SIGILL
    on_signal 5                     // SIGTRAP
    on_signal 7                     // SIGBUS
    on_signal 11                    // SIGSEGV
    on_signal 27                    // SIGPROF
    r1:0 = combine(##CURSOR,#1)
    r2 = #1
    syscall 64                      // write any one byte, to show that the program has started

.Lnext_call:
    r0 = memw(##CURSOR)
    r1 = memw(##RECORDS_END)
    p0 = cmp.eq(r0,r1)
    if (p0) jump:nt .Lexit
    set_timer TIMER_ON

    // Code that reads a register or a stack slot before writing it must not find zero there.
    r29 = memw(##STACK_TOP)
    r30 = #0
    r2 = ##DIRT
    r3 = r2
    r0 = add(r29,#-DIRTY_BYTES)
    loop0(.Ldirty,#DIRTY_BYTES/8)
.Ldirty:
    { memd(r0++#8) = r3:2 }:endloop0
    r5:4 = r3:2
    r7:6 = r3:2
    r9:8 = r3:2
    r11:10 = r3:2
    r13:12 = r3:2
    r15:14 = r3:2
    p3:0 = r2

    r0 = memw(##CURSOR)
    r17:16 = memd(r0+#REGISTERS)
    r19:18 = memd(r0+#REGISTERS+8)
    r21:20 = memd(r0+#REGISTERS+16)
    r23:22 = memd(r0+#REGISTERS+24)
    r25:24 = memd(r0+#REGISTERS+32)
    r27:26 = memd(r0+#REGISTERS+40)
    r1 = memw(r0+#FUNCTION)
    memw(##CALLEE) = r1
    r28 = memw(r0+#TRAMPOLINE)
    r0 = add(r0,#SLOTS)
    callr r28

    r0 = memw(##CURSOR)
    memd(r0+#REGISTERS) = r17:16
    memd(r0+#REGISTERS+8) = r19:18
    memd(r0+#REGISTERS+16) = r21:20
    memd(r0+#REGISTERS+24) = r23:22
    memd(r0+#REGISTERS+32) = r25:24
    memd(r0+#REGISTERS+40) = r27:26
    memw(r0+#STACK_AFTER) = r29
    r3:2 = memd(##PACKETS)
    r2 = sub(r3,r2)
    r2 = add(r2,#-4)                // the packets of .Lcounted_call between its two readings
    memw(r0+#COUNT) = r2

.Lreport:
    set_timer TIMER_OFF
    r1 = memw(##CURSOR)
    r2 = memw(r1+#SIZE)
    r0 = add(r1,r2)
    memw(##CURSOR) = r0
    r0 = #1
    syscall 64                      // write
    jump .Lnext_call

.Lexit:
    r0 = #0
    syscall 94                      // exit_group

// The trampoline calls this in place of the function. It changes only r28, so it suits every
// calling convention. c20 is QEMU's count of packets; the assembler has no name for it.
.Lcounted_call:
    memw(##SAVED_LR) = r31
    .word 0x6a14c01c                // r28 = c20
    memw(##PACKETS) = r28
    r28 = memw(##CALLEE)
    callr r28
    .word 0x6a14c01c                // r28 = c20
    memw(##PACKETS+4) = r28
    r31 = memw(##SAVED_LR)
    jumpr r31

// The signal handler. It never returns, and SA_NODEFER leaves no mask to restore. The PC follows
// ugp in the context, which QEMU 10 puts a word lower than QEMU 7 and Linux do.
.Lsignal:
    r3 = memw(r2+#188)
    r4 = ugp
    p0 = cmp.eq(r3,r4)
    if (p0) r3 = memw(r2+#192)
    r1 = memw(r1+#12)               // si_addr
.Lfail:
    r2 = memw(##CURSOR)
    memw(r2+#STATUS) = r0
    memw(r2+#FAULT_PC) = r3
    memw(r2+#FAULT_ADDRESS) = r1
    jump .Lreport

// __cranelift_throw(entry_fp, exit_fp, exit_pc, tag, payload0, payload1) looks for a handler in
// the frames from exit_fp up to, but not including, entry_fp.
.Lthrow:
    p0 = cmp.eq(r1,r0)
    if (p0) jump:nt .Luncaught
    p0 = cmp.eq(r1,#0)
    if (p0) jump:nt .Luncaught
    r6 = memw(##HANDLERS)
    r7 = memw(##HANDLERS_END)
.Lnext_handler:
    p0 = cmp.eq(r6,r7)
    if (p0) jump:nt .Lnext_frame
    r9:8 = memd(r6++#8)
    r11:10 = memd(r6++#8)
    p0 = cmp.eq(r8,r2)
    p1 = cmp.eq(r9,r3)
    p2 = cmp.eq(r9,#-1)
    p0 = and(p0,or(p1,p2))
    if (!p0) jump:t .Lnext_handler
    r30 = r1
    r29 = sub(r1,r11)
    r1:0 = r5:4
    // A handler may expect nothing of the callee-saved registers, but r27 may be pinned.
    r17:16 = r9:8
    r19:18 = r9:8
    r21:20 = r9:8
    r23:22 = r9:8
    r25:24 = r9:8
    r26 = r8
    jumpr r10
.Lnext_frame:
    r2 = memw(r1+#4)
    r1 = memw(r1+#0)
    jump .Lthrow
.Luncaught:
    r1 = r3
    r3 = r31
    r0 = #UNCAUGHT
    jump .Lfail

// memmove(to, from, size), which is memcpy too.
.Lmemmove:
    r3 = r0
    r4 = #1
    p0 = cmp.gtu(r0,r1)
    if (!p0) jump:t .Lmove_byte
    r4 = #-1
    r3 += add(r2,r4)
    r1 += add(r2,r4)
.Lmove_byte:
    p0 = cmp.eq(r2,#0)
    if (p0) jumpr r31
    r5 = memub(r1+#0)
    memb(r3+#0) = r5
    r1 = add(r1,r4)
    r3 = add(r3,r4)
    r2 = add(r2,#-1)
    jump .Lmove_byte

// memset(to, byte, size)
.Lmemset:
    p0 = cmp.eq(r2,#0)
    if (p0) jumpr r31
    r2 = add(r2,#-1)
    memb(r0+r2<<#0) = r1
    jump .Lmemset

// memcmp(a, b, size)
.Lmemcmp:
    r3 = r0
    r0 = #0
.Lcompare_byte:
    p0 = cmp.eq(r2,#0)
    if (p0) jumpr r31
    r4 = memub(r3++#1)
    r5 = memub(r1++#1)
    r0 = sub(r4,r5)
    r2 = add(r2,#-1)
    p0 = cmp.eq(r0,#0)
    if (p0) jump:t .Lcompare_byte
    jumpr r31
