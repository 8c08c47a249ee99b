//! Stack slots: where they go in the frame, and which of them no unknown pointer can reach.

use super::Lowering;
use crate::abi::{self, Location, Locations};
use crate::frame::{Frame, LimitStep};
use crate::inst::{Op, Reg};
use crate::{Backend, Error, Routine};
use alloc::vec::Vec;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{
    self, ArgumentPurpose, GlobalValueData, InstructionData, Opcode, StackSlot, Value,
};

/// Starts the frame: outgoing arguments at SP, then the slots. Small slots come first, to keep
/// most offsets short.
pub(super) fn lay_out(
    clif: &ir::Function,
    blocks: &[ir::Block],
    own: &Locations,
    backend: &Backend,
    routine: Option<Routine>,
) -> Result<Frame, Error> {
    let mut frame = Frame::new(abi::preserved(clif.signature.call_conv, routine), backend);
    if routine.is_some() {
        // The allocator spreads values over all that it is given, and the rest would need saving.
        frame.allocatable = frame.allocatable - frame.preserved;
    }
    frame.popped = own.popped;
    let mut outgoing = 0;
    for inst in blocks.iter().flat_map(|&block| clif.layout.block_insts(block)) {
        let opcode = clif.dfg.insts[inst].opcode();
        frame.reads_return_address |= opcode == Opcode::GetReturnAddress;
        if let Some(signature) = opcode.is_call().then(|| clif.dfg.call_signature(inst)).flatten() {
            let bytes = Locations::of(&clif.dfg.signatures[signature])?.stack_bytes;
            if opcode.is_return() {
                frame.growth = frame.growth.max(bytes.saturating_sub(own.stack_bytes));
            } else {
                outgoing = outgoing.max(bytes);
            }
        }
    }
    frame.reserve(outgoing.into(), 8)?;

    let mut slots: Vec<StackSlot> = clif.sized_stack_slots.keys().collect();
    frame.slot_offsets = slots.iter().map(|_| 0).collect();
    slots.sort_by_key(|&slot| clif.sized_stack_slots[slot].size);
    for slot in slots {
        let data = &clif.sized_stack_slots[slot];
        let alignment = 1u64 << data.align_shift.min(32);
        // Front ends count on a slot being aligned for any access that fits it.
        let natural = if data.size >= 8 { 8 } else { 4 };
        let padded = u64::from(data.size) + alignment.saturating_sub(8);
        frame.slot_offsets[slot] = frame.reserve(padded, alignment.clamp(natural, 8))?;
    }
    if let Some(limit) = clif.stack_limit {
        frame.limit = limit_steps(clif, own, frame.incoming_offset(), limit)?;
    }
    Ok(frame)
}

/// How the prologue gets the stack limit.
fn limit_steps(
    clif: &ir::Function,
    own: &Locations,
    incoming: i32,
    mut global: ir::GlobalValue,
) -> Result<Vec<LimitStep>, Error> {
    let mut steps = Vec::new();
    // The verifier rejects cycles; the bound is for when it is off.
    for _ in 0..clif.global_values.len() {
        match clif.global_values[global] {
            GlobalValueData::Load { base, offset, .. } => {
                steps.push(LimitStep::Load(offset.into()));
                global = base;
            }
            GlobalValueData::IAddImm { base, offset, .. } => {
                steps.push(LimitStep::Add(offset.bits() as i32));
                global = base;
            }
            GlobalValueData::VMContext => {
                let Some(index) = clif.signature.special_param_index(ArgumentPurpose::VMContext)
                else {
                    break;
                };
                match own.params[index] {
                    Location::Reg(reg) => steps.push(LimitStep::Start(reg)),
                    Location::Memory(offset) => {
                        steps.extend([
                            LimitStep::Load(incoming + offset as i32),
                            LimitStep::Start(Reg::FP),
                        ]);
                    }
                }
                steps.reverse();
                return Ok(steps);
            }
            _ => break,
        }
    }
    Err(Error::unsupported("a `stack_limit` that does not start from a `vmctx` parameter", None))
}

/// For each pointer into a slot whose address is only ever added to and accessed, that slot.
pub(super) fn private_pointers(
    clif: &ir::Function,
    blocks: &[ir::Block],
) -> SecondaryMap<Value, Option<StackSlot>> {
    let mut slots: SecondaryMap<Value, Option<StackSlot>> = SecondaryMap::new();
    if clif.sized_stack_slots.is_empty() {
        return slots;
    }
    let mut escaped = EntitySet::new();
    for inst in blocks.iter().flat_map(|&block| clif.layout.block_insts(block)) {
        // The index of the operand that may be a pointer without escaping.
        let harmless = match clif.dfg.insts[inst] {
            InstructionData::StackAddr { stack_slot, .. } => {
                slots[clif.dfg.first_result(inst)] = Some(stack_slot);
                None
            }
            InstructionData::Binary { opcode: Opcode::Iadd, args } => {
                let pointer = usize::from(slots[args[0]].is_none());
                slots[clif.dfg.first_result(inst)] = slots[args[pointer]];
                Some(pointer)
            }
            InstructionData::Load { .. } => Some(0),
            InstructionData::Store { .. } => Some(1),
            _ => None,
        };
        let others =
            clif.dfg.inst_values(inst).enumerate().filter(|&(index, _)| Some(index) != harmless);
        // A collector reads and writes the slots that a stack map names.
        let mapped =
            clif.dfg.user_stack_map_entries(inst).into_iter().flatten().map(|entry| entry.slot);
        for slot in others.filter_map(|(_, value)| slots[value]).chain(mapped) {
            escaped.insert(slot);
        }
    }
    for slot in slots.values_mut() {
        slot.take_if(|slot| escaped.contains(*slot));
    }
    slots
}

impl Lowering<'_> {
    /// The distance from SP to `slot`, unless its alignment makes that vary.
    pub(super) fn slot_offset(&self, slot: StackSlot) -> Option<i32> {
        (self.clif.sized_stack_slots[slot].align_shift <= 3)
            .then(|| self.frame.slot_offsets[slot] as i32)
    }

    /// SP is only ever 8-aligned, so a slot that needs more is padded and rounds its own address.
    pub(super) fn slot_address(&mut self, slot: StackSlot, offset: i32) -> Reg {
        if let Some(start) = self.slot_offset(slot) {
            return self.compute(Op::AddImm, &[Reg::SP], &[start.wrapping_add(offset)]);
        }
        let alignment = 1i32 << self.clif.sized_stack_slots[slot].align_shift;
        let last = self.frame.slot_offsets[slot] as i32 + (alignment - 8);
        let last = self.compute(Op::AddImm, &[Reg::SP], &[last]);
        let start = self.compute(Op::AndImm, &[last], &[-alignment]);
        self.compute(Op::AddImm, &[start], &[offset])
    }
}
