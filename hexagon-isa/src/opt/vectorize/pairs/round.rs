//! The instructions of one round: every load, then the work, then every store.

use super::lanes::{Lanes, Pack, Preamble};
use super::layout::{Alignment, Layout};
use crate::analysis::Linear;
use crate::mir::{Access, Function, Inst, Regs};
use crate::opt::loops::copies::advance;
use crate::opt::vectorize::plan::{Array, Carried, Term};
use crate::target::{Op, Reg};
use alloc::vec::Vec;
use cranelift_codegen::FxHashMap;

/// Where an array has got to.
#[derive(Clone, Copy)]
struct Cursor {
    /// The aligned pair that holds the round's first byte.
    pointer: Reg,
    /// For a shifted array: the contents of that pair, and the predicate that says where the byte is.
    shifted: Option<(Reg, Reg)>,
}

/// What passes from one round to the next.
#[derive(Clone)]
pub(super) struct State {
    /// The loop's own parameters. Only a loop on words keeps them up to date.
    pub values: Regs,
    cursors: Vec<Cursor>,
    /// For each reduction, the registers of its parts.
    pub gathered: Vec<Regs>,
}

/// What is special about the last round, which must read no pair beyond an array's end.
pub(super) struct Last {
    /// The iteration after its last.
    pub end: Linear,
    /// The bits of its narrowest lanes that are in use, if not all are.
    pub mask: Option<Reg>,
}

fn access(array: &Array) -> Access {
    Access { area: array.inst.access.area, ..Access::default() }
}

fn load(func: &mut Function, out: &mut Vec<Inst>, array: &Array, base: Reg, offset: i32) -> Reg {
    let load = func.new_inst(Op::LoadD, &[base], &[offset]);
    out.push(load.accessing(access(array)).at(array.inst.loc));
    load.def()
}

/// The aligned pair that holds the byte at `address`.
fn pair_at(func: &mut Function, out: &mut Vec<Inst>, address: Reg) -> Reg {
    func.emit(out, Op::AndImm, &[address], &[-8])
}

impl State {
    /// The state before the first round, which starts at iteration `from` with these `values`.
    pub fn new(
        func: &mut Function,
        layout: &Layout,
        preamble: &mut Preamble,
        values: Regs,
        from: &Linear,
    ) -> State {
        for inst in &layout.plan.invariants {
            let copy = preamble.names.copy(func, inst);
            preamble.insts.push(copy);
        }
        let out = &mut preamble.insts;
        let cursors =
            layout.plan.arrays.iter().zip(&layout.alignments).map(|(array, &alignment)| {
                let address = array.start.clone().plus(from, array.size()).build_virtual(func, out);
                if alignment != Alignment::Shifted {
                    return Cursor { pointer: address, shifted: None };
                }
                let pointer = pair_at(func, out, address);
                let place = func.emit(out, Op::ToPred, &[address], &[]);
                Cursor { pointer, shifted: Some((load(func, out, array, pointer, 0), place)) }
            });
        let cursors = cursors.collect();
        let gathered = layout
            .gatherings
            .iter()
            .map(|reduction| reduction.parts.iter().map(|part| part.0.start(func, out)).collect());
        State { values, cursors, gathered: gathered.collect() }
    }

    /// The registers that change from round to round.
    pub fn regs(&mut self) -> impl Iterator<Item = &mut Reg> {
        let cursors = self.cursors.iter_mut().flat_map(|Cursor { pointer, shifted }| {
            [pointer].into_iter().chain(shifted.as_mut().map(|shifted| &mut shifted.0))
        });
        self.values.iter_mut().chain(cursors).chain(self.gathered.iter_mut().flatten())
    }

    /// The instructions of a round, unless an operation has no packed form.
    pub fn round(
        &mut self,
        func: &mut Function,
        layout: &Layout,
        preamble: &mut Preamble,
        last: Option<&Last>,
    ) -> Option<Vec<Inst>> {
        let (params, terms) = (&layout.plan.this.params(func), &layout.plan.terms);
        let mut lanes =
            Lanes { func, terms, preamble, insts: Vec::new(), packs: FxHashMap::default(), params };
        let length = |array: &Array| array.size() * layout.lanes() as i32;
        for (array, cursor) in layout.plan.arrays.iter().zip(&mut self.cursors) {
            if array.inst.stored().is_none() {
                let pack = cursor.read(&mut lanes, array, length(array), last);
                lanes.packs.insert((array.inst.def(), array.bits()), Some(pack));
            }
        }
        let stored = match terms.narrowest {
            32 => self.repeat(&mut lanes, layout),
            _ => self.pack(&mut lanes, layout, last.and_then(|last| last.mask))?,
        };
        for ((array, cursor), pack) in layout.plan.arrays.iter().zip(&self.cursors).zip(stored) {
            for (pair, offset) in pack.into_iter().zip((0..).step_by(8)) {
                let store = Inst::new(Op::StoreD, &[cursor.pointer, pair], &[offset]);
                lanes.insts.push(store.accessing(access(array)).at(array.inst.loc));
            }
        }
        for (array, cursor) in layout.plan.arrays.iter().zip(&mut self.cursors) {
            cursor.pointer = lanes.emit(Op::AddImm, &[cursor.pointer], &[length(array)]);
        }
        Some(lanes.insts)
    }

