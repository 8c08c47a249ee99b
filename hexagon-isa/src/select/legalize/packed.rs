//! Vector operations on whole words, where Hexagon has a packed instruction or a few will do.
//!
//! This is the only place that leaves vector types behind, and only `i8x8`, `i16x4` and `i32x2`,
//! between `bitcast`s. Whatever it builds verbatim needs a rule in `vector.isle`.

use super::rewriter::{Op, Rewriter, Values};
use super::words::{int_type, ones, repeat, word_count};
use super::{identities, vector};
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::types::{I8, I8X8, I16, I16X4, I32, I32X2, I64};
use cranelift_codegen::ir::{InstBuilder, InstBuilderBase, InstructionData, Opcode, Type, Value};

/// The vector that fills a word with lanes of `bits` bits.
fn packed_type(bits: u32) -> Type {
    match bits {
        8 => I8X8,
        16 => I16X4,
        _ => I32X2,
    }
}

fn has_rule(opcode: Opcode, lane: Type) -> bool {
    use Opcode::*;
    match opcode {
        Iadd | Isub | Imul | Smin | Smax | Umin | Umax | AvgRound => true,
        UaddSat | UsubSat => lane != I32,
        SaddSat | SsubSat | Iabs => lane != I8,
        SqmulRoundSat | Smulhi => lane == I16,
        Umulhi => lane == I8,
        _ => false,
    }
}

pub(super) fn expand(r: &mut Rewriter, op: &Op) -> Option<Value> {
    use Opcode::*;
    let (ty, x) = (op.ty, op.args[0]);
    let from = if op.opcode == Splat { ty } else { r.ty(x) };
    let (lane, bits) = (from.lane_type(), from.lane_bits());
    if bits > 32 || !lane.is_int() {
        return None;
    }
    let (whole_words, halved) = (from.bits() >= 64, bits > 8);
    Some(match (op.opcode, &op.args[..]) {
        (opcode, &[x]) if has_rule(opcode, lane) => each_word(r, op.data, [x]),
        (opcode, &[x, y]) if has_rule(opcode, lane) => each_word(r, op.data, [x, y]),
        (Icmp, &[x, y]) => compare(r, op.data.cond_code()?, x, y),
        (Ishl | Ushr | Sshr, &[x, amount]) => shift(r, op.opcode, x, amount),
        (Popcnt, _) if bits < 32 => r.map_words(ty, [x], |r, [word]| count_ones(r, bits, word)),
        (Splat, _) if bits < 32 && r.known(x).is_none() => {
            let packed = r.verbatim().splat(packed_type(bits), x);
            let word = to_word(r, int_type(ty.bits().min(64)), packed);
            r.assemble(ty, &Values::from_elem(word, word_count(ty)))
        }
        (SwidenLow | SwidenHigh | UwidenLow | UwidenHigh, _) if whole_words && bits < 32 => {
            widen(r, op)
        }
        (Snarrow | Unarrow | Uunarrow, _) if whole_words && halved => {
            each_pair(r, op, |r, words| narrow(r, op.opcode, bits, words))
        }
        (IaddPairwise, _) if whole_words && bits < 32 => each_pair(r, op, |r, words| {
            let [even, odd] = [false, true].map(|odd| alternate_lanes(r, bits, odd, words));
            apply(r, binary(Iadd, even), bits, [even, odd])
        }),
        (VallTrue, _) if whole_words => {
            let words = r.words(x);
            let least = r.reduce(words, |r, x, y| apply(r, binary(Umin, x), bits, [x, y]));
            let least = r.cast(packed_type(bits), least);
            r.verbatim().vall_true(least)
        }
        (VhighBits, _) if whole_words && bits < 32 => high_bits(r, ty, x),
        // A scalar rotation is one instruction.
        (Rotl | Rotr, _) if bits == 32 => return None,
        _ => return identities::for_packed_lanes(r, op),
    })
}

