//! Calls, table jumps and ways out. Each starts once its packet has ended.

use super::Checker;
use super::before::Stop;
use super::branches::RECENT_SPILLS;
use super::frame::on_stack;
use super::state::State;
use super::terms::Head;
use super::terms::Value;
use crate::check::{Verdict, require};
use crate::mir::{Call, Catch, Exit, Inst};
use crate::target::VECTOR_BYTES;
use crate::target::abi::TAIL_CALL_TARGET;
use crate::target::{Kind, Op, Reg, RegSet};
use alloc::collections::BTreeSet;
use alloc::string::String;
use core::iter::zip;

/// The registers in which an exception brings its payloads.
const PAYLOADS: RegSet = RegSet::words(0, 2);

impl Checker<'_> {
    /// Checks `inst`, a call in `trace`, and leaves `state` as the callee does. `address` is where
    /// it goes, if that is in a register.
    pub(super) fn call(
        &mut self,
        trace: usize,
        inst: &Inst,
        address: Option<Value>,
        state: &mut State,
    ) -> Verdict {
        let model = match self.before.run_to_stop(state, &mut self.terms, |_, _| true) {
            Stop::Call(model) if model.kind() == Kind::Call => model,
            _ => return Err("no call is due here".into()),
        };
        let due = self.before.func.call_of(&model).expect("a call has operands").clone();
        let made = self.code.func.call_of(inst).ok_or("the call has no operands")?;
        let due_address = model.uses().first().map(|&reg| state.before[reg]);
        require!((made.callee, address) == (due.callee, due_address), "the callee is wrong");
        require!(made.stack_map == due.stack_map, "the stack map is wrong");
        require!(made.catches == due.catches, "the handlers are wrong");
        self.check_handover(&due, state)?;
        let bottom = on_stack(self.frame.bottom);
        let mut sp = bottom;
        if due.aligns_stack {
            sp =
                self.terms.apply(Head::of(Op::AndImm, -VECTOR_BYTES), &[sp.plus(VECTOR_BYTES - 1)]);
        }
        expect(state, Reg::SP, sp)?;
        expect(state, Reg::FP, on_stack(self.frame.fp))?;
        for (at, reg) in zip([0, 4], [Reg::FP, Reg::LR]) {
            let saved = state.saved.get(&(self.frame.fp + at));
            require!(saved == Some(&Value::on_entry(reg)), "the frame record lacks {reg}");
        }

        state.effects.call();
        state.forget_spills(RECENT_SPILLS);
        state.position.index += 1;
        state.idle_joins = 0;
        let results = due.results.iter().map(|result| result.place).collect::<RegSet>();
        self.clobber(due.clobbers, results, state);
        for catch in &due.catches {
            if let Catch::Tag(_, edge) | Catch::Default(edge) = *catch {
                let mut thrown = state.clone();
                thrown.after[Reg::SP] = bottom;
                self.clobber(RegSet::words(0, 29) | RegSet::PREDICATES, PAYLOADS, &mut thrown);
                self.before.take_edge(&mut thrown, edge);
                self.go_to(self.code.handler(trace, edge)?, thrown)?;
            }
        }
        state.after[Reg::SP] = sp.plus(due.popped as i32);
        Ok(())
    }

    /// The registers that are neither allocated nor part of the frame: the pinned one, if any.
    fn pinned(&self) -> RegSet {
        let frame = &self.before.func.frame;
        RegSet::single(Reg::PINNED) - frame.allocatable - frame.preserved
    }

    /// Gives both sides the same new `results`, and junk in the rest of what is `lost`.
    fn clobber(&mut self, lost: RegSet, results: RegSet, state: &mut State) {
        let shared = results | (lost & self.pinned());
        for reg in (lost | shared).iter() {
            let value = if shared.touches(reg) { self.terms.unknown() } else { Value::JUNK };
            (state.before[reg], state.after[reg]) = (value, value);
        }
    }

    /// Checks what other code sees: memory, the arguments or results, and the pinned register.
    fn check_handover(&self, due: &Call, state: &State) -> Verdict {
        self.frame.check_fit(&state.stage)?;
        if let Some(effect) = state.effects.first_due() {
            return Err(alloc::format!("{} has not been made", effect.name()));
        }
        let mut shown = due.args.iter().map(|arg| arg.place).chain(self.pinned().iter());
        shown.try_for_each(|reg| expect(state, reg, state.before[reg]))
    }

    /// Checks `inst`, a jump that names no block. `address` is as for a call.
    pub(super) fn leave(
        &mut self,
        inst: &Inst,
        address: Option<Value>,
        mut state: State,
    ) -> Verdict {
        let model = match self.before.run_to_stop(&mut state, &mut self.terms, |_, _| true) {
            Stop::Switch(due) if address == Some(due) => return self.switch(state),
            Stop::Switch(_) => return Err("the table jump has the wrong address".into()),
            Stop::Call(model) if model.kind() != Kind::Call => model,
            _ => return Err("no return or table jump is due here".into()),
        };
        let (frame, due) = (&self.before.func.frame, self.before.func.call_of(&model));
        let due = due.expect("a way out has operands");
        let mut popped = frame.popped as i32;
        let due_address = if model.op == Op::Return {
            Some(Value::on_entry(Reg::LR))
        } else {
            // The callee returns in this function's stead, and pops its own arguments.
            expect(&state, Reg::LR, Value::on_entry(Reg::LR))?;
            popped -= due.popped as i32;
            due.callee.is_none().then(|| state.before[TAIL_CALL_TARGET])
        };
        let callee = self.code.func.call_of(inst).and_then(|made| made.callee);
        require!((callee, address) == (due.callee, due_address), "it leaves for the wrong place");
        self.check_handover(due, &state)?;
        expect(&state, Reg::SP, on_stack(popped))?;
        let shown: RegSet = due.args.iter().map(|arg| arg.place).collect();
        let kept = (frame.preserved - shown) | RegSet::single(Reg::FP);
        kept.iter().try_for_each(|reg| expect(&state, reg, Value::on_entry(reg)))
    }

    fn switch(&mut self, mut state: State) -> Result<(), String> {
        let Exit::Switch(_, table) = self.before.func.blocks[state.position.block].exit else {
            unreachable!("before has stopped at a table jump")
        };
        let (edges, traces) = (&self.before.func.tables[table], self.code.cases(table)?);
        require!(edges.len() == traces.len(), "{table} has the wrong length");
        state.forget_spills(RECENT_SPILLS);
        let ways: BTreeSet<(u32, usize)> = zip(edges.iter().copied(), traces).collect();
        ways.into_iter().try_for_each(|(edge, trace)| {
            let mut state = state.clone();
            self.before.take_edge(&mut state, edge as usize);
            self.go_to(trace, state)
        })
    }
}

fn expect(state: &State, reg: Reg, value: Value) -> Verdict {
    if let Some((is, due)) = state.after[reg].on_stack().zip(value.on_stack()) {
        require!(is == due, "{reg} is off by {}", is.wrapping_sub(due));
    }
    require!(state.after[reg] == value, "{reg} has the wrong value");
    Ok(())
}
