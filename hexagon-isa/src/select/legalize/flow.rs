//! Signatures, block parameters, calls and branches: each passes the words of a value in order.

use super::rewriter::{Op, Rewriter, Values};
use super::scan::Legal;
use super::words::{word_count, word_type};
use super::{nan, vector};
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{
    AbiParam, BlockArg, BlockCall, Function, Inst, InstBuilder, InstructionData, Opcode, Type,
    Value, ValueList,
};
use smallvec::SmallVec;

fn split_params_of(params: &[AbiParam], legal: Legal) -> Vec<AbiParam> {
    let split = |&param: &AbiParam| {
        let ty = param.value_type;
        match legal.takes(ty) {
            true => core::iter::repeat_n(param, 1),
            false => core::iter::repeat_n(AbiParam::new(word_type(ty)), word_count(ty)),
        }
    };
    params.iter().flat_map(split).collect()
}

pub(super) fn split_signatures(func: &mut Function, legal: Legal) {
    let stencil = &mut func.stencil;
    for signature in stencil.dfg.signatures.values_mut().chain([&mut stencil.signature]) {
        signature.params = split_params_of(&signature.params, legal);
        signature.returns = split_params_of(&signature.returns, legal);
    }
}

/// The block parameters that travel as lanes rather than words, with the type of those lanes.
///
/// Float vectors are computed lane by lane, so packing an accumulator into words would lengthen
/// its loop. The parameter's own type is no guide: WebAssembly gives every vector one type.
pub(super) struct Carriers(SecondaryMap<Value, Option<Type>>);

impl Carriers {
    pub fn choose(func: &Function) -> Self {
        let dfg = &func.dfg;
        let (mut lanes, mut from_calls) = (SecondaryMap::new(), Vec::new());
        for branch in func.layout.blocks().filter_map(|block| func.layout.last_inst(block)) {
            for (param, arg) in nan::edge_arguments(dfg, branch) {
                match arg.as_value() {
                    Some(arg) => lanes[param] = float_lanes(func, arg).or(lanes[param]),
                    None => from_calls.push(param),
                }
            }
        }
        // There is no place on the edge from a `try_call` to cut its result.
        from_calls.into_iter().for_each(|param| lanes[param] = None);
        Self(lanes)
    }
}

/// The type of the lanes, if `value` holds the result of arithmetic on a vector of floats.
fn float_lanes(func: &Function, value: Value) -> Option<Type> {
    let dfg = &func.dfg;
    let definition = |value| dfg.value_def(dfg.resolve_aliases(value)).inst();
    let mut inst = definition(value)?;
    if dfg.insts[inst].opcode() == Opcode::Bitcast {
        inst = definition(dfg.inst_args(inst)[0])?;
    }
    let ty = dfg.value_type(*dfg.inst_results(inst).first()?);
    let is_arithmetic = nan::is_arithmetic(dfg.insts[inst].opcode());
    (is_arithmetic && vector::has_float_registers(ty)).then(|| ty.lane_type())
}

/// Gives the current block legal parameters.
pub(super) fn split_params(r: &mut Rewriter, carriers: &Carriers) {
    let (block, params) = (r.block, r.source.dfg.block_params(r.block));
    if r.legal.takes_all(&r.source.dfg, params) {
        return;
    }
    r.func.dfg.detach_block_params(block);
    for &param in params {
        let ty = r.ty(param);
        if r.legal.takes(ty) {
            r.func.dfg.attach_block_param(block, param);
            continue;
        }
        let part = carriers.0[param].unwrap_or(word_type(ty));
        let count = ty.bits() / part.bits();
        let parts: Values =
            (0..count).map(|_| r.func.dfg.append_block_param(block, part)).collect();
        let value = r.join(ty, &parts);
        r.replace(param, value);
    }
}

