//! Orders each likely path as its packets will be, before allocation, so that instructions which
//! should run side by side get different registers.
//!
//! A harmless instruction may rise past a branch, and any may sink past one whose way out does not need
//! it. Nothing moves across a call. An instruction that would overwrite a register, as the allocator
//! would like to arrange it, stays behind that register's readers. Near the limit on registers,
//! instructions that free none wait.

mod estimate;
pub(crate) mod heads;
mod overwrites;
mod paths;
mod pressure;

pub(crate) use estimate::Estimator;

use crate::analysis::{Defs, Frequencies, LiveIn, Liveness, Loops, Variables};
use crate::mir::{Area, Block, Env, Exit, Function, Inst};
use crate::schedule::{Exits, Motion, Scheduler, WINDOW};
use crate::target::settings::Switch;
use crate::target::{Bank, Kind, Op, PerBank, Reg, budget};
use alloc::vec;
use alloc::vec::Vec;

use paths::Paths;
use pressure::{Limited, Pressure, load_cues};

/// A shorter stretch has too little to reorder.
const MIN_LENGTH: usize = 4;
/// Outside loops, a path this long is worth saving registers for.
const LONG: usize = 48;
/// Before spilling: how many of the words that only pass through a path are taken to keep their registers.
const PASSING: i32 = 6;
/// What a word too many costs, in packets and cycles together.
const SPILL_COST: i32 = 3;

/// For each of the scheduler's tries: how many instructions ahead of the first one left it may look, and
/// whether loads wait until they are needed.
const TRIES: [(usize, bool); 7] =
    [(WINDOW, false), (48, false), (32, false), (20, false), (32, true), (20, true), (12, false)];
/// A shorter stretch is tried only once.
const MIN_RETRIED: usize = 24;

#[derive(Clone, Copy, PartialEq)]
enum Round {
    BeforeSpilling,
    AfterSpilling,
}

pub(crate) fn run(func: &mut Function, env: &mut Env) {
    for position in 0..func.order.len() {
        let block = func.order[position];
        if !func.blocks[block].pipelined && func.blocks[block].insts.len() > 1 {
            overwrites::delay(func, block);
        }
    }
    schedule(func, env, Round::BeforeSpilling);
}

/// Finds room for the reloads, where a loop or a long block has any.
pub(crate) fn run_after_spilling(func: &mut Function, env: &mut Env) {
    schedule(func, env, Round::AfterSpilling);
}

fn schedule(func: &mut Function, env: &Env, round: Round) {
    let (cfg, loops) = Loops::find(func);
    let is_due = |func: &Function, block: Block| {
        let insts = &func.blocks[block].insts;
        round == Round::BeforeSpilling
            || (loops.depth(block) > 0 || insts.len() >= LONG)
                && insts.iter().any(|inst| inst.access.area == Area::Spill)
    };
    if !func.order.iter().any(|&block| is_due(func, block)) {
        return;
    }
    let defs = Defs::new(func);
    let (liveness, frequencies) =
        (Liveness::new(func, &cfg, &defs), Frequencies::new(func, &cfg, &loops));
    // The guesses look at compares, which are about to move.
    frequencies.settle(func);
    let paths = Paths::new(func, &cfg, &frequencies);
    let mut state = State {
        variables: Variables::new(func, &defs, &liveness, &frequencies, Bank::General),
        live_in: liveness.at_starts(func),
        liveness,
        scheduler: Scheduler::default(),
        pressure: Pressure { pending: vec![0; func.units()], live: PerBank::default() },
        latest: vec![Reg::NONE; func.units()],
        speculates: env.target.is_on(Switch::Speculation),
    };
    let (mut blocks, mut insts) = (Vec::new(), Vec::new());
    for position in 0..func.order.len() {
        let first = func.order[position];
        if paths.previous(first).is_some()
            || func.blocks[first].cold
            || func.blocks[first].pipelined
        {
            continue;
        }
        blocks.clear();
        blocks.extend(paths.from(func, first));
        if !blocks.iter().any(|&block| is_due(func, block)) {
            continue;
        }
        insts.clear();
        blocks.iter().for_each(|&block| paths.append(func, block, &mut insts));
        if insts.len() >= MIN_LENGTH {
            let is_hot = loops.depth(first) > 0 || insts.len() >= LONG;
            let limit = if is_hot { budget::at_once } else { budget::without_saving };
            let mut limits = PerBank::from_fn(|bank| limit(bank) as i32);
            // The plan has left room for the reloads.
            limits[Bank::General] += i32::from(round == Round::AfterSpilling);
            state.path(func, &paths, &blocks, &insts, limits, round);
        }
    }
}

