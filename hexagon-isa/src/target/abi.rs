//! Calling conventions: where arguments and results go, and which registers survive a call.
//!
//! `tail` and `preserve_all` are our own; every other convention is the Hexagon C ABI.

use super::{Class, Reg, RegSet, Routine, VECTOR_BYTES};
use crate::error::Error;
use alloc::format;
use cranelift_codegen::ir::{AbiParam, ArgumentPurpose, Signature, Type};
use cranelift_codegen::isa::CallConv;
use smallvec::SmallVec;

const ARGUMENT_REGISTERS: u32 = 6;
const ARGUMENT_VECTORS: u32 = 16;
const C_RESULT_REGISTERS: u32 = 2;
/// The most bytes of stack arguments, so that no sum of offsets in a frame overflows.
const MAX_STACK_ARGUMENTS: u32 = 1 << 26;

/// r0 to r27. The rest have jobs of their own.
pub(crate) const ALLOCATABLE: RegSet = RegSet::words(0, 28);
/// All but the scratch vector. No call preserves any.
pub(crate) const ALLOCATABLE_HVX: RegSet = RegSet::HVX.without(Reg::SCRATCH_VECTOR);
pub(crate) const CALLEE_SAVED: RegSet = RegSet::words(16, 28);
/// Not even `preserve_all` keeps these.
const NEVER_KEPT: RegSet =
    RegSet::PREDICATES.union(RegSet::LOOPS).union(RegSet::of(&[Reg::SCRATCH, Reg::LR]));
/// What a PLT stub and lazy binding may change on the way to the callee.
pub(crate) const PLT_CLOBBERS: RegSet = RegSet::words(14, 16);
/// What the thunk changes that `ld.lld` gives a call that is out of range in a shared library.
pub(crate) const THUNK_CLOBBERS: RegSet = RegSet::words(14, 15);
/// What an exception brings to its handler.
pub(crate) const PAYLOADS: RegSet = RegSet::words(0, 2);
/// Holds the target of an indirect tail call: neither an argument nor restored by the epilogue.
pub(crate) const TAIL_CALL_TARGET: Reg = Reg::word(6);

/// Whether it lives in HVX registers, if there are any.
pub(crate) fn is_hvx_type(ty: Type) -> bool {
    let has_lanes = ty.is_vector() && ty.lane_type().is_int() && ty.lane_bits() <= 32;
    has_lanes && matches!(ty.bits(), 1024 | 2048)
}

/// For a type that lowering knows.
pub(crate) fn class_of(ty: Type) -> Class {
    match ty.bits() {
        ..=32 => Class::Word,
        1024 => Class::Vector,
        2048 => Class::VectorPair,
        _ => Class::Pair,
    }
}

/// The allocatable registers that a callee must hand back unchanged.
pub(crate) fn preserved(convention: CallConv, routine: Option<Routine>) -> RegSet {
    match (routine, convention) {
        (Some(routine), _) => ALLOCATABLE - RegSet::words(0, routine.registers().into()),
        (None, CallConv::PreserveAll) => ALLOCATABLE,
        (None, _) => CALLEE_SAVED,
    }
}

