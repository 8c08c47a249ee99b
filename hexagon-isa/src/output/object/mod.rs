//! Writes a [`Program`] as a relocatable ELF object, with unwind and debug information.
//!
//! ```
//! use hexagon_isa::{Builder, Data, Program, object};
//! # use cranelift_codegen::settings;
//! # let backend = Builder::from_name("hexagon")?.finish(settings::Flags::new(settings::builder()))?;
//!
//! let mut program = Program::new(&backend);
//! program.add_data("greeting", Data::new(b"hello\0"))?;
//! let bytes = object::write(&program, &object::Options::default())?;
//! assert!(bytes.starts_with(b"\x7fELF"));
//! # Ok::<(), hexagon_isa::Error>(())
//! ```

mod dwarf;
mod eh_frame;
mod elf;
mod header;
mod lines;
mod variables;

pub(crate) use elf::{Elf, check_name};
pub use lines::LineTable;

use super::program::Program;
use crate::error::Error;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

/// The choices in writing an object. The rest come from the backend's settings: `cpu` marks the
/// file, `is_pic` fits it for a shared library, and `unwind_info` gives it `.eh_frame`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The name of the source file, for the symbol table.
    pub file_name: Option<String>,
    /// Gives each function a section, so that a linker can drop those that are not used.
    pub function_sections: bool,
    /// Does the same for each data object.
    pub data_sections: bool,
    /// What the source locations mean. With this, the object has DWARF line tables.
    pub lines: Option<LineTable>,
}

/// Returns the bytes of the object file for `program`.
pub fn write(program: &Program, options: &Options) -> Result<Vec<u8>, Error> {
    let mut elf = Elf::new(program);
    elf.fill(options)?;
    elf.object.write().map_err(link_error)
}

pub(crate) fn link_error(error: impl ToString) -> Error {
    Error::Link(error.to_string())
}
