//! Places the accesses of a loop.
//!
//! A *stream* is the accesses whose addresses step alike and differ by a constant. Within a stream,
//! overlaps are worked out exactly. Between two streams, only a test at run time can tell.

use super::{Footprint, Origin, Overlap, Place};
use crate::analysis::{Induction, Linear};
use crate::mir::Inst;
use crate::target::VECTOR_BYTES;
use alloc::vec::Vec;
use core::ops::Range;

/// The most pairs of streams to test, and the largest step and offset in one.
const MAX_TESTS: usize = 6;
const MAX_STEP: i32 = 1 << 12;
const MAX_OFFSET: i32 = 1 << 20;

pub(crate) struct Stream {
    pub start: Linear,
    pub step: i32,
    /// The offsets that one iteration touches.
    pub low: i32,
    pub high: i32,
}

/// Has the stream with this start and step touch `bytes` too, and returns its index.
pub(super) fn join_stream(
    streams: &mut Vec<Stream>,
    start: Linear,
    step: i32,
    bytes: Range<i32>,
) -> Option<usize> {
    if !(-MAX_STEP..=MAX_STEP).contains(&step)
        || bytes.start < -MAX_OFFSET
        || bytes.end > MAX_OFFSET
    {
        return None;
    }
    let known = streams.iter().position(|stream| stream.step == step && stream.start == start);
    let index = known.unwrap_or_else(|| {
        streams.push(Stream { start, step, low: bytes.start, high: bytes.end });
        streams.len() - 1
    });
    let Stream { low, high, .. } = &mut streams[index];
    (*low, *high) = (bytes.start.min(*low), bytes.end.max(*high));
    Some(index)
}

pub(crate) struct Streams {
    streams: Vec<Stream>,
    /// For each instruction.
    footprints: Vec<Footprint>,
    /// The pairs of streams that might conflict; none if there are too many.
    conflicts: Vec<(usize, usize)>,
    has_unknown_conflicts: bool,
}

impl Streams {
    /// For a loop's own instructions, in order.
    pub fn new(induction: &Induction, insts: &[Inst]) -> Streams {
        let mut this = Streams {
            streams: Vec::new(),
            footprints: Vec::new(),
            conflicts: Vec::new(),
            has_unknown_conflicts: false,
        };
        for inst in insts {
            let address = induction.of_address(inst);
            let place = address.and_then(|at| this.add(at.start, at.step.as_number()?, inst));
            this.footprints.push(Footprint::new(inst, place));
        }
        let accesses = || this.footprints.iter().filter(|footprint| footprint.bytes > 0);
        for (index, later) in accesses().enumerate() {
            for earlier in
                accesses().take(index).filter(|earlier| !earlier.is_load || !later.is_load)
            {
                match earlier.overlap(later) {
                    Overlap::UnlessApart(a, b) => this.conflicts.push((a, b)),
                    Overlap::Maybe => {
                        this.has_unknown_conflicts |= earlier.place.zip(later.place).is_none()
                    }
                    Overlap::Never | Overlap::Exactly => {}
                }
            }
        }
        this.conflicts.sort_unstable();
        this.conflicts.dedup();
        if this.conflicts.len() > MAX_TESTS {
            (this.conflicts, this.has_unknown_conflicts) = (Vec::new(), true);
        }
        this
    }

    fn add(&mut self, mut start: Linear, step: i32, inst: &Inst) -> Option<Place> {
        let offset = core::mem::take(&mut start.constant);
        let below = if inst.row().rounds_address() { VECTOR_BYTES - 1 } else { 0 };
        let bytes = offset.checked_sub(below)?..offset.checked_add(inst.row().bytes.into())?;
        let stream = join_stream(&mut self.streams, start, step, bytes)?;
        Some(Place { origin: Origin::Stream(stream), offset, step })
    }

    /// That of the instruction with this index.
    pub fn footprint(&self, index: usize) -> Footprint {
        self.footprints[index]
    }

    /// The pairs of streams that a test must show to be apart.
    pub fn conflicts(&self) -> impl ExactSizeIterator<Item = [&Stream; 2]> {
        self.conflicts.iter().map(|&(a, b)| [&self.streams[a], &self.streams[b]])
    }

    /// Whether some accesses may conflict in a way that no test rules out.
    pub fn has_unknown_conflicts(&self) -> bool {
        self.has_unknown_conflicts
    }

    /// Whether, even if the tests hold, what a store writes may be touched again within `window` iterations.
    pub fn feeds_back(&self, window: i32) -> bool {
        let placed =
            || self.footprints.iter().enumerate().filter(|(_, access)| access.place.is_some());
        placed().filter(|(_, access)| !access.is_load).any(|(store, a)| {
            placed().any(|(other, b)| {
                (i32::from(other <= store)..=window).any(|later| a.may_meet(&b.after(later), true))
            })
        })
    }
}
