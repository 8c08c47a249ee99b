//! How many times a loop runs, from the compare that ends it.
//!
//! The formula is exact unless the counter wraps round or steps over its bound. Where constants and
//! the branches before the loop cannot rule that out, a test at run time says so, and the count is
//! then 1: the caller runs that one iteration and asks again.

use super::induction::{Affine, Induction};
use crate::analysis::{Cfg, Defs, Dominators, Linear};
use crate::inst::{Expr, Op, Operator, Reg};
use crate::mir::{Block, Exit, Function, Guard, Inst};
use alloc::vec::Vec;

/// How many dominators up to look for branches that say something of the bounds.
const FACT_REACH: usize = 12;

#[derive(Clone, Copy, PartialEq)]
enum Relation {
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
    operand: impl Fn(Result<Reg, i32>) -> Option<T>,
) -> Option<Fact<T>> {
    let inst = defs.inst(func, pred)?;
    let Expr::Apply(operator, a, b) = *inst.meaning()? else { return None };
    let side = |expr: &Expr| match *expr {
        Expr::Use(index) => operand(Ok(inst.uses()[usize::from(index)])),
        Expr::Imm(index) => operand(Err(inst.imms[usize::from(index)])),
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
pub(super) fn upper_bound(
    func: &Function,
    defs: &Defs,
    induction: &Induction,
    guard: Guard,
) -> Option<(Affine, Linear)> {
    let steady = |number| Affine { start: Linear::number(number), step: Linear::number(0) };
    let operand = |side: Result<Reg, i32>| {
        side.map_or_else(|number| Some(steady(number)), |reg| induction.of(reg))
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
pub(super) struct Counter {
    first: Linear,
    step: i32,
    bound: Linear,
    relation: Relation,
}

pub(super) struct Count {
    pub trips: Linear,
    /// If this holds, `trips` is 1 but the loop is not over.
    pub unfinished: Option<Reg>,
}

pub(super) struct Context<'a> {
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
        let operand = |side: Result<Reg, i32>| match side {
            Ok(reg) => induction.of(reg).map(|affine| (affine.start, affine.step.as_number())),
            Err(number) => Some((Linear::number(number), Some(0))),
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

    /// Whether it takes strides to a constant from a start that `is_left_over` from an outer loop's
    /// last iteration. That is how a bit buffer is filled and drained, in a step or two.
    pub fn tops_up(
        &self,
        func: &Function,
        defs: &Defs,
        is_left_over: impl Fn(Reg) -> bool,
    ) -> bool {
        let first = Facts { defs, all: Vec::new() }.expand(func, &self.first);
        self.step.abs() > 1
            && self.bound.as_number().is_some()
            && first.terms.iter().any(|term| is_left_over(term.0))
    }

    /// How far the counter is from its bound, in the direction that it moves.
    fn distance(&self) -> Linear {
        self.bound.clone().plus(&self.first, -1).times(self.step.signum())
    }

    /// The lower and the higher side of the loop's test, when the counter is `counter`.
    fn sides<'a>(&'a self, counter: &'a Linear) -> [&'a Linear; 2] {
        if self.step > 0 { [counter, &self.bound] } else { [&self.bound, counter] }
    }

    /// The count, if it is exact without a test. Appends what computes it to `out`.
    pub fn exact(
        &self,
        func: &mut Function,
        context: &Context,
        preheader: Block,
        out: &mut Vec<Inst>,
    ) -> Option<Count> {
        let facts = Facts::before(func, context, preheader);
        let stride = self.step.unsigned_abs();
        let distance = facts.expand(func, &self.distance());
        let trips = match self.relation {
            Relation::Differs if stride == 1 => {
                let trips = self.distance().plus(&Linear::number(1), 1);
                facts.is_nonzero(func, &facts.expand(func, &trips)).then_some(trips)?
            }
            Relation::Differs => {
                // Every term a multiple of a power of two, as when a pointer runs to the end of an array.
                let divides = |times: i32| (times as u32).is_multiple_of(stride);
                let is_masked = |reg| {
                    let def = context.defs.inst(func, reg);
                    def.is_some_and(|def| def.is(Op::AndImm) && divides(def.imms[0]))
                };
                let is_multiple = divides(distance.constant)
                    && distance.terms.iter().all(|&(reg, times)| {
                        stride.is_power_of_two() && (divides(times) || is_masked(reg))
                    });
                let distance = distance.as_number().map_or_else(|| self.distance(), Linear::number);
                is_multiple
                    .then(|| quotient(func, out, &distance, stride).plus(&Linear::number(1), 1))?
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
                cannot_wrap.then(|| self.steps_to_bound(func, out, or_equal, was_within, signed))?
            }
        };
        Some(Count { trips, unfinished: None })
    }

    /// The furthest bound that the counter cannot step past without stopping. Steps of one stop
    /// short of that, since they could otherwise be 2^32.
    fn last_safe_bound(&self, signed: bool, or_equal: bool) -> i32 {
        let slack = i32::from(self.step.abs() > 1) - i32::from(or_equal);
        extreme(signed, self.step > 0)
            .wrapping_sub(self.step)
            .wrapping_add(self.step.signum() * slack)
    }

    /// The count of a loop that ends by passing its bound, given that the counter does not wrap.
    fn steps_to_bound(
        &self,
        func: &mut Function,
        out: &mut Vec<Inst>,
        or_equal: bool,
        was_within: bool,
        signed: bool,
    ) -> Linear {
        let stride = self.step.unsigned_abs();
        let gap = self.distance().plus(&Linear::number(i32::from(or_equal) - 1), 1);
        if was_within {
            return quotient(func, out, &gap.plus(&Linear::number(stride as i32), 1), stride)
                .plus(&Linear::number(1), 1);
        }
        let trips = quotient(func, out, &gap, stride).plus(&Linear::number(2), 1);
        if let [Some(low), Some(high)] = self.sides(&self.first).map(Linear::as_number) {
            let is_below = if signed { low < high } else { (low as u32) < high as u32 };
            return if is_below || or_equal && low == high { trips } else { Linear::number(1) };
        }
        let (goes_on, trips) = (self.first_test(func, out), trips.build(func, out));
        Linear::reg(func.emit(out, Op::MuxRegImm, &[goes_on, trips], &[1]))
    }

    /// Whether the loop goes on after its first iteration.
    fn first_test(&self, func: &mut Function, out: &mut Vec<Inst>) -> Reg {
        let [low, high] = self.sides(&self.first).map(|side| side.build(func, out));
        match self.relation {
            Relation::Differs => func.emit(out, Op::CmpNe, &[low, high], &[]),
            Relation::Below { signed, or_equal: true } => {
                func.emit(out, if signed { Op::CmpLe } else { Op::CmpLeu }, &[low, high], &[])
            }
            Relation::Below { signed, .. } => {
                func.emit(out, if signed { Op::CmpGt } else { Op::CmpGtu }, &[high, low], &[])
            }
        }
    }

    /// The count in any case, with the test that says when it is only a first iteration.
    pub fn tested(&self, func: &mut Function, out: &mut Vec<Inst>) -> Count {
        let stride = self.step.unsigned_abs();
        let (trips, unfinished) = match self.relation {
            // A count that comes to 0 stands for 2^32, and runs once as it is.
            Relation::Differs if stride == 1 => {
                let trips = self.distance().plus(&Linear::number(1), 1).build(func, out);
                (trips, func.emit(out, Op::CmpEqImm, &[trips], &[0]))
            }
            Relation::Differs => {
                let distance = Linear::reg(self.distance().build(func, out));
                let whole = quotient(func, out, &distance, stride);
                let over = distance.plus(&whole, -(stride as i32)).build(func, out);
                (
                    whole.plus(&Linear::number(1), 1).build(func, out),
                    func.emit(out, Op::CmpNeImm, &[over], &[0]),
                )
            }
            Relation::Below { signed, or_equal } => {
                let [bound, safe] =
                    [self.bound.clone(), Linear::number(self.last_safe_bound(signed, or_equal))]
                        .map(|side| side.build(func, out));
                let operands = if self.step > 0 { [bound, safe] } else { [safe, bound] };
                let may_wrap =
                    func.emit(out, if signed { Op::CmpGt } else { Op::CmpGtu }, &operands, &[]);
                let goes_on = self.first_test(func, out);
                (
                    self.steps_to_bound(func, out, or_equal, false, signed).build(func, out),
                    func.emit(out, Op::PAnd, &[may_wrap, goes_on], &[]),
                )
            }
        };
        Count {
            trips: Linear::reg(func.emit(out, Op::MuxImmReg, &[unfinished, trips], &[1])),
            unfinished: Some(unfinished),
        }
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

/// Unsigned division, by the multiplication of Granlund and Montgomery if no shift will do.
fn quotient(func: &mut Function, out: &mut Vec<Inst>, dividend: &Linear, divisor: u32) -> Linear {
    if let Some(number) = dividend.as_number() {
        return Linear::number((number as u32 / divisor) as i32);
    }
    if divisor == 1 {
        return dividend.clone();
    }
    let (value, log) = (dividend.build(func, out), divisor.next_power_of_two().ilog2());
    if divisor.is_power_of_two() {
        return Linear::reg(func.emit(out, Op::LsrImm, &[value], &[log as i32]));
    }
    let magic = (((1u64 << log) - u64::from(divisor)) << 32) / u64::from(divisor) + 1;
    let magic = func.emit(out, Op::Set, &[], &[magic as i32]);
    let high = func.emit(out, Op::MpyuHigh, &[value, magic], &[]);
    let rest = func.emit(out, Op::Sub, &[value, high], &[]);
    let sum = func.emit(out, Op::AddLsrImm, &[high, rest], &[1]);
    Linear::reg(func.emit(out, Op::LsrImm, &[sum], &[log as i32 - 1]))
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
                let operand = |side: Result<Reg, i32>| {
                    Some(facts.expand(func, &side.map_or_else(Linear::number, Linear::reg)))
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
        let floors = value.terms.iter().filter_map(|&(reg, _)| {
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
