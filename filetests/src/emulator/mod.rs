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
use anyhow::{Context, Result, ensure};
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

const QEMU: &str = "qemu-hexagon";

/// How to run the emulator, which is found on `PATH`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Emulator {
    /// The CPU time that one call may take.
    pub timeout: Duration,
    /// Whether a misaligned access fails a call, as it would on the hardware. This needs a C
    /// compiler for the host, and a QEMU that takes plugins.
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
        let mut command = Command::new(QEMU);
        if self.checks_alignment {
            fs::write(folder.path().join("alignment.so"), alignment_plugin()?)?;
            command.args(["-plugin", "./alignment.so"]);
        }
        // A core file, if QEMU leaves one, goes with the folder.
        command.arg("./test").current_dir(&folder).stdin(Stdio::null()).stdout(Stdio::piped());
        let mut child = command.stderr(File::create(&errors)?).spawn().map_err(|error| {
            Unavailable(format!(
                "cannot start {QEMU}: {error}; it must be on PATH, and on Debian and Ubuntu \
                 `apt-get install qemu-user` installs it"
            ))
        })?;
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

/// The bytes of the plugin, which is built once in a process.
fn alignment_plugin() -> Result<&'static [u8], Unavailable> {
    static PLUGIN: OnceLock<Result<Vec<u8>, Unavailable>> = OnceLock::new();
    let explain = |error| Unavailable(format!("cannot build the alignment plugin: {error:#}"));
    PLUGIN.get_or_init(|| build_plugin().map_err(explain)).as_deref().map_err(Clone::clone)
}

fn build_plugin() -> Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("alignment.c"), include_str!("../../runtime/alignment.c"))?;
    let built = Command::new("cc")
        .args(["-O2", "-shared", "-fPIC", "alignment.c", "-o", "alignment.so"])
        .current_dir(&folder)
        .output()
        .context("it needs `cc`, which `apt-get install gcc` installs")?;
    ensure!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    Ok(fs::read(folder.path().join("alignment.so"))?)
}
