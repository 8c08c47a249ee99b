//! The list scheduler, which fills one packet after another from a dependence graph.
//!
//! Instructions that the next branch or call needs come first, the longest chains before the rest;
//! those from beyond it only take slots that would be empty. An instruction that would stall waits,
//! unless waiting would cost a packet and save no cycle. Each step looks at every ready instruction,
//! so the stretches are kept to `WINDOW` instructions.

use super::dag::Dependence;
use super::{Bundle, Dag, Way, fusion};
use crate::mir::{Guard, Inst, Operand, Placed};
use crate::target::{Class, Kind, Op, Reg};
use alloc::vec::Vec;
use core::cmp::Reverse;

pub(crate) const WINDOW: usize = 128;
const UNPLACED: u32 = u32::MAX;

/// What differs between scheduling before allocation and after it.
pub(crate) trait Policy {
    /// Whether `node` should wait, if anything else can go.
    fn holds_back(&self, _node: usize) -> bool {
        false
    }

    fn placed(&mut self, _node: usize) {}

    /// The packet, counted from 0, that `node` has been planned for, if the code has a plan.
    fn planned(&self, _node: usize) -> Option<u32> {
        None
    }

    /// Whether a compare may be fused with its jump, in a compound.
    fn allows_compound(&self) -> bool {
        false
    }

    /// Whether a mux may become conditional transfers, to share the packet of its compare.
    fn splits_muxes(&self) -> bool {
        false
    }

    /// Whether `reg` is dead once `node` has read it.
    fn is_last_read(&self, _node: usize, _reg: Reg) -> bool {
        false
    }

    /// Whether the jump `node` may become a new-value jump, which leaves its guard unwritten.
    fn allows_new_value_jump(&self, _node: usize) -> bool {
        false
    }
}

#[derive(Clone, Copy, Default)]
struct Node {
    /// The first branch or call that must come after it.
    deadline: u32,
    /// The longest way on to the deadline, in stall-free packets and in packets.
    height: u16,
    tight_height: u16,
    /// The longest way on to the end.
    full_height: u16,
    /// How many of its dependences are on instructions not yet placed.
    waiting: u32,
    /// The first cycle at which it would not stall.
    rested: u32,
    packet: u32,
    /// `outputs[first_output..]` starts with the instructions that depend on it.
    first_output: u32,
    output_count: u32,
    /// The last packet that it did not fit in, plus one.
    refused: u32,
    words: u8,
}

#[derive(Default)]
pub(crate) struct Scheduler {
    pub dag: Dag,
    nodes: Vec<Node>,
    /// Each an instruction, and its latency from the one that it depends on.
    outputs: Vec<(u32, u8)>,
    /// Sorted, best last.
    ready: Vec<u32>,
    bundle: Bundle,
    packet: u32,
    pub cycle: u32,
    /// For each deadline, the words still to be placed.
    words_left: Vec<u16>,
}

impl Scheduler {
    /// Schedules `insts`, whose graph is in `self.dag`, and hands each packet to `finish`.
    pub fn run(
        &mut self,
        insts: &[Inst],
        policy: &mut impl Policy,
        mut finish: impl FnMut(Bundle),
    ) {
        self.prepare(insts, policy);
        while !self.ready.is_empty() {
            self.cycle += u32::from(self.should_stall());
            for strictness in [Strictness::Careful, Strictness::Stalling, Strictness::Anything] {
                if self.bundle.items.is_empty() {
                    while self.place_best(insts, policy, strictness) {}
                }
            }
            assert!(!self.bundle.items.is_empty(), "any one instruction fits an empty packet");
            finish(core::mem::take(&mut self.bundle));
            self.packet += 1;
            self.cycle += 1;
        }
    }

    /// After a run: the packet that an instruction went to, counted from 0.
    pub fn packet_of(&self, node: usize) -> u32 {
        self.nodes[node].packet
    }

    /// After a run: less for an instruction that must start sooner.
    pub fn urgency(&self, node: usize) -> (u32, Reverse<u16>) {
        (self.nodes[node].deadline, Reverse(self.nodes[node].tight_height))
    }

