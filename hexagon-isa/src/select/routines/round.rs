//! Rounding of floats to whole numbers, and conversion to and from `f16`.

use super::builder::{Val, power_of_two};
use cranelift_codegen::ir::types::F32;

/// Rounds `x` by `method`, which need only take numbers small enough to have a fraction, and may
/// lose their sign.
fn rounded<'a>(x: Val<'a>, method: impl FnOnce() -> Val<'a>) -> Val<'a> {
    // From this magnitude up, every float is whole.
    let limit = if x.ty() == F32 { (127 + 23) << 23 } else { (1023 + 52) << 20 };
    // Adding zero makes a NaN quiet.
    x.fabs().top_word().ge(limit).return_with(|| x + 0.0);
    let whole = method();
    whole.with_top_word(whole.top_word() | x.top_word() & 1 << 31)
}

fn chop(x: Val) -> Val {
    x.chop_signed().signed_to(x.ty())
}

pub(super) fn trunc(x: Val) -> Val {
    rounded(x, || chop(x))
}

pub(super) fn floor(x: Val) -> Val {
    rounded(x, || {
        let whole = chop(x);
        x.lt_float(whole).select(whole - 1.0, whole)
    })
}

pub(super) fn ceil(x: Val) -> Val {
    rounded(x, || {
        let whole = chop(x);
        whole.lt_float(x).select(whole + 1.0, whole)
    })
}

/// Works on the bits, since the hardware would round in the current mode.
pub(super) fn nearest(x: Val) -> Val {
    // The exponent starts at bit `start` of the top word.
    let (bias, start, fraction_bits) = if x.ty() == F32 { (127, 23, 23) } else { (1023, 20, 52) };
    let (bits, top) = (x.bitcast(), x.top_word());
    (x.fabs().top_word() - (bias << start)).ge(fraction_bits << start).return_with(|| {
        let size = x.constant(0.5).lt_float(x.fabs()).select(x.constant(1.0), 0.0);
        let signed = size.with_top_word(size.top_word() | top & 1 << 31);
        // Adding zero makes a NaN quiet.
        x.fabs().lt_float(1.0).select(signed, x + 0.0)
    });
    // The bias is one short of a multiple of the width, and a shift ignores those.
    let exponent = (top + (1 << start)) >> start;
    let unit = bits.constant(1 << fraction_bits) >> exponent;
    let below_half = bits.constant((1 << (fraction_bits - 1)) - 1) >> exponent;
    // An odd whole part turns a tie into more than half.
    let sum = (bits & unit).eq(0).select(bits, bits + 1) + below_half;
    (sum & unit.negated()).bitcast()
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
    let high = x.top_word();
    let exponent = (high & 0x7ff << 20).max_signed(LEAST_NORMAL);
    // Adding a power of two with the `f16`'s last place leaves its significand in the low word.
    let offset = (exponent + (42 << 20)).join(0).bitcast();
    let finite = ((exponent - LEAST_NORMAL) >> 10) + (x.fabs() + offset).bitcast().low();
    let other = x.unordered(x).select(high.constant(HALF_NAN), HALF_INFINITY);
    exponent.lt((1023 + 16) << 20).select(finite, other) | high >> 16 & 0x8000
}
