//! Runs LLVM's assembler: `llvm-mc-22`, or the program that `LLVM_MC` names.

use alloc::string::String;
use alloc::vec::Vec;
use object::{Object, ObjectSection};
use std::process::Command;

/// These flags stop it from forming duplexes, forming compounds and reordering words.
pub(crate) const NO_DUPLEXES: &str = "-mno-pairing";
pub(crate) const NO_COMPOUNDS: &str = "-mno-compound";
pub(crate) const KEEP_ORDER: &str = "-disable-hexagon-shuffle";

/// The object file for `source`, or the assembler's complaints.
pub(crate) fn object(source: &str, flags: &[&str]) -> Result<Vec<u8>, String> {
    let program = std::env::var("LLVM_MC").unwrap_or("llvm-mc-22".into());
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in.s"), source).unwrap();
    let output = Command::new(&program)
        .args(["-triple=hexagon", "-mcpu=hexagonv68", "-filetype=obj", "in.s", "-o", "out.o"])
        .arg("-mattr=+hvxv68,+hvx-length128b")
        .args(flags)
        .current_dir(&folder)
        .output()
        .unwrap_or_else(|error| panic!("{program}: {error}; scripts/install-tools installs it"));
    match output.status.success() {
        true => Ok(std::fs::read(folder.path().join("out.o")).unwrap()),
        false => Err(String::from_utf8_lossy(&output.stderr).into()),
    }
}

pub(crate) fn section(object: &[u8], name: &str) -> Vec<u8> {
    let file = object::File::parse(object).unwrap();
    file.section_by_name(name).map_or(Vec::new(), |section| section.data().unwrap().into())
}

/// For each of `lines`, which holds one packet, its bytes or the reason for refusing it.
pub(crate) fn packets(lines: &[String], flags: &[&str]) -> Vec<Result<Vec<u8>, String>> {
    let mut results: Vec<Result<Vec<u8>, String>> = lines.iter().map(|_| Ok(Vec::new())).collect();
    let code = loop {
        // Some complaints come only once the others are gone.
        let kept = lines.iter().zip(&results).map(|(line, r)| if r.is_ok() { line } else { "" });
        let complaints = match object(&(kept.collect::<Vec<_>>().join("\n") + "\n"), flags) {
            Ok(object) => break section(&object, ".text"),
            Err(complaints) => complaints,
        };
        let errors = complaints.lines().filter_map(|line| {
            let (place, why) = line.strip_prefix("in.s:")?.split_once(": error: ")?;
            Some((place.split(':').next()?.parse::<usize>().ok()?, why))
        });
        let refused = errors.map(|(line, why)| results[line - 1] = Err(why.into())).count();
        assert!(refused > 0, "{complaints}");
    };
    let mut words = code.chunks(4);
    for bytes in results.iter_mut().flatten() {
        for word in words.by_ref() {
            bytes.extend(word);
            if matches!(word[1] >> 6, 0 | 3) {
                break;
            }
        }
    }
    assert_eq!(words.len(), 0, "a line held several packets");
    results
}
