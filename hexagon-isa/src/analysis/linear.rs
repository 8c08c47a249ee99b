//! Values as sums of registers and addresses times constants, in wrapping 32-bit arithmetic.

use crate::mir::{Inst, Link, Symbol};
use crate::target::{AddressMode, Domain, Operator, Reg};
use smallvec::{SmallVec, smallvec};

/// A longer sum counts as unknown.
const MAX_TERMS: usize = 6;

/// A value that a sum takes as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Atom {
    Reg(Reg),
    /// The fixed address of a symbol.
    Symbol(Symbol),
}

impl Atom {
    pub fn reg(self) -> Option<Reg> {
        match self {
            Atom::Reg(reg) => Some(reg),
            Atom::Symbol(_) => None,
        }
    }
}

pub(crate) type Terms = SmallVec<[(Atom, i32); 3]>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Linear {
    /// Sorted by atom, with no zero factor.
    pub terms: Terms,
    pub constant: i32,
}

impl Linear {
    pub fn number(constant: i32) -> Linear {
        Linear { terms: Terms::new(), constant }
    }

    pub fn reg(reg: Reg) -> Linear {
        Linear::atom(Atom::Reg(reg))
    }

    pub fn atom(atom: Atom) -> Linear {
        Linear { terms: smallvec![(atom, 1)], constant: 0 }
    }

    /// The register that it is, if it is just that.
    pub fn as_reg(&self) -> Option<Reg> {
        match self.terms[..] {
            [(Atom::Reg(reg), 1)] if self.constant == 0 => Some(reg),
            _ => None,
        }
    }

    /// The registers among its terms.
    pub fn regs(&self) -> impl Iterator<Item = Reg> + '_ {
        self.terms.iter().filter_map(|term| term.0.reg())
    }

    pub fn as_number(&self) -> Option<i32> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// `self + other * factor`.
    pub fn plus(mut self, other: &Linear, factor: i32) -> Linear {
        self.constant = self.constant.wrapping_add(other.constant.wrapping_mul(factor));
        for &(atom, times) in &other.terms {
            let times = times.wrapping_mul(factor);
            match self.terms.binary_search_by_key(&atom, |term| term.0) {
                Ok(index) => self.terms[index].1 = self.terms[index].1.wrapping_add(times),
                Err(index) => self.terms.insert(index, (atom, times)),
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
        self.terms.iter().try_fold(start, |sum, &(atom, times)| {
            let value = atom.reg().map_or(Some(Linear::atom(atom)), &mut operand)?;
            Some(sum.plus(&value, times))
        })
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
