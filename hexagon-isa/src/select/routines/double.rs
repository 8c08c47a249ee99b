//! Division, multiplication and fused multiply-add of `f64`s, which are handled as their bits.

use super::builder::Val;
use cranelift_codegen::ir::types::{F64, I32, I64};

const SIGN: i64 = i64::MIN;
const INFINITY: i64 = 0x7ff << 52;
/// Hexagon's arithmetic gives this NaN, so the routines do too.
const NAN: i64 = -1;
const BIAS: i64 = 1023;

/// The significand of a normal number, with its leading one in bit 63.
pub(super) fn significand(x: Val) -> Val {
    let fraction = x << 11;
    (fraction.high() | 1 << 31).join(fraction.low())
}

/// Whether the magnitude of `a` or of `b` is outside the moderate range, from 2⁻²⁵⁵ up to 2²⁵⁷. A
/// quotient or an exact product of moderate numbers can neither overflow nor underflow.
fn either_is_extreme<'a>(a: Val<'a>, b: Val<'a>) -> Val<'a> {
    let above_least = |x: Val<'a>| x.high() - (0x300 << 20);
    ((above_least(a) | above_least(b)) & 0x600 << 20).ne(0)
}

/// The high word without the fraction. Adding or subtracting two of these also gives the sign.
fn sign_and_exponent(x: Val) -> Val {
    x.high() & 0xfff << 20
}

fn is_zero(x: Val) -> Val {
    x.bitcast().eq_float(0.0)
}

fn is_infinite_or_nan(x: Val) -> Val {
    (x.high() & INFINITY >> 32).eq(INFINITY >> 32)
}

/// For a finite `x` other than zero: a normal number with its significand, and its true exponent.
fn normalise(x: Val) -> (Val, Val) {
    let magnitude = x & !SIGN;
    let subnormal = magnitude.high().lt(1 << 20);
    let normal = subnormal.select(magnitude.unsigned_to(F64).bitcast(), magnitude);
    let exponent = normal.high() >> 20;
    (normal, exponent - subnormal.select(exponent.constant(BIAS + 1074), BIAS))
}

/// Sets the lowest bit of `x` if `lost` is not zero, which is all that rounding needs to know.
pub(super) fn sticky<'a>(x: Val<'a>, lost: Val<'a>) -> Val<'a> {
    lost.eq(0).select(x, x | 1)
}

/// Shifts right by any amount that is not negative, and keeps a sticky bit.
pub(super) fn shift_sticky<'a>(x: Val<'a>, amount: Val<'a>) -> Val<'a> {
    let amount = amount.min_signed(i64::from(x.ty().bits()) - 1);
    let kept = x >> amount;
    sticky(kept, x ^ (kept << amount))
}

/// Rounds `digits * 2^scale`, and gives it the top bit of `sign`. If `digits` ends in a sticky bit,
/// at least 54 bits come before it.
fn round<'a>(sign: Val<'a>, digits: Val<'a>, scale: Val<'a>) -> Val<'a> {
    let zeros = digits.clz().low();
    // One less than the exponent's field, since the leading one carries into it.
    let exponent = scale - zeros + (BIAS + 62);
    let digits = shift_sticky(digits << zeros, exponent.negated().max_signed(0));
    let kept = digits >> 11;
    let carry = ((digits.low() & 0x7ff) + (kept.low() & 1) + 0x3ff) >> 11;
    let finite = (exponent.max_signed(0) << 20).join(carry) + kept;
    exponent.lt_signed(0x7fe).select(finite, INFINITY) | (sign & SIGN)
}

/// Whether the product or quotient of `a` and `b` is a zero, an infinity or a NaN because one of
/// them is, and a way to compute it. `zero` and `infinite` say which way the operands pull it.
fn special<'a>(
    [a, b]: [Val<'a>; 2],
    zero: Val<'a>,
    infinite: Val<'a>,
) -> (Val<'a>, impl FnOnce() -> Val<'a>) {
    (zero | infinite, move || {
        let invalid = a.bitcast().unordered(b.bitcast()) | (zero & infinite);
        let signed = infinite.select(a.constant(INFINITY), 0) | ((a ^ b) & SIGN);
        invalid.select(a.constant(NAN), signed).bitcast()
    })
}

fn special_product<'a>(a: Val<'a>, b: Val<'a>) -> (Val<'a>, impl FnOnce() -> Val<'a>) {
    special([a, b], is_zero(a) | is_zero(b), is_infinite_or_nan(a) | is_infinite_or_nan(b))
}

