//! Damages right code at random. Whatever the checker accepts must still give the same results.

use super::{At, Sample, next, parse};
use crate::compiled::CompiledFunction;
use crate::mir::Inst;
use crate::pack::emit;
use crate::target::{Class, Kind, Reg};
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};
use cranelift_codegen::Context;
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::UserFuncName;
use fastrand::Rng;
use hexagon_filetests::{Call, Emulator, Executable, Outcome, backend};

/// How often each kind of damage is tried on each function.
const TRIES: usize = 150;
const MEMORY_BYTES: i32 = 1 << 16;

/// Each of the subjects takes two pointers, a number and a function, and so needs no relocation.
/// The harness has that function, and fills and sums the memory.
const SUBJECTS: &str = include_str!("subjects.clif");
const HARNESS: &str = include_str!("harness.clif");

type Damage = fn(&mut Sample, At, &mut Rng) -> Option<()>;

const DAMAGES: [(&str, Damage); 5] = [
    ("swap two packets", swap_packets),
    ("drop a guard", drop_guard),
    ("change a register", change_register),
    ("move a store", |sample, at, rng| move_past(sample, at, rng, |inst| inst.kind().is_store())),
    ("move a load or trap", |sample, at, rng| {
        move_past(sample, at, rng, |i| i.kind() == Kind::Load)
    }),
];

fn swap_packets(sample: &mut Sample, (trace, index): At, _: &mut Rng) -> Option<()> {
    let [a, b] = sample.after.traces[trace].packets.get_disjoint_mut([index, index + 1]).ok()?;
    core::mem::swap(&mut a.items, &mut b.items);
    Some(())
}

fn drop_guard(sample: &mut Sample, at: At, rng: &mut Rng) -> Option<()> {
    let items = sample.packet(at).items.iter_mut();
    let guarded =
        items.filter(|item| item.inst.guard.is_some() && item.inst.row().predicated.is_some());
    let item = rng.choice(guarded.collect::<Vec<_>>())?;
    (item.inst.guard, item.dot_new) = (None, false);
    Some(())
}

fn change_register(sample: &mut Sample, at: At, rng: &mut Rng) -> Option<()> {
    let inst = &mut rng.choice(sample.packet(at).items.iter_mut())?.inst;
    let old = *rng.choice(&inst.regs[..inst.row().regs.len()])?;
    let number = rng.choice([0..8, 0..32]).map(|range| rng.u32(range))?;
    let new = match old.class() {
        Class::Pred => Reg::pred(number % 4),
        Class::Pair => Reg::pair(number & !1),
        _ => Reg::word(number),
    };
    // Operands that share a field change together.
    let is_shared = inst.ties().any(|(result, _)| result == old);
    let mut uses = inst.regs.iter_mut().filter(|reg| **reg == old).collect::<Vec<_>>();
    rng.shuffle(&mut uses);
    uses.into_iter().take(if is_shared { usize::MAX } else { 1 }).for_each(|reg| *reg = new);
    (new != old).then_some(())
}

/// Moves an instruction to just beyond another access or trap of its trace.
fn move_past(sample: &mut Sample, at: At, rng: &mut Rng, is_it: fn(&Inst) -> bool) -> Option<()> {
    let items = &mut sample.packet(at).items;
    let index = items.iter().position(|item| is_it(&item.inst) && !item.dot_new)?;
    let inst = items.remove(index).inst;
    let packets = sample.after.traces[at.0].packets.iter().enumerate();
    let others = packets.filter(|(index, packet)| {
        index.abs_diff(at.1) < 4 && packet.items.iter().any(|item| item.inst.accesses_memory())
    });
    let other = (at.0, rng.choice(others.map(|(index, _)| index).collect::<Vec<_>>())?);
    let is_last = sample.packet(other).ends_loop.is_some();
    sample.insert(if other.1 > at.1 && !is_last { next(other) } else { other }, inst);
    Some(())
}

/// The code, if its packets are still legal.
fn emitted(sample: &mut Sample) -> Option<CompiledFunction> {
    let mut offset = 0;
    for trace in &mut sample.after.traces {
        trace.offset = offset;
        for packet in &mut trace.packets {
            emit::measure(packet, false);
            packet.offset = offset;
            offset += packet.size;
        }
    }
    emit::run(&sample.after, &sample.target).ok()
}

