//! Expressions over bit vectors of up to 128 bits. They fold as they are built, so that one made
//! of constants is a constant. A truth is one bit.

use std::ops;
use std::rc::Rc;

/// An operation on two values of one width, as SMT-LIB defines it: a shift does not wrap its count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Udiv,
    Urem,
    Sdiv,
    Srem,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Sar,
    Eq,
    Gt,
    Gtu,
}

/// How a value is made.
#[derive(Debug, PartialEq, Eq)]
pub enum Form {
    /// A number, without a sign.
    Constant(u128),
    /// Any value. Two of one name are the same.
    Variable(String),
    /// The result of an operation.
    Binary(Binary, Bits, Bits),
    /// The second if the first holds, or else the third.
    If(Bits, Bits, Bits),
    /// The bits from this one up.
    Slice(Bits, u32),
    /// The first above the second.
    Concat(Bits, Bits),
    /// A narrower value, with copies of its sign above it.
    SignExtend(Bits),
}

/// A value with a width.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bits {
    width: u32,
    form: Rc<Form>,
}

impl Bits {
    fn new(width: u32, form: Form) -> Bits {
        assert!((1..=128).contains(&width), "no value has {width} bits");
        Bits { width, form: Rc::new(form) }
    }

    /// The low bits of `value`.
    pub fn constant(width: u32, value: i128) -> Bits {
        Bits::new(width, Form::Constant(value as u128 & u128::MAX >> (128 - width)))
    }

    /// A known truth.
    pub fn truth(value: bool) -> Bits {
        Bits::constant(1, value.into())
    }

    /// Any value of this width.
    pub fn variable(width: u32, name: impl Into<String>) -> Bits {
        Bits::new(width, Form::Variable(name.into()))
    }

    /// How many bits it has.
    pub fn width(&self) -> u32 {
        self.width
    }

    /// How it is made. Values that share a part have it at one address.
    pub fn form(&self) -> &Form {
        &self.form
    }

    /// Its value without a sign, if it is a constant.
    pub fn unsigned(&self) -> Option<u128> {
        if let Form::Constant(value) = *self.form { Some(value) } else { None }
    }

    /// Its value with a sign, if it is a constant.
    pub fn signed(&self) -> Option<i128> {
        let spare = 128 - self.width;
        self.unsigned().map(|value| (value << spare) as i128 >> spare)
    }

    /// A constant of the same width.
    pub fn like(&self, value: i128) -> Bits {
        Bits::constant(self.width, value)
    }

    /// The result of `op` on this and `other`.
    pub fn apply(&self, op: Binary, other: &Bits) -> Bits {
        assert_eq!(self.width, other.width, "the operands of {op:?} differ in width");
        let width =
            if matches!(op, Binary::Eq | Binary::Gt | Binary::Gtu) { 1 } else { self.width };
        let folded = self.fold(op, other).map(|value| Bits::constant(width, value));
        (folded.or_else(|| self.simplify(op, other)))
            .unwrap_or_else(|| Bits::new(width, Form::Binary(op, self.clone(), other.clone())))
    }

    fn fold(&self, op: Binary, other: &Bits) -> Option<i128> {
        let (a, b) = (self.signed()?, other.signed()?);
        let (ua, ub) = (self.unsigned()?, other.unsigned()?);
        let count = ub.min(128) as u32;
        Some(match op {
            Binary::Add => a.wrapping_add(b),
            Binary::Sub => a.wrapping_sub(b),
            Binary::Mul => a.wrapping_mul(b),
            Binary::Udiv => ua.checked_div(ub).map_or(-1, |quotient| quotient as i128),
            Binary::Urem => ua.checked_rem(ub).unwrap_or(ua) as i128,
            Binary::Sdiv if b == 0 => [-1, 1][usize::from(a < 0)],
            Binary::Sdiv => a.wrapping_div(b),
            Binary::Srem if b == 0 => a,
            Binary::Srem => a.wrapping_rem(b),
            Binary::And => a & b,
            Binary::Or => a | b,
            Binary::Xor => a ^ b,
            Binary::Shl => a.unbounded_shl(count),
            Binary::Shr => ua.unbounded_shr(count) as i128,
            Binary::Sar => a.unbounded_shr(count),
            Binary::Eq => (a == b).into(),
            Binary::Gt => (a > b).into(),
            Binary::Gtu => (ua > ub).into(),
        })
    }

