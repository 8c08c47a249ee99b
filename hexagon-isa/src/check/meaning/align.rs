//! Brings before level with the packets, where they come to a join.
//!
//! Any place is sound. But at a good one the two sides hold the same values, so that merging loses
//! little, and every way in stops there, so that the code beyond is followed once.

use super::before::Before;
use super::state::State;
use super::terms::{Terms, Value};
use crate::mir::Block;

/// After so many joins in one place, before moves on if it can. It may be in an empty loop.
const PATIENCE: u8 = 3;
/// How many of before's joins are tried.
const CANDIDATES: usize = 4;

/// Runs before to the block numbered as `label` is, if it is on the way. Otherwise to whichever of
/// its next joins has the most values in common with the packets.
pub(super) fn align(
    before: &mut Before,
    label: Option<Block>,
    state: &mut State,
    terms: &mut Terms,
) {
    let may_stay = state.position.index == 0 && state.idle_joins < PATIENCE;
    if let Some(label) = label.filter(|&label| before.has(label)) {
        let is_there = state.position.block == label;
        if is_there && may_stay {
            return;
        }
        match reach(before, state, terms, |_, block| block == label) {
            Some(level) => return *state = level,
            None if is_there => return,
            None => {}
        }
    }
    // The packets have made all that is due by the right place.
    let due = |state: &State| state.effects.0.iter().filter(|effect| effect.is_due()).count();
    let (most_due, mut trial) = (due(state), state.clone());
    let mut is_settled = may_stay && before.is_join(state.position.block);
    for _ in 0..CANDIDATES {
        match reach(before, &trial, terms, Before::is_join) {
            Some(next) if due(&next) <= most_due => trial = next,
            _ => break,
        }
        if in_common(&trial) >= in_common(state) + usize::from(is_settled) {
            (*state, is_settled) = (trial.clone(), true);
        }
    }
}

/// The state at the start of the next block that `is_wanted`, if before can get there on its own.
fn reach(
    before: &mut Before,
    state: &State,
    terms: &mut Terms,
    is_wanted: impl Fn(&Before, Block) -> bool,
) -> Option<State> {
    let mut state = state.clone();
    let has_arrived = |before: &Before, state: &State| {
        state.position.index == 0 && is_wanted(before, state.position.block)
    };
    before.run(&mut state, terms, has_arrived, |_, _| true).ok().map(|()| state)
}

/// How many registers of the packets hold a value that one of before's does.
fn in_common(state: &State) -> usize {
    let is_shared = |value: &&Value| **value != Value::JUNK && state.before.0.contains(value);
    state.after.0.iter().filter(is_shared).count()
}
