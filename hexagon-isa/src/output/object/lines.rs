//! DWARF line tables: one compilation unit, with a subprogram and a sequence for each function.

use super::dwarf::{self, SectionWriter};
use super::elf::{Elf, check_name};
use super::link_error;
use super::variables::Types;
use crate::error::Error;
use crate::output::program::{Function, Linkage, Symbol};
use crate::target::reloc::PARSE_BITS;
use alloc::collections::BTreeMap;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use cranelift_codegen::ir::{SourceLoc, ValueLabel};
use gimli::write::{
    AttributeValue, DwarfUnit, FileId, LineProgram, LineString, Range, RangeList, Sections,
};

/// Version 4 is the newest that every debugger for Hexagon reads.
const VERSION: u16 = 4;

const PRODUCER: &str = concat!("hexagon-isa ", env!("CARGO_PKG_VERSION"));

/// Says which file, line and column each of a front end's source locations stands for.
///
/// A packet whose location is not here counts as part of the line before it, and a prologue as
/// part of the function's first line.
#[derive(Clone, Debug)]
pub struct LineTable {
    directory: String,
    name: String,
    /// Each file with its number, which counts from 0 in the order of insertion.
    files: BTreeMap<String, usize>,
    positions: BTreeMap<u32, SourcePosition>,
    /// By function and label.
    variables: BTreeMap<Symbol, BTreeMap<u32, String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct SourcePosition {
    file: usize,
    line: u32,
    column: u32,
}

impl LineTable {
    /// An empty table for the main source file `name`. Relative paths start from `directory`.
    pub fn new(directory: impl Into<String>, name: impl Into<String>) -> Self {
        let (directory, name) = (directory.into(), name.into());
        Self {
            directory,
            name,
            files: BTreeMap::new(),
            positions: BTreeMap::new(),
            variables: BTreeMap::new(),
        }
    }

    /// Gives `location` its meaning. Lines and columns count from 1; column 0 is the whole line.
    pub fn insert(&mut self, location: SourceLoc, file: &str, line: u32, column: u32) {
        let next = self.files.len();
        let known = self.files.get(file).copied();
        let file = known.unwrap_or_else(|| *self.files.entry(file.into()).or_insert(next));
        self.positions.insert(location.bits(), SourcePosition { file, line, column });
    }

    /// Names a [variable](crate::Variable) of `function`. One that has no name is called as its label prints.
    pub fn name_variable(&mut self, function: impl Into<Symbol>, label: ValueLabel, name: &str) {
        self.variables.entry(function.into()).or_default().insert(label.as_u32(), name.into());
    }

    /// The offsets in a function's code at which the position changes, with the new positions. The first
    /// ends the prologue.
    fn rows(&self, function: &Function) -> Vec<(u32, SourcePosition)> {
        let ranges = function.compiled.source_ranges.iter();
        let mut rows: Vec<_> = ranges
            .filter_map(|r| Some((r.offsets.start, *self.positions.get(&r.location.bits())?)))
            .collect();
        rows.dedup_by_key(|row| row.1);
        rows
    }

    /// A program with no rows yet, and its numbers for our files.
    fn line_program(&self) -> Result<(LineProgram, Vec<FileId>), Error> {
        let string = |text: &str| check_name(text).map(|()| LineString::String(text.into()));
        let encoding = gimli::LineEncoding { minimum_instruction_length: 4, ..Default::default() };
        let (directory, name) = (string(self.directory())?, string(&self.name)?);
        let mut program =
            LineProgram::new(dwarf::encoding(VERSION), encoding, directory, None, name, None);
        let mut files: Vec<_> = self.files.iter().collect();
        files.sort_by_key(|file| file.1);
        let directory = program.default_directory();
        let ids = files.iter().map(|file| Ok(program.add_file(string(file.0)?, directory, None)));
        let ids = ids.collect::<Result<_, Error>>()?;
        Ok((program, ids))
    }

