//! Compiles every opcode at every type that the verifier accepts, and runs it against a model.
//!
//! `cargo test` takes all types of up to 128 bits and a sample of the wider ones. For all of them:
//!
//!     cargo test -p hexagon-filetests --test opcodes -- --ignored

mod cases;
mod floats;
mod model;
mod quad;

use anyhow::{Context as _, Result, bail, ensure};
use cases::{Case, INPUT_WORDS, digest, words_in};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::types::{F16, I128};
use cranelift_codegen::ir::{Function, Opcode, Type};
use cranelift_codegen::{Context, verify_function};
use cranelift_reader::parse_functions;
use fastrand::Rng;
use hexagon_filetests::{Call, Emulator, Executable, Outcome, backend, for_each_in_order};
use hexagon_isa::{Backend, Error, RelocTarget};
use model::{Lanes, Stop, mask};
use std::collections::HashSet;

const SETTINGS: [&str; 3] =
    ["enable_nan_canonicalization", "enable_pinned_reg", "preserve_frame_pointers"];

/// The detail of a case whose result goes through `fabs`.
const MAGNITUDE: &str = "magnitude";

#[test]
fn types_up_to_128_bits() -> Result<()> {
    let cases = cases::all().into_iter().filter(is_common).collect();
    let compiled = check(cases, "opt_level=speed", 24)?;
    let expected = cases::opcodes();
    let missing: Vec<_> = expected.filter(|opcode| !compiled.contains(opcode)).collect();
    ensure!(missing.is_empty(), "no valid case has {missing:?}");
    Ok(())
}

#[test]
fn nans_are_canonical_by_default() -> Result<()> {
    let mut cases = cases::all();
    cases.retain(|case| is_common(case) && floats::makes_nans(case.opcode));
    // The sign of a NaN is free.
    for case in &mut cases {
        case.text = format!("{}\nv5 = fabs v99", case.text.replace("v5", "v99"));
        case.detail = MAGNITUDE.into();
    }
    check(cases, "enable_nan_canonicalization=false", 200).map(drop)
}

#[test]
fn constant_operands() -> Result<()> {
    // The optimiser is off, so that the legaliser and the rules see the constants.
    let mut random = Rng::with_seed(4);
    let mut cases = cases::all();
    cases.retain(|case| is_common(case) && random.u8(..3) == 0);
    check(with_constants(cases, &mut random), "opt_level=none", 6).map(drop)
}

#[test]
fn a_sample_of_wider_types() -> Result<()> {
    // The chance of a case falls with its size, so that each width costs about the same.
    let mut random = Rng::with_seed(2);
    let mut cases = cases::all();
    cases.retain(|case| !is_common(case) && random.usize(..).is_multiple_of(8 * size(case)));
    check(cases, "opt_level=none", 4).map(drop)
}

#[test]
fn types_of_hvx() -> Result<()> {
    let is_held = |ty: Type| {
        ty.lane_type().is_int() && ty.lane_bits() <= 32 && matches!(ty.bits(), 1024 | 2048)
    };
    let mut cases = cases::all();
    cases
        .retain(|case| case.types().any(is_held) && case.types().all(|ty| ty.lane_type().is_int()));
    check(with_constants(cases.clone(), &mut Rng::with_seed(6)), "has_hvx", 3)?;
    check(cases, "has_hvx", 12).map(drop)
}

#[test]
#[ignore = "takes minutes"]
fn all_types() -> Result<()> {
    check(cases::all(), "opt_level=speed", 8)?;
    check(cases::all().into_iter().filter(|case| !is_common(case)).collect(), "has_hvx", 4)?;
    let common: Vec<Case> = cases::all().into_iter().filter(is_common).collect();
    let mut random = Rng::with_seed(5);
    for opt_level in ["opt_level=none", "opt_level=speed"].repeat(2) {
        check(with_constants(common.clone(), &mut random), opt_level, 8)?;
    }
    check(common, "opt_level=none", 200).map(drop)
}

/// Makes one operand of each case a constant, which for a vector is often a splat.
fn with_constants(mut cases: Vec<Case>, random: &mut Rng) -> Vec<Case> {
    cases.retain(|case| !case.operands.is_empty());
    for case in &mut cases {
        let index = random.usize(..case.operands.len());
        let ty = case.operands[index];
        let mut lanes: Lanes =
            (0..ty.lane_count()).map(|_| random_lane(ty.lane_type(), random)).collect();
        if random.bool() {
            lanes = vec![lanes[0]; lanes.len()];
        }
        case.constant = Some((index, model::to_bytes(ty, &lanes, false)));
    }
    cases
}

