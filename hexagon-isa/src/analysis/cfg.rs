//! The edges into each block, and its place in the function's order.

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
    pub fn new(func: &Function) -> Cfg {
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

    /// Whether an edge comes to `block` from itself or from a later block.
    pub fn has_backward_edge(&self, block: Block) -> bool {
        self.preds(block).last().is_some_and(|p| self.position(p.block) >= self.position(block))
    }
}
