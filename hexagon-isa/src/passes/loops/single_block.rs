//! Hardware loops of one block, which are what the passes that copy loops work on.

use super::hardware::{new_loop, set_up};
use super::overlap::{MAX_TESTED_TRIPS, Streams};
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
    /// The arguments of its first iteration.
    pub firsts: Regs,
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
        let firsts = func.blocks[preheader].edges[0].args.clone();
        Ok(SingleBlock { preheader, body, set_up, firsts, trips })
    }

    pub fn known_trips(&self) -> Option<u32> {
        self.trips.as_number().map(|trips| trips as u32)
    }

    pub fn params(&self, func: &Function) -> Regs {
        func.blocks[self.body].params.clone()
    }

    pub fn nexts(&self, func: &Function) -> Regs {
        func.blocks[self.body].edges[0].args.clone()
    }

    /// A block that starts the loop, given its arguments and then its count.
    fn new_entry(&self, func: &mut Function) -> Block {
        let (entry, trips) = (super::block_before(func, self.body), func.new_reg(Class::Word));
        let op = if self.set_up.row().writes.touches(Reg::LC0) { Op::Loop0 } else { Op::Loop1 };
        func.blocks[entry].params.push(trips);
        func.blocks[entry].insts.push(self.set_up.replaced(op, &[trips], &[0]));
        entry
    }

    /// Appends tests that the loop runs at least `least` times and, if there is a `window`, that
    /// its streams stay that many iterations apart. Returns their predicates.
    pub fn long_and_apart(
        &self,
        func: &mut Function,
        out: &mut Vec<Inst>,
        streams: &mut Streams,
        least: i32,
        window: Option<i32>,
    ) -> Vec<Reg> {
        let (trips, mut holds) = (self.trips.build(func, out), Vec::new());
        let is_bounded = self.known_trips().is_some_and(|trips| trips <= MAX_TESTED_TRIPS as u32);
        if window.is_some() && streams.tests_lengths() && !is_bounded {
            let spare = func.emit(out, Op::AddImm, &[trips], &[-least]);
            holds.push(func.emit(out, Op::CmpLeuImm, &[spare], &[MAX_TESTED_TRIPS]));
        } else if self.known_trips().is_none() {
            holds.push(func.emit(out, Op::CmpGtuImm, &[trips], &[least - 1]));
        }
        holds.extend(
            window.into_iter().flat_map(|window| streams.tests(func, out, &self.trips, window)),
        );
        holds
    }

    /// Ends the preheader with `tests`, and goes to `fast` if there is no predicate or it holds.
    /// Otherwise the loop runs as it is, `trips` times. Returns the block that starts it then.
    pub fn choose(
        &self,
        func: &mut Function,
        mut tests: Vec<Inst>,
        holds: Option<Reg>,
        fast: Block,
        trips: Reg,
    ) -> Block {
        self.remove_set_up(func);
        let args = self.firsts.iter().copied().chain([trips]).collect();
        let (entry, data) = (self.new_entry(func), &mut func.blocks[self.preheader]);
        data.insts.append(&mut tests);
        match holds {
            Some(holds) => data.branch(holds, Edge::to(fast), Edge { target: entry, args }),
            None => data.jump(Edge::to(fast)),
        }
        data.likely_edge = holds.map(|_| 0);
        entry
    }

    /// Makes a loop like this one that runs `insts`, `trips` times from `firsts`. Returns its
    /// preheader and its body.
    pub fn copy(
        &self,
        func: &mut Function,
        insts: &[Inst],
        firsts: Regs,
        trips: &Linear,
    ) -> (Block, Block) {
        let [preheader, body] = [(); 2].map(|()| func.new_block(false));
        let (hardware, mut start) = (new_loop(func, 0), Vec::new());
        set_up(hardware, func, trips, &mut start);
        func.blocks[preheader].insts = start;
        func.blocks[preheader].jump(Edge { target: body, args: firsts });

        let (mut copy, mut renaming) = (func.blocks[self.body].clone(), Renaming::default());
        copy.params.iter_mut().for_each(|param| *param = renaming.fresh(func, *param));
        copy.insts = insts.iter().map(|inst| renaming.copy(func, inst)).collect();
        copy.map_exit_uses(|reg| renaming.get(reg));
        (copy.exit, copy.edges[0].target) = (Exit::EndLoop(hardware), body);
        func.blocks[body] = copy;
        (preheader, body)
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
