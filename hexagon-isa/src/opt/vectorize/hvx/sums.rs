//! Nodes as sums of other nodes times constants.

use super::graph::{Graph, Kind, Node};
use crate::target::Operator::{Add, Mul, Sub};
use alloc::collections::BTreeMap;
use alloc::vec::Vec;

/// How many products deep a counter is looked for.
const MAX_PRODUCTS: u32 = 3;
/// The size of the largest constant that counts as an offset.
const OFFSET_BITS: u32 = 20;

#[derive(Default)]
pub(super) struct Sum {
    /// In the order of their nodes, with no zero factor.
    pub terms: Vec<(Node, i32)>,
    pub constant: i32,
}

impl Graph {
    /// Takes apart the sums, and the products with numbers, that `opens` allows.
    pub fn flatten(&self, node: Node, opens: impl Fn(Node) -> bool) -> Sum {
        let (mut sum, mut pending) = (Sum::default(), BTreeMap::from([(node, 1i32)]));
        while let Some((node, times)) = pending.pop_last() {
            let mut add = |node: Node, factor: i32| {
                let total = pending.entry(node).or_default();
                *total = total.wrapping_add(times.wrapping_mul(factor));
            };
            match (self[node].kind, self.with_number(node, Mul)) {
                _ if times == 0 => {}
                (Kind::Number(number), _) => {
                    sum.constant = sum.constant.wrapping_add(number.wrapping_mul(times));
                }
                (Kind::Binary(operator @ (Add | Sub), a, b), _) if opens(node) => {
                    add(a, 1);
                    add(b, if operator == Sub { -1 } else { 1 });
                }
                (_, Some((a, factor))) if opens(node) => add(a, factor),
                _ => sum.terms.push((node, times)),
            }
        }
        sum.terms.reverse();
        sum
    }

    /// `total + node * times`.
    pub fn plus(&mut self, total: Node, node: Node, times: i32) -> Node {
        if self.as_number(total) == Some(0) {
            return self.with(Mul, node, times);
        }
        let product = self.with(Mul, node, times.wrapping_abs());
        self.binary(if times < 0 { Sub } else { Add }, total, product)
    }

    /// The one node that stands for all the ways to write this sum.
    pub fn tidy(&mut self, node: Node) -> Node {
        let Sum { mut terms, constant } = self.flatten(node, |_| true);
        // What changes least comes first, so that it can be worked out furthest from the loop.
        terms.sort_by_key(|&(node, times)| {
            (!self.is_uniform(node), !self.is_fixed(node), times < 0)
        });
        let zero = self.number(0);
        let total =
            terms.into_iter().fold(zero, |total, (node, times)| self.plus(total, node, times));
        self.with(Add, total, constant)
    }

    /// A tidy address as a base and a small offset.
    pub fn base_and_offset(&mut self, address: Node) -> (Node, i32) {
        let constant = self.as_number(address).or(self.with_number(address, Add).map(|sum| sum.1));
        let offset = constant.unwrap_or(0) << (32 - OFFSET_BITS) >> (32 - OFFSET_BITS);
        (self.with(Sub, address, offset), offset)
    }

    /// `node` as `start + step * counter`, where the counter is the iteration or a turn.
    pub fn start_and_step(&mut self, node: Node, counter: Kind) -> Option<(Node, Node)> {
        let (start, step) = self.split(node, counter, MAX_PRODUCTS)?;
        Some((self.tidy(start), self.tidy(step)))
    }

    fn split(&mut self, node: Node, counter: Kind, depth: u32) -> Option<(Node, Node)> {
        let moves = |graph: &Graph, node: Node| match counter {
            Kind::Iteration => graph[node].depends.iteration,
            _ => graph[node].depends.turn,
        };
        let sum = self.flatten(node, |_| true);
        let (mut start, mut step) = (self.number(sum.constant), self.number(0));
        for (term, times) in sum.terms {
            let (own_start, own_step) = match self[term].kind {
                kind if kind == counter => (self.number(0), self.number(1)),
                _ if !moves(self, term) => (term, self.number(0)),
                Kind::Binary(Mul, a, b) if depth > 0 && moves(self, a) != moves(self, b) => {
                    let (moving, steady) = if moves(self, a) { (a, b) } else { (b, a) };
                    let (start, step) = self.split(moving, counter, depth - 1)?;
                    (self.binary(Mul, start, steady), self.binary(Mul, step, steady))
                }
                _ => return None,
            };
            (start, step) = (self.plus(start, own_start, times), self.plus(step, own_step, times));
        }
        Some((start, step))
    }
}
