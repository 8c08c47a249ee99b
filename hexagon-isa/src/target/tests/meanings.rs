//! Every `means=` expression against what QEMU computes.

use super::operands::{around, edgy, instance};
use super::{assert_none, emulator, real_ops};
use crate::target::{AddressMode, Class, Expr, Operator, Reg, Word};
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use fastrand::Rng;

const CASES_PER_ROW: usize = 96;
/// The address of the word that loads read. The results follow it.
const DATA: i32 = 0x400_0000;

/// An instruction, and what r0 to r7 hold before it.
struct Case {
    word: Word,
    registers: [i32; 8],
}

impl Case {
    fn new(rng: &mut Rng, mut word: Word) -> Case {
        let (row, shared) = (word.op.row(), edgy(rng));
        word.dot_new = false;
        let near = if row.imms.is_empty() { shared } else { word.imms[0] };
        let mut registers = [(); 8].map(|()| around(rng, near));
        let first_use = usize::from(row.defs);
        match word.op.mode() {
            None => {}
            Some(AddressMode::Absolute) => word.imms[0] = DATA,
            Some(AddressMode::Scaled) => (registers, word.imms[1]) = ([0; 8], DATA),
            Some(AddressMode::Offset) => registers = [DATA.wrapping_sub(word.imms[0]); 8],
            Some(AddressMode::Indexed) => {
                (word.regs[first_use], word.regs[first_use + 1]) = (Reg::word(0), Reg::word(1));
                (registers[0], registers[1]) = (DATA, 0);
            }
            Some(_) => registers = [DATA; 8],
        }
        Case { word, registers }
    }

    /// Runs it with random predicates, but a true guard, and stores its result at r10.
    fn assembly(&self, rng: &mut Rng) -> String {
        let Case { word, registers } = self;
        let mut text =
            format!("memw(r9+#0) = ##{}\nr8 = ##{}\np3:0 = r8\n", rng.i32(..), rng.i32(..));
        for index in word.regs.iter().flat_map(|reg| reg.units()).filter(|&unit| unit < 8) {
            text += &format!("r{index} = ##{}\n", registers[index]);
        }
        if word.guard.is_some() {
            let not = if word.negated { "!" } else { "" };
            text += &format!("{} = {not}cmp.eq(r8,r8)\n", word.guard);
        }
        // The table counts a true predicate as 1.
        let result = word.regs[0];
        let mask = if result.class() == Class::Pred { 1 } else { -1 };
        text + &format!("{word}\nr8 = {result}\nr8 = and(r8,#{mask})\nmemw(r10++#4) = r8\n")
    }

    /// The values that `expr` allows. Where it says `any`, the `actual` result stands in.
    fn allowed(&self, expr: &Expr, actual: i32) -> Vec<i32> {
        match *expr {
            Expr::Use(index) => {
                let reg = self.word.regs[usize::from(self.word.op.row().defs + index)];
                vec![self.registers[reg.unit()]]
            }
            Expr::Imm(index) => vec![self.word.imms[usize::from(index)]],
            Expr::Const(value) => vec![value],
            Expr::Any => vec![actual],
            Expr::Apply(operator, left, right) => {
                let (left, right) = (self.allowed(left, actual), self.allowed(right, actual));
                if operator == Operator::Either {
                    return [left, right].concat();
                }
                let pairs = left.iter().flat_map(|&a| right.iter().map(move |&b| (a, b)));
                pairs.filter_map(|(a, b)| operator.apply(a, b)).collect()
            }
        }
    }
}

/// Runs `body` with r9 at `DATA` and r10 after it, and returns the words that it stores at r10.
fn run(body: &str, count: usize) -> Vec<i32> {
    let size = 4 * count;
    let source = format!(
        ".globl _start\n_start: r9 = ##{DATA}\nr10 = add(r9,#4)\n{body}\
         r0 = #1\nr1 = add(r9,#4)\nr2 = ##{size}\nr6 = #64\ntrap0(#1)\nr0 = #0\nr6 = #93\ntrap0(#1)\n\
         .bss\n.zero {size} + 4\n"
    );
    let results = emulator::run(&source, &[(".bss", DATA)]);
    assert_eq!(results.len(), count);
    results
}

#[test]
fn every_meaning_holds_under_the_emulator() {
    let (rng, mut cases) = (&mut Rng::with_seed(5), Vec::new());
    for op in real_ops().filter(|op| op.row().means.is_some()) {
        for _ in 0..CASES_PER_ROW {
            let word = instance(rng, op);
            cases.push(Case::new(rng, word));
        }
    }
    let body: String = cases.iter().map(|case| case.assembly(rng)).collect();
    let mut failures = Vec::new();
    for (case, actual) in cases.iter().zip(run(&body, cases.len())) {
        let Case { word, registers } = case;
        let allowed = case.allowed(word.op.row().means.unwrap(), actual);
        if !allowed.contains(&actual) {
            failures.push(format!("`{word}` on {registers:x?} gives {actual:x}, not {allowed:x?}"));
        }
    }
    assert_none(&failures);
}
