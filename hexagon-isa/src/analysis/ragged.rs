//! A guess at which addresses count in bytes, and so are unlikely to be aligned.
//!
//! Those are the sums with an odd constant, or with a number whose low bit is unknown, and what is
//! made of them. Linear.

use super::KnownBits;
use crate::mir::{Function, Inst};
use crate::target::{Op, Reg};
use alloc::vec::Vec;

/// The second round brings what the back edges pass.
const ROUNDS: usize = 2;

pub(crate) struct Ragged(Vec<bool>);

impl Ragged {
    pub fn find(func: &Function, known: &KnownBits) -> Ragged {
        let mut ragged = Ragged(alloc::vec![false; func.units()]);
        for _ in 0..ROUNDS {
            for data in func.order.iter().map(|&block| &func.blocks[block]) {
                for inst in data.insts.iter().filter(|inst| inst.kind().is_pure()) {
                    if ragged.makes_one(known, inst) {
                        ragged.0[inst.def().unit()] = true;
                    }
                }
                for edge in &data.edges {
                    for (param, &arg) in func.blocks[edge.target].params.iter().zip(&edge.args) {
                        ragged.0[param.unit()] |= ragged.contains(arg);
                    }
                }
            }
        }
        ragged
    }

    pub fn contains(&self, reg: Reg) -> bool {
        reg.is_virtual() && self.0.get(reg.unit()) == Some(&true)
    }

    fn makes_one(&self, known: &KnownBits, inst: &Inst) -> bool {
        let is_loose = |&reg: &Reg| known.of(reg).trailing_zeros() == 0;
        let inherits = inst.uses().iter().any(|reg| self.contains(*reg) && is_loose(reg));
        match inst.op {
            Op::AddImm => inherits || inst.imms[0] % 2 != 0,
            Op::Add | Op::Sub => inst.uses().iter().all(is_loose) || inherits,
            Op::Mux | Op::Copy => inherits,
            _ => false,
        }
    }
}
