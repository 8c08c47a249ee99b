//! Makes nodes in their simplest form, and works out their ranges.

use super::graph::{ANY, Depends, Graph, Kind, Node, Range};
use crate::target::Operator::{self, *};

const NOT_NEGATIVE: Range = (0, i32::MAX);

impl Graph {
    /// Any operator but `Either`. `Zext` and `Sext` take a number.
    pub fn binary(&mut self, operator: Operator, mut a: Node, mut b: Node) -> Node {
        let steadiness = |node| (self.as_number(node).is_some(), self.is_uniform(node), node);
        let commutes = matches!(
            operator,
            Add | Mul | MulHigh | AddSat | And | Or | Xor | Smin | Smax | Umin | Umax | Eq
        );
        if commutes && steadiness(a) > steadiness(b) {
            (a, b) = (b, a);
        }
        let numbers = self.as_number(a).zip(self.as_number(b));
        if let Some(number) = numbers.and_then(|(a, b)| operator.apply(a, b)) {
            return self.number(number);
        }
        let simpler = self.as_number(b).and_then(|number| self.by_number(operator, a, number));
        simpler.or_else(|| self.by_operands(operator, a, b)).unwrap_or_else(|| {
            let range = self.range_of(operator, a, b);
            self.node(Kind::Binary(operator, a, b), range, Depends::default())
        })
    }

    /// The same, with a number as the second operand.
    pub fn with(&mut self, operator: Operator, a: Node, number: i32) -> Node {
        let b = self.number(number);
        self.binary(operator, a, b)
    }

    pub fn not(&mut self, condition: Node) -> Node {
        self.with(Xor, condition, 1)
    }

    fn by_number(&mut self, operator: Operator, a: Node, number: i32) -> Option<Node> {
        let is_low_mask = number.wrapping_add(1) & number == 0;
        Some(match (operator, number) {
            (Add | Or | Xor | Shr | Sar, 0) | (Mul, 1) | (And | Umin, -1) | (Zext | Sext, 32) => a,
            (Zext | Sext, 0) => self.number(0),
            (And, _) if is_low_mask && self.is_within(a, (0, number)) => a,
            (Sext, _) if self.is_within(a, signed_range(number as u32)) => a,
            (Sub, _) => self.with(Add, a, number.wrapping_neg()),
            (Shl, _) => self.with(Mul, a, 1 << number),
            (Zext, _) => self.with(And, a, (u32::MAX >> (32 - number)) as i32),
            (Eq, 0) if self[a].is_condition => self.not(a),
            (Eq | Or, 1) if self[a].is_condition => {
                [self.number(1), a][usize::from(operator == Eq)]
            }
            (Add | Mul | And | Xor, _) => {
                let (inner, first) = self.with_number(a, operator)?;
                self.with(operator, inner, operator.apply(first, number)?)
            }
            _ => return None,
        })
    }

    fn by_operands(&mut self, operator: Operator, a: Node, b: Node) -> Option<Node> {
        let are_natural = self.is_within(a, NOT_NEGATIVE) && self.is_within(b, NOT_NEGATIVE);
        let is_below = |a: Node, b: Node| self[a].range.1 <= self[b].range.0;
        Some(match operator {
            Ne | Le | Leu => {
                let opposite = match operator {
                    Ne => Eq,
                    Le => Gt,
                    _ => Gtu,
                };
                let opposite = self.binary(opposite, a, b);
                self.not(opposite)
            }
            Shr if are_natural => self.binary(Sar, a, b),
            Gtu if are_natural => self.binary(Gt, a, b),
            Umin if are_natural => self.binary(Smin, a, b),
            Umax if are_natural => self.binary(Smax, a, b),
            Smin | Smax if is_below(a, b) => [a, b][usize::from(operator == Smax)],
            Smin | Smax if is_below(b, a) => [b, a][usize::from(operator == Smax)],
            And | Or if a == b => a,
            And if self.negated(a) == Some(b) || self.negated(b) == Some(a) => self.number(0),
            Or if self[a].is_condition && self[b].is_condition => {
                let [a, b] = [a, b].map(|condition| self.not(condition));
                let neither = self.binary(And, a, b);
                self.not(neither)
            }
            // A constant rises to the top of its sum, where it may turn out to be a rounding.
            Add | Sub if self.as_number(a).is_none() && self.as_number(b).is_none() => {
                let [(x, j), (y, k)] =
                    [a, b].map(|it| self.with_number(it, Add).unwrap_or((it, 0)));
                (j != 0 || k != 0).then_some(())?;
                let sum = self.binary(operator, x, y);
                self.with(Add, sum, operator.apply(j, k)?)
            }
            _ => return None,
        })
    }

    pub fn abs(&mut self, a: Node) -> Node {
        let range = match self[a].range {
            (0.., _) => return a,
            (i32::MIN, _) => ANY,
            (least, most) => (0, most.max(-least)),
        };
        self.node(Kind::Abs(a), range, Depends::default())
    }

    /// How many bits of a word that is not uniform are set.
    pub fn ones(&mut self, a: Node) -> Node {
        let most = if self.is_within(a, (0, u16::MAX.into())) { 16 } else { 0x10_0010 };
        let halves = self.node(Kind::Ones(a), (0, most), Depends::default());
        let (low, high) = (self.with(And, halves, 31), self.with(Sar, halves, 16));
        self.binary(Add, low, high)
    }

