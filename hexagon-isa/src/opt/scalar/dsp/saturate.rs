//! Finds saturating adds and subtracts that are written as tests of signs.
//!
//! ```text
//! s = a + b; ((a ^ s) & (b ^ s)) < 0 ? (a < 0 ? MIN : MAX) : s    =>    add(a,b):sat
//! ```
//!
//! There are many ways to write this, with muxes or with branches, so none is matched. A value is
//! evaluated for each of the eight ways that the operands and the sum can be signed; if it is the
//! saturated sum in all of them, perhaps shifted right, it is replaced. Linear, as each evaluation
//! has a bound.

use crate::analysis::{Cfg, Defs, Dominators, KnownBits, Uses};
use crate::edit::rewrite;
use crate::mir::{Block, Exit, Function, Inst, Operand};
use crate::target::{Class, Domain, Op, Operator, Reg};
use alloc::rc::Rc;
use alloc::vec::Vec;
use cranelift_codegen::FxHashMap;

/// How many muxes and joins may lie between a sum and its saturation, and how many blocks.
const MAX_CHOICES: u32 = 4;
/// How many values one evaluation may look at.
const MAX_STEPS: u32 = 48;

/// What is known of a word in one case. A predicate is the number 0 or 1.
#[derive(Clone, Copy, PartialEq)]
enum Value {
    Number(i32),
    /// The wrapped sum, shifted right. A shift that brings in no ones counts as signed.
    Sum {
        is_negative: bool,
        shift: Shift,
    },
    Signed {
        is_negative: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
struct Shift(Operator, i32);

const UNSHIFTED: Shift = Shift(Operator::Sar, 0);

impl Value {
    fn is_negative(self) -> bool {
        match self {
            Value::Number(number) => number < 0,
            Value::Sum { is_negative, shift } => is_negative && shift.0 == Operator::Sar,
            Value::Signed { is_negative } => is_negative,
        }
    }
}

impl Domain for Option<Value> {
    fn unknown() -> Self {
        None
    }

    fn constant(value: i32) -> Self {
        Some(Value::Number(value))
    }

    fn apply(operator: Operator, left: Self, right: Self) -> Self {
        use Value::{Number, Signed, Sum};
        let (left, right) = (left?, right?);
        let (a, b) = (left.is_negative(), right.is_negative());
        Some(match (operator, left, right) {
            (_, Number(a), Number(b)) => Number(operator.apply(a, b)?),
            (Operator::Sar, _, Number(0)) => left,
            (Operator::Sar | Operator::Shr, _, Number(31))
            | (Operator::And, _, Number(i32::MIN))
            | (Operator::Gt | Operator::Le, _, Number(-1)) => {
                let like_left = Some(Number(-i32::from(a)));
                return Self::apply(operator, like_left, Some(right));
            }
            (Operator::Sar | Operator::Shr, Sum { shift: UNSHIFTED, .. }, Number(count @ 1..)) => {
                Sum {
                    is_negative: a,
                    shift: Shift(if a { operator } else { Operator::Sar }, count),
                }
            }
            (Operator::And, ..) => Signed { is_negative: a & b },
            (Operator::Or, ..) => Signed { is_negative: a | b },
            (Operator::Xor, ..) => Signed { is_negative: a ^ b },
            (Operator::Eq | Operator::Ne, Sum { .. }, _) if left == right || a != b => {
                Number(((left == right) == (operator == Operator::Eq)).into())
            }
            _ => return None,
        })
    }
}

#[derive(Clone, Copy)]
struct Sum {
    result: Reg,
    /// The row that saturates it.
    op: Op,
    operands: [Operand; 2],
}

/// Which of a sum's operands are negative, and whether it is.
#[derive(Clone, Copy)]
struct Case {
    sum: Sum,
    operands: [bool; 2],
    result: bool,
}

impl Case {
    fn saturated(self) -> Value {
        let [a, b] = self.operands;
        match a == (b != (self.sum.op == Op::SubSat)) && a != self.result {
            true => Value::Number(if a { i32::MIN } else { i32::MAX }),
            false => Value::Sum { is_negative: self.result, shift: UNSHIFTED },
        }
    }
}

struct Search<'a> {
    func: &'a Function,
    cfg: &'a Cfg,
    defs: Defs,
    dominators: Rc<Dominators>,
    known: KnownBits,
}

/// A saturation names its limit, though perhaps without the low bits or as a half.
pub(crate) fn applies(func: &Function) -> bool {
    func.insts().any(|inst| match inst.op {
        Op::AddSat | Op::SubSat => true,
        Op::Set | Op::MuxRegImm | Op::MuxImmReg => matches!(inst.imms[0], 0x7fff | 0x7fff_0000..),
        _ => false,
    })
}

pub(crate) fn run(func: &mut Function) -> bool {
    let found = find(func);
    if found.is_empty() {
        return false;
    }
    // A parameter that is to be replaced gets an instruction to stand for it.
    for position in 0..func.order.len() {
        let block = func.order[position];
        for index in 0..func.blocks[block].params.len() {
            let param = func.blocks[block].params[index];
            if found.contains_key(&param) {
                let unused = func.new_reg(Class::Word);
                func.blocks[block].params[index] = unused;
                func.blocks[block].insts.insert(0, Inst::copy(param, unused));
            }
        }
    }
    rewrite(func, |rewriter, inst| {
        let Some(&(sum, shift)) = inst.defs().first().and_then(|def| found.get(def)) else {
            return rewriter.keep(inst);
        };
        let operands = sum.operands.map(|operand| match operand {
            Operand::Reg(reg) => reg,
            Operand::Number(number) => rewriter.compute(Op::Set, &[], &[number]),
        });
        let saturated = rewriter.compute(sum.op, &operands, &[]);
        let op = if shift.0 == Operator::Sar { Op::AsrImm } else { Op::LsrImm };
        rewriter.push(Inst::new(op, &[inst.def(), saturated], &[shift.1]));
    });
    true
}

fn find(func: &Function) -> FxHashMap<Reg, (Sum, Shift)> {
    let (cfg, uses) = (&Cfg::of(func), Uses::new(func));
    let (dominators, known) = (Dominators::of(func, cfg), KnownBits::new(func, cfg));
    let search = Search { func, cfg, defs: Defs::new(func), dominators, known };
    // An optimiser clears the bits of a limit that a shift is going to drop.
    let shifts = func.insts().filter(|inst| inst.is(Op::AsrImm) || inst.is(Op::LsrImm));
    let shifts = shifts.map(|shift| (shift.uses()[0], shift.imms[0]));
    let unread: FxHashMap<Reg, i32> = shifts.filter(|shift| uses.count(shift.0) == 1).collect();

    let mut found = FxHashMap::default();
    for &block in &func.order {
        let data = &func.blocks[block];
        let muxes = data.insts.iter().filter(|inst| inst.is_plain() && inst.mux().is_some());
        let choices = data.params.iter().copied().chain(muxes.map(Inst::def));
        for reg in choices.filter(|reg| reg.is_virtual() && reg.class() == Class::Word) {
            let sum = search.sum_behind(reg, MAX_CHOICES);
            let Some(sum) = sum.filter(|sum| search.is_available(sum, block)) else { continue };
            let shift = search.saturation(reg, sum, unread.get(&reg).copied().unwrap_or(0));
            found.extend(shift.map(|shift| (reg, (sum, shift))));
        }
    }
    found
}

impl Search<'_> {
    fn operand(&self, reg: Reg) -> Operand {
        self.defs.constant(self.func, reg).map_or(Operand::Reg(reg), Operand::Number)
    }

