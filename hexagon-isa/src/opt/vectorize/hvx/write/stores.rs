//! Stores. One that is masked goes to blocks, under the same rule as a load in `memory`.

use super::{Slot, Writer};
use crate::mir::{Access, Inst};
use crate::opt::vectorize::hvx::arrays::Sink;
use crate::target::{Op, Reg, VECTOR_BYTES};
use alloc::vec::Vec;

impl Writer<'_> {
    /// Computes what the round stores to a sink, and returns the stores.
    pub(super) fn stores(&mut self, index: usize) -> Vec<Inst> {
        let sink @ Sink { records, values } = &self.analysis.arrays.sinks[index];
        let (bits, pointer) = (8 * records.bytes as u32, self.state[&Slot::SinkPointer(index)]);
        let (zero, start) = (self.graph.number(0), self.graph.reg(pointer));
        let classes =
            (0..self.parts(bits)).flat_map(|part| values.iter().map(move |&it| (part, it)));
        let dealt: Vec<Reg> =
            classes.map(|(part, it)| self.low(it.map_or(zero, |it| it.0), bits, part)).collect();
        let data = self.gather(&dealt, records.bytes as usize);
        let access = Access { group: self.group, ..Access::to(records.area) };
        if sink.is_whole(self.graph) && self.left.is_none() {
            let op = if self.is_aligned && sink.may_be_aligned(self.graph) {
                Op::HvxStore
            } else {
                Op::HvxStoreUnaligned
            };
            let stores = (0..).step_by(VECTOR_BYTES as usize).zip(data).map(|(offset, vector)| {
                let (base, offset) = self.address(op, start, offset);
                Inst::new(op, &[base, vector], &[offset]).accessing(access)
            });
            return stores.collect();
        }

        let conditions: Vec<_> = values.iter().map(|it| it.map_or(zero, |it| it.1)).collect();
        let is_certain = conditions.iter().all(|&when| self.graph.as_number(when).is_some());
        let masks = self.block_masks(records, &conditions, start);
        let data = [&data[..1], &data, &data[data.len() - 1..]].concat();
        let unwritten = conditions.iter().rev().take_while(|&&when| when == zero).count();
        let stores = (0..).step_by(VECTOR_BYTES as usize).zip(data.windows(2)).zip(masks);
        let stores = stores.map(|((offset, two), mask)| {
            let vector = self.emit(Op::HvxAlignLeft, &[two[1], two[0], pointer]);
            let address = match is_certain && conditions[0] != zero {
                true => self.no_further(start, offset, records, unwritten as i32 * records.bytes),
                false => self.unless_empty(start, offset, mask),
            };
            Inst::new(Op::HvxStoreMasked, &[self.word(address), mask, vector], &[0])
                .accessing(access)
        });
        stores.collect()
    }
}
