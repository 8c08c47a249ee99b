//! What a loop computes, if its iterations can be done side by side. Nothing here knows how wide
//! a vector is, or what instructions work on one.

mod reduction;
mod term;

pub(super) use reduction::{Addend, Reduction};
pub(super) use term::{Lane, Term, Terms};

use crate::analysis::dependence::Streams;
use crate::analysis::{Affine, Cfg, CountedLoop, Defs, Induction, KnownBits, Linear, Loops};
use crate::mir::{Function, Inst};
use crate::target::{AddressMode, Op, Reg};
use alloc::vec::Vec;
use cranelift_codegen::{FxHashMap, FxHashSet};

const FEEDS_BACK: &str = "its loads may read what earlier iterations store";

/// An access that moves on by its own size in each iteration.
pub(super) struct Array {
    pub inst: Inst,
    pub start: Linear,
}

impl Array {
    pub fn size(&self) -> i32 {
        self.inst.row().bytes.into()
    }

    pub fn bits(&self) -> u32 {
        u8::BITS * u32::from(self.inst.row().bytes)
    }
}

/// A parameter of the loop.
pub(super) enum Carried {
    /// It has this step.
    Counter(Linear),
    /// It is the reduction with this index.
    Reduction(usize),
}

/// A value that the loop hands on.
pub(super) enum Output {
    Affine(Affine),
    /// What the parameter with this index would get next.
    Next(usize),
}

pub(super) struct Plan<'a> {
    pub this: CountedLoop,
    pub terms: Terms<'a>,
    pub streams: Streams,
    /// The instructions whose results never change, in order.
    pub invariants: Vec<Inst>,
    /// The others, less those that only count or make addresses.
    pub work: Vec<Inst>,
    /// The stores come first, in their order.
    pub arrays: Vec<Array>,
    pub carried: Vec<Carried>,
    pub reductions: Vec<Reduction>,
    pub outputs: Vec<Output>,
}

impl<'a> Plan<'a> {
    pub fn new(
        func: &Function,
        cfg: &Cfg,
        defs: &Defs,
        known: &'a KnownBits,
        loops: &Loops,
        index: usize,
    ) -> Result<Plan<'a>, &'static str> {
        let this = CountedLoop::of_one_block(func, cfg, defs, loops, index)?;
        let induction = Induction::new(func, defs, loops, index).ok_or("it has several entries")?;
        let streams = Streams::new(&induction, &func.blocks[this.header].insts);
        let mut plan = Plan {
            this,
            terms: Terms { known, writers: FxHashMap::default(), narrowest: 32 },
            streams,
            invariants: Vec::new(),
            work: Vec::new(),
            arrays: Vec::new(),
            carried: Vec::new(),
            reductions: Vec::new(),
            outputs: Vec::new(),
        };
        plan.sort_insts(func, &induction).ok_or("an access does not walk up an array")?;
        if plan.streams.has_unknown_conflicts() {
            return Err(FEEDS_BACK);
        }
        plan.sort_values(func, &induction).ok_or("a value passes between its iterations")?;
        Ok(plan)
    }

    /// How many iterations a vector of this many bytes holds.
    pub fn lanes(&self, vector_bytes: u32) -> u32 {
        u8::BITS * vector_bytes / self.terms.narrowest
    }

    /// Checks that loads may run `window` iterations ahead of the stores, if the arrays are apart.
    pub fn allows_window(&self, window: i32) -> Result<(), &'static str> {
        if self.streams.feeds_back(window) { Err(FEEDS_BACK) } else { Ok(()) }
    }

    fn sort_insts(&mut self, func: &Function, induction: &Induction) -> Option<()> {
        let data = func.blocks[self.this.header].clone();
        let mut changing: FxHashSet<Reg> = data.params.iter().flat_map(|reg| reg.parts()).collect();
        for inst in data.insts {
            let mut changes =
                inst.uses().iter().flat_map(|reg| reg.parts()).any(|reg| changing.contains(&reg));
            if changes && inst.accesses_memory() || inst.kind().is_store() {
                let Affine { start, step } = induction.of_address(&inst)?;
                let plain = inst.op.with_mode(AddressMode::Offset)?;
                let bytes = inst.row().bytes;
                let is_plain =
                    plain != Op::StoreHi && inst.op.mode() != Some(AddressMode::StoreImm);
                if bytes > 4 || step.as_number() != Some(bytes.into()) || !is_plain {
                    return None;
                }
                let array = Array { inst, start };
                self.terms.narrowest = self.terms.narrowest.min(array.bits());
                self.arrays.push(array);
                changes = true;
            }
            if !changes {
                self.invariants.push(inst);
                continue;
            }
            changing.extend(inst.defs().iter().flat_map(|def| def.parts()));
            self.terms.writers.extend(inst.defs().iter().map(|&def| (def, inst)));
            if inst
                .defs()
                .first()
                .is_none_or(|&def| induction.of(def).is_none() || inst.accesses_memory())
            {
                self.work.push(inst);
            }
        }
        self.arrays.sort_by_key(|array| array.inst.stored().is_none());
        self.arrays.first().map(drop)
    }

    fn sort_values(&mut self, func: &Function, induction: &Induction) -> Option<()> {
        let (data, nexts) = (&func.blocks[self.this.header], self.this.nexts(func));
        for (&param, &next) in data.params.iter().zip(&nexts) {
            self.carried.push(match induction.of(param) {
                Some(affine) => Carried::Counter(affine.step),
                None => {
                    self.reductions.push(Reduction::new(&self.terms, data, param, next)?);
                    Carried::Reduction(self.reductions.len() - 1)
                }
            });
        }
        for &output in &data.edges[1].args {
            self.outputs.push(match nexts.iter().position(|&next| next == output) {
                Some(index) => Output::Next(index),
                None => Output::Affine(induction.of(output).filter(|_| !output.is_pair())?),
            });
        }
        Some(())
    }
}
