//! The values of one iteration as expressions on words, each with its range.
//!
//! Equal expressions are one node, and a node comes after its operands. A condition is 0 or 1.

use crate::mir::{Inst, Symbol};
use crate::opt::vectorize::plan::Lane;
use crate::target::{Operator, Reg};
use alloc::vec::Vec;
use core::ops::{BitOr, Index};
use cranelift_codegen::FxHashMap;
use cranelift_codegen::entity::{PrimaryMap, entity_impl};
use smallvec::{SmallVec, smallvec};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Node(u32);
entity_impl!(Node);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Number(i32),
    /// A word or a predicate from outside the loop.
    Reg(Reg),
    Symbol(Symbol),
    /// A word or predicate that an instruction of [`Graph::copied`] writes: its index, and which half.
    Copied(usize, usize),
    /// The number of the iteration, from 0.
    Iteration,
    /// The same for the inner loop with this index.
    Turn(usize),
    /// The condition that a lane of the last round has an iteration to do.
    Filled,
    /// A value that passes from one iteration, or one turn, to the next.
    Carried(usize),
    /// What a node was in the last turn of its inner loop.
    After(Node),
    /// A stand-in for a uniform value, to see what else a node depends on.
    Unknown(usize),
    Load(Node, Lane),
    /// The count of a shift is below 32. Operands that may change places have the steadier second.
    Binary(Operator, Node, Node),
    Abs(Node),
    /// In each half of a word, how many bits of that half are set.
    Ones(Node),
    Select(Node, Node, Node),
}

impl Kind {
    fn operands(self) -> SmallVec<[Node; 3]> {
        match self {
            Kind::After(a) | Kind::Load(a, _) | Kind::Abs(a) | Kind::Ones(a) => smallvec![a],
            Kind::Binary(_, a, b) => smallvec![a, b],
            Kind::Select(condition, a, b) => smallvec![condition, a, b],
            _ => SmallVec::new(),
        }
    }
}

/// What a value depends on.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Depends {
    /// It may differ between the iterations. Otherwise it is *uniform*, and stays a scalar.
    pub iteration: bool,
    pub turn: bool,
    pub memory: bool,
    /// A bit for each of the loop's own parameters, counters aside.
    pub params: u32,
}

impl Depends {
    pub const ITERATION: Depends =
        Depends { iteration: true, turn: false, memory: false, params: 0 };
}

impl BitOr for Depends {
    type Output = Depends;

    fn bitor(self, other: Depends) -> Depends {
        Depends {
            iteration: self.iteration | other.iteration,
            turn: self.turn | other.turn,
            memory: self.memory | other.memory,
            params: self.params | other.params,
        }
    }
}

/// The least and the greatest value.
pub(super) type Range = (i32, i32);
pub(super) const ANY: Range = (i32::MIN, i32::MAX);

#[derive(Clone, Copy)]
pub(super) struct Facts {
    pub kind: Kind,
    pub range: Range,
    pub depends: Depends,
    /// It is best had as a predicate.
    pub is_condition: bool,
    /// Set by [`Graph::count_uses`].
    pub uses: u32,
}

#[derive(Default)]
pub(super) struct Graph {
    nodes: PrimaryMap<Node, Facts>,
    known: FxHashMap<Kind, Node>,
    /// The instructions on uniform values that have no expression, each with the words that it reads.
    pub copied: Vec<(Inst, SmallVec<[Node; 4]>)>,
}

impl Index<Node> for Graph {
    type Output = Facts;

    fn index(&self, node: Node) -> &Facts {
        &self.nodes[node]
    }
}

impl Graph {
    /// The node of this kind, as it is. It also depends on what its operands do.
    pub fn node(&mut self, kind: Kind, range: Range, own: Depends) -> Node {
        if range.0 == range.1 && !matches!(kind, Kind::Number(_) | Kind::Carried(_)) {
            return self.number(range.0);
        }
        if let Some(node) = self.find(kind) {
            return node;
        }
        let mut depends = kind.operands().into_iter().fold(own, |all, it| all | self[it].depends);
        depends.turn &= !matches!(kind, Kind::After(_));
        let is_condition = match kind {
            Kind::Binary(Operator::Eq | Operator::Gt | Operator::Gtu, ..) | Kind::Filled => true,
            Kind::Binary(Operator::And | Operator::Xor, a, b) => {
                self[a].is_condition && (self[b].is_condition || self.as_number(b) == Some(1))
            }
            _ => false,
        };
        let node = self.nodes.push(Facts { kind, range, depends, is_condition, uses: 0 });
        self.known.insert(kind, node);
        node
    }

