//! Puts in the loads and stores of a plan, and brings back SSA form.
//!
//! A variable that ever leaves its register is *split*. It is stored either wherever it is written, or
//! wherever it leaves dirty, whichever is rarer. At a join it is a parameter just if it is in a register.

use super::Facts;
use super::plan::{BlockPlan, Held, Move, find};
use crate::analysis::Variable;
use crate::error::Error;
use crate::mir::{Access, Area, Block, Exit, Function, Inst, Regs};
use crate::target::{Op, Reg};
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;

/// The moves of an edge that is this likely go before the branch, and need no block of their own.
const LIKELY: f32 = 0.6;

#[derive(Clone, Copy, Default)]
enum Home {
    /// It is not split.
    #[default]
    Register,
    Remade(Inst),
    Slot {
        offset: i32,
        is_stored_when_written: bool,
    },
}

type Plans = SecondaryMap<Block, BlockPlan>;

fn at_end(plans: &Plans, block: Block) -> &[Held] {
    plans[block].at_end.as_deref().expect("every block has been planned")
}

/// The variables that are dirty at the end of `block`, and must not be at the start of `target`.
fn going_clean<'a>(
    plans: &'a Plans,
    block: Block,
    target: Block,
) -> impl Iterator<Item = Variable> + 'a {
    let dirty = at_end(plans, block).iter().filter(|held| held.is_dirty).map(|held| held.variable);
    dirty.filter(move |&variable| match find(&plans[target].at_start, variable) {
        Some(held) => !held.is_dirty,
        None => plans[target].in_memory.binary_search(&variable).is_ok(),
    })
}

fn homes(func: &mut Function, facts: &Facts, plans: &Plans) -> Result<Vec<Home>, Error> {
    let mut is_split = vec![false; func.units()];
    // How often each variable is written, and how often it leaves dirty.
    let (mut writes, mut leaves) = (vec![0.0; func.units()], vec![0.0; func.units()]);
    for &block in &func.order {
        let (data, frequency) = (&func.blocks[block], facts.frequencies.block(block));
        plans[block].in_memory.iter().for_each(|&variable| is_split[variable] = true);
        for &(_, step) in &plans[block].moves {
            match step {
                Move::Load(variable) => is_split[variable] = true,
                Move::Store(variable) => leaves[variable] += frequency,
            }
        }
        for (index, inst) in data.insts.iter().enumerate() {
            // Nothing can follow a `try_call` in its block.
            let is_last = data.exit == Exit::Invoke && index + 1 == data.insts.len();
            let cost = if is_last { f32::INFINITY } else { frequency };
            func.each_def(inst, |reg| {
                facts.variables.each(reg, |variable, _| writes[variable] += cost)
            });
        }
        for (edge, target) in data.successors().enumerate() {
            let frequency = facts.frequencies.edge(func, block, edge);
            going_clean(plans, block, target).for_each(|variable| leaves[variable] += frequency);
            for (to, from) in facts.copies(func, block, edge) {
                writes[to] += frequency;
                leaves[to] +=
                    if find(&plans[target].at_start, to).is_none() { frequency } else { 0.0 };
                facts.variables.each(from, |from, _| {
                    is_split[from] |= find(at_end(plans, block), from).is_none()
                });
            }
            for held in plans[target]
                .at_start
                .iter()
                .filter(|held| find(at_end(plans, block), held.variable).is_none())
            {
                is_split[held.variable] |=
                    facts.copied_into(func, block, edge, held.variable).is_none();
            }
        }
    }

    let mut homes = vec![Home::Register; func.units()];
    // Pairs first, so that none needs padding.
    for words in [2, 1] {
        for variable in (0..homes.len())
            .filter(|&variable| is_split[variable] && facts.words(variable) == words)
        {
            homes[variable] = match facts.constant(func, variable) {
                Some(&def) => Home::Remade(def),
                None => {
                    let bytes = facts.variables.example(variable).spill_bytes().into();
                    let offset = func.frame.reserve(bytes, bytes)? as i32;
                    Home::Slot {
                        offset,
                        is_stored_when_written: writes[variable] < 0.95 * leaves[variable],
                    }
                }
            };
        }
    }
    Ok(homes)
}

