//! Carries the sections that gimli writes, with their relocations, into the object.

use super::elf::{Elf, Position};
use crate::error::Error;
use crate::target::RelocKind;
use alloc::vec;
use alloc::vec::Vec;
use gimli::write::{Address, EndianVec, RelocateWriter, Relocation, RelocationTarget};
use gimli::{LittleEndian, SectionId};
use object::SectionKind;

/// A section's bytes. Its addresses are those that [`function_address`] makes.
#[derive(Clone)]
pub(super) struct SectionWriter {
    bytes: EndianVec<LittleEndian>,
    relocations: Vec<Relocation>,
}

impl SectionWriter {
    pub(super) fn new() -> Self {
        Self { bytes: EndianVec::new(LittleEndian), relocations: Vec::new() }
    }
}

impl RelocateWriter for SectionWriter {
    type Writer = EndianVec<LittleEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: Relocation) {
        self.relocations.push(relocation);
    }
}

pub(super) fn encoding(version: u16) -> gimli::Encoding {
    gimli::Encoding { format: gimli::Format::Dwarf32, version, address_size: 4 }
}

/// The start of the function with this index in the program.
pub(super) fn function_address(index: usize) -> Address {
    Address::Symbol { symbol: index, addend: 0 }
}

/// Adds those of the sections that are not empty. They may refer to each other.
pub(super) fn add_sections(
    elf: &mut Elf,
    mut sections: Vec<(SectionId, SectionWriter)>,
) -> Result<(), Error> {
    sections.retain(|(_, writer)| !writer.bytes.slice().is_empty());
    let mut placed = Vec::new();
    for (id, writer) in &mut sections {
        let (kind, alignment) = match id {
            SectionId::EhFrame => (SectionKind::ReadOnlyData, 4),
            SectionId::DebugStr => (SectionKind::DebugString, 1),
            _ => (SectionKind::Debug, 1),
        };
        let section = elf.object.add_section(vec![], id.name().into(), kind);
        elf.object.set_section_data(section, writer.bytes.take(), alignment);
        placed.push((*id, Position { section, offset: 0 }));
    }
    for ((_, writer), &(_, start)) in sections.iter().zip(&placed) {
        for relocation in &writer.relocations {
            let target = match relocation.target {
                RelocationTarget::Symbol(index) => Some(elf.code[index]),
                RelocationTarget::Section(id) => placed.iter().find(|p| p.0 == id).map(|p| p.1),
            };
            let target = target.ok_or_else(|| Error::Internal("a missing DWARF section".into()))?;
            let is_relative =
                relocation.eh_pe.is_some_and(|form| form.application() == gimli::DW_EH_PE_pcrel);
            let kind = if is_relative { RelocKind::Pcrel32 } else { RelocKind::Abs32 };
            let at = Position { offset: relocation.offset as u64, ..start };
            elf.relocate_to(at, kind, target, relocation.addend)?;
        }
    }
    Ok(())
}
