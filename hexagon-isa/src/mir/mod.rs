//! The machine IR: blocks of Hexagon instructions.
//!
//! It is in SSA form, with block parameters, from lowering to register allocation. After that the
//! same types hold physical registers. [`Phase`] says what may be assumed at each step.

mod address;
mod display;
mod env;
mod frame;
mod inst;
mod observer;
mod packets;
mod phase;

pub(crate) use env::Env;
pub use env::Scratch;
pub(crate) use frame::{Frame, LimitStep, RECORD_BYTES};
pub(crate) use inst::{Access, Area, Group, Guard, Inst, Link, Operand, Reference, demand_of};
pub use observer::Observer;
pub(crate) use packets::{Packet, Placed, Trace};
pub(crate) use phase::Phase;

use crate::compiled::StackMapEntry;
use crate::target::{Class, Op, Reg, RegSet, RelocTarget};
use alloc::rc::Rc;
use alloc::vec;
use alloc::vec::Vec;
use core::any::Any;
use core::cell::RefCell;
use core::num::NonZeroU16;
use cranelift_codegen::FxHashMap;
use cranelift_codegen::entity::{EntityRef, PrimaryMap, entity_impl};
use cranelift_codegen::ir::{ExceptionTag, SourceLoc};
use smallvec::{SmallVec, smallvec};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Block(u32);
entity_impl!(Block, "block");

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct CallId(u32);
entity_impl!(CallId, "call");

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Symbol(u32);
entity_impl!(Symbol, "symbol");

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Table(u32);
entity_impl!(Table, "table");

pub(crate) type Regs = SmallVec<[Reg; 4]>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Edge {
    pub target: Block,
    pub args: Regs,
}

impl Edge {
    pub fn to(target: Block) -> Edge {
        Edge { target, args: Regs::new() }
    }
}

/// Ties a `loopN` instruction to the block that ends its loop, wherever the loop comes to start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct HardwareLoop {
    pub id: u32,
    /// 0 or 1.
    pub level: u8,
}

impl HardwareLoop {
    pub fn registers(self) -> RegSet {
        [Op::Loop0, Op::Loop1][usize::from(self.level)].row().writes
    }
}

/// How control leaves a block, and so what its edges mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Exit {
    /// No edges: the last instruction returns or traps.
    #[default]
    None,
    Jump,
    /// Takes edge 0 if the predicate is true, and else edge 1.
    Branch(Reg),
    /// Ends a counted loop. Takes edge 0 until it has run as often as the register's `count` says,
    /// and then edge 1.
    Repeat(Reg),
    /// The same for a hardware loop. Edge 0 goes round again, and edge 1 leaves.
    EndLoop(HardwareLoop),
    /// Jumps to the address in the register, which came from the table.
    Switch(Reg, Table),
    /// The last instruction is a call that returns to edge 0 or throws to one of the others.
    /// Nothing may be put after it.
    Invoke,
}

#[derive(Clone, Default)]
pub(crate) struct BlockData {
    pub params: Regs,
    pub insts: Vec<Inst>,
    pub exit: Exit,
    pub edges: SmallVec<[Edge; 2]>,
    /// Where the exit came from.
    pub exit_loc: SourceLoc,
    pub cold: bool,
    /// The instructions are a modulo schedule, whose packets `Inst::planned_packet` marks.
    pub pipelined: bool,
    /// For a loop of one block: its likely count, if that is less than other loops'.
    pub usual_trips: Option<u8>,
    /// An edge that is known to be taken nearly always; after `layout`, one that is guessed to be.
    pub likely_edge: Option<u8>,
    /// For a branch, once it is settled: the chance of edge 0.
    pub first_chance: Option<f32>,
    /// After allocation: the block that it is a copy of. Only a hint, for the meaning checker.
    pub original: Option<Block>,
}

impl BlockData {
    pub fn successors(&self) -> impl DoubleEndedIterator<Item = Block> + '_ {
        self.edges.iter().map(|edge| edge.target)
    }

    pub fn jump(&mut self, edge: Edge) {
        (self.exit, self.edges, self.likely_edge) = (Exit::Jump, smallvec![edge], None);
        self.first_chance = None;
    }

    pub fn branch(&mut self, condition: Reg, taken: Edge, other: Edge) {
        (self.exit, self.edges) = (Exit::Branch(condition), smallvec![taken, other]);
    }

    /// The register that the exit itself reads.
    pub fn exit_operand(&self) -> Option<Reg> {
        match self.exit {
            Exit::Branch(reg) | Exit::Repeat(reg) | Exit::Switch(reg, _) => Some(reg),
            _ => None,
        }
    }

    /// After allocation: the registers that the exit itself reads.
    pub fn exit_reads(&self) -> RegSet {
        match self.exit {
            Exit::EndLoop(hardware) => hardware.registers(),
            _ => self.exit_operand().into_iter().collect(),
        }
    }

    /// The exit's operand, and the arguments on every edge.
    pub fn exit_uses(&self) -> impl Iterator<Item = Reg> + '_ {
        let args = self.edges.iter().flat_map(|edge| edge.args.iter().copied());
        self.exit_operand().into_iter().chain(args)
    }

    pub fn map_exit_uses(&mut self, mut map: impl FnMut(Reg) -> Reg) {
        if let Exit::Branch(reg) | Exit::Repeat(reg) | Exit::Switch(reg, _) = &mut self.exit {
            *reg = map(*reg);
        }
        for edge in &mut self.edges {
            edge.args.iter_mut().for_each(|arg| *arg = map(*arg));
        }
    }
}

