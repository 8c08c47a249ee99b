//! Moves a loop's test from its top to its bottom.
//!
//! ```text
//! top: if !c goto out; body; goto top    =>    if !c goto out; top: body; if c goto top
//! ```
//!
//! The header is copied in front of the loop, and the original joins the latch. Both ways out of the
//! header get parameters for its values, so each use of one must lie behind just one of them.
//! Linear, since a header is copied only if it is short.

use crate::analysis::{Cfg, Defs, Dominators, Loops};
use crate::edit::{Renaming, canonical_loops};
use crate::mir::{Block, Edge, Env, Exit, Function, Link, Regs};
use crate::target::Reg;
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;

const MAX_HEADER: usize = 12;

pub(crate) fn run(func: &mut Function, env: &mut Env) -> bool {
    let (_, loops) = Loops::find(func);
    let limit = if env.target.may_grow() { MAX_HEADER } else { 1 };
    if !(0..loops.all.len()).any(|index| is_top_tested(func, &loops, index, limit)) {
        return false;
    }
    let (_, loops) = canonical_loops(func);
    let chosen = (0..loops.all.len()).filter(|&index| is_top_tested(func, &loops, index, limit));
    let chosen: Vec<(Block, Block)> = chosen
        .filter_map(|index| Some((loops.all[index].header, loops.all[index].preheader?)))
        .collect();
    // For each header to rotate, the blocks on its two edges.
    let mut ways = SecondaryMap::<Block, Option<[Block; 2]>>::new();
    for &(header, _) in &chosen {
        ways[header] = Some([0, 1].map(|edge| func.split_edge(header, edge)));
    }
    func.sort_blocks();
    let cfg = Cfg::of(func);
    let (dominators, defs) = (Dominators::of(func, &cfg), Defs::new(func));
    let way_to = |ways: [Block; 2], user: Block| {
        ways.into_iter().position(|way| dominators.dominates(way, user))
    };
    for &block in &func.order {
        func.each_block_use(block, |reg: Reg| {
            if let Some(home) = defs.block(reg).filter(|&home| home != block) {
                ways[home].take_if(|&mut ways| way_to(ways, block).is_none());
            }
        });
    }

    let mut renamings = [Renaming::default(), Renaming::default()];
    for &(header, _) in &chosen {
        let values = values_of(func, header);
        for (edge, way) in ways[header].into_iter().flatten().enumerate() {
            func.blocks[way].params =
                values.iter().map(|&value| renamings[edge].fresh(func, value)).collect();
            func.blocks[header].edges[edge].args = values.clone();
        }
    }
    for position in 0..func.order.len() {
        let block = func.order[position];
        func.map_block_uses(block, |reg| {
            let way = defs
                .block(reg)
                .filter(|&home| home != block)
                .and_then(|home| way_to(ways[home]?, block));
            way.map_or(reg, |way| renamings[way].get(reg))
        });
    }
    for (header, preheader) in chosen.into_iter().filter(|&(header, _)| ways[header].is_some()) {
        copy_into(func, header, preheader);
    }
    func.sort_blocks();
    true
}

fn is_top_tested(func: &Function, loops: &Loops, index: usize, limit: usize) -> bool {
    let this = &loops.all[index];
    let leaves =
        |block: Block| func.blocks[block].successors().any(|next| !loops.contains(index, next));
    let header = &func.blocks[this.header];
    matches!(header.exit, Exit::Branch(_))
        && leaves(this.header)
        && !header.cold
        && header.insts.len() <= limit
        && header.insts.iter().all(|inst| !matches!(inst.link, Link::Call(_)))
        && this.latches.iter().all(|latch| !leaves(latch.block))
}

fn values_of(func: &Function, block: Block) -> Regs {
    let data = &func.blocks[block];
    data.params
        .iter()
        .chain(data.insts.iter().flat_map(|inst| inst.defs()))
        .copied()
        .filter(|reg| reg.is_virtual())
        .collect()
}

/// Makes `preheader` do what `header` would do the first time.
fn copy_into(func: &mut Function, header: Block, preheader: Block) {
    let mut copy = func.blocks[header].clone();
    let mut renaming = Renaming::default();
    let Edge { args, .. } = func.blocks[preheader].edges[0].clone();
    copy.params.iter().zip(args).for_each(|(&param, arg)| renaming.set(param, arg));
    for inst in &copy.insts {
        let inst = renaming.copy(func, inst);
        func.blocks[preheader].insts.push(inst);
    }
    copy.map_exit_uses(|reg| renaming.get(reg));
    let data = &mut func.blocks[preheader];
    (data.exit, data.edges, data.exit_loc) = (copy.exit, copy.edges, copy.exit_loc);
}
