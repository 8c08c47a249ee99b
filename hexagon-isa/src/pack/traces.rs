//! Turns blocks into packets, a trace at a time.
//!
//! A trace is a run of blocks, in layout order, that can be entered only at the top. Within it an
//! instruction may move up past a branch if it is harmless and its result is dead where the branch
//! goes, or into the branch's own packet under the opposite guard. It may move down past a branch
//! whose target does not need it.

use super::greedy;
use crate::analysis::{Cfg, PhysicalLiveness, Pred};
use crate::mir::{Block, Exit, Function, Guard, HardwareLoop, Inst, Link, Packet};
use crate::schedule::{Bundle, Exits, Policy, Scheduler, WINDOW};
use crate::target::settings::Switch;
use crate::target::{Kind, Op, Reg, RegSet, Target};
use alloc::vec::Vec;
use core::cmp::Ordering;

/// A trace as it is before it is scheduled.
#[derive(Default)]
pub(super) struct Draft {
    pub blocks: Vec<Block>,
    /// The instructions of the blocks, with their exits as jumps.
    pub insts: Vec<Inst>,
    live: Vec<Live>,
    ends_loop: Option<HardwareLoop>,
    pipelined: bool,
}

/// What is live round one instruction.
#[derive(Clone, Copy, Default)]
struct Live {
    after: RegSet,
    /// For a jump: if it is taken.
    taken: RegSet,
    /// Whether it is a jump whose guard is dead afterwards, on both paths.
    frees_guard: bool,
}

/// Only the list scheduler needs liveness, so there is none unless `optimizing`.
pub(super) fn drafts(func: &Function, optimizing: bool) -> Vec<Draft> {
    let cfg = Cfg::of(func);
    let liveness = optimizing.then(|| PhysicalLiveness::new(func, func.frame.reserved()));
    let finish = |trace: &mut Draft, block: Block, next: Option<Block>| match &liveness {
        Some(liveness) => {
            let live_out =
                next.map_or_else(|| liveness.live_out(func, block), |next| liveness.live_in(next));
            core::mem::take(trace).with_liveness(func, liveness, live_out)
        }
        None => core::mem::take(trace),
    };
    let mut traces = Vec::new();
    let mut trace = Draft::default();
    // A block that only returns is not needed if all that lead to it can do that themselves.
    let is_absorbed = |block: Block| {
        let returns = |pred: &Pred| {
            matches!(func.blocks[pred.block].exit, Exit::Jump | Exit::Branch(_))
                && own_return(func, pred.block, pred.edge).is_some()
        };
        block != func.entry()
            && !cfg.preds(block).is_empty()
            && cfg.preds(block).iter().all(returns)
    };
    let order: Vec<Block> =
        func.order.iter().copied().filter(|&block| !is_absorbed(block)).collect();
    for (position, &block) in order.iter().enumerate() {
        let data = &func.blocks[block];
        let next = order.get(position + 1).copied();
        trace.blocks.push(block);
        trace.pipelined = data.pipelined;
        trace.insts.reserve(data.insts.len() + 2);
        trace.insts.extend(&data.insts);
        let mut falls_to = match data.exit {
            Exit::None => None,
            Exit::Jump | Exit::Invoke => Some(data.edges[0].target),
            Exit::Branch(pred) => {
                // A jump can follow a conditional jump in its packet, but not a conditional return.
                let is_last = |edge: usize| {
                    let target = data.edges[edge].target;
                    (Some(target) == next, own_return(func, block, edge).is_some())
                };
                let taken = match is_last(0).cmp(&is_last(1)) {
                    // The second jump may get a packet of its own, so it should be the rarer.
                    Ordering::Equal => data.likely_edge.map_or(0, usize::from),
                    order => usize::from(order.is_gt()),
                };
                let jump =
                    own_return(func, block, taken).unwrap_or(jump_to(data.edges[taken].target));
                let guard = Some(Guard::when(pred, taken == 0));
                trace.insts.push(Inst { guard, ..jump.at(data.exit_loc) });
                Some(data.edges[1 - taken].target)
            }
            Exit::EndLoop(hardware) => {
                trace.ends_loop = Some(hardware);
                Some(data.edges[1].target)
            }
            Exit::Repeat(_) => unreachable!("counted loops have become hardware loops"),
            Exit::Switch(reg, _) => {
                trace.insts.push(Inst::new(Op::Jumpr, &[reg], &[]).at(data.exit_loc));
                None
            }
        };
        let mut runs_into = None;
        let is_sealed = matches!(data.exit, Exit::EndLoop(_) | Exit::Invoke);
        if let Some(target) = falls_to.take_if(|&mut target| Some(target) != next) {
            if is_sealed {
                traces.push(finish(&mut trace, block, runs_into));
            }
            trace
                .insts
                .push(sole_return(func, target).unwrap_or(jump_to(target)).at(data.exit_loc));
        } else if let (Some(next), false) = (falls_to, is_sealed) {
            if cfg.preds(next).len() == 1 {
                continue;
            }
            runs_into = Some(next);
        }
        traces.push(finish(&mut trace, block, runs_into));
    }
    traces
}

