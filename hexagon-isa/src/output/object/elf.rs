//! Puts functions and data in sections, and gives them symbols and relocations.

use super::{Options, eh_frame, header, lines, link_error};
use crate::error::Error;
use crate::output::program::{
    DataObject, Definition, FUNCTION_DATA_ALIGNMENT, Fixup, Function, Linkage, NOP_PACKET, Program,
    SymbolEntry, SymbolId, Target,
};
use crate::target::RelocKind;
use crate::target::reloc::Quantity;
use alloc::collections::BTreeMap;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};
use cranelift_codegen::entity::{PrimaryMap, SecondaryMap};
use object::write::{self, Comdat, Object, Relocation, SectionId, SymbolSection};
use object::{
    ComdatKind, RelocationFlags, SectionFlags, SectionKind, SymbolFlags, SymbolKind, SymbolScope,
    elf,
};

/// An object file in the making.
pub(crate) struct Elf<'a> {
    pub(super) program: &'a Program,
    pub(crate) object: Object<'static>,
    pub(crate) symbols: PrimaryMap<SymbolId, write::SymbolId>,
    /// Where the code of each of the program's functions is.
    pub(super) code: Vec<Position>,
    sections: BTreeMap<(String, u64, u32), SectionId>,
}

#[derive(Clone, Copy)]
pub(super) struct Position {
    pub section: SectionId,
    pub offset: u64,
}

/// How the program refers to a symbol.
#[derive(Clone, Copy, Default)]
struct Uses {
    thread_local: bool,
    /// Other than through the global offset table or the procedure linkage table.
    direct: bool,
    /// Its address is computed from the PC.
    relative_address: bool,
}

const NO_FLAGS: elf::SectionFlags = elf::SectionFlags(0);

impl<'a> Elf<'a> {
    pub(crate) fn new(program: &'a Program) -> Self {
        let flags = program.backend().isa_flags();
        let object = header::empty_object(flags.cpu(), flags.has_hvx());
        let (symbols, code) = (PrimaryMap::new(), Vec::new());
        Self { program, object, symbols, code, sections: BTreeMap::new() }
    }

    /// Adds the whole program. Even if this fails, every symbol has its entry in `symbols`.
    pub(crate) fn fill(&mut self, options: &Options) -> Result<(), Error> {
        let program = self.program;
        if let Some(name) = &options.file_name {
            self.object.add_file_symbol(name.replace('\0', "").into());
        }
        self.add_symbols();
        program.all_fixups().try_for_each(|fixup| program.check_reference(fixup))?;
        program.symbols.values().try_for_each(|entry| check_name(&entry.symbol.to_string()))?;
        for function in &program.functions {
            self.add_function(function, options)?;
        }
        for object in &program.objects {
            self.add_data(object, options)?;
        }
        eh_frame::add(self)?;
        options.lines.as_ref().map_or(Ok(()), |table| lines::add(self, table))
    }

    fn add_symbols(&mut self) {
        let mut uses = SecondaryMap::<SymbolId, Uses>::new();
        for fixup in self.program.all_fixups() {
            let (Target::Symbol(id), kind) = (fixup.target, fixup.kind) else { continue };
            uses[id].thread_local |= kind.is_thread_local();
            uses[id].direct |= matches!(kind.quantity(), Quantity::Address | Quantity::Distance)
                && kind != RelocKind::PltB22Pcrel;
            uses[id].relative_address |= kind == RelocKind::Pcrel6X;
        }
        for (id, entry) in &self.program.symbols {
            let symbol = self.symbol(entry, uses[id]);
            self.symbols.push(self.object.add_symbol(symbol));
        }
    }

