//! Makes a small constant anew for each parameter that is passed it, and each instruction that
//! overwrites it. A shared one would have to be copied.

use crate::analysis::Uses;
use crate::mir::{BlockData, Exit, Function, Inst};
use crate::target::{Op, Reg};
use alloc::vec::Vec;
use cranelift_codegen::FxHashMap;

pub(super) fn unshare(func: &mut Function) {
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
        let data = &func.blocks[block];
        let has_args = data.exit == Exit::Jump && !data.edges[0].args.is_empty();
        if !has_args && !data.insts.iter().any(Inst::has_ties) {
            continue;
        }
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
