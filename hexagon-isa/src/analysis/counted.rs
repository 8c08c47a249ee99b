//! Counted loops: those whose count is known when they start.
//!
//! ```text
//! preheader: n = count(trips); jump header    ...    end: repeat n, on, out
//! ```
//!
//! Such a loop may have any blocks, other exits and loops inside. It makes no call.

use super::{Cfg, Defs, Linear, Loops};
use crate::mir::{Block, Exit, Function, Regs};
use crate::target::Reg;
use alloc::vec::Vec;

pub(crate) struct CountedLoop {
    /// Its index among the [`Loops`].
    pub index: usize,
    pub preheader: Block,
    pub header: Block,
    /// The block that repeats. Every iteration reaches it, unless it leaves by another exit.
    pub end: Block,
    /// In reverse post-order, with those of inner loops.
    pub blocks: Vec<Block>,
    /// The result of the preheader's `count`.
    pub count: Reg,
    /// The arguments of its first iteration.
    pub firsts: Regs,
    /// A number that is at least 1, or a register. If that holds 0 the loop runs once too.
    pub trips: Linear,
}

impl CountedLoop {
    pub fn new(
        func: &Function,
        cfg: &Cfg,
        defs: &Defs,
        loops: &Loops,
        index: usize,
    ) -> Result<CountedLoop, &'static str> {
        let this = &loops.all[index];
        let repeats = this.blocks.iter().find_map(|&block| match func.blocks[block].exit {
            Exit::Repeat(count) => Some((block, count)),
            _ => None,
        });
        let (end, count) = repeats.ok_or("it is not a hardware loop")?;
        let (preheader, _) = this.simple().ok_or("it has several entries")?;
        let start = func.blocks[preheader].insts.iter().rev().find(|inst| inst.defs() == [count]);
        let start = start.ok_or("its count is set elsewhere")?;
        let trips = match *start.uses() {
            [trips] => defs.constant(func, trips).map_or(Linear::reg(trips), Linear::number),
            _ => Linear::number(start.imms[0]),
        };
        let trips = if trips == Linear::number(0) { Linear::number(1) } else { trips };
        let (firsts, blocks) =
            (func.blocks[preheader].edges[0].args.clone(), loops.all_blocks(cfg, index));
        Ok(CountedLoop { index, preheader, header: this.header, end, blocks, count, firsts, trips })
    }

    /// The same, if the loop is just one block.
    pub fn of_one_block(
        func: &Function,
        cfg: &Cfg,
        defs: &Defs,
        loops: &Loops,
        index: usize,
    ) -> Result<CountedLoop, &'static str> {
        if loops.all[index].height > 0 || loops.all[index].blocks.len() > 1 {
            return Err("it has branches inside");
        }
        CountedLoop::new(func, cfg, defs, loops, index)
    }

    pub fn known_trips(&self) -> Option<u32> {
        self.trips.as_number().map(|trips| trips as u32)
    }

    /// Whether it can be left before its count is up.
    pub fn has_side_exits(&self, func: &Function, loops: &Loops) -> bool {
        let edges = self.blocks.iter().flat_map(|&block| func.blocks[block].successors());
        edges.filter(|&next| !loops.contains(self.index, next)).count() > 1
    }

    pub fn params(&self, func: &Function) -> Regs {
        func.blocks[self.header].params.clone()
    }

    /// For a loop that repeats in its last block: the arguments of its next iteration.
    pub fn nexts(&self, func: &Function) -> Regs {
        let back = &func.blocks[self.end].edges[0];
        assert_eq!(back.target, self.header);
        back.args.clone()
    }
}
