//! Gives loops the shape that the loop passes expect.

use super::remove_constant_params;
use crate::analysis::{Cfg, Loops};
use crate::mir::{Block, Edge, Function, Regs};
use alloc::rc::Rc;

/// Finds the loops, having given each a preheader and a single back edge.
pub(crate) fn canonical_loops(func: &mut Function) -> (Rc<Cfg>, Rc<Loops>) {
    let (cfg, loops) = Loops::find(func);
    if loops.all.iter().all(|this| this.simple().is_some()) {
        return (cfg, loops);
    }
    for this in &loops.all {
        for back in [false, true] {
            if if back { this.latches.len() == 1 } else { this.preheader.is_some() } {
                continue;
            }
            let funnel = block_before(func, this.header);
            let is_latch = |pred| {
                this.latches
                    .binary_search_by_key(&pred, |l| (cfg.position(l.block), l.edge))
                    .is_ok()
            };
            for pred in cfg
                .preds(this.header)
                .iter()
                .filter(|p| is_latch((cfg.position(p.block), p.edge)) == back)
            {
                func.blocks[pred.block].edges[pred.edge].target = funnel;
            }
        }
    }
    func.sort_blocks();
    let cfg = Cfg::of(func);
    // A preheader with one way in needs no parameters.
    remove_constant_params(func, &cfg);
    Loops::find(func)
}

/// A new block that takes the same parameters as `block`, and passes them on to it.
pub(crate) fn block_before(func: &mut Function, block: Block) -> Block {
    let before = func.new_block(func.blocks[block].cold);
    let params = func.blocks[block].params.clone();
    let args: Regs = params.iter().map(|param| func.new_reg(param.class())).collect();
    func.blocks[before].params = args.clone();
    func.blocks[before].jump(Edge { target: block, args });
    before
}
