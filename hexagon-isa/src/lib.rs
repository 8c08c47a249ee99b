//! A Qualcomm Hexagon backend for Cranelift.

#![no_std]
#![deny(missing_docs)]
#![cfg_attr(target_arch = "hexagon", feature(asm_experimental_arch))]

extern crate alloc;
#[cfg(any(feature = "std", test))]
extern crate std;

mod abi;
mod analysis;
mod backend;
mod check;
mod compiled;
mod emit;
mod error;
mod frame;
mod inst;
pub mod jit;
mod legalize;
pub mod link;
mod listing;
mod lower;
mod mir;
#[cfg(feature = "module")]
pub mod module;
#[cfg(feature = "object")]
pub mod object;
mod observer;
mod passes;
mod pipeline;
mod program;
mod regalloc;
mod reloc;
mod routines;
mod schedule;
pub mod settings;

pub use backend::{Backend, Builder, Scratch};
pub use compiled::{
    CallSite, CompiledFunction, ContextLocation, FrameLayout, Handler, SourceRange, StackMapEntry,
    Trap, UnwindRow,
};
pub use error::Error;
pub use listing::Listing;
pub use observer::Observer;
pub use program::{Data, Linkage, Program, Symbol};
pub use reloc::{Reloc, RelocKind, RelocTarget};
pub use routines::Routine;
