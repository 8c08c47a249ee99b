//! Links a [`Program`](crate::Program) for an address, on any host and without `std`.
//!
//! A [`Layout`] says how much memory the program needs. Given an address and the addresses of the
//! imports, it makes an [`Image`]: the bytes to put there, and what each address means.
//!
//! ```
//! use hexagon_isa::link::Layout;
//! use hexagon_isa::{Builder, Data, Program};
//! # use cranelift_codegen::settings;
//! # let backend = Builder::from_name("hexagon")?.finish(settings::Flags::new(settings::builder()))?;
//!
//! let mut table = Data::zeroed(4);
//! table.write_address(0, "puts", 0);
//! let mut program = Program::new(&backend);
//! program.add_data("table", table)?;
//!
//! let layout = Layout::new(&program, Layout::LINUX_PAGE_SIZE)?;
//! let image = layout.link(0x2_0000, |symbol| (symbol.name() == Some("puts")).then_some(0x1234))?;
//! assert_eq!(image.address_of("table"), Some(0x2_0000));
//! assert_eq!(image.segments()[0].bytes, [0x34, 0x12, 0, 0]);
//! # Ok::<(), hexagon_isa::Error>(())
//! ```

mod image;
mod layout;
mod relocate;

pub use image::{Image, PlacedFunction, Protection, Segment, ThreadBlock};
pub use layout::Layout;
