//! The rules that one packet must obey.

use crate::check::{Verdict, require};
use crate::target::{Class, Kind, Op, Packet, Reg, Word};
use alloc::format;
use smallvec::SmallVec;

pub(super) fn check(packet: &Packet, cpu: u8) -> Verdict {
    for (index, word) in packet.words.iter().enumerate() {
        let since = word.op.row().since;
        require!(since <= cpu, "`{word}` needs v{since}");
        company(word, others(packet, index))?;
        new_predicate(word, others(packet, index))?;
        new_value(packet, index)?;
    }
    slots(packet)?;
    super::hvx::check(packet)?;
    memory_order(packet)?;
    writes(packet)?;
    branches(packet)?;
    loops(packet)
}

fn others(packet: &Packet, index: usize) -> impl Iterator<Item = &Word> {
    packet.words[..index].iter().chain(&packet.words[index + 1..])
}

fn kind(word: &Word) -> Kind {
    word.op.row().kind
}

fn reads_new_value(word: &Word) -> bool {
    word.op.row().new_value_operand().is_some()
}

fn writes_to(word: &Word, reg: Reg) -> bool {
    word.written().any(|written| written.overlaps(reg))
}

/// Whether only the slots of the memory unit can run it.
fn uses_memory_unit(word: &Word) -> bool {
    !word.op.row().slots.contains(2) && !word.op.row().slots.contains(3)
}

/// The hardware hands out slots by position: each word takes the highest one left that can run it.
fn slots(packet: &Packet) -> Verdict {
    let (whole, lowest) = match packet.has_duplex {
        true => (&packet.words[..packet.words.len() - 2], 2),
        false => (&packet.words[..], 0),
    };
    let mut next = 4;
    for word in whole {
        let slot = (lowest..next).rev().find(|&slot| word.op.row().slots.contains(slot));
        next = slot.ok_or_else(|| format!("no slot is left for `{word}`"))?;
    }
    if let (Some(last), true) = (whole.last(), whole.iter().any(uses_memory_unit)) {
        require!(uses_memory_unit(last), "`{last}` takes slot 0, which a lone access needs");
    }
    Ok(())
}

fn company<'a>(word: &Word, others: impl Iterator<Item = &'a Word>) -> Verdict {
    let row = word.op.row();
    let is_new_store = row.kind == Kind::Store && reads_new_value(word);
    let excludes_stores = row.lone_store || row.kind == Kind::Memop || is_new_store;
    for other in others {
        let clashes = row.solo
            || row.alu_company && (other.op.row().is_hvx() || !is_integer_arithmetic(other))
            || excludes_stores && kind(other).is_store()
            || row.lone_branch && kind(other).is_branch();
        require!(!clashes, "`{word}` cannot share a packet with `{other}`");
    }
    Ok(())
}

/// Whether it is ALU32 or XTYPE, and does not use the floating-point unit.
fn is_integer_arithmetic(word: &Word) -> bool {
    const CONTROL_REGISTER_CLASS: u32 = 6;
    let row = word.op.row();
    let compares_floats = ["sfcmp", "dfcmp"].iter().any(|name| row.name.starts_with(name));
    matches!(row.kind, Kind::Alu | Kind::Slow | Kind::Multiply)
        && row.bits >> 28 != CONTROL_REGISTER_CLASS
        && !compares_floats
}

/// A load after a store is the `:mem_noshuf` encoding, in which the load sees the stored value.
fn memory_order(packet: &Packet) -> Verdict {
    let mut after_store = packet.words.iter().skip_while(|word| !kind(word).is_store());
    let load = after_store.find(|word| kind(word) == Kind::Load);
    load.map_or(Ok(()), |load| Err(format!("`{load}` follows a store")))
}

