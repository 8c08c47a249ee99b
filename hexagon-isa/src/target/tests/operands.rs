//! Operands that are likely to tell two instructions apart.

use super::machine::{self, State, TAKEN};
use super::{limits, random_word};
use crate::target::{AddressMode, ImmField, Kind, Op, Reg, Word};
use fastrand::Rng;

/// A small number, one beside a power of two, or any.
pub(super) fn edgy(rng: &mut Rng) -> i32 {
    match rng.u8(..4) {
        0 => rng.i32(-2..=2),
        1 => (if rng.bool() { 1i32 } else { -1 } << rng.u32(..32)).wrapping_add(rng.i32(-1..=1)),
        _ => rng.i32(..) >> (rng.u32(..3) * 8),
    }
}

/// Often `near`, or nearly, or the same in its low bits, which is where compares are interesting.
pub(super) fn around(rng: &mut Rng, near: i32) -> i32 {
    match rng.bool() {
        true => near.wrapping_add([0, 0, 0, 1, -1, 0x100, 0x1_0000][rng.usize(..7)]),
        false => edgy(rng),
    }
}

/// A value for `field`. If it can be extended, half are ones that may need that.
fn immediate(rng: &mut Rng, field: &ImmField) -> i32 {
    let (least, greatest) = limits(field);
    match rng.u8(..if field.extendable { 8 } else { 4 }) {
        0 => [least, greatest, 0][rng.usize(..3)],
        1..4 => rng.i32(least..=greatest) & -1 << field.scale,
        4 => [least - 1, greatest + 1][rng.usize(..2)],
        5 => [0x80, 0x100, 0x8000, 0x1_0000, -0x80, -0x8000][rng.usize(..6)] - rng.i32(0..=1),
        _ => edgy(rng),
    }
}

/// An instance of `op` on r0 to r7. Sometimes it has an extender that it does not need.
pub(super) fn instance(rng: &mut Rng, op: Op) -> Word {
    let row = op.row();
    let mut word = random_word(rng, op, 8);
    if let Some(operand) = row.new_value_operand() {
        word.regs[operand] = Reg::word(rng.u32(..8));
    }
    for (field, value) in row.imms.iter().zip(&mut word.imms) {
        *value = if field.pc_relative { 0 } else { immediate(rng, field) };
    }
    word.extended = !row.fits(&word.imms) || row.extendable().is_some() && rng.u8(..8) == 0;
    // No value of one register makes every address as both base and index.
    let is_stuck = op.mode() == Some(AddressMode::Indexed) && uses(&word)[0] == uses(&word)[1];
    if is_stuck { instance(rng, op) } else { word }
}

/// `op` on these operands, with an extender if it needs one.
pub(super) fn build(op: Op, regs: &[Reg], imms: &[i32]) -> Word {
    let (row, mut word) = (op.row(), Word::new(op));
    let counts = (row.regs.len(), row.imms.len());
    assert_eq!((regs.len(), imms.len()), counts, "the operands of {}", row.name);
    word.regs[..regs.len()].copy_from_slice(regs);
    word.imms[..imms.len()].copy_from_slice(imms);
    Word { extended: !row.fits(imms), ..word }
}

pub(super) fn regs(word: &Word) -> &[Reg] {
    &word.regs[..word.op.row().regs.len()]
}

pub(super) fn defs(word: &Word) -> &[Reg] {
    &word.regs[..word.op.row().defs.into()]
}

pub(super) fn uses(word: &Word) -> &[Reg] {
    &regs(word)[defs(word).len()..]
}

pub(super) fn imms(word: &Word) -> &[i32] {
    &word.imms[..word.op.row().imms.len()]
}

/// A state in which `word` can run. An address that is an immediate is changed to a good one.
pub(super) fn state_for(rng: &mut Rng, word: &mut Word) -> State {
    let row = word.op.row();
    let number = row.imms.iter().position(|field| !field.pc_relative).map(|n| word.imms[n]);
    let near = number.or(row.fixed).unwrap_or_else(|| edgy(rng));
    let mut state = State::new(rng, |rng| around(rng, near));
    if word.op.mode().is_some() || row.kind == Kind::Memop {
        aim(word, &mut state, machine::address(rng, row.bytes));
    } else if row.kind.is_branch() && row.imms.is_empty() {
        uses(word).iter().for_each(|&target| state.set(target, TAKEN));
    }
    state
}

/// The address that an access has, by its mode.
pub(super) fn address_of(word: &Word, state: &State) -> i32 {
    let (operand, [first, second]) = (|index: usize| state.get(uses(word)[index]), word.imms);
    match word.op.mode() {
        None | Some(AddressMode::Offset | AddressMode::StoreImm) => operand(0).wrapping_add(first),
        Some(AddressMode::Indexed) => operand(0).wrapping_add(operand(1) << first),
        Some(AddressMode::Absolute) => first,
        Some(AddressMode::Scaled) => second.wrapping_add(operand(0) << first),
        Some(AddressMode::Step) => operand(0),
    }
}

fn aim(word: &mut Word, state: &mut State, address: i32) {
    let gap = address.wrapping_sub(address_of(word, state));
    match word.op.mode() {
        Some(AddressMode::Absolute) => word.imms[0] = address,
        Some(AddressMode::Scaled) => word.imms[1] = word.imms[1].wrapping_add(gap),
        _ => state.set(uses(word)[0], state.get(uses(word)[0]).wrapping_add(gap)),
    }
}