/// What a call may change.
pub(crate) fn clobbers(convention: CallConv, routine: Option<Routine>) -> RegSet {
    (ALLOCATABLE - preserved(convention, routine)) | NEVER_KEPT
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Location {
    Reg(Reg),
    /// An offset among the stack arguments or, for a result, in the result area.
    Memory(u32),
}

/// Hands out registers from r0 and v0 up. A word that is skipped to align a pair stays unused, but a
/// vector does not.
struct Registers {
    next: u32,
    end: u32,
    vectors: RegSet,
}

impl Registers {
    fn new(next: u32, end: u32) -> Registers {
        Registers { next, end, vectors: RegSet::EMPTY }
    }

    fn take_vector(&mut self, class: Class) -> Option<Reg> {
        let numbers = (0..ARGUMENT_VECTORS).step_by(1 + usize::from(class.is_pair()));
        let free = numbers
            .map(|number| Reg::physical(class, number))
            .find(|&reg| !self.vectors.touches(reg))?;
        self.vectors.insert(free);
        Some(free)
    }

    fn take(&mut self, ty: Type) -> Option<Reg> {
        let class = class_of(ty);
        if class.bank().is_hvx() {
            return self.take_vector(class);
        }
        let reg =
            Reg::new(class, self.next.next_multiple_of(if class == Class::Pair { 2 } else { 1 }));
        self.next = (reg.units().end as u32).min(self.end);
        (reg.units().end as u32 <= self.end).then_some(reg)
    }
}

pub(crate) struct Locations {
    pub params: SmallVec<[Location; 6]>,
    pub results: SmallVec<[Location; 2]>,
    /// A multiple of 8.
    pub stack_bytes: u32,
    /// If not zero, the results are in an area of this size, and its address is passed in r0.
    pub result_bytes: u32,
    /// The bytes of stack arguments that the callee pops.
    pub popped: u32,
    /// Whether the callee may count on SP being a multiple of 128, as C does if a vector is on the stack.
    pub aligns_stack: bool,
}

impl Locations {
    pub fn of(signature: &Signature) -> Result<Locations, Error> {
        let is_tail = signature.call_conv == CallConv::Tail;
        let (results, result_bytes) = Self::results(signature, is_tail);
        let result_pointer = signature.special_param_index(ArgumentPurpose::StructReturn);
        if result_bytes > 0 && result_pointer.is_some() {
            return Err(Error::unsupported("an `sret` parameter beside results in memory", None));
        }
        let next = u32::from(result_bytes > 0 || result_pointer.is_some());
        let mut registers = Registers::new(next, ARGUMENT_REGISTERS);
        let mut params = SmallVec::new();
        let mut stack = 0u64;
        for (index, param) in signature.params.iter().enumerate() {
            let mut on_stack = |bytes: u32, alignment: u32| {
                let offset = stack.next_multiple_of(alignment.into());
                stack = offset + u64::from(bytes);
                Location::Memory(offset as u32)
            };
            let bytes = param.value_type.bytes().max(4);
            params.push(match param.purpose {
                ArgumentPurpose::StructArgument(bytes) => on_stack(bytes, 4),
                _ if Some(index) == result_pointer => Location::Reg(Reg::word(0)),
                _ => registers
                    .take(param.value_type)
                    .map_or_else(|| on_stack(bytes, bytes.min(VECTOR_BYTES as u32)), Location::Reg),
            });
        }
        if stack > MAX_STACK_ARGUMENTS.into() {
            return Err(Error::Limit(format!(
                "a call has {stack} bytes of stack arguments; the most is {MAX_STACK_ARGUMENTS}"
            )));
        }
        let stack_bytes = (stack as u32).next_multiple_of(8);
        let mut places = signature.params.iter().zip(&params);
        let is_stacked_vector = |(param, place): (&AbiParam, &Location)| {
            is_hvx_type(param.value_type) && matches!(place, Location::Memory(_))
        };
        Ok(Locations {
            aligns_stack: !is_tail && places.any(is_stacked_vector),
            params,
            results,
            stack_bytes,
            result_bytes,
            popped: if is_tail { stack_bytes } else { 0 },
        })
    }

    /// Either all the results fit in registers, or all go to memory, laid out as a C struct.
    fn results(signature: &Signature, is_tail: bool) -> (SmallVec<[Location; 2]>, u32) {
        let types = || signature.returns.iter().map(|result| result.value_type);
        let end = if is_tail { ARGUMENT_REGISTERS } else { C_RESULT_REGISTERS };
        let mut registers = Registers::new(0, end);
        if let Some(all) = types().map(|ty| registers.take(ty).map(Location::Reg)).collect() {
            return (all, 0);
        }
        let mut size = 0u32;
        let in_memory = types().map(|ty| {
            size = size.next_multiple_of(ty.bytes()) + ty.bytes();
            Location::Memory(size - ty.bytes())
        });
        (in_memory.collect(), size)
    }
}
