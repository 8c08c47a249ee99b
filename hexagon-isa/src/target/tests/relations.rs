//! Every relation between rows, by running both sides under QEMU.

use super::machine::{self, Case, Code, State};
use super::operands::{
    address_of, around, build, defs, edgy, imms, instance, regs, state_for, uses,
};
use super::{assert_none, encode_packet, limits, scalar_ops};
use crate::check;
use crate::target::{AddressMode, Class, Kind, Op, Reg, Word, duplex};
use alloc::vec::Vec;
use alloc::{format, vec};
use fastrand::Rng;

const CASES_PER_RELATION: usize = 96;

/// Registers that no instance uses.
const SPARE: Reg = Reg::word(8);
const OTHER_SPARE: Reg = Reg::word(9);
const SPARE_PAIR: Reg = Reg::pair(10);

fn cases<T: Copy>(
    relations: impl Iterator<Item = T>,
    case: impl Fn(&mut Rng, T) -> Case,
) -> Vec<Case> {
    let rng = &mut Rng::with_seed(7);
    let repeated = relations.flat_map(|relation| [relation; CASES_PER_RELATION]);
    repeated.map(|relation| case(rng, relation)).collect()
}

fn assert_equal(cases: &[Case]) {
    assert!(!cases.is_empty(), "the table has no such relation");
    assert_none(&machine::differences(cases).into_iter().flatten().collect::<Vec<_>>());
}

/// Each row that has a `relative`, and that relative.
fn related(relative: impl Fn(Op) -> Option<Op>) -> impl Iterator<Item = (Op, Op)> {
    scalar_ops().filter_map(move |op| Some((op, relative(op)?)))
}

fn sample(rng: &mut Rng, op: Op) -> (Word, State) {
    let mut word = instance(rng, op);
    let state = state_for(rng, &mut word);
    (word, state)
}

fn set(reg: Reg, value: i32) -> Word {
    build(Op::Set, &[reg], &[value])
}

/// A compare that gives `pred` a value, whatever the registers hold.
fn decide(pred: Reg, value: bool) -> Word {
    build(if value { Op::CmpEq } else { Op::CmpNe }, &[pred, SPARE, SPARE], &[])
}

/// `word` beside `with_register`, which has its last immediate in a last register.
fn in_register(word: Word, mut state: State, with_register: Op) -> Case {
    let row = with_register.row();
    let (&value, others) = imms(&word).split_last().unwrap();
    let (holder, value) = match row.regs.last().unwrap().class {
        Class::Word => (SPARE, value),
        Class::Pred => (Reg::pred(0), value),
        // A packed compare has the number in each lane.
        _ if row.name.starts_with("vcmpb") => (SPARE_PAIR, i32::from_le_bytes([value as u8; 4])),
        _ if row.name.starts_with("vcmph") => (SPARE_PAIR, value << 16 | value & 0xffff),
        _ => (SPARE_PAIR, value),
    };
    state.set(holder, value);
    let other = build(with_register, &[regs(&word), &[holder]].concat(), others);
    Case { state, sides: [Code::serial([word]), Code::serial([other])] }
}

#[test]
fn an_immediate_form_equals_its_register_form_wherever_the_table_says_so() {
    assert_equal(&cases(related(|op| op.row().register_form), |rng, (op, other)| {
        loop {
            let (word, state) = sample(rng, op);
            let (there, back) =
                (op.register_form(word.imms[0]), other.immediate_form(word.imms[0]));
            assert_eq!(there.map(|_| op), back, "`{word}`");
            if let Some(with_register) = there {
                break in_register(word, state, with_register);
            }
        }
    }));
}

