//! Fixed-point arithmetic as codecs write it: products of halves, rounding, and saturation. Counts
//! and limits are sometimes one off, and operands are often at the ends of their ranges.

use super::Generator;
use cranelift_codegen::ir::Opcode::*;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I16, I32, I64};
use cranelift_codegen::ir::{InstBuilder, Opcode, Type, Value};

const EXTREMES: [u32; 7] =
    [0x8000_8000, 0x8000_8000, 0x8000_0000, 0x7fff_ffff, 0x7fff_7fff, 0xffff_ffff, 0x7fff_8000];

impl Generator<'_, '_> {
    pub fn fixed_point(&mut self, ty: Type, depth: u32) -> Value {
        let [a, b, c] = [depth, 0, 0].map(|depth| self.extreme_word(depth));
        let value = match self.c.u8(..18) {
            0 | 1 => self.accumulated_product([a, b, c]),
            2 => self.q15_product(a, b),
            3 | 4 => self.high_product(a, b),
            16 => {
                let half = self.any_half(b, true);
                let product = self.long_product(a, half);
                let scaled = self.scaled_down(product, 15);
                self.saturated_word(scaled)
            }
            17 => {
                let [a, b] = [a, b].map(|word| self.any_half(word, true));
                self.long_product(a, b)
            }
            5 => self.split_product([a, b, c]),
            6 => self.complex_product(a, b),
            7 => self.packed_sum(a, b),
            8 => self.rounded_word(a, b),
            9 => self.widened_and_clamped(a, b),
            10 => self.pair_of_products([a, b, c]),
            11..=14 => self.run_of_products([a, b, c]),
            _ => {
                let term = if self.c.bool() { self.doubled_product(a, b) } else { a };
                let opcode = self.c.pick(&[Iadd, Isub]);
                self.saturating_by_signs(opcode, c, term)
            }
        };
        self.resize(ty, value)
    }

    fn extreme_word(&mut self, depth: u32) -> Value {
        let (word, number) = (self.value(I32, depth), self.c.pick(&EXTREMES));
        let (choice, extreme) = (self.varying(I32, 0), self.constant_of(I32, number.into()));
        let bit = self.c.pick(&[1, 2]);
        let test = self.with_number(Band, choice, bit);
        self.b.ins().select(test, word, extreme)
    }

    fn nearly(&mut self, number: i64) -> i64 {
        number + self.c.weighted(&[(14, 0), (1, 1), (1, -1)])
    }

    fn extended(&mut self, word: Value) -> Value {
        let opcode = self.c.weighted(&[(15, Sextend), (1, Uextend)]);
        self.unary(opcode, I64, word)
    }

    fn half(&mut self, word: Value, is_high: bool, is_signed: bool) -> Value {
        let is_signed = is_signed != self.c.one_in(24);
        if is_high {
            return self.with_number(if is_signed { Sshr } else { Ushr }, word, 16);
        }
        let low = self.b.ins().ireduce(I16, word);
        self.unary(if is_signed { Sextend } else { Uextend }, I32, low)
    }

    fn any_half(&mut self, word: Value, is_signed: bool) -> Value {
        let is_high = self.c.bool();
        self.half(word, is_high, is_signed)
    }

    fn product_of_halves(&mut self, a: Value, b: Value, is_signed: bool) -> Value {
        let [a, b] = [a, b].map(|word| self.any_half(word, is_signed));
        self.b.ins().imul(a, b)
    }

    /// `value` within the signed range of `bits`.
    fn clamped_to(&mut self, value: Value, bits: u32) -> Value {
        let limit = 1 << (bits - 1);
        let mut steps = [(Smax, self.nearly(-limit)), (Smin, self.nearly(limit - 1))];
        self.c.shuffle(&mut steps);
        steps.into_iter().fold(value, |value, (step, limit)| self.with_number(step, value, limit))
    }

    fn saturated_word(&mut self, pair: Value) -> Value {
        let clamped = self.clamped_to(pair, 32);
        self.b.ins().ireduce(I32, clamped)
    }

    /// `value >> count`: as it is, rounded by one sum, or rounded in two steps.
    fn scaled_down(&mut self, value: Value, count: i64) -> Value {
        let shift = self.c.weighted(&[(7, Sshr), (1, Ushr)]);
        let (value, count) = match self.c.u8(..4) {
            0 | 1 => return self.with_number(shift, value, count),
            2 => (value, count.max(1)),
            _ => (self.with_number(Sshr, value, count - 1), 1),
        };
        let half = self.nearly(1 << (count - 1));
        let sum = self.with_number(Iadd, value, half);
        self.with_number(shift, sum, count)
    }

