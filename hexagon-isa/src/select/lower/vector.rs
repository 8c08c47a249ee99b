//! Constants that fill a pair: the short forms, and the pool.

use super::Lowering;
use crate::mir::{Access, Link, Reference};
use crate::target::{Op, Reg, RelocTarget};
use cranelift_codegen::ir::{Constant, InstructionData, Opcode, Value};

/// The lane, sign-extended, if all lanes of `lane_bits` bits in `bits` are alike.
fn repeated_lane(bits: i64, lane_bits: u32) -> Option<i32> {
    let spare = 64 - lane_bits;
    ((bits ^ bits >> lane_bits) << lane_bits == 0).then_some((bits << spare >> spare) as i32)
}

impl Lowering<'_> {
    /// `bits` in the fewest words of code. An immediate of over 8 or 16 bits takes an extra word.
    pub(super) fn set_pair(&mut self, bits: i64) -> Reg {
        let (high, low) = ((bits >> 32) as i32, bits as i32);
        if i8::try_from(low).is_ok() {
            return self.compute(Op::CombineImms, &[], &[high, low]);
        } else if i8::try_from(high).is_ok() {
            return self.compute(Op::CombineImmsLow, &[], &[high, low]);
        }
        let splats = [(8, Op::Vsplatb), (16, Op::Vsplath)];
        let splat =
            splats.into_iter().find_map(|(size, op)| Some((op, repeated_lane(bits, size)?)));
        let word = self.compute(Op::Set, &[], &[splat.map_or(low, |(_, lane)| lane)]);
        match splat {
            Some((op, _)) => self.compute(op, &[word], &[]),
            None if high == low => self.compute(Op::Combine, &[word, word], &[]),
            None => self.compute(Op::CombineImmReg, &[word], &[high]),
        }
    }

    /// The number in every lane of `vector`, if it is such a constant.
    pub(super) fn splat_constant(&self, vector: Value) -> Option<i32> {
        match self.data_of(vector)? {
            InstructionData::LoadNoOffset { opcode: Opcode::Bitcast, arg, .. } => {
                repeated_lane(self.constant_bits(arg)?, self.type_of(vector).lane_bits())
            }
            _ => None,
        }
    }

    /// Loads `constant`, of eight bytes, from the function's read-only data.
    pub(super) fn load_pooled(&mut self, constant: Constant) -> Reg {
        let pool = &mut self.func.constants;
        let offset = *self.pool_offsets.entry(constant).or_insert_with(|| {
            pool.extend(self.clif.dfg.constants.get(constant).iter());
            pool.len() as i32 - 8
        });
        let data = Link::Symbol(self.intern(RelocTarget::Data), Reference::Direct);
        if !self.target.flags().is_pic() {
            return self.compute_linked(Op::LoadDAbsolute, &[], offset, data);
        }
        let pool = self.near_address(data, 0);
        let load = self.func.new_inst(Op::LoadD, &[pool], &[offset]);
        self.push(load.accessing(Access::to_constant()));
        load.def()
    }
}
