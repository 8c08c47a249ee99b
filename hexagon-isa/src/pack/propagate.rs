//! Removes the transfers that allocation leaves and that the code can do without.
//!
//! A reader of a copy reads its source instead, as long as both hold the value on every way in and
//! no loop starts between; a reload of a spill counts as a copy. A value that is made only to be copied
//! is made where the copy would put it. What is then unused goes. Linear.

use crate::analysis::{Cfg, PhysicalLiveness};
use crate::mir::{Area, Block, Exit, Function, Inst};
use crate::target::{Class, Kind, Op, Reg, RegSet};
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;
use smallvec::SmallVec;

/// How far back to look for the instruction that made a copy's source.
const REACH: usize = 24;
/// The most spill slots whose contents are remembered.
const SLOTS: usize = 12;

pub(crate) fn run(func: &mut Function) {
    // With no frame yet, nothing says that the caller's registers are live; nor does anything write them.
    let always = func.frame.reserved() | RegSet::single(Reg::LR);
    let cfg = Cfg::of(func);
    sweep(func, always, true);
    let mut known = SecondaryMap::<Block, Copies>::with_capacity(func.blocks.len());
    for position in 0..func.order.len() {
        let block = func.order[position];
        // Nothing is known yet of a back edge, nor ever of the edges of a call.
        let mut arriving = cfg.preds(block).iter().map(|pred| &known[pred.block]);
        let mut copies = arriving.next().cloned().unwrap_or_default();
        arriving.for_each(|other| copies.meet(other));
        if !func.blocks[block].pipelined {
            let mut insts = core::mem::take(&mut func.blocks[block].insts);
            insts.retain_mut(|inst| copies.forward(func, inst, always));
            func.blocks[block].insts = insts;
            if func.blocks[block].exit != Exit::Invoke {
                known[block] = copies;
            }
        }
    }
    sweep(func, always, false);
}

#[derive(Clone, Default)]
struct Copies {
    /// Each register that equals an older one.
    regs: SmallVec<[(Reg, Reg); 6]>,
    /// Each spill slot, by offset, that equals a register.
    slots: SmallVec<[(i32, Reg); 4]>,
}

impl Copies {
    fn meet(&mut self, other: &Copies) {
        self.regs.retain(|copy| other.regs.contains(copy));
        self.slots.retain(|entry| other.slots.contains(entry));
    }

    fn source(&self, reg: Reg) -> Reg {
        let of = |reg: Reg| self.regs.iter().find(|copy| copy.0 == reg).map_or(reg, |copy| copy.1);
        if !reg.is_pair() {
            return of(reg);
        }
        let (low, high) = (of(reg.low()), of(reg.high()));
        if low.unit() % 2 == 0 && high.unit() == low.unit() + 1 {
            Reg::physical(reg.class(), low.number())
        } else {
            reg
        }
    }

    /// Rewrites `inst`, takes note of it, and says whether it is still needed.
    fn forward(&mut self, func: &Function, inst: &mut Inst, fixed: RegSet) -> bool {
        let slot = (inst.access.area == Area::Spill).then_some(inst.imms[0]);
        let bytes = u32::from(inst.row().bytes);
        let is_same = |entry: &&(i32, Reg)| Some(entry.0) == slot && entry.1.spill_bytes() == bytes;
        let overlaps = |&(offset, reg): &(i32, Reg)| {
            slot.is_some_and(|slot| {
                slot < offset + reg.spill_bytes() as i32 && offset < slot + bytes as i32
            })
        };
        if let Some(&(_, reg)) = self.slots.iter().find(is_same) {
            match inst.stored() {
                Some(value) if self.source(value) == self.source(reg) => return false,
                Some(_) => {}
                None => *inst = Inst::copy(inst.def(), reg),
            }
        }
        if !self.regs.is_empty() && !inst.row().early_defs {
            let first = inst.defs().len();
            for (index, field) in inst.row().regs.iter().enumerate().skip(first) {
                if field.tied.is_none() && !inst.row().needs_low_word(index) {
                    inst.regs[index] = self.source(inst.regs[index]);
                }
            }
        }
        let copied = inst.copied().filter(|from| {
            from.class() == Class::Word && !fixed.touches(*from) && !fixed.touches(inst.def())
        });
        if copied.is_some_and(|from| self.source(inst.def()) == from) {
            return false;
        }
        if !self.regs.is_empty() || !self.slots.is_empty() {
            let written = func.writes(inst);
            self.regs.retain(|copy| !written.touches(copy.0) && !written.touches(copy.1));
            self.slots.retain(|entry| !written.touches(entry.1) && !overlaps(entry));
        }
        self.regs.extend(copied.map(|from| (inst.def(), from)));
        if let (true, &[high, low]) = (inst.is(Op::Combine), inst.uses()) {
            let halves = [(inst.def().high(), high), (inst.def().low(), low)];
            self.regs.extend(
                halves
                    .into_iter()
                    .filter(|copy| !copy.1.overlaps(inst.def()) && !fixed.touches(copy.1)),
            );
        }
        if let Some(slot) = slot.filter(|_| self.slots.len() < SLOTS && inst.accesses_memory()) {
            self.slots.push((slot, inst.stored().unwrap_or_else(|| inst.def())));
        }
        true
    }
}

/// Walks each block backwards, dropping what is dead, and if `coalesce` the copies that can be.
fn sweep(func: &mut Function, always: RegSet, coalesce: bool) {
    let liveness = PhysicalLiveness::new(func, always);
    let mut kept: Vec<Inst> = Vec::new();
    for position in 0..func.order.len() {
        let block = func.order[position];
        let mut live = liveness.live_out(func, block);
        let mut insts = core::mem::take(&mut func.blocks[block].insts);
        while let Some(inst) = insts.pop() {
            let is_quiet = inst.kind().is_pure()
                || inst.kind() == Kind::Load && inst.access.area == Area::Spill;
            if is_quiet && !func.writes(&inst).meets(live) {
                continue;
            }
            let source = inst
                .copied()
                .filter(|&from| coalesce && !live.touches(from) && !always.touches(inst.def()));
            if source.is_none_or(|from| redirect(func, &mut insts, from, inst.def()).is_none()) {
                live = liveness.before(func, &inst, live);
                kept.push(inst);
            }
        }
        insts.extend(kept.drain(..).rev());
        func.blocks[block].insts = insts;
    }
}

/// Makes the last of `insts` that writes `from` write `to` instead, and its readers follow.
pub(super) fn redirect(func: &Function, insts: &mut [Inst], from: Reg, to: Reg) -> Option<()> {
    let back = insts.iter().rev().take(REACH).position(|inst| func.writes(inst).touches(from))?;
    let start = insts.len() - 1 - back;
    let (writer, later) = insts[start..].split_first_mut()?;
    let is_plain = writer.defs() == [from] && !writer.has_ties() && !writer.row().early_defs;
    let follows = |inst: &Inst| {
        let is_untouched = !(func.reads(inst) | func.writes(inst)).touches(to);
        let reads_plainly = func.call_of(inst).is_none()
            && !inst.row().low_scalar
            && inst.uses().iter().all(|reg| *reg == from || !reg.overlaps(from));
        is_untouched && (reads_plainly || !func.reads(inst).touches(from))
    };
    if !is_plain || !later.iter().all(follows) {
        return None;
    }
    writer.regs[0] = to;
    later.iter_mut().for_each(|inst| inst.map_uses(|reg| if reg == from { to } else { reg }));
    Some(())
}
