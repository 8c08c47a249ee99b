/* A deadline, from a thread. On a DSP, a timer's interrupt would do. */

#include <pthread.h>
#include <unistd.h>
#include <wasmtime.h>

static void *tick(void *engine) {
  usleep(100000);
  wasmtime_engine_increment_epoch(engine);
  wasm_engine_delete(engine);
  return NULL;
}

void start_timer(wasm_engine_t *engine) {
  pthread_t thread;
  pthread_create(&thread, NULL, tick, wasmtime_engine_clone(engine));
  pthread_detach(thread);
}
