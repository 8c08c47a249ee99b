//! Reductions in pairs. Each part of one is gathered in a register of its own while the rounds
//! run, and they are put together at the end.

use super::lanes::{Lanes, Pack, extreme_op};
use crate::analysis::Linear;
use crate::mir::{Function, Inst};
use crate::opt::vectorize::plan::{Addend, Lane, Reduction, Term, Terms};
use crate::target::{Op, Reg};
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

pub(super) struct Gathering {
    /// Each with its sign in the sum. None if the accesses are words, and the loop's own
    /// instructions do the work.
    pub parts: Vec<(Method, i32)>,
    /// The loop's own instruction, for a minimum or maximum.
    extreme: Option<Op>,
}

impl Gathering {
    /// None if no packed instruction does the work.
    pub fn new(terms: &Terms, reduction: &Reduction) -> Option<Gathering> {
        let mut gathering = Gathering { parts: Vec::new(), extreme: None };
        match *reduction {
            Reduction::Sum(_) if terms.narrowest == 32 => {}
            Reduction::Sum(ref addends) => addends.iter().for_each(|it| gathering.add(terms, it)),
            Reduction::WideSum(factors) => {
                factors.iter().all(|&factor| terms.fits(factor, Lane::S16)).then_some(())?;
                let method =
                    Method::Across { op: Op::VrmpyhSum, terms: factors, bits: 16, flips: false };
                gathering.parts.push((method, 1));
            }
            Reduction::Extreme { term, is_max, signed } => {
                let holds = |lane: &Lane| terms.fits(term, *lane) && (signed || !lane.signed);
                let lane = Lane::NARROW.into_iter().find(holds)?;
                gathering.parts.push((Method::Extreme { term, is_max, lane }, 1));
                let rows = if signed { [Op::Min, Op::Max] } else { [Op::Minu, Op::Maxu] };
                gathering.extreme = Some(rows[usize::from(is_max)]);
            }
        }
        Some(gathering)
    }

    fn add(&mut self, terms: &Terms, addend: &Addend) {
        let Addend { term, sign, factors: [a, b], distance } = *addend;
        let across = |op, terms, bits| Method::Across { op, terms, bits, flips: false };
        let are = |[a, b]: [Term; 2], first, second| terms.fits(a, first) && terms.fits(b, second);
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
