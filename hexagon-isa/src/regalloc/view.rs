//! The machine IR as regalloc2 wants to see it: flat arrays of words and predicates.

use super::place::Places;
use crate::analysis::Cfg;
use crate::mir::{Exit, Fixed, Function, Inst};
use crate::target::abi::{ALLOCATABLE_HVX, CALLEE_SAVED};
use crate::target::{Bank, Class, LOW_WORDS, Reg, RegSet};
use alloc::vec::Vec;
use core::ops::Range;
use regalloc2::{
    Block, InstRange, MachineEnv, Operand, OperandConstraint, OperandKind, OperandPos, PReg,
    PRegSet, RegClass, VReg,
};
use smallvec::SmallVec;

/// regalloc2 has too few classes for all the banks, so it runs on two at a time: a bank of values as its
/// integers, and their predicates as its floats.
pub(super) const SCALARS: [Bank; 2] = [Bank::General, Bank::Predicate];
pub(super) const VECTORS: [Bank; 2] = [Bank::Vector, Bank::VectorPredicate];
/// regalloc2 counts spill slots in these, and aligns a larger one to its size.
pub(super) const SLOT_BYTES: u32 = Bank::General.spill_bytes();

/// regalloc2 starts each search at a number that it spreads over 0 to 62, and takes the next free
/// register. So that it really does spread values out, which spares the packetizer false
/// dependences, the caller-saved words are numbered 0, 4, 8 and so on, with the others between.
fn numbered(reg: Reg) -> PReg {
    let number = reg.number() as usize;
    match reg.class() {
        Class::Vector => PReg::new(2 * number, RegClass::Int),
        Class::Pred | Class::VectorPred => PReg::new(number % 2 * 31 + number / 2, RegClass::Float),
        _ if number < 16 => PReg::new(number * 4, RegClass::Int),
        // These lie together at the top, so that they are taken in order and few need saving.
        _ => PReg::new(CALLEE_SAVED_NUMBERS[number - 16], RegClass::Int),
    }
}

const CALLEE_SAVED_NUMBERS: [usize; 13] = [46, 47, 49, 50, 51, 53, 54, 55, 57, 58, 59, 61, 62];

pub(super) fn scratch(banks: [Bank; 2]) -> Reg {
    if banks == VECTORS { Reg::SCRATCH_VECTOR } else { Reg::SCRATCH }
}

pub(super) fn physical(banks: [Bank; 2], reg: PReg) -> Reg {
    let number = reg.hw_enc();
    match reg.class() {
        RegClass::Int if banks == VECTORS => Reg::physical(Class::Vector, number as u32 / 2),
        RegClass::Int if number.is_multiple_of(4) => Reg::word(number as u32 / 4),
        RegClass::Int => {
            Reg::word(16 + CALLEE_SAVED_NUMBERS.partition_point(|&n| n < number) as u32)
        }
        _ => Reg::physical(banks[1].single(), (number % 31 * 2 + number / 31) as u32),
    }
}

fn numbered_set(set: RegSet) -> PRegSet {
    set.iter().map(numbered).collect()
}

pub(super) fn machine(view: &View) -> MachineEnv {
    // Only p0 and p1 can be in a compound jump.
    let spared = CALLEE_SAVED | RegSet::of(&[Reg::pred(2), Reg::pred(3)]);
    let classes = |set: RegSet| {
        let [values, predicates] = view.banks.map(|bank| numbered_set(set & RegSet::bank(bank)));
        [values, predicates, PRegSet::empty()]
    };
    MachineEnv {
        preferred_regs_by_class: classes(view.allocatable - spared),
        non_preferred_regs_by_class: classes(view.allocatable & spared),
        scratch_by_class: [Some(numbered(scratch(view.banks))), None, None],
        fixed_stack_slots: Vec::new(),
    }
}

fn virtual_reg(reg: Reg) -> VReg {
    let is_predicate = matches!(reg.class(), Class::Pred | Class::VectorPred);
    let class = if is_predicate { RegClass::Float } else { RegClass::Int };
    VReg::new(reg.unit() - Reg::FIRST_VIRTUAL, class)
}

fn operand(reg: Reg, place: Option<Reg>, kind: OperandKind, position: OperandPos) -> Operand {
    let constraint =
        place.map_or(OperandConstraint::Reg, |at| OperandConstraint::FixedReg(numbered(at)));
    Operand::new(virtual_reg(reg), constraint, kind, position)
}

struct BlockView {
    insts: Range<usize>,
    successors: Range<usize>,
    predecessors: Range<usize>,
    params: Range<usize>,
    /// Only a jump has arguments, once critical edges are split.
    args: Range<usize>,
    cold: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// It stands for no instruction, and gives the parameters of its block their places.
    Marker,
    Plain,
    Branch,
    Return,
}

