//! Sums of products. Terms of half the width are widened, multiplied and added in one instruction.

use super::{Writer, by_width};
use crate::opt::vectorize::hvx::graph::{Kind, Node};
use crate::opt::vectorize::hvx::sums::Sum;
use crate::opt::vectorize::plan::Lane;
use crate::target::Operator::{Mul, MulHigh};
use crate::target::{Op, Reg};
use alloc::vec::Vec;

/// Operations that widen: the lanes of the operands, and the rows that make a pair and add to one.
type Widening = ([Lane; 2], [Op; 2]);

const BY_WORD: [Widening; 4] = [
    ([Lane::U8, Lane::U8], [Op::HvxMpyWideUbByUb, Op::HvxAddMpyWideUbByUb]),
    ([Lane::U8, Lane::S8], [Op::HvxMpyWideUbByB, Op::HvxAddMpyWideUbByB]),
    ([Lane::S16, Lane::S16], [Op::HvxMpyWideHByH, Op::HvxAddMpyWideHByH]),
    ([Lane::U16, Lane::U16], [Op::HvxMpyWideUhByUh, Op::HvxAddMpyWideUhByUh]),
];
const BY_VECTOR: [Widening; 6] = [
    ([Lane::U8, Lane::U8], [Op::HvxMpyWideUb, Op::HvxAddMpyWideUb]),
    ([Lane::S8, Lane::S8], [Op::HvxMpyWideB, Op::HvxAddMpyWideB]),
    ([Lane::U8, Lane::S8], [Op::HvxMpyWideUbB, Op::HvxAddMpyWideUbB]),
    ([Lane::S16, Lane::S16], [Op::HvxMpyWideH, Op::HvxAddMpyWideH]),
    ([Lane::U16, Lane::U16], [Op::HvxMpyWideUh, Op::HvxAddMpyWideUh]),
    ([Lane::S16, Lane::U16], [Op::HvxMpyWideHUh, Op::HvxAddMpyWideHUh]),
];
/// The same for sums, with the row for a difference.
const SUMS: [(Widening, Op); 3] = [
    (([Lane::U8; 2], [Op::HvxSumWideUb, Op::HvxAddSumWideUb]), Op::HvxSubWideUb),
    (([Lane::S16; 2], [Op::HvxSumWideH, Op::HvxAddSumWideH]), Op::HvxSubWideH),
    (([Lane::U16; 2], [Op::HvxSumWideUh, Op::HvxAddSumWideUh]), Op::HvxSubWideUh),
];

/// One part of a sum, so far. Each field has what is added, and then what is taken away.
struct Total {
    bits: u32,
    part: usize,
    pairs: [Option<Reg>; 2],
    vectors: [Vec<Reg>; 2],
    /// Terms with no factor.
    plain: [Vec<Node>; 2],
}

