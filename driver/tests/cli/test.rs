//! `test`, `run`, `interpret` and `cat`.

use crate::{Folder, SAMPLE, assert_contains, in_repository};

fn passing() -> Folder {
    Folder::with(format!("test run\n{SAMPLE}; run: %ninefold(2) == 18\n"))
}

#[test]
fn the_summary_counts_lines_and_files() {
    let folder = passing();
    folder.write("other.clif", format!("test run\ntarget aarch64\n{SAMPLE}; run: %f(1) == 9\n"));
    folder.write("wrong.clif", format!("test run\n{SAMPLE}; run: %ninefold(2) == 19\n"));
    let output = folder.run("clif-util test -v --check-alignment .");
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(output.stderr, b"Error: 1 failure\n");
    assert_eq!(
        String::from_utf8(output.stdout).unwrap(),
        "PASS ./in.clif
SKIP ./other.clif: skipped, since no target is Hexagon
FAIL ./wrong.clif:17: %ninefold executed: expected 19, actual 18
   17 | ; run: %ninefold(2) == 19
2 run lines executed, 1 failed
3 tests: 1 passed, 1 failed, 1 skipped
"
    );
}

#[test]
fn running_needs_only_the_emulator() {
    let folder = passing();
    let message = folder.fail("mkdir bin; PATH=$PWD/bin clif-util run in.clif");
    assert_contains(&message, &["cannot start qemu-hexagon", "apt-get install qemu-user"]);
    let interpreted = folder.succeed("PATH=$PWD/bin clif-util interpret in.clif");
    assert_contains(&interpreted, &["1 run lines executed, 0 failed"]);

    folder.succeed("ln -s $(command -v qemu-hexagon) bin");
    let stats = folder.succeed("PATH=$PWD/bin clif-util run --stats - < in.clif");
    assert_contains(
        &stats,
        &["<stdin>:17: %ninefold(2): ", " packets\n1 run lines executed, 0 failed"],
    );

    // With no `cc`, only QEMU 11 can check alignment. The others must say so.
    let lie = "function %f() -> i32 {\ngv0 = symbol %__test_memory\nblock0:\n\
               v0 = symbol_value.i32 gv0\nv1 = load.i32 notrap aligned v0+2\nreturn v1\n}\n";
    folder.write("lie.clif", format!("{lie}; run: %f() == 0\n"));
    let output = folder.run("PATH=$PWD/bin clif-util run --check-alignment lie.clif 2>&1");
    let said = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1), "{said}");
    if !said.contains("actual misaligned access of 0x7fff0002") {
        assert_contains(&said, &["cannot build the alignment", "`cc`"]);
    }
}

#[test]
fn finding_nothing_to_test_is_an_error() {
    let folder = passing();
    assert_contains(&folder.fail("mkdir empty; clif-util test empty"), &["no .clif file in empty"]);
    assert_contains(&folder.fail("clif-util test absent.clif"), &["1 failure"]);
    assert_contains(&folder.fail("clif-util test --set oops in.clif"), &["unknown setting"]);
}

#[test]
fn cat_prints_what_it_reads_back() {
    let folder = passing();
    let printed = folder.succeed("clif-util cat in.clif");
    assert_contains(&printed, &["function %triple(i32) -> i32 system_v {"]);
    assert_eq!(folder.succeed("clif-util cat in.clif | clif-util cat -"), printed);
}

#[test]
fn the_examples_pass() {
    let examples = in_repository("examples");
    Folder::with("").succeed(&format!("clif-util test --check-alignment '{}'", examples.display()));
}