pub(super) struct View {
    banks: [Bank; 2],
    allocatable: RegSet,
    blocks: Vec<BlockView>,
    /// For each instruction: where its operands end, its role, and what it clobbers.
    insts: Vec<(u32, Role, RegSet)>,
    operands: Vec<Operand>,
    neighbours: Vec<Block>,
    values: Vec<VReg>,
    registers: usize,
}

fn extended<T>(list: &mut Vec<T>, more: impl Iterator<Item = T>) -> Range<usize> {
    let start = list.len();
    list.extend(more);
    start..list.len()
}

impl View {
    pub fn new(func: &Function, cfg: &Cfg, places: &Places, banks: [Bank; 2]) -> View {
        let all = func.frame.allocatable | RegSet::PREDICATES | ALLOCATABLE_HVX;
        let allocatable = all & (RegSet::bank(banks[0]) | RegSet::bank(banks[1]));
        let (blocks, insts, operands, neighbours, values) = Default::default();
        let registers = func.units() - Reg::FIRST_VIRTUAL;
        let mut view =
            View { banks, allocatable, blocks, insts, operands, neighbours, values, registers };
        let is_seen = |reg: &Reg| banks.contains(&reg.bank());
        let index_of = |block| Block::new(cfg.position(block));
        let read = |reg: Reg| operand(reg, places.of(reg), OperandKind::Use, OperandPos::Early);
        for &block in &func.order {
            let data = &func.blocks[block];
            let first = view.insts.len();
            let params = data.params.iter().flat_map(|param| param.parts());
            let placed = params.filter(|&part| places.of(part).is_some());
            // Both runs must number the instructions alike.
            if placed.clone().next().is_some() {
                view.operands.extend(placed.filter(is_seen).map(read));
                view.insts.push((view.operands.len() as u32, Role::Marker, RegSet::EMPTY));
            }
            for inst in &data.insts {
                view.push_operands(inst, places);
                let clobbers = view.push_convention(func, inst) & allocatable;
                view.insts.push((view.operands.len() as u32, Role::Plain, clobbers));
            }
            let role = if data.exit == Exit::None { Role::Return } else { Role::Branch };
            match view.insts[first..].last_mut() {
                Some(last) if matches!(data.exit, Exit::None | Exit::Invoke) => last.1 = role,
                _ => {
                    view.operands.extend(data.exit_operand().filter(is_seen).map(read));
                    view.insts.push((view.operands.len() as u32, role, RegSet::EMPTY));
                }
            }
            let args = data.edges.iter().flat_map(|edge| &edge.args);
            view.blocks.push(BlockView {
                insts: first..view.insts.len(),
                successors: extended(&mut view.neighbours, data.successors().map(index_of)),
                predecessors: extended(
                    &mut view.neighbours,
                    cfg.preds(block).iter().map(|p| index_of(p.block)),
                ),
                params: extended(
                    &mut view.values,
                    data.params.iter().flat_map(|r| r.parts()).filter(is_seen).map(virtual_reg),
                ),
                args: extended(
                    &mut view.values,
                    args.flat_map(|r| r.parts()).filter(is_seen).map(virtual_reg),
                ),
                cold: data.cold,
            });
        }
        view
    }

    pub fn is_marker(&self, inst: regalloc2::Inst) -> bool {
        self.insts[inst.index()].1 == Role::Marker
    }

    /// Lists the inputs in the order of `Inst::map_uses`, then the results.
    fn push_operands(&mut self, inst: &Inst, places: &Places) {
        let (fixed, banks) = (pairs_without_places(inst, places, self.allocatable), self.banks);
        let is_seen = move |reg: &Reg| reg.is_virtual() && banks.contains(&reg.bank());
        let place_of = |list: &[(Reg, Reg)], reg| {
            list.iter().find(|entry| entry.0 == reg).map(|entry| entry.1)
        };
        let parts = |reg: Reg| {
            let whole = places.of(reg).or_else(|| place_of(&fixed, reg));
            reg.parts()
                .enumerate()
                .map(move |(half, part)| (part, whole.and_then(|at| at.parts().nth(half))))
        };
        let start = self.operands.len();
        let guard = inst.guard.map(|guard| guard.pred);
        let inputs = inst.uses().iter().copied().chain(guard).chain([inst.otherwise]);
        for (part, at) in inputs.filter(is_seen).flat_map(parts) {
            let mut input = operand(part, at, OperandKind::Use, OperandPos::Early);
            if at.is_none() && inst.row().low_scalar && part.class() == Class::Word {
                let limit = OperandConstraint::Limit(numbered(Reg::word(LOW_WORDS)).hw_enc());
                input = Operand::new(input.vreg(), limit, input.kind(), input.pos());
            }
            self.operands.push(match at {
                // regalloc2 may split two reads of one value into rivals for the same register,
                // and then panics. So the second read only states the place that the first gets.
                Some(at) if self.operands[start..].contains(&input) => {
                    Operand::fixed_nonallocatable(numbered(at))
                }
                _ => input,
            });
        }
        let position = if inst.row().early_defs { OperandPos::Early } else { OperandPos::Late };
        for &def in inst.defs().iter().filter(|def| is_seen(def)) {
            let is_free = !def.is_pair() && places.of(def).is_none();
            if let Some((_, input)) = inst.ties().find(|tie| tie.0 == def && is_free) {
                let index = self.tied_index(start, inst, input);
                self.operands.push(Operand::reg_reuse_def(virtual_reg(def), index));
            } else {
                self.operands.extend(
                    parts(def).map(|(part, at)| operand(part, at, OperandKind::Def, position)),
                );
            }
        }
    }

