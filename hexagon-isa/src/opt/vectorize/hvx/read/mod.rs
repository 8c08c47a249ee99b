//! Reads a loop into a graph, with its branches as conditions.
//!
//! A branch that could skip an inner loop is taken not to, which a test before the loop must show.

mod insts;

pub(super) use insts::LOADS;

use super::Outcome;
use super::graph::{ANY, Depends, Graph, Kind, Node, Range};
use crate::analysis::{Cfg, CountedLoop, Defs, Dominators, Induction, KnownBits, Linear, Loops};
use crate::mir::{Access, Block, Edge, Exit, Function, Link, Reference};
use crate::target::Operator::{Add, And, Mul, Or, Umax};
use crate::target::{Class, Op, Reg};
use alloc::rc::Rc;
use alloc::vec::Vec;
use cranelift_codegen::{FxHashMap, FxHashSet};

const CARRIES: &str = "a value passes between its iterations";

/// A function, and what is known of it.
pub(super) struct Survey {
    pub cfg: Rc<Cfg>,
    pub loops: Rc<Loops>,
    pub dominators: Rc<Dominators>,
    pub defs: Defs,
    pub known: KnownBits,
    /// The loop will stay scalar, so an operation need have no vector form.
    pub is_scalar: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Carried {
    pub node: Node,
    pub first: Node,
    pub next: Node,
}

pub(super) struct InnerLoop {
    pub turns: Node,
    pub carried: Vec<Carried>,
    /// The `After` nodes of its values.
    pub results: Vec<Node>,
}

#[derive(Clone, Copy)]
pub(super) struct Load {
    pub node: Node,
    pub address: Node,
    pub bytes: i32,
    pub access: Access,
    pub condition: Node,
    /// The index of the inner loop that it is in.
    pub inner: Option<usize>,
    /// How many of each an iteration has passed by then.
    pub stores_before: usize,
    pub exits_before: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Store {
    pub value: Node,
    pub address: Node,
    pub bytes: i32,
    pub access: Access,
    pub condition: Node,
}

/// One iteration. Its lists are in the order of the code.
#[derive(Default)]
pub(super) struct Body {
    /// The value of each word of the header's parameters.
    pub params: Vec<Node>,
    /// Those that do not just count. Each has the bit of its index in [`Depends::params`].
    pub carried: Vec<Carried>,
    pub inner: Vec<InnerLoop>,
    pub loads: Vec<Load>,
    pub stores: Vec<Store>,
    /// Conditions that must hold throughout. Each may be worked out only if those before it hold.
    pub assumed: Vec<Node>,
    /// The conditions under which it leaves by a branch.
    pub exits: Vec<Node>,
    /// What it hands on when its count is up.
    pub outputs: Vec<Node>,
}

struct Reader<'a> {
    func: &'a Function,
    survey: &'a Survey,
    index: usize,
    graph: &'a mut Graph,
    body: Body,
    /// For each word and predicate.
    values: FxHashMap<Reg, Node>,
    /// The index of the inner loop at hand, and that of the one that each value is from.
    inner: Option<usize>,
    inner_values: FxHashMap<Reg, usize>,
}

/// An edge that has been passed, and the condition under which it is taken.
struct Arrival {
    condition: Node,
    args: Vec<Node>,
}

/// Reads the loop with this index, whose iterations have numbers in `iterations`.
pub(super) fn run(
    func: &Function,
    survey: &Survey,
    index: usize,
    graph: &mut Graph,
    iterations: Range,
) -> Outcome<Body> {
    let iteration = graph.node(Kind::Iteration, iterations, Depends::ITERATION);
    let mut reader = Reader {
        func,
        survey,
        index,
        graph,
        body: Body::default(),
        values: FxHashMap::default(),
        inner: None,
        inner_values: FxHashMap::default(),
    };
    let this = &survey.loops.all[index];
    let (preheader, _) = this.simple().ok_or("it has several entries")?;
    let firsts = reader.args(&func.blocks[preheader].edges[0])?;
    let carried = reader.enter(index, &firsts, iteration)?;
    for param in func.blocks[this.header].params.iter().flat_map(|param| param.parts()) {
        reader.body.params.push(reader.values[&param]);
    }
    let nexts = reader.blocks()?;
    reader.body.carried = with_nexts(carried, &nexts);
    Ok(reader.body)
}

fn with_nexts(carried: Vec<(usize, Carried)>, nexts: &[Node]) -> Vec<Carried> {
    carried.into_iter().map(|(index, it)| Carried { next: nexts[index], ..it }).collect()
}

impl Reader<'_> {
    /// Gives the parameters of a loop their values. Returns those that are not counters, by index.
    fn enter(
        &mut self,
        index: usize,
        firsts: &[Node],
        counter: Node,
    ) -> Outcome<Vec<(usize, Carried)>> {
        let Survey { defs, loops, .. } = self.survey;
        let induction =
            Induction::new(self.func, defs, loops, index).ok_or("it has several entries")?;
        let params = &self.func.blocks[loops.all[index].header].params;
        let words = || params.iter().flat_map(|param| param.parts());
        if words().count() > u32::BITS as usize || words().any(|it| it.class() != Class::Word) {
            return Err(CARRIES);
        }
        let mut carried = Vec::new();
        for (position, (param, &first)) in words().zip(firsts).enumerate() {
            let is_half = !params.contains(&param);
            let node = match induction.of(param).filter(|_| !is_half) {
                Some(affine) => {
                    let step = self.linear(&affine.step)?;
                    let moved = self.graph.binary(Mul, counter, step);
                    self.graph.binary(Add, first, moved)
                }
                None => {
                    let depends = match self.inner {
                        Some(_) => Depends { turn: true, ..self.graph[first].depends },
                        None => Depends { params: 1 << carried.len(), ..Depends::default() },
                    };
                    let range = if is_half { ANY } else { self.known_range(param) };
                    let node = self.graph.carried(range, depends);
                    carried.push((position, Carried { node, first, next: node }));
                    node
                }
            };
            self.define(param, node);
        }
        Ok(carried)
    }

