//! What instructions compete for in a packet: its words, its slots, and HVX's functional units.

use super::{Kind, Row};

/// An extender takes one of these, but no slot.
pub(crate) const PACKET_WORDS: usize = 4;

/// A set of the four slots, a bit for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slots(pub(super) u8);

impl Slots {
    pub const ZERO: Slots = Slots(0b0001);
    pub const TWO: Slots = Slots(0b0100);
    pub const THREE: Slots = Slots(0b1000);
    /// Those that reach memory.
    pub const LOWER: Slots = Slots(0b0011);
    /// Those that shift, multiply and work on pairs.
    pub const UPPER: Slots = Slots(0b1100);
    pub const ANY: Slots = Slots(0b1111);
    /// Any two of these are apart or nested, so instructions fit a packet if they crowd none.
    pub const ALL_SETS: [Slots; 6] =
        [Slots::ZERO, Slots::TWO, Slots::THREE, Slots::LOWER, Slots::UPPER, Slots::ANY];

    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    pub fn contains(self, slot: usize) -> bool {
        self.0 >> slot & 1 == 1
    }

    pub fn is_within(self, other: Slots) -> bool {
        self.0 & !other.0 == 0
    }

    pub fn meets(self, other: Slots) -> bool {
        self.0 & other.0 != 0
    }
}

/// A set of HVX's functional units, a bit for each: two multipliers, the shifter, the permuter, and
/// one load and one store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Units(pub(super) u8);

impl Units {
    /// The sets that bound a schedule: the multipliers, the shifter, the permuter, all four, and the load.
    const GROUPS: [Units; 5] =
        [Units(0b11), Units(0b100), Units(0b1000), Units(0b1111), Units(0b1_0000)];

    pub fn bits(self) -> u8 {
        self.0
    }

    /// Whether each of `rows` can have one of its sets of units to itself.
    pub fn suffice<'a>(rows: impl Iterator<Item = &'a Row> + Clone) -> bool {
        Units::default().leave_enough(rows.map(|row| row.units).filter(|sets| !sets.is_empty()))
    }

    fn leave_enough<'a>(self, mut needs: impl Iterator<Item = &'a [Units]> + Clone) -> bool {
        let Some(sets) = needs.next() else { return true };
        let mut free = sets.iter().filter(|set| set.0 & self.0 == 0);
        free.any(|set| Units(self.0 | set.0).leave_enough(needs.clone()))
    }
}

/// What some instructions need between them, which bounds the packets that they take.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Demand {
    words: u32,
    /// For each of [`Slots::ALL_SETS`], the instructions that can go nowhere else.
    confined: [u32; Slots::ALL_SETS.len()],
    /// In halves of a packet, since a memop allows no other store.
    stores: u32,
    /// For each of [`Units::GROUPS`], how many of its units they take at the least.
    units: [u32; Units::GROUPS.len()],
}

impl Demand {
    /// Takes in an instruction of so many words.
    pub fn add(&mut self, row: &Row, words: usize) {
        self.add_in(row.slots, words);
        self.stores += u32::from(row.kind.is_store()) + u32::from(row.kind == Kind::Memop);
        if row.unaligned {
            self.add_in(Slots::LOWER, 1);
        }
        for (count, group) in self.units.iter_mut().zip(Units::GROUPS).filter(|_| row.is_hvx()) {
            *count += row.units.iter().map(|set| (set.0 & group.0).count_ones()).min().unwrap_or(0);
        }
    }

    /// The same for one that is held to `slots`.
    pub fn add_in(&mut self, slots: Slots, words: usize) {
        self.words += words as u32;
        for (count, set) in self.confined.iter_mut().zip(Slots::ALL_SETS) {
            *count += u32::from(slots.is_within(set));
        }
    }

    pub fn remove(&mut self, row: &Row, words: usize) {
        let mut one = Demand::default();
        one.add(row, words);
        let totals = self
            .confined
            .iter_mut()
            .chain([&mut self.words, &mut self.stores])
            .chain(&mut self.units);
        let parts = one.confined.into_iter().chain([one.words, one.stores]).chain(one.units);
        totals.zip(parts).for_each(|(total, part)| *total = total.saturating_sub(part));
    }

    /// Two of its instructions share a word, so many times.
    pub fn share_words(&mut self, count: usize) {
        self.words -= count as u32;
    }

    /// How many of the instructions can go nowhere but in `set`, one of [`Slots::ALL_SETS`].
    pub fn confined_to(&self, set: Slots) -> usize {
        Slots::ALL_SETS
            .iter()
            .position(|&known| known == set)
            .map_or(0, |n| self.confined[n] as usize)
    }

    /// The packets that they would take on average, if a loop ran them over and over.
    pub fn mean_packets(&self) -> f32 {
        self.quarters() as f32 / 4.0
    }

    /// Whether the slots of one packet are enough.
    pub fn fits_the_slots(&self) -> bool {
        self.confined.iter().zip(Slots::ALL_SETS).all(|(&count, set)| count as usize <= set.len())
    }

    /// The fewest packets that hold them.
    pub fn packets(&self) -> usize {
        self.quarters().div_ceil(4) as usize
    }

    fn quarters(&self) -> u32 {
        let sets = self.confined.iter().zip(Slots::ALL_SETS);
        let crowding = sets.map(|(count, set)| count * (4 / set.len() as u32));
        let units = self
            .units
            .iter()
            .zip(Units::GROUPS)
            .map(|(count, group)| count * 4 / group.0.count_ones());
        crowding
            .chain(units)
            .fold((self.words * (4 / PACKET_WORDS as u32)).max(2 * self.stores), u32::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::target::Op;

    #[test]
    fn every_row_has_one_of_the_nested_sets_of_slots() {
        assert!(Op::ALL.iter().all(|op| Slots::ALL_SETS.contains(&op.row().slots)));
    }

    #[test]
    fn the_most_crowded_resource_bounds_the_packets() {
        let packets = |ops: &[Op], words| {
            let mut demand = Demand::default();
            ops.iter().for_each(|op| demand.add(op.row(), words));
            demand.packets()
        };
        assert_eq!(packets(&[Op::Add, Op::Mpyi, Op::Mpyi, Op::LoadW], 1), 1);
        assert_eq!(packets(&[Op::Mpyi, Op::Mpyi, Op::AslImm], 1), 2);
        assert_eq!(packets(&[Op::MemwAdd, Op::StoreW], 1), 2);
        assert_eq!(packets(&[Op::Set; 3], 2), 2);
    }

    #[test]
    fn units_are_found_even_if_the_first_choice_is_wrong() {
        let any: &[Units] = &[Units(1), Units(2), Units(4), Units(8)];
        let both_multipliers: &[Units] = &[Units(3)];
        let fit = |needs: &[&[Units]]| Units::default().leave_enough(needs.iter().copied());
        assert!(fit(&[any, any, both_multipliers]));
        assert!(!fit(&[any, any, any, both_multipliers]));
    }
}
