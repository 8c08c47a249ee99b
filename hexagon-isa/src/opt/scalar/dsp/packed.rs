//! Adds or subtracts both halves of two words at once, where the results are packed into a word.
//!
//! ```text
//! combine(add(a.h,b.h),add(a.l,b.l))    =>    vaddh(a,b)
//! ```
//!
//! Any other insert of a half becomes a `combine`, which runs in any slot and overwrites no input.

use super::Dsp;
use super::factors::Half;
use crate::mir::Inst;
use crate::target::{Op, Reg};

pub(super) fn select(dsp: &mut Dsp, inst: &Inst) -> Option<Reg> {
    let (combine, top, bottom) = match (inst.op, inst.uses(), inst.imms) {
        (Op::Insert, &[top, bottom], [16, 0]) => (Op::CombineHl, top, bottom),
        (Op::Insert, &[bottom, top], [16, 16]) => (Op::CombineLl, top, bottom),
        (Op::CombineHl | Op::CombineLl, &[top, bottom], _) => (inst.op, top, bottom),
        _ => return None,
    };
    let (combine, top) = match dsp.made_by(top, Op::AslImm) {
        Some(shift) if combine == Op::CombineHl && shift.imms[0] == 16 => {
            (Op::CombineLl, shift.uses()[0])
        }
        _ => (combine, top),
    };
    let upper = if combine == Op::CombineHl { high_lane(dsp, top) } else { low_lane(dsp, top) };
    let both = upper.zip(low_lane(dsp, bottom)).filter(|&((upper_op, upper), (op, lower))| {
        let above = lower.map(|half| Half { is_high: true, ..half });
        let commutes = matches!(op, Op::VaddhWord | Op::VaddhWordSat);
        upper_op == op
            && lower.iter().all(|half| !half.is_high)
            && (upper == above || commutes && upper == [above[1], above[0]])
    });
    match both {
        Some((_, (op, lower))) => Some(dsp.emit(op, &lower.map(|half| half.word), &[])),
        None => (inst.op == Op::Insert).then(|| dsp.emit(combine, &[top, bottom], &[])),
    }
}

/// The packed row that would make the low half of `reg`, and from which halves.
fn low_lane(dsp: &Dsp, reg: Reg) -> Option<(Op, [Half; 2])> {
    let low_bits = |reg| match dsp.field(reg) {
        field if field.width >= 16 && field.offset % 16 == 0 => {
            Half { is_high: field.offset == 16, word: field.source }
        }
        _ => Half { is_high: false, word: reg },
    };
    let inst = dsp.def(Some(low_bits(reg)).filter(|half| !half.is_high)?.word)?;
    let op = match inst.op {
        Op::Add => Op::VaddhWord,
        Op::Sub => Op::VsubhWord,
        Op::Add16Sat => Op::VaddhWordSat,
        Op::Sub16Sat => Op::VsubhWordSat,
        _ => return None,
    };
    Some((op, [0, 1].map(|index| low_bits(inst.uses()[index]))))
}

/// The same for the high half, where a mask keeps the low halves from carrying into it.
fn high_lane(dsp: &Dsp, reg: Reg) -> Option<(Op, [Half; 2])> {
    let inst = dsp.def(reg)?;
    let &[a, b] = inst.uses() else { return None };
    let unmasked = |reg| {
        let mask = dsp.made_by(reg, Op::AndImm).filter(|mask| mask.imms[0] == -65536);
        mask.map(|mask| mask.uses()[0])
    };
    let (op, words) = match (inst.op, unmasked(a), unmasked(b)) {
        (Op::Add, Some(a), None) => (Op::VaddhWord, [a, b]),
        (Op::Add, first, Some(b)) => (Op::VaddhWord, [first.unwrap_or(a), b]),
        (Op::Sub, first, Some(b)) => (Op::VsubhWord, [first.unwrap_or(a), b]),
        _ => return None,
    };
    Some((op, words.map(|word| Half { is_high: true, word })))
}
