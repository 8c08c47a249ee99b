//! Fills a layout with bytes, and applies every relocation.

use super::layout::{self, FunctionPlace, GotEntry, Layout, Place, Region, Stub};
use super::{Image, PlacedFunction, Protection, Segment, ThreadBlock};
use crate::error::Error;
use crate::output::program::{
    Fixup, GLOBAL_OFFSET_TABLE, Linkage, NOP_PACKET, Symbol, SymbolId, Target,
};
use crate::target::RelocKind;
use crate::target::reloc::{Field, Quantity};
use alloc::format;
use alloc::string::ToString;
use alloc::vec::Vec;
use core::mem::take;
use cranelift_codegen::entity::SecondaryMap;

/// `{ jump ##0 }`, which changes no register.
const VENEER: [u32; 2] = [0x0000_4000, 0x5800_c000];

/// `{ r1 = ugp; r0 = memw(r0+#4) } { r0 = add(r0,r1); jumpr r31 }`
const TLS_LOOKUP: [u32; 4] = [0x6a0a_4001, 0x9180_c020, 0xf300_4100, 0x529f_c000];

pub(super) type Resolver<'a> = &'a mut dyn FnMut(&Symbol) -> Option<u32>;

struct Linker<'a> {
    layout: &'a Layout<'a>,
    /// By [`Region`]. The thread-local one counts from the thread pointer.
    starts: [u32; 4],
    bytes: [Vec<u8>; 4],
    values: SecondaryMap<SymbolId, u32>,
}

pub(super) fn run(layout: &Layout, address: u32, resolve: Resolver) -> Result<Image, Error> {
    let start = |region| address + layout.start(region) as u32;
    let thread_block = (layout.thread_block_size() as u32).wrapping_neg();
    let starts = [address, start(Region::ReadOnly), start(Region::Writable), thread_block];
    let mut linker =
        Linker { layout, starts, bytes: Default::default(), values: SecondaryMap::new() };
    linker.find_values(resolve)?;
    linker.write_got();
    linker.write_code()?;
    linker.write_objects()?;
    Ok(linker.finish())
}

