//! Gives each node of a body a time, at one interval.
//!
//! The longest paths between all nodes give each node an exact window once others are placed. The
//! node with the narrowest window goes next, into the first packet of its window that has room.

use super::body::Body;
use super::graph::{Graph, Paths};
use crate::mir::{Inst, Placed};
use crate::schedule::Bundle;
use alloc::vec;
use alloc::vec::Vec;
use smallvec::SmallVec;

/// What every attempt knows of a node.
struct Node {
    item: Placed,
    /// The longest paths to it and from it.
    depth: i32,
    height: i32,
    /// How long its placing can wait: the more slots and units can take it, the longer.
    ease: i32,
    /// The nodes whose results it reads, and those that read its own.
    writers: SmallVec<[usize; 4]>,
    readers: SmallVec<[usize; 4]>,
}

pub(super) struct Placer<'a> {
    nodes: Vec<Node>,
    paths: &'a Paths,
    interval: i32,
    most_stages: i32,
}

impl<'a> Placer<'a> {
    pub fn new(
        body: &Body,
        graph: &Graph,
        paths: &'a Paths,
        interval: i32,
        most_stages: i32,
    ) -> Self {
        let all = 0..body.nodes.len();
        let nodes = body.nodes.iter().enumerate().map(|(index, node)| Node {
            item: Placed::new(node.inst, index),
            depth: all.clone().filter_map(|other| paths.between(other, index)).max().unwrap_or(0),
            height: all.clone().filter_map(|other| paths.between(index, other)).max().unwrap_or(0),
            ease: ease(&node.inst),
            writers: SmallVec::new(),
            readers: SmallVec::new(),
        });
        let mut nodes: Vec<Node> = nodes.collect();
        for read in &graph.reads {
            nodes[read.reader].writers.push(read.writer);
            nodes[read.writer].readers.push(read.reader);
        }
        Placer { nodes, paths, interval, most_stages }
    }

    /// One attempt. `seed` breaks the ties.
    pub fn place(&self, seed: u32) -> Option<Vec<i32>> {
        let Placer { nodes, paths, interval, .. } = self;
        let mut state = seed.wrapping_mul(0x9e37_79b9);
        let mut random = |below: u32| {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            if seed == 0 { 0 } else { ((state >> 16) % below) as i32 }
        };
        let deepest = nodes.iter().map(|node| node.depth).max().unwrap_or(0);
        let stages = deepest / interval + 1 + seed as i32 / 16 % 3;
        let end = stages.min(self.most_stages) * interval - 1;
        let waiting = nodes.iter().enumerate().map(|(index, node)| Waiting {
            index,
            first: node.depth,
            last: end - node.height,
            ease: node.ease + random(6),
        });
        let mut waiting: Vec<Waiting> = waiting.collect();

        let mut rows = vec![Bundle::default(); *interval as usize];
        let mut times = vec![-1; nodes.len()];
        let rank =
            |node: &Waiting| (4 * (node.last - node.first).min(*interval) + node.ease, node.first);
        while let Some(next) = (0..waiting.len()).min_by_key(|&next| rank(&waiting[next])) {
            let Waiting { index, first, last, .. } = waiting.remove(next);
            let Node { item, writers, readers, .. } = &nodes[index];
            // Lifetimes stay short if a node goes near to whichever of its neighbours are placed.
            let placed =
                |others: &[usize]| others.iter().filter(|&&other| times[other] >= 0).count();
            let from_end =
                placed(readers) > placed(writers) || writers.is_empty() && random(2) == 0;
            let choices = (last - first + 1).min(*interval);
            let skip = i32::from(random(5) == 1);
            let mut candidates = (0..choices)
                .map(|step| (step + skip) % choices)
                .map(|step| if from_end { last - step } else { first + step });
            let time = candidates.find(|time| rows[(time % interval) as usize].try_add(*item))?;
            times[index] = time;
            for other in &mut waiting {
                if let Some(length) = paths.between(index, other.index) {
                    other.first = other.first.max(time + length);
                }
                if let Some(length) = paths.between(other.index, index) {
                    other.last = other.last.min(time - length);
                }
            }
        }
        Some(times)
    }
}

fn ease(inst: &Inst) -> i32 {
    let row = inst.row();
    let places =
        if row.is_hvx() { row.slots.len().min(row.units.len() as _) } else { row.slots.len() };
    2 * (places as i32 - inst.words() as i32)
}

/// A node that has no time yet, with its window.
struct Waiting {
    index: usize,
    first: i32,
    last: i32,
    ease: i32,
}
