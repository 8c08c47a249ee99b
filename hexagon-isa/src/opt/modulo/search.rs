//! Finds a modulo schedule for a body, at the least interval that it can.
//!
//! At each interval, the values that would live too long are given copies, and then the nodes are
//! placed. A dead end starts that again with other tie-breaks, drawn from a fixed sequence.

use super::body::Body;
use super::graph::{Edge, Graph, Lifetime, Paths, least_interval};
use super::place::Placer;
use crate::mir::{Function, demand_of};
use crate::target::{Bank, PerBank, Reg, budget};
use alloc::vec;
use alloc::vec::Vec;

const ATTEMPTS: u32 = 144;
/// How many times copies are added to one body, and how many intervals are tried.
const COPY_ROUNDS: usize = 4;
const INTERVALS: usize = 4;

/// The most steps, each about a nanosecond, to spend on one loop and on one function.
const LOOP_STEPS: usize = 24_000_000;
const FUNCTION_STEPS: usize = 16 * LOOP_STEPS;

/// The steps left to spend.
pub(super) struct Budget {
    on_loop: usize,
    on_function: usize,
}

impl Budget {
    pub fn for_function() -> Budget {
        Budget { on_loop: 0, on_function: FUNCTION_STEPS }
    }

    /// Starts on another loop, unless the function has had its share.
    pub fn start_loop(&mut self) -> Option<()> {
        self.on_loop = LOOP_STEPS.min(self.on_function);
        // Even a loop that is given up at once takes some work.
        self.spend(LOOP_STEPS / 256)
    }

    fn spend(&mut self, steps: usize) -> Option<()> {
        let steps = steps.min(self.on_loop);
        self.on_loop -= steps;
        self.on_function -= steps;
        (self.on_loop > 0).then_some(())
    }
}

pub(super) struct Schedule {
    /// The kernel's packets. Each lists its nodes in an order in which they could run one by one.
    pub rows: Vec<Vec<usize>>,
    pub stage_of: Vec<usize>,
    pub stages: usize,
    /// How long the kernel takes, stalls included.
    pub cycles: usize,
}

impl Schedule {
    pub fn packets(&self) -> usize {
        self.rows.len()
    }
}

pub(super) fn slot_bound(body: &Body) -> usize {
    demand_of(body.nodes.iter().map(|node| &node.inst)).packets()
}

/// `limits` are the longest interval and the most stages that are of any use.
pub(super) fn run(
    func: &mut Function,
    body: &Body,
    tested: bool,
    limits: (usize, usize),
    budget: &mut Budget,
) -> Option<(Body, Schedule)> {
    let (count, floor) = (body.nodes.len(), slot_bound(body));
    let longest = limits.0.min(2 * count);
    if floor > longest || limits.1 == 0 {
        return None;
    }
    let graph = Graph::new(body, tested);
    let tight = least_interval(count, &graph.edges, |edge| edge.least, floor, longest)?;
    let smooth = least_interval(count, &graph.edges, |edge| edge.latency, tight, 2 * count)?;
    let mut search = |from: usize, to: usize, stalls: bool| {
        let mut intervals = (from..=to).take(INTERVALS);
        intervals.find_map(|interval| {
            let problem =
                Problem { tested, interval: interval as i32, stalls, most_stages: limits.1 as i32 };
            problem.solve(func, body.clone(), budget)
        })
    };
    // Where a recurrence stalls whatever is done, fewer packets may take no more cycles.
    let found = [search(smooth, longest.max(smooth), false), search(tight, smooth - 1, true)];
    found.into_iter().flatten().min_by_key(|(_, schedule)| (schedule.cycles, schedule.packets()))
}

struct Problem {
    tested: bool,
    interval: i32,
    /// Whether the edges on cycles may be shorter than their latency.
    stalls: bool,
    most_stages: i32,
}

impl Problem {
    fn length(&self, edge: &Edge, is_shortened: bool) -> (usize, usize, i32) {
        (
            edge.from,
            edge.to,
            if is_shortened { edge.least } else { edge.latency } - edge.distance * self.interval,
        )
    }

