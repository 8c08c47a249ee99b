/* What is the same on Linux, on QuRT and on bare metal. */

#include "tour.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  wasmtime_context_t *context;
  wasmtime_instance_t instance;
} guest_t;

void check(wasmtime_error_t *error) {
  if (!error) return;
  wasm_name_t message;
  wasmtime_error_message(error, &message);
  fprintf(stderr, "error: %.*s\n", (int)message.size, message.data);
  exit(1);
}

wasm_engine_t *new_engine(void) {
  wasm_config_t *config = wasm_config_new();
  wasmtime_config_consume_fuel_set(config, true);
  wasmtime_config_epoch_interruption_set(config, true);
  return wasm_engine_new_with_config(config);
}

/* A guest's pointer is an offset into its memory, and may be anything. */
static wasm_trap_t *log_text(void *data, wasmtime_caller_t *caller, const wasmtime_val_t *args, size_t arg_count,
                             wasmtime_val_t *results, size_t result_count) {
  wasmtime_context_t *context = wasmtime_caller_context(caller);
  uint32_t text = args[0].of.i32, length = args[1].of.i32;
  wasmtime_extern_t item;
  if (!wasmtime_caller_export_get(caller, "memory", strlen("memory"), &item) || item.kind != WASMTIME_EXTERN_MEMORY ||
      (uint64_t)text + length > wasmtime_memory_data_size(context, &item.of.memory))
    return wasmtime_trap_new_code(WASMTIME_TRAP_CODE_MEMORY_OUT_OF_BOUNDS);
  printf("guest says: %.*s\n", (int)length, wasmtime_memory_data(context, &item.of.memory) + text);
  return NULL;
}

static wasmtime_extern_t exported(guest_t *guest, const char *name) {
  wasmtime_extern_t item;
  if (!wasmtime_instance_export_get(guest->context, &guest->instance, name, strlen(name), &item))
    check(wasmtime_error_new("the guest lacks an export"));
  return item;
}

static void call(guest_t *guest, const char *name, const wasmtime_val_t *args, size_t count) {
  wasmtime_extern_t item = exported(guest, name);
  wasm_trap_t *trap = NULL;
  check(wasmtime_func_call(guest->context, &item.of.func, args, count, NULL, 0, &trap));
  if (!trap) return;
  wasmtime_trap_code_t code;
  const char *why = "another trap";
  if (wasmtime_trap_code(trap, &code)) {
    if (code == WASMTIME_TRAP_CODE_MEMORY_OUT_OF_BOUNDS) why = "out of bounds";
    if (code == WASMTIME_TRAP_CODE_OUT_OF_FUEL) why = "out of fuel";
    if (code == WASMTIME_TRAP_CODE_INTERRUPT) why = "past its deadline";
  }
  printf("%s stopped: %s\n", name, why);
  wasm_trap_delete(trap);
}

static void shout_at(guest_t *guest, int32_t text, int32_t length) {
  wasmtime_val_t args[] = {{.kind = WASMTIME_I32, .of.i32 = text}, {.kind = WASMTIME_I32, .of.i32 = length}};
  call(guest, "shout", args, 2);
}

/* A memory may move when it grows, so its address is asked for each time. */
static void shout(guest_t *guest, const char *text) {
  wasmtime_extern_t item = exported(guest, "memory");
  memcpy(wasmtime_memory_data(guest->context, &item.of.memory) + 16, text, strlen(text));
  shout_at(guest, 16, strlen(text));
}

void tour(wasm_engine_t *engine, wasmtime_module_t *module, void (*in_a_while)(wasm_engine_t *)) {
  wasmtime_linker_t *linker = wasmtime_linker_new(engine);
  wasm_functype_t *type = wasm_functype_new_2_0(wasm_valtype_new_i32(), wasm_valtype_new_i32());
  check(wasmtime_linker_define_func(linker, "host", strlen("host"), "log", strlen("log"), type, log_text, NULL, NULL));
  wasm_functype_delete(type);

  wasmtime_store_t *store = wasmtime_store_new(engine, NULL, NULL);
  guest_t guest = {.context = wasmtime_store_context(store)};
  check(wasmtime_context_set_fuel(guest.context, 100000));
  wasmtime_context_set_epoch_deadline(guest.context, 1);
  wasm_trap_t *trap = NULL;
  check(wasmtime_linker_instantiate(linker, guest.context, module, &guest.instance, &trap));
  if (trap) check(wasmtime_error_new("the guest trapped as it started"));

  shout(&guest, "hello");
  shout_at(&guest, -8, 4);
  call(&guest, "spin", NULL, 0);

  check(wasmtime_context_set_fuel(guest.context, UINT64_MAX));
  in_a_while(engine);
  call(&guest, "spin", NULL, 0);

  wasmtime_context_set_epoch_deadline(guest.context, 1);
  shout(&guest, "still here");

  wasmtime_store_delete(store);
  wasmtime_linker_delete(linker);
}
