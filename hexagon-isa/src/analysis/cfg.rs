//! Predecessors, reverse post-order and dominators.

use crate::mir::{Block, Function};
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::entity::EntityRef;

/// An edge, by the block that it leaves and its index there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pred {
    pub block: Block,
    pub edge: usize,
}

const UNREACHED: u32 = u32::MAX;

pub(crate) struct Cfg {
    position: Vec<u32>,
    /// `preds[starts[b]..starts[b + 1]]` are the edges into block `b`.
    starts: Vec<u32>,
    preds: Vec<Pred>,
}

impl Cfg {
    /// Also sorts `func.order` into reverse post-order, without the unreachable blocks.
    pub fn new(func: &mut Function) -> Cfg {
        let mut seen = vec![false; func.blocks.len()];
        let mut stack = vec![(func.entry(), 0)];
        seen[func.entry().index()] = true;
        func.order.clear();
        while let Some((block, done)) = stack.last_mut() {
            // The last edge is followed first, so that the first comes first in the order.
            let edges = &func.blocks[*block].edges;
            if *done == edges.len() {
                func.order.push(*block);
                stack.pop();
                continue;
            }
            *done += 1;
            let next = edges[edges.len() - *done].target;
            if !core::mem::replace(&mut seen[next.index()], true) {
                stack.push((next, 0));
            }
        }
        func.order.reverse();
        Cfg::in_order(func)
    }

    /// Leaves `func.order` as it is.
    pub fn in_order(func: &Function) -> Cfg {
        let mut position = vec![UNREACHED; func.blocks.len()];
        let mut starts = vec![0u32; func.blocks.len() + 2];
        for (index, &block) in func.order.iter().enumerate() {
            position[block.index()] = index as u32;
            func.blocks[block].successors().for_each(|target| starts[target.index() + 2] += 1);
        }
        for index in 1..starts.len() {
            starts[index] += starts[index - 1];
        }
        let total = starts[starts.len() - 1] as usize;
        let mut preds = vec![Pred { block: func.entry(), edge: 0 }; total];
        for &block in &func.order {
            for (edge, target) in func.blocks[block].successors().enumerate() {
                let next = &mut starts[target.index() + 1];
                preds[*next as usize] = Pred { block, edge };
                *next += 1;
            }
        }
        Cfg { position, starts, preds }
    }

    /// The edges into `block`, in the order of the blocks that they leave.
    pub fn preds(&self, block: Block) -> &[Pred] {
        &self.preds[self.starts[block.index()] as usize..self.starts[block.index() + 1] as usize]
    }

    /// The index of `block` in `func.order`.
    pub fn position(&self, block: Block) -> usize {
        self.position[block.index()] as usize
    }

    /// Whether some edge goes backwards.
    pub fn has_cycles(&self, func: &Function) -> bool {
        func.order.iter().any(|&block| {
            self.preds(block).last().is_some_and(|p| self.position(p.block) >= self.position(block))
        })
    }
}

pub(crate) struct Dominators {
    parent: Vec<Block>,
    /// Each block's subtree, as a range of pre-order numbers.
    subtree: Vec<(u32, u32)>,
}

impl Dominators {
    /// The iteration of Cooper, Harvey and Kennedy, over positions in reverse post-order.
    pub fn new(func: &Function, cfg: &Cfg) -> Dominators {
        let count = func.order.len();
        let mut above = vec![usize::MAX; count];
        above[0] = 0;
        let mut changed = true;
        while core::mem::take(&mut changed) {
            for index in 1..count {
                // Latest first: each walk up the tree then starts where the last one stopped.
                let preds =
                    cfg.preds(func.order[index]).iter().rev().map(|p| cfg.position(p.block));
                let common = preds.filter(|&p| above[p] != usize::MAX).reduce(|mut a, mut b| {
                    while a != b {
                        if a > b { a = above[a] } else { b = above[b] }
                    }
                    a
                });
                let common = common.expect("a block follows one of its predecessors");
                changed |= core::mem::replace(&mut above[index], common) != common;
            }
        }
        let mut size = vec![1u32; count];
        for index in (1..count).rev() {
            size[above[index]] += size[index];
        }
        let mut parent = vec![func.entry(); func.blocks.len()];
        let mut subtree = vec![(0, 0); func.blocks.len()];
        let mut next = vec![0u32; count];
        for (index, block) in func.order.iter().enumerate() {
            let start = next[above[index]];
            next[above[index]] += size[index];
            next[index] = start + 1;
            parent[block.index()] = func.order[above[index]];
            subtree[block.index()] = (start, start + size[index]);
        }
        Dominators { parent, subtree }
    }

    /// The immediate dominator. The entry is its own.
    pub fn parent(&self, block: Block) -> Block {
        self.parent[block.index()]
    }

    /// Every block dominates itself.
    pub fn dominates(&self, above: Block, below: Block) -> bool {
        let (start, end) = self.subtree[above.index()];
        (start..end).contains(&self.subtree[below.index()].0)
    }
}
