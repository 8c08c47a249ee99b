//! Orders each block as its packets will be, before allocation, so that instructions which should
//! run side by side get different registers.
//!
//! Nothing moves across a call. An instruction that would overwrite a register, as the allocator
//! would like to arrange it, stays behind that register's readers, which saves a copy. Near the
//! limit on registers, instructions that free none wait.

use crate::analysis::{Cfg, Liveness, Loops, Uses};
use crate::mir::{Block, Function, Inst};
use crate::schedule::{Exits, Policy, Scheduler, WINDOW};
use crate::target::{Bank, Kind, PerBank, Reg, budget};
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::FxHashMap;

/// A shorter stretch has too little to reorder.
const MIN_LENGTH: usize = 5;
/// Outside loops, the packetizer does as well by itself with a block shorter than this.
const MIN_STRAIGHT: usize = 12;

pub(crate) fn run(func: &mut Function) {
    let (cfg, loops) = Loops::find(func);
    let mut state = Early::new(func, &cfg);
    for position in 0..func.order.len() {
        let block = func.order[position];
        let data = &func.blocks[block];
        if !data.pipelined
            && !data.cold
            && (data.insts.len() >= MIN_STRAIGHT || loops.depth(block) > 0)
        {
            let limit =
                if loops.depth(block) > 0 { budget::at_once } else { budget::without_saving };
            state.block(func, block, PerBank::from_fn(|bank| limit(bank) as i32));
        }
    }
}

/// Says what straight-line code would cost, were there registers enough.
#[derive(Default)]
pub(crate) struct Estimator(Scheduler);

impl Policy for () {}

impl Estimator {
    pub fn packets_and_cycles(&mut self, func: &Function, insts: &[Inst]) -> (usize, usize) {
        self.0.dag.build(func, insts, &Exits::NONE, |_| None);
        let mut packets = 0;
        self.0.run(func, insts, &mut (), |_| packets += 1);
        (packets, self.0.cycle as usize)
    }
}

struct Early {
    liveness: Liveness,
    uses: Uses,
    scheduler: Scheduler,
    /// For each unit, its uses in the block that are still to be placed; one more if it is live out.
    pending: Vec<u32>,
}

struct Pressure<'a> {
    func: &'a Function,
    insts: &'a [Inst],
    pending: &'a mut [u32],
    live: &'a mut PerBank<i32>,
    limits: PerBank<i32>,
    placed: Vec<bool>,
    /// The first instruction, in the original order, that is not yet placed.
    first_left: usize,
}

impl Pressure<'_> {
    fn growth(&self, inst: &Inst) -> PerBank<i32> {
        let mut growth = PerBank::<i32>::default();
        let mut count = |reg: Reg, change: i32, when: fn(u32) -> bool| {
            let parts =
                reg.parts().filter(|part| part.is_virtual() && when(self.pending[part.unit()]));
            growth[reg.bank()] += change * parts.count() as i32;
        };
        self.func.each_def(inst, |reg| count(reg, 1, |pending| pending > 0));
        self.func.each_use(inst, |reg| count(reg, -1, |pending| pending == 1));
        growth
    }
}

fn step(func: &Function, inst: &Inst, pending: &mut [u32], live: &mut PerBank<i32>) {
    func.each_use(inst, |reg| {
        for part in reg.parts().filter(|part| part.is_virtual()) {
            pending[part.unit()] -= 1;
            live[part.bank()] -= i32::from(pending[part.unit()] == 0);
        }
    });
    func.each_def(inst, |reg| {
        live[reg.bank()] +=
            reg.parts().filter(|part| part.is_virtual() && pending[part.unit()] > 0).count() as i32;
    });
}

impl Policy for Pressure<'_> {
    /// The original order is known to need no more registers than it does, so the first
    /// instruction left always goes, and the last register of each file is kept for it.
    fn holds_back(&self, node: usize) -> bool {
        let is_near = Bank::ALL.into_iter().any(|bank| self.live[bank] + 2 >= self.limits[bank]);
        is_near && node != self.first_left && {
            let growth = self.growth(&self.insts[node]);
            Bank::ALL
                .into_iter()
                .any(|bank| growth[bank] > 0 && self.live[bank] + growth[bank] >= self.limits[bank])
        }
    }

    fn placed(&mut self, node: usize) {
        step(self.func, &self.insts[node], self.pending, self.live);
        self.placed[node] = true;
        self.first_left +=
            self.placed[self.first_left..].iter().take_while(|&&placed| placed).count();
    }
}