/// A measure of the code that `case` makes.
fn size(case: &Case) -> usize {
    case.types().map(|ty| words_in(ty).max(ty.lane_count() as usize)).max().unwrap_or(1)
}

fn is_common(case: &Case) -> bool {
    let changes_lane_count = case.opcode.to_string().starts_with("fcvt")
        && case.operands[0].lane_count() != case.results[0].lane_count();
    case.types().all(|ty| ty.bits() <= 128) && !changes_lane_count
}

fn is_refused(case: &Case) -> bool {
    let name = case.opcode.to_string();
    name.starts_with("x86_")
        || case.opcode == Opcode::StackSwitch
        || name.starts_with("atomic_") && case.types().any(|ty| ty == I128)
}

#[derive(Default)]
struct Tally {
    opcodes: HashSet<Opcode>,
    ran: usize,
    compiled: usize,
}

/// Checks the valid ones of `cases`, and returns the opcodes that they hold.
fn check(cases: Vec<Case>, setting: &str, inputs: usize) -> Result<HashSet<Opcode>> {
    let backend = backend(&[&SETTINGS[..], &[setting]].concat())?;
    let (mut tally, mut failures) = (Tally::default(), Vec::new());
    let same_opcode = cases.chunk_by(|a, b| a.opcode == b.opcode);
    let batches: Vec<&[Case]> = same_opcode.flat_map(|same| same.chunks(200)).collect();
    let work = |(): &mut (), batch: &&[Case]| check_batch(&backend, batch, inputs);
    for_each_in_order(&batches, None, work, |batch, outcome| {
        match outcome {
            Ok(Tally { opcodes, ran, compiled }) => {
                tally.opcodes.extend(opcodes);
                (tally.ran, tally.compiled) = (tally.ran + ran, tally.compiled + compiled);
            }
            Err(error) => failures.push(format!("{}: {error:#}", batch[0].opcode)),
        }
        Ok(())
    })?;
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    println!("{setting}: {} cases ran, {} were only compiled", tally.ran, tally.compiled);
    Ok(tally.opcodes)
}

fn check_batch(backend: &Backend, cases: &[Case], inputs: usize) -> Result<Tally> {
    let (mut random, mut tally) = (Rng::with_seed(3), Tally::default());
    let (mut functions, mut calls, mut expectations) = (Vec::new(), Vec::new(), Vec::new());
    for (index, case) in cases.iter().enumerate() {
        let name = format!("case{index}");
        let describe = || format!("`{}` on {:?}", case.text, case.operands);
        let mut parsed = parse_functions(&case.clif(&name)).with_context(describe)?;
        if let Some(bytes) = case.vector_constant() {
            // CLIF text cannot spell the widest constants.
            for constant in parsed[0].dfg.constants.entries_mut() {
                *constant = bytes.iter().copied().collect();
            }
        }
        let runs: Option<Vec<_>> = match is_refused(case) {
            true => None,
            false => (0..inputs).map(|_| random_call(case, &name, &mut random)).collect(),
        };
        let is_valid = match runs {
            Some(_) => verify_function(&parsed[0], backend.flags()).is_ok(),
            None => compile_alone(backend, case, &parsed[0]).with_context(describe)?,
        };
        if !is_valid {
            continue;
        }
        for function in &parsed {
            let insts =
                function.layout.blocks().flat_map(|block| function.layout.block_insts(block));
            tally.opcodes.extend(insts.map(|inst| function.dfg.insts[inst].opcode()));
        }
        *if runs.is_some() { &mut tally.ran } else { &mut tally.compiled } += 1;
        if let Some(runs) = runs {
            functions.extend(parsed);
            for (call, expected) in runs {
                calls.push(call);
                expectations.push((case, expected));
            }
        }
    }
    if calls.is_empty() {
        return Ok(tally);
    }
    // Linking fails if any of these has an import.
    let outcomes = Executable::compile(backend, &functions)?.run(&calls, &Emulator::strict())?;
    for ((call, actual), (case, expected)) in calls.iter().zip(outcomes).zip(expectations) {
        let Case { text, operands, constant, .. } = case;
        ensure!(
            actual.agrees_with(&expected),
            "`{text}` on {operands:?}, {constant:x?}: {call:x?} gave {actual:x?}, not {expected:x?}"
        );
    }
    Ok(tally)
}

