//! Objects, images and the JIT, checked against clang, `ld.lld` and LLVM's tools, and under QEMU.

mod c_abi;
mod debug_lines;
mod intrinsics;
mod jit;
mod linker;
mod module;
mod objects;
mod phone;
mod relocations;
mod shared_library;
mod symbols;
mod tools;
mod unwinding;
