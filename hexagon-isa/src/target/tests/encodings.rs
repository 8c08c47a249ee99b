//! Every row encodes as LLVM's assembler has it, decodes back, and has the slots that LLVM gives it.

use super::llvm::{self, KEEP_ORDER, NO_COMPOUNDS, NO_DUPLEXES};
use super::{assembly, assert_none, distance_to, encode_packet, limits, random_word, real_ops};
use crate::target::{Op, Packet, Reg, Row, Word};
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use fastrand::Rng;

const RANDOM_INSTANCES: usize = 12;

/// `word`, after the producers of whatever it reads as `.new`.
pub(super) fn with_producers(rng: &mut Rng, mut word: Word) -> Vec<Word> {
    let mut words = vec![];
    if word.dot_new {
        let mut compare = random_word(rng, Op::CmpEq, 32);
        compare.regs[0] = word.guard;
        words.push(compare);
    }
    if let Some(operand) = word.op.row().new_value_operand().filter(|_| word.op.row().is_hvx()) {
        let op = if rng.bool() { Op::HvxNot } else { Op::HvxWideH };
        let producer = random_word(rng, op, 32);
        words.extend([producer, Word::new(Op::Nop)].iter().take(rng.usize(1..=2)));
        word.regs[operand] = rng.choice(Vec::from_iter(producer.regs[0].parts())).unwrap();
        word.distance = distance_to(word.regs[operand], &words).unwrap();
    } else if let Some(operand) = word.op.row().new_value_operand() {
        let mut copy = random_word(rng, Op::Copy, 32);
        copy.regs[0] = (0..).map(Reg::word).find(|reg| !word.regs.contains(reg)).unwrap();
        words.resize(
            words.len().max(rng.usize(..3 - usize::from(word.extended))),
            Word::new(Op::Nop),
        );
        let place = rng.usize(..=words.len());
        words.insert(place, copy);
        (word.regs[operand], word.distance) = (copy.regs[0], (words.len() - place) as u8);
    }
    words.push(word);
    words
}

/// Random instances of `op`, and some with each immediate on both sides of its limits.
fn instances(rng: &mut Rng, op: Op) -> Vec<Word> {
    let mut words: Vec<Word> = (0..RANDOM_INSTANCES).map(|_| random_word(rng, op, 32)).collect();
    for (index, field) in op.row().imms.iter().enumerate() {
        let ((least, greatest), step) = (limits(field), 1 << field.scale);
        let mut values = vec![least - step, least, 0, step, greatest, greatest + step];
        if field.extendable {
            let alignment = if field.pc_relative { !3 } else { !0 };
            values.extend([rng.i32(..), rng.i32(..), -1, i32::MIN].map(|value| value & alignment));
        }
        for value in values {
            let mut word = random_word(rng, op, 32);
            word.imms[index] = value;
            if !field.fits(value) && !word.extended {
                assert_eq!(word.encode(), None, "`{word}` is cut short");
                word.extended = field.extendable;
            }
            words.push(word);
        }
    }
    words
}

