//! The address of a load or store, and the same access at another.

use super::{Inst, Link};
use crate::target::{AddressMode, Kind, Op, Reg};
use smallvec::SmallVec;

impl Inst {
    /// The register and offset of an access at a register plus a number.
    pub fn base_and_offset(&self) -> Option<(Reg, i32)> {
        match self.op.mode() {
            _ if self.link != Link::None => None,
            Some(AddressMode::Offset | AddressMode::StoreImm) => {
                Some((self.uses()[0], self.imms[0]))
            }
            Some(AddressMode::Step) => Some((self.uses()[0], 0)),
            None if self.kind() == Kind::Memop => Some((self.uses()[0], self.imms[0])),
            _ => None,
        }
    }

    /// The register that a store writes to memory.
    pub fn stored(&self) -> Option<Reg> {
        self.row().stored_operand().map(|index| self.regs[index])
    }

    /// The same access at `base + offset`, if it can be encoded. Not for post-increments.
    pub fn rebased(&self, base: Reg, offset: i32) -> Option<Inst> {
        let mut inst = self.linked(Link::None);
        if matches!(self.op.mode(), Some(AddressMode::Offset | AddressMode::StoreImm) | None) {
            (inst.uses_mut()[0], inst.imms[0]) = (base, offset);
        } else {
            let op = self.op.with_mode(AddressMode::Offset)?;
            inst = match self.stored() {
                Some(value) => inst.replaced(op, &[base, value], &[offset]),
                None => inst.replaced(op, &[self.def(), base], &[offset]),
            };
        }
        inst.encoded_op().row().accepts(&inst.imms).then_some(inst)
    }

    /// The words that it would take at this offset from any base, if it can be there.
    pub fn words_at(&self, offset: i32) -> Option<usize> {
        self.rebased(Reg::SP, offset).map(|inst| inst.words())
    }

    /// Whether it has an extender for an offset that its field cannot hold.
    pub fn takes_any_offset(&self) -> bool {
        self.words_at(i32::MIN).is_some()
    }

    /// Whether it can step its own pointer so far.
    pub fn can_step(&self, step: i32) -> bool {
        self.step_row(step).is_some()
    }

    fn step_row(&self, step: i32) -> Option<Op> {
        let is_plain = self.op.mode() == Some(AddressMode::Offset)
            && self.guard.is_none()
            && !self.access.unaligned;
        self.op.with_mode(AddressMode::Step).filter(|op| is_plain && op.row().fits(&[step]))
    }

    /// This access, at `base` exactly, also putting `base + step` in `next`.
    pub fn stepping(&self, base: Reg, next: Reg, step: i32) -> Option<Inst> {
        let op = self.step_row(step)?;
        let regs: SmallVec<[Reg; 4]> = self
            .defs()
            .iter()
            .copied()
            .chain([next, base])
            .chain(self.uses()[1..].iter().copied())
            .collect();
        Some(self.replaced(op, &regs, &[step]))
    }

    /// The base of an access at an offset, if that is the only way in which it uses that register.
    pub fn plain_base(&self) -> Option<(Reg, i32)> {
        let (base, offset) = self
            .base_and_offset()
            .filter(|_| self.defs().len() <= usize::from(self.stored().is_none()))?;
        let is_only_use =
            self.uses()[1..].iter().chain([&self.otherwise]).all(|reg| !reg.overlaps(base));
        (is_only_use && base.is_virtual()).then_some((base, offset))
    }
}
