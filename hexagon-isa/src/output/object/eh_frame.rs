//! Turns each function's unwind rows into `.eh_frame`.
//!
//! A row is a whole state, and an instruction a change of state, so each row is compared with the
//! one before it.

use super::dwarf::{self, SectionWriter};
use super::{Elf, link_error};
use crate::compiled::UnwindRow;
use crate::error::Error;
use alloc::vec;
use gimli::Register;
use gimli::write::{
    CallFrameInstruction, CommonInformationEntry, EhFrame, FrameDescriptionEntry, FrameTable,
};

const SP: u8 = 29;
const LR: u8 = 31;

pub(super) fn add(elf: &mut Elf) -> Result<(), Error> {
    let mut common = CommonInformationEntry::new(dwarf::encoding(1), 4, -4, register(LR));
    common.fde_address_encoding = gimli::DW_EH_PE_pcrel | gimli::DW_EH_PE_sdata4;
    common.add_instruction(CallFrameInstruction::Cfa(register(SP), 0));

    let mut table = FrameTable::default();
    let common = table.add_cie(common);
    for (index, function) in elf.program.functions.iter().enumerate() {
        let compiled = &function.compiled;
        if !compiled.unwind.is_empty() {
            let address = dwarf::function_address(index);
            let mut entry = FrameDescriptionEntry::new(address, compiled.code.len() as u32);
            let on_entry = UnwindRow { offset: 0, cfa_register: SP, cfa_offset: 0, saved: vec![] };
            compiled.unwind.iter().fold(&on_entry, |before, row| {
                add_changes(&mut entry, before, row);
                row
            });
            table.add_fde(common, entry);
        }
    }
    let mut section = EhFrame(SectionWriter::new());
    table.write_eh_frame(&mut section).map_err(link_error)?;
    dwarf::add_sections(elf, vec![(gimli::SectionId::EhFrame, section.0)])
}

fn add_changes(entry: &mut FrameDescriptionEntry, before: &UnwindRow, row: &UnwindRow) {
    let mut add = |instruction| entry.add_instruction(row.offset, instruction);
    if (row.cfa_register, row.cfa_offset) != (before.cfa_register, before.cfa_offset) {
        add(CallFrameInstruction::Cfa(register(row.cfa_register), row.cfa_offset));
    }
    for &(number, _) in &before.saved {
        if row.saved.iter().all(|saved| saved.0 != number) {
            add(CallFrameInstruction::Restore(register(number)));
        }
    }
    for &(number, offset) in row.saved.iter().filter(|saved| !before.saved.contains(saved)) {
        add(CallFrameInstruction::Offset(register(number), offset));
    }
}

fn register(number: u8) -> Register {
    Register(number.into())
}
