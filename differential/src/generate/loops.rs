//! Loops, in the shapes that hardware loops, strength reduction, unrolling and pipelining take,
//! and in those that only look like them.

use super::Generator;
use super::access::{Array, Base};
use super::homes::Home;
use cranelift_codegen::ir::Opcode::*;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{Block, InstBuilder, TrapCode, Value};
use cranelift_frontend::Variable;

/// A loop whose body is being generated.
#[derive(Clone)]
pub struct Loop {
    pub counter: Variable,
    pub start: Value,
    pub step: i64,
    pub latch: Block,
    pub exit: Block,
    /// The index of the first array that it walks.
    pub first_array: usize,
}

/// `for (counter = start; counter CONDITION bound; counter += step)`
#[derive(Clone, Copy)]
struct Count {
    counter: Variable,
    start: Value,
    step: i64,
    condition: IntCC,
    bound: Value,
    /// Whether the counter stays small enough to index an array.
    is_small: bool,
}

/// Which of a count's values lives outside SSA form.
#[derive(Clone, Copy)]
enum Kept {
    Counter,
    Bound,
}

/// Variables, and what each iteration adds to them.
type Steps<T> = Vec<(Variable, T)>;

impl Generator<'_, '_> {
    fn trip_count(&mut self) -> Value {
        let is_inner = !self.loops.is_empty();
        match self.c.u8(..8) {
            0 | 1 => {
                let most = self.c.pick(if is_inner { &[3, 5, 8] } else { &[4, 9, 20] });
                let trips = self.c.u128(..=most);
                self.constant_of(I32, trips)
            }
            2 => {
                let any = self.value(I32, 1);
                self.with_number(Band, any, 7)
            }
            _ if self.loops.len() > 1 => self.with_number(Band, self.trips, 3),
            _ => self.trips,
        }
    }

    fn count(&mut self) -> Count {
        let ty = self.c.weighted(&[(14, I32), (2, I64), (1, I16), (1, I8)]);
        // With a huge step, even a loop that misses its bound and wraps round soon ends.
        let (any, huge) = (self.c.i64(3..1000), self.c.i64(1 << 26..1 << 30));
        let sizes = [(12, 1), (2, 2), (2, 4), (1, 3), (1, 8), (1, any), (1, 1 << 28), (1, huge)];
        let size = self.c.weighted(&sizes);
        let size = if ty.bits() >= 32 || size < 1 << (ty.bits() - 3) { size } else { 5 };
        let step = if self.c.one_in(3) { -size } else { size };
        let trips = self.trip_count();
        let trips = self.resize(ty, trips);
        let mut distance = if size == 1 { trips } else { self.with_number(Imul, trips, size) };

        // Mostly the conditions that end such a count, but any at times.
        let (ordered, is_signed) = (self.c.u8(..12), self.c.bool());
        let condition = match ordered {
            0 => self.c.pick(IntCC::all()),
            1..=4 => IntCC::NotEqual,
            5 | 6 => IntCC::SignedLessThanOrEqual,
            _ => IntCC::SignedLessThan,
        };
        let condition = if step < 0 { condition.swap_args() } else { condition };
        let condition = if is_signed { condition } else { condition.unsigned() };
        if condition != IntCC::NotEqual && self.c.one_in(3) {
            // The bound is stepped over, or lies behind the start.
            let slack = self.c.i64(-3 * size..size);
            distance = self.with_number(Iadd, distance, slack);
        }

        // One end is chosen, often near where the counter wraps, and the other follows from it.
        let is_small = !self.c.one_in(4);
        let end = match self.c.u8(..4) {
            0 if is_small => {
                let near = self.c.i128(-1..=3);
                self.constant_of(ty, near as u128)
            }
            _ if is_small => self.constant_of(ty, 0),
            0 => self.value(ty, 0),
            1 => self.constant(ty),
            _ => {
                let edge = self.c.pick(&[0, 1 << (ty.bits() - 1)])
                    + self.c.i128(-6..=6) * i128::from(size);
                self.constant_of(ty, edge as u128)
            }
        };
        let (low, high) = match is_small || self.c.bool() {
            true => (end, self.b.ins().iadd(end, distance)),
            false => (self.b.ins().isub(end, distance), end),
        };
        let (start, bound) = if step > 0 { (low, high) } else { (high, low) };
        let [start, bound] = [start, bound].map(|end| self.perhaps_pinned(end));
        let counter = self.b.declare_var(ty);
        Count { counter, start, step, condition, bound, is_small: is_small && size <= 4 }
    }

