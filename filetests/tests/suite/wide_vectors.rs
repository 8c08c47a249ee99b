//! More vectors and masks than HVX holds, round a loop and across calls.
//!
//! The interpreter has no such types, so the judge is the same function compiled without HVX.

use crate::{TIMEOUT, int};
use cranelift_codegen::ir::types::I32;
use fastrand::Rng;
use hexagon_filetests::{Call, Emulator, Executable, Outcome, backend};

const OPCODES: [&str; 7] = ["iadd", "isub", "smin", "umax", "bxor", "sadd_sat", "uadd_sat"];

/// `%fill` puts noise in the test memory, `%sum` hashes its start, and `%mix` is a callee.
fn helpers(ty: &str) -> String {
    let walk = |name: &str, step: &str| {
        format!(
            "function %{name}(i32) -> i32 {{\ngv0 = symbol %__test_memory\nblock0(v0: i32):\n\
             v1 = symbol_value.i32 gv0\nv2 = iconst.i32 4\nv3 = iconst.i32 16384\n\
             v4 = iconst.i32 0x2545f491\njump block1(v3, v0)\nblock1(v5: i32, v6: i32):\n\
             v7 = isub v5, v2\nv8 = iadd v1, v7\nv9 = imul v6, v4\n{step}\n\
             brif v7, block1(v7, v11), block2\nblock2:\nreturn v11\n}}\n"
        )
    };
    walk("fill", "v11 = rotl v9, v2\nstore aligned v11, v8")
        + &walk("sum", "v10 = load.i32 aligned v8\nv11 = iadd v9, v10")
        + &format!(
            "function %mix({ty}, {ty}) -> {ty} {{\nblock0(v0: {ty}, v1: {ty}):\n\
             v2 = isub v0, v1\nreturn v2\n}}\n"
        )
}

fn list(values: &[usize], suffix: &str) -> String {
    values.iter().map(|value| format!("v{value}{suffix}")).collect::<Vec<_>>().join(", ")
}

/// A loop that carries `count` vectors, in another order each time round.
fn crowded_loop(random: &mut Rng, ty: &str, bytes: usize, count: usize) -> String {
    let mut text = format!(
        "function %f(i32) {{\ngv0 = symbol %__test_memory\nfn0 = colocated %mix({ty}, {ty}) -> {ty}\n\
         block0(v0: i32):\nv1 = symbol_value.i32 gv0\nv2 = iconst.i32 1\n"
    );
    let (loaded, mut live): (Vec<_>, Vec<_>) = (0..count).map(|n| (100 + n, 200 + n)).unzip();
    for (place, value) in loaded.iter().enumerate() {
        text += &format!("v{value} = load.{ty} notrap v1+{}\n", place * bytes);
    }
    let params = list(&live, &format!(": {ty}"));
    text += &format!("jump block1(v0, {})\nblock1(v3: i32, {params}):\n", list(&loaded, ""));
    let mut masks = Vec::new();
    for new in 300..330 {
        let (place, [a, b]) =
            (random.usize(..count), [(); 2].map(|()| live[random.usize(..count)]));
        let old = live[place];
        let expression = match random.usize(..10) {
            0 => format!("call fn0(v{a}, v{old})"),
            1..4 => {
                text += &format!("v{new} = icmp sgt v{a}, v{b}\n");
                masks.push(new);
                continue;
            }
            _ => format!("{} v{old}, v{a}", OPCODES[random.usize(..OPCODES.len())]),
        };
        text += &format!("v{new} = {expression}\n");
        live[place] = new;
    }
    for (new, mask) in (400..).zip(masks) {
        let (place, other) = (random.usize(..count), live[random.usize(..count)]);
        text += &format!("v{new} = bitselect v{mask}, v{}, v{other}\n", live[place]);
        live[place] = new;
    }
    random.shuffle(&mut live);
    text +=
        &format!("v4 = isub v3, v2\nbrif v4, block1(v4, {}), block2\nblock2:\n", list(&live, ""));
    for (place, value) in live.iter().enumerate() {
        text += &format!("store notrap v{value}, v1+{}\n", place * bytes);
    }
    text + "return\n}\n"
}

#[test]
fn vectors_and_masks_spill() {
    let shapes =
        [("i8x128", 128, 6), ("i16x64", 128, 36), ("i32x32", 128, 30), ("i32x64", 256, 17)];
    let calls = [("%fill", 7), ("%f", 3), ("%sum", 0)];
    let calls = calls.map(|(name, argument)| Call::new(name, vec![int(argument, I32)]));
    let mut emulator = Emulator::strict();
    emulator.timeout = TIMEOUT;
    let mut random = Rng::with_seed(1);
    for (ty, bytes, count) in shapes {
        let text = helpers(ty) + &crowded_loop(&mut random, ty, bytes, count);
        let functions = cranelift_reader::parse_functions(&text).unwrap();
        let sum = |settings: &[&str]| {
            let executable = Executable::compile(&backend(settings).unwrap(), &functions).unwrap();
            let outcomes = executable.run(&calls, &emulator).unwrap();
            assert!(
                outcomes.iter().all(|it| matches!(it, Outcome::Returned { .. })),
                "{outcomes:?}"
            );
            outcomes[2].clone()
        };
        let expected = sum(&["opt_level=none"]);
        for other in ["opt_level=none", "opt_level=speed", "enable_spill_planning=false"] {
            assert!(sum(&["has_hvx", other]).agrees_with(&expected), "with {other}:\n{text}");
        }
    }
}
