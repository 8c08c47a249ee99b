//! `f16` and `f128` arithmetic.
//!
//! Signs, comparisons, minima and maxima are integer code on the bits. The rest is done in `f32`
//! for `f16`, and by routines for `f128`.

use super::nan::Nan;
use super::rewriter::{Op, Rewriter, Values};
use super::scan::is_legal_type;
use super::words::{ones, sign_bit};
use crate::target::Routine;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F16, F32, F64, F128, I16, I32};
use cranelift_codegen::ir::{InstBuilder, Opcode, Type, Value};

/// The layout of an IEEE 754 binary format.
#[derive(Clone, Copy)]
pub(super) struct Format {
    pub exponent_bits: u32,
    pub fraction_bits: u32,
}

impl Format {
    pub fn of(ty: Type) -> Self {
        let exponent_bits = match ty {
            F16 => 5,
            F32 => 8,
            F64 => 11,
            _ => 15,
        };
        Self { exponent_bits, fraction_bits: ty.bits() - 1 - exponent_bits }
    }

    pub fn bias(self) -> i64 {
        ones(self.exponent_bits - 1) as i64
    }

    fn infinity(self) -> u128 {
        ones(self.exponent_bits) << self.fraction_bits
    }

    pub fn canonical_nan(self) -> u128 {
        self.infinity() | 1 << (self.fraction_bits - 1)
    }
}

pub(super) fn expand(r: &mut Rewriter, op: &Op) -> Value {
    use Opcode::*;
    let (ty, x) = (op.ty, op.args[0]);
    if let Some(cond) = op.data.fp_cond_code() {
        return compare(r, cond, x, op.args[1]);
    }
    match op.opcode {
        Fneg | Fabs | Fcopysign => {
            let sign = r.constant(ty, sign_bit(ty));
            match op.opcode {
                Fneg => r.bxor(x, sign),
                Fcopysign => r.bitselect(sign, op.args[1], x),
                _ => {
                    let others = r.bnot(sign);
                    r.band(x, others)
                }
            }
        }
        Fmin => extreme(r, IntCC::SignedLessThan, x, op.args[1]),
        Fmax => extreme(r, IntCC::SignedGreaterThan, x, op.args[1]),
        Fsub if ty == F128 => {
            let negated = r.fneg(op.args[1]);
            r.fadd(x, negated)
        }
        _ if ty == F128 => r.call_routine(quad_routine(op.opcode), ty, &op.args),
        // The product is exact in `f32`. The sum in `f64` is inexact only where one term is too
        // small to bring the other near a tie.
        Fma => {
            let [x, y, z] = [0, 1, 2].map(|index| widen_half(r, op.args[index]));
            let product = r.fmul(x, y);
            let (product, z) = (r.fpromote(F64, product), r.fpromote(F64, z));
            let sum = r.fadd(product, z);
            round_to_half(r, sum)
        }
        // Rounding twice does no harm, as `f32` has two bits more than twice those of `f16`.
        _ => {
            let args: Values = op.args.iter().map(|&arg| widen_half(r, arg)).collect();
            let result = r.reapply(op.data, F32, &args);
            r.fdemote(F16, result)
        }
    }
}

fn quad_routine(opcode: Opcode) -> Routine {
    match opcode {
        Opcode::Fadd => Routine::AddF128,
        Opcode::Fmul => Routine::MulF128,
        Opcode::Fdiv => Routine::DivF128,
        Opcode::Sqrt => Routine::SqrtF128,
        Opcode::Fma => Routine::FmaF128,
        Opcode::Ceil => Routine::CeilF128,
        Opcode::Floor => Routine::FloorF128,
        Opcode::Trunc => Routine::TruncF128,
        _ => Routine::NearestF128,
    }
}

pub(super) fn widen_half(r: &mut Rewriter, x: Value) -> Value {
    let bits = r.reinterpret(I16, x);
    let bits = r.uextend(I32, bits);
    r.call_routine(Routine::F16ToF32, F32, &[bits])
}

