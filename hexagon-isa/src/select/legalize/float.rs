//! `f16` and `f128` arithmetic.
//!
//! Signs, comparisons, minima and maxima are integer code on the bits. The rest is done in `f32`
//! for `f16`, and by the C runtime for `f128`.

use super::flow::split_params_of;
use super::nan::Nan;
use super::rewriter::{Op, Rewriter, Values};
use super::scan::is_legal_type;
use super::words::{ones, sign_bit};
use crate::target::Routine;
use alloc::vec::Vec;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F16, F32, F64, F128, I16, I32};
use cranelift_codegen::ir::{AbiParam, InstBuilder, Opcode, Signature, Type, Value};
use cranelift_codegen::isa::CallConv;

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
        Nearest if ty == F128 => nearest(r, x),
        _ if ty == F128 => call_runtime(r, runtime_name(op.opcode), ty, &op.args),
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

fn runtime_name(opcode: Opcode) -> &'static str {
    match opcode {
        Opcode::Fadd => "__addtf3",
        Opcode::Fsub => "__subtf3",
        Opcode::Fmul => "__multf3",
        Opcode::Fdiv => "__divtf3",
        Opcode::Sqrt => "sqrtf128",
        Opcode::Fma => "fmaf128",
        Opcode::Ceil => "ceilf128",
        Opcode::Floor => "floorf128",
        _ => "truncf128",
    }
}

/// Not every runtime has `roundevenf128`. Adding the least number that has no bits left for a
/// fraction rounds in the same way.
fn nearest(r: &mut Rewriter, x: Value) -> Value {
    let format = Format::of(F128);
    let exponent = format.bias() as u128 + u128::from(format.fraction_bits);
    let (magnitude, large) = (r.fabs(x), r.constant(F128, exponent << format.fraction_bits));
    let sum = r.fadd(magnitude, large);
    let rounded = r.fsub(sum, large);
    let (is_whole, is_nan) = (r.fcmp(FloatCC::GreaterThanOrEqual, magnitude, large), is_nan(r, x));
    let signed = r.fcopysign(rounded, x);
    let number = r.select(is_whole, x, signed);
    r.select(is_nan, rounded, number)
}

/// Calls a C function that returns a float of type `ty`.
pub(super) fn call_runtime(
    r: &mut Rewriter,
    name: &'static str,
    ty: Type,
    args: &[Value],
) -> Value {
    let params: Vec<AbiParam> = args.iter().map(|&arg| AbiParam::new(r.ty(arg))).collect();
    let signature = || Signature {
        params: split_params_of(&params),
        returns: split_params_of(&[AbiParam::new(ty)]),
        call_conv: CallConv::SystemV,
    };
    let result = r.call_import(name, signature, ty, args);
    replace_nan(r, result)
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
