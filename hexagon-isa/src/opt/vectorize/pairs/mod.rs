//! Carries out a plan in register pairs, eight bytes of each array at a time.
//!
//! One pass over the new loop is a *round*. Bytes and halves take the packed instructions; words
//! keep their own, and only their accesses are paired.

mod cost;
mod expand;
mod gather;
mod lanes;
mod layout;
mod round;

use super::plan::Plan;
use crate::mir::Function;
use layout::Layout;

/// Returns how many iterations the new loop does at once, or why there is none.
pub(super) fn run(func: &mut Function, plan: &Plan) -> Result<u32, &'static str> {
    let layout = Layout::new(plan)?;
    let least = cost::least_trips(func, &layout)?;
    expand::run(func, &layout, least);
    Ok(layout.lanes())
}
