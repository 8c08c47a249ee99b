//! The commands that run on Hexagon. The `run` script is their user interface.

#![cfg_attr(target_arch = "hexagon", feature(asm_experimental_arch))]

mod bench;
mod exec;
mod spec;
mod store;
mod wasi;

use hexagon_wasmtime_shared::{MEMORY_RESERVATION, SCRIPT_MEMORY_RESERVATION, config};
use std::env;
use std::path::Path;
use std::process::ExitCode;
use wasmtime::error::Context;
use wasmtime::{Config, Engine, Module, Result, ThrownException, Trap, bail};

/// The status of Wasmtime's own command line after a trap, as if by `SIGABRT`.
const TRAPPED: u8 = 134;

/// Gets a module from a file.
pub type Loader = fn(&Engine, &Path) -> Result<Module>;

/// Carries out the command line, with an engine that `configure` has adjusted.
pub fn run(configure: fn(&mut Config), load: Loader) -> ExitCode {
    let Err(error) = dispatch(configure, load) else { return ExitCode::SUCCESS };
    if let Some(exit) = error.downcast_ref::<wasi::Exit>() {
        return ExitCode::from(exit.0);
    }
    if error.is::<Trap>() || error.is::<ThrownException>() {
        eprintln!("error: {error:?}");
        return ExitCode::from(TRAPPED);
    }
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn dispatch(configure: fn(&mut Config), load: Loader) -> Result<()> {
    let engine = |memory_reservation| {
        let mut config = config(memory_reservation)?;
        configure(&mut config);
        Engine::new(&config)
    };
    let module = |path: &str| {
        let module = load(&engine(MEMORY_RESERVATION)?, Path::new(path));
        module.with_context(|| format!("cannot load {path}"))
    };
    let args = env::args_os().skip(1).map(|arg| arg.into_string());
    let Ok(args) = args.collect::<Result<Vec<_>, _>>() else { bail!("an argument is not UTF-8") };
    match &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["start", argv @ ..] if !argv.is_empty() => exec::start(&module(argv[0])?, argv),
        ["invoke", path, name, args @ ..] => exec::invoke(&module(path)?, path, name, args),
        ["bench", path] => bench::measure(&module(path)?),
        ["script", folder] => spec::run(&engine(SCRIPT_MEMORY_RESERVATION)?, Path::new(folder)),
        _ => bail!(
            "usage: start MODULE ARG... | invoke MODULE NAME ARG... | bench MODULE | script FOLDER"
        ),
    }
}

/// Loads a `.cwasm` file.
pub fn load_precompiled(engine: &Engine, path: &Path) -> Result<Module> {
    // SAFETY: the file is native code, which the user trusts as they would any program they run.
    #[expect(unsafe_code)]
    unsafe {
        Module::deserialize_file(engine, path)
    }
}
