//! The bits of each word that are known, and how many of its top bits equal its sign.
//!
//! Instructions are evaluated through their table row's meaning. Loops start from the hopeful
//! guess that a back edge brings nothing new, and are iterated a bounded number of times.

use super::{Atom, Cfg};
use crate::mir::{Block, Function, Inst, Link};
use crate::target::{Class, Domain, Op, Operator, Reg};
use alloc::vec;
use alloc::vec::Vec;
use core::ops::RangeInclusive;
use smallvec::SmallVec;

/// After this many rounds a parameter that still changes keeps only its alignment.
const PRECISE_ROUNDS: u8 = 2;
/// After this many, nothing is assumed of a parameter that has a back edge.
const MAX_ROUNDS: u8 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bits {
    pub zeros: u32,
    pub ones: u32,
    /// At least 1.
    pub signs: u32,
}

impl Bits {
    const UNKNOWN: Bits = Bits { zeros: 0, ones: 0, signs: 1 };

    fn new(zeros: u32, ones: u32, signs: u32) -> Bits {
        Bits {
            zeros,
            ones,
            signs: signs.clamp(1, 32).max(zeros.leading_ones()).max(ones.leading_ones()),
        }
    }

    /// A value with this many zeros at the top and at the bottom.
    fn between(leading: u32, trailing: u32, signs: u32) -> Bits {
        Bits::new(!(u32::MAX.unbounded_shr(leading) & u32::MAX.unbounded_shl(trailing)), 0, signs)
    }

    pub fn value(self) -> Option<i32> {
        (self.zeros | self.ones == u32::MAX).then_some(self.ones as i32)
    }

    /// The bits that may be set.
    pub fn possible(self) -> u32 {
        !self.zeros
    }

    /// The values that it can have, as a signed number.
    pub fn range(self) -> RangeInclusive<i32> {
        match self.leading_zeros() {
            0 => i32::MIN >> (self.signs - 1)..=i32::MAX >> (self.signs - 1),
            _ => self.ones as i32..=self.possible() as i32,
        }
    }

    pub fn leading_zeros(self) -> u32 {
        self.zeros.leading_ones()
    }

    pub fn trailing_zeros(self) -> u32 {
        self.zeros.trailing_ones()
    }

    fn either(self, other: Bits) -> Bits {
        Bits::new(self.zeros & other.zeros, self.ones & other.ones, self.signs.min(other.signs))
    }

    fn not(self) -> Bits {
        Bits { zeros: self.ones, ones: self.zeros, ..self }
    }

    /// A bit of a sum is known where both operands' are, and the least and greatest sums agree
    /// on the carry into it.
    fn add(self, other: Bits, carry: u32) -> Bits {
        let least = self.ones.wrapping_add(other.ones).wrapping_add(carry);
        let greatest = self.possible().wrapping_add(other.possible()).wrapping_add(carry);
        let carries_differ =
            (least ^ self.ones ^ other.ones) ^ (greatest ^ self.zeros ^ other.zeros);
        let known = (self.zeros | self.ones) & (other.zeros | other.ones) & !carries_differ;
        Bits::new(!least & known, least & known, self.signs.min(other.signs) - 1)
    }

    fn shifted(self, operator: Operator, n: u32) -> Bits {
        let Bits { zeros, ones, signs } = self;
        match operator {
            Operator::Shl => Bits::new(!(!zeros << n), ones << n, signs.saturating_sub(n)),
            Operator::Shr if n > 0 => Bits::new(!(!zeros >> n), ones >> n, 1),
            _ => Bits::new((zeros as i32 >> n) as u32, (ones as i32 >> n) as u32, signs + n),
        }
    }
}

impl Domain for Bits {
    fn unknown() -> Bits {
        Bits::UNKNOWN
    }

    fn constant(value: i32) -> Bits {
        Bits::new(!value as u32, value as u32, 1)
    }

    fn apply(operator: Operator, a: Bits, b: Bits) -> Bits {
        if let Some(value) = Option::apply(operator, a.value(), b.value()) {
            return Bits::constant(value);
        }
        let signs = a.signs.min(b.signs);
        match (operator, b.value()) {
            (Operator::Add, _) => a.add(b, 0),
            (Operator::Sub, _) => a.add(b.not(), 1),
            (Operator::Mul, _) => Bits::between(
                a.possible().checked_mul(b.possible()).map_or(0, u32::leading_zeros),
                a.trailing_zeros() + b.trailing_zeros(),
                (a.signs + b.signs).saturating_sub(33),
            ),
            (Operator::MulHigh, _) => Bits::between(0, 0, a.signs + b.signs - 1),
            (Operator::AddSat | Operator::SubSat, _) => Bits::between(0, 0, signs - 1),
            (Operator::And, _) => Bits::new(a.zeros | b.zeros, a.ones & b.ones, signs),
            (Operator::Or, _) => Bits::new(a.zeros & b.zeros, a.ones | b.ones, signs),
            (Operator::Xor, _) => Bits::new(
                a.zeros & b.zeros | a.ones & b.ones,
                a.zeros & b.ones | a.ones & b.zeros,
                signs,
            ),
            (Operator::Shl | Operator::Shr | Operator::Sar, Some(n @ 0..32)) => {
                a.shifted(operator, n as u32)
            }
            (Operator::Sext, Some(n @ 1..=32)) if a.signs > 32 - n as u32 => a,
            (Operator::Zext | Operator::Sext, Some(n @ 1..=32)) => {
                let down = if operator == Operator::Zext { Operator::Shr } else { Operator::Sar };
                a.shifted(Operator::Shl, 32 - n as u32).shifted(down, 32 - n as u32)
            }
            (Operator::Umin, _) => {
                let small = Bits::between(a.leading_zeros().max(b.leading_zeros()), 0, signs);
                Bits::new(small.zeros | a.zeros & b.zeros, a.ones & b.ones, signs)
            }
            (Operator::Smin, _) if a.leading_zeros().min(b.leading_zeros()) > 0 => {
                Bits::apply(Operator::Umin, a, b)
            }
            (Operator::Smax, _) if a.leading_zeros().max(b.leading_zeros()) > 0 => {
                Bits::between(signs, 0, signs)
            }
            (Operator::Either | Operator::Smin | Operator::Smax | Operator::Umax, _) => a.either(b),
            (
                Operator::Shl | Operator::Shr | Operator::Sar | Operator::Zext | Operator::Sext,
                _,
            ) => Bits::UNKNOWN,
            _ => Bits::between(31, 0, 1),
        }
    }
}