    /// Shifts by constants and low masks become slices, so that a part of a value has one form.
    fn simplify(&self, op: Binary, other: &Bits) -> Option<Bits> {
        use Binary::*;
        let (width, number) = (self.width, other.unsigned()?);
        let count = u32::try_from(number).ok().filter(|&count| count < width);
        Some(match op {
            Add | Sub | Or | Xor | Shl | Shr | Sar if number == 0 => self.clone(),
            Mul | And if number == 0 => other.clone(),
            And if (number.wrapping_add(1)).is_power_of_two() => {
                self.low(number.count_ones()).zero_extend(width)
            }
            Shl => self.low(width - count?).above(&Bits::constant(count?, 0)),
            Shr => self.slice(count?, width - count?).zero_extend(width),
            Sar => self.slice(count?, width - count?).sign_extend(width),
            _ => return None,
        })
    }

    /// Whether it equals `other`.
    pub fn equals(&self, other: &Bits) -> Bits {
        self.apply(Binary::Eq, other)
    }

    /// Whether it equals the low bits of `value`.
    pub fn is(&self, value: i128) -> Bits {
        self.equals(&self.like(value))
    }

    /// Whether it lies in `range`, read with a sign.
    pub fn within(&self, range: ops::RangeInclusive<i64>) -> Bits {
        let [least, greatest] = [range.start(), range.end()].map(|&end| self.like(end.into()));
        !&(&least.apply(Binary::Gt, self) | &self.apply(Binary::Gt, &greatest))
    }

    /// `yes` if this truth holds, or else `no`.
    pub fn choose(&self, yes: &Bits, no: &Bits) -> Bits {
        assert_eq!((self.width, yes.width), (1, no.width), "the widths of a choice");
        match self.unsigned() {
            Some(0) => no.clone(),
            Some(_) => yes.clone(),
            None => Bits::new(yes.width, Form::If(self.clone(), yes.clone(), no.clone())),
        }
    }

    /// `width` of its bits, from bit `start` up.
    pub fn slice(&self, start: u32, width: u32) -> Bits {
        assert!(start + width <= self.width, "a slice reaches past its value");
        match &*self.form {
            _ if width == self.width => self.clone(),
            Form::Constant(value) => Bits::constant(width, (value >> start) as i128),
            Form::Slice(whole, offset) => whole.slice(offset + start, width),
            Form::Concat(_, low) | Form::SignExtend(low) if start + width <= low.width => {
                low.slice(start, width)
            }
            Form::Concat(high, low) if start >= low.width => high.slice(start - low.width, width),
            Form::Concat(high, low) => {
                let below = low.width - start;
                high.low(width - below).above(&low.slice(start, below))
            }
            _ => Bits::new(width, Form::Slice(self.clone(), start)),
        }
    }

    /// Its lowest bits.
    pub fn low(&self, width: u32) -> Bits {
        self.slice(0, width)
    }

    /// One of its bits, as a truth.
    pub fn bit(&self, index: u32) -> Bits {
        self.slice(index, 1)
    }

    /// This, with `low` below it.
    pub fn above(&self, low: &Bits) -> Bits {
        let width = self.width + low.width;
        match (&*self.form, &*low.form) {
            (Form::Constant(top), Form::Constant(rest)) => {
                Bits::constant(width, (top << low.width | rest) as i128)
            }
            (Form::Slice(whole, top), Form::Slice(same, start))
                if whole == same && *top == start + low.width =>
            {
                whole.slice(*start, width)
            }
            _ => Bits::new(width, Form::Concat(self.clone(), low.clone())),
        }
    }

    /// The parts side by side, the first lowest.
    pub fn from_parts(parts: impl IntoIterator<Item = Bits>) -> Bits {
        parts.into_iter().reduce(|low, part| part.above(&low)).expect("a value has a part")
    }

    /// It at a greater width, read without a sign.
    pub fn zero_extend(&self, width: u32) -> Bits {
        match width - self.width {
            0 => self.clone(),
            more => Bits::constant(more, 0).above(self),
        }
    }

    /// It at a greater width, read with a sign.
    pub fn sign_extend(&self, width: u32) -> Bits {
        match (&*self.form, self.signed()) {
            _ if width == self.width => self.clone(),
            (_, Some(value)) => Bits::constant(width, value),
            (Form::SignExtend(narrow), _) => narrow.sign_extend(width),
            _ => Bits::new(width, Form::SignExtend(self.clone())),
        }
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl ops::$trait for &Bits {
            type Output = Bits;

            fn $method(self, other: &Bits) -> Bits {
                self.apply(Binary::$op, other)
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);

impl ops::Not for &Bits {
    type Output = Bits;

    fn not(self) -> Bits {
        self ^ &self.like(-1)
    }
}
