//! Writes out sums as instructions.

use crate::analysis::{Atom, Linear};
use crate::mir::{Function, Inst, Link, Reference};
use crate::target::{Op, Reg};
use alloc::vec::Vec;
use smallvec::SmallVec;

impl Linear {
    /// Appends instructions that compute the value to `out`, and returns their result.
    pub fn build(&self, func: &mut Function, out: &mut Vec<Inst>) -> Reg {
        let mut constant = self.constant;
        let terms = self.terms.iter().map(|&(atom, times)| match atom {
            Atom::Reg(reg) => (reg, times),
            Atom::Symbol(symbol) => {
                let offset = if times == 1 { core::mem::take(&mut constant) } else { 0 };
                let set = func.new_inst(Op::Set, &[], &[offset]);
                out.push(set.linked(Link::Symbol(symbol, Reference::Direct)));
                (set.def(), times)
            }
        });
        let mut terms: SmallVec<[(Reg, i32); 4]> = terms.collect();
        let mut emit = |op: Op, uses: &[Reg], imms: &[i32]| func.emit(out, op, uses, imms);
        terms.sort_by_key(|&(_, times)| (times != 1, times < 0));
        let mut sum = None;
        for (reg, times) in terms {
            sum = Some(match (sum, times) {
                (None, 1) => reg,
                (None, -1) => emit(Op::SubFromImm, &[reg], &[core::mem::take(&mut constant)]),
                (None, _) => scaled(&mut emit, reg, times),
                (Some(sum), 1) => emit(Op::Add, &[sum, reg], &[]),
                (Some(sum), -1) => emit(Op::Sub, &[sum, reg], &[]),
                (Some(sum), _) => {
                    let (op, size) =
                        if times < 0 { (Op::Sub, times.wrapping_neg()) } else { (Op::Add, times) };
                    let product = scaled(&mut emit, reg, size);
                    emit(op, &[sum, product], &[])
                }
            });
        }
        match sum {
            Some(sum) if constant == 0 => sum,
            Some(sum) => emit(Op::AddImm, &[sum], &[constant]),
            None => emit(Op::Set, &[], &[constant]),
        }
    }

    /// The same, but never SP itself, which cannot be the argument of an edge.
    pub fn build_virtual(&self, func: &mut Function, out: &mut Vec<Inst>) -> Reg {
        let value = self.build(func, out);
        if value.is_virtual() { value } else { func.emit(out, Op::AddImm, &[value], &[0]) }
    }
}

fn scaled(emit: &mut impl FnMut(Op, &[Reg], &[i32]) -> Reg, reg: Reg, times: i32) -> Reg {
    match (times as u32).is_power_of_two() {
        true => emit(Op::AslImm, &[reg], &[times.trailing_zeros() as i32]),
        false => emit(Op::MpyiImm, &[reg], &[times]),
    }
}
