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

use super::single_block::{SingleBlock, close};
use super::{canonical_loops, remark};
use crate::analysis::{Cfg, Defs, KnownBits, Loops};
use crate::inst::Kind;
use crate::mir::{Function, Inst};
use crate::passes::ssa::{dead_code, simplify_cfg};
use crate::pipeline::Env;
use alloc::vec::Vec;
use shape::Shape;

const MAX_BODY: usize = 48;
/// A round must cost less than this share of its iterations.
const WORTHWHILE: f32 = 0.7;
/// The packets that it takes to start and end the new loop, and for each iteration left over.
const OVERHEAD: f32 = 8.0;
const LEFT_OVER: f32 = 3.0;

pub(crate) fn run(func: &mut Function, env: &mut Env) {
    let is_candidate = |func: &Function, defs: &Defs, loops: &Loops, index: usize| {
        let data = &func.blocks[loops.all[index].header];
        loops.all[index].height == 0
            && !data.cold
            && data.insts.len() <= MAX_BODY
            && data.insts.iter().any(Inst::accesses_memory)
            && data.insts.iter().all(is_ordinary)
            && SingleBlock::new(func, defs, loops, index).is_ok()
    };
    if !env.may_grow() || func.hardware_loops == 0 {
        return;
    }
    // The counters of these loops may have died.
    dead_code::run(func);
    let (_, loops) = canonical_loops(func);
    let defs = Defs::new(func);
    let chosen = (0..loops.all.len()).filter(|&index| is_candidate(func, &defs, &loops, index));
    let chosen: Vec<usize> = chosen.collect();
    if chosen.is_empty() {
        return;
    }
    close(func, &defs, chosen.iter().map(|&index| loops.all[index].header));
    let cfg = Cfg::new(func);
    let (defs, known) = (Defs::new(func), KnownBits::new(func, &cfg));
    for index in chosen {
        let block = loops.all[index].header;
        let outcome = Shape::new(func, &defs, &known, &loops, index).and_then(|shape| {
            if !env.backend.flags().enable_licm()
                && shape.invariants.iter().any(Inst::accesses_memory)
            {
                return Err("a load would have to leave it, and `enable_licm` is off");
            }
            let (least, lanes) = (least_trips(func, &shape)?, shape.lanes());
            expand::run(func, shape, least);
            Ok(lanes)
        });
        match outcome {
            Ok(lanes) => remark(env, block, format_args!("vectorised: {lanes} iterations at once")),
            Err(why) => remark(env, block, format_args!("not vectorised: {why}")),
        }
    }
    simplify_cfg::run(func);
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
    let (mut all, mut lower, mut upper) = (0.0f32, 0.0, 0.0);
    for inst in insts {
        let feeds =
            |inner: &Inst| inner.kind() == Kind::Multiply && inst.uses().contains(&inner.def());
        let joins = |inner: &Inst| inst.row().joined.iter().any(|join| join.0 == inner.op);
        if insts.iter().any(|inner| feeds(inner) && joins(inner)) {
            continue;
        }
        all += 0.25;
        lower += if inst.row().slots & 0b1100 == 0 { 0.5 } else { 0.0 };
        upper += if inst.row().slots & 0b0011 == 0 { 0.5 } else { 0.0 };
    }
    all.max(lower).max(upper)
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
