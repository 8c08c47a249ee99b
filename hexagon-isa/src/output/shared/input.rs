//! Reads an object that this crate wrote, and joins its sections of each kind.

use crate::error::Error;
use crate::output::object::link_error;
use crate::output::program::NOP_PACKET;
use crate::target::RelocKind;
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use object::read::elf::{ElfFile32, FileHeader, SectionHeader};
use object::{
    LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, elf,
};

const ENDIAN: LittleEndian = LittleEndian;
/// A section whose name starts with one of these joins the section of that name.
const FAMILIES: [&str; 6] = [".text", ".rodata", ".data", ".bss", ".init_array", ".fini_array"];

pub(super) struct Input {
    pub flags: elf::FileFlags,
    pub sections: Vec<Section>,
    /// By their indices in the object.
    pub symbols: BTreeMap<usize, Symbol>,
    pub relocations: Vec<Relocation>,
}

pub(super) struct Section {
    pub name: String,
    pub kind: elf::SectionType,
    pub flags: elf::SectionFlags,
    pub alignment: u64,
    pub size: u64,
    /// Empty if it starts as zeros.
    pub bytes: Vec<u8>,
}

/// The index of a section of the [`Input`], and an offset in it.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub section: usize,
    pub offset: u64,
}

pub(super) struct Symbol {
    pub name: String,
    /// None for an import.
    pub place: Option<Place>,
    pub size: u64,
    pub kind: elf::SymbolType,
    pub binding: elf::SymbolBind,
    /// Whether its linkage lets other libraries see it.
    pub is_public: bool,
}

pub(super) struct Relocation {
    pub place: Place,
    pub kind: RelocKind,
    pub symbol: usize,
    pub addend: i64,
}

impl Section {
    pub fn has(&self, flag: elf::SectionFlags) -> bool {
        self.flags.0 & flag.0 != 0
    }

    /// Returns the offset of what it adds.
    fn append(&mut self, bytes: &[u8], size: u64, alignment: u64) -> u64 {
        let offset = self.size.next_multiple_of(alignment);
        if self.kind != elf::SHT_NOBITS {
            let filler = if self.has(elf::SHF_EXECINSTR) { NOP_PACKET } else { [0; 4] };
            self.bytes
                .extend(filler.iter().cycle().take((offset - self.size) as usize).chain(bytes));
        }
        (self.size, self.alignment) = (offset + size, self.alignment.max(alignment));
        offset
    }
}

pub(super) fn read(bytes: &[u8]) -> Result<Input, Error> {
    parse(bytes).map_err(link_error)
}

fn parse(bytes: &[u8]) -> object::Result<Input> {
    let file = ElfFile32::<LittleEndian>::parse(bytes)?;
    let (mut sections, mut places) = (Vec::<Section>::new(), BTreeMap::new());
    let mut parts: Vec<_> = file.sections().collect();
    // A constructor's priority follows its section's name, and one with none comes last.
    parts.sort_by_key(|part| priority(part.name().unwrap_or_default()));
    for part in &parts {
        let (header, name) = (part.elf_section_header(), part.name()?);
        let kind = header.sh_type(ENDIAN);
        if part.size() == 0 && name.starts_with(".note")
            || [
                elf::SHT_RELA,
                elf::SHT_GROUP,
                elf::SHT_SYMTAB,
                elf::SHT_SYMTAB_SHNDX,
                elf::SHT_STRTAB,
            ]
            .contains(&kind)
        {
            continue;
        }
        let flags = elf::SectionFlags(
            header.sh_flags(ENDIAN).0 & (elf::SHF_ALLOC | elf::SHF_WRITE | elf::SHF_EXECINSTR).0,
        );
        let is_family = |family: &&str| {
            name.strip_prefix(family).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let name = FAMILIES.into_iter().find(is_family).unwrap_or(name);
        let known =
            sections.iter().position(|it| (&*it.name, it.kind, it.flags) == (name, kind, flags));
        let section = known.unwrap_or_else(|| {
            sections.push(Section {
                name: name.into(),
                kind,
                flags,
                alignment: 1,
                size: 0,
                bytes: Vec::new(),
            });
            sections.len() - 1
        });
        let offset = sections[section].append(part.data()?, part.size(), part.align().max(1));
        places.insert(part.index().0, Place { section, offset });
    }
    if let Some(frames) = sections.iter_mut().find(|section| section.name == ".eh_frame") {
        // An unwinder stops at an entry of no length.
        frames.append(&[0; 4], 4, 1);
    }
    let within = |section: usize, offset: u64| {
        places.get(&section).map(|start| Place { offset: start.offset + offset, ..*start })
    };

    let mut symbols = BTreeMap::new();
    for symbol in file.symbols() {
        let raw = symbol.elf_symbol();
        let symbol_data = Symbol {
            name: symbol.name()?.into(),
            place: symbol.section_index().and_then(|section| within(section.0, symbol.address())),
            size: symbol.size(),
            kind: raw.st_type(),
            binding: raw.st_bind(),
            is_public: raw.st_bind() != elf::STB_LOCAL && raw.st_visibility() != elf::STV_HIDDEN,
        };
        symbols.insert(symbol.index().0, symbol_data);
    }
    let relocations =
        parts.iter().flat_map(|part| part.relocations().map(move |it| (part.index(), it)));
    let relocations = relocations.map(|(section, (offset, relocation))| {
        let (RelocationFlags::Elf { r_type }, RelocationTarget::Symbol(symbol)) =
            (relocation.flags(), relocation.target())
        else {
            unreachable!("every relocation of ours has a symbol")
        };
        Relocation {
            place: within(section.0, offset).expect("only contents are relocated"),
            kind: RelocKind::from_elf_type(r_type.0).expect("the type is one of ours"),
            symbol: symbol.0,
            addend: relocation.addend(),
        }
    });
    Ok(Input {
        flags: file.elf_header().e_flags(ENDIAN),
        relocations: relocations.collect(),
        sections,
        symbols,
    })
}

fn priority(name: &str) -> u32 {
    let number = name.strip_prefix(".init_array.").or_else(|| name.strip_prefix(".fini_array."));
    number.and_then(|number| number.parse().ok()).unwrap_or(u32::MAX)
}
