//! Short chains of masks, extensions and compares, whose constants all relate to one width.
//!
//! Passes fold such neighbours into each other, and go wrong at the edges of the narrow range.
//! Constants drawn one by one would seldom meet there.

use super::Generator;
use cranelift_codegen::ir::Opcode::*;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, Type, Value};

impl Generator<'_, '_> {
    pub fn chain(&mut self, ty: Type, depth: u32) -> Value {
        let width = self.narrow_width(ty);
        self.links(ty, width, depth)
    }

    /// A chain that ends in a compare.
    pub fn chain_test(&mut self, depth: u32) -> Value {
        let ty = self.c.weighted(&[(5, I32), (1, I64)]);
        let width = self.narrow_width(ty);
        let (x, condition) = (self.links(ty, width, depth), self.c.pick(IntCC::all()));
        if self.c.one_in(6) {
            let y = self.links(ty, width, 0);
            return self.b.ins().icmp(condition, x, y);
        }
        let number = self.related_number(width);
        self.compare_with(condition, x, number)
    }

    /// Counts how often a chain's compare holds.
    pub fn tally(&mut self) {
        let test = self.chain_test(0);
        let one = self.b.ins().uextend(I32, test);
        self.accumulate(one);
    }

    /// Fewer bits than `ty` has: mostly those of a narrower type.
    fn narrow_width(&mut self, ty: Type) -> u32 {
        let any = self.c.u32(1..ty.bits().min(60));
        let usual = self.c.weighted(&[(4, 8), (4, 16), (1, 32), (2, any)]);
        if usual < ty.bits() { usual } else { any }
    }

    /// A number at an edge of the signed or unsigned range of `width` bits, in it, or just outside.
    fn related_number(&mut self, width: u32) -> i64 {
        let size = 1i64 << width;
        match self.c.u8(..4) {
            0 => self.c.pick(&[0, size / 2, size, size, -size / 2, -size]) + self.c.i64(-2..=1),
            1 => self.c.i64(-size / 2..size),
            _ => self.c.i64(0..size) + self.c.pick(&[size, size, size / 2, -size, -2 * size]),
        }
    }

    fn links(&mut self, ty: Type, width: u32, depth: u32) -> Value {
        let mut x = self.varying(ty, depth.min(1));
        for _ in 0..self.c.weighted(&[(6, 1), (3, 2), (2, 3), (1, 4)]) {
            x = self.part(|this| this.link(x, width)).unwrap_or(x);
        }
        x
    }

    fn link(&mut self, x: Value, width: u32) -> Value {
        let ty = self.type_of(x);
        let (spare, mask) = (i64::from(ty.bits() - width), (1i64 << width) - 1);
        match (self.c.u8(..12), Type::int(width as u16)) {
            (0..=2, Some(narrow)) => {
                let low = self.b.ins().ireduce(narrow, x);
                self.resize(ty, low)
            }
            (0..=4, _) => self.with_number(Band, x, mask),
            (5 | 6, _) => {
                let (top, right) = (self.with_number(Ishl, x, spare), self.c.pick(&[Ushr, Sshr]));
                let slip = self.c.pick(&[0, 0, 0, 1, -1]);
                self.with_number(right, top, spare + slip)
            }
            (7, _) => {
                let opcode = self.c.pick(&[Ishl, Ushr, Sshr]);
                let count = self.c.pick(&[width.into(), i64::from(width) - 1, spare, 1]);
                self.with_number(opcode, x, count)
            }
            _ => {
                let opcode = self.c.pick(&[Iadd, Iadd, Band, Band, Bor, Bxor, Smin, Smax, Umin]);
                let number = self.related_number(width);
                self.with_number(opcode, x, number)
            }
        }
    }
}
