//! Lays out a library, and fills it in. Each section's address is its offset in the file.
//!
//! ```text
//! read and execute:  headers, .hash, .dynsym, .dynstr, .rela.dyn, .rela.plt, .plt, code, constants
//! read and write:    .dynamic, .got, data, zeroed data
//! ```

use super::Options;
use super::bindings::Bindings;
use super::input::{Input, Place, Relocation, Symbol};
use crate::error::Error;
use crate::output::object::link_error;
use crate::target::RelocKind;
use crate::target::reloc::Quantity;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use alloc::{format, vec};
use object::build::elf::{
    Builder, Dynamic, DynamicRelocation, DynamicSymbolId, SectionData, SectionId,
};
use object::{Endianness, elf};

const PAGE: u64 = 4096;
const WORD: u64 = 4;
const RELOCATION_BYTES: u64 = size_of::<elf::Rela32<Endianness>>() as u64;
/// The loader may keep its own words at the start of the global offset table.
const RESERVED_WORDS: u64 = 4;
const VERSION_TAG: elf::DynamicTag = elf::DynamicTag(0x7000_0001);
const VERSION: u64 = 3;
const GLOB_DAT: elf::RelocationType = elf::RelocationType(33);
const JMP_SLOT: elf::RelocationType = elf::RelocationType(34);
const RELATIVE: elf::RelocationType = elf::RelocationType(35);

/// `{ r28 = add(pc,##0) } { r28 = memw(r28+#0) } { jumpr r28 }`
const STUB: [u32; 4] = [0x0000_4000, 0x6a49_c01c, 0x919c_c01c, 0x529c_c000];
const STUB_BYTES: u64 = size_of_val(&STUB) as u64;

/// The sections that the linker makes.
#[derive(Clone, Copy)]
struct Tables {
    data_relocations: SectionId,
    stub_relocations: SectionId,
    stubs: SectionId,
    dynamic: SectionId,
    addresses: SectionId,
}

struct Library<'a> {
    input: &'a Input,
    bindings: &'a Bindings,
    file: Builder<'a>,
    tables: Tables,
    /// For each section of the input.
    sections: Vec<SectionId>,
    dynamic_symbols: BTreeMap<usize, DynamicSymbolId>,
}

pub(super) fn write(
    input: &Input,
    bindings: &Bindings,
    options: &Options,
) -> Result<Vec<u8>, Error> {
    let mut library = Library::new(input, bindings);
    // The tables' sizes decide the addresses, and the addresses their contents.
    library.fill_tables(options);
    library.lay_out()?;
    library.fill_tables(options);
    library.add_symbols();
    library.write_stubs();
    input.relocations.iter().try_for_each(|relocation| library.relocate(relocation))?;
    let mut bytes = Vec::new();
    library.file.write(&mut bytes).map_err(link_error)?;
    Ok(bytes)
}

fn add_section<'a>(
    file: &mut Builder<'a>,
    (name, kind, flags): (&'a str, elf::SectionType, elf::SectionFlags),
    alignment: u64,
    data: SectionData<'a>,
) -> SectionId {
    let section = file.sections.add();
    (section.name, section.sh_type, section.sh_flags) = (name.into(), kind, flags);
    (section.sh_addralign, section.data) = (alignment, data);
    section.id()
}

fn zeros<'a>(size: u64) -> SectionData<'a> {
    SectionData::Data(vec![0; size as usize].into())
}

