//! Does several iterations of an inner loop at once.
//!
//! ```text
//! s += memh(a++#2) * memh(b++#2)    =>    ss += vrmpyh(memd(a++#8), memd(b++#8))
//! ```
//!
//! `plan` says what a loop computes, at no particular width, and `pairs` writes that in packed
//! instructions. A test before the loop checks that the count is long enough, that no store is near
//! another array, and what alignment is needed. If it fails, the loop runs as it was. For hardware
//! loops of one block that cannot trap. Linear.

pub(crate) mod hvx;
mod pairs;
mod plan;

use crate::analysis::{Cfg, CountedLoop, Defs, KnownBits};
use crate::edit::{canonical_loops, close_regions};
use crate::mir::{Env, Function, Inst};
use crate::target::Kind;
use alloc::vec::Vec;
use plan::Plan;

const MAX_BODY: usize = 48;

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
    let cfg = Cfg::of(func);
    let (defs, known) = (Defs::new(func), KnownBits::new(func, &cfg));
    for index in chosen {
        let block = loops.all[index].header;
        let outcome = Plan::new(func, &cfg, &defs, &known, &loops, index).and_then(|plan| {
            if !env.target.flags().enable_licm()
                && plan.invariants.iter().any(Inst::accesses_memory)
            {
                return Err("a load would have to leave it, and `enable_licm` is off");
            }
            pairs::run(func, &plan)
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
    inst.guard.is_none()
        && !inst.row().is_hvx()
        && (is_access || inst.is_movable() && inst.kind().is_pure())
}
