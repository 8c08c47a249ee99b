//! Operations on integers and floats, and conditions. Many serve vectors as they are.

use super::Generator;
use super::style::INTEGERS;
use super::values::computes_nans;
use cranelift_codegen::ir::Opcode::*;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{InstBuilder, Opcode, TrapCode, Type, Value};

type Rule<'a, 'c> = fn(&mut Generator<'a, 'c>, Type, u32) -> Value;

impl<'a, 'c> Generator<'a, 'c> {
    fn integer_type(&mut self) -> Type {
        match self.some_type(Type::is_int) {
            Some(ty) if !self.c.one_in(3) => ty,
            _ => self.c.pick(&INTEGERS[..4]),
        }
    }

    pub fn integer(&mut self, ty: Type, depth: u32) -> Value {
        let rare = u32::from(!self.style.is_plain);
        let [chains, idioms] = [self.style.chains, self.style.idioms].map(u32::from);
        let rules: [(u32, Rule<'a, 'c>); _] = [
            (16, Self::arithmetic),
            (5, Self::shift),
            (3, Self::bit_field),
            (2, Self::widened),
            (3, Self::resized),
            (2, Self::of_condition),
            (1, Self::clamped),
            (2 + 20 * idioms, Self::joined),
            (2 * idioms, Self::saturated),
            (20 * u32::from(self.style.fixed_point), Self::fixed_point),
            (1 + 12 * chains, Self::chain),
            (12 * chains, Self::of_condition),
            (4 * rare, Self::bitwise),
            (2 * rare, Self::division),
            (2 * rare, Self::overflowing),
            (4 * rare, Self::converted),
        ];
        self.c.weighted(&rules)(self, ty, depth)
    }

    pub fn arithmetic(&mut self, ty: Type, depth: u32) -> Value {
        let everyday = [Iadd, Iadd, Iadd, Isub, Isub, Imul, Band, Bor, Bxor, Bxor];
        let opcode = match self.c.one_in(6) {
            true => self.c.pick(&[Smin, Smax, Umin, Umax]),
            false => self.c.pick(&everyday),
        };
        let x = self.value(ty, depth);
        let y = if self.c.one_in(4) { self.constant(ty) } else { self.value(ty, depth) };
        if self.c.one_in(5) { self.binary(opcode, y, x) } else { self.binary(opcode, x, y) }
    }

    pub fn shift(&mut self, ty: Type, depth: u32) -> Value {
        let opcodes = [Ishl, Ushr, Sshr, Ishl, Ushr, Sshr, Rotl, Rotr];
        let (opcode, x, amount_type) =
            (self.c.pick(&opcodes), self.value(ty, depth), self.integer_type());
        let amount = match self.c.u8(..6) {
            0 => self.constant(amount_type),
            1 | 2 => self.value(amount_type, depth),
            _ => {
                let amount = self.c.u32(..ty.lane_bits());
                self.constant_of(amount_type, amount.into())
            }
        };
        self.binary(opcode, x, amount)
    }

    /// The shifts and masks that extracts, inserts and extensions are written with.
    fn bit_field(&mut self, ty: Type, depth: u32) -> Value {
        let bits = i64::from(ty.bits().min(64));
        let any = self.c.i64(1..=bits);
        let width = self.c.pick(&[1, 8, 16, 32, any, any]).min(bits);
        let (offset, mask) = (self.c.i64(0..=bits - width), (u64::MAX >> (64 - width)) as i64);
        let (x, right) = (self.value(ty, depth), self.c.pick(&[Ushr, Sshr]));
        match self.c.u8(..4) {
            0 => {
                let shifted = self.with_number(right, x, offset);
                self.with_number(Band, shifted, mask)
            }
            1 => {
                let top = self.with_number(Ishl, x, bits - width - offset);
                self.with_number(right, top, bits - width)
            }
            2 => self.with_number(Band, x, mask << offset),
            _ => {
                let field = self.value(ty, depth);
                let field = self.with_number(Band, field, mask);
                let field = self.with_number(Ishl, field, offset);
                let rest = self.with_number(Band, x, !(mask << offset));
                let join = self.c.pick(&[Bor, Bor, Bxor, Iadd]);
                self.binary(join, rest, field)
            }
        }
    }