/// A word that a calling convention wants in a certain register.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fixed {
    pub value: Reg,
    pub place: Reg,
}

/// An item of an exception table, with handlers named by their edge.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Catch {
    Tag(ExceptionTag, usize),
    Default(usize),
    /// The context value is this far above SP.
    Context(u32),
}

/// The operands that a calling convention adds to a call, `entry`, `return` or `tail_call`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Call {
    pub callee: Option<(Symbol, Reference)>,
    pub args: SmallVec<[Fixed; 4]>,
    pub results: SmallVec<[Fixed; 2]>,
    pub clobbers: RegSet,
    /// Once there is a frame: the registers that must be right although they are not arguments.
    pub expects: RegSet,
    /// The bytes of stack arguments that the callee pops.
    pub popped: u32,
    /// The stack arguments start at the first multiple of 128 from SP, and the callee finds SP there.
    pub aligns_stack: bool,
    pub stack_map: Vec<StackMapEntry>,
    pub catches: Vec<Catch>,
}

#[derive(Clone, Default)]
pub(crate) struct Function {
    pub phase: Phase,
    pub blocks: PrimaryMap<Block, BlockData>,
    /// The blocks in use, the entry first.
    pub order: Vec<Block>,
    pub calls: PrimaryMap<CallId, Call>,
    pub symbols: PrimaryMap<Symbol, RelocTarget>,
    /// For each entry of a jump table, its index among the edges of the block that switches.
    pub tables: PrimaryMap<Table, Vec<u32>>,
    /// The constant pool, which starts the function's read-only data.
    pub constants: Vec<u8>,
    pub frame: Frame,
    /// The packets, once they are made.
    pub traces: Vec<Trace>,
    /// For `Cfg::of`.
    pub last_cfg: RefCell<Option<Rc<dyn Any>>>,
    groups: u16,
    /// For each virtual unit, the register that it is or is half of.
    owners: Vec<Reg>,
}

impl Function {
    pub fn entry(&self) -> Block {
        self.order[0]
    }

    /// One more than the highest unit, physical or virtual.
    pub fn units(&self) -> usize {
        Reg::FIRST_VIRTUAL + self.owners.len()
    }

    pub fn new_reg(&mut self, class: Class) -> Reg {
        let reg = Reg::new(class, self.units() as u32);
        self.owners.extend(reg.units().map(|_| reg));
        reg
    }

    /// The virtual register that `unit` is or is half of.
    pub fn owner(&self, unit: usize) -> Reg {
        self.owners[unit - Reg::FIRST_VIRTUAL]
    }

    /// `None` once they have run out.
    pub fn new_group(&mut self) -> Option<Group> {
        self.groups = self.groups.checked_add(1)?;
        NonZeroU16::new(self.groups).map(Group)
    }

    /// Takes each access out of its group if a pass has moved it away from the group's first store.
    pub fn confine_groups(&mut self) {
        if self.groups == 0 {
            return;
        }
        let mut homes = FxHashMap::default();
        for &block in &self.order {
            let stores = self.blocks[block].insts.iter().filter(|inst| inst.kind().is_store());
            for group in stores.filter_map(|store| store.access.group) {
                homes.entry(group).or_insert(block);
            }
        }
        for &block in &self.order {
            for inst in &mut self.blocks[block].insts {
                inst.access.group.take_if(|group| homes.get(group) != Some(&block));
            }
        }
    }

    pub fn new_block(&mut self, cold: bool) -> Block {
        let block = self.blocks.push(BlockData { cold, ..BlockData::default() });
        self.order.push(block);
        block
    }

    /// Puts `order` back into reverse post-order, without the unreachable blocks. A pass that
    /// changes edges ends with this.
    pub fn sort_blocks(&mut self) {
        let mut seen = vec![false; self.blocks.len()];
        let mut stack = Vec::with_capacity(self.order.len());
        stack.push((self.entry(), 0));
        seen[self.entry().index()] = true;
        self.order.clear();
        while let Some((block, done)) = stack.last_mut() {
            // The last edge is followed first, so that the first comes first in the order.
            let edges = &self.blocks[*block].edges;
            if *done == edges.len() {
                self.order.push(*block);
                stack.pop();
                continue;
            }
            *done += 1;
            let next = edges[edges.len() - *done].target;
            if !core::mem::replace(&mut seen[next.index()], true) {
                stack.push((next, 0));
            }
        }
        self.order.reverse();
    }

