//! The low word of a 64-bit product shifted right, in one multiply.
//!
//! ```text
//! (a * b) >> 16, where b is a half    =>    mpy(a,aslh(b))
//! ```
//!
//! The hardware keeps bits 32 or 31 and up, so a narrow factor is moved up to suit.

use super::Dsp;
use crate::mir::Operand;
use crate::target::{Op, Reg};

/// A shift right, which may first add half of what it divides by.
#[derive(Clone, Copy)]
pub(super) struct Shift {
    pub count: i32,
    pub rounds: bool,
}

/// `a * b`, shifted by 1 to 32 places, if `b` is narrow enough.
pub(super) fn shifted_product(dsp: &mut Dsp, a: Reg, b: Operand, shift: Shift) -> Option<Reg> {
    // Saturation changes only the product of the two least numbers.
    if let Operand::Reg(b) = b
        && (dsp.fits(Operand::Reg(a), 31) || dsp.known.of(b).leading_zeros() > 0)
        && let Some(product) = saturated_q15(dsp, a, b, shift)
    {
        return Some(product);
    }
    let Shift { count, rounds } = shift;
    let (op, left) = match rounds {
        true if dsp.fits(b, count) => (Op::MpyHighRound, 32 - count),
        false if dsp.fits(b, count) => (Op::MpyHigh, 32 - count),
        false if dsp.fits(b, count + 1) => (Op::MpyHighX2, 31 - count),
        _ => return None,
    };
    let b = shifted_left(dsp, b, left);
    Some(dsp.emit(op, &[a, b], &[]))
}

/// `a * b`, shifted and saturated, if `b` is a half and the shift is by 15.
pub(super) fn saturated_q15(dsp: &mut Dsp, a: Reg, b: Reg, shift: Shift) -> Option<Reg> {
    let half = dsp.half(b, true).filter(|_| shift.count == 15)?;
    let rows = match shift.rounds {
        true => [Op::MpyWlX2RoundSat, Op::MpyWhX2RoundSat],
        false => [Op::MpyWlX2Sat, Op::MpyWhX2Sat],
    };
    Some(dsp.emit(rows[usize::from(half.is_high)], &[a, half.word], &[]))
}

fn shifted_left(dsp: &mut Dsp, value: Operand, count: i32) -> Reg {
    let reg = match value {
        Operand::Number(number) => return dsp.emit(Op::Set, &[], &[number << count]),
        Operand::Reg(reg) if count == 0 => return reg,
        Operand::Reg(reg) => reg,
    };
    let field = dsp.field(reg);
    match field.offset {
        _ if field.width + count < 32 => dsp.emit(Op::AslImm, &[reg], &[count]),
        0 => dsp.emit(Op::AslImm, &[field.source], &[count]),
        offset if offset == count => dsp.emit(Op::AndImm, &[field.source], &[-1 << count]),
        _ => dsp.emit(Op::AslImm, &[reg], &[count]),
    }
}
