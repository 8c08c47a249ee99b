//! Reassociates addresses, so that accesses share what they have in common.
//!
//! ```text
//! t = add(i,#1); a = memw(p+t<<#2); u = add(i,#2); b = memw(p+u<<#2)
//!     =>    q = addasl(p,i,#2); a = memw(q+#4); b = memw(q+#8)
//! ```
//!
//! Each address is flattened to a sum, through the instructions that serve only to make addresses.
//! Its constant goes into the access, and the rest is rebuilt with the terms from outer loops first,
//! for `cse` to share and `hoist` to hoist. Each address is followed through a bounded number of
//! instructions.

use crate::analysis::{Atom, Defs, Linear, Loops};
use crate::mir::{Block, Function, Inst, Link};
use crate::target::{AddressMode, Op, Reg};
use alloc::rc::Rc;
use alloc::vec;
use alloc::vec::Vec;
use smallvec::SmallVec;

/// The most instructions that one address is flattened through.
const MAX_STEPS: u32 = 8;

struct Flattener {
    defs: Defs,
    loops: Rc<Loops>,
    /// The units that something other than an address depends on.
    is_data: Vec<bool>,
}

pub(crate) fn run(func: &mut Function) {
    let (_, loops) = Loops::find(func);
    let flattener = Flattener { defs: Defs::new(func), loops, is_data: data_units(func) };
    // All is worked out before anything changes, while the definitions are where `defs` says.
    let mut plans: Vec<(Block, usize, Linear)> = Vec::new();
    for &block in &func.order {
        for (index, inst) in func.blocks[block].insts.iter().enumerate() {
            plans.extend(
                flattener.flatten(func, block, inst).map(|address| (block, index, address)),
            );
        }
    }
    for plans in plans.chunk_by(|a, b| a.0 == b.0) {
        let original = core::mem::take(&mut func.blocks[plans[0].0].insts);
        let mut insts = Vec::with_capacity(original.len());
        let mut pending = plans.iter().peekable();
        for (index, inst) in original.into_iter().enumerate() {
            let address = pending.next_if(|plan| plan.1 == index).map(|plan| &plan.2);
            let rebuilt =
                address.and_then(|address| flattener.rebuild(func, &mut insts, &inst, address));
            insts.push(rebuilt.unwrap_or(inst));
        }
        func.blocks[plans[0].0].insts = insts;
    }
}

fn is_linear(inst: &Inst) -> bool {
    inst.is_movable() && Linear::of_result(inst, |reg| Some(Linear::reg(reg))).is_some()
}

fn data_units(func: &Function) -> Vec<bool> {
    let mut is_data = vec![false; func.units()];
    for data in func.order.iter().rev().map(|&block| &func.blocks[block]) {
        data.exit_uses().for_each(|reg| is_data[reg.units()].fill(true));
        for inst in data.insts.iter().rev() {
            if inst.op.mode().is_some() {
                inst.stored().into_iter().for_each(|reg| is_data[reg.units()].fill(true));
            } else if inst.defs().first().is_none_or(|def| is_data[def.unit()]) || !is_linear(inst)
            {
                func.each_use(inst, |reg| is_data[reg.units()].fill(true));
            }
        }
    }
    is_data
}

impl Flattener {
    fn depth(&self, atom: Atom) -> u32 {
        atom.reg().and_then(|reg| self.defs.block(reg)).map_or(0, |block| self.loops.depth(block))
    }

    /// The address of `inst` as a sum, if rebuilding it would gain something.
    fn flatten(&self, func: &Function, block: Block, inst: &Inst) -> Option<Linear> {
        if !matches!(
            inst.op.mode()?,
            AddressMode::Offset | AddressMode::Indexed | AddressMode::StoreImm
        ) || inst.link != Link::None
        {
            return None;
        }
        let before = Linear::of_address(inst)?;
        let mut steps = 0;
        let after = before.substitute(|reg| Some(self.expand(func, block, reg, &mut steps)))?;
        let outer =
            after.terms.iter().filter(|term| self.depth(term.0) < self.loops.depth(block)).count();
        let hoists = outer >= 2 && outer < after.terms.len();
        (steps > 0
            && !after.terms.is_empty()
            && (after.constant != before.constant
                || after.terms.len() < before.terms.len()
                || hoists))
            .then_some(after)
    }

    fn expand(&self, func: &Function, block: Block, reg: Reg, steps: &mut u32) -> Linear {
        let def = self.defs.inst(func, reg).filter(|def| {
            // Adding a constant costs an access nothing, even if the sum is needed anyway.
            let is_near = self.defs.block(reg) == Some(block);
            let is_free = def.is(Op::Set)
                || def.is(Op::AddImm) && (is_near && *steps == 0 || def.uses()[0] == Reg::SP);
            *steps < MAX_STEPS
                && is_linear(def)
                && (is_free || is_near && !self.is_data[reg.unit()])
        });
        let expanded = def.and_then(|def| {
            *steps += 1;
            Linear::of_result(def, |operand| Some(self.expand(func, block, operand, steps)))
        });
        expanded.unwrap_or_else(|| Linear::reg(reg))
    }

    fn rebuild(
        &self,
        func: &mut Function,
        out: &mut Vec<Inst>,
        inst: &Inst,
        address: &Linear,
    ) -> Option<Inst> {
        inst.words_at(address.constant).filter(|&words| words <= inst.words())?;
        let mut terms = address.terms.clone();
        terms.sort_by_key(|term| self.depth(term.0));
        let is_index = |term: &mut (Atom, i32)| matches!(term.1, 1 | 2 | 4 | 8);
        let indexed = inst.op.with_mode(AddressMode::Indexed).filter(|_| {
            address.constant == 0
                && terms.len() > 1
                && !inst.access.unaligned
                && inst.op.mode() != Some(AddressMode::StoreImm)
        });
        let index = indexed.and_then(|op| {
            terms.last_mut().is_some_and(is_index).then(|| (op, terms.remove(terms.len() - 1)))
        });
        let mut base = Linear::number(0);
        for level in terms.chunk_by(|a, b| self.depth(a.0) == self.depth(b.0)) {
            let sum =
                level.iter().fold(base, |sum, &(atom, times)| sum.plus(&Linear::atom(atom), times));
            base = Linear::reg(sum.build(func, out));
        }
        let base = base.as_reg()?;
        let Some((op, (index, times))) = index else { return inst.rebased(base, address.constant) };
        let regs: SmallVec<[Reg; 4]> =
            inst.defs().iter().copied().chain([base, index.reg()?]).chain(inst.stored()).collect();
        Some(inst.replaced(op, &regs, &[times.trailing_zeros() as i32]))
    }
}
