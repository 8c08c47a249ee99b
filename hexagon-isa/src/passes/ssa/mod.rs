//! Passes on SSA form that take no special note of loops.

pub(crate) mod align;
pub(crate) mod dead_code;
pub(crate) mod fuse;
pub(crate) mod simplify_cfg;
