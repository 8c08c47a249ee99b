//! Operands that crowd the edges, and the host's results for them.

use crate::target::Routine;
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::data_value::DataValue;
use fastrand::Rng;

pub struct Case {
    pub args: Vec<DataValue>,
    expected: Vec<DataValue>,
}

impl Case {
    /// Results must match bit for bit, but any quiet NaN stands for any NaN.
    pub fn check(&self, results: &[DataValue], context: &str) {
        let same = |(result, expected): (&DataValue, &DataValue)| match (result, expected) {
            (DataValue::F32(a), DataValue::F32(b)) if b.is_nan() => !a.bits() & 0x1ff << 22 == 0,
            (DataValue::F64(a), DataValue::F64(b)) if b.is_nan() => !a.bits() & 0xfff << 51 == 0,
            _ => result.bitwise_eq(expected),
        };
        assert!(
            results.len() == self.expected.len() && results.iter().zip(&self.expected).all(same),
            "{context}: {:x?} gave {results:x?}, not {:x?}",
            self.args,
            self.expected,
        );
    }
}

/// `width` bits: random ones, sparse or dense ones, or a run near either end of the range.
fn pattern(rng: &mut Rng, width: u32) -> u128 {
    let bits = match rng.u8(..8) {
        0 => rng.u128(..3),
        1 => !rng.u128(..3),
        2 => (1u128 << rng.u32(..width)).wrapping_add(rng.u128(..5)).wrapping_sub(2),
        3 => rng.u128(..) << rng.u32(..width),
        4 => !(rng.u128(..) >> (128 - rng.u32(1..=width))),
        _ => rng.u128(..),
    };
    bits & u128::MAX >> (128 - width)
}

/// A dividend and a divisor of any lengths. The remainder is often the least or the greatest.
fn division(rng: &mut Rng, width: u32) -> (u128, u128) {
    let mut any_length = |whole: u32| {
        let shift = rng.u32(..width + whole).saturating_sub(whole);
        pattern(rng, width) >> shift
    };
    let (n, d) = (any_length(width), any_length(width / 8).max(1));
    match rng.u8(..3) {
        0 => (n - n % d, d),
        1 => ((n - n % d).saturating_sub(1), d),
        _ => (n, d),
    }
}

/// As `division`, with either sign. The quotient may overflow only if `overflow` is set.
fn signed_division(rng: &mut Rng, width: u32, overflow: bool) -> (i64, i64) {
    let least = i64::MIN >> (64 - width);
    let (n, d) = division(rng, width - 1);
    let [n, d] = [n as i64, d as i64].map(|magnitude| match rng.u8(..17) {
        0 => least,
        1..9 => -magnitude,
        _ => magnitude,
    });
    if (n, d) == (least, -1) && !overflow { (n, 1) } else { (n, d) }
}

/// The bits of a float whose exponent is often extreme, and often near that of 1.
fn float(rng: &mut Rng, exponent_bits: u32, fraction_bits: u32) -> u64 {
    let (most, near) = ((1u64 << exponent_bits) - 1, u64::from(fraction_bits) + 4);
    let exponent = match rng.u8(..12) {
        0 => 0,
        1 => most - rng.u64(..3),
        2 => rng.u64(..near),
        3..5 => rng.u64(..=most),
        // The edges of the range that the `f64` routines take on their short paths.
        5 => most / 2 - most / 8 + most / 4 * rng.u64(..2) + rng.u64(..5) - 2,
        6..9 => most / 2 - 3 + rng.u64(..near + 3),
        _ => most / 2 - 2 + rng.u64(..4),
    };
    let sign = u64::from(rng.bool()) << exponent_bits;
    (sign | exponent) << fraction_bits | pattern(rng, fraction_bits) as u64
}

fn single(rng: &mut Rng) -> f32 {
    f32::from_bits(float(rng, 8, 23) as u32)
}

fn double(rng: &mut Rng) -> f64 {
    f64::from_bits(float(rng, 11, 52))
}

/// `x` or a neighbour.
fn around(rng: &mut Rng, x: f64) -> f64 {
    [x, x.next_up(), x.next_down()][rng.usize(..3)]
}

/// The value of an `f16`'s magnitude, taking infinity for 2¹⁶.
fn half_value(bits: u16) -> f64 {
    let (exponent, fraction) = (i32::from(bits >> 10 & 31), f64::from(bits & 0x3ff));
    (fraction + if exponent == 0 { 0.0 } else { 1024.0 }) * 2f64.powi(exponent.max(1) - 25)
}

/// Finds the nearest `f16` by searching, which shares nothing with the routine.
fn nearest_half(x: f64) -> u16 {
    if x.is_nan() {
        return u16::from(x.is_sign_negative()) << 15 | 0x7e00;
    }
    let rounds_above = |bits: u16| {
        let middle = (half_value(bits) + half_value(bits + 1)) / 2.0;
        x.abs() > middle || x.abs() == middle && bits % 2 == 1
    };
    let magnitude = (0..15).rev().fold(0, |known: u16, bit| {
        let trial = known | 1 << bit;
        if trial <= 0x7c00 && rounds_above(trial - 1) { trial } else { known }
    });
    u16::from(x.is_sign_negative()) << 15 | magnitude
}