fn jump_to(target: Block) -> Inst {
    Inst::new(Op::Jump, &[], &[0]).linked(Link::Block(target))
}

/// The return that an edge can make by itself. A rare one does better to jump to it, since only a
/// jump can compare a new value or share its packet with another.
fn own_return(func: &Function, block: Block, edge: usize) -> Option<Inst> {
    let data = &func.blocks[block];
    let is_rare = data.likely_edge.is_some_and(|likely| usize::from(likely) != edge);
    sole_return(func, data.edges[edge].target).filter(|_| !is_rare)
}

fn sole_return(func: &Function, block: Block) -> Option<Inst> {
    match func.blocks[block].insts[..] {
        [only] if only.kind() == Kind::Jump && only.op != Op::Jump => Some(only),
        _ => None,
    }
}

struct Late<'a> {
    live: &'a [Live],
    plan: &'a [u32],
    is_straight: bool,
    compounds: bool,
    splits_muxes: bool,
    new_value_jumps: bool,
}

impl Policy for Late<'_> {
    fn planned(&self, node: usize) -> Option<u32> {
        self.plan.get(node).copied()
    }

    fn allows_compound(&self) -> bool {
        self.compounds
    }

    fn splits_muxes(&self) -> bool {
        self.splits_muxes
    }

    fn is_last_read(&self, node: usize, reg: Reg) -> bool {
        // A jump that it may have passed could need the register too.
        !self.live[node].after.touches(reg) && self.is_straight
    }

    fn allows_new_value_jump(&self, node: usize) -> bool {
        self.new_value_jumps && self.live[node].frees_guard
    }
}

impl Draft {
    fn with_liveness(
        mut self,
        func: &Function,
        liveness: &PhysicalLiveness,
        mut live: RegSet,
    ) -> Draft {
        self.live.resize(self.insts.len(), Live::default());
        for (index, inst) in self.insts.iter().enumerate().rev() {
            self.live[index].after = live;
            if inst.kind() != Kind::Jump {
                live = liveness.before(func, inst, live);
                continue;
            }
            let taken = match inst.link {
                Link::Block(target) => liveness.live_in(target),
                _ => func.reads(&Inst { guard: None, ..*inst }),
            };
            self.live[index].taken = taken;
            self.live[index].frees_guard =
                inst.guard.is_some_and(|guard| !(live | taken).touches(guard.pred));
            live |= taken | func.reads(inst);
        }
        self
    }

