// Calls clang's version of each case and ours on the same inputs, and prints those that differ.
#include "support.h"
#include <hexagon_circ_brev_intrinsics.h>
#include <hexagon_protos.h>
#include <hexagon_types.h>
#include <hvx_hexagon_protos.h>

enum { SLOT = 256, SLOTS = 6, ROUNDS = 48 };

typedef void Function(char *in, char *out);
typedef struct {
    const char *name;
    Function *theirs, *ours;
    // A letter for each parameter; `=` takes the constant that our version has.
    const char *inputs;
    uint64_t constants[SLOTS];
} Case;

static struct {
    char memory[4 * SLOT], in[SLOTS][SLOT], out[2][SLOT];
} __attribute__((aligned(128))) state __attribute__((aligned(0x10000))), start, expected;

static uint32_t next(void) {
    static uint32_t x = 1;
    x ^= x << 13, x ^= x >> 17, x ^= x << 5;
    return x;
}

static uint32_t word(int style) {
    static const uint32_t edges[] = {0, 1, -1, 0x7fffffff, 0x80000000, 0x80008000, 0x7fff7fff, 0x8000,
                                     0x80808080, 0x7f7f7f7f, 0x7f800000, 0x7ff00000, 0x3f800000, 0xffff};
    return style == 0 ? edges[next() % 14] : style == 1 ? (next() & 127) - 64 : next();
}

static void fill(uint32_t *slot, char kind, uint64_t constant) {
    int style = next() & 3, words = kind == 'v' || kind == 'q' ? SLOT / 4 : 2;
    for (int i = 0; i < words; i++) slot[i] = word(style);
    uint32_t offset = next() & 0x380, memory = (uintptr_t)state.memory;
    switch (kind) {
    case '=': *(uint64_t *)slot = constant; break;
    case 'q':
        for (int i = 0; i < words; i++) slot[i] = (slot[i] & 0x01010101) * 0xff;
        break;
    case 'A': *slot = memory + offset; break;
    case 'a': *slot = memory + (next() & 0x38); break;
    case 'r': *slot = memory + (__builtin_bitreverse32(offset + (next() & 0x78)) >> 16); break;
    case 'm': *slot &= style == 3 ? -1 : 0x00060038; break;
    case 'n': *slot = 3 + (next() & 7); break;
    }
}

static void copy(void *to, const void *from) {
    for (unsigned i = 0; i < sizeof state / 8; i++) ((volatile uint64_t *)to)[i] = ((const uint64_t *)from)[i];
}

static int agrees(const Case *it) {
    for (int i = 0; it->inputs[i]; i++) fill((uint32_t *)start.in[i], it->inputs[i], it->constants[i]);
    copy(&state, &start), it->theirs(state.in[0], state.out[0]), copy(&expected, &state);
    copy(&state, &start), it->ours(state.in[0], state.out[0]);
    for (unsigned i = 0; i < sizeof state / 8; i++)
        if (((uint64_t *)&state)[i] != ((uint64_t *)&expected)[i]) return 0;
    return 1;
}

static void compare(const Case *it, const Case *end) {
    for (int i = 0; i < SLOT; i++) ((uint32_t *)start.memory)[i] = next();
    for (; it < end; it++) {
        int round = 0;
        while (round < ROUNDS && agrees(it)) round++;
        for (const char *c = it->name; round < ROUNDS && *c; c++) put(c, 1);
    }
}
