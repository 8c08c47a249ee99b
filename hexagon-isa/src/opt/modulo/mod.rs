//! Overlaps the iterations of inner loops, by modulo scheduling.
//!
//! A new iteration starts every few packets, the *interval*, while earlier ones are still under way.
//! The body is cut into *stages* of that length. The kernel runs one stage each of several
//! iterations, a prologue fills it and an epilogue drains it. The body is tried as it is and
//! unrolled, and with and without a test that its arrays do not overlap; the cheapest plan wins if
//! it beats the plain loop. That loop stays, for short counts, overlapping arrays and left-over
//! iterations. Each loop has a fixed budget of work, and so has the function: its deepest loops go first.

mod body;
mod expand;
mod graph;
mod place;
mod search;

use super::schedule::Estimator;
use crate::analysis::dependence::Streams;
use crate::analysis::{Cfg, CountedLoop, Defs, Induction, Loops};
use crate::edit::{canonical_loops, close_regions};
use crate::mir::{Block, Env, Function, Inst};
use crate::target::Kind;
use crate::target::settings::Switch;
use alloc::vec::Vec;
use body::{Body, Source};
use core::cmp::Reverse;
use search::{Budget, Schedule};

/// The most instructions in a body; in an unrolled body; and in prologue, kernel and epilogue.
pub(crate) const MAX_BODY: usize = 96;
const MAX_UNROLLED: usize = 64;
const MAX_EXPANDED: usize = 256;
const MAX_STAGES: usize = 5;
/// What a count that is not known is taken to be.
const USUAL_TRIPS: u8 = 40;
/// A plan must cost less than this share of the best simpler one.
const WORTHWHILE: f32 = 0.95;

struct Plan {
    body: Body,
    schedule: Schedule,
    /// Whether the schedule needs the arrays not to overlap.
    tests_overlap: bool,
}

pub(crate) fn run(func: &mut Function, env: &mut Env) -> bool {
    let (cfg, loops) = canonical_loops(func);
    let defs = Defs::new(func);
    let mut candidates = Vec::new();
    for index in (0..loops.all.len()).filter(|&index| loops.all[index].height == 0) {
        match candidate(func, &cfg, &defs, &loops, index) {
            Ok(found) => candidates.push(found),
            Err(why) => env.remark(loops.all[index].header, format_args!("not pipelined: {why}")),
        }
    }
    if candidates.is_empty() {
        return false;
    }
    // The values that one loop hands to another are renamed here, so look at each only afterwards.
    close_regions(func, candidates.iter().map(|&(_, index)| &loops.all[index].blocks[..]));
    let defs = Defs::new(func);
    let (mut estimator, mut budget) = (Estimator::default(), Budget::for_function());
    candidates.sort_by_key(|&(_, index)| Reverse(loops.all[index].depth));
    for (block, index) in candidates {
        if budget.start_loop().is_none() {
            env.remark(block, format_args!("not pipelined: the function has too many loops"));
            continue;
        }
        let Ok(this) = CountedLoop::of_one_block(func, &cfg, &defs, &loops, index) else {
            continue;
        };
        let Some(induction) = Induction::new(func, &defs, &loops, index) else { continue };
        let streams = Streams::new(&induction, &func.blocks[block].insts);
        let source = Source::new(func, &this, &streams);
        match best_plan(func, env, &mut estimator, &this, &source, &streams, &mut budget) {
            Ok(plan) => {
                let Plan { body: Body { copies, .. }, schedule, .. } = &plan;
                let (packets, stages) = (schedule.packets(), schedule.stages);
                env.remark(
                    block,
                    format_args!(
                        "pipelined: {packets} packets for {copies} iterations, in {stages} stages"
                    ),
                );
                expand::run(func, &this, &plan, &streams);
            }
            Err(why) => env.remark(block, format_args!("not pipelined: {why}")),
        }
    }
    func.sort_blocks();
    true
}

