//! Says which operations lowering has for HVX's types. Any other sees such a value as words, by way
//! of a stack slot.

use super::rewriter::{Rewriter, Values};
use super::words::word_count;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    InstBuilder, MemFlagsData, Opcode, StackSlotData, StackSlotKind, Type, Value,
};

pub(super) fn has_rule(opcode: Opcode) -> bool {
    use Opcode::*;
    let is_arithmetic =
        matches!(opcode, Iadd | Isub | Ineg | Iabs | Imul | Smulhi | Umulhi | AvgRound | Popcnt);
    let is_limit =
        matches!(opcode, SaddSat | UaddSat | SsubSat | UsubSat | Smin | Smax | Umin | Umax);
    let is_on_bits = matches!(opcode, Band | Bor | Bxor | Bnot | Ishl | Ushr | Sshr | Rotl | Rotr);
    let is_choice =
        matches!(opcode, Icmp | Bitselect | Select | SelectSpectreGuard | VanyTrue | VallTrue);
    let is_move = matches!(
        opcode,
        Vconst | Splat | Extractlane | Insertlane | ScalarToVector | Bitcast | Load | Store
    );
    is_arithmetic || is_limit || is_on_bits || is_choice || is_move
}

impl Rewriter<'_> {
    /// The address of a slot that holds any HVX value.
    fn vector_slot(&mut self) -> Value {
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, 256, 3);
        let func = &mut self.func;
        let slot = *self.vector_slot.get_or_insert_with(|| func.create_sized_stack_slot(data));
        self.verbatim().stack_addr(I32, slot, 0)
    }

    pub(super) fn words_of_vector(&mut self, vector: Value) -> Values {
        let (slot, count) = (self.vector_slot(), word_count(self.ty(vector)) as i32);
        self.verbatim().store(MemFlagsData::new().with_notrap(), vector, slot, 0);
        (0..count)
            .map(|word| self.verbatim().load(I64, MemFlagsData::trusted(), slot, 8 * word))
            .collect()
    }

    pub(super) fn vector_of_words(&mut self, ty: Type, words: &[Value]) -> Value {
        let slot = self.vector_slot();
        for (&word, offset) in words.iter().zip((0..).step_by(8)) {
            self.verbatim().store(MemFlagsData::trusted(), word, slot, offset);
        }
        self.verbatim().load(ty, MemFlagsData::new().with_notrap(), slot, 0)
    }
}
