//! Follows every path through the packets, from one join to the next.

use super::Checker;
use super::align::align;
use super::code::{Branch, Item, Parts, Point, Test};
use super::state::State;
use super::terms::Value;
use crate::check::{Verdict, require};
use crate::mir::{Inst, Link};
use crate::target::{Kind, Op, Reg};
use alloc::string::String;

/// After so many joins with before standing still, the packets are taken to loop where it does not.
const MAX_IDLE_JOINS: u8 = 8;

/// Which way a branch goes, and what that says of before's condition.
#[derive(Clone, Copy)]
pub(super) struct Decision {
    /// Its index in the packet. Those before it are not taken.
    pub branch: usize,
    pub is_taken: bool,
    pub test: Value,
    pub holds: bool,
}

pub(super) struct Path {
    pub at: Point,
    pub state: State,
    /// How many of the facts in the terms hold for it.
    pub facts: usize,
    /// If it starts in the middle of deciding the packet's branches.
    pub decision: Option<Decision>,
}

impl Checker<'_> {
    pub(super) fn run(&mut self, state: State) -> Verdict {
        self.go_to(0, state)?;
        loop {
            while let Some(path) = self.paths.pop() {
                self.follow(path)?;
            }
            let Some((trace, state)) = self.joins.next() else { return Ok(()) };
            self.paths.push(Path {
                at: Point { trace, packet: 0 },
                state,
                facts: 0,
                decision: None,
            });
        }
    }

    /// Follows a path until it forks, ends, or leaves its trace.
    fn follow(&mut self, Path { mut at, mut state, facts, mut decision }: Path) -> Verdict {
        self.terms.forget(facts);
        while let Some(packet) = self.code.packet(at) {
            let parts = self.code.parts(packet);
            match self.run_packet(at, &parts, decision.take(), state) {
                Ok(Some(next)) => state = next,
                Ok(None) => return Ok(()),
                Err(why) => return Err(self.code.blame(at, &why)),
            }
            at.packet += 1;
        }
        self.go_to(at.trace + 1, state).map_err(|why| self.code.blame(at, &why))
    }

    /// Returns the state for the next packet, if this path goes straight on to it.
    fn run_packet(
        &mut self,
        at: Point,
        parts: &Parts,
        decision: Option<Decision>,
        mut state: State,
    ) -> Result<Option<State>, String> {
        let (mut taken, mut next) = (None, 0);
        if let Some(Decision { branch, is_taken, test, holds }) = decision {
            state.assume(test, holds, &mut self.terms);
            (taken, next) = (is_taken.then_some(&parts.branches[branch]), branch + 1);
        }
        while let Some(branch) = parts.branches.get(next).filter(|_| taken.is_none()) {
            let condition = self.condition(&parts.items, &branch.test, &mut state)?;
            let known = match branch.test {
                Test::Always => Some(true),
                _ => self.frame.probe_test(condition, &state, &self.terms),
            };
            let Some(is_taken) = known else {
                return self.fork(at, next, condition, state).map(|()| None);
            };
            // The guard of an instruction beside the branch may be the same condition.
            state.assume(condition, is_taken, &mut self.terms);
            (taken, next) = (is_taken.then_some(branch), next + 1);
        }

        let inst = taken.map(|branch| branch.inst);
        let pops = inst.is_some_and(|inst| inst.op == Op::DeallocReturn);
        let indirect = inst.filter(|inst| matches!(inst.op, Op::Jumpr | Op::Callr));
        let mut address = indirect.map(|inst| state.after[inst.uses()[0]]);
        let mut items = parts.items.clone();
        items.extend(
            pops.then(|| Item { inst: Inst::new(Op::Deallocframe, &[], &[]), dot_new: false }),
        );
        if !self.run_items(&items, &mut state)? {
            return Ok(None);
        }
        if pops {
            address = Some(state.after[Reg::LR]);
        }
        // A call writes LR even if a jump before it is taken.
        if parts.branches.iter().any(|branch| branch.inst.kind() == Kind::Call) {
            state.after[Reg::LR] = Value::JUNK;
        }
        match taken {
            Some(branch) => self.take(at, branch, address, state),
            None => Ok(Some(state)),
        }
    }

    /// Goes where `branch` leads. Returns the state in which a call comes back.
    fn take(
        &mut self,
        at: Point,
        Branch { test, inst }: &Branch,
        address: Option<Value>,
        mut state: State,
    ) -> Result<Option<State>, String> {
        match (*test, inst.link) {
            _ if inst.kind() == Kind::Call => {
                return self.call(at.trace, inst, address, &mut state).map(|()| Some(state));
            }
            (Test::Loop { start, count }, _) => {
                state.after[count] = state.after[count].plus(-1);
                self.go_to(self.code.loop_start(state.after[start].as_number())?, state)?;
            }
            (_, Link::Block(target)) => self.go_to(self.code.label(target)?, state)?,
            _ => self.leave(inst, address, state)?,
        }
        Ok(None)
    }

    /// Brings a path to the start of a trace.
    pub(super) fn go_to(&mut self, trace: usize, mut state: State) -> Verdict {
        require!(trace < self.code.func.traces.len(), "it runs off the end of the code");
        if !self.code.is_join(trace) || self.frame.starts_round(&mut state)? {
            let (at, facts) = (Point { trace, packet: 0 }, self.terms.fact_count());
            self.paths.push(Path { at, state, facts, decision: None });
            return Ok(());
        }
        let func = self.code.func;
        let first = func.traces[trace].blocks.first();
        let first = first.map(|&block| func.blocks[block].original.unwrap_or(block));
        align(&mut self.before, first, &mut state, &mut self.terms);
        state.idle_joins += 1;
        require!(state.idle_joins <= MAX_IDLE_JOINS, "it loops where it should go on");
        let rank = self.before.rank[state.position.block];
        self.joins.arrive(trace, rank, state, &mut self.terms)
    }
}