/// This also shows that the machine tells unequal code apart.
#[test]
fn an_immediate_form_differs_from_its_register_form_just_outside_that_range() {
    let outside = related(|op| op.row().register_form).flat_map(|(op, other)| {
        let range = &op.row().agrees;
        let values = [range.start().checked_sub(1), range.end().checked_add(1)];
        values.into_iter().flatten().map(move |value| (op, other, value))
    });
    // Nothing exceeds -1 without a sign, however few of its bits are read.
    let outside: Vec<_> =
        outside.map(|(op, other, k)| (op, other, k - i32::from(k == -1))).collect();
    let cases = cases(outside.iter(), |rng, &(op, other, value)| {
        let mut word = build(op, regs(&instance(rng, op)), &[value]);
        let state = state_for(rng, &mut word);
        in_register(word, state, other)
    });
    let differences = machine::differences(&cases);
    for (&(op, other, value), found) in outside.iter().zip(differences.chunks(CASES_PER_RELATION)) {
        assert_eq!((op.register_form(value), other.immediate_form(value)), (None, None));
        assert!(found.iter().any(Option::is_some), "{op:?} agrees for {value} too");
    }
}

#[test]
fn a_value_that_no_field_holds_has_no_immediate_form() {
    for (op, other) in related(|op| op.row().immediate_form) {
        let field = &other.row().imms[0];
        let (least, greatest) = limits(field);
        for value in [least - 1, greatest + 1].into_iter().filter(|_| !field.extendable) {
            assert_eq!(op.immediate_form(value), None, "{op:?} with {value}");
        }
    }
}

/// Rules and passes choose between these by name: loop counts, memops and packed compares.
#[test]
fn every_other_immediate_stands_for_a_last_register() {
    let by_name = |op: Op| {
        let row = op.row();
        let other = Op::from_name(row.name.strip_suffix("_imm")?)?;
        // `add_add_imm` is named for the rows that it joins, and unlike `add_add` ties nothing.
        let ties = |op: Op| op.row().regs.iter().any(|field| field.tied.is_some());
        (row.register_form.is_none() && ties(op) == ties(other)).then_some(other)
    };
    assert_equal(&cases(related(by_name), |rng, (op, other)| {
        let (word, state) = sample(rng, op);
        in_register(word, state, other)
    }));
}

/// The instruction that makes the new value of `word`, which then reads it from a spare register.
fn feed(word: &mut Word) -> Option<Word> {
    let operand = word.op.row().new_value_operand()?;
    let source = core::mem::replace(&mut word.regs[operand], OTHER_SPARE);
    word.distance = 1;
    Some(build(Op::Copy, &[OTHER_SPARE, source], &[]))
}

/// `guarded`, an instance of a predicated row, beside `plain` if its guard holds and nothing if not.
fn predicated(rng: &mut Rng, plain: Op, guarded: Op) -> Case {
    let (mut word, mut state) = sample(rng, guarded);
    let value = state.get(word.guard) & 1 == 1;
    let compare = word.dot_new.then(|| decide(word.guard, value));
    if word.dot_new {
        state.set(word.guard, !state.get(word.guard));
    }
    let producer = feed(&mut word);
    let unguarded = Word { distance: word.distance, ..build(plain, regs(&word), imms(&word)) };
    let packet: Vec<Word> =
        producer.into_iter().chain((value != word.negated).then_some(unguarded)).collect();
    let mut reference = Code::serial(compare);
    reference.packets.extend((!packet.is_empty()).then_some(packet));
    let code = Code::serial([]).then([compare, producer, Some(word)].into_iter().flatten());
    Case { state, sides: [code, reference] }
}

#[test]
fn a_predicated_form_is_its_row_or_nothing() {
    // A predicated row's `_new` reads its guard so.
    let dot_new = related(|op| op.row().predicated?.row().new_value);
    let relations = related(|op| op.row().predicated).chain(dot_new);
    assert_equal(&cases(relations, |rng, (plain, guarded)| predicated(rng, plain, guarded)));
}

#[test]
fn a_new_value_form_is_its_row_a_packet_later() {
    let relations = related(|op| op.row().new_value.filter(|_| op.row().guard_mask == 0));
    assert_equal(&cases(relations, |rng, (plain, fresh)| {
        let (mut word, state) = sample(rng, fresh);
        assert_eq!(fresh.row().new_value_operand(), plain.row().stored_operand(), "{plain:?}");
        let producer = feed(&mut word).unwrap();
        let reference = Code::serial([producer, build(plain, regs(&word), imms(&word))]);
        Case { state, sides: [Code::serial([]).then([producer, word]), reference] }
    }));
}

