//! Lets the loop hardware count iterations.
//!
//! ```text
//! top: work; i += 1; if i < n goto top    =>    loop0(top, count); top: { work }:endloop0
//! ```
//!
//! The loop needs an exit that every iteration reaches and that compares a counter with a bound,
//! and must make no call, since a callee may use the loop registers. Other exits stay as they are.
//! A loop round a `loop0` takes `loop1`. If the count may be inexact, the whole is wrapped in a loop
//! that starts it again. Linear in the size of the loops.

use super::induction::Induction;
use super::trip_count::{Context, Count, Counter};
use super::{block_before, canonical_loops, remark, with_calls};
use crate::analysis::{Cfg, Defs, Dominators, Linear, Loop, Loops};
use crate::inst::{Op, Reg};
use crate::mir::{Block, Edge, Exit, Function, HardwareLoop, Inst, Link, Regs};
use crate::pipeline::Env;
use alloc::vec;
use alloc::vec::Vec;

pub(crate) fn run(func: &mut Function, env: &mut Env) {
    let (cfg, loops) = canonical_loops(func);
    let (dominators, defs) = (Dominators::new(func, &cfg), Defs::new(func));
    let context = Context { cfg: &cfg, dominators: &dominators, defs: &defs };
    let calls = with_calls(func, &loops);
    // How many levels of hardware loop are inside each loop.
    let mut inside = vec![0; loops.all.len()];
    for (index, this) in loops.all.iter().enumerate() {
        let outcome = match inside[index] {
            _ if calls[index] => Err("it makes a call"),
            2.. => Err("the loops inside it take both levels"),
            level => convert(func, &context, &loops, index, level),
        };
        match outcome {
            Ok(()) => remark(env, this.header, format_args!("became loop{}", inside[index])),
            Err(why) => remark(env, this.header, format_args!("not a hardware loop: {why}")),
        }
        if let Some(parent) = this.parent {
            inside[parent] = inside[parent].max(inside[index] + u8::from(outcome.is_ok()));
        }
    }
    Cfg::new(func);
}

/// The instruction that starts a hardware loop.
pub(super) fn set_up(
    hardware: HardwareLoop,
    func: &mut Function,
    trips: &Linear,
    out: &mut Vec<Inst>,
) {
    let (by_register, by_number) =
        [(Op::Loop0, Op::Loop0Imm), (Op::Loop1, Op::Loop1Imm)][usize::from(hardware.level)];
    let inst = match trips.as_number().filter(|&number| by_number.row().fits(&[0, number])) {
        Some(number) => Inst::new(by_number, &[], &[0, number]),
        None => Inst::new(by_register, &[trips.build(func, out)], &[0]),
    };
    out.push(inst.linked(Link::Loop(hardware)));
}

pub(super) fn new_loop(func: &mut Function, level: u8) -> HardwareLoop {
    func.hardware_loops += 1;
    HardwareLoop { id: func.hardware_loops - 1, level }
}

fn convert(
    func: &mut Function,
    context: &Context,
    loops: &Loops,
    index: usize,
    level: u8,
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

    let mut insts = core::mem::take(&mut induction.setup);
    let (home, count) = match counter.exact(func, context, preheader, &mut insts) {
        Some(count) => (preheader, count),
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
    let hardware = new_loop(func, level);
    set_up(hardware, func, &trips, &mut insts);
    func.blocks[home].insts.append(&mut insts);
    let data = &mut func.blocks[block];
    data.exit = Exit::EndLoop(hardware);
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
