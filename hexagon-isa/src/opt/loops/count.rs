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
use crate::mir::{Block, Edge, Env, Exit, Function, Inst, Regs};
use crate::target::{Op, Reg};
use alloc::vec;
use alloc::vec::Vec;

pub(crate) fn run(func: &mut Function, env: &mut Env) -> bool {
    let (cfg, loops) = canonical_loops(func);
    let (dominators, defs) = (Dominators::new(func, &cfg), Defs::new(func));
    let context = Context { cfg: &cfg, dominators: &dominators, defs: &defs };
    let calls = loops.with_calls(func);
    // How many levels of hardware loop are inside each loop.
    let mut inside = vec![0; loops.all.len()];
    for (index, this) in loops.all.iter().enumerate() {
        let outcome = match inside[index] {
            _ if calls[index] => Err("it makes a call"),
            2.. => Err("the loops inside it take both levels"),
            _ => convert(func, &context, &loops, index),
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

fn convert(
    func: &mut Function,
    context: &Context,
    loops: &Loops,
    index: usize,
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
    if this.parent.is_some_and(|parent| {
        counter.tops_up(func, context.defs, |reg| {
            is_left_over(func, context.defs, &loops.all[parent], reg)
        })
    }) {
        return Err("it seems to run only once or twice");
    }

    if follows_side_exit(func, context, loops, index, block) {
        return Err("its test can share a packet with the exit before it");
    }

    let mut insts = Vec::new();
    let (home, count) = match counter.formula(func, context, preheader) {
        Some(formula) => (preheader, counter.exact(func, &mut insts, formula)),
        None if block != latch.block => return Err("its counter may wrap, and is not tested last"),
        None => {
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

/// Whether `reg` is carried round `outer`, and is not simply one of its counters.
fn is_left_over(func: &Function, defs: &Defs, outer: &Loop, reg: Reg) -> bool {
    let index = func.blocks[outer.header].params.iter().position(|&param| param == reg);
    let next = index
        .zip(outer.simple())
        .map(|(index, (_, latch))| func.blocks[latch.block].edges[latch.edge].args[index]);
    next.is_some_and(|next| defs.inst(func, next).is_none_or(|step| !step.uses().contains(&reg)))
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
