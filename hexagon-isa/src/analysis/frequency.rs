//! A guess at how often each block runs and each edge is taken.

use super::{Cfg, Loop, Loops};
use crate::mir::{Block, Exit, Function};
use crate::target::{Kind, Op};
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::entity::EntityRef;

/// How many times a loop is taken to go round.
const TRIPS: f32 = 8.0;
/// Keeps the frequencies in a deep nest finite.
const MAX_FREQUENCY: f32 = 1e20;

pub(crate) struct Frequencies {
    blocks: Vec<f32>,
    /// For a two-way exit, the chance of edge 0.
    first_edge: Vec<f32>,
}

impl Frequencies {
    /// `func.order` must be a reverse post-order.
    pub fn new(func: &Function, cfg: &Cfg, loops: &Loops) -> Frequencies {
        let count = func.blocks.len();
        let mut this = Frequencies { blocks: vec![0.0; count], first_edge: vec![0.5; count] };
        for &block in &func.order {
            let forward =
                cfg.preds(block).iter().filter(|p| cfg.position(p.block) < cfg.position(block));
            let arriving: f32 = forward.map(|pred| this.edge(func, pred.block, pred.edge)).sum();
            let headed = loops
                .innermost(block)
                .map(|index| &loops.all[index])
                .filter(|this| this.header == block);
            let frequency = if block == func.entry() { 1.0 } else { arriving };
            this.blocks[block.index()] =
                (frequency * headed.map_or(1.0, |this| trips(func, this))).min(MAX_FREQUENCY);
            if let Some(chance) = func.blocks[block].first_chance {
                this.first_edge[block.index()] = chance;
            } else if func.blocks[block].edges.len() == 2 {
                let [first, second] = [0, 1].map(|edge| weight(func, cfg, loops, block, edge));
                this.first_edge[block.index()] = first / (first + second);
            }
        }
        this
    }

    /// Takes a block that has been made since, and ends in a jump, to run this often.
    pub fn set(&mut self, block: Block, frequency: f32) {
        self.blocks.resize(self.blocks.len().max(block.index() + 1), 0.0);
        self.first_edge.resize(self.blocks.len(), 1.0);
        self.blocks[block.index()] = frequency;
    }

    /// What it is worth for an edge to fall through. More, if that saves a jump or lets the packetizer
    /// treat both blocks as one trace.
    pub fn worth_falling(&self, func: &Function, cfg: &Cfg, block: Block, edge: usize) -> f32 {
        let data = &func.blocks[block];
        self.edge(func, block, edge)
            * match data.exit {
                // The jump after these would be a packet of its own.
                Exit::EndLoop(_) | Exit::Invoke => 4.0,
                _ if cfg.preds(data.edges[edge].target).len() == 1 => 3.0,
                Exit::Jump => 1.0,
                // Two jumps can share a packet.
                _ => 0.5,
            }
    }

    pub fn block(&self, block: Block) -> f32 {
        self.blocks[block.index()]
    }

    pub fn edge(&self, func: &Function, block: Block, edge: usize) -> f32 {
        self.block(block) * self.chance(func, block, edge)
    }

    /// The chance that `block` leaves by this edge.
    pub fn chance(&self, func: &Function, block: Block, edge: usize) -> f32 {
        let first = self.first_edge[block.index()];
        match (func.blocks[block].edges.len(), edge) {
            (2, 0) => first,
            (2, _) => 1.0 - first,
            (count, _) => 1.0 / count as f32,
        }
    }
}

/// An interpreter's loop runs long enough to reach most of its cases.
fn trips(func: &Function, this: &Loop) -> f32 {
    let cases = this.blocks.iter().map(|&block| func.blocks[block].edges.len()).max();
    TRIPS.max(cases.unwrap_or(0) as f32)
}

/// How likely an edge is beside its sibling, by the usual rules of thumb.
fn weight(func: &Function, cfg: &Cfg, loops: &Loops, block: Block, edge: usize) -> f32 {
    let data = &func.blocks[block];
    let target = data.edges[edge].target;
    let next = &func.blocks[target];
    if next.cold && !data.cold {
        return 0.001;
    }
    if let Some(likely) = data.likely_edge {
        return if usize::from(likely) == edge { 1.0 } else { 0.1 };
    }
    if loops.innermost(block).is_some_and(|index| !loops.contains(index, target)) {
        return 1.0 / (TRIPS - 1.0);
    }
    let mut weight = if target == block { 3.0 } else { 1.0 };
    let after = if next.exit == Exit::Jump { next.edges[0].target } else { target };
    if loops.depth(after) > loops.depth(block) {
        weight *= 3.0;
    }
    if cfg.preds(target).len() == 1 && next.insts.iter().any(|inst| inst.kind() == Kind::Call) {
        weight *= 0.7;
    }
    let test =
        data.insts.iter().rev().find(|inst| inst.defs().first().copied() == data.exit_operand());
    let equal_edge = match test.map(|inst| inst.op) {
        Some(Op::CmpEq | Op::CmpEqImm) => Some(0),
        Some(Op::CmpNe | Op::CmpNeImm) => Some(1),
        _ => None,
    };
    if equal_edge == Some(edge) { weight * 0.6 } else { weight }
}