impl Linker<'_> {
    fn address(&self, region: Region, offset: u32) -> u32 {
        self.starts[region as usize].wrapping_add(offset)
    }

    fn find_values(&mut self, resolve: Resolver) -> Result<(), Error> {
        let program = self.layout.program;
        let mut used = SecondaryMap::new();
        for fixup in program.all_fixups() {
            if let Target::Symbol(id) = fixup.target {
                used[id] = true;
            }
        }
        for (id, entry) in &program.symbols {
            self.values[id] = match self.layout.places[id] {
                Some(Place { region, offset }) => self.address(region, offset),
                None if !used[id] => 0,
                None if entry.symbol.name() == Some(GLOBAL_OFFSET_TABLE) => {
                    self.address(Region::ReadOnly, self.layout.got)
                }
                None => resolve(&entry.symbol)
                    .or((entry.linkage == Linkage::Preemptible).then_some(0))
                    .ok_or_else(|| Error::UndefinedSymbol(entry.symbol.to_string()))?,
            };
        }
        Ok(())
    }

    fn write(&mut self, region: Region, offset: u32, contents: &[u8]) {
        let (bytes, start) = (&mut self.bytes[region as usize], offset as usize);
        if !contents.is_empty() {
            bytes.resize(bytes.len().max(start + contents.len()), 0);
            bytes[start..][..contents.len()].copy_from_slice(contents);
        }
    }

    fn write_got(&mut self) {
        for (&(id, entry), &offset) in &self.layout.got_entries {
            let word = if entry == GotEntry::TlsIndex { offset + 4 } else { offset };
            self.write(Region::ReadOnly, word, &self.values[id].to_le_bytes());
        }
    }

    fn write_code(&mut self) -> Result<(), Error> {
        let layout = self.layout;
        let words = layout.extents[Region::Code as usize].size as usize / 4;
        self.bytes[Region::Code as usize] = NOP_PACKET.repeat(words);
        for (function, place) in layout.program.functions.iter().zip(&layout.functions) {
            let (id, compiled) = (function.id, &function.compiled);
            let code = Place { region: Region::Code, offset: place.code };
            self.write_relocated(id, code, &compiled.code, &function.code_fixups, Some(place))?;
            let data = Place { region: Region::ReadOnly, offset: place.data };
            self.write_relocated(id, data, &compiled.data, &function.data_fixups, Some(place))?;
        }
        for (&stub, &offset) in layout.islands.iter().flatten() {
            let words = match stub {
                Stub::TlsLookup => &TLS_LOOKUP[..],
                Stub::Veneer(id) => {
                    &veneer(self.values[id].wrapping_sub(self.address(Region::Code, offset)))?
                }
            };
            for (word, at) in words.iter().zip((offset..).step_by(4)) {
                self.write(Region::Code, at, &word.to_le_bytes());
            }
        }
        Ok(())
    }

    fn write_objects(&mut self) -> Result<(), Error> {
        for object in &self.layout.program.objects {
            if let Some(place) = self.layout.places[object.id] {
                self.write_relocated(object.id, place, &object.data.bytes, &object.fixups, None)?;
            }
        }
        Ok(())
    }

    fn write_relocated(
        &mut self,
        owner: SymbolId,
        Place { region, offset }: Place,
        contents: &[u8],
        fixups: &[Fixup],
        function: Option<&FunctionPlace>,
    ) -> Result<(), Error> {
        self.write(region, offset, contents);
        for fixup in fixups {
            let word = contents[fixup.offset as usize..].first_chunk().copied();
            let at = offset + fixup.offset;
            let address = self.address(region, at);
            let word =
                word.and_then(|w| self.patch(u32::from_le_bytes(w), address, fixup, function));
            let word = word.ok_or_else(|| self.misfit(owner, fixup))?;
            self.write(region, at, &word.to_le_bytes());
        }
        Ok(())
    }

    /// Relocates `word`, which will be at `address`.
    fn patch(
        &self,
        word: u32,
        address: u32,
        fixup: &Fixup,
        function: Option<&FunctionPlace>,
    ) -> Option<u32> {
        let layout = self.layout;
        let target = match fixup.target {
            Target::Symbol(id) => self.values[id],
            Target::Code => self.address(Region::Code, function?.code),
            Target::Data => self.address(Region::ReadOnly, function?.data),
        };
        let entry = || layout.got_entries.get(&layout::got_entry(fixup)?).copied();
        let patch = |value: u32| fixup.kind.patch(word, value.wrapping_add_signed(fixup.addend));
        let through_stub = || {
            let offset = layout.islands[function?.island].get(&layout::stub(fixup)?)?;
            patch(self.address(Region::Code, *offset).wrapping_sub(address))
        };
        match fixup.kind.quantity() {
            Quantity::Address | Quantity::ThreadOffset => patch(target),
            Quantity::Distance => patch(target.wrapping_sub(address))
                .or_else(|| through_stub().filter(|_| target.is_multiple_of(4))),
            Quantity::GotOffset | Quantity::TlsIndexOffset => patch(entry()? - layout.got),
            Quantity::ThreadOffsetAddress => patch(self.address(Region::ReadOnly, entry()?)),
            Quantity::TlsLookupDistance => through_stub(),
        }
    }

    fn misfit(&self, owner: SymbolId, fixup: &Fixup) -> Error {
        let why = match (fixup.kind.field(), fixup.target) {
            (Field::Branch, Target::Symbol(id)) if !self.values[id].is_multiple_of(4) => {
                "goes to a misaligned address"
            }
            (Field::Branch, _) => "is out of range; set `long_calls`",
            _ => "is on an instruction that cannot take it",
        };
        let why = format!("the {:?} relocation at {} {why}", fixup.kind, fixup.offset);
        self.layout.program.malformed(owner, &why)
    }

    fn finish(mut self) -> Image {
        let (layout, program) = (self.layout, self.layout.program);
        let regions = [
            (Region::Code, Protection::Execute),
            (Region::ReadOnly, Protection::Read),
            (Region::Writable, Protection::Write),
        ];
        let segments = regions.map(|(region, protection)| {
            let size = layout.extents[region as usize].size as u32;
            Segment {
                address: self.starts[region as usize],
                size: size.next_multiple_of(layout.page_size),
                bytes: take(&mut self.bytes[region as usize]),
                protection,
            }
        });
        let extent = layout.extents[Region::ThreadLocal as usize];
        let thread_block = (extent.size > 0).then(|| ThreadBlock {
            size: layout.thread_block_size() as u32,
            alignment: extent.alignment,
            bytes: take(&mut self.bytes[Region::ThreadLocal as usize]),
        });
        let defined = program.symbols.iter().filter(|(_, entry)| entry.definition.is_some());
        let functions = program.functions.iter().map(|function| {
            let symbol = program.symbols[function.id].symbol.clone();
            PlacedFunction::new(symbol, self.values[function.id], &function.compiled)
        });
        Image {
            segments: segments.into_iter().filter(|segment| segment.size > 0).collect(),
            thread_block,
            symbols: defined.map(|(id, entry)| (entry.symbol.clone(), self.values[id])).collect(),
            functions: functions.collect(),
        }
    }
}

fn veneer(distance: u32) -> Result<[u32; 2], Error> {
    let extender = RelocKind::B32PcrelX.patch(VENEER[0], distance);
    let jump = RelocKind::B22PcrelX.patch(VENEER[1], distance);
    let words = extender.zip(jump).map(<[u32; 2]>::from);
    words.ok_or_else(|| Error::Internal("a veneer cannot be relocated".into()))
}
