//! The checkers that `enable_checkers` turns on. None shares logic with what it checks.

//mir mod allocation;
mod packets;
//mir #[cfg(test)]
//mir mod sample;
//mir mod ssa;
//mir mod walk;

//mir pub(crate) use allocation::allocation;
pub(crate) use packets::packets;
//mir pub(crate) use ssa::ssa;

use alloc::string::String;
//mir use walk::{Place, reachable};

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
