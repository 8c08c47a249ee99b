//! The allocation checker, which sees how pairs and words overlap, as regalloc2's own cannot.
//!
//! It runs the allocated code symbolically. A *location* is one 32-bit unit: a register, half of
//! a pair, a predicate or a spilled word. Each holds a set of *names*, which are the units of the
//! function before allocation. A definition gives its location one name, a move copies a set, an
//! edge gives each parameter's name to the locations that hold its argument, and where paths
//! meet, the names on all of them survive. Every read must find its name in its location.
//!
//! The result of a copy is named after its source, so the allocator is free to coalesce them.
//! A physical register that the function names is its own name, until the allocator writes it.

mod state;
#[cfg(test)]
mod tests;

use super::{Place, Verdict, require};
use crate::mir::{Area, Block, Exit, Function, Inst};
use crate::target::{AddressMode, Kind, Op, Reg, RegSet, VECTOR_BYTES};
use alloc::collections::BTreeSet;
use alloc::vec::Vec;
use core::iter::zip;
use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use smallvec::SmallVec;
use state::{Location, State};

/// Checks that `after` computes what `before`, in SSA form, does. They have the same blocks and
/// edges. `inserted` marks the allocator's moves in `after`, by block index and position.
pub(crate) fn allocation(before: &Function, after: &Function, inserted: &[Vec<bool>]) -> Verdict {
    let blocks = super::reachable(before);
    let checker = Checker { before, after, inserted, names: names(before, &blocks) };
    let mut rank = SecondaryMap::new();
    blocks.iter().enumerate().for_each(|(n, &block)| rank[block] = n);
    let mut states: SecondaryMap<Block, Option<State>> = SecondaryMap::new();
    states[before.entry()] = Some(State::at_entry());
    // States only ever lose names, so a read that fails on the way would fail in the end.
    let (mut pending, mut last) = (BTreeSet::from([0]), 0);
    // In sweeps, or each loop's back edge would send all that follows the loop round again.
    while let Some(&next) = pending.range(last..).next().or(pending.first()) {
        pending.remove(&next);
        last = next;
        let block = blocks[next];
        let mut state = states[block].clone().expect("a pending block has a state");
        checker.block(block, &mut state)?;
        for (index, edge) in before.blocks[block].edges.iter().enumerate() {
            let arriving = checker.across_edge(block, index, &state);
            let changed = match &mut states[edge.target] {
                Some(known) => known.intersect(&arriving),
                unknown => unknown.replace(arriving).is_none(),
            };
            if changed {
                pending.insert(rank[edge.target]);
            }
        }
    }
    Ok(())
}

/// The destination and source of each unit that `inst` copies, if that is all it does.
fn copies(inst: &Inst) -> SmallVec<[(Reg, Reg); 2]> {
    match *inst.uses() {
        [from] if inst.is(Op::Copy) || inst.is(Op::HvxCopy) => {
            [(inst.def(), from)].into_iter().collect()
        }
        [a, b] if (inst.is(Op::POr) || inst.is(Op::HvxQOr)) && a == b => {
            [(inst.def(), a)].into_iter().collect()
        }
        [high, low] if inst.is(Op::Combine) || inst.is(Op::HvxCombine) => {
            zip(inst.def().parts(), [low, high]).collect()
        }
        _ => SmallVec::new(),
    }
}

/// For each unit, the unit whose name it goes by.
fn names(func: &Function, blocks: &[Block]) -> Vec<usize> {
    let mut names: Vec<usize> = (0..func.units()).collect();
    for (to, from) in blocks.iter().flat_map(|&block| &func.blocks[block].insts).flat_map(copies) {
        if to.is_virtual() && from.is_virtual() {
            names[to.unit()] = names[from.unit()];
        }
    }
    names
}

struct Checker<'a> {
    before: &'a Function,
    after: &'a Function,
    inserted: &'a [Vec<bool>],
    names: Vec<usize>,
}

