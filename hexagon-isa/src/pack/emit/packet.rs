//! The words of one packet: extenders, duplexes, padding, parse bits and relocations.

use super::Emitter;
use crate::error::Error;
use crate::mir::{Inst, Link, Packet, Placed, Reference};
use crate::target::duplex::{self, Duplex};
use crate::target::{AddressMode, Kind, Op, Reg, Reloc, RelocKind, Slots, Word, extender};
use alloc::format;
use alloc::vec::Vec;
use smallvec::SmallVec;

/// Bits 15 and 14 of a word.
const NOT_LAST: u32 = 0x4000;
const LOOP_END: u32 = 0x8000;
const LAST: u32 = 0xc000;

fn encodable(inst: Inst) -> Inst {
    match inst.op {
        Op::Trap => inst.replaced(Op::LoadWAbsolute, &[Reg::SCRATCH], &[1]),
        Op::StartFifo => {
            inst.replaced(Op::LoadFifo, &[inst.def(), inst.def(), inst.uses()[0]], &inst.imms)
        }
        _ => inst,
    }
}

fn words(items: &[Placed]) -> SmallVec<[Word; 4]> {
    let word = |(index, item): (usize, &Placed)| {
        let item = Placed { inst: encodable(item.inst), ..*item };
        let inst = &item.inst;
        let mut word = Word::new(item.op());
        (word.regs, word.imms, word.extended) = (inst.regs, inst.imms, inst.needs_extender());
        if let (Link::Symbol(..) | Link::Table(_), Some(field)) =
            (inst.link, word.op.row().extendable())
        {
            word.imms[field] = 0;
        }
        if let Some(guard) = inst.guard {
            (word.guard, word.negated, word.dot_new) = (guard.pred, guard.negated, item.dot_new);
        }
        if let (Some(operand), true) = (inst.row().new_value_operand(), inst.row().is_hvx()) {
            let counted = items[..index].iter().rev().filter(|other| other.inst.row().is_hvx());
            let mut results = counted.map(|other| other.inst.defs().first().copied()).zip(1..);
            word.distance = results
                .find_map(|(result, gap): (_, u8)| {
                    let half = result?.parts().position(|part| part == inst.regs[operand])?;
                    Some(2 * gap + half as u8)
                })
                .unwrap_or(0);
        } else if let Some(operand) = inst.row().new_value_operand() {
            // Of two producers under opposite guards, it is the one that runs when this does.
            let produces = |other: &Placed| {
                other.inst.defs().first() == Some(&inst.regs[operand])
                    && (other.inst.guard.is_none() || other.inst.guard == inst.guard)
            };
            word.distance =
                items[..index].iter().rev().position(produces).map_or(0, |gap| gap as u8 + 1);
        }
        word
    };
    items.iter().enumerate().map(word).collect()
}

/// A duplex cannot carry the end of a loop, and a linker fills it only with an absolute address.
fn find_duplex(packet: &Packet) -> Option<Duplex> {
    let usable = |index: usize| {
        let link = packet.items[index].inst.link;
        matches!(
            link,
            Link::None | Link::Call(_) | Link::Table(_) | Link::Symbol(_, Reference::Direct)
        )
    };
    let has_hvx = packet.items.iter().any(|item| item.inst.row().is_hvx());
    let may_shrink = packet.items.len() > 1 && word_count(packet) > least_words(packet) && !has_hvx;
    may_shrink.then(|| duplex::find(&words(&packet.items), usable))?
}

/// With no duplex and no padding.
fn word_count(packet: &Packet) -> usize {
    packet.items.iter().map(|item| item.inst.words()).sum()
}

/// The end of loop 0 is marked in the first word and of loop 1 in the second. Neither can be the last.
fn least_words(packet: &Packet) -> usize {
    packet.ends_loop.map_or(1, |hardware| 2 + usize::from(hardware.level))
}

/// Chooses the packet's duplex, and so its size.
pub(crate) fn measure(packet: &mut Packet, duplexes: bool) {
    packet.duplex = duplexes.then(|| find_duplex(packet)).flatten();
    let words = word_count(packet) - usize::from(packet.duplex.is_some());
    packet.size = 4 * words.max(least_words(packet)) as u32;
}

/// Appends packets of `nop`.
pub(super) fn pad(code: &mut Vec<u8>, bytes: u32) {
    (0..bytes / 4).for_each(|_| code.extend((Op::Nop.row().bits | LAST).to_le_bytes()));
}

