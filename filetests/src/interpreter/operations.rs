//! The operations that `cranelift-interpreter` gets wrong, or lacks, at some of their types.

use super::lanes::{join, signed, split, swap_bytes};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::types::{F16, F32, F64, F128, I8, I128};
use cranelift_codegen::ir::{
    DataFlowGraph, Endianness, Inst, InstructionData, Opcode, TrapCode, Type,
};
use cranelift_interpreter::frame::Frame;
use cranelift_interpreter::step::{ControlFlow, CraneliftTrap};
use std::cmp::Ordering::{self, Equal, Greater, Less};

/// What `inst` does, or `None` to leave it to the interpreter.
pub(super) fn evaluate<'a>(
    dfg: &DataFlowGraph,
    inst: Inst,
    frame: &Frame,
) -> Option<ControlFlow<'a>> {
    use Opcode::*;
    let (data, args) = (dfg.insts[inst], dfg.inst_args(inst));
    let opcode = data.opcode();
    if opcode == SequencePoint {
        return Some(ControlFlow::Continue);
    }
    let (from, to) =
        (dfg.value_type(*args.first()?), dfg.value_type(*dfg.inst_results(inst).first()?));
    let arg = |n: usize| split(frame.get(args[n]), dfg.value_type(args[n]));
    let unary = |f: &dyn Fn(u128) -> u128| vec![join(arg(0).into_iter().map(f), to)];
    let binary = |f: &dyn Fn(u128, u128) -> u128| {
        vec![join(arg(0).into_iter().zip(arg(1)).map(|(x, y)| f(x, y)), to)]
    };
    let bits = from.lane_bits();
    let sign = 1 << (bits - 1);
    let results = match (opcode, data) {
        (Isplit, _) => [0, bits / 2].map(|shift| join([arg(0)[0] >> shift], to)).into(),
        (Iconcat, _) => binary(&|low, high| low | high << bits),
        (Ineg, _) => unary(&u128::wrapping_neg),
        (Umin, _) => binary(&u128::min),
        (Umax, _) => binary(&u128::max),
        (Smin, _) => binary(&|x, y| signed(x, bits).min(signed(y, bits)) as u128),
        (Smax, _) => binary(&|x, y| signed(x, bits).max(signed(y, bits)) as u128),
        (AvgRound, _) => binary(&|x, y| (x | y) - ((x ^ y) >> 1)),
        (Umulhi, _) if from == I128 => binary(&|x, y| x.carrying_mul(y, 0).1),
        (Smulhi, _) if from == I128 => binary(&|x, y| {
            let excess = (x * (y >> 127)).wrapping_add(y * (x >> 127));
            x.carrying_mul(y, 0).1.wrapping_sub(excess)
        }),
        (SaddOverflowCin | SsubOverflowBin, _) => {
            let (x, y, carry) = (arg(0)[0], arg(1)[0], arg(2)[0] != 0);
            // To subtract with a borrow is to add the complement with no carry.
            let (y, carry) = if opcode == SsubOverflowBin { (!y, !carry) } else { (y, carry) };
            let sum = x.wrapping_add(y).wrapping_add(carry.into());
            vec![join([sum], to), join([((x ^ sum) & (y ^ sum) & sign != 0).into()], I8)]
        }
        (Band, _) => binary(&|x, y| x & y),
        (Bor, _) => binary(&|x, y| x | y),
        (Bxor, _) => binary(&|x, y| x ^ y),
        (Bnot, _) => unary(&|x| !x),
        (Bitselect | Blendv, _) => {
            let spread = |c| if opcode == Blendv { (signed(c, bits) >> 127) as u128 } else { c };
            let lanes = arg(0).into_iter().map(spread).zip(arg(1)).zip(arg(2));
            vec![join(lanes.map(|((c, x), y)| c & x | !c & y), to)]
        }
        (Fneg, _) => unary(&|x| x ^ sign),
        (Fabs, _) => unary(&|x| x & !sign),
        (Fcopysign, _) => binary(&|x, y| x & !sign | y & sign),
        (Fcmp, InstructionData::FloatCompare { cond, .. }) => {
            let truth = if to.is_vector() { u128::MAX } else { 1 };
            binary(&|x, y| truth * u128::from(holds(cond, compare(from.lane_type(), x, y))))
        }
        (Extractlane, InstructionData::BinaryImm8 { imm, .. }) => {
            vec![join([arg(0)[usize::from(imm)]], to)]
        }
        (Insertlane, InstructionData::TernaryImm8 { imm, .. }) => {
            let mut lanes = arg(0);
            lanes[usize::from(imm)] = arg(1)[0];
            vec![join(lanes, to)]
        }
        (Bitcast, _) => {
            let is_big =
                dfg.mem_flags[data.memflags()?].endianness(Endianness::Little) == Endianness::Big;
            let order = |value, ty| if is_big { swap_bytes(&value, ty) } else { value };
            let stored = order(frame.get(args[0]).clone(), from);
            vec![order(join(split(&stored, to), to), to)]
        }
        (FcvtToSint | FcvtToUint | FcvtToSintSat | FcvtToUintSat, _) if to == I128 => {
            let x = match from {
                F32 => f32::from_bits(arg(0)[0] as u32).into(),
                F64 => f64::from_bits(arg(0)[0] as u64),
                _ => return None,
            };
            match to_i128(opcode, x) {
                Ok(value) => vec![DataValue::I128(value)],
                Err(code) => return Some(ControlFlow::Trap(CraneliftTrap::User(code))),
            }
        }
        _ => return None,
    };
    Some(ControlFlow::Assign(results.into()))
}

