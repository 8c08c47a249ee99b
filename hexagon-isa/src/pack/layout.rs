//! Orders the blocks, so that the likeliest edges fall through.
//!
//! Edges join blocks into chains, the most valuable first. Cold chains go last.

use crate::analysis::{Frequencies, Loops};
use crate::mir::{Block, Exit, Function};
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;

/// How much likelier than its sibling an edge must be for the packetizer to favour it.
const LOPSIDED: f32 = 2.5;

pub(crate) fn run(func: &mut Function) {
    let (cfg, loops) = Loops::find(func);
    let frequencies = Frequencies::new(func, &cfg, &loops);
    let mut edges: Vec<(f32, Block, Block)> = Vec::new();
    for &block in &func.order {
        let data = &func.blocks[block];
        for (index, target) in data.successors().enumerate() {
            let can_fall = !matches!(
                (data.exit, index),
                (Exit::Switch(..), _) | (Exit::EndLoop(_), 0) | (Exit::Invoke, 1..)
            );
            if !can_fall || data.cold != func.blocks[target].cold {
                continue;
            }
            edges.push((frequencies.worth_falling(func, &cfg, block, index), block, target));
        }
    }
    for position in 0..func.order.len() {
        let block = func.order[position];
        if matches!(func.blocks[block].exit, Exit::Branch(_)) {
            let [first, second] = [0, 1].map(|edge| frequencies.edge(func, block, edge));
            let is_lopsided = first.max(second) >= LOPSIDED * first.min(second);
            func.blocks[block].likely_edge = is_lopsided.then_some(u8::from(second > first));
        }
    }
    edges.sort_by(|a, b| b.0.total_cmp(&a.0));

    let mut next: SecondaryMap<Block, Option<Block>> =
        SecondaryMap::with_capacity(func.blocks.len());
    let mut is_follower = SecondaryMap::<Block, bool>::with_capacity(func.blocks.len());
    // For the first or last block of a chain, the block at its other end.
    let mut other_end = next.clone();
    for (_, from, to) in edges {
        let (first, last) = (other_end[from].unwrap_or(from), other_end[to].unwrap_or(to));
        if next[from].is_none() && !is_follower[to] && first != to {
            (next[from], is_follower[to]) = (Some(to), true);
            (other_end[first], other_end[last]) = (Some(last), Some(first));
        }
    }

    let mut firsts = loops.nested_order(func);
    firsts.retain(|&block| !is_follower[block]);
    firsts[1..].sort_by_key(|&block| func.blocks[block].cold);
    func.order = firsts
        .into_iter()
        .flat_map(|first| core::iter::successors(Some(first), |&block| next[block]))
        .collect();
}
