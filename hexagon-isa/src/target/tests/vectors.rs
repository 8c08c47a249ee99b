//! What the table says of HVX's rows, besides their encodings and units, against QEMU.

use super::{assert_none, emulator, real_ops};
use crate::target::{Class, Op, Reg, VECTOR_BYTES, Word};
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use fastrand::Rng;

const DATA: i32 = 0x400_0000;
const INPUTS: usize = 8;
/// Where the results go, and how many words each has.
const RESULTS: i32 = 0x500_0000;
const RESULT_WORDS: usize = VECTOR_BYTES as usize / 2;

/// Stores `op` of the sources with these numbers at r10, as two vectors.
fn assembly(op: Op, sources: [u32; 2]) -> String {
    let mut word = Word::new(op);
    for (index, number) in [2, sources[0], sources[1]].into_iter().enumerate() {
        word.regs[index] = Reg::physical(op.row().regs[index].class, number);
    }
    let is_mask = word.regs[0].class() == Class::VectorPred;
    let spread = if is_mask { "v2 = vand(q2,r8)\n" } else { "" };
    format!("{word}\n{spread}vmem(r10++#1) = v2\nvmem(r10++#1) = v3\n")
}

#[test]
fn operands_that_commute_can_change_places() {
    let rng = &mut Rng::with_seed(9);
    let commuting: Vec<Op> =
        real_ops().filter(|op| op.row().is_hvx() && op.row().commutes).collect();
    // A difference shows that the test can fail.
    let ops = [&commuting[..], &[Op::HvxSubB]].concat();
    let mut source = format!(".globl _start\n_start: r8 = #-1\nr9 = ##{DATA}\nr10 = ##{RESULTS}\n");
    for _ in 0..INPUTS {
        source += "v0 = vmem(r9++#1)\nv1 = vmem(r9++#1)\nq0 = vand(v0,r8)\nq1 = vand(v1,r8)\n";
        source.extend(ops.iter().flat_map(|&op| [assembly(op, [0, 1]), assembly(op, [1, 0])]));
    }
    let size = INPUTS * ops.len() * 2 * RESULT_WORDS * 4;
    source += &format!(
        "r0 = #1\nr1 = ##{RESULTS}\nr2 = ##{size}\nr6 = #64\ntrap0(#1)\nr0 = #0\nr6 = #93\ntrap0(#1)\n\
         .bss\n.zero {size}\n.data\n"
    );
    for _ in 0..INPUTS * 2 * VECTOR_BYTES as usize {
        source +=
            &format!(".byte {}\n", [0, 0x7f, 0x80, 0xff, rng.u8(..), rng.u8(..)][rng.usize(..6)]);
    }
    let results = emulator::run(&source, &[(".data", DATA), (".bss", RESULTS)]);
    assert_eq!(4 * results.len(), size);
    let mut failures: Vec<String> = vec![];
    for (&op, both) in ops.iter().cycle().zip(results.chunks(2 * RESULT_WORDS)) {
        if (both[..RESULT_WORDS] == both[RESULT_WORDS..]) != op.row().commutes {
            failures.push(op.row().name.into());
        }
    }
    assert_none(&failures);
}
