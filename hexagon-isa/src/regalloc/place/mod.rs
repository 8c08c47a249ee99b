//! Picks a register for each value, greedily.
//!
//! regalloc2 knows neither pairs nor frequencies, and once it has evicted a long-lived value it reloads
//! that at every use. So the variables that last choose here, the most used first, and then the rest in
//! the order of the code. A variable gets one register for all its values if any is free for them all.
//! If some value finds none, there is a second try in which all of a busy loop's values choose first.
//! Linear in the size of the live sets.

mod choice;
mod survey;

use crate::analysis::{Frequencies, Liveness, Variables};
use crate::mir::Function;
use crate::target::{Bank, LOW_WORDS, Reg};
use alloc::vec::Vec;
use choice::Placer;
use core::cmp::Reverse;
use survey::Survey;

/// regalloc2 takes quadratic time to merge the values of a variable that has a fixed register.
const MAX_VALUES: usize = 1024;

/// The physical register for each virtual unit that has one.
#[derive(Clone, Default)]
pub(super) struct Places(Vec<Reg>);

impl Places {
    pub fn of(&self, reg: Reg) -> Option<Reg> {
        let first = self.0.get(reg.unit()).filter(|place| place.is_some())?;
        Some(Reg::physical(reg.class(), first.number()))
    }

    pub fn set(&mut self, reg: Reg, place: Reg) {
        self.0.resize(self.0.len().max(reg.units().end), Reg::NONE);
        reg.units().zip(place.parts()).for_each(|(unit, part)| self.0[unit] = part);
    }
}

/// Values that should share a register, all words or all pairs.
struct Group<'a> {
    values: &'a [Reg],
    is_lasting: bool,
    /// Few registers will do.
    is_confined: bool,
    weight: f32,
    /// How busy its busiest block is, in steps of four times.
    heat: u32,
    first_point: usize,
}

pub(super) struct Outcome {
    /// The values that last and found no place.
    pub homeless: Vec<Reg>,
    /// Whether every value found one.
    pub is_complete: bool,
}

/// Adds to `places` the registers of `bank`.
pub(super) fn run(
    func: &Function,
    (liveness, frequencies, variables): (&Liveness, &Frequencies, Option<&Variables>),
    bank: Bank,

    places: &mut Places,
) -> Outcome {
    let survey = Survey::new(func, liveness, frequencies, bank);
    let is_live = |reg: &Reg| reg.units().any(|unit| survey.spans(unit).next().is_some());
    let owners = (Reg::FIRST_VIRTUAL..func.units()).map(|unit| (unit, func.owner(unit)));
    let mut values: Vec<Reg> = owners
        .filter_map(|(unit, owner)| (owner.unit() == unit).then_some(owner))
        .filter(is_live)
        .collect();
    // A pair that counts as its halves belongs to neither's variable.
    let variable = |reg: Reg| {
        let whole = variables.filter(|variables| variables.value(reg) == Some(reg));
        (whole.is_some(), whole.and_then(|variables| variables.of(reg)).unwrap_or(reg.unit()))
    };
    values.sort_by_cached_key(|&reg| variable(reg));
    let mut groups: Vec<Group> = values
        .chunk_by(|&a, &b| variable(a) == variable(b))
        .filter(|values| values.len() <= MAX_VALUES)
        .map(|values| Group::new(values, &survey))
        .collect();
    groups.sort_by(|a, b| match (a.is_lasting, b.is_lasting) {
        _ if a.is_confined != b.is_confined => b.is_confined.cmp(&a.is_confined),
        (true, true) => b.weight.total_cmp(&a.weight),
        (false, false) => {
            let rank = |group: &Group| (!group.values[0].is_pair(), group.first_point);
            rank(a).cmp(&rank(b))
        }
        _ => b.is_lasting.cmp(&a.is_lasting),
    });

    places.0.resize(func.units(), Reg::NONE);
    let mut second = places.clone();
    let loss = place_all(func, &survey, bank, &groups, places);
    if loss > 0.0 && groups.iter().any(|group| group.heat != groups[0].heat) {
        groups.sort_by_key(|group| Reverse((group.is_confined, group.heat)));
        if place_all(func, &survey, bank, &groups, &mut second) < loss {
            *places = second;
        }
    }
    let is_lasting = |reg: Reg| reg.units().any(|unit| survey.units[unit].is_lasting);
    let is_complete = values.iter().all(|&reg| places.of(reg).is_some());
    let tried = groups.iter().flat_map(|group| group.values).copied();
    let homeless = tried.filter(|&reg| places.of(reg).is_none() && is_lasting(reg)).collect();
    Outcome { homeless, is_complete }
}

/// Returns how often the values are named that find no place.
fn place_all(
    func: &Function,
    survey: &Survey,
    bank: Bank,
    groups: &[Group],
    places: &mut Places,
) -> f32 {
    let mut placer = Placer::new(func, survey, bank, places);
    groups.iter().for_each(|group| placer.place(group));
    let left =
        groups.iter().flat_map(|group| group.values).filter(|&&reg| places.of(reg).is_none());
    left.flat_map(|reg| reg.units()).map(|unit| survey.units[unit].weight).sum()
}

fn exponent(number: f32) -> u32 {
    number.to_bits() >> (f32::MANTISSA_DIGITS - 1)
}

impl<'a> Group<'a> {
    fn new(values: &'a [Reg], survey: &Survey) -> Group<'a> {
        let units = || values.iter().flat_map(|reg| reg.units());
        let firsts = units().filter_map(|unit| survey.spans(unit).next_back());
        Group {
            values,
            is_lasting: units().any(|unit| survey.units[unit].is_lasting),
            is_confined: units()
                .any(|unit| survey.units[unit].forbidden.count_zeros() <= LOW_WORDS),
            weight: units().map(|unit| survey.units[unit].weight).sum(),
            heat: units().map(|unit| exponent(survey.units[unit].peak) / 2).max().unwrap_or(0),
            first_point: firsts.map(|span| span.start).min().unwrap_or(0),
        }
    }
}