    /// An operation on extended halves, as in a widening multiply.
    fn widened(&mut self, ty: Type, depth: u32) -> Value {
        let halves = self.values(ty.half_width().unwrap_or(ty), depth);
        let [x, y] = halves.map(|half| self.resize(ty, half));
        let opcode = self.c.pick(&[Imul, Imul, Iadd, Isub]);
        self.binary(opcode, x, y)
    }

    fn resized(&mut self, ty: Type, depth: u32) -> Value {
        if self.style.pinned_register && self.c.one_in(3) {
            let pinned = self.b.ins().get_pinned_reg(I32);
            return self.resize(ty, pinned);
        }
        if ty == I128 && self.c.bool() {
            let [low, high] = self.values(I64, depth);
            return self.b.ins().iconcat(low, high);
        }
        let from = self.integer_type();
        let x = self.value(from, depth);
        self.resize(ty, x)
    }

    fn of_condition(&mut self, ty: Type, depth: u32) -> Value {
        let test = self.condition(depth);
        if self.c.one_in(3) { self.b.ins().bmask(ty, test) } else { self.resize(ty, test) }
    }

    /// Saturation, as front ends write it.
    fn clamped(&mut self, ty: Type, depth: u32) -> Value {
        let (x, limit) = (self.value(ty, depth), 1i64 << self.c.pick(&[7, 8, 15, 16, 31]));
        let least = self.c.pick(&[0, -limit]);
        let raised = self.with_number(Smax, x, least);
        self.with_number(Smin, raised, limit - 1)
    }

    fn bitwise(&mut self, ty: Type, depth: u32) -> Value {
        let x = self.value(ty, depth);
        match self
            .c
            .pick(&[Bnot, Bnot, Ineg, Iabs, Clz, Cls, Ctz, Popcnt, Bitrev, Bswap, Bitselect])
        {
            Bitselect => {
                let [y, z] = self.values(ty, depth);
                self.b.ins().bitselect(x, y, z)
            }
            Bswap if ty == I8 => x,
            opcode => self.unary(opcode, ty, x),
        }
    }

    fn division(&mut self, ty: Type, depth: u32) -> Value {
        let opcodes = [Udiv, Sdiv, Urem, Srem, Umulhi, Smulhi];
        let opcode = self.c.pick(&opcodes[..if ty == I128 { 4 } else { 6 }]);
        let x = self.value(ty, depth);
        let mut y = match self.c.u8(..3) {
            0 => self.constant(ty),
            // In a loop, this one never changes.
            1 => {
                let input = self.c.pick(&self.inputs);
                let word = self.fold(self.trips, input);
                self.resize(ty, word)
            }
            _ => self.value(ty, depth),
        };
        if opcode.can_trap() && !(self.style.traps && self.c.bool()) {
            let (is_zero, three) = (self.compare_with(IntCC::Equal, y, 0), self.constant_of(ty, 3));
            y = self.b.ins().select(is_zero, three, y);
        }
        self.binary(opcode, x, y)
    }

