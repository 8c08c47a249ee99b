//! `clif-util bugpoint`.

use crate::console::Stdout;
use anyhow::Result;
use clap::Args;
use hexagon_reader::{ClifFile, Source};
use std::io::{self, Write};
use std::path::PathBuf;

#[derive(Args)]
pub struct Options {
    /// Change a setting
    #[arg(long = "set", value_name = "NAME[=VALUE]")]
    settings: Vec<String>,
    /// Say how many instructions are left after each step
    #[arg(short, long)]
    verbose: bool,
    /// A CLIF file that does not compile, or whose run lines give wrong results
    file: PathBuf,
    /// The target, which settings may follow
    #[arg(default_value = "hexagon")]
    target: String,
}

pub fn run(options: Options, out: &mut Stdout) -> Result<()> {
    let source = Source::read(&options.file)?;
    let target = [vec![options.target], options.settings].concat().join(" ");
    let text = hexagon_filetests::bugpoint(&ClifFile::scan(&source)?, &target, |count| {
        if options.verbose {
            let _ = writeln!(io::stderr(), "{count} instructions");
        }
    })?;
    Ok(out.write_all(text.as_bytes())?)
}
