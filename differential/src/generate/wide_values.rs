//! What the loops of `wide_loops` compute: the idioms of images, audio and quantised networks.

use super::Generator;
use crate::memory;
use cranelift_codegen::ir::Opcode::*;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Type, Value};
use cranelift_frontend::Variable;
use hexagon_filetests::TEST_MEMORY;

const LIMITS: [(i64, i64); 6] =
    [(0, 255), (-128, 127), (0, 65535), (-32768, 32767), (16, 235), (0, 1023)];

impl Generator<'_, '_> {
    pub fn new_variable(&mut self, first: Value) -> Variable {
        let variable = self.b.declare_var(self.type_of(first));
        self.b.def_var(variable, first);
        variable
    }

    pub fn widen_either_way(&mut self, value: Value) -> Value {
        match self.type_of(value) {
            I32 => value,
            _ if self.c.bool() => self.b.ins().uextend(I32, value),
            _ => self.b.ins().sextend(I32, value),
        }
    }

    /// One of `values`, most likely the last.
    pub fn late_value(&mut self, values: &[Value]) -> Value {
        if self.c.one_in(3) { self.c.pick(values) } else { values[values.len() - 1] }
    }

    /// A word made from `values`, and perhaps from the number of the iteration.
    pub fn wide_value(&mut self, values: &[Value], index: Value) -> Value {
        let (x, y) = (self.late_value(values), self.c.pick(values));
        match self.c.u8(..18) {
            0 | 1 => self.weighted_sum(values),
            2 | 3 => {
                let opcode = self.c.pick(&[Imul, Iadd, Isub]);
                let (both, count) = (self.binary(opcode, x, y), self.c.i64(1..17));
                let (value, count) =
                    (self.c.pick(&[both, x]), self.c.pick(&[count, count, 1, 1, 15]));
                let rounding = self.c.pick(&[1 << (count - 1), 0]);
                let value = self.with_number(Iadd, value, rounding);
                let value = self.with_number(Sshr, value, count);
                if self.c.one_in(4) { value } else { self.held_in_range(value) }
            }
            4 => {
                let opcode = self.c.pick(&[Iadd, Isub]);
                let value = self.binary(opcode, x, y);
                self.held_in_range(value)
            }
            5 => {
                let (weight, z) = (self.with_number(Band, y, 255), self.c.pick(values));
                let rest = self.with_number(Bxor, weight, 255);
                let [a, b] =
                    [(x, weight), (z, rest)].map(|(value, by)| self.binary(Imul, value, by));
                let sum = self.binary(Iadd, a, b);
                self.with_number(Sshr, sum, 8)
            }
            6 => {
                let factor = self.c.pick(&[y, self.inputs[1]]);
                let (product, count) =
                    (self.long_product(x, factor), self.c.pick(&[31, 31, 32, 15, 40]));
                let rounding = self.c.pick(&[1 << (count - 1), 0, 12345]);
                let product = self.with_number(Iadd, product, rounding);
                let product = self.with_number(Sshr, product, count);
                self.b.ins().ireduce(I32, product)
            }
            7 => {
                let (count, mask) = (self.c.pick(&[y, self.inputs[1]]), self.c.pick(&[7, 15, 31]));
                let (count, opcode) =
                    (self.with_number(Band, count, mask), self.c.pick(&[Ishl, Ushr, Sshr]));
                self.binary(opcode, x, count)
            }
            8 => {
                let (ty, mask) =
                    (self.c.pick(&[I8, I8, I16, I32]), self.c.pick(&[255, 255, 63, 15]));
                let entry = self.with_number(Band, x, mask);
                self.table_entry(ty, entry)
            }
            9 => {
                let test = self.wide_condition(values);
                if self.c.bool() {
                    self.b.ins().uextend(I32, test)
                } else {
                    self.b.ins().select(test, x, y)
                }
            }
            10 => self.lane_value(&[x, index], 1),
            11 => match self.c.u8(..5) {
                4 => {
                    let other = self.c.pick(&[y, self.inputs[1]]);
                    self.intrinsic(x, other)
                }
                0 => self.b.ins().popcnt(x),
                1 => self.b.ins().bswap(x),
                _ => self.b.ins().iabs(x),
            },
            12 => {
                let (ty, opcode) =
                    (self.c.pick(&[I8, I16, I16, I32]), self.c.pick(&[Udiv, Sdiv, Urem, Srem]));
                let (any, usual) = (self.c.i64(2..128), self.c.pick(&[3, 9, 10, 25, -7]));
                let (dividend, divisor) = (self.resize(ty, x), self.c.pick(&[any, usual]));
                let result = self.with_number(opcode, dividend, divisor);
                self.widen_either_way(result)
            }
            13 => {
                let sum = self.long_product(x, y);
                let sum = self.with_number(Smax, sum, i32::MIN.into());
                let sum = self.with_number(Smin, sum, i32::MAX.into());
                self.b.ins().ireduce(I32, sum)
            }
            _ => {
                let depth = self.c.u32(1..3);
                self.lane_value(&[x, y], depth)
            }
        }
    }

