//! The machine IR as regalloc2 wants to see it: flat arrays of words and predicates.

use super::place::Places;
use crate::analysis::Cfg;
use crate::mir::{Exit, Function, Inst};
use crate::target::abi::CALLEE_SAVED;
use crate::target::{Bank, Class, Reg, RegSet};
use alloc::vec::Vec;
use core::ops::Range;
use regalloc2::{
    Block, InstRange, MachineEnv, Operand, OperandConstraint, OperandKind, OperandPos, PReg,
    PRegSet, RegClass, VReg,
};
use smallvec::SmallVec;

/// The bank that each of regalloc2's classes stands for.
const BANKS: [Bank; 3] = [Bank::General, Bank::Predicate, Bank::Vector];
/// regalloc2 counts spill slots in these, and aligns a larger one to its size.
pub(super) const SLOT_BYTES: u32 = Bank::General.spill_bytes();

/// regalloc2 starts each search at a number that it spreads over 0 to 62, and takes the next free
/// register. So that it really does spread values out, which spares the packetizer false
/// dependences, the caller-saved words are numbered 0, 4, 8 and so on, with the others between.
fn numbered(reg: Reg) -> PReg {
    let number = reg.number() as usize;
    match reg.class() {
        Class::Pred => PReg::new(number % 2 * 31 + number / 2, RegClass::Float),
        _ if number < 16 => PReg::new(number * 4, RegClass::Int),
        // These lie together at the top, so that they are taken in order and few need saving.
        _ => PReg::new(CALLEE_SAVED_NUMBERS[number - 16], RegClass::Int),
    }
}

const CALLEE_SAVED_NUMBERS: [usize; 13] = [46, 47, 49, 50, 51, 53, 54, 55, 57, 58, 59, 61, 62];

pub(super) fn physical(reg: PReg) -> Reg {
    let number = reg.hw_enc();
    match reg.class() {
        RegClass::Int if number.is_multiple_of(4) => Reg::word(number as u32 / 4),
        RegClass::Int => {
            Reg::word(16 + CALLEE_SAVED_NUMBERS.partition_point(|&n| n < number) as u32)
        }
        _ => Reg::pred((number % 31 * 2 + number / 31) as u32),
    }
}

fn numbered_set(set: RegSet) -> PRegSet {
    set.iter().map(numbered).collect()
}

pub(super) fn machine(allocatable: RegSet) -> MachineEnv {
    // Only p0 and p1 can be in a compound jump.
    let short_predicates = RegSet::of(&[Reg::pred(0), Reg::pred(1)]);
    let classes =
        |words, predicates| [numbered_set(words), numbered_set(predicates), PRegSet::empty()];
    MachineEnv {
        preferred_regs_by_class: classes(allocatable - CALLEE_SAVED, short_predicates),
        non_preferred_regs_by_class: classes(
            allocatable & CALLEE_SAVED,
            RegSet::PREDICATES - short_predicates,
        ),
        scratch_by_class: [Some(numbered(Reg::SCRATCH)), None, None],
        fixed_stack_slots: Vec::new(),
    }
}

fn virtual_reg(reg: Reg) -> VReg {
    let class = if reg.class() == Class::Pred { RegClass::Float } else { RegClass::Int };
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

#[derive(Default)]
pub(super) struct View {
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
    pub fn new(func: &Function, cfg: &Cfg, places: &Places, allocatable: RegSet) -> View {
        let mut view = View { registers: func.units() - Reg::FIRST_VIRTUAL, ..View::default() };
        let index_of = |block| Block::new(cfg.position(block));
        let read = |reg: Reg| operand(reg, places.of(reg), OperandKind::Use, OperandPos::Early);
        for &block in &func.order {
            let data = &func.blocks[block];
            let first = view.insts.len();
            let params = data.params.iter().flat_map(|param| param.parts());
            let placed = params.filter(|&part| places.of(part).is_some());
            if !extended(&mut view.operands, placed.map(read)).is_empty() {
                view.insts.push((view.operands.len() as u32, Role::Marker, RegSet::EMPTY));
            }
            for inst in &data.insts {
                view.push_operands(inst, places, allocatable);
                let clobbers =
                    view.push_convention(func, inst) & (allocatable | RegSet::PREDICATES);
                view.insts.push((view.operands.len() as u32, Role::Plain, clobbers));
            }
            let role = if data.exit == Exit::None { Role::Return } else { Role::Branch };
            match view.insts[first..].last_mut() {
                Some(last) if matches!(data.exit, Exit::None | Exit::Invoke) => last.1 = role,
                _ => {
                    view.operands.extend(data.exit_operand().map(read));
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
                    data.params.iter().flat_map(|r| r.parts()).map(virtual_reg),
                ),
                args: extended(&mut view.values, args.flat_map(|r| r.parts()).map(virtual_reg)),
                cold: data.cold,
            });
        }
        view
    }

    pub fn is_marker(&self, inst: regalloc2::Inst) -> bool {
        self.insts[inst.index()].1 == Role::Marker
    }

    /// Lists the inputs in the order of `Inst::map_uses`, then the results.
    fn push_operands(&mut self, inst: &Inst, places: &Places, allocatable: RegSet) {
        let fixed = pairs_without_places(inst, places, allocatable);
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
        for (part, at) in inputs.filter(|reg| reg.is_virtual()).flat_map(parts) {
            let input = operand(part, at, OperandKind::Use, OperandPos::Early);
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
        for &def in inst.defs().iter().filter(|def| def.is_virtual()) {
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
        before.filter(|(_, reg)| reg.is_virtual()).map(|(_, reg)| reg.units().len()).sum()
    }

    /// Lists a call's arguments and results, and returns what else it changes.
    fn push_convention(&mut self, func: &Function, inst: &Inst) -> RegSet {
        let Some(call) = func.call_of(inst) else { return RegSet::EMPTY };
        for arg in &call.args {
            self.operands.push(Operand::reg_fixed_use(virtual_reg(arg.value), numbered(arg.place)));
        }
        for result in &call.results {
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
    let lacks_place = |reg: &Reg| reg.is_pair() && places.of(*reg).is_none();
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
        (BANKS[class as usize].spill_bytes() / SLOT_BYTES) as usize
    }

    fn is_block_cold(&self, block: Block) -> bool {
        self.blocks[block.index()].cold
    }
}
