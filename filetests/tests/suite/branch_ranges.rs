//! Each kind of branch over a stretch of code, swept in length across the end of each range.

use crate::{compare_with_interpreter, int};
use cranelift_codegen::ir::types::I32;
use hexagon_filetests::{Call, backend};
use std::fmt::Write;

/// A function of v0 and v1 with STRETCH in it. The stretch makes v99 from v9, and reads v1.
type Shape = &'static str;

/// A compare that can be fused with its jump.
const FORWARD: Shape = "
    v2 = iconst.i32 2
    v3 = icmp sgt v0, v2
    brif v3, block2(v1), block1(v0)
block1(v9: i32):
    STRETCH
    jump block2(v99)
block2(v4: i32):
    v5 = imul v4, v4
    return v5";

const FORWARD_ON_ZERO: Shape = "
    brif v0, block1(v0), block2(v1)
block1(v9: i32):
    STRETCH
    jump block2(v99)
block2(v4: i32):
    v5 = imul v4, v4
    return v5";

/// A loop that the hardware cannot count.
const BACKWARD: Shape = "
    jump block1(v0, v1)
block1(v2: i32, v9: i32):
    STRETCH
    v3 = iconst.i32 1
    v4 = ushr v2, v3
    v5 = icmp ugt v4, v3
    brif v5, block1(v4, v99), block2
block2:
    return v99";

/// A hardware loop with a side exit over the stretch, as a bounds check has.
const SIDE_EXIT: Shape = "
    v2 = iconst.i32 3
    jump block1(v2, v1)
block1(v3: i32, v9: i32):
    v4 = icmp eq v3, v0
    brif v4, block3(v3), block2
block2:
    STRETCH
    v5 = iconst.i32 -1
    v6 = iadd v3, v5
    brif v6, block1(v6, v99), block3(v99)
block3(v7: i32):
    return v7";

/// The stretch can stand between `loop1` and its start, or `loop0` and its.
const NESTED: Shape = "
    v2 = iconst.i32 2
    v3 = iconst.i32 -1
    jump block1(v2, v0)
block1(v4: i32, v9: i32):
    STRETCH
    v10 = iadd v0, v2
    jump block2(v10, v99)
block2(v5: i32, v6: i32):
    v7 = imul v6, v1
    v8 = iadd v5, v3
    brif v8, block2(v8, v7), block3
block3:
    v11 = iadd v4, v3
    brif v11, block1(v11, v7), block4
block4:
    return v7";

const SHAPES: [Shape; 5] = [FORWARD, FORWARD_ON_ZERO, BACKWARD, SIDE_EXIT, NESTED];

/// A chain of `length` steps that nothing folds, each of them one word unless `traps`.
fn function(name: &str, shape: Shape, length: usize, traps: bool) -> String {
    let mut stretch = String::from("v100 -> v9\n");
    for (from, to) in (100..).zip(101..).take(length) {
        match from % 2 {
            0 => writeln!(stretch, "v{to} = imul v{from}, v1"),
            _ if traps => writeln!(stretch, "v{to} = uadd_overflow_trap v{from}, v0, user1"),
            _ => writeln!(stretch, "v{to} = bitrev v{from}"),
        }
        .unwrap();
    }
    writeln!(stretch, "v99 -> v{}", 100 + length).unwrap();
    let body = shape.replace("STRETCH", &stretch);
    format!("function {name}(i32, i32) -> i32 {{\nblock0(v0: i32, v1: i32):{body}\n}}\n")
}

fn check(shape: Shape, lengths: impl IntoIterator<Item = usize>, traps: bool) {
    let (mut text, mut calls) = (String::new(), Vec::new());
    for length in lengths {
        let name = format!("%length{length}");
        text += &function(&name, shape, length, traps);
        calls.extend([0, 1, 9].map(|x| Call::new(&name, vec![int(x, I32), int(0x1235, I32)])));
    }
    compare_with_interpreter(&text, &calls, &["speed"]);
}

/// The lengths that put a branch from a word short of `range` bytes to a word beyond it, wherever
/// in the function that branch and its target are.
fn lengths_around(shape: Shape, range: usize) -> std::ops::RangeInclusive<usize> {
    let words = |length| {
        let text = function("%f", shape, length, false);
        let function = cranelift_reader::parse_functions(&text).unwrap().remove(0);
        let mut context = cranelift_codegen::Context::for_function(function);
        backend(&[]).unwrap().compile(&mut context).unwrap().code.len() / 4
    };
    let others = words(500).checked_sub(500).expect("each step takes a word");
    assert!(others < 60, "a step takes more than one word, so the sweep would miss its mark");
    range / 4 - others - 1..=range / 4 + 1
}

#[test]
fn short_ranges() {
    for (shape, range) in SHAPES.into_iter().flat_map(|shape| [(shape, 256), (shape, 1024)]) {
        check(shape, lengths_around(shape, range), false);
    }
}

#[test]
fn over_trapping_operations() {
    for shape in [FORWARD, SIDE_EXIT] {
        check(shape, (40..280).step_by(7), true);
    }
}

#[test]
fn beyond_the_conditional_range() {
    for shape in SHAPES {
        check(shape, [(64 << 10) / 4 + 1], false);
    }
}

#[test]
#[ignore = "a long run"]
fn long_ranges() {
    for (shape, range) in SHAPES.into_iter().flat_map(|shape| [(shape, 16), (shape, 64)]) {
        check(shape, lengths_around(shape, range << 10), false);
    }
}

#[test]
#[ignore = "a long run"]
fn beyond_the_unconditional_range() {
    for shape in [FORWARD, BACKWARD] {
        check(shape, [(8 << 20) / 4 + 1], false);
    }
}
