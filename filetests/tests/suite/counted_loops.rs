//! Every shape of counted loop, from starts and to bounds at the edges of the counter's range.

use crate::{compare_with_interpreter, int};
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use hexagon_filetests::Call;

/// Loops that make more trips than this are not called.
const MAX_TRIPS: usize = 40;

/// Where the test is, and which value of the counter it sees.
#[derive(Clone, Copy, Debug)]
enum Test {
    AtTop,
    BeforeStep,
    AfterStep,
}

#[derive(Clone, Copy)]
struct Loop {
    ty: Type,
    condition: IntCC,
    step: i64,
    test: Test,
}

impl Loop {
    /// A function of the start and the bound, which ignores those that it is given as constants.
    fn text(self, name: &str, start: Option<i64>, bound: Option<i64>) -> String {
        let Self { ty, condition, step, test } = self;
        let constant = |value| format!("iconst.{ty} {}", int(value, ty));
        let start = start.map_or("-> v0".into(), |value| format!("= {}", constant(value)));
        let bound = bound.map_or("-> v1".into(), |value| format!("= {}", constant(value)));
        let go_on = |value, next| format!("v10 = icmp {condition} {value}, v3\nbrif v10, {next}");
        let (head, latch) = match test {
            Test::AtTop => (go_on("v6", "block2, block3(v6, v7)"), "jump block1(v8, v9)".into()),
            Test::BeforeStep => {
                ("jump block2".into(), go_on("v6", "block1(v8, v9), block3(v6, v9)"))
            }
            Test::AfterStep => {
                ("jump block2".into(), go_on("v8", "block1(v8, v9), block3(v8, v9)"))
            }
        };
        format!(
            "function {name}({ty}, {ty}) -> {ty}, i32 {{
            block0(v0: {ty}, v1: {ty}):
                v2 {start}
                v3 {bound}
                v4 = {}
                v5 = iconst.i32 3
                jump block1(v2, v5)
            block1(v6: {ty}, v7: i32):
                {head}
            block2:
                v8 = iadd v6, v4
                v9 = imul v7, v5
                {latch}
            block3(v11: {ty}, v12: i32):
                return v11, v12
            }}\n",
            constant(step)
        )
    }

    fn ends_soon(self, start: i64, bound: i64) -> bool {
        let unused = 64 - self.ty.bits();
        let first = usize::from(matches!(self.test, Test::AfterStep));
        (first..MAX_TRIPS).any(|trip| {
            let counter = start.wrapping_add(self.step.wrapping_mul(trip as i64));
            let (a, b) = (counter << unused, bound << unused);
            let is_signed = self.condition.unsigned() != self.condition;
            let order = if is_signed { a.cmp(&b) } else { (a as u64).cmp(&(b as u64)) };
            !match self.condition.unsigned() {
                IntCC::Equal => order.is_eq(),
                IntCC::NotEqual => order.is_ne(),
                IntCC::UnsignedLessThan => order.is_lt(),
                IntCC::UnsignedLessThanOrEqual => order.is_le(),
                IntCC::UnsignedGreaterThan => order.is_gt(),
                _ => order.is_ge(),
            }
        })
    }

    /// A start near where the counter wraps, and a bound a few steps away or just off a step.
    fn pick_range(self, random: &mut fastrand::Rng) -> (i64, i64) {
        let edge = [0, 1 << (self.ty.bits() - 1)][random.usize(..2)];
        let mut near = |base: i64| {
            let steps = self.step.wrapping_mul(random.i64(-4..=6));
            base.wrapping_add(steps).wrapping_add(random.i64(-2..=2) / 2)
        };
        let bound = near(edge);
        (bound.wrapping_sub(near(0)), bound)
    }
}

fn sweep(ty: Type, steps: &[i64], seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut text, mut calls, mut count) = (String::new(), Vec::new(), 0);
    for (&condition, &step) in IntCC::all().iter().flat_map(|c| steps.iter().map(move |s| (c, s))) {
        for test in [Test::AtTop, Test::BeforeStep, Test::AfterStep] {
            let shape = Loop { ty, condition, step, test };
            let (start, bound) = shape.pick_range(&mut random);
            let constants = [(Some(start), None), (None, Some(bound)), (Some(start), Some(bound))];
            for (start, bound) in [(None, None), constants[random.usize(..3)]] {
                let name = format!("%loop{count}");
                count += 1;
                text += &shape.text(&name, start, bound);
                let tries = if start.and(bound).is_some() { 1 } else { 12 };
                for _ in 0..tries {
                    let range = shape.pick_range(&mut random);
                    let (start, bound) = (start.unwrap_or(range.0), bound.unwrap_or(range.1));
                    if shape.ends_soon(start, bound) {
                        calls.push(Call::new(&name, vec![int(start, ty), int(bound, ty)]));
                    }
                }
            }
        }
    }
    compare_with_interpreter(&text, &calls, &["speed"]);
}

#[test]
fn words() {
    sweep(I32, &[1, -1, 2, -3, 4, -4, 7, 0x4000_0000, -0x2345_6789], 1);
}

#[test]
fn other_widths() {
    for ty in [I8, I16, I64] {
        sweep(ty, &[1, -1, 6], 2);
    }
}

#[test]
#[ignore = "a long run"]
fn many_seeds() {
    for (seed, ty) in (0..200).zip([I32, I8, I32, I16, I32, I64].into_iter().cycle()) {
        let odd = fastrand::Rng::with_seed(seed).i64(-100..100);
        sweep(ty, &[1, -1, odd, 1 << (seed % 32), -1 << (seed % 32)], seed);
    }
}
