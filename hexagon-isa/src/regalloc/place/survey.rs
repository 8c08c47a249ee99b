//! Finds where each unit of one bank is live, how much it is used, and where it would like to be.

use crate::analysis::{Frequencies, Liveness, grouped};
use crate::mir::{Block, Call, Exit, Function, Inst};
use crate::target::{Bank, Class, Kind, LOW_WORDS, Op, Reg, RegSet};
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;
use smallvec::SmallVec;

/// Registers of the bank, a bit for each.
pub(super) type Mask = u32;

/// A transfer that is saved, so often, if a unit shares a register with `other`.
#[derive(Clone, Copy)]
pub(super) struct Wish {
    pub other: Reg,
    pub frequency: f32,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Unit {
    /// How often it is named.
    pub weight: f32,
    /// The frequency of the busiest block that names it.
    pub peak: f32,
    /// Whether it is live across an edge or a call.
    pub is_lasting: bool,
    pub forbidden: Mask,
}

/// An instruction reads at an even *point*, and writes at the next.
pub(super) struct Survey {
    pub units: Vec<Unit>,
    /// For each point, the registers that a call needs there.
    pub reserved: Vec<Mask>,
    spans: (Vec<u32>, Vec<(u32, u32)>),
    wishes: (Vec<u32>, Vec<Wish>),
}

fn listed<T>((starts, items): &(Vec<u32>, Vec<T>), unit: usize) -> &[T] {
    &items[starts[unit] as usize..starts[unit + 1] as usize]
}

impl Survey {
    pub fn new(
        func: &Function,
        liveness: &Liveness,
        frequencies: &Frequencies,
        bank: Bank,
    ) -> Survey {
        // The transfers after a call count as an instruction.
        let steps: usize = func.insts().map(|inst| 1 + func.call_of(inst).iter().len()).sum();
        let points = 2 * (steps + 2 * func.order.len());
        let mut walk = Walk {
            func,
            bank,
            point: points as u32,
            frequency: 0.0,
            last_call: u32::MAX,
            lasts: vec![None; func.units()],
            live: Vec::new(),
            latest_spans: vec![None; func.units()],
            units: vec![Unit::default(); func.units()],
            reserved: vec![0; points],
            spans: Vec::new(),
            wishes: Vec::new(),
        };
        for &block in func.order.iter().rev() {
            walk.frequency = frequencies.block(block);
            walk.block(block, liveness);
        }
        Survey {
            units: walk.units,
            reserved: walk.reserved,
            spans: grouped(func.units(), &walk.spans, |&span| span),
            wishes: grouped(func.units(), &walk.wishes, |&wish| wish),
        }
    }

    /// The stretches of points at which `unit` is live, the latest first.
    pub fn spans(&self, unit: usize) -> impl DoubleEndedIterator<Item = Range<usize>> {
        listed(&self.spans, unit).iter().map(|&(first, last)| first as usize..last as usize + 1)
    }

    pub fn wishes(&self, unit: usize) -> &[Wish] {
        listed(&self.wishes, unit)
    }
}

/// The state of a walk up the function.
struct Walk<'a> {
    func: &'a Function,
    bank: Bank,
    point: u32,
    frequency: f32,
    last_call: u32,
    /// The last point of each unit that is live, and those units.
    lasts: Vec<Option<u32>>,
    live: Vec<usize>,
    /// For each unit, the index of the span that it was last given.
    latest_spans: Vec<Option<u32>>,
    units: Vec<Unit>,
    reserved: Vec<Mask>,
    spans: Vec<(usize, (u32, u32))>,
    wishes: Vec<(usize, Wish)>,
}

