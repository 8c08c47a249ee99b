//! Tidies the transfers that allocation leaves.

use crate::mir::{Function, Inst};
use crate::target::{Op, Reg};

/// Drops each transfer of a register to itself, and each half of a combine that is one.
pub(crate) fn remove_idle(func: &mut Function) {
    for data in func.blocks.values_mut() {
        data.insts.retain_mut(|inst| {
            *inst = special_transfer(inst).or_else(|| narrowed(inst)).unwrap_or(*inst);
            inst.copied().is_none_or(|from| from != inst.def())
        });
    }
}

/// A transfer from or to a register that SSA form could not name.
fn special_transfer(inst: &Inst) -> Option<Inst> {
    let operands = match inst.op {
        Op::GetPinned => [inst.def(), Reg::PINNED],
        Op::GetLink => [inst.def(), Reg::LR],
        Op::SetPinned => [Reg::PINNED, inst.uses()[0]],
        _ => return None,
    };
    Some(inst.replaced(Op::Copy, &operands, &[]))
}

fn narrowed(inst: &Inst) -> Option<Inst> {
    let pair = *inst.defs().first().filter(|def| def.is_pair() && inst.is_plain())?;
    let (high, low) = (pair.high(), pair.low());
    Some(match (inst.op, inst.uses()) {
        (Op::Combine | Op::HvxCombine, &[kept, moved]) if kept == high => {
            Inst::copy(low, moved).at(inst.loc)
        }
        (Op::Combine | Op::HvxCombine, &[moved, kept]) if kept == low => {
            Inst::copy(high, moved).at(inst.loc)
        }
        (Op::CombineImmReg, &[kept]) if kept == low => inst.replaced(Op::Set, &[high], &inst.imms),
        (Op::CombineRegImm, &[kept]) if kept == high => inst.replaced(Op::Set, &[low], &inst.imms),
        _ => return None,
    })
}
