//! Passes a register in place of a constant, on an edge that is taken only if they are equal.
//!
//! ```text
//! if x == 0 goto join(0) else ...    =>    if x == 0 goto join(x) else ...
//! ```
//!
//! The other ways to the join mostly pass that register, so no transfer is left. Linear.

use crate::analysis::{Cfg, Defs};
use crate::mir::{Exit, Function};
use crate::target::Op;

/// The register may stay live through a block this long, on its way to the join.
const SHORT: usize = 4;

pub(crate) fn run(func: &mut Function) {
    let (cfg, defs) = (Cfg::of(func), Defs::new(func));
    for position in 0..func.order.len() {
        let block = func.order[position];
        let Exit::Branch(pred) = func.blocks[block].exit else { continue };
        let (test, edge) = match defs.inst(func, pred) {
            Some(&test) if test.is(Op::CmpEqImm) => (test, 0),
            Some(&test) if test.is(Op::CmpNeImm) => (test, 1),
            _ => continue,
        };
        let target = func.blocks[block].edges[edge].target;
        let only_leads_on = cfg.preds(target).len() == 1
            && func.blocks[target].exit == Exit::Jump
            && func.blocks[target].insts.len() <= SHORT;
        let (from, edge) = if only_leads_on { (target, 0) } else { (block, edge) };
        for index in 0..func.blocks[from].edges[edge].args.len() {
            let arg = func.blocks[from].edges[edge].args[index];
            if defs.constant(func, arg) == Some(test.imms[0]) && test.uses()[0].is_virtual() {
                func.blocks[from].edges[edge].args[index] = test.uses()[0];
            }
        }
    }
}
