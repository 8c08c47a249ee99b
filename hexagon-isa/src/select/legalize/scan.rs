//! Tells what is legal, what must be rewritten, and what is refused.

use super::hvx;
use crate::error::Error;
use crate::target::abi::is_hvx_type;
use alloc::format;
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64, I128};
use cranelift_codegen::ir::{
    DataFlowGraph, Endianness, Function, Inst, Opcode, Signature, Type, Value,
};

pub(super) fn is_legal_type(ty: Type) -> bool {
    matches!(ty, I8 | I16 | I32 | I64 | F32 | F64)
}

/// What lowering takes on one target.
#[derive(Clone, Copy)]
pub(super) struct Legal {
    pub has_hvx: bool,
}

impl Legal {
    pub fn is_hvx(self, ty: Type) -> bool {
        self.has_hvx && is_hvx_type(ty)
    }

    pub fn takes(self, ty: Type) -> bool {
        is_legal_type(ty) || self.is_hvx(ty)
    }

    /// How many values carry one of this type through a call or a branch.
    pub fn parts(self, ty: Type) -> usize {
        if self.takes(ty) { 1 } else { super::words::word_count(ty) }
    }

    pub fn takes_all(self, dfg: &DataFlowGraph, values: &[Value]) -> bool {
        values.iter().all(|&value| self.takes(dfg.value_type(value)))
    }

    /// Whether lowering takes `inst`, given that it takes the types of its operands.
    pub fn takes_inst(self, dfg: &DataFlowGraph, inst: Inst) -> bool {
        let (opcode, results) = (dfg.insts[inst].opcode(), dfg.inst_results(inst));
        let mut values = dfg.inst_args(inst).iter().chain(results);
        let is_on_vectors = self.has_hvx
            && !opcode.is_call()
            && !opcode.is_terminator()
            && values.any(|&value| is_hvx_type(dfg.value_type(value)));
        let has_rules =
            if is_on_vectors { hvx::has_rule(opcode) } else { has_scalar_rules(dfg, inst) };
        has_rules && !is_big_endian(dfg, inst) && self.takes_all(dfg, results)
    }
}

fn has_scalar_rules(dfg: &DataFlowGraph, inst: Inst) -> bool {
    use Opcode::*;
    match dfg.insts[inst].opcode() {
        AtomicRmw | AtomicCas => dfg.ctrl_typevar(inst).bits() >= 32,
        // The verifier lets these addresses be `i64`.
        StackAddr
        | FuncAddr
        | GetExceptionHandlerAddress
        | CallIndirect
        | ReturnCallIndirect
        | TryCallIndirect => dfg.ctrl_typevar(inst) == I32,
        // Vector operations, which the lane-by-lane fallback builds at scalar types.
        AvgRound | UaddSat | SaddSat | UsubSat | SsubSat | SqmulRoundSat | Blendv => false,
        opcode => !is_refused(opcode),
    }
}

pub(super) fn is_big_endian(dfg: &DataFlowGraph, inst: Inst) -> bool {
    let flags = dfg.insts[inst].memflags_data(dfg);
    flags.is_some_and(|flags| flags.explicit_endianness() == Some(Endianness::Big))
}

fn is_refused(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(
        opcode,
        StackSwitch | DynamicStackAddr | X86Pshufb | X86Pmulhrsw | X86Pmaddubsw | X86Cvtt2dq
    )
}

pub(super) fn insts(func: &Function) -> impl Iterator<Item = Inst> {
    func.layout.blocks().flat_map(|block| func.layout.block_insts(block))
}

fn signature_types(func: &Function) -> impl Iterator<Item = Type> {
    let signatures = func.dfg.signatures.values().chain([&func.signature]);
    signatures.flat_map(|Signature { params, returns, .. }| {
        params.iter().chain(returns).map(|param| param.value_type)
    })
}

/// Looks at definitions only, since every operand is defined somewhere.
pub(super) fn is_legal(func: &Function, legal: Legal) -> bool {
    let dfg = &func.dfg;
    signature_types(func).all(|ty| legal.takes(ty))
        && func.layout.blocks().all(|block| {
            legal.takes_all(dfg, dfg.block_params(block))
                && func.layout.block_insts(block).all(|inst| legal.takes_inst(dfg, inst))
        })
}

/// Every function that passes this can be rewritten.
pub(super) fn refuse_unsupported(func: &Function) -> Result<(), Error> {
    let dfg = &func.dfg;
    for inst in insts(func) {
        let opcode = dfg.insts[inst].opcode();
        let values = dfg.inst_args(inst).iter().chain(dfg.inst_results(inst));
        let mut types = values.map(|&value| dfg.value_type(value));
        let what = if is_refused(opcode) {
            format!("`{opcode}`")
        } else if super::atomics::is_atomic(opcode) && types.clone().any(|ty| ty == I128) {
            format!("`{opcode}` on i128; atomics go up to 64 bits")
        } else if types.any(Type::is_dynamic_vector) {
            format!("`{opcode}` on a dynamic vector")
        } else {
            continue;
        };
        return Err(Error::unsupported(what, Some(inst)));
    }
    let params = func.layout.blocks().flat_map(|block| dfg.block_param_types(block));
    if params.chain(signature_types(func)).any(Type::is_dynamic_vector) {
        return Err(Error::unsupported("a dynamic vector as a parameter or result", None));
    }
    // Cranelift numbers parameters and results in 16 bits, and each may become a 32-bit lane.
    let blocks = func.layout.blocks().map(|block| dfg.block_params(block));
    let size = |&value: &Value| u64::from(dfg.value_type(value).bytes().div_ceil(4));
    let mut lists = blocks.chain(insts(func).map(|inst| dfg.inst_results(inst)));
    if lists.any(|values| values.iter().map(size).sum::<u64>() > u16::MAX.into()) {
        return Err(Error::Limit("256 KiB of parameters to a block, or of results".into()));
    }
    Ok(())
}
