//! Folds the constants that expansions expose, such as the upper half of a zero-extension.
//!
//! The e-graph has already run, and running it again would double the time to compile.

use super::Rewriter;
use super::words::ones;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, InstructionData, Opcode, Type, Value};

/// A value equal to the result of the legal instruction `data`, if a simpler one exists.
pub(super) fn simplify(r: &mut Rewriter, data: InstructionData, ty: Type) -> Option<Value> {
    match data {
        InstructionData::Unary { opcode, arg } => unary(r, opcode, ty, arg),
        InstructionData::Binary { opcode: Opcode::Iconcat, args } => concatenation(r, args),
        InstructionData::Binary { opcode, args } if ty.is_int() => binary(r, opcode, ty, args),
        InstructionData::IntCompare { cond, args: [x, y], .. } => {
            let holds = compare(cond, ty, r.known(x)?, r.known(y)?);
            Some(r.word(ty.as_truthy(), holds.into()))
        }
        InstructionData::Ternary { opcode: Opcode::Select, args: [c, x, y] } => {
            Some(if r.known(c)? != 0 { x } else { y })
        }
        _ => None,
    }
}

fn signed(ty: Type, bits: u64) -> i64 {
    let spare = 64 - ty.bits();
    (bits << spare) as i64 >> spare
}

fn unary(r: &mut Rewriter, opcode: Opcode, ty: Type, arg: Value) -> Option<Value> {
    if opcode == Opcode::Ireduce {
        let [narrow] = r.operands(Opcode::Uextend, arg).unwrap_or([arg]);
        if r.ty(narrow) == ty {
            return Some(narrow);
        }
    }
    let x = r.known(arg)?;
    let bits = match opcode {
        Opcode::Ireduce | Opcode::Uextend => x,
        Opcode::Sextend => signed(r.ty(arg), x) as u64,
        Opcode::Bnot if ty.is_int() => !x,
        Opcode::Ineg => x.wrapping_neg(),
        _ => return None,
    };
    Some(r.word(ty, bits))
}

fn concatenation(r: &mut Rewriter, [low, high]: [Value; 2]) -> Option<Value> {
    let half = r.ty(low);
    if let (Some(low), Some(high)) = (r.known(low), r.known(high)) {
        return Some(r.word(half.double_width()?, high << half.bits() | low));
    }
    let [whole] = r.operands(Opcode::Isplit, low)?;
    let halves = [r.resolve(low), r.resolve(high)];
    let split = r.func.dfg.value_def(halves[0]).inst()?;
    (r.func.dfg.inst_results(split) == halves).then_some(whole)
}

fn binary(r: &mut Rewriter, opcode: Opcode, ty: Type, [x, y]: [Value; 2]) -> Option<Value> {
    use Opcode::*;
    let commutes = matches!(opcode, Iadd | Imul | Umulhi | Band | Bor | Bxor);
    let (x, y) = if commutes && r.known(y).is_none() { (y, x) } else { (x, y) };
    let is_shift = matches!(opcode, Ishl | Ushr | Sshr);
    if is_shift && r.known(x) == Some(0) {
        return Some(x);
    }
    let b = r.known(y).map(|b| if is_shift { b % u64::from(ty.bits()) } else { b })?;
    let Some(a) = r.known(x) else {
        return match opcode {
            Iadd | Isub | Bor | Bxor | Ishl | Ushr | Sshr if b == 0 => Some(x),
            Imul | Umulhi | Band if b == 0 => Some(y),
            Band if u128::from(b) == ones(ty.bits()) => Some(x),
            Bxor if u128::from(b) == ones(ty.bits()) => Some(r.bnot(x)),
            _ => None,
        };
    };
    let bits = match opcode {
        Iadd => a.wrapping_add(b),
        Isub => a.wrapping_sub(b),
        Imul => a.wrapping_mul(b),
        Band => a & b,
        Bor => a | b,
        Bxor => a ^ b,
        Ishl => a << b,
        Ushr => a >> b,
        Sshr => (signed(ty, a) >> b) as u64,
        _ => return None,
    };
    Some(r.word(ty, bits))
}

fn compare(cond: IntCC, ty: Type, x: u64, y: u64) -> bool {
    let is_signed = cond != cond.unsigned();
    let order = if is_signed { signed(ty, x).cmp(&signed(ty, y)) } else { x.cmp(&y) };
    match cond.unsigned() {
        IntCC::Equal => order.is_eq(),
        IntCC::NotEqual => order.is_ne(),
        IntCC::UnsignedLessThan => order.is_lt(),
        IntCC::UnsignedLessThanOrEqual => order.is_le(),
        IntCC::UnsignedGreaterThan => order.is_gt(),
        _ => order.is_ge(),
    }
}
