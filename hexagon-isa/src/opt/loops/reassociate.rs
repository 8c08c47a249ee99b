//! Reorders long sums, and chains of logic, so that the operands that come last are added last.
//!
//! ```text
//! s = ((s + a) + b) + c    =>    s = ((a + b) + c) + s
//! ```
//!
//! In a loop the operands that wait for the last iteration are the latest of all, so this shortens
//! the recurrences that bound a pipeline. The result is a chain and not a tree, which keeps each
//! product fusable with its add. Only for loops of one block. Linear.

use crate::analysis::Uses;
use crate::mir::{Block, Function, Inst};
use crate::target::{Kind, Op, Reg};
use alloc::vec::Vec;
use cranelift_codegen::{FxHashMap, FxHashSet};

/// When a value from the last iteration is taken to arrive.
const CARRIED: u32 = 16;
const MAX_OPERANDS: usize = 32;
/// How far up a link may move.
const REACH: usize = 256;

pub(crate) fn run(func: &mut Function) {
    let mut uses = None;
    for position in 0..func.order.len() {
        let block = func.order[position];
        let back_edge = func.blocks[block].successors().position(|next| next == block);
        if let Some(edge) = back_edge {
            let uses = uses.get_or_insert_with(|| Uses::new(func));
            reorder(func, uses, block, edge);
        }
    }
}

/// The operation that a chain through `inst` is made of.
fn chain_op(inst: &Inst) -> Option<Op> {
    let op = if inst.op == Op::Sub { Op::Add } else { inst.op };
    (matches!(op, Op::Add | Op::Xor | Op::Or | Op::And | Op::Add64 | Op::Xor64)
        && inst.is_plain()
        && inst.is_movable())
    .then_some(op)
}

fn reorder(func: &mut Function, uses: &Uses, block: Block, back_edge: usize) {
    let insts = core::mem::take(&mut func.blocks[block].insts);
    let links: FxHashMap<Reg, Inst> = insts
        .iter()
        .filter(|inst| chain_op(inst).is_some())
        .map(|inst| (inst.def(), *inst))
        .collect();
    let inner = |reg: Reg, op: Op| {
        links.get(&reg).filter(|link| chain_op(link) == Some(op) && uses.count(reg) == 1)
    };
    let absorbed = links.values().flat_map(|link| {
        link.uses().iter().filter(|&&reg| chain_op(link).is_some_and(|op| inner(reg, op).is_some()))
    });
    let absorbed: FxHashSet<Reg> = absorbed.copied().collect();

    let mut times: FxHashMap<usize, u32> = FxHashMap::default();
    let data = &func.blocks[block];
    // A counter, or a value that only moves along, does not wait for the last iteration's work.
    let work = insts.iter().filter(|inst| inst.op != Op::AddImm && inst.kind() != Kind::Load);
    let worked: FxHashSet<usize> = work.flat_map(Inst::defs).flat_map(|def| def.units()).collect();
    for (&param, &next) in data.params.iter().zip(&data.edges[back_edge].args) {
        let waits = worked.contains(&next.unit());
        times.extend(param.units().map(|unit| (unit, if waits { CARRIED } else { 0 })));
    }

    let results = insts.iter().flat_map(Inst::defs).flat_map(|def| def.units());
    let positions: FxHashMap<usize, usize> = results.zip(0..).collect();
    let mut out: Vec<Inst> = Vec::with_capacity(insts.len());
    for inst in &insts {
        let mut made = Vec::new();
        let time = |reg: &Reg| times.get(&reg.unit()).copied().unwrap_or(0);
        match chain_op(inst).filter(|_| !absorbed.contains(&inst.def())) {
            Some(op) => {
                // Each operand, and whether it is subtracted.
                let (mut operands, mut pending) = (
                    Vec::new(),
                    alloc::vec![(inst.regs[2], inst.op == Op::Sub), (inst.regs[1], false)],
                );
                while let Some((reg, minus)) = pending.pop() {
                    match inner(reg, op).filter(|_| operands.len() + pending.len() < MAX_OPERANDS) {
                        Some(link) => pending.extend([
                            (link.regs[2], minus != (link.op == Op::Sub)),
                            (link.regs[1], minus),
                        ]),
                        None => operands.push((reg, minus)),
                    }
                }
                operands.sort_by_key(|(reg, _)| (time(reg), positions.get(&reg.unit())));
                chain(func, &mut made, inst, op, &operands);
            }
            None => made.push(*inst),
        }
        let is_chain = made.len() > 1;
        for inst in made {
            let ready = inst
                .uses()
                .iter()
                .map(|reg| times.get(&reg.unit()).copied().unwrap_or(0))
                .max()
                .unwrap_or(0)
                + 1;
            times.extend(inst.defs().iter().flat_map(|def| def.units()).map(|unit| (unit, ready)));
            // A link follows its operands at once, or they would all be live together.
            let feeds = |other: &Inst| {
                let mut feeds = false;
                func.each_def(other, |def| {
                    feeds |= inst.uses().iter().any(|reg| reg.overlaps(def))
                });
                feeds
            };
            let later = out.iter().rev().take(if is_chain { REACH } else { 0 });
            out.insert(out.len() - later.take_while(|other| !feeds(other)).count(), inst);
        }
    }
    func.blocks[block].insts = out;
}

/// Appends the chain that gives `root`'s result. The links that it replaces are left to die.
fn chain(func: &mut Function, out: &mut Vec<Inst>, root: &Inst, op: Op, operands: &[(Reg, bool)]) {
    let (mut sum, mut is_negated) = operands[0];
    for &(reg, minus) in &operands[1..] {
        let (op, pair) = match (is_negated, minus) {
            (false, true) => (Op::Sub, [sum, reg]),
            (true, false) => (Op::Sub, [reg, sum]),
            _ => (op, [sum, reg]),
        };
        out.push(func.new_inst(op, &pair, &[]).at(root.loc));
        (sum, is_negated) = (out[out.len() - 1].def(), is_negated && minus);
    }
    out.last_mut().expect("a chain has two operands").regs[0] = root.def();
}
