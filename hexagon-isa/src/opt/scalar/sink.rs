//! Moves a computation down to where its result is used, if that runs much less often.
//!
//! ```text
//! top: a = add(p,i); ...; if c goto rare    rare: use(a)    =>    top: ...    rare: a = add(p,i); use(a)
//! ```
//!
//! Only out of loops' blocks, and never into another loop. A constant that a rare edge passes gets a
//! block on that edge. Linear, as each walk up the dominators is bounded.

use crate::analysis::{Defs, Dominators, Frequencies, Loops};
use crate::edit::Renaming;
use crate::mir::{Block, Exit, Function, Inst};
use crate::target::{Bank, Reg};
use alloc::vec;
use alloc::vec::Vec;

/// The new place must run less than this share as often as the old.
const RARER: f32 = 0.55;
/// An edge that is this unlikely is worth a block, and so a jump, of its own.
const RARE_EDGE: f32 = 0.15;
const MAX_STEPS: usize = 32;

pub(crate) fn run(func: &mut Function) -> bool {
    let has_new_blocks = constants_onto_edges(func);
    let (cfg, loops) = Loops::find(func);
    let (dominators, frequencies) =
        (Dominators::of(func, &cfg), Frequencies::new(func, &cfg, &loops));
    let above = |block: Block| {
        core::iter::successors(Some(block), |&below| Some(dominators.parent(below))).take(MAX_STEPS)
    };
    // For each unit, a block that dominates its uses so far.
    let mut users: Vec<Option<Block>> = vec![None; func.units()];
    let note = |users: &mut [Option<Block>], func: &Function, reg: Reg, block: Block| {
        for known in users[reg.units()].iter_mut().filter(|known| **known != Some(block)) {
            let common = |other| {
                above(block).find(|&it| dominators.dominates(it, other)).unwrap_or(func.entry())
            };
            *known = Some(known.map_or(block, common));
        }
    };
    let mut kept: Vec<Inst> = Vec::new();
    for position in (0..func.order.len()).rev() {
        let block = func.order[position];
        func.blocks[block].exit_uses().for_each(|reg| note(&mut users, func, reg, block));
        while let Some(inst) = func.blocks[block].insts.pop() {
            let is_free = loops.depth(block) > 0
                && inst.is_movable()
                && matches!(inst.defs(), [def] if def.units().len() == 1 && def.bank() == Bank::General)
                && inst.guard.is_none()
                && inst.uses().iter().all(|reg| reg.bank() == Bank::General);
            let user = is_free
                .then(|| users[inst.def().unit()])
                .flatten()
                .filter(|&user| dominators.dominates(block, user));
            let places = user.into_iter().flat_map(above).take_while(|&place| place != block);
            let mut places = places.filter(|&place| {
                loops.innermost(place).is_none_or(|index| loops.contains(index, block))
            });
            let home = places
                .next()
                .filter(|&place| frequencies.block(place) < RARER * frequencies.block(block));
            func.each_use(&inst, |reg| note(&mut users, func, reg, home.unwrap_or(block)));
            match home {
                Some(home) => func.blocks[home].insts.insert(0, inst),
                None => kept.push(inst),
            }
        }
        func.blocks[block].insts.extend(kept.drain(..).rev());
    }
    has_new_blocks
}

fn constants_onto_edges(func: &mut Function) -> bool {
    let (cfg, loops) = Loops::find(func);
    let (defs, frequencies) = (Defs::new(func), Frequencies::new(func, &cfg, &loops));
    let blocks = func.order.len();
    for position in 0..blocks {
        let block = func.order[position];
        if loops.depth(block) == 0 || !matches!(func.blocks[block].exit, Exit::Branch(_)) {
            continue;
        }
        let Some(edge) = (0..2).find(|&edge| frequencies.chance(func, block, edge) < RARE_EDGE)
        else {
            continue;
        };
        let args = func.blocks[block].edges[edge]
            .args
            .iter()
            .filter(|&&arg| defs.block(arg) == Some(block));
        let constants: Vec<Inst> = args
            .filter_map(|&arg| defs.inst(func, arg).copied())
            .filter(Inst::is_constant)
            .collect();
        if !constants.is_empty() {
            let (way, mut names) = (func.split_edge(block, edge), Renaming::default());
            func.blocks[way].insts = constants.iter().map(|inst| names.copy(func, inst)).collect();
            func.blocks[way].map_exit_uses(|reg| names.get(reg));
        }
    }
    let has_new_blocks = func.order.len() > blocks;
    if has_new_blocks {
        func.sort_blocks();
    }
    has_new_blocks
}
