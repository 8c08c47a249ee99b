//! Wasmtime on Hexagon, for modules that were compiled ahead of time.

use hexagon_wasmtime_runtime::{load_precompiled, run};
use std::process::ExitCode;

fn main() -> ExitCode {
    run(|_| {}, load_precompiled)
}