impl Walk<'_> {
    fn units_of(&self, reg: Reg) -> Range<usize> {
        if reg.is_virtual() && reg.bank() == self.bank { reg.units() } else { 0..0 }
    }

    fn block(&mut self, block: Block, liveness: &Liveness) {
        let (func, data) = (self.func, &self.func.blocks[block]);
        self.point -= 2;
        for &reg in liveness.out(block) {
            self.units_of(reg).for_each(|unit| self.open(unit, self.point + 1));
        }
        // Only these two can be in a compound jump.
        if let Exit::Branch(pred) = data.exit {
            (0..2).for_each(|number| self.wish(pred, Reg::pred(number), 0.5));
        }
        for edge in &data.edges {
            for (&arg, &param) in edge.args.iter().zip(&func.blocks[edge.target].params) {
                self.read(arg, self.point);
                self.wish(arg, param, 1.0);
            }
        }
        for (index, inst) in data.insts.iter().enumerate().rev() {
            self.point -= 2;
            if let Some(call) = func.call_of(inst) {
                self.point -= 2;
                self.call(inst, call, data.exit == Exit::Invoke && index + 1 == data.insts.len());
            }
            self.inst(inst);
        }
        self.point -= 2;
        for &param in &data.params {
            self.read(param, self.point);
        }
        while let Some(unit) = self.live.pop() {
            if self.lasts[unit].is_some() {
                self.units[unit].is_lasting = true;
                self.close(unit, self.point);
            }
        }
    }

    /// Transfers will take the arguments to their registers, and the results from theirs. None can
    /// follow a call that `ends_block`.
    fn call(&mut self, inst: &Inst, call: &Call, ends_block: bool) {
        for result in &call.results {
            self.write(result.value, self.point + 2);
            self.wish(result.value, result.place, 1.0);
            for unit in self.units_of(result.value).filter(|_| ends_block) {
                self.units[unit].forbidden |= !(1 << result.place.number());
            }
        }
        for arg in &call.args {
            self.read(arg.value, self.point);
            self.wish(arg.value, arg.place, 1.0);
        }
        let arguments: RegSet = call.args.iter().map(|arg| arg.place).collect();
        let results: RegSet = call.results.iter().map(|result| result.place).collect();
        self.reserved[self.point as usize + 1] =
            (call.clobbers | arguments | results).numbers_in(self.bank);
        for &callee in inst.uses() {
            for unit in self.units_of(callee) {
                self.units[unit].forbidden |= arguments.numbers_in(self.bank);
            }
        }
        if inst.kind() == Kind::Call {
            self.last_call = self.point + 1;
        }
    }

    /// A result takes over from its tied input just before the instruction, where a copy would go.
    fn inst(&mut self, inst: &Inst) {
        if !inst
            .regs
            .iter()
            .chain(inst.guard.as_ref().map(|guard| &guard.pred))
            .any(|reg| !self.units_of(*reg).is_empty())
        {
            return;
        }
        let ties: SmallVec<[(Reg, Reg); 2]> =
            if inst.has_ties() { inst.ties().collect() } else { SmallVec::new() };
        for &def in inst.defs() {
            let is_early = inst.row().early_defs || ties.iter().any(|tie| tie.0 == def);
            self.write(def, self.point + u32::from(!is_early));
        }
        for &reg in inst.uses().iter().chain(inst.guard.as_ref().map(|guard| &guard.pred)) {
            if ties.iter().all(|tie| tie.1 != reg) {
                self.read(reg, self.point);
            }
            if inst.row().low_scalar && reg.class() == Class::Word {
                self.units_of(reg).for_each(|unit| self.units[unit].forbidden |= !0 << LOW_WORDS);
            }
        }
        for (def, input) in ties {
            self.read(input, self.point - 1);
            self.wish(def, input, 1.0);
        }
        let halves = match (inst.op, inst.uses()) {
            _ if !inst.is_plain() => return,
            (Op::Copy | Op::HvxCopy, &[from]) => return self.wish(inst.def(), from, 1.0),
            (Op::Combine | Op::HvxCombine, &[high, low]) => [low, high],
            (Op::CombineImmReg, &[low]) => [low, Reg::NONE],
            (Op::CombineRegImm, &[high]) => [Reg::NONE, high],
            _ => return,
        };
        for (half, word) in inst.def().parts().zip(halves).filter(|half| half.1.is_some()) {
            self.wish(half, word, 0.5);
        }
    }

    fn read(&mut self, reg: Reg, point: u32) {
        for unit in self.units_of(reg) {
            self.count(unit);
            self.open(unit, point);
        }
    }

    fn write(&mut self, reg: Reg, point: u32) {
        for unit in self.units_of(reg) {
            self.count(unit);
            self.close(unit, point);
        }
    }

    fn count(&mut self, unit: usize) {
        let unit = &mut self.units[unit];
        unit.weight += self.frequency;
        unit.peak = unit.peak.max(self.frequency);
    }

    fn open(&mut self, unit: usize, last: u32) {
        if self.lasts[unit].is_none() {
            self.lasts[unit] = Some(last);
            self.live.push(unit);
        }
    }

    fn close(&mut self, unit: usize, first: u32) {
        // A result that nothing reads is still written.
        let last = self.lasts[unit].take().unwrap_or(0).max(first | 1);
        self.units[unit].is_lasting |= (first..=last).contains(&self.last_call);
        match self.latest_spans[unit].map(|index| &mut self.spans[index as usize].1) {
            Some(later) if later.0 == last + 1 => later.0 = first,
            _ => {
                self.latest_spans[unit] = Some(self.spans.len() as u32);
                self.spans.push((unit, (first, last)));
            }
        }
    }

    /// Sharing a register would save this `share` of an instruction.
    fn wish(&mut self, a: Reg, b: Reg, share: f32) {
        for (a, b) in a.parts().zip(b.parts()) {
            for (reg, other) in [(a, b), (b, a)] {
                if !self.units_of(reg).is_empty() {
                    self.wishes
                        .push((reg.unit(), Wish { other, frequency: share * self.frequency }));
                }
            }
        }
    }
}
