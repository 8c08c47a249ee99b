//! Groups values into *variables*: those that edges and tied operands join, and that could share one register or one
//! spill slot because no two of them are ever live together.
//!
//! The most frequent edges are joined first, so the copies that remain are on the rare ones. A pair
//! that is only ever read by halves counts as two words. Constants join nothing.

use super::{Defs, Frequencies, Liveness};
use crate::mir::{Function, Inst};
use crate::target::{Bank, Reg};
use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;

/// Named after the first unit of one of its values, so it can index a table of units.
pub(crate) type Variable = usize;

pub(crate) struct Variables {
    /// For each unit of the bank: the value that it is, or is half of.
    values: Vec<Reg>,
    /// For the first unit of each value.
    variables: Vec<u32>,
}

/// The points at which a variable is live: for each last one, the first. An instruction reads at an
/// even point and writes at the next.
type Ranges = BTreeMap<u32, u32>;

impl Variables {
    pub fn new(
        func: &Function,
        defs: &Defs,
        liveness: &Liveness,
        frequencies: &Frequencies,
        bank: Bank,
    ) -> Variables {
        let mut this =
            Variables { values: values(func, bank), variables: (0..func.units() as u32).collect() };
        let mut joins: Vec<(f32, usize, usize)> = Vec::new();
        for &block in &func.order {
            let is_whole = |reg: Reg| {
                this.value(reg) == Some(reg) && !defs.inst(func, reg).is_some_and(Inst::is_constant)
            };
            let ties = func.blocks[block]
                .insts
                .iter()
                .flat_map(Inst::ties)
                .filter(|tie| is_whole(tie.0) && is_whole(tie.1));
            joins.extend(
                ties.map(|(result, input)| (frequencies.block(block), input.unit(), result.unit())),
            );
            for (index, edge) in func.blocks[block].edges.iter().enumerate() {
                for (&arg, param) in edge.args.iter().zip(&func.blocks[edge.target].params) {
                    if is_whole(arg) {
                        joins.push((
                            frequencies.edge(func, block, index),
                            arg.unit(),
                            param.unit(),
                        ));
                    }
                }
            }
        }
        if joins.is_empty() {
            return this;
        }
        joins.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut ranges: Vec<Option<Ranges>> = vec![None; func.units()];
        joins
            .iter()
            .flat_map(|join| [join.1, join.2])
            .for_each(|unit| ranges[unit] = Some(Ranges::new()));
        this.find_ranges(func, liveness, &mut ranges);
        for (_, a, b) in joins {
            let [mut small, mut large] = [a, b].map(|unit| this.root(unit));
            let size = |unit: usize| ranges[unit].as_ref().map_or(0, Ranges::len);
            if size(small) > size(large) {
                (small, large) = (large, small);
            }
            if let Ok([Some(few), Some(many)]) = ranges.get_disjoint_mut([small, large])
                && few.iter().all(|(&last, &first)| {
                    many.range(first..).next().is_none_or(|(_, &start)| start > last)
                })
            {
                many.extend(core::mem::take(few));
                this.variables[small] = large as u32;
            }
        }
        (0..func.units()).for_each(|unit| this.variables[unit] = this.root(unit) as u32);
        this
    }

    fn root(&self, mut unit: usize) -> usize {
        while self.variables[unit] as usize != unit {
            unit = self.variables[unit] as usize;
        }
        unit
    }

    /// Fills in the `ranges` that are there.
    fn find_ranges(&self, func: &Function, liveness: &Liveness, ranges: &mut [Option<Ranges>]) {
        let mut point = 2 * (func.insts().count() + 2 * func.order.len()) as u32;
        // The last point of each value that is live, and those values.
        let (mut lasts, mut live): (Vec<Option<u32>>, Vec<usize>) =
            (vec![None; func.units()], Vec::new());
        for &block in func.order.iter().rev() {
            let mut visit = |reg: Reg, point: u32, is_def: bool| {
                let Some(unit) = self.value(reg).map(Reg::unit) else { return };
                let Some(ranges) = &mut ranges[unit] else { return };
                if is_def {
                    add_earlier(ranges, point, lasts[unit].take().unwrap_or(point));
                } else if lasts[unit].is_none() {
                    lasts[unit] = Some(point);
                    live.push(unit);
                }
            };
            point -= 2;
            liveness.out(block).iter().for_each(|&reg| visit(reg, point, false));
            for inst in func.blocks[block].insts.iter().rev() {
                point -= 2;
                func.each_def(inst, |reg| {
                    reg.parts().for_each(|part| visit(part, point + 1, true))
                });
                func.each_use(inst, |reg| visit(reg, point, false));
            }
            point -= 2;
            func.blocks[block].params.iter().for_each(|&param| visit(param, point, true));
            for unit in live.drain(..) {
                if let Some((ranges, last)) = ranges[unit].as_mut().zip(lasts[unit].take()) {
                    add_earlier(ranges, point, last);
                }
            }
        }
    }

    /// The value that `reg` is or is half of, if it is a virtual register of the bank.
    #[inline]
    pub fn value(&self, reg: Reg) -> Option<Reg> {
        self.values.get(reg.unit()).copied().filter(|value| value.is_some())
    }

    #[inline]
    pub fn of(&self, reg: Reg) -> Option<Variable> {
        self.value(reg).map(|value| self.variables[value.unit()] as usize)
    }

    /// Visits the variables that `reg` has a part in: two, for a pair that counts as its halves.
    #[inline]
    pub fn each(&self, reg: Reg, mut visit: impl FnMut(Variable, Reg)) {
        let Some(value) = self.value(reg) else { return };
        visit(self.variables[value.unit()] as usize, value);
        if reg.is_pair() && !value.is_pair() {
            visit(self.variables[reg.high().unit()] as usize, reg.high());
        }
    }

    /// One of its values, which has its class.
    pub fn example(&self, variable: Variable) -> Reg {
        self.values[variable]
    }
}

/// Adds a range that starts no later than any other. One that runs on into the next block joins the range there.
fn add_earlier(ranges: &mut Ranges, first: u32, last: u32) {
    match ranges.first_entry() {
        Some(mut next) if *next.get() <= last + 2 => *next.get_mut() = first,
        _ => _ = ranges.insert(last, first),
    }
}

fn values(func: &Function, bank: Bank) -> Vec<Reg> {
    let part = |unit: usize| {
        let owner = (unit >= Reg::FIRST_VIRTUAL).then(|| func.owner(unit));
        owner
            .filter(|owner| owner.bank() == bank)
            .map_or(Reg::NONE, |_| Reg::new(bank.single(), unit as u32))
    };
    let mut values: Vec<Reg> = (0..func.units()).map(part).collect();
    for &block in &func.order {
        let mut note = |reg: Reg| {
            if reg.is_pair() && reg.bank() == bank {
                values[reg.units()].fill(reg);
            }
        };
        func.blocks[block].params.iter().for_each(|&param| note(param));
        func.each_block_use(block, note);
    }
    values
}