/// A number with 55 bits of fraction, `(high * 2²⁵ + low) / 2⁵⁵`. Its last bit is always set, and
/// the others are those of an exact quotient or root. No quotient or root of `f64`s lies halfway
/// between two normal ones, so that bit stands for the rest, whether or not they are all zero.
pub(super) struct Digits<'a> {
    pub high: Val<'a>,
    pub low: Val<'a>,
}

impl<'a> Digits<'a> {
    /// Rounds the number, with `scale` added to the result's high word.
    pub fn round(self, scale: Val<'a>) -> Val<'a> {
        // A word w under a bare exponent is the float 2⁵² + w, in units of its last place. Only
        // the last addition is inexact, and it is all that has to wait for `low`.
        let float =
            |word: Val<'a>, unit: i64| (scale + ((BIAS + 52 + unit) << 20)).join(word).bitcast();
        let offsets = float(self.high.constant(1 << 27), -30);
        (float(self.high, -30) - offsets) + float(self.low, -55)
    }
}

/// α / β, where α and β are the significands of `a` and `b`, between 1 and 2.
fn quotient<'a>(a: Val<'a>, b: Val<'a>) -> Digits<'a> {
    // One cubic step makes w = 2³²/β · (1 - ε), with |ε| < 2^-19.8 + 2^-22 < 2^-19.
    let scaled = ((b << 11).high() >> 8 | (127 - 32) << 23).bitcast();
    let y = scaled.reciprocal_estimate();
    let e = y.constant(1.0).minus_fused(scaled, y);
    let w = y.plus_fused(y, e.plus_fused(e, e)).chop_unsigned(I32);

    // A Newton step: `factor` is short of 2³¹(1 + ε) by up to 2. So `reciprocal` is short of 2³¹/β
    // by under 2^-28.9 of it, and `high` is short of 2³⁰α/β by 0 < Δ < 4.1.
    let (dividend, divisor) = (significand(a), significand(b));
    let factor = (a.constant(!(1 << 32)) - divisor.high().mul_wide(w)).high();
    let reciprocal = w.mul_high(factor);
    let high = dividend.high().mul_high(w).mul_high(factor);

    // rest = 2⁵⁷βΔ exactly. Before it is rounded down, `low` is short of 2²⁴Δ by under 0.5 for the
    // low word of `rest` and 0.14 for the reciprocal. So it is right or one too small.
    let divisor = divisor >> 6;
    let rest = (a.low() << 3).join(0).minus_product(high, divisor);
    let low = rest.high().mul_high(reciprocal);
    let right = (rest << 24).minus_product(low, divisor).lt(divisor);
    Digits { high, low: right.select((low << 1) + 1, (low << 1) + 3) }
}

pub(super) fn divide<'a>(a: Val<'a>, b: Val<'a>) -> Val<'a> {
    let (a, b) = (a.bitcast(), b.bitcast());
    either_is_extreme(a, b).return_with(|| {
        let zero = is_zero(a) | is_infinite_or_nan(b);
        let (is_special, result) = special([a, b], zero, is_infinite_or_nan(a) | is_zero(b));
        is_special.return_with(result);

        // A subnormal quotient can lie halfway, so the last bit must tell the truth.
        let ((x, x_exponent), (y, y_exponent)) = (normalise(a), normalise(b));
        let Digits { high, low } = quotient(x, y);
        let digits = (high.zext(I64) << 25) + (low - 1).zext(I64);
        let rest = (x << 55) - digits * (significand(y) >> 11);
        round(a ^ b, sticky(digits, rest), x_exponent - y_exponent - 55).bitcast()
    });
    quotient(a, b).round(sign_and_exponent(a) - sign_and_exponent(b))
}

/// The halves of 2¹²⁴ times the product of the significands, the high one first.
fn product<'a>(a: Val<'a>, b: Val<'a>) -> (Val<'a>, Val<'a>) {
    // With 63-bit factors, the sum of the middle terms cannot carry.
    let (a, b) = (significand(a) >> 1, significand(b) >> 1);
    let low = a.low().mul_wide(b.low());
    let middle = a.low().mul_wide(b.high()) + a.high().mul_wide(b.low()) + (low >> 32);
    ((middle >> 32) + a.high().mul_wide(b.high()), middle.low().join(low.low()))
}

