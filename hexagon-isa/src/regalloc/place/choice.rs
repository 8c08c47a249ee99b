//! Chooses among the registers that are free for a group of values.

use super::survey::{Mask, Survey};
use super::{Group, Places};
use crate::mir::Function;
use crate::target::abi::{ALLOCATABLE_HVX, CALLEE_SAVED};
use crate::target::{Bank, Reg, RegSet};
use alloc::vec;
use alloc::vec::Vec;
use smallvec::SmallVec;

/// For how many points a register should have been free, at best and at least. Taking it sooner would tie the new value's
/// definition behind the old one's last use.
const RESTS: [usize; 2] = [16, 6];
/// How many registers one variable may be spread over, before each value left looks by itself.
const MAX_PLACES: usize = 4;
/// About the points of one packet, and the weight of a temporary in a loop.
const PACKET: usize = 6;
const OFTEN: f32 = 4.0;
const ARGUMENTS: Mask = 0x3f;
const EVEN: Mask = 0x5555_5555;

pub(super) struct Placer<'a> {
    func: &'a Function,
    survey: &'a Survey,
    places: &'a mut Places,
    allocatable: Mask,
    callee_saved: Mask,

    /// The registers that have been given out, with the other halves of their pairs.
    in_use: Mask,
    /// For each point: the registers that hold something, those that start to, and those that an argument
    /// or result would like.
    taken: Vec<Mask>,
    written: Vec<Mask>,
    wanted: Vec<Mask>,
}

/// The other half of each register's pair.
fn partners(set: Mask) -> Mask {
    (set & EVEN) << 1 | (set >> 1) & EVEN
}

fn numbers(mut set: Mask) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let number = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        number
    })
}

/// Those of `set` with the highest score.
fn best(set: Mask, scores: &[f32; 32]) -> Mask {
    let top = numbers(set).map(|number| scores[number]).fold(0.0, f32::max);
    numbers(set).filter(|&number| scores[number] >= top).map(|number| 1 << number).sum()
}

