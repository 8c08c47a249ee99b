//! Puts variables in the place of products and quotients.
//!
//! A wide product becomes a sum of products of words, as in long multiplication. Of each product
//! of words and each quotient, only a few facts are kept. So the looser truth can hold whenever
//! the exact one can, and to refute it refutes both.

use hexagon_isle::bits::{Binary, Bits, Form};
use std::collections::HashMap;

/// Rebuilds `value` from its leaves up, passing each part through `change`.
pub fn rewrite(value: &Bits, change: &mut dyn FnMut(Bits) -> Bits) -> Bits {
    fn visit(
        value: &Bits,
        change: &mut dyn FnMut(Bits) -> Bits,
        done: &mut HashMap<*const Form, Bits>,
    ) -> Bits {
        if let Some(new) = done.get(&(value.form() as _)) {
            return new.clone();
        }
        let mut new = |part| visit(part, change, done);
        let rebuilt = match value.form() {
            Form::Constant(_) | Form::Variable(_) => value.clone(),
            Form::Binary(op, a, b) => new(a).apply(*op, &new(b)),
            Form::If(truth, a, b) => new(truth).choose(&new(a), &new(b)),
            Form::Slice(whole, start) => new(whole).slice(*start, value.width()),
            Form::Concat(high, low) => new(high).above(&new(low)),
            Form::SignExtend(narrow) => new(narrow).sign_extend(value.width()),
        };
        let changed = change(rebuilt);
        done.insert(value.form(), changed.clone());
        changed
    }
    visit(value, change, &mut HashMap::new())
}

/// `None` if `truth` has no product or quotient.
pub fn loosen(truth: &Bits) -> Option<Bits> {
    let mut unknowns = Unknowns::default();
    let looser = unknowns.put_into(truth);
    (!unknowns.0.is_empty()).then(|| &looser & &unknowns.facts())
}

/// A variable that stands for the result of an operation. A product has twice its operands' width.
pub struct Unknown {
    pub op: Binary,
    pub operands: [Bits; 2],
    pub result: Bits,
}

#[derive(Default)]
pub struct Unknowns(pub Vec<Unknown>);

impl Unknowns {
    pub fn put_into(&mut self, value: &Bits) -> Bits {
        use Binary::*;
        rewrite(value, &mut |part| match part.form() {
            Form::Binary(Mul, a, b) => self.product(a, b),
            Form::Binary(op @ (Udiv | Urem | Sdiv | Srem), a, b) => self.result(*op, a, b),
            _ => part,
        })
    }

    fn result(&mut self, op: Binary, a: &Bits, b: &Bits) -> Bits {
        let operands = [a.clone(), b.clone()];
        if let Some(same) = self.0.iter().find(|it| it.op == op && it.operands == operands) {
            return same.result.clone();
        }
        let width = if op == Binary::Mul { 2 * a.width() } else { a.width() };
        let result = Bits::variable(width, format!("unknown{}", self.0.len()));
        self.0.push(Unknown { op, operands, result: result.clone() });
        result
    }

    fn product(&mut self, a: &Bits, b: &Bits) -> Bits {
        let width = a.width();
        if width <= 32 {
            return self.result(Binary::Mul, &a.zero_extend(32), &b.zero_extend(32)).low(width);
        }
        // Read without its sign, a negative half is too large by 2 to the power of its width.
        let is_extended = |it: &Bits| matches!(it.form(), Form::SignExtend(narrow) if narrow.width() <= width / 2);
        if is_extended(a) && is_extended(b) {
            let (a, b) = (a.low(width / 2), b.low(width / 2));
            let excess = |a: &Bits, b: &Bits| b & &a.bit(width / 2 - 1).sign_extend(width / 2);
            let unsigned = self.product(&a.zero_extend(width), &b.zero_extend(width));
            let top = &unsigned.slice(width / 2, width / 2) - &(&excess(&a, &b) + &excess(&b, &a));
            return top.above(&unsigned.low(width / 2));
        }
        let words =
            |value: &Bits| Vec::from_iter((0..width).step_by(32).map(|at| value.slice(at, 32)));
        let mut sums = words(&a.like(0));
        for (place, b) in words(b).iter().enumerate() {
            let mut carry = b.like(0);
            for (a, sum) in words(a).iter().zip(&mut sums[place..]) {
                let is_zero = a.unsigned() == Some(0) || b.unsigned() == Some(0);
                let product =
                    if is_zero { Bits::constant(64, 0) } else { self.result(Binary::Mul, a, b) };
                let total = &(&product + &sum.zero_extend(64)) + &carry.zero_extend(64);
                (*sum, carry) = (total.low(32), total.slice(32, 32));
            }
        }
        Bits::from_parts(sums)
    }

    /// What holds of the results, whatever the operands.
    pub fn facts(&self) -> Bits {
        let mut facts = Bits::truth(true);
        let mut implies = |cause: Bits, effect: Bits| facts = &facts & &(&!&cause | &effect);
        for (index, Unknown { op, operands: [a, b], result }) in self.0.iter().enumerate() {
            let is_alike =
                |other: &&Unknown| other.op == *op && other.result.width() == result.width();
            for Unknown { operands: [c, d], result: other, .. } in
                self.0[..index].iter().filter(is_alike)
            {
                implies(&a.equals(c) & &b.equals(d), result.equals(other));
                if *op == Binary::Mul {
                    implies(&a.equals(d) & &b.equals(c), result.equals(other));
                }
            }
            if *op == Binary::Mul {
                for (a, b) in [(a, b), (b, a)] {
                    implies(a.is(0), result.is(0));
                    implies(a.is(-1), result.equals(&(&b.above(&b.like(0)) - &b.zero_extend(64))));
                }
            }
        }
        facts
    }
}
