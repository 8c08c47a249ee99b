//! Compiles modules with Wasmtime, and checks the result as far as the host can.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

const COMPILER: &str = env!("CARGO_BIN_EXE_hexagon-wasmtime-compiler");
const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests");

fn run(folder: &Path, words: &[&str]) -> Output {
    let output = Command::new(words[0]).args(&words[1..]).current_dir(folder).output();
    output.expect("scripts/install-tools has been run")
}

fn succeed(folder: &Path, words: &[&str]) -> String {
    let output = run(folder, words);
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && errors.is_empty(), "{words:?}: {errors}");
    String::from_utf8(output.stdout).unwrap()
}

/// Compiles a module that has no jump table, and disassembles it with LLVM.
fn listing(module: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let succeed = |words: &[&str]| succeed(folder.path(), words);
    succeed(&[
        COMPILER,
        "compile",
        &format!("{TESTS}/{module}"),
        "-o",
        "module",
        "--set=enable_checkers",
    ]);
    succeed(&["llvm-objcopy-22", "--dump-section=.text=text", "module", "copy"]);

    // The text is all packets, up to the zeros that fill its page.
    let text = fs::read(folder.path().join("text")).unwrap();
    let words = text.chunks(4).take_while(|word| word != &[0; 4]);
    let bytes: String = words.flatten().map(|byte| format!("{byte:#x} ")).collect();
    fs::write(folder.path().join("bytes"), bytes).unwrap();
    succeed(&["llvm-mc-22", "-triple=hexagon", "-mcpu=hexagonv67", "--disassemble", "bytes"])
}

#[test]
fn a_store_before_an_endless_loop_stays() {
    // Only another thread or a signal handler could see it, so running the module shows nothing.
    let listing = listing("spin.wat");
    assert!(listing.contains("#1234567") && listing.contains("#7654321"), "{listing}");
}

#[test]
fn llvm_accepts_every_packet_of_a_module() {
    let listing = listing("module.wat");
    for wanted in ["allocframe", "call", "memd(", "sfrecipa"] {
        assert!(listing.contains(wanted), "no `{wanted}` in {listing}");
    }
}

#[test]
fn bad_input_is_an_error_and_writes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("bad.wat"), "(module (func (result i32)))").unwrap();
    let good = format!("{TESTS}/module.wat");
    for (module, setting, message) in [
        ("bad.wat", "cpu=v67", "type mismatch"),
        ("missing.wasm", "cpu=v67", "cannot read missing.wasm"),
        (&good, "cpu=v5", "v66"),
        (&good, "enable_nan_canonicalization=false", "cannot be disabled"),
    ] {
        let output =
            run(folder.path(), &[COMPILER, "compile", module, "-o", "out", "--set", setting]);
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && errors.contains(message), "{errors}");
        assert!(!folder.path().join("out").exists());
    }
}
