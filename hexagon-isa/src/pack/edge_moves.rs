//! Takes the allocator's transfers off the edges that go round a loop, where they would need a
//! packet of their own. The way out of the loop puts right what that changes. Linear.

use super::propagate::redirect;
use crate::analysis::{Frequencies, Loops, PhysicalLiveness};
use crate::mir::{Block, Exit, Function, Inst};
use crate::target::{Reg, RegSet};
use alloc::vec::Vec;

/// How much likelier than its sibling an edge must be.
const LIKELIER: f32 = 3.0;

pub(crate) fn run(func: &mut Function) {
    let (cfg, loops) = Loops::find(func);
    let frequencies = Frequencies::new(func, &cfg, &loops);
    let mut edges = Vec::new();
    for &block in func.order.iter().filter(|&&block| loops.depth(block) > 0) {
        let often = |edge: usize| frequencies.edge(func, block, edge);
        let edge = match func.blocks[block].exit {
            Exit::EndLoop(_) => Some(0),
            Exit::Branch(_) => (0..2).find(|&edge| often(edge) >= LIKELIER * often(1 - edge)),
            _ => None,
        };
        let holds_moves = |&edge: &usize| {
            let target = func.blocks[block].edges[edge].target;
            let data = &func.blocks[target];
            cfg.preds(target).len() == 1
                && data.exit == Exit::Jump
                && !data.insts.is_empty()
                && data.insts.iter().all(|inst| inst.kind().is_pure())
        };
        edges.extend(edge.filter(holds_moves).map(|edge| (block, edge)));
    }
    if edges.is_empty() {
        return;
    }
    let liveness = PhysicalLiveness::new(func, func.frame.reserved());
    for (block, edge) in edges {
        let target = func.blocks[block].edges[edge].target;
        let mut needed = liveness.live_in(func.blocks[block].edges[1 - edge].target);
        let mut repairs = Vec::new();
        while let Some(repair) = absorb(func, &liveness, block, target, needed) {
            if func.writes(&repair).meets(needed) {
                needed = liveness.before(func, &repair, needed);
                repairs.insert(0, repair);
            }
        }
        // Nothing but the end of a hardware loop keeps the packetizer from moving them up itself.
        if matches!(func.blocks[block].exit, Exit::EndLoop(_))
            && let Some(undo) = undo(func, &func.blocks[target].insts, needed)
        {
            let mut moves = core::mem::take(&mut func.blocks[target].insts);
            func.blocks[block].insts.append(&mut moves);
            repairs.splice(0..0, undo);
        }
        if !repairs.is_empty() {
            let way_out = func.split_edge(block, 1 - edge);
            func.blocks[way_out].insts = repairs;
        }
    }
    func.sort_blocks();
}

/// Has `block` make the value that `moves` starts by copying in the copy's own register, unless
/// that is `needed` on the other way. Returns the copy back.
fn absorb(
    func: &mut Function,
    liveness: &PhysicalLiveness,
    block: Block,
    moves: Block,
    needed: RegSet,
) -> Option<Inst> {
    let (copy, rest) = func.blocks[moves].insts.split_first()?;
    let (from, to) = (copy.copied()?, copy.def());
    let live_out = liveness.live_out(func, moves);
    let live = rest.iter().rfold(live_out, |live, inst| liveness.before(func, inst, live));
    let exit_reads = func.blocks[block].exit_reads();
    if (live | exit_reads).touches(from) || (needed | exit_reads).touches(to) {
        return None;
    }
    let mut insts = core::mem::take(&mut func.blocks[block].insts);
    let redirected = redirect(func, &mut insts, from, to);
    func.blocks[block].insts = insts;
    redirected?;
    func.blocks[moves].insts.remove(0);
    Some(Inst::copy(from, to))
}

/// The copies that bring back the `needed` registers after `moves` have run, if any can.
fn undo(func: &Function, moves: &[Inst], mut needed: RegSet) -> Option<Vec<Inst>> {
    // Undoing the moves from last to first restores each source. This picks the ones that matter.
    let mut repairs = Vec::new();
    for (index, inst) in moves.iter().enumerate() {
        if func.writes(inst).meets(needed) {
            return None;
        }
        let is_overwritten =
            |from: &Reg| moves[index + 1..].iter().any(|later| func.writes(later).touches(*from));
        if let Some(from) =
            inst.copied().filter(|&from| needed.touches(from)).filter(is_overwritten)
        {
            needed = (needed - RegSet::single(from)) | RegSet::single(inst.def());
            repairs.push(Inst::copy(from, inst.def()));
        }
    }
    repairs.reverse();
    Some(repairs)
}
