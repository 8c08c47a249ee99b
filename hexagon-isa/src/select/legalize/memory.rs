//! Loads and stores that are wide, widening or big-endian.

use super::rewriter::{Op, Rewriter, Values};
use super::words::{word_count, word_type};
use cranelift_codegen::ir::types::{I8, I8X8, I16, I16X4, I32, I32X2};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Opcode, Type, Value};

/// The flags of the access `op`, without its byte order.
pub(super) fn little_endian_flags(r: &Rewriter, op: &Op) -> MemFlagsData {
    let old = op.data.memflags_data(&r.func.dfg).unwrap_or(MemFlagsData::new());
    let mut new = MemFlagsData::new().with_trap_code(old.trap_code());
    new.set_alias_region(old.alias_region());
    if old.aligned() {
        new.set_aligned();
    }
    if old.readonly() {
        new.set_readonly();
    }
    if old.can_move() {
        new.set_can_move();
    }
    new
}

/// Where an access goes. Its words keep its flags: a value that is aligned has aligned words.
#[derive(Clone, Copy)]
struct Place {
    flags: MemFlagsData,
    base: Value,
    offset: i32,
}

impl Place {
    /// The offset of byte `index`. It wraps, as the address does.
    fn byte(self, index: usize) -> i32 {
        self.offset.wrapping_add(index as i32)
    }
}

pub(super) fn expand(r: &mut Rewriter, op: &Op) -> Values {
    use Opcode::*;
    let place = Place {
        flags: little_endian_flags(r, op),
        base: op.args[op.args.len() - 1],
        offset: op.data.load_store_offset().unwrap_or(0),
    };
    let in_memory = match op.opcode {
        Uload8 | Sload8 | Istore8 => I8,
        Uload16 | Sload16 | Istore16 => I16,
        Uload32 | Sload32 | Istore32 => I32,
        Uload8x8 | Sload8x8 => I8X8,
        Uload16x4 | Sload16x4 => I16X4,
        Uload32x2 | Sload32x2 => I32X2,
        Store => r.ty(op.args[0]),
        _ => op.ty,
    };
    let in_order = |r: &mut Rewriter, x| if op.big_endian { r.swap_lane_bytes(x) } else { x };
    if op.opcode.can_store() {
        let value = r.resize(in_memory, op.args[0]);
        let value = in_order(r, value);
        store(r, place, value);
        return Values::new();
    }
    let value = load(r, place, in_memory);
    let value = in_order(r, value);
    let widen = |r: &mut Rewriter, opcode| {
        let word = r.resolve(value);
        let doubled = r.assemble(in_memory.by(2).unwrap_or(in_memory), &[word, word]);
        r.unary(opcode, r.ty(doubled), doubled)
    };
    Values::from_slice(&[match op.opcode {
        Uload8x8 | Uload16x4 | Uload32x2 => widen(r, UwidenLow),
        Sload8x8 | Sload16x4 | Sload32x2 => widen(r, SwidenLow),
        Sload8 | Sload16 | Sload32 => r.sextend(op.ty, value),
        _ => r.resize(op.ty, value),
    }])
}

fn load(r: &mut Rewriter, place: Place, ty: Type) -> Value {
    let load = |i| r.load(word_type(ty), place.flags, place.base, place.byte(8 * i));
    let words: Values = (0..word_count(ty)).map(load).collect();
    r.assemble(ty, &words)
}

fn store(r: &mut Rewriter, place: Place, value: Value) {
    let Place { flags, base, .. } = place;
    let words = r.words(value);
    // A store that traps must write nothing. An aligned value lies within one page, and any
    // other within two, so it is enough to try the last byte and then start from the first.
    let in_stack_slot = r.operands::<0>(Opcode::StackAddr, base).is_some();
    if words.len() > 1 && !flags.notrap() && !flags.aligned() && !in_stack_slot {
        let last = place.byte(8 * words.len() - 1);
        let byte = r.load(I8, flags, base, last);
        r.store(flags, byte, base, last);
    }
    for (i, word) in words.into_iter().enumerate() {
        r.store(flags, word, base, place.byte(8 * i));
    }
}
