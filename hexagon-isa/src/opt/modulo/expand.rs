//! Writes out a plan: the guard, the prologue, the kernel and the epilogue.
//!
//! The schedule never lets a value outlive its next definition. So running the packets in order,
//! and reading for each operand the latest copy of its definition, gives every iteration its own.

use super::Plan;
use super::body::{Node, Role};
use crate::analysis::dependence::Streams;
use crate::analysis::{CountedLoop, Linear};
use crate::edit::Renaming;
use crate::mir::{Block, Edge, Exit, Function, Inst, Regs};
use crate::opt::loops::copies::start_count;
use crate::opt::loops::guards::{all_of, long_and_apart};
use crate::target::{Class, Op, Reg};
use alloc::vec::Vec;

/// The register that stands for a pointer: it holds the address at `offset` in the iteration that
/// is `age` older than the one now starting.
#[derive(Clone, Copy)]
struct Base {
    reg: Reg,
    age: i32,
    offset: i32,
}

struct Expander<'a> {
    plan: &'a Plan,
    /// For each node's result, its latest copy.
    latest: Renaming,
    /// For each parameter, the result that it is.
    carried: Renaming,
    bases: Vec<Base>,
}

pub(super) fn run(func: &mut Function, this: &CountedLoop, plan: &Plan, streams: &Streams) {
    let (copies, stages) = (plan.body.copies as i32, plan.schedule.stages as i32);
    let [prologue, kernel, epilogue] = [(); 3].map(|()| func.new_block(false));
    let plain = guard(func, this, plan, streams, prologue);

    let mut expander = Expander {
        plan,
        latest: Renaming::default(),
        carried: Renaming::default(),
        bases: Vec::new(),
    };
    expander.prologue(func, prologue);
    let mut insts = Vec::new();
    let rounds = match this.known_trips() {
        Some(trips) => Linear::number((trips / copies as u32) as i32),
        None if copies == 1 => this.trips.clone(),
        None => {
            let trips = this.trips.build(func, &mut insts);
            Linear::reg(func.emit(&mut insts, Op::LsrImm, &[trips], &[copies.ilog2() as i32]))
        }
    };
    let count = start_count(func, &mut insts, &rounds.plus(&Linear::number(1 - stages), 1));
    func.blocks[prologue].insts.splice(0..0, insts);
    expander.kernel(func, prologue, kernel);
    func.blocks[kernel].exit = Exit::Repeat(count);
    func.blocks[kernel].edges.push(Edge::to(epilogue));
    expander.epilogue(func, epilogue);

    let outputs =
        plan.body.outputs.iter().map(|&reg| expander.afterwards(func, epilogue, reg)).collect();
    let done = Edge { target: func.blocks[this.header].edges[1].target, args: outputs };
    let left_over = this.known_trips().map(|trips| trips % copies as u32);
    if copies == 1 || left_over == Some(0) {
        return func.blocks[epilogue].jump(done);
    }
    let nexts = this.params(func).into_iter().map(|param| {
        let pointer = plan.body.pointers.iter().find(|pointer| pointer.param == param);
        expander.afterwards(func, epilogue, pointer.map_or(param, |pointer| pointer.next))
    });
    let mut nexts: Regs = nexts.collect();
    if let Some(trips) = left_over {
        return this.append_copies(func, epilogue, &nexts, trips);
    }
    let trips = this.trips.as_reg().expect("a count is a number or a register");
    let left_over = func.append(epilogue, Op::AndImm, &[trips], &[copies - 1]);
    let is_done = func.append(epilogue, Op::CmpEqImm, &[left_over], &[0]);
    let rest = if copies == 2 {
        let last = func.new_block(false);
        this.append_copies(func, last, &nexts, 1);
        Edge::to(last)
    } else {
        nexts.push(left_over);
        Edge { target: plain, args: nexts }
    };
    func.blocks[epilogue].branch(is_done, done, rest);
}

