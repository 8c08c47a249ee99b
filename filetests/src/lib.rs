//! Runs filetests for the Hexagon backend under QEMU.
//!
//! [`Source`] and [`ClifFile`] read a file, and [`Suite`] runs filetests. A test written in Rust
//! can execute functions directly, and compare them with the interpreter:
//!
//! ```no_run
//! use cranelift_codegen::data_value::DataValue;
//! use hexagon_filetests::{Call, Emulator, Executable, backend, interpret};
//!
//! let functions = cranelift_reader::parse_functions(
//!     "function %double(i32) -> i32 {
//!      block0(v0: i32):
//!          v1 = iadd v0, v0
//!          return v1
//!      }",
//! )?;
//! let calls = [Call::new("%double", vec![DataValue::I32(21)])];
//! let executable = Executable::compile(&backend(&["opt_level=none"])?, &functions)?;
//! let outcomes = executable.run(&calls, &Emulator::strict())?;
//! assert_eq!(outcomes[0].to_string(), "42");
//! assert!(outcomes[0].agrees_with(&interpret(&functions, &calls[0])));
//! # Ok::<(), anyhow::Error>(())
//! ```

#![deny(missing_docs)]

mod bugpoint;
mod call;
mod emulator;
mod interpreter;
mod reduce;
mod run_line;
mod suite;

use hexagon_reader::{input, panics};

pub use bugpoint::bugpoint;
pub use call::{Call, Outcome};
pub use emulator::{Emulator, Executable};
pub use hexagon_reader::{
    ClifFile, Definitions, FunctionText, ParsedFunction, Recorder, Settings, Source, Timings,
    backend, check_pass_name, for_each_in_order, replace_file,
};
pub use interpreter::{Interpreter, interpret};
pub use reduce::{reduce, without_unused_declarations};
pub use run_line::RunLine;
pub use suite::{Mode, Report, Suite, Summary, find_files};

/// The addresses of `%__test_memory`. It ends where a signed comparison would go wrong.
pub const TEST_MEMORY: std::ops::Range<u32> = 0x7fff_0000..0x8000_0000;

/// How long one call may take, unless a caller says otherwise.
const DEFAULT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);
