//! Loads, and the addresses of arrays.
//!
//! An aligned vector, a *block*, cannot fault if it holds a byte that the scalar loop touches. Every
//! address of a block here is that of such a byte, or lies between two that are a record apart, or is
//! on the stack. That holds for a masked store too, even if its mask is empty.

use super::{Slot, State, Writer, unwritten};
use crate::mir::{Access, Area};
use crate::opt::vectorize::hvx::arrays::{Place, Records, Source};
use crate::opt::vectorize::hvx::graph::{Depends, Kind, Node};
use crate::target::Operator::*;
use crate::target::{Op, Reg, VECTOR_BYTES};
use alloc::vec::Vec;

/// A source that slides has its pointer at the last byte of a round's first vector.
const LAST_BYTE: i32 = VECTOR_BYTES - 1;

impl Writer<'_> {
    /// How many vectors the records of a round fill.
    fn vectors(&self, records: &Records) -> i32 {
        self.lanes() * records.walk.stride / VECTOR_BYTES
    }

    /// Adds what the arrays need before the first round to `state`.
    pub(super) fn start_arrays(&mut self, state: &mut State) {
        let arrays = &self.analysis.arrays;
        for (index, &Source { records, lead, slides, .. }) in arrays.sources.iter().enumerate() {
            let start = records.start(self.graph);
            if !self.graph.is_fixed(start) {
                continue;
            }
            let pointer = self.graph.with(Add, start, if slides { LAST_BYTE } else { 0 });
            state.insert(Slot::Pointer(index), self.word(pointer));
            if slides {
                state.insert(Slot::Block(index), self.block_at(start, lead.max(0), records.area));
            }
            if lead < 0 {
                let blocks = [lead, -1].map(|offset| self.block_at(start, offset, records.area));
                let before = self.align(&blocks, start)[0];
                let dealt = self.deal(
                    &alloc::vec![before; self.vectors(&records) as usize],
                    records.bytes as usize,
                );
                state.extend(
                    dealt
                        .into_iter()
                        .enumerate()
                        .map(|(class, it)| (Slot::Dealt(index, class), it)),
                );
            }
        }
        for (index, sink) in arrays.sinks.iter().enumerate() {
            let start = sink.records.start(self.graph);
            state.insert(Slot::SinkPointer(index), self.word(start));
        }
    }

    /// What a slot of an array holds in the next round.
    pub(super) fn advance(&mut self, slot: Slot) -> Reg {
        let arrays = &self.analysis.arrays;
        let stride = match slot {
            Slot::Pointer(index) => arrays.sources[index].records.walk.stride,
            Slot::SinkPointer(index) => arrays.sinks[index].records.walk.stride,
            // An aligned vector takes nothing from the block before.
            Slot::Block(index) if self.reads_aligned(index) => return self.state[&slot],
            Slot::Block(index) => {
                return self.blocks(index)[self.vectors(&arrays.sources[index].records) as usize];
            }
            Slot::Dealt(index, class) => return self.dealt(index)[class],
            Slot::Iteration => 1,
            Slot::Carried(..) => unreachable!("it is of no array"),
        };
        self.emit_imm(Op::AddImm, &[self.state[&slot]], self.lanes() * stride)
    }

    pub(super) fn loaded(&mut self, node: Node, part: usize) -> Reg {
        match self.analysis.arrays.places[&node] {
            Place::Table(table) => self.look_up(&table, part),
            Place::Field { source, field, delay } => {
                let Records { bytes, fields, .. } = self.analysis.arrays.sources[source].records;
                let (from, lanes) = self.earlier(8 * bytes as u32, part, delay);
                let class = from * fields + field;
                let now = self.dealt(source)[class];
                let before = self.state.get(&Slot::Dealt(source, class)).copied().unwrap_or(now);
                self.slide(now, before, lanes * bytes)
            }
        }
    }

    /// The round's records of a source, dealt by part and then by field.
    fn dealt(&mut self, index: usize) -> Vec<Reg> {
        let Source { records, lead, slides, when } = self.analysis.arrays.sources[index];
        let start = self.round_start(index);
        let offsets = (0..self.vectors(&records)).map(|vector| vector * VECTOR_BYTES);
        let vectors = if let Some(when) = when {
            self.read_sometimes(&records, when, start)
        } else if self.reads_aligned(index) {
            let within = if slides { LAST_BYTE } else { 0 };
            offsets.map(|offset| self.block_at(start, offset + within, records.area)).collect()
        } else if !slides && lead <= 0 && self.left.is_none() {
            offsets
                .map(|offset| self.load(Op::HvxLoadUnaligned, start, offset, records.area))
                .collect()
        } else {
            let blocks = self.blocks(index);
            // Whole vectors make no difference to the alignment.
            let like = if slides { records.start(self.graph) } else { start };
            self.align(&blocks, like)
        };
        self.deal(&vectors, records.bytes as usize)
    }

    fn reads_aligned(&mut self, index: usize) -> bool {
        self.is_aligned && self.alignment_of(&self.analysis.arrays.sources[index]).is_some()
    }

    /// The address of the round's first record.
    fn round_start(&mut self, index: usize) -> Node {
        let Source { records, slides, .. } = self.analysis.arrays.sources[index];
        match self.state.get(&Slot::Pointer(index)) {
            Some(&pointer) => {
                let pointer = self.graph.reg(pointer);
                self.graph.with(Sub, pointer, if slides { LAST_BYTE } else { 0 })
            }
            None => {
                let (start, first) =
                    (records.start(self.graph), self.graph.reg(self.state[&Slot::Iteration]));
                self.graph.plus(start, first, records.walk.stride)
            }
        }
    }

    /// The blocks that hold the first byte of the round's records, and the last byte of each vector of them.
    fn blocks(&mut self, index: usize) -> Vec<Reg> {
        let Source { records, lead, .. } = self.analysis.arrays.sources[index];
        let start = self.round_start(index);
        let first = self.state.get(&Slot::Block(index)).copied();
        let mut blocks =
            alloc::vec![first.unwrap_or_else(|| self.block_at(start, lead.max(0), records.area))];
        for vector in 0..self.vectors(&records) {
            let offset = vector * VECTOR_BYTES + LAST_BYTE;
            blocks.push(match self.left {
                Some(_) => {
                    let address = self.no_further(start, offset, &records, 0);
                    self.block_at(address, 0, records.area)
                }
                None => self.block_at(start, offset, records.area),
            });
        }
        blocks
    }

    /// `start + offset`, or else the round's last byte, if its records end in `gap` bytes that are not touched.
    pub(super) fn no_further(
        &mut self,
        start: Node,
        offset: i32,
        records: &Records,
        gap: i32,
    ) -> Node {
        let (lanes, last) = (self.lanes(), self.graph.number(-1 - gap));
        let count = self.left.unwrap_or_else(|| self.graph.number(lanes));
        let last = self.graph.plus(last, count, records.walk.stride);
        let offset = self.graph.with(Smin, last, offset);
        self.graph.binary(Add, start, offset)
    }

    /// The vectors that start at an address like `start`, from the blocks that they lie across.
    fn align(&mut self, blocks: &[Reg], start: Node) -> Vec<Reg> {
        let start = self.word(start);
        let short = self.emit_imm(Op::SubFromImm, &[start], 0);
        blocks.windows(2).map(|two| self.emit(Op::HvxAlignLeft, &[two[1], two[0], short])).collect()
    }

    pub fn block_at(&mut self, base: Node, offset: i32, area: Area) -> Reg {
        self.load(Op::HvxLoad, base, offset, area)
    }

    pub(super) fn load(&mut self, op: Op, base: Node, offset: i32, area: Area) -> Reg {
        let (base, offset) = self.address(op, base, offset);
        let is_in_round = self.homes.get(&base.unit()).is_some_and(|&home| home > 0);
        let access = Access { group: self.group.filter(|_| is_in_round), ..Access::to(area) };
        self.place(unwritten(op, &[base], &[offset]).accessing(access))
    }

    /// A register and an immediate for `op`.
    pub(super) fn address(&mut self, op: Op, base: Node, offset: i32) -> (Reg, i32) {
        let address = self.graph.with(Add, base, offset);
        let near = self.graph.with_number(address, Add).filter(|sum| op.row().fits(&[sum.1]));
        let (base, offset) = near.unwrap_or((address, 0));
        (self.word(base), offset)
    }

    pub(super) fn filled(&mut self) -> Node {
        match self.left {
            Some(_) => self.graph.node(Kind::Filled, (0, 1), Depends::ITERATION),
            None => self.graph.number(1),
        }
    }

    /// For each block that the round's records lie across, from `start`: the bytes of the fields
    /// whose `conditions` hold.
    pub(super) fn block_masks(
        &mut self,
        records: &Records,
        conditions: &[Node],
        start: Node,
    ) -> Vec<Reg> {
        let (bits, filled) = (8 * records.bytes as u32, self.filled());
        let classes =
            (0..self.parts(bits)).flat_map(|part| conditions.iter().map(move |&it| (part, it)));
        let dealt = classes.map(|(part, when)| {
            let when = self.graph.binary(And, when, filled);
            self.ones_where(when, bits, part)
        });
        let dealt: Vec<Reg> = dealt.collect();
        let (masks, none) = (self.gather(&dealt, records.bytes as usize), self.all(0));
        let (masks, start) = ([&[none], &masks[..], &[none]].concat(), self.word(start));
        let moved = masks.windows(2).map(|two| {
            let moved = self.emit(Op::HvxAlignLeft, &[two[1], two[0], start]);
            self.nonzero_bytes(moved)
        });
        moved.collect()
    }

    /// `start + offset`; or the stack, if `mask` shows that the loop does not touch that block.
    pub(super) fn unless_empty(&mut self, start: Node, offset: i32, mask: Reg) -> Node {
        let count = self.count_bits(mask);
        let (count, stack) = (self.graph.reg(count), self.graph.reg(Reg::SP));
        let (is_empty, address) =
            (self.graph.with(Eq, count, 0), self.graph.with(Add, start, offset));
        self.graph.select(is_empty, stack, address)
    }

    /// The round's records of a source whose last field is read only `when` that holds.
    fn read_sometimes(&mut self, records: &Records, when: Node, start: Node) -> Vec<Reg> {
        let mut conditions = alloc::vec![self.graph.number(0); records.fields - 1];
        conditions.push(when);
        let masks =
            (0..).step_by(VECTOR_BYTES as usize).zip(self.block_masks(records, &conditions, start));
        let blocks = masks.map(|(offset, mask)| {
            let address = self.unless_empty(start, offset, mask);
            self.block_at(address, 0, records.area)
        });
        let (blocks, start) = (Vec::from_iter(blocks), self.word(start));
        blocks.windows(2).map(|two| self.emit(Op::HvxAlign, &[two[1], two[0], start])).collect()
    }
}
