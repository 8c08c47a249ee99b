//! The functions that take a call's arguments from its record and put its results there.

use super::runtime::{Entry, SLOT_SIZE};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::UserFuncName;
use cranelift_codegen::ir::types::{I8, I16, I32};
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, MemFlagsData, Signature};
use cranelift_codegen::isa::CallConv;

/// A C function that takes the address of the slots, and makes a call of `signature` through the
/// start-up's packet counter.
pub(super) fn build(name: &str, signature: &Signature) -> Function {
    let mut own = Signature::new(CallConv::SystemV);
    own.params.push(AbiParam::new(I32));
    let mut function = Function::with_name_signature(UserFuncName::testcase(name), own);
    let callee_signature = function.import_signature(signature.clone());
    let block = function.dfg.make_block();
    let slots = function.dfg.append_block_param(block, I32);
    let mut cursor = FuncCursor::new(&mut function);
    cursor.insert_block(block);

    let offsets = || (0..).step_by(SLOT_SIZE);
    let mut args = Vec::new();
    for (param, offset) in signature.params.iter().zip(offsets()) {
        let ty = param.value_type;
        // A narrow argument brings the rest of its word along, which the callee must ignore.
        let loaded = if matches!(ty, I8 | I16) { I32 } else { ty };
        let value = cursor.ins().load(loaded, MemFlagsData::trusted(), slots, offset);
        args.push(if loaded == ty { value } else { cursor.ins().ireduce(ty, value) });
    }
    let callee = cursor.ins().iconst(I32, i64::from(Entry::CountedCall.address()));
    let call = cursor.ins().call_indirect(callee_signature, callee, &args);
    let results = cursor.func.dfg.inst_results(call).to_vec();
    for (result, offset) in results.into_iter().zip(offsets()) {
        cursor.ins().store(MemFlagsData::trusted(), result, slots, offset);
    }
    cursor.ins().return_(&[]);
    function
}
