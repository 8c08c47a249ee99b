//! Turns a shift and a mask, or two shifts, into one bit-field extract, of a word or of a pair.
//!
//! ```text
//! t = lsr(x,#9); d = and(t,#31)    =>    d = extractu(x,#5,#9)
//! ```
//!
//! A mask that would need an extender becomes an extract too. Linear.

use super::field::{Field, low_run};
use crate::edit::{Rewriter, rewrite};
use crate::mir::{Function, Inst};
use crate::target::{Op, Reg};

pub(crate) fn run(func: &mut Function) {
    rewrite(func, |rewriter, inst| {
        let extract = of_word(rewriter, &inst).or_else(|| of_pair(rewriter, &inst));
        match extract.or_else(|| negated_bit(rewriter, &inst)) {
            Some(extract) => rewriter.replace(&inst, extract.at(inst.loc)),
            None => rewriter.keep(inst),
        }
    });
}

fn of_word(rewriter: &mut Rewriter, inst: &Inst) -> Option<Inst> {
    let outer =
        Field::read_by(inst).filter(|_| !matches!(inst.op, Op::AssumeSext | Op::AssumeZext))?;
    if let Some(field) = field_of_shifted_pair(rewriter, outer) {
        return Some(field.inst(inst.def()));
    }
    let joined = rewriter.def(outer.source).and_then(|inner| {
        // The bits below the field do not matter, so a mask may have holes there.
        let masked =
            low_run(inner.imms[0] | !(-1 << outer.offset)).filter(|_| inner.is(Op::AndImm));
        let masked =
            masked.map(|width| Field { source: inner.uses()[0], offset: 0, width, signed: false });
        let field =
            masked.or_else(|| Field::read_by(&inner)).and_then(|inner| outer.of_field(inner));
        field.or_else(|| outer.of_shift(&inner)).filter(|field| field.source.is_virtual())
    });
    // Reading past a value that stays anyway only pays if no slower instruction is needed.
    let joined = joined.map(|field| field.inst(inst.def())).filter(|joined| {
        rewriter.is_used_once(outer.source)
            || rewriter.is_local(outer.source) && inst.row().slots.is_within(joined.row().slots)
    });
    joined.or_else(|| inst.needs_extender().then(|| outer.inst(inst.def())))
}

/// Minus a bit is that bit, sign-extended.
fn negated_bit(rewriter: &Rewriter, inst: &Inst) -> Option<Inst> {
    let is_negation = inst.is(Op::SubFromImm) && inst.imms[0] == 0;
    let bit = Field::read_by(&rewriter.sole_def(*inst.uses().first().filter(|_| is_negation)?)?)?;
    (bit.width == 1 && !bit.signed).then(|| Field { signed: true, ..bit }.inst(inst.def()))
}

/// A field of the low half of a pair shifted right, if it lies within one half of that pair.
fn field_of_shifted_pair(rewriter: &Rewriter, outer: Field) -> Option<Field> {
    let shift = rewriter
        .writer(outer.source)
        .filter(|inst| inst.is(Op::Lsr64Imm) || inst.is(Op::Asr64Imm))?;
    let (pair, start) = (shift.uses()[0], shift.imms[0] + outer.offset);
    let source = pair.parts().nth(start as usize / 32)?;
    (shift.def().low() == outer.source && start % 32 + outer.width <= 32).then_some(Field {
        source,
        offset: start % 32,
        ..outer
    })
}

pub(super) fn pair_constant(rewriter: &Rewriter, pair: Reg) -> Option<u64> {
    let inst = rewriter.def(pair)?;
    let low = match inst.op {
        Op::CombineImms | Op::CombineImmsLow => inst.imms[1],
        Op::CombineImmReg => rewriter.constant(inst.uses()[0])?,
        _ => return None,
    };
    Some(u64::from(inst.imms[0] as u32) << 32 | u64::from(low as u32))
}

fn of_pair(rewriter: &mut Rewriter, inst: &Inst) -> Option<Inst> {
    if !inst.defs().first()?.is_pair() || !inst.is_plain() {
        return None;
    }
    let extract = |op, source, width, offset| {
        (width > 0 && width < 64 && width + offset <= 64)
            .then(|| Inst::new(op, &[inst.def(), source], &[width, offset]))
    };
    // Keeps the low `width` bits of `source`, which may be a shift.
    let masked = |source: Reg, width: i32| match rewriter.def(source) {
        Some(shift) if shift.is(Op::Lsr64Imm) => {
            extract(Op::Extractu64, shift.uses()[0], width.min(64 - shift.imms[0]), shift.imms[0])
        }
        Some(shift) if shift.is(Op::Asr64Imm) => {
            extract(Op::Extractu64, shift.uses()[0], width, shift.imms[0])
        }
        _ => None,
    };
    match (inst.op, inst.uses()) {
        (Op::Lsr64Imm | Op::Asr64Imm, &[shifted]) => {
            let left = rewriter
                .def(shifted)
                .filter(|left| left.is(Op::Asl64Imm) && left.imms[0] <= inst.imms[0])?;
            let op = if inst.op == Op::Lsr64Imm { Op::Extractu64 } else { Op::Extract64 };
            extract(op, left.uses()[0], 64 - inst.imms[0], inst.imms[0] - left.imms[0])
        }
        (Op::And64, &[source, mask]) => {
            let mask =
                pair_constant(rewriter, mask).filter(|mask| mask & mask.wrapping_add(1) == 0)?;
            let width = mask.count_ones() as i32;
            masked(source, width).or_else(|| extract(Op::Extractu64, source, width, 0))
        }
        (Op::CombineImmReg, &[low]) if inst.imms[0] == 0 => {
            let field = rewriter
                .def(low)
                .as_ref()
                .and_then(Field::read_by)
                .filter(|field| field.offset == 0 && !field.signed);
            let (half, width) = field.map_or((low, 32), |field| (field.source, field.width));
            masked(
                rewriter
                    .writer(half)
                    .map(Inst::def)
                    .filter(|pair| pair.is_pair() && pair.low() == half)?,
                width,
            )
        }
        _ => None,
    }
}
