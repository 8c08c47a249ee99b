//! Divides a small number by a constant with a multiply.
//!
//! ```text
//! q = udiv32(zxth(n),#255)    =>    q = lsr(mpyi(zxth(n),##32897),#23)
//! ```
//!
//! Cranelift's e-graph does this for words and pairs, but not for the bytes and halves that pixels and
//! samples are divided in. The factor is the least that is exact over the dividend's range, so that
//! the product may fit narrow lanes. Linear.

use crate::analysis::{Cfg, Defs, KnownBits};
use crate::mir::{Function, Inst};
use crate::opt::division::Division;
use crate::target::{Op, Reg};
use alloc::vec::Vec;

/// The greatest dividend and divisor. Up to here, the high word of a product is always exact.
const LIMIT: u32 = u16::MAX as u32;

pub(crate) fn run(func: &mut Function) {
    let (defs, known) = (Defs::new(func), KnownBits::new(func, &Cfg::of(func)));
    let sizes = |division: Division| {
        let divisor = defs.constant(func, division.divisor)?;
        let (least, most) = known.of(division.dividend).range().into_inner();
        let (most, size) = (least.unsigned_abs().max(most.unsigned_abs()), divisor.unsigned_abs());
        let is_small = most <= LIMIT && (2..=LIMIT).contains(&size);
        (is_small && (division.signed || least >= 0 && divisor > 0))
            .then_some((division, most, size))
    };
    let mut found = Vec::new();
    for &block in &func.order {
        for (index, inst) in func.blocks[block].insts.iter().enumerate() {
            found.extend(Division::of(func, inst).and_then(sizes).map(|it| (block, index, it)));
        }
    }
    for in_block in found.chunk_by(|a, b| a.0 == b.0) {
        let (block, mut pending) = (in_block[0].0, in_block.iter().peekable());
        let mut insts = Vec::new();
        for (index, inst) in core::mem::take(&mut func.blocks[block].insts).into_iter().enumerate()
        {
            let Some(&(.., (division, most, size))) = pending.next_if(|it| it.1 == index) else {
                insts.push(inst);
                continue;
            };
            division.write(func, &mut insts, |func, out, dividend| {
                let quotient = quotient(func, out, dividend, most, size);
                if !division.wants_remainder {
                    return quotient;
                }
                let size = func.emit(out, Op::Set, &[], &[size as i32]);
                let taken = func.emit(out, Op::Mpyi, &[quotient, size], &[]);
                func.emit(out, Op::Sub, &[dividend, taken], &[])
            });
        }
        func.blocks[block].insts = insts;
    }
}

/// Appends the division of a number that is at most `most`.
fn quotient(
    func: &mut Function,
    out: &mut Vec<Inst>,
    dividend: Reg,
    most: u32,
    divisor: u32,
) -> Reg {
    let (most, divisor) = (u64::from(most), u64::from(divisor));
    let factor = |shift: u32| (1u64 << shift).div_ceil(divisor);
    let is_exact = |&shift: &u32| (factor(shift) * divisor - (1 << shift)) * most < 1 << shift;
    let shift =
        (1..u32::BITS).find(is_exact).filter(|&shift| (factor(shift) * most) >> u32::BITS == 0);
    let factor = func.emit(out, Op::Set, &[], &[factor(shift.unwrap_or(u32::BITS)) as i32]);
    let Some(shift) = shift else { return func.emit(out, Op::MpyuHigh, &[dividend, factor], &[]) };
    let product = func.emit(out, Op::Mpyi, &[dividend, factor], &[]);
    func.emit(out, Op::LsrImm, &[product], &[shift as i32])
}
