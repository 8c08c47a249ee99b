//! More pairs and predicates than there are registers for, live across calls or many blocks.

use super::Generator;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, Type, Value};

/// Enough values, and enough branches for them to live through, for the pass `park`.
const THRONG: usize = 150;

impl Generator<'_, '_> {
    /// Makes values and conditions, then calls, and then needs them all.
    pub fn crowded_call(&mut self) {
        let (values, tests) = (self.c.usize(3..16), self.c.usize(2..8));
        let values: Vec<Value> = (0..values).filter_map(|_| self.part(Self::held_value)).collect();
        let tests: Vec<Value> = (0..tests).filter_map(|_| self.part(Self::held_test)).collect();
        for _ in 0..self.c.usize(1..=2) {
            self.part(Self::call);
            for &test in &tests {
                self.part(|this| this.choose_by(test, &values));
            }
        }
        values.iter().for_each(|&value| _ = self.part(|this| this.accumulate(value)));
    }

    /// A function's whole body: very many values, each needed after a long run of branches.
    pub fn throng(&mut self) {
        let values: Vec<Value> = (0..THRONG).filter_map(|_| self.part(Self::held_value)).collect();
        for _ in 0..THRONG {
            self.part(|this| this.branch(0));
        }
        values.iter().for_each(|&value| _ = self.part(|this| this.accumulate(value)));
    }

    /// Cranelift's optimiser computes a value at its first use, so this one is used at once.
    fn held_value(&mut self) -> Value {
        let other: Type = self.c.pick(&self.style.types);
        let ty = self.c.weighted(&[(4, I64), (1, I32), (1, other)]);
        let value = self.value(ty, 1);
        let value = match ty {
            I32 | I64 => {
                let (word, salt) = (self.b.use_var(self.variables[0].0), value);
                let word = self.resize(ty, word);
                self.b.ins().bxor(word, salt)
            }
            _ => value,
        };
        self.mix(value);
        value
    }

    fn held_test(&mut self) -> Value {
        let test = self.boolean(1);
        self.choose_by(test, &[]);
        test
    }

    /// Changes a variable if `test` holds, to one of `values` if the type fits.
    fn choose_by(&mut self, test: Value, values: &[Value]) {
        let ((variable, ty), other) = (self.c.pick(&self.variables), self.c.usize(..16));
        let fitting = values.get(other).copied().filter(|&value| self.type_of(value) == ty);
        let (new, old) = (fitting.unwrap_or_else(|| self.value(ty, 1)), self.b.use_var(variable));
        let chosen = self.b.ins().select(test, new, old);
        self.mix(chosen);
    }
}
