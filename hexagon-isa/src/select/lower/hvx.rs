//! HVX values in memory, and their single lanes.

use super::Lowering;
use crate::mir::{Access, Function, Guard, Inst};
use crate::target::{Class, Op, Reg, VECTOR_BYTES};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Constant, Type};

impl Lowering<'_> {
    /// Appends what `make` does.
    fn appended<T>(&mut self, make: impl FnOnce(&mut Function, &mut Vec<Inst>) -> T) -> T {
        let mut insts = Vec::new();
        let made = make(&mut self.func, &mut insts);
        insts.into_iter().for_each(|inst| self.push(inst));
        made
    }

    /// A vector, or the pair of two.
    fn joined(&mut self, halves: &[Reg]) -> Reg {
        match *halves {
            [low, high] => self.compute(Op::HvxCombine, &[high, low], &[]),
            _ => halves[0],
        }
    }

    /// A base and an offset that a vector access can hold.
    fn vector_address(&mut self, base: Reg, offset: i32) -> (Reg, i32) {
        match Op::HvxLoad.row().fits(&[offset]) {
            true => (base, offset),
            false => (self.compute(Op::AddImm, &[base], &[offset]), 0),
        }
    }

    /// Takes `vmemu` if `access` is unaligned, as does a store.
    pub(super) fn load_vectors(
        &mut self,
        class: Class,
        base: Reg,
        offset: i32,
        access: Access,
    ) -> Reg {
        let op = if access.unaligned { Op::HvxLoadUnaligned } else { Op::HvxLoad };
        let halves = (0..=i32::from(class.is_pair())).map(|half| {
            let (base, offset) =
                self.vector_address(base, offset.wrapping_add(half * VECTOR_BYTES));
            let load = self.func.new_inst(op, &[base], &[offset]);
            self.push(load.accessing(Access { unaligned: false, ..access }));
            load.def()
        });
        let halves: Vec<Reg> = halves.collect();
        self.joined(&halves)
    }

    pub(super) fn store_vectors(&mut self, value: Reg, base: Reg, offset: i32, access: Access) {
        let op = if access.unaligned { Op::HvxStoreUnaligned } else { Op::HvxStore };
        let plain = Access { unaligned: false, ..access };
        // A store that traps must write nothing, so a pair that may span two pages tries its last byte first.
        if value.is_pair() && access.unaligned && access.trap.is_some() {
            let last = offset.wrapping_add(2 * VECTOR_BYTES - 1);
            let load = self.func.new_inst(Op::LoadUb, &[base], &[last]);
            self.push(load.accessing(plain));
            self.push(Inst::new(Op::StoreB, &[base, load.def()], &[last]).accessing(plain));
        }
        for (vector, distance) in value.parts().zip([0, VECTOR_BYTES]) {
            let (base, offset) = self.vector_address(base, offset.wrapping_add(distance));
            self.push(Inst::new(op, &[base, vector], &[offset]).accessing(plain));
        }
    }

    pub(super) fn constant_vectors(&mut self, constant: Constant) -> Reg {
        let (bytes, is_pic) =
            (self.clif.dfg.constants.get(constant).as_slice(), self.target.flags().is_pic());
        let halves = bytes.chunks(VECTOR_BYTES as usize);
        let halves: Vec<Reg> = self.appended(|func, out| {
            halves.map(|half| func.vector_constant(out, half, is_pic)).collect()
        });
        self.joined(&halves)
    }

    pub(super) fn either_vector(&mut self, guard: Guard, yes: Reg, no: Reg) -> Reg {
        let halves = yes.parts().zip(no.parts()).map(|(yes, otherwise)| {
            let copy = self.func.new_inst(Op::HvxCopy, &[yes], &[]);
            self.push(Inst { guard: Some(guard), otherwise, ..copy });
            copy.def()
        });
        let halves: Vec<Reg> = halves.collect();
        self.joined(&halves)
    }

    pub(super) fn count_mask_bits(&mut self, mask: Reg) -> Reg {
        self.appended(|func, out| func.count_bits(out, mask))
    }

    pub(super) fn vector_lane(&mut self, lane: Type, vectors: Reg, index: u8) -> Reg {
        let start = i32::from(index) * lane.bytes() as i32;
        let vector = if start < VECTOR_BYTES { vectors.low() } else { vectors.high() };
        self.appended(|func, out| {
            func.read_lane(out, vector, Op::load_of(lane.bytes()), start % VECTOR_BYTES)
        })
    }

    /// `vectors`, with one lane taken from `new`.
    pub(super) fn with_vector_lane(
        &mut self,
        lane: Type,
        vectors: Reg,
        index: u8,
        new: Reg,
    ) -> Reg {
        let start = i32::from(index) * lane.bytes() as i32;
        let [before, through] =
            [(Op::HvxFirst, start), (Op::HvxFirstOrAll, start + lane.bytes() as i32)].map(
                |(op, bytes)| {
                    let bytes = self.compute(Op::Set, &[], &[bytes]);
                    self.compute(op, &[bytes], &[])
                },
            );
        let mask = self.compute(Op::HvxQAndNot, &[through, before], &[]);
        let mut halves: Vec<Reg> = vectors.parts().collect();
        let changed = &mut halves[(start / VECTOR_BYTES) as usize];
        *changed = self.compute(Op::HvxMux, &[mask, new, *changed], &[]);
        self.joined(&halves)
    }
}
