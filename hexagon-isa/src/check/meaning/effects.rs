//! Loads, stores and traps, in the order in which before has them.
//!
//! Before runs ahead, and leaves each here as *owed*. The packets must then make it, at a time when
//! nothing can tell the difference. So memory needs no term: it is the same on both sides but for
//! the stores that are owed. A load gets an unknown, which it shares with its like on the other side.
//!
//! Two accesses may change places if neither is a store; if their areas cannot overlap; if they have
//! the same base and different bytes; or if before's [`Access::group`] says so of these very bytes.

use super::terms::{Terms, Value};
use crate::check::{Verdict, require};
use crate::mir::{Access, Area, Group};
use alloc::vec::Vec;

/// The most effects that are remembered. It is well above what a scheduler's window can hold.
const MAX_EFFECTS: usize = 1024;
/// For so many packets after they make a load, before may have yet to come to its own.
const IN_USE: u8 = 32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Action {
    Load,
    Store,
    Trap,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Progress {
    /// Only before has made it.
    Owed,
    /// The item with this index in the current packet makes it.
    Now(usize),
    /// A load that both sides have made.
    Done,
    /// A load that the packets have made once more than before has.
    Early,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Effect {
    pub action: Action,
    pub address: Value,
    pub bytes: u8,
    /// It is the aligned vector that holds the address.
    pub is_rounded: bool,
    /// What is stored or found.
    pub value: Value,
    pub guard: Value,
    /// With no group.
    pub access: Access,
    /// Before's group, and a number for this run through it.
    pub group: Option<(Group, u32)>,
    pub progress: Progress,
    /// How many joins it has been owed across.
    pub joins: u8,
    /// For how many more packets a load counts as in use, however early it is in the list.
    pub in_use: u8,
}

impl Effect {
    pub fn new(
        action: Action,
        address: Value,
        bytes: u8,
        value: Value,
        guard: Value,
        access: Access,
    ) -> Effect {
        let Access { area, trap, can_move, atomic, .. } = access;
        let access = Access { area, trap, can_move, atomic, ..Access::default() };
        let progress = Progress::Owed;
        Effect {
            action,
            address,
            bytes,
            is_rounded: false,
            value,
            guard,
            access,
            group: None,
            progress,
            joins: 0,
            in_use: 0,
        }
    }

    /// Whether the packets have yet to make it, and may not leave it out.
    pub fn is_due(&self) -> bool {
        self.progress == Progress::Owed && !self.is_quiet()
    }

    /// Whether it is a load that shows only by its result.
    pub fn is_quiet(&self) -> bool {
        self.action == Action::Load && self.access.trap.is_none() && !self.access.atomic
    }

    /// Whether it cannot fault, wherever it runs.
    pub fn is_safe(&self) -> bool {
        self.action == Action::Trap || self.access.can_move || self.address.on_stack().is_some()
    }

    /// Whether a trap handler could tell that it has happened.
    fn is_visible(&self) -> bool {
        self.access.atomic || self.action == Action::Store && !self.access.area.is_private()
    }

    fn has_place_of(&self, other: &Effect) -> bool {
        let place = |e: &Effect| {
            (e.action, e.address, e.bytes, e.is_rounded, Access { trap: None, ..e.access })
        };
        place(self) == place(other)
    }

    /// Whether it must stay ahead of `later`, because of the bytes that they touch.
    fn conflicts(&self, later: &Effect) -> bool {
        if self.access.atomic || later.access.atomic {
            return true;
        }
        let is_promised = later.action == Action::Load && later.group.is_some();
        let gap = later.address.offset.wrapping_sub(self.address.offset) as u32;
        let slack = |e: &Effect| {
            u32::from(e.bytes) * u32::from(e.is_rounded && self.is_rounded != later.is_rounded)
        };
        let are_disjoint = self.address.base == later.address.base
            && gap >= u32::from(self.bytes) + slack(later)
            && gap.wrapping_neg() >= u32::from(later.bytes) + slack(self);
        (self.action == Action::Store || later.action == Action::Store)
            && self.access.area.may_overlap(later.access.area)
            && !(are_disjoint || is_promised && later.group == self.group)
    }

    pub fn name(&self) -> &'static str {
        match self.action {
            _ if self.access.atomic => "an atomic access or barrier",
            Action::Load => "a load",
            Action::Store => "a store",
            Action::Trap => "a trap",
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Effects(pub Vec<Effect>);

impl Effects {
    pub fn values(&mut self) -> impl Iterator<Item = &mut Value> {
        self.0.iter_mut().flat_map(|e| [&mut e.address, &mut e.value, &mut e.guard])
    }

    pub fn first_due(&self) -> Option<&Effect> {
        self.0.iter().find(|effect| effect.is_due())
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= MAX_EFFECTS
    }

    pub fn decide_guards(&mut self, terms: &Terms) {
        self.0.retain_mut(|effect| {
            effect.guard = terms.decided(effect.guard);
            effect.guard != Value::NEVER
        });
    }

    /// Adds one of before's. Returns what it finds, if it is a load.
    pub fn owe(&mut self, mut effect: Effect, terms: &mut Terms) -> Value {
        if effect.action == Action::Load {
            let changes = |old: &Effect| !old.is_quiet() && old.conflicts(&effect);
            let is_crowded = self.0.len() > MAX_EFFECTS / 2;
            let mut unchanged = self.0.iter_mut().rev().take_while(|old| !changes(old));
            match unchanged.find(|old| old.has_place_of(&effect)) {
                // The packets can repeat loads for long without before having to keep up.
                Some(old) if is_crowded && effect.is_quiet() && old.guard == effect.guard => {
                    return old.value;
                }
                Some(old) => {
                    effect.value = old.value;
                    if old.progress == Progress::Early && effect.is_quiet() {
                        (old.progress, effect.progress) = (Progress::Done, Progress::Done);
                    }
                }
                None => effect.value = terms.unknown(),
            }
        }
        self.0.push(effect);
        effect.value
    }

    /// Whether the bytes of the effect at `index` are as they were when before made it.
    fn is_ready(&self, index: usize) -> bool {
        !self.0[..index].iter().any(|old| old.is_due() && old.conflicts(&self.0[index]))
    }

    fn ready_at<'a>(&'a self, made: &'a Effect) -> impl Iterator<Item = (usize, &'a Effect)> {
        let all = self.0.iter().enumerate();
        all.filter(|&(index, effect)| effect.has_place_of(made) && self.is_ready(index))
    }

    /// The effect that allows the packets to make `made` now.
    pub fn find(&self, made: &Effect) -> Option<usize> {
        let is_same = |effect: &Effect| {
            effect.progress == Progress::Owed
                && (effect.guard, effect.access) == (made.guard, made.access)
                && (made.action != Action::Store || effect.value == made.value)
        };
        // Where one load does not fault, nor does another.
        let vouches = |effect: &Effect| {
            made.is_quiet()
                && !effect.is_due()
                && [Value::ALWAYS, made.guard].contains(&effect.guard)
        };
        let same = self.ready_at(made).find(|(_, effect)| is_same(effect));
        // The last, as in `owe`: a branch can bring two loads to one address, each with its own term.
        same.or_else(|| self.ready_at(made).filter(|(_, effect)| vouches(effect)).last())
            .map(|found| found.0)
    }

    /// Why `find` finds nothing.
    pub fn mismatch(&self, made: &Effect) -> &'static str {
        let mut all = self.0.iter().enumerate();
        match all.find(|(_, effect)| effect.progress == Progress::Owed && effect.has_place_of(made))
        {
            Some((index, _)) if !self.is_ready(index) => "passes an access that it may overlap",
            Some((_, effect)) if effect.guard != made.guard => "has the wrong condition",
            Some((_, effect)) if effect.access != made.access => "has the wrong trap code",
            Some(_) => "has the wrong value",
            None => "has the wrong address, or is not due here",
        }
    }

    /// Adds a load that cannot fault, and that before may come to later. Returns its index.
    pub fn speculate(&mut self, made: &Effect, terms: &mut Terms) -> usize {
        let known = self.ready_at(made).next().map(|(_, effect)| effect.value);
        let value = known.unwrap_or_else(|| terms.unknown());
        // At the front, it sees no store that is owed.
        self.0.insert(0, Effect { value, progress: Progress::Early, ..*made });
        0
    }

    /// Notes that `item` of the current packet makes the effect at `index`, and returns its value.
    pub fn make(&mut self, index: usize, item: usize) -> Value {
        let effect = &mut self.0[index];
        effect.in_use = IN_USE;
        match effect.progress {
            Progress::Owed => effect.progress = Progress::Now(item),
            Progress::Done => effect.progress = Progress::Early,
            Progress::Now(_) | Progress::Early => {}
        }
        effect.value
    }

    /// Checks the current packet's effects against the traps around them. A packet that faults
    /// commits nothing. `exclusive` says whether two items never run together.
    pub fn check_traps(&self, exclusive: impl Fn(usize, usize) -> bool) -> Verdict {
        for (index, effect) in self.0.iter().enumerate() {
            let Progress::Now(item) = effect.progress else { continue };
            let (name, trap) = (effect.name(), effect.access.trap);
            for earlier in &self.0[..index] {
                let beside = match earlier.progress {
                    Progress::Owed => None,
                    Progress::Now(other) if other != item => Some(other),
                    _ => continue,
                };
                require!(
                    trap.is_none() || !earlier.is_visible(),
                    "{name} can trap before {} has taken effect",
                    earlier.name()
                );
                let Some(code) = earlier.access.trap else { continue };
                require!(trap.is_none_or(|own| own == code), "{name} can trap ahead of {code}");
                match beside {
                    None => require!(
                        effect.is_safe() && !effect.is_visible(),
                        "{name} comes before the check for {code}"
                    ),
                    Some(check) => require!(
                        effect.is_safe()
                            || earlier.action != Action::Trap
                            || exclusive(check, item),
                        "{name} can fault beside the check for {code}"
                    ),
                }
            }
        }
        Ok(())
    }

    /// Ends a packet. What it stores replaces what earlier loads found.
    pub fn commit(&mut self) {
        // What is to go gets a guard that never holds.
        let mut writes: Vec<Effect> = Vec::new();
        for effect in self.0.iter_mut().rev() {
            effect.in_use = effect.in_use.saturating_sub(1);
            if matches!(effect.progress, Progress::Now(_)) {
                effect.progress = Progress::Done;
                if effect.action != Action::Load || effect.access.atomic {
                    writes.push(*effect);
                    effect.guard = Value::NEVER;
                }
                effect.access.trap = None;
            }
            if effect.is_quiet() && writes.iter().any(|write| effect.conflicts(write)) {
                effect.guard = Value::NEVER;
            }
        }
        self.0.retain(|effect| effect.guard != Value::NEVER);
        self.forget_loads(MAX_EFFECTS / 4, Effect::is_quiet);
    }

    /// Forgets what a callee may change.
    pub fn call(&mut self) {
        self.0.retain(|load| load.access.area == Area::Constant || load.access.area.is_private());
    }

    /// Keeps only the `most` latest of the loads that are `spare`. One that is forgotten only stops
    /// being equal to others, so this can hide no fault.
    pub fn forget_loads(&mut self, most: usize, spare: impl Fn(&Effect) -> bool) {
        if self.0.len() <= most {
            return;
        }
        // The latest are still in use, and so is one that is early. An old one that is owed may
        // never be made.
        for wanted in [Some(Progress::Done), Some(Progress::Owed), None] {
            let mut excess = self.0.iter().filter(|load| spare(load)).count().saturating_sub(most);
            let mut later = self.0.len();
            self.0.retain(|load| {
                later -= 1;
                let is_old = later >= most / 2 && load.in_use == 0;
                let is_wanted = wanted.is_none_or(|it| it == load.progress && is_old);
                let goes = excess > 0 && spare(load) && is_wanted;
                excess -= usize::from(goes);
                !goes
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The packets may do without a load, and so match a later one with it.
    #[test]
    fn an_old_load_that_has_just_been_made_is_remembered() {
        let (mut effects, mut terms) = (Effects::default(), Terms::new());
        let load = |word: usize| {
            let (address, access) = (Value::number(4 * word as i32), Access::to(Area::Parked));
            Effect::new(Action::Load, address, 4, Value::JUNK, Value::ALWAYS, access)
        };
        for word in 0..=MAX_EFFECTS / 4 {
            effects.owe(load(word), &mut terms);
        }
        let index = effects.find(&load(0)).expect("it is owed");
        let found = effects.make(index, 0);
        effects.commit();
        assert!(effects.owe(load(0), &mut terms) == found);
    }
}
