//! Writes out the new loop: the guard, the iterations that align it, the rounds, and the iterations
//! left over.

use super::lanes::Preamble;
use super::round::{Last, State};
use super::shape::{Alignment, Carried, Output, Shape};
use crate::analysis::Linear;
use crate::mir::{Block, Edge, Exit, Function, Inst, Regs};
use crate::opt::loops::copies::start_count;
use crate::opt::loops::guards::{all_of, long_and_apart};
use crate::target::{Op, Reg};
use alloc::vec::Vec;

/// How often the new loop is taken to go round, and one that does single iterations beside it.
const USUAL_ROUNDS: u8 = 12;
const USUAL_SINGLES: u8 = 3;

/// `least` is the count below which the loop runs as it was.
pub(super) fn run(func: &mut Function, shape: &Shape, least: u32) {
    let start = func.new_block(false);
    let (head, plain) = guard(func, shape, least, start);
    let (main, values) = peel(func, shape, start, &head);
    let rest = shape.this.trips.clone().plus(&head, -1);
    let (block, values, left_over) = rounds(func, shape, main, values, head, &rest);

    let (this, mut insts) = (&shape.this, Vec::new());
    let last = this.trips.clone().plus(&Linear::number(1), -1);
    let outputs = shape.outputs.iter().map(|output| match output {
        Output::Next(index) => values[*index],
        Output::Affine(affine) => moved(func, &mut insts, &affine.start, &affine.step, &last),
    });
    let done = Edge { args: outputs.collect(), ..func.blocks[this.header].edges[1].clone() };
    func.blocks[block].insts.append(&mut insts);
    match left_over.as_reg() {
        // Unless it must also serve long arrays that are misaligned, the old loop does the rest.
        Some(count) if shape.arrays.iter().all(|array| array.alignment != Alignment::Tested) => {
            let args = values.into_iter().chain([count]).collect();
            unless_none(func, block, count, done, Edge { target: plain, args });
        }
        _ => singly(func, shape, block, values, &left_over, done, 1),
    }
}

/// `start + step * times`.
fn moved(
    func: &mut Function,
    out: &mut Vec<Inst>,
    start: &Linear,
    step: &Linear,
    times: &Linear,
) -> Reg {
    let distance = step.as_number().map(|step| times.times(step)).unwrap_or_else(|| {
        let factors = [step, times].map(|factor| factor.build(func, out));
        Linear::reg(func.emit(out, Op::Mpyi, &factors, &[]))
    });
    distance.plus(start, 1).build_virtual(func, out)
}

/// Ends the preheader with the choice between the loops. Returns how many iterations to peel,
/// and the block that starts the old loop.
fn guard(func: &mut Function, shape: &Shape, least: u32, fast: Block) -> (Linear, Block) {
    let mut insts = Vec::new();
    let (window, this, out) = (shape.window(), &shape.this, &mut insts);
    let trips = this.trips.build(func, out);
    let mut holds = long_and_apart(func, out, this, &shape.streams, least as i32, Some(window));

    let mut head = Linear::number(0);
    if shape.peels {
        let first = &shape.arrays[0];
        let negated = first.start.times(-1).build(func, out);
        let log = first.size().ilog2() as i32;
        head = Linear::reg(func.emit(out, Op::Extractu, &[negated], &[3 - log, log]));
    }
    let tested = shape.arrays.iter().filter(|array| array.alignment == Alignment::Tested);
    let starts = tested.map(|array| array.start.clone().plus(&head, array.size()).build(func, out));
    let starts: Regs = starts.collect();
    let all = starts.into_iter().reduce(|a, b| func.emit(out, Op::Or, &[a, b], &[]));
    holds.extend(all.map(|all| func.emit(out, Op::BitsclrImm, &[all], &[7])));
    func.blocks[this.header].usual_trips = all.is_none().then_some(USUAL_SINGLES);

    let all = all_of(func, out, holds);
    (head, this.choose(func, insts, all, fast, trips))
}

/// Has `block` run `count` iterations from `values`, fewer than a round and perhaps none. If it
/// runs any they leave to the target of `none`, with the arguments of the loop's edge `edge`.
fn singly(
    func: &mut Function,
    shape: &Shape,
    block: Block,
    values: Regs,
    count: &Linear,
    none: Edge,
    edge: usize,
) {
    if count.as_number() == Some(0) {
        return func.blocks[block].jump(none);
    }
    let (entry, cloned) = shape.this.copy(func, values, count);
    let data = &mut func.blocks[cloned.block(shape.this.end)];
    data.edges[1] = Edge { target: none.target, args: data.edges[edge].args.clone() };
    data.usual_trips = Some(USUAL_SINGLES);
    match count.as_reg() {
        Some(count) => unless_none(func, block, count, none, Edge::to(entry)),
        None => func.blocks[block].jump(Edge::to(entry)),
    }
}

