//! Deals the elements of some vectors out in turn, and gathers them again.

use super::Writer;
use crate::target::{Op, Reg, VECTOR_BYTES};
use alloc::vec;
use alloc::vec::Vec;

const BYTES: usize = VECTOR_BYTES as usize;

impl Writer<'_> {
    /// Of `n` vectors with elements of `size` bytes: result `k` has elements `k`, `k + n` and so on.
    /// `n` is a power of two, or three times one.
    pub(super) fn deal(&mut self, vectors: &[Reg], size: usize) -> Vec<Reg> {
        match *vectors {
            [only] => vec![only],
            [a, b, c] => Vec::from_iter((0..3).map(|field| {
                // No two elements of a field have the same place in their vectors.
                let holder = |third| {
                    [a, b, c][(0..3).find(|&it| field_at(it, third, size) == field).unwrap_or(0)]
                };
                let mixed = self.by_thirds([0, 1, 2].map(holder), size);
                self.permute(mixed, size, |lane| (3 * lane + field) % (BYTES / size))
            })),
            _ => {
                let pairs = vectors
                    .chunks(2)
                    .map(|two| self.emit_by(Op::HvxDeal, &[two[1], two[0]], -(size as i32)));
                let (evens, odds): (Vec<Reg>, Vec<Reg>) =
                    pairs.map(|pair| (pair.low(), pair.high())).unzip();
                let (evens, odds) = (self.deal(&evens, size), self.deal(&odds, size));
                evens.into_iter().zip(odds).flat_map(<[Reg; 2]>::from).collect()
            }
        }
    }

    /// The inverse of [`deal`](Self::deal).
    pub(super) fn gather(&mut self, dealt: &[Reg], size: usize) -> Vec<Reg> {
        let lanes = BYTES / size;
        match *dealt {
            [only] => vec![only],
            [_, _, _] => {
                let spread = [0, 1, 2].map(|field| {
                    let source = |place| {
                        (0..lanes).find(|lane| (3 * lane + field) % lanes == place).unwrap_or(0)
                    };
                    self.permute(dealt[field], size, source)
                });
                let mix = |vector| {
                    self.by_thirds(
                        [0, 1, 2].map(|third| spread[field_at(vector, third, size)]),
                        size,
                    )
                };
                (0..3).map(mix).collect()
            }
            _ => {
                let [evens, odds] = [0, 1].map(|first| {
                    let half: Vec<Reg> = dealt[first..].iter().copied().step_by(2).collect();
                    self.gather(&half, size)
                });
                let pairs = evens.into_iter().zip(odds).map(|(even, odd)| {
                    self.emit_by(Op::HvxInterleave, &[odd, even], -(size as i32))
                });
                pairs.flat_map(|pair| [pair.low(), pair.high()]).collect()
            }
        }
    }

    /// Takes lane `k` from `vectors[k % 3]`.
    fn by_thirds(&mut self, vectors: [Reg; 3], size: usize) -> Reg {
        [1, 0].into_iter().fold(vectors[2], |others, third| {
            let thirds = self.constant((0..BYTES).map(|byte| 1 << (byte / size % 3)).collect());
            let mask = self.emit_by(Op::HvxToQ, &[thirds], 0x0101_0101 << third);
            self.emit(Op::HvxMux, &[mask, vectors[third], others])
        })
    }

    /// Takes each lane from the one that `source` names. `vdelta` settles the bits of a byte's place
    /// from the top down, and has room to if the sources step by an odd number.
    fn permute(&mut self, vector: Reg, size: usize, source: impl Fn(usize) -> usize) -> Reg {
        let mut controls = vec![0; BYTES];
        for to in 0..BYTES {
            let from = source(to / size) * size + to % size;
            for bit in (0..BYTES.ilog2()).map(|bit| 1 << bit) {
                controls[to & !(bit - 1) | from & (bit - 1)] |= ((to ^ from) & bit) as u8;
            }
        }
        let controls = self.constant(controls);
        self.emit(Op::HvxPermute, &[vector, controls])
    }
}

/// Of records with three fields: the field in a given vector's lanes whose numbers leave `third` over.
fn field_at(vector: usize, third: usize, size: usize) -> usize {
    (vector * (BYTES / size) + third) % 3
}