impl Checker<'_> {
    fn block(&self, block: Block, state: &mut State) -> Verdict {
        let (old, new) = (&self.before.blocks[block], &self.after.blocks[block]);
        let mut originals = old.insts.iter();
        for (n, inst) in new.insts.iter().enumerate() {
            let verdict = match self.inserted[block.index()].get(n) {
                Some(true) => allocator_move(inst, state),
                _ => match originals.next() {
                    Some(original) => self.inst(original, inst, state),
                    None => Err("it is no instruction of the function".into()),
                },
            };
            verdict.map_err(|why| Place::Inst(block, n).blame(self.after, &why))?;
        }
        let mut exit = || {
            require!(originals.next().is_none(), "an instruction is missing");
            let same_exit = match (old.exit, new.exit) {
                (Exit::Branch(_), Exit::Branch(_)) => true,
                (Exit::Switch(_, a), Exit::Switch(_, b)) => a == b,
                (a, b) => a == b,
            };
            require!(same_exit && old.successors().eq(new.successors()), "the exit has changed");
            let ends_in_move = self.inserted[block.index()].last() == Some(&true);
            require!(!(old.exit == Exit::Invoke && ends_in_move), "a move follows the call");
            let operand = old.exit_operand().zip(new.exit_operand());
            operand.map_or(Ok(()), |(value, place)| self.read(value, place, state))
        };
        exit().map_err(|why| Place::Exit(block).blame(self.after, &why))
    }

    fn across_edge(&self, block: Block, index: usize, state: &State) -> State {
        let data = &self.before.blocks[block];
        let edge = &data.edges[index];
        let pairs = zip(&self.before.blocks[edge.target].params, &edge.args);
        let units = pairs.flat_map(|(param, arg)| zip(param.units(), arg.units()));
        let mut state = state.renamed(units.map(|(param, arg)| (param, self.names[arg])));
        if data.exit == Exit::Invoke && index > 0 {
            // An exception brings nothing in registers but its payloads.
            let lost = RegSet::words(2, 29) | RegSet::PREDICATES | RegSet::HVX;
            lost.iter().for_each(|reg| state.clobber(reg.unit()));
        }
        state
    }

    fn read(&self, value: Reg, place: Reg, state: &State) -> Verdict {
        assignable(value, place)?;
        for (value, place) in zip(value.parts(), place.parts()) {
            let holds = state.holds(Location::Register(place.unit()), self.names[value.unit()]);
            require!(holds, "{place} does not hold {value}");
        }
        Ok(())
    }

    fn inst(&self, old: &Inst, new: &Inst, state: &mut State) -> Verdict {
        let essence = |inst: &Inst| (inst.op, inst.imms, inst.link, inst.guard.map(|g| g.negated));
        require!(essence(old) == essence(new), "it should be a `{}`", old.row().name);

        // A copy that only renames is a move like the allocator's: its readers will judge it.
        let moves: SmallVec<[_; 2]> = zip(copies(old), copies(new))
            .filter(|((to, from), _)| to.is_virtual() && from.is_virtual())
            .map(|(_, (to, from))| (Location::Register(to.unit()), Location::Register(from.unit())))
            .collect();
        if !moves.is_empty() && moves.len() == old.def().units().len() {
            zip(old.regs, new.regs)
                .take(old.row().regs.len())
                .try_for_each(|(a, b)| assignable(a, b))?;
            state.copy(&moves);
            return Ok(());
        }

        let mut reads: SmallVec<[(Reg, Reg); 8]> =
            zip(old.uses(), new.uses()).map(|(&value, &place)| (value, place)).collect();
        reads.extend(old.guard.zip(new.guard).map(|(value, place)| (value.pred, place.pred)));
        if old.otherwise.is_some() {
            reads.push((old.otherwise, new.def()));
        }
        let mut writes: SmallVec<[(Reg, Reg); 4]> =
            zip(old.defs(), new.defs()).map(|(&value, &place)| (value, place)).collect();
        let mut clobbers = old.row().writes;
        if let Some(call) = self.before.call_of(old) {
            reads.extend(call.args.iter().map(|arg| (arg.value, arg.place)));
            writes.extend(call.results.iter().map(|result| (result.value, result.place)));
            clobbers |= call.clobbers;
        }

        reads.iter().try_for_each(|&(value, place)| self.read(value, place, state))?;
        for (field, reg) in zip(old.row().regs, new.regs) {
            let is_tied = field.tied.is_none_or(|def| new.regs[usize::from(def)] == reg);
            require!(is_tied, "{reg} should be the register of the result");
        }
        clobbers.iter().for_each(|reg| state.clobber(reg.unit()));
        let early = reads.iter().filter(|_| old.row().early_defs);
        let mut taken: RegSet = early.map(|&(_, place)| place).collect();
        for (value, place) in writes {
            assignable(value, place)?;
            require!(!taken.touches(place), "the result {place} overlaps another operand");
            taken.insert(place);
            for (name, unit) in zip(value.units(), place.units()) {
                state.define(unit, self.names[name]);
            }
        }
        Ok(())
    }
}