    /// The block that `reg` is a parameter of, and which one, if it is not a loop's.
    fn join_of(&self, reg: Reg) -> Option<(Block, usize)> {
        let block = self.defs.block(reg).filter(|&block| !self.cfg.has_backward_edge(block))?;
        Some((block, self.func.blocks[block].params.iter().position(|&param| param == reg)?))
    }

    /// A sum that `reg` may be chosen from.
    fn sum_behind(&self, reg: Reg, depth: u32) -> Option<Sum> {
        let behind = |reg| self.sum_behind(reg, depth.checked_sub(1)?);
        let Some(inst) = self.defs.inst(self.func, reg) else {
            let (block, index) = self.join_of(reg)?;
            let mut preds = self.cfg.preds(block).iter().take(MAX_CHOICES as usize);
            return preds.find_map(|p| behind(self.func.blocks[p.block].edges[p.edge].args[index]));
        };
        let (number, operand) = (Operand::Number(inst.imms[0]), |reg| self.operand(reg));
        let (op, operands) = match (inst.op, inst.uses()) {
            _ if !inst.is_plain() || !inst.uses().iter().all(|reg| reg.is_virtual()) => {
                return None;
            }
            (Op::Add, &[a, b]) => (Op::AddSat, [a, b].map(operand)),
            (Op::Sub, &[a, b]) => (Op::SubSat, [a, b].map(operand)),
            (Op::AddImm, &[a]) => (Op::AddSat, [operand(a), number]),
            (Op::SubFromImm, &[b]) => (Op::SubSat, [number, operand(b)]),
            (Op::AsrImm | Op::LsrImm, &[source]) => return behind(source),
            (_, uses) => {
                return inst.mux().and_then(|_| uses[1..].iter().copied().find_map(behind));
            }
        };
        Some(Sum { result: reg, op, operands })
    }

    fn is_available(&self, sum: &Sum, block: Block) -> bool {
        sum.operands.iter().all(|operand| match *operand {
            Operand::Reg(reg) => {
                self.defs.block(reg).is_some_and(|home| self.dominators.dominates(home, block))
            }
            Operand::Number(_) => true,
        })
    }

