/* The hooks, over Linux, so that the example runs under QEMU. Write your own in its place. */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#include <wasmtime-platform.h>

void *wasmtime_alloc(size_t size, size_t alignment) { return aligned_alloc(alignment, size); }
void wasmtime_dealloc(void *block) { free(block); }

static _Thread_local void *own_pointer;
void *wasmtime_tls_get(size_t slot) { return own_pointer; }
void wasmtime_tls_set(size_t slot, void *value) { own_pointer = value; }

size_t wasmtime_page_size(void) { return sysconf(_SC_PAGESIZE); }

int32_t wasmtime_code_publish(const void *code, size_t size) {
  enum { LINE = 32 };
  for (size_t at = 0; at < size; at += LINE) __asm__ volatile("dccleaninva(%0)" ::"r"((char *)code + at) : "memory");
  __asm__ volatile("barrier");
  for (size_t at = 0; at < size; at += LINE) __asm__ volatile("icinva(%0)" ::"r"((char *)code + at));
  __asm__ volatile("isync");
  return mprotect((void *)code, size, PROT_READ | PROT_EXEC);
}

int32_t wasmtime_code_unpublish(const void *code, size_t size) {
  return mprotect((void *)code, size, PROT_READ | PROT_WRITE);
}

/* Every word shares one condition, which is enough where waits are rare. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

void wasmtime_wait(const uint32_t *word, uint32_t expected, int64_t nanoseconds) {
  enum { SECOND = 1000000000 };
  struct timespec end;
  clock_gettime(CLOCK_REALTIME, &end);
  int64_t fraction = end.tv_nsec + nanoseconds % SECOND;
  end.tv_sec += nanoseconds / SECOND + fraction / SECOND;
  end.tv_nsec = fraction % SECOND;

  pthread_mutex_lock(&mutex);
  int is_late = 0;
  while (!is_late && __atomic_load_n(word, __ATOMIC_SEQ_CST) == expected)
    is_late = nanoseconds < 0 ? pthread_cond_wait(&changed, &mutex) : pthread_cond_timedwait(&changed, &mutex, &end);
  pthread_mutex_unlock(&mutex);
}

void wasmtime_wake(const uint32_t *word) {
  pthread_mutex_lock(&mutex);
  pthread_cond_broadcast(&changed);
  pthread_mutex_unlock(&mutex);
}

void wasmtime_abort(const char *message) {
  fprintf(stderr, "%s\n", message);
  abort();
}
