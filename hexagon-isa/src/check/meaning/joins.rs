//! The states where paths meet. Each is the most exact that fits all the ways in so far.
//!
//! A join is a trace together with a position in before, so code that has been copied needs no
//! special case. Two states are merged by anti-unification: each pair of values that differ becomes
//! an unknown, the same pair the same unknown. So an equality stays exactly if both states have it.

use super::effects::{Action, Effect, Progress};
use super::frame::Stage;
use super::state::{Position, State};
use super::terms::{Node, Term, Terms, Value, Values};
use crate::check::{Verdict, require};
use crate::mir::Access;
use alloc::collections::BTreeSet;
use alloc::vec::Vec;
use core::iter::zip;
use cranelift_codegen::{FxHashMap, FxHashSet};

/// The longest chain of instructions that one side may be ahead by. It bounds all recursion here.
const MAX_HEIGHT: u8 = 12;
/// The most instructions that it may be ahead by, for one value.
const MAX_SIZE: u32 = 64;
/// How many spills and loads a join remembers, beyond those that it must.
const RECENT: usize = 8;
/// How many joins an effect may be put off across. One that is lost before a loop runs out of them.
const MAX_JOINS_OWED: u8 = 4;

/// An effect without its values.
type Shape = (Action, u8, Access, Progress, u8);

fn shape(effect: &Effect) -> Shape {
    (effect.action, effect.bytes, effect.access, effect.progress, effect.joins)
}

/// What two states must have in common to be merged.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    trace: usize,
    position: Position,
    idle_joins: u8,
    stage: Stage,
    due: Vec<Shape>,
}

#[derive(Default)]
pub(super) struct Joins {
    numbers: FxHashMap<Key, usize>,
    /// Each join's trace and state.
    states: Vec<(usize, State)>,
    /// The rank and number of each join that has changed since it was last followed.
    changed: BTreeSet<(u32, usize)>,
}

impl Joins {
    /// Adds a way into `trace`. Joins of a lower `rank` are followed first.
    pub fn arrive(
        &mut self,
        trace: usize,
        rank: u32,
        mut state: State,
        terms: &mut Terms,
    ) -> Verdict {
        state.forget_spills(RECENT);
        state.effects.0.retain(|effect| effect.progress != Progress::Done);
        state.effects.forget_loads(RECENT, Effect::is_quiet);
        let mut due = Vec::new();
        for effect in &mut state.effects.0 {
            effect.group = None;
            if effect.is_due() {
                effect.joins += 1;
                require!(effect.joins <= MAX_JOINS_OWED, "{} is never made", effect.name());
                due.push(shape(effect));
            }
        }
        let State { position, idle_joins, stage, .. } = state;
        let key = Key { trace, position, idle_joins, stage, due };
        let number = *self.numbers.entry(key).or_insert(self.states.len());
        if number == self.states.len() {
            shorten(&mut state, terms);
            self.states.push((trace, state));
        } else if !Merger::new(terms).merge(&mut self.states[number].1, state) {
            return Ok(());
        }
        self.changed.insert((rank, number));
        Ok(())
    }

    pub fn next(&mut self) -> Option<(usize, State)> {
        self.changed.pop_first().map(|(_, number)| self.states[number].clone())
    }
}

/// Makes an unknown of each value that cannot be computed again from the others. The other side
/// cannot catch up with such a value, so how it was made no longer matters.
fn shorten(state: &mut State, terms: &mut Terms) {
    let held: BTreeSet<Term> = state.values().map(|value| value.base).collect();
    let mut short = FxHashMap::default();
    // In this order, a term comes after those that it is made from.
    for term in held {
        let new =
            remade(term, MAX_HEIGHT, &mut { MAX_SIZE }, &short, terms).unwrap_or_else(
                || match terms.node(term) {
                    Node::Unknown => (term, 0),
                    _ => (terms.unknown().base, 0),
                },
            );
        short.insert(term, new);
    }
    state.values().for_each(|value| value.base = short[&value.base].0);
}

