//! Paths that never return, and the stores that only they observe.
//!
//! Each ends in an endless loop, but a call before the loop or in it traps or throws.

use super::Generator;
use super::access::SMALL;
use crate::memory;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Function, InstBuilder, Opcode, Value};
use hexagon_filetests::TEST_MEMORY;
use std::sync::LazyLock;

/// `%stop(array, delay)` adds the words of a small array to one that the checksum covers, and then
/// traps if `delay` is zero.
pub fn stop() -> Function {
    static STOP: LazyLock<Function> = LazyLock::new(|| {
        let text = format!(
            "function %stop(i32, i32) system_v {{
             block0(v0: i32, v1: i32):
                 v2 = iconst.i32 {}
                 v3 = iconst.i32 {SMALL}
                 v4 = iconst.i32 4
                 jump block1(v3)
             block1(v5: i32):
                 v6 = isub v5, v4
                 v7 = iadd v0, v6
                 v8 = load.i32 v7
                 v9 = load.i32 notrap aligned v2
                 v10 = rotl v9, v4
                 v11 = iadd v10, v8
                 store notrap aligned v11, v2
                 brif v6, block1(v6), block2
             block2:
                 trapz v1, user6
                 return
             }}",
            TEST_MEMORY.start as usize + memory::LOW.start
        );
        cranelift_reader::parse_functions(&text).expect("valid CLIF").remove(0)
    });
    STOP.clone()
}

impl Generator<'_, '_> {
    /// A store, a side path that never returns, and mostly a second store over the first.
    pub fn endless_path(&mut self) {
        let place = self.word_to_store();
        let store = |this: &mut Self| {
            if let Some(place) = place {
                let value = this.value(I32, 1);
                this.store_at(place, value, I32);
            }
        };
        self.part(store);
        let (test, [endless, rest]) =
            (self.rare_condition(), [(); 2].map(|()| self.b.create_block()));
        self.branch_on(test, endless, rest);
        self.arm(endless, 0..=1, 0);
        self.never_return();
        self.b.switch_to_block(rest);
        if !self.c.one_in(4) {
            self.part(store);
        }
    }

    fn never_return(&mut self) {
        let (top, delay) = (self.b.create_block(), self.b.declare_var(I32));
        let (stops_first, throws) = (self.c.bool(), self.c.bool() && self.may_throw());
        if stops_first && throws {
            self.call_throw();
        } else if stops_first {
            let now = self.constant_of(I32, 0);
            self.call_stop(now);
        }
        let rounds = self.c.u128(..4);
        let rounds = self.constant_of(I32, rounds);
        self.b.def_var(delay, rounds);
        self.b.ins().jump(top, &[]);
        self.b.switch_to_block(top);
        if self.c.bool() {
            self.part(Self::store);
        }
        if !stops_first {
            let left = self.b.use_var(delay);
            self.call_stop(left);
            let less = self.with_number(Opcode::Iadd, left, -1);
            self.b.def_var(delay, less);
        }
        self.b.ins().jump(top, &[]);
    }

    fn call_stop(&mut self, delay: Value) {
        let (callee, array) = (self.import(&stop()), self.array_for_callee(false));
        self.b.ins().call(callee, &[array, delay]);
    }
}
