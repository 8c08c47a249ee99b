//! Copies short blocks into the blocks that jump to them.
//!
//! A join ends a trace, and so a packet. With a copy of its own, each way in runs on into the join's
//! instructions, and what follows the join is a jump that mostly rides free. The copies add a
//! bounded share to the function's size.

use crate::Error;
use crate::analysis::{Cfg, Frequencies, Loops, PhysicalLiveness};
use crate::inst::{Kind, Reg, RegSet};
use crate::mir::{Block, Exit, Function, Inst};
use crate::passes::ssa::simplify_cfg;
use crate::pipeline::Env;
use alloc::vec::Vec;

/// The longest block to copy: in general; if it ends the function; and in a loop.
const SHORT: usize = 3;
const SHORT_RETURN: usize = 4;
const SHORT_IN_LOOP: usize = 6;
/// Each copy of a jump through a table has an edge to every case.
const MAX_CASES: usize = 64;
/// A block that runs less often than this, for one run of the function, is not worth growing.
const RARE: f32 = 0.1;

pub(crate) fn run(func: &mut Function, env: &mut Env) -> Result<(), Error> {
    fold_back_edges(func, env);
    simplify_cfg::run(func);
    if env.may_grow() {
        duplicate(func, |exit| !matches!(exit, Exit::Switch(..)));
        // An interpreter's range check has now been copied into its cases, and its jump can follow.
        if !func.tables.is_empty() {
            duplicate(func, |exit| matches!(exit, Exit::Switch(..)));
        }
    }
    Ok(())
}

/// Copies the blocks whose exit is `wanted`.
fn duplicate(func: &mut Function, wanted: fn(Exit) -> bool) {
    let (cfg, loops) = Loops::find(func);
    let frequencies = Frequencies::new(func, &cfg, &loops);
    let mut budget = 32 + func.insts().count() / 8;
    let mut edges: Vec<(f32, Block, usize)> = Vec::new();
    for &block in &func.order {
        let data = &func.blocks[block];
        if matches!(data.exit, Exit::Jump | Exit::Branch(_) | Exit::EndLoop(_)) {
            let joins =
                (0..data.edges.len()).filter(|&edge| cfg.preds(data.edges[edge].target).len() > 1);
            edges.extend(joins.map(|edge| (frequencies.edge(func, block, edge), block, edge)));
        }
    }
    edges.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut changed = false;
    for (_, block, edge) in edges.into_iter().take_while(|edge| edge.0 >= RARE) {
        let target = func.blocks[block].edges[edge].target;
        let (exit, tail) = (func.blocks[block].exit, &func.blocks[target]);
        let most = match tail.exit {
            _ if !wanted(tail.exit) => continue,
            Exit::Switch(..) if tail.edges.len() <= MAX_CASES => SHORT,
            Exit::None => SHORT_RETURN,
            Exit::Jump | Exit::Branch(_) if loops.depth(target) > 0 => SHORT_IN_LOOP,
            Exit::Jump | Exit::Branch(_) => SHORT,
            _ => continue,
        };
        let is_header =
            loops.innermost(target).is_some_and(|index| loops.all[index].header == target);
        let is_plain =
            tail.insts.iter().all(|inst| !matches!(inst.kind(), Kind::Call | Kind::Loop));
        // A branch has no packet of its own to fill, but a return of its own may need no frame.
        let gains = exit == Exit::Jump && !func.blocks[block].insts.is_empty() && !is_header
            || matches!(tail.exit, Exit::None | Exit::Switch(..));
        if gains && is_plain && tail.insts.len() <= most && tail.insts.len() < budget {
            budget -= tail.insts.len() + 1;
            let copy = func.new_block(false);
            func.blocks[copy] = func.blocks[target].clone();
            func.blocks[block].edges[edge].target = copy;
            changed = true;
        }
    }
    if changed {
        simplify_cfg::run(func);
    }
}

/// Moves the allocator's transfers from the back edge of a hardware loop to before its end, where
/// they can share its packets, if the way out can get back what they overwrite.
fn fold_back_edges(func: &mut Function, env: &Env) {
    let has_moves = |func: &Function, block: Block| {
        let data = &func.blocks[block];
        let back = &func.blocks[data.edges.first()?.target];
        let is_edge_block = back.exit == Exit::Jump
            && !back.insts.is_empty()
            && back.insts.iter().all(|inst| inst.kind().is_pure());
        (matches!(data.exit, Exit::EndLoop(_)) && is_edge_block).then(|| data.edges[0].target)
    };
    let blocks: Vec<(Block, Block)> =
        func.order.iter().filter_map(|&block| Some((block, has_moves(func, block)?))).collect();
    if blocks.is_empty() {
        return;
    }
    let cfg = Cfg::in_order(func);
    let liveness = PhysicalLiveness::new(func, env.frame.reserved());
    for (block, back) in blocks.into_iter().filter(|&(_, back)| cfg.preds(back).len() == 1) {
        let needed = liveness.live_in(func.blocks[block].edges[1].target);
        if let Some(repairs) = repairs(func, &func.blocks[back].insts, needed) {
            let mut moves = core::mem::take(&mut func.blocks[back].insts);
            func.blocks[block].insts.append(&mut moves);
            let way_out = func.split_edge(block, 1);
            func.blocks[way_out].insts = repairs;
        }
    }
}

/// The copies that bring back the `needed` registers after `moves` have run, if any can.
fn repairs(func: &Function, moves: &[Inst], mut needed: RegSet) -> Option<Vec<Inst>> {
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
