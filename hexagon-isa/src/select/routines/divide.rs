//! Integer division.
//!
//! Each step multiplies the remainder by a reciprocal that is a little too small. Its part of the
//! quotient is then never too large, so the remainder stays exact and never goes below zero.

use super::builder::{Val, power_of_two, repeat};
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::ir::types::{F32, I32, I64, I128};

/// The result that a routine returns.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Quotient,
    Remainder,
}

impl Part {
    fn of<T>(self, quotient: T, remainder: T) -> T {
        match self {
            Self::Quotient => quotient,
            Self::Remainder => remainder,
        }
    }
}

/// Finishes a division of which less than twice `d` is left.
fn last_step<'a>(quotient: Val<'a>, rest: Val<'a>, d: Val<'a>, part: Part) -> Val<'a> {
    rest.lt(d).select(part.of(quotient, rest), part.of(quotient + 1, rest - d))
}

/// Two parts of the quotient of words, and what is left of `n`, which is less than twice `d`.
fn steps32<'a>(n: Val<'a>, d: Val<'a>) -> [Val<'a>; 3] {
    // With e = 1 - b - d·y, y·(1 + e + e²) is (1 - e³ - b·(1 + e + e²)) / d. Here |e³| < 2^-19.7,
    // and rounding adds under 2^-21.9, so b = 2^-19 leaves both products short by 0 < δ < 2^-18.
    let divisor = d.unsigned_to(F32);
    let y = divisor.reciprocal_estimate();
    let e = y.constant(1.0 - power_of_two(-19)).minus_fused(divisor, y);
    let correction = e.plus_fused(e, e);
    let refined = |rough: Val<'a>| rough.plus_fused(rough, correction).chop_unsigned(I32);
    let first = refined(n.unsigned_to(F32) * y);
    let reciprocal = refined((y.bitcast() + (32 << 23)).bitcast());

    // rest < d + 2³²δ, so before it is rounded down, `second` is short of rest / d by less than
    // (rest / d)·δ + rest / 2³² < 2δ + 2³²δ² + d / 2³². That is below 1 for d ≤ 2³¹, and for a
    // greater d the whole quotient is at most 1. Either way, one more subtraction is enough.
    let rest = n.minus_product(first, d);
    let second = rest.mul_high(reciprocal);
    [first, second, rest.minus_product(second, d)]
}

pub(super) fn unsigned32<'a>(n: Val<'a>, d: Val<'a>, part: Part) -> Val<'a> {
    n.lt(d).return_with(|| part.of(n.constant(0), n));
    let [first, second, rest] = steps32(n, d);
    last_step(first + second, rest, d, part)
}

pub(super) fn signed32<'a>(n: Val<'a>, d: Val<'a>, part: Part) -> Val<'a> {
    let (dividend, divisor) = (n.abs(), d.abs());
    let start = part.of(n.constant(0), n);
    dividend.lt(divisor).return_with(|| start);
    // The signed result is built beside the unsigned steps, so that no negation has to follow them.
    let unlike = (n ^ d).lt_signed(0);
    let step = part.of(unlike.select(n.constant(1), -1), unlike.select(d.negated(), d));
    let [first, second, rest] = steps32(dividend, divisor);
    let result = start.minus_product(first, step).minus_product(second, step);
    rest.lt(divisor).select(result, result - step)
}

/// A reciprocal that makes `float(n) * reciprocal` short of `n / d` by under 2^-20.4 of it.
fn low_reciprocal(d: Val) -> Val {
    // With e = 1 - d·y, y·(1 + e)(1 + e²) is (1 - e⁴) / d, and e⁴ < 2^-26.4. There are five
    // roundings of 2^-24: of d, of n, of both factors and of the product. The bias outweighs them.
    let divisor = d.unsigned_to(F32);
    let y = divisor.reciprocal_estimate();
    let e = y.constant(1.0).minus_fused(divisor, y);
    let better = y.plus_fused(y, e);
    better.plus_fused(better, y.constant(-6.0 * power_of_two(-24)).plus_fused(e, e))
}

/// Divides by taking away `estimate(rest) * d`, until at most one more `d` is left. An estimate
/// must not be above `rest / d`, nor be zero when that is 2 or more.
fn reduce<'a>(
    n: Val<'a>,
    d: Val<'a>,
    part: Part,
    estimate: impl FnOnce(Val<'a>) -> Val<'a>,
) -> Val<'a> {
    let below_twice = (d + d - 1) | d.sar(i64::from(d.ty().bits()) - 1);
    let [quotient, rest] = repeat([n.constant(0), n], |[quotient, rest]| {
        let digit = estimate(rest);
        let rest = rest - digit * d;
        ([quotient + digit, rest], rest.gt(below_twice))
    });
    last_step(quotient, rest, d, part)
}

/// Takes a step for every 21 bits of the quotient.
fn steps64<'a>(n: Val<'a>, d: Val<'a>, part: Part) -> Val<'a> {
    let reciprocal = low_reciprocal(d);
    reduce(n, d, part, |rest| (rest.unsigned_to(F32) * reciprocal).chop_unsigned(I64))
}

pub(super) fn unsigned64<'a>(n: Val<'a>, d: Val<'a>, part: Part) -> Val<'a> {
    n.lt(d).return_with(|| part.of(n.constant(0), n));
    steps64(n, d, part)
}

pub(super) fn signed64<'a>(n: Val<'a>, d: Val<'a>, part: Part) -> Val<'a> {
    let (dividend, divisor) = (n.abs(), d.abs());
    dividend.lt(divisor).return_with(|| part.of(n.constant(0), n));
    let negative = part.of(n.high() ^ d.high(), n.high()).lt_signed(0);
    let magnitude = steps64(dividend, divisor, part);
    negative.select(magnitude.negated(), magnitude)
}

/// The arguments and the result are halves, the low one first.
pub(super) fn unsigned128<'a>(halves: &[Val<'a>], part: Part) -> Vec<Val<'a>> {
    // An `f32` cannot hold every value, so the estimate divides the leading 64 bits of each.
    let leading = |x: Val<'a>| {
        let zeros = x.clz().narrow(I32);
        ((x << zeros).high(), zeros)
    };
    let (n, d) = (halves[1].join(halves[0]), halves[3].join(halves[2]));
    let (divisor, divisor_zeros) = leading(d);
    let reciprocal = low_reciprocal(divisor) * power_of_two(31);
    let result = reduce(n, d, part, |rest| {
        let (dividend, zeros) = leading(rest);
        // The ratio of the leading bits is below 2, so with 31 bits of fraction it fits a word.
        let ratio = (dividend.unsigned_to(F32) * reciprocal).chop_unsigned(I32);
        let ratio = zeros.gt(divisor_zeros).select(ratio.constant(0), ratio);
        (ratio.zext(I128) << 96) >> (zeros - divisor_zeros + 127)
    });
    vec![result.low(), result.high()]
}
