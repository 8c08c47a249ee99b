//! The runner must fail what is wrong, and say why.

use hexagon_filetests::{Emulator, Mode, Report, Source, Suite};
use std::time::Duration;

const DIVIDE: &str = "function %divide(i32, i32) -> i32 {
block0(v0: i32, v1: i32):
    v2 = udiv v0, v1
    return v2
}
";

const SPIN: &str = "function %spin(i32) -> i32 {
block0(v0: i32):
    jump block1
block1:
    brif v0, block1, block2
block2:
    return v0
}
";

fn suite() -> Suite {
    let mut suite = Suite::new(Mode::Test, Emulator::strict());
    suite.bless = false;
    suite
}

fn run_with(suite: &Suite, text: &str) -> Report {
    suite.run_source(&Source::new("t.clif", text)).unwrap()
}

fn run(text: &str) -> Report {
    run_with(&suite(), text)
}

/// Checks that there is one failure for each of `expected`, which it contains.
#[track_caller]
fn assert_failures(report: &Report, expected: &[&str]) {
    let is_same = report.failures.len() == expected.len()
        && report.failures.iter().zip(expected).all(|(failure, part)| failure.contains(part));
    assert!(is_same, "{:#?}", report.failures);
}

#[test]
fn wrong_values_and_traps_fail() {
    for (test, how) in [("run", "executed"), ("interpret", "interpreted")] {
        let report = run(&format!(
            "test {test}\n{DIVIDE}\
            ; run: %divide(6, 2) == 4
            ; run: %divide(6, 2) != 3
            ; run: %divide(6, 0) traps int_ovf
            ; run: %divide(6, 0) != 0
            ; run: %divide(6, 2) traps int_divz
            ; run: %divide(6, 0) traps int_divz ; (right)
            ; run: %divide(6, 2) == 3"
        ));
        let expected = [
            (7, "4, actual 3"),
            (8, "anything but 3, actual 3"),
            (9, "trap int_ovf, actual trap int_divz"),
            (10, "anything but 0, actual trap int_divz"),
            (11, "trap int_divz, actual 3"),
        ]
        .map(|(line, rest)| format!("t.clif:{line}: %divide {how}: expected {rest}"));
        assert_failures(&report, &expected.each_ref().map(String::as_str));
        assert_eq!((report.run_lines, report.failed_run_lines), (7, 5));
    }
}

