//! What becomes of compiled functions: programs, objects, linked images and listings.

pub mod jit;
pub mod link;
pub(crate) mod listing;
#[cfg(feature = "module")]
pub mod module;
#[cfg(feature = "object")]
pub mod object;
pub(crate) mod program;
#[cfg(feature = "object")]
pub mod shared;
