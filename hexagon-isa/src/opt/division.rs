//! A call of a routine that divides words, for the passes that multiply instead.

use crate::mir::{Function, Inst};
use crate::target::{Op, Reg, RelocTarget, Routine};
use alloc::vec::Vec;

#[derive(Clone, Copy)]
pub(super) struct Division {
    pub signed: bool,
    pub wants_remainder: bool,
    pub dividend: Reg,
    pub divisor: Reg,
    pub result: Reg,
}

impl Division {
    pub fn of(func: &Function, inst: &Inst) -> Option<Division> {
        let call =
            func.call_of(inst).filter(|call| inst.op == Op::Call && call.catches.is_empty())?;
        let (signed, wants_remainder) = match func.symbols[call.callee?.0] {
            RelocTarget::Routine(Routine::Udiv32) => (false, false),
            RelocTarget::Routine(Routine::Urem32) => (false, true),
            RelocTarget::Routine(Routine::Sdiv32) => (true, false),
            RelocTarget::Routine(Routine::Srem32) => (true, true),
            _ => return None,
        };
        let (&[dividend, divisor], &[result]) = (&call.args[..], &call.results[..]) else {
            return None;
        };
        let [dividend, divisor, result] = [dividend, divisor, result].map(|fixed| fixed.value);
        Some(Division { signed, wants_remainder, dividend, divisor, result })
    }

    /// Appends it, given how to append the same for the dividend's magnitude and the divisor's.
    pub fn write(
        self,
        func: &mut Function,
        out: &mut Vec<Inst>,
        unsigned: impl FnOnce(&mut Function, &mut Vec<Inst>, Reg) -> Reg,
    ) {
        let Division { dividend, divisor, .. } = self;
        let magnitude =
            if self.signed { func.emit(out, Op::Abs, &[dividend], &[]) } else { dividend };
        let mut result = unsigned(func, out, magnitude);
        let mut emit = |op: Op, uses: &[Reg], imms: &[i32]| func.emit(out, op, uses, imms);
        if self.signed {
            let sign = if self.wants_remainder {
                dividend
            } else {
                emit(Op::Xor, &[dividend, divisor], &[])
            };
            let is_positive = emit(Op::CmpGtImm, &[sign], &[-1]);
            let zero = emit(Op::Set, &[], &[0]);
            let negated = emit(Op::Sub, &[zero, result], &[]);
            result = emit(Op::Mux, &[is_positive, result, negated], &[]);
        }
        out.push(Inst::copy(self.result, result));
    }
}

pub(crate) fn occurs_in(func: &Function) -> bool {
    func.insts().any(|inst| Division::of(func, inst).is_some())
}
