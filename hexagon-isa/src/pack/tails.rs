//! Copies short blocks into the blocks that jump to them.
//!
//! A join ends a trace, and so a packet. With a copy of its own, each way in runs on into the join's
//! instructions, and what follows the join is a jump that mostly rides free. The copies add a
//! bounded share to the function's size.

use crate::analysis::{Frequencies, Loops};
use crate::mir::{Block, Exit, Function};
use crate::target::Kind;
use alloc::vec::Vec;

/// The longest block to copy: in general; if it ends the function; and in a loop.
const SHORT: usize = 3;
const SHORT_RETURN: usize = 4;
const SHORT_IN_LOOP: usize = 6;
/// Each copy of a jump through a table has an edge to every case.
const MAX_CASES: usize = 64;
/// A block that runs less often than this, for one run of the function, is not worth growing.
const RARE: f32 = 0.1;

pub(crate) fn run(func: &mut Function) -> bool {
    duplicate(func, |exit| !matches!(exit, Exit::Switch(..)))
}

/// Once an interpreter's range check has been copied into its cases, its jump can follow.
pub(crate) fn run_on_switches(func: &mut Function) -> bool {
    !func.tables.is_empty() && duplicate(func, |exit| matches!(exit, Exit::Switch(..)))
}

/// Copies the blocks whose exit is `wanted`.
fn duplicate(func: &mut Function, wanted: fn(Exit) -> bool) -> bool {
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
            // Any packet can end a hardware loop.
            Exit::EndLoop(_) => SHORT,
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
            let copy = copy_target(func, block, edge);
            // The end of a hardware loop that is jumped to would be a packet of its own.
            if let (Exit::Jump, [onward]) = (func.blocks[copy].exit, &func.blocks[copy].edges[..])
                && let end = &func.blocks[onward.target]
                && matches!(end.exit, Exit::EndLoop(_))
                && end.insts.is_empty()
            {
                copy_target(func, copy, 0);
            }
            changed = true;
        }
    }
    if changed {
        func.sort_blocks();
    }
    changed
}

/// Gives an edge a copy of its target.
fn copy_target(func: &mut Function, block: Block, edge: usize) -> Block {
    let (target, copy) = (func.blocks[block].edges[edge].target, func.new_block(false));
    func.blocks[copy] = func.blocks[target].clone();
    func.blocks[copy].original.get_or_insert(target);
    // The copy and its original may come to share a trace, as different iterations.
    func.blocks[copy].insts.iter_mut().for_each(|inst| inst.access.group = None);
    func.blocks[block].edges[edge].target = copy;
    copy
}
