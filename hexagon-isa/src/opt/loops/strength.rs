//! Gives the accesses of an inner loop pointers of their own to step.
//!
//! ```text
//! x = memw(a+t<<#2), where t = i * n + j    =>    x = memw(p); p += 4 * n
//! ```
//!
//! Accesses whose addresses differ by a constant share a pointer. In a hardware loop this mostly
//! leaves the old counter dead, and post-increments make the steps free. In any other loop the
//! counter stays, so only addresses that cost instructions are worth it. Linear.

use super::note_product;
use crate::analysis::{Affine, Defs, Induction, Linear, Liveness, Loops};
use crate::edit::canonical_loops;
use crate::mir::{Block, Exit, Function, Inst};
use crate::target::{Bank, Class, Op, Reg, budget};
use alloc::vec::Vec;

/// How many pointers any loop may have, and at most.
const MIN_POINTERS: usize = 2;
const MAX_POINTERS: usize = 10;

struct Group {
    /// With no constant in its start.
    address: Affine,
    /// Each access, by block and index, with its constant.
    members: Vec<(Block, usize, i32)>,
    /// Whether some member's address takes an instruction that a pointer would save.
    is_costly: bool,
}

pub(crate) fn run(func: &mut Function) {
    let (cfg, loops) = canonical_loops(func);
    let (defs, mut liveness) = (Defs::new(func), None);
    for index in (0..loops.all.len()).filter(|&index| loops.all[index].height == 0) {
        reduce(func, &defs, &loops, index, |func| {
            let liveness =
                liveness.get_or_insert_with(|| Liveness::new(func, &cfg, &Defs::new(func)));
            // The pointers take the place of a counter at least.
            (budget::at_once(Bank::General) + 1)
                .saturating_sub(liveness.words_out(loops.all[index].header))
        });
    }
}

/// `room` says how many more words the loop can keep live.
fn reduce(
    func: &mut Function,
    defs: &Defs,
    loops: &Loops,
    index: usize,
    room: impl FnOnce(&Function) -> usize,
) -> Option<()> {
    let this = &loops.all[index];
    let (preheader, latch) = this.simple()?;
    let mut induction = Induction::new(func, defs, loops, index)?;
    let is_counted =
        this.blocks.iter().any(|&block| matches!(func.blocks[block].exit, Exit::Repeat(_)));
    let (mut groups, mut setup): (Vec<Group>, _) = (Vec::new(), Vec::new());
    for &block in &this.blocks {
        for position in 0..func.blocks[block].insts.len() {
            let inst = func.blocks[block].insts[position];
            note_product(func, &mut induction, &mut setup, &inst);
            let is_moving =
                |address: &Affine| address.step != Linear::number(0) && inst.op.mode().is_some();
            // The vectoriser gives its arrays their pointers.
            if inst.row().is_hvx()
                && inst
                    .uses()
                    .first()
                    .is_some_and(|base| func.blocks[this.header].params.contains(base))
            {
                continue;
            }
            let Some(mut address) = induction.of_address(&inst).filter(is_moving) else {
                continue;
            };
            let member = (block, position, core::mem::take(&mut address.start.constant));
            let is_made_here =
                |reg: &Reg| defs.site(*reg).is_some_and(|site| loops.contains(index, site.0));
            let is_step = |reg: &Reg| func.blocks[latch.block].edges[latch.edge].args.contains(reg);
            let address_regs =
                inst.uses().iter().take(inst.uses().len() - usize::from(inst.stored().is_some()));
            let is_costly = (block == this.header || block == latch.block)
                && address_regs.into_iter().any(|reg| is_made_here(reg) && !is_step(reg));
            match groups.iter().take(2 * MAX_POINTERS).position(|group| group.address == address) {
                Some(found) => {
                    groups[found].members.push(member);
                    groups[found].is_costly |= is_costly;
                }
                None => groups.push(Group { address, members: alloc::vec![member], is_costly }),
            }
        }
    }
    // A pointer that only a rare path uses is stepped for nothing in the other iterations.
    groups.retain(|group| {
        group.is_costly
            || is_counted
                && (this.blocks.len() == 1
                    || group.members.iter().any(|m| m.0 == this.header || m.0 == latch.block))
    });
    groups.sort_by_key(|group| (!group.is_costly, usize::MAX - group.members.len()));
    if groups.len() > MIN_POINTERS {
        // A pointer frees whatever its costly addresses were made from.
        let costly =
            groups.iter().filter(|group| group.is_costly && this.blocks.len() == 1).count();
        let replacing = costly
            .min(budget::BETWEEN_BLOCKS.saturating_sub(func.blocks[this.header].params.len()));
        groups.truncate(room(func).clamp(MIN_POINTERS, MAX_POINTERS).max(replacing));
    }

    for Group { address, members, .. } in groups {
        let origin = origin(func, &members);
        let pointer = func.new_reg(Class::Word);
        let rebased = members.iter().map(|&(block, position, offset)| {
            func.blocks[block].insts[position].rebased(pointer, offset.wrapping_sub(origin))
        });
        let Some(rebased) = rebased.collect::<Option<Vec<Inst>>>() else { continue };
        for (&(block, position, _), inst) in members.iter().zip(rebased) {
            func.blocks[block].insts[position] = inst;
        }
        let first = Linear { constant: origin, ..address.start }.build_virtual(func, &mut setup);
        let next = match address.step.as_number() {
            Some(step) => func.append(latch.block, Op::AddImm, &[pointer], &[step]),
            None => {
                let step = address.step.build(func, &mut setup);
                func.append(latch.block, Op::Add, &[pointer, step], &[])
            }
        };
        func.blocks[this.header].params.push(pointer);
        func.blocks[preheader].edges[0].args.push(first);
        func.blocks[latch.block].edges[latch.edge].args.push(next);
    }
    func.blocks[preheader].insts.append(&mut setup);
    Some(())
}

/// The constant that the pointer itself should have: that of the last access, which can then step
/// it, unless that would put another access out of reach.
fn origin(func: &Function, members: &[(Block, usize, i32)]) -> i32 {
    let last = members[members.len() - 1].2;
    let reaches = |&(block, position, offset): &(Block, usize, i32)| {
        func.blocks[block].insts[position].words_at(offset.wrapping_sub(last)) == Some(1)
    };
    if members.iter().all(reaches) {
        last
    } else {
        members.iter().map(|member| member.2).min().unwrap_or(last)
    }
}
