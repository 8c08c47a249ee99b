//! Conditions, in vector predicates.

use super::{Form, Writer, by_lane, by_width};
use crate::opt::vectorize::hvx::graph::{Kind, Node};
use crate::opt::vectorize::plan::Lane;
use crate::target::Operator::*;
use crate::target::{Op, Reg};
use cranelift_codegen::FxHashSet;

impl Writer<'_> {
    /// The first of `arms` where `condition` holds; `None` if it needs wider lanes.
    pub(super) fn choose(
        &mut self,
        condition: Node,
        mut arms: [Node; 2],
        bits: u32,
        part: usize,
    ) -> Option<Reg> {
        (self.mask_bits(condition) <= bits).then_some(())?;
        let (mask, is_opposite) = self.mask(condition, bits, part);
        arms.rotate_left(is_opposite.into());
        let [a, b] = arms.map(|arm| self.low(arm, bits, part));
        Some(self.emit(Op::HvxMux, &[mask, a, b]))
    }

    /// Lanes of all ones where `condition` holds, and of zero elsewhere.
    pub fn ones_where(&mut self, condition: Node, bits: u32, part: usize) -> Reg {
        let [ones, zero] = [-1, 0].map(|number| self.graph.number(number));
        let node = self.graph.select(condition, ones, zero);
        self.low(node, bits, part)
    }

    /// A vector predicate with all the bits of those lanes.
    pub fn bits_where(&mut self, condition: Node, bits: u32, part: usize) -> Reg {
        if self.mask_bits(condition) > bits {
            let ones = self.ones_where(condition, bits, part);
            return self.nonzero_bytes(ones);
        }
        match self.mask(condition, bits, part) {
            (opposite, true) => self.emit(Op::HvxQNot, &[opposite]),
            (mask, false) => mask,
        }
    }

    pub(super) fn nonzero_bytes(&mut self, vector: Reg) -> Reg {
        self.emit_by(Op::HvxToQ, &[vector], -1)
    }

    /// The narrowest lanes in which `condition` can be worked out.
    fn mask_bits(&self, condition: Node) -> u32 {
        let (mut bits, mut seen, mut pending) =
            (self.narrowest, FxHashSet::default(), alloc::vec![condition]);
        while let Some(node) = pending.pop() {
            match self.graph[node].kind {
                _ if !seen.insert(node)
                    || self.graph.is_uniform(node)
                    || !self.graph[node].is_condition => {}
                Kind::Binary(And | Xor, a, b) => pending.extend([a, b]),
                Kind::Binary(_, a, b) => bits = bits.max(self.lane(&[a, b]).bits),
                _ => {}
            }
        }
        bits
    }

    /// A mask of a node that is 0 or 1, and whether it is that of the opposite.
    fn mask(&mut self, node: Node, bits: u32, part: usize) -> (Reg, bool) {
        if let Some(opposite) = self.graph.negated(node) {
            return (self.mask(opposite, bits, part).0, true);
        }
        let mask = self.once(node, Form::Mask(bits, part), |this| match this.graph[node].kind {
            _ if this.graph.is_uniform(node) || !this.graph[node].is_condition => {
                let zero = this.graph.number(0);
                this.apply(
                    by_width(bits, [Op::HvxGtB, Op::HvxGtH, Op::HvxGtW]),
                    [node, zero],
                    bits,
                    part,
                )
            }
            Kind::Filled if bits == this.narrowest => {
                let left = this.left.expect("only the last round has empty lanes");
                let bytes = this.graph.with(Mul, left, bits as i32 / 8);
                let bytes = this.word(bytes);
                this.emit(Op::HvxFirst, &[bytes])
            }
            Kind::Filled => {
                let ones = this.ones_where(node, bits, part);
                this.nonzero_bytes(ones)
            }
            Kind::Binary(operator @ (And | Xor), a, b) => {
                let [(a, not_a), (b, not_b)] = [a, b].map(|operand| this.mask(operand, bits, part));
                let (op, uses, is_opposite) = match (operator, not_a, not_b) {
                    (Xor, ..) => (Op::HvxQXor, [a, b], not_a != not_b),
                    (_, false, false) => (Op::HvxQAnd, [a, b], false),
                    (_, false, true) => (Op::HvxQAndNot, [a, b], false),
                    (_, true, false) => (Op::HvxQAndNot, [b, a], false),
                    (_, true, true) => (Op::HvxQOr, [a, b], true),
                };
                let mask = this.emit(op, &uses);
                if is_opposite { this.emit(Op::HvxQNot, &[mask]) } else { mask }
            }
            Kind::Binary(operator, a, b) => {
                let lane = this.lane_of_width(bits, &[a, b]).expect("`mask_bits` allows it");
                let op = match operator {
                    Eq => by_width(bits, [Op::HvxEqB, Op::HvxEqH, Op::HvxEqW]),
                    // Extending the sign keeps the unsigned order too.
                    Gtu => by_width(bits, [Op::HvxGtUb, Op::HvxGtUh, Op::HvxGtUw]),
                    _ => greater_row(lane),
                };
                this.apply(op, [a, b], bits, part)
            }
            kind => unreachable!("{kind:?} is no condition"),
        });
        (mask, false)
    }
}

fn greater_row(lane: Lane) -> Op {
    by_lane(lane, [Op::HvxGtUb, Op::HvxGtB, Op::HvxGtUh, Op::HvxGtH, Op::HvxGtW])
}
