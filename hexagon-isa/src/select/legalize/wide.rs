//! `i128` arithmetic, on two `i64` halves and without branches.

use super::rewriter::{Op, Rewriter, Values};
use super::words::sign_bit;
use crate::target::Routine;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64, I128};
use cranelift_codegen::ir::{InstBuilder, Opcode, TrapCode, Value};

pub(super) fn expand(r: &mut Rewriter, op: &Op) -> Values {
    use Opcode::*;
    let results: &[Value] = match (op.opcode, &op.args[..]) {
        (Isplit, &[x]) => &r.halves(x),
        (Iadd | Isub, &[x, y]) => &[add_or_subtract(r, op.opcode, x, y)],
        (UaddOverflow | UaddOverflowCin, args) => &carry(r, UaddOverflowCin, args),
        (UsubOverflow | UsubOverflowBin, args) => &carry(r, UsubOverflowBin, args),
        (SaddOverflow | SaddOverflowCin, args) => &carry(r, SaddOverflowCin, args),
        (SsubOverflow | SsubOverflowBin, args) => &carry(r, SsubOverflowBin, args),
        (_, &[x]) => &[unary(r, op, x)],
        (_, args) => &[binary(r, op, args[0], args[1])],
    };
    Values::from_slice(results)
}

fn add_or_subtract(r: &mut Rewriter, opcode: Opcode, x: Value, y: Value) -> Value {
    let (x, y) = (r.halves(x), r.halves(y));
    let [low, high] = [0, 1].map(|half| r.binary(opcode, x[half], y[half]));
    let minuend = if opcode == Opcode::Iadd { low } else { x[0] };
    let carry = r.icmp(IntCC::UnsignedLessThan, minuend, y[0]);
    let carry = r.uextend(I64, carry);
    let high = r.binary(opcode, high, carry);
    r.iconcat(low, high)
}

/// A sum or difference and its flag. `upper` is the operation on the upper halves.
fn carry(r: &mut Rewriter, upper: Opcode, args: &[Value]) -> [Value; 2] {
    let (x, y) = (r.halves(args[0]), r.halves(args[1]));
    let adds = matches!(upper, Opcode::UaddOverflowCin | Opcode::SaddOverflowCin);
    let (low, carry) = match args.get(2) {
        Some(&carry) if adds => r.uadd_overflow_cin(x[0], y[0], carry),
        Some(&borrow) => r.usub_overflow_bin(x[0], y[0], borrow),
        None if adds => r.uadd_overflow(x[0], y[0]),
        None => r.usub_overflow(x[0], y[0]),
    };
    let (inst, dfg) = r.Ternary(upper, I64, x[1], y[1], carry);
    let [high, flag] = [0, 1].map(|index| dfg.inst_results(inst)[index]);
    [r.iconcat(low, high), flag]
}

/// `-x` if `sign` is all ones, and `x` if it is zero.
pub(super) fn negate_if(r: &mut Rewriter, sign: Value, x: Value) -> Value {
    let flipped = r.bxor(x, sign);
    r.isub(flipped, sign)
}

fn sign_of(r: &mut Rewriter, x: Value) -> Value {
    r.sshr_imm_u(x, 127)
}

fn unary(r: &mut Rewriter, op: &Op, x: Value) -> Value {
    use Opcode::*;
    match op.opcode {
        Uextend | Sextend => {
            let low = r.resize_with(op.opcode, I64, x);
            let high = if op.opcode == Sextend { r.sshr_imm_u(low, 63) } else { r.word(I64, 0) };
            r.iconcat(low, high)
        }
        Ireduce => {
            let low = r.halves(x)[0];
            r.resize(op.ty, low)
        }
        Bmask => {
            let any = r.any_bits(x);
            let mask = r.bmask(super::words::word_type(op.ty), any);
            r.assemble(op.ty, &[mask, mask])
        }
        Ineg => {
            let zero = r.constant(I128, 0);
            r.isub(zero, x)
        }
        Iabs => {
            let sign = sign_of(r, x);
            negate_if(r, sign, x)
        }
        Bitrev | Bswap => {
            let [high, low] = r.halves(x).map(|half| r.unary(op.opcode, I64, half));
            r.iconcat(low, high)
        }
        Cls => {
            let sign = sign_of(r, x);
            let magnitude = r.bxor(x, sign);
            let zeros = count(r, Clz, magnitude);
            let signs = r.iadd_imm_s(zeros, -1);
            r.uextend(I128, signs)
        }
        _ => {
            let count = count(r, op.opcode, x);
            r.uextend(I128, count)
        }
    }
}

