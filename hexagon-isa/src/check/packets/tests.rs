use super::{packets, rules};
use crate::target::tests::llvm::{self, NO_DUPLEXES};
use crate::target::tests::parse::assemble;
use crate::target::tests::{
    assembly, distance_to, encode_packet, encode_with_duplex, random_word, real_ops,
};
use crate::target::{Class, Kind, Op, Packet, Word};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use fastrand::Rng;

#[track_caller]
fn rejects_bytes(code: &[u8], why: &str) {
    let found = packets(code, 67).expect_err(why);
    assert!(found.contains(why), "expected `{why}`, found: {found}");
}

#[track_caller]
fn rejects(source: &str, why: &str) {
    rejects_bytes(&assemble(source), why);
}

#[track_caller]
fn accepts(source: &str) {
    assert_eq!(packets(&assemble(source), 67), Ok(()));
}

#[test]
fn malformed_words() {
    let rejects_words = |words: &[u32], why| {
        rejects_bytes(&words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>(), why);
    };
    let (nop, last_nop, extender) = (0x7f00_4000, 0x7f00_c000, 0x0000_4000);
    rejects_words(&[nop], "cut short");
    rejects_bytes(&[0, 0xc0, 0], "cut short");
    rejects_words(&[nop, nop, nop, nop, last_nop], "more than four words");
    rejects_words(&[nop, 0x0000_c000], "ends in an extender");
    rejects_words(&[extender, last_nop], "no extendable instruction");
    rejects_words(&[extender, extender, 0x7800_c000], "no extendable instruction");
    rejects_words(&[nop, nop, 0x7f00_8000, last_nop], "loop mark");
    rejects_words(&[0xffff_ffff], "no known instruction");
    // A load relative to gp, which is an absolute one without its extender.
    rejects_words(&[0x4980_c000], "no known instruction");
    // Duplexes: one register loaded twice; an extended copy; `jumpr r31` in slot 1; and the
    // greater opcode in slot 1.
    rejects_words(&[0], "r0 is written twice");
    rejects_words(&[extender, 0x3021_3043], "no extendable instruction");
    rejects_words(&[0x3fc0_0001], "no known instruction");
    rejects_words(&[0x1001_0002], "no known instruction");
}

#[test]
fn architecture_version() {
    let code = assemble("r1:0 = dfmpyll(r3:2,r5:4)");
    assert_eq!(packets(&code, 67), Ok(()));
    assert!(packets(&code, 66).unwrap_err().contains("needs v67"));
}

#[test]
fn slots_and_word_order() {
    accepts("r0 = mpyi(r1,r2) | r3 = asl(r1,#1) | r4 = memw(r1+#0) | memw(r1+#4) = r2");
    accepts("r0 = r1 | r2 = mpyi(r1,r2) | r3 = r1 | r4 = r1");
    accepts("r0 = +mpyi(r1,##1000) | r3 = asl(r1,#1) | r4 = memw(r1+#0)");
    accepts("r8 = mpyi(r1,r2) | r9 = asl(r1,#1) | r0 = r1 | jumpr r31 :duplex");
    rejects("r0 = asl(r1,#1) | r2 = asl(r1,#1) | r3 = asl(r1,#1)", "no slot");
    rejects("r0 = memw(r1+#0) | r2 = memw(r1+#0) | r3 = memw(r1+#0)", "no slot");
    rejects("r0 = ugp | r1 = add(pc,#0)", "no slot");
    rejects("r0 = r1 | r2 = r1 | r3 = mpyi(r1,r1)", "no slot");
    rejects("r0 = memw(r1+#0) | r3 = mpyi(r1,r1)", "no slot");
    rejects("memw(r1+#0) = r0 | r2 = r1", "takes slot 0");
    rejects("memw(r1+#0) = r0 | r2 = memw(r3+#0)", "follows a store");
    let mut load_before_duplex = assemble("r8 = memw(r1+#0)\n r0 = r1 | r2 = r3 :duplex");
    load_before_duplex[1] &= 0x7f;
    rejects_bytes(&load_before_duplex, "no slot");
}

