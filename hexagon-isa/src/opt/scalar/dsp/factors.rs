//! The operands of a multiply, seen through their extensions and shifts.

use super::Dsp;
use crate::mir::{Inst, Operand};
use crate::opt::scalar::field::Field;
use crate::target::{Op, Reg};

/// One row for each choice of halves: both low, the first high, and both high.
pub(super) type ByHalves = [Op; 3];

pub(super) const MPY: ByHalves = [Op::MpyLl, Op::MpyHl, Op::MpyHh];
pub(super) const MPY_X2: ByHalves = [Op::MpyLlX2, Op::MpyHlX2, Op::MpyHhX2];
pub(super) const MPY_X2_SAT: ByHalves = [Op::MpyLlX2Sat, Op::MpyHlX2Sat, Op::MpyHhX2Sat];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Half {
    pub is_high: bool,
    pub word: Reg,
}

/// The product of two halves, perhaps doubled.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Product {
    /// In falling order, so that equal products compare equal.
    pub halves: [Half; 2],
    pub doubled: bool,
}

impl Product {
    pub fn new(a: Half, b: Half, doubled: bool) -> Product {
        Product { halves: [a.max(b), a.min(b)], doubled }
    }

    pub fn doubled(self) -> Option<Product> {
        (!self.doubled).then_some(Product { doubled: true, ..self })
    }

    pub fn row(self, rows: ByHalves) -> Op {
        rows[self.halves.iter().filter(|half| half.is_high).count()]
    }

    pub fn words(self) -> [Reg; 2] {
        self.halves.map(|half| half.word)
    }

    pub fn emit(self, dsp: &mut Dsp, rows: ByHalves) -> Reg {
        dsp.emit(self.row(rows), &self.words(), &[])
    }
}

impl Dsp<'_, '_> {
    /// `reg` as a field of another word, or as the whole of itself.
    pub(super) fn field(&self, reg: Reg) -> Field {
        let inst = self.def(reg).filter(|inst| !matches!(inst.op, Op::AssumeSext | Op::AssumeZext));
        let whole = Field { source: reg, offset: 0, width: 32, signed: false };
        inst.as_ref().and_then(Field::read_by).unwrap_or(whole)
    }

    /// `reg` as a field, shifted left. Optimisers move the doubling of a product into a factor, and
    /// then merge it with that factor's extension.
    pub(super) fn scaled(&self, reg: Reg) -> (Field, i32) {
        let found = self.def(reg).and_then(|outer| {
            let (&source, k) = (outer.uses().first()?, outer.imms[0]);
            let field = |inner: Inst, offset, width| {
                (width > 0).then(|| Field { source: inner.uses()[0], offset, width, signed: true })
            };
            match outer.op {
                Op::AslImm => Some((self.field(source), k)),
                Op::AsrImm => {
                    let left = self.made_by(source, Op::AslImm).filter(|left| left.imms[0] > k)?;
                    Some((field(left, 0, 32 - left.imms[0])?, left.imms[0] - k))
                }
                Op::AndImm if k.leading_ones() + k.trailing_zeros() == 32 => {
                    let (right, shift) = (self.made_by(source, Op::AsrImm)?, k.trailing_zeros());
                    let offset = right.imms[0] + shift as i32;
                    Some((field(right, offset, 32 - offset)?, shift as i32))
                }
                _ => None,
            }
        });
        found.unwrap_or_else(|| (self.field(reg), 0))
    }

    /// The half that `field` is, when extended in this way.
    fn half_of(&self, field: Field, signed: bool) -> Option<Half> {
        let is_half = match field.width {
            32 if signed => self.fits(Operand::Reg(field.source), 16),
            32 => self.known.of(field.source).leading_zeros() >= 16,
            width => width == 16 && field.offset % 16 == 0 && field.signed == signed,
        };
        is_half.then_some(Half { is_high: field.offset == 16, word: field.source })
    }

    /// The half that `reg` is. An extension in another block stays, since it may be hoisted.
    pub(super) fn half(&self, reg: Reg, signed: bool) -> Option<Half> {
        let before = self.half_of(self.field(reg), signed).filter(|_| self.rewriter.is_local(reg));
        before.or_else(|| self.half_of(Field { source: reg, offset: 0, width: 32, signed }, signed))
    }

    /// The product of two words, if they are signed halves, or one is twice such a half.
    pub(super) fn product_of(&self, a: Reg, b: Reg) -> Option<Product> {
        let twice = |reg| {
            let (field, shift) = self.scaled(reg);
            self.half_of(field, true).filter(|_| shift == 1)
        };
        Some(match [a, b].map(|reg| self.half(reg, true)) {
            [Some(a), Some(b)] => Product::new(a, b, false),
            [Some(a), None] => Product::new(a, twice(b)?, true),
            [None, b] => Product::new(twice(a)?, b?, true),
        })
    }

    /// The product of signed halves whose low word `inst` makes.
    pub(super) fn product(&self, inst: &Inst) -> Option<Product> {
        if inst.op == Op::AslImm && inst.imms[0] == 1 {
            return self.multiplied(&self.def(inst.uses()[0])?)?.doubled();
        }
        self.multiplied(inst)
    }

    /// The same, for the instruction that multiplies.
    fn multiplied(&self, inst: &Inst) -> Option<Product> {
        let &[a, b] = inst.uses() else { return None };
        if inst.op == Op::Mpyi {
            return self.product_of(a, b);
        }
        let index = MPY.iter().chain(&MPY_X2).position(|&op| op == inst.op)?;
        let half = |word, least| Half { is_high: index % 3 >= least, word };
        Some(Product::new(half(a, 1), half(b, 2), index >= 3))
    }

    /// The product that `reg` holds exactly. Doubling would overflow for -32768 squared.
    pub(super) fn exact_product(&self, reg: Reg) -> Option<Product> {
        self.product(&self.def(reg)?).filter(|product| !product.doubled)
    }
}