/// What each version of `subject` returns or traps with, and leaves in memory, for each input.
fn behaviours(subject: &str, versions: &[CompiledFunction]) -> Vec<Vec<String>> {
    let backend = backend(&[]).unwrap();
    let harness = cranelift_reader::parse_functions(HARNESS).unwrap();
    let mut executable = Executable::compile(&backend, &harness).unwrap();
    // The runner links its own copy of this crate, so the code goes into one of its functions.
    let mut function = parse(subject);
    let model = backend.compile(&mut Context::for_function(function.clone())).unwrap();
    for (index, version) in versions.iter().enumerate() {
        let mut compiled = model.clone();
        compiled.code = version.code.clone();
        compiled.traps.resize(version.traps.len(), model.traps[0]);
        for (theirs, ours) in compiled.traps.iter_mut().zip(&version.traps) {
            (theirs.offset, theirs.code) = (ours.offset, ours.code);
        }
        function.name = UserFuncName::testcase(format!("version{index}"));
        executable.add(&function, compiled).unwrap();
    }
    let mut emulator = Emulator::strict();
    emulator.timeout = core::time::Duration::from_millis(500);

    let call = |name: &str, args: &[i32]| Call::new(name, args.iter().map(|&x| x.into()).collect());
    let found = executable.run(&[call("%addresses", &[])], &emulator).unwrap();
    let Outcome::Returned { values, .. } = &found[0] else { panic!("{}", found[0]) };
    let [DataValue::I32(memory), DataValue::I32(helper)] = values[..] else { unreachable!() };
    // Apart, the same, overlapping each way, and running off the end.
    let places =
        [(0, 128), (0, 0), (0, 4), (8, 0), (4, 12), (MEMORY_BYTES - 8, 0), (0, MEMORY_BYTES - 8)];
    let mut calls = Vec::new();
    for index in 0..versions.len() {
        for ((p, q), n) in places.into_iter().flat_map(|place| [0, 1, 6, 13].map(|n| (place, n))) {
            let args = [memory + p, memory + q, n, helper];
            calls.extend([call(&format!("%version{index}"), &args), call("%sum_and_fill", &[])]);
        }
    }
    calls.insert(0, call("%sum_and_fill", &[]));
    let outcomes = executable.run(&calls, &emulator).unwrap();
    let texts: Vec<String> = outcomes[1..].iter().map(Outcome::to_string).collect();
    texts.chunks(texts.len() / versions.len()).map(<[String]>::to_vec).collect()
}

#[test]
fn damage_that_is_accepted_changes_no_result() {
    let (mut rng, mut counts) = (Rng::with_seed(1), [[0; 2]; DAMAGES.len()]);
    let mut is_seen_by_running = false;
    for subject in SUBJECTS.split_inclusive("\n}\n") {
        let mut sample = Sample::new(subject, &[]);
        let (mut accepted, mut rejected) = (vec![emitted(&mut sample).unwrap()], Vec::new());
        let mut stories = vec![String::new()];
        for (&(name, damage), counts) in DAMAGES.iter().zip(&mut counts) {
            for _ in 0..TRIES {
                let (mut damaged, at) = (sample.clone(), rng.choice(sample.places()).unwrap());
                let Some(code) =
                    damage(&mut damaged, at, &mut rng).and_then(|()| emitted(&mut damaged))
                else {
                    continue;
                };
                let is_accepted = damaged.verdict().is_ok();
                counts[usize::from(is_accepted)] += 1;
                if !is_accepted && name == "drop a guard" {
                    rejected.push(code);
                } else if is_accepted && accepted.iter().all(|other| other.code != code.code) {
                    accepted.push(code);
                    stories.push(format!("{name} at {at:?}"));
                }
            }
        }
        // One that is rejected goes last, to show that running can tell.
        accepted.extend(rejected.pop().filter(|_| !is_seen_by_running));
        let all = behaviours(subject, &accepted);
        for (behaviour, story) in all.iter().zip(&stories) {
            assert_eq!(behaviour, &all[0], "the checker missed: {story}, in\n{subject}");
        }
        is_seen_by_running |= all[all.len() - 1] != all[0];
    }
    std::println!("rejected and accepted: {counts:?}");
    assert!(is_seen_by_running);
    assert!(counts.iter().all(|&[rejected, _]| rejected >= 20), "{counts:?}");
    assert!(counts.iter().map(|&[_, accepted]| accepted).sum::<u32>() >= 30, "{counts:?}");
}
