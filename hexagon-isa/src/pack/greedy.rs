//! The quick packetizer. It takes the instructions in order, and puts each in the earliest of the last few
//! packets that its dependences allow and that has room. Nothing crosses a branch or a call.

use crate::analysis::dependence::{memory_distance, relies_on, touches_memory};
use crate::mir::{Inst, Placed};
use crate::schedule::{Bundle, Way, data_dependence};
use crate::target::{Op, RegSet};
use alloc::vec::Vec;

/// How many packets back an instruction may go.
const REACH: usize = 6;

/// What the instructions of a packet do, or one instruction.
#[derive(Clone, Copy, Default)]
struct Effects {
    reads: RegSet,
    writes: RegSet,
    touches_memory: bool,
}

impl Effects {
    /// A callee, or the caller that is returned to, starts when the packet is done, and so does not count.
    fn of(inst: &Inst) -> Effects {
        let (mut reads, mut writes) = (inst.row().reads, inst.row().writes);
        inst.uses().iter().for_each(|&reg| reads.insert(reg));
        inst.guard.into_iter().for_each(|guard| reads.insert(guard.pred));
        inst.defs().iter().for_each(|&reg| writes.insert(reg));
        Effects { reads, writes, touches_memory: touches_memory(inst) }
    }
}

/// The earliest place for an instruction, as far as one packet is concerned.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Bound {
    Anywhere,
    Within,
    After,
}

/// Unless `bundling`, each instruction has a packet to itself.
pub(super) fn pack(insts: &[Inst], bundling: bool) -> Vec<Bundle> {
    let mut bundles: Vec<Bundle> = Vec::with_capacity(insts.len() / 2 + 1);
    // Of the packets that are still open, which are the last of `bundles`.
    let mut open = [Effects::default(); REACH];
    let mut first_open = 0;
    for (origin, inst) in insts.iter().enumerate() {
        let last = origin.checked_sub(1).map(|before| &insts[before]);
        // Only a jump can follow a jump in its packet.
        let follows_branch =
            last.is_some_and(|last| last.kind().is_branch()) && inst.op != Op::Jump;
        if inst.op == Op::SequencePoint || follows_branch || !bundling {
            first_open = bundles.len();
        }
        if inst.op == Op::SequencePoint {
            continue;
        }
        let (own, count) = (Effects::of(inst), bundles.len());
        let reach = if inst.kind().is_branch() { 1 } else { REACH };
        let (mut index, mut item) = (count, Placed::new(*inst, origin));
        while index > first_open && count - index < reach {
            let (bundle, its) = (&bundles[index - 1], &open[(index - 1) % REACH]);
            let bound = bound(bundle, its, inst, &own);
            if bound == Bound::After {
                break;
            }
            if its.writes.meets(own.reads) {
                index -= usize::from(forward(bundle, &mut item));
                break;
            }
            index -= 1;
            if bound == Bound::Within {
                break;
            }
        }
        while index < count && !bundles[index].try_add(item) {
            (index, item) = (index + 1, Placed::new(*inst, origin));
        }
        if index == count {
            bundles.push(Bundle::default());
            assert!(bundles[index].try_add(item), "any one instruction fits an empty packet");
            open[index % REACH] = Effects::default();
        }
        let effects = &mut open[index % REACH];
        effects.reads |= own.reads;
        effects.writes |= own.writes;
        effects.touches_memory |= own.touches_memory;
    }
    bundles
}

/// Leaves aside what `inst` reads from the packet.
fn bound(bundle: &Bundle, its: &Effects, inst: &Inst, own: &Effects) -> Bound {
    if its.writes.meets(own.writes) {
        return Bound::After;
    }
    let by_registers = if its.reads.meets(own.writes) { Bound::Within } else { Bound::Anywhere };
    if !(own.touches_memory && its.touches_memory) {
        return by_registers;
    }
    let accesses = bundle.items.iter().map(|item| &item.inst).filter(|it| touches_memory(it));
    let bounds = accesses.map(|earlier| {
        match memory_distance(earlier, inst, || may_overlap(earlier, inst)) {
            None => Bound::Anywhere,
            Some(0) if !relies_on(earlier, inst) => Bound::Within,
            Some(_) => Bound::After,
        }
    });
    bounds.fold(by_registers, Bound::max)
}

/// If their base had changed between them, `later` would not have got this far back.
fn may_overlap(earlier: &Inst, later: &Inst) -> bool {
    let span = |inst: &Inst| {
        let (base, offset) = inst.base_and_offset().filter(|_| !inst.row().is_hvx())?;
        Some((base, offset, u32::from(inst.row().bytes)))
    };
    let are_apart = span(earlier).zip(span(later)).is_some_and(|(a, b)| {
        a.0 == b.0 && b.1.wrapping_sub(a.1) as u32 >= a.2 && a.1.wrapping_sub(b.1) as u32 >= b.2
    });
    earlier.access.area.may_overlap(later.access.area) && !are_apart
}

/// Gives `item` the form in which it reads its guard, or the data that it stores, from `bundle`. Returns
/// whether that is all that it reads from there; if not, it is left as it was.
fn forward(bundle: &Bundle, item: &mut Placed) -> bool {
    let (inst, mut formed) = (item.inst, *item);
    let operands = inst.uses().iter().zip(inst.defs().len()..).map(|(&reg, n)| (reg, Some(n)));
    let inputs = operands.chain(inst.guard.map(|guard| (guard.pred, None)));
    for producer in bundle.items.iter().map(|item| &item.inst) {
        if inst.row().is_hvx() || inst.row().reads.iter().any(|reg| producer.changes(reg)) {
            return false;
        }
        for (reg, operand) in inputs.clone().filter(|input| producer.changes(input.0)) {
            match (data_dependence(producer, &inst, reg, operand).0, inst.row().new_value) {
                (Way::DotNew, _) => formed.dot_new = true,
                (Way::NewValue, Some(op)) if producer.guard.is_none() => formed.inst.op = op,
                _ => return false,
            }
        }
    }
    *item = formed;
    true
}
