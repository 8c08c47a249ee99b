//! Integer operations in terms of simpler ones at the same type, be it a vector or a lane.

use super::rewriter::{Op, Rewriter};
use super::words::{int_type, sign_bit};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Opcode, Value};

/// The saturating and rounding operations, none of which needs a wider type but for the product.
pub(super) fn saturating(r: &mut Rewriter, op: &Op) -> Option<Value> {
    use Opcode::*;
    let (ty, &[x, y]) = (op.ty, &op.args[..]) else { return None };
    Some(match op.opcode {
        UaddSat => {
            let room = r.bnot(x);
            let y = r.umin(y, room);
            r.iadd(x, y)
        }
        UsubSat => {
            let y = r.umin(y, x);
            r.isub(x, y)
        }
        // Clamp `y` to the range in which the result does not overflow.
        SaddSat | SsubSat => {
            let adds = op.opcode == SaddSat;
            let (min, max) = (r.constant(ty, sign_bit(ty)), r.constant(ty, sign_bit(ty) - 1));
            let pivot = r.constant(ty, if adds { 0 } else { u128::MAX });
            let (below, above) = (r.smin(x, pivot), r.smax(x, pivot));
            let (least, most) = if adds {
                (r.isub(min, below), r.isub(max, above))
            } else {
                (r.isub(above, max), r.isub(below, min))
            };
            let y = r.smax(y, least);
            let y = r.smin(y, most);
            if adds { r.iadd(x, y) } else { r.isub(x, y) }
        }
        AvgRound => {
            let (either, differing) = (r.bor(x, y), r.bxor(x, y));
            let half = r.ushr_imm_u(differing, 1);
            r.isub(either, half)
        }
        SqmulRoundSat if !ty.is_vector() => {
            let wide = int_type(2 * ty.bits());
            let (x, y) = (r.sextend(wide, x), r.sextend(wide, y));
            let (product, half) = (r.imul(x, y), r.constant(wide, sign_bit(ty) / 2));
            let product = r.iadd(product, half);
            let product = r.sshr_imm_u(product, i64::from(ty.bits() - 1));
            let max = r.constant(wide, sign_bit(ty) - 1);
            let product = r.smin(product, max);
            r.ireduce(ty, product)
        }
        _ => return None,
    })
}

/// The operations for which a few packed instructions beat going lane by lane.
pub(super) fn for_packed_lanes(r: &mut Rewriter, op: &Op) -> Option<Value> {
    use Opcode::*;
    let (ty, x) = (op.ty, op.args[0]);
    Some(match op.opcode {
        Ineg => {
            let zero = r.constant(ty, 0);
            r.isub(zero, x)
        }
        Iabs => {
            let negated = r.ineg(x);
            r.smax(x, negated)
        }
        // Each of these has a packed form at the other's signedness. Read as unsigned, a negative
        // factor adds the other factor to the upper half.
        Smulhi | Umulhi if ty.lane_bits() == if op.opcode == Smulhi { 8 } else { 16 } => {
            let (other, correct) =
                if op.opcode == Smulhi { (Umulhi, Isub) } else { (Smulhi, Iadd) };
            let (y, zero) = (op.args[1], r.constant(ty, 0));
            let high = r.binary(other, x, y);
            [(x, y), (y, x)].into_iter().fold(high, |high, (factor, addend)| {
                let negative = r.icmp(IntCC::SignedLessThan, factor, zero);
                let excess = r.bitselect(negative, addend, zero);
                r.binary(correct, high, excess)
            })
        }
        Rotl | Rotr => {
            let (forth, back) = if op.opcode == Rotl { (Ishl, Ushr) } else { (Ushr, Ishl) };
            let rest = r.ineg(op.args[1]);
            let (main, wrapped) = (r.binary(forth, x, op.args[1]), r.binary(back, x, rest));
            r.bor(main, wrapped)
        }
        _ => return saturating(r, op),
    })
}
