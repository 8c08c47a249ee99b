//! Tests once, before a loop, what it would test in every iteration.
//!
//! An access that may be misaligned is aligned throughout if its first address and its step are. A
//! trap on a counter passing a bound never fires if the counter's first and last values are within
//! it; nor does an access to a guarded heap then trap, or need its clamp. If all that holds, a copy of
//! the loop runs with none of them; if not, the loop itself does, so any trap comes exactly when it
//! should. For inner counted loops that run to their count.

use super::guards::all_of;
use super::note_product;
use crate::analysis::trip_count::upper_bound;
use crate::analysis::{Affine, Cfg, CountedLoop, Defs, Heaps, Induction, KnownBits, Linear};
use crate::edit::{canonical_loops, close_regions};
use crate::mir::{Block, Env, Function, Inst};
use crate::target::{Op, Reg};
use alloc::vec::Vec;
use cranelift_codegen::FxHashSet;

const MAX_BODY: usize = 256;
const MAX_RANGES: usize = 8;
/// With these limits a counter cannot go all the way round.
const MAX_STEP: i32 = 1 << 12;
const MAX_TRIPS: i32 = 1 << 19;
const MAX_SPREAD: u32 = 1 << 29;

fn is_check(inst: &Inst) -> bool {
    inst.guard.is_some() && inst.is_trap()
}

/// The alignment to test for, if any. Code that cannot trap leaves out the `aligned` flag when it
/// means to; WebAssembly never has it.
fn likely_alignment(inst: &Inst) -> Option<u8> {
    let (access, bytes) = (inst.access, inst.row().bytes);
    let alignment = access.likely_alignment(bytes).or(access.trap.map(|_| bytes));
    alignment.filter(|&alignment| access.unaligned && alignment > 1)
}

pub(crate) fn run(func: &mut Function, env: &mut Env) -> bool {
    let has_tests = |inst: &Inst| {
        is_check(inst) || likely_alignment(inst).is_some() || inst.access.heap_alignment.is_some()
    };
    if !func.insts().any(has_tests) {
        return false;
    }
    let (cfg, loops) = canonical_loops(func);
    let defs = Defs::new(func);
    let chosen = (0..loops.all.len()).filter(|&index| {
        let blocks = || loops.all[index].blocks.iter().map(|&block| &func.blocks[block]);
        loops.all[index].height == 0
            && !func.blocks[loops.all[index].header].cold
            && blocks().map(|data| data.insts.len() + 1).sum::<usize>() <= MAX_BODY
            && blocks().flat_map(|data| &data.insts).any(has_tests)
            && CountedLoop::new(func, &cfg, &defs, &loops, index)
                .is_ok_and(|this| !this.has_side_exits(func, &loops))
    });
    let chosen: Vec<usize> = chosen.collect();
    if chosen.is_empty() {
        return false;
    }
    close_regions(func, chosen.iter().map(|&index| &loops.all[index].blocks[..]));
    func.sort_blocks();
    let new_cfg = Cfg::of(func);
    let facts = Facts {
        defs: Defs::new(func),
        heaps: Heaps::new(func, &new_cfg),
        known: KnownBits::new(func, &new_cfg),
    };
    for index in chosen {
        let Ok(this) = CountedLoop::new(func, &cfg, &facts.defs, &loops, index) else { continue };
        let Some(mut induction) = Induction::new(func, &facts.defs, &loops, index) else {
            continue;
        };
        let (mut tests, mut setup, mut reliefs) = (Tests::default(), Vec::new(), Vec::new());
        for &block in &this.blocks {
            for inst in func.blocks[block].insts.clone() {
                note_product(func, &mut induction, &mut setup, &inst);
                reliefs.push(tests.relieve(func, &facts, &mut induction, &inst));
            }
        }
        let idle_clamps = core::mem::take(&mut tests.idle_clamps);
        if let Some(holds) = tests.emit(func, &mut setup, &this.trips) {
            env.remark(
                this.header,
                format_args!("its alignment and bounds are tested once, before it"),
            );
            let fast = split(func, &this, setup, holds, &reliefs, &idle_clamps);
            if !idle_clamps.is_empty() && env.target.flags().enable_heap_access_spectre_mitigation()
            {
                // The branch that chose this copy may have been a guess.
                func.blocks[fast].insts.insert(0, Inst::new(Op::Isync, &[], &[]));
            }
        }
    }
    func.sort_blocks();
    true
}

