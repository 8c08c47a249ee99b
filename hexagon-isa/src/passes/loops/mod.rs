//! Passes on loops, in SSA form.

pub(crate) mod exit_values;
pub(crate) mod hardware;
pub(crate) mod hoist;
mod induction;
pub(crate) mod masks;
mod overlap;
pub(crate) mod pipeline;
pub(crate) mod reassociate;
pub(crate) mod reciprocal;
pub(crate) mod rotate;
mod single_block;
pub(crate) mod strength;
mod trip_count;
pub(crate) mod unroll;
pub(crate) mod vectorize;
pub(crate) mod version;

use crate::analysis::{Cfg, Loops};
use crate::inst::{Kind, Op, Reg};
use crate::mir::{Block, Edge, Function, Inst, Regs};
use crate::pipeline::Env;
use alloc::vec::Vec;
use core::fmt;

/// The most loops that a value is taken out of, by a pass that does not count registers.
const MAX_HOIST_DEPTH: u32 = 8;

/// Finds the loops, having given each a preheader and a single back edge.
fn canonical_loops(func: &mut Function) -> (Cfg, Loops) {
    let (cfg, loops) = Loops::find(func);
    if loops.all.iter().all(|this| this.simple().is_some()) {
        return (cfg, loops);
    }
    for this in &loops.all {
        for back in [false, true] {
            if if back { this.latches.len() == 1 } else { this.preheader.is_some() } {
                continue;
            }
            let funnel = block_before(func, this.header);
            let is_latch = |pred| {
                this.latches
                    .binary_search_by_key(&pred, |l| (cfg.position(l.block), l.edge))
                    .is_ok()
            };
            for pred in cfg
                .preds(this.header)
                .iter()
                .filter(|p| is_latch((cfg.position(p.block), p.edge)) == back)
            {
                func.blocks[pred.block].edges[pred.edge].target = funnel;
            }
        }
    }
    let cfg = Cfg::new(func);
    // A preheader with one way in needs no parameters.
    crate::passes::ssa::simplify_cfg::remove_constant_params(func, &cfg);
    Loops::find(func)
}

/// A new block that takes the same parameters as `block`, and passes them on to it.
fn block_before(func: &mut Function, block: Block) -> Block {
    let before = func.new_block(func.blocks[block].cold);
    let params = func.blocks[block].params.clone();
    let args: Regs = params.iter().map(|param| func.new_reg(param.class())).collect();
    func.blocks[before].params = args.clone();
    func.blocks[before].jump(Edge { target: block, args });
    before
}

/// For each loop, whether it makes a call.
fn with_calls(func: &Function, loops: &Loops) -> Vec<bool> {
    loops.any_block(|block| func.blocks[block].insts.iter().any(|inst| inst.kind() == Kind::Call))
}

/// A predicate that holds if all of these do, made three at a time; `None` if there are none.
fn all_of(func: &mut Function, out: &mut Vec<Inst>, mut preds: Vec<Reg>) -> Option<Reg> {
    while preds.len() > 1 {
        let operands: Vec<Reg> = preds.drain(..preds.len().min(3)).collect();
        let op = if operands.len() == 3 { Op::PAndAnd } else { Op::PAnd };
        preds.insert(0, func.emit(out, op, &operands, &[]));
    }
    preds.pop()
}

fn remark(env: &mut Env, header: Block, text: fmt::Arguments) {
    env.observer.remark(format_args!("loop at {header}: {text}"));
}
