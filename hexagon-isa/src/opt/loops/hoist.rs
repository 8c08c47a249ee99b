//! Moves what does not change in a loop to its preheader, while there are registers to hold it.
//!
//! Computations go first, then constants, the ones hidden in constant extenders included. A load
//! goes if it runs at the top of every iteration and nothing in the loop can write its memory.
//! Nothing is taken from a block that runs less often than the preheader. Inner loops go first, and
//! each loop looks only at its own blocks, so the cost is the number of instructions moved.

use crate::analysis::{Defs, Frequencies, Liveness, Loops, Uses};
use crate::edit::{Aliases, canonical_loops};
use crate::mir::{Area, Block, Function, Inst, Link, Reference};
use crate::target::{AddressMode, Class, Kind, Op, Reg, budget};
use alloc::vec::Vec;
use smallvec::SmallVec;

/// The most instructions to move out of one loop.
const MAX_MOVES: usize = 256;

pub(crate) fn run(func: &mut Function) {
    let (cfg, loops) = canonical_loops(func);
    let defs = Defs::new(func);
    let (liveness, frequencies) =
        (Liveness::new(func, &cfg, &defs), Frequencies::new(func, &cfg, &loops));
    let calls = loops.with_calls(func);

    let homes = (0..func.units()).map(|unit| defs.block(Reg::word(unit as u32))).collect();
    let mut hoister = Hoister {
        loops: &loops,
        uses: Uses::new(func),
        homes,
        aliases: Aliases::default(),
        index: 0,
        room: 0,
        hoisted: Vec::new(),
    };
    let mut pressures = alloc::vec![0; loops.all.len()];
    for (index, this) in loops.all.iter().enumerate() {
        let Some(preheader) = this.preheader else { continue };
        let limit = if calls[index] { budget::ACROSS_CALLS } else { budget::BETWEEN_BLOCKS };
        let own = this.blocks.iter().map(|&block| liveness.words_out(block)).max().unwrap_or(0);
        let pressure = own.max(pressures[index]);
        (hoister.index, hoister.room) = (index, limit as isize - pressure as isize);
        let hot = this
            .blocks
            .iter()
            .copied()
            .filter(|&block| frequencies.block(block) > 1.5 * frequencies.block(preheader));
        let mut hot: Vec<Block> = hot.collect();
        let stores =
            (this.height == 0 && !calls[index]).then(|| stored_areas(func, &this.blocks)).flatten();
        for &block in &hot {
            hoister.computations(func, block, stores.as_deref().filter(|_| block == this.header));
        }
        hot.sort_by(|&a, &b| frequencies.block(b).total_cmp(&frequencies.block(a)));
        for &block in hot.iter().filter(|_| !calls[index]) {
            hoister.constants(func, block);
        }
        hoister.homes.resize(func.units(), None);
        hoister
            .hoisted
            .iter()
            .flat_map(Inst::defs)
            .for_each(|def| hoister.homes[def.units()].fill(Some(preheader)));
        func.blocks[preheader].insts.append(&mut hoister.hoisted);
        if let Some(parent) = this.parent {
            pressures[parent] = pressures[parent].max((limit as isize - hoister.room) as usize);
        }
    }
    hoister.aliases.apply(func);
}

/// The areas that the blocks write, unless they hold a barrier.
fn stored_areas(func: &Function, blocks: &[Block]) -> Option<Vec<Area>> {
    let mut areas = Vec::new();
    for inst in blocks.iter().flat_map(|&block| &func.blocks[block].insts) {
        if inst.kind() == Kind::System || inst.access.atomic || areas.len() > 16 {
            return None;
        }
        if inst.kind().is_store() && !areas.contains(&inst.access.area) {
            areas.push(inst.access.area);
        }
    }
    Some(areas)
}

struct Hoister<'a> {
    loops: &'a Loops,
    uses: Uses,
    /// The block that defines each unit; `None` while it is on its way out of the loop.
    homes: Vec<Option<Block>>,
    aliases: Aliases,
    /// The loop at hand, how many more words it can keep live, and what has been taken from it.
    index: usize,
    room: isize,
    hoisted: Vec<Inst>,
}

