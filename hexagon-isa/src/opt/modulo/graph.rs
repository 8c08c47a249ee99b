//! The constraints on a modulo schedule.
//!
//! An edge says that `to`, `distance` iterations on, comes at least `latency` packets after `from`.
//! Besides data and memory there are *lifetime* edges: a value must be read before its register is
//! written again. With those met the kernel needs no moves; one that cannot be met asks for a copy.

use super::body::Body;
use crate::analysis::dependence::{memory_distance, touches_memory};
use crate::mir::Inst;
use crate::schedule::{Way, data_dependence};
use crate::target::Reg;
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::FxHashMap;

/// No two iterations further apart than this are ever in flight together.
const MAX_DISTANCE: i32 = super::MAX_STAGES as i32;

#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub from: usize,
    pub to: usize,
    pub distance: i32,
    /// Without a stall, and at the very least.
    pub latency: i32,
    pub least: i32,
}

/// A unit that a node reads.
#[derive(Clone, Copy)]
pub(super) struct Read {
    pub reader: usize,
    /// The operand that holds it.
    pub operand: Reg,
    /// The unit of a node's result that it is, and how many iterations ago that was made.
    pub value: Reg,
    pub writer: usize,
    pub age: i32,
    pub is_tied: bool,
}

/// What to do if a lifetime edge cannot be met.
#[derive(Clone, Copy)]
pub(super) struct Lifetime {
    pub edge: Edge,
    pub read: Read,
    /// For a value made by overwriting others: the node in the middle of that chain.
    pub middle: Option<usize>,
}

pub(super) struct Graph {
    pub edges: Vec<Edge>,
    pub reads: Vec<Read>,
    /// The words and the predicates that the body reads but does not write.
    pub invariants: Vec<Reg>,
}

impl Graph {
    pub fn new(body: &Body, tested: bool) -> Graph {
        let mut graph = Graph { edges: Vec::new(), reads: Vec::new(), invariants: Vec::new() };
        // For each unit: the value that it is, its writer, and its age.
        let mut values: FxHashMap<Reg, (Reg, usize, i32)> = FxHashMap::default();
        for (writer, node) in body.nodes.iter().enumerate() {
            let parts =
                node.inst.defs().iter().filter(|def| def.is_virtual()).flat_map(|def| def.parts());
            values.extend(parts.map(|part| (part, (part, writer, 0))));
        }
        for value in &body.carried {
            for (param, next) in value.param.parts().zip(value.next.parts()) {
                values.insert(param, (next, values[&next].1, 1));
            }
        }
        for (reader, node) in body.nodes.iter().enumerate() {
            graph.add_reads(body, &values, reader, &node.inst);
        }
        graph.invariants.sort_unstable();
        graph.invariants.dedup();
        graph.add_memory(body, tested);
        graph
    }

    fn add_reads(
        &mut self,
        body: &Body,
        values: &FxHashMap<Reg, (Reg, usize, i32)>,
        reader: usize,
        inst: &Inst,
    ) {
        let fields = inst.row().regs.iter().enumerate().skip(inst.defs().len());
        let operands =
            fields.map(|(index, field)| (inst.regs[index], Some(index), field.tied.is_some()));
        let hidden = inst.guard.map(|guard| (guard.pred, None, false)).into_iter().chain([(
            inst.otherwise,
            None,
            true,
        )]);
        for (operand, index, is_tied) in operands.chain(hidden).filter(|(reg, ..)| reg.is_virtual())
        {
            for part in operand.parts() {
                let Some(&(value, writer, age)) = values.get(&part) else {
                    self.invariants.push(part);
                    continue;
                };
                let (way, latency) = data_dependence(&body.nodes[writer].inst, inst, value, index);
                // A new-value store would keep other stores out of its packet.
                let shares = matches!(way, Way::DotNew | Way::Current)
                    || way == Way::NewValue && inst.row().is_hvx();
                let least = i32::from(!shares || age > 0);
                self.edges.push(Edge {
                    from: writer,
                    to: reader,
                    distance: age,
                    latency: least.max(latency.into()),
                    least,
                });
                self.reads.push(Read { reader, operand, value, writer, age, is_tied });
            }
        }
    }

    fn add_memory(&mut self, body: &Body, tested: bool) {
        let accesses =
            || body.nodes.iter().enumerate().filter(|(_, node)| touches_memory(&node.inst));
        for (from, a) in accesses() {
            for (to, b) in accesses().filter(|&(to, _)| to != from) {
                let mut strongest = None;
                for distance in i32::from(to < from)..=MAX_DISTANCE {
                    let may_meet = || {
                        a.footprint.zip(b.footprint).is_none_or(|(a, b)| {
                            a.may_meet(&b.after(distance * body.copies as i32), tested)
                        })
                    };
                    // Traps all write r28, so no two can share a packet.
                    let are_traps = a.inst.is_trap() && b.inst.is_trap();
                    let order = memory_distance(&a.inst, &b.inst, may_meet)
                        .map(|packets| packets.max(are_traps.into()));
                    if let (Some(packets), None) = (order, strongest) {
                        self.edges.push(Edge {
                            from,
                            to,
                            distance,
                            latency: packets.into(),
                            least: packets.into(),
                        });
                        strongest = order;
                    }
                }
            }
        }
    }