pub(crate) struct KnownBits {
    /// `None` until a definition has been reached.
    units: Vec<Option<Bits>>,
}

impl KnownBits {
    pub fn new(func: &Function, cfg: &Cfg) -> KnownBits {
        let mut known = KnownBits { units: vec![None; func.units()] };
        // For each unit, the round that has to look at its readers again.
        let mut changes = vec![0; func.units()];
        for round in 0..=MAX_ROUNDS {
            for &block in &func.order {
                known.merge_params(func, cfg, block, round, |unit| changes[unit] = round);
                for inst in &func.blocks[block].insts {
                    if round == 0 {
                        known.define(func, inst);
                    } else if inst
                        .uses()
                        .iter()
                        .chain([&inst.otherwise])
                        .any(|reg| changes[reg.unit()] == round)
                    {
                        let units = inst.defs().first().map_or(0..0, |def| def.units());
                        let before: SmallVec<[_; 2]> =
                            SmallVec::from_slice(&known.units[units.clone()]);
                        known.define(func, inst);
                        if before[..] != known.units[units.clone()] {
                            changes[units].fill(round);
                        }
                    }
                }
            }
            let mut changed = false;
            for &block in func.order.iter().filter(|&&block| cfg.has_backward_edge(block)) {
                known.merge_params(func, cfg, block, round, |unit| {
                    (changes[unit], changed) = (round + 1, true)
                });
            }
            if !changed {
                break;
            }
        }
        known
    }

    /// Tells `changed` of each unit that is now less well known.
    fn merge_params(
        &mut self,
        func: &Function,
        cfg: &Cfg,
        block: Block,
        round: u8,
        mut changed: impl FnMut(usize),
    ) {
        let preds = cfg.preds(block);
        for (index, param) in func.blocks[block].params.iter().enumerate() {
            for (half, unit) in param.units().enumerate() {
                let args = preds.iter().map(|p| func.blocks[p.block].edges[p.edge].args[index]);
                let incoming = args.filter_map(|arg| self.units[arg.unit() + half]);
                let old = self.units[unit];
                let mut new = incoming.chain(old).reduce(Bits::either);
                if round == MAX_ROUNDS && cfg.has_backward_edge(block) {
                    new = Some(Bits::UNKNOWN);
                } else if round >= PRECISE_ROUNDS && new != old {
                    new = new.map(|bits| Bits::between(0, bits.trailing_zeros(), 1));
                }
                if new != old {
                    changed(unit);
                }
                self.units[unit] = new;
            }
        }
    }

    /// Works out the results of `inst`.
    pub fn define(&mut self, func: &Function, inst: &Inst) {
        if self.units.len() < func.units() {
            self.units.resize(func.units(), None);
        }
        let result = self.result(inst);
        func.each_def(inst, |reg| self.units[reg.units()].fill(Some(Bits::UNKNOWN)));
        if let Some(&def) = inst.defs().first().filter(|def| def.class() == Class::Word) {
            self.units[def.unit()] = Some(result);
        } else if inst.is(Op::Combine) {
            self.units[inst.def().unit()] = Some(self.of(inst.regs[2]));
            self.units[inst.def().unit() + 1] = Some(self.of(inst.regs[1]));
        }
    }

    fn result(&self, inst: &Inst) -> Bits {
        let meaning =
            inst.row().means.filter(|_| inst.accesses_memory() || inst.link == Link::None);
        let Some(meaning) = meaning else { return Bits::UNKNOWN };
        let bits = meaning.evaluate(&inst.imms, &mut |index| self.of(inst.uses()[index]));
        if inst.otherwise.is_some() { bits.either(self.of(inst.otherwise)) } else { bits }
    }

    /// How many low bits of a term of a sum are known to be zero.
    pub fn trailing_zeros(&self, &(atom, times): &(Atom, i32)) -> u32 {
        atom.reg().map_or(0, |reg| self.of(reg).trailing_zeros()) + times.trailing_zeros()
    }

    pub fn of(&self, reg: Reg) -> Bits {
        match reg {
            Reg::SP | Reg::FP => Bits::between(0, 3, 1),
            _ if !reg.is_virtual() => Bits::UNKNOWN,
            _ => self.units.get(reg.unit()).copied().flatten().unwrap_or(Bits::UNKNOWN),
        }
    }
}
