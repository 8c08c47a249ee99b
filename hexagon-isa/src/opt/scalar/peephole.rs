//! Small rewrites that other passes expose: constants fold or become immediates, transfers and
//! predicate negations go, and a half of a combined pair is its source. Linear.

use crate::edit::{Rewriter, rewrite_with_exits};
use crate::mir::{Exit, Function, Guard, Inst};
use crate::target::{AddressMode, Class, Op, Reg};

pub(crate) fn run(func: &mut Function) {
    let mut folded_branch = false;
    rewrite_with_exits(func, visit, |rewriter| folded_branch |= simplify_exit(rewriter));
    if folded_branch {
        func.sort_blocks();
    }
}

fn visit(rewriter: &mut Rewriter, original: Inst) {
    let mut inst = original;
    if let Some(guard) = inst.guard {
        inst.guard = Some(positive(rewriter, guard));
    }
    if inst.kind().is_pure() && !inst.uses().is_empty() {
        for rule in [with_immediate, folded, without_negation] {
            if let Some(simpler) = rule(rewriter, &inst) {
                inst = simpler;
            }
        }
    } else if let Some(store) = cheaper_store(rewriter, &inst) {
        inst = store;
    }
    if let Some(source) =
        same_as(rewriter, &inst).filter(|source| source.is_virtual() && inst.def().is_virtual())
    {
        return rewriter.alias(inst.def(), source);
    }
    rewriter.replace(&original, inst);
    forward_halves(rewriter, &inst);
}

/// The same condition, read from before a `not`.
fn positive(rewriter: &Rewriter, guard: Guard) -> Guard {
    match rewriter.def(guard.pred) {
        Some(not) if not.is(Op::PNot) => Guard { pred: not.uses()[0], negated: !guard.negated },
        _ => guard,
    }
}

/// The result of `inst`, if its operands are constants.
fn value(rewriter: &Rewriter, inst: &Inst) -> Option<i32> {
    // Most are not, and this finds out soonest.
    if inst
        .uses()
        .last()
        .is_some_and(|&last| last.class() == Class::Word && rewriter.constant(last).is_none())
    {
        return None;
    }
    inst.meaning()?.evaluate(&inst.imms, &mut |index| rewriter.constant(inst.uses()[index]))
}

fn truth(rewriter: &Rewriter, pred: Reg) -> Option<bool> {
    Some(value(rewriter, &rewriter.def(pred)?)? != 0)
}

/// Says whether the branch was decided.
fn simplify_exit(rewriter: &mut Rewriter) -> bool {
    let Exit::Branch(pred) = rewriter.func.blocks[rewriter.block].exit else { return false };
    let guard = positive(rewriter, Guard::when(pred, true));
    let known = truth(rewriter, guard.pred);
    let data = &mut rewriter.func.blocks[rewriter.block];
    data.exit = Exit::Branch(guard.pred);
    if guard.negated {
        data.edges.swap(0, 1);
        data.likely_edge = data.likely_edge.map(|edge| 1 - edge);
    }
    known.map(|taken| data.jump(data.edges[usize::from(!taken)].clone())).is_some()
}

fn folded(rewriter: &Rewriter, inst: &Inst) -> Option<Inst> {
    let def = *inst.defs().first().filter(|def| def.class() == Class::Word && inst.is_plain())?;
    let copy = |reg| inst.replaced(Op::Copy, &[def, reg], &[]);
    let set = |value| inst.replaced(Op::Set, &[def], &[value]);
    Some(match (inst.op, inst.uses()) {
        (Op::Mux, &[pred, a, b]) => copy(if a == b || truth(rewriter, pred)? { a } else { b }),
        (Op::MuxRegImm, &[pred, a]) => {
            if truth(rewriter, pred)? {
                copy(a)
            } else {
                set(inst.imms[0])
            }
        }
        (Op::MuxImmReg, &[pred, b]) => {
            if truth(rewriter, pred)? {
                set(inst.imms[0])
            } else {
                copy(b)
            }
        }
        (Op::MuxImms, &[pred]) if inst.imms[0] != inst.imms[1] => {
            set(inst.imms[usize::from(!truth(rewriter, pred)?)])
        }
        (Op::AddImm, &[sum]) if rewriter.constant(sum).is_none() => {
            let inner = rewriter.def(sum).filter(|inner| {
                inner.is(Op::AddImm) && inner.is_movable() && rewriter.is_local(sum)
            })?;
            let joined = inst.replaced(
                Op::AddImm,
                &[def, inner.uses()[0]],
                &[inst.imms[0].wrapping_add(inner.imms[0])],
            );
            return (rewriter.is_used_once(sum) && joined.words() <= inst.words())
                .then_some(joined);
        }
        (Op::MpyiImm, _) if inst.imms[0] == 0 => set(0),
        _ => set(value(rewriter, inst)?),
    })
}