struct Rewriter<'a> {
    facts: &'a Facts,
    plans: &'a Plans,
    homes: Vec<Home>,
    /// The register that each split variable is in, while it is in one.
    names: Vec<Reg>,
}

pub(super) fn run(func: &mut Function, facts: &Facts, plans: &Plans) -> Result<(), Error> {
    let mut this = Rewriter {
        facts,
        plans,
        homes: homes(func, facts, plans)?,
        names: vec![Reg::NONE; func.units()],
    };
    let order = func.order.clone();
    // Each split variable that a block starts with, and its register.
    let mut arriving = SecondaryMap::<Block, Vec<(Variable, Reg)>>::new();
    for &block in order.iter().filter(|&&block| this.is_join(func, block)).collect::<Vec<_>>() {
        arriving[block] = this
            .split_at_start(block)
            .map(|it| (it, func.new_reg(facts.variables.example(it).class())))
            .collect();
    }
    let mut edges = Vec::new();
    for &block in &order {
        arriving[block].iter().for_each(|&(variable, reg)| this.names[variable] = reg);
        this.block(func, block);
        for index in 0..func.blocks[block].edges.len() {
            let target = func.blocks[block].edges[index].target;
            if this.is_join(func, target) {
                edges.push((block, index, this.edge(func, block, index)));
            } else {
                arriving[target] =
                    this.split_at_start(target).map(|it| (it, this.names[it])).collect();
            }
        }
    }
    for &block in &order {
        if this.is_join(func, block) {
            let params = &mut func.blocks[block].params;
            params.retain(|param| this.split_variable(*param).is_none());
            params.extend(arriving[block].iter().map(|entry| entry.1));
        }
    }
    for (block, index, (mut insts, args, is_harmless)) in edges {
        func.blocks[block].edges[index].args = args;
        let is_early = is_harmless && facts.frequencies.chance(func, block, index) > LIKELY;
        let stays = insts.is_empty() || is_early || func.blocks[block].exit == Exit::Jump;
        let home = if stays { block } else { func.split_edge(block, index) };
        func.blocks[home].insts.append(&mut insts);
    }
    Ok(())
}

impl<'a> Rewriter<'a> {
    fn is_join(&self, func: &Function, block: Block) -> bool {
        self.facts.cfg.preds(block).len() > 1 || !func.blocks[block].params.is_empty()
    }

    fn split_variable(&self, reg: Reg) -> Option<Variable> {
        self.facts
            .variables
            .of(reg)
            .filter(|&variable| !matches!(self.homes[variable], Home::Register))
    }

    fn split_at_start(&self, block: Block) -> impl Iterator<Item = Variable> {
        let held = self.plans[block].at_start.iter().map(|held| held.variable);
        held.filter(|&variable| !matches!(self.homes[variable], Home::Register))
    }

    /// What stands for `reg`, given the register that its variable is in.
    fn part_of(&self, name: Reg, reg: Reg) -> Reg {
        match self.facts.variables.value(reg).filter(|&value| value != reg) {
            Some(pair) if pair.low() == reg => name.low(),
            Some(_) => name.high(),
            None => name,
        }
    }

    fn renamed(&self, reg: Reg) -> Reg {
        self.split_variable(reg).map_or(reg, |variable| self.part_of(self.names[variable], reg))
    }

    fn load(&self, func: &mut Function, out: &mut Vec<Inst>, variable: Variable) -> Reg {
        let reg = func.new_reg(self.facts.variables.example(variable).class());
        out.push(match self.homes[variable] {
            Home::Remade(mut def) => {
                def.regs[0] = reg;
                def
            }
            Home::Slot { offset, .. } => {
                let op = if reg.is_pair() { Op::LoadD } else { Op::LoadW };
                Inst::new(op, &[reg, Reg::SP], &[offset]).accessing(Access::to(Area::Spill))
            }
            Home::Register => unreachable!("a variable that is loaded is split"),
        });
        reg
    }

