//! Instructions that read a bit field of a word, as the passes on extensions and fields see them.

use crate::analysis::Bits;
use crate::mir::Inst;
use crate::target::{Expr, Op, Operator, Reg};

/// `width` bits of `source` from bit `offset`, extended to a word.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Field {
    pub source: Reg,
    pub offset: i32,
    pub width: i32,
    pub signed: bool,
}

/// The length of `mask`, if it is a run of ones from bit 0.
pub(crate) fn low_run(mask: i32) -> Option<i32> {
    (mask != 0 && mask & mask.wrapping_add(1) == 0).then(|| mask.count_ones() as i32)
}

impl Field {
    /// For a field at offset 0: whether a source with these `bits` is its own extension.
    pub fn is_idle(&self, bits: Bits) -> bool {
        let unused = 32 - self.width as u32;
        if self.signed { bits.signs > unused } else { bits.leading_zeros() >= unused }
    }

    pub fn read_by(inst: &Inst) -> Option<Field> {
        let [source] = *inst.uses() else { return None };
        Field::of(
            inst.meaning().filter(|_| inst.kind().is_pure() && source.is_virtual())?,
            inst,
            source,
        )
    }

    fn of(expr: &Expr, inst: &Inst, source: Reg) -> Option<Field> {
        let Expr::Apply(operator, inner, number) = *expr else {
            return matches!(expr, Expr::Use(_)).then_some(Field {
                source,
                offset: 0,
                width: 32,
                signed: false,
            });
        };
        let number: i32 = number.evaluate(&inst.imms, &mut |_| None)?;
        let (offset, width) = match operator {
            Operator::Shr | Operator::Sar => (number, 32 - number),
            Operator::Zext | Operator::Sext => (0, number),
            Operator::And => (0, low_run(number)?),
            _ => return None,
        };
        let signed = matches!(operator, Operator::Sar | Operator::Sext);
        Field { source, offset, width, signed }.of_field(Field::of(inner, inst, source)?)
    }

    /// This field of a word that is itself `inner`, as one field.
    pub fn of_field(self, inner: Field) -> Option<Field> {
        let left = inner.width - self.offset;
        let field = Field { source: inner.source, offset: inner.offset + self.offset, ..self };
        match (self.width <= left, inner.signed) {
            (true, _) => Some(field),
            (false, false) => Some(Field { width: left, signed: false, ..field }),
            (false, true) => self.signed.then_some(Field { width: left, ..field }),
        }
        .filter(|field| field.width > 0)
    }

    /// The cheapest instruction that puts the field in `result`.
    pub fn inst(self, result: Reg) -> Inst {
        let (op, imms) = match (self.offset, self.width, self.signed) {
            (0, 32, _) => (Op::Copy, [0, 0]),
            (0, 8, true) => (Op::Sxtb, [0, 0]),
            (0, 16, true) => (Op::Sxth, [0, 0]),
            (0, 16, false) => (Op::Zxth, [0, 0]),
            (0, width @ ..=9, false) => (Op::AndImm, [(1 << width) - 1, 0]),
            (offset, width, signed) if offset + width == 32 => {
                (if signed { Op::AsrImm } else { Op::LsrImm }, [offset, 0])
            }
            (offset, width, signed) => {
                (if signed { Op::Extract } else { Op::Extractu }, [width, offset])
            }
        };
        Inst::new(op, &[result, self.source], &imms)
    }

    /// This field of a word that `inner` makes by shifting left.
    pub fn of_shift(self, inner: &Inst) -> Option<Field> {
        let offset = self.offset.checked_sub(inner.imms[0])?;
        (inner.is(Op::AslImm) && offset >= 0).then(|| Field {
            source: inner.uses()[0],
            offset,
            ..self
        })
    }
}
