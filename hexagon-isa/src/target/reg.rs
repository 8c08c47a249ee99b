//! Registers, physical and virtual.
//!
//! Both are counted in *units*: one word, predicate or vector each. A pair is two neighbouring units,
//! and each half is a register in its own right, so analyses that work unit by unit need no case for
//! pairs.

use core::fmt;
use core::ops::{BitAnd, BitOr, BitOrAssign, Index, IndexMut, Range, Sub};

/// A register file. No two overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bank {
    General,
    Vector,
    Predicate,
    VectorPredicate,
    /// The starts and counts of the hardware loops.
    Loop,
}

impl Bank {
    pub const ALL: [Bank; 5] =
        [Bank::General, Bank::Vector, Bank::Predicate, Bank::VectorPredicate, Bank::Loop];

    /// The units of its physical registers.
    pub const fn units(self) -> Range<u32> {
        match self {
            Bank::General => 0..32,
            Bank::Predicate => 32..36,
            Bank::Loop => 36..40,
            Bank::VectorPredicate => 40..44,
            Bank::Vector => 64..96,
        }
    }

    /// The size and alignment of a unit in the frame. A predicate gets there through a register of
    /// the bank that it guards.
    pub const fn spill_bytes(self) -> u32 {
        match self {
            Bank::General | Bank::Predicate | Bank::Loop => 4,
            Bank::Vector | Bank::VectorPredicate => 128,
        }
    }

    pub const fn is_hvx(self) -> bool {
        matches!(self, Bank::Vector | Bank::VectorPredicate)
    }

    /// The class of one of its units.
    pub const fn single(self) -> Class {
        Class::from_bits(2 * self as u32)
    }
}

/// A value for each bank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct PerBank<T>([T; Bank::ALL.len()]);

impl<T> PerBank<T> {
    pub fn from_fn(value: impl FnMut(Bank) -> T) -> Self {
        PerBank(Bank::ALL.map(value))
    }
}

impl<T> Index<Bank> for PerBank<T> {
    type Output = T;
    fn index(&self, bank: Bank) -> &T {
        &self.0[bank as usize]
    }
}

impl<T> IndexMut<Bank> for PerBank<T> {
    fn index_mut(&mut self, bank: Bank) -> &mut T {
        &mut self.0[bank as usize]
    }
}

/// What an operand names. Its number is twice its bank's, plus one for a pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Class {
    Word = 0,
    Pair = 1,
    Vector = 2,
    VectorPair = 3,
    Pred = 4,
    VectorPred = 6,
    /// The count of a counted loop, which no field of a real instruction names.
    Loop = 8,
}

const CLASS_BITS: u32 = 4;

impl Class {
    #[inline]
    const fn from_bits(bits: u32) -> Class {
        match bits {
            0 => Class::Word,
            1 => Class::Pair,
            2 => Class::Vector,
            3 => Class::VectorPair,
            4 => Class::Pred,
            6 => Class::VectorPred,
            _ => Class::Loop,
        }
    }

    #[inline]
    pub const fn bank(self) -> Bank {
        Bank::ALL[self as usize / 2]
    }

    pub const fn is_pair(self) -> bool {
        self as u32 & 1 == 1
    }
}

/// A class and a first unit. The units below [`Reg::FIRST_VIRTUAL`] are physical.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Reg(u32);

impl Reg {
    pub const FIRST_VIRTUAL: usize = 96;
    /// An operand that is not there. Its unit is in no bank.
    pub const NONE: Reg = Reg::new(Class::Word, 63);
    /// Reserved for `set_pinned_reg` when `enable_pinned_reg` is on.
    pub const PINNED: Reg = Reg::word(27);
    /// Never allocated: for move cycles, predicate spills, traps and the prologue.
    pub const SCRATCH: Reg = Reg::word(28);
    /// The same for vectors and their predicates.
    pub const SCRATCH_VECTOR: Reg = Reg::physical(Class::Vector, 31);
    pub const SP: Reg = Reg::word(29);
    pub const FP: Reg = Reg::word(30);
    pub const LR: Reg = Reg::word(31);
    pub const SA0: Reg = Reg::physical(Class::Loop, 0);
    pub const LC0: Reg = Reg::physical(Class::Loop, 1);
    pub const SA1: Reg = Reg::physical(Class::Loop, 2);
    pub const LC1: Reg = Reg::physical(Class::Loop, 3);

    pub const fn new(class: Class, unit: u32) -> Reg {
        Reg(unit << CLASS_BITS | class as u32)
    }

