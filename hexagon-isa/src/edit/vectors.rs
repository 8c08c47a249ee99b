//! Sequences of HVX instructions that both lowering and the vectoriser need.

use crate::mir::{Access, Area, Function, Inst, Link, Reference};
use crate::target::{Op, Reg, RelocTarget, VECTOR_BYTES};
use alloc::vec::Vec;

impl Function {
    /// Appends `load`, of a part of `vector`. It goes by way of the frame, since `vextract` stalls the core.
    pub fn read_lane(&mut self, out: &mut Vec<Inst>, vector: Reg, load: Op, offset: i32) -> Reg {
        let start = self.frame.lane_buffer() as i32;
        let within = self.emit(out, Op::AddImm, &[Reg::SP], &[start + VECTOR_BYTES]);
        let buffer = self.emit(out, Op::AndImm, &[within], &[-VECTOR_BYTES]);
        out.push(
            Inst::new(Op::HvxStore, &[buffer, vector], &[0]).accessing(Access::to(Area::Parked)),
        );
        let load = self.new_inst(load, &[buffer], &[offset]).accessing(Access::to(Area::Parked));
        out.push(load);
        load.def()
    }

    /// Appends a count of the bits that `mask` has set.
    pub fn count_bits(&mut self, out: &mut Vec<Inst>, mask: Reg) -> Reg {
        let counts = self.emit(out, Op::HvxCountB, &[mask], &[]);
        self.read_lane(out, counts, Op::LoadUb, VECTOR_BYTES - 1)
    }

    /// Appends the making of a constant vector: from a word that it repeats, or from the constant pool.
    pub fn vector_constant(&mut self, out: &mut Vec<Inst>, bytes: &[u8], is_pic: bool) -> Reg {
        let (words, _) = bytes.as_chunks::<4>();
        if words.iter().all(|word| *word == words[0]) {
            let word = self.emit(out, Op::Set, &[], &[i32::from_le_bytes(words[0])]);
            return self.emit(out, Op::HvxSplatW, &[word], &[]);
        }
        let offset = self.constants.len() as i32;
        self.constants.extend(bytes);
        let known =
            self.symbols.iter().find(|entry| *entry.1 == RelocTarget::Data).map(|entry| entry.0);
        let pool = known.unwrap_or_else(|| self.symbols.push(RelocTarget::Data));
        let address = self.new_inst(if is_pic { Op::AddPc } else { Op::Set }, &[], &[offset]);
        let load = self.new_inst(Op::HvxLoadUnaligned, &[address.def()], &[0]);
        out.push(address.linked(Link::Symbol(pool, Reference::Direct)));
        out.push(load.accessing(Access::to_constant()));
        load.def()
    }
}
