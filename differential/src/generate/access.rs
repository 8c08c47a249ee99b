//! Loads and stores: in the two arrays of the arguments, at fixed addresses, in stack slots and in
//! a constant table.

use super::Generator;
use crate::memory;
use cranelift_codegen::ir::Opcode::{self, *};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{AliasRegionData, AtomicRmwOp, Endianness, ExternalName};
use cranelift_codegen::ir::{GlobalValueData, InstBuilder, MemFlagsData, StackSlot};
use cranelift_codegen::ir::{StackSlotData, StackSlotKind, TrapCode, Type, Value};
use cranelift_frontend::Variable;
use hexagon_filetests::TEST_MEMORY;

/// The size of a stack slot, and what a callee may use at the pointer that it is given.
pub const SMALL: i32 = 32;

#[derive(Clone, Copy)]
pub enum Base {
    Value(Value),
    /// A field of a stack slot, by its offset.
    Slot(StackSlot, i32),
    /// A pointer that a loop steps.
    Stepped(Variable),
    /// A pointer plus a loop's counter times a size.
    Indexed(Value, Variable, i32),
}

#[derive(Clone, Copy)]
pub struct Array {
    pub base: Base,
    /// What the base is a multiple of.
    pub alignment: u32,
    /// Whether accesses must lie within `SMALL` bytes from the base. Otherwise there is room on
    /// both sides, and the address is the same number in the interpreter as in the emulator.
    pub is_small: bool,
    /// The size that most accesses have.
    pub element: u32,
    pub flags: MemFlagsData,
}

/// Where one access goes.
#[derive(Clone, Copy)]
pub struct Place {
    pub address: Value,
    pub offset: i32,
    pub flags: MemFlagsData,
}

impl Generator<'_, '_> {
    /// `pointers` are the entry's two arrays, or a callee's small one.
    pub fn declare_arrays(&mut self, pointers: &[Value]) {
        let (style, is_small) = (self.style, pointers.len() == 1);
        let plain = MemFlagsData::new();
        for (&pointer, user_id) in pointers.iter().zip(0..).filter(|_| style.memory) {
            let mut flags = match self.c.u8(..4) {
                0 if style.faults => plain.with_trap_code(Some(TrapCode::unwrap_user(9))),
                1..=3 if !style.faults => plain.with_notrap(),
                _ => plain,
            };
            if style.disjoint && !is_small {
                let region = AliasRegionData { user_id, description: "array".into() };
                flags.set_alias_region(Some(self.b.func.dfg.alias_regions.insert(region)));
            }
            // A mask that changes nothing lets the compiler see the alignment. A callee may be given
            // a stack slot, which the interpreter does not align.
            let base = match self.c.one_in(8) && !is_small {
                true => self.with_number(Band, pointer, -i64::from(style.alignment)),
                false => pointer,
            };
            let (base, alignment) = (Base::Value(base), style.alignment);
            self.arrays.push(Array { base, alignment, is_small, element: 4, flags });
        }
        if style.memory && (style.pinned_register || style.bare_accesses || self.c.one_in(6)) {
            self.part(Self::declare_global);
        }
        for _ in 0..style.stack_slots {
            self.part(Self::declare_slot);
        }
        if style.memory && self.c.one_in(4) {
            let offset = memory::TABLE.start + 16 * self.c.usize(0..8);
            let base = Base::Value(self.symbol(offset));
            let flags = plain.with_notrap().with_readonly().with_can_move();
            self.arrays.push(Array { base, alignment: 16, is_small: true, element: 4, flags });
        }
    }

    /// The address of the byte `offset` of the test memory.
    fn symbol(&mut self, offset: usize) -> Value {
        let symbol = self.b.create_global_value(GlobalValueData::Symbol {
            name: ExternalName::testcase("__test_memory"),
            offset: (offset as i64).into(),
            colocated: !self.c.one_in(4),
            tls: false,
        });
        self.b.ins().symbol_value(I32, symbol)
    }

    /// An array at a symbol or at a number. It lies where the last argument's does, so it has the
    /// same alias region.
    fn declare_global(&mut self) {
        let window = if self.style.disjoint { memory::LOW } else { memory::HIGH };
        let offset = window.start + memory::WINDOW / 2 + 16 * self.c.usize(..3);
        let address = match self.c.one_in(if self.style.pinned_register { 2 } else { 5 }) {
            true => self.constant_of(I32, u128::from(TEST_MEMORY.start) + offset as u128),
            false => self.symbol(offset),
        };
        let last = *self.arrays.last().expect("an argument's array");
        let (base, element) = (Base::Value(address), self.c.pick(&[1, 2, 4, 8]));
        let array = Array { base, element, alignment: 16, ..last };
        // It is listed twice, to be used as often as the arguments are.
        self.arrays.extend([array; 2]);
    }

