//! Works out how aligned each access is that makes no promise of its own.
//!
//! Known bits say some of that. So does an earlier access that promises alignment: after
//! `memw(p+i<<#3)`, `p` is a multiple of 4, as it is where C copies a struct whose field it has read.
//! As the last user of known bits, this also drops the assumptions that lowering left for them. Linear.

use crate::analysis::{Atom, Bits, Cfg, Dominators, KnownBits, Linear};
use crate::edit::{Rewriter, rewrite};
use crate::mir::{Block, Function, Inst, Link};
use crate::target::{Domain, Op, Operator, Reg};
use cranelift_codegen::FxHashMap;

/// How many instructions deep an address is taken apart.
const DEPTH: usize = 2;

pub(crate) fn run(func: &mut Function) {
    let is_assumption = |inst: &Inst| matches!(inst.op, Op::AssumeSext | Op::AssumeZext);
    let has_doubts = func.insts().any(|inst| inst.access.unaligned);
    if !has_doubts && !func.insts().any(is_assumption) {
        return;
    }
    let cfg = Cfg::of(func);
    let (known, dominators) = (KnownBits::new(func, &cfg), Dominators::of(func, &cfg));
    // For a register: its low zeros, and the block with the access that promised them.
    let mut promises: FxHashMap<Atom, (u32, Block)> = FxHashMap::default();
    rewrite(func, |rewriter, mut inst| {
        if is_assumption(&inst) {
            return rewriter.alias(inst.def(), inst.uses()[0]);
        }
        let (bytes, block) = (inst.row().bytes, rewriter.block);
        let zeros = |term: &(Atom, i32)| {
            let promise =
                promises.get(&term.0).filter(|promise| dominators.dominates(promise.1, block));
            let promised = promise.map_or(0, |promise| promise.0 + term.1.trailing_zeros());
            known.trailing_zeros(term).max(promised)
        };
        let address = (has_doubts && bytes > 1).then(|| address(rewriter, &inst)).flatten();
        if let Some((base, offset)) = inst.base_and_offset().filter(|_| inst.access.unaligned) {
            let by_bits =
                Bits::apply(Operator::Add, known.of(base), Bits::constant(offset)).trailing_zeros();
            let by_terms = address.map_or(0, |sum| {
                sum.terms.iter().map(zeros).fold(sum.constant.trailing_zeros(), u32::min)
            });
            inst.access.can_move &= by_terms <= by_bits;
            inst.access.known_alignment =
                inst.access.known_alignment.max(1 << by_bits.max(by_terms).min(3));
            inst.access.unaligned = inst.access.known_alignment < bytes;
        } else if let Some(sum) = address.filter(|_| inst.guard.is_none() && !inst.access.unaligned)
        {
            let mut doubtful = sum.terms.iter().filter(|term| zeros(term) < bytes.ilog2());
            if let (Some(&(atom, 1)), None, 0) =
                (doubtful.next(), doubtful.next(), sum.constant % i32::from(bytes))
            {
                promises.insert(atom, (bytes.ilog2(), block));
            }
        }
        rewriter.keep(inst);
    });
}

/// The address of `inst` as a sum.
fn address(rewriter: &Rewriter, inst: &Inst) -> Option<Linear> {
    let inner = |reg: Reg| {
        let def = rewriter.def(reg).filter(Inst::is_movable);
        def.and_then(|def| Linear::of_result(&def, |operand| Some(Linear::reg(operand))))
            .or(Some(Linear::reg(reg)))
    };
    let sum =
        Linear::of_address(inst).filter(|_| inst.link == Link::None && !inst.access.atomic)?;
    (0..DEPTH).try_fold(sum, |sum, _| sum.substitute(inner))
}