/// An instruction for [`apply`], which fills in the operands.
fn binary(opcode: Opcode, placeholder: Value) -> InstructionData {
    InstructionData::Binary { opcode, args: [placeholder; 2] }
}

/// `word` as a packed vector. If it is short, the extra lanes are zero.
fn to_packed(r: &mut Rewriter, bits: u32, word: Value) -> Value {
    let word = r.resize(I64, word);
    r.cast(packed_type(bits), word)
}

fn to_word(r: &mut Rewriter, ty: Type, packed: Value) -> Value {
    let word = r.cast(I64, packed);
    r.resize(ty, word)
}

/// The packed instruction `data` on `words`, which have lanes of `bits` bits.
fn apply<const N: usize>(
    r: &mut Rewriter,
    mut data: InstructionData,
    bits: u32,
    words: [Value; N],
) -> Value {
    let args = words.map(|word| to_packed(r, bits, word));
    data.arguments_mut(&mut r.func.dfg.value_lists).copy_from_slice(&args);
    let (inst, dfg) = r.verbatim().build(data, packed_type(bits));
    let result = dfg.first_result(inst);
    to_word(r, r.ty(words[0]), result)
}

fn each_word<const N: usize>(r: &mut Rewriter, data: InstructionData, args: [Value; N]) -> Value {
    let ty = r.ty(args[0]);
    r.map_words(ty, args, |r, words| apply(r, data, ty.lane_bits(), words))
}

/// The result of `op`, each word of which is `f` of two adjacent words of the operands.
fn each_pair(
    r: &mut Rewriter,
    op: &Op,
    mut f: impl FnMut(&mut Rewriter, [Value; 2]) -> Value,
) -> Value {
    let words: Values = op.args.iter().flat_map(|&arg| r.words(arg)).collect();
    let words: Values = words.chunks(2).map(|pair| f(r, [pair[0], pair[1]])).collect();
    r.assemble(op.ty, &words)
}

/// Hexagon compares for "equal" and "greater" only.
fn compare(r: &mut Rewriter, cond: IntCC, x: Value, y: Value) -> Value {
    use IntCC::*;
    match cond {
        Equal | SignedGreaterThan | UnsignedGreaterThan => {
            let data = InstructionData::IntCompare { opcode: Opcode::Icmp, cond, args: [x, y] };
            each_word(r, data, [x, y])
        }
        SignedLessThan | UnsignedLessThan => compare(r, cond.swap_args(), y, x),
        _ => {
            let opposite = compare(r, cond.complement(), x, y);
            r.bnot(opposite)
        }
    }
}

fn shift(r: &mut Rewriter, opcode: Opcode, x: Value, amount: Value) -> Value {
    let (ty, bits) = (r.ty(x), r.ty(x).lane_bits());
    let amount = r.resize(I32, amount);
    let amount = r.band_imm_u(amount, i64::from(bits - 1));
    if bits > 8 {
        return r.map_words(ty, [x], |r, [word]| shift_word(r, opcode, bits, word, amount));
    }
    // Bytes have no shift: shift whole words, and clear what came from the next lane.
    let logical = if opcode == Opcode::Ishl { opcode } else { Opcode::Ushr };
    let shifted_byte = |r: &mut Rewriter, byte| {
        let byte = r.word(I8, byte);
        let byte = r.binary(logical, byte, amount);
        r.splat(ty, byte)
    };
    let shifted = r.map_words(ty, [x], |r, [word]| r.binary(logical, word, amount));
    let kept = shifted_byte(r, 0xff);
    let shifted = r.band(shifted, kept);
    if opcode != Opcode::Sshr {
        return shifted;
    }
    let signs = shifted_byte(r, 0x80);
    let flipped = r.bxor(shifted, signs);
    r.isub(flipped, signs)
}