    /// Reads every block, and returns the arguments of the next iteration.
    fn blocks(&mut self) -> Outcome<Vec<Node>> {
        let Survey { cfg, loops, dominators, .. } = self.survey;
        let (func, this) = (self.func, &loops.all[self.index]);
        let mut arrivals: FxHashMap<Block, Vec<Arrival>> = FxHashMap::default();
        let (mut passed, always) = (FxHashSet::default(), self.graph.number(1));
        let blocks = loops.all_blocks(cfg, self.index);
        for &block in &blocks {
            passed.insert(block);
            let (mut condition, args) = match arrivals.remove(&block) {
                _ if block == this.header => (always, Vec::new()),
                Some(ways) => self.join(ways),
                None => continue,
            };
            if dominators.dominates(block, this.latches[0].block) {
                condition = always;
            }
            let ways = match loops.innermost(block).filter(|&inner| inner != self.index) {
                Some(inner) if condition == always => self.inner_loop(inner, &args)?,
                Some(_) => return Err("its inner loop does not always run"),
                None => {
                    let params = func.blocks[block].params.iter().flat_map(|param| param.parts());
                    params.zip(args).for_each(|(param, arg)| self.define(param, arg));
                    func.blocks[block]
                        .insts
                        .iter()
                        .try_for_each(|inst| self.inst(inst, condition))?;
                    self.leave(block, condition, &blocks)?
                }
            };
            for (edge, condition) in ways {
                let edge = &func.blocks[block].edges[edge];
                if edge.target != this.header && passed.contains(&edge.target) {
                    return Err("it has a cycle inside that is no loop");
                }
                let args = self.args(edge)?;
                arrivals.entry(edge.target).or_default().push(Arrival { condition, args });
            }
        }
        Ok(self.join(arrivals.remove(&this.header).ok_or("it never goes round")?).1)
    }

    /// The condition under which a block runs, and the values of its parameters.
    fn join(&mut self, ways: Vec<Arrival>) -> (Node, Vec<Node>) {
        let joined = ways.into_iter().rev().reduce(|later, way| {
            let args = way.args.iter().zip(later.args);
            let args =
                args.map(|(&own, other)| self.graph.select(way.condition, own, other)).collect();
            Arrival { condition: self.graph.binary(Or, way.condition, later.condition), args }
        });
        joined.map(|way| (way.condition, way.args)).expect("a block is reached by some edge")
    }

    /// Returns the edges of `block` that stay in the loop, and when each is taken.
    fn leave(
        &mut self,
        block: Block,
        condition: Node,
        blocks: &[Block],
    ) -> Outcome<Vec<(usize, Node)>> {
        let (data, Survey { loops, dominators, .. }) = (&self.func.blocks[block], self.survey);
        let taken = match data.exit {
            Exit::Jump => return Ok([(0, condition)].into()),
            Exit::Repeat(_) if data.edges[0].target == loops.all[self.index].header => {
                self.body.outputs = self.args(&data.edges[1])?;
                return Ok([(0, condition)].into());
            }
            Exit::Branch(pred) => self.value(pred)?,
            Exit::Repeat(_) => return Err("its count is not tested last"),
            _ => return Err("it has a switch inside"),
        };
        let tests = [taken, self.graph.not(taken)];
        let ways = tests.map(|test| self.graph.binary(And, condition, test));
        let leaves = |edge: &Edge| !loops.contains(self.index, edge.target);
        if let Some(exit) = data.edges.iter().position(leaves) {
            self.body.exits.push(ways[exit]);
            return Ok([(1 - exit, condition)].into());
        }
        let leads_to_loop = |edge: &Edge| {
            let mut inner = blocks.iter().filter(|&&it| loops.innermost(it) != Some(self.index));
            inner.any(|&inner| dominators.dominates(edge.target, inner))
        };
        match data.edges.iter().position(leads_to_loop) {
            Some(edge) if self.graph.is_fixed(ways[edge]) && self.body.stores.is_empty() => {
                self.body.assumed.push(ways[edge]);
                Ok([(edge, self.graph.number(1))].into())
            }
            _ => Ok(ways.into_iter().enumerate().collect()),
        }
    }

