//! Lets a loop that only looks for something skip the iterations that would not leave it.
//!
//! ```text
//! while memub(p) != c: p += 1    =>    a few iterations; p += the bytes before a match, by vectors; the loop
//! ```
//!
//! A step reads each array from its pointer to the end of that aligned vector, which cannot fault.
//! The loop itself then finds the way out. Searches are often short, so the first iterations stay scalar.

use super::arrays::{Place, Records};
use super::graph::{ANY, Graph, Kind, Node};
use super::read::Survey;
use super::write::{Analysis, Form, Writer};
use super::{ON_HVX, Outcome, analyse, each_loop, writer};
use crate::analysis::Loops;
use crate::edit::{Renaming, clone_region};
use crate::mir::{Edge, Env, Function};
use crate::target::Operator::*;
use crate::target::{Op, VECTOR_BYTES};
use alloc::vec::Vec;

/// How many iterations come before the vectors, and the most instructions that one may have.
const SCALAR_ITERATIONS: i32 = 6;
const MAX_BODY: usize = 24;

pub(crate) fn run(func: &mut Function, env: &mut Env) -> bool {
    each_loop(func, env, &ON_HVX, looks_like_search, skip_ahead)
}

/// Whether it loads and never stores, and a branch on what it loads may leave it.
fn looks_like_search(func: &Function, loops: &Loops, index: usize) -> bool {
    let this = &loops.all[index];
    let (mut loaded, mut leaves, mut size) = (Vec::new(), false, 0);
    for data in this.blocks.iter().map(|&block| &func.blocks[block]) {
        size += data.insts.len();
        if size > MAX_BODY || data.insts.iter().any(|inst| inst.kind().is_store()) {
            return false;
        }
        for inst in &data.insts {
            if inst.accesses_memory() || inst.uses().iter().any(|reg| loaded.contains(reg)) {
                loaded.extend(inst.defs());
            }
        }
        leaves |= data.exit_operand().is_some_and(|pred| loaded.contains(&pred))
            && data.successors().any(|next| !loops.contains(index, next));
    }
    this.height == 0 && leaves
}

fn skip_ahead(func: &mut Function, env: &Env, survey: &Survey, index: usize) -> Outcome<i32> {
    let (this, mut graph) = (&survey.loops.all[index], Graph::default());
    let analysis = analyse(func, env, survey, index, &mut graph, ANY)?;
    let (limit, leaves) = sort_exits(&mut graph, &analysis)?;
    let mut writer = writer(func, env, this.header, &mut graph, &analysis);
    let (start, lanes) = (writer.block(), writer.lanes());
    write_steps(&mut writer, &analysis, limit, leaves, this.header);

    let (preheader, latch) = this.simple().ok_or("it has several entries")?;
    let mut onward = (preheader, 0);
    for _ in 0..SCALAR_ITERATIONS {
        let cloned = clone_region(func, &this.blocks, &mut Renaming::default());
        func.blocks[onward.0].edges[onward.1].target = cloned.block(this.header);
        onward = (cloned.block(latch.block), latch.edge);
    }
    func.blocks[onward.0].edges[onward.1] = Edge::to(start);
    Ok(lanes)
}

/// Returns how many iterations surely pass the tests of counters, and the condition of the other exits.
fn sort_exits(
    graph: &mut Graph,
    Analysis { body, arrays, .. }: &Analysis,
) -> Outcome<(Node, Node)> {
    if !body.carried.is_empty() {
        return Err("a value passes between its iterations");
    }
    let (mut limit, mut leaves, mut counted) = (graph.number(-1), graph.number(0), 0);
    for (index, &exit) in body.exits.iter().enumerate() {
        match iterations_before(graph, exit) {
            Some(count) => {
                limit = graph.binary(Umin, limit, count);
                counted += usize::from(counted == index);
            }
            None if orders_words(graph, exit, arrays.narrowest()) => {
                return Err("it is likely to leave at once");
            }
            None => leaves = graph.binary(Or, leaves, exit),
        }
    }
    for load in body.loads.iter().filter(|load| !graph.is_uniform(load.node)) {
        let is_plain = match arrays.places[&load.node] {
            Place::Field { source, delay: 0, .. } => arrays.sources[source].records.fields == 1,
            _ => false,
        };
        if !is_plain
            || 8 * load.bytes as u32 != arrays.narrowest()
            || load.access.unaligned && load.bytes > 1
        {
            return Err("it searches other than arrays of aligned elements of one size");
        }
        if arrays.sources.iter().any(|source| source.when.is_some())
            || !body
                .loads
                .iter()
                .any(|other| other.node == load.node && other.exits_before <= counted)
        {
            return Err("a load that runs only sometimes could fault");
        }
    }
    Ok((limit, leaves))
}

