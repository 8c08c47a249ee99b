//! Computes a term for all the iterations of a round, with packed instructions.
//!
//! Sums, products and logic need only the low bits of their operands, so they are done at the width
//! that their user wants. The rest are done at a width that known bits show their operands to fit.

use crate::edit::Renaming;
use crate::mir::{Function, Inst, Operand};
use crate::opt::vectorize::plan::{Lane, Term, Terms};
use crate::target::{Op, Operator, Reg};
use alloc::vec::Vec;
use cranelift_codegen::FxHashMap;
use smallvec::{SmallVec, smallvec};

/// The pairs that hold a value of each iteration, the earliest lowest.
pub(super) type Pack = SmallVec<[Reg; 4]>;

/// What comes before the rounds.
#[derive(Default)]
pub(super) struct Preamble {
    pub insts: Vec<Inst>,
    /// The copies of the loop's invariants.
    pub names: Renaming,
    splats: FxHashMap<(Operand, u32), Reg>,
}

pub(super) struct Lanes<'a> {
    pub func: &'a mut Function,
    pub terms: &'a Terms<'a>,
    pub preamble: &'a mut Preamble,
    pub insts: Vec<Inst>,
    /// By register and width. It starts with the loads, at their own.
    pub packs: FxHashMap<(Reg, u32), Option<Pack>>,
    /// The loop's parameters, which no lane can hold.
    pub params: &'a [Reg],
}

/// The row for lanes of 8, 16 or 32 bits.
fn sized(rows: [Op; 3], bits: u32) -> Op {
    rows[bits.ilog2() as usize - 3]
}

pub(super) fn extreme_op(is_max: bool, lane: Lane) -> Op {
    let rows = match (is_max, lane.signed) {
        (false, false) => [Op::Vminub, Op::Vminuh, Op::Vminuw],
        (false, true) => [Op::Vminb, Op::Vminh, Op::Vminw],
        (true, false) => [Op::Vmaxub, Op::Vmaxuh, Op::Vmaxuw],
        (true, true) => [Op::Vmaxb, Op::Vmaxh, Op::Vmaxw],
    };
    sized(rows, lane.bits)
}

