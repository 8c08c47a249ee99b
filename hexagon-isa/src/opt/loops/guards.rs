//! The tests before a loop that say whether a faster copy of it may run.

use crate::analysis::dependence::{Stream, Streams};
use crate::analysis::{CountedLoop, Linear};
use crate::mir::{Function, Inst};
use crate::target::{Op, Reg};
use alloc::vec::Vec;

/// With a longer count, the length of a stream could overflow.
const MAX_TESTED_TRIPS: i32 = 1 << 18;

/// A predicate that holds if all of these do, made three at a time; `None` if there are none.
pub(crate) fn all_of(func: &mut Function, out: &mut Vec<Inst>, mut preds: Vec<Reg>) -> Option<Reg> {
    while preds.len() > 1 {
        let operands: Vec<Reg> = preds.drain(..preds.len().min(3)).collect();
        let op = if operands.len() == 3 { Op::PAndAnd } else { Op::PAnd };
        preds.insert(0, func.emit(out, op, &operands, &[]));
    }
    preds.pop()
}

/// Appends tests that the loop runs at least `least` times and, if there is a `window`, that its
/// streams stay that many iterations apart. Returns their predicates.
pub(crate) fn long_and_apart(
    func: &mut Function,
    out: &mut Vec<Inst>,
    this: &CountedLoop,
    streams: &Streams,
    least: i32,
    window: Option<i32>,
) -> Vec<Reg> {
    let (trips, mut holds) = (this.trips.build(func, out), Vec::new());
    let is_bounded = this.known_trips().is_some_and(|trips| trips <= MAX_TESTED_TRIPS as u32);
    let tests_lengths = streams.conflicts().any(|[a, b]| a.step != b.step);
    if window.is_some() && tests_lengths && !is_bounded {
        let spare = func.emit(out, Op::AddImm, &[trips], &[-least]);
        holds.push(func.emit(out, Op::CmpLeuImm, &[spare], &[MAX_TESTED_TRIPS]));
    } else if this.known_trips().is_none() {
        holds.push(func.emit(out, Op::CmpGtuImm, &[trips], &[least - 1]));
    }
    if let Some(window) = window {
        holds.extend(streams.conflicts().map(|both| apart(func, out, both, &this.trips, window)));
    }
    holds
}

/// A predicate that holds if two streams do not overlap. Those that step alike need only stay apart
/// for `window` iterations, since no more are in flight.
fn apart(
    func: &mut Function,
    out: &mut Vec<Inst>,
    [a, b]: [&Stream; 2],
    trips: &Linear,
    window: i32,
) -> Reg {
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
    let [(low_a, length_a), (low_b, length_b)] = [a, b].map(|stream| extent(stream, &iterations));
    // They meet if B's last byte is no further above A's first than their lengths allow.
    let less_one = length_b.plus(&Linear::number(1), -1);
    let above = low_b.plus(&low_a, -1).plus(&less_one, 1).build(func, out);
    let both = length_a.plus(&less_one, 1);
    match both.as_number() {
        Some(both) => func.emit(out, Op::CmpGtuImm, &[above], &[both - 1]),
        None => {
            let both = both.build(func, out);
            func.emit(out, Op::CmpLeu, &[both, above], &[])
        }
    }
}
