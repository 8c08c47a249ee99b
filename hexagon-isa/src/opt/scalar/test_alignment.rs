//! Puts accesses that are probably aligned behind a test, with a slow copy out of line.
//!
//! ```text
//! x = memw(p); y = memw(p+#4); ...    =>    if (p & 3) goto slow; x = memw(p); y = memw(p+#4); ...
//! ```
//!
//! Accesses that share a base share a test. The stretch from the first such access to the last is
//! copied once into cold blocks, where `align` takes them apart; each test that fails enters that
//! copy at its own place, so the fast path has no join but its end. Stretches have a bounded length.
//!
//! An access that can trap is likely to be aligned: WebAssembly never says so. One that cannot is
//! likely to be misaligned on purpose, unless it is of a pair, which C often has on a word boundary,
//! or stores a word, as the copy of a small struct does; and not even then if its address counts in bytes.

use super::align::is_rare;
use crate::analysis::{Atom, Frequencies, KnownBits, Linear, Loops, Ragged, Uses};
use crate::edit::Renaming;
use crate::mir::{Block, BlockData, Edge, Function, Inst, Regs};
use crate::target::{Kind, Op, Reg};
use alloc::vec::Vec;
use cranelift_codegen::FxHashMap;

const MAX_STRETCH: usize = 64;
/// How many instructions back an address is followed.
const MAX_STEPS: usize = 6;

/// The alignment to test for. A pair that is only word-aligned takes two accesses, and so cannot
/// be stored that way if a trap must leave memory untouched.
fn wanted(inst: &Inst, ragged: &Ragged) -> Option<i32> {
    let alignment = match (inst.row().bytes, inst.access.trap) {
        _ if !inst.access.unaligned => None,
        (bytes, _) if inst.access.heap_alignment.is_some() => {
            inst.access.likely_alignment(bytes).map(i32::from)
        }
        (_, None) if ragged.contains(inst.uses()[0]) => None,
        (8, Some(_)) if inst.kind() == Kind::Store => Some(8),
        (8, _) => Some(4),
        (4, _) if inst.kind() == Kind::Store => Some(4),
        (bytes, trap) => trap.map(|_| bytes.into()),
    };
    alignment.filter(|&alignment| alignment > inst.access.known_alignment.max(1).into())
}

pub(crate) fn run(func: &mut Function) {
    let (cfg, loops) = Loops::find(func);
    let frequencies = Frequencies::new(func, &cfg, &loops);
    let survey = Survey::new(func, KnownBits::new(func, &cfg));

    let is_wanted = |inst: &Inst| wanted(inst, &survey.ragged).is_some();
    for position in 0..func.order.len() {
        let mut block = func.order[position];
        if is_rare(func, &frequencies, block) || !func.blocks[block].insts.iter().any(is_wanted) {
            continue;
        }
        let mut original = core::mem::take(&mut func.blocks[block]);
        // A promise holds only within a block.
        original.insts.iter_mut().for_each(|inst| inst.access.group = None);
        func.blocks[block].params = original.params.clone();
        let mut rest = &original.insts[..];
        while let Some(start) = rest.iter().position(is_wanted) {
            let copyable = rest[start..]
                .iter()
                .take(MAX_STRETCH)
                .take_while(|inst| !matches!(inst.kind(), Kind::Call | Kind::Loop | Kind::System));
            let length = copyable
                .enumerate()
                .filter(|(_, inst)| is_wanted(inst))
                .last()
                .map_or(1, |(last, _)| last + 1);
            func.blocks[block].insts.extend(&rest[..start]);
            block = split(func, &survey, block, &rest[start..start + length]);
            rest = &rest[start + length..];
        }
        let data = &mut func.blocks[block];
        *data = BlockData {
            params: core::mem::take(&mut data.params),
            insts: data.insts.iter().chain(rest).copied().collect(),
            ..original
        };
    }
    func.sort_blocks();
}

/// A sum that must be a multiple of `alignment` for an access to be aligned.
struct Need {
    sum: Linear,
    alignment: i32,
}

struct Survey {
    ragged: Ragged,
    known: KnownBits,
    uses: Uses,
    /// The sums and clamps that registers are made by.
    makers: FxHashMap<Reg, Inst>,
}

impl Survey {
    fn new(func: &Function, known: KnownBits) -> Survey {
        let is_sum = |inst: &&Inst| {
            matches!(inst.op, Op::Add | Op::AddImm | Op::Sub | Op::Clamp)
                && inst.is_plain()
                && inst.is_movable()
        };
        let makers = func.insts().filter(is_sum).map(|inst| (inst.def(), *inst)).collect();
        let mut survey =
            Survey { ragged: Ragged::find(func, &known), known, uses: Uses::new(func), makers };
        // A test may read a value of an earlier stretch.
        for need in func.insts().filter_map(|inst| survey.need(inst)).collect::<Vec<_>>() {
            need.sum.regs().for_each(|reg| survey.uses.add(reg, 1));
        }
        survey
    }

    /// `sum`, without what is a multiple of `alignment`.
    fn doubtful(&self, mut sum: Linear, alignment: i32) -> Linear {
        sum.terms.retain(|term| self.known.trailing_zeros(term) < alignment.ilog2());
        Linear { constant: sum.constant & (alignment - 1), ..sum }
    }

