//! Compares every routine with the host's arithmetic. `ROUTINE_CASES` sets how many times.

mod cases;
mod modes;

use crate::target::Routine;
use alloc::format;
use alloc::string::ToString;
use alloc::vec::Vec;
use cases::{Case, case};
use core::ops::Range;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::immediates::Ieee32;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{Function, InstBuilder, InstructionData, Opcode};
use cranelift_codegen::{settings, verify_function};
use cranelift_interpreter::environment::FunctionStore;
use cranelift_interpreter::interpreter::{Interpreter, InterpreterState};
use cranelift_interpreter::step::ControlFlow;
use hexagon_filetests::{Call, Emulator, Executable, Outcome, backend};

/// The host has no `f128`, so `filetests/tests/opcodes` compares those with a soft-float model.
fn routines() -> impl Iterator<Item = Routine> {
    Routine::ALL.iter().copied().filter(|routine| !routine.symbol().contains("f128"))
}

fn cases(routine: Routine, seed: u64, usual: usize) -> impl Iterator<Item = Case> {
    let count = std::env::var("ROUTINE_CASES").map_or(usual, |count| count.parse().unwrap());
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..count).map(move |_| case(routine, &mut rng))
}

/// The table rows that routines use, in CLIF, with estimates that are off by `error`.
fn rows(error: f32) -> Vec<Function> {
    let one = Ieee32::with_float(1.0 + error);
    let estimate =
        format!("v3 = f32const {one}\nv4 = fdiv v3, v2\nv5 = iconst.i8 0\nreturn v4, v5");
    let text = format!(
        "function %hexagon_sfrecipa(f32, f32) -> f32, i8 {{
         block0(v1: f32, v2: f32): {estimate} }}
         function %hexagon_sfinvsqrta(f32) -> f32, i8 {{
         block0(v1: f32): v2 = sqrt v1\n{estimate} }}
         function %hexagon_copy(i32) -> i32 {{ block0(v0: i32): return v0 }}
         function %hexagon_asl64(i64, i32) -> i64 {{
         block0(v0: i64, v1: i32): v2 = ishl v0, v1\nreturn v2 }}
         function %hexagon_sub_mpyi(i32, i32, i32) -> i32 {{
         block0(v0: i32, v1: i32, v2: i32): v3 = imul v1, v2\nv4 = isub v0, v3\nreturn v4 }}
         function %hexagon_sub_sfmpy_lib(f32, f32, f32) -> f32 {{
         block0(v0: f32, v1: f32, v2: f32): v3 = fneg v1\nv4 = fma v3, v2, v0\nreturn v4 }}"
    );
    let text =
        [("mpy", "sextend"), ("mpyu", "uextend")].iter().fold(text, |text, (name, extend)| {
            format!(
                "{text}\nfunction %hexagon_sub_{name}(i64, i32, i32) -> i64 {{
             block0(v0: i64, v1: i32, v2: i32): v3 = {extend}.i64 v1\nv4 = {extend}.i64 v2
             v5 = imul v3, v4\nv6 = isub v0, v5\nreturn v6 }}"
            )
        });
    let text = [("asl", "ishl"), ("lsr", "ushr")].iter().fold(text, |text, (name, shift)| {
        format!(
            "{text}\nfunction %hexagon_imm_add_{name}(i32, i32, i32) -> i32 {{
             block0(v0: i32, v1: i32, v2: i32): v3 = {shift} v1, v2\nv4 = iadd v3, v0\nreturn v4 }}"
        )
    });
    let conversions = [
        ("sf2uw", "f32", "uint", "i32"),
        ("sf2ud", "f32", "uint", "i64"),
        ("sf2w", "f32", "sint", "i32"),
        ("df2d", "f64", "sint", "i64"),
    ];
    let text = conversions.iter().fold(text, |text, (name, from, kind, to)| {
        format!(
            "{text}\nfunction %hexagon_convert_{name}({from}) -> {to} {{
             block0(v0: {from}): v1 = fcvt_to_{kind}_sat.{to} v0\nreturn v1 }}"
        )
    });
    cranelift_reader::parse_functions(&text).unwrap()
}

