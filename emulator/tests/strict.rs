//! Under the QEMU on `PATH`, every form of access is checked, and nothing else is disturbed.

use hexagon_emulator::{QEMU, strict_command};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use tempfile::TempDir;

/// The status of the shell for a death by SIGBUS.
const CAUGHT: i32 = 135;

/// Runs `body` with r0 at `data` plus the number of the program's arguments, r1 zero and p0 true.
fn program(body: &str) -> TempDir {
    let source = format!(
        ".globl _start
        _start: r0 = memw(r29+#0)
        r0 = add(r0,##data-1)
        r1 = #0
        p0 = cmp.eq(r1,r1)
        {body}
        r0 = #0
        r6 = #94
        trap0(#1)
        .data
        .p2align 7
        data: .zero 512"
    );
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("test.s"), source).unwrap();
    let assemble = "llvm-mc-22 -triple=hexagon -mcpu=hexagonv67 -mattr=+hvxv67,+hvx-length128b \
                    -filetype=obj test.s -o test.o";
    for line in [assemble, "ld.lld-22 test.o -o test"] {
        let words: Vec<_> = line.split_whitespace().collect();
        let status = Command::new(words[0]).args(&words[1..]).current_dir(&folder).status();
        assert!(status.expect("scripts/install-tools has been run").success(), "{body}");
    }
    folder
}

fn status(program: &TempDir, offset: usize) -> i32 {
    let mut command = strict_command().unwrap();
    command.arg("./test").args(vec!["x"; offset]).current_dir(program);
    let status = command.output().unwrap().status;
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap()
}

/// `body` passes with r0 a multiple of `size`, and is stopped with r0 half way between.
fn assert_needs_alignment(size: usize, body: &str) {
    let program = program(body);
    assert_eq!([size, size / 2].map(|offset| status(&program, offset)), [0, CAUGHT], "{body}");
}

#[test]
fn every_width_and_addressing_mode_is_checked() {
    for (size, memory, value) in [(2, "memh", "r2"), (4, "memw", "r2"), (8, "memd", "r3:2")] {
        for address in ["r0+#8", "r0+r1<<#1", "r0<<#0+##0", "r0++#8"] {
            for guard in ["", "if (p0)"].iter().take(if address.contains("##") { 1 } else { 2 }) {
                assert_needs_alignment(size, &format!("{guard} {value} = {memory}({address})"));
                assert_needs_alignment(size, &format!("{guard} {memory}({address}) = {value}"));
            }
        }
    }
    for body in ["r2 = memw(##data+2)", "memw(##data+2) = r2"] {
        assert_eq!(status(&program(body), 0), CAUGHT, "{body}");
    }
}

#[test]
fn every_other_form_is_checked() {
    for (size, body) in [
        (2, "r2 = memuh(r0+#0)"),
        (2, "memh(r0+#0) = r2.h"),
        (2, "memh(r0+#0) += r2"),
        (4, "memw(r0+#0) = #5"),
        (4, "memw(r0+#0) = setbit(#3)"),
        (4, "{ r2 = add(r1,r1); memw(r0+#0) = r2.new }"),
        (4, "{ p1 = cmp.eq(r1,r1); if (p1.new) r2 = memw(r0+#0) }"),
        (4, "{ r2 = memw(r0+#0); r3 = memw(r29+#0) }"),
        (4, "{ memw(r0+#0) = r2; memw(r29+#0) = r2 }"),
        (4, "{ memw(r29+#0) = r2; memw(r0+#0) = r2 }"),
        (4, "r2 = memw_locked(r0)"),
        (8, "r3:2 = memd_locked(r0)"),
        (8, "r29 = add(r0,#64)\nallocframe(#8)"),
        (8, "r30 = r0\ndeallocframe"),
        (8, "r2 = ##1f\nmemw(##data+12) = r2\nr30 = r0\ndealloc_return\n1:"),
        (4, "r3 = ##data\nloop0(1f,#3)\n1: { r2 = memw(r3+#0); r3 = r0 }:endloop0"),
    ] {
        assert_needs_alignment(size, body);
    }
}

#[test]
fn checks_go_on_after_the_emulator_has_run_code_of_its_own() {
    let getpid = "r7 = r0\nr6 = #172\ntrap0(#1)\nr0 = r7";
    let unaligned_vectors = "v0 = vmemu(r0+#0)\nvmemu(r0+#1) = v0";
    // The handler of a fault, which starts with the address in r7.
    let signal = "r7 = r0\nr1 = ##data+256\nr2 = ##1f\nmemw(r1+#0) = r2\nr0 = #11
        r3:2 = combine(#8,#0)\nr6 = #134\ntrap0(#1)\nr2 = memw(##0)\n1: r0 = r7";
    for before in [getpid, "r2 = sfmpy(r0,r0)", unaligned_vectors, signal] {
        assert_needs_alignment(4, &format!("{before}\nr2 = memw(r0+#0)"));
    }
}

#[test]
fn what_the_hardware_allows_passes() {
    for body in [
        "r2 = memub(r0+#0)\nmemb(r0+#2) = r2",
        "if (!p0) r2 = memw(r0+#0)\nif (!p0) memd(r0+#0) = r3:2",
        "v0 = vmemu(r0+#0)\nvmemu(r0+#1) = v0\nv31 = vmemu(r0++#1)",
        "r0 = ##data+3\nv5 = vmemu(r0+#0)",
    ] {
        assert_eq!(status(&program(body), 1), 0, "{body}");
    }
}

#[test]
fn other_endings_come_through() {
    assert_eq!(status(&program("r0 = #42\nr6 = #94\ntrap0(#1)"), 0), 42);
    assert_eq!(status(&program("r2 = memw(##0)"), 0), 139);
}

#[test]
fn an_emulator_that_cannot_be_made_to_check_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let stand_in = folder.path().join(QEMU);
    // Written by another process, since a file that this one has had open may be too busy to run.
    let write = Command::new("sh").args(["-c", "echo '#!/bin/sh' >$0"]).arg(&stand_in).status();
    assert!(write.unwrap().success());
    fs::set_permissions(&stand_in, Permissions::from_mode(0o700)).unwrap();
    let path = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_strict-qemu"));
    let output = command.arg(folder.path()).env("PATH", path).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && output.stdout.is_empty());
    assert!(message.contains("cannot catch misaligned accesses"), "{message}");
}
