//! Selects the fixed-point instructions. Each is exact for every input, which mostly takes known
//! bits to show; so these are passes and not rules.
//!
//! `saturate` and `wide-products` come early, since they shrink the code that later passes weigh,
//! and the vectoriser can do nothing with what they replace. `halves` waits until it has run.

mod across;
mod factors;
mod halves;
mod high;
mod packed;
mod rounding;
pub(crate) mod saturate;
mod split;
mod sums;
mod wide;

use crate::analysis::{Cfg, KnownBits};
use crate::edit::{Rewriter, rewrite_with_exits};
use crate::mir::{Function, Inst, Operand};
use crate::target::{Kind, Op, Reg};
use core::cell::RefCell;
use sums::{Edits, Term};

/// The pass `wide-products`.
pub(crate) fn wide_products(func: &mut Function) -> bool {
    let is_wide = |inst: &Inst| inst.kind() == Kind::Multiply || inst.op == Op::Sxtw;
    func.insts().any(is_wide) && select(func, wide::narrow, split::find, split::emit)
}

/// The pass `halves`.
pub(crate) fn halves(func: &mut Function) -> bool {
    const RULES: [Rule; 3] = [halves::select, rounding::select, packed::select];
    let visit = |dsp: &mut Dsp, inst: Inst| match RULES.iter().find_map(|rule| rule(dsp, &inst)) {
        Some(result) => dsp.reuse(inst.def(), result),
        None => dsp.rewriter.keep(inst),
    };
    select(func, visit, across::find, across::emit)
}

/// Emits a better way to an instruction's result, or nothing.
type Rule = fn(&mut Dsp, &Inst) -> Option<Reg>;

/// Has `visit` replace or keep each computation, and then `find` look for terms to merge in each
/// sum. Says whether anything has changed. Linear.
fn select<T>(
    func: &mut Function,
    visit: impl Fn(&mut Dsp, Inst),
    find: fn(&Dsp, &[Term], &mut Edits<T>),
    emit: fn(&mut Dsp, &T) -> Reg,
) -> bool {
    let known = RefCell::new(KnownBits::new(func, &Cfg::of(func)));
    let (mut edits, mut changed) = (Edits::default(), false);
    rewrite_with_exits(
        func,
        |rewriter, inst| {
            if !is_computation(&inst) {
                return rewriter.keep(inst);
            }
            let mut dsp = Dsp { rewriter, known: &mut known.borrow_mut(), changed: false };
            visit(&mut dsp, inst);
            changed |= dsp.changed;
        },
        |rewriter| {
            let dsp = Dsp { rewriter, known: &mut known.borrow_mut(), changed: false };
            sums::each(&dsp, |terms| find(&dsp, terms, &mut edits));
        },
    );
    edits.apply(func, &mut known.borrow_mut(), emit) || changed
}

/// Whether it only makes one virtual register from others, so that those may be read later instead.
fn is_computation(inst: &Inst) -> bool {
    inst.kind().is_pure()
        && inst.is_plain()
        && inst.defs().len() == 1
        && inst.is_movable()
        && inst.defs().iter().chain(inst.uses()).all(|reg| reg.is_virtual())
}

/// What a rule has to hand.
struct Dsp<'a, 'f> {
    rewriter: &'a mut Rewriter<'f>,
    known: &'a mut KnownBits,
    changed: bool,
}

impl Dsp<'_, '_> {
    fn def(&self, reg: Reg) -> Option<Inst> {
        self.rewriter.def(reg).filter(is_computation)
    }

    fn made_by(&self, reg: Reg, op: Op) -> Option<Inst> {
        self.def(reg).filter(|inst| inst.op == op)
    }

    /// The writer of `reg`, if it dies with its one reader in this block.
    fn sole(&self, reg: Reg) -> Option<Inst> {
        self.rewriter.sole_def(reg).filter(is_computation)
    }

    /// Whether `value` is a signed number of this many bits.
    fn fits(&self, value: Operand, bits: i32) -> bool {
        match value {
            Operand::Reg(reg) => self.known.of(reg).signs as i32 > 32 - bits,
            Operand::Number(number) => matches!(number >> (bits - 1), 0 | -1),
        }
    }

    fn emit(&mut self, op: Op, uses: &[Reg], imms: &[i32]) -> Reg {
        let inst = self.rewriter.func.new_inst(op, uses, imms);
        self.push(inst)
    }

    fn push(&mut self, inst: Inst) -> Reg {
        self.known.define(self.rewriter.func, &inst);
        self.rewriter.push(inst);
        inst.def()
    }

    fn in_reg(&mut self, value: Operand) -> Reg {
        match value {
            Operand::Reg(reg) => reg,
            Operand::Number(number) => self.emit(Op::Set, &[], &[number]),
        }
    }

    fn reuse(&mut self, old: Reg, new: Reg) {
        self.rewriter.reuse(old, new);
        self.changed = true;
    }
}
