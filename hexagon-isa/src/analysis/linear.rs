//! Values as sums of registers times constants, in wrapping 32-bit arithmetic.

use crate::inst::{AddressMode, Domain, Op, Operator, Reg};
use crate::mir::{Function, Inst, Link};
use alloc::vec::Vec;
use smallvec::{SmallVec, smallvec};

/// A longer sum counts as unknown.
const MAX_TERMS: usize = 6;

pub(crate) type Terms = SmallVec<[(Reg, i32); 4]>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Linear {
    /// Sorted by register, with no zero factor.
    pub terms: Terms,
    pub constant: i32,
}

impl Linear {
    pub fn number(constant: i32) -> Linear {
        Linear { terms: Terms::new(), constant }
    }

    pub fn reg(reg: Reg) -> Linear {
        Linear { terms: smallvec![(reg, 1)], constant: 0 }
    }

    pub fn as_number(&self) -> Option<i32> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// `self + other * factor`.
    pub fn plus(mut self, other: &Linear, factor: i32) -> Linear {
        self.constant = self.constant.wrapping_add(other.constant.wrapping_mul(factor));
        for &(reg, times) in &other.terms {
            let times = times.wrapping_mul(factor);
            match self.terms.binary_search_by_key(&reg, |term| term.0) {
                Ok(index) => self.terms[index].1 = self.terms[index].1.wrapping_add(times),
                Err(index) => self.terms.insert(index, (reg, times)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self
    }

    pub fn times(&self, factor: i32) -> Linear {
        Linear::number(0).plus(self, factor)
    }

    /// The first result of `inst`, if it is linear in the operands, which `operand` describes.
    pub fn of_result(
        inst: &Inst,
        mut operand: impl FnMut(Reg) -> Option<Linear>,
    ) -> Option<Linear> {
        inst.meaning()?.evaluate(&inst.imms, &mut |index| operand(inst.uses()[index]))
    }

    /// The address that `inst` accesses, leaving out the symbol that it links to, if any.
    pub fn of_address(inst: &Inst) -> Option<Linear> {
        let (uses, [first, second]) = (inst.uses(), inst.imms);
        Some(match inst.op.mode() {
            Some(AddressMode::Indexed) => {
                Linear::reg(uses[0]).plus(&Linear::reg(uses[1]), 1 << first)
            }
            Some(AddressMode::Scaled) => {
                Linear::number(second).plus(&Linear::reg(uses[0]), 1 << first)
            }
            Some(AddressMode::Absolute) => Linear::number(first),
            _ => {
                let (base, constant) = inst.linked(Link::None).base_and_offset()?;
                Linear { constant, ..Linear::reg(base) }
            }
        })
    }

    /// Replaces each register by what `operand` says of it.
    pub fn substitute(&self, mut operand: impl FnMut(Reg) -> Option<Linear>) -> Option<Linear> {
        let start = Linear::number(self.constant);
        self.terms
            .iter()
            .try_fold(start, |sum, &(reg, times)| Some(sum.plus(&operand(reg)?, times)))
    }

    /// Appends instructions that compute the value to `out`, and returns their result.
    pub fn build(&self, func: &mut Function, out: &mut Vec<Inst>) -> Reg {
        let mut emit = |op: Op, uses: &[Reg], imms: &[i32]| func.emit(out, op, uses, imms);
        let mut terms = self.terms.clone();
        terms.sort_by_key(|&(_, times)| (times != 1, times < 0));
        let mut constant = self.constant;
        let mut sum = None;
        for (reg, times) in terms {
            sum = Some(match (sum, times) {
                (None, 1) => reg,
                (None, -1) => emit(Op::SubFromImm, &[reg], &[core::mem::take(&mut constant)]),
                (None, _) => scaled(&mut emit, reg, times),
                (Some(sum), 1) => emit(Op::Add, &[sum, reg], &[]),
                (Some(sum), -1) => emit(Op::Sub, &[sum, reg], &[]),
                (Some(sum), _) => {
                    let (op, size) =
                        if times < 0 { (Op::Sub, times.wrapping_neg()) } else { (Op::Add, times) };
                    let product = scaled(&mut emit, reg, size);
                    emit(op, &[sum, product], &[])
                }
            });
        }
        match sum {
            Some(sum) if constant == 0 => sum,
            Some(sum) => emit(Op::AddImm, &[sum], &[constant]),
            None => emit(Op::Set, &[], &[constant]),
        }
    }

    /// The same, but never SP itself, which cannot be the argument of an edge.
    pub fn build_virtual(&self, func: &mut Function, out: &mut Vec<Inst>) -> Reg {
        let value = self.build(func, out);
        if value.is_virtual() { value } else { func.emit(out, Op::AddImm, &[value], &[0]) }
    }
}

fn scaled(emit: &mut impl FnMut(Op, &[Reg], &[i32]) -> Reg, reg: Reg, times: i32) -> Reg {
    match (times as u32).is_power_of_two() {
        true => emit(Op::AslImm, &[reg], &[times.trailing_zeros() as i32]),
        false => emit(Op::MpyiImm, &[reg], &[times]),
    }
}

impl Domain for Option<Linear> {
    fn unknown() -> Self {
        None
    }

    fn constant(value: i32) -> Self {
        Some(Linear::number(value))
    }

    fn apply(operator: Operator, left: Self, right: Self) -> Self {
        let (left, right) = (left?, right?);
        let result = match (operator, left.as_number(), right.as_number()) {
            (_, Some(a), Some(b)) => Linear::number(operator.apply(a, b)?),
            (Operator::Add, ..) => left.plus(&right, 1),
            (Operator::Sub, ..) => left.plus(&right, -1),
            (Operator::Mul, _, Some(factor)) => left.times(factor),
            (Operator::Mul, Some(factor), _) => right.times(factor),
            (Operator::Shl, _, Some(shift)) => left.times(1 << shift),
            _ => return None,
        };
        (result.terms.len() <= MAX_TERMS).then_some(result)
    }
}
