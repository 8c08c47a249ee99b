//! Hides from the e-graph's rules the operations that they cannot handle.
//!
//! ```text
//! v1 = isub v0, v0    =>    v2 = bitcast v0; v3 = bitcast little v0; v1 = isub v2, v3
//! ```
//!
//! No rule looks through a `bitcast`, and each position has other flags, so operands never look
//! equal either. The operation stays pure: it is still shared, hoisted and removed when unused.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    DataFlowGraph, Endianness, Function, Inst, InstBuilder, MemFlagsData, Opcode, Type,
};

/// Whether some rule would panic on `inst`, given its operand of type `ty`.
fn is_dangerous(dfg: &DataFlowGraph, inst: Inst, ty: Type) -> bool {
    use Opcode::*;
    let opcode = dfg.insts[inst].opcode();
    match opcode {
        // No rule makes anything of these operands, which may be many.
        _ if opcode.is_call() || opcode.is_terminator() || opcode.can_store() => false,
        // Rules make constants only for vectors of 128 bits, and take shorter ones for scalars.
        _ if ty.is_dynamic_vector() || ty.is_vector() && ty.bits() != 128 => opcode != Bitcast,
        // They have no zero for `f16` or `f128`, and no other constant for any float.
        Band | Bor | Bxor | Bnot | Bitselect => ty.lane_type().is_float(),
        // They take a conversion to have as many lanes as its operand.
        FcvtFromSint | FcvtFromUint => {
            dfg.value_type(dfg.first_result(inst)).lane_count() != ty.lane_count()
        }
        _ => false,
    }
}

/// Says whether anything needed it.
pub(super) fn put_on(func: &mut Function) -> bool {
    let plain = MemFlagsData::new();
    let [little, big] = [Endianness::Little, Endianness::Big].map(|it| plain.with_endianness(it));
    let (mut cursor, mut changed) = (FuncCursor::new(func), false);
    while cursor.next_block().is_some() {
        while let Some(inst) = cursor.next_inst() {
            let count = cursor.func.dfg.inst_args(inst).len();
            for (index, flags) in (0..count).zip([plain, little, big]) {
                let operand = cursor.func.dfg.inst_args(inst)[index];
                let ty = cursor.func.dfg.value_type(operand);
                if is_dangerous(&cursor.func.dfg, inst, ty) {
                    let disguised = cursor.ins().bitcast(ty, flags, operand);
                    cursor.func.dfg.inst_args_mut(inst)[index] = disguised;
                    changed = true;
                }
            }
        }
    }
    changed
}

/// Turns each `bitcast` to its operand's own type, which changes nothing, into an alias.
pub(super) fn take_off(func: &mut Function) {
    let mut cursor = FuncCursor::new(func);
    while cursor.next_block().is_some() {
        while let Some(inst) = cursor.next_inst() {
            let dfg = &mut cursor.func.dfg;
            if dfg.insts[inst].opcode() != Opcode::Bitcast {
                continue;
            }
            let (operand, result) = (dfg.inst_args(inst)[0], dfg.first_result(inst));
            if dfg.value_type(operand) == dfg.value_type(result) {
                dfg.clear_results(inst);
                dfg.change_to_alias(result, operand);
                cursor.remove_inst_and_step_back();
            }
        }
    }
}
