//! Has regalloc2 finish the allocation: one run for the scalars, and another if there are vectors.
//!
//! It sees a value's place as a constraint wherever the value is named, and a pair as two words.
//! Predicates are a class of their own, and reach their spill slots through r28.

use super::assign::{self, Inserted};
use super::moves::Mover;
use super::place::Places;
use super::view::{self, View};
use crate::analysis::Cfg;
use crate::error::Error;
use crate::mir::{Exit, Function, Inst, Scratch};
use crate::target::{Bank, Reg};
use alloc::string::ToString;
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::entity::EntityRef;
use regalloc2::{
    Algorithm, Edit, Function as _, Output, ProgPoint, RegAllocError, RegallocOptions,
};

/// No edge of `func` may be critical.
pub(super) fn run(
    func: &mut Function,
    places: &Places,
    has_vectors: bool,
    scratch: &mut Scratch,
) -> Result<Inserted, Error> {
    let cfg = Cfg::of(func);
    let options =
        RegallocOptions { verbose_log: false, validate_ssa: false, algorithm: Algorithm::Ion };
    let failed = |error: RegAllocError| Error::Internal(error.to_string());
    let view = View::new(func, &cfg, places, view::SCALARS);
    let scalars =
        regalloc2::run_with_ctx(&view, &view::machine(&view), &options, &mut scratch.regalloc)
            .map_err(failed)?;
    let vectors = has_vectors.then(|| {
        let view = View::new(func, &cfg, places, view::VECTORS);
        regalloc2::run(&view, &view::machine(&view), &options).map_err(failed)
    });
    let vectors = vectors.transpose()?;
    let mut runs = Vec::new();
    // The vectors' slots come first, since `vmem` reaches least far.
    for (banks, output) in [(view::VECTORS, vectors.as_ref()), (view::SCALARS, Some(scalars))] {
        if let Some(output) = output {
            runs.push(Run {
                mover: Mover::new(&mut func.frame, banks, output)?,
                output,
                edits: &output.edits,
            });
        }
    }
    Ok(apply(func, &view, &mut runs))
}

/// What one run of regalloc2 found, and its edits that are yet to be made.
struct Run<'a> {
    mover: Mover,
    output: &'a Output,
    edits: &'a [(ProgPoint, Edit)],
}

impl Run<'_> {
    fn edit_up_to(&mut self, point: ProgPoint, out: &mut Vec<Inst>) {
        while let [(at, Edit::Move { from, to }), rest @ ..] = self.edits
            && *at <= point
        {
            self.mover.push(out, *from, *to);
            self.edits = rest;
        }
    }
}

/// Rewrites `func` with physical registers.
fn apply(func: &mut Function, view: &View, runs: &mut [Run]) -> Inserted {
    let mut inserted = vec![Vec::new(); func.blocks.len()];
    for position in 0..func.order.len() {
        let block = func.order[position];
        let mut original = core::mem::take(&mut func.blocks[block].insts).into_iter();
        let (mut insts, marks) = (Vec::with_capacity(original.len()), &mut inserted[block.index()]);
        for index in view.block_insns(regalloc2::Block::new(position)).iter() {
            runs.iter_mut().for_each(|run| run.edit_up_to(ProgPoint::before(index), &mut insts));
            marks.resize(insts.len(), true);
            // Each run has its operands in the order in which `View` lists them.
            let mut taken = [0; 2];
            let mut next_place = |bank: Bank| {
                let which = runs.iter().position(|run| run.mover.banks.contains(&bank))?;
                let place = runs[which].output.inst_allocs(index).get(taken[which])?.as_reg()?;
                taken[which] += 1;
                Some(view::physical(runs[which].mover.banks, place))
            };
            if !view.is_marker(index) {
                match (original.next(), &mut func.blocks[block].exit) {
                    (Some(mut inst), _) => {
                        assign::operands(func, &mut inst, |reg| whole_place(reg, &mut next_place));
                        insts.push(inst);
                    }
                    (None, Exit::Branch(reg) | Exit::Switch(reg, _)) => {
                        *reg = next_place(reg.bank()).unwrap_or(*reg)
                    }
                    (None, _) => {}
                }
            }
            marks.resize(insts.len(), false);
            runs.iter_mut().for_each(|run| run.edit_up_to(ProgPoint::after(index), &mut insts));
            marks.resize(insts.len(), true);
        }
        let data = &mut func.blocks[block];
        data.insts = insts;
        data.params.clear();
        data.edges.iter_mut().for_each(|edge| edge.args.clear());
    }
    inserted
}

/// Where `reg` is, given where each of the next units is.
fn whole_place(reg: Reg, mut next_place: impl FnMut(Bank) -> Option<Reg>) -> Reg {
    let first = next_place(reg.bank()).expect("regalloc2 puts each operand in a register");
    if reg.is_pair() {
        next_place(reg.bank());
    }
    Reg::physical(reg.class(), first.number())
}
