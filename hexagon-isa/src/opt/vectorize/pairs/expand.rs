//! Writes out the new loop: the guard, the iterations that align it, the rounds, and the iterations
//! left over.

use super::lanes::Preamble;
use super::layout::{Alignment, Layout};
use super::round::{Last, State};
use crate::analysis::Linear;
use crate::mir::{Block, Edge, Exit, Function, Inst, Regs};
use crate::opt::loops::copies::start_count;
use crate::opt::loops::guards::{all_of, long_and_apart};
use crate::opt::vectorize::plan::{Carried, Output};
use crate::target::{Op, Reg};
use alloc::vec::Vec;

/// How often the new loop is taken to go round, and one that does single iterations beside it.
const USUAL_ROUNDS: u8 = 12;
const USUAL_SINGLES: u8 = 3;

/// `least` is the count below which the loop runs as it was.
pub(super) fn run(func: &mut Function, layout: &Layout, least: u32) {
    let start = func.new_block(false);
    let (head, plain) = guard(func, layout, least, start);
    let (main, values) = peel(func, layout, start, &head);
    let rest = layout.plan.this.trips.clone().plus(&head, -1);
    let (block, values, left_over) = rounds(func, layout, main, values, head, &rest);

    let (this, mut insts) = (&layout.plan.this, Vec::new());
    let last = this.trips.clone().plus(&Linear::number(1), -1);
    let outputs = layout.plan.outputs.iter().map(|output| match output {
        Output::Next(index) => values[*index],
        Output::Affine(affine) => moved(func, &mut insts, &affine.start, &affine.step, &last),
    });
    let done = Edge { args: outputs.collect(), ..func.blocks[this.header].edges[1].clone() };
    func.blocks[block].insts.append(&mut insts);
    match left_over.as_reg() {
        // Unless it must also serve long arrays that are misaligned, the old loop does the rest.
        Some(count) if !layout.alignments.contains(&Alignment::Tested) => {
            let args = values.into_iter().chain([count]).collect();
            unless_none(func, block, count, done, Edge { target: plain, args });
        }
        _ => singly(func, layout, block, values, &left_over, done, 1),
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
fn guard(func: &mut Function, layout: &Layout, least: u32, fast: Block) -> (Linear, Block) {
    let mut insts = Vec::new();
    let (window, this, out) = (layout.window(), &layout.plan.this, &mut insts);
    let trips = this.trips.build(func, out);
    let mut holds =
        long_and_apart(func, out, this, &layout.plan.streams, least as i32, Some(window));

    let mut head = Linear::number(0);
    if layout.peels {
        let first = &layout.plan.arrays[0];
        let negated = first.start.times(-1).build(func, out);
        let log = first.size().ilog2() as i32;
        head = Linear::reg(func.emit(out, Op::Extractu, &[negated], &[3 - log, log]));
    }
    let tested = layout.aligned(Alignment::Tested);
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
    layout: &Layout,
    block: Block,
    values: Regs,
    count: &Linear,
    none: Edge,
    edge: usize,
) {
    if count.as_number() == Some(0) {
        return func.blocks[block].jump(none);
    }
    let (entry, cloned) = layout.plan.this.copy(func, values, count);
    let data = &mut func.blocks[cloned.block(layout.plan.this.end)];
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
fn peel(func: &mut Function, layout: &Layout, start: Block, head: &Linear) -> (Block, Regs) {
    let (main, firsts) = (func.new_block(false), layout.plan.this.firsts.clone());
    let values: Regs = firsts.iter().map(|first| func.new_reg(first.class())).collect();
    func.blocks[main].params = values.clone();
    singly(func, layout, start, firsts.clone(), head, Edge { target: main, args: firsts }, 0);
    (main, values)
}

/// Has `block` go on to as many rounds as `rest` iterations make. Returns the block after them,
/// the loop's parameters there, and how many iterations are left over.
fn rounds(
    func: &mut Function,
    layout: &Layout,
    mut block: Block,
    firsts: Regs,
    from: Linear,
    rest: &Linear,
) -> (Block, Regs, Linear) {
    let mut preamble = Preamble::default();
    let mut state = State::new(func, layout, &mut preamble, firsts.clone(), &from);
    let (lanes, out) = (layout.lanes() as i32, &mut preamble.insts);
    let mut compute = |op: Op, value: &Linear, imm: i32| {
        let folded =
            op.row().means.and_then(|means| means.evaluate(&[imm], &mut |_| value.as_number()));
        folded.map(Linear::number).unwrap_or_else(|| {
            let value = value.build(func, out);
            Linear::reg(func.emit(out, op, &[value], &[imm]))
        })
    };
    // How many iterations the last round does at the least, if it must stand apart.
    let apart = match layout.masks_last_round {
        true => 1,
        false if layout.alignments.contains(&Alignment::Shifted) => lanes,
        false => 0,
    };
    let looped =
        compute(Op::LsrImm, &rest.clone().plus(&Linear::number(apart), -1), lanes.ilog2() as i32);
    let left_over = match layout.masks_last_round {
        true => Linear::number(0),
        false => compute(Op::AndImm, rest, lanes - 1),
    };
    let count = rest.clone().plus(&left_over, -1);
    let spare_bits = compute(Op::AndImm, &rest.times(-(layout.plan.terms.narrowest as i32)), 63);

    let main = block;
    let round =
        |func: &mut Function, state: &mut State, preamble: &mut Preamble, last: Option<&Last>| {
            state.round(func, layout, preamble, last).expect("its trial found every packed form")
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
        let mask = layout.masks_last_round.then(|| {
            let out = &mut preamble.insts;
            let all = func.emit(out, Op::CombineImms, &[], &[-1, -1]);
            let spare_bits = spare_bits.build(func, out);
            func.emit(out, Op::Lsr64, &[all, spare_bits], &[])
        });
        let last = Last { end: from.plus(&count, 1), mask };
        after.extend(round(func, &mut state, &mut preamble, Some(&last)));
    }
    let values = layout.plan.carried.iter().enumerate().map(|(index, kind)| match kind {
        Carried::Counter(step) => {
            moved(func, &mut after, &Linear::reg(firsts[index]), step, &count)
        }
        Carried::Reduction(which) => layout.gatherings[*which].finish(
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