fn unless_none(func: &mut Function, block: Block, count: Reg, none: Edge, some: Edge) {
    let is_none = func.append(block, Op::CmpEqImm, &[count], &[0]);
    func.blocks[block].branch(is_none, none, some);
    func.blocks[block].likely_edge = Some(0);
}

/// Returns the block that follows the first `head` iterations, and the loop's parameters there.
fn peel(func: &mut Function, shape: &Shape, start: Block, head: &Linear) -> (Block, Regs) {
    let (main, firsts) = (func.new_block(false), shape.this.firsts.clone());
    let values: Regs = firsts.iter().map(|first| func.new_reg(first.class())).collect();
    func.blocks[main].params = values.clone();
    singly(func, shape, start, firsts.clone(), head, Edge { target: main, args: firsts }, 0);
    (main, values)
}

/// Has `block` go on to as many rounds as `rest` iterations make. Returns the block after them,
/// the loop's parameters there, and how many iterations are left over.
fn rounds(
    func: &mut Function,
    shape: &Shape,
    mut block: Block,
    firsts: Regs,
    from: Linear,
    rest: &Linear,
) -> (Block, Regs, Linear) {
    let mut preamble = Preamble::default();
    let mut state = State::new(func, shape, &mut preamble, firsts.clone(), &from);
    let (lanes, out) = (shape.lanes() as i32, &mut preamble.insts);
    let mut compute = |op: Op, value: &Linear, imm: i32| {
        let folded =
            op.row().means.and_then(|means| means.evaluate(&[imm], &mut |_| value.as_number()));
        folded.map(Linear::number).unwrap_or_else(|| {
            let value = value.build(func, out);
            Linear::reg(func.emit(out, op, &[value], &[imm]))
        })
    };
    // How many iterations the last round does at the least, if it must stand apart.
    let apart = match shape.masks_last_round {
        true => 1,
        false if shape.arrays.iter().any(|array| array.alignment == Alignment::Shifted) => lanes,
        false => 0,
    };
    let looped =
        compute(Op::LsrImm, &rest.clone().plus(&Linear::number(apart), -1), lanes.ilog2() as i32);
    let left_over = match shape.masks_last_round {
        true => Linear::number(0),
        false => compute(Op::AndImm, rest, lanes - 1),
    };
    let count = rest.clone().plus(&left_over, -1);
    let spare_bits = compute(Op::AndImm, &rest.times(-(shape.terms.narrowest as i32)), 63);

    let main = block;
    let round =
        |func: &mut Function, state: &mut State, preamble: &mut Preamble, last: Option<&Last>| {
            state.round(func, shape, preamble, last).expect("its trial found every packed form")
        };
    if looped.as_number() != Some(0) {
        let (kernel, count) =
            (func.new_block(false), start_count(func, &mut preamble.insts, &looped));
        let args = state.regs().map(|reg| *reg).collect();
        func.blocks[main].jump(Edge { target: kernel, args });
        state.regs().for_each(|reg| *reg = func.new_reg(reg.class()));
        func.blocks[kernel].params = state.regs().map(|reg| *reg).collect();
        func.blocks[kernel].insts = round(func, &mut state, &mut preamble, None);
        block = func.new_block(false);
        let data = &mut func.blocks[kernel];
        (data.exit, data.usual_trips) = (Exit::Repeat(count), Some(USUAL_ROUNDS));
        data.edges.push(Edge { target: kernel, args: state.regs().map(|reg| *reg).collect() });
        data.edges.push(Edge::to(block));
    }
    let mut after = Vec::new();
    if apart > 0 {
        let mask = shape.masks_last_round.then(|| {
            let out = &mut preamble.insts;
            let all = func.emit(out, Op::CombineImms, &[], &[-1, -1]);
            let spare_bits = spare_bits.build(func, out);
            func.emit(out, Op::Lsr64, &[all, spare_bits], &[])
        });
        let last = Last { end: from.plus(&count, 1), mask };
        after.extend(round(func, &mut state, &mut preamble, Some(&last)));
    }
    let values = shape.carried.iter().enumerate().map(|(index, kind)| match kind {
        Carried::Counter(step) => {
            moved(func, &mut after, &Linear::reg(firsts[index]), step, &count)
        }
        Carried::Reduction(which) => shape.reductions[*which].finish(
            func,
            &mut after,
            state.values[index],
            &state.gathered[*which],
        ),
    });
    let values = values.collect();
    func.blocks[main].insts = preamble.insts;
    func.blocks[block].insts.append(&mut after);
    (block, values, left_over)
}