    fn accumulated_product(&mut self, [a, b, sum]: [Value; 3]) -> Value {
        let (is_signed, is_wide) = (!self.c.one_in(3), self.c.bool());
        let mut term = self.product_of_halves(a, b, is_signed);
        let sum = if is_wide { self.extended(sum) } else { sum };
        if is_wide {
            term = self.extended(term);
        }
        if self.c.bool() {
            term = self.with_number(Ishl, term, 1);
        }
        let opcode = self.c.pick(&[Iadd, Isub]);
        let total = if self.c.one_in(4) { term } else { self.binary(opcode, sum, term) };
        if is_wide && !self.c.one_in(4) { self.saturated_word(total) } else { total }
    }

    /// Products of one kind, by each choice of halves, that are added and taken away in turn.
    fn run_of_products(&mut self, [a, b, start]: [Value; 3]) -> Value {
        let (kind, mut sum) = (self.c.u8(..6), start);
        if kind == 5 {
            sum = self.unary(Sextend, I64, sum);
        }
        for _ in 0..self.c.u8(1..5) {
            // A product of its own has no other use, and so can join the sum.
            let a = self.with_number(Bxor, a, self.b.func.dfg.num_values() as i64);
            let opcode = self.c.pick(&[Iadd, Isub]);
            let b = self.with_number(Rotl, b, 7);
            let product = self.product_of_halves(a, b, kind != 0);
            let term = match kind {
                1 => self.with_number(Ishl, product, 1),
                2 if self.c.bool() => self.doubled_product(a, b),
                5 => self.unary(Sextend, I64, product),
                _ => product,
            };
            sum = match kind {
                2 | 3 => {
                    let [sum, mut term] = [sum, term].map(|word| self.unary(Sextend, I64, word));
                    if kind == 2 && self.c.bool() {
                        term = self.with_number(Ishl, term, 1);
                    }
                    let exact = self.binary(opcode, sum, term);
                    self.saturated_word(exact)
                }
                _ if self.c.one_in(5) => self.binary(Bxor, sum, term),
                _ => self.binary(opcode, sum, term),
            };
        }
        if kind == 5 { self.fold(start, sum) } else { sum }
    }

    /// Twice a product of halves, saturated by a test for the one that overflows.
    fn doubled_product(&mut self, a: Value, b: Value) -> Value {
        let product = self.product_of_halves(a, b, true);
        let (doubled, greatest) = (self.with_number(Ishl, product, 1), self.nearly(1 << 30));
        let overflows = self.compare_with(IntCC::Equal, product, greatest);
        let most = self.constant_of(I32, i32::MAX as u128);
        self.b.ins().select(overflows, most, doubled)
    }

    fn q15_product(&mut self, a: Value, b: Value) -> Value {
        let (product, count) = (self.product_of_halves(a, b, true), self.nearly(15));
        let scaled = self.scaled_down(product, count);
        if self.c.one_in(4) { scaled } else { self.clamped_to(scaled, 16) }
    }

    fn high_product(&mut self, a: Value, b: Value) -> Value {
        let a = if self.c.one_in(4) { self.any_half(a, true) } else { a };
        let b = match self.c.u8(..5) {
            0 | 1 => self.any_half(b, true),
            2 => self.constant(I32),
            _ => b,
        };
        let [a, b] = [a, b].map(|word| self.extended(word));
        let mut product = self.b.ins().imul(a, b);
        if self.c.one_in(6) {
            product = self.with_number(Ishl, product, 1);
        }
        let count = self.c.pick(&[15, 15, 16, 31, 32]);
        let count = self.nearly(count);
        let scaled = self.scaled_down(product, count);
        if self.c.bool() { self.saturated_word(scaled) } else { self.b.ins().ireduce(I32, scaled) }
    }

    /// A word times a half, by two multiplies of halves.
    fn split_product(&mut self, [a, b, sum]: [Value; 3]) -> Value {
        let (factor, count) = (self.any_half(b, true), self.c.pick(&[16, 16, 15, 12]));
        let (high, low) = (self.half(a, true, true), self.half(a, false, false));
        let [high, low] = [high, low].map(|part| self.b.ins().imul(part, factor));
        let rest = self.nearly(16 - count);
        let mut terms =
            [self.with_number(Ishl, high, rest), self.with_number(Sshr, low, count), sum];
        self.c.shuffle(&mut terms);
        self.sum_of(&terms)
    }

    fn sum_of(&mut self, terms: &[Value]) -> Value {
        terms[1..].iter().fold(terms[0], |sum, &term| {
            let opcode = self.c.weighted(&[(7, Iadd), (1, Isub)]);
            self.binary(opcode, sum, term)
        })
    }

