//! Wasmtime on Hexagon, for modules that were compiled ahead of time.

use std::process::ExitCode;
use wasmtime::Module;

#[expect(unsafe_code)]
fn main() -> ExitCode {
    // SAFETY: the file is native code, which the user trusts as they would any program they run.
    hexagon_wasmtime_runtime::run(|engine, path| unsafe { Module::deserialize_file(engine, path) })
}