    /// Adds arrays that the loop walks, and returns the pointers that it must step.
    fn walk_arrays(&mut self, count: &Count) -> (Steps<i64>, Steps<Value>) {
        let mut large = self.arrays.clone();
        large.retain(|array| !array.is_small);
        let (mut stepped, mut strided) = (Vec::new(), Vec::new());
        for _ in 0..if large.is_empty() { 0 } else { self.c.usize(1..=3) } {
            let array = self.c.pick(&large);
            let element = match self.c.one_in(3) {
                true => self.c.pick(&[1, 2, 4]),
                false => self.c.pick(&self.style.types).bytes(),
            };
            let stride = element as i32 * self.c.weighted(&[(8, 1), (2, -1), (1, 2), (1, 3)]);
            let start = self.base_address(array.base);
            let base = if count.is_small && element as i64 * count.step.abs() <= 16 && self.c.bool()
            {
                Base::Indexed(start, count.counter, stride)
            } else if self.c.one_in(8) {
                // A stride that is not known until the call, as in a column of a matrix.
                let columns = self.with_number(Band, self.trips, 3);
                let (stride, pointer) =
                    (self.with_number(Imul, columns, stride.into()), self.b.declare_var(I32));
                self.b.def_var(pointer, start);
                strided.push((pointer, stride));
                Base::Stepped(pointer)
            } else {
                let pointer = self.b.declare_var(I32);
                self.b.def_var(pointer, start);
                stepped.push((pointer, stride.into()));
                Base::Stepped(pointer)
            };
            self.arrays.push(Array {
                base,
                element,
                alignment: array.alignment.min(element),
                ..array
            });
        }
        (stepped, strided)
    }

    /// Goes to `body` if the count goes on from `value`, and else to `exit`.
    fn test_count(&mut self, count: &Count, value: Value, body: Block, exit: Block) {
        let (mut condition, mut operands) = (count.condition, [value, count.bound]);
        let mut targets = [body, exit];
        if self.c.one_in(4) {
            (condition, operands) = (condition.swap_args(), [count.bound, value]);
        }
        if self.c.one_in(3) {
            (condition, targets) = (condition.complement(), [exit, body]);
        }
        let test = self.b.ins().icmp(condition, operands[0], operands[1]);
        self.b.ins().brif(test, targets[0], &[], targets[1], &[]);
    }

    /// Writes the counter or the bound to its home, if one has a home.
    fn put_away(&mut self, count: &Count, home: Option<(Home, Kept)>) {
        let Some((home, kept)) = home else { return };
        let value = match kept {
            Kept::Counter => self.b.use_var(count.counter),
            Kept::Bound => count.bound,
        };
        self.write_home(home, value);
    }

    /// Reads it back.
    fn fetch(&mut self, mut count: Count, home: Option<(Home, Kept)>) -> Count {
        let Some((home, kept)) = home else { return count };
        let value = self.read_home(home);
        match kept {
            Kept::Counter => self.b.def_var(count.counter, value),
            Kept::Bound => count.bound = value,
        }
        count
    }

    pub fn counted_loop(&mut self, nesting: u32) {
        let (mut count, first_array) = (self.count(), self.arrays.len());
        self.b.def_var(count.counter, count.start);
        let Count { counter, start, step, .. } = count;
        let (mut stepped, strided) = self.walk_arrays(&count);
        if let Some(&(pointer, step)) = stepped.first().filter(|_| self.c.one_in(5)) {
            // The loop runs until a pointer gets to its end.
            let (start, trips) = (self.b.use_var(pointer), self.trip_count());
            let distance = self.with_number(Imul, trips, step);
            let ordered =
                if step > 0 { IntCC::UnsignedLessThan } else { IntCC::UnsignedGreaterThan };
            let (bound, condition) =
                (self.b.ins().iadd(start, distance), self.c.pick(&[IntCC::NotEqual, ordered]));
            stepped[0] = (counter, count.step);
            count = Count { counter: pointer, start, step, condition, bound, is_small: false };
        }

        let [top, body, latch, exit] = [(); 4].map(|()| self.b.create_block());
        let (tests_at_top, has_guard) =
            self.c.weighted(&[(3, (true, false)), (4, (false, true)), (1, (false, false))]);
        let home = self.part(|this| this.home_for(count.start)).flatten();
        let home = home.map(|home| (home, self.c.pick(&[Kept::Counter, Kept::Bound])));
        self.put_away(&count, home);
        if tests_at_top {
            self.b.ins().jump(top, &[]);
            self.b.switch_to_block(top);
            let count = self.fetch(count, home);
            let value = self.b.use_var(count.counter);
            self.test_count(&count, value, body, exit);
        } else if has_guard {
            self.test_count(&count, count.start, body, exit);
        } else if self.style.mazes {
            // A second entry makes it irreducible.
            let test = self.condition(0);
            self.branch_on(test, body, latch);
        } else {
            self.b.ins().jump(body, &[]);
        }

        self.b.switch_to_block(body);
        self.fetch(count, home);
        let step_first = self.c.one_in(6);
        let mut early = if step_first { std::mem::take(&mut stepped) } else { Vec::new() };
        self.step(&early);
        self.loop_body(Loop { counter, start, step, latch, exit, first_array }, nesting);
        let old = self.b.use_var(count.counter);
        stepped.push((count.counter, count.step));
        self.step(&stepped);
        for (pointer, stride) in strided {
            let old = self.b.use_var(pointer);
            let new = self.b.ins().iadd(old, stride);
            self.b.def_var(pointer, new);
        }
        // A bound stays where it is, unless the body may have had another use for the place.
        self.put_away(&count, home.filter(|home| !matches!(home, (Home::Slot(..), Kept::Bound))));
        if tests_at_top {
            self.b.ins().jump(top, &[]);
        } else {
            let count = self.fetch(count, home);
            let value = if self.c.one_in(6) { old } else { self.b.use_var(count.counter) };
            self.test_count(&count, value, body, exit);
        }

        self.b.switch_to_block(exit);
        self.arrays.truncate(first_array);
        stepped.append(&mut early);
        for (variable, _) in stepped {
            self.part(|this| {
                if this.c.one_in(4) {
                    let last = this.b.use_var(variable);
                    this.keep(last);
                }
            });
        }
    }

