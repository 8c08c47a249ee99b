//! Moves invariant masks out of loops, before the passes that look for counters.
//!
//! ```text
//! top: m = and(n,#-4); ...; if i != m goto top    =>    m = and(n,#-4); top: ...
//! ```
//!
//! Cranelift's e-graph remakes `x & constant` in each block that uses it. Inside a loop that hides
//! a fixed bound or base, which is all that keeps many loops from being counted or versioned. The
//! result usually takes over the register of its operand. Linear.

use super::MAX_HOIST_DEPTH;
use crate::analysis::Defs;
use crate::edit::canonical_loops;
use crate::mir::{Function, Inst};
use crate::target::Op;

pub(crate) fn run(func: &mut Function) {
    let (_, loops) = canonical_loops(func);
    let defs = Defs::new(func);
    // Inner loops come first, so a mask goes on outwards from each preheader.
    for (index, this) in loops.all.iter().enumerate() {
        let Some(preheader) = this.preheader.filter(|_| this.height < MAX_HOIST_DEPTH) else {
            continue;
        };
        let is_outside = |reg| defs.block(reg).is_some_and(|home| !loops.contains(index, home));
        let is_invariant = |inst: &mut Inst| {
            inst.is(Op::AndImm) && inst.def().is_virtual() && is_outside(inst.uses()[0])
        };
        for &block in &this.blocks {
            let mut insts = core::mem::take(&mut func.blocks[block].insts);
            func.blocks[preheader].insts.extend(insts.extract_if(.., is_invariant));
            func.blocks[block].insts = insts;
        }
    }
}
