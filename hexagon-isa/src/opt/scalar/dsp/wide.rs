//! Does in a word what was written in 64 bits, where only a word of the result is read, or the
//! result is saturated to one.
//!
//! ```text
//! sat(sxtw(c) + 2 * sxtw(a.l * b.l))    =>    c += mpy(a.l,b.l):<<1:sat
//! ```

use super::Dsp;
use super::factors::{ByHalves, MPY_X2_SAT, Product};
use super::high::{Shift, saturated_q15, shifted_product};
use crate::mir::{Inst, Operand};
use crate::opt::scalar::gen_extract::pair_constant;
use crate::target::{Op, Reg};

const ADD_X2_SAT: ByHalves = [Op::AddMpyLlX2Sat, Op::AddMpyHlX2Sat, Op::AddMpyHhX2Sat];
const SUB_X2_SAT: ByHalves = [Op::SubMpyLlX2Sat, Op::SubMpyHlX2Sat, Op::SubMpyHhX2Sat];

pub(super) fn narrow(dsp: &mut Dsp, inst: Inst) {
    let result = inst.def();
    if let Some(better) = saturation(dsp, &inst) {
        return dsp.reuse(result, better);
    }
    if result.is_pair() {
        let is_read = [result.low(), result.high()].map(|word| dsp.rewriter.use_count(word) > 0);
        let word = match is_read {
            [true, false] => low_word(dsp, &inst).map(|word| (result.low(), word)),
            [false, true] => high_word(dsp, &inst).map(|word| (result.high(), word)),
            _ => None,
        };
        if let Some((old, new)) = word {
            return dsp.reuse(old, new);
        }
        if let Some(rounded) = rounding_shift(dsp, &inst, !is_read[1]) {
            return dsp.reuse(result, rounded);
        }
    }
    dsp.rewriter.keep(inst);
}

/// The other operand, if `inst` adds `number` to it.
fn plus(dsp: &Dsp, inst: &Inst, number: u64) -> Option<Reg> {
    let (Op::Add64, &[a, b]) = (inst.op, inst.uses()) else { return None };
    let is_number = |reg| pair_constant(dsp.rewriter, reg) == Some(number);
    [(a, b), (b, a)].into_iter().find(|both| is_number(both.1)).map(|both| both.0)
}

/// Whether the pair is so far from overflow that rounding cannot take it there.
fn has_headroom(dsp: &Dsp, pair: Reg) -> bool {
    dsp.def(pair).is_some_and(|inst| matches!(inst.op, Op::Mpy | Op::Sxtw))
}

/// The pair that `inst` shifts right as a signed number, and how. If `low_only`, the bits that come
/// in at the top may differ.
fn shift_of(dsp: &Dsp, inst: &Inst, low_only: bool) -> Option<(Reg, Shift)> {
    let plain = |inst: &Inst, most: i32| {
        let is_signed = inst.op == Op::Asr64Imm;
        let is_as_good = inst.op == Op::Lsr64Imm && low_only && inst.imms[0] <= most;
        ((is_signed || is_as_good) && inst.imms[0] > 0).then(|| (inst.uses()[0], inst.imms[0]))
    };
    let rounded = |source, count| (source, Shift { count, rounds: true });
    if inst.op == Op::Asr64Round {
        return Some(rounded(inst.uses()[0], inst.imms[0] + 1));
    }
    let (source, count) = plain(inst, 32)?;
    let before = dsp.sole(source).and_then(|sum| plus(dsp, &sum, 1 << (count - 1)));
    let first_step = before.filter(|_| count == 1).and_then(|it| plain(&dsp.def(it)?, 31));
    Some(match (first_step, before) {
        (Some((source, count)), _) => rounded(source, count + 1),
        (None, Some(before)) if count < 63 && has_headroom(dsp, before) => rounded(before, count),
        _ => (source, Shift { count, rounds: false }),
    })
}

fn rounding_shift(dsp: &mut Dsp, inst: &Inst, low_only: bool) -> Option<Reg> {
    let (source, shift) = shift_of(dsp, inst, low_only).filter(|found| found.1.rounds)?;
    Some(dsp.emit(Op::Asr64Round, &[source], &[shift.count - 1]))
}

fn low_word(dsp: &mut Dsp, inst: &Inst) -> Option<Reg> {
    let (source, shift) = shift_of(dsp, inst, true).filter(|found| found.1.count <= 32)?;
    match dsp.made_by(source, Op::Sxtw) {
        Some(word) if shift.rounds => Some(dsp.emit(Op::AsrRound, word.uses(), &[shift.count - 1])),
        _ => shifted(dsp, &dsp.sole(source)?, shift),
    }
}

fn high_word(dsp: &mut Dsp, inst: &Inst) -> Option<Reg> {
    match plus(dsp, inst, 1 << 31) {
        Some(product) => shifted(dsp, &dsp.sole(product)?, Shift { count: 32, rounds: true }),
        None if inst.op == Op::Mpyu => Some(dsp.emit(Op::MpyuHigh, inst.uses(), &[])),
        None => shifted(dsp, inst, Shift { count: 32, rounds: false }),
    }
}