fn case_of<T: Into<DataValue> + Copy>(args: &[T], result: impl Into<DataValue>) -> Case {
    Case { args: args.iter().map(|&arg| arg.into()).collect(), expected: vec![result.into()] }
}

fn integer_case(routine: Routine, rng: &mut Rng) -> Case {
    use Routine::*;
    let width =
        if matches!(routine, Udiv128 | Urem128) { 128 } else { routine.types().0[0].bits() };
    let [n, d, result] = if matches!(routine, Sdiv32 | Sdiv64 | Srem32 | Srem64) {
        let remainder = matches!(routine, Srem32 | Srem64);
        let (n, d) = signed_division(rng, width, remainder);
        [n, d, if remainder { n.wrapping_rem(d) } else { n / d }].map(|x| x as u128)
    } else {
        let (n, d) = division(rng, width);
        [n, d, if matches!(routine, Urem32 | Urem64 | Urem128) { n % d } else { n / d }]
    };
    let values = |x: u128| match width {
        32 => vec![DataValue::I32(x as i32)],
        64 => vec![DataValue::I64(x as i64)],
        _ => vec![DataValue::I64(x as i64), DataValue::I64((x >> 64) as i64)],
    };
    Case { args: [values(n), values(d)].concat(), expected: values(result) }
}

pub fn case(routine: Routine, rng: &mut Rng) -> Case {
    use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
    let singles = |args: &[f32], result: f32| {
        case_of(&args.iter().map(|&x| Ieee32::from(x)).collect::<Vec<_>>(), Ieee32::from(result))
    };
    let doubles = |args: &[f64], result: f64| {
        case_of(&args.iter().map(|&x| Ieee64::from(x)).collect::<Vec<_>>(), Ieee64::from(result))
    };
    let (s, t, u) = (single(rng), single(rng), single(rng));
    let (x, y, z) = (double(rng), double(rng), double(rng));
    // Half of the cases are worked back from the result, to land on or beside an exact one.
    let backwards = rng.bool();
    let either = |rng: &mut Rng, made: f64, free| if backwards { around(rng, made) } else { free };
    match routine {
        Routine::SqrtF32 => {
            let s = if backwards { s * s.next_up() } else { s };
            singles(&[s], s.sqrt())
        }
        Routine::CeilF32 => singles(&[s], s.ceil()),
        Routine::FloorF32 => singles(&[s], s.floor()),
        Routine::TruncF32 => singles(&[s], s.trunc()),
        Routine::NearestF32 => singles(&[s], s.round_ties_even()),
        Routine::FmaF32 => singles(&[s, t, u], s.mul_add(t, u)),
        Routine::MulF64 => {
            let x = either(rng, x / y, x);
            doubles(&[x, y], x * y)
        }
        Routine::DivF64 => {
            let x = either(rng, x * y, x);
            doubles(&[x, y], x / y)
        }
        Routine::SqrtF64 => {
            let near = around(rng, x);
            let x = either(rng, x * near, x);
            doubles(&[x], x.sqrt())
        }
        Routine::FmaF64 => {
            // Besides cancelling the product, the addend may bring it near a halfway point.
            let product = x * y;
            let half_place = (product.next_up() - product) / 2.0 - x.mul_add(y, -product);
            let made = [-product, half_place, product * 2f64.powi(rng.i32(-110..110))];
            let made = made[rng.usize(..3)];
            let z = either(rng, made, z);
            doubles(&[x, y, z], x.mul_add(y, z))
        }
        Routine::CeilF64 => doubles(&[x], x.ceil()),
        Routine::FloorF64 => doubles(&[x], x.floor()),
        Routine::TruncF64 => doubles(&[x], x.trunc()),
        Routine::NearestF64 => doubles(&[x], x.round_ties_even()),
        Routine::F16ToF32 => {
            // A NaN keeps its payload, so only quiet ones come out quiet.
            let bits = float(rng, 5, 10) as u16;
            let (bits, magnitude) = match bits & 0x7fff {
                0x7c00 => (bits, f32::INFINITY),
                0x7c01.. => (bits | 0x200, f32::NAN),
                _ => (bits, half_value(bits) as f32),
            };
            let value = if bits >> 15 == 1 { -magnitude } else { magnitude };
            case_of(&[rng.i32(..) << 16 | i32::from(bits)], Ieee32::from(value))
        }
        Routine::F64ToF16 => {
            let bits = (float(rng, 5, 10) as u16 & 0x7fff).min(0x7bff);
            let middle = (half_value(bits) + half_value(bits + 1)) / 2.0;
            let x = either(rng, middle.copysign(x), x);
            case_of(&[Ieee64::from(x)], i32::from(nearest_half(x)))
        }
        _ => integer_case(routine, rng),
    }
}
