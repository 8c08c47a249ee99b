//! Which registers hold values that are still needed.

use super::{Cfg, Defs};
use crate::inst::{Class, Reg, RegSet};
use crate::mir::{Block, Function, Inst};
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::entity::EntityRef;

/// The virtual words and predicates that are live at the end of each block, edge arguments and
/// the exit's operand included. A pair counts as its halves.
pub(crate) struct Liveness {
    out: Vec<Vec<Reg>>,
}

impl Liveness {
    /// Walks up from each use to its definition, so the cost is the size of the answer.
    pub fn new(func: &Function, cfg: &Cfg) -> Liveness {
        let defs = Defs::new(func);
        // Each use that leaves its block, or sits at the end of it, sorted by register.
        let mut uses: Vec<(Reg, Block, bool)> = Vec::new();
        for &block in &func.order {
            let mut note = |reg: Reg, at_end: bool| {
                if defs.block(reg).is_some_and(|home| at_end || home != block) {
                    uses.extend(reg.parts().map(|part| (part, block, at_end)));
                }
            };
            let data = &func.blocks[block];
            data.insts.iter().for_each(|inst| func.each_use(inst, |reg| note(reg, false)));
            data.exit_uses().for_each(|reg| note(reg, true));
        }
        uses.sort_unstable_by_key(|&(reg, ..)| reg);

        let mut out: Vec<Vec<Reg>> = vec![Vec::new(); func.blocks.len()];
        let mut last_live_in = vec![Reg::NONE; func.blocks.len()];
        let mut work = Vec::new();
        for (reg, block, at_end) in uses {
            let home = defs.block(reg);
            let mut live_out = |block: Block| {
                if out[block.index()].last() != Some(&reg) {
                    out[block.index()].push(reg);
                }
            };
            if at_end {
                live_out(block);
            }
            work.push(block);
            while let Some(block) = work.pop() {
                if Some(block) != home
                    && core::mem::replace(&mut last_live_in[block.index()], reg) != reg
                {
                    for pred in cfg.preds(block) {
                        live_out(pred.block);
                        work.push(pred.block);
                    }
                }
            }
        }
        Liveness { out }
    }

    /// In ascending order.
    pub fn out(&self, block: Block) -> &[Reg] {
        &self.out[block.index()]
    }

    /// How many words are live at the end of `block`.
    pub fn words_out(&self, block: Block) -> usize {
        self.out(block).iter().filter(|reg| reg.class() == Class::Word).count()
    }
}

/// After allocation: the physical registers that are live at the start of each block.
pub(crate) struct PhysicalLiveness {
    live_in: Vec<RegSet>,
    always: RegSet,
}

impl PhysicalLiveness {
    /// `always` is live everywhere.
    pub fn new(func: &Function, always: RegSet) -> PhysicalLiveness {
        let mut this = PhysicalLiveness { live_in: vec![always; func.blocks.len()], always };
        let mut killed = vec![RegSet::EMPTY; func.blocks.len()];
        for &block in &func.order {
            let data = &func.blocks[block];
            let mut live = data.exit_reads();
            for inst in data.insts.iter().rev() {
                live = this.before(func, inst, live);
                killed[block.index()] |= func.writes(inst);
            }
            this.live_in[block.index()] |= live;
        }
        let cfg = Cfg::in_order(func);
        let mut work = func.order.clone();
        while let Some(block) = work.pop() {
            for pred in cfg.preds(block) {
                let index = pred.block.index();
                let more = this.live_in[block.index()] - killed[index] - this.live_in[index];
                if !more.is_empty() {
                    this.live_in[index] |= more;
                    work.push(pred.block);
                }
            }
        }
        this
    }

    pub fn live_in(&self, block: Block) -> RegSet {
        self.live_in[block.index()]
    }

    /// What is live after the last instruction of `block`.
    pub fn live_out(&self, func: &Function, block: Block) -> RegSet {
        let data = &func.blocks[block];
        let own = self.always | data.exit_reads();
        data.successors().fold(own, |live, next| live | self.live_in(next))
    }

    /// What is live before `inst`, given what is live after it.
    pub fn before(&self, func: &Function, inst: &Inst, after: RegSet) -> RegSet {
        (after - func.writes(inst)) | func.reads(inst) | self.always
    }
}
