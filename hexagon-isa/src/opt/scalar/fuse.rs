//! Joins an operation with the one that feeds it, where the table has a row for both.
//!
//! ```text
//! t = mpyi(a,b); d = add(c,t)    =>    d += mpyi(a,b), starting from c
//! ```
//!
//! The inner result must have no other use, nor may an input that the joined row overwrites. Two
//! instructions that run in any slot become one that needs slot 2 or 3, so they are joined only
//! while those slots are not the scarce ones in the block. Linear.

use crate::edit::{Rewriter, rewrite};
use crate::mir::{Function, Inst, demand_of};
use crate::target::{Demand, Op, Reg, Slots};
use cranelift_codegen::entity::SecondaryMap;
use smallvec::SmallVec;

/// In a block this short, the length of its chains matters and its slots do not.
const SHORT_BLOCK: usize = 8;

#[derive(Clone, Copy, Default)]
struct Load {
    demand: Demand,
    /// The block's longest chain; 0 for a loop, whose iterations may overlap.
    depth: usize,
}

impl Load {
    /// Whether the upper slots can take one more instruction in place of two others.
    fn has_room(&self) -> bool {
        let [upper, all] = [Slots::UPPER, Slots::ANY].map(|set| self.demand.confined_to(set));
        upper < self.depth + self.depth / 2
            || 2 * (upper + 1) <= all.saturating_sub(1).max(SHORT_BLOCK)
    }

    /// Whether its longest chain leaves slots empty.
    fn is_sparse(&self) -> bool {
        self.demand.mean_packets() * 1.5 < self.depth as f32
    }
}

/// Says whether there is time to copy a register while an instruction waits for its operands.
type CanCopy<'a> = &'a dyn Fn(Reg, &Inst) -> bool;

fn needs_upper_slot(inst: &Inst) -> bool {
    inst.row().slots.is_within(Slots::UPPER)
}

pub(crate) fn run(func: &mut Function) {
    let mut loads = SecondaryMap::<_, Load>::new();
    let mut depths = alloc::vec![(func.entry(), 0); func.units()];
    for &block in &func.order {
        let insts = &func.blocks[block].insts;
        let is_loop = func.blocks[block].successors().any(|next| next == block);
        let chains = insts.iter().filter(|_| !is_loop).map(|inst| {
            let inputs = inst.uses().iter().map(|reg| depths[reg.unit()]);
            let depth = inputs.filter(|input| input.0 == block).fold(0, |a, b| a.max(b.1)) + 1;
            inst.defs().iter().for_each(|def| depths[def.units()].fill((block, depth)));
            depth
        });
        loads[block] = Load { demand: demand_of(insts), depth: chains.max().unwrap_or(0) };
    }
    rewrite(func, |rewriter, outer| {
        let load = &mut loads[rewriter.block];
        let (block, is_sparse) = (rewriter.block, load.is_sparse());
        let depth =
            |reg: Reg| Some(depths[reg.unit()]).filter(|it| it.0 == block).map_or(0, |it| it.1);
        let can_copy = |input, inner: &Inst| is_sparse && depth(input) + 1 < depth(inner.def());
        let Some((inner, joined)) = best_join(rewriter, &outer, load.has_room(), &can_copy) else {
            return rewriter.keep(in_any_slot(outer));
        };
        load.demand.add(joined.row(), joined.words());
        load.demand.remove(outer.row(), outer.words());
        load.demand.remove(inner.row(), inner.words());
        rewriter.discard(inner.def());
        rewriter.keep(joined);
    });
}

/// Some shifts that have found nothing to join have a twin that runs in any slot.
fn in_any_slot(inst: Inst) -> Inst {
    let twice = [inst.regs[0], inst.regs[1], inst.regs[1]];
    match (inst.op, inst.imms[0]) {
        (Op::AslImm, 1) => inst.replaced(Op::Add, &twice, &[]),
        (Op::AslImm, 16) => inst.replaced(Op::Aslh, &twice[..2], &[]),
        (Op::AsrImm, 16) => inst.replaced(Op::Asrh, &twice[..2], &[]),
        (Op::RolImm, 16) => inst.replaced(Op::CombineLh, &twice, &[]),
        _ => inst,
    }
}

fn best_join(
    rewriter: &Rewriter,
    outer: &Inst,
    has_room: bool,
    can_copy: CanCopy,
) -> Option<(Inst, Inst)> {
    if outer.row().joined.is_empty() || !outer.is_plain() {
        return None;
    }
    let last = outer.uses().len() - 1;
    let operands = (0..=last).rev().filter(|&index| index == last || outer.row().commutes);
    let joins = operands.filter_map(|index| {
        let inner = rewriter
            .sole_def(outer.uses()[index])
            .filter(|inner| inner.is_plain() && inner.is_movable())?;
        let mut swapped = inner;
        swapped.regs.swap(1, 2);
        let ways = [inner].into_iter().chain(inner.row().commutes.then_some(swapped));
        let joins = ways.filter_map(|inner| join(rewriter, outer, index, &inner, can_copy));
        let joined = joins.min_by_key(|joined| !overwrites_freely(rewriter, joined))?;
        (has_room || needs_upper_slot(&inner)).then_some((inner, joined))
    });
    // The later of two candidates is likelier to be on the longest chain.
    joins.min_by_key(|(inner, _)| {
        (!needs_upper_slot(inner), rewriter.since_def(inner.def()).map(<[_]>::len))
    })
}

fn join(
    rewriter: &Rewriter,
    outer: &Inst,
    operand: usize,
    inner: &Inst,
    can_copy: CanCopy,
) -> Option<Inst> {
    let others =
        outer.uses().iter().enumerate().filter(|&(index, _)| index != operand).map(|(_, reg)| reg);
    let regs: SmallVec<[Reg; 5]> =
        outer.defs().iter().chain(others).chain(inner.uses()).copied().collect();
    let imms = [outer, inner].into_iter().flat_map(|inst| &inst.imms[..inst.row().imms.len()]);
    let imms: SmallVec<[i32; 2]> = imms.copied().collect();
    let rows =
        outer.row().joined.iter().filter(|(op, both)| *op == inner.op && both.row().accepts(&imms));
    let usable = rows.map(|&(_, both)| outer.replaced(both, &regs, &imms)).filter(|joined| {
        joined.words() < outer.words() + inner.words()
            && (overwrites_freely(rewriter, joined)
                || joined.ties().all(|(_, input)| {
                    input.is_virtual() && !input.is_pair() && can_copy(input, inner)
                }))
    });
    usable.min_by_key(|joined| {
        (!overwrites_freely(rewriter, joined), joined.words(), joined.ties().count())
    })
}

/// Whether nothing else reads the input that `joined` overwrites, if there is one.
fn overwrites_freely(rewriter: &Rewriter, joined: &Inst) -> bool {
    joined.ties().all(|(_, input)| {
        let reads = joined.uses().iter().filter(|&&reg| reg == input).count();
        rewriter.is_own(input) && rewriter.use_count(input) as usize == reads
    })
}
