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

/// The settings that turn passes off.
fn switches() -> impl Iterator<Item = &'static str> {
    Flags::default().iter().filter(|setting| setting.value == "true").map(|setting| setting.name)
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
fn with_hvx() {
    assert_none(&failures(Mode::Run, "run", &["has_hvx"]));
}

#[test]
fn position_independent() {
    assert_none(&failures(Mode::Run, "run", &["is_pic"]));
    assert_none(&failures(Mode::Run, "run", &["is_pic", "long_calls"]));
}

#[test]
fn with_each_pass_off() {
    let off = switches().map(|switch| format!("{switch}=false"));
    assert_none(&off.flat_map(|off| failures(Mode::Run, "run", &[&off])).collect::<Vec<_>>());
}

/// `passes/gen-insert.clif` passes as written, so if it fails without `enable_gen_insert`, what
/// it checks is that pass's work.
#[test]
fn each_pass_has_a_test_that_needs_it() {
    // A listing does not show duplexes.
    for switch in switches().filter(|&switch| switch != "enable_duplexes") {
        let file = format!("passes/{}.clif", switch["enable_".len()..].replace('_', "-"));
        let failures = failures(Mode::Test, &file, &[&format!("{switch}=false")]);
        assert!(!failures.is_empty(), "{file} passes without {switch}");
        assert_none(&self::failures(Mode::Run, &file, &[&format!("{switch}=false")]));
    }
}

#[test]
fn a_duplex_saves_a_word() {
    let text = "function %f() -> i32 {\nblock0:\nv0 = iconst.i32 5\nreturn v0\n}";
    let size = |setting| {
        let function = cranelift_reader::parse_functions(text).unwrap().remove(0);
        let mut context = cranelift_codegen::Context::for_function(function);
        hexagon_filetests::backend(&[setting]).unwrap().compile(&mut context).unwrap().code.len()
    };
    assert_eq!((size("enable_duplexes"), size("enable_duplexes=false")), (4, 8));
}
