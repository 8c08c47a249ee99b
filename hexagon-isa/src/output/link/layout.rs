//! Gives everything in a program its offset, before any address is known.
//!
//! Code comes first, then read-only data with the global offset table, then writable data, each
//! on pages of its own. An import may turn out to be out of a call's reach, so the code is cut
//! into stretches, and each is followed by an island with a veneer for every callee that might be.

use super::Image;
use crate::error::Error;
use crate::output::program::{
    FUNCTION_DATA_ALIGNMENT, Fixup, Function, Program, Symbol, SymbolId, Target,
};
use crate::target::reloc::{BRANCH_REACH, Field, Quantity};
use alloc::collections::BTreeMap;
use alloc::format;
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;

/// A stretch of code with its island is at most this long, unless one function is longer.
const STRETCH: u64 = BRANCH_REACH as u64 / 2;

/// The room for a [`Stub`].
pub(super) const STUB_SIZE: u32 = 16;

/// Where everything in a program goes, from an address that is yet to be chosen.
#[derive(Clone, Debug)]
pub struct Layout<'a> {
    pub(super) program: &'a Program,
    pub(super) page_size: u32,
    /// By [`Region`].
    pub(super) extents: [Extent; 4],
    pub(super) places: SecondaryMap<SymbolId, Option<Place>>,
    /// In the order of the program's functions.
    pub(super) functions: Vec<FunctionPlace>,
    /// The offset in the code of each island's stubs.
    pub(super) islands: Vec<BTreeMap<Stub, u32>>,
    /// The offset in read-only data of the global offset table, and of each entry.
    pub(super) got: u32,
    pub(super) got_entries: BTreeMap<(SymbolId, GotEntry), u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Region {
    Code,
    ReadOnly,
    Writable,
    ThreadLocal,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Extent {
    pub size: u64,
    pub alignment: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub region: Region,
    pub offset: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct FunctionPlace {
    pub code: u32,
    pub data: u32,
    pub island: usize,
}

/// Code that the linker makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stub {
    /// An extended jump to the symbol.
    Veneer(SymbolId),
    /// What stands in for `__tls_get_addr`.
    TlsLookup,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum GotEntry {
    /// The symbol's address, or for a thread-local one its offset from the thread pointer.
    Value,
    /// The argument of `__tls_get_addr`: a module's number, which is unused, and that offset.
    TlsIndex,
}

impl<'a> Layout<'a> {
    /// The size of a page under Linux and QEMU.
    pub const LINUX_PAGE_SIZE: u32 = 1 << 16;

    /// Lays out `program` for memory that is protected in units of `page_size`, a power of two.
    pub fn new(program: &'a Program, page_size: u32) -> Result<Self, Error> {
        if !page_size.is_power_of_two() {
            return Err(Error::Link(format!("the page size {page_size} is not a power of two")));
        }
        program.all_fixups().try_for_each(|fixup| program.check_reference(fixup))?;
        let mut layout = Self {
            program,
            page_size,
            extents: [Extent { size: 0, alignment: 1 }; 4],
            places: SecondaryMap::new(),
            functions: Vec::with_capacity(program.functions.len()),
            islands: Vec::new(),
            got: 0,
            got_entries: BTreeMap::new(),
        };
        layout.place_got();
        layout.place_functions();
        layout.place_objects();
        let size = layout.start(Region::ThreadLocal).max(layout.thread_block_size());
        if size > u64::from(u32::MAX) {
            return Err(Error::Link(format!("{size} bytes do not fit a 32-bit address space")));
        }
        Ok(layout)
    }

    /// The bytes of memory that the image covers: a whole number of pages.
    pub fn size(&self) -> u32 {
        self.start(Region::ThreadLocal) as u32
    }

    /// What the image's address must be a multiple of: the page size, unless something in the
    /// program asks for more.
    pub fn alignment(&self) -> u32 {
        let in_memory = &self.extents[..Region::ThreadLocal as usize];
        in_memory.iter().map(|extent| extent.alignment).fold(self.page_size, u32::max)
    }

    /// Makes the image for `address`.
    ///
    /// `resolve` is asked once for the address of each import that is used. For a thread-local
    /// import it gives the offset from the thread pointer, which must be the same in all threads.
    pub fn link(
        &self,
        address: u32,
        mut resolve: impl FnMut(&Symbol) -> Option<u32>,
    ) -> Result<Image, Error> {
        let (size, alignment) = (self.size(), self.alignment());
        if !address.is_multiple_of(alignment) {
            Err(Error::Link(format!("address {address:#x} is not a multiple of {alignment:#x}")))
        } else if address.checked_add(size).is_none() {
            Err(Error::Link(format!("{size} bytes do not fit at address {address:#x}")))
        } else {
            super::relocate::run(self, address, &mut resolve)
        }
    }

    /// The offset of a region in the image. The thread-local one is not in it: that gives the end.
    pub(super) fn start(&self, region: Region) -> u64 {
        let before = &self.extents[..region as usize];
        before.iter().map(|extent| extent.size.next_multiple_of(self.alignment().into())).sum()
    }

    /// Each thread's block ends at the thread pointer, and both its ends are aligned.
    pub(super) fn thread_block_size(&self) -> u64 {
        let extent = self.extents[Region::ThreadLocal as usize];
        extent.size.next_multiple_of(extent.alignment.into())
    }

    /// Offsets that overflow are harmless here, since the layout is then refused as a whole.
    fn reserve(&mut self, region: Region, size: usize, alignment: u32) -> u32 {
        let extent = &mut self.extents[region as usize];
        let offset = extent.size.next_multiple_of(alignment.into());
        *extent = Extent { size: offset + size as u64, alignment: extent.alignment.max(alignment) };
        offset as u32
    }

    fn place_got(&mut self) {
        self.got = self.reserve(Region::ReadOnly, 0, 4);
        for key in self.program.all_fixups().filter_map(got_entry) {
            if !self.got_entries.contains_key(&key) {
                let size = if key.1 == GotEntry::TlsIndex { 8 } else { 4 };
                let offset = self.reserve(Region::ReadOnly, size, 4);
                self.got_entries.insert(key, offset);
            }
        }
    }

    fn place_functions(&mut self) {
        let program = self.program;
        let all_in_reach = program.functions.iter().map(room).sum::<u64>() < BRANCH_REACH as u64;
        let mut stubs = BTreeMap::new();
        let mut stretch = 0;
        for function in &program.functions {
            if stretch + room(function) > STRETCH {
                self.place_island(core::mem::take(&mut stubs));
                stretch = 0;
            }
            stretch += room(function);

            let compiled = &function.compiled;
            let code = self.reserve(Region::Code, compiled.code.len(), compiled.alignment);
            let data = self.reserve(Region::ReadOnly, compiled.data.len(), FUNCTION_DATA_ALIGNMENT);
            self.places[function.id] = Some(Place { region: Region::Code, offset: code });
            self.functions.push(FunctionPlace { code, data, island: self.islands.len() });

            for stub in function.code_fixups.iter().filter_map(stub) {
                let is_near =
                    |id: SymbolId| all_in_reach && program.symbols[id].definition.is_some();
                if !matches!(stub, Stub::Veneer(id) if is_near(id)) {
                    stubs.insert(stub, 0);
                }
            }
        }
        self.place_island(stubs);
    }

    fn place_island(&mut self, mut stubs: BTreeMap<Stub, u32>) {
        for offset in stubs.values_mut() {
            *offset = self.reserve(Region::Code, STUB_SIZE as usize, 4);
        }
        self.islands.push(stubs);
    }

    /// Zeroed objects go last in their regions, where the image need not hold their bytes.
    fn place_objects(&mut self) {
        let objects = &self.program.objects;
        for zeroed in [false, true] {
            for object in objects.iter().filter(|object| object.data.is_zeroed() == zeroed) {
                let data = &object.data;
                let region = match (data.thread_local, data.writable) {
                    (true, _) => Region::ThreadLocal,
                    (false, true) => Region::Writable,
                    (false, false) => Region::ReadOnly,
                };
                let offset = self.reserve(region, data.size, data.alignment);
                self.places[object.id] = Some(Place { region, offset });
            }
        }
    }
}

/// The most that a function adds to the code, with its padding and its stubs.
fn room(function: &Function) -> u64 {
    let stubs = function.code_fixups.iter().filter_map(stub).count() as u64;
    let compiled = &function.compiled;
    compiled.code.len() as u64 + u64::from(compiled.alignment) + stubs * u64::from(STUB_SIZE)
}

/// The stub that a relocation may have to go through.
pub(super) fn stub(fixup: &Fixup) -> Option<Stub> {
    match (fixup.kind.quantity(), fixup.kind.field(), fixup.target) {
        (Quantity::TlsLookupDistance, ..) => Some(Stub::TlsLookup),
        // A larger addend than a word's offset in its packet would miss the veneer.
        (_, Field::Branch, Target::Symbol(id)) if (0..16).contains(&fixup.addend) => {
            Some(Stub::Veneer(id))
        }
        _ => None,
    }
}

/// The entry of the global offset table that a relocation refers to.
pub(super) fn got_entry(fixup: &Fixup) -> Option<(SymbolId, GotEntry)> {
    let Target::Symbol(id) = fixup.target else { return None };
    match fixup.kind.quantity() {
        Quantity::GotOffset | Quantity::ThreadOffsetAddress => Some((id, GotEntry::Value)),
        Quantity::TlsIndexOffset => Some((id, GotEntry::TlsIndex)),
        _ => None,
    }
}