/// The relocation of the extender, if there is one, and of the instruction.
fn relocation_kinds(word: &Word, reference: Reference) -> (Option<RelocKind>, RelocKind) {
    use RelocKind::*;
    let (extender, instruction) = match reference {
        Reference::Direct if word.op.row().kind.is_branch() => return (None, B22Pcrel),
        Reference::Plt => return (None, PltB22Pcrel),
        Reference::TlsPlt => return (None, GdPltB22Pcrel),
        Reference::TlsFarPlt => (GdPltB32PcrelX, GdPltB22PcrelX),
        Reference::Far => (B32PcrelX, B22PcrelX),
        Reference::Got => (Got32X, Got11X),
        Reference::TlsGot => (GdGot32X, GdGot16X),
        Reference::TlsInitialExec => (Ie32X, Ie16X),
        Reference::TlsLocalExec => (Tprel32X, Tprel16X),
        Reference::Direct if word.op == Op::AddPc => (B32PcrelX, Pcrel6X),
        Reference::Direct => match word.op.mode() {
            Some(AddressMode::Offset) => (Abs32X, Abs11X),
            Some(AddressMode::Scaled) => (Abs32X, Abs6X),
            _ => (Abs32X, Abs16X),
        },
    };
    (Some(extender), instruction)
}

impl Emitter<'_> {
    pub(super) fn encode(&mut self, packet: &Packet) -> Result<(), Error> {
        let mut words = words(&packet.items);
        let duplex = packet.duplex;
        let halves = duplex.as_ref().map(|duplex| [duplex.high, duplex.low]);
        let mut whole: SmallVec<[usize; 4]> =
            (0..words.len()).filter(|index| !halves.is_some_and(|h| h.contains(index))).collect();
        if duplex.as_ref().is_some_and(|duplex| duplex.swap_others) {
            whole.swap(0, 1);
        }

        let mut bits: SmallVec<[u32; 4]> = SmallVec::new();
        let mut nops = least_words(packet).saturating_sub(word_count(packet));
        for index in whole {
            let word = &mut words[index];
            // Padding goes after the words that need an upper slot, and before the others.
            if word.op.row().slots.meets(Slots::LOWER) {
                // It then lies between a new value and its producer, and counts in the distance.
                if word.distance > 0 && !word.op.row().is_hvx() {
                    word.distance += nops as u8;
                }
                bits.extend((0..core::mem::take(&mut nops)).map(|_| Op::Nop.row().bits));
            }
            self.resolve(word, &packet.items[index].inst, packet.offset, 4 * bits.len() as u32);
            bits.extend(extension(word));
            bits.push(
                word.encode()
                    .ok_or_else(|| Error::Internal(format!("`{word}` cannot be encoded")))?,
            );
        }
        bits.extend((0..nops).map(|_| Op::Nop.row().bits));
        if let Some(duplex) = &duplex {
            let (inst, first) = (&packet.items[duplex.high].inst, self.out.relocs.len());
            self.resolve(&mut words[duplex.high], inst, packet.offset, 4 * bits.len() as u32);
            if let [_, low_bits] = &mut self.out.relocs[first..] {
                low_bits.kind = RelocKind::Abs6X;
            }
            bits.extend(extension(&words[duplex.high]).into_iter().chain([duplex.bits]));
        }

        for (index, word) in bits.iter().enumerate() {
            let parse = match packet.ends_loop {
                _ if index + 1 == bits.len() => {
                    if duplex.is_some() {
                        0
                    } else {
                        LAST
                    }
                }
                Some(hardware) if usize::from(hardware.level) == index => LOOP_END,
                _ => NOT_LAST,
            };
            self.out.code.extend((word | parse).to_le_bytes());
        }
        Ok(())
    }

    /// Fills in the target of `word`, or leaves it to a linker. The word, or its extender, is
    /// `position` bytes into the packet at `packet`.
    fn resolve(&mut self, word: &mut Word, inst: &Inst, packet: u32, position: u32) {
        let (row, link) = (word.op.row(), inst.link);
        let Some(field) = row.extendable() else { return };
        if let Some(distance) = self.labels.distance(link, packet) {
            word.imms[field] = distance;
            word.taken =
                distance <= 0 && row.kind == Kind::Jump && (word.dot_new || row.dot_new_mask == 0);
        } else if let Some((target, reference, start)) = self.symbol(link) {
            word.imms[field] = 0;
            let addend =
                if row.kind.is_branch() { 0 } else { start.wrapping_add(inst.imms[field]) };
            let is_relative = row.kind.is_branch() || word.op == Op::AddPc;
            let (extender, instruction) = relocation_kinds(word, reference);
            for (kind, position) in
                extender.into_iter().chain([instruction]).zip([position, position + 4])
            {
                let addend = addend.wrapping_add(if is_relative { position as i32 } else { 0 });
                self.out.relocs.push(Reloc {
                    offset: packet + position,
                    kind,
                    target: target.clone(),
                    addend,
                });
            }
        }
    }
}

fn extension(word: &Word) -> Option<u32> {
    word.op.row().extendable().filter(|_| word.extended).map(|field| extender(word.imms[field]))
}
