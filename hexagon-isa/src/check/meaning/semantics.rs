//! What one instruction accesses and computes, on either side.
//!
//! Only the rows that late passes trade for one another are interpreted: transfers, combines,
//! constants, adds of a constant, muxes, and the forms of an access.

use super::effects::{Action, Effect};
use super::state::Registers;
use super::terms::{Head, Terms, Value, Values};
use crate::mir::{Access, Guard, Inst, Link};
use crate::target::{AddressMode, Kind, Op, Reg};
use core::iter::zip;
use smallvec::{SmallVec, smallvec};

/// The condition under which an instruction with this guard runs.
pub(super) fn condition(guard: Option<Guard>, registers: &Registers, terms: &mut Terms) -> Value {
    match guard {
        Some(Guard { pred, negated: true }) => terms.not(registers[pred]),
        Some(Guard { pred, negated: false }) => registers[pred],
        None => Value::ALWAYS,
    }
}

/// The registers for the start and the count of a hardware loop.
pub(super) fn loop_registers(level: u8) -> [Reg; 2] {
    if level == 0 { [Reg::SA0, Reg::LC0] } else { [Reg::SA1, Reg::LC1] }
}

/// The condition under which a loop with this count goes round again.
pub(super) fn repeats(count: Value, terms: &mut Terms) -> Value {
    terms.apply(Head::of(Op::CmpGtuImm, 1), &[count])
}

/// An instruction with the words that it reads.
pub(super) struct Operation<'a> {
    pub inst: &'a Inst,
    pub operands: Values,
    pub guard: Value,
}

