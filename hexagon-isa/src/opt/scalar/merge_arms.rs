//! Computes before a branch what both of its arms would.
//!
//! ```text
//! branch p, yes, no; yes: a = asr(x,k); no: b = asr(x,k)    =>    a = asr(x,k); branch p, yes, no
//! ```
//!
//! Cranelift's e-graph puts a computation where it is used, and so in each arm. Only the start of
//! an arm is searched, up to any call. Linear.

use crate::analysis::Cfg;
use crate::edit::Aliases;
use crate::mir::{Block, Exit, Function, Inst};
use crate::target::Class;

/// How far into an arm to look, and the most instructions to take from it.
const REACH: usize = 12;
const MAX_MOVES: usize = 64;

pub(crate) fn run(func: &mut Function) {
    let (cfg, mut aliases) = (Cfg::of(func), Aliases::default());
    for position in (0..func.order.len()).rev() {
        let head = func.order[position];
        let data = &func.blocks[head];
        let (Exit::Branch(_), [yes, no]) = (data.exit, &data.edges[..]) else { continue };
        let arms = [yes.target, no.target];
        if arms.iter().all(|&arm| cfg.preds(arm).len() == 1 && func.blocks[arm].params.is_empty()) {
            for _ in 0..MAX_MOVES {
                let Some([first, second]) = twins(func, &mut aliases, arms) else { break };
                let kept = func.blocks[arms[0]].insts.remove(first);
                aliases.set(func.blocks[arms[1]].insts.remove(second).def(), kept.def());
                func.blocks[head].insts.push(kept);
            }
        }
    }
    aliases.apply(func);
}

/// Where the arms have the same computation. Its operands are then from neither arm.
fn twins(func: &Function, aliases: &mut Aliases, arms: [Block; 2]) -> Option<[usize; 2]> {
    let [yes, no] = arms.map(|arm| {
        func.blocks[arm].insts.iter().take(REACH).take_while(|inst| func.call_of(inst).is_none())
    });
    // Constants and predicates are cheaper to make again than to keep.
    let is_candidate = |inst: &Inst| {
        matches!(inst.defs(), [def] if def.class() != Class::Pred)
            && inst.is_plain()
            && inst.kind().is_pure()
            && inst.is_movable()
            && !inst.is_constant()
    };
    yes.enumerate().filter(|(_, inst)| is_candidate(inst)).find_map(|(first, a)| {
        let second = no.clone().position(|b| {
            let mut operands = a.uses().iter().zip(b.uses());
            is_candidate(b)
                && (a.op, a.imms) == (b.op, b.imms)
                && operands.all(|(&a, &b)| aliases.resolve(a) == aliases.resolve(b))
        })?;
        Some([first, second])
    })
}
