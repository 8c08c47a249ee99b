#include <wasmtime.h>

/* An engine with the options that the Makefile compiles the guest with. */
wasm_engine_t *new_engine(void);

/* Shows a host function, the guest's memory, a trap, fuel and a deadline. `in_a_while` must arrange
   for `wasmtime_engine_increment_epoch` to be called, from another thread or an interrupt. */
void tour(wasm_engine_t *engine, wasmtime_module_t *module, void (*in_a_while)(wasm_engine_t *));

/* Prints the error, if there is one, and exits. */
void check(wasmtime_error_t *error);

/* Such an `in_a_while`, for Linux. */
void start_timer(wasm_engine_t *engine);
