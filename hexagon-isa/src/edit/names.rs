//! Registers that stand for others.

use crate::mir::{Function, Inst, Link};
use crate::target::Reg;
use alloc::vec::Vec;
use cranelift_codegen::FxHashMap;

/// Replacements of registers by others.
#[derive(Default)]
pub(crate) struct Aliases {
    /// By unit: what a word or predicate, and what a whole pair, has become.
    singles: Vec<Reg>,
    pairs: Vec<Reg>,
}

impl Aliases {
    pub fn is_empty(&self) -> bool {
        self.singles.is_empty()
    }

    pub fn set(&mut self, old: Reg, new: Reg) {
        let set = |table: &mut Vec<Reg>, old: Reg, new: Reg| {
            table.resize(table.len().max(old.unit() + 1), Reg::NONE);
            table[old.unit()] = new;
        };
        if old.is_pair() {
            set(&mut self.pairs, old, new);
        }
        old.parts().zip(new.parts()).for_each(|(old, new)| set(&mut self.singles, old, new));
    }

    /// Follows a chain of replacements to its end, and shortens it.
    #[inline]
    pub fn resolve(&mut self, reg: Reg) -> Reg {
        let table = if reg.is_pair() { &mut self.pairs } else { &mut self.singles };
        let next =
            |table: &[Reg], reg: Reg| table.get(reg.unit()).copied().filter(|next| next.is_some());
        let mut end = reg;
        while let Some(further) = next(table, end) {
            end = further;
        }
        let mut link = reg;
        while link != end {
            link = core::mem::replace(&mut table[link.unit()], end);
        }
        end
    }

    pub fn apply(&mut self, func: &mut Function) {
        if self.is_empty() {
            return;
        }
        for position in 0..func.order.len() {
            func.map_block_uses(func.order[position], |reg| self.resolve(reg));
        }
    }
}

/// The registers that stand for others in a copy of some code. Unlike an alias, a renaming can be
/// replaced, and is not followed further.
#[derive(Clone, Default)]
pub(crate) struct Renaming(FxHashMap<Reg, Reg>);

impl Renaming {
    pub fn set(&mut self, old: Reg, new: Reg) {
        self.0.extend(old.parts().zip(new.parts()).chain([(old, new)]));
    }

    pub fn find(&self, reg: Reg) -> Option<Reg> {
        self.0.get(&reg).copied()
    }

    pub fn get(&self, reg: Reg) -> Reg {
        self.find(reg).unwrap_or(reg)
    }

    /// Makes a new register to stand for `old`.
    pub fn fresh(&mut self, func: &mut Function, old: Reg) -> Reg {
        let new = func.new_reg(old.class());
        self.set(old, new);
        new
    }

    /// A copy of `inst` with new results.
    pub fn copy(&mut self, func: &mut Function, inst: &Inst) -> Inst {
        let mut inst = *inst;
        if let Link::Call(original) = inst.link {
            let mut call = func.calls[original].clone();
            call.args.iter_mut().for_each(|arg| arg.value = self.get(arg.value));
            // The halves of a pair come low first.
            for result in &mut call.results {
                let whole = func.owner(result.value.unit());
                if whole.low() == result.value {
                    self.fresh(func, whole);
                }
                result.value = self.get(result.value);
            }
            inst.link = Link::Call(func.calls.push(call));
        }
        inst.map_uses(|reg| self.get(reg));
        let defs = inst.defs_mut().iter_mut().filter(|def| def.is_virtual());
        defs.for_each(|def| *def = self.fresh(func, *def));
        inst
    }
}
