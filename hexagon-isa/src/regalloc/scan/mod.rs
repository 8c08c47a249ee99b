//! The quick allocator: a linear scan, which gives each value one register or one slot for all its life.
//!
//! It needs no liveness, and visits each instruction twice. r8 to r15 are set aside for the values that
//! live in slots. It takes no vectors, and spills no predicates.

mod intervals;
mod rewrite;

pub(super) use rewrite::apply;

use super::parallel::Location;
use crate::analysis::Frequencies;
use crate::error::Error;
use crate::mir::{Frame, Function};
use crate::target::abi::CALLEE_SAVED;
use crate::target::{Bank, Class, Reg, RegSet};
use alloc::collections::BinaryHeap;
use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::mem::replace;
use intervals::{Interval, Intervals};

/// The words and the predicates.
const UNITS: usize = Bank::Predicate.units().end as usize;
const TEMPORARIES: core::ops::Range<u32> = 8..16;
/// How many hints are followed, as from an argument to its parameter, and on to another argument.
const HINT_STEPS: usize = 2;

const NOWHERE: Location = Location::Reg(Reg::NONE);

/// Where each virtual unit lives.
pub(super) struct Homes(Vec<Location>);

/// `None` if a predicate finds no register. Only jumps may have arguments.
pub(super) fn choose(
    func: &mut Function,
    frequencies: &Frequencies,
) -> Result<Option<Homes>, Error> {
    let intervals = Intervals::new(func, frequencies);
    let words = func.frame.allocatable - RegSet::words(TEMPORARIES.start, TEMPORARIES.end);
    let mut scan = Scan {
        intervals: &intervals,
        homes: Homes(vec![NOWHERE; func.units()]),
        allocatable: (words | RegSet::PREDICATES).iter().map(|reg| 1 << reg.unit()).sum(),
        callee_saved: CALLEE_SAVED.numbers_in(Bank::General).into(),
        holders: [Reg::NONE; UNITS],
        free_from: [0; UNITS],
        next_call: 0,
        last_word: 0,
    };
    for &value in &intervals.in_order {
        if !scan.place(value) && value.class() == Class::Pred {
            return Ok(None);
        }
    }
    let mut homes = scan.homes;
    give_slots(&mut func.frame, &intervals, &mut homes)?;
    Ok(Some(homes))
}

impl Homes {
    fn of(&self, reg: Reg) -> Location {
        match self.0[reg.unit()] {
            _ if !reg.is_virtual() => Location::Reg(reg),
            Location::Reg(first) => Location::Reg(Reg::new(reg.class(), first.unit() as u32)),
            slot => slot,
        }
    }

    fn register(&self, reg: Reg) -> Option<Reg> {
        match self.0[reg.unit()] {
            _ if !reg.is_virtual() => Some(reg),
            Location::Reg(first) => first.is_some().then_some(first),
            Location::Slot(_) => None,
        }
    }
}

/// Physical units, a bit for each.
type Mask = u64;
const WORDS: Mask = u32::MAX as Mask;
const EVEN: Mask = 0x5555_5555;

struct Scan<'a> {
    intervals: &'a Intervals,
    homes: Homes,
    allocatable: Mask,
    callee_saved: Mask,
    /// For each physical unit: the last value to have it, and the point after that value's end.
    holders: [Reg; UNITS],
    free_from: [u32; UNITS],
    next_call: usize,
    last_word: u32,
}

fn mask_where(points: &[u32; UNITS], test: impl Fn(u32) -> bool) -> Mask {
    points.iter().enumerate().map(|(unit, &point)| Mask::from(test(point)) << unit).sum()
}

/// The first units of the registers of `class` that lie wholly in `units`.
fn registers_in(units: Mask, class: Class) -> Mask {
    match class {
        Class::Pair => units & units >> 1 & EVEN,
        Class::Pred => units & !WORDS,
        _ => units & WORDS,
    }
}

