//! Fills the last packet before a join from beyond it.
//!
//! ```text
//! a: ...; jump j(x)    j(p): t = and(p,m); ...    =>    a: ...; u = and(x,m); jump j(x,u)    j(p,t): ...
//! ```
//!
//! The *head* of a join is the instructions that its longest chains start with. Each way in that has
//! room takes a copy, and the join starts a packet further on. The others go through a block that
//! keeps the head. On a loop's back edge this overlaps the iterations, whatever exits the loop has.
//! A copy comes before its block's branch, so a load is guarded. Each trial looks at a bounded window.

use super::Estimator;
use super::paths::Paths;
use crate::analysis::{Frequencies, Loops, Pred};
use crate::edit::{Renaming, block_before};
use crate::mir::{Block, Exit, Function, Guard, Inst};
use crate::target::{Bank, Kind, Op};
use alloc::vec::Vec;

/// How many instructions are looked at on each side of a join.
const REACH: usize = 20;
/// How many heads one join may lose, and the most instructions in one.
const ROUNDS: usize = 3;
const MAX_HEAD: usize = 3;
/// What a word of code must save, in packets for each run of the function.
const PRICE: f32 = 1.5;
/// What a head must be expected to save on the path from its join, in packets.
const LEAST_SAVING: f32 = 0.4;
/// What a copy must save, for each run of the join.
const LEAST_SHARE: f32 = 0.02;
/// What the block that keeps a head costs the other ways in, at the least.
const LEAST_LOSS: f32 = 0.2;
/// A branch off a path takes a copy only with this chance, since the path may want the room.
const LIKELY_SIDE_EXIT: f32 = 0.3;

struct Filler {
    paths: Paths,
    frequencies: Frequencies,
    estimator: Estimator,
}

pub(crate) fn run(func: &mut Function) -> bool {
    let (cfg, loops) = Loops::find(func);
    let frequencies = Frequencies::new(func, &cfg, &loops);
    frequencies.settle(func);
    let mut filler = Filler {
        paths: Paths::new(func, &cfg, &frequencies),
        frequencies,
        estimator: Estimator::default(),
    };
    let mut changed = false;
    for position in 0..func.order.len() {
        let join = func.order[position];
        let data = &func.blocks[join];
        if cfg.preds(join).len() > 1 && loops.depth(join) > 0 && !data.cold && !data.pipelined {
            let mut preds = cfg.preds(join).to_vec();
            changed |=
                (0..ROUNDS).take_while(|_| filler.behead(func, join, &mut preds).is_some()).count()
                    > 0;
        }
    }
    if changed {
        func.sort_blocks();
    }
    changed
}

fn is_straight(inst: &Inst) -> bool {
    !matches!(inst.kind(), Kind::Call | Kind::System)
}

/// Copies of `head` for the end of a predecessor, if they can all run there.
fn copies(func: &mut Function, head: &[Inst], pred: Pred) -> Option<Vec<Inst>> {
    let (data, mut names) = (&func.blocks[pred.block], Renaming::default());
    let (exit, edge) = (data.exit, &data.edges[pred.edge]);
    func.blocks[edge.target]
        .params
        .iter()
        .zip(&edge.args)
        .for_each(|(&param, &arg)| names.set(param, arg));
    let copies = head.iter().map(|inst| {
        let mut copy = names.copy(func, inst);
        copy.access.group = None;
        match exit {
            Exit::Jump => Some(copy),
            Exit::Branch(_) | Exit::EndLoop(_) if inst.kind().is_pure() => Some(copy),
            Exit::Branch(condition) => copy.guarded(Guard::when(condition, pred.edge == 0)),
            _ => None,
        }
    });
    copies.collect()
}

impl Filler {
    /// The start of the path from `join`, and for each instruction the chance that the path is left there.
    fn start_of(&self, func: &Function, join: Block) -> (Vec<Inst>, Vec<f32>) {
        let (mut insts, mut chances, mut staying) = (Vec::new(), Vec::new(), 1.0);
        for block in self.paths.from(func, join) {
            let own = func.blocks[block].insts.iter().take(REACH.saturating_sub(insts.len()));
            let before = insts.len();
            insts.extend(own.take_while(|inst| is_straight(inst)));
            chances.resize(insts.len(), 0.0);
            if insts.len() - before < func.blocks[block].insts.len() {
                break;
            }
            if let Some(jump) = self.paths.side_exit(func, block) {
                let stays = self
                    .paths
                    .onward(block)
                    .map_or(0.0, |edge| self.frequencies.chance(func, block, edge));
                insts.push(jump);
                chances.push(staying * (1.0 - stays));
                staying *= stays;
            }
        }
        (insts, chances)
    }

    /// The packets that a run through `insts` is expected to take.
    fn expected(&mut self, func: &Function, insts: &[Inst], chances: &[f32]) -> f32 {
        let all = self.estimator.packets_and_cycles(func, insts).0 as f32;
        let spared = chances.iter().enumerate().map(|(node, chance)| {
            chance * (all - 1.0 - self.estimator.scheduler().packet_of(node) as f32)
        });
        all - spared.sum::<f32>()
    }

