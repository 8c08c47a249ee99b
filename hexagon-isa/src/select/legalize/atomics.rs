//! Atomics that are big-endian, or narrower than the word that Hexagon can lock.

use super::memory::little_endian_flags;
use super::rewriter::{Op, Rewriter, Values};
use super::words::ones;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{AtomicRmwOp, InstBuilder, MemFlagsData, Opcode, Type, Value};

pub(super) fn is_atomic(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(opcode, AtomicLoad | AtomicStore | AtomicRmw | AtomicCas)
}

pub(super) fn expand(r: &mut Rewriter, op: &Op) -> Values {
    use AtomicRmwOp::*;
    let (ty, flags) = (op.ty, little_endian_flags(r, op));
    let swap = |r: &mut Rewriter, x| if op.big_endian { r.swap_lane_bytes(x) } else { x };
    let lockable = ty.bits() >= 32;
    let old = match (op.data.atomic_rmw_op(), &op.args[..]) {
        // These treat each byte alike, so it is enough to swap the operand.
        (Some(rmw @ (And | Nand | Or | Xor | Xchg)), &[address, x]) if lockable => {
            let x = swap(r, x);
            r.atomic_rmw(ty, flags, rmw, address, x)
        }
        (Some(rmw), &[address, x]) => update(r, ty, flags, address, |r, old| {
            let old = swap(r, old);
            let new = modify(r, rmw, old, x);
            swap(r, new)
        }),
        (None, &[address, expected, new]) => {
            let (expected, new) = (swap(r, expected), swap(r, new));
            if lockable {
                r.atomic_cas(flags, address, expected, new)
            } else {
                update(r, ty, flags, address, |r, old| {
                    let matches = r.icmp(IntCC::Equal, old, expected);
                    r.select(matches, new, old)
                })
            }
        }
        (None, &[x, address]) => {
            let x = swap(r, x);
            r.atomic_store(flags, x, address);
            return Values::new();
        }
        _ => r.atomic_load(ty, flags, op.args[0]),
    };
    Values::from_slice(&[swap(r, old)])
}

fn modify(r: &mut Rewriter, rmw: AtomicRmwOp, old: Value, x: Value) -> Value {
    match rmw {
        AtomicRmwOp::Add => r.iadd(old, x),
        AtomicRmwOp::Sub => r.isub(old, x),
        AtomicRmwOp::And => r.band(old, x),
        AtomicRmwOp::Nand => {
            let both = r.band(old, x);
            r.bnot(both)
        }
        AtomicRmwOp::Or => r.bor(old, x),
        AtomicRmwOp::Xor => r.bxor(old, x),
        AtomicRmwOp::Xchg => x,
        AtomicRmwOp::Umin => r.umin(old, x),
        AtomicRmwOp::Umax => r.umax(old, x),
        AtomicRmwOp::Smin => r.smin(old, x),
        AtomicRmwOp::Smax => r.smax(old, x),
    }
}

/// Replaces the `ty` at `address` by `f` of it, atomically, and returns what was there.
fn update(
    r: &mut Rewriter,
    ty: Type,
    flags: MemFlagsData,
    address: Value,
    f: impl FnOnce(&mut Rewriter, Value) -> Value,
) -> Value {
    if ty.bits() >= 32 {
        return retry_until_unchanged(r, ty, flags, address, f);
    }
    // An odd address of an `i16` stays odd, and faults as a misaligned word does.
    let byte = r.band_imm_u(address, i64::from(4 - ty.bytes()));
    let word_address = r.isub(address, byte);
    let shift = r.ishl_imm_u(byte, 3);
    let mask = r.constant(I32, ones(ty.bits()));
    let mask = r.ishl(mask, shift);
    let field = |r: &mut Rewriter, word| {
        let shifted = r.ushr(word, shift);
        r.ireduce(ty, shifted)
    };
    let word = retry_until_unchanged(r, I32, flags, word_address, |r, word| {
        let old = field(r, word);
        let new = f(r, old);
        let new = r.uextend(I32, new);
        let new = r.ishl(new, shift);
        r.bitselect(mask, new, word)
    });
    field(r, word)
}

fn retry_until_unchanged(
    r: &mut Rewriter,
    ty: Type,
    flags: MemFlagsData,
    address: Value,
    f: impl FnOnce(&mut Rewriter, Value) -> Value,
) -> Value {
    let retry = r.block_after(r.block);
    let done = r.block_after(retry);
    let first = r.atomic_load(ty, flags, address);
    r.jump(retry, &[first.into()]);

    r.block = retry;
    let old = r.func.dfg.append_block_param(retry, ty);
    let new = f(r, old);
    let found = r.atomic_cas(flags, address, old, new);
    let changed = r.icmp(IntCC::NotEqual, found, old);
    r.brif(changed, retry, &[found.into()], done, &[]);
    r.block = done;
    found
}
