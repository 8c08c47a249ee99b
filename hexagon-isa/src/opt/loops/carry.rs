//! Keeps a result for the next iteration, where that would compute it again from values it is passed.
//!
//! ```text
//! top(a, b): x = min(a,b); c = ..; d = ..; y = min(c,d); goto top(c, d)    =>    top(a, b, x): ...; goto top(c, d, y)
//! ```
//!
//! A stencil that slides its window along then works on each column once. For loops of one block. Linear.

use crate::edit::{Aliases, canonical_loops};
use crate::mir::{Block, Function, Inst};
use crate::target::{Class, Op, Reg};
use alloc::vec::Vec;
use cranelift_codegen::{FxHashMap, FxHashSet};

/// With more parameters than this, the loop would have too few registers.
const MAX_PARAMS: usize = 24;

type Computation = (Op, [Reg; 2], [i32; 2]);

fn computation(inst: &Inst, mut operand: impl FnMut(Reg) -> Option<Reg>) -> Option<Computation> {
    let is_word = matches!(inst.defs(), [def] if def.class() == Class::Word);
    if !is_word || !inst.is_plain() || !inst.is_movable() || !(1..=2).contains(&inst.uses().len()) {
        return None;
    }
    let mut operands = [Reg::NONE; 2];
    for (slot, &reg) in operands.iter_mut().zip(inst.uses()) {
        *slot = operand(reg)?;
    }
    if inst.row().commutes {
        operands.sort_unstable();
    }
    Some((inst.op, operands, inst.imms))
}

pub(crate) fn run(func: &mut Function) -> bool {
    let (_, loops) = canonical_loops(func);
    let mut aliases = Aliases::default();
    for this in &loops.all {
        if let Some((preheader, latch)) = this.simple().filter(|it| it.1.block == this.header) {
            carry(func, preheader, this.header, latch.edge, &mut aliases);
        }
    }
    aliases.apply(func);
    !aliases.is_empty()
}

fn carry(func: &mut Function, preheader: Block, body: Block, back: usize, aliases: &mut Aliases) {
    let insts: Vec<Inst> = func.blocks[body].insts.clone();
    let mut made = FxHashSet::default();
    insts.iter().for_each(|inst| func.each_def(inst, |def| made.extend(def.units())));
    let results: FxHashMap<Computation, Reg> =
        insts.iter().filter_map(|inst| Some((computation(inst, Some)?, inst.def()))).collect();
    // For a value that comes round the loop: what it is at first, and in the next iteration.
    let (firsts, nexts) =
        (&func.blocks[preheader].edges[0].args, &func.blocks[body].edges[back].args);
    let mut carried: FxHashMap<Reg, [Reg; 2]> = FxHashMap::default();
    for ((&param, &first), &next) in func.blocks[body].params.iter().zip(firsts).zip(nexts) {
        let values = first.parts().zip(next.parts()).map(|(first, next)| [first, next]);
        carried.extend(param.parts().zip(values));
    }
    for inst in &insts {
        let when = |time: usize, reg: Reg| match carried.get(&reg) {
            Some(values) => Some(values[time]),
            None => (reg.class() == Class::Word && !made.contains(&reg.unit())).then_some(reg),
        };
        let next = computation(inst, |reg| when(1, reg)).and_then(|key| results.get(&key).copied());
        // A counter's own step would only be done an iteration early.
        let is_step = |next: Reg| {
            inst.uses().iter().any(|&reg| when(1, reg) == Some(inst.def()) || reg == next)
        };
        let Some(next) = next.filter(|&next| next != inst.def() && !is_step(next)) else {
            continue;
        };
        if func.blocks[body].params.len() >= MAX_PARAMS {
            return;
        }
        let operands: Vec<Reg> = inst.uses().iter().filter_map(|&reg| when(0, reg)).collect();
        let first = func.append(preheader, inst.op, &operands, &inst.imms);
        let param = func.new_reg(Class::Word);
        func.blocks[preheader].edges[0].args.push(first);
        func.blocks[body].edges[back].args.push(next);
        func.blocks[body].params.push(param);
        carried.insert(inst.def(), [first, next]);
        aliases.set(inst.def(), param);
    }
}