/// Whether the operand `value` may have become `place`.
fn assignable(value: Reg, place: Reg) -> Verdict {
    let is_right = match value.is_virtual() {
        true => place.class() == value.class() && is_allocatable(place),
        false => place == value,
    };
    require!(is_right, "{value} cannot be in {place}");
    Ok(())
}

fn is_allocatable(reg: Reg) -> bool {
    let exists = reg.is_some() && !reg.is_virtual() && reg.unit().is_multiple_of(reg.units().len());
    exists && !RegSet::of(&[Reg::SP, Reg::FP]).touches(reg)
}

fn allocator_move(inst: &Inst, state: &mut State) -> Verdict {
    let is_spill = inst.access.area == Area::Spill
        && inst.op.mode() == Some(AddressMode::Offset)
        && inst.is_plain()
        && inst.row().bytes >= 4
        && inst.uses()[0] == Reg::SP;
    let words = |reg: Reg| reg.units().map(Location::Register);
    let slots = (inst.imms[0]..).step_by(4).map(Location::Spill);
    let moves: SmallVec<[_; 2]> = match inst.kind() {
        Kind::System if matches!(inst.op, Op::HvxFill | Op::HvxFillQ) => {
            zip(words(inst.def()), slots).collect()
        }
        Kind::System if matches!(inst.op, Op::HvxSpill | Op::HvxSpillQ) => {
            zip(slots, words(inst.uses()[0])).collect()
        }
        Kind::Load if is_spill => zip(words(inst.def()), slots).collect(),
        Kind::Store if is_spill => zip(slots, words(inst.uses()[1])).collect(),
        _ if inst.is(Op::ToPred) || inst.is(Op::FromPred) => {
            zip(words(inst.def()), words(inst.uses()[0])).collect()
        }
        _ => copies(inst).into_iter().flat_map(|(to, from)| zip(words(to), words(from))).collect(),
    };
    require!(!moves.is_empty(), "it is no move");
    require!(!is_spill || inst.imms[0] % i32::from(inst.row().bytes) == 0, "it is misaligned");
    let fits = zip(inst.row().regs, inst.regs).all(|(field, reg)| reg.class() == field.class);
    require!(fits && inst.defs().iter().all(|&def| is_allocatable(def)), "it has a wrong register");
    state.copy(&moves);
    // What a vector's spill becomes may use the scratch registers.
    if inst.kind() == Kind::System {
        require!(inst.imms[0] % VECTOR_BYTES == 0, "it is misaligned");
        state.clobber(Reg::SCRATCH.unit());
    }
    if matches!(inst.op, Op::HvxSpillQ | Op::HvxFillQ) {
        state.clobber(Reg::SCRATCH_VECTOR.unit());
    }
    Ok(())
}
