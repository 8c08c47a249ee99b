//! A program that makes one misaligned load, to see whether an emulator stops it.

use anyhow::{Result, bail};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

const SIGBUS: i32 = 7;

const BASE: u32 = 0x1_0000;
const CODE: u32 = 4 * (ELF_HEADER_WORDS + 8);
const SIZE: u32 = CODE + 4 * 5;
const ELF_HEADER_WORDS: u32 = 13;

#[rustfmt::skip]
const PROGRAM: [u32; SIZE as usize / 4] = [
    // The header of a 32-bit executable for Hexagon v67, with one segment.
    0x464c_457f, 0x0001_0101, 0, 0, 0x00a4_0002, 1, BASE + CODE, 4 * ELF_HEADER_WORDS, 0, 0x67,
    0x0020_0034, 1, 0,
    // The segment: the whole file, to read and execute.
    1, 0, BASE, BASE, SIZE, SIZE, 5, BASE,
    0xb01d_c040, // r0 = add(r29,#2)
    0x9180_c000, // r0 = memw(r0+#0)
    0x7800_c000, // r0 = #0
    0x7800_cbc6, // r6 = #94
    0x5400_c004, // trap0(#1), which exits
];

/// Whether `emulator` stops the program at its load. It is an error if it cannot run it at all.
pub(crate) fn is_caught(mut emulator: Command) -> Result<bool> {
    // A core file, if QEMU leaves one, goes with the folder.
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("probe");
    fs::write(&path, PROGRAM.map(u32::to_le_bytes).as_flattened())?;
    fs::set_permissions(&path, Permissions::from_mode(0o700))?;
    let output = emulator.arg("./probe").current_dir(&folder).stdin(Stdio::null()).output()?;
    let status = output.status;
    let caught = status.signal() == Some(SIGBUS) || status.code() == Some(128 + SIGBUS);
    if !caught && !status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        bail!("the emulator does not start: {} ({status})", said.trim());
    }
    Ok(caught)
}
