//! Puts together a word-by-half multiply that was written in two parts, for machines without one.
//!
//! ```text
//! (a >> 16) * b + (((a & 0xffff) * b) >> 16)    =>    (a * b) >> 16, of 48 bits
//! ```
//!
//! The low product cannot overflow, since `b` is a signed half; and the high one is a multiple of
//! what the shift divides by. So the two are equal for any shift up to 16, with the high product
//! scaled to suit. The parts may lie anywhere in one sum.

use super::Dsp;
use super::high::{Shift, shifted_product};
use super::sums::{Edits, Term};
use crate::mir::{Inst, Operand};
use crate::opt::scalar::field::Field;
use crate::target::{Class, Op, Reg};
use alloc::vec::Vec;

/// The term `(low * by) >> shift`, of an unsigned half and a signed one.
#[derive(Clone, Copy)]
struct LowPart {
    low: Reg,
    by: Operand,
    shift: i32,
}

/// The word that was split.
#[derive(Clone, Copy)]
enum Word {
    Whole(Reg),
    /// It is not to be found, but this is its top half.
    Above(Field),
}

pub(super) struct Whole(Word, LowPart);

/// A factor or a product: the field, if it is not a constant, and what that is multiplied by.
type Scaled = (Option<Field>, i32);

pub(super) fn find(dsp: &Dsp, terms: &[Term], edits: &mut Edits<Whole>) {
    let lows = terms.iter().flat_map(|term| low_parts(dsp, term.reg).map(move |low| (term, low)));
    let lows: Vec<_> = lows.collect();
    // A high part goes to its own low part before it is offered to any other.
    for needs_whole in [true, false] {
        for &(term, part) in &lows {
            let mut others = terms.iter().filter(|other| edits.is_free(other));
            let found = others.find_map(|other| {
                let high = high_half(dsp, other, term.times, part)?;
                let word = match whole(dsp, high, part.low) {
                    Some(word) => Word::Whole(word),
                    None if !needs_whole && is_ready(dsp, high.source, term) => Word::Above(high),
                    None => return None,
                };
                Some((*other, word))
            });
            if let Some((other, word)) = found.filter(|_| edits.is_free(term)) {
                edits.merge(term, &[other], Whole(word, part));
            }
        }
    }
}

pub(super) fn emit(dsp: &mut Dsp, &Whole(word, LowPart { low, by, shift }): &Whole) -> Reg {
    let word = match word {
        Word::Whole(word) => word,
        Word::Above(high) => {
            let result = dsp.rewriter.func.new_reg(Class::Word);
            let high = dsp.push(high.inst(result));
            dsp.emit(Op::CombineLl, &[high, low], &[])
        }
    };
    shifted_product(dsp, word, by, Shift { count: shift, rounds: false }).unwrap_or_else(|| {
        let by = dsp.in_reg(by);
        let product = dsp.emit(Op::Mpy, &[word, by], &[]);
        dsp.emit(Op::Asr64Imm, &[product], &[shift]).low()
    })
}

/// The operands of a multiply, each way round.
fn operands(inst: &Inst) -> impl Iterator<Item = (Reg, Operand)> + use<> {
    let ways = match (inst.op, inst.uses()) {
        (Op::Mpyi, &[a, b]) => [Some((a, Operand::Reg(b))), Some((b, Operand::Reg(a)))],
        (Op::MpyiImm, &[a]) => [Some((a, Operand::Number(inst.imms[0]))), None],
        (Op::MpyiNegImm, &[a]) => [Some((a, Operand::Number(-inst.imms[0]))), None],
        _ => [None, None],
    };
    ways.into_iter().flatten()
}

fn low_parts(dsp: &Dsp, reg: Reg) -> impl Iterator<Item = LowPart> {
    let shift = dsp.def(reg).filter(|shift| match shift.op {
        Op::AsrImm => true,
        Op::LsrImm => dsp.known.of(shift.uses()[0]).leading_zeros() > 0,
        _ => false,
    });
    let shift = shift.filter(|shift| (1..=16).contains(&shift.imms[0]));
    let parts = shift.and_then(|shift| {
        let ways = operands(&dsp.def(shift.uses()[0])?);
        Some(ways.map(move |(low, by)| LowPart { low, by, shift: shift.imms[0] }))
    });
    let are_halves =
        |part: &LowPart| dsp.known.of(part.low).leading_zeros() >= 16 && dsp.fits(part.by, 16);
    parts.into_iter().flatten().filter(are_halves)
}

fn scaled(dsp: &Dsp, factor: Operand) -> Scaled {
    match factor {
        Operand::Number(number) => (None, number),
        Operand::Reg(reg) => {
            let (field, shift) = dsp.scaled(reg);
            (Some(field), 1 << shift)
        }
    }
}

/// The signed half that `term` multiplies as `part` does its low half, but 16 places higher.
/// `times` is the coefficient of `part`.
fn high_half(dsp: &Dsp, term: &Term, times: i32, part: LowPart) -> Option<Field> {
    let (product, outer) = match dsp.made_by(term.reg, Op::AslImm) {
        Some(shift) => (shift.uses()[0], term.times << shift.imms[0]),
        None => (term.reg, term.times),
    };
    let mut ways = operands(&dsp.def(product)?);
    let (by, scale) = scaled(dsp, part.by);
    let wanted = (by, scale.wrapping_mul(times) << (16 - part.shift));
    ways.find_map(|(high, other)| {
        let ((high, shift), (by, scale)) = (dsp.scaled(high), scaled(dsp, other));
        let is_half = match high.width {
            32 => dsp.fits(Operand::Reg(high.source), 16),
            width => width < 16 + i32::from(high.signed),
        };
        (is_half && (by, scale.wrapping_mul(outer) << shift) == wanted).then_some(high)
    })
}

/// The word whose halves these are.
fn whole(dsp: &Dsp, high: Field, low: Reg) -> Option<Reg> {
    let (word, inst) = (high.source, dsp.def(low)?);
    let bits = dsp.known.of(word);
    let mask = match inst.op {
        Op::Zxth => 0xffff,
        Op::AndImm => inst.imms[0] as u32,
        _ => return None,
    };
    let is_top = (high.offset, high.width) == (16, 16) && high.signed;
    (is_top && inst.uses() == [word] && (mask ^ 0xffff) & bits.possible() == 0).then_some(word)
}

/// Whether `reg`, which this block reads, has been written by the time that `term` is added.
fn is_ready(dsp: &Dsp, reg: Reg, term: &Term) -> bool {
    let later = |reg| dsp.rewriter.since_def(reg).map(<[_]>::len);
    later(reg).is_none() || later(reg) > later(term.site.0)
}
