//! Sums, minima and maxima over a whole loop. Each part of one is gathered in a register of its
//! own while the rounds run, and they are put together at the end.

use super::lanes::{Lanes, Pack, extreme_op};
use super::term::{Lane, Term, Terms};
use crate::analysis::Linear;
use crate::mir::{BlockData, Function, Inst};
use crate::target::{Op, Operator, Reg};
use alloc::vec;
use alloc::vec::Vec;

#[derive(Clone, Copy)]
pub(super) enum Method {
    /// This row sums over the lanes of two terms. If `flips`, the second has its top bits inverted.
    Across {
        op: Op,
        terms: [Term; 2],
        bits: u32,
        flips: bool,
    },
    /// A sum of unsigned halves.
    Halves(Term),
    /// A sum of words.
    Words(Term),
    Extreme {
        term: Term,
        is_max: bool,
        lane: Lane,
    },
}

pub(super) struct Reduction {
    /// Each with its sign in the sum. None if the accesses are words, and the loop's own
    /// instructions do the work.
    pub parts: Vec<(Method, i32)>,
    /// The loop's own instruction, for a minimum or maximum.
    extreme: Option<Op>,
}

impl Reduction {
    /// For a parameter of the loop `body`, and what it gets next.
    pub fn new(terms: &Terms, body: &BlockData, param: Reg, next: Reg) -> Option<Reduction> {
        let reads = |reg: Reg| {
            let operands = body.insts.iter().flat_map(Inst::uses).chain(&body.edges[0].args);
            operands.filter(|operand| operand.overlaps(reg)).count()
        };
        let last = terms.writers.get(&next).filter(|_| reads(param) == 1 && reads(next) == 1)?;
        let other = || match *last.uses() {
            [a, b] if a == param => Some(Term::Reg(b)),
            [a, b] if b == param => Some(Term::Reg(a)),
            _ => None,
        };
        let mut reduction = Reduction { parts: Vec::new(), extreme: None };
        match last.op {
            Op::Min | Op::Max | Op::Minu | Op::Maxu => {
                let (term, signed) = (other()?, matches!(last.op, Op::Min | Op::Max));
                let holds = |lane: &Lane| terms.fits(term, *lane) && (signed || !lane.signed);
                let lane = Lane::NARROW.into_iter().find(holds)?;
                let is_max = matches!(last.op, Op::Max | Op::Maxu);
                reduction.parts.push((Method::Extreme { term, is_max, lane }, 1));
                reduction.extreme = Some(last.op);
            }
            Op::Add64 => reduction.parts.push((wide_product(terms, other()?)?, 1)),
            _ => {
                let mut addends = Vec::new();
                let mut pending = vec![(next, 1)];
                while let Some((reg, sign)) = pending.pop() {
                    let is_link =
                        |inst: &&Inst| (inst.is(Op::Add) || inst.is(Op::Sub)) && reads(reg) == 1;
                    let is_kept = reg != next && body.edges[1].args.contains(&reg);
                    match terms.writers.get(&reg).filter(is_link).filter(|_| !is_kept) {
                        Some(link) => pending.extend([
                            (link.regs[1], sign),
                            (link.regs[2], if link.op == Op::Sub { -sign } else { sign }),
                        ]),
                        None => addends.push((reg, sign)),
                    }
                }
                addends.swap_remove(addends.iter().position(|&addend| addend == (param, 1))?);
                for (reg, sign) in addends.into_iter().filter(|_| terms.narrowest < 32) {
                    reduction.add(terms, Term::Reg(reg), sign);
                }
            }
        }
        Some(reduction)
    }

    fn add(&mut self, terms: &Terms, term: Term, sign: i32) {
        let across = |op, terms, bits| Method::Across { op, terms, bits, flips: false };
        let are = |[a, b]: [Term; 2], first, second| terms.fits(a, first) && terms.fits(b, second);
        let distance = terms.made_by(term, Op::Abs).map(|abs| Term::Reg(abs.uses()[0]));
        let distance = distance.and_then(|difference| terms.operands(difference, Operator::Sub));
        let [a, b] = terms.operands(term, Operator::Mul).unwrap_or([term, Term::Number(1)]);
        let method = match distance {
            Some(both) if are(both, Lane::U8, Lane::U8) => across(Op::VrsadubSum, both, 8),
            _ if are([a, b], Lane::U8, Lane::U8) => across(Op::VrmpybuSum, [a, b], 8),
            _ if are([a, b], Lane::S8, Lane::U8) => across(Op::VrmpybsuSum, [a, b], 8),
            _ if are([b, a], Lane::S8, Lane::U8) => across(Op::VrmpybsuSum, [b, a], 8),
            // No row multiplies signed bytes, but a * b is a * (b + 128) - a * 128.
            _ if are([a, b], Lane::S8, Lane::S8) => {
                self.parts.push((across(Op::VrmpybsuSum, [a, Term::Number(128)], 8), -sign));
                Method::Across { op: Op::VrmpybsuSum, terms: [a, b], bits: 8, flips: true }
            }
            _ if are([a, b], Lane::S16, Lane::S16) => across(Op::VrmpyhSum, [a, b], 16),
            _ if terms.fits(term, Lane::U16) => Method::Halves(term),
            _ => Method::Words(term),
        };
        self.parts.push((method, sign));
    }