fn with_immediate(rewriter: &Rewriter, inst: &Inst) -> Option<Inst> {
    if !inst.is_plain() {
        return None;
    }
    let constant = |reg| rewriter.constant(reg);
    let (def, uses) = (*inst.defs().first()?, inst.uses());
    let candidate = match (inst.op, uses) {
        (Op::Sub, &[a, b]) => match (constant(a), constant(b)) {
            (_, Some(k)) => inst.replaced(Op::AddImm, &[def, a], &[k.wrapping_neg()]),
            (k, None) => inst.replaced(Op::SubFromImm, &[def, b], &[k?]),
        },
        (Op::Mux, &[pred, a, b]) => match (constant(a), constant(b)) {
            (Some(j), Some(k @ -128..=127)) => inst.replaced(Op::MuxImms, &[def, pred], &[j, k]),
            (_, Some(k)) => inst.replaced(Op::MuxRegImm, &[def, pred, a], &[k]),
            (j, None) => inst.replaced(Op::MuxImmReg, &[def, pred, b], &[j?]),
        },
        (Op::Combine, &[high, low]) => match (constant(high), constant(low)) {
            (Some(j), Some(k @ -128..=127)) => inst.replaced(Op::CombineImms, &[def], &[j, k]),
            (Some(j), _) => inst.replaced(Op::CombineImmReg, &[def, low], &[j]),
            (None, k) => inst.replaced(Op::CombineRegImm, &[def, high], &[k?]),
        },
        (_, &[a, b]) => {
            let swapped = || constant(a).filter(|_| inst.row().commutes).map(|k| (b, k));
            let (reg, k) = constant(b).map(|k| (a, k)).or_else(swapped)?;
            inst.replaced(inst.op.immediate_form(k)?, &[def, reg], &[k])
        }
        _ => return None,
    };
    // A constant that needs an extender may have been put in a register on purpose.
    candidate.row().fits(&candidate.imms).then_some(candidate)
}

fn without_negation(rewriter: &Rewriter, inst: &Inst) -> Option<Inst> {
    let (&first, rest) = inst
        .uses()
        .split_first()
        .filter(|(first, _)| first.class() == Class::Pred && inst.is_plain())?;
    let negated =
        |pred: Reg| rewriter.def(pred).filter(|not| not.is(Op::PNot)).map(|not| not.uses()[0]);
    let (def, [j, k]) = (inst.def(), inst.imms);
    let with = |op, regs: &[Reg]| inst.replaced(op, regs, &inst.imms);
    Some(match (inst.op, rest) {
        (Op::Mux | Op::Mux64, &[a, b]) => with(inst.op, &[def, negated(first)?, b, a]),
        (Op::MuxRegImm, &[a]) => with(Op::MuxImmReg, &[def, negated(first)?, a]),
        (Op::MuxImmReg, &[b]) => with(Op::MuxRegImm, &[def, negated(first)?, b]),
        (Op::MuxImms, _) if (-128..=127).contains(&j) => {
            inst.replaced(Op::MuxImms, &[def, negated(first)?], &[k, j])
        }
        (Op::PAnd | Op::POr, &[second]) => {
            let op = if inst.op == Op::PAnd { Op::PAndNot } else { Op::POrNot };
            let (plain, inverted) =
                negated(second).map(|p| (first, p)).or_else(|| Some((second, negated(first)?)))?;
            with(op, &[def, plain, inverted])
        }
        _ => return None,
    })
}

