//! The source of every random choice, arranged so that a failing program can be shrunk.
//!
//! A program is a tree of *parts*: statements, operands, calls. Each part draws from a generator
//! of its own, seeded by its parent, so leaving one out changes none of the others.

use fastrand::Rng;
use std::collections::HashSet;
use std::ops::{Deref, DerefMut};

/// The parts to leave out, by their seeds.
pub type Omitted = HashSet<u64>;

pub struct Choices<'a> {
    /// The generator of each part that has begun and not ended.
    stack: Vec<Rng>,
    omitted: &'a Omitted,
    parts: Vec<u64>,
}

impl<'a> Choices<'a> {
    pub fn new(seed: u64, omitted: &'a Omitted) -> Self {
        Self { stack: vec![Rng::with_seed(seed)], omitted, parts: Vec::new() }
    }

    /// Starts a part, which [`end`](Self::end) must follow, and tells whether it is to be kept.
    pub fn begin(&mut self) -> bool {
        let seed = self.u64(..);
        self.stack.push(Rng::with_seed(seed));
        let is_kept = !self.omitted.contains(&seed);
        self.parts.extend(is_kept.then_some(seed));
        is_kept
    }

    pub fn end(&mut self) {
        self.stack.pop();
    }

    /// Whether to keep a part that makes no choices of its own.
    pub fn keep(&mut self) -> bool {
        let is_kept = self.begin();
        self.end();
        is_kept
    }

    /// The parts that were kept, each before those inside it.
    pub fn into_parts(self) -> Vec<u64> {
        self.parts
    }

    pub fn one_in(&mut self, n: u32) -> bool {
        self.u32(..n) == 0
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.usize(..items.len())].clone()
    }

    /// Picks among `(weight, item)`.
    pub fn weighted<T: Clone>(&mut self, items: &[(u32, T)]) -> T {
        let mut left = self.u32(..items.iter().map(|item| item.0).sum::<u32>());
        let chosen =
            items.iter().find(|item| left.checked_sub(item.0).map(|rest| left = rest).is_none());
        chosen.expect("the weights add up").1.clone()
    }

    /// An integer that is `bits` wide, likely to be small, a mask, or near a power of two.
    pub fn integer(&mut self, bits: u32) -> u128 {
        let (near, shift) = (self.i128(-2..=2) as u128, self.u32(..bits));
        let value = match self.u8(..12) {
            0..=2 => near,
            3 | 4 => self.i128(-70..=70) as u128,
            5 => (1u128 << (bits - 1)).wrapping_add(near),
            6 => (1u128 << shift).wrapping_add(near),
            7 => (1u128 << shift).wrapping_neg().wrapping_add(near),
            8 => ((1u128 << self.u32(..bits)) - 1) << shift,
            9 => self.u128(..) >> (127 - shift),
            _ => self.u128(..),
        };
        value & u128::MAX >> (128 - bits)
    }

    /// The bits of an `f32` or `f64`, likely to be whole, a tie, or at the edge of some range.
    pub fn float(&mut self, bits: u32) -> u128 {
        let sign = if self.bool() { -1.0 } else { 1.0 };
        let value = match self.u8(..8) {
            0 => self.pick(&[0.0, 0.0, f64::INFINITY, f64::NAN, f64::MAX, f32::MAX.into()]),
            1..=3 => f64::from(self.u8(..40)) / 4.0,
            4 => 2f64.powi(self.pick(&[7, 8, 15, 16, 23, 31, 32, 52, 63, 64])) - self.f64().round(),
            5 => self.f64() * 1000.0,
            _ => return self.integer(bits),
        } * sign;
        if bits == 32 { (value as f32).to_bits().into() } else { value.to_bits().into() }
    }
}

impl Deref for Choices<'_> {
    type Target = Rng;
    fn deref(&self) -> &Rng {
        self.stack.last().expect("the program's own generator stays")
    }
}

impl DerefMut for Choices<'_> {
    fn deref_mut(&mut self) -> &mut Rng {
        self.stack.last_mut().expect("the program's own generator stays")
    }
}
