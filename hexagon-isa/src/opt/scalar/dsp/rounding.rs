//! Shifts that round or saturate, and sums of halves that saturate.
//!
//! ```text
//! asr(add(asr(x,#3),#1),#1)    =>    asr(x,#3):rnd
//! ```
//!
//! The hardware rounds with a bit to spare, so the sum that it replaces must be unable to wrap.

use super::Dsp;
use crate::mir::{Inst, Operand};
use crate::target::{Op, Reg};

pub(super) fn select(dsp: &mut Dsp, inst: &Inst) -> Option<Reg> {
    if inst.op == Op::AslImm {
        return clamped_shift(dsp, inst);
    }
    if !matches!(inst.op, Op::AsrImm | Op::LsrImm | Op::Sath) {
        return None;
    }
    let (sum, count) = (dsp.sole(inst.uses()[0])?, inst.imms[0]);
    match (inst.op, sum.op, sum.uses()) {
        (Op::Sath, Op::Add | Op::Sub, &[a, b]) => {
            // These rows read only low halves.
            let low = |reg| dsp.half(reg, true).map(|it| if it.is_high { reg } else { it.word });
            let op = if sum.op == Op::Add { Op::Add16Sat } else { Op::Sub16Sat };
            Some(dsp.emit(op, &[low(a)?, low(b)?], &[]))
        }
        _ if count == 0 => None,
        (Op::AsrImm, Op::AddSat, &[a, b]) if dsp.rewriter.constant(b)? == 1 << (count - 1) => {
            Some(dsp.emit(Op::RoundSat, &[a], &[count]))
        }
        (_, Op::AddImm, &[source]) if sum.imms[0] == 1 << (count - 1) => {
            let is_signed = inst.op == Op::AsrImm || dsp.known.of(source).leading_zeros() > 0;
            if !is_signed || !dsp.fits(Operand::Reg(source), 31) {
                return None;
            }
            Some(match dsp.made_by(source, Op::AsrImm).filter(|it| it.imms[0] + count <= 32) {
                Some(first) => dsp.emit(Op::AsrRound, first.uses(), &[first.imms[0] + count - 1]),
                None => dsp.emit(Op::AsrRound, &[source], &[count - 1]),
            })
        }
        _ => None,
    }
}

/// A word that is clamped so that a shift left cannot overflow. Unlike the saturating shift's, its
/// greatest value ends in zeros.
fn clamped_shift(dsp: &mut Dsp, shift: &Inst) -> Option<Reg> {
    let count = shift.imms[0];
    let limited = |reg, (op, limit): (Op, i32)| {
        let inst = dsp.sole(reg).filter(|inst| inst.op == op)?;
        (dsp.rewriter.constant(inst.uses()[1])? == limit >> count).then_some(inst.uses()[0])
    };
    let (floor, ceiling) = ((Op::Max, i32::MIN), (Op::Min, i32::MAX));
    let mut orders = [(floor, ceiling), (ceiling, floor)].into_iter();
    let word =
        orders.find_map(|(outer, inner)| limited(limited(shift.uses()[0], outer)?, inner))?;
    let saturated = dsp.emit(Op::AslSat, &[word], &[count]);
    Some(dsp.emit(Op::AndImm, &[saturated], &[-1 << count]))
}
