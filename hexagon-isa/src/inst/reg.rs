//! Registers, physical and virtual.
//!
//! Both are counted in *units* of one word. A pair is two neighbouring units, and each half is a
//! word register in its own right, so analyses that work unit by unit need no case for pairs.

use core::fmt;
use core::ops::{BitAnd, BitOr, BitOrAssign, Range, Sub};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Class {
    Word,
    Pair,
    Pred,
    /// The start and count of a hardware loop, which no field names.
    Loop,
}

/// Units 0 to 31 are r0 to r31, 32 to 35 the predicates, and those from 64 on are virtual.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Reg(u32);

const FIRST_PRED: u32 = 32;
const FIRST_LOOP: u32 = 36;

impl Reg {
    pub const FIRST_VIRTUAL: usize = 64;
    pub const NONE: Reg = Reg::new(Class::Word, 63);
    /// Reserved for `set_pinned_reg` when `enable_pinned_reg` is on.
    pub const PINNED: Reg = Reg::word(27);
    /// Never allocated: for move cycles, predicate spills, traps and the prologue.
    pub const SCRATCH: Reg = Reg::word(28);
    pub const SP: Reg = Reg::word(29);
    pub const FP: Reg = Reg::word(30);
    pub const LR: Reg = Reg::word(31);
    pub const SA0: Reg = Reg::physical(Class::Loop, 0);
    pub const LC0: Reg = Reg::physical(Class::Loop, 1);
    pub const SA1: Reg = Reg::physical(Class::Loop, 2);
    pub const LC1: Reg = Reg::physical(Class::Loop, 3);

    pub const fn new(class: Class, unit: u32) -> Reg {
        Reg(unit << 2 | class as u32)
    }

    /// The physical register of `class` that assembly calls `number`; for a pair, its low half's.
    pub const fn physical(class: Class, number: u32) -> Reg {
        Reg::new(class, Self::first_unit(class) + number)
    }

    pub const fn word(number: u32) -> Reg {
        Reg::new(Class::Word, number)
    }

    pub const fn pair(low: u32) -> Reg {
        Reg::new(Class::Pair, low)
    }

    pub const fn pred(number: u32) -> Reg {
        Reg::physical(Class::Pred, number)
    }

    const fn first_unit(class: Class) -> u32 {
        match class {
            Class::Word | Class::Pair => 0,
            Class::Pred => FIRST_PRED,
            Class::Loop => FIRST_LOOP,
        }
    }

    /// The inverse of [`physical`](Self::physical).
    pub fn number(self) -> u32 {
        self.unit() as u32 - Self::first_unit(self.class())
    }

    #[inline]
    pub const fn class(self) -> Class {
        match self.0 & 3 {
            0 => Class::Word,
            1 => Class::Pair,
            2 => Class::Pred,
            _ => Class::Loop,
        }
    }

    #[inline]
    pub const fn is_pair(self) -> bool {
        self.0 & 3 == Class::Pair as u32
    }

    /// Its first unit.
    #[inline]
    pub const fn unit(self) -> usize {
        (self.0 >> 2) as usize
    }

    #[inline]
    pub const fn units(self) -> Range<usize> {
        self.unit()..self.unit() + 1 + self.is_pair() as usize
    }

    #[inline]
    pub fn is_virtual(self) -> bool {
        self.unit() >= Self::FIRST_VIRTUAL
    }

    #[inline]
    pub fn is_some(self) -> bool {
        self != Self::NONE
    }

    /// The low half of a pair; a word is its own.
    pub fn low(self) -> Reg {
        Reg::word(self.unit() as u32)
    }

    pub fn high(self) -> Reg {
        debug_assert!(self.is_pair());
        Reg::word(self.unit() as u32 + 1)
    }

    /// The halves of a pair, low first, or else the register itself.
    pub fn parts(self) -> impl Iterator<Item = Reg> + Clone {
        let class = if self.is_pair() { Class::Word } else { self.class() };
        self.units().map(move |unit| Reg::new(class, unit as u32))
    }

