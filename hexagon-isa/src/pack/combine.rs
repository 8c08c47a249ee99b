//! Joins two instructions on the halves of a pair into one on the pair.
//!
//! ```text
//! r0 = r16; r1 = #5                                =>    r1:0 = combine(#5,r16)
//! r2 = memw(r29+#8); r3 = memw(r29+#12)            =>    r3:2 = memd(r29+#8)
//! ```
//!
//! The later one moves up to the earlier, over a bounded number of instructions that do not care.
//! Accesses are joined only on the stack, where their alignment is known.

use crate::analysis::dependence::touches_memory;
use crate::mir::{Function, Inst};
use crate::target::{Op, Reg, RegSet};

const REACH: usize = 8;

pub(crate) fn run(func: &mut Function) {
    for position in 0..func.order.len() {
        let block = func.order[position];
        if func.blocks[block].pipelined {
            continue;
        }
        let mut insts = core::mem::take(&mut func.blocks[block].insts);
        for first in 0..insts.len() {
            if let Some((second, joined)) = partner(func, &insts[first..]) {
                (insts[first], insts[first + second]) = (joined, Inst::new(Op::Removed, &[], &[]));
            }
        }
        insts.retain(|inst| inst.op != Op::Removed);
        func.blocks[block].insts = insts;
    }
}

/// The word that `inst` sets, loads or stores, if it is of a kind that can be joined.
fn half(inst: &Inst) -> Option<Reg> {
    let is_on_stack = inst.base_and_offset().is_some_and(|(base, _)| base == Reg::SP)
        && inst.access.trap.is_none()
        && !inst.access.atomic;
    let is_joinable = inst.is(Op::Copy)
        || inst.op == Op::Set && inst.guard.is_none()
        || (inst.is(Op::LoadW) || inst.is(Op::StoreW)) && is_on_stack;
    is_joinable.then(|| inst.stored().unwrap_or_else(|| inst.def())).filter(|reg| reg.number() < 28)
}

/// The index of an instruction to join with the first, and the result.
fn partner(func: &Function, insts: &[Inst]) -> Option<(usize, Inst)> {
    let first = &insts[0];
    let other_half = Reg::word(half(first)?.number() ^ 1);
    let (mut read, mut written) = (RegSet::EMPTY, func.writes(first));
    for (index, inst) in insts.iter().enumerate().skip(1).take(REACH) {
        if half(inst) == Some(other_half)
            && !func.reads(inst).meets(written)
            && !func.writes(inst).meets(read | written)
        {
            let (high, low) =
                if other_half.number() % 2 == 1 { (inst, first) } else { (first, inst) };
            return Some((index, join(high, low)?));
        }
        let may_conflict = |other: &Inst| {
            (first.kind().is_store() || !other.accesses_memory() || other.kind().is_store())
                && touches_memory(other)
        };
        if func.call_of(inst).is_some() || first.accesses_memory() && may_conflict(inst) {
            return None;
        }
        read |= func.reads(inst);
        written |= func.writes(inst);
    }
    None
}

fn join(high: &Inst, low: &Inst) -> Option<Inst> {
    let pair = Reg::pair(half(low)?.number());
    let is_small = |inst: &Inst| inst.is(Op::Set) && i8::try_from(inst.imms[0]).is_ok();
    let imms = [high.imms[0], low.imms[0]];
    let are_neighbours =
        low.imms[0] % 8 == 0 && imms[0] == imms[1].wrapping_add(4) && high.access == low.access;
    // A linker does not know the immediates of a combine.
    let joined = match (high.op, low.op) {
        _ if !high.is_plain() || !low.is_plain() => return None,
        (Op::Copy, Op::Copy) => {
            low.replaced(Op::Combine, &[pair, high.uses()[0], low.uses()[0]], &[])
        }
        (Op::Copy, Op::Set) => low.replaced(Op::CombineRegImm, &[pair, high.uses()[0]], &imms[1..]),
        (Op::Set, Op::Copy) => low.replaced(Op::CombineImmReg, &[pair, low.uses()[0]], &imms),
        (Op::Set, Op::Set) if is_small(low) => low.replaced(Op::CombineImms, &[pair], &imms),
        (Op::Set, Op::Set) if is_small(high) => low.replaced(Op::CombineImmsLow, &[pair], &imms),
        (Op::LoadW, Op::LoadW) if are_neighbours => {
            low.replaced(Op::LoadD, &[pair, Reg::SP], &imms[1..])
        }
        (Op::StoreW, Op::StoreW) if are_neighbours => {
            low.replaced(Op::StoreD, &[Reg::SP, pair], &imms[1..])
        }
        _ => return None,
    };
    (joined.words() < high.words() + low.words()).then_some(joined)
}
