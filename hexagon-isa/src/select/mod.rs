//! From CLIF to the machine IR: Cranelift's optimiser, legalising, and the ISLE rules.

pub(crate) mod intrinsics;
pub(crate) mod legalize;
pub(crate) mod lower;
pub(crate) mod optimize;
pub(crate) mod routines;
pub(crate) mod variables;
