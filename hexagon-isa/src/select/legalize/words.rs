//! Moves between a value, its words and its lanes.
//!
//! Taking apart what was just put together yields the original parts, so a chain of lane-by-lane
//! operations packs its lanes only where something needs the words.

use super::rewriter::{Rewriter, Values};
use alloc::vec::Vec;
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64, I128};
use cranelift_codegen::ir::{
    Endianness, InstBuilder, InstructionData, MemFlagsData, Opcode, Type, Value,
};

pub(super) fn int_type(bits: u32) -> Type {
    match bits {
        8 => I8,
        16 => I16,
        32 => I32,
        64 => I64,
        _ => I128,
    }
}

pub(super) fn word_type(ty: Type) -> Type {
    int_type(ty.bits().min(64))
}

pub(super) fn word_count(ty: Type) -> usize {
    ty.bits().div_ceil(64) as usize
}

/// The low `bits` bits, of which there is at least one.
pub(super) fn ones(bits: u32) -> u128 {
    u128::MAX >> (128 - bits)
}

/// The highest bit of a lane of `ty`.
pub(super) fn sign_bit(ty: Type) -> u128 {
    1 << (ty.lane_bits() - 1)
}

/// A word with `lane` in each of its lanes of `bits` bits.
pub(super) fn repeat(lane: u128, bits: u32) -> u64 {
    let mask = ones(bits) as u64;
    (lane as u64 & mask) * (u64::MAX / mask)
}

/// The word that is made of up to eight `bytes`.
pub(super) fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))
}

