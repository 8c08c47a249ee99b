//! `f128` arithmetic is all software, so it gets many more operands, chosen to be hard to round.

use crate::{cases, floats};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::F128;
use fastrand::Rng;
use hexagon_filetests::{Call, Emulator, Executable, Outcome, backend};
use rustc_apfloat::Float;
use rustc_apfloat::ieee::Quad;

/// A float whose exponent is often at the edge of some format, and whose fraction has long runs.
fn operand(rng: &mut Rng) -> Quad {
    let above_bias = [0, 56, 112, -14, 15, -126, 127, -1022, -1074, 1023, -8191, 8191];
    let centre = match rng.u8(..8) {
        0 => 0,
        1 => 0x7fff,
        2 => rng.i32(0..0x8000),
        3..6 => 0x3fff,
        _ => 0x3fff + rng.choice(above_bias).unwrap(),
    };
    let spread = [2, 30, 120][rng.usize(..3)];
    let field = (centre + rng.i32(-spread..=spread)).clamp(0, 0x7fff) as u128;
    let fraction = match rng.u8(..6) {
        0 => 0,
        1 => rng.u128(..) << rng.u32(..112),
        2 => !(rng.u128(..) >> rng.u32(16..128)),
        3 => 1 << rng.u32(..112) | 1 << rng.u32(..112),
        _ => rng.u128(..),
    };
    Quad::from_bits(u128::from(rng.bool()) << 127 | field << 112 | fraction & ((1 << 112) - 1))
}

/// Half are worked back from a result, to land on or beside an exact one, or to cancel.
fn operands(rng: &mut Rng, count: usize) -> [u128; 3] {
    let [x, y, z] = [0; 3].map(|_| operand(rng));
    let mut near = |x: Quad| Quad::from_bits(x.to_bits().wrapping_add_signed(rng.i128(-1..=1)));
    let made = match count {
        1 => [[near((x * x).value), y, z]; 2],
        2 => [[near((x * y).value), y, z], [near(-y), y, z]],
        _ => [[x, y, near(-(x * y).value)], [x, y, (x * y).value.scalbn(rng.i32(-240..240))]],
    };
    if rng.bool() { made[rng.usize(..2)] } else { [x, y, z] }.map(Quad::to_bits)
}

fn value(ty: Type, bits: u128) -> DataValue {
    DataValue::read_from_slice_le(&bits.to_le_bytes(), ty)
}

#[test]
fn arithmetic_is_correctly_rounded() {
    let count = std::env::var("ROUTINE_CASES").map_or(3000, |count| count.parse().unwrap());
    let (backend, mut rng) =
        (backend(&["enable_nan_canonicalization"]).unwrap(), Rng::with_seed(6));
    let mut cases = cases::all();
    cases.retain(|case| floats::makes_nans(case.opcode) && case.types().any(|ty| ty == F128));
    cases.retain(|case| case.types().all(|ty| !ty.is_vector()));
    let mut ran = 0;
    for case in cases {
        let (from, to, arity) = (case.operands[0], case.results[0], case.operands.len());
        let text = format!(
            "function %f({from}, {from}, {from}) -> {to} {{
             block0(v1: {from}, v2: {from}, v3: {from}): {}\nreturn v5 }}",
            case.text
        );
        let functions = cranelift_reader::parse_functions(&text).unwrap();
        if cranelift_codegen::verify_function(&functions[0], backend.flags()).is_err() {
            continue;
        }
        let narrowed = |x| if from == F128 { x } else { floats::convert(F128, from, x) };
        let inputs: Vec<_> = (0..count).map(|_| operands(&mut rng, arity).map(narrowed)).collect();
        let calls = inputs.iter().map(|args| Call::new("%f", args.map(|x| value(from, x)).into()));
        let executable = Executable::compile(&backend, &functions).unwrap();
        let outcomes = executable.run(&calls.collect::<Vec<_>>(), &Emulator::strict()).unwrap();
        for (args, actual) in inputs.into_iter().zip(outcomes) {
            let Some(Ok(bits)) = floats::evaluate(&case, args) else { panic!("{}", case.text) };
            let expected = Outcome::Returned { values: vec![value(to, bits)], packets: 0 };
            assert!(
                actual.agrees_with(&expected),
                "{}: {args:x?}: {actual}, not {expected}",
                case.text
            );
        }
        ran += 1;
    }
    // Twelve operations, and conversions to and from three types.
    assert_eq!(ran, 18);
}
