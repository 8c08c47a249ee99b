//! Scheduling: before allocation, to put independent work side by side, and after it, into packets.

mod addresses;
mod bundle;
mod dag;
mod early;
mod fusion;
mod list;
mod memory;
mod packetize;
mod relax;

pub(crate) use addresses::{Addresses, Span};
pub(crate) use bundle::{Bundle, Placed};
pub(crate) use dag::{Way, data_dependence};
pub(crate) use early::{Estimator, run as before_allocation};
pub(crate) use memory::{memory_distance, touches_memory};
pub(crate) use packetize::{Code, Packet, Trace};
pub(crate) use relax::run as packetize;
