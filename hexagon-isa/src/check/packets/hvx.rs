//! The rules that a packet with HVX instructions must obey besides.

use crate::check::{Verdict, require};
use crate::target::{Packet, Word};
use smallvec::SmallVec;

pub(super) fn check(packet: &Packet) -> Verdict {
    let vectors: SmallVec<[&Word; 4]> =
        packet.words.iter().filter(|word| word.op.row().is_hvx()).collect();
    // For each set of units, whether the instructions so far can take just those.
    let mut possible: u64 = 1;
    for word in &vectors {
        let row = word.op.row();
        let taken = (0..64u8).filter(|taken| possible >> taken & 1 == 1);
        let sets = || row.units.iter().map(|set| set.bits());
        let grown = taken.flat_map(|taken| {
            sets().filter(move |set| set & taken == 0).map(move |set| set | taken)
        });
        possible = grown.fold(0, |all, taken| all | 1 << taken);
        require!(possible != 0, "no unit is left for `{word}`");
        if row.unaligned {
            let accesses = packet.words.iter().filter(|other| other.op.row().bytes != 0).count();
            require!(accesses == 1 && packet.words.len() < 4, "`{word}` needs both memory slots");
        }
        if word.op.passing_load() == Some(word.op) {
            let is_accumulated = vectors.iter().any(|other| {
                let fields = other.op.row().regs.iter().zip(other.regs);
                fields
                    .into_iter()
                    .any(|(field, reg)| field.tied.is_some() && reg.overlaps(word.regs[0]))
            });
            require!(!is_accumulated, "the result of `{word}` is accumulated into");
        }
    }
    Ok(())
}