/// `clz`, `ctz` or `popcnt`, as an `i32`.
fn count(r: &mut Rewriter, opcode: Opcode, x: Value) -> Value {
    let halves = r.halves(x);
    let counts = halves.map(|half| {
        let count = r.unary(opcode, I64, half);
        r.ireduce(I32, count)
    });
    let sum = r.iadd(counts[0], counts[1]);
    match opcode {
        Opcode::Clz => r.select(halves[1], counts[1], sum),
        Opcode::Ctz => r.select(halves[0], counts[0], sum),
        _ => sum,
    }
}

fn binary(r: &mut Rewriter, op: &Op, x: Value, y: Value) -> Value {
    use Opcode::*;
    let choose = |r: &mut Rewriter, cond| {
        let first = compare(r, cond, x, y);
        r.select(first, x, y)
    };
    match (op.opcode, op.data.cond_code()) {
        (_, Some(cond)) => compare(r, cond, x, y),
        (Iconcat, _) => r.assemble(I128, &[x, y]),
        (Smin, _) => choose(r, IntCC::SignedLessThan),
        (Smax, _) => choose(r, IntCC::SignedGreaterThan),
        (Umin, _) => choose(r, IntCC::UnsignedLessThan),
        (Umax, _) => choose(r, IntCC::UnsignedGreaterThan),
        (Imul, _) => multiply(r, x, y),
        (Umulhi | Smulhi, _) => multiply_high(r, op.opcode, x, y),
        (Udiv | Urem | Sdiv | Srem, _) => divide(r, op.opcode, x, y),
        _ => {
            let amount = r.resize(I32, y);
            if op.ty == I128 {
                shift(r, op.opcode, x, amount)
            } else {
                r.binary(op.opcode, x, amount)
            }
        }
    }
}

fn compare(r: &mut Rewriter, cond: IntCC, x: Value, y: Value) -> Value {
    let (x, y) = (r.halves(x), r.halves(y));
    let low = r.icmp(cond.unsigned(), x[0], y[0]);
    let high = r.icmp(cond, x[1], y[1]);
    match cond {
        IntCC::Equal => r.band(low, high),
        IntCC::NotEqual => r.bor(low, high),
        _ => {
            let tied = r.icmp(IntCC::Equal, x[1], y[1]);
            r.select(tied, low, high)
        }
    }
}

/// The whole product of two `i64`s. `high` is `umulhi` or `smulhi`.
fn widening_product(r: &mut Rewriter, high: Opcode, x: Value, y: Value) -> Value {
    let (low, high) = (r.imul(x, y), r.binary(high, x, y));
    r.iconcat(low, high)
}

fn multiply(r: &mut Rewriter, x: Value, y: Value) -> Value {
    let (x, y) = (r.halves(x), r.halves(y));
    let is_extended = |[low, high]: [Value; 2]| {
        r.operands(Opcode::Sshr, high).is_some_and(|[x, n]| x == low && r.known(n) == Some(63))
    };
    if is_extended(x) && is_extended(y) {
        return widening_product(r, Opcode::Smulhi, x[0], y[0]);
    }
    let (low, mut high) = (r.imul(x[0], y[0]), r.umulhi(x[0], y[0]));
    for (x, y) in [(x[0], y[1]), (x[1], y[0])] {
        let cross = r.imul(x, y);
        high = r.iadd(high, cross);
    }
    r.iconcat(low, high)
}