    /// The same for a predicate that no node computes.
    pub fn flag(&mut self, kind: Kind, depends: Depends) -> Node {
        let node = self.node(kind, (0, 1), depends);
        self.nodes[node].is_condition = true;
        node
    }

    pub fn find(&self, kind: Kind) -> Option<Node> {
        self.known.get(&kind).copied()
    }

    pub fn number(&mut self, number: i32) -> Node {
        self.node(Kind::Number(number), (number, number), Depends::default())
    }

    pub fn reg(&mut self, reg: Reg) -> Node {
        self.node(Kind::Reg(reg), ANY, Depends::default())
    }

    pub fn carried(&mut self, range: Range, depends: Depends) -> Node {
        self.node(Kind::Carried(self.nodes.len()), range, depends | Depends::ITERATION)
    }

    pub fn unknown(&mut self) -> Node {
        self.node(Kind::Unknown(self.nodes.len()), ANY, Depends::default())
    }

    pub fn as_number(&self, node: Node) -> Option<i32> {
        match self[node].kind {
            Kind::Number(number) => Some(number),
            _ => None,
        }
    }

    /// The operands of `node`, if `wanted` makes it.
    pub fn operands(&self, node: Node, wanted: Operator) -> Option<(Node, Node)> {
        match self[node].kind {
            Kind::Binary(operator, a, b) if operator == wanted => Some((a, b)),
            _ => None,
        }
    }

    /// The same, if the second is a number.
    pub fn with_number(&self, node: Node, wanted: Operator) -> Option<(Node, i32)> {
        let (a, b) = self.operands(node, wanted)?;
        Some((a, self.as_number(b)?))
    }

    /// The condition of which `node` is the opposite.
    pub fn negated(&self, node: Node) -> Option<Node> {
        let (inner, one) = self.with_number(node, Operator::Xor)?;
        (one == 1 && self[inner].is_condition).then_some(inner)
    }

    pub fn is_uniform(&self, node: Node) -> bool {
        !self[node].depends.iteration
    }

    /// Whether it is the same throughout the loop.
    pub fn is_fixed(&self, node: Node) -> bool {
        self.is_uniform(node) && !self[node].depends.turn
    }

    pub fn is_within(&self, node: Node, (least, most): Range) -> bool {
        least <= self[node].range.0 && self[node].range.1 <= most
    }

    pub fn fits(&self, node: Node, lane: Lane) -> bool {
        self.is_within(node, lane.range())
    }

    /// `node`, with each key of `changes` replaced by its value. Addresses stay as they are.
    pub fn replace(&mut self, node: Node, changes: &mut FxHashMap<Node, Node>) -> Node {
        if let Some(&new) = changes.get(&node) {
            return new;
        }
        let new = match self[node].kind {
            Kind::Binary(operator, a, b) => {
                let [a, b] = [a, b].map(|operand| self.replace(operand, changes));
                self.binary(operator, a, b)
            }
            Kind::Abs(a) => {
                let a = self.replace(a, changes);
                self.abs(a)
            }
            Kind::Select(condition, a, b) => {
                let [condition, a, b] = [condition, a, b].map(|it| self.replace(it, changes));
                self.select(condition, a, b)
            }
            _ => node,
        };
        changes.insert(node, new);
        new
    }

    /// What `node` is in one iteration.
    pub fn in_iteration(&mut self, node: Node, number: Node) -> Node {
        let mut changes = self.find(Kind::Iteration).map(|it| (it, number)).into_iter().collect();
        self.replace(node, &mut changes)
    }

    /// Counts the uses of each node by `roots` and by what they are made of.
    pub fn count_uses(&mut self, roots: impl IntoIterator<Item = Node>) {
        roots.into_iter().for_each(|root| self.nodes[root].uses += 1);
        for node in self.nodes.keys().rev() {
            if self[node].uses > 0 {
                self[node].kind.operands().into_iter().for_each(|it| self.nodes[it].uses += 1);
            }
        }
    }
}
