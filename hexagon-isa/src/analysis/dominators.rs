//! The dominator tree.

use super::Cfg;
use crate::mir::{Block, Function};
use alloc::rc::Rc;
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::entity::{EntityRef, SecondaryMap};

pub(crate) struct Dominators {
    parent: Vec<Block>,
    /// Each block's subtree, as a range of pre-order numbers.
    subtree: Vec<(u32, u32)>,
}

/// A block in the dominator tree. Blocks are named by their positions in reverse post-order.
#[derive(Clone, Copy, PartialEq)]
struct Node {
    parent: u32,
    /// A further ancestor, placed as in a skew-binary list, so that any is a few steps away.
    leap: u32,
    depth: u32,
}

/// The iteration of Cooper, Harvey and Kennedy.
fn dominator_tree(func: &Function, cfg: &Cfg) -> Vec<Node> {
    let mut tree = Vec::with_capacity(func.order.len());
    tree.push(Node { parent: 0, leap: 0, depth: 0 });
    // The first round sees only the forward edges. After it, only a backward edge can change anything.
    let mut headers = Vec::new();
    for (index, &block) in func.order.iter().enumerate().skip(1) {
        let preds = cfg.preds(block).iter().map(|pred| cfg.position(pred.block));
        headers.extend(cfg.has_backward_edge(block).then_some(index));
        tree.push(below(&tree, preds.take_while(|&pred| pred < index)));
    }
    let node = |tree: &[Node], index: usize| {
        let preds = cfg.preds(func.order[index]).iter().map(|pred| cfg.position(pred.block));
        below(tree, preds.chain([tree[index].parent as usize]))
    };
    let mut changed = headers.into_iter().any(|index| node(&tree, index) != tree[index]);
    while core::mem::take(&mut changed) {
        for index in 1..tree.len() {
            let new = node(&tree, index);
            changed |= core::mem::replace(&mut tree[index], new) != new;
        }
    }
    tree
}

/// A child of the nearest common ancestor of `preds`.
fn below(tree: &[Node], preds: impl Iterator<Item = usize>) -> Node {
    let at = |index: u32| tree[index as usize];
    let common = preds.map(|pred| pred as u32).reduce(|mut a, mut b| {
        while a != b {
            (a, b) = (a.max(b), a.min(b));
            a = if at(a).leap >= b { at(a).leap } else { at(a).parent };
        }
        a
    });
    let parent = common.expect("a block follows one of its predecessors");
    let (near, middle) = (at(parent), at(at(parent).leap));
    let is_even = near.depth + at(middle.leap).depth == 2 * middle.depth;
    Node { parent, leap: if is_even { middle.leap } else { parent }, depth: near.depth + 1 }
}

impl Dominators {
    pub fn of(func: &Function, cfg: &Cfg) -> Rc<Dominators> {
        cfg.dominators.get_or_init(|| Rc::new(Dominators::new(func, cfg))).clone()
    }

    fn new(func: &Function, cfg: &Cfg) -> Dominators {
        let count = func.order.len();
        let tree = dominator_tree(func, cfg);
        let above = |index: usize| tree[index].parent as usize;
        let mut size = vec![1u32; count];
        for index in (1..count).rev() {
            size[above(index)] += size[index];
        }
        let mut parent = vec![func.entry(); func.blocks.len()];
        let mut subtree = vec![(0, 0); func.blocks.len()];
        let mut next = vec![0u32; count];
        for (index, block) in func.order.iter().enumerate() {
            let start = next[above(index)];
            next[above(index)] += size[index];
            next[index] = start + 1;
            parent[block.index()] = func.order[above(index)];
            subtree[block.index()] = (start, start + size[index]);
        }
        Dominators { parent, subtree }
    }

    /// The immediate dominator. The entry is its own.
    pub fn parent(&self, block: Block) -> Block {
        self.parent[block.index()]
    }

    /// For each block, the joins that it leads to without strictly dominating them.
    pub fn frontiers(&self, func: &Function, cfg: &Cfg) -> SecondaryMap<Block, Vec<Block>> {
        let mut frontiers = SecondaryMap::<Block, Vec<Block>>::new();
        for &join in func.order.iter().filter(|&&block| cfg.preds(block).len() > 1) {
            for pred in cfg.preds(join) {
                let mut block = pred.block;
                while block != self.parent(join) && frontiers[block].last() != Some(&join) {
                    frontiers[block].push(join);
                    block = self.parent(block);
                }
            }
        }
        frontiers
    }

    /// Every block dominates itself.
    pub fn dominates(&self, above: Block, below: Block) -> bool {
        let (start, end) = self.subtree[above.index()];
        (start..end).contains(&self.subtree[below.index()].0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mir::Edge;

    /// Whether `goal` can be reached without entering `avoided`.
    fn reaches(func: &Function, goal: Block, avoided: Block) -> bool {
        let (mut seen, mut work) = (vec![avoided], vec![func.entry()]);
        while let Some(block) = work.pop() {
            if !seen.contains(&block) {
                seen.push(block);
                work.extend(func.blocks[block].successors());
            }
        }
        seen[1..].contains(&goal)
    }

    #[test]
    fn a_dominator_is_on_every_path() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..400 {
            let mut func = Function::default();
            let blocks: Vec<Block> =
                (0..random.usize(2..40)).map(|_| func.new_block(false)).collect();
            // Short edges make deep trees, and the backward ones make cycles with several entries.
            let (back, ahead) = (random.usize(0..6), random.usize(1..6));
            for (index, &block) in blocks.iter().enumerate() {
                let near = index.saturating_sub(back).max(1)..blocks.len().min(index + ahead + 1);
                let targets = (0..random.usize(1..4)).map(|_| blocks[random.usize(near.clone())]);
                func.blocks[block].edges = targets.map(Edge::to).collect();
            }
            func.sort_blocks();
            let cfg = Cfg::of(&func);
            let dominators = Dominators::of(&func, &cfg);
            for &above in &func.order {
                for &below in &func.order {
                    assert_eq!(dominators.dominates(above, below), !reaches(&func, below, above));
                }
            }
        }
    }
}