#[test]
fn double_writes() {
    accepts("if (p0) r0 = #1 | if (!p0) r0 = #2");
    accepts("p0 = cmp.eq(r1,#0) | if (p0.new) r0 = #1 | if (!p0.new) r0 = #2");
    rejects("r0 = r1 | r0 = r2", "written twice");
    rejects("r1:0 = combine(r2,r3) | r1 = r2", "written twice");
    rejects("r0 = memw(r0++#4)", "written twice");
    rejects("call .+0 | r31 = r0", "written twice");
    rejects("r29 = r0 | allocframe(#8)", "written twice");
    rejects("if (p0) r0 = #1 | if (!p1) r0 = #2", "written twice");
    rejects("if (p0) r0 = #1 | if (p0) r0 = #2", "written twice");
    rejects("p0 = cmp.eq(r1,#0) | if (p0.new) r0 = #1 | if (!p0) r0 = #2", "written twice");
    rejects("p0 = cmp.eq(r1,#0) | p0 = cmp.eq(r2,#0)", "written twice");
}

#[test]
fn new_predicates() {
    accepts("if (p0.new) jump:nt .+0 | p0 = cmp.eq(r0,#0)");
    rejects("if (p0.new) r0 = #1", "no producer");
    rejects("p1 = cmp.eq(r0,#0) | if (p0.new) dealloc_return:nt", "no producer");
    rejects("r2,p0 = sfrecipa(r4,r5) | if (p0.new) r0 = #1", "too late");
}

#[test]
fn new_values() {
    accepts("r0 = ##100000 | r2 = r3 | memw(r1+#0) = r0.new");
    accepts("if (p0) r0 = #1 | if (p0) memw(r1+#0) = r0.new");
    accepts("r0 = memw(r1++#4) | if (cmp.eq(r0.new,r2)) jump:t .+0");
    rejects("memw(r1+#0) = r0.new", "no producer");
    rejects("r1:0 = combine(r2,r3) | memw(r2+#0) = r0.new", "cannot produce");
    rejects("if (p0) r0 = #1 | memw(r1+#0) = r0.new", "may run when");
    rejects("if (p0) r0 = #1 | if (!p0) memw(r1+#0) = r0.new", "may run when");
    rejects("if (p0) r0 = #1 | if (cmp.eq(r0.new,#0)) jump:t .+0", "may run when");
    rejects("r0 = sfadd(r1,r2) | if (cmp.eq(r0.new,#0)) jump:t .+0", "too late");
    rejects("r0 = r2 | r1 = r2 | if (cmp.eq(r0.new,r1)) jump:t .+0", "the packet writes");
}

#[test]
fn company() {
    accepts("r0 = asl(r1,#1) | r2 = memw_locked(r1)");
    accepts("r0 = memw(r1+#0) | memw(r2+#0) += r3");
    for packet in [
        "trap0(#1) | nop",
        "r0 = memw(r1+#0) | r2 = memw_locked(r1)",
        "r0 = sfadd(r1,r1) | barrier",
        "memw(r1+#0) = r0 | memw(r2+#0) += r3",
        "r0 = r1 | memw(r1+#0) = r2 | memw(r2+#0) = r0.new",
        "r0 = r1 | memw(r1+#0) = r2 | if (cmp.eq(r0.new,#0)) jump:t .+0",
        "memw(r1+#0) = r0 | dealloc_return",
        "if (p0) jump:t .+0 | jumpr r31",
        "if (p0) jump:t .+0 | r0 = r1 | if (cmp.eq(r0.new,#0)) jump:t .+0",
    ] {
        rejects(packet, "cannot share a packet");
    }
}

#[test]
fn vector_units() {
    accepts("v0 = vsplat(r0) | v1 = vsplat(r0) | v2 = vror(v4,r0) | v3.h = vasl(v4.h,r0)");
    accepts("v1:0.h = vadd(v4.ub,v5.ub) | v3:2 = vcombine(v4,v5) | v4.tmp = vmem(r0+#1)");
    accepts("v1:0.h = vadd(v4.ub,v5.ub) | v3:2 = vcombine(v4,v5) | vmem(r0+#1) = v3.new");
    rejects("v1:0.h = vadd(v4.ub,v5.ub) | v3:2 = vcombine(v4,v5) | v6 = vmem(r0+#1)", "no unit");
    rejects("v0 = vror(v4,r0) | v1 = vror(v4,r0)", "no unit");
    rejects("v0 = vmem(r0+#0) | v1 = vmem(r0+#1)", "no unit");
    rejects("r1 = memw(r0+#0) | v0 = vmemu(r0+#0)", "both memory slots");
    rejects("v1:0.h += vadd(v4.ub,v5.ub) | v0.tmp = vmem(r0+#1)", "accumulated");
    rejects("v0.tmp = vmem(r0+#1) | vmem(r0+#0) = v0.new", "cannot produce");
}

