//! Reads CLIF files and settings, and compiles their functions side by side: what `clif-util compile`
//! and the filetests both stand on.

pub mod input;
pub mod panics;
mod parallel;
mod recorder;
mod replace;
mod settings;

pub use input::{ClifFile, Definitions, FunctionText, ParsedFunction, Source};
pub use parallel::for_each_in_order;
pub use recorder::{Recorder, Timings};
pub use replace::replace_file;
pub use settings::{Settings, backend, check_pass_name};
