//! Does a vector's worth of a loop's iterations at once, on HVX.
//!
//! ```text
//! memb(c++#1) = satub(memub(a++#1) + memub(b++#1))    =>    vmemu(c++#1) = vadd(va.ub,vb.ub):sat
//! ```
//!
//! `read` turns a loop into a graph of expressions with ranges, `arrays` and `recurrences` sort
//! out its accesses and carried values, and `write` makes instructions of them. A loop may have
//! branches, and loops of one block inside. It stays as it was too, for short counts and arrays that
//! overlap. `search` is for loops that leave early, and `jam` uses the same analysis for scalar
//! code. Linear.

mod arrays;
mod cost;
mod graph;
pub(crate) mod jam;
mod overlap;
mod read;
mod recurrences;
pub(crate) mod search;
mod simplify;
mod sums;
mod write;

use crate::analysis::{Cfg, CountedLoop, Defs, Dominators, KnownBits, Loops};
use crate::edit::{canonical_loops, close_regions};
use crate::mir::{Edge, Env, Exit, Function};
use crate::target::settings::Switch;
use crate::target::{Bank, Op};
use alloc::vec::Vec;
use arrays::Arrays;
use cranelift_codegen::FxHashMap;
use graph::{Depends, Graph, Kind};
use overlap::MAX_TRIPS;
use read::{Carried, Survey};
use recurrences::Role;
use write::rounds::Ends;
use write::{Analysis, Writer};

/// The most instructions and blocks in a loop, and the most loops of a function to look at.
const MAX_BODY: usize = 400;
const MAX_LOOPS: usize = 256;

/// The error says why a loop is left as it is.
type Outcome<T> = Result<T, &'static str>;

/// What a pass does to a loop.
struct Goal {
    /// For remarks.
    name: &'static str,
    /// Then it needs no HVX, and takes any operation.
    is_scalar: bool,
}

const ON_HVX: Goal = Goal { name: "on HVX", is_scalar: false };

fn is_counted(func: &Function, loops: &Loops, index: usize) -> bool {
    loops.all[index].blocks.iter().any(|&block| matches!(func.blocks[block].exit, Exit::Repeat(_)))
}

pub(crate) fn run(func: &mut Function, env: &mut Env) -> bool {
    // An outer loop goes first, since it saves the work at the start and the end of the inner one.
    [1, 0].into_iter().fold(false, |changed, height| {
        let is_wanted = |func: &Function, loops: &Loops, index: usize| {
            loops.all[index].height == height && is_counted(func, loops, index)
        };
        changed | each_loop(func, env, &ON_HVX, is_wanted, vectorize)
    })
}

/// Closes the loops that are wanted, none of which may hold another, and has `transform` try each.
/// That returns how many iterations it does at once.
fn each_loop(
    func: &mut Function,
    env: &mut Env,
    &Goal { name, is_scalar }: &Goal,
    is_wanted: impl Fn(&Function, &Loops, usize) -> bool,
    transform: fn(&mut Function, &Env, &Survey, usize) -> Outcome<i32>,
) -> bool {
    if !is_scalar && !env.target.is_on(Switch::Hvx) {
        return false;
    }
    let (cfg, loops) = canonical_loops(func);
    let mut chosen = Vec::new();
    for index in (0..loops.all.len()).filter(|&index| is_wanted(func, &loops, index)) {
        let (header, blocks) = (loops.all[index].header, loops.all_blocks(&cfg, index));
        let insts = || blocks.iter().flat_map(|&block| &func.blocks[block].insts);
        let why = match blocks.len() + insts().count() {
            _ if insts().any(|inst| inst.row().is_hvx()) => continue,
            _ if func.blocks[header].cold => "it is cold",
            _ if insts().any(|inst| inst.kind().is_branch()) => "it makes a call",
            _ if chosen.len() == MAX_LOOPS => "the function has too many loops",
            size if size > MAX_BODY => "it is too long",
            _ => {
                chosen.push((index, blocks));
                continue;
            }
        };
        env.remark(header, format_args!("not {name}: {why}"));
    }
    if chosen.is_empty() {
        return false;
    }
    close_regions(func, chosen.iter().map(|(_, blocks)| &blocks[..]));
    func.sort_blocks();
    let cfg = Cfg::of(func);
    let (dominators, defs, known) =
        (Dominators::of(func, &cfg), Defs::new(func), KnownBits::new(func, &cfg));
    let survey = Survey { cfg, loops, dominators, defs, known, is_scalar };
    for (index, _) in chosen {
        let header = survey.loops.all[index].header;
        let (constants, locals, lane_buffer) =
            (func.constants.len(), func.frame.locals, func.frame.lane_buffer);
        match transform(func, env, &survey, index) {
            Ok(lanes) => env.remark(header, format_args!("{name}: {lanes} iterations at once")),
            Err(why) => {
                // Nothing leads to the blocks of a trial, but it may have taken room.
                func.constants.truncate(constants);
                (func.frame.locals, func.frame.lane_buffer) = (locals, lane_buffer);
                env.remark(header, format_args!("not {name}: {why}"));
            }
        }
    }
    func.sort_blocks();
    true
}