    fn symbol(&self, entry: &SymbolEntry, uses: Uses) -> write::Symbol {
        let program = self.program;
        let (st_type, is_routine) = match entry.definition {
            Some(Definition::Function(i)) => (elf::STT_FUNC, program.functions[i].is_routine),
            Some(Definition::Object(i)) if !program.objects[i].data.thread_local => {
                (elf::STT_OBJECT, false)
            }
            None if !uses.thread_local => (elf::STT_NOTYPE, false),
            _ => (elf::STT_TLS, false),
        };
        let is_defined = entry.definition.is_some();
        let is_local = entry.linkage == Linkage::Local && is_defined;
        let weak = entry.linkage == Linkage::Preemptible || is_routine;
        let binding = match (is_local, weak) {
            (true, _) => elf::STB_LOCAL,
            (false, true) => elf::STB_WEAK,
            (false, false) => elf::STB_GLOBAL,
        };

        // A shared library may refer straight to a symbol only if no other library can replace it.
        let is_bound_here = if is_defined { uses.direct } else { uses.relative_address };
        let is_linkers = entry.symbol.name() == Some(crate::output::program::GLOBAL_OFFSET_TABLE);
        let is_protected = program.backend().flags().is_pic() && is_bound_here && !is_linkers;
        let visibility = match entry.linkage {
            Linkage::Hidden => elf::STV_HIDDEN,
            Linkage::Local if !is_defined => elf::STV_HIDDEN,
            Linkage::Export if is_protected => elf::STV_PROTECTED,
            _ => elf::STV_DEFAULT,
        };
        write::Symbol {
            name: entry.symbol.to_string().into(),
            value: 0,
            size: 0,
            kind: match st_type {
                elf::STT_FUNC => SymbolKind::Text,
                elf::STT_TLS => SymbolKind::Tls,
                _ => SymbolKind::Data,
            },
            scope: if is_local { SymbolScope::Compilation } else { SymbolScope::Dynamic },
            weak,
            section: SymbolSection::Undefined,
            flags: SymbolFlags::Elf { st_info: binding | st_type, st_other: visibility.into() },
        }
    }

    /// The section with this name and these flags, besides those that its kind has.
    fn section(&mut self, name: String, kind: SectionKind, extra: elf::SectionFlags) -> SectionId {
        let (sh_type, sh_flags) = section_flags(&name, kind);
        let sh_flags = sh_flags | extra;
        let object = &mut self.object;
        *self.sections.entry((name, sh_flags.0, sh_type.0)).or_insert_with_key(|(name, ..)| {
            let section = object.add_section(vec![], name.as_bytes().into(), kind);
            object.section_mut(section).flags = SectionFlags::Elf { sh_type, sh_flags };
            section
        })
    }

    /// The usual name of a section, or with `own`, the name of one for `owner` alone.
    fn section_name(&self, usual: &str, owner: SymbolId, own: bool) -> String {
        if own { format!("{usual}.{}", self.program.symbols[owner].symbol) } else { usual.into() }
    }

    /// A routine is a COMDAT group, so that a linker keeps one copy of it.
    fn add_function(&mut self, function: &Function, options: &Options) -> Result<(), Error> {
        let &Function { id, ref compiled, is_routine, .. } = function;
        let own = options.function_sections || is_routine;
        let group = if is_routine { elf::SHF_GROUP } else { NO_FLAGS };

        let text = self.section(self.section_name(".text", id, own), SectionKind::Text, group);
        let alignment = u64::from(compiled.alignment);
        let end = self.object.section(text).data().len() as u64;
        for _ in (end..end.next_multiple_of(alignment)).step_by(4) {
            self.object.append_section_data(text, &NOP_PACKET, 4);
        }
        let offset = self.object.add_symbol_data(self.symbols[id], text, &compiled.code, alignment);
        let code = Position { section: text, offset };
        self.code.push(code);

        let mut data = code;
        if !compiled.data.is_empty() {
            let (usual, kind) = self.read_only_section(&function.data_fixups);
            data.section = self.section(self.section_name(usual, id, own), kind, group);
            let alignment = FUNCTION_DATA_ALIGNMENT.into();
            data.offset = self.object.append_section_data(data.section, &compiled.data, alignment);
        }
        if is_routine {
            let mut sections = vec![text, data.section];
            sections.dedup();
            let symbol = self.symbols[id];
            self.object.add_comdat(Comdat { kind: ComdatKind::Any, symbol, sections });
        }
        self.add_fixups(code, &function.code_fixups, code, data)?;
        self.add_fixups(data, &function.data_fixups, code, data)
    }

    /// In a shared library, a constant that holds an address is written once, by the loader.
    fn read_only_section(&self, fixups: &[Fixup]) -> (&'static str, SectionKind) {
        let has_address = fixups.iter().any(|fixup| fixup.kind.quantity() == Quantity::Address);
        if has_address && self.program.backend().flags().is_pic() {
            (".data.rel.ro", SectionKind::ReadOnlyDataWithRel)
        } else {
            (".rodata", SectionKind::ReadOnlyData)
        }
    }

