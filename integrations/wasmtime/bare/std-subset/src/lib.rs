//! The part of `std` that Wasmtime's C API names. That crate depends on this one as `std`.

#![no_std]

extern crate alloc;

pub use alloc::{slice, str};
pub use core::{any, cell, convert, ffi, hint, mem, num, ptr, time};

pub mod prelude {
    pub mod rust_2024 {
        pub use crate::eprintln;
        pub use alloc::borrow::ToOwned;
        pub use alloc::boxed::Box;
        pub use alloc::string::{String, ToString};
        pub use alloc::vec::Vec;
        pub use alloc::{format, vec};
        pub use core::prelude::rust_2024::*;
    }
}

pub mod os {
    pub use core::ffi as raw;
}

/// The C API prints only why it is about to abort.
#[macro_export]
macro_rules! eprintln {
    ($($message:tt)*) => { if true { panic!($($message)*) } };
}

pub mod process {
    pub fn abort() -> ! {
        panic!("aborted")
    }
}

pub mod panic {
    use alloc::boxed::Box;
    use core::any::Any;
    pub use core::panic::AssertUnwindSafe;

    /// A panic ends the program here.
    pub fn catch_unwind<T>(work: impl FnOnce() -> T) -> Result<T, Box<dyn Any + Send>> {
        Ok(work())
    }
}

pub mod sync;
