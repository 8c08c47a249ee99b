//! Plain loops that map and sum arrays of small integers, as the vectoriser takes them.

use super::Generator;
use cranelift_codegen::ir::Opcode::*;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Type, Value};

/// The most iterations. Four bytes for each fit in half a window.
pub const MAX_TRIPS: u32 = 110;

const LIMITS: [(i64, i64); 6] =
    [(0, 255), (-128, 127), (0, 65535), (-32768, 32767), (0, 1 << 20), (-3, 300)];

impl Generator<'_, '_> {
    /// A loop over the two `arrays`, whose elements are mostly of the type `element`.
    pub fn stream_loop(&mut self, arrays: [Value; 2], element: Type) {
        let trips = match self.c.one_in(4) {
            true => {
                let known = self.c.pick(&[4, 8, 16, 17, 24, 31, 64, 70, 100]);
                self.constant_of(I32, known)
            }
            false => self.trips,
        };
        let [body, exit] = [(); 2].map(|()| self.b.create_block());
        let (counter, zero) = (self.b.declare_var(I32), self.constant_of(I32, 0));
        self.b.def_var(counter, zero);
        let slides = self.c.one_in(5);
        let window = [1, 2].map(|input| {
            let variable = slides.then(|| self.b.declare_var(I32))?;
            let first = self.resize(I32, self.inputs[input]);
            self.b.def_var(variable, first);
            Some(variable)
        });
        self.b.ins().brif(trips, body, &[], exit, &[]);
        self.b.switch_to_block(body);
        let index = self.b.use_var(counter);

        let (mut leaves, is_unsigned) = (Vec::new(), self.c.one_in(3));
        for _ in 0..self.c.usize(1..=3) {
            let (ty, address, offset) = self.element(arrays, element, index);
            let loaded = self.b.ins().load(ty, MemFlagsData::trusted(), address, offset);
            leaves.push(match is_unsigned && ty != I32 {
                true => self.b.ins().uextend(I32, loaded),
                false => self.resize(I32, loaded),
            });
        }
        if let ([x, y, ..], [Some(old_x), Some(old_y)]) = (&leaves[..], window) {
            // As in a stencil, the same is computed of the last iteration's elements and of this one's.
            let ((x, y), opcode) = ((*x, *y), self.c.pick(&[Iadd, Isub, Umin, Smax, Bxor]));
            let before = [old_x, old_y].map(|variable| self.b.use_var(variable));
            leaves = vec![self.binary(opcode, before[0], before[1]), self.binary(opcode, x, y), x];
            self.b.def_var(old_x, x);
            self.b.def_var(old_y, y);
        }
        let mut variables = self.variables.clone();
        variables.retain(|&(_, ty)| ty == I32 || ty == I64);
        for _ in 0..self.c.weighted(&[(3, 1), (1, 2)]) {
            let (stores, variable) = (self.c.bool(), variables.pop());
            self.part(|this| {
                let depth = this.c.u32(..4);
                let value = match leaves[..] {
                    [x, y, ..] if this.c.one_in(6) => this.distance(x, y),
                    _ => this.lane_value(&leaves, depth),
                };
                let Some((variable, ty)) = variable.filter(|_| !stores) else {
                    let (ty, address, offset) = this.element(arrays, element, index);
                    let value = this.resize(ty, value);
                    this.b.ins().store(MemFlagsData::trusted(), value, address, offset);
                    return;
                };
                let opcode = this.c.pick(&[Iadd, Iadd, Iadd, Iadd, Isub, Smin, Smax, Umin, Umax]);
                let (old, value) = (this.b.use_var(variable), this.resize(ty, value));
                let new = this.binary(opcode, old, value);
                this.b.def_var(variable, new);
            });
        }
        let next = self.with_number(Iadd, index, 1);
        self.b.def_var(counter, next);
        let goes_on = self.b.ins().icmp(IntCC::NotEqual, next, trips);
        self.b.ins().brif(goes_on, body, &[], exit, &[]);
        self.b.switch_to_block(exit);
        if self.c.one_in(4) {
            let last = self.b.use_var(counter);
            self.keep(last);
        }
    }

    /// The type, address and offset of an element at `index`, or a little before it.
    fn element(&mut self, arrays: [Value; 2], usual: Type, index: Value) -> (Type, Value, i32) {
        let ty = self.c.weighted(&[(8, usual), (1, I8), (1, I16), (1, I32)]);
        let size = ty.bytes() as i32;
        let array = self.c.pick(&arrays);
        let array = self.with_number(Band, array, (-size).into());
        let distance = self.with_number(Imul, index, size.into());
        let back = self.c.weighted(&[(8, 0), (1, 1), (1, 2), (1, 8), (1, 9)]);
        (ty, self.b.ins().iadd(array, distance), -back * size)
    }

    /// A word made from `leaves`, by the operations that have packed forms.
    pub fn lane_value(&mut self, leaves: &[Value], depth: u32) -> Value {
        let made = self.part(|this| match depth.checked_sub(1) {
            None => this.lane_leaf(leaves),
            Some(depth) => this.lane_operation(leaves, depth),
        });
        made.unwrap_or(leaves[0])
    }

    fn distance(&mut self, x: Value, y: Value) -> Value {
        let difference = self.b.ins().isub(x, y);
        self.b.ins().iabs(difference)
    }

    fn lane_leaf(&mut self, leaves: &[Value]) -> Value {
        match self.c.u8(..8) {
            0 => {
                let bits = self.c.pick(&[4, 8, 16, 32]);
                let number = self.c.integer(bits);
                self.constant_of(I32, number)
            }
            1 => {
                let ty = self.c.pick(&[I8, I16, I32]);
                let narrow = self.resize(ty, self.inputs[1]);
                self.resize(I32, narrow)
            }
            _ => self.c.pick(leaves),
        }
    }

    fn lane_operation(&mut self, leaves: &[Value], depth: u32) -> Value {
        let [x, y] = [depth, depth / 2].map(|depth| self.lane_value(leaves, depth));
        match self.c.u8(..12) {
            0 | 1 => {
                let (opcode, count) = (self.c.pick(&[Ishl, Ushr, Sshr]), self.c.i64(1..20));
                let count = self.c.pick(&[count, count, 1, 8, 16]);
                self.with_number(opcode, x, count)
            }
            2 => self.distance(x, y),
            3 => {
                let (opcode, (low, high)) =
                    (self.c.pick(&[Iadd, Isub, Imul]), self.c.pick(&LIMITS));
                let value = self.binary(opcode, x, y);
                let value = self.with_number(Smax, value, low);
                self.with_number(Smin, value, high)
            }
            4 => {
                let condition = self.c.pick(IntCC::all());
                let test = self.b.ins().icmp(condition, x, y);
                let [yes, no] = [(); 2].map(|()| self.lane_leaf(leaves));
                self.b.ins().select(test, yes, no)
            }
            5 => {
                let ty = self.c.pick(&[I8, I16]);
                let narrow = self.resize(ty, x);
                self.resize(I32, narrow)
            }
            6 | 7 => self.b.ins().imul(x, y),
            8 => {
                let opcode = self.c.pick(&[Smin, Smax, Umin, Umax]);
                self.binary(opcode, x, y)
            }
            _ => {
                let opcode = self.c.pick(&[Iadd, Iadd, Isub, Isub, Band, Bor, Bxor]);
                self.binary(opcode, x, y)
            }
        }
    }
}
