//! Duplexes: two 13-bit sub-instructions in one word, which takes slots 1 and 0 and ends its packet.

use super::word::{decode_imm, decode_reg, encode_imm, encode_reg};
use super::{Class, ImmField, Kind, Op, Reg, Slots, Word};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Group {
    L1,
    L2,
    S1,
    S2,
    A,
}

/// The groups of slot 1 and slot 0, for each value of the word's class field.
const CLASSES: [(Group, Group); 15] = {
    use Group::*;
    [
        (L1, L1),
        (L1, L2),
        (L2, L2),
        (A, A),
        (A, L1),
        (A, L2),
        (A, S1),
        (A, S2),
        (L1, S1),
        (L2, S1),
        (S1, S1),
        (S1, S2),
        (L1, S2),
        (L2, S2),
        (S2, S2),
    ]
};

enum Operand<Field, Value> {
    Field(Field),
    Fixed(Value),
}

/// A row of `duplex.tbl`. Its operands are those of `op`, and its guard, if it has one, is p0.
struct Sub {
    op: Op,
    group: Group,
    bits: u32,
    fixed_mask: u32,
    regs: &'static [Operand<u32, Reg>],
    imms: &'static [Operand<ImmField, i32>],
    negated: bool,
    dot_new: bool,
}

include!(concat!(env!("OUT_DIR"), "/duplex.rs"));

impl Sub {
    fn is_extendable(&self) -> bool {
        self.imms.iter().any(|imm| matches!(imm, Operand::Field(field) if field.extendable))
    }

    fn decode(&self, bits: u32, extension: Option<u32>) -> Word {
        let (row, mut word) = (self.op.row(), Word::new(self.op));
        for ((operand, field), reg) in self.regs.iter().zip(row.regs).zip(&mut word.regs) {
            *reg = match *operand {
                Operand::Field(mask) => decode_reg(mask, field.class, bits, true),
                Operand::Fixed(reg) => reg,
            };
        }
        for (operand, value) in self.imms.iter().zip(&mut word.imms) {
            *value = match operand {
                Operand::Field(field) => decode_imm(field, bits, extension),
                Operand::Fixed(value) => *value,
            };
        }
        let guard = if row.guard_mask != 0 { Reg::pred(0) } else { Reg::NONE };
        let (negated, dot_new, extended) = (self.negated, self.dot_new, extension.is_some());
        Word { guard, negated, dot_new, extended, ..word }
    }

    fn encode(&self, word: &Word) -> Option<u32> {
        let row = self.op.row();
        let same_guard = row.guard_mask == 0
            || (word.guard, word.negated, word.taken) == (Reg::pred(0), self.negated, false)
                && (word.dot_new == self.dot_new || row.dot_new_mask == 0);
        if !same_guard || word.extended && !self.is_extendable() {
            return None;
        }
        let (mut bits, mut filled) = (self.bits, 0);
        for (operand, &reg) in self.regs.iter().zip(&word.regs) {
            match *operand {
                Operand::Field(mask) if reg.is_compact() => {
                    // Two operands that share a field must be the same register.
                    let field = encode_reg(mask, reg, true);
                    if filled & mask != 0 && bits & mask != field {
                        return None;
                    }
                    (bits, filled) = (bits | field, filled | mask);
                }
                Operand::Fixed(fixed) if fixed == reg => {}
                _ => return None,
            }
        }
        for (operand, &value) in self.imms.iter().zip(&word.imms) {
            bits |= match operand {
                Operand::Field(field) => encode_imm(field, value, word.extended)?,
                Operand::Fixed(fixed) => (*fixed == value).then_some(0)?,
            };
        }
        Some(bits)
    }
}

/// Whether `high` may take slot 1 beside `low`, given that some class has their groups.
fn may_pair(high: &Sub, low: &Sub) -> bool {
    let needs_slot_0 = high.op.row().kind == Kind::Jump || high.op == Op::Allocframe;
    // Within a group the smaller opcode comes first, but stores keep the order of the program.
    !needs_slot_0 && (high.group != low.group || high.bits <= low.bits || is_store(high))
}

fn is_store(sub: &Sub) -> bool {
    sub.op.row().kind == Kind::Store
}

/// The instructions of slot 1 and slot 0. An extender before the word belongs to the first.
pub(crate) fn decode(bits: u32, extension: Option<u32>) -> Option<[Word; 2]> {
    let groups = CLASSES.get((bits >> 29 << 1 | bits >> 13 & 1) as usize)?;
    let find = |group, bits: u32| {
        SUBS.iter().find(|sub| sub.group == group && bits & sub.fixed_mask == sub.bits)
    };
    let (high, low) = (find(groups.0, bits >> 16)?, find(groups.1, bits)?);
    (may_pair(high, low) && (extension.is_none() || high.is_extendable()))
        .then(|| [high.decode(bits >> 16, extension), low.decode(bits, None)])
}

/// Two instructions of a packet as one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Duplex {
    /// The instruction in slot 1, by its index. If it is extended, the extender comes before the word.
    pub high: usize,
    pub low: usize,
    /// Whether the two other instructions of the packet must change places.
    pub swap_others: bool,
    pub bits: u32,
}

/// Finds a duplex in a legal packet, given in word order, that leaves the other instructions legal
/// in slots 3 and 2. It uses only instructions whose index is `usable`.
pub(crate) fn find(words: &[Word], usable: impl Fn(usize) -> bool) -> Option<Duplex> {
    let mut short = [None; 4];
    for (index, word) in words.iter().enumerate().filter(|&(index, _)| usable(index)) {
        let mut subs = subs_of(word.op).iter().map(|&sub| &SUBS[sub]);
        short[index] = subs.find_map(|sub| Some((sub, sub.encode(word)?)));
    }
    let join = |high: usize, low: usize| {
        let ((first, high_bits), (second, low_bits)) = (short[high]?, short[low]?);
        let reorders_stores = high > low && is_store(first);
        if words[low].extended || reorders_stores || !may_pair(first, second) {
            return None;
        }
        let class = CLASSES.iter().position(|&class| class == (first.group, second.group))? as u32;
        let bits = class >> 1 << 29 | high_bits << 16 | (class & 1) << 13 | low_bits;
        let mut others = (0..words.len()).filter(|&index| index != high && index != low);
        let mut next = || others.next().map(|index| words[index].op.row());
        let swap_others = match (next(), next()) {
            (None, _) => false,
            (Some(only), None) => only.slots.meets(Slots::UPPER).then_some(false)?,
            (Some(a), Some(b)) if a.slots.contains(3) && b.slots.contains(2) => false,
            (Some(a), Some(b)) => {
                let are_branches = a.kind.is_branch() && b.kind.is_branch();
                (b.slots.contains(3) && a.slots.contains(2) && !are_branches).then_some(true)?
            }
        };
        Some(Duplex { high, low, swap_others, bits })
    };
    let mut pairs = (1..words.len()).flat_map(|later| (0..later).map(move |early| (early, later)));
    pairs.find_map(|(early, later)| join(early, later).or_else(|| join(later, early)))
}

/// Every sub-instruction with its fields taken from `bits`, for tests.
#[cfg(test)]
pub(super) fn samples(bits: u32) -> impl Iterator<Item = Word> {
    extended_samples(bits, None)
}

/// The same, with the top bits from `extension` in those that can take an extender.
#[cfg(test)]
pub(super) fn extended_samples(bits: u32, extension: Option<i32>) -> impl Iterator<Item = Word> {
    let extension = extension.map(|value| value as u32 & !63);
    SUBS.iter().map(move |sub| sub.decode(bits, extension.filter(|_| sub.is_extendable())))
}