    /// Follows the address back for as long as one register decides its alignment.
    fn need(&self, inst: &Inst) -> Option<Need> {
        let alignment = wanted(inst, &self.ragged)?;
        let mut sum = Linear::of_address(inst)?;
        sum.constant &= alignment - 1;
        for _ in 0..MAX_STEPS {
            let &[(Atom::Reg(reg), 1)] = &sum.terms[..] else { break };
            let Some(maker) = self.makers.get(&reg) else { break };
            let made = match maker.op {
                // The bound is aligned, and so does no harm in the index's place.
                Op::Clamp => (sum.constant == 0).then(|| Linear::reg(maker.uses()[0])),
                _ => Linear::of_result(maker, |operand| Some(Linear::reg(operand))),
            };
            let made = made
                .map(|made| self.doubtful(made.plus(&Linear::number(sum.constant), 1), alignment));
            let Some(made) = made.filter(|made| made.terms.len() == 1) else { break };
            sum = made;
        }
        Some(Need { sum, alignment })
    }

    /// Appends a test for the first of `insts`, and for all that it can take in too. Crosses those off `needs`.
    fn test(
        &self,
        func: &mut Function,
        block: Block,
        names: &Renaming,
        insts: &[Inst],
        needs: &mut [Option<Need>],
    ) -> Reg {
        let alignment = needs[0].as_ref().map_or(1, |need| need.alignment);
        let is_ready = |reg: Reg| !insts.iter().any(|inst| inst.changes(reg));
        let (mut sums, mut out): (Vec<Linear>, _) = (Vec::new(), Vec::new());
        for need in needs {
            need.take_if(|need| {
                let is_implied = |sum: &Linear| {
                    self.doubtful(sum.clone().plus(&need.sum, -1), need.alignment)
                        == Linear::number(0)
                };
                if need.alignment <= alignment && sums.iter().any(is_implied) {
                    return true;
                }
                let joins = need.alignment == alignment && need.sum.regs().all(is_ready);
                sums.extend(joins.then(|| need.sum.clone()));
                joins
            });
        }
        let renamed =
            sums.iter().filter_map(|sum| sum.substitute(|reg| Some(Linear::reg(names.get(reg)))));
        let values: Vec<Reg> = renamed.map(|sum| sum.build(func, &mut out)).collect();
        let all = values.into_iter().reduce(|a, b| func.emit(&mut out, Op::Or, &[a, b], &[]));
        func.blocks[block].insts.append(&mut out);
        func.append(block, Op::BitsclrImm, all.as_slice(), &[alignment - 1])
    }
}

/// Appends `stretch` to `fast`, and returns the block in which its two copies join. That block's
/// parameters take the names of the results that are used later.
fn split(func: &mut Function, survey: &Survey, mut fast: Block, stretch: &[Inst]) -> Block {
    let [mut fast_names, mut slow_names] = [(); 2].map(|()| Renaming::default());
    let mut slow: Option<Block> = None;
    let mut needs: Vec<Option<Need>> = stretch.iter().map(|inst| survey.need(inst)).collect();
    for (index, inst) in stretch.iter().enumerate() {
        let mut quick = *inst;
        if let Some(alignment) = wanted(inst, &survey.ragged) {
            if needs[index].is_some() {
                let is_aligned =
                    survey.test(func, fast, &fast_names, &stretch[index..], &mut needs[index..]);
                let (onward, entry) = (func.new_block(false), func.new_block(true));
                let live = live_after(func, &survey.uses, &stretch[..index]);
                let edge = |names: &Renaming| Edge {
                    target: entry,
                    args: live.iter().map(|&reg| names.get(reg)).collect(),
                };
                func.blocks[fast].branch(is_aligned, Edge::to(onward), edge(&fast_names));
                if let Some(slow) = slow {
                    func.blocks[slow].jump(edge(&slow_names));
                }
                func.blocks[entry].params =
                    live.iter().map(|&reg| slow_names.fresh(func, reg)).collect();
                (fast, slow) = (onward, Some(entry));
            }
            // It is aligned only behind the test.
            (quick.access.known_alignment, quick.access.can_move) = (alignment as u8, false);
        }
        for (block, names, inst) in
            [(Some(fast), &mut fast_names, &quick), (slow, &mut slow_names, inst)]
        {
            let copy = names.copy(func, inst);
            block.into_iter().for_each(|block| func.blocks[block].insts.push(copy));
        }
    }
    let (join, live) = (func.new_block(false), live_after(func, &survey.uses, stretch));
    for (block, names) in
        [(fast, fast_names)].into_iter().chain(slow.map(|slow| (slow, slow_names)))
    {
        func.blocks[block]
            .jump(Edge { target: join, args: live.iter().map(|&reg| names.get(reg)).collect() });
    }
    func.blocks[join].params = live;
    join
}

/// The results of `insts` that have a use elsewhere.
fn live_after(func: &Function, uses: &Uses, insts: &[Inst]) -> Regs {
    let mut inside: FxHashMap<Reg, u32> = FxHashMap::default();
    insts.iter().for_each(|inst| {
        func.each_use(inst, |reg| {
            reg.parts().for_each(|part| *inside.entry(part).or_default() += 1)
        })
    });
    let is_live = |def: &Reg| {
        def.is_virtual()
            && def.parts().any(|part| uses.count(part) > inside.get(&part).copied().unwrap_or(0))
    };
    insts.iter().flat_map(Inst::defs).copied().filter(is_live).collect()
}
