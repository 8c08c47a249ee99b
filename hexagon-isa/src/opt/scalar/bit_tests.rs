//! Joins a compare with the mask or extension before it, or with the mux after it.
//!
//! ```text
//! t = and(x,#8); p = cmp.eq(t,#0)    =>    p = !tstbit(x,#3)
//! ```
//!
//! This comes late, since the passes before it know the plain forms better. Linear.

use crate::edit::{Rewriter, rewrite};
use crate::mir::{Function, Inst};
use crate::target::Op;

pub(crate) fn run(func: &mut Function) {
    rewrite(func, |rewriter, inst| {
        let Some(test) = as_bit_test(rewriter, &inst) else { return rewriter.keep(inst) };
        rewriter.discard(inst.uses()[0]);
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
