//! Register allocation, by regalloc2: one run for the scalars, and another if there are vectors.
//!
//! `place` first picks a register for each value, and regalloc2 sees that as a constraint wherever
//! the value is named; a pair is two words to it. It assigns what is left, and makes the moves on the
//! edges. A poor pick costs moves and never correctness.
//! Predicates are a class of their own, and reach their spill slots through r28.

mod constants;
pub(crate) mod frame;
mod moves;
pub(crate) mod park;
mod place;
pub(crate) mod spill;
mod transfers;
mod view;

use crate::analysis::{Cfg, Frequencies, Liveness, Loops};
use crate::check;
use crate::error::Error;
use crate::mir::{Env, Exit, Function, Inst, Link};
use crate::target::settings::Switch;
use crate::target::{Bank, Reg};
use alloc::string::ToString;
use alloc::vec::Vec;
use alloc::{format, vec};
use cranelift_codegen::entity::EntityRef;
use moves::Mover;
use place::Places;
use regalloc2::{
    Algorithm, Edit, Function as _, Output, ProgPoint, RegAllocError, RegallocOptions,
};
use view::View;

pub(crate) fn run(func: &mut Function, env: &mut Env) -> Result<(), Error> {
    split_critical_edges(func);
    if env.target.optimizing() {
        constants::unshare(func);
    }
    func.sort_blocks();
    let (_, loops) = Loops::find(func);
    // regalloc2 reads loop depth from the order of the blocks.
    func.order = loops.nested_order(func);
    let cfg = Cfg::new(func);
    let is_vector = |unit| func.owner(unit).bank().is_hvx();
    let has_vectors =
        env.target.is_on(Switch::Hvx) && (Reg::FIRST_VIRTUAL..func.units()).any(is_vector);
    let mut places = find_places(func, (&cfg, &loops), env.target.optimizing(), has_vectors)?;
    transfers::run(func, &mut places, env.target.optimizing());

    let checking = env.target.is_on(Switch::Checkers) || env.target.flags().regalloc_checker();
    let before = checking.then(|| func.clone());
    let options =
        RegallocOptions { verbose_log: false, validate_ssa: false, algorithm: Algorithm::Ion };
    let failed = |error: RegAllocError| Error::Internal(error.to_string());
    let view = View::new(func, &cfg, &places, view::SCALARS);
    let scalars =
        regalloc2::run_with_ctx(&view, &view::machine(&view), &options, &mut env.scratch.regalloc)
            .map_err(failed)?;
    let vectors = has_vectors.then(|| {
        let view = View::new(func, &cfg, &places, view::VECTORS);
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
    let inserted = apply(func, &view, &mut runs);
    func.sort_blocks();
    if let Some(before) = before {
        check::allocation(&before, func, &inserted)
            .map_err(|why| Error::Internal(format!("allocation: {why}")))?;
    }
    if has_vectors {
        moves::expand_vector_spills(func);
    }
    Ok(())
}

/// Only pairs need places, so only they get one unless `optimizing`.
fn find_places(
    func: &mut Function,
    (cfg, loops): (&Cfg, &Loops),
    optimizing: bool,
    has_vectors: bool,
) -> Result<Places, Error> {
    let mut places = Places::default();
    if !optimizing && !func.insts().any(|inst| inst.regs.iter().any(|reg| reg.is_pair())) {
        return Ok(places);
    }
    let (frequencies, mut liveness) =
        (Frequencies::new(func, cfg, loops), Liveness::new(func, cfg));
    let wanted = |reg: Reg| optimizing || reg.is_pair();
    let homeless = place::run(func, (&liveness, &frequencies), Bank::General, wanted, &mut places);
    if optimizing && !homeless.is_empty() {
        // To make room for these, regalloc2 would evict values that matter more.
        park::keep_in_frame(func, &homeless)?;
        (places, liveness) = (Places::default(), Liveness::new(func, cfg));
        place::run(func, (&liveness, &frequencies), Bank::General, wanted, &mut places);
    }
    if has_vectors {
        place::run(func, (&liveness, &frequencies), Bank::Vector, wanted, &mut places);
    }
    Ok(places)
}

fn split_critical_edges(func: &mut Function) {
    let cfg = Cfg::new(func);
    for position in 0..func.order.len() {
        let block = func.order[position];
        if func.blocks[block].exit == Exit::Jump {
            continue;
        }
        for index in 0..func.blocks[block].edges.len() {
            let edge = &func.blocks[block].edges[index];
            if cfg.preds(edge.target).len() > 1 || !edge.args.is_empty() {
                func.split_edge(block, index);
            }
        }
    }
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

/// Rewrites `func` with physical registers, and says which instructions are the allocator's own.
fn apply(func: &mut Function, view: &View, runs: &mut [Run]) -> Vec<Vec<bool>> {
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
                    (Some(inst), _) => insts.push(assign(func, inst, next_place)),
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

fn assign(
    func: &mut Function,
    mut inst: Inst,
    mut next_place: impl FnMut(Bank) -> Option<Reg>,
) -> Inst {
    let mut place = |reg: Reg| match reg.is_virtual() {
        true => {
            let first = next_place(reg.bank()).expect("regalloc2 puts each operand in a register");
            if reg.is_pair() {
                next_place(reg.bank());
            }
            Reg::physical(reg.class(), first.number())
        }
        false => reg,
    };
    inst.map_uses(&mut place);
    inst.defs_mut().iter_mut().for_each(|reg| *reg = place(*reg));
    if let Link::Call(call) = inst.link {
        let call = &mut func.calls[call];
        call.args.iter_mut().chain(&mut call.results).for_each(|fixed| fixed.value = fixed.place);
    }
    inst
}