    fn prepare(&mut self, insts: &[Inst], policy: &impl Policy) {
        let count = insts.len();
        (self.packet, self.cycle) = (0, 0);
        self.nodes.clear();
        self.nodes
            .resize(count, Node { deadline: count as u32, packet: UNPLACED, ..Node::default() });
        for edge in self.dag.edges() {
            self.nodes[edge.to as usize].waiting += 1;
            self.nodes[edge.from as usize].first_output += 1;
        }
        let mut total = 0;
        for (index, node) in self.nodes.iter_mut().enumerate() {
            total += core::mem::replace(&mut node.first_output, total);
            if let Some(packet) = policy.planned(index) {
                node.deadline = packet;
            } else if insts[index].kind().is_branch() {
                node.deadline = index as u32;
            }
        }
        self.outputs.clear();
        self.outputs.resize(total as usize, (0, 0));
        for edge in self.dag.edges().iter().rev() {
            let to = self.nodes[edge.to as usize];
            let from = &mut self.nodes[edge.from as usize];
            self.outputs[(from.first_output + from.output_count) as usize] =
                (edge.to, edge.latency);
            from.output_count += 1;
            if to.deadline < from.deadline {
                (from.deadline, from.height, from.tight_height) = (to.deadline, 0, 0);
            }
            if to.deadline == from.deadline {
                from.height = from.height.max(to.height + u16::from(edge.latency));
                from.tight_height =
                    from.tight_height.max(to.tight_height + u16::from(edge.way.distance()));
            }
            from.full_height = from.full_height.max(to.full_height + u16::from(edge.latency));
        }
        self.words_left.clear();
        self.words_left.resize(count + 1, 0);
        for (index, inst) in insts.iter().enumerate() {
            let node = &mut self.nodes[index];
            node.words = inst.words() as u8;
            self.words_left[node.deadline as usize] += u16::from(node.words);
            if self.nodes[index].waiting == 0 {
                self.make_ready(insts, index as u32);
            }
        }
    }

    fn make_ready(&mut self, insts: &[Inst], node: u32) {
        let rank = |&index: &u32| {
            let node = &self.nodes[index as usize];
            // Between equals, the one with fewer slots to choose from goes first.
            let choice = insts[index as usize].row().slots.len();
            (Reverse(node.deadline), node.height, Reverse(choice), node.full_height, Reverse(index))
        };
        let place = self.ready.partition_point(|other| rank(other) < rank(&node));
        self.ready.insert(place, node);
    }

    /// Whether to wait a cycle for an instruction, and not fill that cycle with an extra packet.
    fn should_stall(&self) -> bool {
        let ready = self.ready.iter().rev().map(|&index| &self.nodes[index as usize]);
        let deadline = ready.clone().next().map_or(0, |node| node.deadline);
        let urgent = ready.take_while(|node| node.deadline == deadline);
        let longest = urgent.clone().map(|node| node.tight_height).max().unwrap_or(0);
        let has_spare_work = self.words_left[deadline as usize] > 3 * (longest + 1);
        let mut stalling = urgent.clone().filter(|node| node.rested > self.cycle);
        stalling.clone().count() == urgent.count()
            || !has_spare_work && stalling.any(|node| node.tight_height == longest)
    }

    fn place_best(
        &mut self,
        insts: &[Inst],
        policy: &mut impl Policy,
        strictness: Strictness,
    ) -> bool {
        for position in (0..self.ready.len()).rev() {
            let index = self.ready[position] as usize;
            let node = self.nodes[index];
            if policy.planned(index).is_some_and(|packet| packet > self.packet)
                && strictness < Strictness::Anything
            {
                continue;
            }
            let jump = self.sole_jump(insts, index);
            if let Some(jump) = jump.filter(|&jump| self.is_last_input(jump, index)) {
                if policy.allows_new_value_jump(jump) && self.try_new_value_jump(insts, index, jump)
                {
                    self.retire(insts, policy, index);
                    self.retire(insts, policy, jump);
                    return true;
                }
            } else if jump.is_some_and(|jump| self.waits_for_compound(insts, policy, index, jump))
                && strictness < Strictness::Anything
            {
                continue;
            }
            let stalls = node.rested > self.cycle && policy.planned(index).is_none();
            let is_held = strictness == Strictness::Careful && stalls
                || policy.holds_back(index)
                    && (strictness < Strictness::Anything || !self.bundle.items.is_empty());
            if node.refused > self.packet || is_held {
                continue;
            }
            if self
                .form(insts, index)
                .is_some_and(|item| self.try_add_after_load(insts, item, policy))
            {
                self.cycle = self.cycle.max(node.rested);
                self.retire(insts, policy, index);
                return true;
            }
            self.nodes[index].refused = self.packet + 1;
        }
        false
    }

