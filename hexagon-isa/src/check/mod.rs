//! The checkers that `enable_checkers` turns on. None shares logic with what it checks.

mod allocation;
mod meaning;
mod packets;
#[cfg(test)]
mod sample;
mod ssa;
mod walk;

pub(crate) use allocation::allocation;
pub(crate) use meaning::meaning;
pub(crate) use packets::packets;
pub(crate) use ssa::ssa;
pub(crate) use walk::order;

use alloc::string::String;
use walk::{Place, reachable};

type Verdict = Result<(), String>;

/// Returns the formatted complaint unless the condition holds.
macro_rules! require {
    ($holds:expr, $($why:tt)*) => {
        if !$holds {
            return Err(alloc::format!($($why)*));
        }
    };
}
use require;
