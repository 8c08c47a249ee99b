//! Rounding of floats to whole numbers, and conversion to and from `f16`.

use super::builder::{Val, power_of_two};
use cranelift_codegen::ir::types::F32;

/// The magnitude from which every float of `x`'s type is whole.
fn least_without_fraction(x: Val) -> f64 {
    power_of_two(if x.ty() == F32 { 23 } else { 52 })
}

/// Completes a rounding of `x`, from a value that is right for small numbers but for a missing sign.
fn finish<'a>(x: Val<'a>, rounded: Val<'a>) -> Val<'a> {
    let sign = x.bitcast() & 1 << (x.ty().bits() - 1);
    let small = x.fabs().lt_float(least_without_fraction(x));
    // Adding zero makes a NaN quiet.
    small.select((rounded.bitcast() | sign).bitcast(), x + 0.0)
}

fn chop(x: Val) -> Val {
    x.chop_signed().signed_to(x.ty())
}

pub(super) fn trunc(x: Val) -> Val {
    finish(x, chop(x))
}

pub(super) fn floor(x: Val) -> Val {
    let whole = chop(x);
    finish(x, x.lt_float(whole).select(whole - 1.0, whole))
}

pub(super) fn ceil(x: Val) -> Val {
    let whole = chop(x);
    finish(x, whole.lt_float(x).select(whole + 1.0, whole))
}

pub(super) fn nearest(x: Val) -> Val {
    // The sum has no room for a fraction, so the addition does the rounding.
    let offset = least_without_fraction(x);
    finish(x, x.fabs() + offset - offset)
}

const HALF_INFINITY: i64 = 0x7c00;
const HALF_NAN: i64 = 0x7e00;

pub(super) fn half_to_single(half: Val) -> Val {
    let magnitude = (half & 0x7fff) << 13;
    // Multiplying corrects the exponent's bias, and normalises a subnormal number.
    let finite = (magnitude.bitcast() * power_of_two(127 - 15)).bitcast();
    let unsigned = magnitude.lt(HALF_INFINITY << 13).select(finite, magnitude | 0xff << 23);
    (unsigned | (half & 0x8000) << 16).bitcast()
}

pub(super) fn double_to_half(x: Val) -> Val {
    const LEAST_NORMAL: i64 = (1023 - 14) << 20;
    let high = x.bitcast().high();
    let exponent = (high & 0x7ff << 20).max_signed(LEAST_NORMAL);
    // Adding a power of two with the `f16`'s last place leaves its significand in the low word.
    let offset = (exponent + (42 << 20)).join(0).bitcast();
    let finite = ((exponent - LEAST_NORMAL) >> 10) + (x.fabs() + offset).bitcast().low();
    let other = x.unordered(x).select(high.constant(HALF_NAN), HALF_INFINITY);
    exponent.lt((1023 + 16) << 20).select(finite, other) | high >> 16 & 0x8000
}