    /// Adds `item`, which may read a vector that this packet loads.
    fn try_add_after_load(&mut self, insts: &[Inst], item: Placed, policy: &impl Policy) -> bool {
        let mut inputs =
            self.dag.inputs(item.origin as usize).iter().filter(|_| item.inst.row().is_hvx());
        let is_fresh = |edge: &&Dependence| {
            edge.way == Way::Current && self.nodes[edge.from as usize].packet == self.packet
        };
        let Some(load) = inputs.find(is_fresh).map(|edge| edge.from) else {
            return self.try_add(item, policy);
        };
        let (node, loaded) = (&self.nodes[load as usize], insts[load as usize].def());
        let mut users =
            self.outputs[node.first_output as usize..][..node.output_count as usize].iter();
        let is_only_reader = users.all(|&(user, _)| {
            let inst = &insts[user as usize];
            user == item.origin
                || !inst.uses().iter().chain([&inst.otherwise]).any(|reg| reg.overlaps(loaded))
        });
        let mut trial = self.bundle.clone();
        let is_last = is_only_reader && policy.is_last_read(item.origin as usize, loaded);
        let fits = trial.pass_on(load, is_last).is_some() && trial.try_add(item);
        if fits {
            self.bundle = trial;
        }
        fits
    }

    fn try_add(&mut self, item: Placed, policy: &impl Policy) -> bool {
        if let Some((pred, arms)) = item.inst.mux().filter(|_| item.dot_new) {
            return policy.splits_muxes() && self.try_add_split(item, pred, arms);
        }
        for index in (0..self.bundle.items.len()).filter(|_| policy.allows_compound()) {
            let partner = self.bundle.items[index];
            let feeds_store = |other: &Placed| other.inst.row().new_value_operand().is_some();
            let in_step = if item.inst.guard.is_some() {
                item.dot_new
            } else {
                !self.bundle.has_branch() && !self.bundle.items.iter().any(feeds_store)
            };
            if let Some(inst) = fusion::compound(&partner.inst, &item.inst).filter(|_| in_step) {
                let mut trial = self.bundle.clone();
                trial.remove(index);
                if trial.try_add(Placed { inst, ..item }) {
                    self.bundle = trial;
                    return true;
                }
            }
        }
        self.bundle.try_add(item)
    }

    fn try_add_split(&mut self, mux: Placed, pred: Reg, arms: [Operand; 2]) -> bool {
        let (mut trial, result) = (self.bundle.clone(), mux.inst.def());
        let mut needed =
            arms.into_iter().zip([true, false]).filter(|arm| arm.0 != Operand::Reg(result));
        let fits = needed.all(|(arm, sense)| {
            let transfer = arm.transfer(result).at(mux.inst.loc).guarded(Guard::when(pred, sense));
            transfer.is_some_and(|inst| trial.try_add(Placed { inst: keeping(inst), ..mux }))
        });
        if fits {
            self.bundle = trial;
        }
        fits
    }

    fn retire(&mut self, insts: &[Inst], policy: &mut impl Policy, index: usize) {
        self.ready.retain(|&other| other as usize != index);
        policy.placed(index);
        self.nodes[index].packet = self.packet;
        let node = self.nodes[index];
        self.words_left[node.deadline as usize] -= u16::from(node.words);
        for output in node.first_output..node.first_output + node.output_count {
            let (next, latency) = self.outputs[output as usize];
            let user = &mut self.nodes[next as usize];
            user.rested = user.rested.max(self.cycle + u32::from(latency));
            user.waiting -= 1;
            if user.waiting == 0 {
                self.make_ready(insts, next);
            }
        }
    }

    /// The form in which an instruction can join the current packet, if its dependences let it.
    fn form(&self, insts: &[Inst], index: usize) -> Option<Placed> {
        let mut item = Placed::new(insts[index], index);
        let mut forwarded = None;
        for edge in self
            .dag
            .inputs(index)
            .iter()
            .filter(|edge| self.nodes[edge.from as usize].packet == self.packet)
        {
            let partner = || self.bundle.items.iter().find(|other| other.origin == edge.from);
            match edge.way {
                Way::Freely | Way::Current => {}
                Way::DotNew | Way::Split => item.dot_new = true,
                Way::NewValue => {
                    forwarded = Some(partner().filter(|other| !other.inst.kind().is_branch())?)
                }
                Way::Guarded => {
                    let branch =
                        partner().filter(|other| other.inst.row().new_value_operand().is_none())?;
                    item.inst = keeping(item.inst.guarded(branch.inst.guard?.inverse())?);
                    item.dot_new = branch.dot_new;
                }
                Way::OldSp => item.inst = from_old_sp(&insts[edge.from as usize], &item.inst)?,
                Way::NeverData | Way::Never => return None,
            }
        }
        if let Some(producer) = forwarded {
            let condition = |placed: &Placed| (placed.inst.guard, placed.dot_new);
            item.inst.op = item.inst.row().new_value.filter(|_| {
                producer.inst.guard.is_none() || condition(producer) == condition(&item)
            })?;
        }
        Some(item)
    }

