//! How many times a loop runs, from the compare that ends it.
//!
//! The formula is exact unless the counter wraps round or steps over its bound. Constants and the
//! branches before the loop may rule that out.

use super::{Affine, Atom, Cfg, Defs, Dominators, Induction, Linear};
use crate::mir::{Block, Exit, Function, Guard, Operand};
use crate::target::{Expr, Op, Operator, Reg};
use alloc::vec::Vec;

/// How many dominators up to look for branches that say something of the bounds.
const FACT_REACH: usize = 12;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Relation {
    Differs,
    Below { signed: bool, or_equal: bool },
}

/// `left` is related to `right`.
#[derive(Clone)]
struct Fact<T> {
    left: T,
    relation: Relation,
    right: T,
}

/// What `pred` being `truth` says, with each operand of its compare as `operand` describes it.
fn fact<T>(
    func: &Function,
    defs: &Defs,
    pred: Reg,
    truth: bool,
    operand: impl Fn(Operand) -> Option<T>,
) -> Option<Fact<T>> {
    let inst = defs.inst(func, pred)?;
    let Expr::Apply(operator, a, b) = *inst.meaning()? else { return None };
    let side = |expr: &Expr| match *expr {
        Expr::Use(index) => operand(Operand::Reg(inst.uses()[usize::from(index)])),
        Expr::Imm(index) => operand(Operand::Number(inst.imms[usize::from(index)])),
        _ => None,
    };
    let (a, b) = (side(a)?, side(b)?);
    let signed = matches!(operator, Operator::Gt | Operator::Le);
    let holds = truth == matches!(operator, Operator::Ne | Operator::Gt | Operator::Gtu);
    Some(match (operator, holds) {
        (Operator::Eq | Operator::Ne, _) => {
            holds.then_some(Fact { left: a, relation: Relation::Differs, right: b })?
        }
        (_, true) => {
            Fact { left: b, relation: Relation::Below { signed, or_equal: false }, right: a }
        }
        (_, false) => {
            Fact { left: a, relation: Relation::Below { signed, or_equal: true }, right: b }
        }
    })
}

/// If `guard` holds while a counter is at most an invariant, unsigned: the two of them.
pub(crate) fn upper_bound(
    func: &Function,
    defs: &Defs,
    induction: &Induction,
    guard: Guard,
) -> Option<(Affine, Linear)> {
    let steady = |number| Affine { start: Linear::number(number), step: Linear::number(0) };
    let operand = |side: Operand| match side {
        Operand::Reg(reg) => induction.of(reg),
        Operand::Number(number) => Some(steady(number)),
    };
    let Fact { left, relation, right } = fact(func, defs, guard.pred, !guard.negated, operand)?;
    match (relation, right.step.as_number()?, right.start.as_number()) {
        (Relation::Below { signed: false, or_equal: true }, 0, _) => Some((left, right.start)),
        (Relation::Below { signed: false, .. }, 0, Some(bound)) if bound != 0 => {
            Some((left, Linear::number(bound.wrapping_sub(1))))
        }
        _ => None,
    }
}

/// The loop goes on while `first + k * step` is related to `bound`; if `step` is negative, while
/// `bound` is related to it.
pub(crate) struct Counter {
    pub first: Linear,
    pub step: i32,
    pub bound: Linear,
    pub relation: Relation,
}

/// A formula that gives a loop's count with no test.
pub(crate) enum Formula {
    /// One more than the steps in this distance, which is a whole number of them.
    Lands(Linear),
    /// The counter passes its bound without wrapping. It may be known to have been within the bound
    /// a step before its start.
    Passes { was_within: bool },
}

pub(crate) struct Context<'a> {
    pub cfg: &'a Cfg,
    pub dominators: &'a Dominators,
    pub defs: &'a Defs,
}