struct State {
    variables: Variables,
    liveness: Liveness,
    live_in: LiveIn,
    scheduler: Scheduler,
    pressure: Pressure,
    /// For each variable, the value that it has so far along the path.
    latest: Vec<Reg>,
    speculates: bool,
}

impl State {
    /// What an edge needs, in ascending order.
    fn needed_on(&self, func: &Function, block: Block, edge: usize) -> Vec<Reg> {
        let edge = &func.blocks[block].edges[edge];
        let is_param =
            |reg: &Reg| func.blocks[edge.target].params.iter().any(|param| param.overlaps(*reg));
        let through = self.live_in[edge.target].iter().copied().filter(|reg| !is_param(reg));
        let mut needed = Vec::with_capacity(self.live_in[edge.target].len() + edge.args.len());
        needed.extend(through);
        if !edge.args.is_empty() {
            needed.extend(edge.args.iter().flat_map(|arg| arg.parts()));
            needed.sort_unstable();
            needed.dedup();
        }
        needed
    }

    /// For each of `insts`, the value whose register its result should take over.
    fn replaced(&mut self, func: &Function, first: Block, insts: &[Inst]) -> Vec<Option<Reg>> {
        let (variables, latest) = (&self.variables, &mut self.latest);
        for inst in insts {
            func.each_def(inst, |reg| {
                variables.each(reg, |variable, _| latest[variable] = Reg::NONE)
            });
        }
        for &reg in &self.live_in[first] {
            variables.each(reg, |variable, value| latest[variable] = value);
        }
        let replaced = insts.iter().map(|inst| {
            let mut replaced = None;
            func.each_def(inst, |reg| {
                variables.each(reg, |variable, value| {
                    replaced = replaced.or(Some(core::mem::replace(&mut latest[variable], value))
                        .filter(|old| old.is_some()));
                });
            });
            replaced.or_else(|| inst.ties().next().map(|tie| tie.1))
        });
        replaced.collect()
    }

    /// Schedules a stretch whose graph is built. A list scheduler starts every chain that it can, and
    /// then has no registers to go on with; so if they run short, it tries again, looking less far ahead.
    fn best_order(
        &mut self,
        func: &Function,
        insts: &[Inst],
        leaving: &[&[Reg]],
        limits: PerBank<i32>,
    ) -> Vec<usize> {
        let (start, mut best) = (self.pressure.live, (i32::MAX, Vec::new()));
        let mut cues = Vec::new();
        for (index, (reach, loads_wait)) in TRIES.into_iter().enumerate() {
            if loads_wait && cues.is_empty() {
                cues = load_cues(&self.scheduler.dag, insts);
            }
            let manner = (reach, if loads_wait { &cues[..] } else { &[] });
            if index > 0 {
                self.pressure.rewind(func, insts, leaving, start);
            }
            let mut policy = Limited::new(func, insts, leaving, &mut self.pressure, limits, manner);
            let mut packets = 0;
            self.scheduler.run(insts, &mut policy, |_| packets += 1);
            let spare = limits[Bank::General] - policy.peak;
            let cost = packets + self.scheduler.cycle as i32 - SPILL_COST * (spare - 1).min(0);
            if cost < best.0 {
                best = (cost, in_order(&self.scheduler, insts));
            }
            if spare > 2 || insts.len() < MIN_RETRIED {
                break;
            }
        }
        best.1
    }

