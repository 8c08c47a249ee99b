//! Writes nodes as instructions. Each goes as far out of the loops as its operands allow.
//!
//! One pass over the new loop is a *round*. It does as many iterations as a vector has lanes of
//! the narrowest width. A wider value fills several vectors, its *parts*, among which the iterations
//! are dealt in turn: that is how HVX widens and narrows, so neither needs a permute.

mod aligned;
mod lanes;
mod masks;
mod memory;
mod narrow;
mod permute;
mod products;
mod reduce;
pub(super) mod rounds;
mod scalars;
mod stores;
mod tables;

use super::arrays::Arrays;
use super::graph::{Graph, Node};
use super::read::Body;
use super::recurrences::Role;
use crate::mir::{Block, Edge, Function, Group, Inst};
use crate::opt::vectorize::plan::Lane;
use crate::target::{Op, Reg, VECTOR_BYTES};
use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::FxHashMap;
use cranelift_codegen::ir::SourceLoc;

/// A loop that has been read, and sorted out.
pub(super) struct Analysis {
    pub body: Body,
    pub arrays: Arrays,
    pub roles: Vec<Role>,
}

/// One way to have a node in a register. The numbers are a width in bits, and a part.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Form {
    Word,
    Predicate,
    /// Its low bits.
    Lanes(u32, usize),
    /// Held within the range of a lane.
    Saturated(Lane, usize),
    Mask(u32, usize),
    /// For a vector predicate: how many of its bits are set.
    Count,
}

/// A value that one round hands to the next.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Slot {
    /// The number of its first iteration.
    Iteration,
    /// These three are of the source with the given index.
    Pointer(usize),
    /// The last aligned vector that was loaded.
    Block(usize),
    /// What the round before dealt to a field and a part.
    Dealt(usize, usize),
    SinkPointer(usize),
    /// A part of a carried value.
    Carried(usize, usize),
}

type State = BTreeMap<Slot, Reg>;

/// The code before the rounds, a round, or an inner loop.
struct Scope {
    /// The block that it has come to.
    block: Block,
    insts: FxHashMap<Inst, Reg>,
    forms: FxHashMap<(Node, Form), Reg>,
}

pub(super) struct Writer<'a> {
    pub func: &'a mut Function,
    pub graph: &'a mut Graph,
    analysis: &'a Analysis,
    /// In bits.
    narrowest: u32,
    is_pic: bool,
    loc: SourceLoc,
    /// The outermost first.
    scopes: Vec<Scope>,
    /// Nothing goes further out than the scope with this index.
    floor: usize,
    /// The index of the scope that defines each unit; 0 if none does.
    homes: FxHashMap<usize, usize>,
    constants: FxHashMap<Vec<u8>, Reg>,
    state: State,
    /// In the last round: how many iterations it has, which is fewer than its lanes.
    left: Option<Node>,
    /// In the version of the full rounds that runs if the arrays which may be aligned are.
    is_aligned: bool,
    group: Option<Group>,
}

impl<'a> Writer<'a> {
    /// Starts a new block, to which nothing leads yet.
    pub fn new(
        func: &'a mut Function,
        graph: &'a mut Graph,
        analysis: &'a Analysis,
        is_pic: bool,
        loc: SourceLoc,
    ) -> Self {
        let block = func.new_block(false);
        Writer {
            func,
            graph,
            analysis,
            narrowest: analysis.arrays.narrowest(),
            is_pic,
            loc,
            scopes: vec![Scope { block, insts: FxHashMap::default(), forms: FxHashMap::default() }],
            floor: 0,
            homes: FxHashMap::default(),
            constants: FxHashMap::default(),
            state: State::new(),
            left: None,
            is_aligned: false,
            group: None,
        }
    }

    /// How many iterations a round does.
    pub fn lanes(&self) -> i32 {
        VECTOR_BYTES * 8 / self.narrowest as i32
    }

    fn parts(&self, bits: u32) -> usize {
        (bits / self.narrowest) as usize
    }

    fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("the outermost scope stays")
    }

    pub fn block(&mut self) -> Block {
        self.scope().block
    }

    /// Goes on in `block`, which the current block dominates.
    pub fn go_on_in(&mut self, block: Block) {
        self.scope().block = block;
    }

    /// Opens a scope in a new block that has parameters like `args`. Returns the edge to it, and those.
    pub fn open(&mut self, args: &[Reg]) -> (Edge, Vec<Reg>) {
        let block = self.func.new_block(false);
        self.scopes.push(Scope { block, insts: FxHashMap::default(), forms: FxHashMap::default() });
        let params: Vec<Reg> = args.iter().map(|arg| self.func.new_reg(arg.class())).collect();
        params.iter().for_each(|&param| self.settle(param, self.scopes.len() - 1));
        self.func.blocks[block].params = params[..].into();
        (Edge { target: block, args: args.into() }, params)
    }

    /// Takes `first` to hold the number of the iteration in the first lane.
    pub fn start_at(&mut self, first: Reg) {
        self.state.insert(Slot::Iteration, first);
    }

    /// Closes a scope, and returns its last block.
    pub fn close(&mut self) -> Block {
        self.scopes.pop().expect("a scope is open").block
    }

    fn settle(&mut self, reg: Reg, scope: usize) {
        self.homes.extend(reg.units().map(|unit| (unit, scope)));
    }

    /// Writes `inst`, which has one result and no register for it yet, unless it has been written.
    fn place(&mut self, inst: Inst) -> Reg {
        if let Some(&known) = self.scopes.iter().find_map(|scope| scope.insts.get(&inst)) {
            return known;
        }
        let homes = inst.uses().iter().filter_map(|reg| self.homes.get(&reg.unit()).copied());
        let home = homes.fold(self.floor, usize::max).min(self.scopes.len() - 1);
        let (mut written, def) = (inst.at(self.loc), self.func.new_reg(inst.row().regs[0].class));
        written.regs[0] = def;
        self.func.blocks[self.scopes[home].block].insts.push(written);
        self.scopes[home].insts.insert(inst, def);
        self.settle(def, home);
        def
    }

    pub fn emit(&mut self, op: Op, uses: &[Reg]) -> Reg {
        self.place(unwritten(op, uses, &[]))
    }

    pub fn emit_imm(&mut self, op: Op, uses: &[Reg], imm: i32) -> Reg {
        self.place(unwritten(op, uses, &[imm]))
    }

    /// An operation whose last operand is a word that holds `number`.
    fn emit_by(&mut self, op: Op, uses: &[Reg], number: i32) -> Reg {
        let uses = [uses, &[self.emit_imm(Op::Set, &[], number)]].concat();
        self.emit(op, &uses)
    }

    /// Has `write` append instructions to the scope with this index, and returns its result.
    fn append(
        &mut self,
        scope: usize,
        write: impl FnOnce(&mut Function, &mut Vec<Inst>) -> Reg,
    ) -> Reg {
        let mut insts = Vec::new();
        let result = write(self.func, &mut insts);
        let placed = insts.into_iter().map(|inst| inst.at(self.loc));
        self.func.blocks[self.scopes[scope].block].insts.extend(placed);
        self.settle(result, scope);
        result
    }

    fn constant(&mut self, bytes: Vec<u8>) -> Reg {
        self.constants.get(&bytes).copied().unwrap_or_else(|| {
            let is_pic = self.is_pic;
            let vector = self.append(0, |func, out| func.vector_constant(out, &bytes, is_pic));
            *self.constants.entry(bytes).or_insert(vector)
        })
    }

    /// How many bits of a vector predicate are set.
    pub fn count_bits(&mut self, mask: Reg) -> Reg {
        let node = self.graph.reg(mask);
        self.once(node, Form::Count, |this| {
            this.append(this.scopes.len() - 1, |func, out| func.count_bits(out, mask))
        })
    }

    /// Takes `node` to be in `reg` throughout the current scope.
    pub fn define(&mut self, node: Node, form: Form, reg: Reg) {
        self.scope().forms.insert((node, form), reg);
    }

    /// `node` in this form: as it is already, or else from `write`.
    fn once(&mut self, node: Node, form: Form, write: impl FnOnce(&mut Self) -> Reg) -> Reg {
        let known = self.scopes.iter().find_map(|scope| scope.forms.get(&(node, form)).copied());
        known.unwrap_or_else(|| {
            let reg = write(self);
            self.define(node, form, reg);
            reg
        })
    }
}

fn unwritten(op: Op, uses: &[Reg], imms: &[i32]) -> Inst {
    Inst::new(op, &[&[Reg::NONE], uses].concat(), imms)
}

/// The row for lanes of 8, 16 or 32 bits.
fn by_width(bits: u32, rows: [Op; 3]) -> Op {
    rows[bits.ilog2() as usize - 3]
}

/// The row for unsigned and signed bytes, unsigned and signed halves, or words.
fn by_lane(lane: Lane, rows: [Op; 5]) -> Op {
    rows[Lane::NARROW.iter().position(|&it| it == lane).unwrap_or(4)]
}
