//! Facts about the machine IR. Each is computed afresh by the pass that needs it.

mod cfg;
mod defs;
mod frequency;
mod known_bits;
mod linear;
mod liveness;
mod loops;

pub(crate) use cfg::{Cfg, Dominators, Pred};
pub(crate) use defs::{Defs, Uses};
pub(crate) use frequency::Frequencies;
pub(crate) use known_bits::{Bits, KnownBits};
pub(crate) use linear::Linear;
pub(crate) use liveness::{Liveness, PhysicalLiveness};
pub(crate) use loops::{Loop, Loops};