#[test]
fn every_row_encodes_as_llvm_does_and_decodes_back() {
    let (rng, mut failures) = (&mut Rng::with_seed(1), vec![]);
    for compounds in [false, true] {
        let ops = real_ops().filter(|op| op.row().compact == compounds);
        let words: Vec<Word> = ops.flat_map(|op| instances(rng, op)).collect();
        let packets: Vec<Vec<Word>> = words.iter().map(|&word| with_producers(rng, word)).collect();
        let lines: Vec<String> = packets.iter().map(|words| assembly(words)).collect();
        let flags = [NO_DUPLEXES, KEEP_ORDER, NO_COMPOUNDS];
        let results = llvm::packets(&lines, &flags[..3 - usize::from(compounds)]);
        for ((words, line), theirs) in packets.iter().zip(&lines).zip(results) {
            let word = words.last().unwrap();
            let name = word.op.row().name;
            if word.encode().is_none() {
                // Past a limit LLVM refuses, or finds another instruction.
                let decoded = theirs.ok().and_then(|bytes| Packet::decode_all(&bytes).ok());
                if decoded.is_some_and(|packets| packets[0].words.last() == Some(word)) {
                    failures.push(format!("{name}: LLVM accepts {line}"));
                }
                continue;
            }
            let ours = encode_packet(words, None, [false; 2]);
            if theirs.as_ref() != Ok(&ours) {
                failures.push(format!("{name}: {line} is {theirs:02x?}, not {ours:02x?}"));
            }
            let decoded = Packet::decode_all(&ours).map(|packets| packets[0].words.to_vec());
            if decoded.as_ref() != Ok(words) {
                failures.push(format!("{name}: {line} decodes as {decoded:?}"));
            }
        }
    }
    assert_none(&failures);
}

#[test]
fn no_word_matches_two_rows() {
    for a in real_ops() {
        for b in real_ops().filter(|&b| b > a) {
            let (a, b) = (a.row(), b.row());
            let differ = (a.bits ^ b.bits) & a.fixed_mask & b.fixed_mask != 0;
            assert!(differ, "{} and {} overlap", a.name, b.name);
        }
    }
}

/// When a packet has too few slots, LLVM's complaint lists those of each instruction.
#[test]
fn every_row_has_the_slots_that_llvm_gives_it() {
    const NOTE: &str = "note: Instruction can utilize slots: ";
    let rng = &mut Rng::with_seed(2);
    // These are refused for their company, or their five words, before their slots are counted.
    let is_counted = |row: &Row| {
        !(row.solo || row.alu_company || row.extended && row.new_value_operand().is_some())
    };
    let ops: Vec<Op> = real_ops().filter(|op| is_counted(op.row())).collect();
    let lines = ops.iter().map(|&op| {
        let word = Word { dot_new: op == Op::DeallocReturnIfNew, ..random_word(rng, op, 8) };
        let mut words = with_producers(rng, word);
        words.retain(|word| op == Op::Nop || word.op != Op::Nop);
        assembly(&words).replace(" }", "; r20 = ugp; r21 = ugp }\n")
    });
    let complaints = llvm::object(&lines.collect::<String>(), &[NO_DUPLEXES]).unwrap_err();
    let mut theirs = vec![0; ops.len()];
    let mut listed = vec![];
    for line in complaints.lines() {
        if let Some((_, slots)) = line.split_once(NOTE) {
            listed.push(slots.split(", ").map(|slot| 1 << slot.parse::<u8>().unwrap()).sum());
        } else if line.contains("error: ") {
            let number: usize = line.split(':').nth(1).unwrap().parse().unwrap();
            theirs[number - 1] = listed.iter().rev().nth(2).copied().unwrap_or(0);
            listed.clear();
        }
    }
    // It lists only slot 0 for a lone access, so see whether a second one can join it.
    let doubled: Vec<String> = (ops.iter().map(|&op| random_word(rng, op, 8)))
        .map(|word| {
            let is_store = word.op.row().kind.is_store();
            let second = if is_store { "memw(r9+#0) = r9" } else { "r20 = memw(r9+#0)" };
            assembly(&with_producers(&mut Rng::with_seed(0), word)).replace('}', ";")
                + second
                + " }"
        })
        .collect();
    let doubled = llvm::packets(&doubled, &[NO_DUPLEXES]);
    let wrong = ops.iter().zip(theirs).zip(doubled).filter_map(|((op, slots), doubled)| {
        let row = op.row();
        let agree =
            if row.slots.0 == 0b11 { slots == 1 && doubled.is_ok() } else { slots == row.slots.0 };
        (!agree).then(|| format!("{}: LLVM has {slots:04b}", row.name))
    });
    assert_none(&wrong.collect::<Vec<_>>());
}
