//! `clif-util` for Hexagon: the arguments, and the printing.

mod bugpoint;
mod compile;
mod console;
mod stack_usage;
mod test;

use anyhow::Result;
use clap::{Args, CommandFactory, FromArgMatches, Parser};
use console::Stdout;
use cranelift_codegen::Context;
use cranelift_codegen::cfg_printer::CFGPrinter;
use cranelift_codegen::ir::Function;
use hexagon_filetests::Mode;
use hexagon_isa::{Backend, Intrinsic};
use hexagon_reader::{ClifFile, Settings, Source};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

/// Compiles, runs and tests Cranelift IR for Qualcomm Hexagon.
#[derive(Parser)]
#[command(name = "clif-util", version)]
enum Command {
    /// Compile functions, and print them or write an ELF object
    Compile(compile::Options),
    /// Run filetests, as their `test` lines say
    Test(test::Options),
    /// Execute the run lines of files under qemu-hexagon
    Run(test::Options),
    /// Check the run lines of files with Cranelift's interpreter
    Interpret(test::Options),
    /// Parse files, and print their functions
    Cat(CatOptions),
    /// Print the control-flow graphs of functions, for Graphviz
    PrintCfg(CatOptions),
    /// Run the given tests on a file, in place of those in its header
    Pass(test::PassOptions),
    /// Cut a file down to a small one that still crashes the compiler, or gives a wrong result
    Bugpoint(bugpoint::Options),
    /// List the `Q6_` functions that stand for instructions
    Intrinsics,
}

#[derive(Args)]
struct CatOptions {
    /// CLIF files; `-` is standard input
    #[arg(required = true)]
    files: Vec<PathBuf>,
}

fn main() -> ExitCode {
    let mut out = Stdout::new();
    let result = run(&mut out);
    let flushed = out.flush();
    match result.and_then(|status| Ok(flushed.map(|()| status)?)) {
        Ok(status) => status,
        Err(error) => {
            let _ = writeln!(io::stderr(), "Error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(out: &mut Stdout) -> Result<ExitCode> {
    let command = match command_line().try_get_matches() {
        Ok(matches) => Command::from_arg_matches(&matches)?,
        Err(usage) if usage.use_stderr() => {
            let _ = usage.print();
            return Ok(ExitCode::from(2));
        }
        Err(help) => {
            write!(out, "{help}")?;
            return Ok(ExitCode::SUCCESS);
        }
    };
    match command {
        Command::Compile(options) => compile::run(&options, out),
        Command::Test(options) => test::run(Mode::Test, options, out),
        Command::Run(options) => test::run(Mode::Run, options, out),
        Command::Interpret(options) => test::run(Mode::Interpret, options, out),
        Command::Cat(options) => print_each(&options.files, out, |function| function.to_string()),
        Command::PrintCfg(options) => {
            print_each(&options.files, out, |function| CFGPrinter::new(function).to_string())
        }
        Command::Pass(options) => test::run_pass(options, out),
        Command::Bugpoint(options) => bugpoint::run(options, out),
        Command::Intrinsics => {
            Intrinsic::all().try_for_each(|intrinsic| Ok(writeln!(out, "{intrinsic}")?))
        }
    }?;
    Ok(ExitCode::SUCCESS)
}

/// The arguments, with the lists that `--help` shows and `-h` does not.
fn command_line() -> clap::Command {
    let passes: Vec<_> = Backend::pass_names().collect();
    let lists = format!(
        "Settings, with their defaults:\n{}\nPasses:\n  {}",
        Settings::default().describe(),
        passes.join("\n  ")
    );
    let command = Command::command().after_long_help(&lists);
    ["compile", "test", "run"].into_iter().fold(command, |command, name| {
        command.mut_subcommand(name, |subcommand| subcommand.after_long_help(&lists))
    })
}

fn print_each(files: &[PathBuf], out: &mut Stdout, print: fn(&Function) -> String) -> Result<()> {
    let mut separator = "";
    for path in files {
        let source = Source::read(path)?;
        for text in ClifFile::scan(&source)?.functions() {
            let printed =
                text.parse()?.with_context(&mut Context::new(), |it| Ok(print(&it.func)))?;
            write!(out, "{separator}{printed}")?;
            separator = "\n";
        }
    }
    Ok(())
}
