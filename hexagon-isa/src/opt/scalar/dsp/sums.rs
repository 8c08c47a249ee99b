//! The terms of each sum in a block, however it is bracketed, and a way to replace some of them.

use super::Dsp;
use crate::analysis::KnownBits;
use crate::edit::rewrite;
use crate::mir::{Function, Inst};
use crate::target::{Kind, Op, Reg};
use alloc::vec::Vec;
use cranelift_codegen::{FxHashMap, FxHashSet};

/// The terms of a sum are matched with each other in runs of this many.
const MAX_TERMS: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Term {
    pub reg: Reg,
    /// Its coefficient in the sum, which wraps.
    pub times: i32,
    /// The result of the instruction that reads it, and as which operand.
    pub site: (Reg, usize),
}

/// The coefficient of each operand, if `inst` is a step of a sum.
fn coefficients(inst: &Inst) -> Option<[i32; 2]> {
    Some(match inst.op {
        Op::Add | Op::AddImm => [1, 1],
        Op::Sub => [1, -1],
        Op::SubFromImm => [-1, 0],
        Op::AslImm => [1 << inst.imms[0], 0],
        _ => return None,
    })
}

/// Shows `visit` the terms of each sum in the block just rewritten, the earliest first.
pub(super) fn each(dsp: &Dsp, mut visit: impl FnMut(&[Term])) {
    let insts = &dsp.rewriter.func.blocks[dsp.rewriter.block].insts;
    if insts.iter().filter(|inst| inst.kind() == Kind::Multiply).nth(1).is_none() {
        return;
    }
    let step = |inst: Inst| Some((inst, coefficients(&inst)?));
    let (mut inner, mut terms, mut pending) = (FxHashSet::default(), Vec::new(), Vec::new());
    for root in insts.iter().rev().filter(|inst| super::is_computation(inst)) {
        pending.extend(step(*root).filter(|_| !inner.contains(&root.def())).map(|root| (root, 1)));
        while let Some(((inst, factors), outer)) = pending.pop() {
            for (index, (&reg, factor)) in inst.uses().iter().zip(factors).enumerate() {
                let times = factor.wrapping_mul(outer);
                match dsp.sole(reg).and_then(step) {
                    Some(step) => {
                        inner.insert(reg);
                        pending.push((step, times));
                    }
                    None => terms.push(Term { reg, times, site: (inst.def(), index) }),
                }
            }
        }
        terms.reverse();
        terms.chunks(MAX_TERMS).filter(|terms| terms.len() > 1).for_each(&mut visit);
        terms.clear();
    }
}

/// What to put in place of terms: a `T` in one of each group, and zero in the others.
pub(super) struct Edits<T>(FxHashMap<(Reg, usize), Option<T>>);

impl<T> Default for Edits<T> {
    fn default() -> Self {
        Edits(FxHashMap::default())
    }
}

impl<T> Edits<T> {
    pub fn is_free(&self, term: &Term) -> bool {
        !self.0.contains_key(&term.site)
    }

    pub fn merge(&mut self, kept: &Term, others: &[Term], with: T) {
        self.0.insert(kept.site, Some(with));
        self.0.extend(others.iter().map(|term| (term.site, None)));
    }

    /// Says whether there were any. The zeros are left for `peephole`.
    pub fn apply(
        &self,
        func: &mut Function,
        known: &mut KnownBits,
        emit: fn(&mut Dsp, &T) -> Reg,
    ) -> bool {
        if self.0.is_empty() {
            return false;
        }
        rewrite(func, |rewriter, original| {
            let (mut inst, mut dsp) = (original, Dsp { rewriter, known, changed: false });
            for index in (0..inst.uses().len()).filter(|_| coefficients(&original).is_some()) {
                inst.uses_mut()[index] = match self.0.get(&(inst.def(), index)) {
                    Some(Some(with)) => emit(&mut dsp, with),
                    Some(None) => dsp.emit(Op::Set, &[], &[0]),
                    None => continue,
                };
            }
            dsp.rewriter.replace(&original, inst);
        });
        true
    }
}