    fn directory(&self) -> &str {
        if self.directory.is_empty() { "." } else { &self.directory }
    }
}

fn starts_packet(code: &[u8], offset: u32) -> bool {
    let before = code.get(..offset as usize).and_then(<[u8]>::last_chunk);
    before.is_none_or(|&word| matches!(u32::from_le_bytes(word) & PARSE_BITS, 0 | PARSE_BITS))
}

pub(super) fn add(elf: &mut Elf, table: &LineTable) -> Result<(), Error> {
    let (mut lines, files) = table.line_program()?;
    let mut dwarf = DwarfUnit::new(dwarf::encoding(VERSION));
    let root = dwarf.unit.root();
    let (mut ranges, mut types) = (Vec::new(), Types::default());

    // A linker may drop a routine for another object's copy, which would leave its entries stale.
    let functions = elf.program.functions.iter().enumerate();
    for (index, function) in functions.filter(|(_, f)| !f.is_routine && !f.compiled.code.is_empty())
    {
        let (begin, length) = (dwarf::function_address(index), function.compiled.code.len() as u64);
        ranges.push(Range::StartLength { begin, length });

        let symbol = &elf.program.symbols[function.id];
        let name = dwarf.strings.add(symbol.symbol.to_string());
        let subprogram = dwarf.unit.add(root, gimli::DW_TAG_subprogram);
        for variable in &function.compiled.variables {
            let given = table
                .variables
                .get(&symbol.symbol)
                .and_then(|names| names.get(&variable.label.as_u32()));
            let name = given.cloned().unwrap_or_else(|| variable.label.to_string());
            check_name(&name)?;
            types.add_variable(&mut dwarf, subprogram, &name, variable);
        }
        let subprogram = dwarf.unit.get_mut(subprogram);
        subprogram.set(gimli::DW_AT_name, AttributeValue::StringRef(name));
        subprogram.set(gimli::DW_AT_low_pc, AttributeValue::Address(begin));
        subprogram.set(gimli::DW_AT_high_pc, AttributeValue::Udata(length));
        if symbol.linkage != Linkage::Local {
            subprogram.set(gimli::DW_AT_external, AttributeValue::FlagPresent);
        }

        let rows = table.rows(function);
        if let Some(&(body, first)) = rows.first() {
            lines.begin_sequence(Some(begin));
            let prologue = (body > 0).then_some((0, first));
            for (offset, SourcePosition { file, line, column }) in prologue.into_iter().chain(rows)
            {
                let row = lines.row();
                (row.address_offset, row.file) = (offset.into(), files[file]);
                (row.line, row.column) = (line.into(), column.into());
                // A debugger must not put a breakpoint inside a packet.
                row.is_statement = starts_packet(&function.compiled.code, offset);
                row.prologue_end = offset == body;
                lines.generate_row();
            }
            lines.end_sequence(length);
        }
    }
    if ranges.is_empty() {
        return Ok(());
    }

    dwarf.unit.line_program = lines;
    let ranges = dwarf.unit.ranges.add(RangeList(ranges));
    let unit = dwarf.unit.get_mut(root);
    let texts = [
        (gimli::DW_AT_producer, PRODUCER),
        (gimli::DW_AT_name, &table.name),
        (gimli::DW_AT_comp_dir, table.directory()),
    ];
    for (attribute, text) in texts {
        unit.set(attribute, AttributeValue::StringRef(dwarf.strings.add(text)));
    }
    unit.set(gimli::DW_AT_low_pc, AttributeValue::Address(gimli::write::Address::Constant(0)));
    // A debugger shows variables only of a language that it knows.
    unit.set(gimli::DW_AT_language, AttributeValue::Language(gimli::DW_LANG_C99));
    unit.set(gimli::DW_AT_ranges, AttributeValue::RangeListRef(ranges));

    let mut sections = Sections::new(SectionWriter::new());
    dwarf.write(&mut sections).map_err(link_error)?;
    let mut written = Vec::new();
    sections.for_each_mut(|id, writer| {
        written.push((id, core::mem::replace(writer, SectionWriter::new())));
        Ok::<_, Error>(())
    })?;
    dwarf::add_sections(elf, written)
}