impl Counter {
    /// For a loop that goes on while `pred` is `truth`.
    pub fn new(
        func: &Function,
        defs: &Defs,
        induction: &Induction,
        pred: Reg,
        truth: bool,
    ) -> Result<Counter, &'static str> {
        let operand = |side: Operand| match side {
            Operand::Reg(reg) => {
                induction.of(reg).map(|affine| (affine.start, affine.step.as_number()))
            }
            Operand::Number(number) => Some((Linear::number(number), Some(0))),
        };
        let Fact { left, relation, right } = fact(func, defs, pred, truth, operand)
            .ok_or("no exit compares a 32-bit counter with a bound")?;
        let (first, step, bound) = match (left, right) {
            ((first, Some(step)), (bound, Some(0)))
                if step > 0 || step < 0 && relation == Relation::Differs =>
            {
                (first, step, bound)
            }
            ((bound, Some(0)), (first, Some(step)))
                if step < 0 || step > 0 && relation == Relation::Differs =>
            {
                (first, step, bound)
            }
            _ => return Err("the counter does not move towards a fixed bound by a constant step"),
        };
        if step == i32::MIN {
            Err("the step is too large")
        } else {
            Ok(Counter { first, step, bound, relation })
        }
    }

    /// How far the counter is from its bound, in the direction that it moves.
    pub fn distance(&self) -> Linear {
        self.bound.clone().plus(&self.first, -1).times(self.step.signum())
    }

    /// The lower and the higher side of the loop's test, when the counter is `counter`.
    pub fn sides<'a>(&'a self, counter: &'a Linear) -> [&'a Linear; 2] {
        if self.step > 0 { [counter, &self.bound] } else { [&self.bound, counter] }
    }

    /// The formula for the count, if one is exact.
    pub fn formula(&self, func: &Function, context: &Context, preheader: Block) -> Option<Formula> {
        let facts = Facts::before(func, context, preheader);
        let stride = self.step.unsigned_abs();
        let distance = facts.expand(func, &self.distance());
        match self.relation {
            Relation::Differs if stride == 1 => {
                let trips = self.distance().plus(&Linear::number(1), 1);
                facts
                    .is_nonzero(func, &facts.expand(func, &trips))
                    .then(|| Formula::Lands(self.distance()))
            }
            Relation::Differs => {
                // Every term a multiple of a power of two, as when a pointer runs to the end of an array.
                let divides = |times: i32| (times as u32).is_multiple_of(stride);
                let is_masked = |atom: Atom| {
                    let def = atom.reg().and_then(|reg| context.defs.inst(func, reg));
                    def.is_some_and(|def| def.is(Op::AndImm) && divides(def.imms[0]))
                };
                let is_multiple = divides(distance.constant)
                    && distance.terms.iter().all(|&(atom, times)| {
                        stride.is_power_of_two() && (divides(times) || is_masked(atom))
                    });
                let distance = distance.as_number().map_or_else(|| self.distance(), Linear::number);
                is_multiple.then_some(Formula::Lands(distance))
            }
            Relation::Below { signed, or_equal } => {
                let before = self.first.clone().plus(&Linear::number(self.step), -1);
                let was_within = facts.hold(func, self.sides(&before), self.relation);
                let starts_inside = self
                    .first
                    .as_number()
                    .is_some_and(|first| first != extreme(signed, self.step < 0));
                let cannot_wrap = facts.bound_is_short_of(
                    func,
                    &self.bound,
                    self.last_safe_bound(signed, or_equal),
                    signed,
                    self.step > 0,
                ) || stride == 1 && !or_equal && (was_within || starts_inside);
                cannot_wrap.then_some(Formula::Passes { was_within })
            }
        }
    }

    /// The furthest bound that the counter cannot step past without stopping. Steps of one stop
    /// short of that, since they could otherwise be 2^32.
    pub fn last_safe_bound(&self, signed: bool, or_equal: bool) -> i32 {
        let slack = i32::from(self.step.abs() > 1) - i32::from(or_equal);
        extreme(signed, self.step > 0)
            .wrapping_sub(self.step)
            .wrapping_add(self.step.signum() * slack)
    }
}

fn extreme(signed: bool, greatest: bool) -> i32 {
    match (signed, greatest) {
        (true, true) => i32::MAX,
        (true, false) => i32::MIN,
        (false, true) => -1,
        (false, false) => 0,
    }
}

/// What the branches on the way to a block have established.
struct Facts<'a> {
    defs: &'a Defs,
    all: Vec<Fact<Linear>>,
}

