//! Reuses values that are already in registers, and updates memory in place.
//!
//! ```text
//! memw(p) = x; ...; y = memw(p)                    =>    memw(p) = x; ...; y = x
//! t = memw(p); u = add(t,#1); memw(p) = u          =>    memw(p) += #1
//! ```
//!
//! Both look back a bounded way within the block, and stop at anything that may write those bytes.

use crate::analysis::dependence::{Addresses, Footprint, Overlap};
use crate::edit::{Rewriter, rewrite};
use crate::mir::{Function, Inst, Link};
use crate::target::{AddressMode, Kind, Op, Reg};
use alloc::vec::Vec;

/// How many accesses back to look.
const REACH: usize = 24;

pub(crate) fn run(func: &mut Function) {
    let mut addresses = Addresses::default();
    let mut recent: Vec<(Inst, Footprint)> = Vec::new();
    let mut block = func.entry();
    rewrite(func, |rewriter, mut inst| {
        if core::mem::replace(&mut block, rewriter.block) != block
            || matches!(inst.kind(), Kind::Call | Kind::System)
            || inst.access.atomic
        {
            recent.clear();
            addresses.clear();
        } else if inst.accesses_memory() {
            let footprint = addresses.footprint(&inst);
            if let Some(earlier) = last_at(&recent, &inst, &footprint) {
                if let Some(value) = already_loaded(&earlier, &inst) {
                    return rewriter.replace(&inst, value.at(inst.loc));
                }
                inst = in_place(rewriter, &earlier, &inst).unwrap_or(inst);
            }
            recent.push((inst, footprint));
        }
        if matches!(inst.op, Op::AddImm | Op::Copy) || inst.op.mode() == Some(AddressMode::Step) {
            addresses.step(rewriter.func, &inst);
        }
        rewriter.keep(inst);
    });
}

/// The last access to exactly these bytes, if nothing since may have written them.
fn last_at(recent: &[(Inst, Footprint)], inst: &Inst, footprint: &Footprint) -> Option<Inst> {
    for (other, its_footprint) in recent.iter().rev().take(REACH) {
        match its_footprint.overlap(footprint) {
            Overlap::Exactly => {
                return (other.guard.is_none() && inst.guard.is_none()).then_some(*other);
            }
            Overlap::Never => {}
            _ if other.kind().is_store() => return None,
            _ => {}
        }
    }
    None
}

/// An instruction that gives what `load` would, from the value that `earlier` loaded or stored.
fn already_loaded(earlier: &Inst, load: &Inst) -> Option<Inst> {
    let &[result] = load.defs() else { return None };
    let plain = |inst: &Inst| inst.op.with_mode(AddressMode::Offset);
    let value = match earlier.kind() {
        _ if load.kind() != Kind::Load || plain(load).is_none() || !result.is_virtual() => {
            return None;
        }
        Kind::Load if plain(earlier) == plain(load) => {
            return Some(Inst::copy(result, earlier.def()));
        }
        Kind::Store if plain(earlier) != Some(Op::StoreHi) => {
            earlier.stored().filter(|value| value.is_virtual())?
        }
        _ => return None,
    };
    Some(loaded_from(load, value))
}

/// An instruction that gives what `load` would, had `value` been stored where it reads.
pub(crate) fn loaded_from(load: &Inst, value: Reg) -> Inst {
    let result = load.def();
    match load.op.with_mode(AddressMode::Offset) {
        Some(Op::LoadB) => Inst::new(Op::Sxtb, &[result, value], &[]),
        Some(Op::LoadUb) => Inst::new(Op::AndImm, &[result, value], &[255]),
        Some(Op::LoadH) => Inst::new(Op::Sxth, &[result, value], &[]),
        Some(Op::LoadUh) => Inst::new(Op::Zxth, &[result, value], &[]),
        _ => Inst::copy(result, value),
    }
}

/// The memop rows by size: add, subtract, and, or; add and subtract a constant; set and clear a bit.
const MEMOPS: [[Op; 8]; 3] = {
    use Op::*;
    [
        [MembAdd, MembSub, MembAnd, MembOr, MembAddImm, MembSubImm, MembSetbit, MembClrbit],
        [MemhAdd, MemhSub, MemhAnd, MemhOr, MemhAddImm, MemhSubImm, MemhSetbit, MemhClrbit],
        [MemwAdd, MemwSub, MemwAnd, MemwOr, MemwAddImm, MemwSubImm, MemwSetbit, MemwClrbit],
    ]
};

/// `store` as a memop, if it writes back a simple change to what `load` read and nothing else needs either value.
fn in_place(rewriter: &mut Rewriter, load: &Inst, store: &Inst) -> Option<Inst> {
    let is_plain = |inst: &Inst| {
        inst.op.mode() == Some(AddressMode::Offset)
            && inst.link == Link::None
            && !inst.access.unaligned
    };
    if load.kind() != Kind::Load
        || load.has_effects()
        || !is_plain(store)
        || store.op == Op::StoreHi
        || !rewriter.is_used_once(load.def())
    {
        return None;
    }
    let rows = MEMOPS.get(store.row().bytes.ilog2() as usize)?;
    let change = rewriter.sole_def(store.stored()?).filter(|change| change.is_plain())?;
    let (base, offset) = store.base_and_offset()?;
    let operand = match *change.uses() {
        [old] if old == load.def() => Reg::NONE,
        [old, other] if old == load.def() => other,
        [other, old] if old == load.def() && change.row().commutes => other,
        _ => return None,
    };
    let (k, width) = (change.imms[0], u32::MAX >> (32 - 8 * store.row().bytes));
    let bit =
        |mask: i32| ((mask as u32 & width).count_ones() == 1).then(|| mask.trailing_zeros() as i32);
    let (column, imm) = match change.op {
        Op::Add => (0, 0),
        Op::Sub => (1, 0),
        Op::And => (2, 0),
        Op::Or => (3, 0),
        Op::AddImm if (0..32).contains(&k) => (4, k),
        Op::AddImm if (-31..0).contains(&k) => (5, -k),
        Op::OrImm => bit(k).map_or((3, k), |bit| (6, bit)),
        Op::AndImm => bit(!k).map_or((2, k), |bit| (7, bit)),
        _ => return None,
    };
    let operand = if column < 4 && !operand.is_some() {
        rewriter.compute(Op::Set, &[], &[imm])
    } else {
        operand
    };
    Some(store.replaced(
        rows[column],
        &[base, operand],
        &[offset, if column < 4 { 0 } else { imm }],
    ))
}
