//! How many words may be in registers.

use crate::analysis::{Frequencies, Liveness};
use crate::mir::{Block, Function, Inst};
use crate::target::abi::CALLEE_SAVED;
use crate::target::{Bank, Kind, Reg};
use alloc::vec;
use alloc::vec::Vec;

/// One register in so many is kept spare, since the values that cross edges leave gaps.
const REGISTERS_PER_SPARE: usize = 14;
/// A callee-saved register pays if it keeps a value across this many calls in one run of the function.
const CALLS_WORTH_SAVING: f32 = 0.2;

pub(super) struct Room {
    pub at_once: usize,
    /// The callee-saved words to use across calls.
    saved: usize,
}

impl Room {
    /// `None` if everything fits.
    pub fn if_crowded(
        func: &Function,
        liveness: &Liveness,
        frequencies: &Frequencies,
    ) -> Option<Room> {
        let all = func.frame.allocatable.len();
        let savable = (func.frame.allocatable & CALLEE_SAVED).len();
        // For each number of callee-saved words, how often a call needs just so many, or more than there are.
        let (mut needs, mut most): (Vec<Option<f32>>, usize) = (vec![None; savable + 2], 0);
        let mut live_in: Vec<Option<Block>> = vec![None; func.units()];
        for &block in &func.order {
            let mut mark = |reg: Reg, state: Option<Block>, count: &mut usize| {
                for unit in reg.units().filter(|_| reg.is_virtual() && reg.bank() == Bank::General)
                {
                    let was_live = core::mem::replace(&mut live_in[unit], state) == Some(block);
                    *count = *count + usize::from(state.is_some()) - usize::from(was_live);
                }
            };
            let mut count = 0;
            liveness.out(block).iter().for_each(|&reg| mark(reg, Some(block), &mut count));
            for inst in func.blocks[block].insts.iter().rev() {
                most = most.max(count);
                func.each_def(inst, |reg| mark(reg, None, &mut count));
                if let Some(free) = (Room { at_once: 0, saved: 0 }).across(func, inst) {
                    let need = count.saturating_sub(free).min(savable + 1);
                    *needs[need].get_or_insert(0.0) += frequencies.block(block);
                }
                func.each_use(inst, |reg| mark(reg, Some(block), &mut count));
            }
            most = most.max(count);
        }
        let mut calls = 0.0;

        let paying = (0..needs.len()).rev().find(|&need| {
            calls += needs[need].unwrap_or(0.0);
            calls >= CALLS_WORTH_SAVING
        });
        let saved = paying.unwrap_or(0).max((most + savable).saturating_sub(all));
        let room = Room {
            at_once: all - all / REGISTERS_PER_SPARE,
            saved: saved.next_multiple_of(2).min(savable),
        };
        (most > room.at_once || needs[room.saved + 1..].iter().any(Option::is_some)).then_some(room)
    }

    /// The words that can be live across `inst`, if it is a call.
    pub fn across(&self, func: &Function, inst: &Inst) -> Option<usize> {
        let call = func.call_of(inst).filter(|_| inst.kind() == Kind::Call)?;
        let kept = func.frame.allocatable - call.clobbers;
        Some((kept - CALLEE_SAVED).len() + (kept & CALLEE_SAVED).len().min(self.saved))
    }
}
