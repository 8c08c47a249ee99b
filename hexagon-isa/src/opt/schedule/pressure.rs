//! Counts the live values as a path is scheduled, and holds back what would make them too many.

use crate::mir::{Function, Inst};
use crate::schedule::{Dag, Policy, Way};
use crate::target::{Bank, Kind, Op, PerBank, Reg};
use alloc::vec::Vec;

pub(super) struct Pressure {
    /// For each unit, its uses on the path that are still to be placed. A way out that needs it is one.
    pub pending: Vec<u32>,
    pub live: PerBank<i32>,
}

fn virtual_parts(reg: Reg) -> impl Iterator<Item = Reg> {
    reg.parts().filter(|part| part.is_virtual())
}

impl Pressure {
    pub fn expect(&mut self, reg: Reg) {
        virtual_parts(reg).for_each(|part| self.pending[part.unit()] += 1);
    }

    pub fn read(&mut self, reg: Reg) {
        for part in virtual_parts(reg) {
            self.pending[part.unit()] -= 1;
            self.live[part.bank()] -= i32::from(self.pending[part.unit()] == 0);
        }
    }

    /// `leaving` is what its way out needs, if it is a jump.
    pub fn step(&mut self, func: &Function, inst: &Inst, leaving: &[Reg]) {
        func.each_use(inst, |reg| self.read(reg));
        leaving.iter().for_each(|&reg| self.read(reg));
        func.each_def(inst, |reg| {
            self.live[reg.bank()] +=
                virtual_parts(reg).filter(|part| self.pending[part.unit()] > 0).count() as i32;
        });
    }

    /// Takes back the steps over `insts`, before which `live` were.
    pub fn rewind(
        &mut self,
        func: &Function,
        insts: &[Inst],
        leaving: &[&[Reg]],
        live: PerBank<i32>,
    ) {
        insts.iter().for_each(|inst| func.each_use(inst, |reg| self.expect(reg)));
        leaving.iter().copied().flatten().for_each(|&reg| self.expect(reg));
        self.live = live;
    }

    fn growth(&self, func: &Function, inst: &Inst) -> PerBank<i32> {
        let mut growth = PerBank::<i32>::default();
        let mut count = |reg: Reg, change: i32, when: fn(u32) -> bool| {
            let parts = virtual_parts(reg).filter(|part| when(self.pending[part.unit()]));
            growth[reg.bank()] += change * parts.count() as i32;
        };
        func.each_def(inst, |reg| count(reg, 1, |pending| pending > 0));
        func.each_use(inst, |reg| count(reg, -1, |pending| pending == 1));
        growth
    }
}

/// For each load, the instruction that makes the other operand of its first reader. A load that waits for
/// that one is in time, and holds a register for no longer than it must.
pub(super) fn load_cues(dag: &Dag, insts: &[Inst]) -> Vec<Option<usize>> {
    let (mut cues, mut is_read) = (alloc::vec![None; insts.len()], alloc::vec![false; insts.len()]);
    for reader in 0..insts.len() {
        let operands = dag.inputs(reader).iter().filter(|edge| edge.way == Way::NeverData);
        let operands = operands.map(|edge| edge.from as usize);
        let is_load =
            |node: &usize| insts[*node].kind() == Kind::Load && insts[*node].defs().len() == 1;
        let other = operands.clone().filter(|node| !is_load(node)).max();
        for load in operands.filter(is_load) {
            if !core::mem::replace(&mut is_read[load], true) {
                cues[load] = other;
            }
        }
    }
    cues
}

/// The policy for one stretch.
pub(super) struct Limited<'a> {
    func: &'a Function,
    insts: &'a [Inst],
    /// For each instruction that is a jump, what its way out needs.
    leaving: &'a [&'a [Reg]],
    pressure: &'a mut Pressure,
    limits: PerBank<i32>,
    placed: Vec<bool>,
    /// The first instruction, in the original order, that is not yet placed.
    first_left: usize,
    /// How far beyond that one another may be, if it needs a register.
    reach: usize,
    /// For each instruction, one that it is to wait for; or nothing at all.
    cues: &'a [Option<usize>],
    /// The most words that have been live.
    pub peak: i32,
}

impl<'a> Limited<'a> {
    pub fn new(
        func: &'a Function,
        insts: &'a [Inst],
        leaving: &'a [&'a [Reg]],
        pressure: &'a mut Pressure,
        limits: PerBank<i32>,
        (reach, cues): (usize, &'a [Option<usize>]),
    ) -> Self {
        let placed = alloc::vec![false; insts.len()];
        let mut this = Limited {
            func,
            insts,
            leaving,
            pressure,
            limits,
            placed,
            first_left: 0,
            reach,
            cues,
            peak: 0,
        };
        this.advance();
        this
    }

    fn cue(&self, node: usize) -> Option<usize> {
        self.cues.get(node).copied().flatten()
    }

    fn advance(&mut self) {
        let is_passed = |&node: &usize| self.placed[node] || self.cue(node).is_some();
        self.first_left += (self.first_left..self.insts.len()).take_while(is_passed).count();
    }
}

impl Policy for Limited<'_> {
    /// The original order is known to need no more registers than it does, so the first
    /// instruction left always goes, and the last register of each bank is kept for it.
    fn holds_back(&self, node: usize) -> bool {
        if let Some(cue) = self.cue(node) {
            return !self.placed[cue];
        }
        let (live, limits) = (&self.pressure.live, &self.limits);
        let is_near = Bank::ALL.into_iter().any(|bank| live[bank] + 2 >= limits[bank]);
        let is_far = node > self.first_left + self.reach;
        (is_near || is_far) && node != self.first_left && {
            let growth = self.pressure.growth(self.func, &self.insts[node]);
            let is_short = |bank| is_far || live[bank] + growth[bank] >= limits[bank];
            Bank::ALL.into_iter().any(|bank| growth[bank] > 0 && is_short(bank))
        }
    }

    fn placed(&mut self, node: usize) {
        self.pressure.step(self.func, &self.insts[node], self.leaving[node]);
        self.peak = self.peak.max(self.pressure.live[Bank::General]);
        self.placed[node] = true;
        self.advance();
    }

    fn allows_new_value_jump(&self, node: usize) -> bool {
        let guard = self.insts[node].guard.filter(|_| self.insts[node].op == Op::Jump);
        guard.is_some_and(|guard| self.pressure.pending[guard.pred.unit()] == 1)
    }
}
