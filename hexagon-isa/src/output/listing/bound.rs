//! The fewest packets in which any schedule could run one iteration of a loop's instructions.

use crate::target::{Demand, Op, Packet, Reg, Word};
use alloc::vec::Vec;

fn instructions<'a>(path: &[&'a Packet]) -> impl Iterator<Item = &'a Word> {
    path.iter().flat_map(|packet| &packet.words).filter(|word| word.op != Op::Nop)
}

pub(super) fn by_slots(path: &[&Packet]) -> usize {
    let mut demand = Demand::default();
    instructions(path).for_each(|word| demand.add(word.op.row(), 1 + usize::from(word.extended)));
    demand.share_words(path.iter().filter(|packet| packet.has_duplex).count());
    demand.packets().max(1)
}

/// A value that flows from one instruction to another.
struct Dependence {
    from: usize,
    to: usize,
    latency: isize,
    /// Whether it flows into the next iteration.
    carried: bool,
}

/// The longest chain of register values that feeds itself, in packets an iteration, stalls
/// included. Values that pass through memory are not followed.
pub(super) fn by_dependences(path: &[&Packet]) -> usize {
    let dependences = dependences(path);
    let count = instructions(path).count();
    let rounds = dependences.iter().filter(|dependence| dependence.carried).count() + 2;
    // With too short an interval the start times never settle.
    let settles = |interval: isize| {
        let mut start = alloc::vec![0; count];
        (0..rounds.min(Reg::FIRST_VIRTUAL) * 2).any(|_| {
            let mut settled = true;
            for &Dependence { from, to, latency, carried } in &dependences {
                let ready = start[from] + latency - if carried { interval } else { 0 };
                settled &= ready <= start[to];
                start[to] = ready.max(start[to]);
            }
            settled
        })
    };
    let intervals: Vec<isize> = (1..=2 * path.len() as isize).collect();
    1 + intervals.partition_point(|&interval| !settles(interval))
}

fn dependences(path: &[&Packet]) -> Vec<Dependence> {
    let words: Vec<&Word> = instructions(path).collect();
    // For each unit: the instruction that wrote it last, as which result, and in which iteration.
    let mut writers = [None; Reg::FIRST_VIRTUAL];
    let mut found = Vec::new();
    for iteration in 0..2 {
        let mut first = 0;
        for packet in path {
            let members = first..first + instructions(&[packet]).count();
            first = members.end;
            let before = writers;
            for index in members.clone() {
                for (result, reg) in words[index].written().enumerate() {
                    reg.units().for_each(|unit| writers[unit] = Some((index, result, iteration)));
                }
            }
            for to in members.filter(|_| iteration == 1) {
                let (word, row) = (words[to], words[to].op.row());
                let operands = (usize::from(row.defs)..row.regs.len())
                    .map(|n| (word.regs[n], Some(n), row.regs[n].new_value));
                for (reg, operand, is_new) in operands.chain([(word.guard, None, word.dot_new)]) {
                    let writers = if is_new { &writers } else { &before };
                    for (from, result, when) in reg.units().filter_map(|unit| writers[unit]) {
                        let latency = words[from].op.row().latency(result, row, operand);
                        let latency = if is_new { 0 } else { latency.into() };
                        found.push(Dependence { from, to, latency, carried: when == 0 });
                    }
                }
            }
        }
    }
    found
}
