//! The dependences in a stretch of straight-line code, which may have branches out of it.

use crate::analysis::dependence::{
    Addresses, Footprint, memory_distance, relies_on, touches_memory,
};
use crate::mir::{Area, Function, Inst};
use crate::target::{Class, Kind, Op, Reg};
use alloc::vec::Vec;

/// What an instruction must do to share a packet with one that it depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    /// Nothing.
    Freely,
    /// Read its guard as `.new`.
    DotNew,
    /// Become two conditional transfers, since a mux cannot read a predicate as `.new`.
    Split,
    /// Become a new-value store.
    NewValue,
    /// Have the other, a vector load, take its `.cur` or `.tmp` form.
    Current,
    /// Run only if the other, a branch or a trap, does not.
    Guarded,
    /// Address the new frame from the old SP.
    OldSp,
    /// It cannot, since it reads the other's result.
    NeverData,
    /// It cannot.
    Never,
}

impl Way {
    pub fn distance(self) -> u8 {
        matches!(self, Way::NeverData | Way::Never).into()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Dependence {
    pub from: u32,
    pub to: u32,
    pub way: Way,
    /// The distance at which there is no stall.
    pub latency: u8,
}

/// How operand `operand` of `consumer` depends on `producer`, which writes `reg`. `None` stands for
/// the guard, for `otherwise`, or for a register that the syntax does not show.
pub(crate) fn data_dependence(
    producer: &Inst,
    consumer: &Inst,
    reg: Reg,
    operand: Option<usize>,
) -> (Way, u8) {
    let (row, reader) = (producer.row(), consumer.row());
    let result = producer.defs().iter().position(|def| def.overlaps(reg)).unwrap_or(0);
    if producer.kind() == Kind::Call {
        return (Way::Never, 1);
    }
    let takes_new = reader.kind != Kind::Call && !reader.is_hvx();
    if operand.is_none() && reg.class() == Class::Pred && !row.late && takes_new {
        return (Way::DotNew, 0);
    }
    if reg.class() == Class::Pred && !row.late && consumer.mux().is_some() {
        return (Way::Split, 0);
    }
    let is_plain_operand =
        operand.is_some_and(|n| reader.regs[n].tied.is_none()) && reader.kind.is_pure();
    if row.rounds_address()
        && is_plain_operand
        && producer.defs().first() == Some(&reg)
        && reg.class() == Class::Vector
    {
        return (Way::Current, 0);
    }
    let makes_it = match reader.is_hvx() {
        true => row.kind.is_pure() && producer.guard.is_none(),
        false => producer.defs().first() == Some(&reg),
    };
    let forwards = operand.is_some()
        && operand == reader.stored_operand()
        && reader.new_value.is_some()
        && row.kind != Kind::Store
        && makes_it
        && producer.guard.is_none_or(|guard| consumer.guard == Some(guard));
    if forwards {
        (Way::NewValue, 0)
    } else {
        (Way::NeverData, row.latency(result, reader, operand))
    }
}

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Unit {
    /// The unit is untouched unless this is the graph's own `generation`.
    generation: u32,
    writer: u32,
    /// The head of a list in `readers`: those since the last write.
    last_reader: u32,
    /// The writer may share a packet with the one before it, whose guard is the opposite.
    is_second_half: bool,
}

impl Unit {
    fn untouched(generation: u32) -> Unit {
        Unit { generation, writer: NONE, last_reader: NONE, is_second_half: false }
    }
}

/// Its vectors are kept from one stretch to the next.
#[derive(Default)]
pub(crate) struct Dag {
    /// Sorted by `to`.
    edges: Vec<Dependence>,
    starts: Vec<u32>,
    units: Vec<Unit>,
    generation: u32,
    /// An instruction, and the next entry of its list.
    readers: Vec<(u32, u32)>,
    accesses: Vec<(u32, Footprint)>,
    addresses: Addresses,
    /// The calls and branches so far.
    transfers: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Motion {
    Rise,
    Sink,
}

/// What may cross a stretch's jumps.
pub(crate) struct Exits<'a> {
    /// Whether an instruction's results let it move past a jump. Both are given by index.
    pub allows: &'a dyn Fn(usize, usize, Motion) -> bool,
    /// Whether an instruction may take a jump's guard, to share its packet.
    pub predicate: bool,
}

impl Dag {
    pub fn inputs(&self, node: usize) -> &[Dependence] {
        &self.edges[self.starts[node] as usize..self.starts[node + 1] as usize]
    }

    pub fn edges(&self) -> &[Dependence] {
        &self.edges
    }

    /// `exits` is needed if there are jumps or calls. `replaced` gives for an instruction, by its index,
    /// a register whose readers it must not come before.
    pub fn build(
        &mut self,
        func: &Function,
        insts: &[Inst],
        exits: Option<&Exits>,
        replaced: impl Fn(usize) -> Option<Reg>,
    ) {
        self.generation += 1;
        if self.units.len() < func.units() {
            self.units.resize(func.units(), Unit::untouched(0));
        }
        self.edges.clear();
        self.starts.clear();
        self.readers.clear();
        self.accesses.clear();
        self.transfers.clear();
        self.addresses.clear();
        let follows_addresses = insts.iter().any(|inst| inst.kind().is_store());
        for (node, inst) in insts.iter().enumerate() {
            self.starts.push(self.edges.len() as u32);
            self.add_reads(func, insts, node);
            for unit in replaced(node).into_iter().flat_map(Reg::units) {
                self.after_readers(unit, node);
            }
            self.add_writes(func, insts, node);
            if touches_memory(inst) {
                self.add_memory(insts, node);
            }
            if follows_addresses {
                self.addresses.step(func, inst);
            }
            if let Some(exits) = exits {
                self.add_control(insts, node, exits);
            }
        }
        self.starts.push(self.edges.len() as u32);
    }

    fn unit(&mut self, unit: usize) -> &mut Unit {
        let state = &mut self.units[unit];
        if state.generation != self.generation {
            *state = Unit::untouched(self.generation);
        }
        state
    }

    fn add(&mut self, from: u32, to: usize, way: Way, latency: u8) {
        let repeats = |last: &Dependence| {
            (last.from, last.to, last.way, last.latency) == (from, to as u32, way, latency)
        };
        if from as usize != to && !self.edges.last().is_some_and(repeats) {
            self.edges.push(Dependence { from, to: to as u32, way, latency });
        }
    }

    fn order(&mut self, from: u32, to: usize, distance: u8) {
        self.add(from, to, if distance == 0 { Way::Freely } else { Way::Never }, distance);
    }

    fn read(&mut self, reg: Reg, node: usize, mut how: impl FnMut(usize) -> (Way, u8)) {
        for unit in reg.units() {
            let entry = self.readers.len() as u32;
            let state = self.unit(unit);
            let (writer, next) = (state.writer, core::mem::replace(&mut state.last_reader, entry));
            self.readers.push((node as u32, next));
            if writer != NONE {
                let (way, latency) = how(writer as usize);
                self.add(writer, node, way, latency);
            }
        }
    }

    fn add_reads(&mut self, func: &Function, insts: &[Inst], node: usize) {
        let inst = &insts[node];
        for (operand, &reg) in (inst.defs().len()..).zip(inst.uses()) {
            self.read(reg, node, |writer| match saves_early(&insts[writer], inst, reg) {
                true => (Way::OldSp, 0),
                false => data_dependence(&insts[writer], inst, reg, Some(operand)),
            });
        }
        if let Some(guard) = inst.guard {
            self.read(guard.pred, node, |writer| {
                data_dependence(&insts[writer], inst, guard.pred, None)
            });
            // After allocation this is the result's own register, and `add_writes` orders it.
            if inst.otherwise.is_virtual() {
                let is_other_half = |writer: usize| insts[writer].guard == Some(guard.inverse());
                self.read(inst.otherwise, node, |w| {
                    if is_other_half(w) { (Way::Freely, 0) } else { (Way::Never, 1) }
                });
            }
        }
        for reg in inst.row().reads.iter() {
            self.read(reg, node, |_| (Way::Never, 1));
        }
        // A callee, or the caller that is returned to, starts when this packet is done.
        if let Some(call) = func.call_of(inst) {
            for reg in call.args.iter().map(|arg| arg.value).chain(call.expects.iter()) {
                let is_call = |writer: usize| insts[writer].kind() == Kind::Call;
                self.read(reg, node, |writer| {
                    if is_call(writer) { (Way::Never, 1) } else { (Way::Freely, 0) }
                });
            }
        }
    }

    fn after_readers(&mut self, unit: usize, node: usize) {
        let mut entry = self.unit(unit).last_reader;
        while entry != NONE {
            let (reader, next) = self.readers[entry as usize];
            self.order(reader, node, 0);
            entry = next;
        }
    }

    fn add_writes(&mut self, func: &Function, insts: &[Inst], node: usize) {
        let inst = &insts[node];
        let own = inst.defs().iter().copied().chain(inst.row().writes.iter());
        for unit in own.flat_map(Reg::units) {
            self.write(insts, unit, node, false);
        }
        if let Some(call) = func.call_of(inst) {
            let results = call.results.iter().map(|result| result.value);
            let by_callee = (call.clobbers - inst.row().writes).iter().chain(results);
            by_callee.for_each(|reg| self.write(insts, reg.unit(), node, true));
        }
    }

    fn write(&mut self, insts: &[Inst], unit: usize, node: usize, by_callee: bool) {
        let Unit { writer, mut last_reader, is_second_half, .. } = *self.unit(unit);
        while last_reader != NONE {
            let (reader, next) = self.readers[last_reader as usize];
            // A call reads its arguments after its packet.
            self.order(reader, node, u8::from(insts[reader as usize].kind() == Kind::Call));
            last_reader = next;
        }
        let mut exclusive = false;
        if writer != NONE {
            let guards = insts[writer as usize].guard.zip(insts[node].guard);
            exclusive = guards.is_some_and(|(first, second)| {
                let setter = self.unit(second.pred.unit()).writer;
                first == second.inverse() && (setter == NONE || setter < writer) && !is_second_half
            });
            self.order(writer, node, u8::from(!by_callee && !exclusive));
        }
        let state = self.unit(unit);
        (state.writer, state.last_reader, state.is_second_half) = (node as u32, NONE, exclusive);
    }

    fn add_memory(&mut self, insts: &[Inst], node: usize) {
        let inst = &insts[node];
        let footprint = self.addresses.footprint(inst);
        for index in 0..self.accesses.len() {
            let (other, its_footprint) = self.accesses[index];
            let earlier = &insts[other as usize];
            let may_overlap = || its_footprint.may_meet(&footprint, false);
            match memory_distance(earlier, inst, may_overlap) {
                Some(0) if relies_on(earlier, inst) => self.add(other, node, Way::Guarded, 0),
                Some(distance) => self.order(other, node, distance),
                None => {}
            }
        }
        if inst.kind() == Kind::Call {
            self.accesses.clear();
        }
        self.accesses.push((node as u32, footprint));
    }

    /// Ties an instruction to the branches before it, and a branch to what must come first.
    fn add_control(&mut self, insts: &[Inst], node: usize, exits: &Exits) {
        let inst = &insts[node];
        let crosses = |moved: usize, branch: usize, motion| {
            insts[branch].guard.is_some() && (exits.allows)(moved, branch, motion)
        };
        if inst.kind().is_branch() {
            if let Some(&previous) = self.transfers.last() {
                // A call writes LR even if the jump before it is taken.
                let spoils_link = inst.kind() == Kind::Call
                    && !(exits.allows)(node, previous as usize, Motion::Rise);
                self.order(
                    previous,
                    node,
                    u8::from(spoils_link || insts[previous as usize].kind() == Kind::Call),
                );
            }
            if inst.kind() == Kind::Jump {
                for (earlier, other) in insts[..node].iter().enumerate() {
                    let is_quiet = other.kind() == Kind::Load
                        && other.access.trap.is_none()
                        && !other.access.atomic;
                    if !other.kind().is_branch()
                        && !((is_quiet || is_harmless(other))
                            && crosses(earlier, node, Motion::Sink))
                    {
                        self.order(earlier as u32, node, 0);
                    }
                }
            }
            return self.transfers.push(node as u32);
        }
        let mut may_guard = exits.predicate && inst.defs().first() != Some(&Reg::SP);
        for index in (0..self.transfers.len()).rev() {
            let branch = self.transfers[index];
            let blocker = &insts[branch as usize];
            if blocker.kind() == Kind::Call
                || is_harmless(inst) && crosses(node, branch as usize, Motion::Rise)
            {
                continue;
            }
            let guard = blocker.guard.filter(|_| core::mem::take(&mut may_guard));
            if guard.and_then(|guard| inst.guarded(guard)).is_none() {
                return self.order(branch, node, 1);
            }
            self.add(branch, node, Way::Guarded, 0);
        }
    }
}

/// Whether running it needlessly changes nothing but its results.
fn is_harmless(inst: &Inst) -> bool {
    let is_safe_load = inst.kind() == Kind::Load && inst.access.area == Area::Spill;
    inst.kind().is_pure() || inst.kind() == Kind::Loop || is_safe_load
}

/// Whether `store` saves a register in the frame that `producer` makes, and so could do it in the
/// same packet.
fn saves_early(producer: &Inst, store: &Inst, base: Reg) -> bool {
    let makes_frame = producer.op == Op::Allocframe
        || producer.is(Op::AddImm) && producer.regs[..2] == [Reg::SP; 2];
    makes_frame
        && store.kind() == Kind::Store
        && store.access.area == Area::Saved
        && store.base_and_offset().is_some_and(|address| address.0 == base)
}
