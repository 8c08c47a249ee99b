//! Separates values that live across calls from the registers that calls pass them in.
//!
//! ```text
//! v = call f; call g; call h(v)    =>    t = call f; v = t; call g; u = v; call h(u)
//! ```
//!
//! regalloc2 cuts a live range with such conflicting demands into pieces that it places one by
//! one, with moves between. With the copies, `v` has no demands and gets one callee-saved register.

use super::webs::Webs;
use crate::analysis::Uses;
use crate::mir::{BlockData, Exit, Function, Inst, Link};
use crate::target::{Class, Op, Reg};
use alloc::vec::Vec;
use cranelift_codegen::FxHashMap;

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

/// Makes a small constant anew for each parameter that is passed it, and each instruction that
/// overwrites it. A shared one would have to be copied.
pub(super) fn unshare_constants(func: &mut Function) {
    let uses = Uses::new(func);
    let is_shared = |inst: &&Inst| {
        (inst.is(Op::Set) || inst.is(Op::CombineImms))
            && inst.words() == 1
            && uses.count(inst.def()) > 1
    };
    let shared: FxHashMap<Reg, Inst> =
        func.insts().filter(is_shared).map(|inst| (inst.def(), *inst)).collect();
    for position in (0..func.order.len()).filter(|_| !shared.is_empty()) {
        let block = func.order[position];
        let mut data = core::mem::take(&mut func.blocks[block]);
        let mut insts = Vec::with_capacity(data.insts.len());
        let mut remake = |out: &mut Vec<Inst>, reg: &mut Reg| {
            if let Some(constant) = shared.get(reg) {
                *reg = func.emit(out, constant.op, &[], &constant.imms);
            }
        };
        for mut inst in data.insts {
            if let Some(input) = inst.tied_input_mut().filter(|_| !data.pipelined) {
                remake(&mut insts, input);
            }
            insts.push(inst);
        }
        if data.exit == Exit::Jump {
            data.edges[0].args.iter_mut().for_each(|arg| remake(&mut insts, arg));
        }
        func.blocks[block] = BlockData { insts, ..data };
    }
}
