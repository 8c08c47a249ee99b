//! Whether rounds are worth having, and from what count.

use super::layout::Layout;
use super::round;
use crate::mir::{Function, Inst};
use crate::target::{Demand, Kind};

/// A round must cost less than this share of its iterations.
const WORTHWHILE: f32 = 0.7;
/// The packets that it takes to start and end the new loop, and for each iteration left over.
const OVERHEAD: f32 = 8.0;
const LEFT_OVER: f32 = 3.0;

/// The packets that the slots allow.
fn cost(insts: &[Inst]) -> f32 {
    let is_fused = |inst: &&Inst| {
        let feeds =
            |inner: &Inst| inner.kind() == Kind::Multiply && inst.uses().contains(&inner.def());
        let joins = |inner: &Inst| inst.row().joined.iter().any(|join| join.0 == inner.op);
        insts.iter().any(|inner| feeds(inner) && joins(inner))
    };
    // An extender is likely to be hoisted.
    let mut demand = Demand::default();
    insts.iter().filter(|inst| !is_fused(inst)).for_each(|inst| demand.add(inst.row(), 1));
    demand.mean_packets()
}

/// The count from which the new loop pays.
pub(super) fn least_trips(func: &mut Function, layout: &Layout) -> Result<u32, &'static str> {
    let round = round::trial(func, layout).ok_or("an operation has no packed form")?;
    let lanes = layout.lanes();
    // A sum takes a packet an iteration, however few its instructions.
    let floor = if layout.gatherings.is_empty() { 0.0 } else { 1.0 };
    let (before, after) = (cost(&layout.plan.work).max(floor), cost(&round) / lanes as f32);
    if after > WORTHWHILE * before {
        return Err("it would save too little");
    }
    let left_over = match layout.plan.this.known_trips() {
        _ if layout.masks_last_round => 0,
        Some(trips) if !layout.peels => trips % lanes,
        _ => lanes / 2,
    };
    let overhead = match layout.plan.this.known_trips() {
        Some(_) => OVERHEAD / 2.0,
        None => OVERHEAD,
    };
    let even = (overhead + LEFT_OVER * left_over as f32) / (before - after);
    let rounds = 1 + u32::from(layout.peels) + u32::from(layout.plan.this.known_trips().is_none());
    let least = (even as u32).max(rounds * lanes);
    match layout.plan.this.known_trips() {
        Some(trips) if trips < least => Err("it is too short"),
        _ => Ok(least),
    }
}
