//! Duplexes against LLVM's assembler.

use super::encodings::with_producers;
use super::parse::assemble;
use super::{assembly, encode_with_duplex, llvm};
use crate::target::{Op, Packet, Word, duplex};
use alloc::string::String;
use alloc::vec::Vec;
use fastrand::Rng;

fn random_samples(rng: &mut Rng) -> Vec<Word> {
    let mut words: Vec<Word> = duplex::samples(rng.u32(..)).collect();
    for word in words.iter_mut().filter(|word| matches!(word.op, Op::Set | Op::AddImm)) {
        if rng.u8(..4) == 0 {
            (word.imms[0], word.extended) = (rng.i32(..), true);
        }
    }
    words
}

/// LLVM does not see that `Rx = add(Rs,Rx)` is `Rx = add(Rx,Rs)`.
fn commuted(words: &[Word]) -> Vec<Word> {
    let mut words = words.to_vec();
    for word in words.iter_mut().filter(|word| word.op == Op::Add && word.regs[0] == word.regs[2]) {
        word.regs.swap(1, 2);
    }
    words
}

#[test]
fn every_two_sub_instructions_pair_and_decode_as_in_llvm() {
    let (rng, mut packets) = (&mut Rng::with_seed(3), Vec::new());
    for first in 0..duplex::samples(0).count() {
        for second in random_samples(rng) {
            let first = random_samples(rng)[first];
            // Neither of these is a legal word order.
            let (early, late) = (first.op.row(), second.op.row());
            if early.slots.0 == 1 || early.kind.is_store() && !late.kind.is_store() {
                continue;
            }
            let mut words = with_producers(rng, if first.dot_new { first } else { second });
            words.pop();
            packets.push([words, [first, second].into()].concat());
        }
    }
    let lines: Vec<String> = packets.iter().map(|words| assembly(&commuted(words))).collect();
    let (mut paired, mut failures) = (0, Vec::new());
    for ((words, line), theirs) in packets.iter().zip(&lines).zip(llvm::packets(&lines, &[])) {
        let Ok(theirs) = theirs else { continue };
        let has_duplex = theirs[theirs.len() - 3] >> 6 == 0;
        let ours = encode_with_duplex(words);
        if ours.as_ref() != has_duplex.then_some(&theirs) {
            failures.push(alloc::format!("{line} is {theirs:02x?}, not {ours:02x?}"));
        }
        let Some(ours) = ours else { continue };
        let decoded = Packet::decode_all(&ours).unwrap().remove(0).words;
        assert!(commuted(words).iter().all(|word| decoded.contains(word)), "{line}");
        paired += 1;
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(paired > 1500, "only {paired} paired");
}

#[test]
fn the_other_instructions_must_fit_slots_3_and_2() {
    let pairs = |text| {
        let packet = Packet::decode_all(&assemble(text)).unwrap().remove(0);
        duplex::find(&packet.words, |_| true)
            .map(|found| (found.high, found.low, found.swap_others))
    };
    assert_eq!(pairs("r8 = mpyi(r1,r2) | r9 = r1 | r0 = r1 | r2 = r3"), Some((2, 3, false)));
    assert_eq!(pairs("r0 = r1 | r2 = r3 | r8 = memw(r1+#0)"), None);
    assert_eq!(pairs("r0 = r1 | r2 = r3 | memw(r1+#0) = r2.new"), None);
    assert_eq!(pairs("r0 = r1 | jumpr r5 | r8 = r9 | r2 = r3"), Some((0, 3, true)));
    assert_eq!(pairs("memh(r0+#0) = r1 | memw(r2+#0) = r3"), None);
}
