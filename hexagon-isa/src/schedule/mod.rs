//! List scheduling, which both orders blocks before allocation and fills the packets after it.

mod bundle;
mod dag;
mod fusion;
mod list;

pub(crate) use bundle::Bundle;
pub(crate) use dag::{Dag, Exits, Motion, Way, data_dependence};
pub(crate) use list::{Policy, Scheduler, WINDOW};
