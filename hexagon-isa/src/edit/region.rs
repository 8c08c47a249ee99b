//! Clones any set of blocks in SSA form: a loop, a nest of them, or a tail.
//!
//! A region is first *closed*: every value that it hands on becomes an argument of its exits. A clone
//! can then leave to the same blocks, and nothing beyond them needs to know.

use super::Renaming;
use crate::analysis::{Cfg, Defs, Dominators};
use crate::mir::{Block, Exit, Function, Link};
use crate::target::Reg;
use alloc::rc::Rc;
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::{FxHashMap, FxHashSet};

/// What stands for each block of the original.
pub(crate) struct Cloned {
    blocks: FxHashMap<Block, Block>,
}

impl Cloned {
    pub fn block(&self, original: Block) -> Block {
        self.blocks.get(&original).copied().unwrap_or(original)
    }
}

/// Clones `blocks`, a closed region in reverse post-order. `names` gives what the clone reads in place
/// of values from outside, and learns its own. Nothing leads to the clone yet. A jump through a table must
/// come with the instructions that read the table.
pub(crate) fn clone_region(func: &mut Function, blocks: &[Block], names: &mut Renaming) -> Cloned {
    let cloned =
        Cloned { blocks: blocks.iter().map(|&block| (block, func.new_block(false))).collect() };
    let mut tables = FxHashMap::default();
    let mut own_table = |func: &mut Function, table| {
        *tables.entry(table).or_insert_with(|| func.tables.push(func.tables[table].clone()))
    };
    for &block in blocks {
        let mut data = func.blocks[block].clone();
        data.params.iter_mut().for_each(|param| *param = names.fresh(func, *param));
        for inst in &mut data.insts {
            *inst = names.copy(func, inst);
            inst.link = match inst.link {
                Link::Table(table) => Link::Table(own_table(func, table)),
                Link::Block(handler) => Link::Block(cloned.block(handler)),
                link => link,
            };
            // The clone and its original may come to run one after the other.
            inst.access.group = None;
        }
        data.map_exit_uses(|reg| names.get(reg));
        data.edges.iter_mut().for_each(|edge| edge.target = cloned.block(edge.target));
        if let Exit::Switch(_, table) = &mut data.exit {
            *table = own_table(func, *table);
        }
        func.blocks[cloned.block(block)] = data;
    }
    cloned
}

/// Closes each of `regions`, which do not overlap. Every edge out of one then leads to a block of its
/// own, with the region's values as parameters. Leaves the blocks to be sorted.
pub(crate) fn close_regions<'a>(func: &mut Function, regions: impl Iterator<Item = &'a [Block]>) {
    let regions: Vec<&[Block]> = regions.collect();
    let mut region_of = SecondaryMap::<Block, Option<usize>>::new();
    for (index, blocks) in regions.iter().enumerate() {
        blocks.iter().for_each(|&block| region_of[block] = Some(index));
    }
    let mut closer = Closer {
        exits: Vec::new(),
        joins: FxHashMap::default(),
        values: FxHashMap::default(),
        unfilled: Vec::new(),
        shape: None,
    };
    for (index, blocks) in regions.iter().enumerate() {
        let mut exits = Vec::new();
        for &block in *blocks {
            for edge in 0..func.blocks[block].edges.len() {
                if region_of[func.blocks[block].edges[edge].target] != Some(index) {
                    assert!(
                        func.blocks[block].exit != Exit::Invoke,
                        "a call's edges take no arguments"
                    );
                    exits.push(Way { from: block, edge, to: func.split_edge(block, edge) });
                }
            }
        }
        closer.exits.push(exits);
    }
    if closer.exits.iter().any(|exits| exits.len() > 1) {
        func.sort_blocks();
        let cfg = Cfg::of(func);
        let dominators = Dominators::of(func, &cfg);
        let frontiers = dominators.frontiers(func, &cfg);
        closer.shape = Some(Shape { cfg, dominators, frontiers });
    }

    let defs = Defs::new(func);
    let mut escaping: Vec<(Block, usize, Reg)> = Vec::new();
    for &block in &func.order {
        func.each_block_use(block, |reg| {
            let region = defs.block(reg).and_then(|home| region_of[home]);
            let region = region.filter(|_| region != region_of[block]);
            escaping.extend(region.map(|region| (block, region, reg)));
        });
    }
    // A pair that escapes takes its halves along. Otherwise each goes alone.
    let pairs: FxHashSet<Reg> =
        escaping.iter().map(|entry| entry.2).filter(|reg| reg.is_pair()).collect();
    for uses in escaping.chunk_by(|a, b| a.0 == b.0) {
        let mut names = Renaming::default();
        for &(block, region, reg) in uses {
            let whole =
                Some(func.owner(reg.unit())).filter(|whole| pairs.contains(whole)).unwrap_or(reg);
            names.set(whole, closer.value_in(func, region, whole, block));
        }
        func.map_block_uses(uses[0].0, |reg| names.get(reg));
    }
    closer.pass_arguments(func);
}