/// A store of a small constant, or of the top half of a word, needs no register for it.
/// `align` can split only plain stores.
fn cheaper_store(rewriter: &Rewriter, inst: &Inst) -> Option<Inst> {
    let source = rewriter.def(inst.stored()?).filter(|_| !inst.access.unaligned)?;
    let plain = inst.op.with_mode(AddressMode::Offset)?;
    if plain == Op::StoreH
        && (source.is(Op::LsrImm) || source.is(Op::AsrImm))
        && source.imms[0] == 16
        && source.is_movable()
    {
        let mut store = Inst { op: Op::StoreHi.with_mode(inst.op.mode()?)?, ..*inst };
        store.regs[inst.row().stored_operand()?] = source.uses()[0];
        return Some(store);
    }
    let (base, offset) =
        inst.base_and_offset().filter(|_| inst.op == plain && source.is(Op::Set))?;
    let store =
        inst.replaced(plain.with_mode(AddressMode::StoreImm)?, &[base], &[offset, source.imms[0]]);
    (!store.needs_extender()).then_some(store)
}

/// A register that already holds the result.
fn same_as(rewriter: &Rewriter, inst: &Inst) -> Option<Reg> {
    if !inst.is_plain() {
        return None;
    }
    match (inst.op, inst.uses(), inst.imms[0]) {
        (
            Op::AddImm | Op::OrImm | Op::AslImm | Op::AsrImm | Op::LsrImm | Op::RolImm,
            &[source],
            0,
        )
        | (Op::Asl64Imm | Op::Asr64Imm | Op::Lsr64Imm | Op::Rol64Imm, &[source], 0)
        | (Op::AndImm, &[source], -1)
        | (Op::MpyiImm, &[source], 1) => Some(source),
        (Op::Combine | Op::HvxCombine, &[high, low], _) => {
            let pair = low.is_virtual().then(|| rewriter.func.owner(low.unit()))?;
            (pair.is_pair() && (pair.high(), pair.low()) == (high, low)).then_some(pair)
        }
        (Op::PNot, &[pred], _) => {
            rewriter.def(pred).filter(|not| not.is(Op::PNot)).map(|not| not.uses()[0])
        }
        (Op::ToPred, &[word], _) => {
            rewriter.def(word).filter(|from| from.is(Op::FromPred)).map(|from| from.uses()[0])
        }
        (Op::HvxToQ, &[vector, bits], _) if rewriter.constant(bits) == Some(-1) => {
            spread_predicate(rewriter, vector)
        }
        _ => inst.copied(),
    }
}

/// The vector predicate that `mask` has been made from.
fn spread_predicate(rewriter: &Rewriter, mask: Reg) -> Option<Reg> {
    let splat = |vector| {
        rewriter.constant(rewriter.def(vector).filter(|def| def.is(Op::HvxSplatW))?.uses()[0])
    };
    let def = rewriter.def(mask).filter(Inst::is_plain)?;
    match (def.op, def.uses()) {
        (Op::HvxFromQ, &[pred, bits]) if rewriter.constant(bits) == Some(-1) => Some(pred),
        (Op::HvxMux, &[pred, yes, no]) if [yes, no].map(splat) == [Some(-1), Some(0)] => Some(pred),
        _ => None,
    }
}

/// Lets the users of one half of a pair take it from where it came, so that the pair may die.
fn forward_halves(rewriter: &mut Rewriter, inst: &Inst) {
    let Some(&pair) = inst.defs().first().filter(|def| def.is_pair() && inst.is_plain()) else {
        return;
    };
    let mut word = |op, source: &[Reg], imm: i32| rewriter.compute(op, source, &[imm]);
    let [j, k] = inst.imms;
    let halves = match (inst.op, inst.uses()) {
        (Op::Combine | Op::HvxCombine, &[high, low]) => [high, low],
        (Op::CombineImmReg, &[low]) => [word(Op::Set, &[], j), low],
        (Op::CombineRegImm, &[high]) => [high, word(Op::Set, &[], j)],
        (Op::CombineImms | Op::CombineImmsLow, _) => [word(Op::Set, &[], j), word(Op::Set, &[], k)],
        (Op::Sxtw, &[low]) => [pair.high(), low],
        (Op::Lsr64Imm, &[source]) if j > 32 => {
            [word(Op::Set, &[], 0), word(Op::LsrImm, &[source.high()], j - 32)]
        }
        (Op::Asr64Imm, &[source]) if j > 32 => {
            [pair.high(), word(Op::AsrImm, &[source.high()], j - 32)]
        }
        _ => return,
    };
    for (half, source) in [pair.high(), pair.low()].into_iter().zip(halves) {
        if half != source && source.is_virtual() {
            rewriter.reuse(half, source);
        }
    }
}