/// What the tests do for an instruction of the fast loop.
#[derive(Clone, Copy, Default)]
struct Relief {
    alignment: Option<u8>,
    cannot_trap: bool,
}

struct Facts {
    defs: Defs,
    heaps: Heaps,
    known: KnownBits,
}

/// Counters that differ by a constant from `least` to `most`, and must not exceed `bound`.
struct Range {
    counter: Affine,
    least: i32,
    most: i32,
    bound: Linear,
}

#[derive(Default)]
struct Tests {
    /// Values, each with the bits that must be clear in it.
    aligned: Vec<(Linear, i32)>,
    ranges: Vec<Range>,
    /// The results of the clamps that will change nothing.
    idle_clamps: FxHashSet<Reg>,
}

impl Tests {
    /// Adds the tests that would spare `inst` its own, if there are any.
    fn relieve(
        &mut self,
        func: &Function,
        facts: &Facts,
        induction: &mut Induction,
        inst: &Inst,
    ) -> Relief {
        let bounded = match inst.guard.filter(|_| is_check(inst)) {
            Some(guard) => upper_bound(func, &facts.defs, induction, guard.inverse())
                .and_then(|(counter, bound)| self.bound(counter, bound)),
            None => self.bound_in_heap(func, facts, induction, inst),
        };
        let alignment = likely_alignment(inst).filter(|&alignment| {
            let address = induction.of_alignment(inst, &facts.known, alignment);
            address.and_then(|at| self.align(at, &facts.known, i32::from(alignment) - 1)).is_some()
        });
        Relief { alignment, cannot_trap: bounded.is_some() }
    }

    fn bound_in_heap(
        &mut self,
        func: &Function,
        facts: &Facts,
        induction: &mut Induction,
        inst: &Inst,
    ) -> Option<()> {
        let access = facts.heaps.access(func, &facts.defs, inst)?;
        let size = induction.of(access.size).filter(|size| size.step == Linear::number(0))?.start;
        let (counter, spread) = induction.of_index(access.index, &facts.known)?;
        for more in [*spread.start(), spread.end().checked_add(access.reach)?] {
            let start = counter.start.clone().plus(&Linear::number(more), 1);
            self.bound(Affine { start, step: counter.step.clone() }, size.clone())?;
        }
        self.idle_clamps.insert(access.clamped);
        induction.equate(access.clamped, access.index);
        Some(())
    }

    fn align(&mut self, address: Affine, known: &KnownBits, mask: i32) -> Option<()> {
        let low_bits = [address.start, address.step].map(|mut value| {
            value.terms.retain(|term| known.trailing_zeros(term) < mask.count_ones());
            Linear { constant: value.constant & mask, ..value }
        });
        if low_bits.iter().any(|value| value.as_number().is_some_and(|number| number != 0)) {
            return None;
        }
        for test in
            low_bits.into_iter().filter(|value| !value.terms.is_empty()).map(|value| (value, mask))
        {
            if !self.aligned.contains(&test) {
                self.aligned.push(test);
            }
        }
        Some(())
    }

    fn bound(&mut self, mut counter: Affine, bound: Linear) -> Option<()> {
        if counter.step.as_number().is_some_and(|step| !(-MAX_STEP..=MAX_STEP).contains(&step)) {
            return None;
        }
        let offset = core::mem::take(&mut counter.start.constant);
        let is_near = |range: &Range| {
            offset.abs_diff(range.least).max(offset.abs_diff(range.most)) < MAX_SPREAD
        };
        match self
            .ranges
            .iter()
            .position(|range| range.counter == counter && range.bound == bound && is_near(range))
        {
            Some(index) => {
                let range = &mut self.ranges[index];
                (range.least, range.most) = (range.least.min(offset), range.most.max(offset));
            }
            None if self.ranges.len() < MAX_RANGES => {
                self.ranges.push(Range { counter, least: offset, most: offset, bound })
            }
            None => return None,
        }
        Some(())
    }

