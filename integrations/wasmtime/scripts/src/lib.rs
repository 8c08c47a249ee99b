//! Runs a test script that the compiler on the host has prepared.

#[cfg(feature = "bare")]
use hexagon_wasmtime_platform as _;
use std::path::Path;
use wasmtime::error::Context;
use wasmtime::{Config, Engine, Result};
use wasmtime_wast::{SpectestConfig, WastContext};

/// Runs the script in the folder that the command line names, up to its first failure.
pub fn run() -> Result<()> {
    let folder = std::env::args_os().nth(1).context("the argument is a folder")?;
    let engine = Engine::new(Config::new().shared_memory(true))?;
    let mut context = WastContext::new(&engine, |_store| {
        #[cfg(feature = "linux")]
        hexagon_wasmtime_runtime::misalignment::make_fatal(_store);
    });
    context
        .register_spectest(&SpectestConfig { use_shared_memory: true, suppress_prints: true })?;
    context.register_wasmtime()?;
    // The host has judged why a module is invalid. Here its file is just missing.
    context.ignore_error_messages(true).precompile_load(folder).run_file(Path::new("script"))
}
