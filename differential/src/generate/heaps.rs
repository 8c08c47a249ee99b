//! Moves a finished program's memory into a guarded heap, as Wasmtime would have it.
//!
//! The heap is the whole of the test memory. A new entry keeps its base and size in a slot, and calls the old one.

use super::Choices;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{
    AbiParam, AliasRegionData, BlockArg, ExtFuncData, ExternalName, Function, Inst, InstBuilder,
    InstructionData, MemFlagsData, Opcode, StackSlotData, StackSlotKind, TrapCode, UserFuncName,
    Value,
};
use hexagon_filetests::TEST_MEMORY;
use std::collections::HashSet;
use std::ops::RangeInclusive;

/// The trap codes that stand for `heap_oob`, with a hint of alignment.
const HINTS: RangeInclusive<u8> = 200..=202;

/// What the backend reports for a trap that the interpreter calls `code`.
pub fn without_hint(code: TrapCode) -> TrapCode {
    if HINTS.contains(&code.as_raw().get()) { TrapCode::HEAP_OUT_OF_BOUNDS } else { code }
}

/// The last of `functions` is the entry, which is called `name`.
pub fn move_into_heap(c: &mut Choices, functions: &mut Vec<Function>, name: &str) {
    let inner = functions.last_mut().expect("a program has an entry");
    let mut outer = Function::with_name_signature(inner.name.clone(), inner.signature.clone());
    let name = format!("{name}_in_heap");
    inner.name = UserFuncName::testcase(&name);
    inner.signature.params.push(AbiParam::new(I32));
    clamp_accesses(c, inner);

    let signature = outer.import_signature(inner.signature.clone());
    let name = ExternalName::testcase(name);
    let callee =
        outer.import_function(ExtFuncData { name, signature, colocated: true, patchable: false });
    let slot = outer.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 8, 3));
    let block = outer.dfg.make_block();
    outer.layout.append_block(block);
    let params = outer.signature.params.clone();
    let mut args: Vec<Value> =
        params.iter().map(|param| outer.dfg.append_block_param(block, param.value_type)).collect();
    let mut cursor = FuncCursor::new(&mut outer).at_bottom(block);
    let cells = cursor.ins().stack_addr(I32, slot, 0);
    for (offset, word) in [(0, TEST_MEMORY.start), (4, TEST_MEMORY.end - TEST_MEMORY.start)] {
        let word = cursor.ins().iconst(I32, i64::from(word));
        cursor.ins().store(MemFlagsData::trusted(), word, cells, offset);
    }
    args.push(cells);
    let call = cursor.ins().call(callee, &args);
    let results = cursor.func.dfg.inst_results(call).to_vec();
    cursor.ins().return_(&results);
    functions.push(outer);
}

fn insts(function: &Function) -> Vec<Inst> {
    function.layout.blocks().flat_map(|block| function.layout.block_insts(block)).collect()
}

/// The values that are made from the address of a stack slot.
fn in_frame(function: &Function) -> HashSet<Value> {
    let (dfg, mut found) = (&function.dfg, HashSet::new());
    loop {
        let count = found.len();
        for inst in insts(function) {
            let opcode = dfg.insts[inst].opcode();
            let passes_on = !opcode.can_load()
                && !opcode.is_call()
                && dfg.inst_args(inst).iter().any(|arg| found.contains(arg));
            if opcode == Opcode::StackAddr || passes_on {
                found.extend(dfg.inst_results(inst));
            }
            for call in dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables)
            {
                for (arg, &param) in
                    call.args(&dfg.value_lists).zip(dfg.block_params(call.block(&dfg.value_lists)))
                {
                    if matches!(arg, BlockArg::Value(arg) if found.contains(&arg)) {
                        found.insert(param);
                    }
                }
            }
        }
        if found.len() == count {
            return found;
        }
    }
}

fn clamp_accesses(c: &mut Choices, function: &mut Function) {
    let entry = function.layout.entry_block().expect("a function has blocks");
    let cells = function.dfg.append_block_param(entry, I32);
    let [heap, context] = [(90, "heap"), (91, "context")].map(|(user_id, name)| {
        Some(
            function
                .dfg
                .alias_regions
                .insert(AliasRegionData { user_id, description: name.into() }),
        )
    });
    let cell = MemFlagsData::trusted().with_can_move().with_alias_region(context);
    let (in_frame, excess) = (in_frame(function), c.pick(&[0, 0, 0, 16]));
    let hint = |c: &mut Choices| TrapCode::unwrap_user(c.u8(HINTS));
    let has_hints = c.one_in(3);
    for inst in insts(function) {
        let (address, offset, flags) = match function.dfg.insts[inst] {
            InstructionData::Load { arg, offset, flags, .. } => (arg, i32::from(offset), flags),
            InstructionData::Store { args, offset, flags, .. } => (args[1], offset.into(), flags),
            _ => continue,
        };
        if in_frame.contains(&address) {
            continue;
        }
        let kept = c.pick(&[0, offset.max(0), offset.max(0)]) + excess;
        let mut cursor = FuncCursor::new(function).at_inst(inst);
        let plus = |cursor: &mut FuncCursor, value, number: i32| {
            let number = cursor.ins().iconst(I32, i64::from(number as u32));
            cursor.ins().iadd(value, number)
        };
        let index =
            plus(&mut cursor, address, (offset - kept).wrapping_sub(TEST_MEMORY.start as i32));
        let [base, size] = [0, 4].map(|offset| cursor.ins().load(I32, cell, cells, offset));
        let bound = plus(&mut cursor, size, -excess);
        let is_beyond = cursor.ins().icmp(IntCC::UnsignedGreaterThan, index, bound);
        let clamped = cursor.ins().select_spectre_guard(is_beyond, bound, index);
        let mask = cursor.ins().iconst(I32, i64::from(-16i32 as u32));
        let base = cursor.ins().band(base, mask);
        let address = cursor.ins().iadd(base, clamped);
        let address = plus(&mut cursor, address, kept);

        let code = if has_hints && c.bool() { hint(c) } else { TrapCode::HEAP_OUT_OF_BOUNDS };
        let mut new = MemFlagsData::new().with_alias_region(heap).with_trap_code(Some(code));
        function.dfg.mem_flags[flags]
            .explicit_endianness()
            .into_iter()
            .for_each(|order| new.set_endianness(order));
        let new = function.dfg.mem_flags.insert(new).expect("there are few kinds of access");
        match &mut function.dfg.insts[inst] {
            InstructionData::Load { arg, offset, flags, .. }
            | InstructionData::Store { args: [_, arg], offset, flags, .. } => {
                (*arg, *offset, *flags) = (address, 0.into(), new)
            }
            _ => unreachable!("it is a load or a store"),
        }
    }
}
