//! Loads a [`Program`] into memory that the embedder provides, without `std`.
//!
//! The pages are written first and made executable afterwards, so none is ever both. When this
//! crate is built for Hexagon, loading also does the cache maintenance that new code needs.
//!
//! ```no_run
//! use hexagon_isa::jit::{Code, Memory};
//!
//! fn call_square(program: &hexagon_isa::Program, memory: impl Memory) -> Option<i32> {
//!     let code = Code::load(program, memory, |_import| None).ok()?;
//!     let address = code.image().address_of("square")? as usize;
//!     // SAFETY: `square` has this signature, and `code` outlives the call.
//!     let square = unsafe { core::mem::transmute::<usize, extern "C" fn(i32) -> i32>(address) };
//!     Some(square(7))
//! }
//! ```

mod cache;

use super::link::{Image, Layout, Protection};
use super::program::{Program, Symbol};
use crate::error::Error;
use alloc::format;
use alloc::vec::Vec;
use core::ops::Range;

/// The embedder's pages: `mmap`, `mprotect` and `munmap` under Linux.
pub trait Memory {
    /// The unit of [`protect`](Self::protect): a power of two.
    fn page_size(&self) -> u32 {
        Layout::LINUX_PAGE_SIZE
    }

    /// Finds `size` bytes, a whole number of pages, that can be written and not executed. Returns
    /// the address that the code will see them at, and the bytes, which may hold anything.
    fn allocate(&mut self, size: u32) -> Option<(u32, &mut [u8])>;

    /// Allows only `protection` on some of the allocated pages. Returns whether it succeeded.
    fn protect(&mut self, addresses: Range<u32>, protection: Protection) -> bool;

    /// Takes back all the pages of an allocation, whatever their protection now is.
    fn free(&mut self, addresses: Range<u32>);
}

/// A program in memory, ready to be called. Dropping it frees the memory, so none of its functions
/// may be running then, or be called later.
#[derive(Debug)]
pub struct Code<M: Memory> {
    image: Image,
    _pages: Pages<M>,
}

/// Frees an allocation on every path, failures too.
#[derive(Debug)]
struct Pages<M: Memory> {
    memory: M,
    addresses: Range<u32>,
}

impl<M: Memory> Drop for Pages<M> {
    fn drop(&mut self) {
        if !self.addresses.is_empty() {
            self.memory.free(self.addresses.clone());
        }
    }
}

impl<M: Memory> Code<M> {
    /// Places `program` in one allocation from `memory`. `resolve` gives the addresses of the
    /// imports, as for [`Layout::link`]; they may be functions of programs loaded earlier.
    ///
    /// The program may import thread-local data, but not define any: only the C library can give
    /// every thread more.
    pub fn load(
        program: &Program,
        memory: M,
        resolve: impl FnMut(&Symbol) -> Option<u32>,
    ) -> Result<Self, Error> {
        if let Some(object) = program.objects.iter().find(|object| object.data.thread_local) {
            return Err(program.malformed(object.id, "the JIT cannot define thread-local data"));
        }
        let page_size = memory.page_size();
        let layout = Layout::new(program, page_size)?;
        let mut pages = Pages { memory, addresses: 0..0 };
        if layout.size() == 0 {
            return Ok(Self { image: layout.link(0, resolve)?, _pages: pages });
        }

        let size = layout.size().saturating_add(layout.alignment() - page_size);
        let no_memory = || Error::Link(format!("{size} bytes of memory are not to be had"));
        let (start, bytes) = pages.memory.allocate(size).ok_or_else(no_memory)?;
        pages.addresses = start..start.saturating_add(size);
        if !start.is_multiple_of(page_size) || bytes.len() < size as usize {
            return Err(Error::Link(format!("the allocation at {start:#x} is not whole pages")));
        }
        let address = start.checked_next_multiple_of(layout.alignment()).ok_or_else(no_memory)?;
        let mut image = layout.link(address, resolve)?;
        for segment in &image.segments {
            let pages = &mut bytes[(segment.address - start) as usize..][..segment.size as usize];
            let (contents, rest) = pages.split_at_mut(segment.bytes.len());
            contents.copy_from_slice(&segment.bytes);
            rest.fill(0);
        }

        for segment in &mut image.segments {
            let (address, protection) = (segment.address, segment.protection);
            if !pages.memory.protect(address..address + segment.size, protection) {
                return Err(Error::Link(format!("the pages at {address:#x} cannot be protected")));
            }
            if protection == Protection::Execute {
                cache::synchronize(address..address + segment.bytes.len() as u32);
            }
            segment.bytes = Vec::new();
        }
        Ok(Self { image, _pages: pages })
    }

    /// The addresses of the symbols, and the trap or call at a PC. Its segments no longer hold a
    /// copy of their bytes.
    pub fn image(&self) -> &Image {
        &self.image
    }
}
