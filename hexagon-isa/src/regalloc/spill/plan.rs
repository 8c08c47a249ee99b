//! Chooses the variables to have in registers at each point.

use super::Facts;
use super::next_use::{NEVER, NextUses, nearness};
use crate::analysis::Variable;
use crate::mir::{Block, Function};
use crate::target::Reg;
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;
use smallvec::SmallVec;

/// A use that is no further than this is taken to be in the loop at hand.
const WITHIN_LOOP: f32 = 1000.0;
/// Against a reload: the cost of making one word of a constant again, and of a store with its reload.
const REMAKING: f32 = 0.3;
const WITH_STORE: f32 = 1.3;
/// A variable that is needed at once starts a join in a register unless it would have to be loaded
/// this often.
const MISSING_AT_JOIN: f32 = 0.6;
/// Added to each distance, since uses within a packet or so are equally near.
const LEAST_DISTANCE: f32 = 4.0;

/// A variable in a register.
#[derive(Clone, Copy)]
pub(super) struct Held {
    pub variable: Variable,
    /// Whether its slot lacks its value.
    pub is_dirty: bool,
    next: f32,
}

#[derive(Clone, Copy)]
pub(super) enum Move {
    Load(Variable),
    Store(Variable),
}

#[derive(Clone, Default)]
pub(super) struct BlockPlan {
    pub at_start: Vec<Held>,
    /// `None` until the block has been walked.
    pub at_end: Option<Vec<Held>>,
    /// Each with the index of the instruction that it comes before.
    pub moves: Vec<(usize, Move)>,
    /// Those that are live at its start and not in a register.
    pub in_memory: Vec<Variable>,
}

pub(super) fn find(set: &[Held], variable: Variable) -> Option<&Held> {
    set.iter().find(|held| held.variable == variable)
}

pub(super) struct Plan<'a> {
    func: &'a Function,
    facts: &'a Facts,
    next_uses: &'a NextUses,
    pub blocks: SecondaryMap<Block, BlockPlan>,
    /// For each variable: what bringing it back would cost, for each word that it frees.
    costs: Vec<f32>,
    /// At a join, for each variable: how often it arrives in a register, and whether ever dirty.
    arrivals: Vec<(f32, bool)>,
}