    pub(super) fn schedule(
        &self,
        func: &Function,
        target: &Target,
        scheduler: &mut Scheduler,
    ) -> Vec<Packet> {
        let mut bundles = match target.optimizing() {
            true => self.by_list_scheduler(func, target, scheduler),
            false => greedy::pack(&self.insts, target.is_on(Switch::Packetizer)),
        };
        let is_unfit = |last: &Bundle| {
            last.has_branch()
                || last
                    .items
                    .iter()
                    .any(|item| item.inst.kind() == Kind::Loop || item.inst.kind() == Kind::System)
        };
        if self.ends_loop.is_some() && bundles.last().is_none_or(is_unfit) {
            bundles.push(Bundle::default());
        }
        let packet = |bundle: &Bundle| Packet {
            items: bundle.in_word_order(),
            ends_loop: None,
            duplex: None,
            offset: 0,
            size: 0,
        };
        let mut packets: Vec<Packet> = bundles.iter().map(packet).collect();
        if let Some(last) = packets.last_mut() {
            last.ends_loop = self.ends_loop;
        }
        packets
    }

    fn by_list_scheduler(
        &self,
        func: &Function,
        target: &Target,
        scheduler: &mut Scheduler,
    ) -> Vec<Bundle> {
        let mut bundles: Vec<Bundle> = Vec::with_capacity(self.insts.len() / 2 + 1);
        let mut start = 0;
        while start < self.insts.len() {
            if self.insts[start].op == Op::SequencePoint {
                start += 1;
                continue;
            }
            let end = self.window_end(start, target);
            let first = bundles.len();
            self.schedule_window(func, target, scheduler, start..end, &mut bundles);
            for item in bundles[first..].iter_mut().flat_map(|bundle| &mut bundle.items) {
                item.origin += start as u32;
            }
            start = end;
        }
        bundles
    }

    fn window_end(&self, start: usize, target: &Target) -> usize {
        if !target.is_on(Switch::Packetizer) {
            return start + 1;
        }
        let end = start + WINDOW;
        let mut window = self.insts[start..].iter().take(WINDOW + 1);
        if let Some(length) = window.position(|inst| inst.op == Op::SequencePoint) {
            return start + length;
        }
        if end >= self.insts.len() {
            return self.insts.len();
        }
        // A cut just after a branch or call loses least.
        let transfer =
            (start + WINDOW / 2..end).rev().find(|&index| self.insts[index].kind().is_branch());
        transfer.map_or(end, |index| index + 1)
    }

    fn schedule_window(
        &self,
        func: &Function,
        target: &Target,
        scheduler: &mut Scheduler,
        range: core::ops::Range<usize>,
        out: &mut Vec<Bundle>,
    ) {
        let insts = &self.insts[range.clone()];
        let speculate = target.is_on(Switch::Speculation);
        let live = &self.live[range];
        let allows = |node: usize, jump: usize, _| match insts[node].kind() {
            // Its other results come only if it is made.
            Kind::Call => !live[jump].taken.touches(Reg::LR),
            _ => speculate && !func.writes(&insts[node]).meets(live[jump].taken),
        };
        let exits =
            Exits { allows: &allows, predicate: speculate && target.is_on(Switch::IfConversion) };
        scheduler.dag.build(func, insts, Some(&exits), |_| None);
        let mut policy = Late {
            live,
            is_straight: !insts.iter().any(|inst| inst.kind().is_branch()),

            plan: &[],
            compounds: target.is_on(Switch::Compounds),
            splits_muxes: target.may_grow() && target.is_on(Switch::ExpandCondsets),
            new_value_jumps: target.is_on(Switch::NewValueJump),
        };
        let first = out.len();
        scheduler.run(insts, &mut policy, |bundle| out.push(bundle));
        if !self.pipelined {
            return;
        }
        // The pipeliner's own packets also respect latencies round the back edge, so they win a tie.
        let plan = insts.iter().scan((0, None), |(packet, last), inst| {
            if inst.planned_packet.is_some() && inst.planned_packet != *last {
                (*packet, *last) = (*packet + u32::from(last.is_some()), inst.planned_packet);
            }
            Some(*packet)
        });
        let plan: Vec<u32> = plan.collect();
        let mut planned = Vec::new();
        scheduler.run(insts, &mut Late { plan: &plan, ..policy }, |bundle| planned.push(bundle));
        if planned.len() <= out.len() - first {
            out.truncate(first);
            out.append(&mut planned);
        }
    }
}