fn analyse(
    func: &Function,
    env: &Env,
    survey: &Survey,
    index: usize,
    graph: &mut Graph,
    iterations: graph::Range,
) -> Outcome<Analysis> {
    let body = read::run(func, survey, index, graph, iterations)?;
    if !env.target.flags().enable_licm() && body.loads.iter().any(|load| graph.is_fixed(load.node))
    {
        return Err("a load would have to leave it, and `enable_licm` is off");
    }
    let roles = recurrences::roles(graph, &body)?;
    Ok(Analysis { arrays: Arrays::new(graph, &body)?, body, roles })
}

fn writer<'a>(
    func: &'a mut Function,
    env: &Env,
    header: crate::mir::Block,
    graph: &'a mut Graph,
    analysis: &'a Analysis,
) -> Writer<'a> {
    let data = &func.blocks[header];
    let loc = data.insts.first().map_or(data.exit_loc, |inst| inst.loc);
    Writer::new(func, graph, analysis, env.target.flags().is_pic(), loc)
}

fn trips_of(graph: &mut Graph, this: &CountedLoop) -> Outcome<graph::Node> {
    match (this.trips.as_number(), this.trips.as_reg()) {
        (Some(trips @ 1..=MAX_TRIPS), _) => Ok(graph.number(trips)),
        (_, Some(reg)) => Ok(graph.node(Kind::Reg(reg), (1, MAX_TRIPS), Depends::default())),
        _ => Err("its count is too great"),
    }
}

fn vectorize(func: &mut Function, env: &Env, survey: &Survey, index: usize) -> Outcome<i32> {
    let this = CountedLoop::new(func, &survey.cfg, &survey.defs, &survey.loops, index)?;
    let mut graph = Graph::default();
    let trips = trips_of(&mut graph, &this)?;
    let iterations = (0, graph[trips].range.1);
    let mut analysis = analyse(func, env, survey, index, &mut graph, iterations)?;
    if !analysis.body.exits.is_empty() {
        return Err("it may leave early");
    }
    let done = func.blocks[this.end].edges[1].clone();
    if done.args.iter().any(|arg| arg.bank() != Bank::General) {
        return Err("it hands on a predicate");
    }
    keep_last_values(&mut graph, &mut analysis)?;
    let first_block = func.order.len();
    let mut writer = writer(func, env, this.header, &mut graph, &analysis);
    let (start, lanes) = (writer.block(), writer.lanes());
    let tests = overlap::tests(writer.graph, &analysis.body, &analysis.arrays, trips, lanes)?;
    let ends = Ends { refused: writer.func.new_block(false), done };
    let versions = writer.write_loop(trips, &tests, &ends);
    let least = cost::least_trips(func, &this, &func.order[first_block..], &versions, lanes)?;

    let mut insts = Vec::new();
    let trips = this.trips.build(func, &mut insts);
    let is_long = this
        .known_trips()
        .is_none()
        .then(|| func.emit(&mut insts, Op::CmpGtuImm, &[trips], &[least - 1]));
    let plain = this.choose(func, insts, is_long, start, trips);
    func.blocks[this.preheader].likely_edge = None;
    func.blocks[ends.refused]
        .jump(Edge { target: plain, args: this.firsts.iter().copied().chain([trips]).collect() });
    Ok(lanes)
}

/// Makes a delay of each output that does not follow from the count and the reductions, so that the
/// lanes keep it.
fn keep_last_values(graph: &mut Graph, Analysis { body, roles, .. }: &mut Analysis) -> Outcome<()> {
    let known = body.carried.iter().map(|carried| carried.next).chain(graph.find(Kind::Iteration));
    let mut changes: FxHashMap<_, _> = known.map(|node| (node, graph.unknown())).collect();
    let delays =
        roles.iter().rev().fold(0, |all, role| all << 1 | u32::from(matches!(role, Role::Delay)));
    for &next in &body.outputs {
        let value = graph.replace(next, &mut changes);
        if graph.is_fixed(value) {
            continue;
        }
        if graph[next].depends.params & !delays != 0 {
            return Err("it hands on a total from before its last iteration");
        }
        let (node, first) = (
            graph.carried(graph[next].range, Depends::default()),
            graph.number(graph[next].range.0),
        );
        body.carried.push(Carried { node, first, next });
        roles.push(Role::Delay);
    }
    Ok(())
}
