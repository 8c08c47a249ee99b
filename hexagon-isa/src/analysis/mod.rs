//! Facts about the machine IR. Each is computed afresh by the pass that needs it, and none changes
//! the function.

mod cfg;
mod counted;
mod defs;
pub(crate) mod dependence;
mod dominators;
mod frequency;
mod heaps;
mod induction;
mod known_bits;
mod linear;
mod liveness;
mod loops;
mod ragged;
pub(crate) mod trip_count;
mod variables;

pub(crate) use cfg::{Cfg, Pred};
pub(crate) use counted::CountedLoop;
pub(crate) use defs::{Defs, Uses};
pub(crate) use dominators::Dominators;
pub(crate) use frequency::Frequencies;
pub(crate) use heaps::{Cell, HeapAccess, Heaps};
pub(crate) use induction::{Affine, Induction};
pub(crate) use known_bits::{Bits, KnownBits};
pub(crate) use linear::{Atom, Linear};
pub(crate) use liveness::{LiveIn, Liveness, PhysicalLiveness, grouped};
pub(crate) use loops::{Loop, Loops};
pub(crate) use ragged::Ragged;
pub(crate) use variables::{Variable, Variables};
