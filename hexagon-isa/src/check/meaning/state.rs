//! What is known of both sides at one point of a path.

use super::effects::Effects;
use super::frame::Stage;
use super::terms::{Terms, Value, Values};
use crate::mir::Block;
use crate::target::Reg;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::{Index, IndexMut};
use cranelift_codegen::FxHashSet;

/// A value for each register. HVX's are there only if the target has them.
#[derive(Clone, PartialEq)]
pub(super) struct Registers(pub Vec<Value>);

impl Registers {
    pub fn on_entry(has_hvx: bool) -> Registers {
        let mut values: Vec<Value> =
            (0..=Reg::LR.number()).map(|number| Value::on_entry(Reg::word(number))).collect();
        values.resize(if has_hvx { Reg::FIRST_VIRTUAL } else { Reg::LC1.unit() + 1 }, Value::JUNK);
        Registers(values)
    }

    /// The words of `regs`, each pair's low one first.
    pub fn words(&self, regs: &[Reg]) -> Values {
        regs.iter().flat_map(|reg| reg.parts()).map(|word| self[word]).collect()
    }
}

impl Index<Reg> for Registers {
    type Output = Value;
    fn index(&self, reg: Reg) -> &Value {
        &self.0[reg.unit()]
    }
}

impl IndexMut<Reg> for Registers {
    fn index_mut(&mut self, reg: Reg) -> &mut Value {
        &mut self.0[reg.unit()]
    }
}

/// A word of the spill area. Like a register, it has a value on each side, and shows only by what
/// is made from it.
#[derive(Clone, Copy)]
pub(super) struct Spill {
    pub before: Value,
    pub after: Value,
    last_use: u32,
}

/// By their offsets from the SP on entry. A word that is left out is the same on both sides, so a
/// state stays small however much is spilled.
#[derive(Clone, Default)]
pub(super) struct Spills {
    pub words: BTreeMap<i32, Spill>,
    clock: u32,
}

impl Spills {
    pub fn at(&mut self, offset: i32, terms: &mut Terms) -> &mut Spill {
        self.clock += 1;
        let spill = self.words.entry(offset).or_insert_with(|| {
            let value = terms.unknown();
            Spill { before: value, after: value, last_use: 0 }
        });
        spill.last_use = self.clock;
        spill
    }
}

/// The instruction that before runs next, or the block's exit.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Position {
    pub block: Block,
    pub index: usize,
}

#[derive(Clone)]
pub(super) struct State {
    pub position: Position,
    /// How many joins the packets have passed since `position` last moved.
    pub idle_joins: u8,
    pub before: Registers,
    pub after: Registers,
    pub spills: Spills,
    /// The frame record and the saved registers, which only the packets have.
    pub saved: BTreeMap<i32, Value>,
    pub effects: Effects,
    pub stage: Stage,
}

impl State {
    pub fn values(&mut self) -> impl Iterator<Item = &mut Value> {
        let registers = self.before.0.iter_mut().chain(&mut self.after.0);
        let spills = self.spills.words.values_mut().flat_map(|s| [&mut s.before, &mut s.after]);
        registers.chain(spills).chain(self.saved.values_mut()).chain(self.effects.values())
    }

    /// Goes on along the paths on which `condition` is as `holds` says.
    pub fn assume(&mut self, condition: Value, holds: bool, terms: &mut Terms) {
        terms.assume(condition, holds, self.values());
        self.effects.decide_guards(terms);
    }

    /// Leaves out the spills that agree, but for the `recent` last used, which one side may have
    /// yet to load, and for those that a register holds, which may stand in for a load.
    pub fn forget_spills(&mut self, recent: usize) {
        if self.spills.words.len() <= 2 * recent {
            return;
        }
        let mut uses: Vec<u32> = self.spills.words.values().map(|spill| spill.last_use).collect();
        let oldest = *uses.select_nth_unstable_by(recent, |a, b| b.cmp(a)).1;
        let held: FxHashSet<Value> = self.before.0.iter().chain(&self.after.0).copied().collect();
        self.spills.words.retain(|_, spill| {
            spill.before != spill.after || spill.last_use > oldest || held.contains(&spill.after)
        });
    }
}