#[test]
fn every_addressing_mode_is_the_same_access() {
    let is_own = |op: &Op| op.mode().is_some_and(|mode| op.with_mode(mode) == Some(*op));
    assert_equal(&cases(scalar_ops().filter(is_own), |rng, op| {
        let (word, state) = sample(rng, op);
        let (row, plain) = (op.row(), op.with_mode(AddressMode::Offset).unwrap());
        assert_eq!(row.bytes, plain.row().bytes, "{op:?}");
        let mut before = vec![set(SPARE, address_of(&word, &state))];
        let operands = match row.stored_operand() {
            Some(stored) => [SPARE, word.regs[stored]],
            None if row.kind == Kind::Load => [word.regs[0], SPARE],
            None => {
                before.push(set(OTHER_SPARE, word.imms[1]));
                [SPARE, OTHER_SPARE]
            }
        };
        let mut reference = Code::serial(before.clone()).then([build(plain, &operands, &[0])]);
        if op.mode() == Some(AddressMode::Step) {
            reference = reference.then([build(Op::AddImm, &[uses(&word)[0]; 2], imms(&word))]);
        }
        Case { state, sides: [Code::serial(before).then([word]), reference] }
    }));
}

/// `memops` takes `memw_or` for `load_w`, `or` and `store_w`, and so on.
#[test]
fn a_memop_is_a_load_an_operation_and_a_store() {
    assert_equal(&cases(scalar_ops().filter(|op| op.row().kind == Kind::Memop), |rng, op| {
        let (word, mut state) = sample(rng, op);
        let (size, name) = op.row().name.strip_prefix("mem").unwrap().split_once('_').unwrap();
        let named = |name: &str| Op::from_name(name).unwrap_or_else(|| panic!("no row {name}"));
        let (base, [offset, number]) = (word.regs[0], word.imms);
        state.set(OTHER_SPARE, number);
        let operand = uses(&word).get(1).copied().unwrap_or(OTHER_SPARE);
        let reference = Code::serial([
            build(named(&format!("load_{size}")), &[SPARE, base], &[offset]),
            build(named(name.trim_end_matches("_imm")), &[SPARE, SPARE, operand], &[]),
            build(named(&format!("store_{size}")), &[base, SPARE], &[offset]),
        ]);
        Case { state, sides: [Code::serial([word]), reference].map(|c| c.then([set(SPARE, 0)])) }
    }));
}

#[test]
fn a_joined_row_is_its_two_rows() {
    let joins =
        |outer: Op| outer.row().joined.iter().map(move |&(inner, both)| (outer, inner, both));
    assert_equal(&cases(scalar_ops().flat_map(joins), |rng, (outer, inner, both)| {
        let (word, state) = sample(rng, both);
        let between = match inner.row().regs[0].class {
            Class::Word => SPARE,
            Class::Pair => SPARE_PAIR,
            _ => (0..4).map(Reg::pred).find(|pred| !uses(&word).contains(pred)).unwrap(),
        };
        let (outer_regs, inner_regs) = regs(&word).split_at(outer.row().regs.len() - 1);
        let (outer_imms, inner_imms) = imms(&word).split_at(outer.row().imms.len());
        let first = build(inner, &[&[between], inner_regs].concat(), inner_imms);
        let second = build(outer, &[outer_regs, &[between]].concat(), outer_imms);
        // Both sides run `first`, to leave the same in `between`.
        Case { state, sides: [Code::serial([first, word]), Code::serial([first, second])] }
    }));
}

#[test]
fn an_opposite_compare_gives_the_opposite() {
    assert_equal(&cases(related(|op| op.row().opposite), |rng, (op, opposite)| {
        let (word, state) = sample(rng, op);
        let not = build(Op::PNot, &[word.regs[0]; 2], &[]);
        let reference = Code::serial([build(opposite, regs(&word), imms(&word)), not]);
        Case { state, sides: [Code::serial([word]), reference] }
    }));
}

