/* The hooks that Wasmtime calls on QuRT and bare metal. The embedder defines them all. */

#ifndef WASMTIME_PLATFORM_H
#define WASMTIME_PLATFORM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Returns `size` bytes at a multiple of `alignment`, which is a power of two, or else NULL. */
void *wasmtime_alloc(size_t size, size_t alignment);
void wasmtime_dealloc(void *block);

/* A pointer for each thread, which starts as NULL. `slot` is 0. With one thread, a global will do. */
void *wasmtime_tls_get(size_t slot);
void wasmtime_tls_set(size_t slot, void *value);

/* The unit in which memory is made executable: a power of two, and 1 if all of it is. */
size_t wasmtime_page_size(void);

/* Makes code that has just been written ready to run: executable, cleaned from the data cache, and
   gone from the instruction cache. It starts a page, and has the rest of its last one to itself.
   Unpublishing makes it writable again, before it is freed. Both return 0, or an error's number. */
int32_t wasmtime_code_publish(const void *code, size_t size);
int32_t wasmtime_code_unpublish(const void *code, size_t size);

/* Returns once `*word` is not `expected`, or the time has passed, and no sooner. A negative time
   never passes. Whoever changes the word then calls `wasmtime_wake`, for all that wait on it.
   These serve Wasmtime's locks when threads meet, and `memory.atomic.wait`. */
void wasmtime_wait(const uint32_t *word, uint32_t expected, int64_t nanoseconds);
void wasmtime_wake(const uint32_t *word);

/* Reports a fault in Wasmtime or in the use of its API, and does not return. A trap is no such fault. */
__attribute__((noreturn)) void wasmtime_abort(const char *message);

#ifdef __cplusplus
}
#endif

#endif
