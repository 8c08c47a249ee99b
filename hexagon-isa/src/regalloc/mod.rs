//! Register allocation.
//!
//! `place` first picks a register for each value. If every value finds one, only the moves on the edges
//! remain. Otherwise regalloc2 takes the picks as constraints, and assigns, splits and spills the rest.

mod assign;
mod by_regalloc2;
mod constants;
pub(crate) mod frame;
mod moves;
pub(crate) mod park;
mod place;
pub(crate) mod spill;
mod transfers;
mod view;

use crate::analysis::{Cfg, Defs, Frequencies, Liveness, Loops, Variables};
use crate::check;
use crate::error::Error;
use crate::mir::{Edge, Env, Exit, Function};
use crate::target::settings::Switch;
use crate::target::{Bank, Class, Reg};
use alloc::format;
use alloc::rc::Rc;
use place::Places;

pub(crate) fn run(func: &mut Function, env: &mut Env) -> Result<(), Error> {
    let optimizing = env.target.optimizing();
    split_edges(func, |edge| !edge.args.is_empty());
    if optimizing {
        constants::unshare(func);
    }
    let (cfg, loops) = order_by_loops(func);
    let is_vector = |unit| func.owner(unit).bank().is_hvx();
    let has_vectors =
        env.target.is_on(Switch::Hvx) && (Reg::FIRST_VIRTUAL..func.units()).any(is_vector);
    let (mut places, is_complete) = find_places(func, (&cfg, &loops), optimizing, has_vectors)?;
    let spares = transfers::run(func, &mut places, optimizing);
    let is_complete = is_complete && spares.iter().all(|spare| spare.class() == Class::Word);
    if !is_complete {
        split_edges(func, |edge| cfg.preds(edge.target).len() > 1);
        order_by_loops(func);
    }

    let checking = env.target.is_on(Switch::Checkers) || env.target.flags().regalloc_checker();
    let before = checking.then(|| func.clone());
    let inserted = if is_complete {
        spares.into_iter().for_each(|spare| places.set(spare, Reg::SCRATCH));
        assign::as_placed(func, &places, checking)
    } else {
        by_regalloc2::run(func, &places, has_vectors, env.scratch)?
    };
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

/// Puts each loop's blocks together, since regalloc2 reads loop depth from their order.
fn order_by_loops(func: &mut Function) -> (Rc<Cfg>, Rc<Loops>) {
    func.sort_blocks();
    let (cfg, loops) = Loops::find(func);
    if loops.all.is_empty() {
        return (cfg, loops);
    }
    func.order = loops.nested_order(func);
    (Cfg::of(func), loops)
}

/// Also says whether every value has a place. Only pairs need one, so only they get one unless `optimizing`.
fn find_places(
    func: &mut Function,
    (cfg, loops): (&Cfg, &Loops),
    optimizing: bool,
    has_vectors: bool,
) -> Result<(Places, bool), Error> {
    let mut places = Places::default();
    if !optimizing && !func.insts().any(|inst| inst.regs.iter().any(|reg| reg.is_pair())) {
        return Ok((places, false));
    }
    let frequencies = Frequencies::new(func, cfg, loops);
    let analyse = |func: &Function| {
        let defs = Defs::new(func);
        (Liveness::new(func, cfg, &defs), defs)
    };
    let place =
        |func: &Function, (liveness, defs): &(Liveness, Defs), bank, places: &mut Places| {
            // Few predicates cross an edge, and their wishes are enough for those.
            let variables = (bank != Bank::Predicate)
                .then(|| Variables::new(func, defs, liveness, &frequencies, bank));
            let wanted = |reg: Reg| optimizing || reg.is_pair();
            place::run(func, (liveness, &frequencies, variables.as_ref()), bank, wanted, places)
        };
    let mut facts = analyse(func);
    let mut outcome = place(func, &facts, Bank::General, &mut places);
    if optimizing && !outcome.homeless.is_empty() {
        // To make room for these, regalloc2 would evict values that matter more.
        park::keep_in_frame(func, &outcome.homeless)?;
        (places, facts) = (Places::default(), analyse(func));
        outcome = place(func, &facts, Bank::General, &mut places);
    }
    if has_vectors {
        place(func, &facts, Bank::Vector, &mut places);
    } else if optimizing && outcome.is_complete {
        // With so few predicates, regalloc2 does better with a free hand than with some of them fixed.
        let mut all = places.clone();
        if place(func, &facts, Bank::Predicate, &mut all).is_complete {
            return Ok((all, true));
        }
    }
    Ok((places, false))
}

/// Gives moves somewhere to go, on those edges out of a branch that `needs_block` picks.
fn split_edges(func: &mut Function, needs_block: impl Fn(&Edge) -> bool) {
    for position in 0..func.order.len() {
        let block = func.order[position];
        if func.blocks[block].exit == Exit::Jump {
            continue;
        }
        for index in 0..func.blocks[block].edges.len() {
            if needs_block(&func.blocks[block].edges[index]) {
                func.split_edge(block, index);
            }
        }
    }
}
