//! Vector operations, lane by lane: the fallback for whatever has no packed form.

use super::rewriter::{Op, Rewriter, Values};
use super::scan::is_legal_type;
use super::words::{int_type, ones, sign_bit, word_count, word_type};
use super::{packed, shuffle};
use alloc::vec::Vec;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{InstBuilder, InstructionData, Opcode, Type, Value};

/// Whether `ty` is a vector of `f32` or `f64`.
pub(super) fn has_float_registers(ty: Type) -> bool {
    ty.is_vector() && ty.lane_type().is_float() && is_legal_type(ty.lane_type())
}

pub(super) fn expand(r: &mut Rewriter, op: &Op) -> Value {
    use Opcode::*;
    if let Some(result) = packed::expand(r, op) {
        return result;
    }
    let (ty, x) = (op.ty, op.args[0]);
    match (op.opcode, op.data) {
        (_, InstructionData::BinaryImm8 { imm, .. }) => {
            let words = r.words(x);
            r.lane(ty, &words, imm.into())
        }
        (_, InstructionData::TernaryImm8 { imm, .. }) => r.with_lane(x, imm.into(), op.args[1]),
        (_, InstructionData::Shuffle { imm, args, .. }) => {
            shuffle::by_constant(r, args, r.source.dfg.immediates[imm].as_slice())
        }
        (Swizzle, _) => shuffle::swizzle(r, x, op.args[1]),
        (Splat, _) => {
            let mut words = r.words(x);
            while r.ty(words[0]) != word_type(ty) {
                words[0] = r.iconcat(words[0], words[0]);
            }
            let words: Values = words.iter().copied().cycle().take(word_count(ty)).collect();
            r.assemble(ty, &words)
        }
        (ScalarToVector, _) => {
            let mut words = r.words(x);
            words[0] = r.resize(word_type(ty), words[0]);
            words.resize(word_count(ty), r.word(word_type(ty), 0));
            r.assemble(ty, &words)
        }
        (VanyTrue, _) => {
            let any = r.any_bits(x);
            r.icmp_imm_u(IntCC::NotEqual, any, 0)
        }
        (VallTrue, _) => {
            let lanes = r.cut(r.ty(x).lane_type().as_int(), x).into_iter();
            let truths = lanes.map(|lane| r.icmp_imm_u(IntCC::NotEqual, lane, 0)).collect();
            r.reduce(truths, |r, x, y| r.band(x, y))
        }
        (VhighBits, _) => high_bits(r, ty, x),
        _ => {
            let lanes = across_lanes(r, op).unwrap_or_else(|| within_lanes(r, op));
            r.join(ty, &lanes)
        }
    }
}

fn high_bits(r: &mut Rewriter, ty: Type, x: Value) -> Value {
    let lane_bits = r.ty(x).lane_bits();
    let lanes = r.cut(int_type(lane_bits), x).into_iter();
    let signs = lanes.map(|lane| r.ushr_imm_u(lane, i64::from(lane_bits - 1))).collect();
    gather_bits(r, ty, signs, 1)
}

/// Puts `fields`, of `width` bits each, side by side in a `ty`, as far as they fit.
pub(super) fn gather_bits(r: &mut Rewriter, ty: Type, fields: Values, width: u32) -> Value {
    let offsets = (0..ty.bits()).step_by(width as usize);
    let shifted = fields.into_iter().zip(offsets).map(|(field, offset)| {
        let field = r.resize(ty, field);
        r.ishl_imm_u(field, i64::from(offset))
    });
    let shifted = shifted.collect();
    r.reduce(shifted, |r, x, y| r.bor(x, y))
}

/// The lanes of the result of an operation that moves lanes or changes their width.
fn across_lanes(r: &mut Rewriter, op: &Op) -> Option<Vec<Value>> {
    use Opcode::*;
    let (lane, count) = (op.ty.lane_type(), op.ty.lane_count() as usize);
    let (scalar, first) = match op.opcode {
        Snarrow | Unarrow | Uunarrow | IaddPairwise => {
            let lanes: Vec<Value> = op.args.iter().flat_map(|&arg| r.lanes(arg)).collect();
            return Some(match op.opcode {
                IaddPairwise => lanes.chunks(2).map(|pair| r.iadd(pair[0], pair[1])).collect(),
                _ => lanes.into_iter().map(|x| narrow(r, op.opcode, lane, x)).collect(),
            });
        }
        SwidenLow => (Sextend, 0),
        SwidenHigh => (Sextend, count),
        UwidenLow => (Uextend, 0),
        UwidenHigh => (Uextend, count),
        FvpromoteLow => (Fpromote, 0),
        Fvdemote => (Fdemote, 0),
        FcvtFromSint | FcvtFromUint | FcvtToSintSat | FcvtToUintSat => (op.opcode, 0),
        _ => return None,
    };
    // The two sides of a conversion need not have equally many lanes.
    let lanes = r.lanes(op.args[0]).into_iter().skip(first).take(count);
    let mut lanes: Vec<Value> = lanes.map(|x| r.unary(scalar, lane, x)).collect();
    lanes.resize_with(count, || r.constant(lane, 0));
    Some(lanes)
}

fn narrow(r: &mut Rewriter, opcode: Opcode, to: Type, x: Value) -> Value {
    let (min, max) = match opcode {
        Opcode::Snarrow => (sign_bit(to).wrapping_neg(), sign_bit(to) - 1),
        _ => (0, ones(to.bits())),
    };
    let [min, max] = [min, max].map(|bound| r.constant(r.ty(x), bound));
    let clamped = if opcode == Opcode::Uunarrow {
        r.umin(x, max)
    } else {
        let x = r.smax(x, min);
        r.smin(x, max)
    };
    r.ireduce(to, clamped)
}

/// The lanes of the result of an operation that treats each lane alike.
fn within_lanes(r: &mut Rewriter, op: &Op) -> Vec<Value> {
    let count = op.ty.lane_count() as usize;
    // The one scalar operand that there can be is a shift amount.
    let operand = |&arg| match r.ty(arg).is_vector() {
        true => r.lanes(arg),
        false => alloc::vec![r.resize(I32, arg); count],
    };
    let operands: Vec<Vec<Value>> = op.args.iter().map(operand).collect();
    let lane = |index: usize| {
        let args: Values = operands.iter().map(|lanes| lanes[index]).collect();
        let result = r.reapply(op.data, r.ty(args[0]), &args);
        match op.opcode {
            Opcode::Icmp | Opcode::Fcmp => r.bmask(op.ty.lane_type(), result),
            _ => result,
        }
    };
    (0..count).map(lane).collect()
}
