//! Puts physical registers in the place of virtual ones.

use super::parallel::{self, Location};
use super::place::Places;
use crate::mir::{Function, Inst, Link};
use crate::target::Reg;
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::entity::EntityRef;

/// By block index and position: whether an instruction is one of the allocator's moves.
pub(super) type Inserted = Vec<Vec<bool>>;

/// Asks `place` about each virtual input in the order of `Inst::map_uses`, and then about each result.
pub(super) fn operands(func: &mut Function, inst: &mut Inst, mut place: impl FnMut(Reg) -> Reg) {
    let mut place = |reg: Reg| if reg.is_virtual() { place(reg) } else { reg };
    inst.map_uses(&mut place);
    inst.defs_mut().iter_mut().for_each(|reg| *reg = place(*reg));
    if let Link::Call(call) = inst.link {
        let call = &mut func.calls[call];
        call.args.iter_mut().chain(&mut call.results).for_each(|fixed| fixed.value = fixed.place);
    }
}

/// For a function in which every value has a place, and only jumps have arguments. The result is
/// empty unless `checking`.
pub(super) fn as_placed(func: &mut Function, places: &Places, checking: bool) -> Inserted {
    let place = |reg: Reg| places.of(reg).expect("every value has a place");
    let mut inserted = vec![Vec::new(); if checking { func.blocks.len() } else { 0 }];
    for position in 0..func.order.len() {
        let block = func.order[position];
        let mut insts = core::mem::take(&mut func.blocks[block].insts);
        insts.iter_mut().for_each(|inst| operands(func, inst, place));
        let own = insts.len();
        for edge in func.blocks[block].edges.iter().filter(|edge| !edge.args.is_empty()) {
            let params = func.blocks[edge.target].params.iter().flat_map(|reg| place(*reg).parts());
            let args = edge.args.iter().flat_map(|reg| place(*reg).parts());
            let moves = params.zip(args).filter(|(to, from)| to != from);
            let moves = moves.map(|(to, from)| (Location::Reg(to), Location::Reg(from)));
            parallel::in_sequence(moves.collect(), &mut insts, || unreachable!("there is no slot"));
        }
        if checking {
            inserted[block.index()] = (0..insts.len()).map(|index| index >= own).collect();
        }
        let data = &mut func.blocks[block];
        data.insts = insts;
        data.edges.iter_mut().for_each(|edge| edge.args.clear());
        data.map_exit_uses(|reg| if reg.is_virtual() { place(reg) } else { reg });
    }
    func.blocks.values_mut().for_each(|data| data.params.clear());
    inserted
}
