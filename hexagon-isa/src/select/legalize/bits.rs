//! The operations that care for bits alone, and so are the same at every type.

use super::rewriter::{Op, Rewriter, Values};
use super::words::{little_endian, word_type};
use cranelift_codegen::ir::types::{I8X8, I32, I64};
use cranelift_codegen::ir::{Constant, InstBuilder, InstructionData, Opcode, Type, Value};

pub(super) fn expand(r: &mut Rewriter, op: &Op) -> Option<Value> {
    use Opcode::*;
    let (ty, opcode) = (op.ty, op.opcode);
    Some(match (op.data, &op.args[..]) {
        (InstructionData::UnaryIeee16 { imm, .. }, _) => r.constant(ty, imm.bits().into()),
        (InstructionData::UnaryConst { constant_handle, .. }, _) => pooled(r, ty, constant_handle),
        _ if matches!(opcode, StackAddr | FuncAddr | GetExceptionHandlerAddress) => {
            let address = r.reapply(op.data, I32, &[]);
            r.uextend(ty, address)
        }
        (_, &[x]) if opcode == Bitcast => {
            if op.big_endian && r.ty(x).lane_count() != ty.lane_count() {
                let stored = r.swap_lane_bytes(x);
                let loaded = r.reinterpret(ty, stored);
                r.swap_lane_bytes(loaded)
            } else {
                r.reinterpret(ty, x)
            }
        }
        (_, &[x]) if opcode == Bnot => r.map_words(ty, [x], |r, [x]| r.bnot(x)),
        (_, &[x, y]) if matches!(opcode, Band | Bor | Bxor) => {
            r.map_words(ty, [x, y], |r, [x, y]| r.binary(opcode, x, y))
        }
        (_, &[c, x, y]) if matches!(opcode, Select | SelectSpectreGuard) => {
            let c = r.any_bits(c);
            r.map_words(ty, [x, y], |r, [x, y]| r.reapply(op.data, word_type(ty), &[c, x, y]))
        }
        (_, &[mask, x, y]) if opcode == Bitselect => r.map_words(ty, [mask, x, y], select_bits),
        (_, &[signs, x, y]) if opcode == Blendv => {
            let signs = r.reinterpret(ty.as_int(), signs);
            let top = r.word(I32, u64::from(ty.lane_bits() - 1));
            let mask = r.sshr(signs, top);
            r.map_words(ty, [mask, x, y], select_bits)
        }
        _ => return None,
    })
}

fn pooled(r: &mut Rewriter, ty: Type, constant: Constant) -> Value {
    let bytes = r.source.dfg.constants.get(constant).as_slice();
    let words: Values = bytes.chunks(8).map(|bytes| constant_word(r, ty, bytes)).collect();
    r.assemble(ty, &words)
}

/// An `iconst` if immediates can build the word in three words of code. If not, a load from the
/// pool is shorter.
fn constant_word(r: &mut Rewriter, ty: Type, bytes: &[u8]) -> Value {
    let bits = little_endian(bytes);
    let (high, low) = ((bits >> 32) as i32, bits as i32);
    if high == low || [high, low].into_iter().any(|half| i8::try_from(half).is_ok()) {
        return r.word(word_type(ty), bits);
    }
    let constant = r.func.dfg.constants.insert(bytes.into());
    let vector = r.verbatim().vconst(I8X8, constant);
    r.bitcast_verbatim(I64, vector)
}

/// `bitselect` on a word. A mask that was made from comparisons need not be built at all.
fn select_bits(r: &mut Rewriter, [mask, x, y]: [Value; 3]) -> Value {
    let (mask, x, y) = r.operands(Opcode::Bnot, mask).map_or((mask, x, y), |[m]| (m, y, x));
    let condition = |r: &Rewriter, mask| r.operands(Opcode::Bmask, mask).map(|[c]| c);
    if let Some(c) = condition(r, mask) {
        return r.select(c, x, y);
    }
    if let Some([low, high]) = r.operands(Opcode::Iconcat, mask).filter(|_| r.ty(mask) == I64)
        && let (Some(low), Some(high)) = (condition(r, low), condition(r, high))
    {
        let (x, y) = (r.halves(x), r.halves(y));
        let (low, high) = (r.select(low, x[0], y[0]), r.select(high, x[1], y[1]));
        return r.iconcat(low, high);
    }
    r.bitselect(mask, x, y)
}