    pub fn long_product(&mut self, x: Value, y: Value) -> Value {
        let is_signed = !self.c.one_in(4);
        let [x, y] = [x, y].map(|word| {
            if is_signed {
                self.b.ins().sextend(I64, word)
            } else {
                self.b.ins().uextend(I64, word)
            }
        });
        self.binary(Imul, x, y)
    }

    fn weighted_sum(&mut self, values: &[Value]) -> Value {
        let first = self.c.pick(values);
        (0..self.c.usize(1..7)).fold(first, |sum, _| {
            let (value, other, number) =
                (self.c.pick(values), self.c.pick(values), self.c.i64(-200..300));
            let term = match self.c.u8(..4) {
                0 => self.with_number(Imul, value, number),
                1 => self.binary(Imul, value, other),
                _ => value,
            };
            let opcode = self.c.pick(&[Iadd, Iadd, Iadd, Isub]);
            self.binary(opcode, sum, term)
        })
    }

    fn held_in_range(&mut self, value: Value) -> Value {
        let (low, high) = self.c.pick(&LIMITS);
        let value = self.with_number(Smax, value, low);
        self.with_number(Smin, value, high)
    }

    /// From a table that starts at an unmapped page, lies across two pages, or lies anywhere.
    pub fn table_entry(&mut self, ty: Type, index: Value) -> Value {
        let anywhere = 4 * self.c.u32(..memory::MARGIN / 8);
        let start = TEST_MEMORY.start + self.c.weighted(&[(2, 0), (1, 4096 - 64), (5, anywhere)]);
        let distance = self.with_number(Imul, index, ty.bytes().into());
        let address = self.with_number(Iadd, distance, start.into());
        let entry = self.b.ins().load(ty, MemFlagsData::trusted(), address, 0);
        self.widen_either_way(entry)
    }

    pub fn wide_condition(&mut self, values: &[Value]) -> Value {
        let compare = |this: &mut Self| {
            let (x, y) = (this.late_value(values), this.lane_value(values, 0));
            let condition = this.c.pick(IntCC::all());
            this.b.ins().icmp(condition, x, y)
        };
        let first = compare(self);
        if !self.c.one_in(4) {
            return first;
        }
        let (second, opcode) = (compare(self), self.c.pick(&[Band, Bor, Bxor]));
        self.binary(opcode, first, second)
    }

    /// A condition that holds for about one element in hundreds.
    pub fn rare_match(&mut self, values: &[Value]) -> Value {
        let (x, y) = (self.late_value(values), self.c.pick(values));
        let other = self.c.pick(&[y, self.inputs[1]]);
        let [x, other] = [x, other].map(|value| self.with_number(Band, value, 255));
        self.b.ins().icmp(IntCC::Equal, x, other)
    }

    pub fn reduce(&mut self, total: Variable, values: &[Value]) {
        let opcode = self
            .c
            .pick(&[Iadd, Iadd, Iadd, Iadd, Iadd, Isub, Smin, Smax, Umin, Umax, Bor, Bxor, Band]);
        let (old, x, y) = (self.b.use_var(total), self.late_value(values), self.c.pick(values));
        let term = if opcode == Iadd && self.c.bool() { self.binary(Imul, x, y) } else { x };
        let new = self.binary(opcode, old, term);
        self.b.def_var(total, new);
    }

    pub fn add_to_long_sum(&mut self, total: Variable, values: &[Value]) {
        let (old, x, y) = (self.b.use_var(total), self.late_value(values), self.c.pick(values));
        let term = match self.c.u8(..3) {
            0 => self.b.ins().sextend(I64, x),
            1 => self.b.ins().uextend(I64, x),
            _ => self.long_product(x, y),
        };
        let new = self.binary(Iadd, old, term);
        self.b.def_var(total, new);
    }

    /// Keeps the least or the greatest `value`, and the first or the last `index` that has it.
    pub fn track_best(&mut self, [best, winner]: [Variable; 2], value: Value, index: Value) {
        let tests = [IntCC::SignedGreaterThan, IntCC::SignedLessThan];
        let (test, old) = (self.c.pick(&tests), self.b.use_var(best));
        let test = if self.c.bool() { test } else { test.complement() };
        let wins = self.b.ins().icmp(test, value, old);
        for (variable, new) in [(best, value), (winner, index)] {
            let old = self.b.use_var(variable);
            let chosen = self.b.ins().select(wins, new, old);
            self.b.def_var(variable, chosen);
        }
    }
}