impl Rewriter<'_> {
    /// The instruction in the layout that defines `value`, which fits a word.
    pub fn definition(&self, value: Value) -> Option<InstructionData> {
        let inst = self.func.dfg.value_def(self.resolve(value)).inst()?;
        Some(self.func.dfg.insts[inst])
    }

    /// The operands of the `opcode` instruction that defines `value`, if one does.
    pub fn operands<const N: usize>(&self, opcode: Opcode, value: Value) -> Option<[Value; N]> {
        let data = self.definition(value).filter(|data| data.opcode() == opcode)?;
        data.arguments(&self.func.dfg.value_lists).try_into().ok()
    }

    /// The bits of the lowest word of `value`, if they are known.
    pub fn known(&self, value: Value) -> Option<u64> {
        let [value] = self.operands(Opcode::Bitcast, value).unwrap_or([value]);
        match self.definition(value)? {
            InstructionData::UnaryConst { constant_handle, .. } => {
                Some(little_endian(self.func.dfg.constants.get(constant_handle).as_slice()))
            }
            InstructionData::UnaryImm { imm, .. } => Some(imm.bits() as u64),
            InstructionData::UnaryIeee32 { imm, .. } => Some(imm.bits().into()),
            InstructionData::UnaryIeee64 { imm, .. } => Some(imm.bits()),
            _ => None,
        }
    }

    /// The constant of type `ty` that has the low bits of `lane` in every lane.
    pub fn constant(&mut self, ty: Type, lane: u128) -> Value {
        let words: Values = if ty.lane_bits() == 128 {
            let halves = [lane as u64, (lane >> 64) as u64].map(|half| self.word(I64, half));
            halves.into_iter().cycle().take(word_count(ty)).collect()
        } else {
            let word = self.word(word_type(ty), repeat(lane, ty.lane_bits()));
            Values::from_elem(word, word_count(ty))
        };
        self.assemble(ty, &words)
    }

    /// The integer constant of type `ty` that has the low bits of `bits`.
    pub fn word(&mut self, ty: Type, bits: u64) -> Value {
        self.verbatim().iconst(ty, (bits & ones(ty.bits()) as u64) as i64)
    }

    /// The bits of `value`, which fits a word, as a register of type `ty`.
    pub fn cast(&mut self, ty: Type, value: Value) -> Value {
        let mut value = self.resolve(value);
        if let Some([original]) = self.operands(Opcode::Bitcast, value)
            && self.ty(value) != ty
        {
            value = original;
        }
        match self.known(value) {
            _ if self.ty(value) == ty => value,
            Some(bits) if ty.is_int() => self.word(ty, bits),
            Some(bits) if ty == F32 => self.verbatim().f32const(Ieee32::with_bits(bits as u32)),
            Some(bits) if ty == F64 => self.verbatim().f64const(Ieee64::with_bits(bits)),
            _ => self.bitcast_verbatim(ty, value),
        }
    }

    pub fn bitcast_verbatim(&mut self, ty: Type, value: Value) -> Value {
        let little = MemFlagsData::new().with_endianness(Endianness::Little);
        self.verbatim().bitcast(ty, little, value)
    }

    pub fn words(&mut self, value: Value) -> Values {
        match self.ty(value) {
            ty @ (F32 | F64) => Values::from_slice(&[self.cast(ty.as_int(), value)]),
            ty if self.legal.is_hvx(ty) => self.words_of_vector(value),
            _ => self.replacements(value),
        }
    }

    /// The bits of `value` as a value of type `ty`.
    pub fn reinterpret(&mut self, ty: Type, value: Value) -> Value {
        let words = self.words(value);
        self.assemble(ty, &words)
    }

    /// The value of type `ty` whose words are `f` of the corresponding words of `args`.
    pub fn map_words<const N: usize>(
        &mut self,
        ty: Type,
        args: [Value; N],
        mut f: impl FnMut(&mut Self, [Value; N]) -> Value,
    ) -> Value {
        let args = args.map(|arg| self.words(arg));
        let words: Values =
            (0..word_count(ty)).map(|i| f(self, args.each_ref().map(|words| words[i]))).collect();
        self.assemble(ty, &words)
    }

    /// The integer `value`, truncated or zero-extended to `ty`.
    pub fn resize(&mut self, ty: Type, value: Value) -> Value {
        self.resize_with(Opcode::Uextend, ty, value)
    }

    /// The integer `value`, truncated to `ty` or widened by the opcode `extend`.
    pub fn resize_with(&mut self, extend: Opcode, ty: Type, value: Value) -> Value {
        match self.ty(value) {
            from if from == ty => value,
            from if from.bits() > ty.bits() => self.ireduce(ty, value),
            _ => self.unary(extend, ty, value),
        }
    }

    /// The lower and upper halves of an integer.
    pub fn halves(&mut self, value: Value) -> [Value; 2] {
        let ty = self.ty(value);
        let half = int_type(ty.bits() / 2);
        if ty == I128 {
            let words = self.words(value);
            [words[0], words[1]]
        } else if let Some(halves) = self.operands(Opcode::Iconcat, value) {
            halves
        } else if let Some(bits) = self.known(value) {
            [bits, bits >> half.bits()].map(|bits| self.word(half, bits))
        } else {
            self.isplit(value).into()
        }
    }

    /// The integer of type `ty` at bit `offset` of `word`. Its size divides `offset`.
    pub fn field(&mut self, ty: Type, mut word: Value, mut offset: u32) -> Value {
        // Half of a register pair comes for free, as does an operand of `iconcat`.
        while self.ty(word) != ty
            && (self.ty(word) == I64 || self.operands::<2>(Opcode::Iconcat, word).is_some())
        {
            let half = self.ty(word).bits() / 2;
            word = self.halves(word)[(offset / half) as usize];
            offset %= half;
        }
        let shifted = self.ushr_imm_u(word, i64::from(offset));
        self.resize(ty, shifted)
    }

    /// `word` with the integer `field` at bit `offset`.
    fn with_field(&mut self, word: Value, offset: u32, field: Value) -> Value {
        let (ty, bits) = (self.ty(word), self.ty(field).bits());
        if ty.bits() == bits {
            field
        } else if ty == I64 || ty.bits() == 2 * bits {
            let half = ty.bits() / 2;
            let (mut halves, index) = (self.halves(word), (offset / half) as usize);
            halves[index] = self.with_field(halves[index], offset % half, field);
            self.iconcat(halves[0], halves[1])
        } else {
            let others = self.word(ty, !(ones(bits) << offset) as u64);
            let others = self.band(word, others);
            let field = self.uextend(ty, field);
            let field = self.ishl_imm_u(field, i64::from(offset));
            self.bor(others, field)
        }
    }

    /// Lane `index` of the value that `words` make up, taken to have lanes of type `lane`.
    pub fn lane(&mut self, lane: Type, words: &[Value], index: u32) -> Value {
        let offset = index * lane.bits();
        let words = &words[offset as usize / 64..][..word_count(lane)];
        if lane.bits() == 128 {
            return self.assemble(lane, words);
        }
        let field = self.field(lane.as_int(), words[0], offset % 64);
        self.assemble(lane, &[field])
    }

    /// `vector` with `lane` at `index`.
    pub fn with_lane(&mut self, vector: Value, index: u32, lane: Value) -> Value {
        let offset = index * self.ty(lane).bits();
        let mut words = self.words(vector);
        for (word, field) in words[offset as usize / 64..].iter_mut().zip(self.words(lane)) {
            *word = self.with_field(*word, offset % 64, field);
        }
        self.assemble(self.ty(vector), &words)
    }

    /// The bits of `value`, cut into values of type `lane`.
    pub fn cut(&mut self, lane: Type, value: Value) -> Vec<Value> {
        let words = self.words(value);
        let count = self.ty(value).bits() / lane.bits();
        (0..count).map(|index| self.lane(lane, &words, index)).collect()
    }

    /// The lanes of `value`. A scalar has one.
    pub fn lanes(&mut self, value: Value) -> Vec<Value> {
        self.cut(self.ty(value).lane_type(), value)
    }

    /// The value of type `ty` whose bits are those of `parts`, which all have one size.
    pub fn join(&mut self, ty: Type, parts: &[Value]) -> Value {
        let mut words: Values = parts.iter().flat_map(|&part| self.words(part)).collect();
        while words.len() > word_count(ty) {
            words = words.chunks(2).map(|pair| self.iconcat(pair[0], pair[1])).collect();
        }
        self.assemble(ty, &words)
    }

    /// `value` with the bytes of each lane reversed.
    pub fn swap_lane_bytes(&mut self, value: Value) -> Value {
        let ty = self.ty(value);
        match ty.lane_bits() {
            8 => value,
            16 if ty.is_vector() => self.map_words(ty, [value], |r, [word]| {
                let low_bytes = r.word(r.ty(word), repeat(0xff, 16));
                let (up, down) = (r.ishl_imm_u(word, 8), r.ushr_imm_u(word, 8));
                r.bitselect(low_bytes, down, up)
            }),
            bits => {
                let lanes = self.cut(int_type(bits), value);
                let lanes: Values = lanes.into_iter().map(|lane| self.bswap(lane)).collect();
                self.join(ty, &lanes)
            }
        }
    }

    /// Combines `values`, of which there are a power of two, in a balanced tree.
    pub fn reduce(
        &mut self,
        mut values: Values,
        mut f: impl FnMut(&mut Self, Value, Value) -> Value,
    ) -> Value {
        while values.len() > 1 {
            values = values.chunks(2).map(|pair| f(self, pair[0], pair[1])).collect();
        }
        values[0]
    }

    /// One word that is zero exactly if `value` is.
    pub fn any_bits(&mut self, value: Value) -> Value {
        let words = self.words(value);
        self.reduce(words, |r, x, y| r.bor(x, y))
    }
}
