//! Ways of changing the machine IR that several passes share. None is a pass by itself.

mod chances;
mod linear;
mod loops;
mod names;
mod params;
mod region;
mod rewrite;
mod vectors;

pub(crate) use loops::{block_before, canonical_loops};
pub(crate) use names::{Aliases, Renaming};
pub(crate) use params::{remove_constant_params, retain_params};
pub(crate) use region::{Cloned, clone_region, close_regions};
pub(crate) use rewrite::{Rewriter, rewrite, rewrite_with_exits};