    fn add_data(&mut self, object: &DataObject, options: &Options) -> Result<(), Error> {
        let DataObject { id, data, fixups } = object;
        let is_blank = data.is_zeroed() && data.section.is_none();
        let (usual, kind) = match (data.thread_local, data.writable, is_blank) {
            (true, _, true) => (".tbss", SectionKind::UninitializedTls),
            (true, _, false) => (".tdata", SectionKind::Tls),
            (false, true, true) => (".bss", SectionKind::UninitializedData),
            (false, true, false) => (".data", SectionKind::Data),
            (false, false, _) => self.read_only_section(fixups),
        };
        let name = match &data.section {
            Some(name) => check_name(name).map(|()| name.clone())?,
            None => self.section_name(usual, *id, options.data_sections || data.retain),
        };
        let retain = if data.retain { elf::SHF_GNU_RETAIN } else { NO_FLAGS };
        let section = self.section(name, kind, retain);

        let (symbol, alignment) = (self.symbols[*id], data.alignment.into());
        let offset = if kind.is_bss() {
            self.object.add_symbol_bss(symbol, section, data.size as u64, alignment)
        } else if data.is_zeroed() {
            self.object.add_symbol_data(symbol, section, &vec![0; data.size], alignment)
        } else {
            self.object.add_symbol_data(symbol, section, &data.bytes, alignment)
        };
        if offset + data.size as u64 > u64::from(u32::MAX) {
            return Err(self.program.malformed(*id, "it takes its section past 4 GiB"));
        }
        let position = Position { section, offset };
        self.add_fixups(position, fixups, position, position)
    }

    fn add_fixups(
        &mut self,
        base: Position,
        fixups: &[Fixup],
        code: Position,
        data: Position,
    ) -> Result<(), Error> {
        fixups.iter().try_for_each(|fixup| {
            let at = Position { offset: base.offset + u64::from(fixup.offset), ..base };
            let addend = fixup.addend.into();
            match fixup.target {
                Target::Symbol(id) => self.relocate(at, fixup.kind, self.symbols[id], addend),
                Target::Code => self.relocate_to(at, fixup.kind, code, addend),
                Target::Data => self.relocate_to(at, fixup.kind, data, addend),
            }
        })
    }

    /// Refers to a place by its section, which no other definition can replace.
    pub(super) fn relocate_to(
        &mut self,
        at: Position,
        kind: RelocKind,
        target: Position,
        addend: i64,
    ) -> Result<(), Error> {
        let symbol = self.object.section_symbol(target.section);
        self.relocate(at, kind, symbol, target.offset as i64 + addend)
    }

    fn relocate(
        &mut self,
        Position { section, offset }: Position,
        kind: RelocKind,
        symbol: write::SymbolId,
        addend: i64,
    ) -> Result<(), Error> {
        let flags = RelocationFlags::Elf { r_type: elf::RelocationType(kind.elf_type()) };
        let relocation = Relocation { offset, symbol, addend, flags };
        self.object.add_relocation(section, relocation).map_err(link_error)
    }
}

fn section_flags(name: &str, kind: SectionKind) -> (elf::SectionType, elf::SectionFlags) {
    // Linkers know tables of constructors and destructors by their type.
    let sh_type = match name.split('.').nth(1) {
        _ if kind.is_bss() => elf::SHT_NOBITS,
        Some("init_array") => elf::SHT_INIT_ARRAY,
        Some("fini_array") => elf::SHT_FINI_ARRAY,
        _ => elf::SHT_PROGBITS,
    };
    let access = match kind {
        SectionKind::Text => elf::SHF_EXECINSTR,
        SectionKind::ReadOnlyData => NO_FLAGS,
        SectionKind::Tls | SectionKind::UninitializedTls => elf::SHF_WRITE | elf::SHF_TLS,
        _ => elf::SHF_WRITE,
    };
    (sh_type, elf::SHF_ALLOC | access)
}

/// ELF and DWARF end a string with a zero byte, and take an empty one for none.
pub(crate) fn check_name(name: &str) -> Result<(), Error> {
    if name.is_empty() || name.contains('\0') {
        return Err(Error::Link(format!("{name:?} cannot be a name in an object file")));
    }
    Ok(())
}
