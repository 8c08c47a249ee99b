//! Moves invariant masks and bounds out of loops, before the passes that look for counters.
//!
//! ```text
//! top: m = and(n,#-4); ...; if i != m goto top    =>    m = and(n,#-4); top: ...
//! ```
//!
//! Cranelift's e-graph remakes `x & constant` in each block that uses it, and leaves what it makes of
//! a division where that is first used. Inside a loop that hides a fixed bound or base, which is all
//! that keeps many loops from being counted or versioned. The result usually takes over the register
//! of its operand. Linear.

use super::MAX_HOIST_DEPTH;
use crate::analysis::{Defs, Loops};
use crate::edit::canonical_loops;
use crate::mir::{Function, Inst};
use crate::target::{Class, Op, Reg};
use alloc::vec::Vec;
use cranelift_codegen::{FxHashMap, FxHashSet};

pub(crate) fn run(func: &mut Function) {
    let (_, loops) = canonical_loops(func);
    let defs = Defs::new(func);
    // Inner loops come first, so a mask goes on outwards from each preheader.
    for (index, this) in loops.all.iter().enumerate() {
        let Some(preheader) = this.preheader.filter(|_| this.height < MAX_HOIST_DEPTH) else {
            continue;
        };
        let is_outside = |reg| defs.block(reg).is_some_and(|home| !loops.contains(index, home));
        let bounds = parts_of_bounds(func, &loops, index, is_outside);
        let is_wanted = |inst: &mut Inst| {
            inst.is(Op::AndImm) && inst.def().is_virtual() && is_outside(inst.uses()[0])
                || inst.defs().first().is_some_and(|def| bounds.contains(def))
        };
        for &block in &this.blocks {
            let mut insts = core::mem::take(&mut func.blocks[block].insts);
            func.blocks[preheader].insts.extend(insts.extract_if(.., is_wanted));
            func.blocks[block].insts = insts;
        }
    }
}

/// The invariant words that a loop computes on the way to what its latch compares with.
fn parts_of_bounds(
    func: &Function,
    loops: &Loops,
    index: usize,
    is_outside: impl Fn(Reg) -> bool,
) -> FxHashSet<Reg> {
    let (this, mut parts) = (&loops.all[index], FxHashSet::default());
    let Some((_, latch)) = this.simple() else { return parts };
    let latch = &func.blocks[latch.block];
    let test = latch.exit_operand();
    let Some(compare) = latch.insts.iter().rfind(|inst| inst.defs().first() == test.as_ref())
    else {
        return parts;
    };
    let mut pending: Vec<Reg> = compare.uses().into();
    let mut invariants: FxHashMap<Reg, &Inst> = FxHashMap::default();
    for inst in this.blocks.iter().flat_map(|&block| &func.blocks[block].insts) {
        if let &[def] = inst.defs()
            && def.is_virtual()
            && def.class() == Class::Word
            && inst.is_plain()
            && inst.is_movable()
            && inst.uses().iter().all(|&reg| is_outside(reg) || invariants.contains_key(&reg))
        {
            invariants.insert(def, inst);
        }
    }
    pending.retain(|reg| invariants.get(reg).is_some_and(|inst| inst.op != Op::Set));
    while let Some(reg) = pending.pop() {
        if let Some(inst) = invariants.get(&reg).filter(|_| parts.insert(reg)) {
            pending.extend(inst.uses());
        }
    }
    parts
}
