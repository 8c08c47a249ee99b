//! Tests before a loop that its stores miss what it reads, and runs a copy that relies on that.
//!
//! ```text
//! for i: s.sum += table[p[i]]    =>    if apart: { x = s.sum; for i: x += table[p[i]]; s.sum = x }
//! ```
//!
//! In the copy, what is read at a fixed address stays in a register, even if the loop updates it; and
//! other loads may pass the stores. The pipeliner makes its own, finer test for plain arrays, so a
//! loop that has only those is left to it. For inner counted loops of a bounded size.

mod cells;
mod survey;

use super::guards::{all_of, apart, has_trips};
use crate::analysis::{Cfg, CountedLoop, Defs, KnownBits, Linear, Liveness, Loops};
use crate::edit::{canonical_loops, close_regions};
use crate::mir::{Edge, Env, Function};
use crate::target::{Kind, budget};
use alloc::vec::Vec;
use survey::Survey;

const MAX_BODY: usize = 256;
/// With fewer iterations the tests cost more than they save.
const MIN_TRIPS: i32 = 6;

pub(crate) fn run(func: &mut Function, env: &mut Env) -> bool {
    let (cfg, loops) = canonical_loops(func);
    let defs = Defs::new(func);
    let candidates = (0..loops.all.len()).filter_map(|it| candidate(func, &cfg, &defs, &loops, it));
    let mut chosen: Vec<CountedLoop> = candidates.collect();
    if chosen.is_empty() {
        return false;
    }
    let (known, liveness) = (KnownBits::new(func, &cfg), Liveness::new(func, &cfg, &defs));
    let mut rooms = alloc::vec![0; loops.all.len()];
    chosen.retain(|this| {
        let live = this.blocks.iter().map(|&block| liveness.words_out(block)).max().unwrap_or(0);
        rooms[this.index] = budget::BETWEEN_BLOCKS.saturating_sub(live);
        Survey::new(func, &defs, &loops, &known, this, rooms[this.index]).is_some()
    });
    if chosen.is_empty() {
        return false;
    }
    // Closing renames values, so each loop is surveyed again.
    close_regions(func, chosen.iter().map(|this| &this.blocks[..]));
    let defs = Defs::new(func);
    for index in chosen.iter().map(|this| this.index) {
        let Ok(this) = CountedLoop::new(func, &cfg, &defs, &loops, index) else { continue };
        if let Some(survey) = Survey::new(func, &defs, &loops, &known, &this, rooms[index]) {
            let tests = survey.tests.len();
            env.remark(this.header, format_args!("its stores miss its loads, by {tests} tests"));
            split(func, &this, survey);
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
) -> Option<CountedLoop> {
    let header = &func.blocks[loops.all[index].header];
    let is_short = header.usual_trips.is_some_and(|trips| i32::from(trips) < MIN_TRIPS);
    if loops.all[index].height > 0 || header.cold || is_short {
        return None;
    }
    let this = CountedLoop::new(func, cfg, defs, loops, index).ok()?;
    let insts = || this.blocks.iter().flat_map(|&block| &func.blocks[block].insts);
    let is_fit = insts().count() + this.blocks.len() <= MAX_BODY
        && insts().any(|inst| inst.kind().is_store())
        && !insts().any(|inst| inst.access.atomic || inst.kind() == Kind::System)
        && !insts().any(|inst| inst.row().is_hvx())
        && this.known_trips().is_none_or(|trips| trips >= MIN_TRIPS as u32);
    is_fit.then_some(this)
}

fn split(func: &mut Function, this: &CountedLoop, survey: Survey) {
    let (fast, cloned) = this.copy(func, this.firsts.clone(), &this.trips);
    // The meaning checker follows a promise only within a block.
    for sites in survey.sites.chunk_by(|a, b| a.block == b.block) {
        let group = func.new_group();
        for site in sites.iter().filter(|site| site.is_promised) {
            func.blocks[cloned.block(site.block)].insts[site.index].access.group = group;
        }
    }
    cells::keep(func, this, &survey, fast, &cloned);

    let mut first = Vec::new();
    let trips = this.trips.build(func, &mut first);
    let is_long = match survey.tests.is_empty() {
        true => None,
        false => has_trips(func, &mut first, this, MIN_TRIPS, true),
    };
    let checks = func.new_block(false);
    let plain = this.choose(func, first, is_long, checks, trips);
    func.blocks[this.header].usual_trips = Some(2);

    let mut insts = survey.setup;
    let later = this.trips.clone().plus(&Linear::number(1), -1);
    let pairs = survey.tests.iter().map(|pair| pair.map(|extent| &survey.extents.0[extent]));
    let holds = pairs.map(|both| apart(func, &mut insts, both, &later)).collect();
    let holds = all_of(func, &mut insts, holds);
    let data = &mut func.blocks[checks];
    data.insts = insts;
    let args = this.firsts.iter().copied().chain([trips]).collect();
    match holds {
        Some(holds) => data.branch(holds, Edge::to(fast), Edge { target: plain, args }),
        None => data.jump(Edge::to(fast)),
    }
    data.likely_edge = holds.map(|_| 0);
}
