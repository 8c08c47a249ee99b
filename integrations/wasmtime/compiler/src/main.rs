//! Wasmtime as a cross compiler for Hexagon.

mod spec;

use clap::{Args, Parser};
use hexagon_wasmtime_shared::Options;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use wasmtime::error::Context;
use wasmtime::{Config, Engine, Result, ensure};
use wast::parser::{self, ParseBuffer};

const DEFAULT_TARGET: &str = "hexagon-unknown-linux-musl";

/// Compiles WebAssembly for Hexagon, ahead of time
#[derive(Parser)]
#[command(name = "wasmtime-hexagon", version)]
enum Command {
    /// Compile a module. For QuRT and bare metal, give `--target hexagon-unknown-none-elf`
    Compile {
        #[command(flatten)]
        compiling: Compiling,
        /// Where to write it [default: MODULE.cwasm, in this folder]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        /// A .wasm or .wat file
        module: PathBuf,
    },
    /// Compile a test script into a folder, and print the line of each assertion
    #[command(hide = true)]
    Script {
        #[command(flatten)]
        compiling: Compiling,
        name: String,
        folder: PathBuf,
    },
    /// Print the names of the specification's scripts
    #[command(hide = true)]
    Scripts,
}

#[derive(Args)]
struct Compiling {
    #[command(flatten)]
    options: Options,
    /// Write each function's CLIF there
    #[arg(long, value_name = "FOLDER")]
    emit_clif: Option<PathBuf>,
}

impl Compiling {
    fn config(mut self) -> Result<Config> {
        let target = self.options.common.target.get_or_insert(DEFAULT_TARGET.into());
        ensure!(target.starts_with("hexagon-"), "`{target}` is not a triple for Hexagon");
        let mut config = self.options.config()?;
        if let Some(folder) = &self.emit_clif {
            fs::create_dir_all(folder)
                .with_context(|| format!("cannot make {}", folder.display()))?;
            config.emit_clif(folder);
        }
        Ok(config)
    }
}

fn main() -> ExitCode {
    hexagon_target_isa::register();
    if let Err(error) = run(Command::parse()) {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Compile { compiling, output, module } => {
            let name = Path::new(module.file_name().unwrap_or_default());
            let output = output.unwrap_or_else(|| name.with_extension("cwasm"));
            compile(&Engine::new(&compiling.config()?)?, &module, &output)
        }
        Command::Script { compiling, name, folder } => {
            spec::prepare(compiling.config()?, &name, &folder)
        }
        Command::Scripts => {
            spec::names().for_each(|name| println!("{name}"));
            Ok(())
        }
    }
}

fn compile(engine: &Engine, module: &Path, output: &Path) -> Result<()> {
    let wasm = read_module(module).with_context(|| format!("cannot read {}", module.display()))?;
    ensure!(
        module.canonicalize().ok() != output.canonicalize().ok(),
        "the output file is also the input"
    );
    let code = engine
        .precompile_module(&wasm)
        .with_context(|| format!("cannot compile {}", module.display()))?;
    replace_file(output, &code).with_context(|| format!("cannot write {}", output.display()))
}

/// Reads a module in the binary format or, if its name ends in `.wat`, in the text format.
fn read_module(path: &Path) -> Result<Vec<u8>> {
    if path.extension().is_none_or(|extension| extension != "wat") {
        return Ok(fs::read(path)?);
    }
    let text = read_text(path)?;
    let encode = || parser::parse::<wast::Wat>(&ParseBuffer::new(&text)?)?.encode();
    encode().map_err(|error| spec::locate(error, path, &text))
}

/// Reads UTF-8, or the UTF-16 that a byte-order mark announces.
fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path)?;
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_damaged, "it is not UTF-8");
    Ok(text.into_owned())
}

/// A running program may have the old file mapped, so a new one takes its name.
fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let Some(path) = path.canonicalize().ok().filter(|path| path.is_file()) else {
        return Ok(fs::write(path, bytes)?);
    };
    let mut file = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    file.write_all(bytes)?;
    file.as_file().set_permissions(path.metadata()?.permissions())?;
    file.persist(path)?;
    Ok(())
}
