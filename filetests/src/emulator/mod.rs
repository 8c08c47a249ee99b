//! Executing compiled code under `qemu-hexagon`, with no linker, C compiler or libc.
//!
//! The linker's image, a start-up program and a record for each call go into one static ELF file.
//! The start-up makes the calls in turn and writes each record back on its standard output, so
//! one emulator process serves them all. Should it die, another takes up from the next call.

mod elf;
mod executable;
mod runtime;
mod trampoline;

pub use executable::Executable;

use crate::input::inert;
use anyhow::{Context, Result};
use hexagon_emulator::{QEMU, cannot_start, strict_command};
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

/// How to run the emulator, which is found on `PATH`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Emulator {
    /// The CPU time that one call may take.
    pub timeout: Duration,
    /// Whether a misaligned access fails a call, as it would on the hardware. Before QEMU 11
    /// this needs a C compiler for the host; from 11 on it cannot be turned off.
    pub checks_alignment: bool,
}

impl Default for Emulator {
    fn default() -> Self {
        Self { timeout: crate::DEFAULT_TIMEOUT, checks_alignment: false }
    }
}

/// The emulator cannot run anything, for the reason given.
#[derive(Clone, Debug)]
pub(crate) struct Unavailable(String);

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unavailable {}

/// What an emulator process left behind.
struct Transcript {
    output: Vec<u8>,
    /// What it said on standard error, or else how it ended.
    last_words: String,
}

impl Emulator {
    /// The emulator as this project's tests use it: with misalignment detection.
    pub fn strict() -> Self {
        Self { checks_alignment: true, ..Self::default() }
    }

    /// Runs the ELF file `program` until it exits or has written `output_size` bytes.
    fn execute(&self, program: &[u8], output_size: usize) -> Result<Transcript> {
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let errors = folder.path().join("errors");
        write_executable(&folder.path().join("test"), program)?;
        let unavailable = |error: anyhow::Error| Unavailable(format!("{error:#}"));
        let mut command = match self.checks_alignment {
            true => strict_command().map_err(unavailable)?,
            false => Command::new(QEMU),
        };
        // A core file, if QEMU leaves one, goes with the folder.
        command.arg("./test").current_dir(&folder).stdin(Stdio::null()).stdout(Stdio::piped());
        let child = command.stderr(File::create(&errors)?).spawn();
        let mut child = child.map_err(cannot_start).map_err(unavailable)?;
        let mut output = Vec::new();
        let read = child.stdout.take().map(|pipe| pipe.take(output_size as u64));
        let read = read.map(|mut pipe| pipe.read_to_end(&mut output));
        // A process that closed its output early is on its way out, with a status worth having.
        if output.len() == output_size {
            child.kill()?;
        }
        let status = child.wait()?;
        read.transpose()?;
        let errors = String::from_utf8_lossy(&fs::read(errors)?).into_owned();
        let last_words = match errors.lines().find(|line| line.contains(char::is_alphabetic)) {
            Some(line) => inert(line),
            None => format!("{QEMU} ended with {status}"),
        };
        Ok(Transcript { output, last_words })
    }
}

/// QEMU refuses a program that is not marked executable.
fn write_executable(path: &Path, bytes: &[u8]) -> io::Result<()> {
    fs::write(path, bytes)?;
    #[cfg(unix)]
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    Ok(())
}
