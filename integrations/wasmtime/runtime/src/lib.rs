//! The commands that run on Hexagon. The `run` script is their user interface.

#![cfg_attr(target_arch = "hexagon", feature(asm_experimental_arch))]

mod bench;
mod exec;
pub mod misalignment;
mod values;

use clap::Parser;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use wasmtime::error::Context;
use wasmtime::{Engine, Module, Result, ThrownException, Trap};
use wasmtime_wasi::I32Exit;

/// The status of Wasmtime's own command line after a trap, as if by `SIGABRT`.
const TRAPPED: u8 = 134;

/// Gets a module from a file.
pub type Loader = fn(&Engine, &Path) -> Result<Module>;

#[derive(Parser)]
enum Command {
    Exec(Box<exec::Exec>),
    Bench { module: PathBuf },
}

/// Carries out the command line.
pub fn run(load: Loader) -> ExitCode {
    let load = |engine: &Engine, path: &Path| {
        load(engine, path).with_context(|| format!("cannot load {}", path.display()))
    };
    let result = match Command::try_parse() {
        Ok(Command::Exec(exec)) => exec.run(load),
        Ok(Command::Bench { module }) => {
            load(&Engine::default(), &module).and_then(|module| bench::measure(&module))
        }
        Err(error) => {
            let _ = error.print();
            return ExitCode::from(u8::from(error.use_stderr()));
        }
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    if let Some(exit) = error.downcast_ref::<I32Exit>() {
        return ExitCode::from(exit.0 as u8);
    }
    if error.is::<Trap>() || error.is::<ThrownException>() {
        eprintln!("error: {error:?}");
        return ExitCode::from(TRAPPED);
    }
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}
