//! Finds the loops in decoded code, and says how tight each inner one is.

use super::bound;
use crate::target::{Kind, Op, Packet, Word};
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use smallvec::SmallVec;

/// The most packets that the search for an inner loop's body visits.
const MAX_BODY: usize = 2000;

/// For each packet, by index, the packets that can come next. The one that follows it is first.
type Graph = Vec<SmallVec<[usize; 2]>>;

/// A comment for the first packet of each loop. `entries` are the packets whose address is taken,
/// and `target` gives the packet that an instruction names.
pub(super) fn describe(
    packets: &[Packet],
    entries: &[usize],
    target: impl Fn(&Packet, u32, &Word) -> Option<usize>,
) -> BTreeMap<usize, String> {
    let successors = successors(packets, entries, target);
    let mut predecessors: Graph = vec![SmallVec::new(); packets.len()];
    for (from, next) in successors.iter().enumerate() {
        next.iter().for_each(|&to| predecessors[to].push(from));
    }
    let latches = back_edges(&successors, entries);
    let comment = |header: usize| {
        let Some(body) = inner_body(header, &latches, &predecessors) else {
            return "loop".into();
        };
        let (mut path, mut at, mut forks) = (Vec::new(), header, false);
        while path.len() < body.len() && (path.is_empty() || at != header) {
            path.push(&packets[at]);
            let mut inside = successors[at].iter().filter(|next| body.contains(next));
            at = inside.next().copied().unwrap_or(header);
            forks |= inside.next().is_some();
        }
        let (slots, dependences) = (bound::by_slots(&path), bound::by_dependences(&path));
        format!(
            "inner loop: {} packet{} an iteration{}; bound {} (slots {slots}, dependences {dependences})",
            path.len(),
            if path.len() == 1 { "" } else { "s" },
            if forks { " on its straight path" } else { "" },
            slots.max(dependences)
        )
    };
    latches.keys().map(|&header| (header, comment(header))).collect()
}

fn successors(
    packets: &[Packet],
    entries: &[usize],
    target: impl Fn(&Packet, u32, &Word) -> Option<usize>,
) -> Graph {
    let mut set_ups = BTreeMap::new();
    let mut graph: Graph = vec![SmallVec::new(); packets.len()];
    for (index, packet) in packets.iter().enumerate() {
        if index + 1 < packets.len() && !packet.ends_path() {
            graph[index].push(index + 1);
        }
        for (offset, word) in packet.placed() {
            match (target(packet, offset, word), word.loop_set_up()) {
                (Some(start), Some(n)) => _ = set_ups.insert(index, (n, start)),
                (Some(to), _) if word.op.row().kind == Kind::Jump => graph[index].push(to),
                _ => {}
            }
        }
    }
    // Every path to a loop's end has the same set-up, so the first to get there will do.
    let mut seen = [vec![false; packets.len()], vec![false; packets.len()]];
    for (&set_up, &(n, start)) in &set_ups {
        let mut pending = vec![start];
        while let Some(index) = pending.pop() {
            let resets = index == set_up || set_ups.get(&index).is_some_and(|other| other.0 == n);
            if resets || core::mem::replace(&mut seen[n][index], true) {
                continue;
            }
            let is_switch = packets[index].words.iter().any(|word| word.op == Op::Jumpr);
            if packets[index].ends_loop[n] {
                graph[index].push(start);
            } else {
                pending.extend(graph[index].iter().chain(if is_switch { entries } else { &[] }));
            }
        }
    }
    graph
}

/// For each loop header, the packets that go back to it: a depth-first walk meets it again there.
fn back_edges(successors: &Graph, entries: &[usize]) -> BTreeMap<usize, Vec<usize>> {
    let mut latches = BTreeMap::<usize, Vec<usize>>::new();
    let (mut seen, mut open) = (vec![false; successors.len()], vec![false; successors.len()]);
    for root in (0..successors.len().min(1)).chain(entries.iter().copied()) {
        let mut stack = if seen[root] { vec![] } else { vec![(root, 0)] };
        while let Some((packet, edge)) = stack.pop() {
            (seen[packet], open[packet]) = (true, edge < successors[packet].len());
            let Some(&next) = successors[packet].get(edge) else { continue };
            stack.push((packet, edge + 1));
            if open[next] {
                latches.entry(next).or_default().push(packet);
            } else if !seen[next] {
                stack.push((next, 0));
            }
        }
    }
    latches
}

/// The packets of the loop at `header`, unless another loop lies among them.
fn inner_body(
    header: usize,
    latches: &BTreeMap<usize, Vec<usize>>,
    predecessors: &Graph,
) -> Option<BTreeSet<usize>> {
    let (mut body, mut pending) = (BTreeSet::from([header]), latches[&header].clone());
    while let Some(packet) = pending.pop() {
        if body.insert(packet) {
            if latches.contains_key(&packet) || body.len() > MAX_BODY {
                return None;
            }
            pending.extend(&predecessors[packet]);
        }
    }
    Some(body)
}