impl<'a> Plan<'a> {
    pub fn new(func: &'a Function, facts: &'a Facts, next_uses: &'a NextUses) -> Plan<'a> {
        let cost = |variable: Variable| match facts.variables.example(variable).is_some() {
            true => {
                let remade =
                    facts.constant(func, variable).map(|def| REMAKING * def.words() as f32);
                remade.unwrap_or(1.0) / facts.words(variable) as f32
            }
            false => 0.0,
        };
        Plan {
            func,
            facts,
            next_uses,
            blocks: SecondaryMap::with_capacity(func.blocks.len()),
            costs: (0..func.units()).map(cost).collect(),
            arrivals: vec![(0.0, false); func.units()],
        }
    }

    pub fn make(&mut self) {
        for &block in &self.facts.visits {
            let at_start = self.at_start(block);
            let live = &self.next_uses.of(block).at_start;
            let others =
                live.iter().map(|entry| entry.0).filter(|&it| find(&at_start, it).is_none());
            let in_memory = others.take(live.len() - at_start.len()).collect();
            let (mut set, mut moves) = (Vec::with_capacity(at_start.len() + 4), Vec::new());
            set.extend_from_slice(&at_start);
            self.walk(block, &mut set, &mut moves);
            self.blocks[block] = BlockPlan { at_start, at_end: Some(set), moves, in_memory };
        }
    }

    /// A variable starts a block in a register if loading it on the edges that lack it costs less
    /// than loading it at its use is likely to.
    fn at_start(&mut self, block: Block) -> Vec<Held> {
        let (func, facts) = (self.func, self.facts);
        let (live, preds) = (&self.next_uses.of(block).at_start, facts.cfg.preds(block));
        live.iter().for_each(|entry| self.arrivals[entry.0] = (0.0, false));
        let (mut total, mut entering) = (0.0, 0.0);
        for pred in preds {
            let frequency = facts.frequencies.edge(func, pred.block, pred.edge).max(1e-12);
            let is_backward = facts.cfg.position(pred.block) >= facts.cfg.position(block);
            // A back edge that is not known yet is hoped to bring everything.
            let Some(set) = &self.blocks[pred.block].at_end else {
                live.iter().for_each(|entry| {
                    self.arrivals[entry.0] = (self.arrivals[entry.0].0 + frequency, true)
                });
                total += frequency;
                continue;
            };
            let copies: SmallVec<[(Variable, Reg); 8]> =
                facts.copies(func, pred.block, pred.edge).collect();
            let kept = set.iter().filter(|held| copies.iter().all(|copy| copy.0 != held.variable));
            // To be anywhere else, a copy would have to be stored.
            let arriving = kept
                .map(|held| (held.variable, held.is_dirty))
                .chain(copies.iter().map(|copy| (copy.0, true)));
            for (variable, is_dirty) in arriving {
                let arrival = &mut self.arrivals[variable];
                *arrival = (arrival.0 + frequency, arrival.1 || is_dirty);
            }
            total += frequency;
            entering += if is_backward { 0.0 } else { frequency };
        }
        let is_header = facts.cfg.has_backward_edge(block);
        if is_header && entering == 0.0 {
            entering = total;
        }
        let chosen = live.iter().filter_map(|&(variable, next)| {
            let (arrives, is_dirty) = self.arrivals[variable];
            let missing = 1.0 - arrives / total;
            let mut allowed = (MISSING_AT_JOIN * nearness(next)).max(1e-4);
            if is_header && next < WITHIN_LOOP {
                allowed = allowed.max((1.1 * entering / total).min(0.5));
            }
            (missing < allowed).then_some(Held { variable, is_dirty, next })
        });
        let mut set = Vec::with_capacity(live.len());
        set.extend(chosen);
        if preds.len() > 1 || !func.blocks[block].params.is_empty() {
            self.trim(&mut set, facts.room.at_once, -1.0, |_| {});
        }
        set
    }

    /// Drops variables until `set` fits in `words`, but none that is needed at `position`.
    fn trim(&self, set: &mut Vec<Held>, words: usize, position: f32, mut drop: impl FnMut(Held)) {
        if 2 * set.len() <= words {
            return;
        }
        let mut count: usize = set.iter().map(|held| self.facts.words(held.variable)).sum();
        while count > words {
            let loss = |held: &Held| {
                let is_stored = held.is_dirty && self.costs[held.variable] >= 0.5;
                let cost = self.costs[held.variable] * if is_stored { WITH_STORE } else { 1.0 };
                cost / (held.next - position + LEAST_DISTANCE)
            };
            let free = (0..set.len()).filter(|&index| set[index].next > position);
            let Some(cheapest) = free.min_by(|&a, &b| loss(&set[a]).total_cmp(&loss(&set[b])))
            else {
                return;
            };
            count -= self.facts.words(set[cheapest].variable);
            drop(set.swap_remove(cheapest));
        }
    }

    fn walk(&self, block: Block, set: &mut Vec<Held>, moves: &mut Vec<(usize, Move)>) {
        let (func, variables, data) = (self.func, &self.facts.variables, &self.func.blocks[block]);
        let mut nexts = self.next_uses.of(block).after.iter().rev().copied();
        let mut named: SmallVec<[Variable; 8]> = SmallVec::new();
        let room = self.facts.room.at_once;
        for index in 0..=data.insts.len() {
            let (inst, position) = (data.insts.get(index), index as f32);
            let trim = |set: &mut Vec<Held>, words: usize, moves: &mut Vec<(usize, Move)>| {
                self.trim(set, words, position, |held| {
                    moves.extend(held.is_dirty.then_some((index, Move::Store(held.variable))));
                });
            };
            named.clear();
            let note = |reg| variables.each(reg, |variable, _| named.push(variable));
            match inst {
                Some(inst) => func.each_use(inst, note),
                None => data.exit_operand().into_iter().for_each(note),
            }
            let mut missing: SmallVec<[Variable; 4]> = SmallVec::new();
            for &variable in &named {
                if find(set, variable).is_none() {
                    set.push(Held { variable, is_dirty: false, next: position });
                    missing.push(variable);
                }
            }
            if !missing.is_empty() {
                trim(set, room, moves);
                moves.extend(missing.into_iter().map(|variable| (index, Move::Load(variable))));
            }
            for (&variable, next) in named.iter().zip(&mut nexts) {
                set.iter_mut()
                    .filter(|held| held.variable == variable)
                    .for_each(|held| held.next = next);
            }
            set.retain(|held| held.next != NEVER);

            let Some(inst) = inst else { break };
            named.clear();
            func.each_def(inst, |reg| variables.each(reg, |variable, _| named.push(variable)));
            let mut made: SmallVec<[Held; 2]> = named
                .iter()
                .zip(&mut nexts)
                .map(|(&variable, next)| Held { variable, is_dirty: true, next })
                .collect();
            made.dedup_by_key(|held| held.variable);
            let words: usize = made.iter().map(|held| self.facts.words(held.variable)).sum();
            let across = self.facts.room.across(func, inst).unwrap_or(room);
            trim(set, across.min(room.saturating_sub(words)), moves);
            set.extend(made.into_iter().filter(|held| held.next != NEVER));
        }
    }
}
