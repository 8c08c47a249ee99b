//! How a plan lies in pairs: the lanes, each array's way to an aligned address, and the ends.

use super::gather::Gathering;
use crate::analysis::Linear;
use crate::opt::vectorize::plan::{Array, Plan};
use alloc::vec::Vec;

const PAIR_BYTES: u32 = 8;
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

pub(super) struct Layout<'a> {
    pub plan: &'a Plan<'a>,
    /// For each of the plan's arrays.
    pub alignments: Vec<Alignment>,
    /// For each of its reductions.
    pub gatherings: Vec<Gathering>,
    /// Whether single iterations come first, until the first array is aligned.
    pub peels: bool,
    /// Whether the last round does the iterations left over, with its other lanes zeroed.
    pub masks_last_round: bool,
}

impl<'a> Layout<'a> {
    pub fn new(plan: &'a Plan<'a>) -> Result<Layout<'a>, &'static str> {
        let gatherings = plan.reductions.iter().map(|it| Gathering::new(&plan.terms, it));
        let mut layout = Layout {
            plan,
            alignments: Vec::new(),
            gatherings: gatherings
                .collect::<Option<_>>()
                .ok_or("a reduction has no packed form")?,
            peels: false,
            masks_last_round: false,
        };
        plan.allows_window(layout.window())?;
        layout.align().ok_or("its arrays cannot all be aligned")?;
        let width = plan.terms.narrowest;
        layout.masks_last_round = width < 32
            && plan
                .arrays
                .iter()
                .all(|array| array.bits() == width && array.inst.stored().is_none())
            && layout.gatherings.iter().all(Gathering::ignores_zeros)
            && plan.this.known_trips().is_none_or(|trips| trips % layout.lanes() != 0);
        Ok(layout)
    }

    /// How many iterations a round does.
    pub fn lanes(&self) -> u32 {
        self.plan.lanes(PAIR_BYTES)
    }

    /// How many iterations ahead of the stores a load can be. A shifted one is a round early.
    pub fn window(&self) -> i32 {
        2 * self.lanes() as i32
    }

    /// The arrays that are aligned in this way.
    pub fn aligned(&self, how: Alignment) -> impl Iterator<Item = &Array> {
        let both = self.plan.arrays.iter().zip(&self.alignments);
        both.filter_map(move |(array, &alignment)| (alignment == how).then_some(array))
    }

    fn align(&mut self) -> Option<()> {
        let known = self.plan.terms.known;
        let is_aligned = |sum: &Linear| {
            sum.constant % 8 == 0 && sum.terms.iter().all(|term| known.trailing_zeros(term) >= 3)
        };
        let (first, size) = (self.plan.arrays[0].start.clone(), self.plan.arrays[0].size());
        let is_narrow = self.plan.terms.narrowest < 32;
        // The others can then lean on the first array, which is never shifted.
        let leads = self.plan.arrays[0].inst.stored().is_some() || !is_narrow;
        self.peels = leads
            && !is_aligned(&first)
            && self.plan.this.known_trips().is_none_or(|trips| trips >= LEAST_PEELED);
        let mut shifted = 0;
        for (index, array) in self.plan.arrays.iter().enumerate() {
            let gap = (leads && array.size() == size).then(|| array.start.clone().plus(&first, -1));
            let is_level = gap.as_ref().is_some_and(is_aligned) && (self.peels || index > 0);
            let is_askew = gap.and_then(|gap| gap.as_number()).is_some_and(|gap| gap % 8 != 0);
            let may_shift = array.inst.stored().is_none() && shifted < MAX_SHIFTED;
            let alignment = if is_level || !self.peels && is_aligned(&array.start) {
                Alignment::Known
            } else if may_shift && (is_narrow || is_askew) {
                shifted += 1;
                Alignment::Shifted
            } else if is_askew {
                return None;
            } else {
                Alignment::Tested
            };
            self.alignments.push(alignment);
        }
        let tested = || self.aligned(Alignment::Tested);
        let clash = |a: &Array, b: &Array| {
            let gap = a.start.clone().plus(&b.start, -1).as_number();
            a.size() == b.size() && gap.is_some_and(|gap| gap % 8 != 0)
        };
        tested().all(|a| tested().all(|b| !clash(a, b))).then_some(())
    }
}