impl<'a> Facts<'a> {
    fn before(func: &Function, context: &Context<'a>, mut block: Block) -> Facts<'a> {
        let mut facts = Facts { defs: context.defs, all: Vec::new() };
        for _ in 0..FACT_REACH {
            if let [pred] = context.cfg.preds(block)
                && let Exit::Branch(condition) = func.blocks[pred.block].exit
            {
                let operand = |side: Operand| {
                    Some(facts.expand(
                        func,
                        &match side {
                            Operand::Reg(reg) => Linear::reg(reg),
                            Operand::Number(number) => Linear::number(number),
                        },
                    ))
                };
                let found = fact(func, context.defs, condition, pred.edge == 0, operand);
                facts.all.extend(found);
            }
            block = context.dominators.parent(block);
        }
        facts
    }

    /// `sum` in terms of the registers that it was made from, so that equal sums look alike.
    fn expand(&self, func: &Function, sum: &Linear) -> Linear {
        (0..4).fold(sum.clone(), |sum, _| {
            let inner = |reg| {
                self.defs
                    .inst(func, reg)
                    .and_then(|def| Linear::of_result(def, |operand| Some(Linear::reg(operand))))
            };
            sum.substitute(|reg| inner(reg).or(Some(Linear::reg(reg)))).unwrap_or(sum)
        })
    }

    fn hold(&self, func: &Function, sides: [&Linear; 2], relation: Relation) -> bool {
        let [low, high] = sides.map(|side| self.expand(func, side));
        self.all
            .iter()
            .any(|fact| (&fact.left, fact.relation, &fact.right) == (&low, relation, &high))
    }

    /// Whether `value` is known not to lie beyond `limit`: above it if `upwards`, and else below.
    fn bound_is_short_of(
        &self,
        func: &Function,
        value: &Linear,
        limit: i32,
        signed: bool,
        upwards: bool,
    ) -> bool {
        let is_short = |number: i32| {
            let order =
                if signed { number.cmp(&limit) } else { (number as u32).cmp(&(limit as u32)) };
            if upwards { order.is_le() } else { order.is_ge() }
        };
        let value = self.expand(func, value);
        value.as_number().is_some_and(is_short)
            || self.all.iter().any(|fact| {
                let (near, far) =
                    if upwards { (&fact.left, &fact.right) } else { (&fact.right, &fact.left) };
                matches!(fact.relation, Relation::Below { signed: same, .. } if same == signed)
                    && *near == value
                    && far.as_number().is_some_and(is_short)
            })
    }

    fn is_nonzero(&self, func: &Function, value: &Linear) -> bool {
        // A maximum is at least its constant.
        let floors = value.regs().filter_map(|reg| {
            let max =
                self.defs.inst(func, reg).filter(|def| def.is(Op::Max) || def.is(Op::Maxu))?;
            let floor = max.uses().iter().find_map(|&operand| self.defs.constant(func, operand))?;
            let relation = Relation::Below { signed: max.op == Op::Max, or_equal: true };
            Some(Fact { left: Linear::number(floor), relation, right: Linear::reg(reg) })
        });
        let mut facts = self.all.iter().cloned().chain(floors);
        value.as_number().is_some_and(|number| number != 0)
            || facts.any(|fact| {
                [1, -1].into_iter().any(|sign| rules_out_zero(&fact, &value.times(sign)))
            })
    }
}

/// Whether `value` being zero would make `fact` false.
fn rules_out_zero(fact: &Fact<Linear>, value: &Linear) -> bool {
    let if_zero =
        |side: &Linear| side.as_number().or_else(|| side.clone().plus(value, -1).as_number());
    let are_equal = fact.right.clone().plus(&fact.left, -1) == *value;
    let sides =
        if are_equal { Some((0, 0)) } else { if_zero(&fact.left).zip(if_zero(&fact.right)) };
    sides.is_some_and(|(left, right)| match fact.relation {
        Relation::Differs => left == right,
        Relation::Below { signed, or_equal } => {
            let order = if signed { left.cmp(&right) } else { (left as u32).cmp(&(right as u32)) };
            order.is_gt() || order.is_eq() && !or_equal
        }
    })
}
