use crate::case::Case;
use crate::generate::Omitted;
use crate::judge::{Verdict, judge_one};
use crate::settings::HVX;
use crate::{Options, run, shrink};
use clap::Parser;
use cranelift_codegen::Context;
use cranelift_codegen::ir::Opcode;
use hexagon_filetests::{Emulator, Executable, Mode, Outcome, Source, Suite};
use std::collections::HashSet;

fn opcodes(case: &Case) -> impl Iterator<Item = Opcode> {
    case.functions.iter().flat_map(|function| {
        let insts = function.layout.blocks().flat_map(|block| function.layout.block_insts(block));
        insts.map(|inst| function.dfg.insts[inst].opcode())
    })
}

#[test]
fn a_short_run_finds_no_difference() {
    let (tally, _) = run(&Options::parse_from(["", "1200", "--no-shrink"])).unwrap();
    assert_eq!((tally.functions, tally.differences), (1200, 0));
    assert!(tally.traps > 100 && tally.dropped < tally.calls / 10, "{tally}");
}

#[test]
fn a_short_run_with_hvx_finds_no_difference() {
    let (tally, _) = run(&Options::parse_from(["", "300", "--no-shrink", "--set", HVX])).unwrap();
    assert_eq!((tally.functions, tally.differences), (300, 0));
}

/// QEMU lets a masked store with no bit set pass on an unmapped page, and hardware may not. So each
/// becomes a load, `further` vectors on, into the register that holds no value. Returns the faults.
fn faults_of_masked_stores(cases: &[Case], further: u32) -> usize {
    let backend = hexagon_filetests::backend(&[HVX, "enable_packetizer=false"]).unwrap();
    let mut executable = Executable::compile(&backend, &crate::memory::functions()).unwrap();
    for function in cases.iter().flat_map(|case| &case.functions) {
        let mut context = Context::for_function(function.clone());
        let mut compiled = backend.compile(&mut context).unwrap();
        for bytes in compiled.code.as_chunks_mut().0 {
            let word = u32::from_le_bytes(*bytes);
            if word & 0xfee0_00e0 == 0x2880_0000 && word & 0xc000 != 0 {
                *bytes = ((word & 0xff1f_e700 | 31) + (further << 8)).to_le_bytes();
            }
        }
        executable.add(&context.func, compiled).unwrap();
    }
    let steps = cases.iter().flat_map(|case| case.trials.as_flattened());
    let calls: Vec<_> = steps.map(|(call, _)| call.clone()).collect();
    let outcomes = executable.run(&calls, &Emulator::strict()).unwrap();
    outcomes.iter().filter(|outcome| !matches!(outcome, Outcome::Returned { .. })).count()
}

#[test]
fn no_masked_store_names_an_unmapped_page() {
    let cases = (0..200).map(|seed| Case::new(seed, &[HVX.into()], &Omitted::new()));
    let returns = |(_, outcome): &(_, Outcome)| matches!(outcome, Outcome::Returned { .. });
    let is_plain = |case: &Case| opcodes(case).all(|opcode| !opcode.is_call());
    let cases =
        cases.filter(|case| is_plain(case) && case.trials.as_flattened().iter().all(returns));
    let cases: Vec<_> = cases.collect();
    assert_eq!(faults_of_masked_stores(&cases, 0), 0);
    assert!(faults_of_masked_stores(&cases, 1) > 10);
}

#[test]
fn programs_use_most_opcodes() {
    let settings = [crate::settings::PINNED_REGISTER.into()];
    let mut seen = HashSet::new();
    (0..1000).for_each(|seed| seen.extend(opcodes(&Case::new(seed, &settings, &Omitted::new()))));
    assert!(seen.len() >= 130, "only {} opcodes", seen.len());
}

#[test]
fn coverage_lists_what_a_run_leaves_out() {
    let cover = |more: &[&str]| {
        let args = [&["", "120", "--no-shrink", "--coverage"], more].concat();
        let (_, coverage) = run(&Options::parse_from(args)).unwrap();
        (coverage.idle_passes(), coverage.unused_rows())
    };
    let (passes, rows) = cover(&[]);
    let of_heaps = ["implied-checks", "clamps"];
    let scalar = passes.iter().filter(|name| !name.ends_with("-hvx") && !of_heaps.contains(name));
    assert!(scalar.count() < 8 && !passes.contains(&"hardware-loops"), "{passes:?}");
    assert!(!rows.contains(&"loop0") && rows.contains(&"icinva"), "{rows:?}");
    // With no hardware loop the vectoriser runs, and finds nothing to do.
    let (passes, rows) = cover(&["--set", "enable_hardware_loops=false"]);
    assert!(passes.contains(&"hardware-loops") && passes.contains(&"vectorize"), "{passes:?}");
    assert!(rows.contains(&"loop0") && !rows.contains(&"add"), "{rows:?}");
    let (passes, _) = cover(&["--set", "has_guarded_heaps"]);
    assert!(!of_heaps.iter().any(|name| passes.contains(name)), "{passes:?}");
}

#[test]
fn a_wrong_expectation_is_a_difference() {
    let mut case = Case::new(0, &[], &Omitted::new());
    assert_eq!(judge_one(&case, &[]).unwrap(), Verdict::Agrees);
    // The checksum of the memory comes last.
    case.trials[0][2].1 = Outcome::Returned { values: vec![0i32.into()], packets: 0 };
    assert!(matches!(judge_one(&case, &[]).unwrap(), Verdict::Differs(_)));
}

/// The backend is made out to be wrong wherever a function stores a byte and has a trial.
#[test]
fn a_failure_shrinks_to_a_small_filetest_that_runs() {
    let is_wrong =
        |case: &Case| !case.trials.is_empty() && opcodes(case).any(|o| o == Opcode::Istore8);
    let mut cases = (0..).map(|seed| Case::new(seed, &[], &Omitted::new()));
    // A maze stays or goes as a whole.
    let is_plain = |case: &Case| opcodes(case).all(|opcode| opcode != Opcode::BrTable);
    let is_long = |case: &Case| opcodes(case).count() > 300;
    let case = cases.find(|case| is_wrong(case) && is_plain(case) && is_long(case)).unwrap();
    let judge = |case: &Case, _: &[String]| {
        Ok(if is_wrong(case) { Verdict::Differs("wrong".into()) } else { Verdict::Agrees })
    };
    let text = shrink::shrink(case.seed, vec!["is_pic".into()], judge).unwrap();
    assert!(text.contains("istore8") && !text.contains("is_pic"), "{text}");
    assert!(text.lines().count() < 100, "{text}");
    let report =
        Suite::new(Mode::Test, Emulator::strict()).run_source(&Source::new("shrunk", text));
    let report = report.unwrap();
    assert_eq!((report.failures, report.run_lines), (vec![], 3));
}
