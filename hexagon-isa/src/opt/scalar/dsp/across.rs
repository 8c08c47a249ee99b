//! Does several products of a sum in one multiply, where their halves are packed together.
//!
//! ```text
//! a.l * b.l - a.h * b.h                        =>    cmpyr(a,b)
//! a.h * b.l + a.l * b.h                        =>    cmpyi(a,b)
//! the four products of the halves of pairs    =>    vrmpyh(aa,bb)
//! ```
//!
//! These rows give the exact sum in a pair, so its low word is the sum that wraps.

use super::Dsp;
use super::factors::{Half, Product};
use super::sums::{Edits, Term};
use crate::target::{Op, Reg};
use alloc::vec::Vec;
use smallvec::SmallVec;

pub(super) struct Across(Op, [Reg; 2]);

pub(super) fn find(dsp: &Dsp, terms: &[Term], edits: &mut Edits<Across>) {
    let products =
        terms.iter().filter_map(|term| Some((*term, dsp.product(&dsp.sole(term.reg)?)?)));
    let products: Vec<(Term, Product)> = products.collect();
    for &(first, product) in products.iter().filter(|(_, product)| !product.doubled) {
        let [a, b] = product.words();
        let of = |a, a_high, b, b_high| {
            let half = |word, is_high| Half { is_high, word };
            Product::new(half(a, a_high), half(b, b_high), false)
        };
        let mut attempt = |op, operands, wanted: &[Product], sign: i32| {
            let others = wanted.iter().map(|wanted| {
                let mut all = products.iter().filter(|(term, _)| term.site != first.site);
                let times = first.times.wrapping_mul(sign);
                let found = all
                    .find(|(term, it)| it == wanted && term.times == times && edits.is_free(term));
                found.map(|found| found.0)
            });
            let others: Option<SmallVec<[Term; 3]>> = others.collect();
            if let Some(others) = others.filter(|_| edits.is_free(&first)) {
                edits.merge(&first, &others, Across(op, operands));
            }
        };
        match product.halves.map(|half| half.is_high) {
            [false, false] => {
                let tops = of(a, true, b, true);
                if let [Some(aa), Some(bb)] = [a, b].map(|word| pair_above(dsp, word)) {
                    let upper = [false, true].map(|high| of(aa.high(), high, bb.high(), high));
                    attempt(Op::Vrmpyh, [aa, bb], &[tops, upper[0], upper[1]], 1);
                }
                attempt(Op::Cmpyr, [a, b], &[tops], -1);
            }
            [true, false] => attempt(Op::Cmpyi, [a, b], &[of(a, false, b, true)], 1),
            _ => {}
        }
    }
}

pub(super) fn emit(dsp: &mut Dsp, Across(op, operands): &Across) -> Reg {
    dsp.emit(*op, operands, &[]).low()
}

/// The pair whose low word this is.
fn pair_above(dsp: &Dsp, word: Reg) -> Option<Reg> {
    Some(dsp.rewriter.func.owner(word.unit())).filter(|pair| pair.is_pair() && pair.low() == word)
}
