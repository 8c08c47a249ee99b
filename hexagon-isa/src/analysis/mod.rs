//! Facts about the machine IR. Each is computed afresh by the pass that needs it.

mod cfg;
mod defs;
mod dominators;
mod frequency;
mod known_bits;
mod linear;
mod liveness;
mod loops;

pub(crate) use cfg::{Cfg, Pred};
pub(crate) use defs::{Defs, Uses};
pub(crate) use dominators::Dominators;
pub(crate) use frequency::Frequencies;
pub(crate) use known_bits::{Bits, KnownBits};
pub(crate) use linear::Linear;
pub(crate) use liveness::{Liveness, PhysicalLiveness};
pub(crate) use loops::{Loop, Loops};