/// Whether it asks which of two unknown words is the greater, as a sort or a merge does.
fn orders_words(graph: &Graph, exit: Node, bits: u32) -> bool {
    let test = graph.negated(exit).unwrap_or(exit);
    let Kind::Binary(Gt | Gtu, a, b) = graph[test].kind else { return false };
    bits == 32 && [a, b].iter().all(|&side| graph.as_number(side).is_none())
}

/// For the condition of an exit that compares a counter: a count of iterations in which it is false.
fn iterations_before(graph: &mut Graph, exit: Node) -> Option<Node> {
    let test = graph.negated(exit).unwrap_or(exit);
    let Kind::Binary(operator @ (Eq | Gt | Gtu), a, b) = graph[test].kind else { return None };
    let difference = graph.binary(Sub, a, b);
    let (start, step) = graph.start_and_step(difference, Kind::Iteration)?;
    let step = graph.as_number(step).filter(|&step| step != 0 && step != i32::MIN)?;
    let closes_in = if operator == Eq { test == exit } else { (step > 0) == (test == exit) };
    (closes_in && (graph.is_uniform(a) || graph.is_uniform(b))).then_some(())?;
    let zero = graph.number(0);
    let distance = graph.plus(zero, start, -step.signum());
    let distance = graph.tidy(distance);
    let count = graph.with(Shr, distance, step.unsigned_abs().next_power_of_two().ilog2() as i32);
    let leaves_at_once = graph.in_iteration(exit, zero);
    Some(graph.select(leaves_at_once, zero, count))
}

fn write_steps(
    writer: &mut Writer,
    Analysis { body, arrays, .. }: &Analysis,
    limit: Node,
    leaves: Node,
    header: crate::mir::Block,
) {
    let (before, first) = (writer.block(), writer.emit_imm(Op::Set, &[], SCALAR_ITERATIONS));
    let bits = arrays.narrowest();
    let log = (bits / 8).ilog2() as i32;
    let (edge, params) = writer.open(&[first]);
    let (top, now) = (edge.target, writer.graph.reg(params[0]));
    writer.start_at(params[0]);
    let is_within = writer.graph.binary(Gtu, limit, now);
    let is_within = writer.predicate(is_within);
    let step = writer.func.new_block(false);
    writer.go_on_in(step);

    let mut valid = writer.graph.binary(Sub, limit, now);
    for load in &body.loads {
        let Some(&Place::Field { source, .. }) = arrays.places.get(&load.node) else { continue };
        let Records { area, .. } = arrays.sources[source].records;
        let address = writer.graph.in_iteration(load.address, now);
        let uses = [writer.block_at(address, 0, area), writer.word(address)];
        let vector = writer.emit(Op::HvxRotate, &uses);
        writer.define(load.node, Form::Lanes(bits, 0), vector);
        let graph = &mut *writer.graph;
        let (whole, passed) =
            (graph.number(VECTOR_BYTES), graph.with(And, address, VECTOR_BYTES - 1));
        let ahead = graph.binary(Sub, whole, passed);
        let ahead = graph.with(Sar, ahead, log);
        valid = graph.binary(Umin, valid, ahead);
    }
    let found = writer.bits_where(leaves, bits, 0);
    let zero = writer.graph.number(0);
    let uses = [writer.emit(Op::HvxCountB, &[found]), writer.ones_where(zero, bits, 0)];
    let is_before = writer.emit(Op::HvxEqB, &uses);
    let clear = writer.count_bits(is_before);
    let clear = writer.graph.reg(clear);
    let clear = writer.graph.with(Shr, clear, log);
    let is_found = writer.graph.binary(Gtu, valid, clear);
    let is_found = writer.predicate(is_found);
    let [at_match, next] = [clear, valid].map(|more| {
        let sum = writer.graph.binary(Add, now, more);
        writer.word(sum)
    });
    writer.close();

    let (resume, params_after) = writer.open(&[first]);
    let now = writer.graph.reg(params_after[0]);
    let args = body.params.iter().map(|&param| {
        let value = writer.graph.in_iteration(param, now);
        writer.word(value)
    });
    let args = args.collect();
    let to = |target, arg| Edge { target, args: [arg][..].into() };
    let blocks = &mut writer.func.blocks;
    blocks[before].jump(edge);
    blocks[top].branch(is_within, Edge::to(step), to(resume.target, params[0]));
    blocks[step].branch(is_found, to(resume.target, at_match), to(top, next));
    blocks[resume.target].jump(Edge { target: header, args });
}