    pub fn lifetimes(&self, body: &Body) -> Vec<Lifetime> {
        let overwriter =
            |value: Reg| self.reads.iter().find(|read| read.is_tied && read.value == value);
        let lifetime = |&read: &Read| {
            let edge = |to, distance| Edge {
                from: read.reader,
                to,
                distance: distance - read.age,
                latency: 0,
                least: 0,
            };
            // A tied result that only leaves the loop has no reader to end its chain's lifetime.
            let ends_chain =
                read.is_tied && !self.reads.iter().any(|other| other.writer == read.reader);
            if let Some(tied) = overwriter(read.value).filter(|_| !ends_chain) {
                return Lifetime { edge: edge(tied.reader, tied.age), read, middle: None };
            }
            // The register is next written where its chain of tied results starts.
            let (mut chain, mut age) = (vec![read.writer], 0);
            let is_link = |node: usize, link: &&Read| link.is_tied && link.reader == node;
            while let Some(link) = self
                .reads
                .iter()
                .find(|link| is_link(chain[chain.len() - 1], link))
                .filter(|_| chain.len() <= body.nodes.len())
            {
                chain.push(link.writer);
                age += link.age;
            }
            Lifetime {
                edge: edge(chain[chain.len() - 1], 1 - age),
                read,
                middle: (chain.len() > 1).then(|| chain[(chain.len() - 2) / 2]),
            }
        };
        // However the registers are shared, a value is read before its own writer runs again.
        let own = |&read: &Read| {
            let edge = Edge {
                from: read.reader,
                to: read.writer,
                distance: 1 - read.age,
                latency: 0,
                least: 0,
            };
            Lifetime { edge, read, middle: None }
        };
        let mut all: Vec<Lifetime> = self.reads.iter().map(lifetime).collect();
        let further = self.reads.iter().zip(&all).filter(|(read, known)| {
            known.edge.to != read.writer || known.edge.distance > 1 - read.age
        });
        let further: Vec<Lifetime> = further.map(|(read, _)| own(read)).collect();
        all.extend(further);
        all
    }
}

/// The longest path between each two nodes, for one interval.
#[derive(Clone)]
pub(super) struct Paths {
    count: usize,
    lengths: Vec<i16>,
}

/// Far enough below zero that no sum of lengths brings it near, and no sum of two overflows.
const NO_PATH: i16 = -12000;

impl Paths {
    /// `None` if a cycle does not fit the interval.
    pub fn new(count: usize, edges: impl Iterator<Item = (usize, usize, i32)>) -> Option<Paths> {
        let mut paths = Paths { count, lengths: vec![NO_PATH; count * count] };
        for (from, to, length) in edges.chain((0..count).map(|node| (node, node, 0))) {
            let entry = &mut paths.lengths[from * count + to];
            *entry = (*entry).max(length as i16);
        }
        for via in 0..count {
            paths.relax_through(via, via, 0);
            if (0..count).any(|node| paths.lengths[node * count + node] > 0) {
                return None;
            }
        }
        Some(paths)
    }

    pub fn between(&self, from: usize, to: usize) -> Option<i32> {
        Some(self.lengths[from * self.count + to])
            .filter(|&length| length > NO_PATH / 2)
            .map(i32::from)
    }

    fn relax_through(&mut self, from: usize, to: usize, length: i32) {
        let onward: Vec<i16> = self.lengths[to * self.count..][..self.count].to_vec();
        for start in 0..self.count {
            let Some(so_far) = self.between(start, from) else { continue };
            let so_far = (so_far + length) as i16;
            let row = &mut self.lengths[start * self.count..][..self.count];
            row.iter_mut()
                .zip(&onward)
                .for_each(|(entry, &rest)| *entry = (*entry).max(so_far.saturating_add(rest)));
        }
    }

    /// Adds an edge, unless it would close a cycle that does not fit.
    pub fn try_add(&mut self, from: usize, to: usize, length: i32) -> bool {
        if self.between(to, from).is_some_and(|back| back + length > 0) {
            return false;
        }
        if self.between(from, to).is_none_or(|known| known < length) {
            self.relax_through(from, to, length);
        }
        true
    }
}

/// The least interval that `edges` allow, each taking `latency` packets, if it is at most `most`.
pub(super) fn least_interval(
    count: usize,
    edges: &[Edge],
    latency: impl Fn(&Edge) -> i32,
    from: usize,
    most: usize,
) -> Option<usize> {
    let fits = |interval: i32| {
        // Bellman and Ford: the times settle unless a cycle is too long.
        let mut times = vec![0; count];
        let mut relax = || {
            edges.iter().fold(false, |moved, edge| {
                let time = times[edge.from] + latency(edge) - edge.distance * interval;
                moved
                    | (time > times[edge.to] && {
                        times[edge.to] = time;
                        true
                    })
            })
        };
        (0..=count).any(|_| !relax())
    };
    let intervals: Vec<usize> = (from..=most).collect();
    intervals.get(intervals.partition_point(|&interval| !fits(interval as i32))).copied()
}

/// The fewest cycles that an iteration can take, whatever its schedule.
pub(super) fn recurrence_bound(body: &Body) -> usize {
    let (graph, count) = (Graph::new(body, false), body.nodes.len());
    least_interval(count, &graph.edges, |edge| edge.latency, 1, 2 * count).unwrap_or(2 * count)
}
