//! The `.clif` files of this crate.

use hexagon_filetests::{Emulator, Mode, Suite, find_files};
use hexagon_isa::settings::Flags;
use std::path::Path;

/// Returns the failures of the files in `folder`.
fn failures(mode: Mode, folder: &str, overrides: &[&str]) -> Vec<String> {
    let mut suite = Suite::new(mode, Emulator::strict());
    suite.overrides = overrides.iter().map(ToString::to_string).collect();
    let files = find_files(&[Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)]).unwrap();
    let mut failures = Vec::new();
    let summary = suite.run(&files, |report| {
        failures.extend(report.failures.iter().map(|failure| format!("{overrides:?} {failure}")));
        Ok(())
    });
    let summary = summary.unwrap();
    assert!(summary.run_lines > 0 && summary.skipped == 0, "{summary}");
    failures
}

fn assert_none(failures: &[String]) {
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

#[test]
fn as_written() {
    assert_none(&failures(Mode::Test, "", &[]));
}

#[test]
fn unoptimised() {
    assert_none(&failures(Mode::Run, "run", &["opt_level=none"]));
}

#[test]
fn on_v66() {
    assert_none(&failures(Mode::Run, "run", &["cpu=v66"]));
}

#[test]
fn with_each_pass_off() {
    let passes = Flags::default().iter().filter(|setting| setting.value == "true");
    let off = passes.map(|pass| format!("{}=false", pass.name));
    assert_none(&off.flat_map(|off| failures(Mode::Run, "run", &[&off])).collect::<Vec<_>>());
}