    pub fn has_counted_loops(&self) -> bool {
        self.order.iter().any(|&block| matches!(self.blocks[block].exit, Exit::Repeat(_)))
    }

    /// An instruction that computes into new registers.
    pub fn new_inst(&mut self, op: Op, uses: &[Reg], imms: &[i32]) -> Inst {
        let row = op.row();
        let mut inst = Inst::new(op, &[], imms);
        let defs = usize::from(row.defs);
        for (reg, field) in inst.regs.iter_mut().zip(&row.regs[..defs]) {
            *reg = self.new_reg(field.class);
        }
        inst.regs[defs..row.regs.len()].copy_from_slice(uses);
        inst
    }

    /// Appends a computation to `out`, and returns its result.
    pub fn emit(&mut self, out: &mut Vec<Inst>, op: Op, uses: &[Reg], imms: &[i32]) -> Reg {
        let inst = self.new_inst(op, uses, imms);
        out.push(inst);
        inst.def()
    }

    /// Appends a computation to `block`, and returns its result.
    pub fn append(&mut self, block: Block, op: Op, uses: &[Reg], imms: &[i32]) -> Reg {
        let inst = self.new_inst(op, uses, imms);
        self.blocks[block].insts.push(inst);
        inst.def()
    }

    /// Puts an empty block on an edge. The arguments move to the new block's jump.
    pub fn split_edge(&mut self, from: Block, index: usize) -> Block {
        let target = self.blocks[from].edges[index].target;
        let middle = self.new_block(self.blocks[from].cold || self.blocks[target].cold);
        let edge = core::mem::replace(&mut self.blocks[from].edges[index], Edge::to(middle));
        self.blocks[middle].jump(edge);
        middle
    }

    pub fn call_of(&self, inst: &Inst) -> Option<&Call> {
        match inst.link {
            Link::Call(call) => Some(&self.calls[call]),
            _ => None,
        }
    }

    /// Visits every register that `inst` names and reads.
    #[inline]
    pub fn each_use(&self, inst: &Inst, mut visit: impl FnMut(Reg)) {
        inst.uses().iter().for_each(|&reg| visit(reg));
        if let Some(guard) = inst.guard {
            visit(guard.pred);
            if inst.otherwise.is_some() {
                visit(inst.otherwise);
            }
        }
        if let Some(call) = self.call_of(inst) {
            call.args.iter().for_each(|arg| visit(arg.value));
        }
    }

    /// Visits every register that `inst` names and writes.
    #[inline]
    pub fn each_def(&self, inst: &Inst, mut visit: impl FnMut(Reg)) {
        inst.defs().iter().for_each(|&reg| visit(reg));
        if let Some(call) = self.call_of(inst) {
            call.results.iter().for_each(|result| visit(result.value));
        }
    }

    /// Replaces every register that [`each_use`](Self::each_use) visits.
    #[inline]
    pub fn map_uses(&mut self, inst: &mut Inst, mut map: impl FnMut(Reg) -> Reg) {
        inst.map_uses(&mut map);
        if let Link::Call(call) = inst.link {
            self.calls[call].args.iter_mut().for_each(|arg| arg.value = map(arg.value));
        }
    }

    /// Visits every register that `block` reads.
    pub fn each_block_use(&self, block: Block, mut visit: impl FnMut(Reg)) {
        self.blocks[block].insts.iter().for_each(|inst| self.each_use(inst, &mut visit));
        self.blocks[block].exit_uses().for_each(visit);
    }

    /// Replaces every register that `block` reads.
    pub fn map_block_uses(&mut self, block: Block, mut map: impl FnMut(Reg) -> Reg) {
        let mut insts = core::mem::take(&mut self.blocks[block].insts);
        insts.iter_mut().for_each(|inst| self.map_uses(inst, &mut map));
        self.blocks[block].insts = insts;
        self.blocks[block].map_exit_uses(map);
    }

    /// After allocation: every register that `inst` reads, those its syntax hides included.
    pub fn reads(&self, inst: &Inst) -> RegSet {
        let mut set = inst.row().reads | self.call_of(inst).map_or(RegSet::EMPTY, |c| c.expects);
        self.each_use(inst, |reg| set.insert(reg));
        set
    }

    /// After allocation: every register that `inst` may change, a callee's clobbers included.
    pub fn writes(&self, inst: &Inst) -> RegSet {
        let mut set = inst.row().writes | self.call_of(inst).map_or(RegSet::EMPTY, |c| c.clobbers);
        self.each_def(inst, |reg| set.insert(reg));
        set
    }

    pub fn insts(&self) -> impl Iterator<Item = &Inst> {
        self.order.iter().flat_map(|&block| &self.blocks[block].insts)
    }
}
