//! Works out loops' counts before they start, and so makes them counted loops.
//!
//! ```text
//! top: work; i += 1; if i < n goto top    =>    c = count(n - i); top: work; repeat c, top
//! ```
//!
//! The loop needs an exit that every iteration reaches and that compares a counter with a bound,
//! and must make no call, since a callee may use the loop registers. Other exits stay as they are.
//! The hardware has two levels. If the count may be inexact, the whole is wrapped in a loop
//! that starts it again. Linear in the size of the loops.

use super::copies::start_count;
use super::trips::Count;
use crate::analysis::trip_count::{Context, Counter};
use crate::analysis::{Defs, Dominators, Induction, Linear, Loop, Loops};
use crate::edit::{block_before, canonical_loops};
use crate::mir::{Block, BlockData, Edge, Env, Exit, Function, Inst, Regs};
use crate::target::{Op, Reg};
use alloc::vec;
use alloc::vec::Vec;

pub(crate) fn run(func: &mut Function, env: &mut Env) -> bool {
    let (cfg, loops) = canonical_loops(func);
    let (dominators, defs) = (Dominators::of(func, &cfg), Defs::new(func));
    let context = Context { cfg: &cfg, dominators: &dominators, defs: &defs };
    let calls = loops.with_calls(func);
    // How many levels of hardware loop are inside each loop.
    let mut inside = vec![0; loops.all.len()];
    for (index, this) in loops.all.iter().enumerate() {
        let outcome = match inside[index] {
            _ if calls[index] => Err("it makes a call"),
            _ if func.blocks[this.header].cold => Err("it is cold"),
            2.. => Err("the loops inside it take both levels"),
            _ => convert(func, &context, &loops, index, |_, _| true),
        };
        match outcome {
            Ok(()) => env.remark(this.header, format_args!("became loop{}", inside[index])),
            Err(why) => env.remark(this.header, format_args!("not a hardware loop: {why}")),
        }
        if let Some(parent) = this.parent {
            inside[parent] = inside[parent].max(inside[index] + u8::from(outcome.is_ok()));
        }
    }
    func.sort_blocks();
    func.has_counted_loops()
}

/// Counts only the loops of one block that lie in another, if their count is known and they are `wanted`.
pub(super) fn run_on_constant(func: &mut Function, wanted: fn(u32, &BlockData) -> bool) -> bool {
    let (cfg, loops) = canonical_loops(func);
    let is_inner =
        |this: &Loop| this.parent.is_some() && this.height == 0 && this.blocks.len() == 1;
    if !loops.all.iter().any(is_inner) {
        return false;
    }
    let (dominators, defs) = (Dominators::of(func, &cfg), Defs::new(func));
    let context = Context { cfg: &cfg, dominators: &dominators, defs: &defs };
    let (calls, mut changed) = (loops.with_calls(func), false);
    for index in (0..loops.all.len()).filter(|&index| is_inner(&loops.all[index]) && !calls[index])
    {
        let is_wanted = |count: &Count, body: &BlockData| {
            count.trips.as_number().is_some_and(|trips| trips > 0 && wanted(trips as u32, body))
        };
        changed |= convert(func, &context, &loops, index, is_wanted).is_ok();
    }
    func.sort_blocks();
    changed
}

