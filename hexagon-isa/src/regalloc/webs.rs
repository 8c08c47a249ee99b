//! Groups the words that should share a register, and finds the groups that live across calls.

use crate::analysis::Liveness;
use crate::mir::{Fixed, Function};
use crate::target::{Kind, Reg, RegSet};
use alloc::vec;
use alloc::vec::Vec;

/// A web is the units joined by block parameters and by tied operands.
pub(super) struct Webs {
    parent: Vec<u32>,
    /// For the root of a web: what the calls that it lives across may change.
    clobbered: Vec<RegSet>,
    /// For the root of a web: how many units it has.
    sizes: Vec<u32>,
}

impl Webs {
    pub fn new(func: &Function, liveness: &Liveness) -> Webs {
        let count = func.units();
        let mut webs = Webs {
            parent: (0..count as u32).collect(),
            clobbered: vec![RegSet::EMPTY; count],
            sizes: vec![1; count],
        };
        for &block in &func.order {
            let data = &func.blocks[block];
            for edge in &data.edges {
                edge.args
                    .iter()
                    .zip(&func.blocks[edge.target].params)
                    .for_each(|(&a, &b)| webs.join(a, b));
            }
            data.insts.iter().flat_map(|inst| inst.ties()).for_each(|(a, b)| webs.join(a, b));
        }

        // Calls are numbered, and a value has crossed one if the number has moved on since its
        // definition or the start of the block. Calls in cold blocks are cheaper to spill round.
        let mut defined_at = vec![0; count];
        let mut calls = 0;
        for &block in func.order.iter().filter(|&&block| !func.blocks[block].cold) {
            let (start, mut clobbers) = (calls, RegSet::EMPTY);
            let mut read = |reg: Reg, defined_at: &[u32], calls, clobbers| {
                for unit in reg.units().filter(|&unit| defined_at[unit].max(start) != calls) {
                    let root = webs.root(unit);
                    webs.clobbered[root] |= clobbers;
                }
            };
            for inst in &func.blocks[block].insts {
                func.each_use(inst, |reg| read(reg, &defined_at, calls, clobbers));
                if let (Kind::Call, Some(call)) = (inst.kind(), func.call_of(inst)) {
                    calls += 1;
                    clobbers |= call.clobbers;
                }
                func.each_def(inst, |reg| defined_at[reg.units()].fill(calls));
            }
            if calls != start {
                liveness.out(block).iter().for_each(|&reg| read(reg, &defined_at, calls, clobbers));
            }
        }
        webs
    }

    /// A unit made since the webs were is a web of its own.
    pub fn root(&mut self, mut unit: usize) -> usize {
        while let Some(&parent) = self.parent.get(unit).filter(|&&parent| parent as usize != unit) {
            self.parent[unit] = self.parent[parent as usize];
            unit = parent as usize;
        }
        unit
    }

    fn join(&mut self, a: Reg, b: Reg) {
        for (a, b) in a.units().zip(b.units()) {
            let (a, b) = (self.root(a), self.root(b));
            if a != b {
                self.parent[a] = b as u32;
                self.sizes[b] += self.sizes[a];
            }
        }
    }

    /// Whether `value` should reach `place` through a copy. regalloc2 takes quadratic time to merge
    /// a large web that has a fixed register.
    pub fn avoids(&mut self, Fixed { value, place }: Fixed) -> bool {
        const LARGE: u32 = 256;
        let root = self.root(value.unit());
        self.clobbered(value).touches(place)
            || self.sizes.get(root).is_some_and(|&size| size > LARGE)
    }

    /// The registers that `reg` cannot stay in for its whole life.
    pub fn clobbered(&mut self, reg: Reg) -> RegSet {
        reg.units().fold(RegSet::EMPTY, |set, unit| {
            let root = self.root(unit);
            set | self.clobbered.get(root).copied().unwrap_or_default()
        })
    }
}
