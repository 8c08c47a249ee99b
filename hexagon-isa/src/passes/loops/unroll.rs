//! Replaces a short loop with a constant count by copies of its body.
//!
//! Its counters then fold into offsets, its iterations overlap freely, and the loop round it may
//! become one that can be pipelined. The pipeliner does the partial unrolling, since only it can
//! tell when that pays. The growth for one loop is bounded.

use super::single_block::{SingleBlock, close};
use super::{canonical_loops, remark};
use crate::analysis::{Cfg, Defs};
use crate::inst::Op;
use crate::mir::{Exit, Function, HardwareLoop, Link};
use crate::passes::ssa::{dead_code, peephole, simplify_cfg};
use crate::pipeline::Env;
use crate::settings::Switch;
use alloc::vec::Vec;

/// The most instructions in all the copies, counters and addresses included.
const MAX_SIZE: u64 = 160;

pub(crate) fn run(func: &mut Function, env: &mut Env) {
    if !env.may_grow() || !func.insts().any(|inst| inst.op == Op::Loop0Imm) {
        return;
    }
    // The counters of these loops may have died.
    dead_code::run(func);
    let (_, loops) = canonical_loops(func);
    let defs = Defs::new(func);
    let chosen =
        (0..loops.all.len()).filter(|&index| loops.all[index].height == 0).filter_map(|index| {
            let this = SingleBlock::new(func, &defs, &loops, index).ok()?;
            let (trips, body) = (this.known_trips()?, &func.blocks[this.body]);
            (!body.cold && u64::from(trips) * body.insts.len().max(1) as u64 <= MAX_SIZE)
                .then_some((index, trips))
        });
    let chosen: Vec<(usize, u32)> = chosen.collect();
    if chosen.is_empty() {
        return;
    }
    close(func, &defs, chosen.iter().map(|&(index, _)| loops.all[index].header));
    for (index, trips) in chosen {
        let Ok(this) = SingleBlock::new(func, &defs, &loops, index) else { continue };
        remark(env, this.body, format_args!("unrolled into {trips} copies"));
        this.remove_set_up(func);
        this.append_copies(func, this.preheader, &this.firsts, trips);
    }
    Cfg::new(func);
    simplify_cfg::run(func);
    if env.is_on(Switch::Peephole) {
        peephole::run(func);
    }
    demote(func);
}

/// A `loop1` that no longer has a hardware loop inside becomes a `loop0`, whose end takes a word less.
fn demote(func: &mut Function) {
    let (_, loops) = canonical_loops(func);
    for this in loops.all.iter().filter(|this| this.height == 0) {
        let Some((preheader, latch)) = this.simple() else { continue };
        let Exit::EndLoop(old) = func.blocks[latch.block].exit else { continue };
        let new = HardwareLoop { level: 0, ..old };
        let link = Link::Loop;
        if let Some(set_up) =
            func.blocks[preheader].insts.iter_mut().find(|inst| inst.link == link(old))
        {
            set_up.op = if set_up.uses().is_empty() { Op::Loop0Imm } else { Op::Loop0 };
            set_up.link = link(new);
            func.blocks[latch.block].exit = Exit::EndLoop(new);
        }
    }
}
