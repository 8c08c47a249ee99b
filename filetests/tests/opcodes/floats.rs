//! The model's floating point, with canonical NaNs.

use crate::cases::Case;
use crate::model::{Stop, holds, signed, truth};
use cranelift_codegen::ir::types::{F16, F32, F64, F128};
use cranelift_codegen::ir::{Opcode, TrapCode, Type};
use rustc_apfloat::ieee::{Double, Half, Quad, Single};
use rustc_apfloat::{Float, FloatConvert, Round, Status};

/// Evaluates `$body` with `$name` as the soft-float type of the lanes of `$ty`.
macro_rules! with_format {
    ($ty:expr, $name:ident, $body:expr) => {
        match $ty.lane_type() {
            F16 => with_format!(@ $name = Half, $body),
            F32 => with_format!(@ $name = Single, $body),
            F64 => with_format!(@ $name = Double, $body),
            _ => with_format!(@ $name = Quad, $body),
        }
    };
    (@ $name:ident = $format:ty, $body:expr) => {{
        type $name = $format;
        $body
    }};
}

fn canonical<F: Float>(x: F) -> u128 {
    if x.is_nan() { F::NAN } else { x }.to_bits()
}

pub fn from_int(to: Type, x: u128, is_signed: bool) -> u128 {
    with_format!(
        to,
        F,
        if is_signed { F::from_i128(x as i128) } else { F::from_u128(x) }.value.to_bits()
    )
}

pub fn convert(from: Type, to: Type, x: u128) -> u128 {
    with_format!(
        from,
        F,
        with_format!(to, G, canonical::<G>(F::from_bits(x).convert(&mut false).value))
    )
}

pub fn makes_nans(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(opcode, Fadd | Fsub | Fmul | Fdiv | Fma | Sqrt | Fmin | Fmax)
        || matches!(opcode, Ceil | Floor | Trunc | Nearest | Fpromote | Fdemote)
        || matches!(opcode, FvpromoteLow | Fvdemote)
}

/// One lane of `case`, if that is an operation on floats.
pub fn evaluate(case: &Case, args: [u128; 3]) -> Option<Result<u128, Stop>> {
    use Opcode::*;
    let (from, to, x) = (case.operands[0], case.results[0], args[0]);
    Some(Ok(match case.opcode {
        FcvtFromUint => from_int(to, x, false),
        FcvtFromSint => from_int(to, signed(x, from.lane_bits()) as u128, true),
        FcvtToSint | FcvtToUint | FcvtToSintSat | FcvtToUintSat => {
            return Some(with_format!(
                from,
                F,
                to_int(case.opcode, to.lane_bits(), F::from_bits(x))
            ));
        }
        Fneg | Fabs | Fcopysign | Fmin | Fmax | Fcmp => {
            with_format!(from, F, signs_and_order(case, F::from_bits(x), F::from_bits(args[1])))
        }
        Fadd | Fsub | Fmul | Fdiv | Fma | Sqrt | Ceil | Floor | Trunc | Nearest | Fpromote
        | Fdemote => {
            match case.opcode {
                Fpromote | Fdemote => convert(from, to, x),
                Sqrt if from.lane_type() == F128 => canonical(quad_root(Quad::from_bits(x))),
                // The root in `f64` has so many spare bits that rounding it again does no harm.
                Sqrt => {
                    let root = f64::from_bits(convert(from, F64, x) as u64).sqrt();
                    convert(F64, to, root.to_bits().into())
                }
                opcode => {
                    with_format!(from, F, canonical(arithmetic(opcode, args.map(F::from_bits))))
                }
            }
        }
        _ => return None,
    }))
}

fn arithmetic<F: Float>(opcode: Opcode, [x, y, z]: [F; 3]) -> F {
    let result = match opcode {
        Opcode::Fadd => x + y,
        Opcode::Fsub => x - y,
        Opcode::Fmul => x * y,
        Opcode::Fdiv => x / y,
        Opcode::Fma => x.mul_add(y, z),
        Opcode::Ceil => x.round_to_integral(Round::TowardPositive),
        Opcode::Floor => x.round_to_integral(Round::TowardNegative),
        Opcode::Trunc => x.round_to_integral(Round::TowardZero),
        _ => x.round_to_integral(Round::NearestTiesToEven),
    };
    result.value
}

/// The soft-float crate has no square root, but it has an exact test for one.
fn quad_root(x: Quad) -> Quad {
    if x.is_nan() || x < Quad::ZERO {
        return Quad::NAN;
    } else if !x.is_finite_non_zero() {
        return x;
    }
    let half_exponent = x.ilogb() >> 1;
    let x = x.scalbn(-2 * half_exponent);
    // No float lies between the product of two neighbours and the square of their mean.
    let rounds_above = |bits: u128| {
        let [lower, upper] = [bits, bits + 1].map(Quad::from_bits);
        lower.mul_add(-upper, x).value > Quad::ZERO
    };
    let one = Quad::from_u128(1).value.to_bits();
    let root = (0..=112).rev().fold(one, |known, bit| {
        if rounds_above(known + (1 << bit) - 1) { known + (1 << bit) } else { known }
    });
    Quad::from_bits(root).scalbn(half_exponent)
}

fn signs_and_order<F: Float>(case: &Case, x: F, y: F) -> u128 {
    match case.opcode {
        Opcode::Fneg => (-x).to_bits(),
        Opcode::Fabs => x.abs().to_bits(),
        Opcode::Fcopysign => x.copy_sign(y).to_bits(),
        Opcode::Fmin => canonical(x.minimum(y)),
        Opcode::Fmax => canonical(x.maximum(y)),
        _ => {
            let holds = match (case.detail.as_str(), x.partial_cmp(&y)) {
                (name, None) => name == "ne" || name.starts_with('u'),
                (name @ ("ord" | "uno"), _) => name == "ord",
                (name, Some(order)) => holds(name.trim_start_matches(['o', 'u']), order),
            };
            truth(holds, case.results[0].is_vector())
        }
    }
}

fn to_int<F: Float>(opcode: Opcode, bits: u32, x: F) -> Result<u128, Stop> {
    let whole = x.round_to_integral(Round::TowardZero).value;
    // Both saturate, and give zero for a NaN.
    let result = match opcode {
        Opcode::FcvtToSint | Opcode::FcvtToSintSat => {
            whole.to_i128(bits as usize).map(|n| n as u128)
        }
        _ => whole.to_u128(bits as usize),
    };
    match opcode.can_trap() && result.status.contains(Status::INVALID_OP) {
        true if x.is_nan() => Err(Stop::Trap(TrapCode::BAD_CONVERSION_TO_INTEGER)),
        true => Err(Stop::Trap(TrapCode::INTEGER_OVERFLOW)),
        false => Ok(result.value),
    }
}