/// Compiles what cannot be run, and checks its imports or its refusal. Returns whether it is valid.
fn compile_alone(backend: &Backend, case: &Case, function: &Function) -> Result<bool> {
    match backend.compile(&mut Context::for_function(function.clone())) {
        Err(Error::Verifier(_)) => return Ok(false),
        Err(error @ Error::Unsupported { .. }) if is_refused(case) => {
            ensure!(error.to_string().contains(&format!("`{}`", case.opcode)), "vague: {error}");
        }
        Err(error) => bail!(error),
        Ok(_) if is_refused(case) => bail!("it should be refused"),
        Ok(compiled) => {
            for reloc in &compiled.relocs {
                if let RelocTarget::External(name) = &reloc.target {
                    let name = name.display(None).to_string().replace('%', "");
                    ensure!(name == "data", "imports {name}");
                }
            }
        }
    }
    Ok(true)
}

/// A call of `case` and what it must give, if the model knows.
fn random_call(case: &Case, name: &str, random: &mut Rng) -> Option<(Call, Outcome)> {
    let mut input = Vec::new();
    for n in 0..INPUT_WORDS.div_ceil(2) {
        let ty = case.operands.get(n).copied().or(case.types().next()).unwrap_or(I128).lane_type();
        while input.len() < 16 * (n + 1) {
            let (at, size) = (input.len(), ty.bytes() as usize);
            // Now and then a lane equals that of the operand before.
            if n > 0 && random.u8(..6) == 0 {
                input.extend_from_within(at - 16..at - 16 + size);
            } else {
                input.extend(model::to_bytes(ty, &[random_lane(ty, random)], false));
            }
        }
    }
    input.truncate(8 * INPUT_WORDS);
    let bytes = |first: usize, words: usize| -> Vec<u8> {
        input.iter().copied().cycle().skip(8 * first).take(8 * words).collect()
    };
    let operand = |(n, &ty)| match &case.constant {
        Some((index, bytes)) if *index == n => model::from_bytes(ty, bytes, false),
        _ => model::from_bytes(ty, &bytes(2 * n, words_in(ty)), false),
    };
    let args: Vec<Lanes> = case.operands.iter().enumerate().map(operand).collect();
    let mut memory = bytes(0, case.memory_words());
    let skew = match case.types().next() {
        _ if memory.is_empty() || case.detail == "aligned" => 0,
        Some(ty) if case.opcode.other_side_effects() => {
            random.usize(..16) & !(ty.bytes() as usize - 1)
        }
        _ => random.usize(..16),
    };
    let expected = match model::evaluate(case, &args, &mut memory[skew..]) {
        Ok(mut results) => {
            if case.detail == MAGNITUDE {
                let magnitude = mask(case.results[0].lane_bits() - 1);
                results[0].iter_mut().for_each(|lane| *lane &= magnitude);
            }
            let results = results
                .iter()
                .zip(&case.results)
                .map(|(lanes, &ty)| model::to_bytes(ty, lanes, false));
            let values = results.chain([memory]).map(|bytes| DataValue::I64(digest(&bytes) as i64));
            Outcome::Returned { values: values.collect(), packets: 0 }
        }
        Err(Stop::Trap(code)) => Outcome::Trapped(code),
        Err(Stop::CannotRun) => return None,
    };
    let words = input.as_chunks().0.iter().map(|&word| DataValue::I64(i64::from_le_bytes(word)));
    Some((
        Call::new(format!("%{name}"), words.chain([DataValue::I32(skew as i32)]).collect()),
        expected,
    ))
}

/// Mostly numbers at the edges: of the type, of a narrower one, and of rounding.
fn random_lane(ty: Type, random: &mut Rng) -> u128 {
    let bits = ty.bits();
    let nudge = random.i128(-1..=1) as u128;
    let power = |random: &mut Rng| 1u128 << random.u32(..bits);
    let integer = match random.u8(..8) {
        0 => nudge,
        1 => (1u128 << (bits - 1)).wrapping_add(nudge),
        2 => power(random).wrapping_add(nudge),
        3 => power(random).wrapping_neg().wrapping_add(nudge),
        4 => (power(random) | power(random) | power(random)).wrapping_add(nudge),
        5 => random.u128(..) & mask(random.u32(1..=bits)),
        _ => random.u128(..),
    };
    if !ty.is_float() {
        return integer;
    }
    let magnitude = match random.u8(..8) {
        0 => floats::convert(F16, ty, 0x7c00),
        1 | 2 => floats::from_int(
            ty,
            1 << [0, 7, 8, 15, 16, 31, 32, 63, 64, 127][random.usize(..10)],
            false,
        ),
        3 | 4 => floats::from_int(ty, integer & mask(bits), false),
        5 => floats::convert(F16, ty, random.u128(..0x8000)),
        _ => return integer,
    };
    magnitude.wrapping_add(nudge) ^ u128::from(random.bool()) << (bits - 1)
}
