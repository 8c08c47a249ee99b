//! Induction variables: the values that grow by the same amount in every iteration of a loop.

use super::{Atom, Defs, KnownBits, Linear, Loops};
use crate::mir::{Function, Inst, Link, Reference};
use crate::target::{Op, Reg};
use alloc::vec::Vec;
use core::ops::RangeInclusive;
use cranelift_codegen::{FxHashMap, FxHashSet};

/// `start + k * step` in iteration `k`. Both are sums of values from before the loop.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Affine {
    pub start: Linear,
    pub step: Linear,
}

pub(crate) struct Induction {
    /// Values made in the loop, as sums of the header's parameters and of invariants.
    sums: FxHashMap<Reg, Linear>,
    /// The parameters, and the products, that are affine.
    variables: FxHashMap<Reg, Affine>,
    is_inside: FxHashSet<Reg>,
}

impl Induction {
    /// For a loop with a preheader and one back edge.
    pub fn new(func: &Function, defs: &Defs, loops: &Loops, index: usize) -> Option<Induction> {
        let this = &loops.all[index];
        let (preheader, latch) = this.simple()?;
        let mut induction = Induction {
            sums: FxHashMap::default(),
            variables: FxHashMap::default(),
            is_inside: FxHashSet::default(),
        };
        let is_inside =
            |reg: Reg| defs.block(reg).is_some_and(|block| loops.contains(index, block));
        let insts = || this.blocks.iter().flat_map(|&block| &func.blocks[block].insts);
        let nexts = func.blocks[latch.block].edges[latch.edge].args.clone();
        let outer = |induction: &mut Induction, reg: Reg| {
            if is_inside(reg) {
                induction.is_inside.insert(reg);
            } else if let Some(value) = defs.constant(func, reg) {
                induction.sums.insert(reg, Linear::number(value));
            }
        };
        insts()
            .flat_map(Inst::uses)
            .chain(&nexts)
            .chain(func.blocks[latch.block].edges.iter().flat_map(|edge| &edge.args))
            .chain(&func.blocks[this.header].params)
            .for_each(|&reg| outer(&mut induction, reg));
        insts().for_each(|inst| induction.note_sum(inst));
        let firsts = func.blocks[preheader].edges[0].args.clone();
        for ((&param, first), next) in func.blocks[this.header].params.iter().zip(firsts).zip(nexts)
        {
            let step = induction.sum(next).plus(&Linear::reg(param), -1);
            if !param.is_pair() && step.regs().all(|reg| !induction.is_inside.contains(&reg)) {
                let start = defs.constant(func, first).map_or(Linear::reg(first), Linear::number);
                induction.variables.insert(param, Affine { start, step });
            }
        }
        Some(induction)
    }

    /// Takes the parameters to start from `firsts`.
    pub fn restart(&mut self, params: &[Reg], firsts: &[Reg]) {
        for (param, &first) in params.iter().zip(firsts) {
            self.variables.entry(*param).and_modify(|affine| affine.start = Linear::reg(first));
        }
    }

    fn note_sum(&mut self, inst: &Inst) {
        let sum = match (inst.op, inst.link) {
            _ if !inst.kind().is_pure() || inst.guard.is_some() || inst.has_effects() => None,
            (Op::Set, Link::Symbol(symbol, Reference::Direct)) => {
                Some(Linear { constant: inst.imms[0], ..Linear::atom(Atom::Symbol(symbol)) })
            }
            _ => Linear::of_result(inst, |reg| Some(self.sum(reg))),
        };
        if let Some(sum) = sum {
            self.sums.insert(inst.def(), sum);
        }
    }

    fn sum(&self, reg: Reg) -> Linear {
        self.sums.get(&reg).cloned().unwrap_or_else(|| Linear::reg(reg))
    }

