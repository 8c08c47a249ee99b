//! From allocated code to bytes: the late passes, packets, branch relaxation and emission.

pub(crate) mod atomics;
pub(crate) mod combine;

pub(crate) mod copies;
pub(crate) mod edge_moves;
pub(crate) mod emit;
mod greedy;
pub(crate) mod layout;
pub(crate) mod propagate;
pub(crate) mod relax;
pub(crate) mod tails;
mod traces;