    /// The packets that the path up to the end of `block` takes, with `more` put at that end.
    fn ending(&mut self, func: &Function, block: Block, more: &[Inst]) -> usize {
        let mut backwards: Vec<Inst> = self.paths.side_exit(func, block).into_iter().collect();
        backwards.extend(more.iter().rev());
        let own = backwards.len();
        for earlier in
            core::iter::successors(Some(block), |&block| self.paths.previous(block)).take(REACH)
        {
            backwards.extend(self.paths.side_exit(func, earlier).filter(|_| earlier != block));
            backwards.extend(func.blocks[earlier].insts.iter().rev().take(REACH));
            if backwards.len() >= own + REACH {
                break;
            }
        }
        backwards.truncate(
            backwards.iter().take(own + REACH).take_while(|inst| is_straight(inst)).count(),
        );
        backwards.reverse();
        if func.blocks[block].exit == Exit::Jump {
            backwards.push(Inst::new(Op::Jump, &[], &[0]));
        }
        self.estimator.packets_and_cycles(func, &backwards).0
    }

    /// The head of `join`, by index, and the packets that the path is shorter without it.
    fn head(&mut self, func: &Function, join: Block) -> Option<(Vec<usize>, f32)> {
        let (mut insts, mut chances) = self.start_of(func, join);
        let before = self.expected(func, &insts, &chances);
        let scheduler = self.estimator.scheduler();
        let can_go = |inst: &Inst| {
            (inst.is_movable() || inst.kind() == Kind::Load && !inst.access.atomic)
                && inst.guard.is_none()
                && inst.ties().next().is_none()
                && matches!(inst.defs(), [def] if def.bank() == Bank::General)
        };
        let own = func.blocks[join].insts.len().min(insts.len());
        let roots =
            (0..own).filter(|&node| scheduler.dag.inputs(node).is_empty() && can_go(&insts[node]));
        let mut roots: Vec<usize> = roots.collect();
        roots.sort_by_key(|&node| scheduler.urgency(node));
        // The most urgent alone may do. If not, it needs its equals.
        let first = scheduler.urgency(*roots.first()?);
        let equals = roots
            .iter()
            .take(MAX_HEAD)
            .take_while(|&&node| scheduler.urgency(node) == first)
            .count();
        roots.truncate(equals);
        roots.sort_unstable();
        for &node in roots.iter().rev() {
            insts.remove(node);
            chances.remove(node);
        }
        let saved = before - self.expected(func, &insts, &chances);
        (saved > LEAST_SAVING).then_some((roots, saved))
    }

    /// Moves one head of `join`, if that pays. `preds` are its ways in, and are kept so.
    fn behead(&mut self, func: &mut Function, join: Block, preds: &mut Vec<Pred>) -> Option<()> {
        let frequency = |this: &Self, func: &Function, pred: Pred| {
            let has_room = (this.paths.onward(pred.block).is_none()
                || this.frequencies.chance(func, pred.block, pred.edge) > LIKELY_SIDE_EXIT)
                && !func.blocks[pred.block].pipelined
                // A copy on the way out of a loop would take a register throughout it.
                && !func.blocks[pred.block].successors().any(|next| next == pred.block && next != join);
            if has_room { this.frequencies.edge(func, pred.block, pred.edge) } else { 0.0 }
        };
        preds.iter().find(|&&pred| frequency(self, func, pred) > PRICE)?;
        let (indices, saved) = self.head(func, join)?;
        let head: Vec<Inst> = indices.iter().map(|&index| func.blocks[join].insts[index]).collect();
        let words = head.iter().map(Inst::words).sum::<usize>() as f32;
        let (mut takers, mut others) = (Vec::new(), Vec::new());
        for &pred in preds.iter() {
            let gain = frequency(self, func, pred) * saved;
            let is_worth =
                gain > PRICE * words && gain > LEAST_SHARE * self.frequencies.block(join);
            let copies = is_worth.then(|| copies(func, &head, pred)).flatten();
            match copies.filter(|copies| {
                self.ending(func, pred.block, copies) <= self.ending(func, pred.block, &[])
            }) {
                Some(copies) => takers.push((pred, copies)),
                None => others.push(pred),
            }
        }
        let lost: f32 =
            others.iter().map(|pred| self.frequencies.edge(func, pred.block, pred.edge)).sum();
        let won: f32 = takers.iter().map(|taker| frequency(self, func, taker.0)).sum();
        // The block that keeps the head takes a whole packet.
        if won * saved <= lost * (1.0 - saved).max(LEAST_LOSS) {
            return None;
        }
        if !others.is_empty() {
            let keeper = Pred { block: block_before(func, join), edge: 0 };
            others
                .iter()
                .for_each(|pred| func.blocks[pred.block].edges[pred.edge].target = keeper.block);
            self.frequencies.set(keeper.block, lost);
            takers.push((keeper, copies(func, &head, keeper)?));
        }
        *preds = takers.iter().map(|taker| taker.0).collect();
        for (pred, copies) in takers {
            let data = &mut func.blocks[pred.block];
            data.edges[pred.edge].args.extend(copies.iter().map(Inst::def));
            data.insts.extend(copies);
        }
        let data = &mut func.blocks[join];
        data.params.extend(head.iter().map(Inst::def));
        data.insts.retain(|inst| !head.contains(inst));
        Some(())
    }
}
