//! Wasmtime on Hexagon, with the compiler.

use std::process::ExitCode;
use wasmtime::Module;

fn main() -> ExitCode {
    hexagon_target_isa::register();
    hexagon_wasmtime_runtime::run(|engine, path| Module::from_file(engine, path))
}
