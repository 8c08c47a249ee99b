//! Fixes the guesses at branches.

use crate::analysis::Frequencies;
use crate::mir::{Exit, Function};

impl Frequencies {
    /// Records each branch's chances, so that later passes agree with this one whatever they see.
    pub fn settle(&self, func: &mut Function) {
        for position in 0..func.order.len() {
            let block = func.order[position];
            if matches!(func.blocks[block].exit, Exit::Branch(_)) {
                func.blocks[block].first_chance = Some(self.chance(func, block, 0));
            }
        }
    }
}