impl<'a> Placer<'a> {
    pub fn new(
        func: &'a Function,
        survey: &'a Survey,
        bank: Bank,
        places: &'a mut Places,
    ) -> Placer<'a> {
        let mut wanted = vec![0; survey.reserved.len()];
        for unit in (0..func.units()).filter(|&unit| !survey.units[unit].is_lasting) {
            for wish in survey.wishes(unit).iter().filter(|wish| !wish.other.is_virtual()) {
                let bit = 1 << wish.other.number();
                survey
                    .spans(unit)
                    .for_each(|span| wanted[span].iter_mut().for_each(|set| *set |= bit));
            }
        }
        Placer {
            func,
            survey,
            places,
            allocatable: (func.frame.allocatable | RegSet::PREDICATES | ALLOCATABLE_HVX)
                .numbers_in(bank),
            callee_saved: CALLEE_SAVED.numbers_in(bank),

            in_use: 0,
            taken: survey.reserved.clone(),
            written: vec![0; wanted.len()],
            wanted,
        }
    }

    pub fn place(&mut self, group: &Group) {
        let mut left: SmallVec<[(Reg, Mask); 4]> =
            group.values.iter().map(|&reg| (reg, self.free_for(reg))).collect();
        for _ in 0..MAX_PLACES {
            let mut free = left.iter().fold(!0, |free, value| free & value.1);
            if free == 0 {
                free = self.free_for_most(&left);
            }
            if free == 0 {
                return;
            }
            let values: SmallVec<[Reg; 4]> =
                left.iter().filter(|value| value.1 & free != 0).map(|value| value.0).collect();
            let Some(number) = self.choose(&values, free, group.is_lasting) else { return };
            // They may meet each other where a tied input is copied.
            let is_alone = group.values.len() == 1;
            left.retain(|&mut (reg, free)| {
                let fits =
                    free >> number & 1 == 1 && (is_alone || self.free_for(reg) >> number & 1 == 1);
                fits.then(|| self.take(reg, number)).is_none()
            });
            left.iter_mut().for_each(|value| value.1 &= !(1 << number));
            if left.is_empty() {
                return;
            }
        }
        for (reg, _) in left {
            self.choose(&[reg], self.free_for(reg), group.is_lasting)
                .into_iter()
                .for_each(|number| self.take(reg, number));
        }
    }

    /// The registers that `table` has at any point where `reg` is live, or within `margin` of one. A pair
    /// goes by its low half.
    fn met(&self, table: &[Mask], reg: Reg, margin: usize) -> Mask {
        let mut met = 0;
        for (half, unit) in reg.units().enumerate() {
            for span in self.survey.spans(unit) {
                let near = span.start.saturating_sub(margin)..(span.end + margin).min(table.len());
                met |= table[near].iter().fold(0, |all, set| all | set) >> half;
            }
        }
        met
    }

    fn free_for(&self, reg: Reg) -> Mask {
        let allowed = reg.units().enumerate().fold(!0, |allowed, (half, unit)| {
            allowed & (self.allocatable & !self.survey.units[unit].forbidden) >> half
        });
        allowed & !self.met(&self.taken, reg, 0) & if reg.is_pair() { EVEN } else { !0 }
    }

    /// The registers that would serve the most uses of `values`, each of which comes with those free for it.
    fn free_for_most(&self, values: &[(Reg, Mask)]) -> Mask {
        let (mut scores, mut any) = ([0.0; 32], 0);
        for &(reg, free) in values {
            let weight = self.survey.units[reg.unit()].weight;
            numbers(free).for_each(|number| scores[number] += weight);
            any |= free;
        }
        best(any, &scores)
    }

    /// Those of `free` that save the most transfers.
    fn most_wished(&self, values: &[Reg], free: Mask) -> Mask {
        let mut scores: Option<[f32; 32]> = None;
        for (half, unit) in values.iter().flat_map(|reg| reg.units().enumerate()) {
            for wish in self.survey.wishes(unit) {
                let other = wish.other;
                let place = if other.is_virtual() { self.places.of(other) } else { Some(other) };
                let (set, share) = match place {
                    Some(place) => (1 << place.number(), 1.0),
                    // The pair may yet be placed round it.
                    None if self.func.owner(other.unit()).is_pair() && !values[0].is_pair() => {
                        let parity = EVEN << (other.unit() - self.func.owner(other.unit()).unit());
                        (parity & !self.callee_saved, 0.1)
                    }
                    None => continue,
                };
                let scores = scores.get_or_insert([0.0; 32]);
                numbers(set >> half & free)
                    .for_each(|number| scores[number] += share * wish.frequency);
            }
        }
        scores.map_or(free, |scores| best(free, &scores))
    }

    fn choose(&self, values: &[Reg], free: Mask, is_lasting: bool) -> Option<usize> {
        let mut choice = self.most_wished(values, free);
        let met = |table: &[Mask], margin: usize| {
            values.iter().fold(0, |met, &reg| met | self.met(table, reg, margin))
        };
        let mut prefer = |better: &dyn Fn() -> Mask| {
            if !choice.is_power_of_two() {
                choice = Some(choice & better()).filter(|&set| set != 0).unwrap_or(choice);
            }
        };
        prefer(&|| self.in_use | !self.callee_saved);
        // Values that are made in one packet cannot share a register, however short their lives.
        if !is_lasting && self.survey.units[values[0].unit()].weight > OFTEN {
            prefer(&|| !met(&self.written, PACKET));
        }
        prefer(&|| !self.callee_saved);
        prefer(&|| !met(&self.wanted, 0));
        if is_lasting {
            prefer(&|| !ARGUMENTS);
        } else {
            prefer(&|| !met(&self.written, PACKET));
            RESTS.into_iter().for_each(|rest| prefer(&|| !met(&self.taken, rest)));
        }
        numbers(choice).next()
    }

    fn take(&mut self, reg: Reg, number: usize) {
        self.places.set(reg, Reg::physical(reg.class(), number as u32));
        for (half, unit) in reg.units().enumerate() {
            let bit = 1 << (number + half);
            self.in_use |= bit | partners(bit);
            for span in self.survey.spans(unit) {
                self.written[span.start] |= bit;
                self.taken[span].iter_mut().for_each(|set| *set |= bit);
            }
        }
    }
}
