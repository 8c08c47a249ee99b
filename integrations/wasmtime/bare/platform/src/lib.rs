//! What Wasmtime needs where it has no `std`, over the hooks of `wasmtime-platform.h`.

#![no_std]
#![expect(unsafe_code, reason = "it calls C, and exports functions by name")]

mod locks;
#[cfg(feature = "whole-program")]
mod program;