impl Scan<'_> {
    /// Whether `value` got a register.
    fn place(&mut self, value: Reg) -> bool {
        let interval = self.intervals.of(value);
        let usable = registers_in(self.allocatable & self.surviving(interval), value.class());
        let idle = mask_where(&self.free_from, |point| point <= interval.start);
        let free = usable & registers_in(idle, value.class());
        let unit = match free {
            0 if value.class() == Class::Pred => None,
            0 => self.evict_for(value, usable),
            _ => Some(self.hinted(value, free).unwrap_or_else(|| self.next_of(free))),
        };
        let Some(unit) = unit else { return false };
        for (own, part) in value.units().zip(Reg::new(value.class(), unit).parts()) {
            self.homes.0[own] = Location::Reg(part);
            (self.holders[part.unit()], self.free_from[part.unit()]) = (value, interval.end + 1);
        }
        true
    }

    /// The units that no call takes during `interval`.
    fn surviving(&mut self, interval: &Interval) -> Mask {
        let calls = &self.intervals.calls;
        while calls.get(self.next_call).is_some_and(|call| call.point < interval.start) {
            self.next_call += 1;
        }
        match calls.get(self.next_call).filter(|call| call.point < interval.end) {
            Some(call) => mask_where(&call.next_loss, |point| point >= interval.end),
            None => !0,
        }
    }

    fn hinted(&self, value: Reg, free: Mask) -> Option<u32> {
        let mut hint = value;
        for _ in 0..HINT_STEPS {
            hint = Some(self.intervals.of(hint).hint).filter(|hint| hint.is_some())?;
            if let Some(place) = self.homes.register(hint) {
                return (free >> place.unit() & 1 == 1).then_some(place.unit() as u32);
            }
        }
        None
    }

    /// The caller-saved words take turns, so that neighbouring results can share a packet.
    fn next_of(&mut self, free: Mask) -> u32 {
        let cheap = free & WORDS & !self.callee_saved;
        if cheap == 0 {
            return free.trailing_zeros();
        }
        let later = cheap & !1 << self.last_word;
        self.last_word = if later == 0 { cheap } else { later }.trailing_zeros();
        self.last_word
    }

    /// Takes the register of `usable` whose holders need it least, if they need it less than `value` does.
    fn evict_for(&mut self, value: Reg, usable: Mask) -> Option<u32> {
        let now = self.intervals.of(value).start;
        let need = |reg: Reg| {
            let interval = self.intervals.of(reg);
            interval.weight / (interval.end + 1 - now) as f32
        };
        let held = |unit: u32| {
            Reg::new(value.class(), unit).units().filter(|&unit| self.free_from[unit] > now)
        };
        let costs = (0..u32::BITS)
            .filter(|unit| usable >> unit & 1 == 1)
            .map(|unit| (held(unit).map(|unit| need(self.holders[unit])).sum::<f32>(), unit));
        let (_, unit) =
            costs.min_by(|a, b| a.0.total_cmp(&b.0)).filter(|least| least.0 < need(value))?;
        for taken in Reg::new(value.class(), unit).units() {
            if self.free_from[taken] <= now {
                continue;
            }
            for own in self.holders[taken].units() {
                if let Location::Reg(place) = replace(&mut self.homes.0[own], NOWHERE) {
                    self.free_from[place.unit()] = 0;
                }
            }
        }
        Some(unit)
    }
}

/// Values with no register share slots of their size, where their lives are apart.
fn give_slots(frame: &mut Frame, intervals: &Intervals, homes: &mut Homes) -> Result<(), Error> {
    let mut slots: [BinaryHeap<Reverse<(u32, i32)>>; 2] = Default::default();
    for &value in &intervals.in_order {
        if homes.register(value).is_some() {
            continue;
        }
        let (interval, slots) = (intervals.of(value), &mut slots[usize::from(value.is_pair())]);
        let offset = match slots.peek() {
            Some(&Reverse((end, offset))) if end < interval.start => {
                slots.pop();
                offset
            }
            _ => frame.reserve(value.spill_bytes().into(), value.spill_bytes().into())? as i32,
        };
        slots.push(Reverse((interval.end, offset)));
        for (unit, at) in value.units().zip([offset, offset + 4]) {
            homes.0[unit] = Location::Slot(at);
        }
    }
    Ok(())
}