fn to_i128(opcode: Opcode, x: f64) -> Result<i128, TrapCode> {
    let limit = -(i128::MIN as f64);
    let (value, range) = match opcode {
        Opcode::FcvtToSint | Opcode::FcvtToSintSat => (x as i128, -limit..limit),
        _ => (x as u128 as i128, 0.0..2.0 * limit),
    };
    match opcode.can_trap() {
        true if x.is_nan() => Err(TrapCode::BAD_CONVERSION_TO_INTEGER),
        true if !range.contains(&x.trunc()) => Err(TrapCode::INTEGER_OVERFLOW),
        _ => Ok(value),
    }
}

/// The order of two floats of type `ty`, unless one is a NaN.
fn compare(ty: Type, x: u128, y: u128) -> Option<Ordering> {
    let fraction_bits = match ty {
        F16 => 10,
        F32 => 23,
        F128 => 112,
        _ => 52,
    };
    let sign = 1 << (ty.bits() - 1);
    let infinity = sign - (1 << fraction_bits);
    let rank = |bits: u128| {
        let size = (bits & !sign) as i128;
        (bits & !sign <= infinity).then_some(if bits & sign == 0 { size } else { -size })
    };
    Some(rank(x)?.cmp(&rank(y)?))
}

fn holds(condition: FloatCC, order: Option<Ordering>) -> bool {
    let accepted: &[_] = match condition {
        FloatCC::Ordered => &[Some(Less), Some(Equal), Some(Greater)],
        FloatCC::Unordered => &[None],
        FloatCC::Equal => &[Some(Equal)],
        FloatCC::NotEqual => &[None, Some(Less), Some(Greater)],
        FloatCC::OrderedNotEqual => &[Some(Less), Some(Greater)],
        FloatCC::UnorderedOrEqual => &[None, Some(Equal)],
        FloatCC::LessThan => &[Some(Less)],
        FloatCC::LessThanOrEqual => &[Some(Less), Some(Equal)],
        FloatCC::GreaterThan => &[Some(Greater)],
        FloatCC::GreaterThanOrEqual => &[Some(Greater), Some(Equal)],
        FloatCC::UnorderedOrLessThan => &[None, Some(Less)],
        FloatCC::UnorderedOrLessThanOrEqual => &[None, Some(Less), Some(Equal)],
        FloatCC::UnorderedOrGreaterThan => &[None, Some(Greater)],
        FloatCC::UnorderedOrGreaterThanOrEqual => &[None, Some(Greater), Some(Equal)],
    };
    accepted.contains(&order)
}
