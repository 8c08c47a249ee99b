//! Small counted loops that keep their state in a stack slot, as the pipeliner takes them.
//!
//! What can go wrong there depends on the exact schedule, so a function has several such loops.

use super::Generator;
use super::access::Place;
use cranelift_codegen::ir::Opcode::*;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{InstBuilder, Value};

#[derive(Clone, Copy)]
enum Step {
    Load,
    Compute,
    Write,
    ReadWord,
    ReadPair,
}

impl Generator<'_, '_> {
    pub fn state_loops(&mut self) {
        for _ in 0..if self.state.is_some() { 6 } else { 0 } {
            self.part(Self::state_loop);
        }
    }

    fn state_loop(&mut self) {
        let end = match self.c.one_in(3) {
            true => {
                let trips = self.with_number(Iadd, self.trips, 1);
                self.with_number(Ishl, trips, 2)
            }
            false => {
                let trips = self.c.u128(12..32);
                self.constant_of(I32, 4 * trips)
            }
        };
        let [body, exit] = [(); 2].map(|()| self.b.create_block());
        let (counter, zero) = (self.b.declare_var(I32), self.constant_of(I32, 0));
        self.b.def_var(counter, zero);
        self.b.ins().jump(body, &[]);
        self.b.switch_to_block(body);
        let offset = self.b.use_var(counter);

        use Step::*;
        let mut steps = vec![Load, Compute, Write, ReadPair];
        let extra = [Load, Compute, Compute, Write, Write, ReadWord, ReadPair];
        steps.extend((0..self.c.usize(..4)).map(|_| self.c.pick(&extra)));
        self.c.shuffle(&mut steps);
        // The last store waits for the longest chain, and so for a late stage.
        steps.extend([Compute, Write]);
        let mut words = vec![offset];
        for step in steps {
            let made = self.part(|this| this.state_step(step, &words));
            words.extend(made.flatten());
        }

        let next = self.with_number(Iadd, offset, 4);
        self.b.def_var(counter, next);
        let goes_on = self.b.ins().icmp(IntCC::NotEqual, next, end);
        self.b.ins().brif(goes_on, body, &[], exit, &[]);
        self.b.switch_to_block(exit);
    }

    /// `words` are those of this iteration so far, the counter first. Gives any new one.
    fn state_step(&mut self, step: Step, words: &[Value]) -> Option<Value> {
        let (state, latest) = (self.state_words(), words[words.len() - 1]);
        let (home, any) = (self.c.pick(&state), self.c.pick(words));
        match step {
            Step::Load => {
                let array = *self.arrays.first().filter(|array| !array.is_small)?;
                let start = self.base_address(array.base);
                let start = self.with_number(Band, start, -4);
                let address = self.b.ins().iadd(start, words[0]);
                let place = Place { address, offset: 0, flags: array.flags.with_aligned() };
                Some(self.load_at(place, I32, I32))
            }
            Step::Compute => {
                let opcode = self.c.pick(&[Imul, Imul, Imul, Iadd, Bxor]);
                let other = if any == latest { self.inputs[1] } else { any };
                Some(self.binary(opcode, latest, other))
            }
            Step::Write => {
                self.write_home(home, latest);
                None
            }
            Step::ReadWord => Some(self.read_home(home)),
            Step::ReadPair => {
                let pair = self.c.pick(state.as_chunks::<2>().0);
                self.read_pair(pair);
                None
            }
        }
    }
}
