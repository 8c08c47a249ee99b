//! A linked program: its bytes, and what its addresses mean.

use crate::compiled::{CallSite, CompiledFunction, FrameLayout, SourceRange, Trap};
use crate::output::program::Symbol;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::{SourceLoc, TrapCode};

/// A program that is ready to be copied to its address. Looking up a PC allocates nothing, so a
/// signal handler may do it.
#[derive(Clone, Debug)]
pub struct Image {
    pub(crate) segments: Vec<Segment>,
    pub(super) thread_block: Option<ThreadBlock>,
    pub(super) symbols: BTreeMap<Symbol, u32>,
    /// By ascending address.
    pub(super) functions: Vec<PlacedFunction>,
}

/// Pages that share a protection.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Segment {
    /// The start of the first page.
    pub address: u32,
    /// The length of all the pages.
    pub size: u32,
    /// What they start with. The rest is zero.
    pub bytes: Vec<u8>,
    /// What the program does with them.
    pub protection: Protection,
}

/// What may be done with a page. No page is both written and executed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    /// Reading only.
    Read,
    /// Reading and writing.
    Write,
    /// Reading and executing.
    Execute,
}

/// The thread-local data that a program defines. Each thread needs a copy that ends where its
/// thread pointer, the register `ugp`, points.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ThreadBlock {
    /// Its length.
    pub size: u32,
    /// What the thread pointer must be a multiple of.
    pub alignment: u32,
    /// What it starts with. The rest is zero.
    pub bytes: Vec<u8>,
}

/// A function of an image, with what a runtime needs of its [`CompiledFunction`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlacedFunction {
    /// Its name.
    pub symbol: Symbol,
    /// Its code. The offsets in its call sites count from the start of this.
    pub addresses: Range<u32>,
    /// The shape of its stack frame.
    pub frame: FrameLayout,
    /// The calls that return to it, by ascending return offset.
    pub call_sites: Vec<CallSite>,
    traps: Vec<Trap>,
    source_ranges: Vec<SourceRange>,
}

impl PlacedFunction {
    pub(super) fn new(symbol: Symbol, address: u32, compiled: &CompiledFunction) -> Self {
        Self {
            symbol,
            addresses: address..address + compiled.code.len() as u32,
            frame: compiled.frame.clone(),
            traps: compiled.traps.clone(),
            call_sites: compiled.call_sites.clone(),
            source_ranges: compiled.source_ranges.clone(),
        }
    }
}

impl Image {
    /// The memory to fill, by ascending address.
    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// The thread-local data, if the program defines any.
    pub fn thread_block(&self) -> Option<&ThreadBlock> {
        self.thread_block.as_ref()
    }

    /// The address of a symbol that the program defines. For a thread-local one, this is its
    /// offset from the thread pointer.
    pub fn address_of(&self, symbol: impl Into<Symbol>) -> Option<u32> {
        self.symbols.get(&symbol.into()).copied()
    }

    /// The functions and routines, by ascending address.
    pub fn functions(&self) -> &[PlacedFunction] {
        &self.functions
    }

    /// The function whose code `pc` is in.
    pub fn function_at(&self, pc: u32) -> Option<&PlacedFunction> {
        let index = self.functions.partition_point(|function| function.addresses.end <= pc);
        self.functions.get(index).filter(|function| function.addresses.contains(&pc))
    }

    /// What a fault in the packet at `pc` means, if that packet may trap.
    pub fn trap_code(&self, pc: u32) -> Option<TrapCode> {
        let function = self.function_at(pc)?;
        let offset = pc - function.addresses.start;
        let index = function.traps.binary_search_by_key(&offset, |trap| trap.offset).ok()?;
        Some(function.traps[index].code)
    }

    /// The call that returns to `return_address`, and the function that makes it.
    pub fn call_site(&self, return_address: u32) -> Option<(&PlacedFunction, &CallSite)> {
        // A call may be the last packet of its function.
        let function = self.function_at(return_address.checked_sub(1)?)?;
        let offset = return_address - function.addresses.start;
        let sites = &function.call_sites;
        let index = sites.binary_search_by_key(&offset, |site| site.return_offset).ok()?;
        Some((function, &sites[index]))
    }

    /// The source location of the packet at `pc`, if it has one.
    pub fn source_location(&self, pc: u32) -> Option<SourceLoc> {
        let function = self.function_at(pc)?;
        let offset = pc - function.addresses.start;
        let ranges = &function.source_ranges;
        let range = ranges.get(ranges.partition_point(|range| range.offsets.end <= offset))?;
        range.offsets.contains(&offset).then_some(range.location)
    }
}
