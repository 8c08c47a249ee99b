//! The likely paths: runs of blocks that can be entered only at the top, as `layout` will order them.

use crate::analysis::{Cfg, Frequencies};
use crate::mir::{Block, Exit, Function, Guard, Inst, Link};
use crate::target::Op;
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;

pub(super) struct Paths {
    /// The edge by which each block goes on along its path.
    onward: SecondaryMap<Block, Option<usize>>,
    previous: SecondaryMap<Block, Option<Block>>,
}

impl Paths {
    pub fn new(func: &Function, cfg: &Cfg, frequencies: &Frequencies) -> Paths {
        let mut paths = Paths { onward: SecondaryMap::new(), previous: SecondaryMap::new() };
        for &block in &func.order {
            let data = &func.blocks[block];
            let worth = |edge: usize| frequencies.worth_falling(func, cfg, block, edge);
            let edge = match data.exit {
                Exit::Jump => 0,
                Exit::Branch(_) => usize::from(worth(1) > worth(0)),
                _ => continue,
            };
            let target = data.edges[edge].target;
            let next = &func.blocks[target];
            if cfg.preds(target).len() == 1 && next.params.is_empty() && next.cold == data.cold {
                (paths.onward[block], paths.previous[target]) = (Some(edge), Some(block));
            }
        }
        paths
    }

    pub fn onward(&self, block: Block) -> Option<usize> {
        self.onward[block]
    }

    pub fn previous(&self, block: Block) -> Option<Block> {
        self.previous[block]
    }

    /// `first`, and the blocks that follow it on its path.
    pub fn from<'a>(
        &'a self,
        func: &'a Function,
        first: Block,
    ) -> impl Iterator<Item = Block> + 'a {
        core::iter::successors(Some(first), |&block| {
            Some(func.blocks[block].edges[self.onward[block]?].target)
        })
    }

    /// Appends the instructions of `block`, and then its branch as a jump off the path.
    pub fn append(&self, func: &Function, block: Block, out: &mut Vec<Inst>) {
        out.extend(&func.blocks[block].insts);
        out.extend(self.side_exit(func, block));
    }

    pub fn side_exit(&self, func: &Function, block: Block) -> Option<Inst> {
        let data = &func.blocks[block];
        let Exit::Branch(pred) = data.exit else { return None };
        let edge = 1 - self.onward[block].unwrap_or(1);
        let jump = Inst::new(Op::Jump, &[], &[0]).linked(Link::Block(data.edges[edge].target));
        Some(Inst { guard: Some(Guard::when(pred, edge == 0)), ..jump })
    }
}
