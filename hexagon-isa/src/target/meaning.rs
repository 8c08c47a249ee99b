//! What an instruction computes, as an expression that each analysis evaluates in its own way.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operator {
    Add,
    Sub,
    Mul,
    MulHigh,
    AddSat,
    SubSat,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Sar,
    Zext,
    Sext,
    Smin,
    Smax,
    Umin,
    Umax,
    Either,
    Eq,
    Ne,
    Gt,
    Le,
    Gtu,
    Leu,
}

impl Operator {
    /// The result on known operands, unless it is `either` of two that differ.
    pub fn apply(self, a: i32, b: i32) -> Option<i32> {
        let (ua, ub) = (a as u32, b as u32);
        Some(match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::MulHigh => ((i64::from(a) * i64::from(b)) >> 32) as i32,
            Self::AddSat => a.saturating_add(b),
            Self::SubSat => a.saturating_sub(b),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Shl => a.wrapping_shl(ub),
            Self::Shr => ua.wrapping_shr(ub) as i32,
            Self::Sar => a.wrapping_shr(ub),
            Self::Zext | Self::Sext if b == 0 => 0,
            Self::Zext => (ua << (32 - ub) >> (32 - ub)) as i32,
            Self::Sext => a << (32 - ub) >> (32 - ub),
            Self::Smin => a.min(b),
            Self::Smax => a.max(b),
            Self::Umin => ua.min(ub) as i32,
            Self::Umax => ua.max(ub) as i32,
            Self::Either => return (a == b).then_some(a),
            Self::Eq => (a == b).into(),
            Self::Ne => (a != b).into(),
            Self::Gt => (a > b).into(),
            Self::Le => (a <= b).into(),
            Self::Gtu => (ua > ub).into(),
            Self::Leu => (ua <= ub).into(),
        })
    }
}

#[derive(Debug)]
pub(crate) enum Expr {
    /// The read register with this index among the read registers.
    Use(u8),
    Imm(u8),
    Const(i32),
    Any,
    Apply(Operator, &'static Expr, &'static Expr),
}

/// What an analysis can know about a 32-bit value.
pub(crate) trait Domain: Sized {
    fn unknown() -> Self;
    fn constant(value: i32) -> Self;
    fn apply(operator: Operator, left: Self, right: Self) -> Self;
}

impl Domain for Option<i32> {
    fn unknown() -> Self {
        None
    }

    fn constant(value: i32) -> Self {
        Some(value)
    }

    fn apply(operator: Operator, left: Self, right: Self) -> Self {
        operator.apply(left?, right?)
    }
}

impl Expr {
    /// Evaluates the expression, asking `operand` about each read register by its index.
    pub fn evaluate<D: Domain>(&self, imms: &[i32], operand: &mut impl FnMut(usize) -> D) -> D {
        match *self {
            Expr::Use(index) => operand(index.into()),
            Expr::Imm(index) => D::constant(imms[usize::from(index)]),
            Expr::Const(value) => D::constant(value),
            Expr::Any => D::unknown(),
            Expr::Apply(operator, left, right) => {
                D::apply(operator, left.evaluate(imms, operand), right.evaluate(imms, operand))
            }
        }
    }
}
