//! Hardware loops of one block, which are what unrolling and pipelining work on.

use crate::analysis::{Defs, Linear, Loops};
use crate::inst::{Class, Op, Reg};
use crate::mir::{Block, Edge, Exit, Function, Inst, Link, Regs};
use crate::passes::rewrite::Renaming;
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;

pub(super) struct SingleBlock {
    pub preheader: Block,
    pub body: Block,
    /// The `loop0` in the preheader.
    pub set_up: Inst,
    /// At least 1, unless a register holds 0, which runs the body once too.
    pub trips: Linear,
}

impl SingleBlock {
    pub fn new(
        func: &Function,
        defs: &Defs,
        loops: &Loops,
        index: usize,
    ) -> Result<SingleBlock, &'static str> {
        let this = &loops.all[index];
        let body = this.header;
        if this.blocks.len() > 1 {
            return Err("it has branches inside");
        }
        let Exit::EndLoop(hardware) = func.blocks[body].exit else {
            return Err("it is not a hardware loop");
        };
        let preheader = this.preheader.ok_or("it has several entries")?;
        let set_up = func.blocks[preheader]
            .insts
            .iter()
            .rev()
            .find(|inst| inst.link == Link::Loop(hardware));
        let set_up = *set_up.ok_or("its count is set elsewhere")?;
        let trips = match *set_up.uses() {
            [count] => defs.constant(func, count).map_or(Linear::reg(count), Linear::number),
            _ => Linear::number(set_up.imms[1]),
        };
        let trips = if trips == Linear::number(0) { Linear::number(1) } else { trips };
        Ok(SingleBlock { preheader, body, set_up, trips })
    }

    pub fn known_trips(&self) -> Option<u32> {
        self.trips.as_number().map(|trips| trips as u32)
    }

    pub fn params(&self, func: &Function) -> Regs {
        func.blocks[self.body].params.clone()
    }

    pub fn firsts(&self, func: &Function) -> Regs {
        func.blocks[self.preheader].edges[0].args.clone()
    }

    pub fn nexts(&self, func: &Function) -> Regs {
        func.blocks[self.body].edges[0].args.clone()
    }

    /// A block that starts the loop, given its arguments and then its count.
    pub fn new_entry(&self, func: &mut Function) -> Block {
        let (entry, trips) = (super::block_before(func, self.body), func.new_reg(Class::Word));
        let op = if self.set_up.row().writes.touches(Reg::LC0) { Op::Loop0 } else { Op::Loop1 };
        func.blocks[entry].params.push(trips);
        func.blocks[entry].insts.push(self.set_up.replaced(op, &[trips], &[0]));
        entry
    }

    /// Appends `trips` iterations to `block`, starting from `firsts`, and has it leave the loop.
    pub fn append_copies(&self, func: &mut Function, block: Block, firsts: &[Reg], trips: u32) {
        let (body, mut renaming) = (func.blocks[self.body].clone(), Renaming::default());
        body.params.iter().zip(firsts).for_each(|(&param, &first)| renaming.set(param, first));
        for trip in 0..trips {
            if trip > 0 {
                advance(&mut renaming, &body.params, &body.edges[0].args);
            }
            for inst in &body.insts {
                let copy = renaming.copy(func, inst);
                func.blocks[block].insts.push(copy);
            }
        }
        let args = body.edges[1].args.iter().map(|&arg| renaming.get(arg)).collect();
        func.blocks[block].jump(Edge { target: body.edges[1].target, args });
    }

    pub fn remove_set_up(&self, func: &mut Function) {
        func.blocks[self.preheader].insts.retain(|inst| inst.link != self.set_up.link);
    }
}

/// Starts another iteration: each parameter now stands for what its argument did.
pub(super) fn advance(renaming: &mut Renaming, params: &[Reg], nexts: &[Reg]) {
    let values: Regs = nexts.iter().map(|&next| renaming.get(next)).collect();
    params.iter().zip(values).for_each(|(&param, value)| renaming.set(param, value));
}

/// Gives each of these loops a block of its own to leave to, and makes every value that the loop
/// hands on an argument of that edge. A copy of the loop can then leave to the same block.
pub(super) fn close(func: &mut Function, defs: &Defs, bodies: impl Iterator<Item = Block>) {
    let mut exits = SecondaryMap::<Block, Option<Block>>::new();
    bodies.for_each(|body| exits[body] = Some(func.split_edge(body, 1)));
    let mut renaming = Renaming::default();
    let mut escaping: Vec<(Block, Reg)> = Vec::new();
    for &block in &func.order {
        let mut note = |reg: Reg| {
            if let Some(home) =
                defs.block(reg).filter(|&home| home != block && exits[home].is_some())
            {
                escaping.push((home, reg));
            }
        };
        func.blocks[block].insts.iter().for_each(|inst| func.each_use(inst, &mut note));
        func.blocks[block].exit_uses().for_each(note);
    }
    // Pairs first, so that their halves need no parameters of their own.
    escaping.sort_by_key(|&(_, reg)| !reg.is_pair());
    for (body, reg) in escaping {
        if let (None, Some(exit)) = (renaming.find(reg), exits[body]) {
            let param = renaming.fresh(func, reg);
            func.blocks[exit].params.push(param);
            func.blocks[body].edges[1].args.push(reg);
        }
    }
    for position in 0..func.order.len() {
        let block = func.order[position];
        func.map_block_uses(block, |reg| {
            if defs.block(reg) == Some(block) { reg } else { renaming.get(reg) }
        });
    }
}
