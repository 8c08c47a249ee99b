//! Tests once, before a loop, what it would test in every iteration.
//!
//! An access that may be misaligned is aligned throughout if its first address and its step are. A
//! trap on a counter passing a bound never fires if the counter's first and last values are within
//! it. If all that holds, a copy of the loop runs with neither; if not, the loop itself does, so any
//! trap comes exactly when it should. For hardware loops of one block.

use super::induction::{Affine, Induction};
use super::single_block::{SingleBlock, close};
use super::trip_count::upper_bound;
use super::{all_of, canonical_loops, remark};
use crate::analysis::{Cfg, Defs, Linear};
use crate::inst::{Op, Reg};
use crate::mir::{Function, Inst};
use crate::pipeline::Env;
use alloc::vec::Vec;

const MAX_BODY: usize = 256;
const MAX_RANGES: usize = 6;
/// With these limits a counter cannot go all the way round.
const MAX_STEP: i32 = 1 << 12;
const MAX_TRIPS: i32 = 1 << 19;

fn is_check(inst: &Inst) -> bool {
    inst.guard.is_some() && inst.is_trap()
}

/// Code that cannot trap leaves out the `aligned` flag when it means to; WebAssembly never has it.
fn is_likely_aligned(inst: &Inst) -> bool {
    inst.access.unaligned && inst.access.trap.is_some()
}

pub(crate) fn run(func: &mut Function, env: &mut Env) {
    let has_tests = |inst: &Inst| is_check(inst) || is_likely_aligned(inst);
    if !env.may_grow() || !func.insts().any(has_tests) {
        return;
    }
    let (_, loops) = canonical_loops(func);
    let defs = Defs::new(func);
    let chosen = (0..loops.all.len()).filter(|&index| {
        let data = &func.blocks[loops.all[index].header];
        loops.all[index].height == 0
            && !data.cold
            && data.insts.len() <= MAX_BODY
            && data.insts.iter().any(has_tests)
            && SingleBlock::new(func, &defs, &loops, index).is_ok()
    });
    let chosen: Vec<usize> = chosen.collect();
    close(func, &defs, chosen.iter().map(|&index| loops.all[index].header));
    let defs = Defs::new(func);
    for index in chosen {
        let Ok(this) = SingleBlock::new(func, &defs, &loops, index) else { continue };
        let Some(mut induction) = Induction::new(func, &defs, &loops, index) else { continue };
        let mut tests = Tests::default();
        let insts = func.blocks[this.body].insts.clone();
        let fast: Vec<Inst> = insts
            .iter()
            .filter_map(|inst| tests.relieve(func, &defs, &mut induction, inst))
            .collect();
        if let Some(holds) = tests.emit(func, &mut induction.setup, &this.trips) {
            remark(
                env,
                this.body,
                format_args!("its alignment and bounds are tested once, before it"),
            );
            split(func, &this, induction.setup, holds, &fast);
        }
    }
    Cfg::new(func);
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
}

impl Tests {
    /// `inst` as the fast loop has it, if it has it at all.
    fn relieve(
        &mut self,
        func: &mut Function,
        defs: &Defs,
        induction: &mut Induction,
        inst: &Inst,
    ) -> Option<Inst> {
        induction.note_product(func, inst);
        let mut relieved = *inst;
        if is_likely_aligned(inst)
            && let Some(address) = induction.of_address(func, inst)
        {
            relieved.access.unaligned =
                self.align(address, i32::from(inst.row().bytes) - 1).is_none();
        }
        let bounded = inst
            .guard
            .filter(|_| is_check(inst))
            .and_then(|guard| upper_bound(func, defs, induction, guard.inverse()));
        bounded
            .and_then(|(counter, bound)| self.bound(counter, bound))
            .is_none()
            .then_some(relieved)
    }

    fn align(&mut self, address: Affine, mask: i32) -> Option<()> {
        let low_bits = [address.start, address.step].map(|mut value| {
            value.terms.retain(|term| term.1 & mask != 0);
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
            offset.abs_diff(range.least).max(offset.abs_diff(range.most)) < MAX_TRIPS as u32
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

fn split(
    func: &mut Function,
    this: &SingleBlock,
    mut tests: Vec<Inst>,
    holds: Reg,
    insts: &[Inst],
) {
    let trips = this.trips.build(func, &mut tests);
    let (fast, _) = this.copy(func, insts, this.firsts.clone(), &this.trips);
    let slow = this.choose(func, tests, Some(holds), fast, trips);
    [slow, this.body].into_iter().for_each(|block| func.blocks[block].cold = true);
}
