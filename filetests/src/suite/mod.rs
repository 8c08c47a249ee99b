//! Running filetests.

mod commands;
mod expectation;
mod file;
mod middle_end;

use crate::input::display_path;
use crate::{Emulator, Settings, Source, Timings, for_each_in_order};
use anyhow::{Context, Result, ensure};
use std::fmt;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

/// What to do with each file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// What its `test` lines say.
    Test,
    /// Execute its run lines under the emulator.
    Run,
    /// Interpret its run lines.
    Interpret,
}

/// How to run filetests.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Suite {
    /// What to do with each file.
    pub mode: Mode,
    /// Settings that override the files' headers.
    pub overrides: Vec<String>,
    /// A target and tests, in place of those in the files' headers. None may be blank.
    pub header: Option<(String, Vec<String>)>,
    /// Executes the run lines. Its time-out applies to the interpreter too.
    pub emulator: Emulator,
    /// Whether to note the packets that each run line executes.
    pub stats: bool,
    /// Whether to rewrite expected output where it differs. It starts on if
    /// `CRANELIFT_TEST_BLESS` is 1.
    pub bless: bool,
    /// How many files to run at once: `CRANELIFT_FILETESTS_THREADS`, or else one a core.
    pub threads: Option<NonZeroUsize>,
}

/// What came of one file.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// Its name.
    pub name: String,
    /// Whether its targets are all other architectures, so that nothing was tested.
    pub skipped: bool,
    /// A message for each failure, starting with the file's name.
    pub failures: Vec<String>,
    /// What `print` lines and packet counts have to show, a line each.
    pub notes: Vec<String>,
    /// Its run lines, each counted once however many ways it ran.
    pub run_lines: usize,
    /// Those that failed in any way. A line whose file does not compile has failed.
    pub failed_run_lines: usize,
    /// The time spent.
    pub timings: Timings,
}

/// The totals of a run.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// The files that passed.
    pub passed: usize,
    /// The files that failed.
    pub failed: usize,
    /// The files that were skipped.
    pub skipped: usize,
    /// The run lines.
    pub run_lines: usize,
    /// Those that failed.
    pub failed_run_lines: usize,
    /// The time spent.
    pub timings: Timings,
}

impl Suite {
    /// A suite that overrides nothing.
    pub fn new(mode: Mode, emulator: Emulator) -> Self {
        let bless = std::env::var_os("CRANELIFT_TEST_BLESS").is_some_and(|value| value == "1");
        let threads =
            std::env::var("CRANELIFT_FILETESTS_THREADS").ok().and_then(|n| n.parse().ok());
        Self { mode, overrides: Vec::new(), header: None, emulator, stats: false, bless, threads }
    }

    /// Runs the files in parallel, and shows `watch` each report in order. The error, if any, is
    /// one that every file would have: a bad override, or no emulator.
    pub fn run(
        &self,
        files: &[PathBuf],
        mut watch: impl FnMut(&Report) -> Result<()>,
    ) -> Result<Summary> {
        Settings::default().set_all(&self.overrides)?;
        let mut summary = Summary::default();
        let run = |(): &mut (), path: &PathBuf| match Source::read(path) {
            Ok(source) => file::run(self, &source, Some(path)),
            Err(error) => {
                let failures = vec![format!("{error:#}")];
                Ok(Report { name: display_path(path), failures, ..Report::default() })
            }
        };
        for_each_in_order(files, self.threads, run, |_, report| {
            let report = report?;
            watch(&report)?;
            summary.add(report);
            Ok(())
        })?;
        Ok(summary)
    }

    /// Runs a test that is not in a file, and so cannot be blessed.
    pub fn run_source(&self, source: &Source) -> Result<Report> {
        file::run(self, source, None)
    }
}

impl Summary {
    fn add(&mut self, report: Report) {
        if !report.failures.is_empty() {
            self.failed += 1;
        } else if report.skipped {
            self.skipped += 1;
        } else {
            self.passed += 1;
        }
        self.run_lines += report.run_lines;
        self.failed_run_lines += report.failed_run_lines;
        self.timings.merge(report.timings);
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { passed, failed, skipped, run_lines, failed_run_lines, .. } = self;
        writeln!(f, "{run_lines} run lines executed, {failed_run_lines} failed")?;
        let files = passed + failed + skipped;
        writeln!(f, "{files} tests: {passed} passed, {failed} failed, {skipped} skipped")
    }
}

/// Replaces each folder among `paths` with the `.clif` files below it, in the order of their names.
pub fn find_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() {
            let found = files.len();
            let name = display_path(path);
            walk(path, &mut files).with_context(|| format!("cannot read {name}"))?;
            ensure!(files.len() > found, "there is no .clif file in {name}");
        } else {
            files.push(path.clone());
        }
    }
    Ok(files)
}

fn walk(folder: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    let mut entries = folder.read_dir()?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(|entry| entry.file_name());
    for entry in entries {
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            walk(&path, files)?;
        } else if path.extension().is_some_and(|extension| extension == "clif") {
            files.push(path);
        }
    }
    Ok(())
}
