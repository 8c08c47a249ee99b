//! Threads jumps through empty blocks, joins blocks that always run together, and removes the
//! parameters that always get the same value. It works after allocation too. Linear.

use crate::analysis::Cfg;
use crate::edit::{Aliases, remove_constant_params};
use crate::mir::{Block, Exit, Function};
use alloc::vec::Vec;
use cranelift_codegen::entity::EntitySet;

pub(crate) fn run(func: &mut Function) {
    let cfg = Cfg::of(func);
    remove_constant_params(func, &cfg);
    thread_jumps(func);
    func.sort_blocks();
    let cfg = Cfg::of(func);
    let mut aliases = Aliases::default();
    join_blocks(func, &cfg, &mut aliases);
    aliases.apply(func);
}

/// Later blocks go first, so that a chain of empty blocks collapses in one walk.
fn thread_jumps(func: &mut Function) {
    for position in (0..func.order.len()).rev() {
        let block = func.order[position];
        let exit = func.blocks[block].exit;
        // A handler is known to the unwinder by its own address.
        for index in (0..func.blocks[block].edges.len()).filter(|_| exit != Exit::Invoke) {
            let next = &func.blocks[func.blocks[block].edges[index].target];
            if next.exit == Exit::Jump && next.insts.is_empty() && next.params.is_empty() {
                let edge = next.edges[0].clone();
                if edge.args.is_empty() || !matches!(exit, Exit::Switch(..)) {
                    func.blocks[block].edges[index] = edge;
                }
            }
        }
        let data = &mut func.blocks[block];
        if matches!(exit, Exit::Branch(_)) && data.edges[0] == data.edges[1] {
            data.jump(data.edges[0].clone());
        }
    }
}

fn join_blocks(func: &mut Function, cfg: &Cfg, aliases: &mut Aliases) {
    let mut gone = EntitySet::<Block>::new();
    let order: Vec<Block> = core::mem::take(&mut func.order);
    for &block in &order {
        while !gone.contains(block) && func.blocks[block].exit == Exit::Jump {
            let next = func.blocks[block].edges[0].target;
            if cfg.preds(next).len() != 1 || next == block {
                break;
            }
            let mut tail = core::mem::take(&mut func.blocks[next]);
            let data = &mut func.blocks[block];
            tail.params
                .iter()
                .zip(&data.edges[0].args)
                .for_each(|(&param, &arg)| aliases.set(param, arg));
            data.insts.append(&mut tail.insts);
            (data.exit, data.edges, data.exit_loc) = (tail.exit, tail.edges, tail.exit_loc);
            data.cold |= tail.cold && block != order[0];
            (data.likely_edge, data.first_chance) = (tail.likely_edge, tail.first_chance);
            data.pipelined |= tail.pipelined;
            gone.insert(next);
        }
    }
    func.order = order.into_iter().filter(|&block| !gone.contains(block)).collect();
}
