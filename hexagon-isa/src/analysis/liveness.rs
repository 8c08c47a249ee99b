//! Which registers hold values that are still needed.

use super::{Cfg, Defs};
use crate::mir::{Block, Function, Inst};
use crate::target::{Class, Reg, RegSet};
use alloc::vec;
use alloc::vec::Vec;
use core::ops::{Index, Range};
use cranelift_codegen::entity::EntityRef;

/// The virtual words and predicates that are live at the end of each block, edge arguments and
/// the exit's operand included. A pair counts as its halves.
pub(crate) struct Liveness {
    /// `regs[starts[b]..starts[b + 1]]` are those of block `b`.
    starts: Vec<u32>,
    regs: Vec<Reg>,
}

impl Liveness {
    /// Walks up from each use to its definition, so the cost is the size of the answer.
    pub fn new(func: &Function, cfg: &Cfg, defs: &Defs) -> Liveness {
        // Each use that leaves its block, or sits at the end of it, sorted by register.
        let mut uses: Vec<(Reg, Block, bool)> = Vec::with_capacity(func.units());
        for &block in &func.order {
            let mut note = |reg: Reg, at_end: bool| {
                if defs.block(reg).is_some_and(|home| at_end || home != block) {
                    reg.parts().for_each(|part| uses.push((part, block, at_end)));
                }
            };
            let data = &func.blocks[block];
            data.insts.iter().for_each(|inst| func.each_use(inst, |reg| note(reg, false)));
            data.exit_uses().for_each(|reg| note(reg, true));
        }
        let (_, uses) = grouped(func.units(), &uses, |&entry| (entry.0.unit(), entry));

        let mut found: Vec<(Block, Reg)> = Vec::with_capacity(uses.len());
        // For each block, the last register that was found live at its start, and at its end.
        let mut last = vec![[Reg::NONE; 2]; func.blocks.len()];
        let mut work = Vec::new();
        for (reg, block, at_end) in uses {
            let home = defs.block(reg);
            let mut reach = |work: &mut Vec<Block>, block: Block, at_end: bool| {
                let [live_in, live_out] = &mut last[block.index()];
                if at_end && core::mem::replace(live_out, reg) != reg {
                    found.push((block, reg));
                }
                if core::mem::replace(live_in, reg) != reg && Some(block) != home {
                    work.push(block);
                }
            };
            reach(&mut work, block, at_end);
            while let Some(block) = work.pop() {
                cfg.preds(block).iter().for_each(|pred| reach(&mut work, pred.block, true));
            }
        }
        let (starts, regs) =
            grouped(func.blocks.len(), &found, |&(block, reg)| (block.index(), reg));
        Liveness { starts, regs }
    }

    /// In ascending order.
    pub fn out(&self, block: Block) -> &[Reg] {
        &self.regs[self.starts[block.index()] as usize..self.starts[block.index() + 1] as usize]
    }

    /// What is live at the start of each block. Its parameters count.
    pub fn at_starts(&self, func: &Function) -> LiveIn {
        let mut live_in = LiveIn {
            spans: vec![0..0; func.blocks.len()],
            regs: Vec::with_capacity(self.regs.len()),
        };
        // For each unit, the last block in which it was made or listed.
        let mut seen: Vec<Option<Block>> = vec![None; func.units()];
        for &block in &func.order {
            let (insts, start) = (&func.blocks[block].insts, live_in.regs.len());
            insts
                .iter()
                .for_each(|inst| func.each_def(inst, |reg| seen[reg.units()].fill(Some(block))));
            let mut note = |part: Reg| {
                if part.is_virtual() && seen[part.unit()].replace(block) != Some(block) {
                    live_in.regs.push(part);
                }
            };
            self.out(block).iter().for_each(|&reg| note(reg));
            insts
                .iter()
                .for_each(|inst| func.each_use(inst, |reg| reg.parts().for_each(&mut note)));
            live_in.regs[start..].sort_unstable();
            live_in.spans[block.index()] = start..live_in.regs.len();
        }
        live_in
    }

    /// How many words are live at the end of `block`.
    pub fn words_out(&self, block: Block) -> usize {
        self.out(block).iter().filter(|reg| reg.class() == Class::Word).count()
    }
}

/// Indexed by a block, it gives registers in ascending order.
pub(crate) struct LiveIn {
    spans: Vec<Range<usize>>,
    regs: Vec<Reg>,
}

impl Index<Block> for LiveIn {
    type Output = [Reg];
    fn index(&self, block: Block) -> &[Reg] {
        &self.regs[self.spans[block.index()].clone()]
    }
}

/// A counting sort of `items`, which `split` makes a key below `keys` and a value of. Returns where
/// each key starts, and the values.
pub(crate) fn grouped<T, V: Copy>(
    keys: usize,
    items: &[T],
    split: impl Fn(&T) -> (usize, V),
) -> (Vec<u32>, Vec<V>) {
    let mut starts = vec![0u32; keys + 2];
    items.iter().for_each(|item| starts[split(item).0 + 2] += 1);
    (1..starts.len()).for_each(|key| starts[key] += starts[key - 1]);
    let mut values = items.first().map_or(Vec::new(), |first| vec![split(first).1; items.len()]);
    for (key, value) in items.iter().map(split) {
        values[starts[key + 1] as usize] = value;
        starts[key + 1] += 1;
    }
    (starts, values)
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
        let cfg = Cfg::of(func);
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
