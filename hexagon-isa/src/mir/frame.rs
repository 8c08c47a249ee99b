//! The stack frame. From high addresses to low:
//!
//! ```text
//! incoming stack arguments
//! growth: room for the larger arguments of a tail call
//! frame record: LR, FP                                  <- FP
//! callee-saved registers
//! spills
//! stack slots, result areas, exception contexts
//! outgoing stack arguments                              <- SP
//! ```
//!
//! A function that makes no call has no frame record, and no frame at all if it needs no memory.

use crate::compiled::FrameLayout;
use crate::error::Error;
use crate::target::{Reg, RegSet, Target, VECTOR_BYTES, abi};
use alloc::format;
use alloc::vec::Vec;
use cranelift_codegen::entity::PrimaryMap;
use cranelift_codegen::ir::StackSlot;

/// With the limit on stack arguments, this keeps every offset from SP within 31 bits.
const MAX_LOCALS: u64 = (1 << 31) - (1 << 28);

/// The size of the frame record.
pub(crate) const RECORD_BYTES: u32 = 8;

/// A step in working out the stack limit, when FP is just below the SP on entry.
#[derive(Clone, Copy)]
pub(crate) enum LimitStep {
    Start(Reg),
    Load(i32),
    Add(i32),
}

#[derive(Clone, Default)]
pub(crate) struct Frame {
    pub allocatable: RegSet,
    /// What the caller expects to find unchanged.
    pub preserved: RegSet,
    /// The bytes of stack arguments that this function pops.
    pub popped: u32,
    pub growth: u32,
    pub keeps_record: bool,
    pub reads_return_address: bool,
    pub slot_offsets: PrimaryMap<StackSlot, u32>,
    /// Where there is room to store a vector and read its lanes.
    pub lane_buffer: Option<u32>,
    pub limit: Vec<LimitStep>,
    /// The bytes in use from SP up, saved registers aside.
    pub locals: u32,
    /// The bytes from SP to FP, once the frame is built.
    pub size: u32,
}

impl Frame {
    pub fn new(preserved: RegSet, target: &Target) -> Frame {
        let pinned: RegSet =
            target.flags().enable_pinned_reg().then_some(Reg::PINNED).into_iter().collect();
        Frame {
            allocatable: abi::ALLOCATABLE - pinned,
            preserved: preserved - pinned,
            keeps_record: target.flags().preserve_frame_pointers(),
            ..Frame::default()
        }
    }

    /// Sets aside `bytes`, and returns their offset from SP.
    pub fn reserve(&mut self, bytes: u64, alignment: u64) -> Result<u32, Error> {
        let start = u64::from(self.locals).next_multiple_of(alignment);
        if start + bytes > MAX_LOCALS {
            let needed = start + bytes;
            return Err(Error::Limit(format!(
                "the stack frame needs {needed} bytes; the most is {MAX_LOCALS}"
            )));
        }
        self.locals = (start + bytes) as u32;
        Ok(start as u32)
    }

    /// The offset of room for an aligned vector, which is set aside when it is first asked for.
    pub fn lane_buffer(&mut self) -> u32 {
        *self.lane_buffer.get_or_insert_with(|| {
            self.locals += 2 * VECTOR_BYTES as u32;
            self.locals - 2 * VECTOR_BYTES as u32
        })
    }

    /// The distance from FP to the first incoming stack argument.
    pub fn incoming_offset(&self) -> i32 {
        (RECORD_BYTES + self.growth) as i32
    }

    /// The registers that hold something at every point.
    pub fn reserved(&self) -> RegSet {
        (abi::ALLOCATABLE - self.allocatable) | RegSet::of(&[Reg::SP, Reg::FP])
    }

    pub fn layout(&self) -> FrameLayout {
        FrameLayout {
            has_frame_record: self.keeps_record,
            fp_to_sp: self.size,
            bytes: self.size + self.growth + if self.keeps_record { RECORD_BYTES } else { 0 },
            slot_offsets: self.slot_offsets.clone(),
        }
    }
}
