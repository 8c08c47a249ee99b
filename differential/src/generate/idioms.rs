//! Two or three operations that the machine has one instruction for, and their near misses.

use super::Generator;
use cranelift_codegen::ir::Opcode::*;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32, I32, I64};
use cranelift_codegen::ir::{InstBuilder, Type, Value};

impl Generator<'_, '_> {
    /// An operation on the result of another, as in `x |= y << 3` or `x & !(1 << n)`.
    pub fn joined(&mut self, ty: Type, depth: u32) -> Value {
        let [x, y] = self.values(ty, depth);
        let (logic, shift) =
            (self.c.pick(&[Band, Bor, Bxor]), self.c.pick(&[Ishl, Ushr, Sshr, Rotl]));
        let inner = match self.c.u8(..8) {
            0..=2 => {
                let count = self.c.i64(1..ty.bits().into());
                let count = self.c.pick(&[count, count, count, 16]);
                self.with_number(shift, x, count)
            }
            3 => self.binary(shift, x, y),
            4 => {
                let one = self.constant_of(ty, 1);
                let bit = self.b.ins().ishl(one, y);
                if self.c.bool() { self.b.ins().bnot(bit) } else { bit }
            }
            5 => self.b.ins().bnot(x),
            _ => {
                let y = if self.c.one_in(3) { self.b.ins().bnot(y) } else { y };
                self.binary(logic, x, y)
            }
        };
        let other = match self.c.one_in(4) {
            true => {
                let small = self.c.u128(..300);
                self.constant_of(ty, small)
            }
            false => self.value(ty, 0),
        };
        let outer = self.c.pick(&[Iadd, Isub, Band, Band, Bor, Bor, Bxor]);
        self.binary(outer, other, inner)
    }

    /// A sum or difference of halves that is clamped to their range.
    pub fn saturated(&mut self, ty: Type, depth: u32) -> Value {
        let half = ty.half_width().filter(|half| half.bits() < 64).unwrap_or(I32);
        let wide = half.double_width().expect("it is at most a word");
        let [x, y] = self.values(half, depth).map(|x| self.b.ins().sextend(wide, x));
        let (opcode, limit) = (self.c.pick(&[Iadd, Isub]), 1 << (half.bits() - 1));
        let exact = self.binary(opcode, x, y);
        let raised = self.with_number(Smax, exact, -limit);
        let clamped = self.with_number(Smin, raised, limit - 1);
        self.resize(ty, clamped)
    }

    /// Logic on three compares, the last perhaps negated.
    pub fn three_tests(&mut self) -> Value {
        // Only a compare of words has an opposite, to take the place of a negation.
        let ty = self.c.pick(&[I32, I64, I64, F32]);
        let [a, b, c] = [I32, I32, ty].map(|ty| self.comparison(ty, 0));
        let c = if self.c.bool() { self.compare_with(IntCC::Equal, c, 0) } else { c };
        let [inner, outer] = [(); 2].map(|()| self.c.pick(&[Band, Bor]));
        let both = self.binary(inner, b, c);
        self.binary(outer, a, both)
    }
}
