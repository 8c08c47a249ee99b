//! Integer division.
//!
//! Each step multiplies the remainder by a reciprocal that is a little too small. Its part of the
//! quotient is then never too large, so the remainder stays exact and never goes below zero.
//!
//! Only the first estimate of the reciprocal comes from the floating-point unit. It is a table
//! look-up between exact conversions, so it heeds no rounding mode and raises no exception.

use super::builder::{Val, repeat};
use cranelift_codegen::ir::types::{F64, I32, I64, I128};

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

/// Divides `n` by a `d` that is no greater, and of which `float` is the value with either sign.
/// `finish` takes parts of the quotient, and what is left of `n`, which is less than twice `d`.
fn steps32<'a>(
    [n, d, float]: [Val<'a>; 3],
    finish: impl Fn(&[Val<'a>], Val<'a>) -> Val<'a>,
) -> Val<'a> {
    // The reciprocals of these would overflow a signed word, or have hardly a bit.
    (d - 3).ge((1 << 30) - 3).return_with(|| {
        let one_or_two = (n >> 1).lt(d).select(n.constant(1), 2);
        let first = d.lt(3).select(n >> (d - 1), one_or_two);
        finish(&[first], n.minus_product(first, d))
    });

    // The high word of the `f64` becomes the `f32` d / 2⁶⁴. Then z = 2³²/d · (1 + ε), and e is
    // exactly 2³²ε. If η is the estimate's error, -η - d/2³² < ε < η.
    let scaled = float.top_word().shifted_plus(3, 64 << 23).bitcast();
    let z = scaled.reciprocal_estimate().chop_unsigned(I64).high();
    let e = d * z;

    // With Q = n / d, `rough` is Q(1 + ε) and `first` is Q(1 - ε²), but for the fraction that the
    // second product drops. The bias of 2⁻⁶ outweighs that. For Q < 2¹³, `first` is then short by
    // under 0.92 before it is rounded down.
    let rough = z.int(I64, -1 << 26) + n.mul_wide(z);
    let first = rough.minus_wide_signed(rough.high(), e).high();
    let reciprocal = z.join(0).minus_wide_signed(z, e).high();
    let rest = n.minus_product(first, d);
    (n >> 13).lt(d).return_often(|| finish(&[first], rest));

    // Now d < 2¹⁹, so ε² < 2^-13.1, and each step gives 13 more bits.
    let second = rest.mul_high(reciprocal);
    let rest = rest.minus_product(second, d);
    (n >> 26).lt(d).return_often(|| finish(&[first, second], rest));
    let third = rest.mul_high(reciprocal);
    finish(&[first, second, third], rest.minus_product(third, d))
}

fn result32<'a>(parts: &[Val<'a>], rest: Val<'a>, d: Val<'a>, part: Part) -> Val<'a> {
    last_step(parts[1..].iter().fold(parts[0], |sum, &next| sum + next), rest, d, part)
}

pub(super) fn unsigned32<'a>(n: Val<'a>, d: Val<'a>, part: Part) -> Val<'a> {
    n.lt(d).return_with(|| part.of(n.constant(0), n));
    steps32([n, d, d.unsigned_to(F64)], |parts, rest| result32(parts, rest, d, part))
}

pub(super) fn signed32<'a>(n: Val<'a>, d: Val<'a>, part: Part) -> Val<'a> {
    let (dividend, divisor) = (n.abs(), d.abs());
    let start = part.of(n.constant(0), n);
    dividend.lt(divisor).return_with(|| start);
    // The signed result is built beside the unsigned steps, so that no negation has to follow them.
    let unlike = (n ^ d).lt_signed(0);
    let step = part.of(unlike.select(n.constant(1), -1), unlike.select(d.negated(), d)).here();
    steps32([dividend, divisor, d.signed_to(F64)], |parts, rest| {
        let result = parts.iter().fold(start, |result, &next| result.minus_product(next, step));
        rest.lt(divisor).select(result, result - step)
    })
}

