//! Constants on both sides of every field's limit, in every place that can hold one.

use crate::{compare_with_interpreter, int};
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use hexagon_filetests::{Call, Emulator, Executable, Outcome, backend};
use std::fmt::Write;

/// The widths at which some instruction's field ends, and a few beyond.
const FIELD_WIDTHS: [u32; 14] = [0, 1, 3, 5, 6, 7, 8, 9, 10, 15, 16, 31, 32, 63];

fn limits(ty: Type) -> Vec<i64> {
    let powers = FIELD_WIDTHS.into_iter().filter(|&width| width < ty.bits()).map(|w| 1i64 << w);
    let around = |power: i64| [power, power.wrapping_sub(1), power.wrapping_neg(), !power];
    powers.flat_map(around).collect()
}

/// Checks `body`, which makes v2 from the argument v0 and the constant v1, for each constant.
/// The arguments are those next to the constant.
fn sweep(ty: Type, constants: &[i64], bodies: &[String], levels: &[&str]) {
    let (mut text, mut calls) = (String::new(), Vec::new());
    for (index, &constant) in constants.iter().enumerate() {
        let name = format!("%constant{index}");
        let (mut lines, mut results) = (String::new(), Vec::new());
        for (body, number) in bodies.iter().zip(10..) {
            results.push(format!("v{number}2"));
            let renamed = body.replace("v2", &format!("v{number}2"));
            writeln!(lines, "{}", renamed.replace("v3", &format!("v{number}3"))).unwrap();
        }
        let types = vec![ty.to_string(); bodies.len()].join(", ");
        let (value, results) = (int(constant, ty), results.join(", "));
        writeln!(text, "function {name}({ty}) -> {types} {{\nblock0(v0: {ty}):").unwrap();
        writeln!(text, "v1 = iconst.{ty} {value}\n{lines}return {results}\n}}").unwrap();
        let args = [-1, 0, 1, 0x5a3c_96e1_b487_d2f0].map(|offset| constant.wrapping_add(offset));
        calls.extend(args.map(|arg| Call::new(&name, vec![int(arg, ty)])));
    }
    compare_with_interpreter(&text, &calls, levels);
}

#[test]
fn arithmetic() {
    let binary = "iadd isub imul band bor bxor smin umax ishl ushr sshr rotl".split(' ');
    let mut bodies: Vec<_> = binary.map(|opcode| format!("v2 = {opcode} v0, v1")).collect();
    bodies.extend(
        [
            "v2 = isub v1, v0",
            "v2 = ishl v1, v0",
            "v2 = select v0, v1, v0",
            "v3 = imul v0, v0\nv2 = iadd v3, v1",
            "v3 = imul v0, v1\nv2 = iadd v3, v0",
            "v3 = bswap.T v0\nv2 = bitselect v1, v3, v0",
        ]
        .map(String::from),
    );
    for ty in [I8, I16, I32, I64] {
        let swap = if ty == I8 { "bitrev" } else { "bswap" };
        let bodies: Vec<_> = bodies.iter().map(|body| body.replace("bswap.T", swap)).collect();
        sweep(ty, &limits(ty), &bodies, &["none", "speed"]);
    }
}

#[test]
fn division() {
    let bodies = ["udiv", "urem", "sdiv", "srem"].map(|opcode| format!("v2 = {opcode} v0, v1"));
    for ty in [I8, I16, I32, I64] {
        sweep(ty, &limits(ty), &bodies, &["speed"]);
    }
}

#[test]
fn comparisons() {
    for ty in [I8, I16, I32, I64] {
        let compare = |condition| format!("v3 = icmp {condition} v0, v1\nv2 = bmask.{ty} v3");
        let bodies: Vec<_> = IntCC::all().iter().map(compare).collect();
        sweep(ty, &limits(ty), &bodies, &["none", "speed"]);
    }
}

#[test]
fn a_walking_one() {
    let constants: Vec<_> = (0..64).flat_map(|bit| [1 << bit, !(1 << bit)]).collect();
    let bodies = ["v2 = iadd v1, v1", "v2 = bxor v0, v1", "v2 = band v0, v1"].map(String::from);
    sweep(I32, &constants[..64], &bodies, &["none", "speed"]);
    sweep(I64, &constants, &bodies, &["none", "speed"]);
}

#[test]
fn compare_and_branch() {
    let (mut text, mut calls) = (String::new(), Vec::new());
    for (index, constant) in [-513, -2, -1, 0, 1, 31, 32, 33, 511, 512].into_iter().enumerate() {
        for condition in IntCC::all() {
            let name = format!("%{condition}{index}");
            // A trap keeps the branch from becoming a select.
            text += &format!(
                "function {name}(i32) -> i32 {{
                block0(v0: i32):
                    v1 = iconst.i32 {constant}
                    v2 = bnot v0
                    v3 = icmp {condition} v2, v1
                    brif v3, block1, block2
                block1:
                    v4 = udiv v1, v0
                    return v4
                block2:
                    return v2
                }}\n"
            );
            calls.extend((-1..=1).map(|by| Call::new(&name, vec![int(!(constant + by), I32)])));
        }
    }
    compare_with_interpreter(&text, &calls, &["speed"]);
}

/// Each offset is stored through and loaded through, plainly and under a condition. The other
/// side of each check forms the whole address at run time.
#[test]
fn offsets() {
    for ty in [I8, I16, I32, I64] {
        let size = i64::from(ty.bytes());
        let reach = [8, 16, 64, 1024, 1 << 20].map(|count| count * size);
        let offsets = reach.into_iter().flat_map(|end| [end - size, end, -end, -end - size]);
        let (mut text, mut calls) = (String::new(), Vec::new());
        for (index, offset) in offsets.enumerate() {
            text += &format!(
                "function %offset{index}(i32, i32, {ty}) -> {ty}, {ty} {{
                    gv0 = symbol %__test_memory+{}
                block0(v0: i32, v1: i32, v2: {ty}):
                    v3 = symbol_value.i32 gv0
                    v4 = isub v3, v0
                    store notrap aligned v2, v3
                    v5 = load.{ty} notrap aligned v4{offset:+}
                    brif v1, block1, block2
                block1:
                    v6 = iconst.{ty} 29
                    store notrap aligned v6, v4{offset:+}
                    jump block2
                block2:
                    v7 = load.{ty} notrap aligned v3
                    return v5, v7
                }}\n",
                0x4000 + 8 * index
            );
            let args = |stores| vec![int(offset, I32), int(stores, I32), int(-77, ty)];
            calls.extend([0, 1].map(|stores| Call::new(format!("%offset{index}"), args(stores))));
        }
        let functions = cranelift_reader::parse_functions(&text).unwrap();
        let executable = Executable::compile(&backend(&[]).unwrap(), &functions).unwrap();
        let outcomes = executable.run(&calls, &Emulator::strict()).unwrap();
        for ((call, actual), last) in calls.iter().zip(outcomes).zip([-77, 29].iter().cycle()) {
            let expected =
                Outcome::Returned { values: vec![int(-77, ty), int(*last, ty)], packets: 0 };
            assert!(actual.agrees_with(&expected), "{ty} {call}: {actual}");
        }
    }
}
