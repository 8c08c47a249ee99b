//! Which accesses of a loop can touch the same bytes, and the test that rules it out at run time.
//!
//! A *stream* is the accesses whose addresses step alike and differ by a constant. Within a stream,
//! overlaps are worked out exactly. Between two streams, only a test can tell.

use super::induction::Induction;
use crate::analysis::{Defs, Linear, Loops};
use crate::inst::{Op, Reg};
use crate::mir::{Function, Inst};
use alloc::vec::Vec;

/// The most pairs of streams to test, and the largest step and offset in one.
const MAX_TESTS: usize = 6;
const MAX_STEP: i32 = 1 << 12;
const MAX_OFFSET: i32 = 1 << 20;
/// With a longer count, the length of a stream could overflow.
pub(super) const MAX_TESTED_TRIPS: i32 = 1 << 18;

#[derive(Clone, Copy)]
pub(super) struct Place {
    stream: usize,
    step: i32,
    offset: i32,
    bytes: i32,
}

impl Place {
    /// The same access, some iterations on.
    pub fn after(self, iterations: i32) -> Place {
        Place { offset: self.offset + self.step * iterations, ..self }
    }
}

struct Stream {
    start: Linear,
    step: i32,
    /// The offsets that one iteration touches.
    low: i32,
    high: i32,
}

pub(super) struct Streams {
    streams: Vec<Stream>,
    places: Vec<Option<Place>>,
    /// The pairs of streams that might conflict, the lower index first; none if there are too many.
    tests: Vec<(usize, usize)>,
    has_unknown_conflicts: bool,
    /// Which instructions store.
    stores: Vec<bool>,
    /// What the starts need before the loop.
    setup: Vec<Inst>,
}

impl Streams {
    pub fn new(func: &mut Function, defs: &Defs, loops: &Loops, index: usize) -> Option<Streams> {
        let mut induction = Induction::new(func, defs, loops, index)?;
        let insts = func.blocks[loops.all[index].header].insts.clone();
        let mut this = Streams {
            streams: Vec::new(),
            places: Vec::new(),
            tests: Vec::new(),
            has_unknown_conflicts: false,
            stores: insts.iter().map(|inst| inst.kind().is_store()).collect(),
            setup: Vec::new(),
        };
        for inst in &insts {
            let place = induction
                .of_address(func, inst)
                .and_then(|address| this.add(address.start, address.step.as_number()?, inst));
            this.places.push(place);
        }
        for (later, b) in insts.iter().enumerate().filter(|(_, inst)| inst.accesses_memory()) {
            for (earlier, a) in
                insts[..later].iter().enumerate().filter(|(_, inst)| inst.accesses_memory())
            {
                if (a.kind().is_store() || b.kind().is_store())
                    && a.access.area.may_overlap(b.access.area)
                {
                    match this.places[earlier].zip(this.places[later]) {
                        Some((a, b)) if a.stream != b.stream => {
                            this.tests.push((a.stream.min(b.stream), a.stream.max(b.stream)))
                        }
                        Some(_) => {}
                        None => this.has_unknown_conflicts = true,
                    }
                }
            }
        }
        this.tests.sort_unstable();
        this.tests.dedup();
        if this.tests.len() > MAX_TESTS {
            (this.tests, this.has_unknown_conflicts) = (Vec::new(), true);
        }
        this.setup = induction.setup;
        Some(this)
    }

    fn add(&mut self, mut start: Linear, step: i32, inst: &Inst) -> Option<Place> {
        let (offset, bytes) = (core::mem::take(&mut start.constant), i32::from(inst.row().bytes));
        if !(-MAX_STEP..=MAX_STEP).contains(&step) || !(-MAX_OFFSET..=MAX_OFFSET).contains(&offset)
        {
            return None;
        }
        let known =
            self.streams.iter().position(|stream| stream.step == step && stream.start == start);
        let stream = known.unwrap_or_else(|| {
            self.streams.push(Stream { start, step, low: offset, high: offset });
            self.streams.len() - 1
        });
        let Stream { low, high, .. } = &mut self.streams[stream];
        (*low, *high) = (offset.min(*low), (offset + bytes).max(*high));
        Some(Place { stream, step, offset, bytes })
    }

    /// The place of the instruction with this index in the loop.
    pub fn place(&self, index: usize) -> Option<Place> {
        self.places[index]
    }

    pub fn test_count(&self) -> usize {
        self.tests.len()
    }

    pub fn has_unknown_conflicts(&self) -> bool {
        self.has_unknown_conflicts
    }

    /// Whether a test needs the length of a stream, and so a count of at most `MAX_TESTED_TRIPS`.
    pub fn tests_lengths(&self) -> bool {
        self.tests.iter().any(|&(a, b)| self.streams[a].step != self.streams[b].step)
    }

    /// Whether, even if the tests hold, what a store writes may be touched again within `window` iterations.
    pub fn feeds_back(&self, window: i32) -> bool {
        let accesses = || self.places.iter().enumerate().filter(|(_, place)| place.is_some());
        accesses().filter(|&(index, _)| self.stores[index]).any(|(store, &a)| {
            accesses().any(|(other, &b)| {
                (i32::from(other <= store)..=window).any(|later| self.may_meet(a, b, later, true))
            })
        })
    }

    /// Whether `b`, `iterations` later than `a`, may touch the same bytes.
    pub fn may_meet(
        &self,
        a: Option<Place>,
        b: Option<Place>,
        iterations: i32,
        tested: bool,
    ) -> bool {
        let (Some(a), Some(b)) = (a, b) else { return true };
        let gap = b.after(iterations).offset - a.offset;
        if a.stream == b.stream { -b.bytes < gap && gap < a.bytes } else { !tested }
    }

    /// Appends the tests, and returns predicates that all hold if no two streams overlap. Streams
    /// that step alike need only stay apart for `window` iterations, since no more are in flight.
    pub fn tests(
        &mut self,
        func: &mut Function,
        out: &mut Vec<Inst>,
        trips: &Linear,
        window: i32,
    ) -> Vec<Reg> {
        out.append(&mut self.setup);
        let mut holds = Vec::new();
        for &(a, b) in &self.tests {
            let (a, b) = (&self.streams[a], &self.streams[b]);
            // The lowest address of a stream, and its length.
            let extent = |stream: &Stream, iterations: &Linear| {
                let low = Linear { constant: stream.low, ..stream.start.clone() }
                    .plus(iterations, stream.step.min(0));
                (low, Linear::number(stream.high - stream.low).plus(iterations, stream.step.abs()))
            };
            let iterations = if a.step == b.step {
                Linear::number(window)
            } else {
                trips.clone().plus(&Linear::number(1), -1)
            };
            let [(low_a, length_a), (low_b, length_b)] =
                [a, b].map(|stream| extent(stream, &iterations));
            // They meet if B's last byte is no further above A's first than their lengths allow.
            let less_one = length_b.plus(&Linear::number(1), -1);
            let above = low_b.plus(&low_a, -1).plus(&less_one, 1).build(func, out);
            let both = length_a.plus(&less_one, 1);
            holds.push(match both.as_number() {
                Some(both) => func.emit(out, Op::CmpGtuImm, &[above], &[both - 1]),
                None => {
                    let both = both.build(func, out);
                    func.emit(out, Op::CmpLeu, &[both, above], &[])
                }
            });
        }
        holds
    }
}
