//! Decodes bytes into packets. Whether a packet is legal is a question for `check::packets`.

use super::{AddressMode, Kind, Reg, Word, duplex, extender_value};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use smallvec::SmallVec;

/// The values of a word's parse bits, besides 1, which says only that the packet goes on.
const DUPLEX: u32 = 0;
const LOOP_END: u32 = 2;
const LAST: u32 = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Packet {
    pub offset: u32,
    /// The offset of the next packet.
    pub end: u32,
    /// The instructions in word order, without extenders. A duplex gives two: slot 1's, then slot 0's.
    pub words: SmallVec<[Word; 4]>,
    pub has_duplex: bool,
    /// Whether it is marked `endloop0`, and `endloop1`.
    pub ends_loop: [bool; 2],
}

impl Packet {
    /// Whether the next packet is never reached through it.
    pub fn ends_path(&self) -> bool {
        let leaving = || self.words.iter().filter(|word| word.leaves());
        let has = |wanted| leaving().any(|word| word.condition() == Some(wanted));
        leaving().any(|word| {
            word.op.row().negation_mask == 0
                || word
                    .condition()
                    .is_some_and(|(pred, is_new, negated)| has((pred, is_new, !negated)))
        })
    }

    /// Decodes all of `code`.
    pub fn decode_all(code: &[u8]) -> Result<Vec<Packet>, String> {
        let (mut packets, mut offset) = (Vec::new(), 0);
        while (offset as usize) < code.len() {
            let packet = Self::decode(code, offset)
                .map_err(|why| format!("the packet at {offset:#x} {why}"))?;
            offset = packet.end;
            packets.push(packet);
        }
        Ok(packets)
    }

    /// Which of `packets`, in the order of their offsets, starts at `offset`.
    pub fn index_at(packets: &[Packet], offset: u32) -> Option<usize> {
        packets.binary_search_by_key(&offset, |packet| packet.offset).ok()
    }

    fn decode(code: &[u8], offset: u32) -> Result<Packet, String> {
        let mut packet = Packet { offset, end: offset, ..Packet::default() };
        let mut extension = None;
        for position in 0..4 {
            let bytes = code[packet.end as usize..].first_chunk().ok_or("is cut short")?;
            let bits = u32::from_le_bytes(*bytes);
            let parse = bits >> 14 & 3;
            packet.end += 4;
            if parse == LOOP_END {
                *packet
                    .ends_loop
                    .get_mut(position)
                    .ok_or("has a loop mark past its second word")? = true;
            }
            let unknown = move || match extension {
                Some(_) => format!("extends {bits:#010x}, which is no extendable instruction"),
                None => format!("holds {bits:#010x}, which is no known instruction"),
            };
            match (parse, extender_value(bits)) {
                (DUPLEX, _) => {
                    packet.words.extend(duplex::decode(bits, extension).ok_or_else(unknown)?);
                    packet.has_duplex = true;
                }
                (LAST, Some(_)) => return Err("ends in an extender".into()),
                (_, Some(value)) if extension.is_none() => extension = Some(value),
                _ => packet.push(Word::decode(bits, extension.take()).ok_or_else(unknown)?),
            }
            if parse == DUPLEX || parse == LAST {
                return Ok(packet);
            }
        }
        Err("has more than four words".into())
    }

    /// Adds `word`, naming the register of its new value if it has a producer.
    fn push(&mut self, mut word: Word) {
        if let Some(operand) = word.op.row().new_value_operand() {
            let is_high = word.op.row().is_hvx() && word.distance & 1 == 1;
            let made = self.producer(self.words.len(), &word).map(|producer| producer.regs[0]);
            let part = |reg: Reg| {
                if word.op.row().is_hvx() { reg.parts().nth(is_high.into()) } else { Some(reg) }
            };
            word.regs[operand] = made.and_then(part).unwrap_or(Reg::NONE);
        }
        self.words.push(word);
    }

    /// The instruction that makes the new value of `word`, which is at `index`, if there is one and it has a result.
    pub fn producer(&self, index: usize, word: &Word) -> Option<&Word> {
        let is_hvx = word.op.row().is_hvx();
        let mut counted =
            self.words[..index].iter().rev().filter(|other| !is_hvx || other.op.row().is_hvx());
        let before = counted.nth(usize::from(word.distance >> u8::from(is_hvx)).checked_sub(1)?)?;
        (before.op.row().defs > 0).then_some(before)
    }

    /// Each instruction with the offset of its word.
    pub fn placed(&self) -> impl Iterator<Item = (u32, &Word)> {
        self.words.iter().scan(self.offset, |next, word| {
            let offset = (*next + 4 * u32::from(word.extended)).min(self.end - 4);
            *next = offset + 4;
            Some((offset, word))
        })
    }

    /// What follows its closing brace in assembly.
    pub fn loop_marks(&self) -> &'static str {
        match self.ends_loop {
            [false, false] => "",
            [true, false] => ":endloop0",
            [false, true] => ":endloop1",
            [true, true] => ":endloop0:endloop1",
        }
    }

    /// Where a direct branch goes, or where the loop that `word` sets up starts.
    pub fn target(&self, word: &Word) -> Option<u32> {
        let index = word.op.row().imms.iter().position(|field| field.pc_relative)?;
        Some(self.offset.wrapping_add_signed(word.imms[index]))
    }
}

impl fmt::Display for Packet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (index, word) in self.words.iter().enumerate() {
            write!(f, "{} {word}", if index == 0 { "{" } else { ";" })?;
        }
        write!(f, " }}{}", self.loop_marks())
    }
}

/// What an instruction does with registers and control, as far as its encoding tells.
impl Word {
    /// The registers that it writes, shown in its syntax or not.
    pub fn written(&self) -> impl Iterator<Item = Reg> {
        let row = self.op.row();
        self.regs[..row.defs.into()].iter().copied().chain(row.writes.iter())
    }

    /// Whether it is a branch that is not always taken.
    pub fn is_conditional_branch(&self) -> bool {
        self.op.row().kind.is_branch() && self.op.row().negation_mask != 0
    }

    /// Whether it jumps or traps, if it runs. A trap is an access to address 1.
    fn leaves(&self) -> bool {
        let traps = self.op.mode() == Some(AddressMode::Absolute) && self.imms[0] == 1;
        self.op.row().kind == Kind::Jump || traps
    }

    /// The predicate that it runs under, whether that is new, and whether it is negated.
    fn condition(&self) -> Option<(Reg, bool, bool)> {
        let is_compound = self.op.row().compact && self.op.row().negation_mask != 0;
        let guard = if is_compound { self.regs[0] } else { self.guard };
        guard.is_some().then_some((guard, self.dot_new || is_compound, self.negated))
    }

    /// The hardware loop that it sets up.
    pub fn loop_set_up(&self) -> Option<usize> {
        [Reg::LC0, Reg::LC1].iter().position(|&count| self.op.row().writes.touches(count))
    }
}
