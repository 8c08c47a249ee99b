//! What the rows of `aliases.tbl` become.

use crate::mir::Inst;
use crate::select::lower::Lowering;
use crate::target::{Op, Reg};
use alloc::vec::Vec;

impl Lowering<'_> {
    /// Returns the results, if `op` is an alias.
    pub(super) fn lower_alias(
        &mut self,
        op: Op,
        uses: &[Reg],
        [j, k]: [i32; 2],
    ) -> Option<Vec<Reg>> {
        let result = match (op, uses) {
            (Op::AliasCopy64 | Op::AliasCopyPred | Op::AliasCopyVectors, &[same]) => same,
            (Op::AliasLowVector, &[pair]) => pair.low(),
            (Op::AliasHighVector, &[pair]) => pair.high(),
            (Op::AliasNeg, _) => self.compute(Op::SubFromImm, uses, &[0]),
            (Op::AliasNot, _) => self.compute(Op::SubFromImm, uses, &[-1]),
            (Op::AliasZxtb, _) => self.compute(Op::AndImm, uses, &[0xff]),
            (Op::AliasSet64, _) => self.set_pair(j.into()),
            (Op::AliasCmpGe, _) => self.compute(Op::CmpGtImm, uses, &[j - 1]),
            (Op::AliasCmpGeu, &[a]) if j == 0 => self.compute(Op::CmpEq, &[a, a], &[]),
            (Op::AliasCmpGeu, _) => self.compute(Op::CmpGtuImm, uses, &[j - 1]),
            (Op::AliasCmpLt, &[a, b]) => self.compute(Op::CmpGt, &[b, a], &[]),
            (Op::AliasCmpLtu, &[a, b]) => self.compute(Op::CmpGtu, &[b, a], &[]),
            (Op::AliasMpyi, _) => self.compute(Op::MpyiImm, uses, &[j]),
            (Op::AliasMpyui, _) => self.compute(Op::Mpyi, uses, &[]),
            (Op::AliasVaddb, _) => self.compute(Op::Vaddb, uses, &[]),
            (Op::AliasVsubb, _) => self.compute(Op::Vsubb, uses, &[]),
            (Op::AliasAddWord, _) => self.on_low_word(Op::AddRawLow, uses),
            (Op::AliasBoundscheck, _) => self.on_low_word(Op::BoundscheckRawLow, uses),
            (Op::AliasVrcmpys, _) => self.on_low_word(Op::VrcmpysRawLow, uses),
            (Op::AliasAddVrcmpys, _) => self.on_low_word(Op::AddVrcmpysRawLow, uses),
            (Op::AliasVrcmpysRound, _) => self.on_low_word(Op::VrcmpysRoundRawLow, uses),
            // Rounding is a further shift by one.
            (Op::AliasAsrrnd | Op::AliasAsrrnd64 | Op::AliasVasrhRound, &[same]) if j == 0 => same,
            (Op::AliasVasrhubRound, _) if j == 0 => self.compute(Op::Vsathub, uses, &[]),
            (Op::AliasAsrrnd, _) => self.compute(Op::AsrRound, uses, &[j - 1]),
            (Op::AliasAsrrnd64, _) => self.compute(Op::Asr64Round, uses, &[j - 1]),
            (Op::AliasVasrhRound, _) => self.compute(Op::VasrhRaw, uses, &[j - 1]),
            (Op::AliasVasrhubRound, _) => self.compute(Op::VasrhubRaw, uses, &[j - 1]),
            (Op::AliasTableidxb, _) => self.compute(Op::TableidxbRaw, uses, &[j, k]),
            (Op::AliasTableidxh, _) => self.compute(Op::TableidxhRaw, uses, &[j, k - 1]),
            (Op::AliasTableidxw, _) => self.compute(Op::TableidxwRaw, uses, &[j, k - 2]),
            (Op::AliasTableidxd, _) => self.compute(Op::TableidxdRaw, uses, &[j, k - 3]),
            (Op::AliasZeroVector, _) => self.zero_vector(),
            (Op::AliasZeroVectors, _) => {
                let zero = self.zero_vector();
                self.compute(Op::HvxCombine, &[zero, zero], &[])
            }
            (Op::AliasDcfetch, _) => {
                self.push(Inst::new(Op::DcfetchOffset, uses, &[0]));
                return Some(Vec::new());
            }
            _ => return None,
        };
        Some([result].into())
    }

    /// For a row that takes a word as the low half of a pair.
    fn on_low_word(&mut self, op: Op, uses: &[Reg]) -> Reg {
        let pairs = uses.iter().map(|&reg| {
            if reg.is_pair() { reg } else { self.compute(Op::Combine, &[reg, reg], &[]) }
        });
        let pairs: Vec<Reg> = pairs.collect();
        self.compute(op, &pairs, &[])
    }

    fn zero_vector(&mut self) -> Reg {
        let zero = self.compute(Op::Set, &[], &[0]);
        self.compute(Op::HvxSplatW, &[zero], &[])
    }
}
