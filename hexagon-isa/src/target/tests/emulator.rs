//! Assembles and links a program, and runs it under QEMU.

use super::llvm;
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use std::process::Command;

/// The words that `source` prints, with each of `sections` at its address.
pub(super) fn run(source: &str, sections: &[(&str, i32)]) -> Vec<i32> {
    let folder = tempfile::tempdir().unwrap();
    let object = llvm::object(source, &[]).unwrap_or_else(|complaints| panic!("{complaints}"));
    std::fs::write(folder.path().join("test.o"), object).unwrap();
    let output_of = |program: &str, args: &[&str]| {
        let output = Command::new(program).args(args).current_dir(&folder).output();
        let output = output.unwrap_or_else(|error| panic!("{program}: {error}"));
        let complaints = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{program}: {}\n{complaints}", output.status);
        output.stdout
    };
    let starts: Vec<String> =
        sections.iter().map(|(name, start)| format!("--section-start={name}={start:#x}")).collect();
    let mut args = vec!["test.o", "-o", "test"];
    args.extend(starts.iter().map(String::as_str));
    output_of("ld.lld-22", &args);
    let output = output_of("qemu-hexagon", &["-cpu", "v67", "./test"]);
    output.as_chunks().0.iter().copied().map(i32::from_le_bytes).collect()
}