fn candidate(
    func: &Function,
    cfg: &Cfg,
    defs: &Defs,
    loops: &Loops,
    index: usize,
) -> Result<(Block, usize), &'static str> {
    let block = CountedLoop::of_one_block(func, cfg, defs, loops, index)?.header;
    let data = &func.blocks[block];
    let is_ordinary = |inst: &Inst| {
        inst.kind() != Kind::System
            && !inst.access.atomic
            && (inst.is_trap() || inst.row().writes.is_empty())
    };
    match data.insts.len() {
        _ if data.cold => Err("it is cold"),
        _ if data.usual_trips.is_some_and(|trips| trips < 4) => {
            Err("it only does what another loop leaves")
        }
        0 => Err("it is empty"),
        length if length > MAX_BODY => Err("it is too long"),
        _ if !data.insts.iter().all(is_ordinary) => Err("it holds an atomic access or a barrier"),
        _ => Ok((block, index)),
    }
}

/// Costs count a packet and a cycle alike, so that a packet saved at the price of a stall gains little.
fn best_plan(
    func: &mut Function,
    env: &Env,
    estimator: &mut Estimator,
    this: &CountedLoop,
    source: &Source,
    streams: &Streams,
    budget: &mut Budget,
) -> Result<Plan, &'static str> {
    let usual = func.blocks[this.header].usual_trips.unwrap_or(USUAL_TRIPS);
    let trips = this.known_trips().unwrap_or(usual.into()) as f32;
    let once = Body::new(func, source, 1);
    let (packets, cycles) = estimator.packets_and_cycles(func, &source.insts_without_steps());
    // The moves that the allocator will add come last, and mostly take a packet of their own.
    let has_moves = once.nodes.iter().any(|node| node.inst.copied().is_some());
    let packets = (packets + usize::from(has_moves)).max(search::slot_bound(&once));
    let plain = (packets + cycles.max(packets).max(graph::recurrence_bound(&once))) as f32;

    let (mut best, mut best_cost) = (None, plain * trips);
    let factors: &[usize] = if env.target.is_on(Switch::Unrolling) { &[1, 2, 4] } else { &[1] };
    for &copies in
        factors.iter().filter(|&&copies| copies == 1 || copies * once.nodes.len() <= MAX_UNROLLED)
    {
        let unrolled = Body::new(func, source, copies);
        let rounds = trips / copies as f32;
        let left_over = this
            .known_trips()
            .map_or((copies - 1) as f32 / 2.0, |trips| (trips as usize % copies) as f32);
        let most_stages =
            (MAX_EXPANDED / unrolled.nodes.len()).min(MAX_STAGES).min(rounds as usize);
        for tests_overlap in
            [false, true].into_iter().filter(|&tests| !tests || streams.conflicts().len() > 0)
        {
            let tests = if tests_overlap { streams.conflicts().len() } else { 0 };
            let guards = usize::from(this.known_trips().is_none()) * (1 + usize::from(copies > 1));
            let fixed = 2.0 * (1 + guards + tests) as f32 + left_over * plain;
            // No interval beyond this can pay.
            let longest = (WORTHWHILE * best_cost - fixed) / (2.0 * rounds);
            let found = search::run(
                func,
                &unrolled,
                tests_overlap,
                (longest as usize, most_stages),
                budget,
            );
            let Some((body, schedule)) = found else { continue };
            let each = (schedule.packets() + schedule.cycles) as f32;
            let cost = fixed + each * (rounds + 0.75 * (schedule.stages - 1) as f32);
            if cost < WORTHWHILE * best_cost {
                (best, best_cost) = (Some(Plan { body, schedule, tests_overlap }), cost);
            }
        }
    }
    best.ok_or(if streams.has_unknown_conflicts() {
        "its loads may read what earlier iterations store"
    } else {
        "no overlap of its iterations would save enough"
    })
}
