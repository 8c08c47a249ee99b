//! What is particular to HVX's rows.

use super::{Class, Op, Row};

/// The size of a vector, and the alignment of a `vmem`.
pub(crate) const VECTOR_BYTES: i32 = 128;
/// A `low_scalar` row reaches this many words.
pub(crate) const LOW_WORDS: u32 = 8;

/// Each load; its form whose result the packet can read; and the one whose result only the packet can.
const LOADS: [[Op; 3]; 2] = [
    [Op::HvxLoad, Op::HvxLoadCurrent, Op::HvxLoadPassing],
    [Op::HvxLoadStep, Op::HvxLoadCurrentStep, Op::HvxLoadPassingStep],
];

impl Op {
    fn load_forms(self) -> Option<[Op; 3]> {
        LOADS.into_iter().find(|forms| forms.contains(&self))
    }

    /// For a vector load: the form with neither `.cur` nor `.tmp`.
    pub(crate) fn plain_load(self) -> Option<Op> {
        self.load_forms().map(|forms| forms[0])
    }

    /// For a vector load: its `.cur` form.
    pub(crate) fn current_load(self) -> Option<Op> {
        self.load_forms().map(|forms| forms[1])
    }

    /// For a vector load: its `.tmp` form.
    pub(crate) fn passing_load(self) -> Option<Op> {
        self.load_forms().map(|forms| forms[2])
    }

    /// Whether it is a load that its own packet reads.
    pub(crate) fn feeds_its_packet(self) -> bool {
        self.plain_load().is_some_and(|plain| plain != self)
    }
}

impl Row {
    #[inline]
    pub fn is_hvx(&self) -> bool {
        !self.units.is_empty()
    }

    /// Whether it accesses the aligned vector that holds its address.
    pub fn rounds_address(&self) -> bool {
        self.is_hvx() && self.bytes != 0 && !self.unaligned
    }

    /// Whether this operand must be one of the first [`LOW_WORDS`] words.
    #[inline]
    pub fn needs_low_word(&self, operand: usize) -> bool {
        self.low_scalar && self.regs[operand].class == Class::Word
    }
}