    /// The jump that is the only user of the compare `index`.
    fn sole_jump(&self, insts: &[Inst], index: usize) -> Option<usize> {
        insts[index].row().opposite?;
        let node = &self.nodes[index];
        let outputs = &self.outputs[node.first_output as usize..][..node.output_count as usize];
        let reads = |&(user, _): &(u32, u8)| {
            self.dag.inputs(user as usize).iter().any(|edge| {
                edge.from as usize == index && !matches!(edge.way, Way::Freely | Way::Never)
            })
        };
        let mut users =
            outputs.iter().filter(|output| reads(output)).map(|output| output.0 as usize);
        let jump = users.next()?;
        (insts[jump].op == Op::Jump && users.all(|user| user == jump)).then_some(jump)
    }

    /// Whether `jump` could join this packet once `compare` has.
    fn is_last_input(&self, jump: usize, compare: usize) -> bool {
        self.dag.inputs(jump).iter().filter(|edge| edge.from as usize != compare).all(|edge| {
            let packet = self.nodes[edge.from as usize].packet;
            packet < self.packet || packet == self.packet && edge.way == Way::Freely
        })
    }

    /// A compare that can ride in its jump's word waits for the jump, unless others wait for it.
    fn waits_for_compound(
        &self,
        insts: &[Inst],
        policy: &impl Policy,
        compare: usize,
        jump: usize,
    ) -> bool {
        let node = &self.nodes[compare];
        let outputs = &self.outputs[node.first_output as usize..][..node.output_count as usize];
        policy.allows_compound()
            && outputs.iter().all(|output| output.0 as usize >= jump)
            && fusion::compound(&insts[compare], &insts[jump]).is_some()
    }

    fn try_new_value_jump(&mut self, insts: &[Inst], compare: usize, jump: usize) -> bool {
        let here = |edge: &&Dependence| self.nodes[edge.from as usize].packet == self.packet;
        let mut blocking =
            self.dag.inputs(compare).iter().filter(here).filter(|edge| edge.way != Way::Freely);
        let (Some(edge), None) = (blocking.next(), blocking.next()) else { return false };
        let producer =
            self.bundle.items.iter().find(|item| item.origin == edge.from).map(|item| item.inst);
        let Some(producer) =
            producer.filter(|inst| edge.way == Way::NeverData && makes_new_value(inst))
        else {
            return false;
        };
        if !insts[compare].uses().contains(&producer.def()) {
            return false;
        }
        let Some((item, other)) =
            fusion::new_value_jump(&insts[compare], Placed::new(insts[jump], jump), producer.def())
        else {
            return false;
        };
        let is_written = |reg| self.bundle.items.iter().any(|item| item.inst.changes(reg));
        let fits = !other.is_some_and(is_written) && self.bundle.try_add(item);
        if fits {
            self.bundle.frozen = other;
        }
        fits
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strictness {
    Careful,
    Stalling,
    Anything,
}

/// `inst`, which has just been given a guard, saying that its result stays as it is if that is false.
fn keeping(inst: Inst) -> Inst {
    Inst { otherwise: inst.defs().first().copied().unwrap_or(Reg::NONE), ..inst }
}

fn makes_new_value(inst: &Inst) -> bool {
    matches!(inst.kind(), Kind::Alu | Kind::Slow | Kind::Multiply | Kind::Load)
        && inst.guard.is_none()
        && inst.defs().first().is_some_and(|def| def.class() == Class::Word)
}

/// `store`, as it must be to share a packet with `maker`, which makes the frame.
fn from_old_sp(maker: &Inst, store: &Inst) -> Option<Inst> {
    let (base, offset) = store.base_and_offset()?;
    let moved = match (maker.op, base) {
        (Op::Allocframe, Reg::FP) => -8,
        (Op::Allocframe, _) => -8 - maker.imms[0],
        _ => maker.imms[0],
    };
    store.rebased(Reg::SP, offset + moved)
}
