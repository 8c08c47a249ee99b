//! Register allocation, by one run of regalloc2.
//!
//! `place` first picks a register for each value, and regalloc2 sees that as a constraint wherever
//! the value is named; a pair is two words to it. It assigns what is left, and makes the moves on the
//! edges. A poor pick costs moves and never correctness.
//! Predicates are a class of their own, and reach their spill slots through r28.

mod constants;
pub(crate) mod frame;
pub(crate) mod park;
mod place;
pub(crate) mod spill;
mod transfers;
mod view;

use crate::analysis::{Cfg, Frequencies, Liveness, Loops};
use crate::check;
use crate::error::Error;
use crate::mir::{Access, Area, Env, Exit, Function, Inst, Link};
use crate::target::settings::Switch;
use crate::target::{Class, Op, Reg};
use alloc::string::ToString;
use alloc::vec::Vec;
use alloc::{format, vec};
use cranelift_codegen::entity::EntityRef;
use place::Places;
use regalloc2::{Algorithm, Allocation, Edit, InstOrEdit, Output, RegallocOptions};
use view::{SLOT_BYTES, View};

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
    let mut places = find_places(func, &cfg, &loops, env.target.optimizing())?;
    transfers::run(func, &mut places, env.target.optimizing());

    let checking = env.target.is_on(Switch::Checkers) || env.target.flags().regalloc_checker();
    let before = checking.then(|| func.clone());
    let view = View::new(func, &cfg, &places, func.frame.allocatable);
    let options =
        RegallocOptions { verbose_log: false, validate_ssa: false, algorithm: Algorithm::Ion };
    let machine = view::machine(func.frame.allocatable);
    let output = regalloc2::run_with_ctx(&view, &machine, &options, &mut env.scratch.regalloc)
        .map_err(|error| Error::Internal(error.to_string()))?;
    let inserted = apply(func, &view, output)?;
    func.sort_blocks();
    before.map_or(Ok(()), |before| {
        check::allocation(&before, func, &inserted)
            .map_err(|why| Error::Internal(format!("allocation: {why}")))
    })
}

/// Only pairs need places, so only they get one unless `optimizing`.
fn find_places(
    func: &mut Function,
    cfg: &Cfg,
    loops: &Loops,
    optimizing: bool,
) -> Result<Places, Error> {
    if !optimizing && !func.insts().any(|inst| inst.regs.iter().any(|reg| reg.is_pair())) {
        return Ok(Places::default());
    }
    let frequencies = Frequencies::new(func, cfg, loops);
    let place = |func: &Function| {
        place::run(func, &Liveness::new(func, cfg), &frequencies, |reg| optimizing || reg.is_pair())
    };
    let (places, homeless) = place(func);
    if homeless.is_empty() || !optimizing {
        return Ok(places);
    }
    // To make room for these, regalloc2 would evict values that matter more.
    park::keep_in_frame(func, &homeless)?;
    Ok(place(func).0)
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

/// Rewrites `func` with physical registers, and says which instructions are the allocator's own.
fn apply(func: &mut Function, view: &View, output: &Output) -> Result<Vec<Vec<bool>>, Error> {
    let spills = func
        .frame
        .reserve(u64::from(SLOT_BYTES) * output.num_spillslots as u64, SLOT_BYTES.into())?
        as i32;
    let mut inserted = vec![Vec::new(); func.blocks.len()];
    for position in 0..func.order.len() {
        let block = func.order[position];
        let mut original = core::mem::take(&mut func.blocks[block].insts).into_iter();
        let mut insts = Vec::with_capacity(original.len());
        for item in output.block_insts_and_edits(view, regalloc2::Block::new(position)) {
            match item {
                InstOrEdit::Edit(&Edit::Move { from, to }) => {
                    push_move(&mut insts, from, to, spills)
                }
                InstOrEdit::Inst(index) if view.is_marker(index) => {}
                InstOrEdit::Inst(index) => {
                    let mut places = output
                        .inst_allocs(index)
                        .iter()
                        .filter_map(|place| place.as_reg())
                        .map(view::physical);
                    if let Some(inst) = original.next() {
                        insts.push(assign(func, inst, &mut places));
                    } else if let Exit::Branch(reg) | Exit::Switch(reg, _) =
                        &mut func.blocks[block].exit
                    {
                        *reg = places.next().unwrap_or(*reg);
                    }
                }
            }
            inserted[block.index()].resize(insts.len(), matches!(item, InstOrEdit::Edit(_)));
        }
        let data = &mut func.blocks[block];
        data.insts = insts;
        data.params.clear();
        data.edges.iter_mut().for_each(|edge| edge.args.clear());
    }
    Ok(inserted)
}

/// `places` comes in the order in which `View` lists the operands.
fn assign(func: &mut Function, mut inst: Inst, places: &mut impl Iterator<Item = Reg>) -> Inst {
    let mut place = |reg: Reg| match reg.is_virtual() {
        true => {
            let first = places.next().expect("regalloc2 puts each operand in a register");
            if reg.is_pair() {
                places.next().map_or(first, |_| Reg::pair(first.number()))
            } else {
                first
            }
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

fn push_move(out: &mut Vec<Inst>, from: Allocation, to: Allocation, spills: i32) {
    let access = |op, regs: &[Reg], place: Allocation| {
        Inst::new(op, regs, &[spills + (SLOT_BYTES as usize * place.index()) as i32])
            .accessing(Access::to(Area::Spill))
    };
    let load = |reg| access(Op::LoadW, &[reg, Reg::SP], from);
    let store = |reg| access(Op::StoreW, &[Reg::SP, reg], to);
    match (from.as_reg().map(view::physical), to.as_reg().map(view::physical)) {
        (Some(from), Some(to)) => out.push(Inst::copy(to, from)),
        (Some(from), None) if from.class() == Class::Word => out.push(store(from)),
        (None, Some(to)) if to.class() == Class::Word => out.push(load(to)),
        (Some(pred), None) => {
            out.extend([Inst::new(Op::FromPred, &[Reg::SCRATCH, pred], &[]), store(Reg::SCRATCH)])
        }
        (None, Some(pred)) => {
            out.extend([load(Reg::SCRATCH), Inst::new(Op::ToPred, &[pred, Reg::SCRATCH], &[])])
        }
        (None, None) => out.extend([load(Reg::SCRATCH), store(Reg::SCRATCH)]),
    }
}