    fn declare_slot(&mut self) {
        let shift = self.c.pick(&[2, 3, 3, 3, 4, 5]);
        let start = self.c.pick(&[0, 0, 1, 2, 40]) << shift;
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, (start + SMALL) as u32, shift);
        let (slot, input) = (self.b.create_sized_stack_slot(data), self.c.pick(&self.inputs));
        let filler = self.fold(self.trips, input);
        let base = Base::Slot(slot, start);
        let pointer = self.c.bool().then(|| self.base_address(base));
        for offset in (0..SMALL).step_by(4) {
            let (address, rest) = match pointer {
                Some(pointer) => (pointer, offset),
                None => (self.b.ins().stack_addr(I32, slot, start + offset), 0),
            };
            let word = self.with_number(Imul, filler, (2 * offset + 1).into());
            self.b.ins().store(MemFlagsData::trusted(), word, address, rest);
        }
        let flags = MemFlagsData::new().with_notrap();
        self.arrays.push(Array { base, alignment: 1 << shift, is_small: true, element: 4, flags });
    }

    pub fn base_address(&mut self, base: Base) -> Value {
        match base {
            Base::Value(value) => value,
            Base::Slot(slot, 0) => self.b.ins().stack_addr(I32, slot, 0),
            Base::Slot(slot, start) => {
                let address = self.b.ins().stack_addr(I32, slot, 0);
                self.with_number(Iadd, address, start.into())
            }
            Base::Stepped(pointer) => self.b.use_var(pointer),
            Base::Indexed(start, counter, size) => {
                let counter = self.b.use_var(counter);
                let index = match self.type_of(counter) {
                    I32 => counter,
                    I64 => self.b.ins().ireduce(I32, counter),
                    _ => self.b.ins().sextend(I32, counter),
                };
                let distance = self.with_number(Imul, index, size.into());
                self.b.ins().iadd(start, distance)
            }
        }
    }

    /// Inside a loop, mostly an array that the loop walks.
    pub fn array(&mut self, is_written: bool) -> Option<Array> {
        let walked = self.loops.last().map_or(0, |innermost| innermost.first_array);
        let skip = if walked < self.arrays.len() && !self.c.one_in(5) { walked } else { 0 };
        let mut arrays = self.arrays[skip..].to_vec();
        arrays.retain(|array| !(is_written && array.flags.readonly()));
        (!arrays.is_empty()).then(|| self.c.pick(&arrays))
    }

    /// Room for `count` neighbouring accesses of type `ty`.
    fn place(&mut self, array: Array, ty: Type, count: i32, depth: u32) -> Place {
        let size = ty.bytes() as i32;
        let mut address = self.base_address(array.base);
        if !array.is_small {
            address = self.perhaps_pinned(address);
        }
        let grain = if self.c.one_in(10) { 1 } else { size };
        let mut room = (SMALL - size * count) / grain;
        if room > 0 && self.c.one_in(if depth > 0 { 2 } else { 12 }) {
            // An index that is found from the data.
            let (index, mask) = (self.value(I32, depth), (1 << (room + 1).ilog2().min(3)) - 1);
            let index = self.with_number(Band, index, mask.into());
            let distance = self.with_number(Imul, index, grain.into());
            address = self.b.ins().iadd(address, distance);
            room -= mask;
        }
        let mut offset = grain
            * match array.is_small {
                true => self.c.i32(0..=room),
                false => self.c.pick(&[0, 0, 0, 0, 1, 1, -1, -1, 2, -2, 3, -3]),
            };
        let mut flags = array.flags;
        if array.alignment >= ty.bytes() && grain == size && !self.c.one_in(8) {
            flags.set_aligned();
        }
        if self.style.big_endian && !ty.is_vector() && self.c.bool() {
            flags.set_endianness(Endianness::Big);
        }
        // Part of the offset moves into the address, to reach the limits of the offset fields.
        let moved = match self.c.u8(..16) {
            0..=3 => offset,
            4 => size * self.c.pick(&[-1025, -1024, -65, -64, -63, 1023, 1024, 1025, 0x10_0000]),
            _ => 0,
        };
        if moved != 0 {
            (address, offset) = (self.with_number(Iadd, address, moved.into()), offset - moved);
        }
        Place { address, offset, flags }
    }

    /// A place for a word, if any array can be written.
    pub fn word_to_store(&mut self) -> Option<Place> {
        self.array(true).map(|array| self.place(array, I32, 1, 0))
    }

    /// The type that a value of `ty` has in `array`: the same, or a narrower integer.
    fn stored_type(&mut self, array: Array, ty: Type) -> Type {
        let bytes = if self.c.one_in(4) { self.c.pick(&[1, 2, 4, 16]) } else { array.element };
        let narrower =
            Type::int_with_byte_size(bytes as u16).filter(|found| found.bits() < ty.bits());
        narrower.filter(|found| matches!(ty, I16 | I32 | I64) && found.bits() <= 32).unwrap_or(ty)
    }

    pub fn load_at(&mut self, place: Place, ty: Type, stored: Type) -> Value {
        let Place { address, offset, flags } = place;
        let (ins, is_signed) = (self.b.ins(), self.c.bool());
        match stored {
            _ if stored == ty => ins.load(ty, flags, address, offset),
            I8 if is_signed => ins.sload8(ty, flags, address, offset),
            I8 => ins.uload8(ty, flags, address, offset),
            I16 if is_signed => ins.sload16(ty, flags, address, offset),
            I16 => ins.uload16(ty, flags, address, offset),
            _ if is_signed => ins.sload32(flags, address, offset),
            _ => ins.uload32(flags, address, offset),
        }
    }

    pub fn store_at(&mut self, place: Place, value: Value, stored: Type) {
        let Place { address, offset, flags } = place;
        let value = self.settled(value);
        let (is_whole, ins) = (self.type_of(value) == stored, self.b.ins());
        match stored {
            _ if is_whole => ins.store(flags, value, address, offset),
            I8 => ins.istore8(flags, value, address, offset),
            I16 => ins.istore16(flags, value, address, offset),
            _ => ins.istore32(flags, value, address, offset),
        };
    }

    /// There must be an array.
    pub fn load(&mut self, ty: Type, depth: u32) -> Value {
        let array = self.array(false).expect("an array");
        let stored = self.stored_type(array, ty);
        let place = self.place(array, stored, 1, depth);
        self.load_at(place, ty, stored)
    }

    /// One or two neighbouring stores: of new values, of changed ones, or of copies.
    pub fn store(&mut self) {
        let Some(array) = self.array(true) else { return };
        let fitting = self.some_type(|ty| ty.bytes() == array.element).filter(|_| self.c.bool());
        let ty = fitting.unwrap_or_else(|| self.c.pick(&self.style.types));
        let (stored, count) = (self.stored_type(array, ty), self.c.pick(&[1, 1, 1, 2]));
        let depth = self.style.expression_depth;
        let (form, source) = (self.c.u8(..8), self.array(false).expect("an array"));
        let mut places = [self.place(array, stored, count, 0); 2];
        if form == 0 {
            places[1] = self.place(source, stored, count, 0);
        }
        for _ in 0..count {
            let value = match form {
                0 => self.load_at(places[1], ty, stored),
                1 | 2 if ty.is_int() => {
                    let opcode: Opcode = self.c.pick(&[Iadd, Iadd, Isub, Band, Bor, Bxor]);
                    let change = if self.c.bool() { self.constant(ty) } else { self.value(ty, 0) };
                    let old = self.load_at(places[0], ty, stored);
                    self.binary(opcode, old, change)
                }
                _ => self.value(ty, depth),
            };
            self.store_at(places[0], value, stored);
            places.iter_mut().for_each(|place| place.offset += stored.bytes() as i32);
        }
    }

    /// An atomic operation, and its result if it has one.
    pub fn atomic(&mut self) -> Option<Value> {
        let (array, ty) = (self.array(true)?, self.c.pick(&[I8, I16, I32, I64]));
        let Place { address, offset, flags } = self.place(array, ty, 1, 0);
        if !flags.aligned() {
            self.b.ins().fence();
            return None;
        }
        let (address, [x, y]) =
            (self.with_number(Iadd, address, offset.into()), self.values(ty, 1));
        Some(match self.c.u8(..6) {
            0 => self.b.ins().atomic_load(ty, flags, address),
            1 => {
                self.b.ins().atomic_store(flags, x, address);
                return None;
            }
            2 => {
                let present = self.c.bool().then(|| self.b.ins().load(ty, flags, address, 0));
                self.b.ins().atomic_cas(flags, address, present.unwrap_or(x), y)
            }
            _ => self.b.ins().atomic_rmw(ty, flags, self.c.pick(AtomicRmwOp::all()), address, x),
        })
    }
}
