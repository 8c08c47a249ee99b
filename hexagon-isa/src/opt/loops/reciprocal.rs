//! Divides once, before a loop, by a word that the loop never changes.
//!
//! ```text
//! top: q = udiv32(n,d)    =>    m = udiv32(-1,d); top: q = mpyu(n,m); if (n - q * d >= d) q += 1
//! ```
//!
//! `m` is short of 2³² / d by at most 1, so the product is short of the quotient by at most 1. The
//! loop keeps its test for a zero divisor, which the routine itself does not mind. With no call
//! left, it may become a hardware loop. Linear.

use super::MAX_HOIST_DEPTH;
use crate::analysis::{Defs, Frequencies};
use crate::edit::canonical_loops;
use crate::mir::{Block, Env, Function, Inst, Link};
use crate::opt::division::{self, Division};
use crate::target::{Class, Op, Reg, RelocTarget, Routine, abi};
use alloc::vec::Vec;
use cranelift_codegen::FxHashMap;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::isa::CallConv;

/// How many times as often as the preheader a division must be likely to run.
const LEAST_USES: f32 = 2.0;

impl Division {
    /// Appends the division, given the divisor's magnitude and that one's reciprocal.
    fn multiply(self, func: &mut Function, out: &mut Vec<Inst>, [size, reciprocal]: [Reg; 2]) {
        self.write(func, out, |func, out, magnitude| {
            let mut emit = |op: Op, uses: &[Reg], imms: &[i32]| func.emit(out, op, uses, imms);
            let rough = emit(Op::MpyuHigh, &[magnitude, reciprocal], &[]);
            let taken = emit(Op::Mpyi, &[rough, size], &[]);
            let rest = emit(Op::Sub, &[magnitude, taken], &[]);
            let is_right = emit(Op::CmpGtu, &[size, rest], &[]);
            let (short, exact) = match self.wants_remainder {
                true => (rest, emit(Op::Sub, &[rest, size], &[])),
                false => (rough, emit(Op::AddImm, &[rough], &[1])),
            };
            emit(Op::Mux, &[is_right, short, exact], &[])
        });
    }

    /// Appends what [`multiply`](Self::multiply) needs, by way of a call like `original`.
    fn prepare(self, func: &mut Function, out: &mut Vec<Inst>, original: &Inst) -> [Reg; 2] {
        let size =
            if self.signed { func.emit(out, Op::Abs, &[self.divisor], &[]) } else { self.divisor };
        let (all_ones, reciprocal) =
            (func.emit(out, Op::Set, &[], &[-1]), func.new_reg(Class::Word));
        let mut call = func.call_of(original).cloned().unwrap_or_default();
        (call.args[0].value, call.args[1].value, call.results[0].value) =
            (all_ones, size, reciprocal);
        let udiv = func.symbols.push(RelocTarget::Routine(Routine::Udiv32));
        call.callee = call.callee.map(|(_, reference)| (udiv, reference));
        call.clobbers |= abi::clobbers(CallConv::Tail, Some(Routine::Udiv32));
        out.push(original.linked(Link::Call(func.calls.push(call))));
        [size, reciprocal]
    }
}

pub(crate) fn run(func: &mut Function, env: &mut Env) {
    if !env.target.flags().enable_licm() || !division::occurs_in(func) {
        return;
    }
    let (cfg, loops) = canonical_loops(func);
    let (defs, frequencies) = (Defs::new(func), Frequencies::new(func, &cfg, &loops));
    // The preheader of the outermost loop round `block` that `divisor` is made outside.
    let home = |block: Block, divisor: Reg| {
        let nest = core::iter::successors(loops.innermost(block), |&index| loops.all[index].parent)
            .take(MAX_HOIST_DEPTH as usize);
        let made = defs.block(divisor)?;
        let preheader =
            loops.all[nest.take_while(|&index| !loops.contains(index, made)).last()?].preheader?;
        (frequencies.block(block) >= LEAST_USES * frequencies.block(preheader)).then_some(preheader)
    };
    let mut prepared: FxHashMap<(Block, Reg, bool), [Reg; 2]> = FxHashMap::default();
    let mut additions = SecondaryMap::<Block, Vec<Inst>>::new();
    for position in 0..func.order.len() {
        let (block, mut insts) = (func.order[position], Vec::new());
        for inst in core::mem::take(&mut func.blocks[block].insts) {
            let division = Division::of(func, &inst);
            let Some((division, home)) =
                division.and_then(|it| Some((it, home(block, it.divisor)?)))
            else {
                insts.push(inst);
                continue;
            };
            let factors = prepared.entry((home, division.divisor, division.signed));
            let factors =
                *factors.or_insert_with(|| division.prepare(func, &mut additions[home], &inst));
            division.multiply(func, &mut insts, factors);
        }
        func.blocks[block].insts = insts;
    }
    additions.iter_mut().for_each(|(block, insts)| func.blocks[block].insts.append(insts));
}
