//! Wasmtime's C API, as a static library.

#![cfg_attr(feature = "bare", no_std)]

#[cfg(feature = "bare")]
use hexagon_wasmtime_platform as _;
pub use wasmtime_c_api::*;