impl Early {
    fn new(func: &Function, cfg: &Cfg) -> Early {
        Early {
            liveness: Liveness::new(func, cfg),
            uses: Uses::new(func),
            scheduler: Scheduler::default(),
            pending: vec![0; func.units()],
        }
    }

    fn block(&mut self, func: &mut Function, block: Block, limits: PerBank<i32>) {
        let mut insts = core::mem::take(&mut func.blocks[block].insts);
        let replaces = overwritten(func, block, &insts);
        delay_overwrites(func, &mut insts, &replaces);

        let mut live = PerBank::<i32>::default();
        let mut count = |pending: &mut [u32], reg: Reg| {
            for part in reg.parts().filter(|part| part.is_virtual()) {
                live[part.bank()] += i32::from(pending[part.unit()] == 0);
                pending[part.unit()] += 1;
            }
        };
        self.liveness.out(block).iter().for_each(|&reg| count(&mut self.pending, reg));
        insts.iter().for_each(|inst| func.each_use(inst, |reg| count(&mut self.pending, reg)));
        for inst in &insts {
            func.each_def(inst, |reg| {
                live[reg.bank()] -=
                    reg.parts().filter(|&p| p.is_virtual() && self.uses.count(p) > 0).count() as i32
            });
        }

        let mut ordered = Vec::with_capacity(insts.len());
        let is_fixed = |inst: &Inst| {
            matches!(inst.kind(), Kind::Call | Kind::System)
                || inst.is_trap() && inst.guard.is_none()
        };
        let stretches = insts.chunk_by(|a, b| !is_fixed(a) && !is_fixed(b));
        for stretch in stretches.flat_map(|stretch| stretch.chunks(WINDOW)) {
            if stretch.len() < MIN_LENGTH {
                stretch.iter().for_each(|inst| step(func, inst, &mut self.pending, &mut live));
                ordered.extend(stretch);
                continue;
            }
            let overwrites =
                |inst: &Inst| inst.defs().iter().find_map(|def| replaces.get(def)).copied();
            self.scheduler.dag.build(func, stretch, &Exits::NONE, overwrites);
            let mut policy = Pressure {
                func,
                insts: stretch,
                pending: &mut self.pending,
                live: &mut live,
                limits,
                placed: vec![false; stretch.len()],
                first_left: 0,
            };
            self.scheduler.run(func, stretch, &mut policy, |mut bundle| {
                bundle.items.sort_unstable_by_key(|item| item.origin);
                ordered.extend(bundle.items.iter().map(|item| stretch[item.origin as usize]));
            });
        }
        self.liveness.out(block).iter().for_each(|reg| self.pending[reg.unit()] = 0);
        func.blocks[block].insts = ordered;
    }
}

/// For each result that should take over another value's register, that value: a tied input, or
/// the parameter that the result is passed to.
fn overwritten(func: &Function, block: Block, insts: &[Inst]) -> FxHashMap<Reg, Reg> {
    let mut replaces = FxHashMap::default();
    for edge in &func.blocks[block].edges {
        replaces
            .extend(edge.args.iter().copied().zip(func.blocks[edge.target].params.iter().copied()));
    }
    for (result, input) in insts.iter().rev().flat_map(Inst::ties) {
        if let Some(param) = replaces.insert(result, input).filter(|&param| param != input) {
            replaces.entry(input).or_insert(param);
        }
    }
    replaces
}

/// Moves an instruction that overwrites a value below the last reader of that value, if nothing
/// on the way reads its result.
fn delay_overwrites(func: &Function, insts: &mut [Inst], replaces: &FxHashMap<Reg, Reg>) {
    /// How far to look for readers.
    const REACH: usize = 64;
    for index in (0..insts.len()).rev() {
        let inst = insts[index];
        let Some(&old) = inst
            .defs()
            .first()
            .and_then(|def| replaces.get(def))
            .filter(|_| inst.is_movable() && inst.defs().len() == 1)
        else {
            continue;
        };
        let reads = |other: &Inst, reg: Reg| {
            let mut found = false;
            func.each_use(other, |used| found |= used.overlaps(reg));
            found
        };
        let later = insts[index + 1..]
            .iter()
            .take(REACH)
            .take_while(|other| !reads(other, inst.def()) && func.call_of(other).is_none());
        if let Some(last) = later
            .enumerate()
            .filter(|(_, other)| reads(other, old))
            .map(|(distance, _)| distance)
            .last()
        {
            insts[index..=index + 1 + last].rotate_left(1);
        }
    }
}
