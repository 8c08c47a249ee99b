//! Unrolls an outer loop into the loop inside it, whose copies then share their loads.
//!
//! ```text
//! for j: { for k: s += x[k] * y[k][j]; z[j] = s }    =>    for j by 4: { for k: s0..s3 += x[k] * y[k][j..j+3]; ... }
//! ```
//!
//! The code is scalar, and needs no HVX. But the copies' loads pass each other's stores just as those of
//! lanes do, so the analysis and the tests are the vectoriser's. Linear.

use super::arrays::Walk;
use super::graph::Graph;
use super::read::{Body, Survey};
use super::{Goal, Outcome, analyse, each_loop, is_counted, overlap, trips_of, writer};
use crate::analysis::{CountedLoop, Induction, Linear, Loops};
use crate::edit::Renaming;
use crate::mir::{Block, Edge, Env, Exit, Function, Inst, Regs};
use crate::target::{Op, Reg};
use alloc::vec::Vec;
use cranelift_codegen::FxHashMap;

const COPIES: i32 = 4;
/// The most instructions in the inner loop, and in the rest of the outer one.
const MAX_INNER: usize = 10;
const MAX_OUTER: usize = 24;
const CARRIES: &str = "a value passes between its iterations";

pub(crate) fn run(func: &mut Function, env: &mut Env) -> bool {
    let goal = Goal { name: "unrolled into its inner loop", is_scalar: true };
    each_loop(func, env, &goal, is_small_nest, jam)
}

/// The pair vectoriser does more for narrower elements than words.
fn is_small_nest(func: &Function, loops: &Loops, index: usize) -> bool {
    let this = &loops.all[index];
    let own = this.blocks.iter().map(|&block| &func.blocks[block]);
    let mut inner = own.clone().flat_map(|data| data.successors());
    let Some(inner) =
        inner.find(|&next| loops.contains(index, next) && loops.innermost(next) != Some(index))
    else {
        return false;
    };
    let insts = &func.blocks[inner].insts;
    let mut accesses = insts.iter().filter(|inst| inst.accesses_memory());
    this.height == 1
        && is_counted(func, loops, index)
        && own.map(|data| data.insts.len()).sum::<usize>() <= MAX_OUTER
        && insts.len() <= MAX_INNER
        && accesses.clone().count() > 1
        && accesses.all(|inst| inst.row().bytes == 4 && !inst.kind().is_store())
}

fn jam(func: &mut Function, env: &Env, survey: &Survey, index: usize) -> Outcome<i32> {
    let this = CountedLoop::new(func, &survey.cfg, &survey.defs, &survey.loops, index)?;
    let mut graph = Graph::default();
    let trips = trips_of(&mut graph, &this)?;
    let iterations = (0, graph[trips].range.1);
    let analysis = analyse(func, env, survey, index, &mut graph, iterations)?;
    check(&graph, &analysis.body)?;
    if this.known_trips().is_some_and(|trips| trips < COPIES as u32) {
        return Err("its count is too short");
    }
    let inner = this.blocks.iter().find(|&&block| survey.loops.innermost(block) != Some(index));
    let inner = *inner.expect("it is a nest");
    let path =
        path(func, survey, &this, inner, analysis.body.assumed.len()).ok_or("it has branches")?;
    let induction = Induction::new(func, &survey.defs, &survey.loops, index);
    let steps =
        this.params(func).into_iter().map(|param| Some(induction.as_ref()?.of(param)?.step));
    let steps: Vec<Linear> = steps.collect::<Option<_>>().ok_or(CARRIES)?;
    let tests = overlap::tests(&mut graph, &analysis.body, &analysis.arrays, trips, COPIES)?;

    let strides = strides(func, inner, &mut graph, &analysis.body);
    let mut writer = writer(func, env, this.header, &mut graph, &analysis);
    let (start, refused) = (writer.block(), writer.func.new_block(false));
    writer.test(trips, &tests, refused);
    let (preheader, trips) = (writer.block(), writer.word(trips));
    let rounds = func.append(preheader, Op::LsrImm, &[trips], &[COPIES.ilog2() as i32]);
    let count = func.append(preheader, Op::Count, &[rounds], &[]);
    let mut jammer = Jammer::start(func, &this, preheader, &steps, strides);
    let top = jammer.block;
    let (before, after) = path.split_at(
        path.iter().position(|&(block, _)| block == inner).expect("it passes the inner loop"),
    );
    jammer.straight(before, true);
    jammer.inner_loop(inner);
    jammer.straight(&after[1..], false);
    let Jammer { block: end, copies, .. } = jammer;

    let last = |edge: &Edge| -> Regs {
        edge.args.iter().map(|&arg| copies[copies.len() - 1].get(arg)).collect()
    };
    let [back, done] = [0, 1].map(|edge| func.blocks[this.end].edges[edge].clone());
    let after = func.new_block(false);
    func.blocks[end].exit = Exit::Repeat(count);
    func.blocks[end].edges = [Edge { target: top, args: last(&back) }, Edge::to(after)].into();

    let mut insts = Vec::new();
    let all = this.trips.build(func, &mut insts);
    let is_long = this
        .known_trips()
        .is_none()
        .then(|| func.emit(&mut insts, Op::CmpGtuImm, &[all], &[COPIES - 1]));
    let plain = this.choose(func, insts, is_long, start, all);
    let to_plain =
        |args: Regs, trips| Edge { target: plain, args: args.into_iter().chain([trips]).collect() };
    func.blocks[refused].jump(to_plain(this.firsts.clone(), all));
    let left = func.append(after, Op::AndImm, &[trips], &[COPIES - 1]);
    let is_done = func.append(after, Op::CmpEqImm, &[left], &[0]);
    let done = Edge { target: done.target, args: last(&done) };
    func.blocks[after].branch(is_done, done, to_plain(last(&back), left));
    Ok(COPIES)
}

