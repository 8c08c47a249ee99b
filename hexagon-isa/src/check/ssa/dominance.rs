//! Dominance, by iterating the immediate dominators to a fixed point.

use crate::mir::{Block, Function};
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::entity::SecondaryMap;

/// Each block's subtree of the dominator tree, as a range of pre-order numbers.
pub(super) struct Dominance(SecondaryMap<Block, Range<usize>>);

impl Dominance {
    /// `blocks` are the reachable ones, in reverse post-order.
    pub fn new(func: &Function, blocks: &[Block]) -> Self {
        let mut index = SecondaryMap::new();
        blocks.iter().enumerate().for_each(|(n, &block)| index[block] = n);
        let mut predecessors = vec![Vec::new(); blocks.len()];
        for (n, &block) in blocks.iter().enumerate() {
            func.blocks[block].successors().for_each(|next| predecessors[index[next]].push(n));
        }

        // A block's first predecessor comes before it, so these parents form a tree to start from.
        let mut parent: Vec<usize> =
            predecessors.iter().map(|from| from.first().copied().unwrap_or(0)).collect();
        parent[0] = 0;
        let mut changed = true;
        while core::mem::take(&mut changed) {
            for n in 1..blocks.len() {
                let common = predecessors[n].iter().rev().copied().reduce(|mut a, mut b| {
                    while a != b {
                        (a, b) = (parent[a.max(b)], a.min(b));
                    }
                    a
                });
                let common = common.expect("a reachable block has a predecessor");
                changed |= core::mem::replace(&mut parent[n], common) != common;
            }
        }

        let mut size = vec![1; blocks.len()];
        (1..blocks.len()).rev().for_each(|n| size[parent[n]] += size[n]);
        let (mut subtrees, mut next_free) = (SecondaryMap::new(), vec![0; blocks.len()]);
        for (n, &block) in blocks.iter().enumerate() {
            let start = next_free[parent[n]];
            next_free[parent[n]] += size[n];
            next_free[n] = start + 1;
            subtrees[block] = start..start + size[n];
        }
        Self(subtrees)
    }

    /// Whether every path to `block` passes through another block, `above`.
    pub fn is_strict(&self, above: Block, block: Block) -> bool {
        above != block && self.0[above].contains(&self.0[block].start)
    }
}
