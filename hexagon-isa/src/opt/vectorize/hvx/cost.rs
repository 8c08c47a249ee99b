//! Guesses, in packets, the count from which the vector loop is the quicker.

use super::Outcome;
use crate::analysis::CountedLoop;
use crate::mir::{Block, Function};
use alloc::vec::Vec;

/// How many instructions share a packet: in a scalar loop, in a round, and in the code round the rounds.
const SCALAR_WIDTH: f32 = 3.5;
const ROUND_WIDTH: f32 = 2.0;
const SETUP_WIDTH: f32 = 2.0;
/// What the pair vectoriser spends round its own loop, if the count is unknown.
const PAIR_SETUP: f32 = 12.0;
/// How often an inner loop is taken to turn.
const USUAL_TURNS: f32 = 16.0;
/// The share of a round that is never worth starting, whatever the estimate says.
const LEAST_SHARE: i32 = 8;

/// `written` are all the new blocks, and `versions` those of each version of a full round.
pub(super) fn least_trips(
    func: &Function,
    this: &CountedLoop,
    written: &[Block],
    versions: &[Vec<Block>],
    lanes: i32,
) -> Outcome<i32> {
    let is_nest = this.blocks.iter().any(|&block| block != this.header && is_loop(func, block));
    let size = |blocks: &[Block]| -> f32 {
        let weight = |block| if is_nest && is_loop(func, block) { USUAL_TURNS } else { 1.0 };
        blocks.iter().map(|&block| func.blocks[block].insts.len() as f32 * weight(block)).sum()
    };
    // The pair vectoriser may halve it again for narrow lanes.
    let iteration = size(&this.blocks) / SCALAR_WIDTH / if lanes > 32 { 2.0 } else { 1.0 };
    let rounds = || versions.iter().map(|round| size(round));
    if rounds().fold(0.0, f32::max) / ROUND_WIDTH > iteration * lanes as f32 / 2.0 {
        return Err("its vector form would save too little");
    }
    let setup = (size(written) - rounds().sum::<f32>()) / SETUP_WIDTH;
    let extra = setup - if lanes > 32 && this.known_trips().is_none() { PAIR_SETUP } else { 0.0 };
    let least = ((extra / iteration) as i32).max(lanes / LEAST_SHARE + 1);
    match this.known_trips() {
        Some(trips) if trips < least as u32 => Err("its count is too short"),
        _ => Ok(least),
    }
}

fn is_loop(func: &Function, block: Block) -> bool {
    func.blocks[block].edges.first().is_some_and(|edge| edge.target == block)
        && func.blocks[block].edges.len() == 2
}