/// The low word of what `inst` makes, shifted, if that is a product.
fn shifted(dsp: &mut Dsp, inst: &Inst, mut shift: Shift) -> Option<Reg> {
    let mut product = *inst;
    if inst.op == Op::Asl64Imm && inst.imms[0] < shift.count {
        (product, shift.count) = (dsp.sole(inst.uses()[0])?, shift.count - inst.imms[0]);
    }
    factors(&product).find_map(|[a, b]| {
        let b = dsp.rewriter.constant(b).map_or(Operand::Reg(b), Operand::Number);
        shifted_product(dsp, a, b, shift)
    })
}

/// The signed words that `inst` multiplies into a pair, each way round.
fn factors(inst: &Inst) -> impl Iterator<Item = [Reg; 2]> + use<> {
    let ([_, a, b, ..], is_product) = (inst.regs, inst.op == Op::Mpy);
    [[a, b], [b, a]].into_iter().filter(move |_| is_product)
}

fn saturation(dsp: &mut Dsp, inst: &Inst) -> Option<Reg> {
    match (inst.op, inst.uses()) {
        (Op::Sat, &[source]) => {
            let source = dsp.def(source)?;
            capped(dsp, &source).or_else(|| clamped(dsp, &source))
        }
        // An optimiser drops the floor where it cannot be reached.
        (Op::Min64, &[source, most]) if pair_constant(dsp.rewriter, most)? == i32::MAX as u64 => {
            let word = capped(dsp, &dsp.def(source)?)?;
            Some(dsp.emit(Op::Sxtw, &[word], &[]))
        }
        _ => None,
    }
}

/// The word that a pair extends.
fn word_of(dsp: &Dsp, pair: Reg) -> Option<Reg> {
    Some(dsp.made_by(pair, Op::Sxtw)?.uses()[0])
}

/// The product of halves that `inst` makes in a pair.
fn product(dsp: &Dsp, inst: &Inst) -> Option<Product> {
    let unshifted = |inst: &Inst| match inst.op {
        Op::Mpy => dsp.product_of(inst.uses()[0], inst.uses()[1]),
        Op::Sxtw => dsp.exact_product(inst.uses()[0]),
        _ => None,
    };
    match (inst.op, inst.imms[0]) {
        (Op::Asl64Imm, 1) => unshifted(&dsp.def(inst.uses()[0])?)?.doubled(),
        _ => unshifted(inst),
    }
}

/// The saturated result of an operation that can be too large for a word, but not too small.
fn capped(dsp: &mut Dsp, inst: &Inst) -> Option<Reg> {
    if let Some(product) = product(dsp, inst).filter(|product| product.doubled) {
        return Some(product.emit(dsp, MPY_X2_SAT));
    }
    if let Op::Neg64 | Op::Abs64 = inst.op {
        let op = if inst.op == Op::Neg64 { Op::NegSat } else { Op::AbsSat };
        return Some(dsp.emit(op, &[word_of(dsp, inst.uses()[0])?], &[]));
    }
    let (source, shift) = shift_of(dsp, inst, false)?;
    factors(&dsp.def(source)?).find_map(|[a, b]| match shift {
        Shift { count: 31, rounds: false } => Some(dsp.emit(Op::MpyHighX2Sat, &[a, b], &[])),
        _ => saturated_q15(dsp, a, b, shift),
    })
}

/// The same for one that can be either.
fn clamped(dsp: &mut Dsp, inst: &Inst) -> Option<Reg> {
    match (inst.op, inst.uses()) {
        (Op::Asl64Imm, &[source]) if inst.imms[0] < 32 => {
            Some(dsp.emit(Op::AslSat, &[word_of(dsp, source)?], &inst.imms))
        }
        (Op::Add64, &[a, b]) => {
            let mut ways = [(a, b), (b, a)].into_iter();
            ways.find_map(|(a, b)| accumulated(dsp, a, b, Op::AddSat, ADD_X2_SAT))
        }
        (Op::Sub64, &[a, b]) => accumulated(dsp, a, b, Op::SubSat, SUB_X2_SAT),
        _ => None,
    }
}

/// `plain` takes a word into `sum`, and `doubled` twice a product.
fn accumulated(dsp: &mut Dsp, sum: Reg, term: Reg, plain: Op, doubled: ByHalves) -> Option<Reg> {
    let (sum, inst) = (word_of(dsp, sum)?, dsp.def(term)?);
    let word = match (word_of(dsp, term), product(dsp, &inst)) {
        (Some(word), _) => word,
        (None, Some(product)) if product.doubled => {
            let [a, b] = product.words();
            return Some(dsp.emit(product.row(doubled), &[sum, a, b], &[]));
        }
        (None, product) => product.map(|_| dsp.emit(Op::Mpyi, inst.uses(), &[]))?,
    };
    Some(dsp.emit(plain, &[sum, word], &[]))
}
