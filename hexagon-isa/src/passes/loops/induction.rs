//! Induction variables: the values that grow by the same amount in every iteration of a loop.

use crate::analysis::{Defs, Linear, Loops};
use crate::inst::{Op, Reg};
use crate::mir::{Block, Function, Inst, Link, Reference};
use alloc::vec::Vec;
use cranelift_codegen::{FxHashMap, FxHashSet};

/// `start + k * step` in iteration `k`. Both are sums of values from before the loop.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Affine {
    pub start: Linear,
    pub step: Linear,
}

pub(super) struct Induction {
    /// Values made in the loop, as sums of the header's parameters and of invariants.
    sums: FxHashMap<Reg, Linear>,
    /// The parameters, and the products, that are affine.
    variables: FxHashMap<Reg, Affine>,
    /// Instructions that must come before the loop for the starts and steps to be available.
    pub setup: Vec<Inst>,
    /// The symbols whose addresses `setup` makes.
    symbols: FxHashMap<Link, Reg>,
    is_inside: FxHashSet<Reg>,
}

impl Induction {
    /// For a loop with a preheader and one back edge.
    pub fn new(func: &mut Function, defs: &Defs, loops: &Loops, index: usize) -> Option<Induction> {
        let this = &loops.all[index];
        let (preheader, latch) = this.simple()?;
        let mut induction = Induction {
            sums: FxHashMap::default(),
            variables: FxHashMap::default(),
            setup: Vec::new(),
            symbols: FxHashMap::default(),
            is_inside: FxHashSet::default(),
        };
        let is_inside = |reg: Reg| {
            !reg.is_virtual() && reg != Reg::SP
                || defs.block(reg).is_some_and(|block| loops.contains(index, block))
        };
        let insts: Vec<Inst> = this
            .blocks
            .iter()
            .flat_map(|&block: &Block| &func.blocks[block].insts)
            .copied()
            .collect();
        let nexts = func.blocks[latch.block].edges[latch.edge].args.clone();
        let outer = |induction: &mut Induction, reg: Reg| {
            if is_inside(reg) {
                induction.is_inside.insert(reg);
            } else if let Some(value) = defs.constant(func, reg) {
                induction.sums.insert(reg, Linear::number(value));
            }
        };
        insts
            .iter()
            .flat_map(Inst::uses)
            .chain(&nexts)
            .chain(func.blocks[latch.block].edges.iter().flat_map(|edge| &edge.args))
            .chain(&func.blocks[this.header].params)
            .for_each(|&reg| outer(&mut induction, reg));
        for inst in &insts {
            induction.note_sum(func, inst);
        }
        let firsts = func.blocks[preheader].edges[0].args.clone();
        for ((&param, first), next) in func.blocks[this.header].params.iter().zip(firsts).zip(nexts)
        {
            let step = induction.sum(next).plus(&Linear::reg(param), -1);
            if !param.is_pair()
                && step.terms.iter().all(|term| !induction.is_inside.contains(&term.0))
            {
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

    fn note_sum(&mut self, func: &mut Function, inst: &Inst) {
        let sum = match (inst.op, inst.link) {
            _ if !inst.kind().is_pure() || inst.guard.is_some() || inst.has_effects() => None,
            (Op::Set, Link::Symbol(..)) => Some(self.symbol(func, inst.link, inst.imms[0])),
            _ => Linear::of_result(inst, |reg| Some(self.sum(reg))),
        };
        if let Some(sum) = sum {
            self.sums.insert(inst.def(), sum);
        }
    }

    /// The address of a symbol plus `offset`.
    fn symbol(&mut self, func: &mut Function, link: Link, offset: i32) -> Linear {
        let reg = *self.symbols.entry(link).or_insert_with(|| {
            self.setup.push(func.new_inst(Op::Set, &[], &[0]).linked(link));
            self.setup[self.setup.len() - 1].def()
        });
        Linear { constant: offset, ..Linear::reg(reg) }
    }

    fn sum(&self, reg: Reg) -> Linear {
        self.sums.get(&reg).cloned().unwrap_or_else(|| Linear::reg(reg))
    }

    fn evolve(&self, sum: &Linear) -> Option<Affine> {
        let mut affine = Affine { start: Linear::number(sum.constant), step: Linear::number(0) };
        for &(reg, times) in &sum.terms {
            affine = match self.variables.get(&reg) {
                Some(part) => Affine {
                    start: affine.start.plus(&part.start, times),
                    step: affine.step.plus(&part.step, times),
                },
                None if self.is_inside.contains(&reg) => return None,
                None => Affine { start: affine.start.plus(&Linear::reg(reg), times), ..affine },
            };
        }
        Some(affine)
    }

    /// How an operand of one of the loop's own instructions, or of its latch's edges, changes.
    pub fn of(&self, reg: Reg) -> Option<Affine> {
        self.evolve(&self.sum(reg))
    }

    /// Takes note of a product, if one factor is affine and the other invariant.
    pub fn note_product(&mut self, func: &mut Function, inst: &Inst) {
        let (true, &[a, b]) = (inst.is(Op::Mpyi), inst.uses()) else { return };
        let Some((a, b)) =
            self.of(a).zip(self.of(b)).filter(|_| !self.sums.contains_key(&inst.def()))
        else {
            return;
        };
        let (moving, steady) = if b.step == Linear::number(0) { (a, b) } else { (b, a) };
        if steady.step != Linear::number(0) {
            return;
        }
        let mut scale = |sum: &Linear| match sum.as_number() {
            Some(number) => steady.start.times(number),
            None => {
                let factors =
                    [sum, &steady.start].map(|factor| factor.build(func, &mut self.setup));
                self.setup.push(func.new_inst(Op::Mpyi, &factors, &[]));
                Linear::reg(self.setup[self.setup.len() - 1].def())
            }
        };
        let product = Affine { start: scale(&moving.start), step: scale(&moving.step) };
        self.variables.insert(inst.def(), product);
    }

    /// How the address of one of the loop's own accesses changes.
    pub fn of_address(&mut self, func: &mut Function, inst: &Inst) -> Option<Affine> {
        let sum = Linear::of_address(inst)?.substitute(|reg| Some(self.sum(reg)))?;
        let sum = match inst.link {
            Link::None => sum,
            Link::Symbol(_, Reference::Direct) => sum.plus(&self.symbol(func, inst.link, 0), 1),
            _ => return None,
        };
        self.evolve(&sum)
    }
}