    /// A store of `value` to the slot of `variable`, if it has one. If `as_written` is given, only if
    /// that is when the variable is stored.
    fn store(&self, variable: Variable, value: Reg, as_written: Option<bool>) -> Option<Inst> {
        let Home::Slot { offset, is_stored_when_written } = self.homes[variable] else {
            return None;
        };
        let op = if value.is_pair() { Op::StoreD } else { Op::StoreW };
        let store = Inst::new(op, &[Reg::SP, value], &[offset]).accessing(Access::to(Area::Spill));
        as_written.is_none_or(|when| when == is_stored_when_written).then_some(store)
    }

    fn block(&mut self, func: &mut Function, block: Block) {
        let original = core::mem::take(&mut func.blocks[block].insts);
        let mut insts = Vec::with_capacity(original.len() + self.plans[block].moves.len());
        let mut moves = self.plans[block].moves.iter().peekable();
        let mut made: Vec<(Variable, Reg)> = Vec::new();
        for index in 0..=original.len() {
            while let Some(&(_, step)) = moves.next_if(|entry| entry.0 == index) {
                match step {
                    Move::Load(variable) => {
                        self.names[variable] = self.load(func, &mut insts, variable)
                    }
                    Move::Store(variable) => {
                        insts.extend(self.store(variable, self.names[variable], Some(false)))
                    }
                }
            }
            let Some(mut inst) = original.get(index).copied() else { break };
            func.map_uses(&mut inst, |reg| self.renamed(reg));
            insts.push(inst);
            func.each_def(&inst, |reg| {
                self.facts.variables.each(reg, |variable, value| made.push((variable, value)))
            });
            made.dedup();
            for (variable, value) in made.drain(..) {
                self.names[variable] = value;
                insts.extend(self.store(variable, value, Some(true)));
            }
        }
        let data = &mut func.blocks[block];
        data.insts = insts;
        if let Exit::Switch(address, _) = &mut data.exit {
            *address = self.renamed(*address);
        }
    }

    /// The moves on an edge to a join, its new arguments, and whether the moves could run on the
    /// block's other edges too.
    fn edge(&self, func: &mut Function, block: Block, index: usize) -> (Vec<Inst>, Regs, bool) {
        let (plans, edge) = (self.plans, func.blocks[block].edges[index].clone());
        let copies: Vec<(Variable, Reg)> = self.facts.copies(func, block, index).collect();
        let copied_into =
            |variable| copies.iter().find(|copy| copy.0 == variable).map(|copy| copy.1);
        let unchanged = going_clean(plans, block, edge.target)
            .filter(|&variable| copied_into(variable).is_none());
        let mut insts: Vec<Inst> = unchanged
            .filter_map(|variable| self.store(variable, self.names[variable], Some(false)))
            .collect();

        // Every load comes before the copies' stores, which may overwrite what it reads.
        let mut loaded: Vec<(Variable, Reg)> = Vec::new();
        let mut fetch = |func: &mut Function, reg: Reg| {
            let Some(variable) = self.split_variable(reg) else { return reg };
            let held = find(at_end(plans, block), variable).map(|_| self.names[variable]);
            let known = held
                .or_else(|| loaded.iter().find(|entry| entry.0 == variable).map(|entry| entry.1));
            let name = known.unwrap_or_else(|| self.load(func, &mut insts, variable));
            loaded.extend(known.is_none().then_some((variable, name)));
            self.part_of(name, reg)
        };
        let params = func.blocks[edge.target].params.clone();
        let kept = params
            .iter()
            .zip(&edge.args)
            .filter(|(param, _)| self.split_variable(**param).is_none());
        let mut args: Regs = kept.map(|(_, &arg)| fetch(func, arg)).collect();
        for variable in self.split_at_start(edge.target) {
            args.push(fetch(
                func,
                copied_into(variable).unwrap_or(self.facts.variables.example(variable)),
            ));
        }
        let mut stores = Vec::new();
        for &(to, from) in
            copies.iter().filter(|copy| matches!(self.homes[copy.0], Home::Slot { .. }))
        {
            let is_held = find(&plans[edge.target].at_start, to).is_some();
            stores.extend(self.store(to, fetch(func, from), is_held.then_some(true)));
        }
        let is_harmless = stores.is_empty() && !matches!(func.blocks[block].exit, Exit::Switch(..));
        insts.append(&mut stores);
        (insts, args, is_harmless)
    }
}
