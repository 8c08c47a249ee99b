//! Makes moves that happen at once, as on an edge, one after another.

use crate::mir::{Access, Area, Inst};
use crate::target::{Class, Op, Reg};
use alloc::vec::Vec;
use smallvec::{SmallVec, smallvec};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Location {
    Reg(Reg),
    /// So far above SP.
    Slot(i32),
}

/// Each a word or a predicate, and its source, which is another.
pub(super) type Moves = SmallVec<[(Location, Location); 8]>;

/// Loads a word or a pair.
pub(super) fn fill(reg: Reg, offset: i32) -> Inst {
    let op = if reg.is_pair() { Op::LoadD } else { Op::LoadW };
    Inst::new(op, &[reg, Reg::SP], &[offset]).accessing(Access::to(Area::Spill))
}

pub(super) fn spill(reg: Reg, offset: i32) -> Inst {
    let op = if reg.is_pair() { Op::StoreD } else { Op::StoreW };
    Inst::new(op, &[Reg::SP, reg], &[offset]).accessing(Access::to(Area::Spill))
}

/// A cycle goes through r28, and a move between slots through a register from `spare`.
pub(super) fn in_sequence(mut moves: Moves, out: &mut Vec<Inst>, mut spare: impl FnMut() -> Reg) {
    let mut push = |to, from| match (to, from) {
        (Location::Reg(to), Location::Reg(from)) => out.push(transfer(to, from)),
        (Location::Reg(to), Location::Slot(from)) => out.push(fill(to, from)),
        (Location::Slot(to), Location::Reg(from)) => out.push(spill(from, to)),
        (Location::Slot(to), Location::Slot(from)) => {
            let spare = spare();
            out.extend([fill(spare, from), spill(spare, to)]);
        }
    };
    moves.sort_unstable();
    let overwriting = |index: usize| moves.binary_search_by_key(&moves[index].1, |it| it.0).ok();
    // For each move: how many others have yet to read what it overwrites, or `None` once it is made.
    let mut readers: SmallVec<[Option<u32>; 8]> = smallvec![Some(0); moves.len()];
    for next in (0..moves.len()).filter_map(overwriting) {
        readers[next] = readers[next].map(|count| count + 1);
    }
    for first in 0..moves.len() {
        let mut next = Some(first);
        while let Some(index) = next.filter(|&index| readers[index] == Some(0)) {
            push(moves[index].0, moves[index].1);
            (readers[index], next) = (None, overwriting(index));
            next.into_iter().for_each(|next| readers[next] = readers[next].map(|count| count - 1));
        }
    }
    for first in 0..moves.len() {
        if readers[first].take().is_none() {
            continue;
        }
        let (scratch, mut index) = (Location::Reg(Reg::SCRATCH), first);
        push(scratch, moves[first].0);
        while let Some(next) = overwriting(index).filter(|&next| next != first) {
            push(moves[index].0, moves[index].1);
            (readers[next], index) = (None, next);
        }
        push(moves[index].0, scratch);
    }
}

fn transfer(to: Reg, from: Reg) -> Inst {
    match (to.class(), from.class()) {
        (Class::Word, Class::Pred) => Inst::new(Op::FromPred, &[to, from], &[]),
        (Class::Pred, Class::Word) => Inst::new(Op::ToPred, &[to, from], &[]),
        _ => Inst::copy(to, from),
    }
}
