//! What a loop is made of, if it is one that can be vectorised.

use super::reduction::Reduction;
use super::term::Terms;
use crate::analysis::dependence::Streams;
use crate::analysis::{Affine, Cfg, CountedLoop, Defs, Induction, KnownBits, Linear, Loops};
use crate::mir::{Function, Inst};
use crate::target::{AddressMode, Op, Reg};
use alloc::vec::Vec;
use cranelift_codegen::{FxHashMap, FxHashSet};

/// Each shifted load keeps a predicate for the whole loop.
const MAX_SHIFTED: usize = 3;
/// A loop that is known to be shorter is not worth aligning.
const LEAST_PEELED: u32 = 64;

/// How an array comes to be read or written at multiples of eight.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Alignment {
    Known,
    Tested,
    /// It is read in aligned pairs, and shifted into place.
    Shifted,
}

/// An access that moves on by its own size in each iteration.
pub(super) struct Array {
    pub inst: Inst,
    pub start: Linear,
    pub alignment: Alignment,
}

impl Array {
    pub fn size(&self) -> i32 {
        self.inst.row().bytes.into()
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

pub(super) struct Shape<'a> {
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
    /// Whether single iterations come first, until the first array is aligned.
    pub peels: bool,
    /// Whether the last round does the iterations left over, with its other lanes zeroed.
    pub masks_last_round: bool,
}

impl<'a> Shape<'a> {
    pub fn new(
        func: &Function,
        cfg: &Cfg,
        defs: &Defs,
        known: &'a KnownBits,
        loops: &Loops,
        index: usize,
    ) -> Result<Shape<'a>, &'static str> {
        let this = CountedLoop::of_one_block(func, cfg, defs, loops, index)?;
        let induction = Induction::new(func, defs, loops, index).ok_or("it has several entries")?;
        let streams = Streams::new(&induction, &func.blocks[this.header].insts);
        let mut shape = Shape {
            this,
            terms: Terms { known, writers: FxHashMap::default(), narrowest: 32 },
            streams,
            invariants: Vec::new(),
            work: Vec::new(),
            arrays: Vec::new(),
            carried: Vec::new(),
            reductions: Vec::new(),
            outputs: Vec::new(),
            peels: false,
            masks_last_round: false,
        };
        shape.sort_insts(func, &induction).ok_or("an access does not walk up an array")?;
        if shape.streams.has_unknown_conflicts() || shape.streams.feeds_back(shape.window()) {
            return Err("its loads may read what earlier iterations store");
        }
        shape.sort_values(func, &induction).ok_or("a value passes between its iterations")?;
        shape.align().ok_or("its arrays cannot all be aligned")?;
        let width = shape.terms.narrowest as i32;
        shape.masks_last_round = width < 32
            && shape
                .arrays
                .iter()
                .all(|array| 8 * array.size() == width && array.inst.stored().is_none())
            && shape.reductions.iter().all(Reduction::ignores_zeros)
            && shape.this.known_trips().is_none_or(|trips| trips % shape.lanes() != 0);
        Ok(shape)
    }

    /// How many iterations a round does.
    pub fn lanes(&self) -> u32 {
        64 / self.terms.narrowest
    }

    /// How many iterations ahead of the stores a load can be. A shifted one is a round early.
    pub fn window(&self) -> i32 {
        2 * self.lanes() as i32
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
                self.terms.narrowest = self.terms.narrowest.min(8 * u32::from(bytes));
                self.arrays.push(Array { inst, start, alignment: Alignment::Tested });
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

    fn align(&mut self) -> Option<()> {
        let known = self.terms.known;
        let is_aligned = |sum: &Linear| {
            sum.constant % 8 == 0 && sum.terms.iter().all(|term| known.trailing_zeros(term) >= 3)
        };
        let (first, size) = (self.arrays[0].start.clone(), self.arrays[0].size());
        let is_narrow = self.terms.narrowest < 32;
        // The others can then lean on the first array, which is never shifted.
        let leads = self.arrays[0].inst.stored().is_some() || !is_narrow;
        self.peels = leads
            && !is_aligned(&first)
            && self.this.known_trips().is_none_or(|trips| trips >= LEAST_PEELED);
        let mut shifted = 0;
        for (index, array) in self.arrays.iter_mut().enumerate() {
            let gap = (leads && array.size() == size).then(|| array.start.clone().plus(&first, -1));
            let is_level = gap.as_ref().is_some_and(is_aligned) && (self.peels || index > 0);
            let is_askew = gap.and_then(|gap| gap.as_number()).is_some_and(|gap| gap % 8 != 0);
            let may_shift = array.inst.stored().is_none() && shifted < MAX_SHIFTED;
            array.alignment = if is_level || !self.peels && is_aligned(&array.start) {
                Alignment::Known
            } else if may_shift && (is_narrow || is_askew) {
                shifted += 1;
                Alignment::Shifted
            } else if is_askew {
                return None;
            } else {
                Alignment::Tested
            };
        }
        let tested = || self.arrays.iter().filter(|array| array.alignment == Alignment::Tested);
        let clash = |a: &Array, b: &Array| {
            let gap = a.start.clone().plus(&b.start, -1).as_number();
            a.size() == b.size() && gap.is_some_and(|gap| gap % 8 != 0)
        };
        tested().all(|a| tested().all(|b| !clash(a, b))).then_some(())
    }
}