impl Lanes<'_> {
    pub fn emit(&mut self, op: Op, uses: &[Reg], imms: &[i32]) -> Reg {
        self.func.emit(&mut self.insts, op, uses, imms)
    }

    fn map(&mut self, op: Op, pack: &Pack, imms: &[i32]) -> Pack {
        pack.iter().map(|&pair| self.emit(op, &[pair], imms)).collect()
    }

    pub fn zip(&mut self, op: Op, a: &Pack, b: &Pack) -> Pack {
        a.iter().zip(b).map(|(&a, &b)| self.emit(op, &[a, b], &[])).collect()
    }

    fn binary(&mut self, op: Op, a: Term, b: Term, bits: u32) -> Option<Pack> {
        let (a, b) = (self.of(a, bits)?, self.of(b, bits)?);
        Some(self.zip(op, &a, &b))
    }

    /// `pack`, whose lanes are of the type `from`, with lanes of `to` bits.
    pub fn resize(&mut self, mut pack: Pack, mut from: Lane, to: u32) -> Pack {
        while from.bits < to {
            let rows =
                if from.signed { [Op::Vsxtbh, Op::Vsxthw] } else { [Op::Vzxtbh, Op::Vzxthw] };
            let words: Pack = pack.iter().flat_map(|pair| pair.parts()).collect();
            pack = self.map(rows[from.bits as usize / 16], &words, &[]);
            from.bits *= 2;
        }
        while from.bits > to {
            pack = self.halve(if from.bits == 16 { Op::Vtrunehb } else { Op::Vtrunewh }, &pack);
            from.bits /= 2;
        }
        pack
    }

    fn truncate(&mut self, pack: Pack, from: u32, to: u32) -> Pack {
        self.resize(pack, Lane { bits: from, signed: false }, to)
    }

    /// Joins each two neighbours of `pack` into one.
    fn halve(&mut self, op: Op, pack: &[Reg]) -> Pack {
        pack.chunks(2).map(|two| self.emit(op, &[two[1], two[0]], &[])).collect()
    }

    fn splat(&mut self, value: Operand, bits: u32) -> Pack {
        let Preamble { insts, names, splats } = &mut *self.preamble;
        let pair = *splats.entry((value, bits)).or_insert_with(|| {
            let word = match value {
                Operand::Reg(reg) => names.get(reg),
                Operand::Number(number) => self.func.emit(insts, Op::Set, &[], &[number]),
            };
            let op = sized([Op::Vsplatb, Op::Vsplath, Op::Combine], bits);
            self.func.emit(insts, op, &[word; 2][..op.row().regs.len() - 1], &[])
        });
        smallvec![pair; (bits / self.terms.narrowest) as usize]
    }

    /// The low `bits` of `term` in each iteration.
    pub fn of(&mut self, term: Term, bits: u32) -> Option<Pack> {
        if let Some(number) = self.terms.number(term) {
            return Some(self.splat(Operand::Number(number), bits));
        }
        let Term::Reg(reg) = term else { return self.apply(term, bits) };
        if let Some(known) = self.packs.get(&(reg, bits)) {
            return known.clone();
        }
        let pack = match self.terms.writers.get(&reg) {
            Some(inst) => self.result(inst, bits),
            None => {
                let changes = |other: &Reg| other.overlaps(reg);
                let mut changing = self.params.iter().chain(self.terms.writers.keys());
                (!changing.any(changes)).then(|| self.splat(Operand::Reg(reg), bits))
            }
        };
        self.packs.insert((reg, bits), pack.clone());
        pack
    }

    fn result(&mut self, inst: &Inst, bits: u32) -> Option<Pack> {
        let term = Term::Reg(inst.def());
        let operand = |index: usize| Term::Reg(inst.uses()[index]);
        if inst.accesses_memory() {
            let own = 8 * u32::from(inst.row().bytes);
            let (raw, signed) = (self.of(term, own)?, self.terms.bits(term).leading_zeros() == 0);
            return Some(self.resize(raw, Lane { bits: own, signed }, bits));
        }
        if let Some((pred, [yes, no])) = inst.mux() {
            return self.select(pred, yes.into(), no.into(), bits);
        }
        match inst.op {
            Op::Maxu => self.extreme(true, false, [operand(0), operand(1)], bits),
            Op::Abs => {
                let own = if self.terms.fits(operand(0), Lane::S16) { 16 } else { 32 };
                let pack = self.of(operand(0), own)?;
                let pack = self.map(if own == 16 { Op::Vabsh } else { Op::Vabsw }, &pack, &[]);
                Some(self.resize(pack, Lane { bits: own, signed: false }, bits))
            }
            Op::Add16Sat | Op::Sub16Sat if self.terms.narrowest <= 16 => {
                let op = if inst.op == Op::Add16Sat { Op::VaddhSat } else { Op::VsubhSat };
                let pack = self.binary(op, operand(0), operand(1), 16)?;
                Some(self.resize(pack, Lane::S16, bits))
            }
            _ => self.apply(term, bits),
        }
    }

    fn apply(&mut self, term: Term, bits: u32) -> Option<Pack> {
        let (operator, a, b) = self.terms.open(term)?;
        let count = self.terms.number(b).map(|count| count as u32).filter(|&count| count < 32);
        match operator {
            Operator::Add => {
                self.binary(sized([Op::Vaddb, Op::Vaddh, Op::Vaddw], bits), a, b, bits)
            }
            Operator::Sub => {
                self.binary(sized([Op::Vsubb, Op::Vsubh, Op::Vsubw], bits), a, b, bits)
            }
            Operator::And if self.terms.bits(b).ones.trailing_ones() >= bits => self.of(a, bits),
            Operator::And => self.binary(Op::And64, a, b, bits),
            Operator::Or => self.binary(Op::Or64, a, b, bits),
            Operator::Xor => self.binary(Op::Xor64, a, b, bits),
            Operator::Mul => self.multiply(a, b, bits),
            Operator::Zext | Operator::Sext if count? >= bits => self.of(a, bits),
            Operator::Zext => self.binary(Op::And64, a, Term::Number((1 << count?) - 1), bits),
            Operator::Sext => {
                let lane =
                    Lane::NARROW.into_iter().find(|lane| lane.signed && Some(lane.bits) == count);
                let lane = lane.filter(|lane| lane.bits >= self.terms.narrowest)?;
                let pack = self.of(a, lane.bits)?;
                Some(self.resize(pack, lane, bits))
            }
            Operator::Shl if count? < bits => {
                let own = bits.max(16);
                let pack = self.of(a, own)?;
                let op = if own == 16 { Op::VaslhImm } else { Op::VaslwImm };
                let pack = self.map(op, &pack, &[count? as i32]);
                Some(self.truncate(pack, own, bits))
            }
            Operator::Shr | Operator::Sar => {
                self.shift_down(a, count?, operator == Operator::Sar, bits)
            }
            Operator::Smin | Operator::Smax | Operator::Umin => {
                self.saturate(term, bits).or_else(|| {
                    self.extreme(
                        operator == Operator::Smax,
                        operator != Operator::Umin,
                        [a, b],
                        bits,
                    )
                })
            }
            _ => None,
        }
    }

    fn multiply(&mut self, a: Term, b: Term, bits: u32) -> Option<Pack> {
        let both = |lane: Lane| self.terms.fits(a, lane) && self.terms.fits(b, lane);
        let (op, lane) = match bits {
            _ if bits == 8 || both(Lane::U8) => (Op::Vmpybu, Lane::U8),
            _ if bits == 16 || both(Lane::S16) => (Op::Vmpyh, Lane::S16),
            _ => return None,
        };
        let words = |pack: Pack| pack.iter().flat_map(|pair| pair.parts()).collect::<Pack>();
        let (a, b) = (words(self.of(a, lane.bits)?), words(self.of(b, lane.bits)?));
        let products = self.zip(op, &a, &b);
        Some(self.resize(products, Lane { bits: 2 * lane.bits, ..lane }, bits))
    }

    fn shift_down(&mut self, a: Term, count: u32, signed: bool, bits: u32) -> Option<Pack> {
        // The bits that come in at the top matter only if they get down to those that are wanted.
        let lane = match bits + count {
            _ if count >= 16 => Lane { bits: 32, signed },
            ..=16 => Lane::U16,
            _ if self.terms.fits(a, Lane::U16) => Lane::U16,
            reach if (signed || reach <= 32) && self.terms.fits(a, Lane::S16) => Lane::S16,
            _ => Lane { bits: 32, signed },
        };
        let pack = self.of(a, lane.bits)?;
        if (count, lane.bits) == (bits, 2 * bits) {
            return Some(self.halve(if bits == 8 { Op::Vtrunohb } else { Op::Vtrunowh }, &pack));
        }
        let rows =
            if lane.signed { [Op::VasrhImm, Op::VasrwImm] } else { [Op::VlsrhImm, Op::VlsrwImm] };
        let pack = self.map(rows[lane.bits as usize / 32], &pack, &[count as i32]);
        Some(self.resize(pack, lane, bits))
    }

    /// The narrowest lanes that keep the values and the order of `terms`.
    fn ordered(&self, signed: bool, terms: [Term; 2], least: u32) -> Lane {
        let holds = |lane: &Lane| {
            lane.bits >= least && terms.iter().all(|&term| self.terms.fits(term, *lane))
        };
        Lane::NARROW.into_iter().find(holds).unwrap_or(Lane { bits: 32, signed })
    }

    fn extreme(
        &mut self,
        is_max: bool,
        signed: bool,
        [a, b]: [Term; 2],
        bits: u32,
    ) -> Option<Pack> {
        let lane = self.ordered(signed, [a, b], 8);
        let op = extreme_op(is_max, Lane { signed: signed && lane.signed, ..lane });
        let pack = self.binary(op, a, b, lane.bits)?;
        Some(self.resize(pack, lane, bits))
    }

    fn saturate(&mut self, term: Term, bits: u32) -> Option<Pack> {
        let (inner, low, high) = self.terms.clamp(term)?;
        let sum =
            self.terms.open(inner).filter(|sum| matches!(sum.0, Operator::Add | Operator::Sub));
        for lane in Lane::NARROW.into_iter().filter(|lane| lane.bits >= self.terms.narrowest) {
            let (least, most) = lane.range();
            let sum = sum.filter(|&(_, a, b)| self.terms.fits(a, lane) && self.terms.fits(b, lane));
            let op = match (sum.map(|sum| sum.0), lane) {
                (Some(Operator::Sub), Lane::U8) if low == 0 && high >= most => Some(Op::VsububSat),
                (Some(Operator::Sub), Lane::U16) if low == 0 && high >= most => Some(Op::VsubuhSat),
                (Some(Operator::Add), Lane::U8) if low <= 0 && high == most => Some(Op::VaddubSat),
                (Some(Operator::Add), Lane::U16) if low <= 0 && high == most => Some(Op::VadduhSat),
                _ if (low, high) != (least, most) => continue,
                (Some(Operator::Add), Lane::S16) => Some(Op::VaddhSat),
                (Some(Operator::Sub), Lane::S16) => Some(Op::VsubhSat),
                _ => None,
            };
            let pack = match op.zip(sum) {
                Some((op, (_, a, b))) => self.binary(op, a, b, lane.bits)?,
                None => self.narrow(inner, lane)?,
            };
            return Some(self.resize(pack, lane, bits));
        }
        None
    }

    /// `term`, saturated to `lane` from twice its width.
    fn narrow(&mut self, term: Term, lane: Lane) -> Option<Pack> {
        let wide = Some(Lane { bits: 2 * lane.bits, signed: true });
        let pack = self.of(term, wide.filter(|&wide| self.terms.fits(term, wide))?.bits)?;
        let rows = if lane.signed { [Op::Vsathb, Op::Vsatwh] } else { [Op::Vsathub, Op::Vsatwuh] };
        let words = self.map(rows[lane.bits as usize / 16], &pack, &[]);
        Some(self.halve(Op::Combine, &words))
    }

    fn select(&mut self, pred: Reg, yes: Term, no: Term, bits: u32) -> Option<Pack> {
        let (operator, a, b) = self.terms.open(Term::Reg(pred))?;
        let signed = matches!(operator, Operator::Gt | Operator::Le);
        let lane = self.ordered(signed, [a, b], bits);
        let rows = match operator {
            Operator::Eq | Operator::Ne => [Op::VcmpbEq, Op::VcmphEq, Op::VcmpwEq],
            Operator::Gt | Operator::Le if lane.signed => [Op::VcmpbGt, Op::VcmphGt, Op::VcmpwGt],
            _ => [Op::VcmpbGtu, Op::VcmphGtu, Op::VcmpwGtu],
        };
        let is_negated = matches!(operator, Operator::Ne | Operator::Le | Operator::Leu);
        let (yes, no) = if is_negated { (no, yes) } else { (yes, no) };
        let operands = [a, b, yes, no].map(|term| self.of(term, lane.bits));
        let [Some(a), Some(b), Some(yes), Some(no)] = operands else { return None };
        let chosen = (0..a.len()).map(|index| {
            let test = self.emit(sized(rows, lane.bits), &[a[index], b[index]], &[]);
            self.emit(Op::Mux64, &[test, yes[index], no[index]], &[])
        });
        let chosen = chosen.collect();
        Some(self.truncate(chosen, lane.bits, bits))
    }
}