    /// The high word of the unsigned product.
    pub fn unsigned_high(&mut self, a: Node, b: Node) -> Node {
        let signed = self.binary(MulHigh, a, b);
        [(a, b), (b, a)].into_iter().fold(signed, |high, (one, other)| {
            let sign = self.with(Sar, one, 31);
            let lost = self.binary(And, sign, other);
            self.binary(Add, high, lost)
        })
    }

    pub fn select(&mut self, condition: Node, a: Node, b: Node) -> Node {
        if let Some(opposite) = self.negated(condition) {
            return self.select(opposite, b, a);
        }
        match (self.as_number(condition), self.as_number(a), self.as_number(b)) {
            (Some(0), ..) => return b,
            (Some(_), ..) => return a,
            (_, Some(1), Some(0)) => return condition,
            (_, Some(0), Some(1)) => return self.not(condition),
            _ if a == b => return a,
            _ => {}
        }
        if let Some((x, y)) = self.operands(condition, Gt) {
            let is_distance = self.operands(a, Sub) == Some((x, y))
                && self.operands(b, Sub) == Some((y, x))
                && self[a].range.0 > i32::MIN;
            match (a, b) {
                _ if is_distance => return self.abs(a),
                arms if arms == (x, y) => return self.binary(Smax, x, y),
                arms if arms == (y, x) => return self.binary(Smin, x, y),
                _ => {}
            }
        }
        let is_flag =
            |arm: Node| self[arm].is_condition || matches!(self.as_number(arm), Some(0 | 1));
        if is_flag(a) && is_flag(b) {
            let opposite = self.not(condition);
            let (a, b) = (self.binary(And, condition, a), self.binary(And, opposite, b));
            return self.binary(Or, a, b);
        }
        let range = union(self[a].range, self[b].range);
        self.node(Kind::Select(condition, a, b), range, Depends::default())
    }

    fn range_of(&self, operator: Operator, a: Node, b: Node) -> Range {
        let (x, y) = (self[a].range, self[b].range);
        // For an operation that only rises, or only falls, with each operand.
        let corners = |apply: fn(i64, i64) -> i64| {
            let all = [(x.0, y.0), (x.0, y.1), (x.1, y.0), (x.1, y.1)];
            let mut all = all.map(|(x, y)| apply(x.into(), y.into()));
            all.sort_unstable();
            i32::try_from(all[0]).ok().zip(i32::try_from(all[3]).ok()).unwrap_or(ANY)
        };
        let natural_top = [x, y].into_iter().filter(|it| it.0 >= 0).map(|it| it.1).min();
        match (operator, natural_top) {
            (Add, _) => self.blend_range(a, b).unwrap_or_else(|| corners(|x, y| x + y)),
            (Sub, _) => corners(|x, y| x - y),
            (Mul, _) => corners(|x, y| x * y),
            (MulHigh, _) => corners(|x, y| (x * y) >> 32),
            (Shl, _) => corners(|x, y| x << y),
            (Sar, _) => corners(|x, y| x >> y),
            (Shr, _) if y.0 > 0 => (0, (u32::MAX >> y.0) as i32),
            (Smin, _) => corners(i64::min),
            (Smax, _) => corners(i64::max),
            (Sext, _) => signed_range(y.0 as u32),
            (And | Umin, Some(top)) => (0, top),
            (Umin | Umax, _) => union(x, y),
            (And | Or | Xor, _) => {
                let (least, most) = union(x, y);
                let spare = (most.max(0) | !least.min(-1)).leading_zeros();
                let (bottom, top) = signed_range(33 - spare);
                (if least < 0 { bottom } else { 0 }, top)
            }
            (Eq, _) if x.1 < y.0 || y.1 < x.0 => (0, 0),
            (Gt, _) => corners(|x, y| (x > y).into()),
            (Gtu, _) if x.1 < 0 && y.0 >= 0 => (1, 1),
            (Gtu, _) if y.1 < 0 && x.0 >= 0 => (0, 0),
            (Eq | Gtu, _) => (0, 1),
            _ => ANY,
        }
    }

    /// The range of `x * weight + y * (whole - weight)`, which is narrower than its terms suggest.
    fn blend_range(&self, a: Node, b: Node) -> Option<Range> {
        let factors = |node| self.operands(node, Mul).map(|(p, q)| [(p, q), (q, p)]);
        let (a, b) = (factors(a)?, factors(b)?);
        let whole_of = |rest: Node, weight: Node| {
            let whole = match self[rest].kind {
                Kind::Binary(Sub, whole, part) if part == weight => self.as_number(whole)?,
                Kind::Binary(Xor, part, ones) if part == weight => {
                    self.as_number(ones).filter(|&ones| ones.wrapping_add(1) & ones == 0)?
                }
                _ => return None,
            };
            self.is_within(weight, (0, whole)).then_some(whole)
        };
        a.into_iter().flat_map(|a| b.map(|b| (a, b))).find_map(|((x, first), (y, second))| {
            let whole = whole_of(first, second).or_else(|| whole_of(second, first))?;
            let (least, most) = union(self[x].range, self[y].range);
            least.checked_mul(whole).zip(most.checked_mul(whole))
        })
    }
}

fn signed_range(bits: u32) -> Range {
    (i32::MIN >> (32 - bits), i32::MAX >> (32 - bits))
}

pub(super) fn union(a: Range, b: Range) -> Range {
    (a.0.min(b.0), a.1.max(b.1))
}
