/* Wasmtime with no files, signals or virtual memory. The guest is part of the program. */

#include "../tour.h"

static const uint8_t guest[] = {
#embed "bare.cwasm"
};

int main(void) {
  wasm_engine_t *engine = new_engine();
  wasmtime_module_t *module;
  check(wasmtime_module_deserialize(engine, guest, sizeof guest, &module));
  tour(engine, module, start_timer);
  wasmtime_module_delete(module);
  wasm_engine_delete(engine);
}