/// `term` in terms of those in `short`, and its height, if that is at most `room`. Each
/// other term in it takes one from `budget`.
fn remade(
    term: Term,
    room: u8,
    budget: &mut u32,
    short: &FxHashMap<Term, (Term, u8)>,
    terms: &mut Terms,
) -> Option<(Term, u8)> {
    if let Some(&known) = short.get(&term) {
        return (known.1 <= room).then_some(known);
    }
    match terms.node(term).clone() {
        Node::Fixed => Some((term, 0)),
        Node::Unknown => None,
        Node::Apply(head, mut operands) => {
            *budget = budget.checked_sub(1)?;
            let (room, mut height) = (room.checked_sub(1)?, 0);
            for operand in &mut operands {
                let (new, own) = remade(operand.base, room, budget, short, terms)?;
                (operand.base, height) = (new, height.max(own));
            }
            Some((terms.intern(head, &operands).base, height + 1))
        }
    }
}

struct Merger<'a> {
    terms: &'a mut Terms,
    /// What stands for an old term where the new state has this value.
    pairs: FxHashMap<(Term, Value), Term>,
    /// The old unknowns that already stand for a pair. Each stays as it is for its first.
    taken: FxHashSet<Term>,
    has_changed: bool,
}

impl<'a> Merger<'a> {
    fn new(terms: &'a mut Terms) -> Self {
        Merger {
            terms,
            pairs: FxHashMap::default(),
            taken: FxHashSet::default(),
            has_changed: false,
        }
    }

    /// Makes `old` fit `new` too, and says whether that has changed it.
    fn merge(mut self, old: &mut State, mut new: State) -> bool {
        zip(&mut old.before.0, new.before.0).for_each(|(old, new)| self.widen(old, new));
        zip(&mut old.after.0, new.after.0).for_each(|(old, new)| self.widen(old, new));
        for (&place, _) in new.spills.words.iter().filter(|(_, spill)| spill.before != spill.after)
        {
            old.spills.at(place, self.terms);
        }
        for (&place, spill) in &mut old.spills.words {
            let other = *new.spills.at(place, self.terms);
            self.widen(&mut spill.before, other.before);
            self.widen(&mut spill.after, other.after);
        }
        for (place, value) in &mut old.saved {
            self.widen(value, new.saved.get(place).copied().unwrap_or(Value::JUNK));
        }
        let mut rest = &new.effects.0[..];
        old.effects.0.retain_mut(|effect| {
            let Some(index) = self.partner(effect, rest) else {
                self.has_changed = true;
                return false;
            };
            self.widen(&mut effect.address, rest[index].address);
            self.widen(&mut effect.value, rest[index].value);
            self.widen(&mut effect.guard, rest[index].guard);
            rest = &rest[index + 1..];
            true
        });
        self.has_changed
    }

    /// Which of `others` is to be merged with `effect`. Those that are due keep their order, and
    /// no load passes one of them.
    fn partner(&self, effect: &Effect, others: &[Effect]) -> Option<usize> {
        if effect.is_due() {
            return others.iter().position(Effect::is_due);
        }
        others.iter().take_while(|other| !other.is_due()).position(|other| {
            shape(other) == shape(effect) && self.are_related(effect.address, other.address)
        })
    }

    /// Whether merging these two needs no unknown beyond those there are.
    fn are_related(&self, old: Value, new: Value) -> bool {
        let new = new.plus(old.offset.wrapping_neg());
        self.pairs.contains_key(&(old.base, new))
            || match (self.terms.node(old.base), self.terms.parts(new)) {
                (Node::Fixed, _) => new == Value::of(old.base),
                (Node::Apply(head, olds), Some((other, news))) if *head == other => {
                    zip(olds, news).all(|(&old, &new)| self.are_related(old, new))
                }
                _ => false,
            }
    }

    /// Makes `old` fit `new` too. Its offset stays, so values that are a constant apart on both
    /// ways remain so.
    fn widen(&mut self, old: &mut Value, new: Value) {
        let (term, new) = (old.base, new.plus(old.offset.wrapping_neg()));
        if new == Value::of(term) && *self.terms.node(term) == Node::Fixed {
            return;
        }
        old.base = self.pairs.get(&(term, new)).copied().unwrap_or_else(|| {
            let general = self.general(term, new);
            self.pairs.insert((term, new), general);
            general
        });
        self.has_changed |= old.base != term;
    }

    fn general(&mut self, old: Term, new: Value) -> Term {
        match (self.terms.node(old), self.terms.parts(new)) {
            (Node::Unknown, _) if self.taken.insert(old) => old,
            (Node::Apply(head, olds), Some((other, news))) if *head == other => {
                let (mut olds, news) = (olds.clone(), Values::from(news));
                zip(&mut olds, news).for_each(|(old, new)| self.widen(old, new));
                self.terms.intern(other, &olds).base
            }
            _ => self.terms.unknown().base,
        }
    }
}
