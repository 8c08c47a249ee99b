//! Adds an access's offset to its base, so that the access can take the index as it is.
//!
//! ```text
//! t = addasl(p,i,#2); x = memw(t+#1024)    =>    q = add(p,#1024); x = memw(q+i<<#2)
//! ```
//!
//! That is for an index made in the block, and a base that is not. The add then waits for nothing,
//! runs in any slot, and may leave a loop. Linear.

use crate::edit::{Rewriter, rewrite};
use crate::mir::{Function, Inst};
use crate::target::{AddressMode, Kind, Op, Reg};
use smallvec::SmallVec;

pub(crate) fn run(func: &mut Function) {
    rewrite(func, |rewriter, inst| match indexed(rewriter, &inst) {
        Some(indexed) => rewriter.keep(indexed),
        None => rewriter.replace(&inst, after_clamp(rewriter, &inst).unwrap_or(inst)),
    });
}

fn indexed(rewriter: &mut Rewriter, inst: &Inst) -> Option<Inst> {
    let op = inst.op.with_mode(AddressMode::Indexed)?;
    let (address, offset) =
        inst.base_and_offset().filter(|_| inst.op.mode() == Some(AddressMode::Offset))?;
    let sum = rewriter.sole_def(address).filter(|sum| sum.is(Op::Add) && sum.is_movable())?;
    let is_early =
        |reg: Reg| !rewriter.is_own(reg) || rewriter.def(reg).is_some_and(|def| def.is_constant());
    let (base, mut index) = match *sum.uses() {
        [a, b] if is_early(a) && !is_early(b) => (a, b),
        [a, b] if is_early(b) && !is_early(a) => (b, a),
        _ => return None,
    };
    rewriter.discard(address);
    let mut shift = 0;
    let is_scaling = |def: &Inst| def.is(Op::AslImm) && def.imms[0] <= 3 && def.is_movable();
    if let Some(scaling) = rewriter.sole_def(index).filter(is_scaling) {
        rewriter.discard(index);
        (index, shift) = (scaling.uses()[0], scaling.imms[0]);
    }
    let base = if offset == 0 { base } else { rewriter.compute(Op::AddImm, &[base], &[offset]) };
    let regs: SmallVec<[Reg; 4]> =
        inst.defs().iter().copied().chain([base, index]).chain(inst.stored()).collect();
    Some(inst.replaced(op, &regs, &[shift]))
}

/// The address in a heap has other readers, on the way for a misaligned one. A load need not wait for it.
fn after_clamp(rewriter: &Rewriter, inst: &Inst) -> Option<Inst> {
    let is_heap_load = inst.access.heap_alignment.is_some() && inst.kind() == Kind::Load;
    let op = inst.op.with_mode(AddressMode::Indexed).filter(|_| is_heap_load)?;
    let (address, 0) =
        inst.base_and_offset().filter(|_| inst.op.mode() == Some(AddressMode::Offset))?
    else {
        return None;
    };
    let sum = rewriter.def(address).filter(|sum| sum.is(Op::Add) && sum.is_movable())?;
    let is_clamped = |&reg: &Reg| rewriter.def(reg).is_some_and(|def| def.is(Op::Minu));
    let &[a, b] = sum.uses() else { return None };
    sum.uses().iter().any(is_clamped).then(|| inst.replaced(op, &[inst.def(), a, b], &[0]))
}