    pub fn overlaps(self, other: Reg) -> bool {
        self.units().contains(&other.unit()) || other.units().contains(&self.unit())
    }

    /// Whether the short fields of compounds and duplexes reach this physical register.
    pub fn is_compact(self) -> bool {
        if self.class() == Class::Pred { self.number() < 2 } else { self.number() & !0x17 == 0 }
    }
}

impl fmt::Display for Reg {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let unit = self.unit();
        match (self.class(), self.is_virtual()) {
            _ if *self == Self::NONE => f.write_str("_"),
            (Class::Word, false) => write!(f, "r{unit}"),
            (Class::Pair, false) => write!(f, "r{}:{unit}", unit + 1),
            (Class::Pred, false) => write!(f, "p{}", self.number()),
            (Class::Loop, _) => f.write_str(["sa0", "lc0", "sa1", "lc1"][self.number() as usize]),
            (Class::Word, true) => write!(f, "v{unit}"),
            (Class::Pair, true) => write!(f, "v{}:{unit}", unit + 1),
            (Class::Pred, true) => write!(f, "q{unit}"),
        }
    }
}

impl fmt::Debug for Reg {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A set of physical units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RegSet(u64);

impl RegSet {
    pub const EMPTY: RegSet = RegSet(0);
    pub const PREDICATES: RegSet = RegSet(0xf << FIRST_PRED);
    /// The loop registers.
    pub const CONTROL: RegSet = RegSet(0xf << FIRST_LOOP);

    pub const fn of(regs: &[Reg]) -> RegSet {
        match regs {
            [] => Self::EMPTY,
            [first, rest @ ..] => Self::single(*first).union(Self::of(rest)),
        }
    }

    #[inline]
    pub const fn single(reg: Reg) -> RegSet {
        RegSet((1 + 2 * reg.is_pair() as u64) << reg.unit())
    }

    /// The words from r`start` up to, but not including, r`end`.
    pub const fn words(start: u32, end: u32) -> RegSet {
        RegSet((1 << end) - (1 << start))
    }

    pub const fn union(self, other: RegSet) -> RegSet {
        RegSet(self.0 | other.0)
    }

    #[inline]
    pub fn insert(&mut self, reg: Reg) {
        *self |= Self::single(reg);
    }

    /// Whether any unit of `reg` is in the set.
    #[inline]
    pub fn touches(self, reg: Reg) -> bool {
        self.meets(Self::single(reg))
    }

    #[inline]
    pub fn meets(self, other: RegSet) -> bool {
        self.0 & other.0 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The units, in ascending order, each as a register of its own.
    pub fn iter(mut self) -> impl Iterator<Item = Reg> {
        core::iter::from_fn(move || {
            let unit = (self.0 != 0).then(|| self.0.trailing_zeros())?;
            self.0 &= self.0 - 1;
            let class = match unit {
                0..FIRST_PRED => Class::Word,
                FIRST_PRED..FIRST_LOOP => Class::Pred,
                _ => Class::Loop,
            };
            Some(Reg::new(class, unit))
        })
    }
}

impl BitOr for RegSet {
    type Output = RegSet;
    fn bitor(self, other: RegSet) -> RegSet {
        self.union(other)
    }
}

impl BitOrAssign for RegSet {
    fn bitor_assign(&mut self, other: RegSet) {
        self.0 |= other.0;
    }
}

impl BitAnd for RegSet {
    type Output = RegSet;
    fn bitand(self, other: RegSet) -> RegSet {
        RegSet(self.0 & other.0)
    }
}

impl Sub for RegSet {
    type Output = RegSet;
    fn sub(self, other: RegSet) -> RegSet {
        RegSet(self.0 & !other.0)
    }
}

impl FromIterator<Reg> for RegSet {
    fn from_iter<I: IntoIterator<Item = Reg>>(regs: I) -> RegSet {
        regs.into_iter().fold(Self::EMPTY, |set, reg| set | Self::single(reg))
    }
}