    /// A predicate that holds if every test passes; `None` if there is none to make.
    fn emit(self, func: &mut Function, out: &mut Vec<Inst>, trips: &Linear) -> Option<Reg> {
        let mut holds = Vec::new();
        for mask in [1, 3, 7] {
            let values: Vec<Reg> = self
                .aligned
                .iter()
                .filter(|test| test.1 == mask)
                .map(|test| test.0.build(func, out))
                .collect();
            let all = values.into_iter().reduce(|a, b| func.emit(out, Op::Or, &[a, b], &[]));
            holds.extend(all.map(|all| func.emit(out, Op::BitsclrImm, &[all], &[mask])));
        }
        let steps = trips.clone().plus(&Linear::number(1), -1);
        if !self.ranges.is_empty()
            && steps.as_number().is_none_or(|steps| steps as u32 > MAX_TRIPS as u32)
        {
            let steps = steps.build(func, out);
            holds.push(func.emit(out, Op::CmpLeuImm, &[steps], &[MAX_TRIPS]));
        }
        for Range { counter: Affine { start, step }, least, most, bound } in self.ranges {
            let (down, up) = match step.as_number() {
                Some(step) => (steps.times(step.min(0)), steps.times(step.max(0))),
                None => {
                    let factors = [&step, &steps].map(|factor| factor.build(func, out));
                    holds.push(func.emit(out, Op::CmpLeuImm, &factors[..1], &[MAX_STEP]));
                    (Linear::number(0), Linear::reg(func.emit(out, Op::Mpyi, &factors, &[])))
                }
            };
            let ends = [(least, down), (most, up)].map(|(constant, moved)| {
                Linear { constant, ..start.clone() }.plus(&moved, 1).build(func, out)
            });
            let bound = bound.build(func, out);
            // The low end is above the high one if the counter wraps between them.
            holds.push(func.emit(out, Op::CmpLeu, &ends, &[]));
            holds.push(func.emit(out, Op::CmpLeu, &[ends[1], bound], &[]));
        }
        all_of(func, out, holds)
    }
}

/// `reliefs` has an entry for each instruction of the loop. Returns the fast copy's preheader.
fn split(
    func: &mut Function,
    this: &CountedLoop,
    mut tests: Vec<Inst>,
    holds: Reg,
    reliefs: &[Relief],
    idle_clamps: &FxHashSet<Reg>,
) -> Block {
    let trips = this.trips.build(func, &mut tests);
    let (fast, cloned) = this.copy(func, this.firsts.clone(), &this.trips);
    let mut reliefs = reliefs.iter();
    for &block in &this.blocks {
        let mut insts = core::mem::take(&mut func.blocks[cloned.block(block)].insts);
        let mut originals = func.blocks[block].insts.iter().zip(&mut reliefs);
        insts.retain_mut(|inst| {
            let (original, relief) = originals.next().expect("the copy is exact");
            if inst.op == Op::Clamp && idle_clamps.contains(&original.def()) {
                *inst = Inst::copy(inst.def(), inst.uses()[0]).at(inst.loc);
            }
            if let Some(alignment) = relief.alignment {
                // It is aligned only behind the test.
                (inst.access.known_alignment, inst.access.can_move) = (alignment, false);
                inst.access.unaligned = alignment < inst.row().bytes;
            }
            inst.access.trap.take_if(|_| relief.cannot_trap);
            !(relief.cannot_trap && inst.is_trap())
        });
        func.blocks[cloned.block(block)].insts = insts;
        func.blocks[block].cold = true;
    }
    let slow = this.choose(func, tests, Some(holds), fast, trips);
    func.blocks[slow].cold = true;
    fast
}
