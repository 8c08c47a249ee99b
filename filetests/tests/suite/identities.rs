//! Random expressions over few values, which is what the rules of Cranelift's optimiser match, at
//! every kind of type. The optimiser must not panic, and must leave valid CLIF.

use cranelift_codegen::ir::Function;
use cranelift_codegen::{Context, verify_function};
use fastrand::Rng;
use hexagon_filetests::backend;

const TYPES: &str = "i8 i16 i32 i64 i128 f16 f32 f64 f128 i8x2 i8x4 i8x8 i16x4 i32x2 f16x4 f32x2 \
    i8x16 i16x8 i32x4 i64x2 f16x8 f32x4 f64x2 i128x2 f128x2 i32x8 i8x128 i32x32 f32x32 i8x256";

/// `X` is a value of the type `T`, `N` an amount, and `C` a condition code. `t` is a temporary.
fn steps() -> Vec<String> {
    let unary = "ineg iabs bnot popcnt clz ctz bswap bitrev fneg fabs sqrt bmask.T";
    let binary = "iadd isub imul band bor bxor smin smax umin umax umulhi smulhi udiv sdiv urem \
        srem fadd fmul fmin fmax fcopysign";
    let others = [
        "r = icmp C X, X",
        "r = bitselect X, X, X",
        "r = select N, X, X",
        "r = fma X, X, X",
        "r = iconst.T K",
        "r = splat.T N",
        "r = scalar_to_vector.T N",
        "r = uextend.T N",
        "r = sextend.T N",
        "r = ireduce.T N",
        "r = fcvt_from_sint.T N",
        "t = icmp C X, X\nr = select t, X, X",
        "t = icmp C X, X\nr = uextend.T t",
        "t = fcmp lt X, X\nr = bitcast.T t",
        "t = extractlane X, 0\nr = splat.T t",
        "t = splat.i32x4 N\nr = fcvt_from_uint.T t",
        "t = splat.i32x2 N\nr = fcvt_from_sint.T t",
    ];
    let each = |names: &'static str, operands: &'static str| {
        names.split_whitespace().map(move |name| format!("r = {name} {operands}"))
    };
    let logic = each("band bor bxor bxor isub", "X, X");
    let steps = each(unary, "X").chain(each(binary, "X, X")).chain(logic);
    steps.chain(each("ishl ushr sshr rotl rotr", "X, N")).chain(others.map(String::from)).collect()
}

fn function(ty: &str, steps: &[&String], rng: &mut Rng) -> Option<Function> {
    let constant = |rng: &mut Rng| [0, 1, -1, 2, 7, 8, 16, 24, 31, 63, 64, 120][rng.usize(..12)];
    let mut text = format!("function %f({ty}, {ty}, i32) -> {ty} {{\n");
    text += &format!("block0(v10: {ty}, v11: {ty}, v0: i32):\n");
    for (index, ty) in [(1, "i32"), (2, "i8"), (3, "i64")] {
        text += &format!("v{index} = iconst.{ty} {}\n", constant(rng));
    }
    for (result, step) in (12..).zip(steps) {
        for word in step.split_inclusive([' ', ',', '.', '\n']) {
            let name = word.trim_end_matches([' ', ',', '.', '\n']);
            text += &match name {
                "r" => format!("v{result}"),
                "t" => format!("v{}", 100 + result),
                "X" => format!("v{}", rng.usize((result - 3).max(10)..result)),
                "N" => format!("v{}", rng.usize(..4)),
                "K" => constant(rng).to_string(),
                "T" => ty.into(),
                "C" => {
                    ["eq", "ne", "slt", "sge", "sgt", "ult", "ule", "ugt"][rng.usize(..8)].into()
                }
                _ => name.into(),
            };
            text += &word[name.len()..];
        }
        text += "\n";
    }
    text += &format!("return v{}\n}}", 11 + steps.len());
    cranelift_reader::parse_functions(&text).ok()?.pop()
}

#[test]
fn the_optimiser_takes_every_type() {
    let count = std::env::var("IDENTITY_CASES").map_or(300, |count| count.parse().unwrap());
    let (backend, steps, mut rng) = (backend(&[]).unwrap(), steps(), Rng::with_seed(1));
    let is_valid = |function: &Function| verify_function(function, backend.flags()).is_ok();
    for ty in TYPES.split_whitespace() {
        let mut valid = |step| function(ty, &[step], &mut rng).is_some_and(|f| is_valid(&f));
        let steps: Vec<&String> =
            steps.iter().filter(|&step| (0..4).any(|_| valid(step))).collect();
        let mut optimised = 0;
        for _ in 0..count {
            let chosen = [0; 10].map(|_| *rng.choice(&steps).unwrap());
            let Some(function) = function(ty, &chosen, &mut rng).filter(is_valid) else { continue };
            let mut context = Context::for_function(function.clone());
            let optimise = std::panic::AssertUnwindSafe(|| backend.optimize(&mut context).unwrap());
            assert!(std::panic::catch_unwind(optimise).is_ok(), "{function}");
            assert!(is_valid(&context.func), "{function}\n{}", context.func);
            optimised += 1;
        }
        assert!(optimised > count / 8, "only {optimised} valid functions at {ty}");
    }
}
