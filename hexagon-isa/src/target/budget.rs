//! How many values the passes before allocation should keep live at once.

use super::abi::{ALLOCATABLE, CALLEE_SAVED};
use super::{Bank, RegSet};

/// The words left to the allocator, which cannot fill a file that pairs and ties cut up.
const SLACK: usize = 3;
/// The words that a block needs for values of its own, beside those that pass through it.
const TEMPORARIES: usize = 4;

/// At any one point, in code that is worth saving registers for.
pub(crate) const fn at_once(bank: Bank) -> usize {
    match bank {
        Bank::General => ALLOCATABLE.len() - SLACK,
        Bank::Vector => RegSet::bank(bank).len() - 1 - SLACK,
        _ => RegSet::bank(bank).len(),
    }
}

/// The same, in code that is not: without the words that would need saving.
pub(crate) const fn without_saving(bank: Bank) -> usize {
    match bank {
        Bank::General => ALLOCATABLE.len() - CALLEE_SAVED.len() - 1,
        _ => at_once(bank),
    }
}

/// The words to keep live from block to block, and the same where there are calls between.
pub(crate) const BETWEEN_BLOCKS: usize = at_once(Bank::General) - TEMPORARIES;
pub(crate) const ACROSS_CALLS: usize = CALLEE_SAVED.len() - TEMPORARIES / 2;
