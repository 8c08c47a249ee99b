//! Conversions to and from `f16`, `f128` and `i128`.
//!
//! Those between integers and floats are inline: the C runtime of a 32-bit target has none for
//! `i128`, and none that saturates or traps.

use super::float::{self, Format};
use super::rewriter::{Op, Rewriter};
use super::wide::negate_if;
use super::words::{ones, sign_bit};
use crate::target::Routine;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F16, F32, F64, F128, I32, I64, I128};
use cranelift_codegen::ir::{InstBuilder, Opcode, TrapCode, Type, Value};

pub(super) fn expand(r: &mut Rewriter, op: &Op) -> Option<Value> {
    use Opcode::*;
    let (x, from, to) = (op.args[0], r.ty(op.args[0]), op.ty);
    Some(match op.opcode {
        Fpromote | Fdemote => change_format(r, to, x),
        // An integer that `f64` must round is far beyond the range of `f16`.
        FcvtFromSint | FcvtFromUint if to == F16 => {
            let double = r.unary(op.opcode, F64, x);
            float::round_to_half(r, double)
        }
        FcvtFromSint | FcvtFromUint => from_int(r, to, op.opcode == FcvtFromSint, x),
        FcvtToSint | FcvtToUint | FcvtToSintSat | FcvtToUintSat if from == F16 => {
            let single = float::widen_half(r, x);
            r.unary(op.opcode, to, single)
        }
        FcvtToSint | FcvtToUint | FcvtToSintSat | FcvtToUintSat => to_int(r, op.opcode, to, x),
        _ => return None,
    })
}

fn change_format(r: &mut Rewriter, to: Type, x: Value) -> Value {
    match (r.ty(x), to) {
        // The routine would let a signalling NaN through.
        (F16, F32) => {
            let single = float::widen_half(r, x);
            float::replace_nan(r, single)
        }
        (F16, _) => {
            let single = float::widen_half(r, x);
            r.fpromote(to, single)
        }
        (F32, F16) => {
            let double = r.fpromote(F64, x);
            float::round_to_half(r, double)
        }
        (F64, F16) => float::round_to_half(r, x),
        (F32, F128) => {
            let double = r.fpromote(F64, x);
            r.fpromote(F128, double)
        }
        (F64, F128) => r.call_routine(Routine::F64ToF128, to, &[x]),
        (_, F64) => r.call_routine(Routine::F128ToF64, to, &[x]),
        // The lower word matters only for breaking ties. Folded into one bit of the upper word,
        // it leaves a number that `f64` holds exactly, so there is only one rounding.
        _ => {
            let words = r.words(x);
            let inexact = r.icmp_imm_u(IntCC::NotEqual, words[0], 0);
            let inexact = r.uextend(I64, inexact);
            let words = [r.word(I64, 0), r.bor(words[1], inexact)];
            let short = r.assemble(F128, &words);
            let double = r.fdemote(F64, short);
            r.fdemote(to, double)
        }
    }
}

fn from_int(r: &mut Rewriter, to: Type, signed: bool, x: Value) -> Value {
    let (format, bits_type) = (Format::of(to), to.as_int());
    let x = r.resize_with(if signed { Opcode::Sextend } else { Opcode::Uextend }, I128, x);
    let magnitude = if signed { r.iabs(x) } else { x };
    let zeros = r.clz(magnitude);
    let zeros = r.ireduce(I32, zeros);
    let normal = r.ishl(magnitude, zeros);

    let kept = r.ushr_imm_u(normal, i64::from(127 - format.fraction_bits));
    let dropped = r.ishl_imm_u(normal, i64::from(format.fraction_bits + 1));
    // An odd result turns a tie into more than half.
    let odd = r.band_imm_u(kept, 1);
    let (dropped, half) = (r.bor(dropped, odd), r.constant(I128, sign_bit(I128)));
    let round_up = r.icmp(IntCC::UnsignedGreaterThan, dropped, half);

    // The leading one of `kept` adds one to the exponent, and so may rounding up.
    let highest = r.word(I32, (format.bias() + 126) as u64);
    let exponent = r.isub(highest, zeros);
    let [exponent, kept, round_up] = [exponent, kept, round_up].map(|x| r.resize(bits_type, x));
    let bits = r.ishl_imm_u(exponent, i64::from(format.fraction_bits));
    let bits = r.iadd(bits, kept);
    let bits = r.iadd(bits, round_up);
    let zero = r.constant(bits_type, 0);
    let mut bits = r.select(x, bits, zero);
    if signed {
        let top = r.ushr_imm_u(x, i64::from(128 - to.bits()));
        let (top, sign) = (r.resize(bits_type, top), r.constant(bits_type, sign_bit(to)));
        bits = r.bitselect(sign, top, bits);
    }
    r.reinterpret(to, bits)
}

fn to_int(r: &mut Rewriter, opcode: Opcode, to: Type, x: Value) -> Value {
    let from = r.ty(x);
    let format = Format::of(from);
    let bits = r.reinterpret(from.as_int(), x);
    let bits = r.resize(I128, bits);
    let bits = r.ishl_imm_u(bits, i64::from(128 - from.bits()));
    let sign = r.sshr_imm_u(bits, 127);

    let exponent = r.ushr_imm_u(bits, i64::from(127 - format.exponent_bits));
    let exponent = r.ireduce(I32, exponent);
    let exponent = r.band_imm_u(exponent, ones(format.exponent_bits) as i64);
    let exponent = r.iadd_imm_s(exponent, -format.bias());
    let fraction = r.ishl_imm_u(bits, i64::from(format.exponent_bits));
    let leading_one = r.constant(I128, sign_bit(I128));
    let significand = r.bor(fraction, leading_one);
    // Modulo 128, this is 127 less the exponent.
    let places = r.bnot(exponent);
    let magnitude = r.ushr(significand, places);
    let (below_one, zero) = (r.icmp_imm_s(IntCC::SignedLessThan, exponent, 0), r.constant(I128, 0));
    let magnitude = r.select(below_one, zero, magnitude);

    let signed = matches!(opcode, Opcode::FcvtToSint | Opcode::FcvtToSintSat);
    let limits = if signed { [sign_bit(to), sign_bit(to) - 1] } else { [0, ones(to.bits())] };
    let [negative_limit, positive_limit] = limits.map(|limit| r.constant(I128, limit));
    let limit = r.bitselect(sign, negative_limit, positive_limit);
    // An `f32`'s infinity has the exponent 128.
    let huge = r.icmp_imm_s(IntCC::SignedGreaterThan, exponent, 127);
    let large = r.icmp(IntCC::UnsignedGreaterThan, magnitude, limit);
    let (overflows, is_nan) = (r.bor(huge, large), float::is_nan(r, x));
    let mut magnitude = r.select(overflows, limit, magnitude);
    if opcode.can_trap() {
        r.trapnz(is_nan, TrapCode::BAD_CONVERSION_TO_INTEGER);
        r.trapnz(overflows, TrapCode::INTEGER_OVERFLOW);
    } else {
        magnitude = r.select(is_nan, zero, magnitude);
    }
    let [sign, magnitude] = [sign, magnitude].map(|x| r.resize(to, x));
    negate_if(r, sign, magnitude)
}
