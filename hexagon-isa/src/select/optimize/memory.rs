//! Steers the e-graph's alias analysis, which has no switch, by instructions that it must respect.
//!
//! Cranelift 0.135 removes a store if another to the same place lies on every path to an exit, and
//! nothing is recorded to have observed it. That is sound only where no cycle can be reached:
//!
//! - a path that never ends reaches no exit, so it is not asked;
//! - a path that goes round a loop meets the first store again, perhaps with another address;
//! - on either, a call, an atomic or another store hides the first store without observing it,
//!   and a back edge does not observe a store that starts the loop's header.
//!
//! A possible trap observes every store, and leaves what is known of memory as it is. So a trap
//! that is never taken keeps a store alive at no cost, and the e-graph itself deletes it.

use alloc::vec::Vec;
use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::types::I8;
use cranelift_codegen::ir::{Function, Inst, InstBuilder, TrapCode};

/// Keeps the stores that are pending at the end of a block from which a cycle can be reached.
/// The flow graph and the dominator tree must be current, and stay so.
pub(super) fn keep_stores_before_cycles(context: &mut Context) {
    let Context { func, cfg, domtree, .. } = context;
    // In post-order, the target of an edge that closes a cycle has not been met yet.
    let mut always_ends = EntitySet::new();
    for &block in domtree.cfg_postorder() {
        if cfg.succ_iter(block).all(|next| always_ends.contains(next)) {
            always_ends.insert(block);
        } else if func.layout.block_insts(block).any(|i| func.dfg.insts[i].opcode().can_store()) {
            let mut cursor = FuncCursor::new(func).at_last_inst(block);
            let never = cursor.ins().iconst(I8, 0);
            cursor.ins().trapnz(never, TrapCode::HEAP_OUT_OF_BOUNDS);
        }
    }
}

/// Fences that turn alias analysis off: with one before each access, none is related to another.
pub(super) struct Fences(Vec<Inst>);

impl Fences {
    pub fn insert(func: &mut Function) -> Self {
        let (mut cursor, mut fences) = (FuncCursor::new(func), Vec::new());
        while cursor.next_block().is_some() {
            while let Some(inst) = cursor.next_inst() {
                let opcode = cursor.func.dfg.insts[inst].opcode();
                if opcode.can_load() || opcode.can_store() {
                    fences.push(cursor.ins().fence());
                }
            }
        }
        Self(fences)
    }

    pub fn remove(self, func: &mut Function) {
        for fence in self.0 {
            // Its block may have turned out to be unreachable.
            if func.layout.inst_block(fence).is_some() {
                func.layout.remove_inst(fence);
            }
        }
    }
}
