//! The passes on SSA form. `pipeline.rs` gives their order.

pub(crate) mod division;
pub(crate) mod loops;
pub(crate) mod modulo;
pub(crate) mod scalar;
pub(crate) mod schedule;
pub(crate) mod vectorize;