/// The rounded product of moderate numbers, and exactly what rounding left out.
fn two_product<'a>(a: Val<'a>, b: Val<'a>) -> (Val<'a>, Val<'a>) {
    let (high, low) = product(a, b);
    let rounded = sticky(high, low).unsigned_to(F64);
    let scale = sign_and_exponent(a) + sign_and_exponent(b) - ((2 * BIAS + 60) << 20);
    // `low` ends in 20 zeros, and rounding moves `high` by at most 2⁸, so this has 53 bits at most.
    let error = ((high - rounded.chop_signed()) << 44) + (low >> 20);
    let scaled = |x: Val<'a>, scale: Val<'a>| x.with_top_word(x.top_word() + scale);
    let scaled_error = scaled(error.signed_to(F64), scale - (44 << 20));
    (scaled(rounded, scale), error.ne(0).select(scaled_error, 0.0))
}

/// The rounded sum of two floats, and exactly what rounding left out.
fn two_sum<'a>(a: Val<'a>, b: Val<'a>) -> (Val<'a>, Val<'a>) {
    let sum = a + b;
    let part_of_b = sum - a;
    (sum, (a - (sum - part_of_b)) + (b - part_of_b))
}

pub(super) fn multiply<'a>(a: Val<'a>, b: Val<'a>) -> Val<'a> {
    let (a, b) = (a.bitcast(), b.bitcast());
    either_is_extreme(a, b).return_with(|| {
        let (is_special, result) = special_product(a, b);
        is_special.return_with(result);
        let ((x, x_exponent), (y, y_exponent)) = (normalise(a), normalise(b));
        let (high, low) = product(x, y);
        round(a ^ b, sticky(high, low), x_exponent + y_exponent - 60).bitcast()
    });
    two_product(a, b).0
}

pub(super) fn multiply_add<'a>(a: Val<'a>, b: Val<'a>, addend: Val<'a>) -> Val<'a> {
    let (a, b) = (a.bitcast(), b.bitcast());
    let near_overflow = (addend.top_word() << 1).ge((BIAS + 1000) << 21);
    (either_is_extreme(a, b) | near_overflow)
        .return_with(|| multiply_add_in_integers(a, b, addend));

    // Boldo and Melquiond's method: the exact result is a sum of three floats, and adding the two
    // small ones with a sticky last bit leaves the last addition to round as the whole would.
    let (product, product_error) = two_product(a, b);
    let (sum, sum_error) = two_sum(addend, product);
    let (tail, lost) = two_sum(sum_error, product_error);
    let odd = (tail.bitcast() + (tail.bitcast() ^ lost.bitcast()).sar(63)) | 1;
    sum + lost.eq_float(0.0).select(tail, odd.bitcast())
}

fn multiply_add_in_integers<'a>(a: Val<'a>, b: Val<'a>, addend: Val<'a>) -> Val<'a> {
    let c = addend.bitcast();
    let (is_special, result) = special_product(a, b);
    is_special.return_with(|| result() + addend);
    is_infinite_or_nan(c).return_with(|| addend + addend);

    // Both terms have their units in bit 124, and end in at least 20 zeros. So aligning them loses
    // bits only of a term too small to cancel more than one bit of the other.
    let ((x, x_exponent), (y, y_exponent)) = (normalise(a), normalise(b));
    let (z, z_exponent) = normalise(c);
    let (high, low) = product(x, y);
    let (product, product_exponent) = (high.join(low), x_exponent + y_exponent);
    let term = is_zero(c).select(z.constant(0), significand(z) >> 3).join(0);
    let term_exponent = is_zero(c).select(product_exponent, z_exponent);

    let term_leads = term_exponent.gt_signed(product_exponent);
    let leader = term_leads.select(term, product);
    let distance = (term_exponent - product_exponent).abs();
    let follower = shift_sticky(term_leads.select(product, term), distance);
    let sum = (a ^ b ^ c).lt_signed(0).select(leader - follower, leader + follower);
    sum.eq(0).return_with(|| addend.constant(0.0));

    let sign = term_leads.select(c, a ^ b) ^ sum.high();
    let magnitude = sum.abs();
    let zeros = magnitude.clz().narrow(I32);
    let digits = magnitude << zeros;
    let scale = term_exponent.max_signed(product_exponent) - zeros - 60;
    round(sign, sticky(digits.high(), digits.low()), scale).bitcast()
}
