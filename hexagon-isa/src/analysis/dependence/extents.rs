//! The bytes that each access of a loop can touch, over all its iterations.
//!
//! Unlike [`Streams`](super::Streams) this also places a look-up in a table, if known bits bound its
//! index. Accesses whose addresses differ by a bounded amount share an *extent*.

use super::Stream;
use super::streams::join_stream;
use crate::analysis::{Induction, KnownBits};
use crate::mir::Inst;
use alloc::vec::Vec;

/// The offsets in an extent that an access can touch in one iteration.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Span {
    pub extent: usize,
    pub low: i32,
    pub high: i32,
    /// Whether it touches them all, and so is no look-up.
    pub is_exact: bool,
}

#[derive(Default)]
pub(crate) struct Extents(pub Vec<Stream>);

impl Extents {
    pub fn add(&mut self, induction: &Induction, known: &KnownBits, inst: &Inst) -> Option<Span> {
        let (mut address, spread) = induction.of_look_up(inst, known)?;
        let low = core::mem::take(&mut address.start.constant).wrapping_add(*spread.start());
        let length = spread.end().checked_sub(*spread.start())?;
        let high = low.checked_add(length)?.checked_add(inst.row().bytes.into())?;
        let extent = join_stream(&mut self.0, address.start, address.step.as_number()?, low..high)?;
        Some(Span { extent, low, high, is_exact: length == 0 })
    }

    /// Whether it is the same bytes in every iteration.
    pub fn is_fixed(&self, span: Span) -> bool {
        span.is_exact && self.0[span.extent].step == 0
    }

    /// For two spans of one extent: whether any iterations of them may touch the same byte.
    pub fn may_meet(&self, a: Span, b: Span) -> bool {
        self.0[a.extent].step != 0 || a.low < b.high && b.low < a.high
    }
}
