//! Bare aligned accesses in each addressing mode, often alone under a condition.
//!
//! The table has a row for each width, mode, guard and new value, and the accesses that other
//! statements make are too cluttered to reach most of them.

use super::Generator;
use super::access::{Array, Place, SMALL};
use cranelift_codegen::ir::Opcode::*;
use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use cranelift_codegen::ir::{Block, InstBuilder, Type, Value};
use cranelift_frontend::Variable;

/// So many of the widest accesses fit in a small array.
const ELEMENTS: i32 = SMALL / 8;

#[derive(Clone, Copy)]
enum Mode {
    Offset,
    Indexed,
    /// Through this pointer, which each access advances.
    Stepped(Variable),
    /// At the element that a loop has come to.
    Walked,
}

impl Generator<'_, '_> {
    pub fn bare_accesses(&mut self) {
        let Some(array) = self.array(true) else { return };
        let (base, cursor) = (self.base_address(array.base), self.b.declare_var(I32));
        self.b.def_var(cursor, base);
        let stored = self.c.pick(&[I8, I16, I16, I32, I64]);
        let stored = if stored.bytes() > array.alignment { I8 } else { stored };
        let mode = self.c.pick(&[Mode::Offset, Mode::Indexed, Mode::Stepped(cursor)]);
        for _ in 0..self.c.i32(1..=ELEMENTS) {
            self.part(|this| {
                let join = (!this.c.one_in(3)).then(|| {
                    let [then, join] = [(); 2].map(|()| this.b.create_block());
                    let test = this.comparison(I32, 0);
                    this.branch_on(test, then, join);
                    this.b.switch_to_block(then);
                    join
                });
                this.bare_access(array, base, stored, mode);
                if let Some(join) = join {
                    this.b.ins().jump(join, &[]);
                    this.b.switch_to_block(join);
                }
            });
        }
        let end = self.b.use_var(cursor);
        let distance = self.b.ins().isub(end, base);
        self.accumulate(distance);
    }

    /// The end of a loop's body: a side exit, and then work that the packetizer can move above
    /// that only by predicating it.
    pub fn after_side_exit(&mut self, exit: Block, first_array: usize) {
        let (test, rest) = (self.comparison(I32, 0), self.b.create_block());
        self.branch_on(test, exit, rest);
        self.b.switch_to_block(rest);
        let walked = self.arrays[first_array..].to_vec();
        for array in walked {
            let stored = Type::int_with_byte_size(array.element as u16);
            if let Some(stored) = stored.filter(|ty| ty.bytes() <= array.alignment.min(8)) {
                let base = self.base_address(array.base);
                self.part(|this| this.bare_access(array, base, stored, Mode::Walked));
            }
        }
        if self.c.keep() & self.c.one_in(3) {
            let (variable, _) = self.variables[usize::from(self.style.types.get(1) == Some(&I32))];
            let (opcode, x) = (self.c.pick(&[Ishl, Sshr]), self.at_hand(I32));
            let half = self.with_number(opcode, x, 16);
            self.b.def_var(variable, half);
        }
    }

    fn bare_access(&mut self, array: Array, base: Value, stored: Type, mode: Mode) {
        let (size, ty) = (stored.bytes() as i32, if stored == I64 { I64 } else { I32 });
        let (address, offset) = match mode {
            Mode::Offset => (base, size * self.c.i32(0..ELEMENTS)),
            Mode::Walked => (base, 0),
            Mode::Indexed => {
                let index = self.at_hand(I32);
                let index = self.with_number(Band, index, (ELEMENTS - 1).into());
                let distance = self.with_number(Imul, index, size.into());
                (self.b.ins().iadd(base, distance), 0)
            }
            Mode::Stepped(cursor) => {
                let address = self.b.use_var(cursor);
                let next = self.with_number(Iadd, address, size.into());
                self.b.def_var(cursor, next);
                (address, 0)
            }
        };
        let place = Place { address, offset, flags: array.flags.with_aligned() };
        let x = self.at_hand(ty);
        let value = match self.c.u8(..9) {
            0..=3 => {
                let loaded = self.load_at(place, ty, stored);
                return self.accumulate(loaded);
            }
            4 => x,
            5 if stored == I16 => self.with_number(Ushr, x, 16),
            6 => {
                let (old, bit) =
                    (self.load_at(place, ty, stored), 1 << self.c.u32(..stored.bits()));
                let (opcode, mask) = self.c.pick(&[(Bor, bit), (Band, !bit)]);
                self.with_number(opcode, old, mask)
            }
            7 if stored == I16 => self.with_number(Sshr, x, 16),
            _ => self.with_number(Iadd, x, 3),
        };
        self.store_at(place, value, stored);
    }
}
