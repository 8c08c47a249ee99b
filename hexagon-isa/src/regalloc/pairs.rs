//! Picks a physical pair for each virtual pair, greedily, in the order of their definitions.
//!
//! A pair goes where the rest of its web is, or where a call wants it, if that place is free. A pair
//! that finds no free place gets none, and is given one at each instruction that names it.

use super::webs::Webs;
use crate::analysis::{Cfg, Liveness};
use crate::inst::{Op, Reg, RegSet};
use crate::mir::{Function, Inst};
use alloc::vec;
use alloc::vec::Vec;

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
    CHOICES.into_iter().map(Reg::pair).find(|&pair| holds(free, pair))
}

pub(super) fn holds(free: RegSet, pair: Reg) -> bool {
    (RegSet::single(pair) - free).is_empty()
}

struct Placer<'a> {
    func: &'a Function,
    webs: &'a mut Webs,
    allocatable: RegSet,
    places: Places,
    /// For the root of a web: where it has been put, or else where a call wants it.
    wishes: Vec<Reg>,
    /// For each unit, the index of its last use in the block being walked.
    last_use: Vec<u32>,
    /// The halves of the placed pairs that are live.
    busy: RegSet,
    /// The places given up by the last few instructions. Taking one again would tie the new pair's
    /// definition behind the old one's last use.
    recent: [RegSet; 3],
}

const LIVE_OUT: u32 = u32::MAX;

pub(super) fn place(
    func: &Function,
    cfg: &Cfg,
    liveness: &Liveness,
    webs: &mut Webs,
    allocatable: RegSet,
) -> Places {
    let mut placer = Placer {
        func,
        webs,
        allocatable,
        places: Places { places: vec![Reg::NONE; func.units()] },
        wishes: vec![Reg::NONE; func.units()],
        last_use: vec![0; func.units()],
        busy: RegSet::EMPTY,
        recent: [RegSet::EMPTY; 3],
    };
    for call in func.insts().filter_map(|inst| func.call_of(inst)) {
        for fixed in call.args.iter().chain(&call.results) {
            if placer.is_low_half(fixed.value) && fixed.place.number() % 2 == 0 {
                placer.wishes[placer.webs.root(fixed.value.unit())] =
                    Reg::pair(fixed.place.number());
            }
        }
    }
    for &block in &func.order {
        let data = &func.blocks[block];
        let live_before = cfg.preds(block).first().map_or(&[][..], |pred| liveness.out(pred.block));
        for &reg in live_before.iter().chain(&data.params) {
            placer.last_use[reg.units()].fill(0);
        }
        for (index, inst) in (1..).zip(&data.insts) {
            func.each_use(inst, |reg| placer.last_use[reg.units()].fill(index));
        }
        liveness.out(block).iter().for_each(|reg| placer.last_use[reg.unit()] = LIVE_OUT);

        let live_in = live_before.iter().filter(|reg| placer.last_use[reg.unit()] > 0);
        placer.busy = live_in.filter_map(|&half| placer.place_of_half(half)).collect();
        data.params.iter().for_each(|&param| placer.define(param, 0, None));
        for (index, inst) in (1..).zip(&data.insts) {
            placer.step(inst, index);
        }
    }
    placer.places
}

impl Placer<'_> {
    fn is_low_half(&self, word: Reg) -> bool {
        word.is_virtual() && self.func.owner(word.unit()) == Reg::pair(word.unit() as u32)
    }

    fn place_of_half(&self, half: Reg) -> Option<Reg> {
        let pair = half
            .is_virtual()
            .then(|| self.func.owner(half.unit()))
            .filter(|owner| owner.is_pair())?;
        Some(Reg::word(self.places.of(pair)?.number() + (half.unit() - pair.unit()) as u32))
    }

    fn step(&mut self, inst: &Inst, index: u32) {
        let mut freed = RegSet::EMPTY;
        self.func.each_use(inst, |reg| {
            let dying = reg.parts().filter(|half| self.last_use[half.unit()] == index);
            freed |= dying.filter_map(|half| self.place_of_half(half)).collect();
        });
        if !inst.row().early_defs {
            self.busy = self.busy - freed;
        }
        // A combine that keeps a half where it is needs no more than one transfer.
        let kept = |(word, parity): (&Reg, u32)| {
            self.place_of_half(*word).filter(|at| at.number() % 2 == parity)
        };
        let near = match inst.op {
            Op::Combine => inst.uses().iter().zip([1, 0]).find_map(kept),
            Op::CombineImmReg => kept((&inst.uses()[0], 0)),
            Op::CombineRegImm => kept((&inst.uses()[0], 1)),
            _ => None,
        };
        let func = self.func;
        func.each_def(inst, |reg| {
            self.define(reg, index, near.map(|at| Reg::pair(at.number() & !1)))
        });
        if inst.row().early_defs {
            self.busy = self.busy - freed;
        }
        if !freed.is_empty() {
            self.recent = [freed, self.recent[0], self.recent[1]];
        }
    }

    fn define(&mut self, reg: Reg, index: u32, near: Option<Reg>) {
        if !self.is_low_half(reg.low()) {
            return;
        }
        let pair = Reg::pair(reg.unit() as u32);
        let root = self.webs.root(pair.unit());
        let free = self.allocatable - self.busy - self.webs.clobbered(pair);
        let wishes = [Some(self.wishes[root]).filter(|wish| wish.is_some()), near];
        let rested =
            self.recent.iter().fold(free - crate::abi::CALLEE_SAVED, |free, &set| free - set);
        let place = wishes.into_iter().flatten().find(|&wish| holds(free, wish));
        let Some(place) = place.or_else(|| first_free(rested)).or_else(|| first_free(free)) else {
            return;
        };
        self.places.places[pair.unit()] = place;
        self.wishes[root] = place;
        for (half, at) in pair.parts().zip(place.parts()) {
            if self.last_use[half.unit()] > index {
                self.busy.insert(at);
            }
        }
    }
}
