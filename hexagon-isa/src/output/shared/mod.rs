//! Links a [`Program`] as a shared library, in the shape of those that a phone's DSP loads.
//!
//! ```
//! use cranelift_codegen::settings::{self, Configurable};
//! use hexagon_isa::{Builder, Data, Program, shared};
//!
//! let mut flags = settings::builder();
//! flags.enable("is_pic")?;
//! let backend = Builder::from_name("hexagon-unknown-qurt")?.finish(settings::Flags::new(flags))?;
//! let mut program = Program::new(&backend);
//! program.add_data("greeting", Data::new(b"hello\0"))?;
//! let bytes = shared::write(&program, &shared::Options::new("libhello_skel.so"))?;
//! assert!(bytes.starts_with(b"\x7fELF"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The input is the program's own object file, so unwind and debug sections need no code of their own.
//! `input` reads that, `bindings` says how each relocation is to be met, and `library` writes the file.

mod bindings;
mod input;
mod library;

use super::object::{self, LineTable, check_name};
use super::program::{Program, Target};
use crate::error::Error;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

/// The choices in writing a shared library.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The library's own name, such as `libname_skel.so`.
    pub name: String,
    /// The symbols that others can find. If this is `None`, their linkage decides.
    pub exports: Option<Vec<String>>,
    /// The libraries that its imports come from. It starts as `libc.so` and `libgcc.so`.
    pub needed: Vec<String>,
    /// What the source locations mean. With this, the library has DWARF information.
    pub lines: Option<LineTable>,
}

impl Options {
    /// The usual choices, for a library called `name`.
    pub fn new(name: impl Into<String>) -> Self {
        let needed = ["libc.so", "libgcc.so"].map(String::from).into();
        Self { name: name.into(), exports: None, needed, lines: None }
    }
}

/// Returns the bytes of the library. The program's backend must have `is_pic`.
pub fn write(program: &Program, options: &Options) -> Result<Vec<u8>, Error> {
    if !program.backend().flags().is_pic() {
        return Err(Error::Link("a shared library needs the setting `is_pic`".to_string()));
    }
    options.needed.iter().chain([&options.name]).try_for_each(|name| check_name(name))?;
    let defined =
        program.objects.iter().filter(|object| object.data.thread_local).map(|object| object.id);
    let used = program.all_fixups().filter_map(|fixup| match fixup.target {
        Target::Symbol(id) if fixup.kind.is_thread_local() => Some(id),
        _ => None,
    });
    if let Some(id) = defined.chain(used).next() {
        return Err(program.malformed(id, "a phone's loader takes no thread-local data"));
    }
    let choices = object::Options { lines: options.lines.clone(), ..object::Options::default() };
    let bytes = object::write(program, &choices)?;
    let input = input::read(&bytes)?;
    library::write(&input, &bindings::find(&input, options)?, options)
}
