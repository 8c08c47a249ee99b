//! Takes apart the addresses of accesses to guarded heaps, which `target::heap` describes. Linear.

use super::{Cfg, Defs, Linear};
use crate::mir::{Function, Inst};
use crate::target::{Kind, Op, Reg, heap};
use alloc::vec;
use alloc::vec::Vec;

/// How many sums deep an address is taken apart.
const DEPTH: usize = 3;
/// After this many rounds, no parameter is taken to come from a cell.
const MAX_ROUNDS: usize = 8;

/// The address that a heap's base or size is loaded from, as a register and an offset.
pub(crate) type Cell = (Reg, i32);

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Unseen,
    Cell(Cell),
    Other,
}

pub(crate) struct HeapAccess {
    /// The result of the `clamp`, and its operand.
    pub clamped: Reg,
    pub index: Reg,
    /// The heap's size, and the cell that tells this heap from others.
    pub size: Reg,
    pub heap: Cell,
    /// What the index's bound is short of the size.
    pub excess: i32,
    /// From the index to the end of the access.
    pub reach: i32,
    pub base: Cell,
}

pub(crate) struct Heaps {
    /// For each unit: the cell that it was loaded from, at one time or another.
    sources: Vec<Source>,
}

impl Heaps {
    pub fn occur_in(func: &Function) -> bool {
        func.insts().any(|inst| inst.op == Op::Clamp)
    }

    pub fn new(func: &Function, cfg: &Cfg) -> Heaps {
        let mut sources = vec![Source::Other; func.units()];
        for &block in &func.order {
            func.blocks[block]
                .params
                .iter()
                .for_each(|param| sources[param.unit()] = Source::Unseen);
        }
        for round in 0..=MAX_ROUNDS {
            let mut changed = false;
            for &block in &func.order {
                for (index, param) in func.blocks[block].params.iter().enumerate() {
                    let args = cfg
                        .preds(block)
                        .iter()
                        .map(|pred| func.blocks[pred.block].edges[pred.edge].args[index]);
                    let seen =
                        args.map(|arg| sources[arg.unit()]).filter(|&it| it != Source::Unseen);
                    let common = seen.reduce(|a, b| if a == b { a } else { Source::Other });
                    let source = common.filter(|_| round < MAX_ROUNDS).unwrap_or(Source::Other);
                    changed |= core::mem::replace(&mut sources[param.unit()], source) != source;
                }
                for inst in &func.blocks[block].insts {
                    if is_mask(inst) {
                        sources[inst.def().unit()] = sources[inst.uses()[0].unit()];
                    } else if let Some(cell) = loaded_cell(inst) {
                        sources[inst.def().unit()] = Source::Cell(cell);
                    }
                }
            }
            if !changed {
                break;
            }
        }
        Heaps { sources }
    }

    fn cell(&self, reg: Reg) -> Option<Cell> {
        match self.sources.get(reg.unit())? {
            Source::Cell(cell) => Some(*cell),
            _ => None,
        }
    }

    /// If `inst` clears the low bits of what comes from a cell, that cell.
    pub fn masked_cell(&self, inst: &Inst) -> Option<Cell> {
        is_mask(inst).then(|| self.cell(inst.def()))?
    }

    pub fn access(&self, func: &Function, defs: &Defs, inst: &Inst) -> Option<HeapAccess> {
        inst.access.heap_alignment?;
        let address = opened(func, defs, Linear::of_address(inst)?);
        let &[(a, 1), (b, 1)] = &address.terms[..] else { return None };
        let (base, clamp) = [(a, b), (b, a)].into_iter().find_map(|(base, index)| {
            let clamp = defs.inst(func, index.reg()?).filter(|def| def.is(Op::Clamp))?;
            Some((self.cell(base.reg()?)?, clamp))
        })?;
        let mut bound = opened(func, defs, Linear::reg(clamp.uses()[1]));
        let excess = core::mem::take(&mut bound.constant).checked_neg()?;
        let size = bound.as_reg().filter(|_| (0..=address.constant).contains(&excess))?;
        let reach = address.constant.checked_add(inst.row().bytes.into())?;
        Some(HeapAccess {
            clamped: clamp.def(),
            index: clamp.uses()[0],
            size,
            heap: self.cell(size)?,
            excess,
            reach,
            base,
        })
    }
}

fn is_mask(inst: &Inst) -> bool {
    inst.is(Op::AndImm) && inst.imms[0] == -heap::ALIGNMENT
}

fn loaded_cell(inst: &Inst) -> Option<Cell> {
    let is_word =
        inst.kind() == Kind::Load && inst.is(Op::LoadW) && inst.access.heap_alignment.is_none();
    inst.base_and_offset().filter(|_| is_word)
}

/// `sum`, with the additions that make its terms written out.
fn opened(func: &Function, defs: &Defs, sum: Linear) -> Linear {
    let open = |reg: Reg| {
        let def = defs
            .inst(func, reg)
            .filter(|def| matches!(def.op, Op::Add | Op::AddImm | Op::Sub | Op::Set));
        def.and_then(|def| Linear::of_result(def, |operand| Some(Linear::reg(operand))))
            .or(Some(Linear::reg(reg)))
    };
    (0..DEPTH).fold(sum, |sum, _| sum.substitute(open).unwrap_or(sum))
}
