//! Counts the live values as a path is scheduled, and holds back what would make them too many.

use crate::mir::{Function, Inst};
use crate::schedule::Policy;
use crate::target::{Bank, Op, PerBank, Reg};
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
        reach: usize,
    ) -> Self {
        let placed = alloc::vec![false; insts.len()];
        Limited { func, insts, leaving, pressure, limits, placed, first_left: 0, reach, peak: 0 }
    }
}

impl Policy for Limited<'_> {
    /// The original order is known to need no more registers than it does, so the first
    /// instruction left always goes, and the last register of each bank is kept for it.
    fn holds_back(&self, node: usize) -> bool {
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
        self.first_left +=
            self.placed[self.first_left..].iter().take_while(|&&placed| placed).count();
    }

    fn allows_new_value_jump(&self, node: usize) -> bool {
        let guard = self.insts[node].guard.filter(|_| self.insts[node].op == Op::Jump);
        guard.is_some_and(|guard| self.pressure.pending[guard.pred.unit()] == 1)
    }
}
