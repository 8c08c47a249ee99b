//! `shuffle` and `swizzle`.
//!
//! A constant shuffle is solved one word of the result at a time. Each recogniser is given the
//! eight byte indices of that word, and builds it if they have the recogniser's shape.

use super::packed;
use super::rewriter::{Rewriter, Values};
use super::words::int_type;
use cranelift_codegen::ir::types::{I8, I8X16, I32, I64};
use cranelift_codegen::ir::{
    InstBuilder, MemFlagsData, Opcode, StackSlotData, StackSlotKind, Value,
};

/// The size of an `i8x16`.
const BYTES: u8 = 16;

/// A word of the result: which byte of `sources` goes to each of its bytes.
struct Word<'a> {
    sources: &'a [Value],
    indices: [u32; 8],
}

impl Word<'_> {
    /// The source word of byte `position`.
    fn source(&self, position: usize) -> Value {
        self.sources[self.indices[position] as usize / 8]
    }

    fn has_shape(&self, index_at: impl Fn(u32) -> u32) -> bool {
        (0..8).all(|position| self.indices[position as usize] == index_at(position))
    }

    /// The index of the first byte of the source word of byte `position`.
    fn base(&self, position: u32) -> u32 {
        self.indices[position as usize] & !7
    }

    /// The size in bytes of the widest lanes that move whole.
    fn lane_size(&self) -> u32 {
        let moves_whole = |&size: &u32| {
            self.has_shape(|at| self.indices[(at - at % size) as usize] / size * size + at % size)
        };
        [8, 4, 2].into_iter().find(moves_whole).unwrap_or(1)
    }

    /// The lane of `size` bytes that goes to byte `position`.
    fn lane(&self, r: &mut Rewriter, size: u32, position: u32) -> Value {
        r.lane(int_type(8 * size), self.sources, self.indices[position as usize] / size)
    }
}

/// The bytes of `vectors` that `indices` pick.
pub(super) fn by_constant(r: &mut Rewriter, vectors: [Value; 2], indices: &[u8]) -> Value {
    let sources: Values = vectors.into_iter().flat_map(|vector| r.words(vector)).collect();
    // Where both operands are one vector, give each byte one name.
    let period = if sources[..2] == sources[2..] { BYTES } else { 2 * BYTES };
    let words = indices.chunks(8).map(|indices| {
        let indices = core::array::from_fn(|position| u32::from(indices[position] % period));
        build(r, &Word { sources: &sources, indices })
    });
    let words: Values = words.collect();
    r.assemble(I8X16, &words)
}

fn build(r: &mut Rewriter, word: &Word) -> Value {
    let size = word.lane_size();
    // Lanes of 32 bits and more are registers, and one `combine` puts any two together.
    if size < 4 {
        let recognisers = [splat, rotation, blend, interleave, alternation, reversal];
        if let Some(result) = recognisers.iter().find_map(|recognise| recognise(r, word, size)) {
            return result;
        }
    }
    let lanes: Values = (0..8 / size).map(|lane| word.lane(r, size, lane * size)).collect();
    r.join(I64, &lanes)
}

/// One lane everywhere.
fn splat(r: &mut Rewriter, word: &Word, size: u32) -> Option<Value> {
    word.has_shape(|at| word.indices[0] + at % size).then_some(())?;
    let lane = word.lane(r, size, 0);
    let ty = r.ty(lane).by(8 / size)?;
    Some(r.splat(ty, lane)).map(|vector| r.resolve(vector))
}

/// The end of one word, then the start of another: `valignb`.
fn rotation(r: &mut Rewriter, word: &Word, _: u32) -> Option<Value> {
    let skip = word.indices[0] % 8;
    let base = |at| word.base(if skip + at < 8 { 0 } else { 7 });
    word.has_shape(|at| base(at) + (skip + at) % 8).then(|| {
        let low = r.ushr_imm_u(word.source(0), i64::from(8 * skip));
        let high = r.ishl_imm_u(word.source(7), i64::from(64 - 8 * skip));
        r.bor(low, high)
    })
}

