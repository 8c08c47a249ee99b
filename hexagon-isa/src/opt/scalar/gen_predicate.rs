//! Keeps logic on the results of compares in predicate registers.
//!
//! ```text
//! a = mux(p,#1,#0); b = mux(q,#1,#0); c = and(a,b); r = cmp.eq(c,#0)    =>    r = !and(p,q)
//! ```
//!
//! A word that a mux picks from two constants is a *choice*. An instruction whose operands are all
//! choices is evaluated for each setting of their predicates; if at most two results appear, it is
//! a choice too, on a function of those predicates. That covers CLIF's 0 and 1 and masks alike, and
//! one forward walk reaches the fixed point. `fuse` makes the three-input forms, and the muxes go
//! as dead code. A choice made far away stays a word, since there are only four predicates.

use crate::edit::{Rewriter, rewrite};
use crate::mir::{Function, Inst};
use crate::target::{Class, Kind, Op, Reg};

/// How many instructions back a predicate may have been made.
const REACH: usize = 48;

#[derive(Clone, Copy)]
struct Choice {
    /// A predicate; or, if that is too far away, the word itself.
    source: Reg,
    /// The value when the predicate is false, and when it is true.
    values: [i32; 2],
}

pub(crate) fn run(func: &mut Function) {
    if !func.insts().any(|inst| inst.op == Op::MuxImms) {
        return;
    }
    rewrite(func, |rewriter, inst| {
        if convert(rewriter, &inst).is_none() {
            rewriter.keep(inst);
        }
    });
}

fn choice(rewriter: &Rewriter, reg: Reg) -> Option<Choice> {
    let (mut pred, mut values) = (reg, [0, 1]);
    if reg.class() == Class::Word {
        let mux = rewriter
            .def(reg)
            .filter(|inst| inst.is(Op::MuxImms) && inst.imms[0] != inst.imms[1])?;
        (pred, values) = (mux.uses()[0], [mux.imms[1], mux.imms[0]]);
        let since = rewriter.since_def(pred).filter(|since| since.len() <= REACH);
        if since.is_none_or(|since| since.iter().any(|inst| inst.kind() == Kind::Call)) {
            return Some(Choice { source: reg, values });
        }
    }
    if let Some(not) = rewriter.def(pred).filter(|inst| inst.is(Op::PNot)) {
        (pred, values) = (not.uses()[0], [values[1], values[0]]);
    }
    Some(Choice { source: pred, values })
}

/// The result of `inst` when its operands have these values.
fn result(inst: &Inst, operands: [i32; 2]) -> Option<i32> {
    match inst.op {
        Op::MuxRegImm => Some(if operands[0] != 0 { operands[1] } else { inst.imms[0] }),
        Op::MuxImmReg => Some(if operands[0] != 0 { inst.imms[0] } else { operands[1] }),
        _ => inst.meaning()?.evaluate(&inst.imms, &mut |index| Some(operands[index])),
    }
}

fn convert(rewriter: &mut Rewriter, inst: &Inst) -> Option<()> {
    inst.meaning().filter(|_| inst.kind().is_pure() && inst.def().is_virtual())?;
    let choices = match *inst.uses() {
        [a] => [choice(rewriter, a)?; 2],
        [a, b] => [choice(rewriter, a)?, choice(rewriter, b)?],
        _ => return None,
    };
    if choices.iter().all(|choice| choice.source.class() == Class::Word) {
        return None;
    }
    let is_unary = choices[0].source == choices[1].source;
    let mut results = [0; 4];
    for (case, slot) in results.iter_mut().enumerate() {
        let second = if is_unary { case & 1 } else { case >> 1 };
        *slot = result(inst, [choices[0].values[case & 1], choices[1].values[second]])?;
    }
    // `table` has a bit for each case whose result differs from that with both predicates false.
    let other = results.into_iter().find(|&value| value != results[0])?;
    let table: usize = (0..4).filter(|&case| results[case] == other).map(|case| 1 << case).sum();
    let is_test = inst.def().class() == Class::Pred;
    let fits = is_test || Op::MuxImms.row().fits(&[other, results[0]]);
    if !fits || results.iter().any(|value| ![results[0], other].contains(value)) {
        return None;
    }

    let [p, q] = choices.map(|choice| match choice.source.class() {
        Class::Word => rewriter.compute(Op::CmpEqImm, &[choice.source], &[choice.values[1]]),
        _ => choice.source,
    });
    let pred = match table {
        0b1010 => p,
        0b1100 => q,
        0b1000 => rewriter.compute(Op::PAnd, &[p, q], &[]),
        0b1110 => rewriter.compute(Op::POr, &[p, q], &[]),
        0b0110 => rewriter.compute(Op::PXor, &[p, q], &[]),
        0b0010 => rewriter.compute(Op::PAndNot, &[p, q], &[]),
        _ => rewriter.compute(Op::PAndNot, &[q, p], &[]),
    };
    match (is_test, other) {
        (true, 1) => rewriter.reuse(inst.def(), pred),
        (true, _) => rewriter.push(Inst::new(Op::PNot, &[inst.def(), pred], &[])),
        (false, _) => {
            rewriter.push(Inst::new(Op::MuxImms, &[inst.def(), pred], &[other, results[0]]))
        }
    }
    Some(())
}