/// An edge out of a region, and the block that has been put on it.
#[derive(Clone, Copy)]
struct Way {
    from: Block,
    edge: usize,
    to: Block,
}

struct Shape {
    cfg: Rc<Cfg>,
    dominators: Rc<Dominators>,
    frontiers: SecondaryMap<Block, Vec<Block>>,
}

struct Closer {
    /// For each region.
    exits: Vec<Vec<Way>>,
    /// For a region with several exits: the blocks that get its values as parameters. An exit has its
    /// way in; the others are where paths from different exits meet.
    joins: FxHashMap<usize, FxHashMap<Block, Option<Way>>>,
    /// What stands for a value at the start of a block.
    values: FxHashMap<(Reg, Block), Reg>,
    /// The parameters that have no arguments yet, in the order of their making.
    unfilled: Vec<(usize, Reg, Block, Option<Way>)>,
    /// Needed only if a region has several exits.
    shape: Option<Shape>,
}

impl Closer {
    /// The nearest dominator of `block` that gets the region's values as parameters.
    fn source(&mut self, region: usize, block: Block) -> (Block, Option<Way>) {
        let exits = &self.exits[region];
        let (Some(shape), [_, _, ..]) = (&self.shape, &exits[..]) else {
            return (exits[0].to, Some(exits[0]));
        };
        let joins = self.joins.entry(region).or_insert_with(|| {
            let mut joins: FxHashMap<_, _> = exits.iter().map(|&way| (way.to, Some(way))).collect();
            let mut work: Vec<Block> = exits.iter().map(|way| way.to).collect();
            while let Some(block) = work.pop() {
                let frontier = shape.frontiers[block].iter();
                work.extend(frontier.filter(|&&join| joins.insert(join, None).is_none()));
            }
            joins
        });
        let mut above = core::iter::successors(Some(block), |&below| {
            Some(shape.dominators.parent(below)).filter(|&parent| parent != below)
        });
        let found = above.find_map(|block| Some((block, *joins.get(&block)?)));
        found.expect("every path from a value to its use leaves the region")
    }

    fn value_in(&mut self, func: &mut Function, region: usize, value: Reg, block: Block) -> Reg {
        let (source, way) = self.source(region, block);
        *self.values.entry((value, source)).or_insert_with(|| {
            self.unfilled.push((region, value, source, way));
            let param = func.new_reg(value.class());
            func.blocks[source].params.push(param);
            param
        })
    }

    fn pass_arguments(&mut self, func: &mut Function) {
        let mut done = 0;
        while let Some(&(region, value, block, way)) = self.unfilled.get(done) {
            done += 1;
            if let Some(Way { from, edge, .. }) = way {
                func.blocks[from].edges[edge].args.push(value);
                continue;
            }
            let preds =
                self.shape.as_ref().map_or(Vec::new(), |shape| shape.cfg.preds(block).to_vec());
            for pred in preds {
                let arg = self.value_in(func, region, value, pred.block);
                func.blocks[pred.block].edges[pred.edge].args.push(arg);
            }
        }
    }
}
