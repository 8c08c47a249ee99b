//! Random flow graphs of little but loads and stores, before and after Cranelift's optimiser.

use crate::int;
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use cranelift_codegen::ir::types::I32;
use fastrand::Rng;
use hexagon_filetests::{Call, Interpreter, Outcome, TEST_MEMORY, backend};
use std::fmt::Write;

/// Each block takes a pointer that moves, and the bits that steer the branches. When those run
/// out, a call traps: so a function ends even in a cycle that has no exit.
fn function(rng: &mut Rng) -> String {
    let (blocks, has_regions) = (rng.usize(2..6), rng.bool());
    let mut text = String::from(
        "function %stop_at_zero(i32) { block0(v0: i32): trapz v0, user1\n return }
         function %f(i32, i32) {
             region0 = 0 \"a\"
             region1 = 1 \"b\"
             fn0 = %stop_at_zero(i32)
         block0(v0: i32, v1: i32):
             v2 = iconst.i32 1
             v3 = iconst.i32 4
             jump block1(v0, v1)\n",
    );
    let mut pointers = vec![0];
    for block in 1..=blocks {
        let [pointer, bits, moved, rest, bit, loaded] = [0, 1, 2, 3, 4, 5].map(|n| 20 * block + n);
        writeln!(text, "block{block}(v{pointer}: i32, v{bits}: i32):").unwrap();
        pointers.push(pointer);
        let mut values = vec![2, bits];
        for result in loaded..loaded + rng.usize(..4) {
            // Each region has its own addresses.
            let places = [("", 0), ("region0", 256), ("region1", 512)];
            let (region, offset) = places[if has_regions { rng.usize(..3) } else { 0 }];
            let trap = if rng.u8(..4) == 0 { "" } else { "notrap" };
            let place = format!("v{}+{offset}", rng.choice(&pointers).unwrap());
            let value = rng.choice(&values).unwrap();
            match rng.u8(..8) {
                0 => writeln!(text, "call fn0(v{bits})"),
                1 => {
                    values.push(result);
                    writeln!(text, "v{result} = load.i32 {trap} {region} {place}")
                }
                _ => writeln!(text, "store {trap} {region} v{value}, {place}"),
            }
            .unwrap();
        }
        // The first block dominates all the others.
        pointers.truncate(2);
        let [taken, other] = [0, 1].map(|_| rng.usize(1..=blocks));
        let edge = |to| match to <= block {
            true => format!("block{}(v{moved}, v{rest})", to + blocks),
            false => format!("block{to}(v{pointer}, v{rest})"),
        };
        writeln!(text, "v{moved} = iadd v{pointer}, v3\nv{rest} = ushr v{bits}, v2").unwrap();
        match rng.u8(..4) {
            0 => writeln!(text, "return"),
            1 => writeln!(text, "jump {}", edge(taken)),
            _ => writeln!(
                text,
                "v{bit} = band v{bits}, v2\nbrif v{bit}, {}, {}",
                edge(taken),
                edge(other)
            ),
        }
        .unwrap();
    }
    for block in 1..=blocks {
        let (latch, pointer, bits) = (block + blocks, 20 * block + 18, 20 * block + 19);
        writeln!(text, "block{latch}(v{pointer}: i32, v{bits}: i32):").unwrap();
        writeln!(text, "call fn0(v{bits})\njump block{block}(v{pointer}, v{bits})").unwrap();
    }
    text + "}"
}

fn outcome_and_memory(functions: &[Function], bits: u8) -> (Outcome, Vec<u8>) {
    let args = [TEST_MEMORY.start.into(), bits.into()].map(|arg| int(arg, I32));
    let mut interpreter = Interpreter::new(functions);
    let outcome = interpreter.call(&Call::new("%f", args.to_vec()));
    (outcome, interpreter.test_memory()[..768].to_vec())
}

#[test]
fn the_optimiser_keeps_every_store_that_is_seen() {
    let backend = backend(&[]).unwrap();
    for seed in 0..4000 {
        let mut rng = Rng::with_seed(seed);
        let before = cranelift_reader::parse_functions(&function(&mut rng)).unwrap();
        let mut context = Context::for_function(before[1].clone());
        backend.optimize(&mut context).unwrap();
        let after = [before[0].clone(), context.func];
        for bits in [0; 4].map(|_| rng.u8(..)) {
            let [expected, actual] = [&before[..], &after].map(|f| outcome_and_memory(f, bits));
            assert!(
                actual.0.agrees_with(&expected.0) && actual.1 == expected.1,
                "seed {seed}, bits {bits:#b}: {}, then {}\n{}\n{}",
                expected.0,
                actual.0,
                before[1],
                after[1]
            );
        }
    }
}
