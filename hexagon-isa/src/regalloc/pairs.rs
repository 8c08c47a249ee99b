//! Picks a physical pair for each virtual pair, greedily.
//!
//! A web gets one place for all its pairs if any is free for them all, so that its edges need no
//! moves. Those in the deepest loops choose first. A pair that finds no free place gets none, and is
//! given one at each instruction that names it.

use super::webs::Webs;
use crate::analysis::{Liveness, Loops};
use crate::mir::{Function, Inst};
use crate::target::abi::CALLEE_SAVED;
use crate::target::{Op, Reg, RegSet};
use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Reverse;
use cranelift_codegen::FxHashMap;
use smallvec::SmallVec;

/// For how many points a place should have been free. Taking it sooner would tie the new pair's
/// definition behind the old one's last use.
const REST: u32 = 12;
/// How many places one web may look for, before each pair left looks by itself.
const MAX_PLACES: usize = 4;

/// The low halves, in order of preference: argument registers are the last caller-saved choice.
const CHOICES: [u32; 14] = [6, 8, 10, 12, 14, 4, 2, 0, 16, 18, 20, 22, 24, 26];

#[derive(Default)]
pub(super) struct Places {
    /// By the pair's first unit.
    places: Vec<Reg>,
}

impl Places {
    pub fn of(&self, pair: Reg) -> Option<Reg> {
        self.places.get(pair.unit()).copied().filter(|place| place.is_some())
    }
}

/// The first physical pair that lies wholly in `free`.
pub(super) fn first_free(free: RegSet) -> Option<Reg> {
    CHOICES.into_iter().map(Reg::pair).find(|&pair| free.holds(pair))
}

/// A stretch of points at which one half of a pair is live, both ends included. An instruction
/// reads at an even point, and writes at the next.
#[derive(Clone, Copy)]
struct Span {
    half: u32,
    first: u32,
    last: u32,
}

#[derive(Default)]
struct Pair {
    /// The latest first.
    spans: SmallVec<[Span; 2]>,
    /// The depth of the deepest loop that names it.
    depth: u32,
    /// For a combine, the halves of other pairs that it takes.
    sources: [Option<Reg>; 2],
}

struct Placer<'a> {
    func: &'a Function,
    pairs: FxHashMap<Reg, Pair>,
    places: Places,
    /// For each physical word, the last point of each span that it holds, by the first.
    taken: [BTreeMap<u32, u32>; 28],
}

pub(super) fn place(
    func: &Function,
    loops: &Loops,
    liveness: &Liveness,
    webs: &mut Webs,
    allocatable: RegSet,
) -> Places {
    let mut placer = Placer {
        func,
        pairs: survey(func, loops, liveness),
        places: Places { places: vec![Reg::NONE; func.units()] },
        taken: Default::default(),
    };
    // For the root of a web, where a call wants it.
    let mut wishes = FxHashMap::default();
    for call in func.insts().filter_map(|inst| func.call_of(inst)) {
        for fixed in call.args.iter().chain(&call.results) {
            if pair_of(func, fixed.value).is_some_and(|pair| pair.low() == fixed.value)
                && fixed.place.number() % 2 == 0
            {
                wishes.insert(webs.root(fixed.value.unit()), Reg::pair(fixed.place.number()));
            }
        }
    }
    let members = placer.pairs.iter().map(|(&reg, pair)| {
        (webs.root(reg.unit()), pair.spans.last().map_or(0, |span| span.first), reg)
    });
    let mut members: Vec<(usize, u32, Reg)> = members.collect();
    members.sort_unstable();
    let mut groups: Vec<&[(usize, u32, Reg)]> = members.chunk_by(|a, b| a.0 == b.0).collect();
    groups.sort_by_cached_key(|group| {
        let depth = group.iter().map(|member| placer.pairs[&member.2].depth).max();
        (Reverse(depth), group.len() == 1, group[0].1)
    });
    for group in groups {
        let mut regs: SmallVec<[Reg; 4]> = group.iter().map(|member| member.2).collect();
        regs.sort_by_key(|reg| Reverse(placer.pairs[reg].depth));
        let allowed = allocatable - webs.clobbered(regs[0]);
        placer.place_web(regs, allowed, wishes.get(&group[0].0).copied());
    }
    placer.places
}

/// The virtual pair that `reg` is or is half of.
fn pair_of(func: &Function, reg: Reg) -> Option<Reg> {
    reg.is_virtual().then(|| func.owner(reg.unit())).filter(|owner| owner.is_pair())
}

