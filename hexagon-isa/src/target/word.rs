//! One instruction word: encoding, decoding and printing.

use super::{CANDIDATES, Class, ImmField, LOW_WORDS, MAX_REGS, Op, Reg, Token};
use core::fmt;

/// An instruction as the hardware sees it: the exact row, and the value of each of its fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Word {
    pub op: Op,
    pub regs: [Reg; MAX_REGS],
    /// Whole values: scaled, and with the extender's bits.
    pub imms: [i32; 2],
    pub guard: Reg,
    pub negated: bool,
    pub dot_new: bool,
    pub taken: bool,
    /// How many instructions back the producer of a new value is, extenders not counted. For a vector it is
    /// twice that, counting HVX's alone, plus one for the high half of a pair.
    pub distance: u8,
    /// Whether a constant extender comes before it.
    pub extended: bool,
}

/// Spreads the low bits of `value` over the set bits of `mask`.
pub(crate) fn deposit(mut value: u32, mut mask: u32) -> u32 {
    let mut word = 0;
    while mask != 0 {
        let (start, length) = lowest_run(mask);
        let run = (u32::MAX >> (32 - length)) << start;
        word |= value << start & run;
        value = value.unbounded_shr(length);
        mask &= !run;
    }
    word
}

/// The inverse of [`deposit`].
fn gather(word: u32, mut mask: u32) -> u32 {
    let (mut value, mut filled) = (0, 0);
    while mask != 0 {
        let (start, length) = lowest_run(mask);
        let run = (u32::MAX >> (32 - length)) << start;
        value |= (word & run) >> start << filled;
        filled += length;
        mask &= !run;
    }
    value
}

fn lowest_run(mask: u32) -> (u32, u32) {
    let start = mask.trailing_zeros();
    (start, (mask >> start).trailing_ones())
}

const EXTENDER_FIELD: u32 = 0x0fff_3fff;

/// The constant extender for `value`, without its parse bits.
pub(crate) fn extender(value: i32) -> u32 {
    deposit(value as u32 >> 6, EXTENDER_FIELD)
}

/// The top 26 bits that `bits` supplies, if it is a constant extender.
pub(crate) fn extender_value(bits: u32) -> Option<u32> {
    (bits >> 28 == 0 && bits & 0xc000 != 0).then(|| gather(bits, EXTENDER_FIELD) << 6)
}

pub(super) fn encode_reg(mask: u32, reg: Reg, compact: bool) -> u32 {
    let number = reg.number();
    let number = if compact && number >= 16 { number - 8 } else { number };
    deposit(number >> u32::from(reg.is_pair()), mask)
}

pub(super) fn decode_reg(mask: u32, class: Class, bits: u32, compact: bool) -> Reg {
    let number = gather(bits, mask) << u32::from(class.is_pair());
    Reg::physical(class, if compact && number >= 8 { number + 8 } else { number })
}

/// The bits for `value`, if it fits. Under an extender the field holds the low six bits, unscaled.
pub(super) fn encode_imm(field: &ImmField, value: i32, extended: bool) -> Option<u32> {
    if extended && field.extendable {
        return Some(deposit(value as u32 & 63, field.mask));
    }
    field.fits(value).then(|| deposit((value >> field.scale) as u32, field.mask))
}

pub(super) fn decode_imm(field: &ImmField, bits: u32, extension: Option<u32>) -> i32 {
    if let Some(top) = extension.filter(|_| field.extendable) {
        return (top | gather(bits, field.mask) & 63) as i32;
    }
    let unused = 32 - field.bits;
    let top = gather(bits, field.mask) << unused;
    (if field.signed { top as i32 >> unused } else { (top >> unused) as i32 }) << field.scale
}

impl Word {
    pub fn new(op: Op) -> Word {
        Word {
            op,
            regs: [Reg::NONE; MAX_REGS],
            imms: [0; 2],
            guard: Reg::NONE,
            negated: false,
            dot_new: false,
            taken: false,
            distance: 0,
            extended: false,
        }
    }

