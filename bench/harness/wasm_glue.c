/* Gives a kernel's entry points to the module that the wasm2c of wabt 1.0.32 wrote as k.c. */
#include "k.h"

static Z_k_instance_t instance;

void setup(void) {
  wasm_rt_init();
  Z_k_init_module();
  Z_k_instantiate(&instance);
  Z_kZ_setup(&instance);
}
void run(void) { Z_kZ_run(&instance); }
uint32_t check(void) { return Z_kZ_check(&instance); }
