//! Does several iterations of an inner loop at once, eight bytes of each array at a time.
//!
//! ```text
//! s += memh(a++#2) * memh(b++#2)    =>    ss += vrmpyh(memd(a++#8), memd(b++#8))
//! ```
//!
//! One pass over the new loop is a *round*. Bytes and halves take the packed instructions; words
//! keep their own, and only their accesses are paired. A test before the loop checks that the count
//! is long enough, that no store is near another array, and what alignment is needed. If it fails,
//! the loop runs as it was. For hardware loops of one block that cannot trap. Linear.

mod expand;
mod lanes;
mod reduction;
mod round;
mod shape;
mod term;

use crate::analysis::{Cfg, CountedLoop, Defs, KnownBits};
use crate::edit::{canonical_loops, close_regions};
use crate::mir::{Env, Function, Inst};
use crate::target::{Demand, Kind};
use alloc::vec::Vec;
use shape::Shape;

const MAX_BODY: usize = 48;
/// A round must cost less than this share of its iterations.
const WORTHWHILE: f32 = 0.7;
/// The packets that it takes to start and end the new loop, and for each iteration left over.
const OVERHEAD: f32 = 8.0;
const LEFT_OVER: f32 = 3.0;

pub(crate) fn run(func: &mut Function, env: &mut Env) -> bool {
    let (cfg, loops) = canonical_loops(func);
    let defs = Defs::new(func);
    let chosen = (0..loops.all.len()).filter(|&index| {
        let data = &func.blocks[loops.all[index].header];
        !data.cold
            && data.insts.len() <= MAX_BODY
            && data.insts.iter().any(Inst::accesses_memory)
            && data.insts.iter().all(is_ordinary)
            && CountedLoop::of_one_block(func, &cfg, &defs, &loops, index).is_ok()
    });
    let chosen: Vec<usize> = chosen.collect();
    if chosen.is_empty() {
        return false;
    }
    close_regions(func, chosen.iter().map(|&index| &loops.all[index].blocks[..]));
    func.sort_blocks();
    let cfg = Cfg::new(func);
    let (defs, known) = (Defs::new(func), KnownBits::new(func, &cfg));
    for index in chosen {
        let block = loops.all[index].header;
        let outcome = Shape::new(func, &cfg, &defs, &known, &loops, index).and_then(|shape| {
            if !env.target.flags().enable_licm()
                && shape.invariants.iter().any(Inst::accesses_memory)
            {
                return Err("a load would have to leave it, and `enable_licm` is off");
            }
            let (least, lanes) = (least_trips(func, &shape)?, shape.lanes());
            expand::run(func, &shape, least);
            Ok(lanes)
        });
        match outcome {
            Ok(lanes) => env.remark(block, format_args!("vectorised: {lanes} iterations at once")),
            Err(why) => env.remark(block, format_args!("not vectorised: {why}")),
        }
    }
    func.sort_blocks();
    true
}

fn is_ordinary(inst: &Inst) -> bool {
    let is_access = matches!(inst.kind(), Kind::Load | Kind::Store)
        && inst.access.trap.is_none()
        && !inst.access.atomic
        && (!inst.access.unaligned || inst.row().bytes == 1);
    inst.guard.is_none() && (is_access || inst.is_movable() && inst.kind().is_pure())
}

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
fn least_trips(func: &mut Function, shape: &Shape) -> Result<u32, &'static str> {
    let round = round::trial(func, shape).ok_or("an operation has no packed form")?;
    let lanes = shape.lanes();
    // A sum takes a packet an iteration, however few its instructions.
    let floor = if shape.reductions.is_empty() { 0.0 } else { 1.0 };
    let (before, after) = (cost(&shape.work).max(floor), cost(&round) / lanes as f32);
    if after > WORTHWHILE * before {
        return Err("it would save too little");
    }
    let left_over = match shape.this.known_trips() {
        _ if shape.masks_last_round => 0,
        Some(trips) if !shape.peels => trips % lanes,
        _ => lanes / 2,
    };
    let overhead = match shape.this.known_trips() {
        Some(_) => OVERHEAD / 2.0,
        None => OVERHEAD,
    };
    let even = (overhead + LEFT_OVER * left_over as f32) / (before - after);
    let rounds = 1 + u32::from(shape.peels) + u32::from(shape.this.known_trips().is_none());
    let least = (even as u32).max(rounds * lanes);
    match shape.this.known_trips() {
        Some(trips) if trips < least => Err("it is too short"),
        _ => Ok(least),
    }
}
