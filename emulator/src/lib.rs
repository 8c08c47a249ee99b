//! Starts `qemu-hexagon` so that a misaligned access fails, as it does on the hardware.
//!
//! | QEMU | What catches the access | What happens then |
//! |---|---|---|
//! | 7.2 | `helpers/plugin.c` | A message, and exit status 135 |
//! | 10 | `helpers/tracer.c` | The program gets SIGBUS |
//! | 11 | QEMU itself | The program gets SIGBUS |
//!
//! Versions are not consulted: a way is taken only after it has stopped a misaligned program.

#![deny(missing_docs)]

mod helper;
mod probe;

use anyhow::{Result, anyhow, bail};
use helper::Helper;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::OnceLock;

/// The emulator, which is found on `PATH`.
pub const QEMU: &str = "qemu-hexagon";

/// A command that takes QEMU's arguments, and does not let a misaligned access pass.
///
/// Unless QEMU does that by itself, the first call builds a helper with `cc`.
pub fn strict_command() -> Result<Command> {
    static FOUND: OnceLock<Result<(Vec<OsString>, Option<File>)>> = OnceLock::new();
    let found = FOUND.get_or_init(|| {
        let folder = tempfile::tempdir()?;
        let Some((helper, path)) = choose(folder.path())? else {
            return Ok((vec![QEMU.into()], None));
        };
        // An open file outlives its folder, and leaves nothing behind however the process ends.
        let file = File::open(path)?;
        let path = format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd());
        Ok((helper.words(Path::new(&path)), Some(file)))
    });
    found.as_ref().map(|(words, _)| command(words)).map_err(|error| anyhow!("{error:#}"))
}

/// The words of a command like [`strict_command`]'s, which keeps its helper in `folder`.
pub fn strict_words(folder: &Path) -> Result<Vec<OsString>> {
    let found = choose(&std::path::absolute(folder)?)?;
    Ok(found.map_or_else(|| vec![QEMU.into()], |(helper, path)| helper.words(&path)))
}

/// Says what to do about an `error` in starting the emulator.
pub fn cannot_start(error: io::Error) -> anyhow::Error {
    anyhow!(
        "cannot start {QEMU}: {error}; it must be on PATH, and on Debian and Ubuntu \
         `apt-get install qemu-user` installs it"
    )
}

fn command(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

/// The helper that this QEMU needs, if any, and where in `folder` it has been built.
fn choose(folder: &Path) -> Result<Option<(Helper, PathBuf)>> {
    let help = Command::new(QEMU).arg("-h").output().map_err(cannot_start)?.stdout;
    if probe::is_caught(Command::new(QEMU))? {
        return Ok(None);
    }
    let takes_plugins = String::from_utf8_lossy(&help).contains("-plugin");
    let mut failures = Vec::new();
    for helper in takes_plugins.then_some(Helper::Plugin).into_iter().chain([Helper::Tracer]) {
        let tried = helper
            .build(folder)
            .and_then(|path| Ok(probe::is_caught(command(&helper.words(&path)))?.then_some(path)));
        match tried {
            Ok(Some(path)) => return Ok(Some((helper, path))),
            Ok(None) => failures.push(format!("the {} lets one through", helper.name())),
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    bail!(
        "cannot catch misaligned accesses under this {QEMU}: {}; QEMU 11 needs no help, and \
         `scripts/with-qemu 11` fetches it",
        failures.join("; ")
    )
}
