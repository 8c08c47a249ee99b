//! Turns mask-and-or into a bit-field insert.
//!
//! ```text
//! a = and(x,#~0xf0); f = and(y,#15); b = asl(f,#4); d = or(a,b)    =>    d = insert(x, y,#4,#4)
//! ```
//!
//! One operand of the `or` must lie within a field, and the other be zero there: by a mask, which
//! then goes, or by known bits. At least one mask must go. Each `or` is looked at once.

use super::field::{Field, low_run};
use super::gen_extract::pair_constant;
use crate::analysis::{Cfg, KnownBits};
use crate::edit::{Rewriter, rewrite};
use crate::mir::Function;
use crate::target::{Op, Reg};

pub(crate) fn run(func: &mut Function) {
    if !func.insts().any(|inst| matches!(inst.op, Op::Or | Op::Or64)) {
        return;
    }
    let known = KnownBits::new(func, &Cfg::of(func));
    rewrite(func, |rewriter, inst| {
        let insert = match *inst.uses() {
            [a, b] if inst.is(Op::Or) => {
                [(a, b), (b, a)].into_iter().find_map(|(x, y)| into_word(rewriter, &known, x, y))
            }
            [a, b] if inst.is(Op::Or64) => {
                [(a, b), (b, a)].into_iter().find_map(|(x, y)| into_pair(rewriter, x, y))
            }
            _ => None,
        };
        let Some((op, [base, value], imms)) = insert else { return rewriter.keep(inst) };
        rewriter.replace(&inst, inst.replaced(op, &[inst.def(), base, value], &imms));
    });
}

type Insert = (Op, [Reg; 2], [i32; 2]);

/// The width and offset of `mask`, if it is one run of ones.
fn run_of(mask: u64) -> Option<(i32, i32)> {
    let run = mask.checked_shr(mask.trailing_zeros())?;
    (run & run.wrapping_add(1) == 0)
        .then(|| (run.count_ones() as i32, mask.trailing_zeros() as i32))
}

/// `reg` before a left shift by `offset`.
fn unshifted(rewriter: &Rewriter, reg: Reg, shift: Op, offset: i32) -> Option<Reg> {
    let inst = rewriter.def(reg).filter(|inst| inst.is(shift) && inst.imms[0] == offset);
    if offset == 0 { Some(reg) } else { Some(inst?.uses()[0]) }
}

/// A source, width and offset such that `reg` is the source's low bits, moved up and masked.
fn masked_field(rewriter: &Rewriter, reg: Reg) -> Option<(Reg, i32, i32)> {
    let inst = rewriter.sole_def(reg)?;
    if inst.is(Op::AndImm) && low_run(inst.imms[0]).is_none() {
        let (width, offset) = run_of((inst.imms[0] as u32).into())?;
        return Some((unshifted(rewriter, inst.uses()[0], Op::AslImm, offset)?, width, offset));
    }
    let (mask, offset) = if inst.is(Op::AslImm) {
        (rewriter.sole_def(inst.uses()[0])?, inst.imms[0])
    } else {
        (inst, 0)
    };
    let field = Field::read_by(&mask).filter(|field| field.offset == 0 && !field.signed)?;
    Some((field.source, field.width.min(32 - offset), offset))
}

fn into_word(rewriter: &Rewriter, known: &KnownBits, base: Reg, value: Reg) -> Option<Insert> {
    let masked = masked_field(rewriter, value);
    let clearing = rewriter.sole_def(base).filter(|inst| inst.is(Op::AndImm));
    let through_mask = clearing.and_then(|mask| {
        let (original, cleared) = (mask.uses()[0], !mask.imms[0] as u32);
        let (source, width, offset) = masked.or_else(|| {
            let (width, offset) = run_of(cleared.into())?;
            let is_within = known.of(value).possible() & !cleared == 0;
            Some((
                unshifted(rewriter, value, Op::AslImm, offset).filter(|_| is_within)?,
                width,
                offset,
            ))
        })?;
        // The mask must clear the field, and no other bit that may be set.
        let field = u32::MAX >> (32 - width) << offset;
        ((cleared ^ field) & known.of(original).possible() == 0)
            .then_some((original, source, width, offset))
    });
    let (base, source, width, offset) = through_mask.or_else(|| {
        let (source, width, offset) = masked.filter(|_| rewriter.is_used_once(base))?;
        (known.of(base).possible() & u32::MAX >> (32 - width) << offset == 0)
            .then_some((base, source, width, offset))
    })?;
    (width < 32 && base.is_virtual()).then_some((Op::Insert, [base, source], [width, offset]))
}

/// Known bits do not follow pairs, so here both masks must be in sight.
fn into_pair(rewriter: &Rewriter, base: Reg, value: Reg) -> Option<Insert> {
    let mask_of = |reg: Reg| {
        let inst = rewriter.def(reg)?;
        match (inst.op, inst.uses(), inst.imms) {
            (Op::And64, &[source, mask], _) => Some((source, pair_constant(rewriter, mask)?)),
            (Op::Extractu64, &[source], [width, 0]) => Some((source, !(u64::MAX << width))),
            _ => None,
        }
    };
    let (original, kept) = mask_of(base).filter(|_| rewriter.is_used_once(base))?;
    let (width, offset) = run_of(!kept).filter(|run| run.0 < 64)?;
    let shifted_first = mask_of(value)
        .filter(|masked| masked.1 == !kept)
        .and_then(|masked| unshifted(rewriter, masked.0, Op::Asl64Imm, offset));
    let source = shifted_first.or_else(|| {
        mask_of(unshifted(rewriter, value, Op::Asl64Imm, offset)?)
            .filter(|masked| masked.1 == !kept >> offset)
            .map(|masked| masked.0)
    })?;
    Some((Op::Insert64, [original, source], [width, offset]))
}
