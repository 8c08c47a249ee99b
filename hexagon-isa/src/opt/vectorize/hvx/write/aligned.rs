//! Which arrays the second version of the full rounds takes to be aligned. Buffers for HVX mostly are,
//! and then need no permuter.

use super::Writer;
use crate::opt::vectorize::hvx::arrays::{Sink, Source};
use crate::opt::vectorize::hvx::graph::{Graph, Kind, Node};
use crate::target::Operator::{And, Eq, Or};
use crate::target::{Reg, VECTOR_BYTES};
use alloc::vec::Vec;

/// Whether `address` is neither known to be misaligned, nor a little way from some other pointer.
fn is_promising(graph: &mut Graph, address: Node) -> bool {
    graph.base_and_offset(address).1 % VECTOR_BYTES == 0
}

impl Sink {
    pub(super) fn may_be_aligned(&self, graph: &mut Graph) -> bool {
        let start = self.records.start(graph);
        self.is_whole(graph) && is_promising(graph, start)
    }
}

impl Writer<'_> {
    /// If a source may be aligned: its start and its step in an inner loop, which must both be.
    pub(super) fn alignment_of(&mut self, source: &Source) -> Option<[Node; 2]> {
        let start = source.records.start(self.graph);
        let mut turns = (0..self.analysis.body.inner.len().max(1)).map(Kind::Turn);
        let (first, step) = turns.find_map(|turn| self.graph.start_and_step(start, turn))?;
        let is_plain = source.lead >= 0 && source.when.is_none();
        let is_fit = |it| self.graph.is_fixed(it) && is_promising(self.graph, it);
        (is_plain && [first, step].into_iter().all(is_fit)).then_some([first, step])
    }

    /// Whether all that may be aligned is, if any may.
    pub(super) fn alignment_test(&mut self) -> Option<Reg> {
        let arrays = &self.analysis.arrays;
        let mut words: Vec<Node> = arrays
            .sources
            .iter()
            .filter_map(|source| self.alignment_of(source))
            .flatten()
            .collect();
        for sink in &arrays.sinks {
            words.extend(sink.may_be_aligned(self.graph).then(|| sink.records.start(self.graph)));
        }
        let all = words.into_iter().reduce(|a, b| self.graph.binary(Or, a, b))?;
        let low_bits = self.graph.with(And, all, VECTOR_BYTES - 1);
        let are_clear = self.graph.with(Eq, low_bits, 0);
        Some(self.predicate(are_clear))
    }
}
