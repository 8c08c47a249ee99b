//! Works out the counters that a loop leaves behind, so that the loop need not keep them.
//!
//! ```text
//! top: j = i + 1; ...; if c goto top(j); use(i)    =>    ...; use(j - 1)
//! ```
//!
//! A counter's old value would need a register of its own, and a copy on the way round. In a
//! hardware loop of one block, a counter that only later code reads then follows from the count.
//! Linear.

use crate::analysis::{CountedLoop, Defs, Dominators, Linear, Loops};
use crate::edit::{Aliases, Renaming, canonical_loops};
use crate::mir::{Block, Function, Inst};
use crate::target::{Op, Reg};
use alloc::vec::Vec;
use cranelift_codegen::FxHashMap;

/// A parameter of a loop's header, whose next value is `step` more and is made in `home`.
#[derive(Clone, Copy)]
struct Counter {
    index: usize,
    first: Reg,
    next: Reg,
    step: i32,
    home: Block,
}

pub(crate) fn run(func: &mut Function) -> bool {
    let (cfg, loops) = canonical_loops(func);
    let defs = Defs::new(func);
    let counters = counters(func, &defs, &loops);
    if counters.is_empty() {
        return false;
    }
    let dominators = Dominators::of(func, &cfg);
    // Whether `reg` is a counter that has been stepped in `from`, and `to` is beyond its loop.
    let is_old = |reg: Reg, from: Block, to: Block| {
        counters.get(&reg).is_some_and(|counter| {
            !loops.contains(counter.index, to) && dominators.dominates(counter.home, from)
        })
    };
    let mut aliases = Aliases::default();
    for index in (0..loops.all.len()).filter(|&index| loops.all[index].height == 0) {
        if let Ok(single) = CountedLoop::of_one_block(func, &cfg, &defs, &loops, index) {
            count_ahead(func, &single, &counters, &mut aliases);
        }
    }
    for position in 0..func.order.len() {
        let block = func.order[position];
        step_back(func, &counters, block, |reg| is_old(reg, block, block));
        for edge in 0..func.blocks[block].edges.len() {
            let target = func.blocks[block].edges[edge].target;
            if func.blocks[block].edges[edge].args.iter().any(|&arg| is_old(arg, block, target)) {
                let way_out = func.split_edge(block, edge);
                step_back(func, &counters, way_out, |reg| is_old(reg, block, target));
            }
        }
    }
    func.sort_blocks();
    aliases.apply(func);
    !aliases.is_empty()
}

fn counters(func: &Function, defs: &Defs, loops: &Loops) -> FxHashMap<Reg, Counter> {
    let mut counters = FxHashMap::default();
    for (index, this) in loops.all.iter().enumerate() {
        let Some((preheader, latch)) = this.simple() else { continue };
        let firsts = &func.blocks[preheader].edges[0].args;
        let nexts = &func.blocks[latch.block].edges[latch.edge].args;
        for ((&param, &first), &next) in
            func.blocks[this.header].params.iter().zip(firsts).zip(nexts)
        {
            let add =
                defs.inst(func, next).filter(|add| add.is(Op::AddImm) && add.uses() == [param]);
            if let Some((add, home)) = add.zip(defs.block(next)) {
                counters.insert(param, Counter { index, first, next, step: add.imms[0], home });
            }
        }
    }
    counters
}

/// Makes `block` get each counter that `is_old` from its next value.
fn step_back(
    func: &mut Function,
    counters: &FxHashMap<Reg, Counter>,
    block: Block,
    is_old: impl Fn(Reg) -> bool,
) {
    let mut old: Vec<Reg> = func.blocks[block].exit_uses().filter(|&reg| is_old(reg)).collect();
    for inst in &func.blocks[block].insts {
        func.each_use(inst, |reg| old.extend(is_old(reg).then_some(reg)));
    }
    if old.is_empty() {
        return;
    }
    old.sort_unstable();
    old.dedup();
    let mut renaming = Renaming::default();
    let steps = old.into_iter().map(|reg| {
        let Counter { next, step, .. } = counters[&reg];
        Inst::new(Op::AddImm, &[renaming.fresh(func, reg), next], &[step.wrapping_neg()])
    });
    let steps: Vec<Inst> = steps.collect();
    func.map_block_uses(block, |reg| renaming.get(reg));
    func.blocks[block].insts.splice(0..0, steps);
}

/// Puts in the preheader the last value of each counter that the loop does nothing with but step.
fn count_ahead(
    func: &mut Function,
    this: &CountedLoop,
    counters: &FxHashMap<Reg, Counter>,
    aliases: &mut Aliases,
) {
    let mut reads: FxHashMap<Reg, u32> = FxHashMap::default();
    let mut read = |reg: Reg| *reads.entry(reg).or_default() += 1;
    func.blocks[this.header].insts.iter().for_each(|inst| func.each_use(inst, &mut read));
    this.nexts(func).into_iter().for_each(read);
    let mut insts = Vec::new();
    for param in this.params(func) {
        if let Some(&Counter { first, next, step, .. }) = counters.get(&param)
            && reads[&param] + reads[&next] == 2
        {
            let last = Linear::reg(first).plus(&this.trips, step).build(func, &mut insts);
            aliases.set(next, last);
        }
    }
    func.blocks[this.preheader].insts.append(&mut insts);
}
