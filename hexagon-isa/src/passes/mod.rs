//! The machine passes, a file each. `pipeline.rs` gives their order.

pub(crate) mod late;
pub(crate) mod loops;
mod rewrite;
pub(crate) mod ssa;