/// Ends the preheader with the choice between the pipelined loop and the plain one, and returns the
/// block that starts the plain one.
fn guard(
    func: &mut Function,
    this: &CountedLoop,
    plan: &Plan,
    streams: &Streams,
    fast: Block,
) -> Block {
    let least = (plan.body.copies * plan.schedule.stages) as i32;
    let mut insts = Vec::new();
    let trips = this.trips.build(func, &mut insts);
    let window = plan.tests_overlap.then_some(least);
    let holds = long_and_apart(func, &mut insts, this, streams, least, window);
    let all = all_of(func, &mut insts, holds);
    this.choose(func, insts, all, fast, trips)
}

impl Expander<'_> {
    fn offset(&self, base: Base, pointer: usize, offset: i32, stage: usize) -> i32 {
        self.plan
            .body
            .stride(pointer)
            .wrapping_mul(base.age - stage as i32)
            .wrapping_add(offset)
            .wrapping_sub(base.offset)
    }

    /// The next instance of a node, for the end of `block`.
    fn instance(&mut self, func: &mut Function, block: Block, index: usize) -> Inst {
        let Node { mut inst, role, .. } = self.plan.body.nodes[index];
        inst.map_uses(|reg| self.carried.get(reg));
        let inst = self.latest.copy(func, &inst);
        let Role::Access { pointer, offset } = role else { return inst };
        let base = self.bases[pointer];
        let offset = self.offset(base, pointer, offset, self.plan.schedule.stage_of[index]);
        let rebased = inst
            .rebased(base.reg, offset)
            .or_else(|| inst.rebased(func.append(block, Op::AddImm, &[base.reg], &[offset]), 0));
        rebased.expect("a pointer's accesses have an offset")
    }

    /// Appends one pass over the kernel's packets, for the stages that `runs`.
    fn step(
        &mut self,
        func: &mut Function,
        block: Block,
        runs: impl Fn(usize) -> bool,
        steppers: &[usize],
    ) {
        let (plan, is_kernel) = (self.plan, (0..self.plan.schedule.stages).all(&runs));
        for (packet, row) in (0..).zip(&plan.schedule.rows) {
            let planned_packet = is_kernel.then_some(packet);
            let group = func.new_group();
            for &index in row.iter().filter(|&&index| runs(plan.schedule.stage_of[index])) {
                let mut inst = self.instance(func, block, index);
                if let Some(pointer) = steppers.iter().position(|&stepper| stepper == index) {
                    let (base, next, stride) =
                        (self.bases[pointer], func.new_reg(Class::Word), plan.body.stride(pointer));
                    inst = inst.stepping(base.reg, next, stride).unwrap_or(Inst::new(
                        Op::AddImm,
                        &[next, base.reg],
                        &[stride],
                    ));
                    self.bases[pointer] = Base { reg: next, age: base.age - 1, ..base };
                } else if matches!(plan.body.nodes[index].role, Role::Step { .. }) {
                    continue;
                }
                inst.access.group = group.filter(|_| inst.accesses_memory());
                func.blocks[block].insts.push(Inst { planned_packet, ..inst });
            }
        }
        self.bases.iter_mut().for_each(|base| base.age += 1);
    }

    fn prologue(&mut self, func: &mut Function, block: Block) {
        for value in &self.plan.body.carried {
            self.carried.set(value.param, value.next);
            self.latest.set(value.next, value.first);
        }
        self.bases = self
            .plan
            .body
            .pointers
            .iter()
            .map(|pointer| Base { reg: pointer.first, age: 0, offset: 0 })
            .collect();
        for step in 1..self.plan.schedule.stages {
            self.step(func, block, |stage| stage < step, &[]);
        }
    }

    /// The node that steps `pointer` in the kernel, and where the pointer is before it does. That is
    /// the access which leaves the fewest others in need of an extender.
    fn stepper(&self, pointer: usize) -> (usize, Base) {
        let Plan { body, schedule, .. } = self.plan;
        let placed = schedule
            .rows
            .iter()
            .enumerate()
            .flat_map(|(row, nodes)| nodes.iter().map(move |&node| (row, node)));
        let accesses = placed.clone().filter_map(|(row, node)| match body.nodes[node].role {
            Role::Access { pointer: own, offset } if own == pointer => Some((row, node, offset)),
            _ => None,
        });
        let accesses: Vec<(usize, usize, i32)> = accesses.collect();
        let add = placed.clone().find(|&(_, node)| body.nodes[node].role == Role::Step { pointer });
        let choices = accesses.iter().enumerate().filter_map(|(position, &(row, node, offset))| {
            let is_last_in_row = accesses.get(position + 1).is_none_or(|next| next.0 != row);
            let base = Base { reg: Reg::NONE, age: schedule.stage_of[node] as i32, offset };
            match add {
                Some((step_row, step)) => Some((
                    step_row,
                    step,
                    Base { age: base.age + i32::from(row > step_row), ..base },
                )),
                None => is_last_in_row.then_some((row, node, base)),
            }
        });
        let extenders = |&(step_row, _, base): &(usize, usize, Base)| {
            let long = accesses.iter().filter(|&&(row, node, offset)| {
                let base = Base { age: base.age - i32::from(row > step_row), ..base };
                let offset = self.offset(base, pointer, offset, schedule.stage_of[node]);
                body.nodes[node].inst.words_at(offset) != Some(1)
            });
            long.count()
        };
        let (_, node, base) = choices.rev().min_by_key(extenders).expect("a pointer has an access");
        (node, base)
    }

    fn kernel(&mut self, func: &mut Function, prologue: Block, kernel: Block) {
        // A result is carried as a whole if it has been made, and else by whichever halves are known.
        let results = self
            .plan
            .body
            .nodes
            .iter()
            .flat_map(|node| node.inst.defs())
            .filter(|def| def.is_virtual());
        let state = results.flat_map(|&def| {
            if self.latest.find(def).is_some() {
                [Some(def), None]
            } else {
                [def.parts().next(), def.parts().nth(1)]
            }
        });
        let state: Vec<Reg> =
            state.flatten().filter(|&reg| self.latest.find(reg).is_some()).collect();
        let mut args: Regs = state.iter().map(|&reg| self.latest.get(reg)).collect();
        let mut params: Regs = state.iter().map(|&reg| self.latest.fresh(func, reg)).collect();
        let mut steppers = Vec::new();
        for pointer in 0..self.bases.len() {
            let (old, (stepper, new)) = (self.bases[pointer], self.stepper(pointer));
            args.push(func.append(
                prologue,
                Op::AddImm,
                &[old.reg],
                &[self.offset(old, pointer, new.offset, new.age as usize)],
            ));
            params.push(func.new_reg(Class::Word));
            self.bases[pointer] = Base { reg: params[params.len() - 1], ..new };
            steppers.push(stepper);
        }
        func.blocks[prologue].jump(Edge { target: kernel, args });
        self.step(func, kernel, |_| true, &steppers);
        let args = state
            .iter()
            .map(|&reg| self.latest.get(reg))
            .chain(self.bases.iter().map(|base| base.reg))
            .collect();
        let data = &mut func.blocks[kernel];
        (data.params, data.pipelined) = (params, true);
        data.jump(Edge { target: kernel, args });
    }

    fn epilogue(&mut self, func: &mut Function, block: Block) {
        for step in 1..self.plan.schedule.stages {
            self.step(func, block, |stage| stage >= step, &[]);
        }
    }

    /// What `reg` holds when the last iteration is done; for a parameter, what it would get next.
    fn afterwards(&self, func: &mut Function, block: Block, reg: Reg) -> Reg {
        let pointers = &self.plan.body.pointers;
        let Some(pointer) =
            pointers.iter().position(|pointer| [pointer.param, pointer.next].contains(&reg))
        else {
            return self.latest.get(self.carried.get(reg));
        };
        let (base, back) = (
            self.bases[pointer],
            if reg == pointers[pointer].param { pointers[pointer].step } else { 0 },
        );
        let offset = self.offset(base, pointer, back.wrapping_neg(), self.plan.schedule.stages - 1);
        func.append(block, Op::AddImm, &[base.reg], &[offset])
    }
}
