//! Has a multiply read halves of its operands, in place of their extensions, and take in the
//! doubling, rounding and saturation of a Q15 product. `fuse` then adds the accumulation.
//!
//! ```text
//! mpyi(sxth(a),asr(b,#16))               =>    mpy(b.h,a.l)
//! sath(asr(add(product,#0x4000),#15))    =>    asrh(mpy(a.l,b.l):<<1:rnd:sat)
//! ```

use super::Dsp;
use super::factors::{ByHalves, MPY, MPY_X2, MPY_X2_SAT, Product};
use crate::mir::{Inst, Operand};
use crate::target::{Op, Reg};

const MPYU: ByHalves = [Op::MpyuLl, Op::MpyuHl, Op::MpyuHh];
const MPY64: ByHalves = [Op::Mpy64Ll, Op::Mpy64Hl, Op::Mpy64Hh];
const X2_ROUND_SAT: ByHalves = [Op::MpyLlX2RoundSat, Op::MpyHlX2RoundSat, Op::MpyHhX2RoundSat];

pub(super) fn select(dsp: &mut Dsp, inst: &Inst) -> Option<Reg> {
    // A multiply of whole words has more forms to fuse with, so it stays unless a step goes.
    let saves = |product: &Product| product.words().iter().any(|word| !inst.uses().contains(word));
    match (inst.op, inst.uses()) {
        (Op::Mpyi, &[a, b]) => match dsp.product_of(a, b) {
            Some(product) => {
                let rows = if product.doubled { MPY_X2 } else { MPY };
                saves(&product).then(|| product.emit(dsp, rows))
            }
            None => {
                let product = Product::new(dsp.half(a, false)?, dsp.half(b, false)?, false);
                saves(&product).then(|| product.emit(dsp, MPYU))
            }
        },
        (Op::AslImm, &[product]) if dsp.sole(product).is_some() => {
            Some(dsp.product(inst)?.emit(dsp, MPY_X2))
        }
        (Op::Mpy, &[a, b]) => {
            let product = dsp.product_of(a, b).filter(|it| !it.doubled && saves(it))?;
            Some(product.emit(dsp, MPY64))
        }
        (Op::Add64 | Op::Sub64, &[a, b]) => match widened(dsp, b) {
            Some(b) => Some(dsp.emit(inst.op, &[a, b], &[])),
            None if inst.op == Op::Add64 => {
                widened(dsp, a).map(|a| dsp.emit(inst.op, &[b, a], &[]))
            }
            None => None,
        },
        (Op::Sath, &[source]) => q15(dsp, source),
        // An optimiser drops the floor, which such a product cannot reach.
        (Op::Min, &[source, most]) if dsp.rewriter.constant(most)? == 32767 => q15(dsp, source),
        (Op::Sxth, &[source]) => dsp.fits(Operand::Reg(source), 16).then_some(source),
        _ => all_but_one_case(dsp, inst),
    }
}

/// A pair that extends a word, as a product: a 64-bit sum can take that in with no further step.
fn widened(dsp: &mut Dsp, pair: Reg) -> Option<Reg> {
    let inst = dsp.sole(pair)?;
    let (op, word) = match (inst.op, inst.imms[0]) {
        (Op::Sxtw, _) => (Op::Mpy, inst.uses()[0]),
        (Op::CombineImmReg, 0) => (Op::Mpyu, inst.uses()[0]),
        _ => return None,
    };
    if let Some(product) =
        dsp.exact_product(word).filter(|_| op == Op::Mpy && dsp.sole(word).is_some())
    {
        return Some(product.emit(dsp, MPY64));
    }
    // The 1 is free only if it can be hoisted.
    let block = dsp.rewriter.block;
    let is_loop = dsp.rewriter.func.blocks[block].successors().any(|next| next == block);
    is_loop.then(|| {
        let one = dsp.emit(Op::Set, &[], &[1]);
        dsp.emit(op, &[word, one], &[])
    })
}

/// `value` saturated to a half, if it is a product shifted right by 15, rounded or not.
fn q15(dsp: &mut Dsp, value: Reg) -> Option<Reg> {
    let shift = dsp.sole(value)?;
    let (rows, product) = match (shift.op, shift.imms[0]) {
        (Op::AsrRound, 14) => (X2_ROUND_SAT, shift.uses()[0]),
        (Op::AsrImm, 15) => match dsp.made_by(shift.uses()[0], Op::AddImm) {
            Some(sum) if sum.imms[0] == 0x4000 => (X2_ROUND_SAT, sum.uses()[0]),
            _ => (MPY_X2_SAT, shift.uses()[0]),
        },
        _ => return None,
    };
    let top = dsp.exact_product(product)?.emit(dsp, rows);
    Some(dsp.emit(Op::AsrImm, &[top], &[16]))
}

/// An operation that overflows for one input, and a mux that gives the greatest word for that one.
fn all_but_one_case(dsp: &mut Dsp, inst: &Inst) -> Option<Reg> {
    let (pred, [Operand::Number(i32::MAX), Operand::Reg(usual)]) = inst.mux()? else { return None };
    let (test, usual) = (dsp.made_by(pred, Op::CmpEqImm)?, dsp.def(usual)?);
    let is_of_tested = usual.uses() == test.uses();
    match (test.imms[0], usual.op) {
        (i32::MIN, Op::Abs) if is_of_tested => Some(dsp.emit(Op::AbsSat, test.uses(), &[])),
        (i32::MIN, Op::SubFromImm) if is_of_tested && usual.imms[0] == 0 => {
            Some(dsp.emit(Op::NegSat, test.uses(), &[]))
        }
        (0x4000_0000, _) => {
            let doubled = dsp.exact_product(test.uses()[0])?.doubled()?;
            (dsp.product(&usual)? == doubled).then(|| doubled.emit(dsp, MPY_X2_SAT))
        }
        _ => None,
    }
}
