//! Reuses a value that a dominating instruction has already computed.
//!
//! Constants and predicates are reused only close by: making them again is cheaper than keeping
//! them, across calls above all. Linear.

use crate::analysis::{Cfg, Dominators};
use crate::edit::rewrite;
use crate::mir::{Block, Function, Link};
use crate::target::{Class, Kind, Op, Reg};
use cranelift_codegen::FxHashMap;

/// How many instructions back a predicate or a constant may be reused from.
const PREDICATE_REACH: u32 = 12;
const CONSTANT_REACH: u32 = 64;

type Computation = (Op, [Reg; 3], [i32; 2], Link);

pub(crate) fn run(func: &mut Function) {
    let dominators = Dominators::of(func, &Cfg::of(func));
    let mut seen: FxHashMap<Computation, (Reg, Block, u32)> = FxHashMap::default();
    seen.reserve(func.order.iter().map(|&block| func.blocks[block].insts.len()).sum::<usize>() / 2);
    let (mut clock, mut last_call) = (0, 0);
    rewrite(func, |rewriter, inst| {
        clock += 1;
        if inst.kind() == Kind::Call {
            last_call = clock;
        }
        let (&[def], true) =
            (inst.defs(), inst.guard.is_none() && inst.uses().len() <= 3 && inst.is_movable())
        else {
            return rewriter.keep(inst);
        };
        let mut uses = [inst.regs[1], inst.regs[2], inst.regs[3]];
        if inst.row().commutes {
            uses[..2].sort_unstable();
        }
        let here = (def, rewriter.block, clock);
        let entry = seen.entry((inst.op, uses, inst.imms, inst.link)).or_insert(here);
        let (old, block, time) = *entry;
        let is_within =
            |reach| block == rewriter.block && time > last_call && clock - time <= reach;
        let is_usable = match def.class() {
            _ if old == def => false,
            Class::Pred | Class::VectorPred => is_within(PREDICATE_REACH),
            _ if inst.is_constant() => is_within(CONSTANT_REACH),
            _ => dominators.dominates(block, rewriter.block),
        };
        if is_usable {
            rewriter.reuse(def, old);
        } else {
            *entry = here;
            rewriter.keep(inst);
        }
    });
}
