//! Passes on SSA form that take no special note of loops.

pub(crate) mod align;
pub(crate) mod bit_tests;
pub(crate) mod common_gep;
pub(crate) mod cse;
pub(crate) mod dead_code;
pub(crate) mod dsp;
pub(crate) mod expand_condsets;
mod field;
pub(crate) mod fuse;
pub(crate) mod gen_extract;
pub(crate) mod gen_insert;
pub(crate) mod gen_predicate;
pub(crate) mod if_convert;
pub(crate) mod index;
pub(crate) mod memops;
pub(crate) mod merge_arms;
pub(crate) mod peephole;
pub(crate) mod post_increment;
pub(crate) mod prove_alignment;
pub(crate) mod remove_extends;
pub(crate) mod short_copies;
pub(crate) mod simplify_cfg;
pub(crate) mod sink;
pub(crate) mod split_branches;
pub(crate) mod tables;
pub(crate) mod test_alignment;
