//! Separates values that live across calls from the registers that calls pass them in.
//!
//! ```text
//! v = call f; call g; call h(v)    =>    t = call f; v = t; call g; u = v; call h(u)
//! ```
//!
//! regalloc2 cuts a live range with such conflicting demands into pieces that it places one by
//! one, with moves between. With the copies, `v` has no demands and gets one callee-saved register.

use super::webs::Webs;
use crate::analysis::{Defs, Uses};
use crate::inst::{Class, Op};
use crate::mir::{Exit, Function, Inst, Link};
use alloc::vec::Vec;

pub(super) fn run(func: &mut Function, webs: &mut Webs) {
    for position in 0..func.order.len() {
        let block = func.order[position];
        if !func.blocks[block].insts.iter().any(|inst| matches!(inst.link, Link::Call(_))) {
            continue;
        }
        let original = core::mem::take(&mut func.blocks[block].insts);
        let mut insts = Vec::with_capacity(original.len() + 8);
        for (index, &inst) in original.iter().enumerate() {
            let Link::Call(id) = inst.link else {
                insts.push(inst);
                continue;
            };
            let mut call = core::mem::take(&mut func.calls[id]);
            for arg in call.args.iter_mut().filter(|arg| webs.avoids(**arg)) {
                let copy = func.new_reg(Class::Word);
                insts.push(Inst::copy(copy, core::mem::replace(&mut arg.value, copy)).at(inst.loc));
            }
            insts.push(inst);
            if func.blocks[block].exit != Exit::Invoke || index + 1 < original.len() {
                for result in call.results.iter_mut().filter(|result| webs.avoids(**result)) {
                    let copy = func.new_reg(Class::Word);
                    insts.push(
                        Inst::copy(core::mem::replace(&mut result.value, copy), copy).at(inst.loc),
                    );
                }
            }
            func.calls[id] = call;
        }
        func.blocks[block].insts = insts;
    }
}

/// Gives each parameter that is passed a small constant a register of its own for it. A shared
/// one would have to be copied.
pub(super) fn unshare_constants(func: &mut Function) {
    let (defs, uses) = (Defs::new(func), Uses::new(func));
    for position in 0..func.order.len() {
        let block = func.order[position];
        if func.blocks[block].exit != Exit::Jump {
            continue;
        }
        for index in 0..func.blocks[block].edges[0].args.len() {
            let arg = func.blocks[block].edges[0].args[index];
            let shared = defs
                .inst(func, arg)
                .filter(|def| def.is(Op::Set) && def.words() == 1 && uses.count(arg) > 1);
            if let Some(value) = shared.map(|def| def.imms[0]) {
                func.blocks[block].edges[0].args[index] =
                    func.append(block, Op::Set, &[], &[value]);
            }
        }
    }
}
