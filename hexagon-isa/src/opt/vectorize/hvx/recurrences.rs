//! Says what each value is that passes between iterations.

use super::Outcome;
use super::graph::{Graph, Kind, Node};
use super::read::{Body, Carried};
use crate::target::Operator::{self, *};
use alloc::vec::Vec;
use cranelift_codegen::FxHashMap;

/// The operators whose terms may be taken in any order, each with the term that changes nothing.
const FOLDS: [(Operator, i32); 8] = [
    (Add, 0),
    (Smax, i32::MIN),
    (Smin, i32::MAX),
    (Umax, 0),
    (Umin, -1),
    (Or, 0),
    (Xor, 0),
    (And, -1),
];

#[derive(Clone, Copy)]
pub(super) enum Role {
    /// It is a value of the iteration before.
    Delay,
    /// Each iteration combines it with a term.
    Fold(Operator, Node),
    /// It is the high word of a sum whose low word is the carried value before it.
    High,
    /// It becomes `label`, a function of the iteration's number, when the minimum or maximum with
    /// the index `extreme` is beaten. If `ties`, being equalled is enough.
    Winner { extreme: usize, wins: Node, label: Node, ties: bool },
}

/// The role of each of the body's carried values.
pub(super) fn roles(graph: &mut Graph, body: &Body) -> Outcome<Vec<Role>> {
    const CARRIES: &str = "a value passes between its iterations";
    let mut delays = 0u32;
    for _ in &body.carried {
        for (index, carried) in body.carried.iter().enumerate() {
            delays |= u32::from(graph[carried.next].depends.params & !delays == 0) << index;
        }
    }
    let is_free = |graph: &Graph, node: Node| graph[node].depends.params & !delays == 0;
    let mut roles: Vec<Option<Role>> = Vec::new();
    for carried in &body.carried {
        roles.push(match is_free(graph, carried.node) {
            true => Some(Role::Delay),
            false => FOLDS.into_iter().find_map(|fold| {
                let term =
                    term_of(graph, carried.next, carried.node, fold, &mut FxHashMap::default())?;
                is_free(graph, term).then_some(Role::Fold(fold.0, term))
            }),
        });
    }
    let stored = body.stores.iter().flat_map(|store| [store.value, store.condition]);
    let turning =
        body.inner.iter().flat_map(|inner| &inner.carried).flat_map(|it| [it.first, it.next]);
    let results = body.inner.iter().flat_map(|inner| inner.results.iter().copied());
    let loaded = body.loads.iter().map(|load| load.condition);
    if !stored.chain(loaded).chain(turning).chain(results).all(|node| is_free(graph, node)) {
        return Err(CARRIES);
    }
    let all = body.carried.iter().zip(&roles).enumerate().map(|(index, (carried, &role))| {
        let is_high = |graph: &mut Graph| match index
            .checked_sub(1)
            .map(|low| (body.carried[low], roles[low]))
        {
            Some((low, Some(Role::Fold(Add, term)))) => {
                high_term(graph, carried, &low, term).is_some_and(|term| is_free(graph, term))
            }
            _ => false,
        };
        role.or_else(|| is_high(graph).then_some(Role::High))
            .or_else(|| winner(graph, carried, &body.carried, &roles))
            .ok_or(CARRIES)
    });
    all.collect()
}

/// What `high` adds besides the carry from `low`, which adds `term`.
fn high_term(graph: &mut Graph, high: &Carried, low: &Carried, term: Node) -> Option<Node> {
    let carry =
        [term, low.node].into_iter().find_map(|it| graph.find(Kind::Binary(Gtu, it, low.next)))?;
    let added = term_of(graph, high.next, high.node, (Add, 0), &mut FxHashMap::default())?;
    let rest = graph.binary(Sub, added, carry);
    Some(graph.tidy(rest))
}

/// What `node` combines `total` with, if it does nothing else to it.
fn term_of(
    graph: &mut Graph,
    node: Node,
    total: Node,
    fold: (Operator, i32),
    known: &mut FxHashMap<Node, Node>,
) -> Option<Node> {
    if let Some(&term) = known.get(&node) {
        return Some(term);
    }
    let has_total = |node: Node| graph[node].depends.params & graph[total].depends.params != 0;
    let (inner, operator, other) = match graph[node].kind {
        _ if node == total => return Some(graph.number(fold.1)),
        Kind::Binary(operator, a, b) if operator == fold.0 => {
            if has_total(a) {
                (a, operator, b)
            } else {
                (b, operator, a)
            }
        }
        Kind::Binary(Sub, a, b) if fold.0 == Add => (a, Sub, b),
        Kind::Select(condition, a, b) => {
            let (a, b) =
                (term_of(graph, a, total, fold, known)?, term_of(graph, b, total, fold, known)?);
            let term = graph.select(condition, a, b);
            known.insert(node, term);
            return Some(term);
        }
        _ => return None,
    };
    let term = match term_of(graph, inner, total, fold, known)? {
        _ if inner == total && operator != Sub => other,
        earlier => graph.binary(operator, earlier, other),
    };
    known.insert(node, term);
    Some(term)
}

fn winner(
    graph: &mut Graph,
    own: &Carried,
    all: &[Carried],
    roles: &[Option<Role>],
) -> Option<Role> {
    let Kind::Select(beats, a, b) = graph[own.next].kind else { return None };
    let (greater, lesser) = graph.operands(beats, Gt)?;
    let ties = a == own.node;
    let (label, wins) = if ties { (b, graph.not(beats)) } else { (a, beats) };
    let (greater, lesser) = if ties { (lesser, greater) } else { (greater, lesser) };
    let extreme = all.iter().zip(roles).position(|(best, role)| match *role {
        Some(Role::Fold(Smax, term)) => (greater, lesser) == (term, best.node),
        Some(Role::Fold(Smin, term)) => (greater, lesser) == (best.node, term),
        _ => false,
    })?;
    let when = graph.unknown();
    let label_then = graph.in_iteration(label, when);
    ((ties || b == own.node) && graph.is_fixed(label_then)).then_some(Role::Winner {
        extreme,
        wins,
        label,
        ties,
    })
}
