/* Wasmtime in a Linux program, which loads its guest from a file. */

#include "../tour.h"

int main(int argc, char **argv) {
  if (argc != 2) check(wasmtime_error_new("the argument is a .cwasm file"));
  wasm_engine_t *engine = new_engine();
  wasmtime_module_t *module;
  /* The file is native code: load only what you compiled yourself. */
  check(wasmtime_module_deserialize_file(engine, argv[1], &module));
  tour(engine, module, start_timer);
  wasmtime_module_delete(module);
  wasm_engine_delete(engine);
}
