//! The values that pass between iterations. Each lane keeps a total of its own until the end.

use super::narrow::extreme_row;
use super::{Form, Slot, State, Writer, by_width};
use crate::opt::vectorize::hvx::graph::{ANY, Depends, Kind, Node};
use crate::opt::vectorize::hvx::read::{Carried, LOADS};
use crate::opt::vectorize::hvx::recurrences::Role;
use crate::opt::vectorize::hvx::sums::Sum;
use crate::opt::vectorize::plan::Lane;
use crate::target::Operator::{self, *};
use crate::target::{Op, Reg, VECTOR_BYTES};
use alloc::vec;
use alloc::vec::Vec;

/// Rows that add products of four bytes to each word, and the lanes of their factors.
const DOT_PRODUCTS: [([Lane; 2], Op); 3] = [
    ([Lane::U8, Lane::U8], Op::HvxAddDotUb),
    ([Lane::S8, Lane::S8], Op::HvxAddDotB),
    ([Lane::U8, Lane::S8], Op::HvxAddDotUbB),
];

/// What the lanes keep for one carried value.
#[derive(Clone, Copy)]
pub(super) enum Keeping {
    /// The last values of this node.
    Delay(Carried),
    /// One vector of words, among which the terms are spread in any way.
    Sum(Node),
    /// A value that each lane carries as the scalar loop would.
    Lanes(Carried),
}

