//! Look-ups in small tables.

use super::Writer;
use crate::opt::vectorize::hvx::arrays::Table;
use crate::target::{Op, Reg, VECTOR_BYTES};
use alloc::vec::Vec;

/// How many entries of a table one `vlut32` serves.
const ENTRIES_AT_ONCE: i32 = 32;

impl Writer<'_> {
    /// Looks each byte of the entries up in a table of its own.
    pub(super) fn look_up(&mut self, table: &Table, part: usize) -> Reg {
        let (size, bits) = (table.bytes as usize, 8 * table.bytes as u32);
        let (index, vectors) = (
            self.low(table.index, 8, 0),
            ((table.entries * table.bytes) as u32).div_ceil(VECTOR_BYTES as u32),
        );
        let mut planes: Vec<Option<Reg>> = alloc::vec![None; size];
        for first in (0..table.entries).step_by(ENTRIES_AT_ONCE as usize) {
            let offsets = (0..table.bytes).map(|it| {
                (first / VECTOR_BYTES * table.bytes + it).min(vectors as i32 - 1) * VECTOR_BYTES
            });
            let loaded: Vec<Reg> = offsets
                .map(|offset| self.load(Op::HvxLoadUnaligned, table.start, offset, table.area))
                .collect();
            for (found, plane) in planes.iter_mut().zip(self.deal(&loaded, 1)) {
                let plane = self.emit(Op::HvxShuffleB, &[plane]);
                *found = Some(match *found {
                    Some(found) => self.emit_imm(
                        Op::HvxOrLookUp,
                        &[found, index, plane],
                        first / ENTRIES_AT_ONCE,
                    ),
                    None => self.emit_imm(Op::HvxLookUp, &[index, plane], 0),
                });
            }
        }
        let bytes: Vec<Reg> = planes.into_iter().flatten().collect();
        let halves: Vec<Reg> = bytes
            .chunks_exact(2)
            .map(|two| {
                let pair = self.emit(Op::HvxJoinB, &[two[1], two[0]]);
                self.half_of(pair, 16, part % 2)
            })
            .collect();
        match bits {
            8 => bytes[0],
            16 => halves[0],
            _ => self
                .emit(if part < 2 { Op::HvxLowsH } else { Op::HvxHighsH }, &[halves[1], halves[0]]),
        }
    }
}