#[test]
fn operands_that_commute_can_change_places() {
    assert_equal(&cases(scalar_ops().filter(|op| op.row().commutes), |rng, op| {
        let (word, state) = sample(rng, op);
        let &[a, b] = uses(&word) else { panic!("{op:?} has no two operands to exchange") };
        let swapped = build(op, &[defs(&word), &[b, a]].concat(), imms(&word));
        Case { state, sides: [Code::serial([word]), Code::serial([swapped])] }
    }));
}

#[test]
fn a_fused_jump_is_its_row_and_then_a_jump() {
    let fusions = |op: Op| op.row().fused_jumps.iter().map(move |&fused| (op, fused));
    assert_equal(&cases(scalar_ops().flat_map(fusions), |rng, (op, fused)| {
        let (mut word, state) = sample(rng, fused);
        let result = defs(&word).first().copied().unwrap_or(Reg::pred(0));
        let number = [fused.row().fixed.unwrap_or(word.imms[0])];
        let operands = [&[result], uses(&word)].concat();
        let first = build(op, &operands, &number[..op.row().imms.len()]);
        let jump = match result.class() {
            Class::Pred => Word { guard: result, negated: word.negated, ..Word::new(Op::JumpIf) },
            _ => Word::new(Op::Jump),
        };
        let sides = match feed(&mut word) {
            None => [Code::serial([word]), Code::serial([first, jump])],
            // A new-value jump writes no predicate, so the compare runs on its side too.
            Some(copy) => {
                [Code::serial([first]).then([copy, word]), Code::serial([first, copy, jump])]
            }
        };
        Case { state, sides }
    }));
}

/// The sub-instruction with this index, on random operands.
fn sub_instruction(rng: &mut Rng, index: usize) -> Word {
    let extension = rng.bool().then(|| edgy(rng));
    duplex::extended_samples(rng.u32(..), extension).nth(index).unwrap()
}

/// `pair` as a duplex and as two words, if it can be both.
fn paired(rng: &mut Rng, pair: [Word; 2]) -> Option<Case> {
    let guard = Reg::pred(0);
    let lacks_compare = pair.iter().any(|word| word.dot_new)
        && !pair.iter().any(|word| defs(word).contains(&guard));
    let compare = lacks_compare.then(|| decide(guard, rng.bool()));
    let mut words: Vec<Word> = compare.into_iter().chain(pair).collect();
    // The order in which words take their slots.
    words.sort_by_key(|word| match word.op.row().slots.0 {
        _ if Some(*word) == compare => 0,
        0b0100 => 1,
        0b1111 => 2,
        0b0011 => 3 + u8::from(word.op.row().kind.is_store()),
        _ => 5,
    });
    duplex::find(&words, |_| true)?;
    check::packets(&encode_packet(&words, None, [false; 2]), 67).ok()?;
    let near = pair[rng.usize(..2)].imms[0];
    let mut state = State::new(rng, |rng| around(rng, near));
    for word in pair.iter().filter(|word| word.op.mode().is_some()) {
        state.set(uses(word)[0], machine::address(rng, 8));
    }
    let sides = [true, false].map(|duplexes| Code { packets: vec![words.clone()], duplexes });
    Some(Case { state, sides })
}

#[test]
fn a_duplex_is_its_two_rows() {
    let (rng, count) = (&mut Rng::with_seed(8), duplex::samples(0).count());
    let mut cases = Vec::new();
    for first in 0..count {
        let before = cases.len();
        for second in (0..count).flat_map(|second| [second; 3]) {
            let pair = [first, second].map(|index| sub_instruction(rng, index));
            cases.extend(paired(rng, pair));
        }
        assert!(cases.len() - before >= 20, "`{}` seldom pairs", sub_instruction(rng, first));
    }
    assert_equal(&cases);
}