/// Bytes that keep their places, from two words.
fn blend(r: &mut Rewriter, word: &Word, _: u32) -> Option<Value> {
    let is_first = |at: u32| word.base(at) == word.base(0);
    let other = (0..8).find(|&at| !is_first(at))?;
    word.has_shape(|at| word.base(if is_first(at) { 0 } else { other }) + at).then(|| {
        let mask = (0..8).filter(|&at| is_first(at)).map(|at| 0xff << (8 * at)).sum();
        let mask = r.word(I64, mask);
        r.bitselect(mask, word.source(0), word.source(other as usize))
    })
}

/// The lanes of half a word, taking turns with those of another half.
fn interleave(r: &mut Rewriter, word: &Word, size: u32) -> Option<Value> {
    let starts = [0, size].map(|position| word.indices[position as usize] & !3);
    let shape = |at: u32| starts[(at / size % 2) as usize] + at / (2 * size) * size + at % size;
    word.has_shape(shape).then(|| {
        let [even, odd] = starts.map(|start| {
            let source = word.sources[start as usize / 8];
            let half = if start % 8 == 0 { Opcode::UwidenLow } else { Opcode::UwidenHigh };
            match r.known(source) {
                Some(0) => source,
                _ => packed::widen_word(r, half, 8 * size, source),
            }
        });
        let odd = r.ishl_imm_u(odd, i64::from(8 * size));
        r.bor(even, odd)
    })
}

/// Every other lane of two words.
fn alternation(r: &mut Rewriter, word: &Word, size: u32) -> Option<Value> {
    let skip = word.indices[0] & size;
    let shape = |at: u32| word.base(at & 4) + skip + at % 4 / size * 2 * size + at % size;
    let sources = [word.source(0), word.source(4)];
    word.has_shape(shape).then(|| packed::alternate_lanes(r, 8 * size, skip != 0, sources))
}

/// A word with the bytes of each of its lanes reversed.
fn reversal(r: &mut Rewriter, word: &Word, _: u32) -> Option<Value> {
    let reverses = |size: &u32| word.has_shape(|at| word.base(0) + (at ^ (size - 1)));
    let size = [2, 4, 8].into_iter().find(reverses)?;
    let lanes = r.assemble(int_type(8 * size).by(8 / size)?, &[word.source(0)]);
    Some(r.swap_lane_bytes(lanes)).map(|swapped| r.resolve(swapped))
}

/// The bytes of `table` that `indices` pick, and zero for an index beyond it.
pub(super) fn swizzle(r: &mut Rewriter, table: Value, indices: Value) -> Value {
    let words = r.words(indices);
    if let (Some(low), Some(high)) = (r.known(words[0]), r.known(words[1])) {
        // Any byte of the second operand is zero; one in its own place makes a blend.
        let mut indices = (u128::from(high) << 64 | u128::from(low)).to_le_bytes();
        for (index, position) in indices.iter_mut().zip(0..).filter(|byte| *byte.0 >= BYTES) {
            *index = BYTES + position;
        }
        let zero = r.constant(I8X16, 0);
        return by_constant(r, [table, zero], &indices);
    }
    // Look the bytes up in a copy of the table on the stack, followed by a zero.
    let slot = *r.swizzle_slot.get_or_insert_with(|| {
        let size = u32::from(BYTES) + 1;
        r.func.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, size, 3))
    });
    let (base, flags, zero) = (r.stack_addr(I32, slot, 0), MemFlagsData::trusted(), r.word(I8, 0));
    r.store(flags, table, base, 0);
    r.store(flags, zero, base, i32::from(BYTES));
    let beyond = r.constant(I8X16, BYTES.into());
    let indices = r.umin(indices, beyond);
    let bytes = r.lanes(indices).into_iter().map(|index| {
        let index = r.uextend(I32, index);
        let address = r.iadd(base, index);
        r.load(I8, flags, address, 0)
    });
    let bytes: Values = bytes.collect();
    r.join(I8X16, &bytes)
}
