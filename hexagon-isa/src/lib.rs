//! A Qualcomm Hexagon backend for Cranelift. It works beside the unpatched Cranelift crates.
//!
//! A [`Builder`] makes a [`Backend`], which compiles a Cranelift `Context` to a
//! [`CompiledFunction`]. A [`Program`] gathers those, with [`Data`], for one of four ends:
//!
//! | Module | Makes | Feature |
//! |---|---|---|
//! | `object` | An ELF object, with unwind and line tables | `object` |
//! | `shared` | A shared library for a phone's DSP | `object` |
//! | [`link`] | The bytes to put at a given address | |
//! | [`jit`] | Code in memory, ready to call | |
//!
//! A front end written for `cranelift-module` uses `module` instead, which has a feature of that
//! name. With no default features the crate needs only `alloc`, and runs on Hexagon itself.
//!
//! ```
//! use cranelift_codegen::ir::{AbiParam, InstBuilder, UserFuncName, types::I32};
//! use cranelift_codegen::settings::{self, Configurable};
//! use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
//!
//! let mut flags = settings::builder();
//! flags.set("opt_level", "speed")?;
//! let mut hexagon = hexagon_isa::Builder::from_name("hexagon-unknown-linux-musl")?;
//! hexagon.set("cpu", "v68")?;
//! let backend = hexagon.finish(settings::Flags::new(flags))?;
//!
//! let mut context = cranelift_codegen::Context::new();
//! context.func.name = UserFuncName::testcase("square");
//! context.func.signature.params.push(AbiParam::new(I32));
//! context.func.signature.returns.push(AbiParam::new(I32));
//! let mut scratch = FunctionBuilderContext::new();
//! let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
//! let entry = builder.create_block();
//! let x = builder.append_block_param(entry, I32);
//! builder.switch_to_block(entry);
//! let square = builder.ins().imul(x, x);
//! builder.ins().return_(&[square]);
//! builder.seal_all_blocks();
//! builder.finalize(backend.frontend_config());
//!
//! let compiled = backend.compile(&mut context)?;
//! assert_eq!(compiled.code.len(), 8); // { r0 = mpyi(r0,r0); jumpr r31 }
//! let mut program = hexagon_isa::Program::new(&backend);
//! program.add_function(&context.func, compiled)?;
//! let elf = hexagon_isa::object::write(&program, &Default::default())?;
//! assert!(elf.starts_with(b"\x7fELF"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![no_std]
#![deny(missing_docs)]
#![cfg_attr(target_arch = "hexagon", feature(asm_experimental_arch))]

extern crate alloc;
#[cfg(any(feature = "std", test))]
extern crate std;

// The layers, from the bottom up. Each imports only from those before it: `tests/layers.rs`.
mod error;

mod target;

mod compiled;

mod mir;

mod analysis;

mod edit;

mod check;

mod select;

mod schedule;

mod opt;

mod regalloc;

mod pack;

mod pipeline;

mod backend;

mod output;

pub use backend::{Backend, Builder};
pub use compiled::{
    CallSite, CompiledFunction, ContextLocation, FrameLayout, Handler, SourceRange, StackMapEntry,
    Trap, UnwindRow, Variable,
};
pub use error::Error;
pub use mir::{Observer, Scratch};
pub use output::listing::Listing;
#[cfg(feature = "module")]
pub use output::module;
pub use output::program::{Data, Linkage, Program, StackUsage, Symbol};
pub use output::{jit, link};
#[cfg(feature = "object")]
pub use output::{object, shared};
pub use target::{Intrinsic, Operand, Reloc, RelocKind, RelocTarget, Routine, settings};

// The crates whose types appear here, so that a user need not match their versions.
#[cfg(feature = "module")]
pub use cranelift_module;
pub use {cranelift_codegen, cranelift_frontend, target_lexicon};

/// The manual's examples are tests too.
#[cfg(doctest)]
#[doc = include_str!("../../docs/embedding.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
