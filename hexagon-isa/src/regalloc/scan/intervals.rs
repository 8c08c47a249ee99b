//! For each value, one stretch of the block order that covers wherever it is live.
//!
//! That runs from its definition to its last use, or to the end of the outermost cycle which is round
//! that use and not round the definition. A block's dominators must come before it.

use super::UNITS;
use crate::analysis::Frequencies;
use crate::mir::{Block, Function, Inst};
use crate::target::{Reg, RegSet};
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::entity::EntityRef;

/// The points of one instruction. A tied input is copied to the result's place before the others are read.
const TIED_READ: u32 = 0;
const EARLY_WRITE: u32 = 1;
const READ: u32 = 2;
const WRITE: u32 = 3;
const POINTS: u32 = 4;

#[derive(Clone, Copy)]
pub(super) struct Interval {
    pub start: u32,
    pub end: u32,
    /// How often it is named.
    pub weight: f32,
    /// A register, physical or virtual, that it would like to share.
    pub hint: Reg,
}

pub(super) struct CallSite {
    /// What is live after this point, and at it, must survive the call.
    pub point: u32,
    /// For each unit, the point of the first call from this one on that takes it.
    pub next_loss: [u32; UNITS],
}

pub(super) struct Intervals {
    /// The values, by their starts.
    pub in_order: Vec<Reg>,
    pub calls: Vec<CallSite>,
    /// By the first unit of each value.
    by_unit: Vec<Interval>,
}

struct Walk<'a> {
    func: &'a Function,
    found: Intervals,
    /// The first and last points of the cycles that the walk is in, each inside the one before.
    cycles: Vec<(u32, u32)>,
    frequency: f32,
    losses: Vec<(u32, RegSet)>,
}

impl Intervals {
    pub fn new(func: &Function, frequencies: &Frequencies) -> Intervals {
        let unseen = Interval { start: 0, end: 0, weight: 0.0, hint: Reg::NONE };
        let found = Intervals {
            in_order: Vec::with_capacity(func.units()),
            calls: Vec::new(),
            by_unit: vec![unseen; func.units()],
        };
        let mut walk = Walk { func, found, cycles: Vec::new(), frequency: 0.0, losses: Vec::new() };
        for (&block, (start, cycle_end)) in func.order.iter().zip(starts_and_cycle_ends(func)) {
            while walk.cycles.pop_if(|&mut (_, last)| last < start).is_some() {}
            walk.cycles.extend((cycle_end > start).then_some((start, cycle_end)));
            walk.frequency = frequencies.block(block);
            walk.block(block, start);
        }
        let mut next_loss = [u32::MAX; UNITS];
        for &(point, lost) in walk.losses.iter().rev() {
            lost.iter()
                .take_while(|reg| reg.unit() < UNITS)
                .for_each(|reg| next_loss[reg.unit()] = point);
            walk.found.calls.push(CallSite { point, next_loss });
        }
        walk.found.calls.reverse();
        walk.found
    }

    pub fn of(&self, value: Reg) -> &Interval {
        &self.by_unit[value.unit()]
    }
}

/// For each block in order: its first point, and the last point that can get back to it without passing
/// above it, or 0. The parameters and the exit each count as an instruction.
fn starts_and_cycle_ends(func: &Function) -> Vec<(u32, u32)> {
    let mut positions = vec![usize::MAX; func.blocks.len()];
    let (mut spans, mut point) = (Vec::with_capacity(func.order.len()), 0);
    for (position, &block) in func.order.iter().enumerate() {
        positions[block.index()] = position;
        spans.push((point, 0));
        point += POINTS * (func.blocks[block].insts.len() as u32 + 2);
        for target in func.blocks[block].successors() {
            if let Some(span) = spans.get_mut(positions[target.index()]) {
                span.1 = point - 1;
            }
        }
    }
    // A cycle that overlaps a later one takes it in.
    let mut later: Vec<(u32, u32)> = Vec::new();
    for span in spans.iter_mut().rev().filter(|span| span.1 != 0) {
        while let Some(inner) = later.pop_if(|inner| inner.0 <= span.1) {
            span.1 = span.1.max(inner.1);
        }
        later.push(*span);
    }
    spans
}

impl Walk<'_> {
    fn block(&mut self, block: Block, start: u32) {
        let data = &self.func.blocks[block];
        data.params.iter().for_each(|&param| self.write(param, start));
        let mut point = start + POINTS;
        for inst in &data.insts {
            self.inst(inst, point);
            point += POINTS;
        }
        data.exit_uses().for_each(|reg| self.read(reg, point));
        for edge in &data.edges {
            for (&arg, &param) in edge.args.iter().zip(&self.func.blocks[edge.target].params) {
                self.hint(arg, param);
                self.hint(param, arg);
            }
        }
    }

    fn inst(&mut self, inst: &Inst, point: u32) {
        for (field, &reg) in inst.row().regs.iter().zip(&inst.regs).skip(inst.defs().len()) {
            self.read(reg, point + if field.tied.is_some() { TIED_READ } else { READ });
        }
        if let Some(guard) = inst.guard {
            self.read(guard.pred, point + READ);
            self.read(inst.otherwise, point + TIED_READ);
        }
        let is_early = inst.row().early_defs || inst.has_ties();
        for &def in inst.defs() {
            self.write(def, point + if is_early { EARLY_WRITE } else { WRITE });
        }
        if inst.has_ties() {
            inst.ties().for_each(|(def, input)| self.hint(def, input));
        } else if let Some(source) = inst.copied().filter(|source| source.is_virtual()) {
            self.hint(inst.def(), source);
        }
        let Some(call) = self.func.call_of(inst) else { return };
        let mut lost = call.clobbers;
        for arg in &call.args {
            self.read(arg.value, point + READ);
        }
        for result in &call.results {
            self.write(result.value, point + WRITE);
        }
        for fixed in call.args.iter().chain(&call.results) {
            self.hint(fixed.value, fixed.place);
            lost.insert(fixed.place);
        }
        self.losses.push((point + READ, lost));
    }

    fn read(&mut self, reg: Reg, point: u32) {
        if !reg.is_virtual() {
            return;
        }
        let interval = &mut self.found.by_unit[self.func.owner(reg.unit()).unit()];
        let outermost = self.cycles.partition_point(|&(first, _)| first <= interval.start);
        interval.end = interval.end.max(self.cycles.get(outermost).map_or(point, |cycle| cycle.1));
        interval.weight += self.frequency;
    }

    /// A call gives a pair as its halves, the low one first.
    fn write(&mut self, reg: Reg, point: u32) {
        if !reg.is_virtual() {
            return;
        }
        let value = self.func.owner(reg.unit());
        if value.unit() == reg.unit() {
            let interval = &mut self.found.by_unit[value.unit()];
            (interval.start, interval.end, interval.weight) =
                (point, point | WRITE, self.frequency);
            self.found.in_order.push(value);
        }
    }

    /// The first hint stands.
    fn hint(&mut self, reg: Reg, other: Reg) {
        let hint = &mut self.found.by_unit[reg.unit()].hint;
        if !hint.is_some() {
            *hint = other;
        }
    }
}