#[test]
fn values_are_compared_by_their_bits() {
    let report = run("test run
        function %same(f32) -> f32 {
        block0(v0: f32):
            return v0
        }
        ; run: %same(0.0) == -0.0
        ; run: %same(+NaN:0x1) == +NaN
        ; run: %same(+NaN:0x1) == +NaN:0x1
        function %zero() -> i32 {
        block0:
            v0 = iconst.i32 0
            return v0
        }
        ; run");
    assert_failures(&report, &["t.clif:6:", "t.clif:7:", "t.clif:14:"]);
}

#[test]
fn a_misaligned_access_fails_and_the_next_line_still_runs() {
    let text = "test run
        function %lie(i32) -> i32 {
            gv0 = symbol %__test_memory
        block0(v0: i32):
            v1 = symbol_value.i32 gv0
            v2 = iadd v1, v0
            v3 = load.i32 notrap aligned v2
            return v3
        }
        ; run: %lie(4) == 0
        ; run: %lie(2) == 0
        ; run: %lie(8) == 0
        ; run: %lie(0x10000) traps heap_oob";
    let crash = "actual crashed on address 0x80000000 at lie+";
    let report = run(text);
    assert_failures(&report, &["actual misaligned ", crash]);
    assert_failures(&report, &[" of 0x7fff0002 at lie+", crash]);
}

#[test]
fn a_misaligned_access_is_no_trap() {
    let report = run("test run
        function %lie(i32) {
            gv0 = symbol %__test_memory
        block0(v0: i32):
            v1 = symbol_value.i32 gv0
            v2 = iadd v1, v0
            store aligned v0, v2
            return
        }
        ; run: %lie(0x10000) traps heap_oob
        ; run: %lie(1) traps heap_oob");
    assert_failures(
        &report,
        &["t.clif:11: %lie executed: expected trap heap_oob, actual misaligned"],
    );
}

#[test]
fn a_directive_may_be_empty() {
    let check = |directives: &str| run(&format!("test cat\n{SPIN}{directives}"));
    for end in ["\n", " \n", "\t\n", "\r\n", " \r\n"] {
        let blank = format!("; check: jump block1\n; nextln:{end}; nextln: block1:\n");
        assert_failures(&check(&blank), &[]);
        assert_failures(&run(&format!("test cat\n{blank}{SPIN}")), &[]);
        let too_far = format!("; check: block0\n; nextln:{end}; nextln: jump block1\n");
        assert_failures(&check(&too_far), &["filecheck failed"]);
        assert_failures(&check(&format!(";; This is prose, and does not:{end}")), &[]);
    }
}

#[test]
fn a_hang_times_out_and_the_next_line_still_runs() {
    let mut suite = suite();
    suite.emulator.timeout = Duration::from_millis(200);
    let lines = "; run: %spin(1) == 1\n; run: %spin(0) == 0";
    let report = run_with(&suite, &format!("test run\ntest interpret\n{SPIN}{lines}"));
    assert_failures(&report, &["timed out after 200ms at spin+", "timed out after 200ms"]);
    assert_eq!((report.run_lines, report.failed_run_lines), (2, 1));
}

#[test]
fn endless_recursion_fails() {
    let report = run("test run\ntest interpret
        function %deep() -> i32 {
            ss0 = explicit_slot 8192
            fn0 = %deep() -> i32
        block0:
            v0 = call fn0()
            v1 = stack_addr.i32 ss0
            store notrap aligned v0, v1
            return v0
        }
        ; run");
    assert_failures(&report, &["crashed on address", "stack overflowed"]);
}

#[test]
fn an_uncaught_exception_fails() {
    let report = run("test run
        function %throws() {
            fn0 = %__cranelift_throw(i32, i32, i32, i32, i32, i32)
        block0:
            v0 = iconst.i32 7
            call fn0(v0, v0, v0, v0, v0, v0)
            return
        }
        ; run: %throws() == []");
    assert_failures(&report, &["threw tag7, which nothing caught"]);
}

#[test]
fn a_line_counts_once_however_many_ways_it_runs() {
    let header = "test run\ntest interpret\ntarget hexagon\ntarget s390x\ntarget hexagon cpu=v66";
    let report =
        run(&format!("{header}\n{DIVIDE}; run: %divide(1, 1) == 2\n;\trun: %x(1, 1) == 1"));
    assert_failures(&report, &["for target 1", "for target 2", "interpreted"]);
    assert_eq!((report.run_lines, report.failed_run_lines), (2, 1));
}

#[test]
fn other_architectures_are_skipped() {
    let header = "test run\nset no_such_setting\ntarget x86_64 has_avx\ntarget riscv64";
    let report = run(&format!("{header}\n{DIVIDE}; run: %divide(1, 1) == 2"));
    assert!(report.skipped && report.failures.is_empty() && report.run_lines == 0);
}

#[test]
fn overrides_beat_the_header() {
    let text = "test optimize\nset opt_level=none\ntarget hexagon
        function %f(i32) -> i32 {
        block0(v0: i32):
            v1 = band v0, v0
            return v1
        }
        ; check: return v0";
    assert_failures(&run(text), &["filecheck failed"]);
    let mut suite = suite();
    suite.overrides = vec!["opt_level=speed".into()];
    assert_failures(&run_with(&suite, text), &[]);
}

#[test]
fn packets_are_counted_from_entry_to_return() {
    let mut suite = suite();
    suite.stats = true;
    let text = "test run\nfunction %f() {\nblock0:\nreturn\n}\n; run: %f() == []\n; print: %f()";
    let notes = ["t.clif:6: %f(): 1 packets", "%f() -> []", "t.clif:7: %f(): 1 packets"];
    assert_eq!(run_with(&suite, text).notes, notes);
}

#[test]
fn malformed_tests_fail() {
    let calls_nothing = "function %f() {\nfn0 = %absent()\nblock0:\ncall fn0()\nreturn\n}";
    for (text, expected) in [
        (DIVIDE.into(), "t.clif:1: the file has no `test` line"),
        ("test rnu".into(), "t.clif:1: unknown test `rnu`; the tests are"),
        ("test run fast".into(), "takes no options"),
        ("test compile after=nothing".into(), "unknown pass `nothing`; the passes are"),
        ("test run\ntarget hexagn".into(), "t.clif:2: unknown target `hexagn`; the targets are"),
        ("test run\ntarget hexagon\nset is_pic".into(), "t.clif:3: a `set` after the last"),
        ("test run\nset speed\ntarget hexagon".into(), "t.clif:2: unknown setting `speed`"),
        ("test cat precise-output\ntest compile precise-output".into(), "only one test"),
        (format!("test run\n; run: %divide(1, 1) == 1\n{DIVIDE}"), "t.clif:2: a run line goes"),
        (format!("test run\n{DIVIDE}; run: %divide(1) == 1"), "t.clif:7: expected a comma"),
        (format!("test run\n{DIVIDE}; run: %divide(1, 0) traps oops"), "unknown trap code `oops`"),
        (format!("test run\n{DIVIDE}{DIVIDE}"), "t.clif:7: %divide is already defined at t.clif:2"),
        (format!("test run\n{calls_nothing}"), "t.clif:3: in %f: %absent is not defined"),
        (format!("test compile expect-fail\n{DIVIDE}"), "it compiled, but should have failed"),
        (format!("test compile\n{DIVIDE}; check: no such text"), "filecheck failed"),
        (format!("test cat\n; not: udiv\n{DIVIDE}"), "filecheck failed"),
        (format!("test verifier\n{DIVIDE}; error: bad"), "t.clif:7: the verifier did not report"),
        ("test verifier\nfunction %f() -> i8 {\nblock0:\nreturn\n}".into(), "t.clif:4: in %f"),
    ] {
        assert_failures(&run(&text), &[expected]);
    }
}

#[test]
fn blessing_rewrites_the_expected_output_and_nothing_else() {
    let kept = ";; A note.\n; run: %divide(4, 2) == 2\n\n";
    let old = format!("test compile precise-output\ntest run\n\n{DIVIDE}; stale\n{kept}{SPIN}");
    let folder = tempfile::tempdir().unwrap();
    let path = [folder.path().join("t.clif")];
    std::fs::write(&path[0], &old).unwrap();
    assert_failures(&run(&old), &["\n-stale\n+", "the output differs"]);

    let mut blessing = suite();
    blessing.bless = true;
    assert_eq!(blessing.run(&path, |_| Ok(())).unwrap().passed, 1);
    let new = std::fs::read_to_string(&path[0]).unwrap();
    assert!(new.contains("jumpr r31") && !new.contains("stale"), "{new}");
    assert!(new.contains(DIVIDE) && new.contains(&format!("{kept}{SPIN}")), "{new}");
    assert_failures(&run(&new), &[]);
}
