//! Register allocation.
//!
//! `place` first picks a register for each value. If every value finds one, only the moves on the edges
//! remain. Otherwise regalloc2 takes the picks as constraints, and assigns, splits and spills the rest.
//! Where compile time matters more, `scan` does it all.

mod assign;
mod by_regalloc2;
mod constants;
pub(crate) mod frame;
mod moves;
mod parallel;
pub(crate) mod park;
mod place;
mod scan;
pub(crate) mod spill;
mod transfers;
mod view;

use crate::analysis::{Cfg, Defs, Frequencies, Liveness, Loops, Variables};
use crate::check;
use crate::error::Error;
use crate::mir::{Edge, Env, Exit, Function, Scratch};
use crate::target::settings::Switch;
use crate::target::{Bank, Class, Reg};
use alloc::format;
use alloc::rc::Rc;
use assign::Inserted;
use place::Places;

pub(crate) fn run(func: &mut Function, env: &mut Env) -> Result<(), Error> {
    func.confine_groups();
    split_edges(func, |_, edge| !edge.args.is_empty());
    let is_vector = |unit| func.owner(unit).bank().is_hvx();
    let has_vectors =
        env.target.is_on(Switch::Hvx) && (Reg::FIRST_VIRTUAL..func.units()).any(is_vector);
    if env.target.allocates_quickly() && !has_vectors {
        split_edges(func, |exit, _| exit == Exit::Invoke);
        let (cfg, loops) = order_by_loops(func);
        let frequencies = Frequencies::new(func, &cfg, &loops);
        if let Some(homes) = scan::choose(func, &frequencies)? {
            return checked(func, env, |func, _, checking| Ok(scan::apply(func, &homes, checking)));
        }
    }
    constants::unshare(func);
    let (cfg, loops) = order_by_loops(func);
    let (mut places, is_complete) = find_places(func, (&cfg, &loops), has_vectors)?;
    let spares = transfers::run(func, &mut places);
    if is_complete && spares.iter().all(|spare| spare.class() == Class::Word) {
        spares.into_iter().for_each(|spare| places.set(spare, Reg::SCRATCH));
        return checked(func, env, |func, _, checking| {
            Ok(assign::as_placed(func, &places, checking))
        });
    }
    split_edges(func, |_, edge| cfg.preds(edge.target).len() > 1);
    order_by_loops(func);
    checked(func, env, |func, scratch, _| by_regalloc2::run(func, &places, has_vectors, scratch))?;
    if has_vectors {
        moves::expand_vector_spills(func);
    }
    Ok(())
}

/// Has `assign` put physical registers in `func`, and tells it whether its work will be checked.
fn checked(
    func: &mut Function,
    env: &mut Env,
    assign: impl FnOnce(&mut Function, &mut Scratch, bool) -> Result<Inserted, Error>,
) -> Result<(), Error> {
    let checking = env.target.is_on(Switch::Checkers) || env.target.flags().regalloc_checker();
    let before = checking.then(|| func.clone());
    let inserted = assign(func, env.scratch, checking)?;
    func.sort_blocks();
    let verdict = before.map_or(Ok(()), |before| check::allocation(&before, func, &inserted));
    verdict.map_err(|why| Error::Internal(format!("allocation: {why}")))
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

/// Also says whether every value has a place.
fn find_places(
    func: &mut Function,
    (cfg, loops): (&Cfg, &Loops),
    has_vectors: bool,
) -> Result<(Places, bool), Error> {
    let mut places = Places::default();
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
            place::run(func, (liveness, &frequencies, variables.as_ref()), bank, places)
        };
    let mut facts = analyse(func);
    let mut outcome = place(func, &facts, Bank::General, &mut places);
    if !outcome.homeless.is_empty() {
        // To make room for these, regalloc2 would evict values that matter more.
        park::keep_in_frame(func, &outcome.homeless)?;
        (places, facts) = (Places::default(), analyse(func));
        outcome = place(func, &facts, Bank::General, &mut places);
    }
    if has_vectors {
        place(func, &facts, Bank::Vector, &mut places);
    } else if outcome.is_complete {
        // With so few predicates, regalloc2 does better with a free hand than with some of them fixed.
        let mut all = places.clone();
        if place(func, &facts, Bank::Predicate, &mut all).is_complete {
            return Ok((all, true));
        }
    }
    Ok((places, false))
}

/// Gives moves somewhere to go, on those edges out of a branch that `needs_block` picks.
fn split_edges(func: &mut Function, needs_block: impl Fn(Exit, &Edge) -> bool) {
    for position in 0..func.order.len() {
        let block = func.order[position];
        if func.blocks[block].exit == Exit::Jump {
            continue;
        }
        for index in 0..func.blocks[block].edges.len() {
            if needs_block(func.blocks[block].exit, &func.blocks[block].edges[index]) {
                func.split_edge(block, index);
            }
        }
    }
}
