//! The backend's unwind rows, as DWARF call frame instructions.

use cranelift_codegen::gimli::write::{CallFrameInstruction, CommonInformationEntry};
use cranelift_codegen::gimli::{Encoding, Format, Register};
use cranelift_codegen::isa::unwind::systemv::UnwindInfo;
use hexagon_isa::CompiledFunction;

const SP: u8 = 29;
const LR: u8 = 31;

fn register(number: u8) -> Register {
    Register(number.into())
}

/// The state on entry to every function.
pub fn common_entry() -> CommonInformationEntry {
    let encoding = Encoding { format: Format::Dwarf32, version: 1, address_size: 4 };
    let mut entry = CommonInformationEntry::new(encoding, 4, -4, register(LR));
    entry.add_instruction(CallFrameInstruction::Cfa(register(SP), 0));
    entry
}

/// Each row's differences from the one before.
pub fn info(compiled: &CompiledFunction) -> UnwindInfo {
    let mut instructions = Vec::new();
    let (mut cfa, mut saved): (_, &[(u8, i32)]) = ((SP, 0), &[]);
    for row in &compiled.unwind {
        let mut add = |instruction| instructions.push((row.offset, instruction));
        if (row.cfa_register, row.cfa_offset) != cfa {
            add(CallFrameInstruction::Cfa(register(row.cfa_register), row.cfa_offset));
        }
        for &(number, _) in saved.iter().filter(|place| !row.saved.contains(place)) {
            add(CallFrameInstruction::Restore(register(number)));
        }
        for &(number, offset) in row.saved.iter().filter(|place| !saved.contains(place)) {
            add(CallFrameInstruction::Offset(register(number), offset));
        }
        (cfa, saved) = ((row.cfa_register, row.cfa_offset), &row.saved);
    }
    UnwindInfo::new(instructions, compiled.code.len() as u32)
}
