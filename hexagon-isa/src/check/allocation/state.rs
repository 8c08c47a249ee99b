//! Which names each location holds at one point of the code.

use crate::target::Reg;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;
use smallvec::{SmallVec, smallvec};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Location {
    /// A physical unit.
    Register(usize),
    /// The word this far above SP.
    Spill(i32),
}

/// In ascending order.
type Names = SmallVec<[usize; 2]>;

/// A location that is left out holds nothing known.
#[derive(Clone)]
pub(super) struct State(BTreeMap<Location, Names>);

impl State {
    pub fn at_entry() -> Self {
        let units = 0..=Reg::LC1.unit();
        Self(units.map(|unit| (Location::Register(unit), smallvec![unit])).collect())
    }

    pub fn holds(&self, location: Location, name: usize) -> bool {
        self.0.get(&location).is_some_and(|names| names.binary_search(&name).is_ok())
    }

    /// No other location can still have `name`: the first path to its definition lacks it.
    pub fn define(&mut self, unit: usize, name: usize) {
        self.0.insert(Location::Register(unit), smallvec![name]);
    }

    /// The function, not the allocator, changes this register.
    pub fn clobber(&mut self, unit: usize) {
        self.define(unit, unit);
    }

    /// Makes all `moves`, each a destination and a source, at once.
    pub fn copy(&mut self, moves: &[(Location, Location)]) {
        let held = |from| self.0.get(from).cloned().unwrap_or_default();
        let moved: SmallVec<[_; 2]> = moves.iter().map(|(to, from)| (*to, held(from))).collect();
        self.0.extend(moved);
    }

    /// The state once each parameter has taken its argument's value, all at once.
    pub fn renamed(&self, bindings: impl Iterator<Item = (usize, usize)>) -> Self {
        let mut by_arg: Vec<(usize, usize)> = bindings.map(|(param, arg)| (arg, param)).collect();
        by_arg.sort_unstable();
        let params: BTreeSet<usize> = by_arg.iter().map(|&(_, param)| param).collect();
        let mut renamed = self.clone();
        for names in renamed.0.values_mut().filter(|_| !params.is_empty()) {
            let old = core::mem::take(names);
            for name in old {
                let bound = &by_arg[by_arg.partition_point(|&(arg, _)| arg < name)..];
                names.extend(bound.iter().take_while(|&&(arg, _)| arg == name).map(|pair| pair.1));
                names.extend((!params.contains(&name)).then_some(name));
            }
            names.sort_unstable();
        }
        renamed
    }

    /// Keeps what `other` knows too, and tells whether anything was lost.
    pub fn intersect(&mut self, other: &Self) -> bool {
        let mut lost = false;
        self.0.retain(|&location, names| {
            let count = names.len();
            names.retain(|name| other.holds(location, *name));
            lost |= names.len() < count;
            !names.is_empty()
        });
        lost
    }
}
