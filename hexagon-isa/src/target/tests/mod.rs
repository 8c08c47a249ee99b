//! Holds the table against LLVM's assembler and QEMU, and gives other tests the means to do the like.

mod duplexes;
mod emulator;
mod encodings;
pub(crate) mod llvm;
mod machine;
mod meanings;
mod operands;
pub(crate) mod parse;
mod relations;
mod vectors;

use super::{Class, ImmField, LOW_WORDS, Op, Reg, Word, duplex, extender};
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use fastrand::Rng;

fn assert_none(failures: &[String]) {
    let shown = &failures[..failures.len().min(60)];
    assert!(failures.is_empty(), "{} failures:\n{}", failures.len(), shown.join("\n"));
}

/// The rows that have an encoding.
pub(crate) fn real_ops() -> impl Iterator<Item = Op> {
    Op::ALL.iter().copied().filter(|op| op.row().fixed_mask != 0)
}

/// Those that are not HVX's.
fn scalar_ops() -> impl Iterator<Item = Op> {
    real_ops().filter(|op| !op.row().is_hvx())
}

/// The field that names the producer of `reg`, a new value, after the words `before`.
pub(crate) fn distance_to(reg: Reg, before: &[Word]) -> Option<u8> {
    let is_vector = reg.class() == Class::Vector;
    let mut counted = before.iter().rev().filter(|word| !is_vector || word.op.row().is_hvx());
    let mut is_high = false;
    let position = counted.position(|word| {
        let made = word.regs[0];
        is_high = is_vector && made.is_pair() && made.high() == reg;
        word.op.row().defs > 0 && made.overlaps(reg)
    })?;
    Some((position as u8 + 1) << u8::from(is_vector) | u8::from(is_high))
}

/// The least and the greatest value of a field.
pub(crate) fn limits(field: &ImmField) -> (i32, i32) {
    let least = if field.signed { -1 << (field.bits - 1) } else { 0 };
    (least << field.scale, (least + (1 << field.bits) - 1) << field.scale)
}

/// An instance of `op` whose immediates fit, and whose words and pairs lie below r`registers`.
/// It is extended only if it must be, and a new value is left for the caller to name.
pub(crate) fn random_word(rng: &mut Rng, op: Op, registers: u32) -> Word {
    let (row, mut word) = (op.row(), Word::new(op));
    for (index, field) in row.regs.iter().enumerate().filter(|(_, field)| !field.new_value) {
        word.regs[index] = match field.tied {
            Some(def) => word.regs[usize::from(def)],
            None => loop {
                let number = match field.class {
                    Class::Word if row.low_scalar => rng.u32(..LOW_WORDS),
                    Class::Word | Class::Vector => rng.u32(..registers),
                    Class::Pair | Class::VectorPair => rng.u32(..registers) & !1,
                    Class::Pred | Class::VectorPred => rng.u32(..4),
                    Class::Loop => unreachable!("no field names a loop register"),
                };
                let reg = Reg::physical(field.class, number);
                let is_taken = word.regs[..index].iter().any(|other| other.overlaps(reg));
                if (!row.compact || reg.is_compact()) && !(index < row.defs.into() && is_taken) {
                    break reg;
                }
            },
        };
    }
    for (field, value) in row.imms.iter().zip(&mut word.imms) {
        let (least, greatest) = limits(field);
        *value = rng.i32(least..=greatest) & -1 << field.scale;
    }
    if row.guard_mask != 0 {
        word.guard = Reg::pred(rng.u32(..4));
    }
    word.negated = row.negation_mask != 0 && rng.bool();
    word.dot_new = row.dot_new_mask != 0 && rng.bool() || op == Op::DeallocReturnIfNew;
    word.taken = row.hint_mask != 0 && rng.bool();
    word.extended = row.extended;
    word
}

/// A packet of `words` in this order, legal or not, with the last two as `duplex` if given.
pub(crate) fn encode_packet(words: &[Word], duplex: Option<u32>, ends_loop: [bool; 2]) -> Vec<u8> {
    let mut bits = vec![];
    let count = words.len() - usize::from(duplex.is_some());
    for (index, word) in words[..count].iter().enumerate() {
        if word.extended {
            bits.push(extender(word.imms[word.op.row().extendable().unwrap()]));
        }
        let short = duplex.filter(|_| index + 1 == count);
        bits.push(short.or(word.encode()).unwrap_or_else(|| panic!("`{word}` has no encoding")));
    }
    let parse = |index: usize| match ends_loop.get(index) {
        _ if index + 1 == bits.len() => 3 * u32::from(duplex.is_none()),
        Some(true) => 2,
        _ => 1,
    };
    (0..bits.len()).flat_map(|index| (bits[index] | parse(index) << 14).to_le_bytes()).collect()
}

/// The packet of `words`, a legal one, with a duplex in it if one can be found.
pub(crate) fn encode_with_duplex(words: &[Word]) -> Option<Vec<u8>> {
    let found = duplex::find(words, |_| true)?;
    let mut order: Vec<usize> =
        (0..words.len()).filter(|index| ![found.high, found.low].contains(index)).collect();
    if found.swap_others {
        order.reverse();
    }
    order.extend([found.high, found.low]);
    let words: Vec<Word> = order.iter().map(|&index| words[index]).collect();
    Some(encode_packet(&words, Some(found.bits), [false; 2]))
}

/// A packet of `words` as one line of assembly. Branch targets count from its own label.
pub(crate) fn assembly(words: &[Word]) -> String {
    let texts: Vec<String> = words.iter().map(|word| format!("{word}")).collect();
    format!("1: {{ {} }}", texts.join("; ").replace(".+", "1b+").replace(".-", "1b-"))
}
