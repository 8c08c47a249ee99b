//! What must not depend on the floating-point mode, which C code may have changed.

use super::cases;
use crate::target::Routine::{self, *};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use cranelift_codegen::Context;
use cranelift_codegen::data_value::DataValue;
use hexagon_filetests::{Call, Emulator, Executable, Outcome, backend};

/// The bits of `usr` that record floating-point exceptions, and where its rounding mode starts.
const FLAGS: i32 = 0x3e;
const MODE_SHIFT: i32 = 22;

/// A program whose `%call` runs `body` in a given mode. That takes the parameters of `routine` from
/// `v0` up, and leaves its results from `v10` up. `%call` takes `usr` last, and returns it last.
fn program(routine: Routine, body: &str, setting: &str) -> Executable {
    let (params, results) = routine.types();
    let typed = params.iter().enumerate().map(|(n, ty)| format!("v{n}: {ty}, "));
    let names = (10..10 + results.len()).map(|n| format!("v{n}, "));
    let [typed, names] = [typed.collect(), names.collect::<String>()];
    let [params, results] = [params, results]
        .map(|types| types.iter().map(|ty| format!("{ty}, ")).collect::<Vec<_>>().concat());
    let (symbol, signature) = (routine.symbol(), routine.signature());
    let text = format!(
        "function %swap_usr(i32) -> i32 system_v {{ block0(v0: i32): return v0 }}
         function %call({params}i32) -> {results}i32 tail {{
             fn0 = colocated %{symbol}{signature}
             fn1 = colocated %swap_usr(i32) -> i32 system_v
         block0({typed}v20: i32):
             v21 = call fn1(v20)
             {body}
             v22 = call fn1(v21)
             return {names}v22
         }}"
    );
    let functions = cranelift_reader::parse_functions(&text).unwrap();
    let backend = backend(&[setting]).unwrap();
    let [mut swap, call] =
        [0, 1].map(|n| backend.compile(&mut Context::for_function(functions[n].clone())).unwrap());
    // { r1 = usr } { usr = r0 } { r0 = r1 } { jumpr r31 }
    let words = [0x6a08_c001, 0x6220_c008, 0x7061_c000, 0x529f_c000];
    swap.code = words.into_iter().flat_map(u32::to_le_bytes).collect();
    let mut executable = Executable::new(&backend);
    executable.add(&functions[0], swap).unwrap();
    executable.add(&functions[1], call).unwrap();
    executable
}

fn direct_call(routine: Routine) -> String {
    let (params, results) = routine.types();
    let list = |first, count| (first..first + count).map(|n| format!("v{n}")).collect::<Vec<_>>();
    let (results, args) = (list(10, results.len()), list(0, params.len()));
    format!("{} = call fn0({})", results.join(", "), args.join(", "))
}

/// Checks the results in each mode, and returns every flag that was raised.
fn flags_raised(routine: Routine, body: &str, setting: &str) -> i32 {
    let cases: Vec<_> = cases(routine, 5, 4000).zip((0..4).cycle()).collect();
    let calls = cases.iter().map(|(case, mode)| {
        Call::new("%call", [&case.args[..], &[DataValue::I32(mode << MODE_SHIFT)]].concat())
    });
    let calls: Vec<Call> = calls.collect();
    let outcomes = program(routine, body, setting).run(&calls, &Emulator::strict()).unwrap();
    cases.iter().zip(outcomes).fold(0, |flags, ((case, mode), outcome)| {
        let context = format!("{routine:?}, mode {mode}, {setting}");
        let Outcome::Returned { mut values, .. } = outcome else { panic!("{context}: {outcome}") };
        let Some(DataValue::I32(usr)) = values.pop() else { panic!("{context}: no `usr`") };
        case.check(&values, &context);
        assert_eq!(usr & !FLAGS, mode << MODE_SHIFT, "{context}");
        flags | usr & FLAGS
    })
}

#[test]
fn division_heeds_no_mode_and_raises_no_flag() {
    for routine in
        [Udiv32, Urem32, Sdiv32, Srem32, Udiv64, Urem64, Sdiv64, Srem64, Udiv128, Urem128]
    {
        for setting in ["cpu=v66", "cpu=v67"] {
            assert_eq!(flags_raised(routine, &direct_call(routine), setting), 0, "{routine:?}");
        }
    }
}

/// The reciprocal of a divisor that a loop never changes is computed before the loop.
#[test]
fn so_does_division_in_a_loop() {
    for (routine, opcode) in [(Udiv32, "udiv"), (Srem32, "srem")] {
        let body = format!(
            "v30 = iconst.i32 1
             v31 = iconst.i32 9
             jump block1(v31)
         block1(v32: i32):
             v33 = isub v32, v30
             v34 = bxor v0, v33
             v10 = {opcode} v34, v1
             brif v33, block1(v33), block2
         block2:"
        );
        assert_eq!(flags_raised(routine, &body, "opt_level=speed"), 0, "{opcode}");
    }
}

#[test]
fn rounding_to_a_whole_number_heeds_no_mode() {
    let singles = [CeilF32, FloorF32, TruncF32, NearestF32];
    for routine in singles.into_iter().chain([CeilF64, FloorF64, TruncF64, NearestF64]) {
        // These are float operations, and inexact. That shows that the tests can see a flag.
        assert_ne!(flags_raised(routine, &direct_call(routine), "cpu=v67"), 0, "{routine:?}");
    }
}
