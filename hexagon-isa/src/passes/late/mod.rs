//! Passes after register allocation.

pub(crate) mod atomics;
pub(crate) mod combine;
pub(crate) mod compact;
pub(crate) mod copies;
pub(crate) mod edge_moves;
pub(crate) mod layout;
pub(crate) mod propagate;
pub(crate) mod tails;
