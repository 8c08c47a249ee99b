//! Wasmtime on Hexagon, with the compiler.

use hexagon_wasmtime_shared::SETTINGS;
use std::process::ExitCode;
use wasmtime::{Config, Module};

fn main() -> ExitCode {
    hexagon_target_isa::register();
    hexagon_wasmtime_runtime::run(configure, |engine, path| Module::from_file(engine, path))
}

fn configure(config: &mut Config) {
    for (name, value) in SETTINGS {
        // SAFETY: these settings change how accesses are checked, not whether they are.
        #[expect(unsafe_code)]
        unsafe {
            config.cranelift_flag_set(name, value);
        }
    }
}