#[test]
fn branches() {
    accepts("if (p0) jump:t .+8 | jump .+0\n nop");
    rejects("jump .+0 | if (p0) jump:t .+0", "must be conditional");
    rejects("if (p0) jump:t .+0 | if (p1) jump:t .+0 | jump .+0", "more than two");
    rejects("callr r31", "through r31");
    let jumps =
        "p0 = cmp.eq(r0,#1); if (p0.new) jump:t .+0 | p1 = cmp.eq(r0,#2); if (p1.new) jump:t .+0";
    accepts(&format!("{jumps} | p2 = cmp.eq(r0,#3)"));
    rejects(&format!("{jumps} | p2 = cmp.eq(r0,#3) | p3 = cmp.eq(r0,#4)"), "crash QEMU");
    rejects("jump .+8\n nop | nop", "no packet starts at 0x8");
    rejects("jump .+4", "no packet starts");
    rejects("jump ##.-4", "no packet starts");
    rejects("loop0(.+8,#2)\n nop | nop :endloop0", "no packet starts");
}

#[test]
fn loops() {
    accepts("loop1(.+4,r0)\n loop0(.+4,#2)\n nop | nop | nop :endloop0:endloop1");
    accepts("loop0(.+4,#2)\n if (p0) jump:nt .+12\n nop | nop :endloop0\n call .+0");
    rejects("loop0(.+4,#2)\n jump .+0 | nop :endloop0", "last packet");
    rejects("loop0(.+4,#2)\n loop0(.+0,#2) | nop :endloop0", "last packet");
    for beside in ["call .+0", "dealloc_return", "if (p0.new) jumpr:t r31 | p0 = cmp.eq(r0,#0)"] {
        rejects(&format!("loop0(.+0,#2) | {beside}"), "with a loop set-up");
    }
    for source in [
        "nop | nop :endloop0",
        "loop1(.+4,#2)\n nop | nop :endloop0",
        "if (p0) jump:t .+8\n loop0(.+4,#2)\n nop | nop :endloop0",
        "loop0(.+4,#2)\n call .+0\n nop | nop :endloop0",
        "loop0(.+4,#2)\n nop | nop :endloop0\n jump .-8",
        "loop0(.+4,#2)\n loop0(.+4,#2)\n nop | nop :endloop0\n nop | nop :endloop0",
    ] {
        rejects(source, "no loop0");
    }
}

/// Two to four instructions, with the rare kinds of row as likely as the common ones, and with
/// `.new` operands that often have a producer.
fn random_packet(rng: &mut Rng, kinds: &[Vec<Op>]) -> Vec<Word> {
    let mut words: Vec<Word> = Vec::new();
    for _ in 0..rng.usize(2..=4) {
        let ops = &kinds[rng.usize(..kinds.len())];
        let op = ops[rng.usize(..ops.len())];
        let mut word = random_word(rng, op, 24);
        let written = |class| words.iter().flat_map(Word::written).find(|r| r.class() == class);
        if word.guard.is_some() {
            let guard = words.iter().map(|word| word.guard).find(|guard| guard.is_some());
            word.guard = written(Class::Pred).or(guard).unwrap_or(word.guard);
        }
        if let Some(operand) = op.row().new_value_operand() {
            let Some(reg) = written(op.row().regs[operand].class) else { continue };
            word.regs[operand] = reg;
        }
        if let Some(index) = op.row().imms.iter().position(|field| field.pc_relative) {
            word.imms[index] = 0;
        }
        words.push(word);
    }
    words
}

fn verdict(bytes: &[u8]) -> Result<(), String> {
    rules::check(&Packet::decode_all(bytes)?[0], 68)
}