/// Rounds an `f64` to `f16`.
pub(super) fn round_to_half(r: &mut Rewriter, x: Value) -> Value {
    let bits = r.call_routine(Routine::F64ToF16, I32, &[x]);
    let bits = r.ireduce(I16, bits);
    let result = r.reinterpret(F16, bits);
    // The routine keeps the sign of a NaN, and nothing else.
    if r.nan == Some(Nan::Positive) { replace_nan(r, result) } else { result }
}

/// `x`, or if that is a NaN the one that arithmetic yields.
pub(super) fn replace_nan(r: &mut Rewriter, x: Value) -> Value {
    let (is_nan, nan) = (is_nan(r, x), default_nan(r, r.ty(x)));
    r.select(is_nan, nan, x)
}

/// The NaN that arithmetic yields.
fn default_nan(r: &mut Rewriter, ty: Type) -> Value {
    let bits = if r.nan.is_some() { Format::of(ty).canonical_nan() } else { u128::MAX };
    r.constant(ty, bits)
}

/// The bits of `x` without its sign, as an integer.
fn magnitude(r: &mut Rewriter, x: Value) -> Value {
    let magnitude = r.fabs(x);
    r.reinterpret(r.ty(x).as_int(), magnitude)
}

pub(super) fn is_nan(r: &mut Rewriter, x: Value) -> Value {
    let ty = r.ty(x);
    if is_legal_type(ty) {
        return r.fcmp(FloatCC::Unordered, x, x);
    }
    let (magnitude, infinity) =
        (magnitude(r, x), r.constant(ty.as_int(), Format::of(ty).infinity()));
    r.icmp(IntCC::UnsignedGreaterThan, magnitude, infinity)
}

fn is_unordered(r: &mut Rewriter, x: Value, y: Value) -> Value {
    let (x, y) = (is_nan(r, x), is_nan(r, y));
    r.bor(x, y)
}

/// Compares floats that are not NaN as signed integers. `rank` makes one from a sign mask and a
/// magnitude, and so decides whether the two zeros differ.
fn compare_ranks(
    r: &mut Rewriter,
    cond: IntCC,
    operands: [Value; 2],
    rank: fn(&mut Rewriter, Value, Value) -> Value,
) -> Value {
    let [x, y] = operands.map(|x| {
        let ty = r.ty(x).as_int();
        let (bits, magnitude) = (r.reinterpret(ty, x), magnitude(r, x));
        let sign = r.sshr_imm_u(bits, i64::from(ty.bits() - 1));
        rank(r, sign, magnitude)
    });
    r.icmp(cond, x, y)
}

fn compare(r: &mut Rewriter, cond: FloatCC, x: Value, y: Value) -> Value {
    use FloatCC::*;
    let unordered = is_unordered(r, x, y);
    let ordered = r.bxor_imm_u(unordered, 1);
    let order = match cond {
        Ordered => return ordered,
        Unordered => return unordered,
        Equal | UnorderedOrEqual => IntCC::Equal,
        NotEqual | OrderedNotEqual => IntCC::NotEqual,
        LessThan | UnorderedOrLessThan => IntCC::SignedLessThan,
        LessThanOrEqual | UnorderedOrLessThanOrEqual => IntCC::SignedLessThanOrEqual,
        GreaterThan | UnorderedOrGreaterThan => IntCC::SignedGreaterThan,
        GreaterThanOrEqual | UnorderedOrGreaterThanOrEqual => IntCC::SignedGreaterThanOrEqual,
    };
    let holds = compare_ranks(r, order, [x, y], super::wide::negate_if);
    match cond {
        Equal | OrderedNotEqual | LessThan | LessThanOrEqual | GreaterThan | GreaterThanOrEqual => {
            r.band(holds, ordered)
        }
        _ => r.bor(holds, unordered),
    }
}

/// `fmin` or `fmax`, for which -0 is below +0.
fn extreme(r: &mut Rewriter, cond: IntCC, x: Value, y: Value) -> Value {
    let first = compare_ranks(r, cond, [x, y], |r, sign, magnitude| r.bxor(sign, magnitude));
    let number = r.select(first, x, y);
    let (unordered, nan) = (is_unordered(r, x, y), default_nan(r, r.ty(x)));
    r.select(unordered, nan, number)
}
