//! Blocks that branch among themselves at random, which makes irreducible loops.

use super::Generator;
use super::loops::Loop;
use cranelift_codegen::ir::Opcode::{Band, Iadd};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Block, InstBuilder, JumpTableData};

impl Generator<'_, '_> {
    /// A maze has several entries. Each block that can go back counts down, so it ends.
    pub fn maze(&mut self, nesting: u32) {
        let blocks: Vec<Block> = (0..self.c.usize(2..=5)).map(|_| self.b.create_block()).collect();
        let (exit, counter) = (self.b.create_block(), self.b.declare_var(I32));
        let start = self.with_number(Band, self.trips, if self.loops.is_empty() { 15 } else { 3 });
        self.b.def_var(counter, start);
        self.branch_among(blocks[0], &blocks[1..]);
        let first_array = self.arrays.len();
        self.loops.push(Loop { counter, start, step: -1, latch: exit, exit, first_array });
        for (index, &block) in blocks.iter().enumerate() {
            self.arm(block, 1..=2, nesting);
            let Some(&next) = blocks.get(index + 1).filter(|_| self.c.bool()) else {
                let (old, goes_on) = (self.b.use_var(counter), self.b.create_block());
                let new = self.with_number(Iadd, old, -1);
                self.b.def_var(counter, new);
                let has_fuel = self.compare_with(IntCC::SignedGreaterThan, new, 0);
                self.branch_on(has_fuel, goes_on, blocks.get(index + 1).copied().unwrap_or(exit));
                self.b.switch_to_block(goes_on);
                let back = self.c.pick(&blocks[..=index]);
                self.branch_among(back, &blocks);
                continue;
            };
            self.branch_among(next, &blocks[index + 1..]);
        }
        self.loops.pop();
        self.b.switch_to_block(exit);
    }

    /// Goes to `first`, or to some of `others`.
    fn branch_among(&mut self, first: Block, others: &[Block]) {
        if !self.c.one_in(4) {
            let (test, second) = (self.condition(0), self.c.pick(others));
            return self.branch_on(test, first, second);
        }
        let index = self.value(I32, 1);
        let index = self.with_number(Band, index, 3);
        let targets = [first, self.c.pick(others), self.c.pick(others), self.c.pick(others)];
        let calls = targets.map(|to| self.b.func.dfg.block_call(to, &[]));
        let table = self.b.create_jump_table(JumpTableData::new(calls[0], &calls[1..]));
        self.b.ins().br_table(index, table);
    }
}
