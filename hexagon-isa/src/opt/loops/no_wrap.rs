//! Tests before a short loop that its counter cannot wrap, and leaves the other case to a cold copy.
//!
//! ```text
//! top: work; i += 2; if i < n goto top    =>    if n > MAX - 1 goto copy; top: ...
//! ```
//!
//! The count is then a plain formula. Without the test, the counted loop would be wrapped in another that
//! starts it again, which hides its first values from every later pass. Linear in the size of the loops.

use crate::analysis::trip_count::{Context, Counter, Relation};
use crate::analysis::{Defs, Dominators, Induction, Loops};
use crate::edit::{Renaming, canonical_loops, clone_region, close_regions};
use crate::mir::{Block, Edge, Exit, Function, Inst};
use crate::target::{Kind, Op};
use alloc::vec::Vec;

/// The longest loop to copy.
const MAX_INSTS: usize = 40;

struct Doubtful {
    preheader: Block,
    body: [Block; 1],
    counter: Counter,
    signed: bool,
    last_safe_bound: i32,
}

pub(crate) fn run(func: &mut Function) {
    let (cfg, loops) = canonical_loops(func);
    let (dominators, defs) = (Dominators::of(func, &cfg), Defs::new(func));
    let context = Context { cfg: &cfg, dominators: &dominators, defs: &defs };
    let found = (0..loops.all.len()).filter_map(|index| find(func, &context, &loops, index));
    let doubtful: Vec<Doubtful> = found.collect();
    if doubtful.is_empty() {
        return;
    }
    // The tests go in first, since closing a loop renames what later ones read of it.
    for this in &doubtful {
        this.test(func);
    }
    func.sort_blocks();
    close_regions(func, doubtful.iter().map(|this| &this.body[..]));
    for this in &doubtful {
        let copy = clone_region(func, &this.body, &mut Renaming::default()).block(this.body[0]);
        let slow = func.blocks[this.preheader].edges[1].target;
        func.blocks[slow].edges[0].target = copy;
        func.blocks[copy].cold = true;
    }
    func.sort_blocks();
}

fn find(func: &Function, context: &Context, loops: &Loops, index: usize) -> Option<Doubtful> {
    let this = &loops.all[index];
    let ((preheader, latch), data) = (this.simple()?, &func.blocks[this.header]);
    let Exit::Branch(pred) = data.exit else { return None };
    // An access that may be misaligned grows into many instructions.
    let is_plain = |inst: &Inst| inst.kind() != Kind::Call && !inst.access.unaligned;
    let is_short = data.insts.len() <= MAX_INSTS && data.insts.iter().all(is_plain);
    if latch.block != this.header || data.cold || !is_short {
        return None;
    }
    let induction = Induction::new(func, context.defs, loops, index)?;
    let counter = Counter::new(func, context.defs, &induction, pred, latch.edge == 0).ok()?;
    let Relation::Below { signed, or_equal } = counter.relation else { return None };
    let last_safe_bound = counter.last_safe_bound(signed, or_equal);
    let is_doubtful = counter.formula(func, context, preheader).is_none();
    (is_doubtful && counter.bound.as_number().is_none()).then_some(Doubtful {
        preheader,
        body: [this.header],
        counter,
        signed,
        last_safe_bound,
    })
}

impl Doubtful {
    /// Leaves edge 1 of the preheader for the copy.
    fn test(&self, func: &mut Function) {
        let mut insts = core::mem::take(&mut func.blocks[self.preheader].insts);
        let bound = self.counter.bound.build(func, &mut insts);
        let safe = func.emit(&mut insts, Op::Set, &[], &[self.last_safe_bound]);
        let operands = if self.counter.step > 0 { [bound, safe] } else { [safe, bound] };
        let compare = if self.signed { Op::CmpLe } else { Op::CmpLeu };
        let is_safe = func.emit(&mut insts, compare, &operands, &[]);
        let enter = func.blocks[self.preheader].edges[0].clone();
        let [fast, slow] = [func.blocks[self.preheader].cold, true].map(|cold| {
            let block = func.new_block(cold);
            func.blocks[block].jump(enter.clone());
            Edge::to(block)
        });
        func.blocks[self.preheader].insts = insts;
        func.blocks[self.preheader].branch(is_safe, fast, slow);
    }
}