    /// Where `input`, which is tied to a result, stands among the operands from `start`.
    fn tied_index(&self, start: usize, inst: &Inst, input: Reg) -> usize {
        if inst.otherwise == input {
            return self.operands.len() - start - 1;
        }
        let fields = &inst.row().regs[inst.defs().len()..];
        let before = fields.iter().zip(inst.uses()).take_while(|(field, _)| field.tied.is_none());
        before
            .filter(|(_, reg)| reg.is_virtual() && self.banks.contains(&reg.bank()))
            .map(|(_, reg)| reg.units().len())
            .sum()
    }

    /// Lists a call's arguments and results, and returns what else it changes.
    fn push_convention(&mut self, func: &Function, inst: &Inst) -> RegSet {
        let Some(call) = func.call_of(inst) else { return RegSet::EMPTY };
        let banks = self.banks;
        let is_seen = |fixed: &&Fixed| banks.contains(&fixed.value.bank());
        for arg in call.args.iter().filter(is_seen) {
            self.operands.push(Operand::reg_fixed_use(virtual_reg(arg.value), numbered(arg.place)));
        }
        for result in call.results.iter().filter(is_seen) {
            self.operands
                .push(Operand::reg_fixed_def(virtual_reg(result.value), numbered(result.place)));
        }
        call.clobbers - call.results.iter().map(|result| result.place).collect()
    }
}

/// Somewhere for each pair of `inst` that has no place, all different where they must be.
fn pairs_without_places(
    inst: &Inst,
    places: &Places,
    allocatable: RegSet,
) -> SmallVec<[(Reg, Reg); 4]> {
    let mut fixed: SmallVec<[(Reg, Reg); 4]> = SmallVec::new();
    let lacks_place = |reg: &Reg| {
        reg.is_pair() && allocatable.meets(RegSet::bank(reg.bank())) && places.of(*reg).is_none()
    };
    if !inst.regs.iter().any(lacks_place) {
        return fixed;
    }
    let operands = || inst.uses().iter().chain([&inst.otherwise]).chain(inst.defs()).copied();
    let mut free = allocatable - operands().filter_map(|reg| places.of(reg)).collect();
    for pair in operands().filter(lacks_place) {
        let same = inst.ties().find(|tie| tie.0 == pair).map_or(pair, |tie| tie.1);
        let place = fixed.iter().find(|entry| entry.0 == same).map(|entry| entry.1).or_else(|| {
            let mut pairs = (0..16).map(|number| Reg::physical(pair.class(), 2 * number));
            pairs.find(|&place| free.holds(place))
        });
        fixed.push((pair, place.expect("no instruction names that many pairs")));
        free = free - RegSet::single(fixed[fixed.len() - 1].1);
    }
    fixed
}

impl regalloc2::Function for View {
    fn num_insts(&self) -> usize {
        self.insts.len()
    }

    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        let Range { start, end } = self.blocks[block.index()].insts;
        InstRange::new(regalloc2::Inst::new(start), regalloc2::Inst::new(end))
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        &self.neighbours[self.blocks[block.index()].successors.clone()]
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        &self.neighbours[self.blocks[block.index()].predecessors.clone()]
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        &self.values[self.blocks[block.index()].params.clone()]
    }

    fn is_ret(&self, inst: regalloc2::Inst) -> bool {
        self.insts[inst.index()].1 == Role::Return
    }

    fn is_branch(&self, inst: regalloc2::Inst) -> bool {
        self.insts[inst.index()].1 == Role::Branch
    }

    fn branch_blockparams(&self, block: Block, _: regalloc2::Inst, _: usize) -> &[VReg] {
        &self.values[self.blocks[block.index()].args.clone()]
    }

    fn inst_operands(&self, inst: regalloc2::Inst) -> &[Operand] {
        let start = inst.index().checked_sub(1).map_or(0, |before| self.insts[before].0);
        &self.operands[start as usize..self.insts[inst.index()].0 as usize]
    }

    fn inst_clobbers(&self, inst: regalloc2::Inst) -> PRegSet {
        numbered_set(self.insts[inst.index()].2)
    }

    fn num_vregs(&self) -> usize {
        self.registers
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        self.banks.get(class as usize).map_or(1, |bank| bank.spill_bytes() / SLOT_BYTES) as usize
    }

    fn is_block_cold(&self, block: Block) -> bool {
        self.blocks[block.index()].cold
    }
}
