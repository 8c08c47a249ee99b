//! Tidies the transfers that allocation leaves.

use crate::inst::Op;
use crate::mir::{Function, Inst};

/// Drops each transfer of a register to itself, and each half of a combine that is one.
pub(crate) fn remove_idle(func: &mut Function) {
    for data in func.blocks.values_mut() {
        data.insts.retain_mut(|inst| {
            *inst = narrowed(inst).unwrap_or(*inst);
            inst.copied().is_none_or(|from| from != inst.def())
        });
    }
}

fn narrowed(inst: &Inst) -> Option<Inst> {
    let pair = *inst.defs().first().filter(|def| def.is_pair() && inst.is(inst.op))?;
    let (high, low) = (pair.high(), pair.low());
    Some(match (inst.op, inst.uses()) {
        (Op::Combine, &[kept, moved]) if kept == high => {
            inst.replaced(Op::Copy, &[low, moved], &[])
        }
        (Op::Combine, &[moved, kept]) if kept == low => {
            inst.replaced(Op::Copy, &[high, moved], &[])
        }
        (Op::CombineImmReg, &[kept]) if kept == low => inst.replaced(Op::Set, &[high], &inst.imms),
        (Op::CombineRegImm, &[kept]) if kept == high => inst.replaced(Op::Set, &[low], &inst.imms),
        _ => return None,
    })
}
