//! Decides which values are in registers where, so that regalloc2 need only assign them.
//!
//! This follows Braun and Hack, "Register spilling and live-range splitting for SSA-form programs".
//! Each block is walked with the set of variables in registers, and when that is too large the one
//! whose next use is furthest goes. Here distances allow for the chances of the edges, and what is in
//! registers at a join is settled by frequency. A pair goes whole, and a constant is made again.
//!
//! Nothing rests on the count being right: regalloc2 spills whatever still does not fit. Linear in
//! the size of the function's live sets, which `park` bounds.

mod next_use;
mod plan;
mod rewrite;
mod room;

use crate::analysis::{Cfg, Defs, Frequencies, Liveness, Loops, Variable, Variables};
use crate::edit::remove_constant_params;
use crate::error::Error;
use crate::mir::{Block, Function, Inst};
use crate::target::{Bank, Reg};
use alloc::rc::Rc;
use alloc::vec::Vec;
use next_use::NextUses;
use plan::Plan;
use room::Room;

/// How many times a loop is walked. Each learns from the last what comes round it.
const ROUNDS: usize = 3;
/// Each of these removes the needless parameters of one more level of loops.
const PRUNINGS: usize = 3;

/// What the steps of this pass all need to know.
struct Facts {
    /// The blocks in order, with those of each outermost loop `ROUNDS` times over.
    visits: Vec<Block>,
    cfg: Rc<Cfg>,
    loops: Rc<Loops>,
    defs: Defs,
    frequencies: Frequencies,
    variables: Variables,
    room: Room,
}

impl Facts {
    fn words(&self, variable: Variable) -> usize {
        self.variables.example(variable).units().len()
    }

    /// The instruction that makes `variable` again, if it is a constant.
    fn constant<'a>(&self, func: &'a Function, variable: Variable) -> Option<&'a Inst> {
        self.defs.inst(func, self.variables.example(variable)).filter(|def| def.is_constant())
    }

    /// The register that an edge passes to `variable`, if that is one of its target's parameters and
    /// the register is another variable's.
    fn copied_into(
        &self,
        func: &Function,
        block: Block,
        edge: usize,
        variable: Variable,
    ) -> Option<Reg> {
        self.copies(func, block, edge).find(|copy| copy.0 == variable).map(|copy| copy.1)
    }

    /// Each variable that an edge gives a new value, and that value.
    fn copies<'a>(
        &'a self,
        func: &'a Function,
        block: Block,
        edge: usize,
    ) -> impl Iterator<Item = (Variable, Reg)> + 'a {
        let edge = &func.blocks[block].edges[edge];
        func.blocks[edge.target].params.iter().zip(&edge.args).filter_map(|(&param, &arg)| {
            self.variables
                .of(param)
                .filter(|&to| self.variables.of(arg) != Some(to))
                .map(|to| (to, arg))
        })
    }
}

/// Says whether it changed anything.
pub(crate) fn run(func: &mut Function) -> Result<bool, Error> {
    let (cfg, loops) = Loops::find(func);
    let defs = Defs::new(func);
    let liveness = Liveness::new(func, &cfg, &defs);
    let frequencies = Frequencies::new(func, &cfg, &loops);
    let Some(room) = Room::if_crowded(func, &liveness, &frequencies) else { return Ok(false) };
    let variables = Variables::new(func, &defs, &liveness, &frequencies, Bank::General);
    let visits = visits(func, &loops);
    let facts = Facts { visits, cfg, loops, defs, frequencies, variables, room };
    let next_uses = NextUses::new(func, &facts, &liveness);
    let mut plan = Plan::new(func, &facts, &next_uses);
    plan.make();
    let blocks = plan.blocks;
    rewrite::run(func, &facts, &blocks)?;
    func.sort_blocks();
    let cfg = Cfg::of(func);
    (0..PRUNINGS).take_while(|_| remove_constant_params(func, &cfg)).count();
    Ok(true)
}

fn visits(func: &Function, loops: &Loops) -> Vec<Block> {
    let order = loops.nested_order(func);
    let is_first = |block| {
        loops
            .innermost(block)
            .is_none_or(|index| loops.all[index].depth == 1 && loops.all[index].header == block)
    };
    let mut visits = Vec::with_capacity(order.len());
    for nest in order.chunk_by(|&before, &block| loops.depth(before) > 0 && !is_first(block)) {
        let rounds = if loops.depth(nest[0]) > 0 { ROUNDS } else { 1 };
        (0..rounds).for_each(|_| visits.extend(nest));
    }
    visits
}
