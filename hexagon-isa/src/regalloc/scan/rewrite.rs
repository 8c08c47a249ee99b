//! Puts each value's home in its place. One that lives in a slot goes through a temporary register.

use super::super::assign::Inserted;
use super::super::parallel::{self, Location, Moves};
use super::{Homes, TEMPORARIES};
use crate::mir::{Block, CallId, Exit, Function, Inst, Link};
use crate::target::Reg;
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::entity::{EntityRef, SecondaryMap};

struct Rewriter<'a> {
    homes: &'a Homes,
    out: Vec<Inst>,
    /// Where the function's own instructions are in `out`.
    originals: Vec<usize>,
    /// The pairs of `TEMPORARIES` take turns. No instruction needs more than there are.
    turn: u32,
}

/// Each successor of a `try_call` must have no other predecessor. The result is empty unless `checking`.
pub(in crate::regalloc) fn apply(func: &mut Function, homes: &Homes, checking: bool) -> Inserted {
    let mut inserted = vec![Vec::new(); if checking { func.blocks.len() } else { 0 }];
    let mut rewriter = Rewriter { homes, out: Vec::new(), originals: Vec::new(), turn: 0 };
    // Nothing can follow a `try_call` in its block, so its results are moved where it leads.
    let mut arriving = SecondaryMap::<Block, Option<CallId>>::new();
    let mut calls = Vec::new();
    for position in 0..func.order.len() {
        let block = func.order[position];
        if let Some(call) = arriving[block] {
            rewriter.take_results(func, call);
        }
        let data = &func.blocks[block];
        for (index, inst) in data.insts.iter().enumerate() {
            let Link::Call(call) = inst.link else {
                rewriter.inst(*inst);
                continue;
            };
            calls.push(call);
            rewriter.call(func, *inst, call);
            if data.exit == Exit::Invoke && index + 1 == data.insts.len() {
                data.successors().for_each(|next| arriving[next] = Some(call));
            } else {
                rewriter.take_results(func, call);
            }
        }
        for edge in data.edges.iter().filter(|edge| !edge.args.is_empty()) {
            let params = func.blocks[edge.target].params.iter().flat_map(|reg| reg.parts());
            rewriter.move_at_once(params.zip(edge.args.iter().flat_map(|reg| reg.parts())));
        }
        let data = &mut func.blocks[block];
        data.edges.iter_mut().for_each(|edge| edge.args.clear());
        data.map_exit_uses(|reg| rewriter.input(reg));
        if checking {
            inserted[block.index()] = vec![true; rewriter.out.len()];
            rewriter.originals.iter().for_each(|&at| inserted[block.index()][at] = false);
        }
        rewriter.originals.clear();
        data.insts.clear();
        data.insts.append(&mut rewriter.out);
    }
    for call in calls {
        let call = &mut func.calls[call];
        call.args.iter_mut().chain(&mut call.results).for_each(|fixed| fixed.value = fixed.place);
    }
    func.blocks.values_mut().for_each(|data| data.params.clear());
    inserted
}

impl Rewriter<'_> {
    fn temporary(&mut self, like: Reg) -> Reg {
        self.turn = (self.turn + 2) % TEMPORARIES.len() as u32;
        Reg::physical(like.class(), TEMPORARIES.start + self.turn)
    }

    fn register_for(&mut self, reg: Reg) -> Reg {
        match self.homes.of(reg) {
            Location::Reg(place) => place,
            Location::Slot(_) => self.temporary(reg),
        }
    }

    /// Brings `reg` to `place`, if it is not there.
    fn fetch(&mut self, place: Reg, reg: Reg) {
        match self.homes.of(reg) {
            Location::Reg(home) if home == place => {}
            Location::Reg(home) => self.out.push(Inst::copy(place, home)),
            Location::Slot(offset) => self.out.push(parallel::fill(place, offset)),
        }
    }

    fn input(&mut self, reg: Reg) -> Reg {
        let place = self.register_for(reg);
        self.fetch(place, reg);
        place
    }

    fn push_original(&mut self, inst: Inst) {
        self.originals.push(self.out.len());
        self.out.push(inst);
    }

    fn inst(&mut self, original: Inst) {
        let mut inst = original;
        for (operand, field) in original.row().regs.iter().enumerate() {
            let reg = original.regs[operand];
            inst.regs[operand] = match field.tied {
                _ if operand < original.defs().len() => self.register_for(reg),
                Some(def) => {
                    let place = inst.regs[usize::from(def)];
                    self.fetch(place, reg);
                    place
                }
                None => self.input(reg),
            };
        }
        if let Some(guard) = &mut inst.guard {
            guard.pred = self.input(guard.pred);
            if original.otherwise.is_some() {
                inst.otherwise = inst.def();
                self.fetch(inst.def(), original.otherwise);
            }
        }
        self.push_original(inst);
        for (&def, &place) in original.defs().iter().zip(inst.defs()) {
            if let Location::Slot(offset) = self.homes.of(def) {
                self.out.push(parallel::spill(place, offset));
            }
        }
    }

    fn call(&mut self, func: &Function, mut inst: Inst, call: CallId) {
        let args = &func.calls[call].args;
        // An argument may overwrite the callee's address.
        for callee in inst.uses_mut().iter_mut().filter(|callee| callee.is_virtual()) {
            let is_safe = |home: &Reg| args.iter().all(|arg| arg.place != *home);
            let place = self.homes.register(*callee).filter(is_safe);
            let place = place.unwrap_or(Reg::word(TEMPORARIES.start));
            self.fetch(place, core::mem::replace(callee, place));
        }
        self.move_at_once(args.iter().map(|arg| (arg.place, arg.value)));
        self.push_original(inst);
    }

    fn take_results(&mut self, func: &Function, call: CallId) {
        self.move_at_once(func.calls[call].results.iter().map(|it| (it.value, it.place)));
    }

    /// Each of `moves` is a unit and its source.
    fn move_at_once(&mut self, moves: impl Iterator<Item = (Reg, Reg)>) {
        let moves: Moves = moves
            .map(|(to, from)| (self.homes.of(to), self.homes.of(from)))
            .filter(|(to, from)| to != from)
            .collect();
        let mut turn = self.turn;
        parallel::in_sequence(moves, &mut self.out, || {
            turn = (turn + 1) % TEMPORARIES.len() as u32;
            Reg::word(TEMPORARIES.start + turn)
        });
    }
}
