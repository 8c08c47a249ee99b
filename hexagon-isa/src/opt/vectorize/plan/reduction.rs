//! Sums, minima and maxima over a whole loop, whose terms may be taken in any order.

use super::term::{Lane, Term, Terms};
use crate::mir::{BlockData, Inst};
use crate::target::{Op, Operator, Reg};
use alloc::vec;
use alloc::vec::Vec;

/// What each iteration adds to a sum.
#[derive(Clone, Copy)]
pub(crate) struct Addend {
    pub term: Term,
    /// 1 or -1.
    pub sign: i32,
    /// It is their product. The second is 1 if there is no better way to say it.
    pub factors: [Term; 2],
    /// It is the absolute difference of these.
    pub distance: Option<[Term; 2]>,
}

pub(crate) enum Reduction {
    /// In a word, which wraps.
    Sum(Vec<Addend>),
    /// In two words, of the exact product of two signed words.
    WideSum([Term; 2]),
    Extreme {
        term: Term,
        is_max: bool,
        signed: bool,
    },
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
        Some(match last.op {
            Op::Min | Op::Max | Op::Minu | Op::Maxu => Reduction::Extreme {
                term: other()?,
                is_max: matches!(last.op, Op::Max | Op::Maxu),
                signed: matches!(last.op, Op::Min | Op::Max),
            },
            Op::Add64 => Reduction::WideSum(exact_factors(terms, other()?)?),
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
                let addend = |(reg, sign)| Addend::new(terms, Term::Reg(reg), sign);
                Reduction::Sum(addends.into_iter().map(addend).collect())
            }
        })
    }
}

impl Addend {
    fn new(terms: &Terms, term: Term, sign: i32) -> Addend {
        let difference = terms.made_by(term, Op::Abs).map(|abs| Term::Reg(abs.uses()[0]));
        Addend {
            term,
            sign,
            factors: terms.operands(term, Operator::Mul).unwrap_or([term, Term::Number(1)]),
            distance: difference.and_then(|difference| terms.operands(difference, Operator::Sub)),
        }
    }
}

/// Two signed words whose exact product is the double word `term`.
fn exact_factors(terms: &Terms, term: Term) -> Option<[Term; 2]> {
    if let Some(product) = terms.made_by(term, Op::Mpy) {
        return Some([0, 1].map(|index| Term::Reg(product.uses()[index])));
    }
    let word = Term::Reg(terms.made_by(term, Op::Sxtw)?.uses()[0]);
    let cannot_wrap = |factors: &[Term; 2]| factors.iter().all(|&it| terms.fits(it, Lane::S16));
    Some(terms.operands(word, Operator::Mul).filter(cannot_wrap).unwrap_or([word, Term::Number(1)]))
}
