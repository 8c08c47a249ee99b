//! Square roots.

use super::builder::{Val, power_of_two};
use super::double::{Digits, significand};
use cranelift_codegen::ir::types::{F64, I32};

/// Returns the root of anything but a finite number above zero.
fn return_if_special(x: Val) {
    let ordinary = x.constant(0.0).lt_float(x) & x.lt_float(f64::INFINITY);
    ordinary.eq(0).return_with(|| {
        let nan = x.bitcast().constant(-1).bitcast();
        // Doubling keeps a zero and an infinity, and makes a NaN quiet.
        x.lt_float(0.0).select(nan, x + x)
    });
}

/// The root of a finite `f32` of at least 2⁻⁹⁶, below which the residuals could underflow.
fn single_root(x: Val) -> Val {
    // A Newton step refines both √x and 1 / 2√x. Its bias outweighs rounding, so both come out too
    // small, by under 2^-12.6 of themselves.
    let y = x.inverse_root_estimate();
    let (root, half_inverse) = (x * y, y.with_top_word(y.top_word() - (1 << 23)));
    let e = x.constant(0.5 - power_of_two(-21)).minus_fused(root, half_inverse);
    let (root, half_inverse) = (root.plus_fused(root, e), half_inverse.plus_fused(half_inverse, e));

    // Before it is rounded, this is too small by under 1.5 · 2^-25.2, or 0.7 of a last place.
    let lower = root.plus_fused(x.minus_fused(root, root), half_inverse);
    let upper = (lower.bitcast() + 1).bitcast();
    // No `f32` lies between the product of two neighbours and the square of their mean.
    x.minus_fused(lower, upper).bitcast().gt_signed(0).select(upper, lower)
}

pub(super) fn single(x: Val) -> Val {
    const LEAST: i64 = (127 - 96) << 23;
    (x.top_word() - LEAST).ge((0xff << 23) - LEAST).return_with(|| {
        return_if_special(x);
        single_root(x * power_of_two(64)) * power_of_two(-32)
    });
    single_root(x)
}

/// The root of the normal `f64` with the bits `x`, times `2^exponent`.
fn double_root(x: Val, exponent: i64) -> Val {
    // x is m · 4ᵏ, with m between ¼ and 1. `scaled` is m / 2⁶², or m / 2⁶⁰ if x's exponent field is
    // odd. One cubic step makes w = 2³¹/√m · (1 - ε), with |ε| < 2^-18.4 + 2^-22 < 2^-18.
    let scaled = (x << 11).high() >> 8 | (127 - 63) << 23;
    let y = scaled.bitcast().inverse_root_estimate();
    let e = y.constant(1.0).minus_fused(scaled.bitcast() * y, y);
    let y = (y.bitcast() + (scaled & 1 << 23)).bitcast();
    let w = y.plus_fused(y * e, y.constant(0.5).plus_fused(e, 0.375)).chop_unsigned(I32);

    // A Newton step: `factor` is about 2³¹(1 + ε), less 3 to outweigh the truncations. So `inverse`
    // is short of 2³⁰/√m by under 2^-28.6 of it, and `high` is short of 2³⁰√m by 0 < Δ < 3.1.
    let m = significand(x) >> (x.high() >> 20 & 1);
    let rough = m.high().mul_high(w);
    let factor = (x.constant((((3 << 30) - 2) << 32) - 1) - rough.mul_wide(w)).high();
    let (high, inverse) = (rough.mul_high(factor), w.mul_high(factor));

    // rest = 2⁶⁰m - high² exactly. Before it is rounded down, rest / 2⁵ · inverse / 2³² is short of
    // 2²⁴Δ by under 0.5 for the shift, 0.13 for `inverse` and 0.15 for the term in Δ². So with one
    // added, `low` is right or one too large. The sign of the exact remainder says which.
    let rest = (m >> 4) - high.mul_wide(high);
    let low = (x.constant(1 << 32) + (rest >> 5).low().mul_wide(inverse)).high();
    let remainder = (rest << 48) - low.mul_wide(low) - (low.mul_wide(high) << 25);
    let low = remainder.high().lt_signed(0).select((low << 1) - 1, (low << 1) + 1);

    let half_exponent = (x.high() + (1 << 20)) >> 21 << 20;
    Digits { high, low }.round(half_exponent + ((exponent - 511) << 20))
}

pub(super) fn double(x: Val) -> Val {
    let bits = x.bitcast();
    (x.top_word() - (1 << 20)).ge(0x7fe << 20).return_with(|| {
        return_if_special(x);
        // A subnormal number is its bits, as an integer, times 2⁻¹⁰⁷⁴.
        double_root(bits.unsigned_to(F64).bitcast(), -537)
    });
    double_root(bits, 0)
}