    /// Whether a lane that is masked to zero adds nothing.
    pub fn ignores_zeros(&self) -> bool {
        self.extreme.is_none()
    }

    /// Appends what gives the result, from its value before the rounds and what they `gathered`.
    pub fn finish(
        &self,
        func: &mut Function,
        out: &mut Vec<Inst>,
        first: Reg,
        gathered: &[Reg],
    ) -> Reg {
        let mut sum = Linear::reg(first);
        for (&(method, sign), &part) in self.parts.iter().zip(gathered) {
            let words = match method {
                Method::Extreme { is_max, lane, .. } => {
                    let best = across_lanes(func, out, part, extreme_op(is_max, lane), lane);
                    return self.extreme.map_or(best, |op| func.emit(out, op, &[first, best], &[]));
                }
                _ if first.is_pair() => return func.emit(out, Op::Add64, &[first, part], &[]),
                Method::Across { bits: 16, .. } => 1,
                _ => 2,
            };
            sum =
                part.parts().take(words).fold(sum, |sum, word| sum.plus(&Linear::reg(word), sign));
        }
        if self.parts.is_empty() { first } else { sum.build(func, out) }
    }
}

/// A product of halves, as a 64-bit value.
fn wide_product(terms: &Terms, term: Term) -> Option<Method> {
    let factors = match terms.made_by(term, Op::Sxtw).map(|wide| Term::Reg(wide.uses()[0])) {
        Some(word) => terms.operands(word, Operator::Mul).unwrap_or([word, Term::Number(1)]),
        None => terms.made_by(term, Op::Mpy).map(|mpy| [1, 2].map(|n| Term::Reg(mpy.regs[n])))?,
    };
    let are_halves = factors.iter().all(|&factor| terms.fits(factor, Lane::S16));
    are_halves.then_some(Method::Across {
        op: Op::VrmpyhSum,
        terms: factors,
        bits: 16,
        flips: false,
    })
}

/// Folds the lanes of `pair` into one with `op`, and returns that as a word.
fn across_lanes(
    func: &mut Function,
    out: &mut Vec<Inst>,
    mut pair: Reg,
    op: Op,
    lane: Lane,
) -> Reg {
    for shift in [32, 16, 8].into_iter().filter(|&shift| shift >= lane.bits) {
        let upper = func.emit(out, Op::Lsr64Imm, &[pair], &[shift as i32]);
        pair = func.emit(out, op, &[pair, upper], &[]);
    }
    let extend = if lane.signed { Op::Extract } else { Op::Extractu };
    func.emit(out, extend, &[pair.low()], &[lane.bits as i32, 0])
}

impl Method {
    /// Appends what gives its register's first value.
    pub fn start(self, func: &mut Function, out: &mut Vec<Inst>) -> Reg {
        match self {
            Method::Halves(_) => func.emit(out, Op::Set, &[], &[0]),
            Method::Extreme { is_max, lane, .. } => {
                let worst = if is_max { lane.range().0 } else { lane.range().1 };
                let worst = func.emit(out, Op::Set, &[], &[worst]);
                func.emit(
                    out,
                    if lane.bits == 8 { Op::Vsplatb } else { Op::Vsplath },
                    &[worst],
                    &[],
                )
            }
            _ => func.emit(out, Op::CombineImms, &[], &[0, 0]),
        }
    }

    /// Takes one round into `gathered`: of its lanes, those that `mask` has set, if there is one.
    pub fn gather(self, lanes: &mut Lanes, gathered: Reg, mask: Option<Reg>) -> Option<Reg> {
        let masked = |lanes: &mut Lanes, term: Term, bits: u32| {
            let pack = lanes.of(term, bits)?;
            let Some(mask) = mask else { return Some(pack) };
            let narrowest = Lane { bits: lanes.terms.narrowest, signed: true };
            let masks = lanes.resize(Pack::from_elem(mask, 1), narrowest, bits);
            Some(lanes.zip(Op::And64, &pack, &masks))
        };
        let fold = |lanes: &mut Lanes, op: Op, pack: Pack| {
            pack.into_iter().fold(gathered, |so_far, pair| lanes.emit(op, &[so_far, pair], &[]))
        };
        Some(match self {
            Method::Across { op, terms: [a, b], bits, flips } => {
                let a = masked(lanes, a, bits)?;
                let mut b =
                    if op == Op::VrsadubSum { masked(lanes, b, bits) } else { lanes.of(b, bits) }?;
                if flips {
                    let tops = lanes.of(Term::Number(128), bits)?;
                    b = lanes.zip(Op::Xor64, &b, &tops);
                }
                let both = a.into_iter().zip(b);
                both.fold(gathered, |so_far, (a, b)| lanes.emit(op, &[so_far, a, b], &[]))
            }
            Method::Halves(term) => {
                let (pack, zero) = (masked(lanes, term, 16)?, lanes.of(Term::Number(0), 16)?[0]);
                let sum = lanes.emit(Op::Vradduh, &[pack[0], *pack.get(1).unwrap_or(&zero)], &[]);
                lanes.emit(Op::Add, &[gathered, sum], &[])
            }
            Method::Words(term) => {
                let pack = masked(lanes, term, 32)?;
                fold(lanes, Op::Vaddw, pack)
            }
            Method::Extreme { term, is_max, lane } => {
                let pack = lanes.of(term, lane.bits)?;
                fold(lanes, extreme_op(is_max, lane), pack)
            }
        })
    }
}
