//! Replaces a short loop with a constant count by copies of its body.
//!
//! Its counters then fold into offsets, its iterations overlap freely, and the loop round it may
//! become one that can be pipelined. The pipeliner does the partial unrolling, since only it can
//! tell when that pays. The growth for one loop is bounded.

use super::count;
use crate::analysis::{CountedLoop, Defs};
use crate::edit::{canonical_loops, close_regions};
use crate::mir::{BlockData, Env, Function};
use crate::target::Op;
use alloc::vec::Vec;

/// The most instructions in all the copies, counters and addresses included.
const MAX_SIZE: u64 = 160;

/// Unrolls the loops inside others that are too short for the vectoriser, so that it sees the ones round them.
pub(crate) fn flatten(func: &mut Function, env: &mut Env) -> bool {
    let is_short = |trips: u32, body: &BlockData| trips < 8 && trips != 4 && is_small(trips, body);
    count::run_on_constant(func, is_short) && run(func, env)
}

fn is_small(trips: u32, body: &BlockData) -> bool {
    !body.cold && u64::from(trips) * body.insts.len().max(1) as u64 <= MAX_SIZE
}

pub(crate) fn run(func: &mut Function, env: &mut Env) -> bool {
    if !func.insts().any(|inst| inst.op == Op::CountImm) {
        return false;
    }
    let (cfg, loops) = canonical_loops(func);
    let defs = Defs::new(func);
    let chosen = (0..loops.all.len()).filter_map(|index| {
        let this = CountedLoop::of_one_block(func, &cfg, &defs, &loops, index).ok()?;
        let (trips, body) = (this.known_trips()?, &func.blocks[this.header]);
        is_small(trips, body).then_some((this, trips))
    });
    let chosen: Vec<(CountedLoop, u32)> = chosen.collect();
    if chosen.is_empty() {
        return false;
    }
    close_regions(func, chosen.iter().map(|(this, _)| &this.blocks[..]));
    for (this, trips) in chosen {
        env.remark(this.header, format_args!("unrolled into {trips} copies"));
        // Closing may have renamed these.
        let firsts = func.blocks[this.preheader].edges[0].args.clone();
        this.append_copies(func, this.preheader, &firsts, trips);
    }
    func.sort_blocks();
    true
}
