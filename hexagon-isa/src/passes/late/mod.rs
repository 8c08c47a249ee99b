//! Passes after register allocation.

pub(crate) mod atomics;
pub(crate) mod copies;
pub(crate) mod layout;