impl<'a> Library<'a> {
    fn new(input: &'a Input, bindings: &'a Bindings) -> Self {
        let mut file = Builder::new(Endianness::Little, false);
        let header = &mut file.header;
        (header.e_type, header.e_machine, header.e_flags) =
            (elf::ET_DYN, elf::EM_HEXAGON, input.flags);
        file.header.e_phoff = file.file_header_size();

        let [unloaded, constant] = [elf::SectionFlags(0), elf::SHF_ALLOC];
        let [code, writable] = [elf::SHF_EXECINSTR, elf::SHF_WRITE].map(|flag| flag | constant);
        let mut table =
            |name, kind, flags, data| add_section(&mut file, (name, kind, flags), WORD, data);
        table(".hash", elf::SHT_HASH, constant, SectionData::Hash);
        let symbols = table(".dynsym", elf::SHT_DYNSYM, constant, SectionData::DynamicSymbol);
        table(".dynstr", elf::SHT_STRTAB, constant, SectionData::DynamicString);
        let relocations = [".rela.dyn", ".rela.plt"].map(|name| {
            table(name, elf::SHT_RELA, constant, SectionData::DynamicRelocation(Vec::new()))
        });
        let stubs =
            table(".plt", elf::SHT_PROGBITS, code, zeros(STUB_BYTES * bindings.stubs.len() as u64));
        for id in relocations {
            let section = file.sections.get_mut(id);
            (section.sh_link_section, section.sh_entsize) = (Some(symbols), RELOCATION_BYTES);
        }

        let mut sections = BTreeMap::new();
        // Zeroed data takes no room in the file, so it is the last that is loaded.
        let mut add_parts = |file: &mut Builder<'a>, wanted: elf::SectionFlags, is_zeroed: bool| {
            for (index, part) in input.sections.iter().enumerate() {
                if (part.flags, part.kind == elf::SHT_NOBITS) == (wanted, is_zeroed) {
                    let data = if is_zeroed {
                        SectionData::UninitializedData(part.size)
                    } else {
                        SectionData::Data(part.bytes[..].into())
                    };
                    sections.insert(
                        index,
                        add_section(
                            file,
                            (&part.name, part.kind, part.flags),
                            part.alignment,
                            data,
                        ),
                    );
                }
            }
        };
        add_parts(&mut file, code, false);
        add_parts(&mut file, constant, false);
        let words = RESERVED_WORDS + (bindings.stubs.len() + bindings.addresses.len()) as u64;
        let dynamic = add_section(
            &mut file,
            (".dynamic", elf::SHT_DYNAMIC, writable),
            WORD,
            SectionData::Dynamic(Vec::new()),
        );
        let addresses = add_section(
            &mut file,
            (".got", elf::SHT_PROGBITS, writable),
            WORD,
            zeros(WORD * words),
        );
        add_parts(&mut file, writable, false);
        add_parts(&mut file, writable, true);
        add_parts(&mut file, unloaded, false);
        add_section(&mut file, (".symtab", elf::SHT_SYMTAB, unloaded), WORD, SectionData::Symbol);
        add_section(&mut file, (".strtab", elf::SHT_STRTAB, unloaded), 1, SectionData::String);
        add_section(
            &mut file,
            (".shstrtab", elf::SHT_STRTAB, unloaded),
            1,
            SectionData::SectionString,
        );