    fn overflowing(&mut self, ty: Type, depth: u32) -> Value {
        let [x, y] = self.values(ty, depth);
        if self.style.traps && matches!(ty, I32 | I64) && self.c.bool() {
            return self.b.ins().uadd_overflow_trap(x, y, TrapCode::unwrap_user(7));
        }
        let (result, flag) = if self.c.one_in(3) {
            // The interpreter gets the flags of the signed forms wrong.
            let carry = self.boolean(depth);
            match self.c.u8(..4) {
                0 => return self.b.ins().sadd_overflow_cin(x, y, carry).0,
                1 => return self.b.ins().ssub_overflow_bin(x, y, carry).0,
                2 => self.b.ins().uadd_overflow_cin(x, y, carry),
                _ => self.b.ins().usub_overflow_bin(x, y, carry),
            }
        } else {
            let all = [
                UaddOverflow,
                SaddOverflow,
                UsubOverflow,
                SsubOverflow,
                UmulOverflow,
                SmulOverflow,
            ];
            let opcode = self.c.pick(&all[..if ty == I128 { 4 } else { 6 }]);
            let (inst, dfg) = self.b.ins().Binary(opcode, ty, x, y);
            (dfg.inst_results(inst)[0], dfg.inst_results(inst)[1])
        };
        let (flag, opcode) = (self.resize(ty, flag), self.c.pick(&[Iadd, Bxor]));
        if self.c.one_in(4) { flag } else { self.binary(opcode, result, flag) }
    }

    /// An integer from a float or a vector.
    fn converted(&mut self, ty: Type, depth: u32) -> Value {
        let from = match self.some_type(|ty| !ty.is_int()) {
            Some(from) => from,
            None => return self.arithmetic(ty, depth),
        };
        let found = match self.c.u8(..4) {
            _ if from.is_vector() => self.of_vector(from, depth),
            0 if computes_nans(from) => self.moved_float(from, depth),
            1..=2 if computes_nans(from) => {
                let opcodes = [FcvtToSintSat, FcvtToUintSat, FcvtToSint, FcvtToUint];
                let opcode = self.c.pick(&opcodes[..if self.style.traps { 4 } else { 2 }]);
                let x = self.value(from, depth);
                // The interpreter converts by way of a signed 128-bit integer.
                self.unary(opcode, if ty == I128 { I64 } else { ty }, x)
            }
            _ => {
                let x = self.value(from, depth);
                self.bits_of(x)
            }
        };
        self.resize(ty, found)
    }

    /// Bits that have been through the operations that must keep a NaN's payload.
    fn moved_float(&mut self, ty: Type, depth: u32) -> Value {
        let [x, y] = self.values(ty.as_int(), depth).map(|bits| self.bitcast(ty, bits));
        let moved = match self.c.pick(&[Fneg, Fabs, Fcopysign, Select]) {
            Fcopysign => self.b.ins().fcopysign(x, y),
            Select => {
                let test = self.condition(depth);
                self.b.ins().select(test, x, y)
            }
            opcode => self.unary(opcode, ty, x),
        };
        self.bitcast(ty.as_int(), moved)
    }

    /// A float, or a vector of them.
    pub fn float(&mut self, ty: Type, depth: u32) -> Value {
        let everyday = [Fadd, Fadd, Fsub, Fmul, Fmul, FcvtFromSint];
        let rare =
            [Fdiv, Sqrt, Fma, Fmin, Fmax, Ceil, Floor, Trunc, Nearest, FcvtFromUint, Fpromote];
        let on_bits = [Fneg, Fabs, Fcopysign, Bitcast];
        let opcode = match self.c.u8(..if self.style.is_plain { 2 } else { 6 }) {
            // The interpreter can only move an `f16` or an `f128`.
            _ if !computes_nans(ty) => Bitcast,
            0 | 1 => self.c.pick(&everyday),
            2 => self.c.pick(&on_bits),
            3 if ty.is_vector() => return self.lanes(ty, depth),
            _ => self.c.pick(&rare),
        };
        let source = match (opcode, ty) {
            (FcvtFromSint | FcvtFromUint, _) if !ty.is_vector() => self.integer_type(),
            (FcvtFromSint | FcvtFromUint | Bitcast, _) => ty.as_int(),
            (Fpromote, F32) => F64,
            (Fpromote, F64) => F32,
            (Fpromote, F32X4) => F64X2,
            (Fpromote, F64X2) => F32X4,
            _ => ty,
        };
        let x = self.value(source, depth);
        match (opcode, ty) {
            (Bitcast, _) => self.bitcast(ty, x),
            (Fpromote, F32) => self.b.ins().fdemote(ty, x),
            (Fpromote, F32X4) => self.b.ins().fvdemote(x),
            (Fpromote, F64X2) => self.b.ins().fvpromote_low(x),
            (Fpromote, F32X2) => x,
            (Fma, _) => {
                let [y, z] = self.values(ty, depth);
                self.b.ins().fma(x, y, z)
            }
            (Fadd | Fsub | Fmul | Fdiv | Fmin | Fmax | Fcopysign, _) => {
                let y = self.value(ty, depth);
                let y = if opcode == Fcopysign { self.settled(y) } else { y };
                self.binary(opcode, x, y)
            }
            _ => self.unary(opcode, ty, x),
        }
    }

