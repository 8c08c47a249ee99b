//! Replaces small triangles and diamonds by straight-line code.
//!
//! ```text
//! branch p, yes, join(b); yes: a = memw(x); jump join(a)    =>    if (p) a = memw(x); d = mux(p,a,b)
//! ```
//!
//! Computations run on both paths, and loads and stores are predicated. A branch costs no packet of
//! its own, so the gain is in the packets that the join would have cut short; that pays only for
//! short arms, or in an inner loop that may then be pipelined. Inner shapes go first. Linear.

use crate::analysis::Loops;
use crate::mir::{Block, Edge, Exit, Function, Guard, Inst};
use crate::target::{Bank, Kind, Op, Reg};
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;

/// The most instructions in both arms and their muxes, and the longest chain in an arm.
const LIMITS: (usize, u8) = (6, 2);
const INNER_LOOP_LIMITS: (usize, u8) = (14, 4);

pub(crate) fn run(func: &mut Function) -> bool {
    let (cfg, loops) = Loops::find(func);
    // The loops that could become one block with no call.
    let can_flatten = loops.all.iter().enumerate().map(|(index, this)| {
        let blocks = || this.blocks.iter().map(|&block| &func.blocks[block]);
        let exits = blocks()
            .flat_map(|data| data.successors())
            .filter(|&next| !loops.contains(index, next));
        this.height == 0
            && exits.count() <= 1
            && blocks().flat_map(|data| &data.insts).all(|inst| inst.kind() != Kind::Call)
    });
    let can_flatten: Vec<bool> = can_flatten.collect();
    let mut preds = SecondaryMap::<Block, usize>::new();
    func.order.iter().for_each(|&block| preds[block] = cfg.preds(block).len());
    let mut changed = false;
    for position in (0..func.order.len()).rev() {
        let block = func.order[position];
        let is_tight = loops.innermost(block).is_some_and(|index| can_flatten[index]);
        changed |=
            convert(func, &mut preds, block, if is_tight { INNER_LOOP_LIMITS } else { LIMITS })
                .is_some();
    }
    if changed {
        func.sort_blocks();
    }
    changed
}

/// One way from the branch to the join.
struct Arm {
    block: Option<Block>,
    onward: Edge,
}

fn convert(
    func: &mut Function,
    preds: &mut SecondaryMap<Block, usize>,
    head: Block,
    limits: (usize, u8),
) -> Option<()> {
    let Exit::Branch(pred) = func.blocks[head].exit else { return None };
    let direct = |index: usize| Arm { block: None, onward: func.blocks[head].edges[index].clone() };
    let through = |index: usize| {
        let block = func.blocks[head].edges[index].target;
        let data = &func.blocks[block];
        let is_arm = preds[block] == 1
            && data.exit == Exit::Jump
            && data.params.is_empty()
            && data.cold == func.blocks[head].cold;
        (is_arm && data.insts.len() <= limits.0)
            .then(|| Arm { block: Some(block), onward: data.edges[0].clone() })
    };
    let shapes = [
        (through(0), through(1)),
        (through(0), Some(direct(1))),
        (Some(direct(0)), through(1)),
        (Some(direct(0)), Some(direct(1))),
    ];
    let arms: [Arm; 2] = shapes.into_iter().find_map(|(yes, no)| {
        Some([yes?, no?]).filter(|[a, b]| a.onward.target == b.onward.target)
    })?;

    let insts = |arm: &Arm| arm.block.map_or(&[][..], |block| &func.blocks[block].insts);
    let choices = || arms[0].onward.args.iter().copied().zip(arms[1].onward.args.iter().copied());
    let cost = arms.iter().flat_map(insts).map(cost).sum::<Option<usize>>()?
        + choices().filter(|(a, b)| a != b).count();
    if cost > limits.0
        || arms.iter().any(|arm| depth(insts(arm)) > limits.1)
        || choices().any(|(a, _)| a.bank() != Bank::General)
    {
        return None;
    }

    let choices: Vec<(Reg, Reg)> = choices().collect();
    for (arm, sense) in arms.iter().zip([true, false]) {
        for inst in arm
            .block
            .map(|block| core::mem::take(&mut func.blocks[block].insts))
            .unwrap_or_default()
        {
            let inst = if is_speculated(&inst) {
                inst
            } else {
                predicate(func, head, inst, Guard::when(pred, sense))
            };
            func.blocks[head].insts.push(inst);
        }
    }
    let args = choices.into_iter().map(|(a, b)| match a == b {
        true => a,
        false => {
            func.append(head, if a.is_pair() { Op::Mux64 } else { Op::Mux }, &[pred, a, b], &[])
        }
    });
    let edge = Edge { target: arms[0].onward.target, args: args.collect() };
    preds[edge.target] -= 1;
    func.blocks[head].jump(edge);
    absorb_join(func, preds, head, limits.0);
    Some(())
}