/// Walks the function backwards to find where each pair is live.
fn survey(func: &Function, loops: &Loops, liveness: &Liveness) -> FxHashMap<Reg, Pair> {
    let mut pairs: FxHashMap<Reg, Pair> = FxHashMap::default();
    let mut point = 2 * (func.insts().count() + 2 * func.order.len()) as u32;
    // The last point of each half that is live.
    let mut live: FxHashMap<Reg, u32> = FxHashMap::default();
    let halves = |reg: Reg| reg.parts().filter(move |_| pair_of(func, reg).is_some());
    let close = |pairs: &mut FxHashMap<Reg, Pair>, word: Reg, first: u32, last: u32| {
        let pair = func.owner(word.unit());
        let (half, spans) =
            ((word.unit() - pair.unit()) as u32, &mut pairs.entry(pair).or_default().spans);
        match spans
            .iter_mut()
            .rev()
            .take(2)
            .find(|span| span.half == half && span.first == last + 1)
        {
            Some(later) => later.first = first,
            None => spans.push(Span { half, first, last }),
        }
    };
    for &block in func.order.iter().rev() {
        let (data, depth) = (&func.blocks[block], loops.depth(block));
        live.extend(
            liveness.out(block).iter().flat_map(|&reg| halves(reg)).map(|half| (half, point - 1)),
        );
        point -= 2;
        for inst in data.insts.iter().rev() {
            point -= 2;
            let written = point + u32::from(!inst.row().early_defs);
            func.each_def(inst, |reg| {
                for half in halves(reg) {
                    close(&mut pairs, half, written, live.remove(&half).unwrap_or(point + 1));
                }
            });
            func.each_use(inst, |reg| {
                halves(reg).for_each(|half| _ = live.entry(half).or_insert(point))
            });
            for &reg in inst.regs.iter().filter(|reg| reg.is_pair() && reg.is_virtual()) {
                let pair = pairs.entry(reg).or_default();
                pair.depth = pair.depth.max(if data.cold { 0 } else { depth });
                if inst.defs() == [reg] {
                    pair.sources = sources(inst);
                }
            }
        }
        point -= 2;
        live.drain().for_each(|(half, last)| close(&mut pairs, half, point, last));
    }
    pairs
}

/// The words that a combine puts in its low half and its high half.
fn sources(inst: &Inst) -> [Option<Reg>; 2] {
    match (inst.op, inst.uses()) {
        (Op::Combine, &[high, low]) => [Some(low), Some(high)],
        (Op::CombineImmReg, &[low]) => [Some(low), None],
        (Op::CombineRegImm, &[high]) => [None, Some(high)],
        _ => [None; 2],
    }
}

impl Placer<'_> {
    /// Whether `place` is free for all of `regs`, and has been for `rest` points.
    fn is_free(&self, regs: &[Reg], place: Reg, rest: u32) -> bool {
        regs.iter().flat_map(|reg| &self.pairs[reg].spans).all(|span| {
            let before =
                self.taken[(place.number() + span.half) as usize].range(..=span.last).next_back();
            before.is_none_or(|(_, &last)| last + rest < span.first)
        })
    }

    fn choose(&self, regs: &[Reg], allowed: RegSet, wish: Option<Reg>) -> Option<Reg> {
        // A combine that keeps a half where it is needs no more than one transfer.
        let sources = regs.iter().flat_map(|reg| self.pairs[reg].sources.into_iter().zip([0, 1]));
        let near = sources.filter_map(|(word, half)| {
            let pair = pair_of(self.func, word?).filter(|pair| pair.parts().nth(half) == word)?;
            self.places.of(pair)
        });
        let all = CHOICES.into_iter().map(Reg::pair);
        let rested =
            all.clone().filter(|&place| !CALLEE_SAVED.touches(place)).map(|place| (place, REST));
        let mut choices = wish
            .into_iter()
            .chain(near.take(2))
            .map(|place| (place, 0))
            .chain(rested)
            .chain(all.map(|place| (place, 0)));
        let found =
            choices.find(|&(place, rest)| allowed.holds(place) && self.is_free(regs, place, rest));
        found.map(|choice| choice.0)
    }

    /// Those of `regs` that are live together, or find the place taken, try for another.
    fn place_web(&mut self, mut regs: SmallVec<[Reg; 4]>, allowed: RegSet, wish: Option<Reg>) {
        for _ in 0..MAX_PLACES {
            let together = self.choose(&regs, allowed, wish);
            let Some(place) = together.or_else(|| self.choose(&regs[..1], allowed, wish)) else {
                break;
            };
            regs.retain(|&mut reg| {
                let is_free = self.is_free(&[reg], place, 0);
                is_free.then(|| self.take(reg, place)).is_none()
            });
            if regs.is_empty() {
                return;
            }
        }
        for reg in regs {
            self.choose(&[reg], allowed, wish).into_iter().for_each(|place| self.take(reg, place));
        }
    }

    fn take(&mut self, reg: Reg, place: Reg) {
        self.places.places[reg.unit()] = place;
        for span in &self.pairs[&reg].spans {
            self.taken[(place.number() + span.half) as usize].insert(span.first, span.last);
        }
    }
}