/// For a δ from 2³¹ up to 2³² whose whole part is `top`, a word that is short of 2⁶³/δ by under
/// 2^-22.2 of it.
pub(super) fn low_reciprocal(top: Val) -> Val {
    // The leading one carries into the exponent, to make the `f32` δ / 2⁶³. That is raised by the
    // estimate's error, so that w fits a word. Then w = 2⁶³/δ · (1 - ε), with |ε| < 2^-5.57.
    let scaled = top.shifted_plus(-8, ((127 - 33) << 23) + 0x1_6000).bitcast();
    let w = scaled.reciprocal_estimate().chop_unsigned(I32);
    // The factors are 2³¹(1 + ε) and 2³⁰(1 + ε²), and ε⁴ < 2^-22.28. Taking 3 from the second
    // outweighs the fractions that are dropped from δ and from `product`.
    let (product, first) = (top.mul_high(w), top.int(I64, 0).minus_wide(top, w).high());
    let second = top.int(I64, ((1 << 31) - 3) << 32).minus_wide(product, first).high();
    w.mul_high(first).mul_high(second) << 3
}

/// `rest - digit * d`, which is not below zero.
fn take_away<'a>(rest: Val<'a>, digit: Val<'a>, d: Val<'a>) -> Val<'a> {
    if rest.ty() == I128 {
        return rest - digit * d;
    }
    // At most one of the factors has a high word.
    let (high, low) = (digit.high() | d.high(), d.high().eq(0).select(d.low(), digit.low()));
    let partial = rest.minus_wide(digit.low(), d.low());
    partial.high().minus_product(high, low).join(partial.low())
}

/// Divides by taking away `estimate(rest) * d`, until at most one more `d` is left. Before it
/// is rounded down, an estimate is short of `rest / d` by under 2^-22.1 of it.
fn reduce<'a>(
    n: Val<'a>,
    d: Val<'a>,
    part: Part,
    estimate: impl FnOnce(Val<'a>) -> Val<'a>,
) -> Val<'a> {
    let [quotient, rest] = repeat([n.constant(0), n], |[quotient, rest]| {
        let digit = estimate(rest);
        // Below 2²², it is right or one too small.
        let is_large = digit.high() | digit.low() >> 22;
        ([quotient + digit, take_away(rest, digit, d)], is_large)
    });
    last_step(quotient, rest, d, part)
}

/// Takes a step for every 22 bits of the quotient, and passes the result through `finish`.
fn steps64<'a>(n: Val<'a>, d: Val<'a>, part: Part, finish: impl Fn(Val<'a>) -> Val<'a>) -> Val<'a> {
    n.high().return_often(|| {
        let zeros = d.clz().low();
        let reciprocal = low_reciprocal(d.shift_left_unmasked(zeros).high());
        finish(reduce(n, d, part, |rest| {
            let below = rest.low().mul_high(reciprocal).zext(I64);
            (below + rest.high().mul_wide(reciprocal)) >> (zeros ^ 63)
        }))
    });
    let (n, d) = (n.low(), d.low());
    steps32([n, d, d.unsigned_to(F64)], |parts, rest| {
        finish(result32(parts, rest, d, part).zext(I64))
    })
}

pub(super) fn unsigned64<'a>(n: Val<'a>, d: Val<'a>, part: Part) -> Val<'a> {
    n.lt(d).return_with(|| part.of(n.constant(0), n));
    steps64(n, d, part, |result| result)
}

pub(super) fn signed64<'a>(n: Val<'a>, d: Val<'a>, part: Part) -> Val<'a> {
    let (dividend, divisor) = (n.abs(), d.abs());
    dividend.lt(divisor).return_with(|| part.of(n.constant(0), n));
    let negative = part.of(n.high() ^ d.high(), n.high()).lt_signed(0);
    steps64(dividend, divisor, part, |magnitude| negative.select(magnitude.negated(), magnitude))
}

pub(super) fn unsigned128<'a>(n: Val<'a>, d: Val<'a>, part: Part) -> Val<'a> {
    // The estimate divides the leading words.
    let leading = |x: Val<'a>| {
        let zeros = x.clz().narrow(I32);
        ((x << zeros).high().high(), zeros)
    };
    let (divisor, divisor_zeros) = leading(d);
    let reciprocal = low_reciprocal(divisor);
    reduce(n, d, part, |rest| {
        let (dividend, zeros) = leading(rest);
        // The ratio of the leading bits is below 2, so with 31 bits of fraction it fits a word.
        let ratio = dividend.mul_high(reciprocal);
        let ratio = zeros.gt(divisor_zeros).select(ratio.constant(0), ratio);
        (ratio.zext(I128) << 96) >> (zeros - divisor_zeros + 127)
    })
}
