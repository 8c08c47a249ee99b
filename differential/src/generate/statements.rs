//! Assignments, branches and traps.

use super::Generator;
use super::values::computes_nans;
use cranelift_codegen::ir::Opcode::*;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Block, InstBuilder, JumpTableData, TrapCode, Value};

/// How deep branches and loops nest.
const MAX_NESTING: u32 = 3;

/// Makes a statement, given how many levels may nest inside it.
type Maker<'a, 'c> = fn(&mut Generator<'a, 'c>, u32);

impl<'a, 'c> Generator<'a, 'c> {
    pub fn body(&mut self) {
        if !self.is_entry {
            self.statements(3, 1);
        } else if self.style.is_throng {
            self.throng();
        } else if self.style.is_kernel && self.style.slot_state && !self.c.one_in(4) {
            self.state_loops();
        } else if self.style.is_kernel {
            self.part(|this| this.counted_loop(MAX_NESTING - 1));
            let count = self.c.usize(..2);
            self.statements(count, 1);
        } else if self.style.popping_calls && self.c.bool() {
            (0..8).for_each(|_| _ = self.part(Self::call_beside_fields));
        } else {
            self.statements(self.style.statements, MAX_NESTING);
        }
    }

    /// `nesting` is how many more levels of branches and loops they may hold.
    pub fn statements(&mut self, count: usize, nesting: u32) {
        for _ in 0..count {
            self.part(|this| this.statement(nesting));
        }
    }

    fn statement(&mut self, nesting: u32) {
        let (style, nests) = (self.style, nesting > 0);
        let only = |weight: u32, holds: bool| weight * u32::from(holds);
        let calls = !self.callees.is_empty();
        let inner = nesting.saturating_sub(1);
        let kinds: [(u32, Maker<'a, 'c>); _] = [
            (8, |this, _| this.assignment()),
            (if self.loops.is_empty() { 5 } else { 10 }, |this, _| this.reduction()),
            (2, |this, _| this.rotation()),
            (1, |this, _| {
                let [x, y] = [(); 2].map(|()| this.value(I32, 1));
                let result = this.intrinsic(x, y);
                this.keep(result);
            }),
            (style.flags as u32, |this, _| this.flag_assignment()),
            (only(12, !self.arrays.is_empty()), |this, _| this.store()),
            (only(6, style.atomics), |this, _| {
                this.atomic().into_iter().for_each(|x| this.keep(x))
            }),
            (only(12, style.short_copies), |this, _| this.short_copy()),
            (only(8, calls), |this, _| this.call()),
            (only(4, self.may_throw()), |this, _| this.throw()),
            (only(10, style.traps && !self.loops.is_empty()), |this, _| this.bounds_check()),
            (only(3, style.traps), |this, _| this.trap()),
            (only(4, style.pinned_register), |this, _| this.use_pinned()),
            (only(80, self.state.is_some()), |this, _| this.use_state()),
            (only(40, style.popping_calls && calls), |this, _| this.call_beside_fields()),
            (only(20, style.chains), |this, _| this.tally()),
            (only(60, style.bare_accesses), |this, _| this.bare_accesses()),
            (only(10, style.crowded_calls && self.is_entry), |this, _| this.crowded_call()),
            (only(8, style.endless_paths && nests), |this, _| this.endless_path()),
            (only(10, style.mazes && nests && self.loops.len() < 2), Self::maze),
            (only(8, style.branches && nests), Self::branch),
            (only(1, style.branches && nests), Self::switch),
            (only(2, style.branches), |this, _| this.side_exit()),
            (only(5, style.loops && nests && self.loops.len() < 3), Self::counted_loop),
            (only(1, style.loops && nests && !style.is_kernel), Self::irregular_loop),
        ];
        self.c.weighted(&kinds)(self, inner);
    }

    fn assignment(&mut self) {
        let (variable, ty) = self.c.pick(&self.variables);
        let value = self.value(ty, self.style.expression_depth);
        self.b.def_var(variable, value);
    }

    fn reduction(&mut self) {
        let (variable, ty) = self.c.pick(&self.variables);
        let opcode = match ty.lane_type().is_int() {
            true => self.c.pick(&[Iadd, Iadd, Iadd, Isub, Bxor, Smax, Umin, Imul]),
            false if computes_nans(ty) => self.c.pick(&[Fadd, Fadd, Fmul, Fmax]),
            false => return self.assignment(),
        };
        let (term, old) = (self.value(ty, self.style.expression_depth), self.b.use_var(variable));
        let new = self.binary(opcode, old, term);
        self.b.def_var(variable, new);
    }

    /// Variables take each other's values, as in a swap or a delay line.
    fn rotation(&mut self) {
        let ty = self.c.pick(&self.variables).1;
        let mut ring = self.variables.clone();
        ring.retain(|&(_, found)| found == ty);
        self.c.shuffle(&mut ring);
        ring.truncate(self.c.usize(2..=4));
        let mut values: Vec<Value> = ring.iter().map(|&(found, _)| self.b.use_var(found)).collect();
        values.rotate_right(1);
        if self.c.bool() {
            values[0] = self.value(ty, 1);
        }
        ring.iter().zip(values).for_each(|(&(variable, _), value)| self.b.def_var(variable, value));
    }

    fn flag_assignment(&mut self) {
        let (flag, value) = (self.c.pick(&self.flags), self.boolean(2));
        self.b.def_var(flag, value);
    }

    /// Makes some variable depend on `value`.
    pub fn keep(&mut self, value: Value) {
        let (variable, ty) = self.c.pick(&self.variables);
        if ty == self.type_of(value) {
            return self.b.def_var(variable, value);
        }
        self.mix(value);
    }

