//! Turns a mux into a predicated producer.
//!
//! ```text
//! t = add(x,#1); d = mux(p,t,x)    =>    if (p) d = add(x,#1), and otherwise x
//! ```
//!
//! That saves an instruction, and a packet too: unlike a mux, a predicated instruction can share
//! the packet of its compare. The result takes over the register of the other arm, so a mux with
//! no producer to absorb is turned only if that arm dies there. Linear.

use crate::analysis::Uses;
use crate::edit::{Rewriter, rewrite};
use crate::mir::{Function, Guard, Inst, Operand};
use crate::target::{Kind, Op, Reg};
use alloc::vec::Vec;

pub(crate) fn run(func: &mut Function) {
    if !func.insts().any(|inst| inst.mux().is_some()) {
        return;
    }
    walk(func, |rewriter, inst, dies| skip_when_idle(rewriter, inst, dies));
    walk(func, |rewriter, inst, dies| expand(rewriter, inst, dies));
}

/// Applies `rule`, telling it which operands are not needed after the instruction.
fn walk(
    func: &mut Function,
    rule: impl Fn(&mut Rewriter, &Inst, &dyn Fn(Reg) -> bool) -> Option<()>,
) {
    let total = Uses::new(func);
    // For each unit, the block in which it was last read, and how often it has been there.
    let mut seen: Vec<(Option<_>, u32)> = alloc::vec![(None, 0); func.units()];
    rewrite(func, |rewriter, inst| {
        let block = Some(rewriter.block);
        rewriter.func.each_use(&inst, |reg| {
            for entry in seen.get_mut(reg.units()).into_iter().flatten() {
                *entry = (block, if entry.0 == block { entry.1 + 1 } else { 1 });
            }
        });
        let dies = |reg: Reg| {
            rewriter.is_own(reg)
                && seen.get(reg.unit()).is_some_and(|entry| entry.1 == total.count(reg))
        };
        let dying = [0, 1, 2].map(|index| inst.uses().get(index).copied().filter(|&reg| dies(reg)));
        let dies = |reg: Reg| dying.contains(&Some(reg));
        if rule(rewriter, &inst, &dies).is_none() {
            rewriter.keep(inst);
        }
    });
}

/// The instruction that makes `arm`, moved to the mux and guarded.
fn producer(rewriter: &Rewriter, arm: Operand, guard: Guard) -> Option<Inst> {
    let Operand::Reg(reg) = arm else { return None };
    let inst =
        *rewriter.writer(reg).filter(|inst| inst.defs() == [reg] && rewriter.is_used_once(reg))?;
    let since = rewriter.since_def(reg)?;
    if inst.guard == Some(guard) && !inst.otherwise.is_some() && !inst.has_effects() {
        let is_quiet = |other: &Inst| {
            (other.kind().is_pure() || other.kind() == Kind::Load) && !other.has_effects()
        };
        return (since.len() < 32 && since.iter().all(is_quiet)).then_some(inst);
    }
    inst.guarded(guard).filter(|guarded| inst.is_movable() && guarded.words() == inst.words())
}

fn expand(rewriter: &mut Rewriter, mux: &Inst, dies: impl Fn(Reg) -> bool) -> Option<()> {
    let (pred, arms) = mux.mux()?;
    let guards = [true, false].map(|sense| Guard::when(pred, sense));
    let producers = [0, 1].map(|side| producer(rewriter, arms[side], guards[side]));
    let is_reusable = |side: usize| matches!(arms[side], Operand::Reg(reg) if dies(reg));
    // The side that is written second, over the other.
    let side = match producers {
        [Some(_), _] => 0,
        [_, Some(_)] => 1,
        _ => (0..2).find(|&side| is_reusable(1 - side) && rewriter.is_local(pred))?,
    };
    let mut second =
        producers[side].or_else(|| arms[side].transfer(mux.def()).guarded(guards[side]))?;
    second.regs[0] = mux.def();
    second.otherwise = match (producers[1 - side], arms[1 - side]) {
        (Some(first), _) if first.kind() == Kind::Load => first.def(),
        (_, Operand::Reg(reg)) if reg.is_virtual() => reg,
        (_, Operand::Reg(_)) => return None,
        (_, Operand::Number(number)) => rewriter.compute(Op::Set, &[], &[number]),
    };
    if let (Some(_), Operand::Reg(absorbed)) = (producers[side], arms[side]) {
        rewriter.discard(absorbed);
    }
    rewriter.keep(second.at(mux.loc));
    Some(())
}

/// `add(x, mux(p,y,#0))` and its like need only run when `p` holds.
fn skip_when_idle(rewriter: &mut Rewriter, inst: &Inst, dies: impl Fn(Reg) -> bool) -> Option<()> {
    if ![Op::Add, Op::Sub, Op::Or, Op::Xor].iter().any(|&op| inst.is(op)) {
        return None;
    }
    let operands = [1, 0].into_iter().filter(|&index| index == 1 || inst.row().commutes);
    let guarded = operands.into_iter().find_map(|index| {
        let (pred, arms) = rewriter.sole_def(inst.uses()[index])?.mux()?;
        let active = 1 - arms.iter().position(|&arm| arm == Operand::Number(0))?;
        let kept = inst.uses()[1 - index];
        let plain = match arms[active] {
            Operand::Reg(reg) => inst.replaced(inst.op, &[inst.def(), kept, reg], &[]),
            Operand::Number(number) => {
                inst.replaced(inst.op.immediate_form(number)?, &[inst.def(), kept], &[number])
            }
        };
        let guarded = plain
            .guarded(Guard::when(pred, active == 0))
            .filter(|guarded| dies(kept) && guarded.words() == 1)?;
        Some((Inst { otherwise: kept, ..guarded }, inst.uses()[index]))
    });
    let (guarded, mux) = guarded?;
    rewriter.discard(mux);
    rewriter.keep(guarded);
    Some(())
}
