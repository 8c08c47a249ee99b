//! What the interpreter steps through, with 32-bit addresses and `%__test_memory` where the emulator has it.

use super::lanes::swap_bytes;
use crate::TEST_MEMORY;
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{
    Endianness, ExternalName, FuncRef, Function, GlobalValue, GlobalValueData, InstructionData,
    MemFlagsData, Opcode, StackSlot, Type, Value, types,
};
use cranelift_interpreter::address::{Address, AddressRegion, AddressSize};
use cranelift_interpreter::frame::Frame;
use cranelift_interpreter::instruction::{DfgInstructionContext, InstructionContext};
use cranelift_interpreter::interpreter::{InterpreterState, LibCallHandler};
use cranelift_interpreter::state::{InterpreterFunctionRef, MemoryError, State};
use cranelift_interpreter::value::DataValueExt;

pub(super) struct MappedState<'a> {
    pub core: InterpreterState<'a>,
    /// Its stack is the test memory, so that accesses to both follow the same rules.
    pub test_memory: InterpreterState<'a>,
    /// The type of the vector that is about to be stored, since a value does not know its lanes.
    pub stored_vector: Type,
}

impl<'a> MappedState<'a> {
    pub fn new(core: InterpreterState<'a>) -> Self {
        let test_memory = InterpreterState {
            stack: vec![0; TEST_MEMORY.len()],
            native_endianness: Endianness::Little,
            ..InterpreterState::default()
        };
        Self {
            core: InterpreterState { native_endianness: Endianness::Little, ..core },
            test_memory,
            stored_vector: types::INVALID,
        }
    }
}

/// Whether `address` is in the test memory, and the address within that or else the stack. The
/// interpreter adds an offset in 64 bits, which a negative one overflows, and takes the top bits of
/// the sum for a region.
fn resolve(address: Address) -> Result<(bool, Address), MemoryError> {
    let wrapped = DataValue::try_from(address)?.into_int_unsigned().map_or(0, |sum| sum as u32);
    let is_test = TEST_MEMORY.contains(&wrapped);
    let offset = if is_test { wrapped - TEST_MEMORY.start } else { wrapped };
    let address = Address::from_parts(AddressSize::_64, AddressRegion::Stack, 0, offset.into())?;
    Ok((is_test, address))
}

/// For a load that widens lanes, the type that it reads and whether the lanes are signed.
pub(super) fn widening_load(opcode: Opcode) -> Option<(Type, bool)> {
    Some(match opcode {
        Opcode::Uload8x8 => (types::I8X8, false),
        Opcode::Sload8x8 => (types::I8X8, true),
        Opcode::Uload16x4 => (types::I16X4, false),
        Opcode::Sload16x4 => (types::I16X4, true),
        Opcode::Uload32x2 => (types::I32X2, false),
        Opcode::Sload32x2 => (types::I32X2, true),
        _ => return None,
    })
}

/// The flags of a little-endian access, and whether `flags` ask for the other order. The interpreter
/// would not keep a big-endian vector's lanes apart.
fn little(flags: MemFlagsData) -> (MemFlagsData, bool) {
    let mut little = MemFlagsData::new();
    if flags.aligned() {
        little.set_aligned();
    }
    (
        little.with_trap_code(flags.trap_code()),
        flags.endianness(Endianness::Little) == Endianness::Big,
    )
}

/// An instruction as the interpreter must see it: it would extend what `uload32` and `sload32`
/// read to the type of their address, and a load that widens lanes is a plain one to it.
pub(super) struct MendedInstruction<'a>(pub DfgInstructionContext<'a>);

impl InstructionContext for MendedInstruction<'_> {
    fn controlling_type(&self) -> Option<Type> {
        match self.0.data().opcode() {
            Opcode::Uload32 | Opcode::Sload32 => Some(types::I64),
            opcode => widening_load(opcode).map(|load| load.0).or(self.0.controlling_type()),
        }
    }

    fn data(&self) -> InstructionData {
        match self.0.data() {
            InstructionData::Load { opcode, arg, flags, offset }
                if widening_load(opcode).is_some() =>
            {
                InstructionData::Load { opcode: Opcode::Load, arg, flags, offset }
            }
            data => data,
        }
    }

    fn args(&self) -> &[Value] {
        self.0.args()
    }

    fn type_of(&self, value: Value) -> Option<Type> {
        self.0.type_of(value)
    }
}

impl<'a> State<'a> for MappedState<'a> {
    fn checked_load(
        &self,
        address: Address,
        ty: Type,
        flags: MemFlagsData,
    ) -> Result<DataValue, MemoryError> {
        let (is_test, address) = resolve(address)?;
        let (flags, is_big) = little(flags);
        let memory = if is_test { &self.test_memory } else { &self.core };
        let value = memory.checked_load(address, ty, flags)?;
        Ok(if is_big { swap_bytes(&value, ty) } else { value })
    }

    fn checked_store(
        &mut self,
        address: Address,
        value: DataValue,
        flags: MemFlagsData,
    ) -> Result<(), MemoryError> {
        let (is_test, address) = resolve(address)?;
        let (flags, is_big) = little(flags);
        let ty = if value.ty().is_vector() { self.stored_vector } else { value.ty() };
        let value = if is_big { swap_bytes(&value, ty) } else { value };
        let memory = if is_test { &mut self.test_memory } else { &mut self.core };
        memory.checked_store(address, value, flags)
    }

    fn resolve_global_value(&self, value: GlobalValue) -> Result<DataValue, MemoryError> {
        match &self.get_current_function().global_values[value] {
            GlobalValueData::Symbol { name: ExternalName::TestCase(name), offset, .. }
                if name.raw() == b"__test_memory" =>
            {
                Ok(DataValue::I32(TEST_MEMORY.start.wrapping_add(offset.bits() as u32) as i32))
            }
            _ => self.core.resolve_global_value(value),
        }
    }

    fn get_function(&self, func_ref: FuncRef) -> Option<&'a Function> {
        self.core.get_function(func_ref)
    }

    fn get_current_function(&self) -> &'a Function {
        self.core.get_current_function()
    }

    fn get_libcall_handler(&self) -> LibCallHandler {
        self.core.get_libcall_handler()
    }

    fn push_frame(&mut self, function: &'a Function) {
        self.core.push_frame(function);
    }

    fn pop_frame(&mut self) {
        self.core.pop_frame();
    }

    fn current_frame_mut(&mut self) -> &mut Frame<'a> {
        self.core.current_frame_mut()
    }

    fn current_frame(&self) -> &Frame<'a> {
        self.core.current_frame()
    }

    fn stack_address(
        &self,
        size: AddressSize,
        slot: StackSlot,
        offset: u64,
    ) -> Result<Address, MemoryError> {
        self.core.stack_address(size, slot, offset)
    }

    fn function_address(
        &self,
        size: AddressSize,
        name: &ExternalName,
    ) -> Result<Address, MemoryError> {
        self.core.function_address(size, name)
    }

    fn get_function_from_address(&self, address: Address) -> Option<InterpreterFunctionRef<'a>> {
        self.core.get_function_from_address(address)
    }

    fn get_pinned_reg(&self) -> DataValue {
        self.core.get_pinned_reg()
    }

    fn set_pinned_reg(&mut self, value: DataValue) {
        self.core.set_pinned_reg(value);
    }
}
