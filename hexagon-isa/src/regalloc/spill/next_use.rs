//! How far it is to each variable's next use, in instructions.
//!
//! Where paths part, the mean is taken of how *near* the use is, so a use that is close but unlikely
//! counts as far. Leaving a loop is a long way.

use super::Facts;
use crate::analysis::{Liveness, Variable};
use crate::mir::{Block, Function};
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;
use smallvec::SmallVec;

/// A use this far away is half as near as one at hand.
const HALF_WAY: f32 = 32.0;
const OUT_OF_LOOP: f32 = 10_000.0;
const FURTHEST: f32 = 1e7;
/// The distance for a variable that is not live.
pub(super) const NEVER: f32 = f32::INFINITY;

pub(super) fn nearness(distance: f32) -> f32 {
    HALF_WAY / (HALF_WAY + distance)
}

#[derive(Clone, Default)]
pub(super) struct BlockUses {
    /// The variables that are live at its start, parameters included, in ascending order.
    pub at_start: Vec<(Variable, f32)>,
    /// For each variable that is read or written in it, the last first: where its next use then is.
    pub after: Vec<f32>,
}

/// All distances are from the start of their block.
pub(super) struct NextUses(SecondaryMap<Block, BlockUses>);

impl NextUses {
    pub fn new(func: &Function, facts: &Facts, liveness: &Liveness) -> NextUses {
        let mut this = NextUses(SecondaryMap::with_capacity(func.blocks.len()));
        let (mut next, mut near) = (vec![NEVER; func.units()], vec![0.0; func.units()]);
        let mut live: Vec<Variable> = Vec::new();
        for &block in facts.visits.iter().rev() {
            live.extend(liveness.out(block).iter().filter_map(|&reg| facts.variables.of(reg)));
            live.iter().for_each(|&variable| near[variable] = 0.0);
            this.gather(func, facts, block, &mut near);
            let length = func.blocks[block].insts.len() as f32;
            for &variable in &live {
                next[variable] =
                    length + (HALF_WAY / near[variable].min(1.0) - HALF_WAY).min(FURTHEST);
            }
            this.scan(func, facts, block, &mut next, &mut live);
        }
        this
    }

    pub fn of(&self, block: Block) -> &BlockUses {
        &self.0[block]
    }

    /// Adds up how near each variable's use is, over the edges out of `block`.
    fn gather(&self, func: &Function, facts: &Facts, block: Block, near: &mut [f32]) {
        for (index, target) in func.blocks[block].successors().enumerate() {
            let chance = facts.frequencies.chance(func, block, index);
            let leaves = facts
                .loops
                .innermost(block)
                .is_some_and(|this| !facts.loops.contains(this, target));
            let way = if leaves { OUT_OF_LOOP } else { 0.0 };
            let at_start = &self.0[target].at_start;
            at_start.iter().for_each(|&(variable, distance)| {
                near[variable] += chance * nearness(way + distance)
            });
            for (to, from) in facts.copies(func, block, index) {
                if let Ok(found) = at_start.binary_search_by_key(&to, |entry| entry.0) {
                    near[to] = (near[to] - chance * nearness(way + at_start[found].1)).max(0.0);
                }
                facts.variables.each(from, |from, _| near[from] += chance * nearness(way));
            }
        }
    }

    /// Walks up `block` from `next` at its end, and leaves that and `live` empty.
    fn scan(
        &mut self,
        func: &Function,
        facts: &Facts,
        block: Block,
        next: &mut [f32],
        live: &mut Vec<Variable>,
    ) {
        let (data, BlockUses { at_start, after }) = (&func.blocks[block], &mut self.0[block]);
        after.clear();
        let mut named: SmallVec<[Variable; 8]> = SmallVec::new();
        for position in (0..=data.insts.len()).rev() {
            let inst = data.insts.get(position);
            for writes in [true, false] {
                named.clear();
                let mut note = |reg| facts.variables.each(reg, |variable, _| named.push(variable));
                match inst {
                    Some(inst) if writes => func.each_def(inst, note),
                    Some(inst) => func.each_use(inst, note),
                    None => data.exit_operand().filter(|_| !writes).into_iter().for_each(&mut note),
                }
                after.extend(named.iter().rev().map(|&variable| next[variable]));
                named.iter().for_each(|&variable| {
                    next[variable] = if writes { NEVER } else { position as f32 }
                });
                live.extend(named.iter().filter(|_| !writes));
            }
        }
        let taken = live
            .drain(..)
            .map(|variable| (variable, core::mem::replace(&mut next[variable], NEVER)));
        at_start.clear();
        at_start.reserve(taken.len());
        at_start.extend(taken.filter(|entry| entry.1 != NEVER));
        at_start.sort_unstable_by_key(|entry| entry.0);
    }
}
