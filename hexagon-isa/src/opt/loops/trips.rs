//! Writes out the instructions that work out a loop's count.
//!
//! Where no formula is known to be exact, a test at run time says whether it is. If not, the count is
//! 1: the caller runs that one iteration and asks again.

use crate::analysis::Linear;
use crate::analysis::trip_count::{Counter, Formula, Relation};
use crate::mir::{Function, Inst};
use crate::target::{Op, Reg};
use alloc::vec::Vec;

pub(super) struct Count {
    pub trips: Linear,
    /// If this holds, `trips` is 1 but the loop is not over.
    pub unfinished: Option<Reg>,
}

impl Counter {
    pub(super) fn exact(
        &self,
        func: &mut Function,
        out: &mut Vec<Inst>,
        formula: Formula,
    ) -> Count {
        let trips = match formula {
            Formula::Lands(distance) => {
                quotient(func, out, &distance, self.step.unsigned_abs()).plus(&Linear::number(1), 1)
            }
            Formula::Passes { was_within } => self.steps_to_bound(func, out, was_within),
        };
        Count { trips, unfinished: None }
    }

    /// The count of a loop that ends by passing its bound, given that the counter does not wrap.
    fn steps_to_bound(&self, func: &mut Function, out: &mut Vec<Inst>, was_within: bool) -> Linear {
        let Relation::Below { signed, or_equal } = self.relation else {
            unreachable!("only an ordered test is passed")
        };
        let stride = self.step.unsigned_abs();
        let gap = self.distance().plus(&Linear::number(i32::from(or_equal) - 1), 1);
        if was_within {
            return quotient(func, out, &gap.plus(&Linear::number(stride as i32), 1), stride)
                .plus(&Linear::number(1), 1);
        }
        let trips = quotient(func, out, &gap, stride).plus(&Linear::number(2), 1);
        if let [Some(low), Some(high)] = self.sides(&self.first).map(Linear::as_number) {
            let is_below = if signed { low < high } else { (low as u32) < high as u32 };
            return if is_below || or_equal && low == high { trips } else { Linear::number(1) };
        }
        let (goes_on, trips) = (self.first_test(func, out), trips.build(func, out));
        Linear::reg(func.emit(out, Op::MuxRegImm, &[goes_on, trips], &[1]))
    }

    /// Whether the loop goes on after its first iteration.
    fn first_test(&self, func: &mut Function, out: &mut Vec<Inst>) -> Reg {
        let [low, high] = self.sides(&self.first).map(|side| side.build(func, out));
        match self.relation {
            Relation::Differs => func.emit(out, Op::CmpNe, &[low, high], &[]),
            Relation::Below { signed, or_equal: true } => {
                func.emit(out, if signed { Op::CmpLe } else { Op::CmpLeu }, &[low, high], &[])
            }
            Relation::Below { signed, .. } => {
                func.emit(out, if signed { Op::CmpGt } else { Op::CmpGtu }, &[high, low], &[])
            }
        }
    }

    /// The count in any case, with the test that says when it is only a first iteration.
    pub(super) fn tested(&self, func: &mut Function, out: &mut Vec<Inst>) -> Count {
        let stride = self.step.unsigned_abs();
        let (trips, unfinished) = match self.relation {
            // A count that comes to 0 stands for 2^32, and runs once as it is.
            Relation::Differs if stride == 1 => {
                let trips = self.distance().plus(&Linear::number(1), 1).build(func, out);
                (trips, func.emit(out, Op::CmpEqImm, &[trips], &[0]))
            }
            Relation::Differs => {
                let distance = Linear::reg(self.distance().build(func, out));
                let whole = quotient(func, out, &distance, stride);
                let over = distance.plus(&whole, -(stride as i32)).build(func, out);
                (
                    whole.plus(&Linear::number(1), 1).build(func, out),
                    func.emit(out, Op::CmpNeImm, &[over], &[0]),
                )
            }
            Relation::Below { signed, or_equal } => {
                let [bound, safe] =
                    [self.bound.clone(), Linear::number(self.last_safe_bound(signed, or_equal))]
                        .map(|side| side.build(func, out));
                let operands = if self.step > 0 { [bound, safe] } else { [safe, bound] };
                let may_wrap =
                    func.emit(out, if signed { Op::CmpGt } else { Op::CmpGtu }, &operands, &[]);
                let goes_on = self.first_test(func, out);
                (
                    self.steps_to_bound(func, out, false).build(func, out),
                    func.emit(out, Op::PAnd, &[may_wrap, goes_on], &[]),
                )
            }
        };
        Count {
            trips: Linear::reg(func.emit(out, Op::MuxImmReg, &[unfinished, trips], &[1])),
            unfinished: Some(unfinished),
        }
    }
}

/// Unsigned division, by the multiplication of Granlund and Montgomery if no shift will do.
fn quotient(func: &mut Function, out: &mut Vec<Inst>, dividend: &Linear, divisor: u32) -> Linear {
    if let Some(number) = dividend.as_number() {
        return Linear::number((number as u32 / divisor) as i32);
    }
    if divisor == 1 {
        return dividend.clone();
    }
    let (value, log) = (dividend.build(func, out), divisor.next_power_of_two().ilog2());
    if divisor.is_power_of_two() {
        return Linear::reg(func.emit(out, Op::LsrImm, &[value], &[log as i32]));
    }
    let magic = (((1u64 << log) - u64::from(divisor)) << 32) / u64::from(divisor) + 1;
    let magic = func.emit(out, Op::Set, &[], &[magic as i32]);
    let high = func.emit(out, Op::MpyuHigh, &[value, magic], &[]);
    let rest = func.emit(out, Op::Sub, &[value, high], &[]);
    let sum = func.emit(out, Op::AddLsrImm, &[high, rest], &[1]);
    Linear::reg(func.emit(out, Op::LsrImm, &[sum], &[log as i32 - 1]))
}
