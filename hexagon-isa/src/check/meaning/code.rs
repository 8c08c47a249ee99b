//! The packets as the processor sees them: where each label leads, and what each word does.

use super::semantics::loop_registers;
use crate::mir::{Block, Exit, Function, Guard, Inst, Link, Packet, Table};
use crate::target::{Kind, Op, Reg};
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::fmt;
use cranelift_codegen::FxHashMap;
use cranelift_codegen::entity::SecondaryMap;
use smallvec::SmallVec;

/// A packet, by its trace and its index there.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub trace: usize,
    pub packet: usize,
}

/// An instruction that is no branch.
#[derive(Clone, Copy)]
pub(super) struct Item {
    pub inst: Inst,
    pub dot_new: bool,
}

/// When a branch is taken.
#[derive(Clone, Copy)]
pub(super) enum Test {
    Always,
    Guard {
        guard: Guard,
        dot_new: bool,
    },
    /// A compare whose operand with the index `new` comes from this packet.
    Compare {
        compare: Inst,
        new: usize,
        negated: bool,
    },
    /// The end of a hardware loop, which has these registers.
    Loop {
        start: Reg,
        count: Reg,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Branch {
    pub test: Test,
    /// For the end of a loop, a jump with no link.
    pub inst: Inst,
}

/// A packet, with each fused word taken apart. The first branch that is taken wins.
#[derive(Default)]
pub(super) struct Parts {
    pub items: SmallVec<[Item; 4]>,
    pub branches: SmallVec<[Branch; 2]>,
}

pub(super) struct Code<'a> {
    pub func: &'a Function,
    /// The trace that each block's label starts.
    labels: SecondaryMap<Block, Option<usize>>,
    /// Where each hardware loop starts, by its `id`.
    loops: FxHashMap<u32, Block>,
    /// The block whose edges fill each table.
    switches: SecondaryMap<Table, Option<Block>>,
    /// For each trace, how many places can lead to it.
    ways_in: Vec<u32>,
    /// For each row that has a jump fused into it, the row of its other part.
    partners: FxHashMap<Op, Op>,
}

impl<'a> Code<'a> {
    pub fn new(func: &'a Function) -> Code<'a> {
        let fused = |&op: &Op| op.row().fused_jumps.iter().map(move |&both| (both, op));
        let mut code = Code {
            func,
            labels: SecondaryMap::new(),
            loops: FxHashMap::default(),
            switches: SecondaryMap::new(),
            ways_in: vec![0; func.traces.len() + 1],
            partners: Op::ALL.iter().flat_map(fused).collect(),
        };
        for (index, trace) in func.traces.iter().enumerate() {
            trace.blocks.iter().for_each(|&block| code.labels[block] = Some(index));
        }
        for &block in func.order.iter().rev() {
            if let Exit::Switch(_, table) = func.blocks[block].exit {
                code.switches[table] = Some(block);
            }
        }
        code.count_ways_in();
        code
    }

    /// Also finds the starts of the loops. To count too many ways only costs time.
    fn count_ways_in(&mut self) {
        let mut targets = Vec::new();
        self.ways_in[0] = 1;
        for (index, trace) in self.func.traces.iter().enumerate() {
            for data in trace.blocks.iter().map(|&block| &self.func.blocks[block]) {
                match data.exit {
                    Exit::EndLoop(hardware) => {
                        self.loops.insert(hardware.id, data.edges[0].target);
                        // Twice, so that no cycle is without a join, whichever end goes there.
                        targets.extend([data.edges[0].target; 2]);
                    }
                    Exit::Switch(..) => targets.extend(data.successors()),
                    Exit::Invoke => targets.extend(data.successors().skip(1)),
                    _ => {}
                }
            }
            let mut goes_on = true;
            for inst in trace.packets.iter().flat_map(|p| &p.items).map(|item| &item.inst) {
                if let (Kind::Jump, Link::Block(target)) = (inst.kind(), inst.link) {
                    targets.push(target);
                }
                goes_on &= inst.guard.is_some() || inst.kind() != Kind::Jump && !inst.is_trap();
            }
            self.ways_in[index + 1] += u32::from(goes_on);
        }
        for trace in targets.into_iter().filter_map(|block| self.labels[block]) {
            self.ways_in[trace] += 1;
        }
    }

    pub fn is_join(&self, trace: usize) -> bool {
        self.ways_in[trace] > 1
    }

    pub fn label(&self, block: Block) -> Result<usize, String> {
        self.labels[block].ok_or_else(|| format!("{block} has no code"))
    }

    pub fn loop_start(&self, id: Option<i32>) -> Result<usize, String> {
        let start = id.and_then(|id| self.loops.get(&(id as u32)));
        self.label(*start.ok_or("the start of the loop is not known")?)
    }

    /// The trace that each entry of `table` leads to.
    pub fn cases(&self, table: Table) -> Result<Vec<usize>, String> {
        let switch = self.switches[table].ok_or_else(|| format!("{table} is never written"))?;
        let edges = &self.func.blocks[switch].edges;
        self.func.tables[table]
            .iter()
            .map(|&edge| self.label(edges[edge as usize].target))
            .collect()
    }

    /// The trace for the handler on this edge of the call in `trace`.
    pub fn handler(&self, trace: usize, edge: usize) -> Result<usize, String> {
        let last = self.func.traces[trace].blocks.last();
        let edge = last.and_then(|&block| self.func.blocks[block].edges.get(edge));
        self.label(edge.ok_or("a handler is missing")?.target)
    }

    pub fn packet(&self, at: Point) -> Option<&'a Packet> {
        self.func.traces[at.trace].packets.get(at.packet)
    }

