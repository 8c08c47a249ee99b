// Calls the example's skeleton as FastRPC would.
#include "phone.h"

typedef union { struct { void *bytes; uint32_t length; }; uint64_t handle; } Argument;
typedef int Invoke(uint64_t handle, uint32_t scalars, Argument *arguments);

static int locks, unlocks;
static int lock(int mode) { return locks++, mode != 1; }
static int unlock(void) { return unlocks++, 0; }

static uintptr_t import(const char *name) {
    return is(name, "qurt_hvx_lock") ? (uintptr_t)lock : is(name, "qurt_hvx_unlock") ? (uintptr_t)unlock : 0;
}

static uint32_t scalars(int method, int inputs, int outputs, int in_handles, int out_handles) {
    return method << 24 | inputs << 16 | outputs << 8 | in_handles << 4 | out_handles;
}

static void run(void) {
    Invoke *invoke = find("blend_skel_handle_invoke");
    CHECK(invoke && !find("average"));
    static uint32_t uri_length = 9, lengths[3] = {1000, 1000, 999};
    static Argument open[3] = {{{&uri_length, 4}}, {{"file:///", 9}}};
    CHECK(invoke(0, scalars(0, 2, 0, 0, 1), open) == 0 && open[2].handle);

    static uint8_t a[1000], b[1003], mean[1001];
    for (int i = 0; i < 1000; i++) a[i] = 7 * i, b[i + 3] = i * i;
    static Argument average[4] = {{{lengths, 12}}, {{a, 1000}}, {{b + 3, 1000}}, {{mean + 1, 999}}};
    CHECK(invoke(open[2].handle, scalars(2, 3, 1, 0, 0), average) == 0 && locks == 1 && unlocks == 1);
    for (int i = 0; i < 999; i++) CHECK(mean[i + 1] == (a[i] + b[i + 3] + 1) / 2);
    CHECK(mean[0] == 0 && mean[1000] == 0);

    average[3].length = 1001;
    CHECK(invoke(open[2].handle, scalars(2, 3, 1, 0, 0), average) == 14);
    CHECK(invoke(open[2].handle, scalars(3, 0, 0, 0, 0), 0) == 20);
    CHECK(invoke(open[2].handle, scalars(1, 0, 0, 1, 0), open + 2) == 0);
}