    /// `insts` are those of `blocks`, with their side exits.
    fn path(
        &mut self,
        func: &mut Function,
        paths: &Paths,
        blocks: &[Block],
        insts: &[Inst],
        limits: PerBank<i32>,
        round: Round,
    ) {
        let (first, last) = (blocks[0], blocks[blocks.len() - 1]);
        let branches =
            blocks.iter().filter(|&&block| matches!(func.blocks[block].exit, Exit::Branch(_)));
        let ways_out: Vec<Vec<Reg>> = branches
            .map(|&block| {
                paths.onward(block).map_or(Vec::new(), |edge| self.needed_on(func, block, 1 - edge))
            })
            .collect();
        let mut each_way = ways_out.iter();
        let leaving: Vec<&[Reg]> = insts
            .iter()
            .map(|inst| {
                if inst.op == Op::Jump { &each_way.next().expect("each has one")[..] } else { &[] }
            })
            .collect();
        let replaced = self.replaced(func, first, insts);

        let pressure = &mut self.pressure;
        insts.iter().for_each(|inst| func.each_use(inst, |reg| pressure.expect(reg)));
        let passing = self.live_in[first]
            .iter()
            .filter(|reg| reg.bank() == Bank::General && pressure.pending[reg.unit()] == 0);
        let spilled = if round == Round::BeforeSpilling {
            (passing.count() as i32 - PASSING).max(0)
        } else {
            0
        };
        // The last branch reads its own predicate.
        let at_end = self.liveness.out(last).iter().filter(|&&reg| {
            func.blocks[last].exit != Exit::Branch(reg)
                || func.blocks[last]
                    .successors()
                    .any(|next| self.live_in[next].binary_search(&reg).is_ok())
        });
        let at_end: Vec<Reg> = at_end.copied().collect();
        ways_out.iter().flatten().chain(&at_end).for_each(|&reg| pressure.expect(reg));
        pressure.live = PerBank::default();
        self.live_in[first].iter().for_each(|reg| pressure.live[reg.bank()] += 1);
        pressure.live[Bank::General] -= spilled;

        let mut ordered: Vec<Inst> = Vec::with_capacity(insts.len());
        let is_fixed = |inst: &Inst| {
            matches!(inst.kind(), Kind::Call | Kind::System)
                || inst.is_trap() && inst.guard.is_none()
        };
        let ends_in_branch = matches!(func.blocks[last].exit, Exit::Branch(_));
        for stretch in insts
            .chunk_by(|a, b| !is_fixed(a) && !is_fixed(b))
            .flat_map(|stretch| stretch.chunks(WINDOW))
        {
            let range = ordered.len()..ordered.len() + stretch.len();
            let (leaving, replaced) = (&leaving[range.clone()], &replaced[range.clone()]);
            if stretch.len() < MIN_LENGTH {
                stretch
                    .iter()
                    .zip(leaving)
                    .for_each(|(inst, leaving)| self.pressure.step(func, inst, leaving));
                ordered.extend(stretch);
                continue;
            }
            let final_branch =
                (ends_in_branch && range.end == insts.len()).then(|| stretch.len() - 1);
            let is_needed = |branch: usize, reg: Reg| {
                reg.parts().any(|part| leaving[branch].binary_search(&part).is_ok())
            };
            let allows = |node: usize, branch: usize, motion: Motion| {
                let inst = &stretch[node];
                self.speculates
                    && !inst.has_effects()
                    && match motion {
                        // An early way out of the function may need no frame.
                        Motion::Rise => {
                            !(first == func.entry() && inst.uses().contains(&Reg::SP))
                                && replaced[node].is_none_or(|old| !is_needed(branch, old))
                        }
                        Motion::Sink => {
                            Some(branch) != final_branch
                                && !inst.defs().iter().any(|&def| is_needed(branch, def))
                        }
                    }
            };
            let exits = Exits { allows: &allows, predicate: self.speculates };
            self.scheduler.dag.build(func, stretch, Some(&exits), |node| replaced[node]);
            let order = self.best_order(func, stretch, leaving, limits);
            ordered.extend(order.into_iter().map(|node| stretch[node]));
        }
        at_end.iter().for_each(|&reg| self.pressure.read(reg));

        let mut parts = ordered.split(|inst| inst.op == Op::Jump);
        let mut part = parts.next().unwrap_or_default();
        for &block in blocks {
            // Of blocks that a jump joins, the last takes all the instructions.
            let is_joined = func.blocks[block].exit == Exit::Jump && block != last;
            func.blocks[block].insts.clear();
            func.blocks[block].insts.extend_from_slice(if is_joined { &[] } else { part });
            part = if is_joined { part } else { parts.next().unwrap_or_default() };
        }
    }
}

/// The instructions packet by packet. Within a packet, those that need not follow a jump come before
/// it, so that their results keep clear of what its way out needs.
fn in_order(scheduler: &Scheduler, insts: &[Inst]) -> Vec<usize> {
    // How many of its packet's jumps each must follow.
    let mut jumps = vec![0; insts.len()];
    for node in 0..insts.len() {
        let beside = scheduler.dag.inputs(node).iter().map(|edge| edge.from as usize);
        let beside = beside.filter(|&from| scheduler.packet_of(from) == scheduler.packet_of(node));
        jumps[node] = beside
            .map(|from| jumps[from] + u8::from(insts[from].op == Op::Jump))
            .max()
            .unwrap_or(0);
    }
    let mut order: Vec<usize> = (0..insts.len()).collect();
    order.sort_by_key(|&node| (scheduler.packet_of(node), jumps[node], insts[node].op == Op::Jump));
    order
}
