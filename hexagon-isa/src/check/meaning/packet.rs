//! Runs the instructions of one packet, once it is known which of its branches is taken.
//!
//! They all read the registers and memory as they were, unless they say `.new`.

use super::Checker;
use super::before::Before;
use super::code::Item;
use super::effects::{Action, Effect};
use super::frame::RECORD;
use super::semantics::{Operation, condition};
use super::state::{Registers, State};
use super::terms::{Value, Values};
use crate::check::{Verdict, require};
use crate::mir::{Access, Area, Guard, Inst};
use crate::target::{Op, Reg, RegSet};
use alloc::format;
use alloc::string::String;
use core::iter::zip;
use smallvec::SmallVec;

/// A packet that is partly run. The state has the new registers.
struct Running {
    old: Registers,
    written: RegSet,
    /// Those of them that a load has written, with no care for their old value.
    replaced: RegSet,
    /// Its effects, but for the prologue's own checks.
    effects: SmallVec<[Effect; 4]>,
}

impl Checker<'_> {
    /// What `reg` holds when the packet ends, if an instruction with no guard writes it.
    pub(super) fn new_value(
        &mut self,
        items: &[Item],
        reg: Reg,
        state: &mut State,
    ) -> Result<Value, String> {
        let writes = |inst: &&Inst| inst.guard.is_none() && inst.defs().first() == Some(&reg);
        let inst = items.iter().map(|item| &item.inst).find(writes);
        let inst = inst.ok_or_else(|| format!("nothing makes {reg}.new"))?;
        let operation =
            Operation { inst, operands: state.after.words(inst.uses()), guard: Value::ALWAYS };
        let mut loaded = Values::new();
        for effect in operation.effects(&mut self.terms) {
            require!(effect.action == Action::Load, "{reg}.new comes from a store");
            loaded.push(match self.in_frame(&effect, state) {
                Some(value) => value,
                None => self.locate(&effect, state).map(|index| state.effects.0[index].value)?,
            });
        }
        Ok(operation.results(&loaded, &mut self.terms)[0].1)
    }

    /// The condition that `guard` stands for in this packet.
    pub(super) fn guard(
        &mut self,
        items: &[Item],
        guard: Option<Guard>,
        dot_new: bool,
        state: &mut State,
    ) -> Result<Value, String> {
        let Some(Guard { pred, negated }) = guard.filter(|_| dot_new) else {
            return Ok(condition(guard, &state.after, &mut self.terms));
        };
        let value = self.new_value(items, pred, state)?;
        Ok(if negated { self.terms.not(value) } else { value })
    }

    fn guards(&mut self, items: &[Item], state: &mut State) -> Result<Values, String> {
        items.iter().map(|item| self.guard(items, item.inst.guard, item.dot_new, state)).collect()
    }

    /// Runs `items`, and says whether the path goes on, as it does unless it is sure to trap.
    pub(super) fn run_items(&mut self, items: &[Item], state: &mut State) -> Result<bool, String> {
        let mut codes = items.iter().filter_map(|item| item.inst.access.trap);
        let code = codes.next();
        require!(codes.all(|other| Some(other) == code), "it has two trap codes");
        let guards = self.guards(items, state)?;
        let opposites: Values = guards.iter().map(|&guard| self.terms.not(guard)).collect();
        let exclusive = |a: usize, b: usize| guards[a] == opposites[b];

        // The rest takes effect only if no trap fires, so it runs knowing that.
        for (index, item) in items.iter().enumerate().filter(|(_, item)| item.inst.is_trap()) {
            let guard = self.guard(items, item.inst.guard, item.dot_new, state)?;
            if !self.trap(index, &item.inst, guard, state)? {
                return Ok(false);
            }
        }
        let guards_now = if code.is_some() { self.guards(items, state)? } else { guards.clone() };
        let mut running = Running {
            old: state.after.clone(),
            written: RegSet::EMPTY,
            replaced: RegSet::EMPTY,
            effects: SmallVec::new(),
        };
        // Stores come last, since loads do not see them and they may take new values. A load that feeds its
        // packet comes first.
        let turn =
            |inst: &Inst| u8::from(!inst.op.feeds_its_packet()) + u8::from(inst.kind().is_store());
        for now in 0..3 {
            for (index, Item { inst, .. }) in items.iter().enumerate() {
                if turn(inst) == now && !inst.is_trap() {
                    let guard = self.terms.decided(guards_now[index]);
                    self.run_item(index, inst, guard, &mut running, state)?;
                    if now == 0 {
                        running.old[inst.def()] = state.after[inst.def()];
                    }
                    if inst.op.passing_load() == Some(inst.op) {
                        state.after[inst.def()] = Value::JUNK;
                    }
                }
            }
        }
        for effect in &running.effects {
            self.frame.check_effect(effect, &running.old, state)?;
        }
        self.frame.note_sp(state);
        if !running.effects.is_empty() || code.is_some() {
            state.effects.check_traps(exclusive)?;
            state.effects.commit();
        }
        Ok(true)
    }

    /// Checks a trap, and says whether the path can get past it.
    fn trap(
        &mut self,
        item: usize,
        inst: &Inst,
        guard: Value,
        state: &mut State,
    ) -> Result<bool, String> {
        let guard = self.terms.decided(guard);
        let effect = Operation { inst, operands: Values::new(), guard }.effects(&mut self.terms)[0];
        if guard == Value::NEVER {
            return Ok(true);
        }
        if self.frame.absorbs(&effect, &mut state.stage) {
            state.assume(guard, false, &mut self.terms);
            return Ok(true);
        }
        self.frame.check_effect(&effect, &state.after, state)?;
        let index = self.locate(&effect, state)?;
        state.effects.make(index, item);
        // Now, for what is owed under the same condition is about to be dropped.
        state.effects.check_traps(|_, _| true)?;
        if guard != Value::ALWAYS {
            state.effects.0[index].guard = Value::ALWAYS;
            state.assume(guard, false, &mut self.terms);
        }
        Ok(guard != Value::ALWAYS)
    }

    fn run_item(
        &mut self,
        item: usize,
        inst: &Inst,
        guard: Value,
        running: &mut Running,
        state: &mut State,
    ) -> Verdict {
        if matches!(inst.op, Op::Allocframe | Op::Deallocframe) {
            self.move_record(inst, running, state);
            return Ok(());
        }
        let mut operation = Operation { inst, operands: running.old.words(inst.uses()), guard };
        if let Some(new) = inst.row().new_value_operand() {
            let reg = inst.regs[new];
            require!(running.written.touches(reg), "nothing makes {reg}.new");
            operation.operands[new - inst.defs().len()] = state.after[reg];
        }
        let mut loaded = Values::new();
        let effects = operation.effects(&mut self.terms);
        if let [low, _] = effects[..] {
            let is_ours = matches!(low.access.area, Area::Spill | Area::Saved);
            require!(!is_ours || low.address.offset % 8 == 0, "{} is misaligned", low.name());
        }
        for effect in effects {
            let is_skipped = guard == Value::NEVER || self.frame.absorbs(&effect, &mut state.stage);
            running.effects.extend((!is_skipped).then_some(effect));
            loaded.push(if is_skipped { Value::JUNK } else { self.make(item, &effect, state)? });
        }
        for (word, value) in operation.results(&loaded, &mut self.terms) {
            // Two instructions under opposite guards may write one register. If neither keeps it, they are
            // the halves of a mux, or the first is a load that is there only for its trap.
            let keeps = operation.keeps(word)
                || running.written.touches(word) && !running.replaced.touches(word);
            if inst.access.trap.is_some() && !operation.keeps(word) {
                running.replaced.insert(word);
            }
            let old = if keeps { state.after[word] } else { Value::JUNK };
            state.after[word] = self.terms.choose(guard, value, old);
            running.written.insert(word);
        }
        Ok(())
    }

    /// `allocframe` or `deallocframe`.
    fn move_record(&mut self, inst: &Inst, running: &mut Running, state: &mut State) {
        let (old, makes) = (&running.old, inst.op == Op::Allocframe);
        let record = if makes { old[Reg::SP].plus(-RECORD) } else { old[Reg::FP] };
        for (at, reg) in zip([0, 4], [Reg::FP, Reg::LR]) {
            let (action, access) =
                (if makes { Action::Store } else { Action::Load }, Access::to(Area::Saved));
            let effect = Effect::new(action, record.plus(at), 4, old[reg], Value::ALWAYS, access);
            running.effects.push(effect);
            let value = self.in_frame(&effect, state);
            if !makes {
                state.after[reg] = value.unwrap_or(Value::JUNK);
            }
        }
        if makes {
            state.after[Reg::FP] = record;
        }
        state.after[Reg::SP] = record.plus(if makes { -inst.imms[0] } else { RECORD });
    }

    /// Makes a load or store, and returns the value in memory.
    fn make(&mut self, item: usize, effect: &Effect, state: &mut State) -> Result<Value, String> {
        if let Some(value) = self.in_frame(effect, state) {
            return Ok(value);
        }
        // A tail call's arguments go where the first of two frame records was. A store to the other
        // saved words has overrun its slot, which is the program's own fault.
        let place = effect.address.on_stack().filter(|&place| place >= self.frame.fp + RECORD);
        if let Some(place) = place.filter(|_| effect.action == Action::Store) {
            state.saved.remove(&(place & !3));
        }
        let index = self.locate(effect, state)?;
        Ok(state.effects.make(index, item))
    }

    /// The same, if it is of a spill or a saved register. Its address is checked later.
    fn in_frame(&mut self, effect: &Effect, state: &mut State) -> Option<Value> {
        let place = effect.address.offset;
        let word = match effect.access.area {
            Area::Spill => &mut state.spills.at(place, &mut self.terms).after,
            Area::Saved => state.saved.entry(place).or_insert(Value::JUNK),
            _ => return None,
        };
        if effect.action == Action::Store {
            *word = self.terms.choose(effect.guard, effect.value, *word);
        }
        Some(*word)
    }

    /// Runs before until it has the effect that allows `made`, and returns the index of that.
    fn locate(&mut self, made: &Effect, state: &mut State) -> Result<usize, String> {
        if let Some(index) = state.effects.find(made) {
            return Ok(index);
        }
        let (may_be_early, mut count) = (made.is_quiet() && made.is_safe(), state.effects.0.len());
        let has_it = |_: &Before, state: &State| {
            let has_grown = core::mem::replace(&mut count, state.effects.0.len()) != count;
            has_grown && state.effects.find(made).is_some()
        };
        // Where it stops does not matter, only whether it has come to the effect.
        self.before.run(state, &mut self.terms, has_it, |_, _| !may_be_early).ok();
        match state.effects.find(made) {
            Some(index) => Ok(index),
            None if may_be_early => Ok(state.effects.speculate(made, &mut self.terms)),
            None => Err(format!("{} {}", made.name(), state.effects.mismatch(made))),
        }
    }
}