impl Writer<'_> {
    /// For each of the body's carried values.
    pub(super) fn keepings(&mut self) -> Vec<Keeping> {
        let (carried, roles) = (&self.analysis.body.carried, &self.analysis.roles);
        let keeping = |(index, (&own, &role))| match role {
            Role::Delay => Keeping::Delay(own),
            Role::High => Keeping::Lanes(Carried { first: self.graph.number(0), ..own }),
            Role::Fold(Add, _) if matches!(roles.get(index + 1), Some(Role::High)) => {
                Keeping::Lanes(Carried { first: self.graph.number(0), ..own })
            }
            Role::Fold(Add, term) => Keeping::Sum(term),
            Role::Fold(..) if self.has_winner(index) => Keeping::Lanes(own),
            Role::Fold(operator, term) => {
                let (operator, term, _) = self.signed(operator, term);
                let lane = self.lane(&[term]);
                let first = self.graph.number(match operator {
                    Smax => lane.range().0,
                    Smin => lane.range().1,
                    And => lane.range().0 | lane.range().1,
                    _ => 0,
                });
                let node = self.graph.carried(lane.range(), Depends::default());
                Keeping::Lanes(Carried {
                    node,
                    first,
                    next: self.graph.binary(operator, node, term),
                })
            }
            // The iteration of the lane's last win, or -1.
            Role::Winner { wins, .. } => {
                let node = self.graph.carried(ANY, Depends::default());
                let now = self.graph.node(Kind::Iteration, ANY, Depends::ITERATION);
                Keeping::Lanes(Carried {
                    node,
                    first: self.graph.number(-1),
                    next: self.graph.select(wins, now, node),
                })
            }
        };
        carried.iter().zip(roles).enumerate().map(keeping).collect()
    }

    fn has_winner(&self, index: usize) -> bool {
        self.analysis
            .roles
            .iter()
            .any(|role| matches!(*role, Role::Winner { extreme, .. } if extreme == index))
    }

    /// An unsigned minimum or maximum as a signed one, of terms with these bits flipped.
    fn signed(&mut self, operator: Operator, term: Node) -> (Operator, Node, i32) {
        let flipped = if self.graph[term].range.0 < 0 { i32::MIN } else { 0 };
        match operator {
            Umin => (Smin, self.graph.with(Xor, term, flipped), flipped),
            Umax => (Smax, self.graph.with(Xor, term, flipped), flipped),
            _ => (operator, term, 0),
        }
    }

    /// Every part of the low bits of `value`, in the lanes of `like`.
    pub(super) fn all_parts(&mut self, value: Node, like: Node) -> Vec<Reg> {
        let bits = self.lane(&[like]).bits;
        (0..self.parts(bits)).map(|part| self.low(value, bits, part)).collect()
    }

    pub(super) fn define_parts(&mut self, node: Node, parts: impl IntoIterator<Item = Reg>) {
        let bits = self.lane(&[node]).bits;
        parts
            .into_iter()
            .enumerate()
            .for_each(|(part, reg)| self.define(node, Form::Lanes(bits, part), reg));
    }

    pub(super) fn start_carried(&mut self, keepings: &[Keeping], state: &mut State) {
        for (index, keeping) in keepings.iter().enumerate() {
            let parts = match *keeping {
                Keeping::Delay(own) | Keeping::Lanes(own) => self.all_parts(own.first, own.node),
                Keeping::Sum(_) => vec![self.all(0)],
            };
            state.extend(
                parts.into_iter().enumerate().map(|(part, reg)| (Slot::Carried(index, part), reg)),
            );
        }
    }

    fn kept(&self, index: usize) -> Vec<Reg> {
        self.state
            .range(Slot::Carried(index, 0)..Slot::Carried(index + 1, 0))
            .map(|slot| *slot.1)
            .collect()
    }

    /// Gives the nodes that the lanes carry their registers, from the state.
    pub(super) fn resume_carried(&mut self, keepings: &[Keeping]) {
        for (index, keeping) in keepings.iter().enumerate() {
            if let Keeping::Lanes(own) = keeping {
                self.define_parts(own.node, self.kept(index));
            }
        }
    }

    /// Puts what the lanes keep after this round in `next`.
    pub(super) fn advance_carried(&mut self, keepings: &[Keeping], next: &mut State) {
        for (index, keeping) in keepings.iter().enumerate() {
            let parts = match *keeping {
                Keeping::Delay(own) => self.all_parts(own.next, own.node),
                Keeping::Sum(term) => vec![self.add_up(self.kept(index)[0], term)],
                Keeping::Lanes(own) => {
                    let filled = self.filled();
                    let value = self.graph.select(filled, own.next, own.node);
                    self.all_parts(value, own.node)
                }
            };
            next.extend(
                parts.into_iter().enumerate().map(|(part, reg)| (Slot::Carried(index, part), reg)),
            );
        }
    }

    /// `node`, but zero in the lanes that have no iteration.
    fn or_zero(&mut self, node: Node) -> Node {
        let (filled, zero) = (self.filled(), self.graph.number(0));
        self.graph.select(filled, node, zero)
    }

    /// Adds the round's values of `term` to the words of `total`.
    fn add_up(&mut self, mut total: Reg, term: Node) -> Reg {
        let is_wide =
            |node: Node| self.lane(&[node]).bits > self.narrowest && self.graph[node].uses <= 1;
        let Sum { terms, constant } = self.graph.flatten(term, is_wide);
        let mut rest = self.graph.number(constant);
        for (term, times) in terms {
            let factors = match self.graph.operands(term, Mul) {
                Some((a, b)) if times == 1 => [a, b],
                _ => [term, self.graph.number(times)],
            };
            match self.dot_product(total, factors) {
                Some(sum) => total = sum,
                None => rest = self.graph.plus(rest, term, times),
            }
        }
        let rest = self.or_zero(rest);
        if self.graph.as_number(rest) == Some(0) {
            return total;
        }
        (0..self.parts(32)).fold(total, |total, part| {
            let words = self.low(rest, 32, part);
            self.emit(Op::HvxAddW, &[total, words])
        })
    }

    fn dot_product(&mut self, total: Reg, [a, b]: [Node; 2]) -> Option<Reg> {
        let fit = |this: &Self, [a, b]: [Node; 2], lanes: [Lane; 2]| {
            lanes[0].bits >= this.narrowest
                && this.graph.fits(a, lanes[0])
                && this.graph.fits(b, lanes[1])
        };
        let by_word = |lanes| self.graph.is_uniform(b) && fit(self, [a, b], lanes);
        let mut choices = DOT_PRODUCTS
            .into_iter()
            .flat_map(|(lanes, op)| [(lanes, op, [a, b]), (lanes, op, [b, a])]);
        let (op, bits) = match choices.find(|&(lanes, _, factors)| fit(self, factors, lanes)) {
            _ if by_word([Lane::U8, Lane::U8]) => (Op::HvxAddDotUbByUb, 8),
            Some((_, op, [a, b])) => {
                let a = self.or_zero(a);
                let uses = [total, self.low(a, 8, 0), self.low(b, 8, 0)];
                return Some(self.emit(op, &uses));
            }
            None if by_word([Lane::S16, Lane::S8]) => (Op::HvxAddDotHByB, 16),
            None => return None,
        };
        let (a, factor) = (self.or_zero(a), self.repeated(b, 8));
        Some((0..self.parts(bits)).fold(total, |total, part| {
            let vector = self.low(a, bits, part);
            self.emit(op, &[total, vector, factor])
        }))
    }

    /// After the iteration `last`: what the scalar loop would have given the carried value with this index next.
    pub(super) fn finish(&mut self, keepings: &[Keeping], index: usize, last: Node) -> Node {
        let first = self.analysis.body.carried[index].first;
        match (self.analysis.roles[index], keepings[index]) {
            (Role::Fold(operator, term), keeping) => {
                let (signed, _, flipped) = self.signed(operator, term);
                let lane = if let Keeping::Lanes(own) = keeping {
                    self.lane(&[own.node])
                } else {
                    Lane::WORD
                };
                let all = self.across(signed, lane, &self.kept(index));
                let all = self.first_lane(all, lane);
                let all = self.graph.with(Xor, all, flipped);
                self.graph.binary(operator, first, all)
            }
            (Role::Winner { extreme, label, ties, .. }, Keeping::Lanes(own)) => {
                let (Role::Fold(operator, _), Keeping::Lanes(best)) =
                    (self.analysis.roles[extreme], keepings[extreme])
                else {
                    unreachable!("a winner's extreme is kept in lanes");
                };
                let (lane, overall) = (
                    self.lane(&[best.node]),
                    self.graph.carried(self.graph[best.node].range, Depends::default()),
                );
                let all = self.across(operator, lane, &self.kept(extreme));
                self.define_parts(overall, vec![all; self.parts(lane.bits)]);
                let (operator, never) = if ties { (Smax, -1) } else { (Smin, i32::MAX) };
                let (is_best, never) =
                    (self.graph.binary(Eq, best.node, overall), self.graph.number(never));
                let candidates = self.graph.select(is_best, own.node, never);
                let candidates = self.all_parts(candidates, own.node);
                let when = self.across(operator, Lane::WORD, &candidates);
                let when = self.first_lane(when, Lane::WORD);
                let (has_won, label) =
                    (self.graph.with(Gt, when, -1), self.graph.in_iteration(label, when));
                self.graph.select(has_won, label, first)
            }
            (Role::High, Keeping::Lanes(own)) => {
                let Keeping::Lanes(low) = keepings[index - 1] else {
                    unreachable!("both words of a sum are kept in lanes");
                };
                // The low words are added up by halves, which cannot overflow.
                let [lower, upper] = [(And, 0xffff), (Shr, 16)].map(|(operator, number)| {
                    let own = self.graph.with(operator, low.node, number);
                    let own = self.total(own);
                    let first = self.graph.with(
                        operator,
                        self.analysis.body.carried[index - 1].first,
                        number,
                    );
                    self.graph.binary(Add, own, first)
                });
                let carry = self.graph.with(Shr, lower, 16);
                let upper = self.graph.binary(Add, upper, carry);
                let (carry, own) = (self.graph.with(Shr, upper, 16), self.total(own.node));
                let sum = self.graph.binary(Add, own, carry);
                self.graph.binary(Add, first, sum)
            }
            (_, Keeping::Delay(own)) => self.last_value(index, own, last),
            _ => unreachable!("a role decides what is kept"),
        }
    }

    /// The sum of all the lanes of `node`.
    fn total(&mut self, node: Node) -> Node {
        let parts: Vec<Reg> = (0..self.parts(32)).map(|part| self.low(node, 32, part)).collect();
        let all = self.across(Add, Lane::WORD, &parts);
        self.first_lane(all, Lane::WORD)
    }

    /// What the lane of iteration `last` keeps for a delay.
    fn last_value(&mut self, index: usize, own: Carried, last: Node) -> Node {
        let (lane, parts) = (self.lane(&[own.node]), self.kept(index));
        let count = parts.len() as i32;
        let (part, place) = (
            self.graph.with(And, last, count - 1),
            self.graph.with(Sar, last, count.ilog2() as i32),
        );
        let bytes = self.graph.with(Mul, place, lane.bits as i32 / 8);
        let bytes = self.word(bytes);
        (0..).zip(parts).fold(own.first, |others, (number, vector)| {
            let turned = self.emit(Op::HvxRotate, &[vector, bytes]);
            let (value, is_last) =
                (self.first_lane(turned, lane), self.graph.with(Eq, part, number));
            self.graph.select(is_last, value, others)
        })
    }

    /// Combines every lane of `parts`, and has the result in each lane.
    fn across(&mut self, operator: Operator, lane: Lane, parts: &[Reg]) -> Reg {
        let op = match operator {
            Add => by_width(lane.bits, [Op::HvxAddB, Op::HvxAddH, Op::HvxAddW]),
            And => Op::HvxAnd,
            Or => Op::HvxOr,
            Xor => Op::HvxXor,
            _ => extreme_row(operator, lane),
        };
        let one = parts[1..].iter().fold(parts[0], |a, &b| self.emit(op, &[a, b]));
        ((lane.bits / 8).ilog2()..VECTOR_BYTES.ilog2()).fold(one, |vector, power| {
            let turned = self.emit_by(Op::HvxRotate, &[vector], 1 << power);
            self.emit(op, &[vector, turned])
        })
    }

    fn first_lane(&mut self, vector: Reg, lane: Lane) -> Node {
        let load = LOADS.iter().find(|load| load.1 == lane).expect("every lane has a load").0;
        let word =
            self.append(self.scopes.len() - 1, |func, out| func.read_lane(out, vector, load, 0));
        self.graph.node(Kind::Reg(word), lane.range(), Depends::default())
    }
}
