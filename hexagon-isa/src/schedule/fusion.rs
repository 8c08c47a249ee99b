//! Two instructions in one word: compound jumps and new-value jumps.

use crate::mir::{Guard, Inst, Link, Placed};
use crate::target::{Op, Reg};

/// `partner` and `jump` as the row `op`, if it holds their operands.
fn fused(op: Op, partner: &Inst, jump: &Inst) -> Option<Inst> {
    let row = op.row();
    let mut partner = *partner;
    let mut guard = jump.guard;
    if partner.row().fused_jumps.is_empty() {
        (partner.op, guard) = (partner.row().opposite?, guard.map(Guard::inverse));
    }
    let regs =
        if row.defs == 0 { partner.uses() } else { &partner.regs[..partner.row().regs.len()] };
    let imms: &[i32] = match (row.fixed, partner.row().imms.len()) {
        (Some(fixed), _) => (fixed == partner.imms[0]).then_some(&jump.imms[..1])?,
        (None, 0) => &jump.imms[..1],
        (None, _) => &[partner.imms[0], jump.imms[0]],
    };
    let reaches = !row.compact || regs.iter().all(|reg| reg.is_compact());
    (reaches && row.accepts(imms)).then(|| Inst { guard, ..jump.replaced(op, regs, imms) })
}

/// Whether `jump` goes to a block, and `partner` is plain enough to be fused with it.
fn are_fusable(partner: &Inst, jump: &Inst) -> bool {
    jump.op == Op::Jump && matches!(jump.link, Link::Block(_)) && partner.is_plain()
}

/// The compound of `jump` with the compare that sets its guard or, if it has none, with a transfer.
pub(super) fn compound(partner: &Inst, jump: &Inst) -> Option<Inst> {
    let rows = partner.row().fused_jumps;
    if rows.is_empty() || !are_fusable(partner, jump) {
        return None;
    }
    let is_compare = partner.row().opposite.is_some();
    if jump.guard.map(|guard| guard.pred) != is_compare.then(|| partner.def()) {
        return None;
    }
    let mut compounds = rows.iter().filter(|op| op.row().compact);
    compounds.find_map(|&op| fused(op, partner, jump)).filter(|inst| !inst.needs_extender())
}

/// `jump`, made to do `compare` itself on `fresh`, a register from the same packet. Also gives the
/// other register compared, which that packet must not write.
pub(super) fn new_value_jump(
    compare: &Inst,
    jump: Placed,
    fresh: Reg,
) -> Option<(Placed, Option<Reg>)> {
    let rows = match compare.row().fused_jumps {
        [] => compare.row().opposite?.row().fused_jumps,
        rows => rows,
    };
    let mut compare = *compare;
    let other = compare.uses().iter().copied().find(|&reg| reg != fresh);
    if !are_fusable(&compare, &jump.inst) || compare.uses().len() == 2 && other.is_none() {
        return None;
    }
    if compare.row().commutes && compare.uses()[0] != fresh {
        compare.uses_mut().swap(0, 1);
    }
    let mut rows = rows
        .iter()
        .filter(|op| op.row().new_value_operand().is_some_and(|n| compare.uses()[n] == fresh));
    let inst = rows.find_map(|&op| fused(op, &compare, &jump.inst))?;
    Some((Placed { inst, ..jump }, other))
}