fn check(graph: &Graph, body: &Body) -> Outcome<()> {
    let mut inner_loads = body.loads.iter().filter(|load| load.inner.is_some());
    match &body.inner[..] {
        _ if !body.carried.is_empty() => Err(CARRIES),
        _ if !body.exits.is_empty() => Err("it may leave early"),
        [_] if inner_loads.clone().any(|load| load.stores_before > 0) => {
            Err("it stores before its inner loop")
        }
        [_] if inner_loads.any(|load| !graph[load.address].depends.iteration) => Ok(()),
        [_] => Err("its iterations share no load"),
        _ => Err("it has several loops inside"),
    }
}

/// The blocks of an iteration, each with its way on. The only branches must be the `guards` of the inner loop.
fn path(
    func: &Function,
    survey: &Survey,
    this: &CountedLoop,
    inner: Block,
    guards: usize,
) -> Option<Vec<(Block, usize)>> {
    let (mut path, mut block, mut branches) = (Vec::new(), this.header, 0);
    loop {
        let data = &func.blocks[block];
        let edge = match data.exit {
            Exit::Jump => 0,
            Exit::Repeat(_) => 1,
            _ if path.iter().any(|&(passed, _)| passed == inner) => return None,
            _ => {
                branches += 1;
                data.successors().position(|next| survey.dominators.dominates(next, inner))?
            }
        };
        path.push((block, edge));
        if block == this.end {
            return (branches == guards).then_some(path);
        }
        block = data.edges[edge].target;
    }
}

/// By its result: how far a load of the inner loop moves from one copy to the next.
type Strides = FxHashMap<Reg, i32>;

fn strides(func: &Function, inner: Block, graph: &mut Graph, body: &Body) -> Strides {
    let insts = func.blocks[inner].insts.iter().filter(|inst| inst.accesses_memory());
    let loads = body.loads.iter().filter(|load| load.inner.is_some());
    // A load from one of two arrays is read as two.
    if insts.clone().count() != loads.clone().count() {
        return Strides::default();
    }
    let plain = insts.zip(loads).filter(|(inst, _)| inst.is_plain());
    plain
        .filter_map(|(inst, load)| Some((inst.def(), Walk::of(graph, load.address)?.stride)))
        .collect()
}

struct Jammer<'a> {
    func: &'a mut Function,
    end: Block,
    /// The block that it has come to.
    block: Block,
    copies: Vec<Renaming>,
    strides: Strides,
}

impl<'a> Jammer<'a> {
    /// Ends `preheader` with the way into the new outer loop, whose counters move by `steps`.
    fn start(
        func: &'a mut Function,
        this: &CountedLoop,
        preheader: Block,
        steps: &[Linear],
        strides: Strides,
    ) -> Self {
        let (block, params) = (func.new_block(false), this.params(func));
        func.blocks[preheader].jump(Edge { target: block, args: this.firsts.clone() });
        let (mut names, mut insts) = (Renaming::default(), Vec::new());
        func.blocks[block].params = params.iter().map(|&param| names.fresh(func, param)).collect();
        let mut copies = Vec::from([names]);
        for copy in 1..COPIES {
            let mut names = Renaming::default();
            for (&param, step) in params.iter().zip(steps) {
                let moved = step.times(copy).build(func, &mut insts);
                names.set(
                    param,
                    func.emit(&mut insts, Op::Add, &[copies[0].get(param), moved], &[]),
                );
            }
            copies.push(names);
        }
        func.blocks[block].insts = insts;
        Jammer { func, end: this.end, block, copies, strides }
    }

