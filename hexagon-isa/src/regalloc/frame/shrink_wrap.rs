//! Builds the frame only on the paths that need it.
//!
//! The framed blocks are those that need the frame and all that follow them, so a path enters them
//! at most once, and the prologue goes on the edges that do. First the copies of arguments into
//! callee-saved registers, which would otherwise make the entry need the frame, sink past the
//! early exits. Linear in the size of the function.

use crate::analysis::{Cfg, Loops, PhysicalLiveness};
use crate::mir::{Block, Edge, Exit, Frame, Function, Inst};
use crate::target::{Kind, Reg, RegSet};
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::entity::EntitySet;

/// The most copies of the prologue.
const MAX_PROLOGUES: usize = 2;
/// The most blocks that copies sink through.
const MAX_SINKS: usize = 8;

/// The blocks that start with the prologue, and the blocks that have a frame.
type Wrapping = (Vec<Block>, EntitySet<Block>);

pub(super) fn everywhere(func: &Function) -> Wrapping {
    let mut framed = EntitySet::new();
    framed.extend(func.order.iter().copied());
    (vec![func.entry()], framed)
}

pub(super) fn choose(func: &mut Function, frame: &Frame) -> Wrapping {
    // Try on the assumption that every computation outside a loop will sink, before changing anything.
    let (cfg, loops) = Loops::find(func);
    let stays = |block, inst: &Inst| loops.depth(block) > 0 || !is_sinkable(inst);
    let hopeful =
        framed_blocks(func, |block, inst| stays(block, inst) && needs_frame(func, frame, inst));
    if !frame.limit.is_empty() || !has_frameless_exit(func, &hopeful) {
        return everywhere(func);
    }
    let before = (func.blocks.clone(), func.order.clone());
    sink(func, &cfg, frame, &hopeful);

    func.sort_blocks();

    let cfg = Cfg::of(func);
    let mut framed = framed_blocks(func, |_, inst| needs_frame(func, frame, inst));
    let starts = func.order.iter().copied().filter(|&block| {
        framed.contains(block) && cfg.preds(block).iter().any(|pred| !framed.contains(pred.block))
    });
    let starts: Vec<Block> = starts.collect();
    if starts.len() > MAX_PROLOGUES || !has_frameless_exit(func, &framed) {
        (func.blocks, func.order) = before;
        return everywhere(func);
    }
    let prologues = starts.into_iter().map(|start| {
        let prologue = func.new_block(func.blocks[start].cold);
        func.blocks[prologue].jump(Edge::to(start));
        for pred in cfg.preds(start).iter().filter(|pred| !framed.contains(pred.block)) {
            func.blocks[pred.block].edges[pred.edge].target = prologue;
        }
        prologue
    });
    let prologues: Vec<Block> = prologues.collect();
    framed.extend(prologues.iter().copied());
    (prologues, framed)
}

fn needs_frame(func: &Function, frame: &Frame, inst: &Inst) -> bool {
    inst.kind() == Kind::Call
        || inst.uses().iter().any(|&reg| reg == Reg::SP || reg == Reg::FP)
        || func.writes(inst).meets(frame.preserved)
}

fn is_sinkable(inst: &Inst) -> bool {
    inst.kind().is_pure() && inst.guard.is_none()
}

fn framed_blocks(func: &Function, needs_frame: impl Fn(Block, &Inst) -> bool) -> EntitySet<Block> {
    let mut framed = EntitySet::new();
    let needy = func.order.iter().copied().filter(|&block| {
        // Copies of a table jump share their table, so none can have edges of its own to a prologue.
        let data = &func.blocks[block];
        matches!(data.exit, Exit::Switch(..))
            || data.insts.iter().any(|inst| needs_frame(block, inst))
    });
    let mut work: Vec<Block> = needy.collect();
    while let Some(block) = work.pop() {
        if framed.insert(block) {
            work.extend(func.blocks[block].successors());
        }
    }
    framed
}

fn has_frameless_exit(func: &Function, framed: &EntitySet<Block>) -> bool {
    let is_exit = |block: Block| func.blocks[block].exit == Exit::None && !func.blocks[block].cold;
    func.order.iter().any(|&block| is_exit(block) && !framed.contains(block))
}

/// Moves the instructions that need the frame from unframed blocks into the successors that use
/// their results.
fn sink(func: &mut Function, cfg: &Cfg, frame: &Frame, framed: &EntitySet<Block>) {
    let blocks = func.order.iter().copied().filter(|&block| !framed.contains(block));
    for block in blocks.take(MAX_SINKS).collect::<Vec<_>>() {
        let data = &func.blocks[block];
        if !matches!(data.exit, Exit::Jump | Exit::Branch(_))
            || !data.insts.iter().any(|i| needs_frame(func, frame, i))
        {
            continue;
        }
        let liveness = PhysicalLiveness::new(func, frame.reserved());
        let mut live: Vec<RegSet> = data.successors().map(|next| liveness.live_in(next)).collect();
        let mut sunk = vec![Vec::new(); live.len()];
        let (mut read_later, mut written_later) = (data.exit_reads(), RegSet::EMPTY);
        let mut kept = Vec::new();
        for inst in data.insts.iter().rev() {
            let (reads, writes) = (func.reads(inst), func.writes(inst));
            let is_free = !writes.meets(read_later | written_later | frame.reserved())
                && !reads.meets(written_later);
            if is_sinkable(inst) && needs_frame(func, frame, inst) && is_free {
                for (live, sunk) in
                    live.iter_mut().zip(&mut sunk).filter(|(live, _)| live.meets(writes))
                {
                    *live = liveness.before(func, inst, *live);
                    sunk.push(*inst);
                }
            } else {
                read_later |= reads;
                written_later |= writes;
                kept.push(*inst);
            }
        }
        kept.reverse();
        func.blocks[block].insts = kept;
        for (edge, sunk) in sunk.into_iter().enumerate().filter(|(_, sunk)| !sunk.is_empty()) {
            let target = func.blocks[block].edges[edge].target;
            let home =
                if cfg.preds(target).len() == 1 { target } else { func.split_edge(block, edge) };
            func.blocks[home].insts.splice(0..0, sunk.into_iter().rev());
        }
    }
}
