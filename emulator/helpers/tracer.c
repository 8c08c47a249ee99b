/* Makes a QEMU with no plugins and no alignment faults, such as Debian's QEMU 10, send the guest
 * SIGBUS at a misaligned access, as the hardware does.
 *
 *   cc -O2 tracer.c -o tracer
 *   ./tracer qemu-hexagon PROGRAM
 *
 * QEMU translates each guest access into one host access of the same size and alignment, and an
 * x86 processor faults on a misaligned one while its AC flag is set. So this program, as QEMU's
 * debugger, keeps AC set while translated code runs. The guest is not changed, so code that it
 * loads or generates is checked too, and its addresses and packet counts stay as they are.
 *
 * QEMU's own code makes misaligned accesses, so checks pause at the first of those. They also
 * pause at a system call or a signal, since a fault while SIGBUS is blocked would remove QEMU's
 * handler. Breakpoints on the ways back into translated code then resume them.
 */
#if !defined(__x86_64__) || !defined(__linux__)
#error "the tracer needs x86-64 Linux"
#endif

#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct user_regs_struct Registers;

enum { FAILURE = 125, MAX_THREADS = 1024, SYSTEM_CALL = SIGTRAP | 0x80 };
enum { RESUME_FLAG = 1 << 16, ALIGNMENT_FLAG = 1 << 18 };
/* The debug registers that hold the two breakpoints, and the one that turns them on. */
enum { AT_ENTRY = 0, AT_RETURN = 1, SWITCHES = 7 };
enum { ENTRY_ON = 1 << 2 * AT_ENTRY, RETURN_ON = 1 << 2 * AT_RETURN };

typedef struct {
    pid_t id;
    /* Translated code has a frame of fixed size, so its calls all leave their return address in
     * one place. Zero until the thread has run some. */
    uint64_t return_slot;
} Thread;

static Thread threads[MAX_THREADS];

/* QEMU's buffer of translated code. It starts with the routine through which that is entered. */
static uint64_t buffer, buffer_size;

static bool is_translated(uint64_t address)
{
    return address - buffer < buffer_size;
}

/* A thread may be killed at any moment, and the next wait then says so. */
static long request(int what, const Thread *thread, uint64_t address, const void *data)
{
    errno = 0;
    long result = ptrace(what, thread->id, address, data);
    if (errno && errno != ESRCH)
        err(FAILURE, "ptrace request %d", what);
    return result;
}

static void proceed(int how, const Thread *thread, int signal)
{
    request(how, thread, 0, (void *)(uintptr_t)signal);
}

static void set_debug_register(const Thread *thread, int number, uint64_t value)
{
    size_t offset = offsetof(struct user, u_debugreg) + number * sizeof value;
    request(PTRACE_POKEUSER, thread, offset, (void *)value);
}

static void set_checks(const Thread *thread, Registers *registers, bool on)
{
    /* A fault sets the resume flag, which would hide a breakpoint at the same instruction. */
    registers->eflags &= ~(RESUME_FLAG | ALIGNMENT_FLAG);
    registers->eflags |= on ? ALIGNMENT_FLAG : 0;
    request(PTRACE_SETREGS, thread, 0, registers);
}

/* Lets QEMU's own code run until translated code is entered, or is returned to. */
static void pause_checks(const Thread *thread, Registers *registers, int signal)
{
    uint64_t back = registers->rip;
    if (!is_translated(back) && thread->return_slot)
        back = request(PTRACE_PEEKDATA, thread, thread->return_slot, NULL);
    set_debug_register(thread, AT_ENTRY, buffer);
    /* Outside a call the slot is stale. The worst that does is to turn the checks on. */
    if (is_translated(back))
        set_debug_register(thread, AT_RETURN, back);
    set_debug_register(thread, SWITCHES, is_translated(back) ? ENTRY_ON | RETURN_ON : ENTRY_ON);
    set_checks(thread, registers, false);
    proceed(PTRACE_CONT, thread, signal);
}

/* At a breakpoint, or after a step. */
static void resume_checks(Thread *thread, Registers *registers)
{
    if (!thread->return_slot && registers->rip == buffer) {
        /* Go on to the code that is being entered, to see where its frame ends. */
        set_debug_register(thread, AT_RETURN, registers->rsi);
        set_debug_register(thread, SWITCHES, RETURN_ON);
        proceed(PTRACE_CONT, thread, 0);
        return;
    }
    if (!thread->return_slot)
        thread->return_slot = registers->rsp - 8;
    set_debug_register(thread, SWITCHES, 0);
    set_checks(thread, registers, true);
    proceed(PTRACE_SYSCALL, thread, 0);
}

/* An x86 instruction of the form `op %gs:(base), value`, or the reverse. */
typedef struct {
    unsigned base, value, length;
    bool loads_8_bytes;
} Access;

/* QEMU reaches guest memory through GS, and nothing else. */
static bool decode_guest_access(const uint8_t *code, Access *access)
{
    enum { GS = 0x65, OPERAND_SIZE = 0x66, ADDRESS_SIZE = 0x67, LOCK = 0xf0, LOAD = 0x8b };
    const uint8_t *at = code;
    if (*at++ != GS)
        return false;
    while (*at == OPERAND_SIZE || *at == ADDRESS_SIZE || *at == LOCK)
        at++;
    unsigned rex = (*at & 0xf0) == 0x40 ? *at++ : 0;
    access->loads_8_bytes = *at == LOAD && (rex & 8);
    at += *at == 0x0f ? 2 : 1;
    unsigned modrm = *at++;
    access->value = (modrm >> 3 & 7) | (rex & 4) << 1;
    access->base = ((modrm & 7) == 4 ? *at++ & 7 : modrm & 7) | (rex & 1) << 3;
    /* Two of the bases can be written only with a displacement, which is a zero byte. */
    access->length = at - code + (modrm >> 6);
    return true;
}

