//! Calls of intrinsics, which `select::intrinsics` has checked.

mod aliases;
mod walks;

use super::Lowering;
use crate::mir::{Access, Inst};
use crate::select::intrinsics::reserved_name;
use crate::target::{Action, Class, Input, Intrinsic, Kind, Op, Operand, Reg};
use alloc::vec::Vec;
use cranelift_codegen::ir::{self, ExternalName, Value};

impl Lowering<'_> {
    /// In a routine, `%hexagon_ROW` also stands for that row of the table.
    pub(super) fn intrinsic(&self, name: &ExternalName) -> Option<Intrinsic> {
        match (name, self.routine) {
            (ExternalName::TestCase(name), Some(_)) => {
                let op =
                    Op::from_name(str::from_utf8(name.raw().strip_prefix(b"hexagon_")?).ok()?)?;
                Some(Intrinsic::of_row(op.row().name, op))
            }
            _ => Intrinsic::named(reserved_name(name, self.target)?),
        }
    }

    pub(super) fn lower_intrinsic(&mut self, inst: ir::Inst, intrinsic: &Intrinsic) {
        let (args, values) = (self.clif.dfg.inst_args(inst), self.clif.dfg.inst_results(inst));
        let mut inputs: Vec<Argument> = (intrinsic.params().iter().zip(args))
            .map(|(&param, &arg)| self.argument(param, arg))
            .collect();
        let by_address = intrinsic
            .in_out()
            .filter(|_| values.len() < intrinsic.results().len() && self.routine.is_none());
        let cell = by_address.map(|index| {
            let rows = match intrinsic.params()[index] {
                Operand::Mask => [Op::HvxLoad, Op::HvxStore],
                _ => [Op::LoadW, Op::StoreW],
            };
            let address = inputs[index].reg;
            inputs[index] = Argument { reg: self.compute(rows[0], &[address], &[0]), number: None };
            (rows[1], address)
        });
        let results = match intrinsic.action {
            Action::Row(op) => self.lower_row(op, &inputs),
            Action::Walk(op, walk) => self.lower_walk(op, walk, &inputs),
        };
        for (&value, &reg) in values.iter().zip(&results) {
            self.define(value, reg);
        }
        if let Some((store, address)) = cell {
            self.push(Inst::new(store, &[address, results[values.len()]], &[0]));
        }
    }

    fn argument(&mut self, param: Operand, value: Value) -> Argument {
        let number = self.constant_bits(value).map(|bits| bits as i32);
        let is_immediate = matches!(param, Operand::Immediate { .. });
        Argument { reg: if is_immediate { Reg::NONE } else { self.value(value) }, number }
    }

    /// CLIF has no predicates, so they come and go as bytes and masks.
    fn lower_row(&mut self, op: Op, args: &[Argument]) -> Vec<Reg> {
        let row = op.row();
        let (mut uses, mut imms) =
            ([Reg::NONE].repeat(row.regs.len() - usize::from(row.defs)), [0; 2]);
        for (input, arg) in row.inputs().zip(args) {
            match input {
                Input::Imm(index) => imms[index] = arg.number.expect("an immediate is a constant"),
                Input::Reg(index) => {
                    uses[index - usize::from(row.defs)] = match row.regs[index].class {
                        Class::Pred => self.compute(Op::ToPred, &[arg.reg], &[]),
                        Class::VectorPred => self.with_all_bits(Op::HvxToQ, arg.reg),
                        _ => arg.reg,
                    }
                }
            }
        }
        let results = self.lower_alias(op, &uses, imms).unwrap_or_else(|| {
            let inst = self.func.new_inst(op, &uses, &imms);
            // What acts on the caches keeps its place among the accesses.
            self.push(
                inst.accessing(Access { atomic: row.kind == Kind::System, ..Access::default() }),
            );
            inst.defs().into()
        });
        let in_clif = results.into_iter().map(|reg| match reg.class() {
            Class::Pred => self.compute(Op::FromPred, &[reg], &[]),
            Class::VectorPred => self.with_all_bits(Op::HvxFromQ, reg),
            _ => reg,
        });
        in_clif.collect()
    }

    fn with_all_bits(&mut self, op: Op, reg: Reg) -> Reg {
        let all = self.compute(Op::Set, &[], &[-1]);
        self.compute(op, &[reg, all], &[])
    }
}

#[derive(Clone, Copy)]
struct Argument {
    /// None for an immediate.
    reg: Reg,
    number: Option<i32>,
}
