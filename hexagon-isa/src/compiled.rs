//! The result of compiling a function. All code offsets are in bytes from the function's start.

use crate::target::Reloc;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::entity::PrimaryMap;
use cranelift_codegen::ir::{ExceptionTag, SourceLoc, StackSlot, TrapCode, Type, ValueLabel};

/// A function's code, and all that a linker or a runtime needs to know about it.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct CompiledFunction {
    /// The packets, and nothing else. Fields that a relocation fills are zero.
    pub code: Vec<u8>,
    /// The alignment in bytes that `code` needs.
    pub alignment: u32,
    /// The relocations in `code`, by ascending offset.
    pub relocs: Vec<Reloc>,
    /// Jump tables and constants, to be placed in read-only memory at a multiple of 8.
    pub data: Vec<u8>,
    /// The relocations in `data`, by ascending offset.
    pub data_relocs: Vec<Reloc>,
    /// The packets that may fault on purpose, by ascending offset.
    pub traps: Vec<Trap>,
    /// The calls that return here, by ascending return offset.
    pub call_sites: Vec<CallSite>,
    /// Where the packets came from, by ascending offset. Packets of no origin are left out.
    pub source_ranges: Vec<SourceRange>,
    /// The shape of the stack frame.
    pub frame: FrameLayout,
    /// How to find the caller's registers, by ascending offset. Empty unless `unwind_info` is set.
    pub unwind: Vec<UnwindRow>,
    /// Whether it calls or jumps to a function through a pointer.
    pub calls_pointers: bool,
    /// At `opt_level=none`: the variables that the front end has labelled, in the order of their labels.
    pub variables: Vec<Variable>,
}

/// Where a variable's latest value is, from the end of the prologue on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Variable {
    /// The label of its values.
    pub label: ValueLabel,
    /// The type of the first of them. Those of any other type are left out.
    pub ty: Type,
    /// How many bytes above the frame's SP it is.
    pub sp_offset: u32,
    /// Whether it starts as one of the function's parameters.
    pub is_parameter: bool,
}

/// A packet that may fault. The PC of a fault is the start of its packet, and nothing in that
/// packet takes effect. The signal is `SIGBUS` or `SIGSEGV`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trap {
    /// The start of the packet.
    pub offset: u32,
    /// What a fault there means.
    pub code: TrapCode,
}

/// A call, known by the offset that it returns to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallSite {
    /// The start of the packet after the call.
    pub return_offset: u32,
    /// The handlers of a `try_call`, in the order in which to try them. A handler expects FP as it
    /// was, SP at [`FrameLayout::fp_to_sp`] below it, and the payloads in r0 and r1. It expects
    /// nothing of any other register.
    pub handlers: Vec<Handler>,
    /// The user stack map's entries, if the call has one.
    pub stack_map: Vec<StackMapEntry>,
}

/// An item of an exception table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Handler {
    /// Exceptions with this tag resume at this offset.
    Tag(ExceptionTag, u32),
    /// Every exception resumes at this offset.
    Default(u32),
    /// The tags that follow are to be read in the context found here.
    Context(ContextLocation),
}

/// Where the context value of an exception table is during the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ContextLocation {
    /// In the word this many bytes above the frame's SP.
    SpOffset(u32),
}

/// A value that a collector must find during a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StackMapEntry {
    /// Its type.
    pub ty: Type,
    /// How many bytes above the frame's SP it is.
    pub sp_offset: u32,
}

/// Packets that came from one source location. Where a packet mixes several, the location of
/// its call or trapping instruction wins; with both, the trap has the first word and the call the rest.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceRange {
    /// The packets.
    pub offsets: Range<u32>,
    /// The location that the front end gave the CLIF instruction.
    pub location: SourceLoc,
}

/// The shape of a stack frame. SP does not move between the prologue and the epilogue.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FrameLayout {
    /// Whether the function makes a frame record: the caller's FP at FP+0 and the return address
    /// at FP+4, with the stack arguments from FP+8.
    pub has_frame_record: bool,
    /// The bytes from SP up to FP; without a frame record, up to the SP on entry.
    pub fp_to_sp: u32,
    /// All the bytes that the function takes below the SP on entry.
    pub bytes: u32,
    /// How many bytes above SP each stack slot starts. A slot aligned to more than 8 bytes starts
    /// at the first suitable address from there, unless a stack map names it.
    pub slot_offsets: PrimaryMap<StackSlot, u32>,
}

/// How to find the caller's registers from one packet on, up to the next row. Registers are known
/// by their DWARF numbers: 0 to 31 for r0 to r31.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnwindRow {
    /// The first packet that the row describes. Where a call shares a packet with a change to the
    /// frame, the row starts at that packet's last word, since unwinders look there during the call.
    pub offset: u32,
    /// The register that the canonical frame address, which is the SP on entry, is found from.
    pub cfa_register: u8,
    /// What to add to that register.
    pub cfa_offset: i32,
    /// The registers that are in memory, each with its offset from the canonical frame address.
    /// Every other callee-saved register, and r31, still holds the caller's value.
    pub saved: Vec<(u8, i32)>,
}
