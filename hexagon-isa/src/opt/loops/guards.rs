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
    let tests_lengths = window.is_some() && streams.conflicts().any(|[a, b]| a.step != b.step);
    let mut holds = Vec::from_iter(has_trips(func, out, this, least, tests_lengths));
    for both @ [a, b] in streams.conflicts() {
        let Some(window) = window else { break };
        // Streams that step alike need only stay apart for as many iterations as are in flight.
        let later = match a.step == b.step {
            true => Linear::number(window),
            false => this.trips.clone().plus(&Linear::number(1), -1),
        };
        holds.push(apart(func, out, both, &later));
    }
    holds
}

/// A predicate that holds if the loop runs at least `least` times; `None` if its count is known. If
/// `bounds_lengths`, it also holds only if the length of no stream can overflow.
pub(super) fn has_trips(
    func: &mut Function,
    out: &mut Vec<Inst>,
    this: &CountedLoop,
    least: i32,
    bounds_lengths: bool,
) -> Option<Reg> {
    let trips = this.trips.build(func, out);
    let is_bounded = this.known_trips().is_some_and(|trips| trips <= MAX_TESTED_TRIPS as u32);
    if bounds_lengths && !is_bounded {
        let spare = func.emit(out, Op::AddImm, &[trips], &[-least]);
        return Some(func.emit(out, Op::CmpLeuImm, &[spare], &[MAX_TESTED_TRIPS]));
    }
    this.known_trips().is_none().then(|| func.emit(out, Op::CmpGtuImm, &[trips], &[least - 1]))
}

/// A predicate that holds if two streams do not overlap, in an iteration and the `later` ones after it.
pub(super) fn apart(
    func: &mut Function,
    out: &mut Vec<Inst>,
    [a, b]: [&Stream; 2],
    later: &Linear,
) -> Reg {
    // The lowest address of a stream, and its length.
    let extent = |stream: &Stream, iterations: &Linear| {
        let low = Linear { constant: stream.low, ..stream.start.clone() }
            .plus(iterations, stream.step.min(0));
        (low, Linear::number(stream.high - stream.low).plus(iterations, stream.step.abs()))
    };
    let [(low_a, length_a), (low_b, length_b)] = [a, b].map(|stream| extent(stream, later));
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