impl Writer<'_> {
    /// Whether a sum of this width should take `node` apart.
    fn opens(&self, node: Node, bits: u32) -> bool {
        self.graph[node].uses <= 1
            && !self.graph.is_uniform(node)
            && self.lane(&[node]).bits >= bits
    }

    pub(super) fn sum(&mut self, node: Node, bits: u32, part: usize) -> Option<Reg> {
        let opens = |term: Node| term == node || self.opens(term, bits);
        let Sum { terms, constant } = self.graph.flatten(node, opens);
        let factors = |term: Node, times: i32| {
            self.graph.operands(term, Mul).filter(|_| opens(term) && times.unsigned_abs() == 1)
        };
        let terms: Vec<_> =
            terms.into_iter().map(|(term, times)| (term, times, factors(term, times))).collect();
        let is_product = |&(term, times, factors): &(Node, i32, Option<_>)| {
            factors.is_some() || times.unsigned_abs() != 1 && !self.graph.is_uniform(term)
        };
        if bits == 8 && terms.iter().any(is_product) {
            return None;
        }
        let mut total = Total {
            bits,
            part,
            pairs: [None; 2],
            vectors: Default::default(),
            plain: Default::default(),
        };
        let mut uniform = self.graph.number(constant);
        for (term, times, factors) in terms {
            let side = usize::from(times < 0);
            match factors {
                _ if self.graph.is_uniform(term) => uniform = self.graph.plus(uniform, term, times),
                Some((a, b)) => self.add_product(&mut total, side, [a, b]),
                None if times == 1
                    && total.pairs[0].is_none()
                    && let Some(pair) = self.carried_pair(term, bits, part) =>
                {
                    total.pairs[0] = Some(pair);
                }
                None if times.unsigned_abs() == 1 => total.plain[side].push(term),
                None => {
                    let factor = self.graph.number(times.wrapping_abs());
                    self.add_product(&mut total, side, [term, factor]);
                }
            }
        }
        self.add_plain_terms(&mut total);
        let pairs = total.pairs.map(|pair| pair.map(|pair| self.half_of(pair, bits, part)));
        let [mut added, mut taken] = total.vectors;
        added.extend(pairs[0]);
        taken.extend(pairs[1]);
        if added.is_empty() || self.graph.as_number(uniform) != Some(0) {
            added.insert(0, self.low(uniform, bits, part));
        }
        let add = by_width(bits, [Op::HvxAddB, Op::HvxAddH, Op::HvxAddW]);
        let subtract = by_width(bits, [Op::HvxSubB, Op::HvxSubH, Op::HvxSubW]);
        let sum = added.into_iter().reduce(|a, b| self.emit(add, &[a, b]))?;
        Some(taken.into_iter().fold(sum, |a, b| self.emit(subtract, &[a, b])))
    }

    /// The pair in which an inner loop keeps this part of `node`, if it does.
    fn carried_pair(&mut self, node: Node, bits: u32, part: usize) -> Option<Reg> {
        let is_carried =
            matches!(self.graph[node].kind, Kind::Carried(_)) && self.graph[node].depends.turn;
        (is_carried && bits > self.narrowest && self.lane(&[node]).bits == bits).then_some(())?;
        let own = self.low(node, bits, part);
        Some(self.func.owner(own.unit())).filter(|whole| whole.is_pair())
    }

    /// The rows that widen these operands to `bits`, and the operands in the rows' order.
    fn widening(
        &self,
        rows: &[Widening],
        [a, b]: [Node; 2],
        bits: u32,
    ) -> Option<([Op; 2], [Node; 2])> {
        let choices =
            rows.iter().flat_map(|&(lanes, ops)| [(lanes, ops, [a, b]), (lanes, ops, [b, a])]);
        let mut fitting = choices.filter(|(lanes, _, operands)| {
            2 * lanes[0].bits == bits
                && bits > self.narrowest
                && (0..2).all(|it| self.graph.fits(operands[it], lanes[it]))
        });
        fitting.next().map(|(_, ops, operands)| (ops, operands))
    }

    fn halves(&mut self, total: &Total, operands: [Node; 2]) -> [Reg; 2] {
        let bits = total.bits / 2;
        operands.map(|operand| self.low(operand, bits, total.part % self.parts(bits)))
    }

    fn accumulate(
        &mut self,
        total: &mut Total,
        side: usize,
        [make, add]: [Op; 2],
        [a, b]: [Reg; 2],
    ) {
        total.pairs[side] = Some(match total.pairs[side] {
            Some(pair) => self.emit(add, &[pair, a, b]),
            None => self.emit(make, &[a, b]),
        });
    }

    fn add_product(&mut self, total: &mut Total, side: usize, factors: [Node; 2]) {
        let Total { bits, part, .. } = *total;
        let by_word =
            self.widening(&BY_WORD, factors, bits).filter(|(_, [_, b])| self.graph.is_uniform(*b));
        if let Some((rows, [a, b])) = by_word {
            let operands =
                [self.low(a, bits / 2, part % self.parts(bits / 2)), self.repeated(b, bits / 2)];
            self.accumulate(total, side, rows, operands);
        } else if let Some((rows, operands)) = self.widening(&BY_VECTOR, factors, bits) {
            let operands = self.halves(total, operands);
            self.accumulate(total, side, rows, operands);
        } else {
            let product = self.product(factors, bits, part);
            total.vectors[side].push(product);
        }
    }

    fn product(&mut self, [a, b]: [Node; 2], bits: u32, part: usize) -> Reg {
        let is_word = usize::from(bits == 32);
        let power =
            self.graph.as_number(b).filter(|it| it.count_ones() == 1).map(i32::trailing_zeros);
        let first = self.low(a, bits, part);
        if let Some(power) = power.filter(|&power| power < bits) {
            self.emit_by([Op::HvxAslHBy, Op::HvxAslWBy][is_word], &[first], power as i32)
        } else if self.graph.is_uniform(b) && self.graph.fits(b, Lane::S8) {
            let bytes = self.repeated(b, 8);
            self.emit([Op::HvxMpyHByB, Op::HvxMpyWByB][is_word], &[first, bytes])
        } else if bits == 16 {
            self.apply(Op::HvxMpyH, [a, b], bits, part)
        } else if self
            .graph
            .find(Kind::Binary(MulHigh, a, b))
            .is_some_and(|high| self.graph[high].uses > 0)
        {
            self.double_product([a, b], part).low()
        } else {
            let second = self.low(b, bits, part);
            let upper = self.emit(Op::HvxMpyWHigh, &[first, second]);
            self.emit(Op::HvxAddMpyWLow, &[upper, first, second])
        }
    }

    /// The low words and the high words of exact products.
    pub(super) fn double_product(&mut self, factors: [Node; 2], part: usize) -> Reg {
        let [a, b] = factors.map(|factor| self.low(factor, 32, part));
        let lower = self.emit(Op::HvxMpy64Low, &[a, b]);
        self.emit(Op::HvxAddMpy64High, &[lower, a, b])
    }

    /// Takes narrow terms two at a time, as far as they go.
    fn add_plain_terms(&mut self, total: &mut Total) {
        let bits = total.bits;
        for (sums, difference) in
            SUMS.into_iter().filter(|((lanes, _), _)| 2 * lanes[0].bits == bits)
        {
            let mut single = [None; 2];
            for (side, single) in single.iter_mut().enumerate() {
                let is_narrow = |term: &mut Node| {
                    total.bits > self.narrowest && self.graph.fits(*term, sums.0[0])
                };
                let narrow: Vec<Node> = total.plain[side].extract_if(.., is_narrow).collect();
                let (twos, rest) = narrow.as_chunks::<2>();
                *single = rest.first().copied();
                for &operands in twos {
                    let operands = self.halves(total, operands);
                    self.accumulate(total, side, sums.1, operands);
                }
            }
            if let [Some(a), Some(b)] = single {
                let operands = self.halves(total, [a, b]);
                let pair = self.emit(difference, &operands);
                total.vectors[0].push(self.half_of(pair, total.bits, total.part));
            } else {
                total.plain.iter_mut().zip(single).for_each(|(terms, term)| terms.extend(term));
            }
        }
        for (terms, vectors) in total.plain.iter().zip(&mut total.vectors) {
            vectors.extend(terms.iter().map(|&term| self.low(term, total.bits, total.part)));
        }
    }
}
