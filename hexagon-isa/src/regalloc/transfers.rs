//! Copies a value wherever an instruction needs it elsewhere than in its place.
//!
//! ```text
//! v = call f; call g; call h(v)    =>    t = call f; v = t; call g; u = v; call h(u)
//! ```
//!
//! regalloc2 would cut a live range with such conflicting demands into pieces, and spill between them.

use super::place::Places;
use crate::mir::{Exit, Function, Inst, Link};
use crate::target::Reg;
use alloc::vec::Vec;
use smallvec::SmallVec;

/// Copies that happen at once, each a result and its source.
type Copies = SmallVec<[(Reg, Reg); 6]>;

/// Returns the registers that break cycles of
/// copies, which have no places. No two of them are live together.
pub(super) fn run(func: &mut Function, places: &mut Places) -> Vec<Reg> {
    let mut spares = Vec::new();
    for position in 0..func.order.len() {
        let block = func.order[position];
        let is_demanding = |inst: &Inst| matches!(inst.link, Link::Call(_)) || inst.has_ties();
        if !func.blocks[block].insts.iter().any(is_demanding) {
            continue;
        }
        let original = core::mem::take(&mut func.blocks[block].insts);
        let mut insts = Vec::with_capacity(original.len() + 8);
        for (index, mut inst) in original.iter().copied().enumerate() {
            if !is_demanding(&inst) {
                insts.push(inst);
                continue;
            }
            let (mut before, mut after) = (untie(func, places, &mut inst), Copies::new());
            if let Link::Call(id) = inst.link {
                let is_last =
                    func.blocks[block].exit == Exit::Invoke && index + 1 == original.len();
                let mut call = core::mem::take(&mut func.calls[id]);
                let args = call.args.iter_mut().map(|arg| (arg, true));
                let results = call.results.iter_mut().filter(|_| !is_last).map(|it| (it, false));
                for (fixed, is_argument) in args.chain(results) {
                    if places.of(fixed.value) != Some(fixed.place) {
                        let (value, copy) = (fixed.value, func.new_reg(fixed.value.class()));
                        places.set(copy, fixed.place);
                        fixed.value = copy;
                        if is_argument {
                            before.push((copy, value))
                        } else {
                            after.push((value, copy))
                        }
                    }
                }
                func.calls[id] = call;
            }
            in_sequence(func, places, before, &inst, &mut insts, &mut spares);
            insts.push(inst);
            in_sequence(func, places, after, &inst, &mut insts, &mut spares);
        }
        func.blocks[block].insts = insts;
    }
    spares
}

/// Gives `inst` a copy of each tied input that is not where its result is to be.
fn untie(func: &mut Function, places: &mut Places, inst: &mut Inst) -> Copies {
    let (mut copies, original) = (Copies::new(), *inst);
    let mut copy_for = |result: Reg, input: &mut Reg| {
        if input.is_virtual() && places.of(result) != places.of(*input) {
            let copy = func.new_reg(input.class());
            places.of(result).into_iter().for_each(|place| places.set(copy, place));
            copies.push((copy, core::mem::replace(input, copy)));
        }
    };
    let fields = || original.row().regs.iter().enumerate().skip(original.defs().len());
    for (operand, field) in fields() {
        if let Some(result) = field.tied {
            copy_for(original.regs[usize::from(result)], &mut inst.regs[operand]);
        }
    }
    if inst.otherwise.is_some() {
        copy_for(original.def(), &mut inst.otherwise);
    }
    // The input's own register may be another's by now.
    for (operand, _) in fields().filter(|(_, field)| field.tied.is_none()) {
        let reg = &mut inst.regs[operand];
        *reg = copies.iter().find(|copy| copy.1 == *reg).map_or(*reg, |copy| copy.0);
    }
    copies
}

/// Emits `copies` so that none overwrites the source of a later one.
fn in_sequence(
    func: &mut Function,
    places: &Places,
    mut copies: Copies,
    origin: &Inst,
    out: &mut Vec<Inst>,
    spares: &mut Vec<Reg>,
) {
    while !copies.is_empty() {
        let overwrites = |result: Reg, source: Reg| {
            places.of(result).zip(places.of(source)).is_some_and(|(a, b)| a.overlaps(b))
        };
        let is_safe = |&(result, _): &(Reg, Reg)| {
            copies.iter().all(|other| other.0 == result || !overwrites(result, other.1))
        };
        let (result, source) = match copies.iter().position(is_safe) {
            Some(index) => copies.remove(index),

            None => {
                let placed = copies.iter_mut().find(|copy| places.of(copy.1).is_some());
                let source = &mut placed.expect("only a placed source is in the way").1;
                let spare = func.new_reg(source.class());
                spares.push(spare);
                (spare, core::mem::replace(source, spare))
            }
        };
        out.push(Inst::copy(result, source).at(origin.loc));
    }
}