    /// Reads the inner loop with this index, and returns its way out.
    fn inner_loop(&mut self, index: usize, firsts: &[Node]) -> Outcome<Vec<(usize, Node)>> {
        let Survey { cfg, defs, loops, .. } = self.survey;
        let this = CountedLoop::of_one_block(self.func, cfg, defs, loops, index)
            .map_err(|_| "its inner loop has branches, or no count")?;
        let (turns, always) = (self.linear(&this.trips)?, self.graph.number(1));
        if !self.graph.is_fixed(turns) {
            return Err("the count of its inner loop changes");
        }
        let number = self.body.inner.len();
        self.inner = Some(number);
        let turn =
            self.graph.node(Kind::Turn(number), ANY, Depends { turn: true, ..Depends::default() });
        let carried = self.enter(index, firsts, turn)?;
        let data = &self.func.blocks[this.header];
        data.insts.iter().try_for_each(|inst| self.inst(inst, always))?;
        let carried = with_nexts(carried, &self.args(&data.edges[0])?);
        let turns = self.graph.binary(Umax, turns, always);
        self.body.inner.push(InnerLoop { turns, carried, results: Vec::new() });
        self.inner = None;
        Ok([(1, always)].into())
    }

    fn args(&mut self, edge: &Edge) -> Outcome<Vec<Node>> {
        edge.args.iter().flat_map(|arg| arg.parts()).map(|arg| self.value(arg)).collect()
    }

    fn define(&mut self, reg: Reg, node: Node) {
        self.values.insert(reg, node);
        self.inner_values.extend(self.inner.map(|inner| (reg, inner)));
    }

    fn known_range(&self, reg: Reg) -> Range {
        self.survey.known.of(reg).range().into_inner()
    }

    /// The node of a word or a predicate.
    fn value(&mut self, reg: Reg) -> Outcome<Node> {
        let Some(&node) = self.values.get(&reg) else { return self.outer_value(reg) };
        let home = self.inner_values.get(&reg).filter(|&&home| Some(home) != self.inner);
        let Some(&home) = home.filter(|_| self.graph[node].depends.turn) else { return Ok(node) };
        let inner = &mut self.body.inner[home];
        let depends = inner.carried.iter().fold(Depends::ITERATION, |all, carried| {
            all | self.graph[carried.first].depends | self.graph[carried.next].depends
        });
        let after = self.graph.node(Kind::After(node), self.graph[node].range, depends);
        inner.results.push(after);
        Ok(after)
    }

    fn outer_value(&mut self, reg: Reg) -> Outcome<Node> {
        match reg.class() {
            Class::Pred => return Ok(self.graph.flag(Kind::Reg(reg), Depends::default())),
            Class::Word if reg == Reg::SP => return Ok(self.graph.reg(reg)),
            Class::Word if reg.is_virtual() => {}
            _ => return Err("it uses vectors already, or a fixed register"),
        }
        let range = self.known_range(reg);
        // Addresses that differ by a constant should be seen to.
        let (base, offset) = match self.survey.defs.inst(self.func, reg) {
            Some(&def) if def.is(Op::AddImm) && range == ANY && def.uses()[0].is_virtual() => {
                let base = def.uses()[0];
                (
                    self.graph.node(Kind::Reg(base), self.known_range(base), Depends::default()),
                    def.imms[0],
                )
            }
            Some(def)
                if def.op == Op::Set
                    && def.guard.is_none()
                    && let Some(base) = self.linked(def.link) =>
            {
                (base, def.imms[0])
            }
            _ => (self.graph.node(Kind::Reg(reg), range, Depends::default()), 0),
        };
        Ok(self.graph.with(Add, base, offset))
    }

    /// What a link adds to its instruction's immediate, if that is a fixed address or nothing.
    fn linked(&mut self, link: Link) -> Option<Node> {
        match link {
            Link::None => Some(self.graph.number(0)),
            Link::Symbol(symbol, Reference::Direct) => {
                Some(self.graph.node(Kind::Symbol(symbol), ANY, Depends::default()))
            }
            _ => None,
        }
    }

    fn linear(&mut self, sum: &Linear) -> Outcome<Node> {
        let start = self.graph.number(sum.constant);
        sum.terms.iter().try_fold(start, |total, &(atom, times)| {
            let term = self.value(atom.reg().ok_or(CARRIES)?)?;
            Ok(self.graph.plus(total, term, times))
        })
    }
}
