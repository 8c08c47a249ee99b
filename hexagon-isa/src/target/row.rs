//! What the table says about one instruction. `hexagon-isle/table/README.md` explains each field.

use super::{Class, Expr, Op, RegSet, Slots, Units};
use core::ops::RangeInclusive;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Alu,
    Slow,
    Multiply,
    Float,
    Load,
    Store,
    Memop,
    Jump,
    Call,
    Loop,
    System,
    Hint,
}

impl Kind {
    /// Whether it computes its results from its operands, and does nothing else.
    pub fn is_pure(self) -> bool {
        matches!(self, Kind::Alu | Kind::Slow | Kind::Multiply | Kind::Float)
    }

    pub fn is_branch(self) -> bool {
        matches!(self, Kind::Jump | Kind::Call)
    }

    pub fn is_store(self) -> bool {
        matches!(self, Kind::Store | Kind::Memop)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AddressMode {
    /// `Rs+#k`
    Offset,
    /// `Rs+Rt<<#k`
    Indexed,
    /// `##k`
    Absolute,
    /// `Rt<<#k+##k`
    Scaled,
    /// `Rx++#k`
    Step,
    /// `Rs+#k`, with a constant to store.
    StoreImm,
}

pub(crate) enum Token {
    Text(&'static str),
    Reg(u8),
    Imm(u8),
    Guard,
    Negation,
    DotNew,
    Hint,
}

pub(crate) struct RegField {
    pub class: Class,
    pub mask: u32,
    /// For a register that is read: the written operand that shares its field.
    pub tied: Option<u8>,
    pub new_value: bool,
}

pub(crate) struct ImmField {
    pub mask: u32,
    pub bits: u8,
    pub scale: u8,
    pub signed: bool,
    pub extendable: bool,
    pub pc_relative: bool,
}

impl ImmField {
    /// Whether the field holds `value` with no extender.
    #[inline]
    pub fn fits(&self, value: i32) -> bool {
        let top = value >> (self.scale + self.bits - u8::from(self.signed));
        value & ((1 << self.scale) - 1) == 0 && (top == 0 || self.signed && top == -1)
    }
}

pub(crate) struct Row {
    pub name: &'static str,
    pub syntax: &'static [Token],
    /// The same, as the table has it.
    pub spelling: &'static str,
    /// The values of the bits in `fixed_mask`, which is zero for a pseudo-instruction.
    pub bits: u32,
    pub fixed_mask: u32,
    pub guard_mask: u32,
    pub negation_mask: u32,
    pub dot_new_mask: u32,
    pub hint_mask: u32,
    /// The `defs` written registers, then the read ones.
    pub regs: &'static [RegField],
    pub defs: u8,
    /// Whether any of `regs` is `tied`.
    pub has_ties: bool,
    pub imms: &'static [ImmField],
    pub kind: Kind,
    pub slots: Slots,
    /// The sets of functional units that it can run on, taking one set whole. Empty if it needs none.
    pub units: &'static [Units],
    pub since: u8,
    pub bytes: u8,
    pub reads: RegSet,
    pub writes: RegSet,
    pub predicated: Option<Op>,
    pub new_value: Option<Op>,
    pub opposite: Option<Op>,
    /// The rows that fuse this one with a jump.
    pub fused_jumps: &'static [Op],
    /// Each operation that can be joined to this one as its last operand, and the row for both.
    pub joined: &'static [(Op, Op)],
    /// Private, since these hold only for some immediates: ask the methods of `Op`.
    pub(super) register_form: Option<Op>,
    pub(super) immediate_form: Option<Op>,
    /// The immediates for which this row equals its register form.
    pub(super) agrees: RangeInclusive<i32>,
    pub fixed: Option<i32>,
    pub addressing: Option<(AddressMode, &'static [Option<Op>; 6])>,
    pub means: Option<&'static Expr>,
    pub extended: bool,
    pub compact: bool,
    pub late: bool,
    pub solo: bool,
    pub alu_company: bool,
    pub lone_branch: bool,
    pub lone_store: bool,
    pub early_defs: bool,
    pub commutes: bool,
    pub low_scalar: bool,
    pub unaligned: bool,
    pub by_name: bool,
}

impl Row {
    /// The index of the immediate that an extender widens.
    #[inline]
    pub fn extendable(&self) -> Option<usize> {
        self.imms.iter().position(|field| field.extendable)
    }

    /// Whether these immediates can be encoded, with an extender if need be.
    pub fn accepts(&self, imms: &[i32]) -> bool {
        self.imms.iter().zip(imms).all(|(field, &value)| field.extendable || field.fits(value))
    }

    /// Whether these immediates can be encoded with no extender.
    #[inline]
    pub fn fits(&self, imms: &[i32]) -> bool {
        !self.extended && self.imms.iter().zip(imms).all(|(field, &value)| field.fits(value))
    }

    /// The index of the operand that is read as a new value.
    pub fn new_value_operand(&self) -> Option<usize> {
        self.regs.iter().position(|field| field.new_value)
    }

    /// The operand that a store or memop takes its value from.
    pub fn stored_operand(&self) -> Option<usize> {
        let has_value = match self.kind {
            Kind::Store => self.addressing.is_some_and(|(mode, _)| mode != AddressMode::StoreImm),
            Kind::Memop => self.regs.len() == 2,
            _ => false,
        };
        has_value.then(|| self.regs.len() - 1)
    }
}