fn convert(
    func: &mut Function,
    context: &Context,
    loops: &Loops,
    index: usize,
    is_wanted: impl Fn(&Count, &BlockData) -> bool,
) -> Result<(), &'static str> {
    let this = &loops.all[index];
    let (preheader, latch) = this.simple().ok_or("it has several entries")?;
    let mut induction =
        Induction::new(func, context.defs, loops, index).ok_or("it has several entries")?;
    let mut found = Err("no exit is tested in every iteration");
    for &block in this.blocks.iter().filter(|&&block| {
        block == latch.block
            || !loops.has_irregular_cycles && context.dominators.dominates(block, latch.block)
    }) {
        let stays = |edge: &Edge| loops.contains(index, edge.target);
        if let (Exit::Branch(pred), [yes, no]) =
            (func.blocks[block].exit, &func.blocks[block].edges[..])
            && stays(yes) != stays(no)
        {
            let counter = Counter::new(func, context.defs, &induction, pred, stays(yes));
            if counter.is_ok() || found.is_err() {
                found = counter.map(|counter| (block, stays(yes), counter));
            }
        }
    }
    let (block, stays_if, counter) = found?;
    if follows_side_exit(func, context, loops, index, block) {
        return Err("its test can share a packet with the exit before it");
    }

    let formula = counter.formula(func, context, preheader);
    let mut insts = Vec::new();
    let count = match formula {
        Some(formula) => counter.exact(func, &mut insts, formula),
        None => counter.tested(func, &mut insts),
    };
    if !is_wanted(&count, &func.blocks[this.header]) {
        return Err("it is left for later");
    }
    // A loop whose count changes with the loop round it is often short, so that count must cost little.
    let body: usize = this.blocks.iter().map(|&block| func.blocks[block].insts.len()).sum();
    let changes = |reg: Reg| {
        let home = context.defs.block(reg).zip(this.parent);
        home.is_some_and(|(home, parent)| loops.contains(parent, home))
    };
    if this.height == 0 && 3 * insts.len() > 2 * body && counter.distance().regs().any(changes) {
        return Err("its count would cost as much as an iteration");
    }
    let (home, count) = match count.unfinished {
        None => (preheader, count),
        Some(_) if block != latch.block => {
            return Err("its counter may wrap, and is not tested last");
        }
        Some(_) => {
            insts.clear();
            let restart = block_before(func, this.header);
            func.blocks[preheader].edges[0].target = restart;
            induction.restart(&func.blocks[this.header].params, &func.blocks[restart].params);
            let Exit::Branch(pred) = func.blocks[block].exit else {
                unreachable!("the counter came from a branch")
            };
            let counter = Counter::new(func, context.defs, &induction, pred, stays_if)?;
            (restart, counter.tested(func, &mut insts))
        }
    };
    let Count { trips, unfinished } = count;
    let count = start_count(func, &mut insts, &trips);
    func.blocks[home].insts.append(&mut insts);
    let data = &mut func.blocks[block];
    data.exit = Exit::Repeat(count);
    if !stays_if {
        data.edges.swap(0, 1);
    }
    if let Some(unfinished) = unfinished {
        let end = func.split_edge(block, 1);
        let args = first_iteration_values(func, &induction, this.header, home, block, end);
        let leave = func.blocks[end].edges[0].clone();
        func.blocks[end].branch(unfinished, Edge { target: home, args }, leave);
    }
    Ok(())
}

/// Whether `block` only counts, and comes straight after another exit. The end of a hardware loop
/// would be an empty packet there.
fn follows_side_exit(
    func: &Function,
    context: &Context,
    loops: &Loops,
    index: usize,
    block: Block,
) -> bool {
    let only_counts = |inst: &Inst| {
        matches!(inst.op, Op::AddImm | Op::Set | Op::PNot) || inst.row().opposite.is_some()
    };
    let leaves =
        |pred: Block| func.blocks[pred].successors().any(|next| !loops.contains(index, next));
    matches!(context.cfg.preds(block), [pred] if leaves(pred.block))
        && func.blocks[block].insts.iter().all(only_counts)
}

/// The header's arguments after exactly one iteration. Induction variables are worked out afresh in
/// `end`, so that they need not be kept in the loop.
fn first_iteration_values(
    func: &mut Function,
    induction: &Induction,
    header: Block,
    restart: Block,
    latch: Block,
    end: Block,
) -> Regs {
    let mut args = func.blocks[latch].edges[0].args.clone();
    let mut insts = Vec::new();
    for (index, arg) in args.iter_mut().enumerate() {
        let (param, first): (Reg, Reg) =
            (func.blocks[header].params[index], func.blocks[restart].params[index]);
        if let Some(affine) = induction.of(param) {
            *arg = affine.step.plus(&Linear::reg(first), 1).build(func, &mut insts);
        }
    }
    func.blocks[end].insts = insts;
    args
}
