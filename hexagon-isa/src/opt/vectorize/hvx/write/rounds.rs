//! Writes the new loop: its tests, the full rounds, a last one for what is left, and the results.

use super::reduce::Keeping;
use super::{Form, Slot, State, Writer};
use crate::mir::{Block, Edge, Exit};
use crate::opt::vectorize::hvx::graph::{Kind, Node};
use crate::opt::vectorize::hvx::overlap::MAX_TRIPS;
use crate::opt::vectorize::hvx::read::InnerLoop;
use crate::target::Operator::*;
use crate::target::{Op, Reg};
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::FxHashMap;

/// How often the new loop is taken to go round.
const USUAL_ROUNDS: u8 = 10;

/// Where a loop that has been written goes.
pub(crate) struct Ends {
    /// The block to go to if a test fails.
    pub refused: Block,
    /// The way out of the scalar loop.
    pub done: Edge,
}

impl Writer<'_> {
    /// Writes the whole for `trips` iterations, under `tests`. Returns the blocks of each version of a full round.
    pub fn write_loop(&mut self, trips: Node, tests: &[Node], ends: &Ends) -> Vec<Vec<Block>> {
        let keepings = self.keepings();
        self.count_uses(&keepings);
        self.test(trips, tests, ends.refused);
        let mut state = State::from([(Slot::Iteration, self.emit_imm(Op::Set, &[], 0))]);
        self.start_arrays(&mut state);
        self.start_carried(&keepings, &mut state);

        let rounds = self.graph.with(Sar, trips, self.lanes().ilog2() as i32);
        let mut versions = Vec::new();
        let edges = self.unless_none(rounds, &state, |this| {
            let mut version = |this: &mut Self, is_aligned| {
                let first_block = this.func.order.len();
                this.is_aligned = is_aligned;
                let ways = this.full_rounds(&keepings, &state, rounds);
                this.is_aligned = false;
                versions.push(this.func.order[first_block..].to_vec());
                ways
            };
            let (general, way_out) = version(this, false);
            let Some(are_aligned) = this.alignment_test() else { return (general, vec![way_out]) };
            let ((aligned, other_way_out), choice) =
                (version(this, true), this.func.new_block(false));
            this.func.blocks[choice].branch(are_aligned, aligned, general);
            (Edge::to(choice), vec![way_out, other_way_out])
        });
        self.join(&state, edges);

        let left = self.graph.with(And, trips, self.lanes() - 1);
        self.floor = 1;
        let state = self.state.clone();
        let edges = self.unless_none(left, &state, |this| {
            let (edge, _) = this.open(&[]);
            (this.left, this.floor) = (Some(left), 2);
            let next = this.round(&keepings);
            let end = this.close();
            this.func.blocks[end].jump(Edge { target: end, args: next.into_values().collect() });
            (this.left, this.floor) = (None, 1);
            (edge, vec![(end, 0)])
        });
        self.close();
        self.join(&state, edges);
        self.hand_on(&keepings, trips, &ends.done);
        versions
    }

    fn count_uses(&mut self, keepings: &[Keeping]) {
        let kept = keepings.iter().map(|keeping| match *keeping {
            Keeping::Delay(own) | Keeping::Lanes(own) => own.next,
            Keeping::Sum(term) => term,
        });
        let stored =
            self.analysis.arrays.sinks.iter().flat_map(|sink| sink.values.iter().flatten());
        let turning = self.analysis.body.inner.iter().flat_map(|inner| &inner.carried);
        let roots =
            stored.flat_map(|it| [it.0, it.1]).chain(turning.flat_map(|it| [it.first, it.next]));
        let needed = self.analysis.arrays.sources.iter().filter_map(|source| source.when);
        self.graph.count_uses(roots.chain(kept).chain(needed));
    }

    /// Goes on only if the count is in the range that the graph takes it to have, and the tests hold.
    pub fn test(&mut self, trips: Node, tests: &[Node], refused: Block) {
        let require = |this: &mut Self, pred: Reg| {
            let (block, next) = (this.block(), this.func.new_block(false));
            this.func.blocks[block].branch(pred, Edge::to(next), Edge::to(refused));
            this.func.blocks[block].likely_edge = Some(0);
            this.go_on_in(next);
        };
        if self.graph.as_number(trips).is_none() {
            let trips = self.word(trips);
            let is_bounded = self.emit_imm(Op::CmpLeuImm, &[trips], MAX_TRIPS);
            require(self, is_bounded);
        }
        for &test in self.analysis.body.assumed.iter().chain(tests) {
            if self.graph.as_number(test) != Some(1) {
                let holds = self.predicate(test);
                require(self, holds);
            }
        }
    }

    /// Ends the current block with the code that `write` makes, which `count` of zero skips. That
    /// returns its way in and its ways out. Returns all the ways out, as blocks and their edges.
    fn unless_none(
        &mut self,
        count: Node,
        state: &State,
        write: impl FnOnce(&mut Self) -> (Edge, Vec<(Block, usize)>),
    ) -> Vec<(Block, usize)> {
        let is_none = self.graph.with(Eq, count, 0);
        let (block, known) = (self.block(), self.graph.as_number(is_none));
        let skip = Edge { target: block, args: state.values().copied().collect() };
        if known == Some(1) {
            self.func.blocks[block].jump(skip);
            return [(block, 0)].into();
        }
        let (way_in, mut ways_out) = write(self);
        if known.is_some() {
            self.func.blocks[block].jump(way_in);
            return ways_out;
        }
        let is_none = self.predicate(is_none);
        self.func.blocks[block].branch(is_none, skip, way_in);
        ways_out.push((block, 0));
        ways_out
    }

    /// Opens a scope that starts from a state like `like`, and returns the edge to it from that.
    fn open_with(&mut self, like: &State) -> Edge {
        let (edge, params) = self.open(&Vec::from_iter(like.values().copied()));
        self.state = like.keys().copied().zip(params).collect();
        edge
    }

    fn join(&mut self, like: &State, edges: Vec<(Block, usize)>) {
        let target = self.open_with(like).target;
        edges
            .into_iter()
            .for_each(|(block, edge)| self.func.blocks[block].edges[edge].target = target);
    }

    fn full_rounds(
        &mut self,
        keepings: &[Keeping],
        first: &State,
        rounds: Node,
    ) -> (Edge, (Block, usize)) {
        let (preheader, rounds) = (self.func.new_block(false), self.word(rounds));
        let (count, edge) =
            (self.func.append(preheader, Op::Count, &[rounds], &[]), self.open_with(first));
        self.group = self.analysis.body.inner.is_empty().then(|| self.func.new_group()).flatten();
        let back = Edge { target: edge.target, args: self.round(keepings).into_values().collect() };
        self.group = None;
        let end = self.close();
        self.func.blocks[preheader].jump(edge);
        let data = &mut self.func.blocks[end];
        (data.exit, data.edges) = (Exit::Repeat(count), [back.clone(), back].into());
        data.usual_trips = self.analysis.body.inner.is_empty().then_some(USUAL_ROUNDS);
        (Edge::to(preheader), (end, 1))
    }

    /// Writes a round, with its stores last. Returns the state after it.
    fn round(&mut self, keepings: &[Keeping]) -> State {
        self.resume_carried(keepings);
        for (index, inner) in self.analysis.body.inner.iter().enumerate() {
            self.inner_loop(index, inner);
        }
        let stores: Vec<_> =
            (0..self.analysis.arrays.sinks.len()).flat_map(|index| self.stores(index)).collect();
        let mut next = self.state.clone();
        self.advance_carried(keepings, &mut next);
        let mut advance = |this: &mut Self, wanted: fn(&Slot) -> bool| {
            let slots = next.iter_mut().filter(|slot| wanted(slot.0) && this.left.is_none());
            let slots: Vec<_> = slots.collect();
            slots.into_iter().for_each(|(&slot, reg)| *reg = this.advance(slot));
        };
        advance(self, |slot| matches!(slot, Slot::Block(_) | Slot::Dealt(..)));
        let (block, loc) = (self.block(), self.loc);
        self.func.blocks[block].insts.extend(stores.into_iter().map(|store| store.at(loc)));
        advance(self, |slot| {
            matches!(slot, Slot::Iteration | Slot::Pointer(_) | Slot::SinkPointer(_))
        });
        next
    }

    fn inner_loop(&mut self, index: usize, inner: &InnerLoop) {
        let mut firsts = vec![self.emit_imm(Op::Set, &[], 0)];
        let mut sizes = Vec::new();
        for carried in &inner.carried {
            let is_sum = matches!(self.graph[carried.next].kind, Kind::Binary(Add | Sub, ..));
            let parts = self.all_parts(carried.first, carried.node);
            let regs = if is_sum { self.paired(parts) } else { parts };
            sizes.push(regs.len());
            firsts.extend(regs);
        }
        let turns = self.word(inner.turns);
        let (before, (edge, params)) = (self.block(), self.open(&firsts));
        if let Some(turn) = self.graph.find(Kind::Turn(index)) {
            self.define(turn, Form::Word, params[0]);
        }
        let (mut rest, mut are_paired) = (&params[1..], Vec::new());
        for (carried, size) in inner.carried.iter().zip(sizes) {
            let own;
            (own, rest) = rest.split_at(size);
            are_paired.push(own[0].is_pair());
            let halves =
                (0..2).flat_map(|half| own.iter().filter_map(move |reg| reg.parts().nth(half)));
            self.define_parts(carried.node, halves);
        }
        let mut nexts = Vec::new();
        for (carried, is_paired) in inner.carried.iter().zip(are_paired) {
            let parts = self.all_parts(carried.next, carried.node);
            nexts.extend(if is_paired { self.paired(parts) } else { parts });
        }
        let results = inner.results.iter().filter_map(|&after| match self.graph[after].kind {
            Kind::After(node) => Some((after, self.all_parts(node, after))),
            _ => None,
        });
        let results: Vec<_> = results.collect();
        nexts.insert(0, self.emit_imm(Op::AddImm, &[params[0]], 1));

        let (body, after) = (self.close(), self.func.new_block(false));
        let count = self.func.append(before, Op::Count, &[turns], &[]);
        self.func.blocks[before].jump(edge);
        let data = &mut self.func.blocks[body];
        (data.exit, data.edges) = (
            Exit::Repeat(count),
            [Edge { target: body, args: nexts.into() }, Edge::to(after)].into(),
        );
        self.go_on_in(after);
        results.into_iter().for_each(|(node, parts)| self.define_parts(node, parts));
    }

    /// Parts in the pairs that widening makes, where a multiply can add to them.
    fn paired(&mut self, parts: Vec<Reg>) -> Vec<Reg> {
        let (lows, highs) = parts.split_at(parts.len() / 2);
        let pairs = lows.iter().zip(highs).map(|(&low, &high)| match self.func.owner(low.unit()) {
            whole if whole.is_pair() && [whole.low(), whole.high()] == [low, high] => whole,
            _ => self.emit(Op::HvxCombine, &[high, low]),
        });
        if lows.is_empty() { parts.clone() } else { pairs.collect() }
    }

    fn hand_on(&mut self, keepings: &[Keeping], trips: Node, done: &Edge) {
        self.resume_carried(keepings);
        let (body, last) = (&self.analysis.body, self.graph.with(Sub, trips, 1));
        let mut changes: FxHashMap<_, _> = self
            .graph
            .find(Kind::Iteration)
            .map(|iteration| (iteration, last))
            .into_iter()
            .collect();
        for (index, carried) in body.carried.iter().enumerate() {
            changes.insert(carried.next, self.finish(keepings, index, last));
        }
        let words = body.outputs.iter().map(|&output| {
            let value = self.graph.replace(output, &mut changes);
            self.word(value)
        });
        let mut words = Vec::from_iter(words).into_iter();
        let args = done.args.iter().map(|arg| {
            match Vec::from_iter(words.by_ref().take(arg.parts().count()))[..] {
                [low, high] => self.emit(Op::Combine, &[high, low]),
                ref one => one[0],
            }
        });
        let (args, block) = (args.collect(), self.block());
        self.func.blocks[block].jump(Edge { target: done.target, args });
    }
}
