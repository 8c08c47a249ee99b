//! Data objects.

use super::Symbol;
use alloc::string::String;
use alloc::vec::Vec;

/// A variable or a constant, to be added to a [`Program`](super::Program).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Data {
    /// The first `size` bytes, or none if they are all zero.
    pub(crate) bytes: Vec<u8>,
    pub(crate) size: usize,
    pub(crate) pointers: Vec<(u32, Symbol, i32)>,
    /// A power of two that its address is a multiple of; 8 at first.
    pub alignment: u32,
    /// Whether the program may change it; false at first.
    pub writable: bool,
    /// Whether each thread has a copy; false at first.
    pub thread_local: bool,
    /// The section that holds it in an object file, if not the usual one.
    pub section: Option<String>,
    /// Whether a linker must keep it even if nothing refers to it; false at first.
    pub retain: bool,
}

impl Data {
    /// Read-only data with these contents.
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        let bytes = bytes.into();
        Self { size: bytes.len(), bytes, ..Self::zeroed(0) }
    }

    /// Read-only data of `size` zeros. Made writable, it takes no room in a file.
    pub fn zeroed(size: usize) -> Self {
        Self {
            bytes: Vec::new(),
            size,
            pointers: Vec::new(),
            alignment: 8,
            writable: false,
            thread_local: false,
            section: None,
            retain: false,
        }
    }

    /// Has the four bytes at `offset` hold the address of `target` plus `addend`.
    pub fn write_address(&mut self, offset: u32, target: impl Into<Symbol>, addend: i32) {
        self.pointers.push((offset, target.into(), addend));
    }

    pub(crate) fn is_zeroed(&self) -> bool {
        self.bytes.is_empty()
    }
}
