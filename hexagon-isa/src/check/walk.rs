//! How the checkers of the machine IR go through a function, and say where a fault is.

use super::{Verdict, require};
use crate::mir::{Block, Function};
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::fmt;
use cranelift_codegen::entity::SecondaryMap;

/// A point in a function. Within one block, the earlier is the lesser.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    Params(Block),
    Inst(Block, usize),
    Exit(Block),
}

impl Place {
    pub fn all(func: &Function, block: Block) -> impl Iterator<Item = Place> + use<> {
        let insts = (0..func.blocks[block].insts.len()).map(move |n| Place::Inst(block, n));
        [Place::Params(block)].into_iter().chain(insts).chain([Place::Exit(block)])
    }

    pub fn block(self) -> Block {
        let (Place::Params(block) | Place::Inst(block, _) | Place::Exit(block)) = self;
        block
    }

    pub fn blame(self, func: &Function, why: &str) -> String {
        match self {
            Place::Params(block) => format!("at the start of {block}: {why}"),
            Place::Inst(block, n) => {
                let inst = fmt::from_fn(|f| func.print_inst(f, &func.blocks[block].insts[n]));
                format!("in {block}, at `{inst}`: {why}")
            }
            Place::Exit(block) => format!("at the end of {block}: {why}"),
        }
    }
}

/// Checks that `order` has just the reachable blocks, each after one that leads to it.
pub(crate) fn order(func: &Function) -> Verdict {
    let mut position = SecondaryMap::new();
    func.order.iter().enumerate().for_each(|(n, &block)| position[block] = Some(n));
    let blocks = reachable(func);
    require!(blocks.len() == func.order.len(), "the order has blocks that are never reached");
    let mut is_entered = SecondaryMap::new();
    is_entered[func.entry()] = true;
    for &block in &func.order {
        require!(is_entered[block], "{block} comes before all that lead to it");
        for next in func.blocks[block].successors() {
            require!(position[next].is_some(), "{next} is reached, but not listed");
            is_entered[next] = true;
        }
    }
    Ok(())
}

/// The blocks that the entry reaches, in reverse post-order.
pub(super) fn reachable(func: &Function) -> Vec<Block> {
    let (mut order, mut seen) = (Vec::new(), SecondaryMap::new());
    let mut stack = vec![(func.entry(), 0)];
    seen[func.entry()] = true;
    while let Some((block, index)) = stack.pop() {
        let Some(edge) = func.blocks[block].edges.get(index) else {
            order.push(block);
            continue;
        };
        stack.push((block, index + 1));
        if !core::mem::replace(&mut seen[edge.target], true) {
            stack.push((edge.target, 0));
        }
    }
    order.reverse();
    order
}
