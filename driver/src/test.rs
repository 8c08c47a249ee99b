//! `clif-util test`, `run`, `interpret` and `pass`.

use crate::console::{Stdout, show_progress};
use anyhow::{Result, bail, ensure};
use clap::Args;
use hexagon_filetests::{Emulator, Mode, Report, Settings, Suite, find_files};
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Args)]
pub struct Options {
    /// Name the files that pass too
    #[arg(short, long)]
    verbose: bool,
    /// Print the time that each pass took
    #[arg(short = 'T')]
    time_passes: bool,
    /// Override a setting in the files' headers
    #[arg(long = "set", value_name = "NAME[=VALUE]")]
    settings: Vec<String>,
    /// Print the packets that each run line executes
    #[arg(long)]
    stats: bool,
    /// Fail on a misaligned access, as the hardware does; this needs `cc`
    #[arg(long)]
    check_alignment: bool,
    /// The time that one run line may take [default: 10]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,
    /// How many files to run at once [default: one a core]
    #[arg(short = 'j', long)]
    threads: Option<NonZeroUsize>,
    /// CLIF files, or folders to search for them; `-` is standard input
    #[arg(required = true)]
    files: Vec<PathBuf>,
}

#[derive(Args)]
pub struct PassOptions {
    /// Name the file if it passes too
    #[arg(short, long)]
    verbose: bool,
    /// Print the time that each pass took
    #[arg(short = 'T')]
    time_passes: bool,
    /// A CLIF file; `-` is standard input
    file: PathBuf,
    /// The target, which settings may follow
    target: String,
    /// What would follow `test` in a header, such as `compile` or "optimize precise-output"
    #[arg(required = true)]
    passes: Vec<String>,
}

fn parse_seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

pub fn run(mode: Mode, options: Options, out: &mut Stdout) -> Result<()> {
    let mut emulator = Emulator::default();
    emulator.checks_alignment = options.check_alignment;
    emulator.timeout = options.timeout.unwrap_or(emulator.timeout);
    let mut suite = Suite::new(mode, emulator);
    suite.overrides = options.settings;
    suite.stats = options.stats;
    suite.threads = options.threads.or(suite.threads);

    run_suite(&suite, &options.files, options.verbose, options.time_passes, out)
}

pub fn run_pass(options: PassOptions, out: &mut Stdout) -> Result<()> {
    Settings::for_target(&options.target)?;
    ensure!(options.passes.iter().all(|pass| !pass.trim().is_empty()), "a pass needs a name");
    let mut suite = Suite::new(Mode::Test, Emulator::default());
    suite.header = Some((options.target, options.passes));
    run_suite(&suite, &[options.file], options.verbose, options.time_passes, out)
}

fn run_suite(
    suite: &Suite,
    paths: &[PathBuf],
    verbose: bool,
    time_passes: bool,
    out: &mut Stdout,
) -> Result<()> {
    let files = find_files(paths)?;
    let mut done = 0;
    let summary = suite.run(&files, |report| {
        show_progress("");
        print_report(report, verbose, out)?;
        done += 1;
        show_progress(&format!("{done} of {} files", files.len()));
        Ok(())
    });
    show_progress("");
    let summary = summary?;
    if time_passes {
        write!(out, "{}", summary.timings)?;
    }
    write!(out, "{summary}")?;
    match summary.failed {
        0 => Ok(()),
        1 => bail!("1 failure"),
        failed => bail!("{failed} failures"),
    }
}

fn print_report(report: &Report, verbose: bool, out: &mut Stdout) -> Result<()> {
    for note in &report.notes {
        writeln!(out, "{note}")?;
    }
    for failure in &report.failures {
        writeln!(out, "FAIL {failure}")?;
    }
    if report.skipped {
        writeln!(out, "SKIP {}: skipped, since no target is Hexagon", report.name)?;
    } else if verbose && report.failures.is_empty() {
        writeln!(out, "PASS {}", report.name)?;
    }
    Ok(out.flush()?)
}
