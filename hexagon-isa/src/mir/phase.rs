//! The forms that a function goes through.

/// What holds of a function. Until it is laid out, `order` has exactly the reachable blocks, in
/// reverse post-order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    /// SSA form. The only physical registers are SP and FP, as inputs, and they never change. A loop
    /// may be counted, and any region may be cloned.
    #[default]
    Ssa,
    /// Still SSA form, but each counted loop has become a hardware loop, with its level.
    HardwareLoops,
    /// Physical registers, and no block parameters. SP and FP are still those of the whole frame.
    Allocated,
    /// With prologues and epilogues in place of `entry`, `return` and `tail_call`.
    Framed,
    /// `order` is that of the code.
    LaidOut,
    /// `traces` holds the code, and the blocks only say where it came from.
    Packed,
}

impl Phase {
    pub fn is_ssa(self) -> bool {
        self < Phase::Allocated
    }
}