    fn paths(&self, count: usize, graph: &Graph) -> Option<Paths> {
        let paths =
            Paths::new(count, graph.edges.iter().map(|edge| self.length(edge, self.stalls)))?;
        if !self.stalls {
            return Some(paths);
        }
        Paths::new(
            count,
            graph
                .edges
                .iter()
                .map(|edge| self.length(edge, paths.between(edge.to, edge.from).is_some())),
        )
    }

    fn solve(
        &self,
        func: &mut Function,
        mut body: Body,
        budget: &mut Budget,
    ) -> Option<(Body, Schedule)> {
        for _ in 0..=COPY_ROUNDS {
            let count = body.nodes.len();
            budget.spend(count * count * (count / 2 + 16))?;
            if slot_bound(&body) > self.interval as usize {
                return None;
            }
            let graph = Graph::new(&body, self.tested);
            let mut paths = self.paths(count, &graph)?;
            let mut lifetimes = graph.lifetimes(&body);
            // Those with the least room first: a copy then goes to a reader that is far from its writer.
            lifetimes.sort_by_key(|lifetime| {
                (lifetime.edge.distance, paths.between(lifetime.edge.to, lifetime.edge.from))
            });
            let unmet = lifetimes.iter().filter(|lifetime| {
                let (from, to, length) = self.length(&lifetime.edge, false);
                !paths.try_add(from, to, length)
            });
            let unmet: Vec<Lifetime> = unmet.copied().collect();
            if unmet.is_empty() {
                let orders: Vec<Edge> = graph
                    .edges
                    .iter()
                    .copied()
                    .chain(lifetimes.iter().map(|lifetime| lifetime.edge))
                    .collect();
                let schedule = self.best_placement(&body, &graph, &orders, &paths, budget)?;
                return Some((body, schedule));
            }
            self.add_copies(func, &mut body, &paths, &unmet);
        }
        None
    }

    fn add_copies(&self, func: &mut Function, body: &mut Body, paths: &Paths, unmet: &[Lifetime]) {
        let (mut copies, mut untied): (Vec<(Reg, Reg)>, Vec<usize>) = (Vec::new(), Vec::new());
        for &Lifetime { edge, read, middle } in unmet {
            let chain = paths.between(edge.to, read.writer).unwrap_or(0);
            if let Some(middle) =
                middle.filter(|_| chain + 1 > (edge.distance + read.age) * self.interval)
            {
                if !untied.contains(&middle) {
                    body.untie(func, middle);
                    untied.push(middle);
                }
                continue;
            }
            let known = copies.iter().find(|copy| copy.0 == read.operand).map(|copy| copy.1);
            let copy = known.unwrap_or_else(|| body.copy_of(func, read.operand));
            copies.push((read.operand, copy));
            let inst = &mut body.nodes[read.reader].inst;
            let tied = inst.ties().next().map(|tie| tie.1);
            inst.map_uses(|reg| if reg == read.operand && Some(reg) != tied { copy } else { reg });
        }
    }

    /// The first few attempts that succeed are compared by their stages.
    fn best_placement(
        &self,
        body: &Body,
        graph: &Graph,
        orders: &[Edge],
        paths: &Paths,
        budget: &mut Budget,
    ) -> Option<Schedule> {
        let placer = Placer::new(body, graph, paths, self.interval, self.most_stages);
        let attempts = (0..ATTEMPTS).map_while(|seed| {
            budget.spend(8 * body.nodes.len() * body.nodes.len())?;
            Some(placer.place(seed).and_then(|times| self.finish(body, graph, orders, &times)))
        });
        attempts
            .flatten()
            .take(6)
            .min_by_key(|schedule| (schedule.cycles, schedule.packets(), schedule.stages))
    }

