//! The values of a loop as expressions, through the meanings of their instructions.

use crate::analysis::{Bits, KnownBits};
use crate::mir::{Inst, Operand};
use crate::target::{Domain, Expr, Op, Operator, Reg};
use cranelift_codegen::FxHashMap;

/// How many operations deep to look for the range of a value.
const RANGE_DEPTH: u32 = 4;

#[derive(Clone, Copy)]
pub(crate) enum Term {
    Reg(Reg),
    Number(i32),
    /// A part of the meaning of the instruction that writes this register.
    Part(Reg, &'static Expr),
}

impl From<Operand> for Term {
    fn from(arm: Operand) -> Term {
        match arm {
            Operand::Reg(reg) => Term::Reg(reg),
            Operand::Number(number) => Term::Number(number),
        }
    }
}

/// A type of lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Lane {
    pub bits: u32,
    pub signed: bool,
}

impl Lane {
    pub const U8: Lane = Lane { bits: 8, signed: false };
    pub const S8: Lane = Lane { bits: 8, signed: true };
    pub const U16: Lane = Lane { bits: 16, signed: false };
    pub const S16: Lane = Lane { bits: 16, signed: true };
    pub const WORD: Lane = Lane { bits: 32, signed: true };
    pub const NARROW: [Lane; 4] = [Lane::U8, Lane::S8, Lane::U16, Lane::S16];

    /// Its least and greatest value. It is not an unsigned word.
    pub fn range(self) -> (i32, i32) {
        let least = if self.signed { -1 << (self.bits - 1) } else { 0 };
        (least, (u32::MAX >> (32 - self.bits)).wrapping_add_signed(least) as i32)
    }
}

pub(crate) struct Terms<'a> {
    pub known: &'a KnownBits,
    /// The instructions whose results change from one iteration to the next.
    pub writers: FxHashMap<Reg, Inst>,
    /// The width of the loop's narrowest access, and so of its narrowest lane.
    pub narrowest: u32,
}

impl Terms<'_> {
    pub fn bits(&self, term: Term) -> Bits {
        match term {
            Term::Reg(reg) => self.known.of(reg),
            Term::Number(number) => Bits::constant(number),
            Term::Part(reg, expr) => {
                let inst = &self.writers[&reg];
                expr.evaluate(&inst.imms, &mut |index| self.known.of(inst.uses()[index]))
            }
        }
    }

    pub fn number(&self, term: Term) -> Option<i32> {
        self.bits(term).value()
    }

    /// The least and the greatest value of `term`, from its bits and from `depth` levels of operands.
    fn range(&self, term: Term, depth: u32) -> (i64, i64) {
        let bits = self.bits(term);
        let by_bits = match bits.value() {
            Some(value) => return (value.into(), value.into()),
            None if bits.leading_zeros() > 0 => (bits.ones.into(), bits.possible().into()),
            None => (-1 << (32 - bits.signs), (1 << (32 - bits.signs)) - 1),
        };
        let Some((operator, a, b)) = self.open(term).filter(|_| depth > 0) else { return by_bits };
        let combine = match operator {
            Operator::Add => |a, b| a + b,
            Operator::Sub => |a, b| a - b,
            Operator::Mul => |a: i64, b: i64| a * b,
            _ => return by_bits,
        };
        let [a, b] = [a, b].map(|operand| self.range(operand, depth - 1));
        let mut corners =
            [(a.0, b.0), (a.0, b.1), (a.1, b.0), (a.1, b.1)].map(|(a, b)| combine(a, b));
        corners.sort_unstable();
        let wraps = corners.iter().any(|&corner| i32::try_from(corner).is_err());
        if wraps { by_bits } else { (corners[0].max(by_bits.0), corners[3].min(by_bits.1)) }
    }

    /// Whether lanes of this type can be had, and hold every value of `term`.
    pub fn fits(&self, term: Term, lane: Lane) -> bool {
        let ((least, most), (low, high)) = (self.range(term, RANGE_DEPTH), lane.range());
        lane.bits >= self.narrowest && i64::from(low) <= least && most <= high.into()
    }

    /// The unguarded instruction that makes `term` anew in each iteration, if it is `op`.
    pub fn made_by(&self, term: Term, op: Op) -> Option<&Inst> {
        let Term::Reg(reg) = term else { return None };
        self.writers.get(&reg).filter(|inst| inst.is(op))
    }

    /// The operation that makes `term`, and its operands.
    pub fn open(&self, term: Term) -> Option<(Operator, Term, Term)> {
        let (reg, expr) = match term {
            Term::Reg(reg) => (reg, self.writers.get(&reg)?.meaning()?),
            Term::Part(reg, expr) => (reg, expr),
            Term::Number(_) => return None,
        };
        let inst = &self.writers[&reg];
        let part = |expr: &'static Expr| match *expr {
            Expr::Use(index) => Term::Reg(inst.uses()[usize::from(index)]),
            Expr::Imm(index) => Term::Number(inst.imms[usize::from(index)]),
            Expr::Const(number) => Term::Number(number),
            _ => Term::Part(reg, expr),
        };
        match *expr {
            Expr::Apply(operator, left, right) => Some((operator, part(left), part(right))),
            _ => None,
        }
    }

    /// The operands of `term`, if `wanted` makes it.
    pub fn operands(&self, term: Term, wanted: Operator) -> Option<[Term; 2]> {
        self.open(term).filter(|opened| opened.0 == wanted).map(|(_, a, b)| [a, b])
    }

    /// For a term that is another held between constants: that one, and its least and greatest
    /// value then. A side with no limit has the extreme of a word.
    pub fn clamp(&self, term: Term) -> Option<(Term, i32, i32)> {
        let limit = |term: Term| {
            let (operator, a, b) = self.open(term)?;
            let (inner, k) =
                self.number(b).map(|k| (a, k)).or_else(|| Some((b, self.number(a)?)))?;
            match operator {
                Operator::Smax => Some((inner, k, i32::MAX)),
                Operator::Smin => Some((inner, i32::MIN, k)),
                Operator::Umin if k >= 0 && self.bits(inner).leading_zeros() > 0 => {
                    Some((inner, 0, k))
                }
                _ => None,
            }
        };
        let (inner, low, high) = limit(term)?;
        let both = limit(inner).map(|(inner, least, most)| (inner, low.max(least), high.min(most)));
        both.filter(|both| both.1 <= both.2).or(Some((inner, low, high)))
    }
}
