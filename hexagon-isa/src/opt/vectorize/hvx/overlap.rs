//! The conditions under which every load may come before the stores of its round, and of those before.
//!
//! A store may trail a load in the same array, so work in place passes. It may not lie ahead of it.

use super::Outcome;
use super::arrays::{Arrays, Place, Table, Walk};
use super::graph::{Graph, Kind, Node};
use super::read::{Body, Load};
use crate::mir::Area;
use crate::target::Operator::*;
use crate::target::VECTOR_BYTES;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;

/// With a longer count, or an inner loop that moves further, a length could overflow.
pub(super) const MAX_TRIPS: i32 = 1 << 25;
const MAX_SPAN: i32 = 1 << 30;
/// The least unit in which memory can be unmapped.
const PAGE_BYTES: i32 = 4096;
const MAX_TESTS: usize = 64;
const FEEDS_BACK: &str = "its loads may read what earlier iterations store";

/// An iteration touches `bytes + span` bytes from its place on the walk.
#[derive(Clone, Copy)]
struct Extent {
    walk: Walk,
    bytes: i32,
    span: Node,
    area: Area,
}

/// A store's walk and another, less their offsets.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pair {
    bases: [Node; 2],
    strides: [i32; 2],
    span: Node,
    may_trail: bool,
}

/// Returns the conditions, for a loop of `trips` iterations that does `lanes` of them at once.
pub(super) fn tests(
    graph: &mut Graph,
    body: &Body,
    arrays: &Arrays,
    trips: Node,
    lanes: i32,
) -> Outcome<Vec<Node>> {
    let (mut tests, zero) = (Vec::new(), graph.number(0));
    let stores = body.stores.iter().map(|store| {
        let walk = Walk::of(graph, store.address).expect("a sink was made of it");
        Extent { walk, bytes: store.bytes, span: zero, area: store.access.area }
    });
    let stores: Vec<Extent> = stores.collect();
    // How far the store's base must be below the other's, or else above it, in one iteration.
    let mut margins: BTreeMap<Pair, (i32, i32)> = BTreeMap::new();
    let mut keep_apart = |store: &Extent, other: &Extent, load_is_first: Option<bool>| {
        if !store.area.may_overlap(other.area) {
            return;
        }
        let (own, its) = (store.walk, other.walk);
        let may_trail = load_is_first.is_some() && own.stride <= its.stride;
        let slack = if may_trail && load_is_first == Some(true) { its.stride } else { 0 };
        let pair = Pair {
            bases: [own.base, its.base],
            strides: [own.stride, its.stride],
            span: other.span,
            may_trail,
        };
        let (below, above) = margins.entry(pair).or_insert((i32::MIN, i32::MIN));
        *below = (*below).max(own.offset + store.bytes - its.offset - slack);
        *above = (*above).max(its.offset + other.bytes - own.offset);
    };
    for load in &body.loads {
        let extent = match arrays.places.get(&load.node) {
            Some(Place::Table(table)) => table_extent(graph, table, &mut tests),
            _ if stores.is_empty() => continue,
            _ => load_extent(graph, body, load, &mut tests).ok_or(FEEDS_BACK)?,
        };
        for (index, store) in stores.iter().enumerate() {
            keep_apart(store, &extent, Some(load.stores_before <= index));
        }
    }
    for (index, store) in stores.iter().enumerate() {
        let others = (0..index).filter(|&other| arrays.sink_of[other] != arrays.sink_of[index]);
        others.for_each(|other| keep_apart(store, &stores[other], None));
    }
    if margins.len() > MAX_TESTS {
        return Err("too many of its arrays could overlap");
    }
    for (pair, margins) in margins {
        let one_round = graph.number(lanes);
        let in_one_round = apart(graph, pair, margins, one_round);
        if graph.as_number(in_one_round) == Some(0) {
            return Err(FEEDS_BACK);
        }
        tests.push(apart(graph, pair, margins, trips));
    }
    tests.sort_unstable();
    tests.dedup();
    Ok(tests)
}

fn apart(graph: &mut Graph, pair: Pair, (below, above): (i32, i32), trips: Node) -> Node {
    let later = graph.with(Sub, trips, 1);
    let below = graph.number(below - 1);
    let below = graph.plus(below, later, if pair.may_trail { 0 } else { pair.strides[0] });
    let above = graph.with(Add, pair.span, above);
    let above = graph.plus(above, later, pair.strides[1]);
    let distance = graph.binary(Sub, pair.bases[0], pair.bases[1]);
    let [forbidden, distance] = [above, distance].map(|it| {
        let raised = graph.binary(Add, it, below);
        graph.tidy(raised)
    });
    graph.binary(Leu, forbidden, distance)
}

fn load_extent(
    graph: &mut Graph,
    body: &Body,
    load: &Load,
    tests: &mut Vec<Node>,
) -> Option<Extent> {
    let (mut walk, mut span) = (Walk::of(graph, load.address)?, graph.number(0));
    if let Some(inner) = load.inner.filter(|_| !graph.is_fixed(walk.base)) {
        let (start, step) = graph.start_and_step(walk.base, Kind::Turn(inner))?;
        let later = graph.with(Sub, body.inner[inner].turns, 1);
        let moved = graph.binary(Mul, later, step);
        span = graph.abs(moved);
        let (high, sign) = (graph.binary(MulHigh, later, step), graph.with(Sar, moved, 31));
        tests.extend([
            graph.with(Gt, later, -1),
            graph.binary(Eq, high, sign),
            graph.with(Leu, span, MAX_SPAN),
        ]);
        let down = graph.with(Smin, moved, 0);
        walk.base = graph.binary(Add, start, down);
    }
    Some(Extent { walk, bytes: load.bytes, span, area: load.access.area })
}

/// The loop may use only a part of the table, so whole vectors of it must lie in the same page as that.
fn table_extent(graph: &mut Graph, table: &Table, tests: &mut Vec<Node>) -> Extent {
    let bytes = table.entries * table.bytes;
    let within = graph.with(And, table.start, PAGE_BYTES - 1);
    tests.push(graph.with(
        Le,
        within,
        PAGE_BYTES - (bytes as u32).next_multiple_of(VECTOR_BYTES as u32) as i32,
    ));
    let (base, offset) = graph.base_and_offset(table.start);
    Extent {
        walk: Walk { base, offset, stride: 0 },
        bytes,
        span: graph.number(0),
        area: table.area,
    }
}