/* HVX's vmemu may load from any address. QEMU does that 8 bytes at a time, and copies each part to
 * a vector register, with at most a step of the address between. Those registers lie further into
 * its CPU state, at RBP, than anything that a scalar load writes. */
static bool is_part_of_vmemu(const uint8_t *code, const Access *access)
{
    enum { LONGEST_STEP = 8, SCALAR_STATE = 0x800 };
    uint8_t store[] = {0x48 | access->value >> 3 << 2, 0x89, 0x85 | (access->value & 7) << 3};
    const uint8_t *found = memmem(code + access->length, LONGEST_STEP + 3, store, 3);
    int32_t offset = 0;
    if (found)
        memcpy(&offset, found + 3, sizeof offset);
    return access->loads_8_bytes && offset >= SCALAR_STATE;
}

static void on_misaligned_translated_code(const Thread *thread, Registers *r, siginfo_t *info)
{
    long words[4];
    for (size_t i = 0; i < 4; i++)
        words[i] = request(PTRACE_PEEKTEXT, thread, r->rip + i * sizeof(long), NULL);
    const uint8_t *code = (const uint8_t *)words;
    Access access;
    if (!decode_guest_access(code, &access) || is_part_of_vmemu(code, &access)) {
        set_checks(thread, r, false);
        proceed(PTRACE_SINGLESTEP, thread, 0);
        return;
    }
    /* The processor gives no address. With one, QEMU hands the signal to the guest. */
    uint64_t by_number[] = {r->rax, r->rcx, r->rdx, r->rbx, r->rsp, r->rbp, r->rsi, r->rdi,
                            r->r8,  r->r9,  r->r10, r->r11, r->r12, r->r13, r->r14, r->r15};
    info->si_addr = (void *)(r->gs_base + (uint32_t)by_number[access.base]);
    request(PTRACE_SETSIGINFO, thread, 0, info);
    pause_checks(thread, r, SIGBUS);
}

/* Until QEMU makes its buffer executable, there is only that to watch for. */
static void on_early_stop(const Thread *thread, Registers *registers, int signal)
{
    bool is_buffer = signal == SYSTEM_CALL && registers->orig_rax == SYS_mprotect &&
                     registers->rdx == (PROT_READ | PROT_WRITE | PROT_EXEC);
    if (!is_buffer) {
        proceed(PTRACE_SYSCALL, thread, signal == SYSTEM_CALL ? 0 : signal);
        return;
    }
    buffer = registers->rdi;
    buffer_size = registers->rsi;
    pause_checks(thread, registers, 0);
}

/* `signal` is zero if the thread has stopped only for the tracer's sake. */
static void on_stop(Thread *thread, int signal)
{
    Registers registers = {0};
    siginfo_t info = {0};
    request(PTRACE_GETREGS, thread, 0, &registers);
    if (signal == SIGTRAP || signal == SIGBUS)
        request(PTRACE_GETSIGINFO, thread, 0, &info);
    bool is_misaligned = signal == SIGBUS && info.si_code == BUS_ADRALN;
    if (!buffer)
        on_early_stop(thread, &registers, signal);
    else if (signal == SIGTRAP && (info.si_code == TRAP_HWBKPT || info.si_code == TRAP_TRACE))
        resume_checks(thread, &registers);
    else if (is_misaligned && is_translated(registers.rip))
        on_misaligned_translated_code(thread, &registers, &info);
    else
        pause_checks(thread, &registers, is_misaligned || signal == SYSTEM_CALL ? 0 : signal);
}

static Thread *find_thread(pid_t id)
{
    for (Thread *thread = threads; thread < threads + MAX_THREADS; thread++)
        if (thread->id == id)
            return thread;
    return NULL;
}

static pid_t launch(char **command)
{
    pid_t child = fork();
    if (child < 0)
        err(FAILURE, "cannot fork");
    if (child == 0) {
        /* Any base but zero makes QEMU use GS. */
        setenv("QEMU_GUEST_BASE", "0x100000000000", true);
        if (ptrace(PTRACE_TRACEME, 0, 0, 0))
            err(FAILURE, "cannot trace %s", command[0]);
        execvp(command[0], command);
        err(FAILURE, "cannot start %s", command[0]);
    }
    int status;
    if (waitpid(child, &status, 0) < 0 || !WIFSTOPPED(status))
        exit(FAILURE);
    threads[0].id = child;
    /* The command may be a script around the emulator. */
    uintptr_t options = PTRACE_O_EXITKILL | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC |
                        PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK;
    request(PTRACE_SETOPTIONS, threads, 0, (void *)options);
    proceed(PTRACE_SYSCALL, threads, 0);
    return child;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(FAILURE, "usage: tracer qemu-hexagon [OPTION...] PROGRAM [ARGUMENT...]");
    pid_t emulator = launch(argv + 1);
    for (;;) {
        int status;
        pid_t id = waitpid(-1, &status, __WALL);
        if (id < 0)
            err(FAILURE, "cannot wait");
        Thread *thread = find_thread(id);
        if (!WIFSTOPPED(status)) {
            if (id == emulator)
                return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
            if (thread)
                *thread = (Thread){0};
            continue;
        }
        /* A new thread starts with a stop, and the upper bits mark a fork or an exec. */
        bool is_signal = thread && status >> 16 == 0;
        if (!thread && !(thread = find_thread(0)))
            errx(FAILURE, "more than %d threads", MAX_THREADS);
        thread->id = id;
        on_stop(thread, is_signal ? WSTOPSIG(status) : 0);
    }
}