    fn finish(
        &self,
        body: &Body,
        graph: &Graph,
        orders: &[Edge],
        times: &[i32],
    ) -> Option<Schedule> {
        let start = *times.iter().min()?;
        let times: Vec<i32> = times.iter().map(|time| time - start).collect();
        let slack = |edge: &Edge| times[edge.to] + edge.distance * self.interval - times[edge.from];
        let within_packet: Vec<&Edge> =
            orders.iter().filter(|edge| edge.from != edge.to && slack(edge) == 0).collect();
        let mut rows = Vec::new();
        for row in 0..self.interval {
            let mut left: Vec<usize> =
                (0..times.len()).filter(|&node| times[node] % self.interval == row).collect();
            let mut order = Vec::new();
            while !left.is_empty() {
                // Two nodes that each overwrite the other's operand have no such order.
                let is_free = |&node: &usize| {
                    !within_packet.iter().any(|edge| edge.to == node && left.contains(&edge.from))
                };
                order.push(left.remove(left.iter().position(is_free)?));
            }
            rows.extend((!order.is_empty()).then_some(order));
        }
        let stage_of: Vec<usize> =
            times.iter().map(|time| (time / self.interval) as usize).collect();
        let stages = stage_of.iter().max()? + 1;
        let cycles = cycles(&rows, &stage_of, &graph.edges);
        self.has_registers(body, graph, &times).then_some(Schedule {
            rows,
            stage_of,
            stages,
            cycles,
        })
    }

    fn has_registers(&self, body: &Body, graph: &Graph, times: &[i32]) -> bool {
        let mut always = PerBank::<usize>::default();
        always[Bank::General] = body.pointers.len();
        graph.invariants.iter().for_each(|&reg| always[reg.bank()] += 1);
        let mut live = vec![always; self.interval as usize];
        for (writer, node) in body.nodes.iter().enumerate() {
            for value in
                node.inst.defs().iter().filter(|def| def.is_virtual()).flat_map(|def| def.parts())
            {
                let reads = graph.reads.iter().filter(|read| read.value == value);
                let end = reads
                    .map(|read| times[read.reader] + read.age * self.interval)
                    .max()
                    .unwrap_or(0);
                (times[writer]..end.max(times[writer] + 1))
                    .for_each(|time| live[(time % self.interval) as usize][value.bank()] += 1);
            }
        }
        // Predicates that cross the back edge leave the allocator less choice.
        let mut spare = PerBank::<usize>::default();
        spare[Bank::Predicate] = usize::from(live[live.len() - 1][Bank::Predicate] > 0);
        let fits = |live: &PerBank<usize>, bank| live[bank] + spare[bank] <= budget::at_once(bank);
        live.iter().all(|live| Bank::ALL.into_iter().all(|bank| fits(live, bank)))
    }
}

/// Runs the kernel a few times on paper, and says how long the last ones took.
fn cycles(rows: &[Vec<usize>], stage_of: &[usize], edges: &[Edge]) -> usize {
    const ROUNDS: usize = 6;
    let mut row_of = vec![0; stage_of.len()];
    rows.iter()
        .enumerate()
        .for_each(|(row, nodes)| nodes.iter().for_each(|&node| row_of[node] = row));
    let slow: Vec<&Edge> = edges.iter().filter(|edge| edge.latency > 1).collect();
    let mut issued: Vec<usize> = Vec::new();
    for packet in 0..ROUNDS * rows.len() {
        let waits =
            slow.iter().filter(|edge| row_of[edge.to] == packet % rows.len()).filter_map(|edge| {
                let rounds_back = stage_of[edge.to] + edge.distance as usize - stage_of[edge.from];
                let round = (packet / rows.len()).checked_sub(rounds_back)?;
                Some(issued.get(round * rows.len() + row_of[edge.from])? + edge.latency as usize)
            });
        issued.push(waits.chain([issued.last().map_or(0, |last| last + 1)]).max().unwrap_or(0));
    }
    (issued[issued.len() - 1] - issued[issued.len() - 1 - 2 * rows.len()]).div_ceil(2)
}
