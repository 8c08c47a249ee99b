//! The instructions for the allocator's moves.

use super::parallel;
use super::view::{self, SLOT_BYTES};
use crate::error::Error;
use crate::mir::{Access, Area, Frame, Function, Inst};
use crate::target::{Bank, Class, Op, Reg, VECTOR_BYTES};
use alloc::vec::Vec;
use regalloc2::{Allocation, Output};

/// Makes the moves of one run of regalloc2.
pub(super) struct Mover {
    pub banks: [Bank; 2],
    /// Where its spill slots start, from SP.
    spills: i32,
}

impl Mover {
    /// SP is aligned to only 8 bytes, and `vmem` rounds an address down; so vector slots lie above a spare one.
    pub fn new(frame: &mut Frame, banks: [Bank; 2], output: &Output) -> Result<Mover, Error> {
        let (bytes, slot) =
            (u64::from(SLOT_BYTES) * output.num_spillslots as u64, banks[0].spill_bytes());
        let spare = if slot > SLOT_BYTES && bytes > 0 { slot } else { 0 };
        let start = frame.reserve(bytes + u64::from(spare), spare.max(SLOT_BYTES).into())?;
        Ok(Mover { banks, spills: (start + spare) as i32 })
    }

    pub fn push(&self, out: &mut Vec<Inst>, from: Allocation, to: Allocation) {
        let physical =
            |place: Allocation| place.as_reg().map(|reg| view::physical(self.banks, reg));
        let slot = |place: Allocation| self.spills + (SLOT_BYTES as usize * place.index()) as i32;
        let scratch = view::scratch(self.banks);
        match (physical(from), physical(to)) {
            (Some(from), Some(to)) => out.push(Inst::copy(to, from)),
            (Some(from), None) => spill(out, from, slot(to)),
            (None, Some(to)) => fill(out, to, slot(from)),
            (None, None) => {
                fill(out, scratch, slot(from));
                spill(out, scratch, slot(to));
            }
        }
    }
}

fn spill(out: &mut Vec<Inst>, reg: Reg, offset: i32) {
    match reg.class() {
        Class::Pred => {
            out.push(Inst::new(Op::FromPred, &[Reg::SCRATCH, reg], &[]));
            spill(out, Reg::SCRATCH, offset);
        }
        Class::Vector => out.push(Inst::new(Op::HvxSpill, &[reg], &[offset])),
        Class::VectorPred => out.push(Inst::new(Op::HvxSpillQ, &[reg], &[offset])),
        _ => out.push(parallel::spill(reg, offset)),
    }
}

fn fill(out: &mut Vec<Inst>, reg: Reg, offset: i32) {
    match reg.class() {
        Class::Pred => {
            fill(out, Reg::SCRATCH, offset);
            out.push(Inst::new(Op::ToPred, &[reg, Reg::SCRATCH], &[]));
        }
        Class::Vector => out.push(Inst::new(Op::HvxFill, &[reg], &[offset])),
        Class::VectorPred => out.push(Inst::new(Op::HvxFillQ, &[reg], &[offset])),
        _ => out.push(parallel::fill(reg, offset)),
    }
}

/// Replaces the pseudo-instructions that spill vectors. A vector predicate goes through the scratch vector.
pub(super) fn expand_vector_spills(func: &mut Function) {
    let access = |out: &mut Vec<Inst>, op: Op, vector: Reg, offset: i32| {
        let (base, offset) = match op.row().fits(&[offset]) {
            true => (Reg::SP, offset),
            false => {
                out.push(Inst::new(Op::AddImm, &[Reg::SCRATCH, Reg::SP], &[offset]));
                (Reg::SCRATCH, 0)
            }
        };
        debug_assert_eq!(offset % VECTOR_BYTES, 0);
        let regs = if op == Op::HvxLoad { [vector, base] } else { [base, vector] };
        out.push(Inst::new(op, &regs, &[offset]).accessing(Access::to(Area::Parked)));
    };
    let convert = |op, to, from| {
        [Inst::new(Op::Set, &[Reg::SCRATCH], &[-1]), Inst::new(op, &[to, from, Reg::SCRATCH], &[])]
    };
    for data in func.blocks.values_mut() {
        let mut out = Vec::with_capacity(data.insts.len());
        for &inst in &data.insts {
            let (reg, offset) = (inst.regs[0], inst.imms[0]);
            match inst.op {
                Op::HvxSpill => access(&mut out, Op::HvxStore, reg, offset),
                Op::HvxFill => access(&mut out, Op::HvxLoad, reg, offset),
                Op::HvxSpillQ => {
                    out.extend(convert(Op::HvxFromQ, Reg::SCRATCH_VECTOR, reg));
                    access(&mut out, Op::HvxStore, Reg::SCRATCH_VECTOR, offset);
                }
                Op::HvxFillQ => {
                    access(&mut out, Op::HvxLoad, Reg::SCRATCH_VECTOR, offset);
                    out.extend(convert(Op::HvxToQ, reg, Reg::SCRATCH_VECTOR));
                }
                _ => out.push(inst),
            }
        }
        data.insts = out;
    }
}