impl Hoister<'_> {
    fn is_invariant(&self, reg: Reg) -> bool {
        let home = self.homes.get(reg.unit()).copied().flatten();
        (reg.is_virtual() || reg == Reg::SP)
            && home.is_none_or(|block| !self.loops.contains(self.index, block))
    }

    /// Moves `inst` out if it is there already or there is room, and says whether it did.
    fn take(&mut self, mut inst: Inst) -> bool {
        inst.map_uses(|reg| self.aliases.resolve(reg));
        let is_twin = |other: &&Inst| {
            (other.op, other.uses(), other.imms, other.link)
                == (inst.op, inst.uses(), inst.imms, inst.link)
        };
        if let Some(twin) = self.hoisted.iter().find(is_twin) {
            self.uses.add(twin.def(), self.uses.count(inst.def()));
            self.aliases.set(inst.def(), twin.def());
        } else {
            let freed = inst
                .uses()
                .iter()
                .filter(|&&reg| self.uses.count(reg) == 1)
                .map(|reg| reg.units().len());
            let cost = inst.def().units().len() as isize - freed.sum::<usize>() as isize;
            if cost > self.room.max(0) || self.hoisted.len() >= MAX_MOVES {
                return false;
            }
            self.room -= cost;
            self.hoisted.push(inst);
        }
        self.homes.get_mut(inst.def().units()).into_iter().for_each(|homes| homes.fill(None));
        true
    }

    /// `stores` is given if loads may leave this block.
    fn computations(&mut self, func: &mut Function, block: Block, mut stores: Option<&[Area]>) {
        let mut kept: Vec<Inst> = Vec::with_capacity(func.blocks[block].insts.len());
        for inst in core::mem::take(&mut func.blocks[block].insts) {
            stores = stores.filter(|_| inst.access.trap.is_none());
            let is_steady_load = inst.kind() == Kind::Load
                && stores
                    .is_some_and(|all| !all.iter().any(|area| area.may_overlap(inst.access.area)));
            let is_candidate = (inst.is_movable() && !inst.is_constant() || is_steady_load)
                && is_single_value(&inst);
            // A constant operand goes along with its user.
            let constant_at = |reg: &Reg| {
                kept.iter()
                    .rev()
                    .take(8)
                    .position(|other| other.defs() == [*reg] && other.is_constant())
            };
            let missing: SmallVec<[Option<usize>; 3]> = match is_candidate {
                true => inst
                    .uses()
                    .iter()
                    .filter(|&&reg| !self.is_invariant(reg))
                    .map(constant_at)
                    .collect(),
                false => smallvec::smallvec![None],
            };
            let is_ready = match missing[..] {
                [] => true,
                [Some(back)] => {
                    let at = kept.len() - 1 - back;
                    self.take(kept[at]).then(|| kept.remove(at)).is_some()
                }
                _ => false,
            };
            if !(is_ready && self.take(inst)) {
                kept.push(inst);
            }
        }
        func.blocks[block].insts = kept;
    }

    fn constants(&mut self, func: &mut Function, block: Block) {
        let mut insts = core::mem::take(&mut func.blocks[block].insts);
        // A constant that is passed to a parameter or overwritten would only become a copy.
        let mut consumed: Vec<Reg> = func.blocks[block]
            .exit_uses()
            .chain(insts.iter().flat_map(Inst::ties).map(|tie| tie.1))
            .collect();
        consumed.sort_unstable();
        insts.retain_mut(|inst| {
            if inst.is_constant() && is_single_value(inst) {
                return consumed.binary_search(&inst.def()).is_ok() || !self.take(*inst);
            }
            if let Some((_, short)) =
                without_extender(func, inst).filter(|&(constant, _)| self.take(constant))
            {
                *inst = short;
            }
            true
        });
        func.blocks[block].insts = insts;
    }
}

/// Predicates are too few to keep through a loop.
fn is_single_value(inst: &Inst) -> bool {
    matches!(inst.defs(), [def] if def.is_virtual() && !matches!(def.class(), Class::Pred | Class::VectorPred))
        && inst.guard.is_none()
}

/// An instruction that puts the extended immediate of `inst` in a register, and `inst` using that.
fn without_extender(func: &mut Function, inst: &Inst) -> Option<(Inst, Inst)> {
    let is_direct = matches!(inst.link, Link::None | Link::Symbol(_, Reference::Direct));
    if !is_direct || !inst.needs_extender() || inst.access.unaligned {
        return None;
    }
    let value = inst.imms[inst.row().extendable()?];
    let set = func.new_inst(Op::Set, &[], &[value]).linked(inst.link).at(inst.loc);
    let (plain, constant) = (inst.linked(Link::None), set.def());
    let join = |uses: &[Reg]| -> SmallVec<[Reg; 5]> {
        inst.defs().iter().chain(uses).copied().chain(inst.stored()).collect()
    };
    let indexed = |shift| {
        Some(plain.replaced(
            inst.op.with_mode(AddressMode::Indexed)?,
            &join(&[constant, inst.uses()[0]]),
            &[shift],
        ))
    };
    let short = match (inst.op.mode(), inst.op) {
        (Some(AddressMode::Absolute), _) => plain.rebased(constant, 0)?,
        (Some(AddressMode::Offset), _) => indexed(0)?,
        (Some(AddressMode::Scaled), _) => indexed(inst.imms[0])?,
        (Some(_), _) => return None,
        (_, Op::SubFromImm) => plain.replaced(Op::Sub, &join(&[constant, inst.uses()[0]]), &[]),
        (_, Op::MuxRegImm) => {
            plain.replaced(Op::Mux, &join(&[inst.regs[1], inst.regs[2], constant]), &[])
        }
        (_, Op::MuxImmReg) => {
            plain.replaced(Op::Mux, &join(&[inst.regs[1], constant, inst.regs[2]]), &[])
        }
        _ => {
            let op = inst.op.register_form(value).filter(|op| {
                inst.kind().is_pure() && (inst.guard.is_none() || op.row().predicated.is_some())
            })?;
            let mut regs = join(inst.uses());
            regs.push(constant);
            plain.replaced(op, &regs, &[])
        }
    };
    Some((set, short))
}
