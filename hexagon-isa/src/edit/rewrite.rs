//! The frame of a pass that walks SSA form forwards and replaces instructions as it goes.

use super::Aliases;
use crate::analysis::Uses;
use crate::mir::{Block, Function, Inst};
use crate::target::{Op, Reg};
use alloc::vec::Vec;
use cranelift_codegen::ir::SourceLoc;
use smallvec::SmallVec;

pub(crate) struct Rewriter<'a> {
    pub func: &'a mut Function,
    pub block: Block,
    /// Counts that are never too low. Uses that have gone since the walk began still count.
    uses: Uses,
    aliases: Aliases,
    sites: Vec<Option<(Block, u32)>>,
    loc: SourceLoc,
    has_discards: bool,
}

/// Gives `visit` each instruction, with replacements applied. It calls [`Rewriter::keep`] for the
/// instruction, or puts something else in its place. What that makes dead is mostly left for `dead_code`.
pub(crate) fn rewrite(func: &mut Function, visit: impl FnMut(&mut Rewriter, Inst)) {
    rewrite_with_exits(func, visit, |_| {});
}

/// The same, and calls `finish` at the end of each block, with replacements applied to its exit.
pub(crate) fn rewrite_with_exits(
    func: &mut Function,
    mut visit: impl FnMut(&mut Rewriter, Inst),
    mut finish: impl FnMut(&mut Rewriter),
) {
    let (uses, block, sites) = (Uses::new(func), func.entry(), alloc::vec![None; func.units()]);
    let mut rewriter = Rewriter {
        func,
        block,
        uses,
        aliases: Aliases::default(),
        sites,
        loc: SourceLoc::default(),
        has_discards: false,
    };
    let mut original = Vec::new();
    for position in 0..rewriter.func.order.len() {
        let block = rewriter.func.order[position];
        rewriter.block = block;
        original.append(&mut rewriter.func.blocks[block].insts);
        for mut inst in original.drain(..) {
            if !rewriter.aliases.is_empty() {
                rewriter.func.map_uses(&mut inst, |reg| rewriter.aliases.resolve(reg));
            }
            rewriter.loc = inst.loc;
            visit(&mut rewriter, inst);
        }
        if !rewriter.aliases.is_empty() {
            rewriter.func.blocks[block].map_exit_uses(|reg| rewriter.aliases.resolve(reg));
        }
        finish(&mut rewriter);
    }
    if rewriter.has_discards {
        rewriter
            .func
            .blocks
            .values_mut()
            .for_each(|data| data.insts.retain(|inst| inst.op != Op::Removed));
    }
}

impl Rewriter<'_> {
    /// Appends an instruction whose operands are already counted as used.
    #[inline]
    pub fn keep(&mut self, inst: Inst) {
        let insts = &mut self.func.blocks[self.block].insts;
        for def in inst.defs().iter().filter(|def| def.is_virtual()) {
            if self.sites.len() < def.units().end {
                self.sites.resize(def.units().end, None);
            }
            self.sites[def.units()].fill(Some((self.block, insts.len() as u32)));
        }
        insts.push(inst);
    }

    /// Appends a new instruction.
    pub fn push(&mut self, inst: Inst) {
        self.func.each_use(&inst, |reg| self.uses.add(reg, 1));
        self.keep(inst.at(self.loc));
    }

    /// Appends `new`, which takes the place of `old`.
    pub fn replace(&mut self, old: &Inst, new: Inst) {
        if new != *old {
            let mut before: SmallVec<[Reg; 6]> = SmallVec::new();
            self.func.each_use(old, |reg| before.push(reg));
            self.func.each_use(&new, |reg| match before.iter().position(|&known| known == reg) {
                Some(index) => drop(before.swap_remove(index)),
                None => self.uses.add(reg, 1),
            });
        }
        self.keep(new);
    }

    pub fn compute(&mut self, op: Op, uses: &[Reg], imms: &[i32]) -> Reg {
        let inst = self.func.new_inst(op, uses, imms);
        self.push(inst);
        inst.def()
    }

    /// Makes every later use of `old` a use of `new`, which must be virtual.
    pub fn alias(&mut self, old: Reg, new: Reg) {
        debug_assert!(new.is_virtual() && old.class() == new.class());
        for (old, new) in old.parts().zip(new.parts()) {
            self.uses.add(new, self.uses.count(old).saturating_sub(1));
        }
        self.aliases.set(old, new);
    }

    /// The same, where the instruction that is dropped did not read `new`.
    pub fn reuse(&mut self, old: Reg, new: Reg) {
        self.uses.add(new, 1);
        self.alias(old, new);
    }

    fn site(&self, reg: Reg) -> Option<(Block, usize)> {
        let (block, index) = (*self.sites.get(reg.unit())?)?;
        Some((block, index as usize))
    }

    /// The instruction that writes `reg`, or the pair that it is half of.
    pub fn writer(&self, reg: Reg) -> Option<&Inst> {
        self.site(reg).map(|(block, index)| &self.func.blocks[block].insts[index])
    }

    /// The unguarded instruction whose first result is exactly `reg`.
    #[inline]
    pub fn def(&self, reg: Reg) -> Option<Inst> {
        self.writer(reg).filter(|inst| inst.def() == reg && inst.guard.is_none()).copied()
    }

    /// The same, if `reg` has one use and is defined in this block.
    pub fn sole_def(&self, reg: Reg) -> Option<Inst> {
        self.def(reg).filter(|_| self.is_used_once(reg) && self.is_local(reg))
    }

    /// Changes the instruction that writes `reg`, where it stands.
    pub fn change_def(&mut self, reg: Reg, inst: Inst) {
        if let Some((block, index)) = self.site(reg) {
            self.func.blocks[block].insts[index] = inst;
        }
    }

    /// Drops the instruction in this block that writes `reg`, whose one user no longer reads it.
    pub fn discard(&mut self, reg: Reg) {
        self.change_def(reg, Inst::new(Op::Removed, &[], &[]));
        self.sites[reg.units()].fill(None);
        self.has_discards = true;
    }

    pub fn is_local(&self, reg: Reg) -> bool {
        self.site(reg).is_some_and(|(block, _)| block == self.block)
    }

    /// Whether `reg` is made anew each time this block runs.
    pub fn is_own(&self, reg: Reg) -> bool {
        let is_param =
            || self.func.blocks[self.block].params.iter().take(64).any(|param| param.overlaps(reg));
        self.is_local(reg)
            || is_param()
            || self.func.blocks[self.block].insts.first().is_some_and(|first| first.op == Op::Entry)
                && reg.is_virtual()
    }

    /// The instructions after the one in this block that writes `reg`.
    pub fn since_def(&self, reg: Reg) -> Option<&[Inst]> {
        let (block, index) = self.site(reg).filter(|site| site.0 == self.block)?;
        Some(&self.func.blocks[block].insts[index + 1..])
    }

    pub fn use_count(&self, reg: Reg) -> u32 {
        self.uses.count(reg)
    }

    pub fn is_used_once(&self, reg: Reg) -> bool {
        self.use_count(reg) == 1
    }

    pub fn constant(&self, reg: Reg) -> Option<i32> {
        self.writer(reg)
            .filter(|inst| inst.is(Op::Set) && inst.def() == reg)
            .map(|inst| inst.imms[0])
    }
}