    fn complex_product(&mut self, a: Value, b: Value) -> Value {
        let is_crossed = self.c.bool();
        let [first, second] = [false, true].map(|is_high| {
            let (x, y) = (self.half(a, is_high, true), self.half(b, is_high != is_crossed, true));
            self.b.ins().imul(x, y)
        });
        let adds = is_crossed != self.c.one_in(6);
        self.binary(if adds { Iadd } else { Isub }, first, second)
    }

    /// The four products of the halves of two pairs, summed.
    fn pair_of_products(&mut self, [a, b, c]: [Value; 3]) -> Value {
        let pairs = [(a, b), (c, a)].map(|(x, y)| {
            let [x, y] = [x, y].map(|word| self.b.ins().uextend(I64, word));
            let high = self.with_number(Ishl, y, 32);
            let whole = self.b.ins().bor(high, x);
            // The optimiser cannot take this apart again.
            self.with_number(Rotl, whole, 16)
        });
        let terms = [0, 16, 32, 48].map(|place| {
            let [x, y] = pairs.map(|pair| {
                let moved = self.with_number(Ushr, pair, place);
                let word = self.b.ins().ireduce(I32, moved);
                self.half(word, false, true)
            });
            self.b.ins().imul(x, y)
        });
        self.sum_of(&terms)
    }

    fn packed_sum(&mut self, a: Value, b: Value) -> Value {
        let (usual, saturates) = (self.c.pick(&[Iadd, Isub]), self.c.bool());
        let [low, high] = [false, true].map(|is_high| {
            let [x, y] = [a, b].map(|word| self.half(word, is_high, true));
            let opcode = self.c.weighted(&[(9, usual), (1, Iadd)]);
            let sum = self.binary(opcode, x, y);
            if saturates { self.clamped_to(sum, 16) } else { sum }
        });
        let (low, high) = (self.with_number(Band, low, 0xffff), self.with_number(Ishl, high, 16));
        self.b.ins().bor(high, low)
    }

    fn rounded_word(&mut self, a: Value, b: Value) -> Value {
        let count = self.c.i64(1..18);
        match self.c.u8(..4) {
            0 => {
                let half = self.nearly(1 << (count - 1));
                let half = self.constant_of(I32, half as u128);
                let sum = self.saturating_by_signs(Iadd, a, half);
                self.with_number(Sshr, sum, count)
            }
            1 => {
                let limited = self.clamped_to(a, 32 - count as u32);
                self.with_number(Ishl, limited, count)
            }
            2 => {
                let [x, y] = [a, b].map(|word| self.any_half(word, true));
                let opcode = self.c.pick(&[Iadd, Isub]);
                let sum = self.binary(opcode, x, y);
                let narrow = self.half(sum, false, true);
                self.scaled_down(narrow, count)
            }
            _ => self.scaled_down(a, count),
        }
    }

    fn widened_and_clamped(&mut self, a: Value, b: Value) -> Value {
        let ([a, b], count) = ([a, b].map(|word| self.extended(word)), self.c.i64(1..34));
        let exact = match self.c.u8(..6) {
            0 => self.b.ins().ineg(a),
            1 => self.b.ins().iabs(a),
            2 => self.with_number(Ishl, a, count),
            3 => self.scaled_down(a, count),
            4 => self.b.ins().iadd(a, b),
            _ => self.b.ins().isub(a, b),
        };
        self.saturated_word(exact)
    }

    /// A sum or difference that saturates if the signs show that it overflowed.
    fn saturating_by_signs(&mut self, opcode: Opcode, a: Value, b: Value) -> Value {
        let result = self.binary(opcode, a, b);
        let is_sum = (opcode == Iadd) != self.c.one_in(12);
        let changed = self.b.ins().bxor(a, result);
        let other = self.b.ins().bxor(b, if is_sum { result } else { a });
        let (both, zero) = (self.b.ins().band(changed, other), self.nearly(0));
        let overflows = self.compare_with(IntCC::SignedLessThan, both, zero);
        let witness = self.c.weighted(&[(6, a), (1, b), (1, result)]);
        let (sign, most) = (self.with_number(Sshr, witness, 31), self.nearly(i32::MAX.into()));
        let limit = self.with_number(Bxor, sign, most);
        if self.c.bool() {
            return self.b.ins().select(overflows, limit, result);
        }
        let join = self.b.create_block();
        let chosen = self.b.append_block_param(join, I32);
        self.b.ins().brif(overflows, join, &[limit.into()], join, &[result.into()]);
        self.b.switch_to_block(join);
        chosen
    }
}