/// Even a load that is safe anywhere is not, since its address may come from a predicated one.
fn is_speculated(inst: &Inst) -> bool {
    inst.kind().is_pure() && inst.is_movable()
}

/// What it adds to the straight-line code; `None` if it cannot be there.
fn cost(inst: &Inst) -> Option<usize> {
    if is_speculated(inst) {
        // A constant mostly becomes the immediate of its mux.
        return Some(usize::from(!inst.is(Op::Set)));
    }
    let is_plain = matches!(inst.kind(), Kind::Load | Kind::Store)
        && !inst.access.atomic
        && !inst.access.unaligned;
    let bare = Inst { guard: None, ..*inst };
    let guarded = bare
        .guarded(Guard::when(Reg::pred(0), true))
        .filter(|_| is_plain && !inst.otherwise.is_some())?;
    Some(guarded.words() + usize::from(inst.guard.is_some()))
}

fn depth(insts: &[Inst]) -> u8 {
    let mut depths: Vec<u8> = Vec::new();
    for inst in insts {
        let feeds = |earlier: &Inst| {
            earlier.defs().iter().any(|&def| inst.uses().iter().any(|reg| reg.overlaps(def)))
        };
        let above = insts
            .iter()
            .zip(&depths)
            .filter(|(earlier, _)| feeds(earlier))
            .map(|(_, &depth)| depth)
            .max();
        depths.push(above.unwrap_or(0) + u8::from(!inst.is(Op::Set)));
    }
    depths.into_iter().max().unwrap_or(0)
}

/// `inst` under `outer` as well as any guard that it has.
fn predicate(func: &mut Function, head: Block, inst: Inst, outer: Guard) -> Inst {
    let guard = inst.guard.map_or(outer, |inner| {
        let (op, operands, holds) = match (outer.negated, inner.negated) {
            (false, false) => (Op::PAnd, [outer.pred, inner.pred], true),
            (false, true) => (Op::PAndNot, [outer.pred, inner.pred], true),
            (true, false) => (Op::PAndNot, [inner.pred, outer.pred], true),
            (true, true) => (Op::POr, [outer.pred, inner.pred], false),
        };
        Guard::when(func.append(head, op, &operands, &[]), holds)
    });
    Inst { guard: Some(guard), ..inst }
}

/// Takes in a short join that now has no other way in, so that `head` can be an arm in its turn.
fn absorb_join(func: &mut Function, preds: &SecondaryMap<Block, usize>, head: Block, most: usize) {
    let Edge { target, args } = func.blocks[head].edges[0].clone();
    if preds[target] != 1
        || func.blocks[target].exit != Exit::Jump
        || func.blocks[target].insts.len() > most
    {
        return;
    }
    let join = core::mem::take(&mut func.blocks[target]);
    let data = &mut func.blocks[head];
    data.insts.extend(
        join.params.iter().zip(args).map(|(&param, arg)| Inst::copy(param, arg)).chain(join.insts),
    );
    data.edges = join.edges;
}