/// The first order of `words` that the verifier accepts, keeping branches and stores in theirs.
fn legal_order(words: &[Word]) -> Option<Vec<Word>> {
    let count = words.len();
    (0..count.pow(count as u32)).find_map(|code| {
        let order: Vec<usize> = (0..count).map(|n| code / count.pow(n as u32) % count).collect();
        let keeps = |class: fn(Kind) -> bool| {
            order.iter().filter(|&&index| class(words[index].op.row().kind)).is_sorted()
        };
        if !(0..count).all(|index| order.contains(&index)) || !keeps(Kind::is_branch) {
            return None;
        }
        let mut ordered: Vec<Word> = order.iter().map(|&index| words[index]).collect();
        for index in 0..count {
            if let Some(operand) = ordered[index].op.row().new_value_operand() {
                ordered[index].distance =
                    distance_to(ordered[index].regs[operand], &ordered[..index])?;
            }
        }
        let is_legal = verdict(&encode_packet(&ordered, None, [false; 2])).is_ok();
        (is_legal && keeps(Kind::is_store)).then_some(ordered)
    })
}

#[test]
fn random_packets_are_judged_as_llvm_judges_them() {
    judge_random_packets(real_ops().filter(|op| !op.row().is_hvx()).collect());
}

#[test]
fn so_are_those_with_vectors() {
    judge_random_packets(real_ops().collect());
    judge_random_packets(real_ops().filter(|op| op.row().is_hvx()).collect());
}

/// The verifier accepts no packet that LLVM refuses, and accepts LLVM's own encoding of the others
/// but for the rules that LLVM's assembler leaves to its user, and the table's caution over company.
fn judge_random_packets(mut ops: Vec<Op>) {
    const STRICTER: &[&str] = &[
        "written twice",
        "loop set-up",
        "the packet writes",
        "through r31",
        "crash QEMU",
        "`dcclean",
        "`dcinva",
        "`dczeroa",
        "dfmpyl",
    ];
    // A vector's `.new` store takes no load's result, and has no other store beside it.
    const STRICTER_FOR_VECTORS: &[&str] = &["cannot produce a new value", ".new` cannot share"];
    let is_stricter = |line: &str, why: &str| {
        let has_any = |rules: &[&str]| rules.iter().any(|rule| why.contains(rule));
        // LLVM does not count `vmps` as an accumulator, though it writes the register that it reads.
        has_any(STRICTER)
            || why.contains("vmem(") && has_any(STRICTER_FOR_VECTORS)
            || line.contains("vmps(") && why.contains("accumulated into")
    };

    let kind = |op: &Op| {
        (
            op.row().kind as u8,
            [0, 1, 2, 3].map(|slot| op.row().slots.contains(slot)),
            op.row().regs.first().map(|r| r.class as u8),
            Vec::from_iter(op.row().units.iter().map(|set| set.bits())),
        )
    };
    ops.sort_by_key(kind);
    let kinds: Vec<Vec<Op>> = ops.chunk_by(|a, b| kind(a) == kind(b)).map(Vec::from).collect();
    let rng = &mut Rng::with_seed(4);
    let mut cases: Vec<Vec<Word>> = (0..6000).map(|_| random_packet(rng, &kinds)).collect();
    cases.retain(|words| words.len() > 1);
    cases.retain(|words| words.len() + words.iter().filter(|word| word.extended).count() <= 4);
    let lines: Vec<String> = cases.iter().map(|words| assembly(words)).collect();
    let (mut failures, mut legal) = (Vec::new(), 0);
    let results = llvm::packets(&lines, &[NO_DUPLEXES]);
    for ((words, line), theirs) in cases.iter().zip(&lines).zip(results) {
        let ours = legal_order(words);
        match theirs.map(|bytes| verdict(&bytes)) {
            Err(why) if ours.is_some() => failures.push(format!("{line}: LLVM says {why}")),
            Ok(Err(why)) if !is_stricter(line, &why) => {
                failures.push(format!("{line}: we say {why}"));
            }
            _ => legal += usize::from(ours.is_some()),
        }
        if let Some(Err(why)) = ours.and_then(|words| Some(verdict(&encode_with_duplex(&words)?))) {
            failures.push(format!("{line}: as a duplex, {why}"));
        }
    }
    failures.sort_by_key(String::len);
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(legal > cases.len() / 10, "only {legal} were legal");
}