    pub fn parts(&self, packet: &Packet) -> Parts {
        let mut parts = Parts::default();
        for placed in &packet.items {
            let (inst, mut dot_new) = (placed.inst, placed.dot_new);
            if !inst.kind().is_branch() {
                parts.items.push(Item { inst, dot_new });
                continue;
            }
            let mut guard = inst.guard;
            if let Some(&op) = self.partners.get(&inst.op) {
                let imm = inst.row().fixed.unwrap_or(inst.imms[0]);
                if let Some(new) = inst.row().new_value_operand() {
                    let regs: SmallVec<[Reg; 3]> =
                        [Reg::pred(0)].iter().chain(inst.uses()).copied().collect();
                    let (compare, negated) =
                        (Inst::new(op, &regs, &[imm]), guard.is_some_and(|guard| guard.negated));
                    parts
                        .branches
                        .push(Branch { test: Test::Compare { compare, new, negated }, inst });
                    continue;
                }
                parts.items.push(Item { inst: Inst::new(op, &inst.regs, &[imm]), dot_new: false });
                // The word has one field for the predicate that it sets and tests.
                let negated = guard.is_some_and(|guard| guard.negated);
                guard = op.row().opposite.map(|_| Guard { pred: inst.def(), negated });
                dot_new = true;
            }
            let test = guard.map_or(Test::Always, |guard| Test::Guard { guard, dot_new });
            parts.branches.push(Branch { test, inst });
        }
        if let Some([start, count]) = packet.ends_loop.map(|end| loop_registers(end.level)) {
            let inst = Inst::new(Op::Jump, &[], &[]);
            parts.branches.push(Branch { test: Test::Loop { start, count }, inst });
        }
        parts
    }

    /// `why`, with the packet that it is about.
    pub fn blame(&self, at: Point, why: &str) -> String {
        let Some(packet) = self.packet(at) else {
            let trace = &self.func.traces[at.trace];
            return format!("after the trace at {:#x}: {why}", trace.offset);
        };
        let text = |item| format!("{}", fmt::from_fn(|f| self.func.print_placed(f, item)));
        let items: Vec<String> = packet.items.iter().map(text).collect();
        format!("in the packet at {:#x}, `{{ {} }}`: {why}", packet.offset, items.join("; "))
    }
}