    /// The physical register of `class` that assembly calls `number`; for a pair, its low half's.
    pub const fn physical(class: Class, number: u32) -> Reg {
        Reg::new(class, class.bank().units().start + number)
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

    /// The inverse of [`physical`](Self::physical).
    pub fn number(self) -> u32 {
        self.unit() as u32 - self.bank().units().start
    }

    #[inline]
    pub const fn class(self) -> Class {
        Class::from_bits(self.0 & ((1 << CLASS_BITS) - 1))
    }

    #[inline]
    pub const fn bank(self) -> Bank {
        self.class().bank()
    }

    /// Of words or of vectors.
    #[inline]
    pub const fn is_pair(self) -> bool {
        self.0 & 1 == 1
    }

    /// Its first unit.
    #[inline]
    pub const fn unit(self) -> usize {
        (self.0 >> CLASS_BITS) as usize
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

    /// The low half of a pair; any other register is its own.
    #[inline]
    pub fn low(self) -> Reg {
        Reg(self.0 & !1)
    }

    #[inline]
    pub fn high(self) -> Reg {
        debug_assert!(self.is_pair());
        Reg(self.low().0 + (1 << CLASS_BITS))
    }

    /// The halves of a pair, low first, or else the register itself.
    #[inline]
    pub fn parts(self) -> impl Iterator<Item = Reg> + Clone {
        (0..1 + u32::from(self.is_pair())).map(move |half| Reg(self.low().0 + (half << CLASS_BITS)))
    }

    /// The room that it takes in the frame, which is also its alignment there.
    pub fn spill_bytes(self) -> u32 {
        self.bank().spill_bytes() * self.units().len() as u32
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
        // Virtual registers are numbered from here, so that none looks like one of HVX's.
        const FIRST_SHOWN: usize = 64;
        let (letter, number) = match (self.bank(), self.unit().checked_sub(Self::FIRST_VIRTUAL)) {
            _ if *self == Self::NONE => return f.write_str("_"),
            (Bank::Loop, None) => {
                return f.write_str(["sa0", "lc0", "sa1", "lc1"][self.number() as usize]);
            }
            (bank, None) => (b"rvpq"[bank as usize], self.number() as usize),
            (bank, Some(index)) => (b"vwqmn"[bank as usize], FIRST_SHOWN + index),
        };
        let letter = char::from(letter);
        match self.is_pair() {
            true => write!(f, "{letter}{}:{number}", number + 1),
            false => write!(f, "{letter}{number}"),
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
pub(crate) struct RegSet(u128);

impl RegSet {
    pub const EMPTY: RegSet = RegSet(0);
    pub const PREDICATES: RegSet = RegSet::bank(Bank::Predicate);
    pub const HVX: RegSet = RegSet::bank(Bank::Vector).union(RegSet::bank(Bank::VectorPredicate));
    pub const LOOPS: RegSet = RegSet::bank(Bank::Loop);

    pub const fn bank(bank: Bank) -> RegSet {
        RegSet((1 << bank.units().end) - (1 << bank.units().start))
    }

    pub const fn of(regs: &[Reg]) -> RegSet {
        match regs {
            [] => Self::EMPTY,
            [first, rest @ ..] => Self::single(*first).union(Self::of(rest)),
        }
    }

    #[inline]
    pub const fn single(reg: Reg) -> RegSet {
        RegSet((1 + 2 * reg.is_pair() as u128) << reg.unit())
    }

    /// The words from r`start` up to, but not including, r`end`.
    pub const fn words(start: u32, end: u32) -> RegSet {
        RegSet((1 << end) - (1 << start))
    }

    pub const fn without(self, reg: Reg) -> RegSet {
        RegSet(self.0 & !RegSet::single(reg).0)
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

    pub const fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    /// Whether every unit of `reg` is in the set.
    pub fn holds(self, reg: Reg) -> bool {
        (Self::single(reg) - self).is_empty()
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// A bit for each register of `bank` that it holds, by number.
    pub fn numbers_in(self, bank: Bank) -> u32 {
        ((self & RegSet::bank(bank)).0 >> bank.units().start) as u32
    }

    /// The units, in ascending order, each as a register of its own.
    pub fn iter(mut self) -> impl Iterator<Item = Reg> {
        core::iter::from_fn(move || {
            let unit = (self.0 != 0).then(|| self.0.trailing_zeros())?;
            self.0 &= self.0 - 1;
            let bank = Bank::ALL.into_iter().find(|bank| bank.units().contains(&unit));
            Some(bank.map_or(Reg::NONE, |bank| Reg::new(bank.single(), unit)))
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

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::string::ToString;
    use alloc::vec::Vec;

    #[test]
    fn the_banks_are_apart_and_each_unit_keeps_its_name() {
        let all = Bank::ALL.into_iter().fold(RegSet::EMPTY, |set, bank| set | RegSet::bank(bank));
        assert_eq!(all.len(), 32 + 32 + 4 + 4 + 4);
        assert!(!all.touches(Reg::NONE));
        for bank in Bank::ALL {
            assert!(RegSet::bank(bank).iter().all(|reg| reg.bank() == bank && !reg.is_virtual()));
        }
        let pair = Reg::physical(Class::VectorPair, 30);
        let names: Vec<_> = RegSet::single(pair).iter().map(|half| half.to_string()).collect();
        assert_eq!((pair.to_string(), pair.spill_bytes()), ("v31:30".into(), 256));
        assert_eq!(names, ["v30", "v31"]);
        assert_eq!(Reg::physical(Class::VectorPred, 3).to_string(), "q3");
    }
}