    /// A check of an index against a limit, as a WebAssembly front end puts before each access.
    /// It fails, if at all, somewhere in the innermost loop's run.
    pub fn bounds_check(&mut self) {
        let Loop { counter, start, step, .. } = *self.loops.last().expect("it is in a loop");
        let (counter, scale) = (self.b.use_var(counter), self.c.pick(&[1, 1, 2, 4, -1]));
        let [index, first] = [counter, start].map(|value| {
            let value = self.resize(I32, value);
            self.with_number(Imul, value, scale)
        });
        let offset = self.c.pick(&[0, 0, 1, 4, 8, -4]);
        let index = self.with_number(Iadd, index, offset);
        let reach = (self.c.i64(0..30) * step * scale).abs();
        let limit = match self.c.u8(..3) {
            0 => self.constant_of(I32, reach as u128),
            1 => self.with_number(Imul, self.trips, (step * scale).abs()),
            _ => self.with_number(Iadd, first, reach),
        };
        let condition =
            self.c.pick(&[IntCC::UnsignedGreaterThan, IntCC::UnsignedGreaterThanOrEqual]);
        let fails = self.b.ins().icmp(condition, index, limit);
        self.b.ins().trapnz(fails, TrapCode::HEAP_OUT_OF_BOUNDS);
    }

    fn step(&mut self, variables: &[(Variable, i64)]) {
        for &(variable, step) in variables {
            let old = self.b.use_var(variable);
            let (opcode, step) =
                if step < 0 && self.c.bool() { (Isub, -step) } else { (Iadd, step) };
            let new = self.with_number(opcode, old, step);
            self.b.def_var(variable, new);
        }
    }

    /// Generates the statements of `open`, and goes on in its latch.
    fn loop_body(&mut self, open: Loop, nesting: u32) {
        let (Loop { latch, exit, first_array, .. }, is_kernel) =
            (open.clone(), self.style.is_kernel);
        self.loops.push(open);
        if is_kernel && nesting > 0 && self.c.one_in(4) {
            self.part(|this| this.counted_loop(nesting - 1));
        }
        let count = if is_kernel { self.style.statements } else { self.c.usize(1..=3) };
        let nests = self.style.branches && self.c.bool();
        let has_tail = self.style.bare_accesses && first_array > 0 && self.c.bool();
        self.statements(if has_tail { count / 3 } else { count }, if nests { nesting } else { 0 });
        if has_tail {
            self.part(|this| this.after_side_exit(exit, first_array));
        }
        self.loops.pop();
        // Most front ends make no block for a latch that nothing else jumps to.
        let blocks = self.b.func.layout.blocks();
        let mut ends = blocks.filter_map(|block| self.b.func.layout.last_inst(block));
        let dfg = &self.b.func.dfg;
        let is_target = ends.any(|inst| {
            let calls = dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
            calls.iter().any(|call| call.block(&dfg.value_lists) == latch)
        });
        if is_target || self.c.one_in(8) {
            self.b.ins().jump(latch, &[]);
            self.b.switch_to_block(latch);
        }
    }

    /// A loop that ends when a value has run out of bits. It may have a second entry.
    pub fn irregular_loop(&mut self, nesting: u32) {
        let [top, middle, latch, exit] = [(); 4].map(|()| self.b.create_block());
        let (counter, start) = (self.b.declare_var(I32), self.value(I32, 1));
        let start = self.with_number(Band, start, 0x8421_0a51);
        self.b.def_var(counter, start);
        let (enters_early, second) = (self.condition(0), self.c.pick(&[middle, exit]));
        self.branch_on(enters_early, top, second);
        self.b.switch_to_block(top);
        self.statements(1, 0);
        self.b.ins().jump(middle, &[]);
        self.b.switch_to_block(middle);
        self.loop_body(Loop { counter, start, step: 1, latch, exit, first_array: 0 }, nesting);
        let old = self.b.use_var(counter);
        let new = match self.c.pick(&[Ushr, Ishl, Band]) {
            Band => {
                let less = self.with_number(Iadd, old, -1);
                self.b.ins().band(old, less)
            }
            shift => self.with_number(shift, old, 5),
        };
        self.b.def_var(counter, new);
        self.branch_on(new, top, exit);
        self.b.switch_to_block(exit);
    }
}
