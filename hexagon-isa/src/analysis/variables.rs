//! Groups values into *variables*: those that edges and tied operands join, and that could share one register or one
//! spill slot because no two of them are ever live together.
//!
//! The most frequent edges are joined first, so the copies that remain are on the rare ones. A pair
//! that is only ever read by halves counts as two words. Constants join nothing.

use super::{Defs, Frequencies, Liveness};
use crate::mir::{Function, Inst};
use crate::target::{Bank, Reg};

use alloc::vec;
use alloc::vec::Vec;
use smallvec::SmallVec;

/// Named after the first unit of one of its values, so it can index a table of units.
pub(crate) type Variable = usize;

pub(crate) struct Variables {
    /// For each unit of the bank: the value that it is, or is half of.
    values: Vec<Reg>,
    /// For the first unit of each value.
    variables: Vec<u32>,
}

/// The stretches of points at which a variable is live, each a first and a last, the latest first. An
/// instruction reads at an even point and writes at the next.
type Ranges = SmallVec<[(u32, u32); 2]>;

/// A variable with this many ranges grows no more, since each join takes time in proportion.
const MAX_RANGES: usize = 4096;

/// The ranges of the values that may be joined.
struct Candidates {
    /// For each unit of such a value, its index in `ranges`.
    indices: Vec<Option<u32>>,
    ranges: Vec<Ranges>,
}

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
                .filter(|inst| inst.has_ties())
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
        let mut candidates = Candidates { indices: vec![None; func.units()], ranges: Vec::new() };
        for unit in joins.iter().flat_map(|join| [join.1, join.2]) {
            if candidates.indices[unit].is_none() {
                candidates.indices[this.values[unit].units()]
                    .fill(Some(candidates.ranges.len() as u32));
                candidates.ranges.push(Ranges::new());
            }
        }
        candidates.find_ranges(func, liveness);
        for &(_, a, b) in &joins {
            if let Some((small, large)) = candidates.join(this.root(a), this.root(b)) {
                this.variables[small] = large as u32;
            }
        }
        for unit in joins.iter().flat_map(|join| [join.1, join.2]) {
            this.variables[unit] = this.root(unit) as u32;
        }
        this
    }

    fn root(&self, mut unit: usize) -> usize {
        while self.variables[unit] as usize != unit {
            unit = self.variables[unit] as usize;
        }
        unit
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

impl Candidates {
    fn find_ranges(&mut self, func: &Function, liveness: &Liveness) {
        let steps: usize = func.order.iter().map(|&block| func.blocks[block].insts.len() + 2).sum();
        let mut point = 2 * steps as u32;
        // The last point of each value that is live, and those values.
        let (mut lasts, mut live): (Vec<Option<u32>>, Vec<usize>) =
            (vec![None; self.ranges.len()], Vec::new());
        for &block in func.order.iter().rev() {
            let mut visit = |reg: Reg, point: u32, is_def: bool| {
                let Some(index) = self.indices[reg.unit()].map(|index| index as usize) else {
                    return;
                };
                if is_def {
                    add_earlier(
                        &mut self.ranges[index],
                        point,
                        lasts[index].take().unwrap_or(point),
                    );
                } else if lasts[index].is_none() {
                    lasts[index] = Some(point);
                    live.push(index);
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
            for index in live.drain(..) {
                if let Some(last) = lasts[index].take() {
                    add_earlier(&mut self.ranges[index], point, last);
                }
            }
        }
    }

    /// Unless they meet, gives the ranges of one variable to the other. Returns those two.
    fn join(&mut self, a: Variable, b: Variable) -> Option<(Variable, Variable)> {
        let indices = [self.indices[a]? as usize, self.indices[b]? as usize];
        let [of_a, of_b] = self.ranges.get_disjoint_mut(indices).ok()?;
        let (few, many, joined) =
            if of_a.len() > of_b.len() { (of_b, of_a, (b, a)) } else { (of_a, of_b, (a, b)) };
        let meets = |&(first, last): &(u32, u32)| {
            many.get(many.partition_point(|other| other.0 > last))
                .is_some_and(|other| other.1 >= first)
        };
        if many.len() > MAX_RANGES || few.iter().any(meets) {
            return None;
        }
        for range in few.drain(..) {
            many.insert(many.partition_point(|other| *other > range), range);
        }
        Some(joined)
    }
}

/// Adds a range that starts no later than any other. One that runs on into the next block joins the range there.
fn add_earlier(ranges: &mut Ranges, first: u32, last: u32) {
    match ranges.last_mut() {
        Some(next) if next.0 <= last + 2 => next.0 = first,
        _ => ranges.push((first, last)),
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
    let has_pairs = (Reg::FIRST_VIRTUAL..func.units()).any(|unit| func.owner(unit).is_pair());
    for &block in func.order.iter().filter(|_| has_pairs) {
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
