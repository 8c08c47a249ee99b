//! Runs the allocated code, an instruction at a time and only as far as it is asked to.

use super::atomics;
use super::effects::{Action, Effect};
use super::semantics::{Operation, condition, loop_registers, repeats};
use super::state::{Position, Registers, State};
use super::terms::{Terms, Value, Values};
use crate::check::reachable;
use crate::mir::{Area, Block, Exit, Function, Group, Inst};
use crate::target::{Kind, Op, Reg};
use alloc::collections::BTreeMap;
use core::iter::zip;
use cranelift_codegen::FxHashMap;
use cranelift_codegen::entity::{EntityRef, SecondaryMap};

/// The most blocks between a branch that has no effect and the block where its arms meet.
const MAX_IDLE_BLOCKS: usize = 64;
/// The most branches in a row that the packets may have done without.
const MAX_SKIPPED_BRANCHES: usize = 256;

/// What before cannot pass on its own.
#[derive(Clone, Copy)]
pub(super) enum Stop {
    /// It takes edge 0 if this holds.
    Branch(Value),
    /// A jump through a table, to this address.
    Switch(Value),
    /// A call, `return` or `tail_call`.
    Call(Inst),
    /// A trap, an endless loop, or more effects than the packets can have put off.
    Stuck,
}

pub(super) struct Before {
    pub func: Function,
    /// How many blocks it had as it was given.
    given_blocks: usize,
    /// Each block's place in reverse post-order.
    pub rank: SecondaryMap<Block, u32>,
    ways_in: SecondaryMap<Block, u32>,
    /// The index of the last instruction of each group.
    group_ends: FxHashMap<(Block, Group), usize>,
    /// Counts the runs through groups, since a promise holds only within one.
    runs: u32,
}

impl Before {
    pub fn new(mut func: Function) -> Before {
        let given_blocks = func.blocks.len();
        atomics::spell_out(&mut func);
        let (mut rank, mut ways_in) = (SecondaryMap::new(), SecondaryMap::<Block, u32>::new());
        let mut group_ends = FxHashMap::default();
        for (position, block) in (0..).zip(reachable(&func)) {
            rank[block] = position;
            func.blocks[block].successors().for_each(|next| ways_in[next] += 1);
            for (index, inst) in func.blocks[block].insts.iter_mut().enumerate() {
                *inst = named_transfer(inst).unwrap_or(*inst);
                group_ends.extend(inst.access.group.map(|group| ((block, group), index)));
            }
        }
        Before { func, given_blocks, rank, ways_in, group_ends, runs: 0 }
    }

    /// Whether this is a block of its own, and not one that a pass has made since.
    pub fn has(&self, block: Block) -> bool {
        block.index() < self.given_blocks
    }

    pub fn is_join(&self, block: Block) -> bool {
        self.ways_in[block] > 1
    }

    /// Runs until `is_far_enough`, which it asks after each step. Where it stops at a branch and
    /// `skips` says so, it goes on if the packets could do without that branch.
    pub fn run(
        &mut self,
        state: &mut State,
        terms: &mut Terms,
        mut is_far_enough: impl FnMut(&Before, &State) -> bool,
        mut skips: impl FnMut(Value, &mut Terms) -> bool,
    ) -> Result<(), Stop> {
        let (mut jumps, mut skipped) = (0, 0);
        while jumps <= self.func.blocks.len() && !state.effects.is_full() {
            match self.step(state, terms) {
                Err(Stop::Branch(test)) if skipped < MAX_SKIPPED_BRANCHES && skips(test, terms) => {
                    self.skip_branch(state, terms, test).ok_or(Stop::Branch(test))?;
                    skipped += 1;
                }
                other => other?,
            }
            if is_far_enough(self, state) {
                return Ok(());
            }
            jumps += usize::from(state.position.index == 0);
        }
        Err(Stop::Stuck)
    }

    /// Runs to the next stop that is not skipped.
    pub fn run_to_stop(
        &mut self,
        state: &mut State,
        terms: &mut Terms,
        skips: impl FnMut(Value, &mut Terms) -> bool,
    ) -> Stop {
        self.run(state, terms, |_, _| false, skips).err().unwrap_or(Stop::Stuck)
    }

    fn step(&mut self, state: &mut State, terms: &mut Terms) -> Result<(), Stop> {
        let Position { block, index } = state.position;
        let data = &self.func.blocks[block];
        if index == data.insts.len() {
            return match data.exit {
                Exit::Jump | Exit::Invoke => {
                    self.take_edge(state, 0);
                    Ok(())
                }
                Exit::Branch(pred) => Err(Stop::Branch(state.before[pred])),
                Exit::EndLoop(hardware) => {
                    let [_, count] = loop_registers(hardware.level);
                    Err(Stop::Branch(repeats(state.before[count], terms)))
                }
                Exit::Switch(address, _) => Err(Stop::Switch(state.before[address])),
                Exit::None | Exit::Repeat(_) => Err(Stop::Stuck),
            };
        }
        // A group runs as a whole, so that its loads are known before its stores are made.
        self.runs += 1;
        let mut last = index;
        while state.position.index <= last {
            let inst = &data.insts[state.position.index];
            match inst.op {
                Op::SequencePoint if state.effects.first_due().is_some() => {
                    return Err(Stop::Stuck);
                }
                Op::SequencePoint | Op::Entry => {}
                _ if self.func.call_of(inst).is_some() => return Err(Stop::Call(*inst)),
                _ => execute(inst, self.runs, state, terms),
            }
            if let Some(group) = inst.access.group.filter(|_| inst.kind().is_store()) {
                last = last.max(self.group_ends[&(block, group)]);
            }
            state.position.index += 1;
            state.idle_joins = 0;
        }
        Ok(())
    }