    pub fn compare_with(&mut self, condition: IntCC, x: Value, number: i64) -> Value {
        let y = self.constant_of(self.type_of(x), number as u128);
        self.b.ins().icmp(condition, x, y)
    }

    pub fn comparison(&mut self, ty: Type, depth: u32) -> Value {
        let x = self.value(ty, depth);
        let y = match self.c.u8(..6) {
            0 | 1 => self.constant(ty),
            2 | 3 if ty.is_vector() && !computes_nans(ty) => {
                let small = self.c.i128(-20..130);
                let lane = self.constant_of(ty.lane_type(), small as u128);
                self.b.ins().splat(ty, lane)
            }
            _ => self.value(ty, depth),
        };
        match computes_nans(ty) {
            true => self.b.ins().fcmp(self.c.pick(FloatCC::all()), x, y),
            false => self.b.ins().icmp(self.c.pick(IntCC::all()), x, y),
        }
    }

    /// An `i8` that is 0 or 1.
    pub fn boolean(&mut self, depth: u32) -> Value {
        let made = self.part(|this| match this.c.u8(..10) {
            _ if this.style.chains && !this.c.one_in(4) => this.chain_test(depth),
            0..=5 if this.style.idioms => this.three_tests(),
            0..=3 if !this.flags.is_empty() && this.c.bool() => {
                let flag = this.c.pick(&this.flags);
                this.b.use_var(flag)
            }
            4..=6 if depth > 0 => {
                let opcode: Opcode = this.c.pick(&[Band, Bor, Bxor]);
                let (x, y) = (this.boolean(depth - 1), this.boolean(depth - 1));
                let y = match this.c.u8(..5) {
                    0 => this.with_number(Bxor, y, 1),
                    1 => this.compare_with(IntCC::Equal, y, 0),
                    2 if opcode == Band => this.b.ins().bnot(y),
                    _ => y,
                };
                this.binary(opcode, x, y)
            }
            7 => {
                let ((bits, mask), condition) =
                    (this.bit_test(depth), this.c.pick(&[IntCC::Equal, IntCC::NotEqual]));
                let wanted = this.c.pick(&[0, 0, mask]);
                this.compare_with(condition, bits, wanted)
            }
            _ => {
                let ty = this.some_type(|ty| ty.is_int() || matches!(ty, F32 | F64));
                this.comparison(ty.unwrap_or(I32), depth.saturating_sub(1))
            }
        });
        made.unwrap_or_else(|| self.compare_with(IntCC::UnsignedGreaterThan, self.trips, 3))
    }

    /// Some bits of an integer, and their mask.
    fn bit_test(&mut self, depth: u32) -> (Value, i64) {
        let ty = self.integer_type();
        let (x, shift) = (self.value(ty, depth), self.c.u32(..ty.bits().min(64)));
        let mask = self.c.pick(&[1, 3, 1 << shift, 3 << shift]);
        (self.with_number(Band, x, mask), mask)
    }

    /// Any integer, to be tested against zero.
    pub fn condition(&mut self, depth: u32) -> Value {
        match self.c.u8(..10) {
            0 => self.bit_test(depth).0,
            1 => {
                let ty = self.integer_type();
                self.value(ty, depth)
            }
            _ => self.boolean(depth),
        }
    }
}
