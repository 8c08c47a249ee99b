//! Joins a compare with the mask or extension before it, or with the mux after it.
//!
//! ```text
//! t = and(x,#8); p = cmp.eq(t,#0)    =>    p = !tstbit(x,#3)
//! ```
//!
//! This comes late, since the passes before it know the plain forms better. Linear.

use crate::edit::{Rewriter, rewrite};
use crate::mir::{Function, Inst};
use crate::target::{Op, Reg};

pub(crate) fn run(func: &mut Function) {
    rewrite(func, |rewriter, inst| {
        let Some(test) = as_bit_test(rewriter, &inst) else { return rewriter.keep(inst) };
        let operand = inst.uses()[0];
        let mask = rewriter.def(operand).filter(|_| test.op == Op::NotTstbit);
        for &shifted in mask.iter().flat_map(Inst::uses).filter(|reg| !test.uses().contains(reg)) {
            rewriter.discard(shifted);
        }
        rewriter.discard(operand);
        rewriter.keep(test);
    });
}

fn as_bit_test(rewriter: &Rewriter, inst: &Inst) -> Option<Inst> {
    let def = *inst.defs().first()?;
    if inst.is(Op::MuxImms) {
        let test = rewriter.sole_def(inst.uses()[0]).filter(|test| test.is_movable())?;
        let op = match (test.op, inst.imms) {
            (Op::CmpEq, [1, 0]) => Op::IsEq,
            (Op::CmpEq, [0, 1]) => Op::IsNe,
            (Op::CmpEqImm, [1, 0]) => Op::IsEqImm,
            (Op::CmpEqImm, [0, 1]) => Op::IsNeImm,
            _ => return None,
        };
        let joined = inst.replaced(op, &[def, test.regs[1], test.regs[2]], &test.imms);
        return (joined.words() <= test.words()).then_some(joined);
    }
    if !(inst.is(Op::CmpEqImm) || inst.is(Op::CmpGtImm) || inst.is(Op::CmpGtuImm)) {
        return None;
    }
    let operand = rewriter
        .sole_def(inst.uses()[0])
        .filter(|operand| operand.is_movable() && operand.is_plain())?;
    let (k, mask) = (inst.imms[0], operand.imms[0]);
    if let Some([word, bit]) =
        chosen_bit(rewriter, &operand).filter(|_| inst.op == Op::CmpEqImm && k == 0)
    {
        return Some(inst.replaced(Op::NotTstbit, &[def, word, bit], &[]));
    }
    let (op, imm) = match (inst.op, operand.op) {
        (Op::CmpEqImm, Op::And) if k == 0 => (Op::Bitsclr, 0),
        (Op::CmpEqImm, Op::AndImm) if k == 0 && mask.count_ones() == 1 => {
            (Op::NotTstbitImm, mask.trailing_zeros() as i32)
        }
        (Op::CmpEqImm, Op::AndImm) if k == mask && mask.count_ones() == 1 => {
            (Op::TstbitImm, mask.trailing_zeros() as i32)
        }
        (Op::CmpEqImm, Op::AndImm) if k == 0 && (0..64).contains(&mask) => (Op::BitsclrImm, mask),
        (Op::CmpEqImm, Op::Extractu) if k == 0 && mask == 1 => (Op::NotTstbitImm, operand.imms[1]),
        (Op::CmpEqImm, Op::AndImm) if mask == 255 => (Op::CmpbEqImm, k),
        (Op::CmpGtuImm, Op::AndImm) if mask == 255 => (Op::CmpbGtuImm, k),
        (Op::CmpGtImm, Op::Sxtb) => (Op::CmpbGtImm, k),
        (Op::CmpEqImm, Op::Zxth) if (0..=0xffff).contains(&k) => (Op::CmphEqImm, (k as i16).into()),
        (Op::CmpGtuImm, Op::Zxth) => (Op::CmphGtuImm, k),
        (Op::CmpGtImm, Op::Sxth) => (Op::CmphGtImm, k),
        _ => return None,
    };
    op.row()
        .accepts(&[imm])
        .then(|| inst.replaced(op, &[def, operand.regs[1], operand.regs[2]], &[imm]))
}

/// A word and a count, if `mask` keeps just that bit of the word.
fn chosen_bit(rewriter: &Rewriter, mask: &Inst) -> Option<[Reg; 2]> {
    let shift = |reg, op| rewriter.sole_def(reg).filter(|it| it.is(op) && it.is_movable());
    match (mask.op, mask.uses()) {
        (Op::AndImm, &[shifted]) if mask.imms[0] == 1 => {
            shift(shifted, Op::Lsr)?.uses().try_into().ok()
        }
        (Op::And, &[a, b]) => [(a, b), (b, a)].into_iter().find_map(|(word, bit)| {
            Some([word, shift(bit, Op::LslOfImm).filter(|one| one.imms[0] == 1)?.uses()[0]])
        }),
        _ => None,
    }
}