    /// Writes the copies one after the other. If `shares`, none repeats what the first does.
    fn straight(&mut self, path: &[(Block, usize)], shares: bool) {
        for copy in 0..self.copies.len() {
            for &(block, edge) in path {
                self.copy_insts(copy, block, shares);
                if block != self.end {
                    self.follow(copy, block, edge);
                }
            }
        }
    }

    fn copy_insts(&mut self, copy: usize, block: Block, shares: bool) {
        for inst in self.func.blocks[block].insts.clone() {
            let mut is_same = shares && copy > 0;
            self.func.each_use(&inst, |reg| {
                is_same &= self.copies[copy].get(reg) == self.copies[0].get(reg)
            });
            if is_same || copy > 0 && inst.op == Op::Count {
                for &def in inst.defs() {
                    let first = self.copies[0].get(def);
                    self.copies[copy].set(def, first);
                }
            } else {
                let inst = self.beside_first(copy, &inst).unwrap_or(inst);
                let mut new = self.copies[copy].copy(self.func, &inst);
                new.access.group = None;
                self.func.blocks[self.block].insts.push(new);
            }
        }
    }

    /// A load as an offset from that of the first copy, so that one pointer serves them all.
    fn beside_first(&mut self, copy: usize, load: &Inst) -> Option<Inst> {
        let stride = *self.strides.get(load.defs().first()?)?;
        let first = Linear::of_address(load)?
            .substitute(|reg| Some(Linear::reg(self.copies[0].get(reg))))?;
        let mut insts = Vec::new();
        let address = first.build(self.func, &mut insts);
        self.func.blocks[self.block].insts.extend(insts);
        Some(load.replaced(Op::LoadW, &[load.def(), address], &[copy as i32 * stride]))
    }

    /// Has the parameters at the end of an edge stand for its arguments.
    fn follow(&mut self, copy: usize, block: Block, edge: usize) {
        let (edge, names) = (&self.func.blocks[block].edges[edge], &mut self.copies[copy]);
        for (&param, &arg) in self.func.blocks[edge.target].params.iter().zip(&edge.args) {
            names.set(param, names.get(arg));
        }
    }

    /// The parameters of `inner` stand for their first values. A counter that is the same in each copy stays one.
    fn inner_loop(&mut self, inner: Block) {
        let (data, block) = (self.func.blocks[inner].clone(), self.func.new_block(false));
        let (mut firsts, mut nexts) = (Regs::new(), Vec::new());
        for (&param, &next) in data.params.iter().zip(&data.edges[0].args) {
            let is_same =
                |reg| self.copies.iter().all(|names| names.get(reg) == self.copies[0].get(reg));
            let is_fixed = |reg| {
                !data.params.contains(&reg)
                    && data
                        .insts
                        .iter()
                        .all(|inst| inst.defs().iter().all(|def| !def.overlaps(reg)))
            };
            let counts = |inst: &Inst| {
                inst.defs() == [next]
                    && matches!(inst.op, Op::Add | Op::AddImm)
                    && inst.is_plain()
                    && inst
                        .uses()
                        .iter()
                        .all(|&reg| is_same(reg) && (reg == param || is_fixed(reg)))
            };
            let is_shared = is_same(param) && data.insts.iter().any(counts);
            for copy in 0..self.copies.len() {
                if is_shared && copy > 0 {
                    let first = self.copies[0].get(param);
                    self.copies[copy].set(param, first);
                    continue;
                }
                firsts.push(self.copies[copy].get(param));
                let own = self.copies[copy].fresh(self.func, param);
                self.func.blocks[block].params.push(own);
                nexts.push((copy, next));
            }
        }
        self.func.blocks[self.block].jump(Edge { target: block, args: firsts });
        self.block = block;
        (0..self.copies.len()).for_each(|copy| self.copy_insts(copy, inner, true));

        let args = nexts.into_iter().map(|(copy, next)| self.copies[copy].get(next)).collect();
        let Exit::Repeat(count) = data.exit else { unreachable!("the inner loop is counted") };
        self.block = self.func.new_block(false);
        self.func.blocks[block].exit = Exit::Repeat(self.copies[0].get(count));
        self.func.blocks[block].edges = [Edge { target: block, args }, Edge::to(self.block)].into();
        (0..self.copies.len()).for_each(|copy| self.follow(copy, inner, 1));
    }
}