    /// Leaves the current block.
    pub fn take_edge(&self, state: &mut State, edge: usize) {
        let data = &self.func.blocks[state.position.block];
        if let (Exit::EndLoop(hardware), 0) = (data.exit, edge) {
            let [_, count] = loop_registers(hardware.level);
            state.before[count] = state.before[count].plus(-1);
        }
        state.position = Position { block: data.edges[edge].target, index: 0 };
        state.idle_joins = 0;
    }

    fn past_empty_blocks(&self, block: Block) -> Block {
        let onward = |&block: &Block| {
            let data = &self.func.blocks[block];
            (data.insts.is_empty() && data.exit == Exit::Jump).then(|| data.edges[0].target)
        };
        core::iter::successors(Some(block), onward).take(MAX_IDLE_BLOCKS).last().unwrap_or(block)
    }

    /// Passes the branch at which it has stopped, if its way is known or its arms do nothing.
    fn skip_branch(&self, state: &mut State, terms: &mut Terms, test: Value) -> Option<()> {
        if let Some(holds) = terms.truth(test) {
            self.take_edge(state, usize::from(!holds));
            return Some(());
        }
        let (mut block, mut registers) = (state.position.block, state.before.clone());
        let mut open = BTreeMap::<(u32, Block), Registers>::new();
        // In reverse post-order from here, so that a way back waits for all the others.
        let first_rank = self.rank[block] + 1;
        let place = |block| {
            let block = self.past_empty_blocks(block);
            (self.rank[block].wrapping_sub(first_rank), block)
        };
        for _ in 0..MAX_IDLE_BLOCKS {
            let data = &self.func.blocks[block];
            matches!(data.exit, Exit::Jump | Exit::Branch(_)).then_some(())?;
            for next in data.successors() {
                let known = open.entry(place(next)).or_insert(registers.clone());
                // What depends on the way taken had better be dead.
                let differing = zip(&mut known.0, &registers.0).filter(|(a, b)| **a != **b);
                differing.for_each(|(value, _)| *value = terms.unknown());
            }

            // In an irreducible loop, a block may rank after the one that it leads to.
            let leads_to_another = |&(_, block): &(u32, Block)| {
                let data = &self.func.blocks[block];
                data.exit == Exit::Jump && open.contains_key(&place(data.edges[0].target))
            };
            let next = open.keys().copied().find(leads_to_another);
            ((_, block), registers) = match next {
                Some(next) => open.remove_entry(&next)?,
                None => open.pop_first()?,
            };
            if open.is_empty() {
                (state.position, state.before) = (Position { block, index: 0 }, registers);
                state.idle_joins = 0;
                return Some(());
            }
            let insts = &self.func.blocks[block].insts;
            insts.iter().try_for_each(|inst| execute_idly(inst, &mut registers, state, terms))?;
        }
        None
    }
}

/// A pseudo-instruction for a register that SSA form could not name, as the transfer that it is.
fn named_transfer(inst: &Inst) -> Option<Inst> {
    match inst.op {
        Op::GetPinned => Some(Inst::copy(inst.def(), Reg::PINNED)),
        Op::SetPinned => Some(Inst::copy(Reg::PINNED, inst.uses()[0])),
        Op::GetLink => Some(Inst::copy(inst.def(), Reg::LR)),
        _ => None,
    }
}

fn operation<'a>(inst: &'a Inst, registers: &Registers, terms: &mut Terms) -> Operation<'a> {
    let guard = condition(inst.guard, registers, terms);
    Operation { inst, operands: registers.words(inst.uses()), guard: terms.decided(guard) }
}

fn write(operation: &Operation, loaded: &[Value], registers: &mut Registers, terms: &mut Terms) {
    for (word, value) in operation.results(loaded, terms) {
        let old = if operation.keeps(word) { registers[word] } else { Value::JUNK };
        registers[word] = terms.choose(operation.guard, value, old);
    }
}

fn execute(inst: &Inst, run: u32, state: &mut State, terms: &mut Terms) {
    let operation = operation(inst, &state.before, terms);
    let group = inst.access.group.map(|group| (group, run));
    let mut loaded = Values::new();
    for effect in operation.effects(terms) {
        loaded.push(if effect.guard == Value::NEVER {
            Value::JUNK
        } else if effect.access.area == Area::Spill {
            let word = &mut state.spills.at(effect.address.offset, terms).before;
            if effect.action == Action::Store {
                *word = terms.choose(effect.guard, effect.value, *word);
            }
            *word
        } else {
            state.effects.owe(Effect { group, ..effect }, terms)
        });
    }
    write(&operation, &loaded, &mut state.before, terms);
}

/// Runs `inst` on `registers`, if it changes nothing else.
fn execute_idly(
    inst: &Inst,
    registers: &mut Registers,
    state: &mut State,
    terms: &mut Terms,
) -> Option<()> {
    (inst.kind().is_pure() || inst.access.area == Area::Spill).then_some(())?;
    let operation = operation(inst, registers, terms);
    let mut loaded = Values::new();
    for effect in operation.effects(terms) {
        let word = state.spills.at(effect.address.offset, terms).before;
        (inst.kind() == Kind::Load || effect.value == word).then_some(())?;
        loaded.push(word);
    }
    write(&operation, &loaded, registers, terms);
    Some(())
}