impl Operation<'_> {
    /// Its loads, stores or trap. A plain access of a pair is two of a word, the low one first.
    pub fn effects(&self, terms: &mut Terms) -> SmallVec<[Effect; 2]> {
        let (inst, row) = (self.inst, self.inst.row());
        let effect = |action, address, bytes, value| {
            Effect::new(action, address, bytes, value, self.guard, inst.access)
        };
        if inst.is_trap() {
            return smallvec![effect(Action::Trap, Value::JUNK, 0, Value::JUNK)];
        }
        if row.kind == Kind::System {
            // It is like an atomic load, from a place that stands for all that it is given.
            let all = terms.apply(self.head(0), &self.operands);
            let load = effect(Action::Load, all, 0, Value::JUNK);
            return smallvec![Effect { access: Access { atomic: true, ..inst.access }, ..load }];
        }
        if !inst.accesses_memory() {
            return SmallVec::new();
        }
        let address = self.address(terms);
        let (action, values) = match row.kind {
            Kind::Load => {
                (Action::Load, smallvec![Value::JUNK; if self.is_split() { 2 } else { 1 }])
            }
            _ => (Action::Store, self.stored(terms)),
        };
        let bytes = row.bytes / values.len() as u8;
        if row.rounds_address() {
            // It may touch anything within a vector of its address.
            let rounded = Effect { is_rounded: true, ..effect(action, address, bytes, values[0]) };
            return smallvec![rounded];
        }
        zip([0, 4], values)
            .map(|(at, value)| effect(action, address.plus(at), bytes, value))
            .collect()
    }

    fn is_split(&self) -> bool {
        self.inst.row().bytes == 8 && !self.inst.access.atomic
    }

    /// The row of the same access at `Rs+#k`.
    fn family(&self) -> Op {
        let op = self.inst.op.plain_load().unwrap_or(self.inst.op);
        op.with_mode(AddressMode::Offset).unwrap_or(op)
    }

    fn address(&self, terms: &mut Terms) -> Value {
        let (imms, symbol) = (self.inst.imms, self.symbol(terms));
        match self.inst.op.mode() {
            Some(AddressMode::Absolute) => symbol.plus(imms[0]),
            Some(AddressMode::Indexed) => terms.index(self.operands[0], self.operands[1], imms[0]),
            Some(AddressMode::Scaled) => {
                terms.index(symbol, self.operands[0], imms[0]).plus(imms[1])
            }
            Some(AddressMode::Step) => self.operands[0],
            Some(AddressMode::Offset | AddressMode::StoreImm) | None => {
                terms.index(self.operands[0], symbol, 0).plus(imms[0])
            }
        }
    }

    /// The address that its link adds to its immediate.
    fn symbol(&self, terms: &mut Terms) -> Value {
        match self.inst.link {
            Link::None => Value::number(0),
            link => terms.apply(Head::Row { op: Op::Set, word: 0, imms: [0; 2], link }, &[]),
        }
    }

    fn stored(&self, terms: &mut Terms) -> Values {
        let inst = self.inst;
        if inst.kind() == Kind::Memop {
            let imm = if inst.row().imms.len() > 1 { inst.imms[1] } else { 0 };
            return smallvec![terms.apply(Head::of(inst.op, imm), &self.operands[1..])];
        }
        let Some(reg) = inst.stored() else { return smallvec![Value::number(inst.imms[1])] };
        // A vector store may have a mask too.
        let count = if inst.row().is_hvx() { inst.uses().len() - 1 } else { reg.units().len() };
        let words = &self.operands[self.operands.len() - count..];
        let words: Values = words.iter().map(|&word| terms.given(word, self.guard, true)).collect();
        match self.family() {
            Op::StoreB | Op::StoreH | Op::StoreW => words,
            _ if self.is_split() => words,
            other => smallvec![terms.apply(Head::of(other, 0), &words)],
        }
    }

    fn head(&self, word: usize) -> Head {
        let Inst { op, mut imms, link, .. } = *self.inst;
        // The field for a block's address holds a guess at its distance.
        let count = if matches!(link, Link::Block(_)) { 0 } else { op.row().imms.len() };
        imms[count..].fill(0);
        Head::Row { op, word: word as u8, imms, link }
    }

    /// Each word that it writes if it runs, with its value. `loaded` is what its loads found.
    pub fn results(&self, loaded: &[Value], terms: &mut Terms) -> SmallVec<[(Reg, Value); 3]> {
        let (inst, operands) = (self.inst, &self.operands[..]);
        let [j, k] = inst.imms.map(Value::number);
        if let (Kind::Loop, Link::Loop(hardware)) = (inst.kind(), inst.link) {
            let level = u8::from(inst.row().writes.touches(Reg::LC1));
            let values =
                [Value::number(hardware.id as i32), operands.first().copied().unwrap_or(k)];
            return zip(loop_registers(level), values).collect();
        }
        let words = inst.defs().iter().flat_map(|def| def.parts());
        let mut values: Values = match (inst.op, operands) {
            (Op::Set, _) => smallvec![self.symbol(terms).plus(inst.imms[0])],
            (Op::AddImm, &[x]) => {
                let symbol = self.symbol(terms);
                smallvec![terms.index(x, symbol, 0).plus(inst.imms[0])]
            }
            _ if inst.kind() == Kind::Load => self.extended(loaded, terms),
            _ if inst.kind() == Kind::Store => Values::new(),
            _ if inst.kind() == Kind::System => self.uninterpreted(loaded, terms),
            _ if inst.link != Link::None => self.uninterpreted(operands, terms),
            (Op::Copy | Op::HvxCopy, &[x]) => smallvec![x],
            (Op::POr | Op::HvxQOr, &[x, y]) if x == y => smallvec![x],
            (Op::Combine | Op::HvxCombine, &[high, low]) => smallvec![low, high],
            (Op::CombineRegImm, &[high]) => smallvec![j, high],
            (Op::CombineImmReg, &[low]) => smallvec![low, j],
            (Op::CombineImms | Op::CombineImmsLow, _) => smallvec![k, j],
            (Op::Mux, &[p, x, y]) => smallvec![terms.choose(p, x, y)],
            (Op::MuxRegImm, &[p, x]) => smallvec![terms.choose(p, x, j)],
            (Op::MuxImmReg, &[p, y]) => smallvec![terms.choose(p, j, y)],
            (Op::MuxImms, &[p]) => smallvec![terms.choose(p, j, k)],
            _ => self.uninterpreted(operands, terms),
        };
        if inst.op.mode() == Some(AddressMode::Step) {
            values.push(operands[0].plus(inst.imms[0]));
        }
        zip(words, values).collect()
    }

    fn uninterpreted(&self, operands: &[Value], terms: &mut Terms) -> Values {
        let count = self.inst.defs().iter().map(|def| def.units().len()).sum();
        (0..count).map(|word| terms.apply(self.head(word), operands)).collect()
    }

    /// The words that a load makes of the bytes that it found.
    fn extended(&self, loaded: &[Value], terms: &mut Terms) -> Values {
        if self.family() == Op::LoadW || self.is_split() {
            return loaded.into();
        }
        let count = self.inst.defs().first().map_or(0, |def| def.units().len() as u8);
        let head = |word| Head::Row { op: self.family(), word, imms: [0; 2], link: Link::None };
        (0..count).map(|word| terms.apply(head(word), loaded)).collect()
    }

    /// Whether `word`, one of its results, must keep its value when the guard is false.
    pub fn keeps(&self, word: Reg) -> bool {
        self.inst.ties().any(|(result, _)| result.overlaps(word))
    }
}
