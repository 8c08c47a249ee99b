//! Stack slots: where they go in the frame, and which of them no unknown pointer can reach.

use super::Lowering;
use crate::error::Error;
use crate::mir::{Frame, LimitStep, RECORD_BYTES};
use crate::target::VECTOR_BYTES;
use crate::target::abi::{self, Location, Locations};
use crate::target::{Op, Reg, Routine, Target};
use alloc::vec::Vec;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{
    self, ArgumentPurpose, Endianness, GlobalValueData, InstructionData, Opcode, StackSlot, Value,
};

/// Starts the frame: outgoing arguments at SP, then the slots. Small slots come first, to keep
/// most offsets short.
pub(super) fn lay_out(
    clif: &ir::Function,
    blocks: &[ir::Block],
    own: &Locations,
    slots: &Slots,
    target: &Target,
    routine: Option<Routine>,
) -> Result<Frame, Error> {
    let mut frame = Frame::new(abi::preserved(clif.signature.call_conv, routine), target);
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
            let Locations { stack_bytes, aligns_stack, .. } =
                Locations::of(&clif.dfg.signatures[signature])?;
            let bytes = stack_bytes + if aligns_stack { VECTOR_BYTES as u32 } else { 0 };
            if opcode.is_return() {
                frame.growth = frame.growth.max(bytes.saturating_sub(own.stack_bytes));
            } else {
                outgoing = outgoing.max(bytes);
            }
        }
    }
    frame.reserve(outgoing.into(), 8)?;

    let mut by_size: Vec<StackSlot> = clif.sized_stack_slots.keys().collect();
    frame.slot_offsets = by_size.iter().map(|_| 0).collect();
    by_size.sort_by_key(|&slot| clif.sized_stack_slots[slot].size);
    for slot in by_size {
        let data = &clif.sized_stack_slots[slot];
        let alignment = slots.alignment(clif, slot);
        // Front ends count on a slot being aligned for any access that fits it.
        let natural = if data.size >= 8 { 8 } else { 4 };
        let padded = u64::from(data.size) + alignment.saturating_sub(8);
        frame.slot_offsets[slot] = frame.reserve(padded, alignment.clamp(natural, 8))?;
    }
    if let Some(limit) = clif.stack_limit {
        frame.limit = limit_steps(clif, own, limit)?;
    }
    Ok(frame)
}

/// How the prologue gets the stack limit.
fn limit_steps(
    clif: &ir::Function,
    own: &Locations,
    mut global: ir::GlobalValue,
) -> Result<Vec<LimitStep>, Error> {
    let mut steps = Vec::new();
    // The verifier rejects cycles; the bound is for when it is off.
    for _ in 0..clif.global_values.len() {
        match clif.global_values[global] {
            GlobalValueData::Load { base, offset, global_type, flags } => {
                let (flags, offset) = (clif.dfg.mem_flags[flags], i32::from(offset));
                if global_type.bits() < 32
                    || flags.explicit_endianness() == Some(Endianness::Big)
                    || !flags.aligned() && offset % 4 != 0
                {
                    let what =
                        "a `stack_limit` that is not loaded as an aligned little-endian word";
                    return Err(Error::unsupported(what, None));
                }
                steps.push(LimitStep::Load(offset));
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
                if clif.signature.params[index].value_type.bits() < 32 {
                    break;
                }
                // As of any address, only the low word counts.
                match own.params[index] {
                    Location::Reg(reg) => steps.push(LimitStep::Start(reg.low())),
                    Location::Memory(offset) => steps.extend([
                        LimitStep::Load((RECORD_BYTES + offset) as i32),
                        LimitStep::Start(Reg::FP),
                    ]),
                }
                steps.reverse();
                return Ok(steps);
            }
            _ => break,
        }
    }
    Err(Error::unsupported("a `stack_limit` that does not start from an i32 or i64 `vmctx`", None))
}

/// What becomes of the slots' addresses.
#[derive(Default)]
pub(super) struct Slots {
    /// The slot that each pointer points into.
    pointers: SecondaryMap<Value, Option<StackSlot>>,
    /// Those whose address is not only added to and accessed.
    escaped: EntitySet<StackSlot>,
    /// Those that a stack map names, and so a collector reads and writes.
    mapped: EntitySet<StackSlot>,
}

impl Slots {
    /// The slot that `pointer` points into, if nothing but such pointers can reach it.
    pub fn private(&self, pointer: Value) -> Option<StackSlot> {
        self.pointers[pointer]
            .filter(|&slot| !self.escaped.contains(slot) && !self.mapped.contains(slot))
    }

    /// Whether `pointer` is into a slot that may get less alignment than it asks for.
    pub fn may_be_underaligned(&self, pointer: Value) -> bool {
        self.pointers[pointer].is_some_and(|slot| !self.escaped.contains(slot))
    }

    /// A stack map needs a fixed distance from SP, which is only 8-aligned. No access needs more, so
    /// only a function that lets the address go could tell.
    fn alignment(&self, clif: &ir::Function, slot: StackSlot) -> u64 {
        let asked = 1 << clif.sized_stack_slots[slot].align_shift.min(32);
        if self.mapped.contains(slot) && !self.escaped.contains(slot) {
            asked.min(8)
        } else {
            asked
        }
    }
}

pub(super) fn survey(clif: &ir::Function, blocks: &[ir::Block]) -> Slots {
    let Slots { pointers: mut slots, mut escaped, mut mapped } = Slots::default();
    let blocks = if clif.sized_stack_slots.is_empty() { &[] } else { blocks };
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
        escaped.extend(others.filter_map(|(_, value)| slots[value]));
        let entries = clif.dfg.user_stack_map_entries(inst).into_iter().flatten();
        mapped.extend(entries.map(|entry| entry.slot));
    }
    Slots { pointers: slots, escaped, mapped }
}

impl Lowering<'_> {
    /// The distance from SP to `slot`, unless its alignment makes that vary.
    pub(super) fn slot_offset(&self, slot: StackSlot) -> Option<i32> {
        (self.slots.alignment(self.clif, slot) <= 8)
            .then(|| self.func.frame.slot_offsets[slot] as i32)
    }

    /// SP is only ever 8-aligned, so a slot that needs more is padded and rounds its own address.
    pub(super) fn slot_address(&mut self, slot: StackSlot, offset: i32) -> Reg {
        if let Some(start) = self.slot_offset(slot) {
            return self.compute(Op::AddImm, &[Reg::SP], &[start.wrapping_add(offset)]);
        }
        let alignment = 1i32 << self.clif.sized_stack_slots[slot].align_shift;
        let last = self.func.frame.slot_offsets[slot] as i32 + (alignment - 8);
        let last = self.compute(Op::AddImm, &[Reg::SP], &[last]);
        let start = self.compute(Op::AndImm, &[last], &[-alignment]);
        self.compute(Op::AddImm, &[start], &[offset])
    }
}
