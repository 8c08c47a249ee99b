//! The one description of the machine, which every pass asks: the instruction table with its encoder
//! and decoder, the registers, slots and latencies, the calling conventions, and the settings.

pub(crate) mod abi;
pub(crate) mod budget;
mod config;
pub(crate) mod duplex;
pub(crate) mod heap;
mod hvx;
mod intrinsic;
mod latency;
mod meaning;
mod packet;
mod reg;
pub(crate) mod reloc;
mod resources;
mod routine;
mod row;
pub mod settings;
#[cfg(test)]
pub(crate) mod tests;
mod word;

pub(crate) use config::Target;
pub(crate) use hvx::{LOW_WORDS, VECTOR_BYTES};
pub(crate) use intrinsic::{Action, Input, Walk};
pub use intrinsic::{Intrinsic, Operand};
pub(crate) use meaning::{Domain, Expr, Operator};
pub(crate) use packet::Packet;
pub(crate) use reg::{Bank, Class, PerBank, Reg, RegSet};
pub use reloc::{Reloc, RelocKind, RelocTarget};
pub(crate) use resources::{Demand, PACKET_WORDS, Slots, Units};
pub use routine::Routine;
pub(crate) use row::{AddressMode, ImmField, Kind, RegField, Row, Token};
pub(crate) use word::{Word, deposit, extender, extender_value};

include!(concat!(env!("OUT_DIR"), "/table.rs"));

/// The most register operands that a row has.
pub(crate) const MAX_REGS: usize = 5;

impl Op {
    #[inline]
    pub(crate) fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }

    pub(crate) fn from_name(name: &str) -> Option<Op> {
        Self::ALL.iter().copied().find(|op| op.row().name == name)
    }

    /// The plain load of 1, 2, 4 or 8 bytes, which extends with zeros.
    pub(crate) fn load_of(bytes: u32) -> Op {
        [Op::LoadUb, Op::LoadUh, Op::LoadW, Op::LoadD][bytes.ilog2() as usize]
    }

    /// The plain store of 1, 2, 4 or 8 bytes.
    pub(crate) fn store_of(bytes: u32) -> Op {
        [Op::StoreB, Op::StoreH, Op::StoreW, Op::StoreD][bytes.ilog2() as usize]
    }

    /// The row that gives the same result with `imm`, this row's immediate, in a last register.
    pub(crate) fn register_form(self, imm: i32) -> Option<Op> {
        let row = self.row();
        row.register_form.filter(|_| row.accepts(&[imm]) && row.agrees.contains(&imm))
    }

    /// The row that gives the same result with `value`, which this row's last register holds, as
    /// an immediate. It may need an extender.
    pub(crate) fn immediate_form(self, value: i32) -> Option<Op> {
        self.row().immediate_form.filter(|op| op.register_form(value).is_some())
    }

    /// The same access with another addressing mode.
    pub(crate) fn with_mode(self, mode: AddressMode) -> Option<Op> {
        self.row().addressing?.1[mode as usize]
    }

    pub(crate) fn mode(self) -> Option<AddressMode> {
        self.row().addressing.map(|(mode, _)| mode)
    }
}
