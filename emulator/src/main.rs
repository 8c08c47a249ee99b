//! For scripts: prints the command that runs QEMU with alignment checks, a word to a line.

use anyhow::{Result, bail};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [folder] = &arguments[..] else {
        bail!("usage: strict-qemu FOLDER, which is where a helper may be built")
    };
    for word in hexagon_emulator::strict_words(Path::new(folder))? {
        io::stdout().write_all(&[word.as_bytes(), b"\n"].concat())?;
    }
    Ok(())
}
