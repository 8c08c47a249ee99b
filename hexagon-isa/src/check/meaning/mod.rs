//! The meaning checker: the packets do what the code did when it had just been allocated.
//!
//! *Before* is that code, with its pseudo-instructions and no frame. *After* is the packets. Both
//! are run on symbols, in step: `walk` follows the packets, and before is advanced only as far as
//! each one needs. No pass is known here, and only what can be observed is compared:
//!
//! | What | Where |
//! |---|---|
//! | The conditions of branches, and the counts of loops | `branches` |
//! | Loads, stores and traps, and their order | `effects`, `packet` |
//! | Calls, handlers, table jumps and returns | `transfers` |
//! | SP, the stack limit and the probes | `frame` |
//!
//! Where paths meet, `joins` keeps the equalities that hold on all of them, until nothing changes.
//! A join can lose only so many, so the time is near-linear.
//!
//! These are trusted: before itself, with the areas, groups and clobbers that it states; the table;
//! the frame's sizes; and the emitter, whose bytes the packet checker reads. A block's number is
//! only a hint of where to stop before at a join, and a wrong hint cannot hide a fault.

mod align;
mod atomics;
mod before;
mod branches;
mod code;
mod effects;
mod frame;
mod joins;
mod packet;
mod semantics;
mod state;
mod terms;
#[cfg(test)]
mod tests;
mod transfers;
mod walk;

use super::Verdict;
use crate::mir::Function;
use crate::target::Target;
use alloc::vec::Vec;

struct Checker<'a> {
    before: before::Before,
    code: code::Code<'a>,
    frame: frame::Layout,
    terms: terms::Terms,
    joins: joins::Joins,
    /// The paths that are still to be followed from the current join, the next one last.
    paths: Vec<walk::Path>,
}

/// Checks that the packets of `after` mean the same as `before`, which is just allocated.
pub(crate) fn meaning(before: Function, after: &Function, target: &Target) -> Verdict {
    let mut terms = terms::Terms::new();
    let (frame, state) = frame::Layout::enter(&before, &after.frame, target, &mut terms);
    let (before, code) = (before::Before::new(before), code::Code::new(after));
    Checker { before, code, frame, terms, joins: Default::default(), paths: Vec::new() }.run(state)
}