fn multiply_high(r: &mut Rewriter, opcode: Opcode, x: Value, y: Value) -> Value {
    let (a, b) = (r.halves(x), r.halves(y));
    // The product of two halves has room for two more halves to be added.
    let product_plus = |r: &mut Rewriter, x, y, addends: &[Value]| {
        let product = widening_product(r, Opcode::Umulhi, x, y);
        addends.iter().fold(product, |sum, &addend| {
            let addend = r.uextend(I128, addend);
            r.iadd(sum, addend)
        })
    };
    let lowest = r.umulhi(a[0], b[0]);
    let first = product_plus(r, a[1], b[0], &[lowest]);
    let first = r.halves(first);
    let second = product_plus(r, a[0], b[1], &[first[0]]);
    let second = r.halves(second);
    let mut high = product_plus(r, a[1], b[1], &[first[1], second[1]]);
    if opcode == Opcode::Smulhi {
        // Read as unsigned, a negative factor is too large by 2^128.
        for (factor, other) in [(x, y), (y, x)] {
            let sign = sign_of(r, factor);
            let excess = r.band(sign, other);
            high = r.isub(high, excess);
        }
    }
    high
}

fn divide(r: &mut Rewriter, opcode: Opcode, x: Value, y: Value) -> Value {
    use Opcode::*;
    r.trapz(y, TrapCode::INTEGER_DIVISION_BY_ZERO);
    let routine = if matches!(opcode, Udiv | Sdiv) { Routine::Udiv128 } else { Routine::Urem128 };
    if matches!(opcode, Udiv | Urem) {
        return r.call_routine(routine, I128, &[x, y]);
    }
    let mut sign = sign_of(r, x);
    if opcode == Sdiv {
        let min = r.constant(I128, sign_bit(I128));
        let (not_min, not_minus_one) = (r.bxor(x, min), r.bnot(y));
        let fits = r.bor(not_min, not_minus_one);
        r.trapz(fits, TrapCode::INTEGER_OVERFLOW);
        let other = sign_of(r, y);
        sign = r.bxor(sign, other);
    }
    let magnitudes = [r.iabs(x), r.iabs(y)];
    let result = r.call_routine(routine, I128, &magnitudes);
    negate_if(r, sign, result)
}

/// `main` shifted by `amount` modulo 64, with bits of `fill` shifted in.
fn funnel(r: &mut Rewriter, left: bool, main: Value, fill: Value, amount: Value) -> Value {
    let (forth, back) =
        if left { (Opcode::Ishl, Opcode::Ushr) } else { (Opcode::Ushr, Opcode::Ishl) };
    let main = r.binary(forth, main, amount);
    let fill = match r.known(amount) {
        Some(amount) if amount % 64 == 0 => return main,
        Some(_) => {
            let rest = r.ineg(amount);
            r.binary(back, fill, rest)
        }
        // In two steps, since a shift by 64 would be a shift by none.
        None => {
            let (one, rest) = (r.word(I32, 1), r.bnot(amount));
            let fill = r.binary(back, fill, one);
            r.binary(back, fill, rest)
        }
    };
    r.bor(main, fill)
}

fn shift(r: &mut Rewriter, opcode: Opcode, x: Value, amount: Value) -> Value {
    use Opcode::*;
    let left = matches!(opcode, Ishl | Rotl);
    // Bits move from the half `from` to the half `to`.
    let [low, high] = r.halves(x);
    let (from, to) = if left { (low, high) } else { (high, low) };
    let near_to = funnel(r, left, to, from, amount);
    let (near_from, far_from) = match opcode {
        Rotl | Rotr => (funnel(r, left, from, to, amount), near_to),
        Sshr => (r.sshr(from, amount), r.sshr_imm_u(from, 63)),
        _ => (r.binary(opcode, from, amount), r.word(I64, 0)),
    };
    let far = r.band_imm_u(amount, 64);
    let (from, to) = (r.select(far, far_from, near_from), r.select(far, near_from, near_to));
    if left { r.iconcat(from, to) } else { r.iconcat(to, from) }
}
