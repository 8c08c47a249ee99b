//! Wasmtime as a cross compiler for Hexagon. The `run` script is its user interface.

mod spec;

use hexagon_wasmtime_shared::{MEMORY_RESERVATION, SCRIPT_MEMORY_RESERVATION, SETTINGS};
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};
use wasmtime::error::Context;
use wasmtime::{Config, Engine, Result, bail};
use wast::parser::{self, ParseBuffer};

const USAGE: &str =
    "usage: compile MODULE OUTPUT [OPTION...] | script NAME FOLDER [OPTION...] | scripts
An OPTION is a Cranelift setting, as NAME=VALUE, or clif=FOLDER.";

fn main() -> ExitCode {
    hexagon_target_isa::register();
    let args: Vec<String> = env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    let result = match &args[..] {
        ["compile", module, output, options @ ..] => compile(module, output, options),
        ["script", name, folder, options @ ..] => config(SCRIPT_MEMORY_RESERVATION, options)
            .and_then(|config| spec::prepare(config, name, Path::new(folder))),
        ["scripts"] => {
            spec::names().for_each(|name| println!("{name}"));
            Ok(())
        }
        _ => Err(wasmtime::Error::msg(USAGE)),
    };
    if let Err(error) = result {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn config(memory_reservation: u64, options: &[&str]) -> Result<Config> {
    let mut config = hexagon_wasmtime_shared::config(memory_reservation)?;
    let mut settings = SETTINGS.to_vec();
    for option in options {
        match option.split_once('=') {
            Some(("clif", folder)) => _ = config.emit_clif(Path::new(folder)),
            Some(setting) => settings.push(setting),
            None => bail!("a setting is NAME=VALUE, not `{option}`"),
        }
    }
    for (name, value) in settings {
        // SAFETY: this program runs no compiled code, and the runtime checks the settings.
        #[expect(unsafe_code)]
        unsafe {
            config.cranelift_flag_set(name, value);
        }
    }
    Ok(config)
}

fn compile(module: &str, output: &str, options: &[&str]) -> Result<()> {
    let engine = Engine::new(&config(MEMORY_RESERVATION, options)?)?;
    let wasm = read_module(module).with_context(|| format!("cannot read {module}"))?;
    let code =
        engine.precompile_module(&wasm).with_context(|| format!("cannot compile {module}"))?;
    fs::write(output, code).with_context(|| format!("cannot write {output}"))
}

/// Reads a module in the binary format or, if its name ends in `.wat`, in the text format.
fn read_module(path: &str) -> Result<Vec<u8>> {
    if !path.ends_with(".wat") {
        return Ok(fs::read(path)?);
    }
    let text = fs::read_to_string(path)?;
    let encode = || parser::parse::<wast::Wat>(&ParseBuffer::new(&text)?)?.encode();
    encode().map_err(|error| spec::locate(error, path, &text))
}