    /// The shift that makes `reg` of the saturated sum, apart from its `unread` low bits.
    fn saturation(&self, reg: Reg, sum: Sum, unread: i32) -> Option<Shift> {
        let cases =
            (0..8).map(|n| Case { sum, operands: [n & 1 != 0, n & 2 != 0], result: n & 4 != 0 });
        let can_be = |(operand, is_negative)| match operand {
            Operand::Number(number) => (number < 0) == is_negative,
            Operand::Reg(_) => true,
        };
        let cases = cases.filter(|case| sum.operands.into_iter().zip(case.operands).all(can_be));
        let outcomes = cases.map(|case| Some((case, self.value(reg, case, &mut { MAX_STEPS })?)));
        let outcomes: Vec<(Case, Value)> = outcomes.collect::<Option<_>>()?;
        let shift = outcomes.iter().find_map(|outcome| match outcome.1 {
            Value::Sum { is_negative: true, shift } => Some(shift),
            _ => None,
        })?;
        let is_right = |&(case, found): &(Case, Value)| {
            let wanted = Option::apply(shift.0, Some(case.saturated()), Option::constant(shift.1));
            match (wanted, found) {
                (Some(Value::Number(wanted)), Value::Number(found)) => {
                    (wanted ^ found) >> unread == 0
                }
                _ => wanted == Some(found),
            }
        };
        outcomes.iter().all(is_right).then_some(shift)
    }

    fn value(&self, reg: Reg, case: Case, steps: &mut u32) -> Option<Value> {
        *steps = steps.checked_sub(1)?;
        if reg == case.sum.result {
            return Some(Value::Sum { is_negative: case.result, shift: UNSHIFTED });
        }
        if let Some(index) = case.sum.operands.iter().position(|&it| it == Operand::Reg(reg)) {
            return Some(Value::Signed { is_negative: case.operands[index] });
        }
        let Some(inst) = self.defs.inst(self.func, reg) else {
            return self.value(self.argument(reg, case, steps)?, case, steps);
        };
        if !inst.is_plain() {
            return None;
        }
        if let Some((pred, [yes, no])) = inst.mux() {
            return match if self.holds(pred, case, steps)? { yes } else { no } {
                Operand::Reg(reg) => self.value(reg, case, steps),
                Operand::Number(number) => Some(Value::Number(number)),
            };
        }
        let mut holds = |index: usize| self.holds(inst.uses()[index], case, steps);
        let truth = match inst.op {
            Op::PNot => !holds(0)?,
            Op::PAnd => holds(0)? & holds(1)?,
            Op::POr => holds(0)? | holds(1)?,
            Op::PXor => holds(0)? ^ holds(1)?,
            Op::PAndNot => holds(0)? & !holds(1)?,
            Op::POrNot => holds(0)? | !holds(1)?,
            Op::CmpGtImm if self.is_sign_test(inst) => {
                !self.value(inst.uses()[0], case, steps)?.is_negative()
            }
            op if op == case.sum.op => {
                let operands = [0, 1].map(|index| self.operand(inst.uses()[index]));
                let is_swapped =
                    op == Op::AddSat && [operands[1], operands[0]] == case.sum.operands;
                return (operands == case.sum.operands || is_swapped).then(|| case.saturated());
            }
            _ => {
                let operand = &mut |index: usize| self.value(inst.uses()[index], case, steps);
                return inst.meaning()?.evaluate(&inst.imms, operand);
            }
        };
        Some(Value::Number(truth.into()))
    }

    fn holds(&self, pred: Reg, case: Case, steps: &mut u32) -> Option<bool> {
        Some(self.value(pred, case, steps)? == Value::Number(1))
    }

    /// A multiple of 4 that is greater than -4 is not negative.
    fn is_sign_test(&self, test: &Inst) -> bool {
        let step = 1i64 << self.known.of(test.uses()[0]).trailing_zeros();
        (-step..0).contains(&test.imms[0].into())
    }

    /// What a parameter gets, by following the branches from the last block that always runs.
    fn argument(&self, param: Reg, case: Case, steps: &mut u32) -> Option<Reg> {
        let (join, index) = self.join_of(param)?;
        let mut block = self.dominators.parent(join);
        for _ in 0..MAX_CHOICES {
            let data = &self.func.blocks[block];
            let edge = match data.exit {
                Exit::Jump => &data.edges[0],
                Exit::Branch(pred) => &data.edges[usize::from(!self.holds(pred, case, steps)?)],
                _ => return None,
            };
            if edge.target == join {
                return Some(edge.args[index]);
            }
            block = Some(edge.target).filter(|&next| !self.cfg.has_backward_edge(next))?;
        }
        None
    }
}