    /// The word without its parse bits, or `None` if an operand does not fit its field.
    pub fn encode(&self) -> Option<u32> {
        let row = self.op.row();
        let mut fits = row.fixed_mask != 0
            && if self.extended { row.extendable().is_some() } else { !row.extended };
        let mut bits = row.bits;
        for (field, &reg) in row.regs.iter().zip(&self.regs) {
            if field.new_value {
                fits &=
                    (1..=3).contains(&(self.distance >> u8::from(field.class == Class::Vector)));
                bits |= deposit(self.distance.into(), field.mask);
            } else {
                fits &= reg.class() == field.class && reg.is_some() && !reg.is_virtual();
                fits &=
                    (!row.compact || reg.is_compact()) && !(reg.is_pair() && reg.unit() & 1 == 1);
                fits &= !row.low_scalar || field.class != Class::Word || reg.number() < LOW_WORDS;
                fits &= field.tied.is_none_or(|def| self.regs[usize::from(def)] == reg);
                bits |= encode_reg(field.mask, reg, row.compact);
            }
        }
        for (field, &value) in row.imms.iter().zip(&self.imms) {
            bits |= encode_imm(field, value, self.extended)?;
        }
        if row.guard_mask != 0 {
            fits &= self.guard.class() == Class::Pred && !self.guard.is_virtual();
            bits |= deposit(self.guard.unit() as u32, row.guard_mask);
        }
        let flag = |set: bool, mask: u32| if set { mask } else { 0 };
        bits |= flag(self.negated, row.negation_mask)
            | flag(self.dot_new, row.dot_new_mask)
            | flag(self.taken, row.hint_mask);
        fits.then_some(bits)
    }

    /// Decodes a word that is neither an extender nor a duplex. `extension` is the value of the
    /// extender before it. The register of a new value is left as `Reg::NONE`: only the packet knows it.
    pub fn decode(bits: u32, extension: Option<u32>) -> Option<Word> {
        let op = *CANDIDATES[bits as usize >> 24]
            .iter()
            .find(|op| bits & op.row().fixed_mask == op.row().bits)?;
        let row = op.row();
        let mut word = Word::new(op);
        word.extended = extension.is_some();
        if if word.extended { row.extendable().is_none() } else { row.extended } {
            return None;
        }
        for (field, reg) in row.regs.iter().zip(&mut word.regs) {
            if field.new_value {
                word.distance = gather(bits, field.mask) as u8;
            } else {
                *reg = decode_reg(field.mask, field.class, bits, row.compact);
            }
        }
        for (field, value) in row.imms.iter().zip(&mut word.imms) {
            *value = decode_imm(field, bits, extension);
        }
        if row.guard_mask != 0 {
            word.guard = Reg::pred(gather(bits, row.guard_mask));
        }
        word.negated = bits & row.negation_mask != 0;
        word.dot_new = bits & row.dot_new_mask != 0 || op == Op::DeallocReturnIfNew;
        word.taken = bits & row.hint_mask != 0;
        Some(word)
    }

    /// Prints the instruction in Hexagon's syntax. `symbol`, if given, stands for the value of the
    /// extendable immediate.
    pub fn print(
        &self,
        out: &mut dyn fmt::Write,
        symbol: Option<&dyn fmt::Display>,
    ) -> fmt::Result {
        let row = self.op.row();
        row.syntax.iter().try_for_each(|token| match *token {
            Token::Text(text) => out.write_str(text),
            Token::Reg(index) => write!(out, "{}", self.regs[usize::from(index)]),
            Token::Guard => write!(out, "{}", self.guard),
            Token::Negation => out.write_str(if self.negated { "!" } else { "" }),
            Token::DotNew => out.write_str(if self.dot_new { ".new" } else { "" }),
            Token::Hint => out.write_str(if self.taken { "t" } else { "nt" }),
            Token::Imm(index) => {
                let (field, value) = (&row.imms[usize::from(index)], self.imms[usize::from(index)]);
                out.write_str(match (self.extended && field.extendable, field.pc_relative) {
                    (true, _) => "##",
                    (false, true) => "",
                    (false, false) => "#",
                })?;
                match symbol {
                    Some(symbol) if field.extendable => write!(out, "{symbol}"),
                    _ if field.pc_relative => write!(out, ".{value:+}"),
                    // The offset of a vector is written in vectors.
                    _ if row.is_hvx() => write!(out, "{}", value >> field.scale),
                    _ => write!(out, "{value}"),
                }
            }
        })
    }
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.print(f, None)
    }
}
