// Runs a piece of code for each record, and writes what the code leaves over that record.
// `machine.rs` gives the constants and the data. The code must leave r24 and r27 alone.

    .text
taken:                              // First, so that its address is that of the section.
    r25 = #1
    jump save
fell_through:
    r25 = #0
save:
    memw(r24+#4*PATH) = r25
    .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,29,30,31
    memw(r24+#4*\n) = r\n
    .endr
    r0 = p3:0
    memw(r24+#4*PREDICATES) = r0
    r0 = lc0
    memw(r24+#4*COUNTS) = r0
    r0 = lc1
    memw(r24+#4*COUNTS+4) = r0

    r0 = ##memory
    r1 = #0
    r2 = ##0x9e3779b1
    loop0(1f,#MEMORY_SIZE/4)
1:  r3 = memw(r0++#4)
    r1 = xor(r1,r3)
    r1 = mpyi(r1,r2)
    { r1 = rol(r1,#13) }:endloop0
    memw(r24+#4*CHECKSUM) = r1

    r24 = add(r24,#RECORD_SIZE)
    p0 = cmp.eq(r24,##records_end)
    if (!p0) jump load
    r0 = #1
    r1 = ##records
    r2 = sub(r24,r1)
    r6 = #64                        // write
    trap0(#1)
    r0 = #0
    r6 = #93                        // exit
    trap0(#1)

    .globl _start
_start:
    r24 = ##records
    r27 = ##fell_through
load:
    r0 = ##memory
    r1 = ##contents
    loop0(1f,#MEMORY_SIZE/8)
1:  r3:2 = memd(r1++#8)
    { memd(r0++#8) = r3:2 }:endloop0
    r0 = #0
    lc0 = r0
    lc1 = r0
    r0 = memw(r24+#4*PREDICATES)
    p3:0 = r0
    .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,29,30,31
    r\n = memw(r24+#4*\n)
    .endr
    r25 = memw(r24+#4*PATH)
    jumpr r25

    .bss
memory:
    .zero MEMORY_SIZE