    fn evolve(&self, sum: &Linear) -> Option<Affine> {
        let mut affine = Affine { start: Linear::number(sum.constant), step: Linear::number(0) };
        for &(atom, times) in &sum.terms {
            affine = match atom.reg().and_then(|reg| self.variables.get(&reg)) {
                Some(part) => Affine {
                    start: affine.start.plus(&part.start, times),
                    step: affine.step.plus(&part.step, times),
                },
                None if atom.reg().is_some_and(|reg| self.is_inside.contains(&reg)) => return None,
                None => Affine { start: affine.start.plus(&Linear::atom(atom), times), ..affine },
            };
        }
        Some(affine)
    }

    /// How an operand of one of the loop's own instructions, or of its latch's edges, changes.
    pub fn of(&self, reg: Reg) -> Option<Affine> {
        self.evolve(&self.sum(reg))
    }

    /// For a product of an affine value and an invariant: those two.
    pub fn factors(&self, inst: &Inst) -> Option<(Affine, Linear)> {
        let (true, &[a, b]) = (inst.is(Op::Mpyi), inst.uses()) else { return None };
        let (a, b) = self.of(a).zip(self.of(b)).filter(|_| !self.sums.contains_key(&inst.def()))?;
        let (moving, steady) = if b.step == Linear::number(0) { (a, b) } else { (b, a) };
        (steady.step == Linear::number(0)).then_some((moving, steady.start))
    }

    /// Takes `reg`, which is made in the loop, to change like this.
    pub fn assume(&mut self, reg: Reg, affine: Affine) {
        self.variables.insert(reg, affine);
    }

    /// How the address of one of the loop's own accesses changes.
    pub fn of_address(&self, inst: &Inst) -> Option<Affine> {
        self.evolve(&self.address(inst)?)
    }

    /// The same for an access whose address also has small terms that are not affine, and the range
    /// that those add.
    pub fn of_look_up(
        &self,
        inst: &Inst,
        known: &KnownBits,
    ) -> Option<(Affine, RangeInclusive<i32>)> {
        self.with_small_terms(self.address(inst)?, known)
    }

    /// The same for an operand.
    pub fn of_index(&self, reg: Reg, known: &KnownBits) -> Option<(Affine, RangeInclusive<i32>)> {
        self.with_small_terms(self.sum(reg), known)
    }

    /// How an access's address changes, without the terms that are multiples of `alignment`.
    pub fn of_alignment(&self, inst: &Inst, known: &KnownBits, alignment: u8) -> Option<Affine> {
        // The second round opens what `equate` has added.
        let mut sum = self.address(inst)?.substitute(|reg| Some(self.sum(reg)))?;
        sum.terms.retain(|term| known.trailing_zeros(term) < alignment.ilog2());
        self.evolve(&sum)
    }

    /// Takes `reg`, which is made in the loop, to equal `other` as far as alignment goes.
    pub fn equate(&mut self, reg: Reg, other: Reg) {
        self.sums.insert(reg, self.sum(other));
    }

    fn with_small_terms(
        &self,
        mut sum: Linear,
        known: &KnownBits,
    ) -> Option<(Affine, RangeInclusive<i32>)> {
        let mut indices = Vec::new();
        sum.terms.retain(|&mut (atom, times)| {
            let index = atom.reg().filter(|&reg| self.of(reg).is_none());
            indices.extend(index.map(|reg| (known.of(reg).range(), times)));
            index.is_none()
        });
        let (mut least, mut most) = (0i32, 0i32);
        for (range, times) in indices {
            let ends = (range.start().checked_mul(times)?, range.end().checked_mul(times)?);
            least = least.checked_add(ends.0.min(ends.1))?;
            most = most.checked_add(ends.0.max(ends.1))?;
        }
        Some((self.evolve(&sum)?, least..=most))
    }

    fn address(&self, inst: &Inst) -> Option<Linear> {
        let sum = Linear::of_address(inst)?.substitute(|reg| Some(self.sum(reg)))?;
        match inst.link {
            Link::None => Some(sum),
            Link::Symbol(symbol, Reference::Direct) => {
                Some(sum.plus(&Linear::atom(Atom::Symbol(symbol)), 1))
            }
            _ => None,
        }
    }
}
