//! Natural loops and their nesting. A cycle with several entries is no loop.

use super::cfg::Pred;
use super::{Cfg, Dominators};
use crate::mir::{Block, Exit, Function};
use crate::target::Kind;
use alloc::rc::Rc;
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::entity::EntityRef;
use smallvec::SmallVec;

pub(crate) struct Loop {
    pub header: Block,
    /// The edges back to the header.
    pub latches: SmallVec<[Pred; 1]>,
    /// The one block that enters the loop, if it does nothing but jump to the header.
    pub preheader: Option<Block>,
    /// The blocks that are in no inner loop, in reverse post-order.
    pub blocks: Vec<Block>,
    pub parent: Option<usize>,
    /// 1 for an outermost loop.
    pub depth: u32,
    /// 0 for an innermost loop, and else one more than its highest child.
    pub height: u32,
}

impl Loop {
    /// The preheader and the back edge, if there is exactly one of each.
    pub fn simple(&self) -> Option<(Block, Pred)> {
        match self.latches[..] {
            [latch] => Some((self.preheader?, latch)),
            _ => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Loops {
    /// Inner loops come before the loops round them.
    pub all: Vec<Loop>,
    /// Some cycle has several entries, so a block may run twice in one iteration of its loop.
    pub has_irregular_cycles: bool,
    innermost: Vec<Option<u32>>,
    /// Each loop and those inside it, as a range of pre-order numbers.
    nest: Vec<(u32, u32)>,
    /// The loop that has each number.
    preorder: Vec<usize>,
}

impl Loops {
    fn new(func: &Function, cfg: &Cfg, dominators: &Dominators) -> Loops {
        let mut loops = Loops { innermost: vec![None; func.blocks.len()], ..Loops::default() };
        // For each loop, a loop round it found so far; followed and shortened as in union-find.
        let mut outer: Vec<usize> = Vec::new();
        let mut work = Vec::new();
        for &header in func.order.iter().rev() {
            if !cfg.has_backward_edge(header) {
                continue;
            }
            let preds = cfg.preds(header).iter().copied();
            let is_latch = |pred: &Pred| dominators.dominates(header, pred.block);
            let latches: SmallVec<[Pred; 1]> = preds.clone().filter(is_latch).collect();
            let backward =
                preds.clone().filter(|pred| cfg.position(pred.block) >= cfg.position(header));
            loops.has_irregular_cycles |= backward.count() > latches.len();
            if latches.is_empty() {
                continue;
            }
            let preheader = preds.clone().find(|pred| !is_latch(pred)).map(|pred| pred.block);
            let preheader = preheader.filter(|&block| {
                preds.len() == latches.len() + 1 && func.blocks[block].exit == Exit::Jump
            });
            let this = loops.all.len();
            outer.push(this);
            loops.innermost[header.index()] = Some(this as u32);
            work.extend(latches.iter().map(|latch| latch.block));
            let blocks = Vec::new();
            loops.all.push(Loop {
                header,
                latches,
                preheader,
                blocks,
                parent: None,
                depth: 1,
                height: 0,
            });
            while let Some(mut block) = work.pop() {
                if let Some(mut inner) = loops.innermost(block) {
                    while outer[inner] != inner {
                        outer[inner] = outer[outer[inner]];
                        inner = outer[inner];
                    }
                    if inner == this {
                        continue;
                    }
                    outer[inner] = this;
                    loops.all[inner].parent = Some(this);
                    loops.all[this].height =
                        loops.all[this].height.max(loops.all[inner].height + 1);
                    block = loops.all[inner].header;
                } else {
                    loops.innermost[block.index()] = Some(this as u32);
                }
                work.extend(cfg.preds(block).iter().map(|pred| pred.block));
            }
        }
        for &block in &func.order {
            if let Some(index) = loops.innermost(block) {
                loops.all[index].blocks.push(block);
            }
        }
        loops.number();
        loops
    }

    /// Quick if there are none.
    pub fn find(func: &Function) -> (Rc<Cfg>, Rc<Loops>) {
        let cfg = Cfg::of(func);
        let find = || match cfg.has_cycles {
            true => Loops::new(func, &cfg, &Dominators::of(func, &cfg)),
            false => Loops::default(),
        };
        let loops = cfg.loops.get_or_init(|| Rc::new(find())).clone();
        (cfg, loops)
    }

    fn number(&mut self) {
        let count = self.all.len();
        let mut size = vec![1u32; count + 1];
        for index in 0..count {
            size[self.all[index].parent.unwrap_or(count)] += size[index];
        }
        let mut next = vec![0u32; count + 1];
        (self.nest, self.preorder) = (vec![(0, 0); count], vec![0; count]);
        for index in (0..count).rev() {
            let parent = self.all[index].parent;
            let start = next[parent.unwrap_or(count)];
            next[parent.unwrap_or(count)] += size[index];
            next[index] = start + 1;
            self.nest[index] = (start, start + size[index]);
            self.preorder[start as usize] = index;
            self.all[index].depth = parent.map_or(1, |parent| self.all[parent].depth + 1);
        }
    }

    /// The index of the innermost loop that holds `block`.
    pub fn innermost(&self, block: Block) -> Option<usize> {
        Some((*self.innermost.get(block.index())?)? as usize)
    }

    pub fn depth(&self, block: Block) -> u32 {
        self.innermost(block).map_or(0, |index| self.all[index].depth)
    }

    pub fn contains(&self, index: usize, block: Block) -> bool {
        let (start, end) = self.nest[index];
        self.innermost(block).is_some_and(|inner| (start..end).contains(&self.nest[inner].0))
    }

    /// A reverse post-order in which the blocks of each loop are together.
    pub fn nested_order(&self, func: &Function) -> Vec<Block> {
        // Each loop's own blocks and the headers of its children; last, the same for the function.
        let mut members = vec![Vec::new(); self.all.len() + 1];
        let headed = |block| self.innermost(block).filter(|&index| self.all[index].header == block);
        for &block in func.order.iter().rev() {
            let owner = headed(block).map_or(self.innermost(block), |index| self.all[index].parent);
            members[owner.unwrap_or(self.all.len())].push(block);
        }
        let mut pending = members.pop().unwrap_or_default();
        let mut order = Vec::with_capacity(func.order.len());
        while let Some(block) = pending.pop() {
            order.push(block);
            if let Some(index) = headed(block) {
                pending.append(&mut members[index]);
            }
        }
        order
    }

    /// The blocks of a loop and of those inside it, in reverse post-order.
    pub fn all_blocks(&self, cfg: &Cfg, index: usize) -> Vec<Block> {
        let mut blocks = self.all[index].blocks.clone();
        if self.all[index].height > 0 {
            let (start, end) = self.nest[index];
            let inner = self.preorder[start as usize + 1..end as usize].iter();
            blocks.extend(inner.flat_map(|&inner| &self.all[inner].blocks));
            blocks.sort_unstable_by_key(|&block| cfg.position(block));
        }
        blocks
    }

    /// For each loop, whether it makes a call.
    pub fn with_calls(&self, func: &Function) -> Vec<bool> {
        self.any_block(|block| {
            func.blocks[block].insts.iter().any(|inst| inst.kind() == Kind::Call)
        })
    }

    /// For each loop, whether `test` holds for a block in it or in a loop inside it.
    pub fn any_block(&self, mut test: impl FnMut(Block) -> bool) -> Vec<bool> {
        let mut found = vec![false; self.all.len()];
        for (index, this) in self.all.iter().enumerate() {
            found[index] = found[index] || this.blocks.iter().any(|&block| test(block));
            if let Some(parent) = this.parent {
                found[parent] |= found[index];
            }
        }
        found
    }
}
