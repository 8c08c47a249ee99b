//! Copies of counted loops, and the choice between them. The loops must be closed.

use crate::analysis::{CountedLoop, Linear};
use crate::edit::{Cloned, Renaming, block_before, clone_region};
use crate::mir::{Block, Edge, Function, Inst, Regs};
use crate::target::{Class, Op, Reg};
use alloc::vec::Vec;

/// Appends the start of a counted loop, and returns what its end repeats by.
pub(crate) fn start_count(func: &mut Function, out: &mut Vec<Inst>, trips: &Linear) -> Reg {
    match trips.as_number().filter(|&number| Op::CountImm.row().fits(&[number])) {
        Some(number) => func.emit(out, Op::CountImm, &[], &[number]),
        None => {
            let trips = trips.build(func, out);
            func.emit(out, Op::Count, &[trips], &[])
        }
    }
}

impl CountedLoop {
    /// Ends the preheader with `tests`, and goes to `fast` if there is no predicate or it holds.
    /// Otherwise the loop runs as it is, `trips` times. Returns the block that starts it then, which
    /// takes the loop's arguments and a count.
    pub fn choose(
        &self,
        func: &mut Function,
        mut tests: Vec<Inst>,
        holds: Option<Reg>,
        fast: Block,
        trips: Reg,
    ) -> Block {
        let (entry, own_trips) = (block_before(func, self.header), func.new_reg(Class::Word));
        func.blocks[entry].params.push(own_trips);
        func.blocks[entry].insts.push(Inst::new(Op::Count, &[self.count, own_trips], &[]));

        let args = self.firsts.iter().copied().chain([trips]).collect();
        let data = &mut func.blocks[self.preheader];
        data.insts.retain(|inst| inst.defs() != [self.count]);
        data.insts.append(&mut tests);
        match holds {
            Some(holds) => data.branch(holds, Edge::to(fast), Edge { target: entry, args }),
            None => data.jump(Edge::to(fast)),
        }
        data.likely_edge = holds.map(|_| 0);
        entry
    }

    /// Makes a loop like this one that runs `trips` times from `firsts`. Returns its preheader and
    /// its blocks.
    pub fn copy(&self, func: &mut Function, firsts: Regs, trips: &Linear) -> (Block, Cloned) {
        let (preheader, mut insts, mut names) =
            (func.new_block(false), Vec::new(), Renaming::default());
        names.set(self.count, start_count(func, &mut insts, trips));
        let cloned = clone_region(func, &self.blocks, &mut names);
        func.blocks[preheader].insts = insts;
        func.blocks[preheader].jump(Edge { target: cloned.block(self.header), args: firsts });
        (preheader, cloned)
    }

    /// Has `block` go on to `trips` iterations, written out one after the other, from `firsts`.
    pub fn append_copies(&self, func: &mut Function, block: Block, firsts: &[Reg], trips: u32) {
        func.blocks[block].jump(Edge { target: self.header, args: firsts.into() });
        // The edges that lead to the next copy.
        let mut onward = alloc::vec![(block, 0)];
        for trip in 1..=trips {
            let cloned = clone_region(func, &self.blocks, &mut Renaming::default());
            let header = cloned.block(self.header);
            onward.drain(..).for_each(|(from, edge)| func.blocks[from].edges[edge].target = header);
            let end = &mut func.blocks[cloned.block(self.end)];
            end.jump(end.edges[usize::from(trip == trips)].clone());
            for copy in self.blocks.iter().map(|&original| cloned.block(original)) {
                let targets = func.blocks[copy].successors().enumerate();
                onward.extend(targets.filter(|edge| edge.1 == header).map(|edge| (copy, edge.0)));
                func.blocks[copy].usual_trips = None;
            }
        }
    }
}

/// Starts another iteration: each parameter now stands for what its argument did.
pub(crate) fn advance(renaming: &mut Renaming, params: &[Reg], nexts: &[Reg]) {
    let values: Regs = nexts.iter().map(|&next| renaming.get(next)).collect();
    params.iter().zip(values).for_each(|(&param, value)| renaming.set(param, value));
}