        let mut dynamic_symbols = BTreeMap::new();
        for &key in bindings.imports.iter().chain(&bindings.exports) {
            let symbol = file.dynamic_symbols.add();
            symbol.name = input.symbols[&key].name.as_str().into();
            dynamic_symbols.insert(key, symbol.id());
        }
        file.hash_bucket_count = dynamic_symbols.len() as u32 | 1;
        let [data_relocations, stub_relocations] = relocations;
        let tables = Tables { data_relocations, stub_relocations, stubs, dynamic, addresses };
        Library {
            input,
            bindings,
            file,
            tables,
            sections: sections.into_values().collect(),
            dynamic_symbols,
        }
    }

    /// Gives the sections their addresses, and the file its three program headers.
    fn lay_out(&mut self) -> Result<(), Error> {
        let file = &mut self.file;
        let headers = [
            (elf::PT_LOAD, elf::PF_X, PAGE),
            (elf::PT_LOAD, elf::PF_W, PAGE),
            (elf::PT_DYNAMIC, elf::PF_W, WORD),
        ];
        let [constant, writable, dynamic] = headers.map(|(kind, access, alignment)| {
            let segment = file.segments.add();
            (segment.p_type, segment.p_flags, segment.p_align) =
                (kind, elf::PF_R | access, alignment);
            segment.id()
        });
        file.set_section_sizes();
        let mut end = file.file_header_size() + file.program_headers_size();
        let mut open = vec![constant];
        for section in file.sections.iter_mut().filter(|section| section.is_alloc()) {
            if section.sh_addralign > PAGE {
                return Err(Error::Link(format!(
                    "a library is aligned to {PAGE} bytes, and `{}` needs {}",
                    section.name, section.sh_addralign
                )));
            }
            open.truncate(1);
            if section.id() == self.tables.dynamic {
                (end, open) = (end.next_multiple_of(PAGE), vec![writable, dynamic]);
                for &id in &open {
                    let segment = file.segments.get_mut(id);
                    (segment.p_offset, segment.p_vaddr, segment.p_paddr) = (end, end, end);
                }
            }
            let start = end.next_multiple_of(section.sh_addralign);
            (section.sh_offset, section.sh_addr, end) = (start, start, start + section.sh_size);
            for &id in &open {
                let segment = file.segments.get_mut(id);
                segment.sections.push(section.id());
                segment.p_memsz = end - segment.p_vaddr;
                if section.sh_type != elf::SHT_NOBITS {
                    segment.p_filesz = segment.p_memsz;
                }
            }
        }
        if end > u32::MAX.into() {
            return Err(Error::Link(format!("{end} bytes do not fit a 32-bit address space")));
        }
        Ok(())
    }

    fn start(&self, section: SectionId) -> u64 {
        self.file.sections.get(section).sh_addr
    }

    fn address(&self, place: Place) -> u64 {
        self.start(self.sections[place.section]) + place.offset
    }

    /// The address of the word of the global offset table that a stub jumps through.
    fn stub_word(&self, number: u64) -> u64 {
        self.start(self.tables.addresses) + WORD * (RESERVED_WORDS + number)
    }

    /// The same, of the word that has a symbol's address.
    fn address_word(&self, key: usize) -> u64 {
        self.stub_word(self.bindings.stubs.len() as u64 + self.bindings.addresses[&key])
    }

    /// What code in the library reaches a symbol at.
    fn value(&self, key: usize) -> u64 {
        match (self.input.symbols[&key].place, self.bindings.stubs.get(&key)) {
            (Some(place), _) => self.address(place),
            (None, Some(number)) => self.start(self.tables.stubs) + STUB_BYTES * number,
            (None, None) => self.start(self.tables.addresses),
        }
    }

    fn fill_tables(&mut self, options: &'a Options) {
        let bound =
            |r_offset, key: usize, addend: i64, kind| match self.input.symbols[&key].is_import() {
                true => DynamicRelocation {
                    r_offset,
                    symbol: Some(self.dynamic_symbols[&key]),
                    r_type: kind,
                    r_addend: 0,
                },
                false => DynamicRelocation {
                    r_offset,
                    symbol: None,
                    r_type: RELATIVE,
                    r_addend: (self.value(key) as i64 + addend) as i32 as i64,
                },
            };
        let pointers = self.bindings.pointers.iter().map(|&index| &self.input.relocations[index]);
        let pointers =
            pointers.map(|it| bound(self.address(it.place), it.symbol, it.addend, GLOB_DAT));
        let addresses = self
            .bindings
            .addresses
            .keys()
            .map(|&key| bound(self.address_word(key), key, 0, GLOB_DAT));
        let stubs = self
            .bindings
            .stubs
            .iter()
            .map(|(&key, &number)| bound(self.stub_word(number), key, 0, JMP_SLOT));
        let lists: [Vec<_>; 2] = [addresses.chain(pointers).collect(), stubs.collect()];
        for (id, mut list) in
            [self.tables.data_relocations, self.tables.stub_relocations].into_iter().zip(lists)
        {
            list.sort_by_key(|relocation| relocation.r_offset);
            self.file.sections.get_mut(id).data = SectionData::DynamicRelocation(list);
        }
        let tags = self.dynamic_tags(options);
        self.file.sections.get_mut(self.tables.dynamic).data = SectionData::Dynamic(tags);
    }

    fn dynamic_tags(&self, options: &'a Options) -> Vec<Dynamic<'a>> {
        let names = options
            .needed
            .iter()
            .map(|name| (elf::DT_NEEDED, name))
            .chain([(elf::DT_SONAME, &options.name)]);
        let mut tags: Vec<_> =
            names.map(|(tag, name)| Dynamic::String { tag, val: name.as_str().into() }).collect();
        tags.extend(
            [elf::DT_HASH, elf::DT_STRTAB, elf::DT_SYMTAB, elf::DT_STRSZ]
                .map(|tag| Dynamic::Auto { tag }),
        );
        let mut numbers = vec![
            (elf::DT_SYMENT, size_of::<elf::Sym32<Endianness>>() as u64),
            (elf::DT_SYMBOLIC, 0),
            (elf::DT_PLTGOT, self.start(self.tables.addresses)),
            (VERSION_TAG, VERSION),
        ];
        for section in &self.file.sections {
            let (start, size) = (section.sh_addr, self.file.section_size(section));
            match section.sh_type {
                _ if size == 0 => {}
                elf::SHT_RELA if section.id() == self.tables.stub_relocations => {
                    numbers.extend([
                        (elf::DT_JMPREL, start),
                        (elf::DT_PLTRELSZ, size),
                        (elf::DT_PLTREL, elf::DT_RELA.0 as u64),
                    ]);
                }
                elf::SHT_RELA => {
                    numbers.extend([
                        (elf::DT_RELA, start),
                        (elf::DT_RELASZ, size),
                        (elf::DT_RELAENT, RELOCATION_BYTES),
                    ]);
                }
                elf::SHT_INIT_ARRAY => {
                    numbers.extend([(elf::DT_INIT_ARRAY, start), (elf::DT_INIT_ARRAYSZ, size)])
                }
                elf::SHT_FINI_ARRAY => {
                    numbers.extend([(elf::DT_FINI_ARRAY, start), (elf::DT_FINI_ARRAYSZ, size)])
                }
                _ => {}
            }
        }
        tags.extend(numbers.into_iter().map(|(tag, val)| Dynamic::Integer { tag, val }));
        tags
    }

    /// What is not exported stays in `.symtab`, for debuggers.
    fn add_symbols(&mut self) {
        for (key, symbol @ &Symbol { place, size, kind, binding, .. }) in &self.input.symbols {
            let (section, value) =
                (place.map(|it| self.sections[it.section]), place.map_or(0, |it| self.address(it)));
            let dynamic = self.dynamic_symbols.get(key);
            let binding = match (dynamic, binding) {
                (None, _) => elf::STB_LOCAL,
                (Some(_), elf::STB_WEAK) => elf::STB_WEAK,
                (Some(_), _) => elf::STB_GLOBAL,
            };
            if let Some(&id) = dynamic {
                let entry = self.file.dynamic_symbols.get_mut(id);
                (entry.section, entry.st_value, entry.st_size) = (section, value, size);
                entry.set_st_info(binding, kind);
            }
            if place.is_some() && kind != elf::STT_SECTION {
                let entry = self.file.symbols.add();
                entry.name = symbol.name.as_str().into();
                (entry.section, entry.st_value, entry.st_size) = (section, value, size);
                entry.set_st_info(binding, kind);
            }
        }
    }

    fn word(&mut self, section: SectionId, offset: u64) -> &mut [u8; 4] {
        let SectionData::Data(bytes) = &mut self.file.sections.get_mut(section).data else {
            unreachable!("only contents are relocated")
        };
        bytes.to_mut()[offset as usize..].first_chunk_mut().expect("a program checks its offsets")
    }

    fn write_stubs(&mut self) {
        let Tables { stubs, dynamic, addresses, .. } = self.tables;
        *self.word(addresses, 0) = (self.start(dynamic) as u32).to_le_bytes();
        for &number in self.bindings.stubs.values() {
            let start = STUB_BYTES * number;
            let distance = (self.stub_word(number) - self.start(stubs) - start) as u32;
            let mut words = STUB;
            for (word, kind) in words.iter_mut().zip([RelocKind::B32PcrelX, RelocKind::Pcrel6X]) {
                *word = kind.patch(*word, distance).expect("the stub has these fields");
            }
            for (word, offset) in words.into_iter().zip((start..).step_by(WORD as usize)) {
                *self.word(stubs, offset) = word.to_le_bytes();
            }
        }
    }

    fn relocate(
        &mut self,
        &Relocation { place, kind, symbol, addend }: &Relocation,
    ) -> Result<(), Error> {
        let value = match kind.quantity() {
            Quantity::Distance => self.value(symbol).wrapping_sub(self.address(place)),
            Quantity::GotOffset => self.address_word(symbol) - self.start(self.tables.addresses),
            // The loader fills these in.
            _ if self.input.sections[place.section].has(elf::SHF_ALLOC) => return Ok(()),
            _ => self.value(symbol),
        };
        let name = &self.input.symbols[&symbol].name;
        let word = self.word(self.sections[place.section], place.offset);
        let patched =
            kind.patch(u32::from_le_bytes(*word), value.wrapping_add_signed(addend) as u32);
        let too_far =
            || Error::Link(format!("`{name}` is out of the range of a call; set `long_calls`"));
        *word = patched.ok_or_else(too_far)?.to_le_bytes();
        Ok(())
    }
}