    /// Folds `value` into the first variable, which is a word.
    pub fn mix(&mut self, value: Value) {
        let word = self.variables[0].0;
        let old = self.b.use_var(word);
        let new = self.fold(old, value);
        self.b.def_var(word, new);
    }

    /// Combines `value` with a variable: in one operation, if it is an integer and one has its type.
    pub fn accumulate(&mut self, value: Value) {
        let ty = self.type_of(value);
        let fitting = self.variables.iter().rfind(|&&(_, found)| found == ty && ty.is_int());
        let Some(&(variable, _)) = fitting else { return self.mix(value) };
        let (opcode, old) = (self.c.pick(&[Iadd, Isub, Bxor]), self.b.use_var(variable));
        let new = self.binary(opcode, old, value);
        self.b.def_var(variable, new);
    }

    /// A condition that seldom holds, so that loops get somewhere before it does.
    pub fn rare_condition(&mut self) -> Value {
        if self.c.one_in(3) {
            return self.condition(1);
        }
        let x = match self.loops.last().filter(|_| self.c.bool()) {
            Some(innermost) => self.b.use_var(innermost.counter),
            None => self.value(I32, 1),
        };
        let (low, wanted) = (self.with_number(Band, x, 7), self.c.i64(0..8));
        self.compare_with(IntCC::Equal, low, wanted)
    }

    fn trap(&mut self) {
        let (test, code) = (self.rare_condition(), TrapCode::unwrap_user(self.c.u8(1..=5)));
        match self.c.u8(..4) {
            0 => {
                let passes = self.compare_with(IntCC::Equal, test, 0);
                self.b.ins().trapz(passes, code);
            }
            1 => self.leave_if(test, |this| _ = this.b.ins().trap(code)),
            _ => _ = self.b.ins().trapnz(test, code),
        }
    }

    /// Branches on `test`, written either way round.
    pub fn branch_on(&mut self, test: Value, then: Block, otherwise: Block) {
        if self.c.one_in(4) {
            let fails = self.compare_with(IntCC::Equal, test, 0);
            self.b.ins().brif(fails, otherwise, &[], then, &[]);
        } else {
            self.b.ins().brif(test, then, &[], otherwise, &[]);
        }
    }

    /// If `test` holds, perhaps runs a statement, and then the terminator that `leave` makes.
    fn leave_if(&mut self, test: Value, leave: impl FnOnce(&mut Self)) {
        let (out, rest) = (self.b.create_block(), self.b.create_block());
        self.branch_on(test, out, rest);
        self.arm(out, 0..=1, 0);
        leave(self);
        self.b.switch_to_block(rest);
    }

    /// A `break`, a `continue` or a `return`.
    fn side_exit(&mut self) {
        let test = self.rare_condition();
        let targets = self.loops.iter().flat_map(|open| [open.exit, open.exit, open.latch]);
        let target = self.c.pick(&targets.chain([self.end]).collect::<Vec<_>>());
        if target == self.end && self.b.func.signature.returns.len() == 1 && self.c.bool() {
            let ty = self.b.func.signature.returns[0].value_type;
            return self.leave_if(test, |this| {
                let result = this.value(ty, 1);
                this.b.ins().return_(&[result]);
            });
        }
        self.leave_if(test, |this| _ = this.b.ins().jump(target, &[]));
    }

    pub fn arm(&mut self, block: Block, counts: std::ops::RangeInclusive<usize>, nesting: u32) {
        self.b.switch_to_block(block);
        if self.c.one_in(10) {
            self.b.set_cold_block(block);
        }
        let (count, nests) = (self.c.usize(counts), self.c.bool());
        self.statements(count, if nests { nesting } else { 0 });
    }

    /// A triangle or a diamond, perhaps under a short-circuit condition.
    pub fn branch(&mut self, nesting: u32) {
        let [then, join] = [(); 2].map(|()| self.b.create_block());
        let otherwise = if self.c.bool() { self.b.create_block() } else { join };
        if self.c.one_in(6) {
            let (first, second) = (self.condition(0), self.b.create_block());
            let decided = self.c.pick(&[then, otherwise]);
            self.branch_on(first, decided, second);
            self.b.switch_to_block(second);
        }
        let test = self.condition(self.style.expression_depth - 1);
        self.branch_on(test, then, otherwise);
        for arm in [then, otherwise].into_iter().filter(|&arm| arm != join) {
            self.arm(arm, 1..=2, nesting);
            self.b.ins().jump(join, &[]);
        }
        self.b.switch_to_block(join);
    }

    fn switch(&mut self, nesting: u32) {
        let blocks: Vec<Block> = (0..self.c.usize(2..=4)).map(|_| self.b.create_block()).collect();
        let (index, mask) = (self.value(I32, 1), self.c.pick(&[-1, 3, 7, 7, 15]));
        let (index, bias) = (self.with_number(Band, index, mask), self.c.pick(&[0, 0, -1, -3, 2]));
        let index = self.with_number(Iadd, index, bias);
        // Each block is a target, and the first target is the default.
        let mut targets = blocks.clone();
        targets.extend((0..self.c.usize(..8)).map(|_| self.c.pick(&blocks)));
        self.c.shuffle(&mut targets);
        let calls: Vec<_> = targets.iter().map(|&to| self.b.func.dfg.block_call(to, &[])).collect();
        let table = self.b.create_jump_table(JumpTableData::new(calls[0], &calls[1..]));
        self.b.ins().br_table(index, table);
        let join = blocks[blocks.len() - 1];
        for pair in blocks.windows(2) {
            self.arm(pair[0], 0..=2, nesting);
            let next = if self.c.one_in(4) { pair[1] } else { join };
            self.b.ins().jump(next, &[]);
        }
        self.b.switch_to_block(join);
    }
}
