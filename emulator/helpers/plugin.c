/* QEMU TCG plugin: report every data access that is not naturally aligned.
 * Hexagon hardware faults on these; qemu-hexagon 7.2 performs them silently.
 *
 *   cc -O2 -shared -fPIC plugin.c -o plugin.so
 *   qemu-hexagon -plugin ./plugin.so PROGRAM           stop at the first one
 *   qemu-hexagon -plugin ./plugin.so,keep=on PROGRAM   list them all
 *
 * Exit status is 135 (128 + SIGBUS) if any was seen. Debian ships no plugin
 * header, so the few entry points used (plugin API version 1) are declared here.
 */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef void mem_fn(unsigned cpu, uint32_t info, uint64_t addr, void *data);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t, void (*)(uint64_t, void *));
void qemu_plugin_register_atexit_cb(uint64_t, void (*)(uint64_t, void *), void *);
void qemu_plugin_register_vcpu_mem_cb(void *, mem_fn *, int flags, int rw, void *);
size_t qemu_plugin_tb_n_insns(const void *);
void *qemu_plugin_tb_get_insn(const void *, size_t);
uint64_t qemu_plugin_insn_vaddr(const void *);
const void *qemu_plugin_insn_data(const void *);
size_t qemu_plugin_insn_size(const void *);
unsigned qemu_plugin_mem_size_shift(uint32_t);
bool qemu_plugin_mem_is_store(uint32_t);

enum { NO_REGS = 0, READ_AND_WRITE = 3, STATUS = 135 };
int qemu_plugin_version = 1;
static bool keep_going;
static _Atomic bool seen;

static void on_access(unsigned cpu, uint32_t info, uint64_t addr, void *packet)
{
    unsigned size = 1u << qemu_plugin_mem_size_shift(info);
    if (addr % size == 0)
        return;
    fprintf(stderr, "misaligned %u-byte %s of %#x in packet %#x (thread %u)\n", size,
            qemu_plugin_mem_is_store(info) ? "store" : "load", (unsigned)addr,
            (unsigned)(uintptr_t)packet, cpu);
    if (!keep_going)
        _exit(STATUS);
    seen = true;
}

/* HVX's vmemu may load from any address, which QEMU does as 16 loads of 8 bytes; its stores go by
 * bytes. It takes both memory slots, so its packet has no other access to check. */
static bool has_vmemu_load(const void *packet)
{
    enum { PARSE_BITS = 0xc000, VMEMU_LOAD = 0x280000e0 };
    const char *bytes = qemu_plugin_insn_data(packet);
    for (size_t at = 0; at < qemu_plugin_insn_size(packet); at += 4) {
        uint32_t word;
        memcpy(&word, bytes + at, sizeof word);
        /* A duplex has no parse bits, and may look like anything. */
        if ((word & PARSE_BITS) && (word & 0xfce018e0) == VMEMU_LOAD)
            return true;
    }
    return false;
}

/* To the plugin interface, one Hexagon packet is one instruction. */
static void on_block(uint64_t id, void *block)
{
    for (size_t i = 0; i < qemu_plugin_tb_n_insns(block); i++) {
        void *packet = qemu_plugin_tb_get_insn(block, i);
        if (has_vmemu_load(packet))
            continue;
        qemu_plugin_register_vcpu_mem_cb(packet, on_access, NO_REGS, READ_AND_WRITE,
                                         (void *)(uintptr_t)qemu_plugin_insn_vaddr(packet));
    }
}

static void on_exit_(uint64_t id, void *data)
{
    if (seen)
        _exit(STATUS);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
    for (int i = 0; i < argc; i++) {
        if (strcmp(argv[i], "keep=on") != 0) {
            fprintf(stderr, "alignment: unknown option %s\n", argv[i]);
            return 1;
        }
        keep_going = true;
    }
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_block);
    qemu_plugin_register_atexit_cb(id, on_exit_, NULL);
    return 0;
}
