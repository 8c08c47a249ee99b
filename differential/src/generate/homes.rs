//! Words that live outside SSA form: in a stack slot, or in the pinned register.

use super::Generator;
use cranelift_codegen::ir::Opcode::*;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, StackSlot, Value};
use cranelift_codegen::ir::{StackSlotData, StackSlotKind};

/// How many words of state there are. With so few, statements often meet at one.
const STATE_WORDS: i32 = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    Pinned,
    /// A slot, and an offset in it.
    Slot(StackSlot, i32),
}

impl Generator<'_, '_> {
    pub fn write_home(&mut self, home: Home, value: Value) {
        match home {
            Home::Pinned => self.b.ins().set_pinned_reg(value),
            Home::Slot(slot, offset) => {
                let address = self.b.ins().stack_addr(I32, slot, 0);
                self.b.ins().store(MemFlagsData::trusted(), value, address, offset)
            }
        };
    }

    pub fn read_home(&mut self, home: Home) -> Value {
        match home {
            Home::Pinned => self.b.ins().get_pinned_reg(I32),
            Home::Slot(slot, offset) => {
                let address = self.b.ins().stack_addr(I32, slot, 0);
                self.b.ins().load(I32, MemFlagsData::trusted(), address, offset)
            }
        }
    }

    fn slot_of_words(&mut self, words: i32) -> StackSlot {
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, 4 * words as u32, 3);
        self.b.create_sized_stack_slot(data)
    }

    /// At times, a home for a loop's counter or bound, if that is a word.
    pub fn home_for(&mut self, value: Value) -> Option<Home> {
        match self.c.u8(..8) {
            _ if self.type_of(value) != I32 => None,
            0 | 1 if self.style.pinned_register => Some(Home::Pinned),
            2 if self.style.slot_state => Some(Home::Slot(self.slot_of_words(1), 0)),
            _ => None,
        }
    }

    /// The same number, which has perhaps been through the pinned register.
    pub fn perhaps_pinned(&mut self, value: Value) -> Value {
        if !(self.c.keep() & self.c.bool() && self.style.pinned_register)
            || self.type_of(value) != I32
        {
            return value;
        }
        self.write_home(Home::Pinned, value);
        self.read_home(Home::Pinned)
    }

    /// Reads the pinned register, writes it, or both.
    pub fn use_pinned(&mut self) {
        let old = self.read_home(Home::Pinned);
        let new = match self.c.u8(..4) {
            0 => return self.keep(old),
            1 => self.constant(I32),
            2 => {
                let step = self.c.i64(-8..=8);
                self.with_number(Iadd, old, step)
            }
            _ => self.value(I32, 1),
        };
        self.write_home(Home::Pinned, new);
        if self.c.bool() {
            let opcode = self.c.pick(&[Isub, Bxor, Umin]);
            let now = self.read_home(Home::Pinned);
            let both = self.binary(opcode, now, old);
            self.keep(both);
        }
    }

    /// Makes the slot of state, like a small structure that a front end left in memory.
    pub fn declare_state(&mut self) {
        let slot = self.slot_of_words(STATE_WORDS);
        for word in 0..STATE_WORDS {
            let value = self.with_number(Imul, self.trips, (2 * word + 3).into());
            self.write_home(Home::Slot(slot, 4 * word), value);
        }
        self.state = Some(slot);
    }

    /// The words of the state, if there is any.
    pub fn state_words(&self) -> Vec<Home> {
        let words = |slot| (0..STATE_WORDS).map(move |word| Home::Slot(slot, 4 * word));
        self.state.into_iter().flat_map(words).collect()
    }

    /// Reads two neighbouring words of the state as a pair, changes some, or both.
    pub fn use_state(&mut self) {
        let words = self.state_words();
        let pair = self.c.pick(words.as_chunks::<2>().0);
        if !self.c.one_in(3) {
            self.part(|this| this.read_pair(pair));
        }
        let home = self.c.pick(&[pair[0], pair[1], pair[1]]);
        self.part(|this| match this.c.u8(..8) {
            0 => this.write_pair(pair),
            1 | 2 => {
                let (opcode, other) = (this.c.pick(&[Iadd, Bxor, Imul]), this.c.pick(&words));
                let (old, term) = (this.read_home(other), this.value(I32, 1));
                let new = this.binary(opcode, old, term);
                this.write_home(home, new);
            }
            _ => {
                // Products are slow, so their store lands in a late stage of a pipelined loop.
                let mut new = this.varying(I32, 0);
                for _ in 0..this.c.u8(1..=2) {
                    let factor = this.varying(I32, 0);
                    new = this.b.ins().imul(new, factor);
                }
                this.write_home(home, new);
            }
        });
    }

    pub fn read_pair(&mut self, pair: [Home; 2]) {
        let [low, high] = pair.map(|home| self.read_home(home));
        let [low, high] = [low, high].map(|word| self.b.ins().uextend(I64, word));
        let high = self.with_number(Ishl, high, 32);
        let both = self.b.ins().bor(high, low);
        self.accumulate(both);
    }

    fn write_pair(&mut self, pair: [Home; 2]) {
        let both = self.value(I64, 1);
        let high = self.with_number(Ushr, both, 32);
        for (home, half) in pair.into_iter().zip([both, high]) {
            let word = self.b.ins().ireduce(I32, half);
            self.write_home(home, word);
        }
    }
}