/// Places a call, branch or return.
pub(super) fn rewrite(r: &mut Rewriter, inst: Inst, carriers: &Carriers) {
    let dfg = &r.source.dfg;
    let data = &dfg.insts[inst];
    let calls = data.branch_destination(&dfg.jump_tables, &dfg.exception_tables);
    let calls: SmallVec<[BlockCall; 2]> =
        calls.iter().map(|&call| split_block_call(r, inst, call, carriers)).collect();
    let mut args: Values = match *data {
        InstructionData::Brif { arg, .. } => Values::from_slice(&[r.any_bits(arg)]),
        _ => dfg.inst_args(inst).iter().flat_map(|&arg| r.replacements(arg)).collect(),
    };
    if let InstructionData::CallIndirect { .. } | InstructionData::TryCallIndirect { .. } = data {
        args[0] = r.resize(I32, args[0]);
    }

    let dfg = &mut r.func.stencil.dfg;
    let data = &mut dfg.insts[inst];
    data.branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables)
        .copy_from_slice(&calls);
    match data {
        InstructionData::Call { args: list, .. }
        | InstructionData::CallIndirect { args: list, .. }
        | InstructionData::TryCall { args: list, .. }
        | InstructionData::TryCallIndirect { args: list, .. }
        | InstructionData::MultiAry { args: list, .. } => {
            *list = ValueList::from_slice(&args, &mut dfg.value_lists);
        }
        data => data.arguments_mut(&mut dfg.value_lists).copy_from_slice(&args),
    }
    split_results(r, inst);
    r.place(inst);
}

fn split_results(r: &mut Rewriter, call: Inst) {
    let results = r.source.dfg.inst_results(call);
    if r.legal.takes_all(&r.source.dfg, results) {
        return;
    }
    r.func.dfg.detach_inst_results(call);
    r.func.dfg.make_inst_results(call, Type::default());
    let words = Values::from_slice(r.func.dfg.inst_results(call));
    let mut rest = &words[..];
    for &result in results {
        let own;
        (own, rest) = rest.split_at(r.legal.parts(r.ty(result)));
        match r.legal.takes(r.ty(result)) {
            true => r.replace(result, own[0]),
            false => r.replace_with_words(result, own),
        }
    }
}

fn split_block_call(
    r: &mut Rewriter,
    inst: Inst,
    call: BlockCall,
    carriers: &Carriers,
) -> BlockCall {
    let dfg = &r.source.dfg;
    let block = call.block(&dfg.value_lists);
    let mut args = SmallVec::<[BlockArg; 8]>::new();
    for (arg, &param) in call.args(&dfg.value_lists).zip(dfg.block_params(block)) {
        match (arg, carriers.0[param]) {
            (BlockArg::Value(value), Some(lane)) => {
                args.extend(r.cut(lane, value).into_iter().map(BlockArg::Value));
            }
            (BlockArg::Value(value), None) => {
                args.extend(r.replacements(value).into_iter().map(BlockArg::Value));
            }
            (BlockArg::TryCallRet(index), _) => {
                let returns = dfg.call_signature(inst).map(|sig| &dfg.signatures[sig].returns);
                let earlier = returns.into_iter().flatten().take(index as usize);
                let first: usize = earlier.map(|result| r.legal.parts(result.value_type)).sum();
                let words = first..first + r.legal.parts(dfg.value_type(param));
                args.extend(words.map(|word| BlockArg::TryCallRet(word as u32)));
            }
            (BlockArg::TryCallExn(_), _) => args.push(arg),
        }
    }
    BlockCall::new(block, args, &mut r.func.dfg.value_lists)
}

pub(super) fn conditional_trap(r: &mut Rewriter, op: &Op) -> Values {
    if let Some(code) = op.data.trap_code() {
        let condition = r.any_bits(op.args[0]);
        let ty = r.ty(condition);
        r.CondTrap(op.opcode, ty, code, condition);
    }
    Values::new()
}

/// `get_exception_handler_address` names a `try_call` by its block, which an expansion that
/// loops or branches has split.
pub(super) fn follow_moved_try_calls(func: &mut Function, source: &Function, insts: &[Inst]) {
    let stencil = &mut func.stencil;
    for &inst in insts {
        if let InstructionData::ExceptionHandlerAddress { block, .. } = &mut stencil.dfg.insts[inst]
            && let Some(call) = source.layout.last_inst(*block)
        {
            *block = stencil.layout.inst_block(call).unwrap_or(*block);
        }
    }
}
