//! Removes the extensions and masks that change no bit, or none that is read.
//!
//! Known bits say when a value is already extended: a `sext` argument, a load, a saturation, a
//! block parameter that only ever gets such values. A shift pair counts as an extension. An
//! extension of a load that has no other use becomes part of the load. A bounds check on an index
//! with too few bits to fail it goes too. Linear.

use super::field::Field;
use crate::analysis::{Cfg, KnownBits};
use crate::edit::{Rewriter, rewrite};
use crate::mir::{Function, Inst};
use crate::opt::loops::extend_once;
use crate::target::{AddressMode, Class, Kind, Op, Reg};

pub(crate) fn run(func: &mut Function) {
    let cfg = Cfg::of(func);
    let mut known = KnownBits::new(func, &cfg);
    if extend_once::run(func, &cfg, &known) {
        known = KnownBits::new(func, &cfg);
    }
    rewrite(func, |rewriter, mut inst| {
        if is_idle_trap(rewriter, &known, &inst) {
            return;
        }
        if range_test(rewriter, &known, &inst).is_some() {
            return;
        }
        if let Some(field) = extension(rewriter, &inst) {
            if field.is_idle(known.of(field.source)) {
                return rewriter.alias(inst.def(), field.source);
            }
            if let Some(load) = extending_load(rewriter, field, &inst) {
                known.define(rewriter.func, &load);
                rewriter.change_def(field.source, load);
                return rewriter.alias(inst.def(), field.source);
            }
            let source = without_extension(rewriter, field.source, field.width);
            if source != inst.uses()[0] {
                return rewriter
                    .replace(&inst, Field { source, ..field }.inst(inst.def()).at(inst.loc));
            }
        } else if inst.is(Op::OrImm)
            && known.of(inst.uses()[0]).possible() & inst.imms[0] as u32 == 0
        {
            // As a sum it can be a counter, or go into an offset.
            inst.op = Op::AddImm;
        } else if inst.is(Op::AndImm) && inst.uses()[0].is_virtual() {
            if known.of(inst.uses()[0]).possible() & !inst.imms[0] as u32 == 0 {
                return rewriter.alias(inst.def(), inst.uses()[0]);
            }
        } else if let Some(operand) = inst.row().stored_operand().filter(|_| {
            inst.row().bytes < 4 && inst.op.with_mode(AddressMode::Offset) != Some(Op::StoreHi)
        }) {
            let original = inst;
            inst.regs[operand] =
                without_extension(rewriter, inst.regs[operand], 8 * i32::from(inst.row().bytes));
            return rewriter.replace(&original, inst);
        }
        match inst.defs() {
            &[def] if def.class() == Class::Word && !inst.has_effects() && inst.is_plain() => {
                match known.of(def).value() {
                    Some(value) => rewriter.keep(Inst::new(Op::Set, &[def], &[value]).at(inst.loc)),
                    None => rewriter.keep(inst),
                }
            }
            _ => rewriter.keep(inst),
        }
    });
}

/// Whether `inst` traps if a value exceeds a bound that it has too few bits to exceed.
fn is_idle_trap(rewriter: &Rewriter, known: &KnownBits, inst: &Inst) -> bool {
    let guard = inst.guard.filter(|guard| !guard.negated && inst.is_trap());
    guard.and_then(|guard| rewriter.def(guard.pred)).is_some_and(|test| {
        test.is(Op::CmpGtuImm) && known.of(test.uses()[0]).possible() <= test.imms[0] as u32
    })
}

/// Replaces a test that a narrow sum exceeds a bound by one on a whole word, if the sum's operand
/// is as narrow. Of the values that pass and those that do not, one set is a range that does not wrap.
fn range_test(rewriter: &mut Rewriter, known: &KnownBits, inst: &Inst) -> Option<()> {
    let masked = rewriter.sole_def(*inst.uses().first().filter(|_| inst.is(Op::CmpGtuImm))?)?;
    let field = extension(rewriter, &masked).filter(|field| !field.signed && field.width < 31)?;
    let add = rewriter.sole_def(field.source).filter(|add| add.is(Op::AddImm))?;
    let (value, mask, bound) = (add.uses()[0], (1 << field.width) - 1, inst.imms[0]);
    if known.of(value).possible() > mask as u32 || !(0..mask).contains(&bound) {
        return None;
    }
    let least = add.imms[0].wrapping_neg() & mask;
    if least + bound <= mask {
        let above = rewriter.compute(Op::AddImm, &[value], &[-least]);
        rewriter.push(inst.replaced(Op::CmpGtuImm, &[inst.def(), above], &[bound]));
    } else {
        let above = rewriter.compute(Op::AddImm, &[value], &[mask - least - bound]);
        let fails = rewriter.compute(Op::CmpGtuImm, &[above], &[mask - bound - 1]);
        rewriter.push(inst.replaced(Op::PNot, &[inst.def(), fails], &[]));
    }
    Some(())
}

/// The low bits that `inst` extends, if that is all it does.
fn extension(rewriter: &Rewriter, inst: &Inst) -> Option<Field> {
    if matches!(inst.op, Op::AssumeSext | Op::AssumeZext) || !inst.defs().first()?.is_virtual() {
        return None;
    }
    let field = Field::read_by(inst)?;
    let shifted = rewriter.def(field.source).and_then(|inner| field.of_shift(&inner));
    Some(shifted.unwrap_or(field)).filter(|field| field.offset == 0 && field.source.is_virtual())
}

/// A register with the same low `width` bits as `reg`, from before an extension if there was one.
fn without_extension(rewriter: &Rewriter, reg: Reg, width: i32) -> Reg {
    let inner = rewriter
        .def(reg)
        .filter(|_| rewriter.is_used_once(reg))
        .and_then(|inner| extension(rewriter, &inner));
    inner.filter(|inner| inner.width >= width).map_or(reg, |inner| inner.source)
}

/// The load of `field.source`, made to extend as the field does, if nothing else reads it.
fn extending_load(rewriter: &Rewriter, field: Field, user: &Inst) -> Option<Inst> {
    let is_sole = rewriter.is_used_once(field.source) && rewriter.is_used_once(user.uses()[0]);
    let load = rewriter.def(field.source).filter(|load| is_sole && load.kind() == Kind::Load)?;
    let row = match (load.row().bytes, field.width, field.signed) {
        (1, 8, true) => Op::LoadB,
        (1, 8, false) => Op::LoadUb,
        (2, 16, true) => Op::LoadH,
        (2, 16, false) => Op::LoadUh,
        _ => return None,
    };
    Some(Inst { op: row.with_mode(load.op.mode()?)?, ..load })
}
