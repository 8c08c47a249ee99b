//! Pairs each conditional branch of the packets with the next of before's, and follows both ways.

use super::Checker;
use super::before::Stop;
use super::code::{Item, Point, Test};
use super::effects::Progress;
use super::semantics::{Operation, repeats};
use super::state::State;
use super::terms::{Head, Terms, Value};
use super::walk::{Decision, Path};
use crate::check::Verdict;
use alloc::format;
use alloc::string::String;

/// How many spills and loads a path remembers past a branch or call, beyond those that it must.
pub(super) const RECENT_SPILLS: usize = 128;
const RECENT_LOADS: usize = 16;

impl Checker<'_> {
    /// The condition under which a branch of the packet that has `items` is taken.
    pub(super) fn condition(
        &mut self,
        items: &[Item],
        test: &Test,
        state: &mut State,
    ) -> Result<Value, String> {
        Ok(match *test {
            Test::Always => Value::ALWAYS,
            Test::Guard { guard, dot_new } => self.guard(items, Some(guard), dot_new, state)?,
            Test::Loop { count, .. } => repeats(state.after[count], &mut self.terms),
            Test::Compare { ref compare, new, negated } => {
                let mut operands = state.after.words(compare.uses());
                operands[new] = self.new_value(items, compare.uses()[new], state)?;
                let operation = Operation { inst: compare, operands, guard: Value::ALWAYS };
                let holds = operation.results(&[], &mut self.terms)[0].1;
                if negated { self.terms.not(holds) } else { holds }
            }
        })
    }

    /// Adds a path for each way from the branch with this index, which is taken if `condition`.
    pub(super) fn fork(
        &mut self,
        at: Point,
        branch: usize,
        condition: Value,
        mut state: State,
    ) -> Verdict {
        let is_other = |own, terms: &mut Terms| agreement(own, condition, terms).is_none();
        let (test, agrees) = match self.before.run_to_stop(&mut state, &mut self.terms, is_other) {
            Stop::Branch(test) => match agreement(test, condition, &self.terms) {
                Some(agrees) => (test, agrees),
                None => {
                    let block = state.position.block;
                    return Err(format!("a branch has the wrong condition for the end of {block}"));
                }
            },
            _ => return Err("no branch is due here".into()),
        };
        state.forget_spills(RECENT_SPILLS);
        state.effects.forget_loads(RECENT_LOADS, |load| load.progress == Progress::Done);
        // The taken way is followed first. It is mostly the shorter, so few paths wait.
        for (is_taken, mut state) in [(false, state.clone()), (true, state)] {
            let holds = is_taken == agrees;
            if self.terms.truth(test).is_none_or(|known| known == holds) {
                self.before.take_edge(&mut state, usize::from(!holds));
                let decision = Some(Decision { branch, is_taken, test, holds });
                self.paths.push(Path { at, state, facts: self.terms.fact_count(), decision });
            }
        }
        Ok(())
    }
}

/// Whether two conditions are the same or are opposites, if they are either.
fn agreement(a: Value, b: Value, terms: &Terms) -> Option<bool> {
    let ((a, a_sense), (b, b_sense)) = (terms.positive(a), terms.positive(b));
    // A new-value jump puts its new operand first.
    let is_commuted = match terms.parts(a).zip(terms.parts(b)) {
        Some(((head @ Head::Row { op, .. }, &[w, x]), (other, &[y, z]))) => {
            head == other && op.row().commutes && (w, x) == (z, y)
        }
        _ => false,
    };
    (a == b || is_commuted).then_some(a_sense == b_sense)
}