/// `amount` is less than `bits`.
fn shift_word(r: &mut Rewriter, opcode: Opcode, bits: u32, word: Value, amount: Value) -> Value {
    let packed = to_packed(r, bits, word);
    let (inst, dfg) = r.verbatim().Binary(opcode, packed_type(bits), packed, amount);
    let result = dfg.first_result(inst);
    to_word(r, r.ty(word), result)
}

/// The population count of each lane, by adding neighbouring fields of growing width.
fn count_ones(r: &mut Rewriter, bits: u32, word: Value) -> Value {
    let ty = r.ty(word);
    let low_fields = |r: &mut Rewriter, x, width: u32| {
        let mask = r.word(ty, repeat(ones(width), 2 * width));
        r.band(x, mask)
    };
    let high = r.ushr_imm_u(word, 1);
    let high = low_fields(r, high, 1);
    let pairs = r.isub(word, high);
    let high = r.ushr_imm_u(pairs, 2);
    let (low, high) = (low_fields(r, pairs, 2), low_fields(r, high, 2));
    let mut counts = r.iadd(low, high);
    // From here on a sum fits the lower field, so it can be masked afterwards.
    for width in [4, 8].into_iter().filter(|&width| width < bits) {
        let high = r.ushr_imm_u(counts, i64::from(width));
        let sums = r.iadd(counts, high);
        counts = low_fields(r, sums, width);
    }
    counts
}

/// Half of the lanes of `word`, at twice their `bits`. `opcode` is one of the four widenings.
pub(super) fn widen_word(r: &mut Rewriter, opcode: Opcode, bits: u32, word: Value) -> Value {
    apply(r, InstructionData::Unary { opcode, arg: word }, bits, [word])
}

fn widen(r: &mut Rewriter, op: &Op) -> Value {
    use Opcode::*;
    let halves = match op.opcode {
        SwidenLow | SwidenHigh => [SwidenLow, SwidenHigh],
        _ => [UwidenLow, UwidenHigh],
    };
    let (words, bits) = (r.words(op.args[0]), op.ty.lane_bits() / 2);
    let first = if op.opcode == halves[0] { 0 } else { words.len() };
    let wide =
        (first..first + words.len()).map(|i| widen_word(r, halves[i % 2], bits, words[i / 2]));
    let wide: Values = wide.collect();
    r.assemble(op.ty, &wide)
}

fn narrow(r: &mut Rewriter, opcode: Opcode, bits: u32, words: [Value; 2]) -> Value {
    if opcode != Opcode::Uunarrow {
        return apply(r, binary(opcode, words[0]), bits, words);
    }
    let max = r.word(I64, repeat(ones(bits / 2), bits));
    let words = words.map(|word| apply(r, binary(Opcode::Umin, word), bits, [word, max]));
    narrow(r, Opcode::Unarrow, bits, words)
}

/// The even or the odd lanes of two words. The rules know this shape as a truncation.
pub(super) fn alternate_lanes(r: &mut Rewriter, bits: u32, odd: bool, words: [Value; 2]) -> Value {
    let amount = r.word(I32, bits.into());
    let words = words.map(|word| {
        let upper = if odd { word } else { shift_word(r, Opcode::Ishl, 2 * bits, word, amount) };
        shift_word(r, Opcode::Ushr, 2 * bits, upper, amount)
    });
    narrow(r, Opcode::Unarrow, 2 * bits, words)
}

fn high_bits(r: &mut Rewriter, ty: Type, x: Value) -> Value {
    let mut words = r.words(x);
    if r.ty(x).lane_bits() == 16 {
        words.resize(words.len().next_multiple_of(2), r.word(I64, 0));
        words =
            words.chunks(2).map(|pair| alternate_lanes(r, 8, true, [pair[0], pair[1]])).collect();
    }
    let signs = words.into_iter().map(|word| {
        let bytes = r.cast(I8X8, word);
        r.verbatim().vhigh_bits(I32, bytes)
    });
    let signs = signs.collect();
    vector::gather_bits(r, ty, signs, 8)
}
