//! The edges into each block, and its place in the function's order.
//!
//! Most passes leave the edges alone, so a function keeps its last `Cfg`, with the dominators and loops
//! that were found from it. No pass has to say what it changed: the edges themselves are compared.

use super::{Dominators, Loops};
use crate::mir::{Block, Exit, Function};
use alloc::rc::Rc;
use alloc::vec;
use alloc::vec::Vec;
use core::cell::OnceCell;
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
    /// Whether an edge goes back in the order.
    pub has_cycles: bool,
    /// What `describe` says of the function that it was made for.
    shape: Vec<u32>,
    pub(super) dominators: OnceCell<Rc<Dominators>>,
    pub(super) loops: OnceCell<Rc<Loops>>,
}

/// Gives `visit` all that a `Cfg`, dominators and loops depend on, for as long as it returns true.
fn describe(func: &Function, mut visit: impl FnMut(usize) -> bool) -> bool {
    visit(func.blocks.len())
        && visit(func.order.len())
        && func.order.iter().all(|&block| {
            let data = &func.blocks[block];
            visit(block.index())
                && visit(2 * data.edges.len() + usize::from(data.exit == Exit::Jump))
                && data.successors().all(|next| visit(next.index()))
        })
}

impl Cfg {
    pub fn of(func: &Function) -> Rc<Cfg> {
        let mut last = func.last_cfg.borrow_mut();
        let still_holds = |cfg: &Rc<Cfg>| {
            let mut shape = cfg.shape.iter();
            describe(func, |number| shape.next() == Some(&(number as u32)))
        };
        let kept = last.take().and_then(|kept| kept.downcast().ok());
        let cfg = kept.filter(still_holds).unwrap_or_else(|| Rc::new(Cfg::new(func)));
        *last = Some(cfg.clone());
        cfg
    }

    fn new(func: &Function) -> Cfg {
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
        let mut has_cycles = false;
        for &block in &func.order {
            for (edge, target) in func.blocks[block].successors().enumerate() {
                let next = &mut starts[target.index() + 1];
                preds[*next as usize] = Pred { block, edge };
                *next += 1;
                has_cycles |= position[target.index()] <= position[block.index()];
            }
        }
        let mut shape = Vec::with_capacity(2 + 2 * func.order.len() + total);
        describe(func, |number| {
            shape.push(number as u32);
            true
        });
        let (dominators, loops) = Default::default();
        Cfg { position, starts, preds, has_cycles, shape, dominators, loops }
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
