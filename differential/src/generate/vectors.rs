//! The operations that only vectors have, as far as the interpreter gets them right.

use super::Generator;
use super::values::computes_nans;
use cranelift_codegen::ir::Opcode::*;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{InstBuilder, Type, Value};

impl Generator<'_, '_> {
    pub fn integer_vector(&mut self, ty: Type, depth: u32) -> Value {
        let (width, is_full) = (ty.lane_bits(), ty.bits() == 128);
        let floats = match width {
            32 => F32.by(ty.lane_count()),
            64 => F64.by(ty.lane_count()),
            _ => None,
        };
        match (self.c.u8(..16), floats) {
            (0..=2, _) => self.lanes(ty, depth),
            (3 | 4, _) => self.shift(ty, depth),
            (5, _) => {
                let (opcode, x) = (self.c.pick(&[Bnot, Ineg, Iabs, Popcnt]), self.value(ty, depth));
                self.unary(opcode, ty, x)
            }
            (6 | 7, _) => {
                let opcodes = [
                    UaddSat,
                    SaddSat,
                    UsubSat,
                    SsubSat,
                    Umulhi,
                    Smulhi,
                    IaddPairwise,
                    SqmulRoundSat,
                ];
                let count = if is_full && width < 64 { 7 + usize::from(width > 8) } else { 6 };
                let (opcode, [x, y]) = (self.c.pick(&opcodes[..count]), self.values(ty, depth));
                self.binary(opcode, x, y)
            }
            (8, _) => {
                let compared = floats.filter(|_| self.c.one_in(3)).unwrap_or(ty);
                self.comparison(compared, depth)
            }
            (9, _) => {
                let mask =
                    if self.c.bool() { self.comparison(ty, depth) } else { self.value(ty, depth) };
                let [x, y] = self.values(ty, depth);
                self.b.ins().bitselect(mask, x, y)
            }
            (10, _) if is_full && width < 64 => {
                let [x, y] = self.values(ty.merge_lanes().expect("wider lanes"), depth);
                let opcode = self.c.pick(&[Snarrow, Unarrow, Uunarrow]);
                self.binary(opcode, x, y)
            }
            (11, _) if is_full && width > 8 => {
                let narrow = ty.split_lanes().expect("narrower lanes");
                let opcode = self.c.pick(&[SwidenLow, SwidenHigh, UwidenLow, UwidenHigh]);
                let x = self.value(narrow, depth);
                self.unary(opcode, narrow, x)
            }
            (12, _) if is_full => {
                let bytes = self.permutation(ty, depth);
                self.bitcast(ty, bytes)
            }
            (13, Some(floats)) => {
                let opcode = self.c.pick(&[FcvtToSintSat, FcvtToUintSat]);
                let x = self.value(floats, depth);
                self.unary(opcode, ty, x)
            }
            (14, _) if is_full && width > 8 => self.widening_product(ty, depth),
            _ => self.arithmetic(ty, depth),
        }
    }

    /// A product of widened lanes, perhaps added to a vector.
    fn widening_product(&mut self, ty: Type, depth: u32) -> Value {
        let narrow = ty.split_lanes().expect("narrower lanes");
        let opcode = self.c.pick(&[SwidenLow, SwidenHigh, UwidenLow, UwidenHigh]);
        let [x, y] = self.values(narrow, depth).map(|x| self.unary(opcode, narrow, x));
        let product = self.b.ins().imul(x, y);
        if self.c.one_in(3) {
            return product;
        }
        let sum = self.value(ty, 0);
        self.b.ins().iadd(sum, product)
    }

    /// A vector with a scalar put in it.
    pub fn lanes(&mut self, ty: Type, depth: u32) -> Value {
        let scalar = self.value(ty.lane_type(), depth);
        match self.c.u8(..5) {
            0 => self.b.ins().scalar_to_vector(ty, scalar),
            1 | 2 => self.b.ins().splat(ty, scalar),
            _ => {
                let (x, lane) = (self.value(ty, depth), self.c.u8(..ty.lane_count() as u8));
                self.b.ins().insertlane(x, scalar, lane)
            }
        }
    }

    /// A swizzle, or a shuffle that often has a pattern: a rotation, an interleaving or a splat.
    fn permutation(&mut self, ty: Type, depth: u32) -> Value {
        let [x, y] = self.values(ty, depth).map(|x| self.bitcast(I8X16, x));
        let (size, first, pattern) = (1 << self.c.u8(..4), self.c.u8(..32), self.c.u8(..7));
        let lanes = 32 / size;
        let mask = (0..lanes / 2).flat_map(|lane| {
            let source = match pattern {
                0 => first + lane,
                1 => first,
                2 => (first & 1) * lanes / 4 + lane / 2 + lane % 2 * lanes / 2,
                3 => (first & 1) + 2 * lane,
                _ => self.c.u8(..),
            } % lanes;
            source * size..(source + 1) * size
        });
        let mask = mask.collect();
        if pattern == 6 {
            let low_bits = self.constant_of(I8X16, u128::from_le_bytes([0x1f; 16]));
            let indices = self.b.ins().band(y, low_bits);
            return self.b.ins().swizzle(x, indices);
        }
        let mask = self.b.func.dfg.immediates.push(mask);
        self.b.ins().shuffle(x, y, mask)
    }

    /// Some integer that depends on a vector of type `ty`.
    pub fn of_vector(&mut self, ty: Type, depth: u32) -> Value {
        let x = if self.c.one_in(3) { self.comparison(ty, depth) } else { self.value(ty, depth) };
        let x = if computes_nans(ty) { self.bits_of(x) } else { x };
        match self.c.u8(..5) {
            0 => self.b.ins().vany_true(x),
            1 => self.b.ins().vall_true(x),
            2 => self.b.ins().vhigh_bits(I32, x),
            _ => self.b.ins().extractlane(x, self.c.u8(..ty.lane_count() as u8)),
        }
    }
}