/// The interpreter cannot join two words or split them, so this spells both out.
fn without_halves(mut func: Function) -> Function {
    let mut at = FuncCursor::new(&mut func);
    while at.next_block().is_some() {
        while let Some(inst) = at.next_inst() {
            match (at.func.dfg.insts[inst], at.func.dfg.ctrl_typevar(inst)) {
                (InstructionData::Binary { opcode: Opcode::Iconcat, args }, I32) => {
                    let [low, high] = args.map(|word| at.ins().uextend(I64, word));
                    let high = at.ins().ishl_imm_u(high, 32);
                    at.func.replace(inst).bor(high, low);
                }
                (InstructionData::Unary { opcode: Opcode::Isplit, arg }, I64) => {
                    let halves = at.func.dfg.inst_results(inst).to_vec();
                    at.func.dfg.clear_results(inst);
                    let high = at.ins().ushr_imm_u(arg, 32);
                    at.ins().with_result(halves[0]).ireduce(I32, arg);
                    at.ins().with_result(halves[1]).ireduce(I32, high);
                    at.remove_inst_and_step_back();
                }
                _ => {}
            }
        }
    }
    func
}

/// QEMU's estimates are better than the architecture promises, so this is the test of the bounds.
#[test]
fn routines_are_exact_from_the_worst_estimates() {
    let worst = 2f32.powf(-6.6);
    for routine in routines() {
        let body = routine.body();
        verify_function(&body, &settings::Flags::new(settings::builder())).unwrap();
        let body = without_halves(body);
        for (seed, error) in (0..).zip([worst, -worst, 0.0]) {
            let rows = rows(error);
            let mut store = FunctionStore::default();
            for function in rows.iter().chain([&body]) {
                store.add(function.name.to_string(), function);
            }
            let state = InterpreterState::default().with_function_store(store);
            let mut interpreter = Interpreter::new(state);
            let (name, context) = (body.name.to_string(), format!("{routine:?}, error {error}"));
            for case in cases(routine, seed, 1000) {
                match interpreter.call_by_name(&name, &case.args).unwrap() {
                    ControlFlow::Return(results) => case.check(&results, &context),
                    other => panic!("{context}: {:x?} ended in {other:?}", case.args),
                }
            }
        }
    }
}

/// A function named `%call` that passes its arguments to `routine`, and returns its results.
fn caller(routine: Routine) -> Vec<Function> {
    let (params, results) = routine.types();
    let names = |range: Range<usize>| range.map(|n| format!("v{n}")).collect::<Vec<_>>().join(", ");
    let typed: Vec<_> = params.iter().enumerate().map(|(n, ty)| format!("v{n}: {ty}")).collect();
    let (args, results) = (names(0..params.len()), names(10..10 + results.len()));
    let (signature, symbol, typed) = (routine.signature(), routine.symbol(), typed.join(", "));
    let text = format!(
        "function %call{signature} {{
             fn0 = colocated %{symbol}{signature}
         block0({typed}):
             {results} = call fn0({args})
             return {results}
         }}"
    );
    cranelift_reader::parse_functions(&text).unwrap()
}

#[test]
fn compiled_routines_are_exact() {
    for (seed, cpu) in [(66, "cpu=v66"), (67, "cpu=v67")] {
        let backend = backend(&[cpu]).unwrap();
        for routine in routines() {
            let cases: Vec<Case> = cases(routine, seed, 4000).collect();
            let calls: Vec<_> = cases.iter().map(|c| Call::new("%call", c.args.clone())).collect();
            let executable = Executable::compile(&backend, &caller(routine)).unwrap();
            let context = format!("{routine:?}, {cpu}");
            let outcomes = executable.run(&calls, &Emulator::strict()).unwrap();
            for (case, outcome) in cases.iter().zip(outcomes) {
                match outcome {
                    Outcome::Returned { values, .. } => case.check(&values, &context),
                    other => panic!("{context}: {:x?} ended in {other}", case.args),
                }
            }
        }
    }
}