    /// Does the work with packed instructions, and returns what each store writes.
    fn pack(&mut self, lanes: &mut Lanes, layout: &Layout, mask: Option<Reg>) -> Option<Vec<Pack>> {
        for (reduction, gathered) in layout.gatherings.iter().zip(&mut self.gathered) {
            for (part, gathered) in reduction.parts.iter().zip(gathered) {
                *gathered = part.0.gather(lanes, *gathered, mask)?;
            }
        }
        let stores = layout
            .plan
            .arrays
            .iter()
            .filter_map(|array| Some((array.inst.stored()?, array.bits())));
        stores.map(|(value, bits)| lanes.of(Term::Reg(value), bits)).collect()
    }

    /// Does the work on words twice over, and returns what each store writes.
    fn repeat(&mut self, lanes: &mut Lanes, layout: &Layout) -> Vec<Pack> {
        let body = lanes.func.blocks[layout.plan.this.header].clone();
        let mut names = lanes.preamble.names.clone();
        body.params.iter().zip(&self.values).for_each(|(&param, &value)| names.set(param, value));
        let [low, high] = [0, 1].map(|half| {
            let changes = |inst: &&Inst| {
                inst.defs().iter().any(|def| layout.plan.terms.writers.contains_key(def))
            };
            for inst in body.insts.iter().filter(changes) {
                match lanes.packs.get(&(inst.def(), 32)) {
                    Some(Some(pack)) => {
                        names.set(inst.def(), [pack[0].low(), pack[0].high()][half])
                    }
                    _ => lanes.insts.push(names.copy(lanes.func, inst)),
                }
            }
            let stored = layout.plan.arrays.iter().filter_map(|array| array.inst.stored());
            let stored: Regs = stored.map(|value| names.get(value)).collect();
            advance(&mut names, &body.params, &body.edges[0].args);
            stored
        });
        self.values = body.params.iter().map(|&param| names.get(param)).collect();
        lanes
            .zip(Op::Combine, &high, &low)
            .into_iter()
            .map(|pair| Pack::from_elem(pair, 1))
            .collect()
    }
}

impl Cursor {
    /// The `length` bytes of a round.
    fn read(&mut self, lanes: &mut Lanes, array: &Array, length: i32, last: Option<&Last>) -> Pack {
        let Lanes { func, insts: out, preamble, .. } = lanes;
        let pairs = (0..length).step_by(8).map(|offset| {
            let Some((low, place)) = self.shifted else {
                return load(func, out, array, self.pointer, offset);
            };
            let high = match last.filter(|_| offset + 8 == length) {
                Some(Last { end, .. }) => {
                    let end = array.start.clone().plus(end, array.size());
                    let last_byte =
                        end.plus(&Linear::number(1), -1).build(func, &mut preamble.insts);
                    let pair = pair_at(func, &mut preamble.insts, last_byte);
                    load(func, out, array, pair, 0)
                }
                None => load(func, out, array, self.pointer, offset + 8),
            };
            self.shifted = Some((high, place));
            func.emit(out, Op::Valign, &[high, low, place], &[])
        });
        pairs.collect()
    }
}

/// What a round would cost: its instructions, less those that will be dead.
pub(super) fn trial(func: &mut Function, layout: &Layout) -> Option<Vec<Inst>> {
    let (mut preamble, values) = (Preamble::default(), layout.plan.this.params(func));
    let mut state = State::new(func, layout, &mut preamble, values, &Linear::number(0));
    let mut insts = state.round(func, layout, &mut preamble, None)?;
    let sums = layout.plan.carried.iter().zip(state.values);
    let sums =
        sums.filter_map(|(kind, value)| matches!(kind, Carried::Reduction(_)).then_some(value));
    let mut needed: Vec<Reg> = sums.chain(state.gathered.into_iter().flatten()).collect();
    insts.reverse();
    insts.retain(|inst| {
        let is_live = inst.defs().iter().all(|def| needed.iter().any(|reg| reg.overlaps(*def)));
        needed.extend(inst.uses().iter().filter(|_| is_live));
        is_live
    });
    Some(insts)
}
