//! Where each virtual register is defined, and how often it is used.

use crate::mir::{Block, Function, Inst};
use crate::target::{Op, Reg};
use alloc::vec;
use alloc::vec::Vec;

const PARAMETER: u32 = u32::MAX;

/// Valid while instructions are only changed in place or appended to their blocks.
pub(crate) struct Defs {
    sites: Vec<Option<(Block, u32)>>,
}

impl Defs {
    pub fn new(func: &Function) -> Defs {
        let mut defs = Defs { sites: vec![None; func.units()] };
        func.order.iter().for_each(|&block| defs.scan(func, block));
        defs
    }

    /// Takes note of `block` again, after a change to it.
    pub fn scan(&mut self, func: &Function, block: Block) {
        self.sites.resize(func.units(), None);
        let mut record = |reg: Reg, index: u32| {
            if reg.is_virtual() {
                self.sites[reg.units()].fill(Some((block, index)));
            }
        };
        func.blocks[block].params.iter().for_each(|&param| record(param, PARAMETER));
        for (index, inst) in func.blocks[block].insts.iter().enumerate() {
            func.each_def(inst, |reg| record(reg, index as u32));
        }
    }

    /// `None` for a physical register, or one made since.
    pub fn block(&self, reg: Reg) -> Option<Block> {
        Some((*self.sites.get(reg.unit())?)?.0)
    }

    /// The block and index of the instruction that defines `reg`.
    pub fn site(&self, reg: Reg) -> Option<(Block, usize)> {
        let (block, index) = (*self.sites.get(reg.unit())?)?;
        (index != PARAMETER).then_some((block, index as usize))
    }

    /// The instruction whose first result is exactly `reg`.
    pub fn inst<'a>(&self, func: &'a Function, reg: Reg) -> Option<&'a Inst> {
        let (block, index) = self.site(reg)?;
        func.blocks[block].insts.get(index).filter(|inst| inst.defs().first() == Some(&reg))
    }

    pub fn constant(&self, func: &Function, reg: Reg) -> Option<i32> {
        self.inst(func, reg).filter(|inst| inst.is(Op::Set)).map(|inst| inst.imms[0])
    }
}

/// How many operands read each unit.
pub(crate) struct Uses {
    counts: Vec<u32>,
}

impl Uses {
    pub fn new(func: &Function) -> Uses {
        // One more than the units, so that a word needs no other code than a pair.
        let mut counts = vec![0; func.units() + 1];
        let mut add = |reg: Reg| {
            counts[reg.unit() + 1] += u32::from(reg.is_pair());
            counts[reg.unit()] += 1;
        };
        for &block in &func.order {
            let data = &func.blocks[block];
            data.insts.iter().for_each(|inst| func.each_use(inst, &mut add));
            data.exit_uses().for_each(&mut add);
        }
        Uses { counts }
    }

    #[inline]
    pub fn add(&mut self, reg: Reg, count: u32) {
        if reg.units().end > self.counts.len() {
            self.counts.resize(reg.units().end, 0);
        }
        self.counts[reg.units()].iter_mut().for_each(|total| *total += count);
    }

    /// For a pair, the count of its more used half.
    pub fn count(&self, reg: Reg) -> u32 {
        reg.units().filter_map(|unit| self.counts.get(unit).copied()).max().unwrap_or(0)
    }
}
