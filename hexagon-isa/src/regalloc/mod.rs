//! Register allocation, by one run of regalloc2.
//!
//! regalloc2 knows nothing of pairs. So `pairs` first picks a physical pair for each virtual one,
//! and regalloc2 sees two words with fixed places wherever an instruction names the pair. A poor
//! pick costs moves and never correctness, and each half is free to move or spill on its own.
//! Predicates are a class of their own, and reach their spill slots through r28.

pub(crate) mod frame;
mod isolate;
mod pairs;
pub(crate) mod park;
pub(crate) mod spill;
mod view;
mod webs;

use crate::analysis::{Cfg, Liveness, Loops};
use crate::check;
use crate::error::Error;
use crate::mir::{Access, Area, Env, Exit, Function, Inst, Link};
use crate::target::settings::Switch;
use crate::target::{Class, Op, Reg};
use alloc::string::ToString;
use alloc::vec::Vec;
use alloc::{format, vec};
use cranelift_codegen::entity::EntityRef;
use regalloc2::{Algorithm, Allocation, Edit, InstOrEdit, Output, RegallocOptions};
use view::{SLOT_BYTES, View};
use webs::Webs;

pub(crate) fn run(func: &mut Function, env: &mut Env) -> Result<(), Error> {
    split_critical_edges(func);
    if env.target.optimizing() {
        isolate::unshare_constants(func);
    }
    func.sort_blocks();
    let (_, loops) = Loops::find(func);
    // regalloc2 reads loop depth from the order of the blocks.
    func.order = loops.nested_order(func);
    let cfg = Cfg::new(func);
    let has_pairs = func.insts().any(|inst| inst.regs.iter().any(|reg| reg.is_pair()));
    let mut places = pairs::Places::default();
    if has_pairs || env.target.optimizing() {
        let liveness = Liveness::new(func, &cfg);
        let mut webs = Webs::new(func, &liveness);
        if env.target.optimizing() {
            isolate::run(func, &mut webs);
        }
        if has_pairs {
            places = pairs::place(func, &loops, &liveness, &mut webs, func.frame.allocatable);
        }
    }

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
