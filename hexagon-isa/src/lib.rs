//! A Qualcomm Hexagon backend for Cranelift.

#![no_std]
#![deny(missing_docs)]

extern crate alloc;
#[cfg(any(feature = "std", test))]
extern crate std;

mod backend;
mod compiled;
mod error;
mod inst;
mod legalize;
mod observer;
mod pipeline;
mod reloc;
mod routines;
pub mod settings;

pub use backend::{Backend, Builder, Scratch};
pub use compiled::{
    CallSite, CompiledFunction, ContextLocation, FrameLayout, Handler, SourceRange, StackMapEntry,
    Trap, UnwindRow,
};
pub use error::Error;
pub use observer::Observer;
pub use reloc::{Reloc, RelocKind, RelocTarget};
pub use routines::Routine;