fn writes(packet: &Packet) -> Verdict {
    let all = packet.words.iter().flat_map(|word| word.written().map(move |reg| (word, reg)));
    let all: SmallVec<[(&Word, Reg); 8]> = all.collect();
    for (index, &(first, reg)) in all.iter().enumerate() {
        for (second, _) in all[index + 1..].iter().filter(|(_, other)| other.overlaps(reg)) {
            let exclusive = first.guard.is_some()
                && (first.guard, first.dot_new) == (second.guard, second.dot_new)
                && first.negated != second.negated;
            require!(exclusive, "{reg} is written twice");
        }
    }
    Ok(())
}

fn new_predicate<'a>(word: &Word, mut others: impl Iterator<Item = &'a Word>) -> Verdict {
    if word.dot_new {
        let producer = others.find(|other| writes_to(other, word.guard));
        let producer = producer.ok_or_else(|| format!("{}.new has no producer", word.guard))?;
        require!(!producer.op.row().late, "`{producer}` is too late for {}.new", word.guard);
    }
    Ok(())
}

fn new_value(packet: &Packet, index: usize) -> Verdict {
    let word = &packet.words[index];
    let Some(operand) = word.op.row().new_value_operand() else { return Ok(()) };
    let producer = packet.producer(index, word);
    let producer = producer.ok_or_else(|| format!("the new value of `{word}` has no producer"))?;
    // The only result of a store is its post-incremented base.
    let is_usable = match word.op.row().is_hvx() {
        true => kind(producer).is_pure() && word.regs[operand].class() == Class::Vector,
        false => producer.regs[0].class() == Class::Word && kind(producer) != Kind::Store,
    };
    require!(is_usable, "`{producer}` cannot produce a new value");
    let condition = |word: &Word| (word.guard, word.negated, word.dot_new);
    require!(
        !producer.guard.is_some() || condition(producer) == condition(word),
        "`{word}` may run when `{producer}` does not"
    );
    if kind(word) == Kind::Jump {
        require!(kind(producer) != Kind::Float, "`{producer}` is too late for a new-value jump");
        if let Some(&compared) = word.regs[..word.op.row().regs.len()].get(1 - operand) {
            require!(
                !packet.words.iter().any(|other| writes_to(other, compared)),
                "a new-value jump compares {compared}, which the packet writes"
            );
        }
    }
    Ok(())
}

fn branches(packet: &Packet) -> Verdict {
    let branches: SmallVec<[&Word; 4]> =
        packet.words.iter().filter(|word| kind(word).is_branch()).collect();
    require!(branches.len() <= 2, "it has more than two branches");
    if let [first, _] = branches[..] {
        require!(first.is_conditional_branch(), "the first of two branches must be conditional");
    }
    let sets_predicate = |word: &Word| word.written().any(|reg| reg.class() == Class::Pred);
    let is_all_compares = packet.words.len() == 4 && packet.words.iter().all(sets_predicate);
    require!(branches.len() < 2 || !is_all_compares, "its four compares would crash QEMU 7.2");
    // QEMU 10 jumps to the new r31.
    let through_link = |word: &&Word| word.op == Op::Callr && word.regs[0] == Reg::LR;
    require!(!branches.iter().any(through_link), "it calls through r31");
    Ok(())
}

fn loops(packet: &Packet) -> Verdict {
    let sets_up = packet.words.iter().any(|word| word.loop_set_up().is_some());
    for word in &packet.words {
        let is_branch = kind(word).is_branch();
        let ends_any = packet.ends_loop != [false; 2];
        let resets = word.loop_set_up().is_some_and(|n| packet.ends_loop[n]);
        require!(!(is_branch && ends_any || resets), "`{word}` cannot be in a loop's last packet");
        let spoils_set_up = kind(word) == Kind::Call
            || is_branch && uses_memory_unit(word)
            || word.op == Op::JumprIf && word.dot_new;
        require!(!(sets_up && spoils_set_up), "`{word}` cannot share a packet with a loop set-up");
    }
    Ok(())
}
