//! The passes, in order, and the driver that runs, switches off, shows and checks them.

use crate::frame::{self, Frame};
use crate::mir::Function;
use crate::passes::{late, loops, ssa};
use crate::schedule::{self, Code};
use crate::settings::Switch;
use crate::{
    Backend, CompiledFunction, Error, Observer, Routine, Scratch, check, emit, legalize, lower,
    optimize, regalloc,
};
use alloc::format;
use alloc::vec::Vec;
use cranelift_codegen::settings::OptLevel;
use cranelift_codegen::{Context, ir};

/// What a pass has to hand besides the function.
pub(crate) struct Env<'a> {
    pub backend: &'a Backend,
    pub observer: &'a mut dyn Observer,
    pub scratch: &'a mut Scratch,
    pub frame: Frame,
    /// The packets, once they are made.
    pub code: Code,
    /// Whether the function had a loop when the loop passes began.
    pub has_loops: bool,
}

impl Env<'_> {
    pub fn is_on(&self, switch: Switch) -> bool {
        let shared = self.backend.flags();
        self.backend.isa_flags().is_on(switch)
            && match switch {
                Switch::Hoisting => shared.enable_licm(),
                Switch::MemoryOpt => shared.enable_alias_analysis(),
                _ => true,
            }
    }

    pub fn optimizing(&self) -> bool {
        self.backend.flags().opt_level() != OptLevel::None
    }

    /// Whether speed may be bought with size.
    pub fn may_grow(&self) -> bool {
        self.backend.flags().opt_level() == OptLevel::Speed
    }
}

#[derive(Clone, Copy)]
enum When {
    Always,
    /// Unless `opt_level` is `none`.
    Optimizing,
    /// The same, if the switch is on.
    On(Switch),
}

#[derive(Clone, Copy)]
enum Run {
    Plain(fn(&mut Function)),
    /// Only for a function that has loops.
    OnLoops(fn(&mut Function, &mut Env)),
    Full(fn(&mut Function, &mut Env) -> Result<(), Error>),
}

type Pass = (&'static str, When, Run);

use Run::{Full, OnLoops, Plain};
use When::{Always, On, Optimizing};

/// Each of these takes SSA form with the blocks in reverse post-order, and leaves the same.
const SSA_PASSES: &[Pass] = &[
    ("dead-code", Always, Plain(ssa::dead_code::run)),
    ("simplify-cfg", Optimizing, Plain(ssa::simplify_cfg::run)),
    ("peephole", On(Switch::Peephole), Plain(ssa::peephole::run)),
    ("remove-extends", On(Switch::RemoveExtends), Plain(ssa::remove_extends::run)),
    ("cse", Optimizing, Plain(ssa::cse::run)),
    ("gen-predicate", On(Switch::GenPredicate), Plain(ssa::gen_predicate::run)),
    ("dead-code", Optimizing, Plain(ssa::dead_code::run)),
    ("gen-insert", On(Switch::GenInsert), Plain(ssa::gen_insert::run)),
    ("gen-extract", On(Switch::GenExtract), Plain(ssa::gen_extract::run)),
    ("merge-arms", On(Switch::IfConversion), Plain(ssa::merge_arms::run)),
    ("if-convert", On(Switch::IfConversion), Plain(ssa::if_convert::run)),
    ("rotate", Optimizing, Full(loops::rotate::run)),
    ("peephole", On(Switch::Peephole), Plain(ssa::peephole::run)),
    ("split-branches", On(Switch::CfgOptimizer), Plain(ssa::split_branches::run)),
    ("hoist-masks", On(Switch::Hoisting), OnLoops(loops::masks::run)),
    ("reciprocal", On(Switch::StrengthReduction), OnLoops(loops::reciprocal::run)),
    ("park", Always, Full(ssa::park::run)),
    ("hardware-loops", On(Switch::HardwareLoops), OnLoops(loops::hardware::run)),
    ("vectorize", On(Switch::Vectorizer), OnLoops(loops::vectorize::run)),
    ("unroll", On(Switch::Unrolling), OnLoops(loops::unroll::run)),
    ("common-gep", On(Switch::CommonGep), Plain(ssa::common_gep::run)),
    ("cse", Optimizing, Plain(ssa::cse::run)),
    ("dead-code", Optimizing, Plain(ssa::dead_code::run)),
    ("prove-alignment", Always, Plain(ssa::prove_alignment::run)),
    ("version", On(Switch::Versioning), OnLoops(loops::version::run)),
    ("reassociate", On(Switch::Pipelining), OnLoops(loops::reassociate::run)),
    ("strength-reduction", On(Switch::StrengthReduction), OnLoops(loops::strength::run)),
    ("test-alignment", On(Switch::Versioning), Full(ssa::test_alignment::run)),
    ("align", Always, Plain(ssa::align::run)),
    ("memops", On(Switch::MemoryOpt), Plain(ssa::memops::run)),
    ("peephole", On(Switch::Peephole), Plain(ssa::peephole::run)),
    ("dead-code", Optimizing, Plain(ssa::dead_code::run)),
    ("exit-values", On(Switch::StrengthReduction), OnLoops(loops::exit_values::run)),
    ("bit-tests", On(Switch::Peephole), Plain(ssa::bit_tests::run)),
    ("index", On(Switch::CommonGep), Plain(ssa::index::run)),
    ("hoist", On(Switch::Hoisting), OnLoops(loops::hoist::run)),
    ("expand-condsets", On(Switch::ExpandCondsets), Plain(ssa::expand_condsets::run)),
    ("fuse", Always, Plain(ssa::fuse::run)),
    ("pipeline", On(Switch::Pipelining), OnLoops(loops::pipeline::run)),
    ("simplify-cfg", Optimizing, Plain(ssa::simplify_cfg::run)),
    ("post-increment", On(Switch::StrengthReduction), Plain(ssa::post_increment::run)),
    ("schedule", On(Switch::Scheduler), Plain(schedule::before_allocation)),
];

const LATE_PASSES: &[Pass] = &[
    ("regalloc", Always, Full(regalloc::run)),
    ("expand-atomics", Always, Plain(late::atomics::run)),
    ("idle-copies", Always, Plain(late::copies::remove_idle)),
    ("propagate", On(Switch::Peephole), Full(late::propagate::run)),
    ("edge-moves", On(Switch::CfgOptimizer), Full(late::edge_moves::run)),
    ("tails", On(Switch::CfgOptimizer), Full(late::tails::run)),
    ("compact", On(Switch::Peephole), Full(late::compact::run)),
    ("frame", Always, Full(frame::run)),
    ("copy-to-combine", On(Switch::CopyToCombine), Plain(late::combine::run)),
    ("cfg-optimizer", On(Switch::CfgOptimizer), Plain(ssa::simplify_cfg::run)),
    ("layout", Always, Plain(late::layout::run)),
    ("packetize", Always, Full(schedule::packetize)),
];

pub(crate) fn pass_names() -> impl Iterator<Item = &'static str> {
    let machine = SSA_PASSES.iter().chain(LATE_PASSES).map(|pass| pass.0);
    let all = ["optimize", "legalize", "lower"].into_iter().chain(machine).chain(["emit"]);
    let mut names = Vec::new();
    all.for_each(|name| names.extend((!names.contains(&name)).then_some(name)));
    names.into_iter()
}

pub(crate) fn compile(
    backend: &Backend,
    context: &mut Context,
    scratch: &mut Scratch,
    observer: &mut dyn Observer,
) -> Result<CompiledFunction, Error> {
    optimize::run(backend, context, observer)?;
    generate(backend, &context.func, None, scratch, observer)
}

pub(crate) fn compile_routine(
    backend: &Backend,
    routine: Routine,
) -> Result<CompiledFunction, Error> {
    let backend = backend.for_routines()?;
    let mut context = Context::for_function(routine.body());
    optimize::run(&backend, &mut context, &mut ())?;
    generate(&backend, &context.func, Some(routine), &mut Scratch::default(), &mut ())
}

fn generate(
    backend: &Backend,
    clif: &ir::Function,
    routine: Option<Routine>,
    scratch: &mut Scratch,
    observer: &mut dyn Observer,
) -> Result<CompiledFunction, Error> {
    if !clif.debug_tags.is_empty() {
        return Err(Error::unsupported("debug tags", None));
    }
    observer.pass_started("legalize");
    let legal = legalize::run(clif, backend)?;
    let clif = legal.as_ref().unwrap_or(clif);
    observer.pass_finished("legalize", clif);

    observer.pass_started("lower");
    let (mut func, frame) = lower::run(clif, backend, routine).map_err(|error| match error {
        // The instructions of a legalised function mean nothing to the caller.
        Error::Unsupported { what, .. } if legal.is_some() => Error::unsupported(what, None),
        other => other,
    })?;
    observer.pass_finished("lower", &func);

    let mut env =
        Env { backend, observer, scratch, frame, code: Code::default(), has_loops: false };
    check_ssa(&func, &env, "lower")?;
    for pass in SSA_PASSES {
        if run(pass, &mut func, &mut env)? {
            check_ssa(&func, &env, pass.0)?;
        }
    }
    for pass in LATE_PASSES {
        run(pass, &mut func, &mut env)?;
    }
    env.observer.pass_started("emit");
    let compiled = emit::run(&func, &env)?;
    env.observer.pass_finished("emit", &func);
    Ok(compiled)
}

/// Says whether the pass ran.
fn run(&(name, when, body): &Pass, func: &mut Function, env: &mut Env) -> Result<bool, Error> {
    let wanted = match when {
        Always => true,
        Optimizing => env.optimizing(),
        On(switch) => env.optimizing() && env.is_on(switch),
    };
    if !wanted {
        return Ok(false);
    }
    env.observer.pass_started(name);
    match body {
        Plain(body) => body(func),
        OnLoops(body) if env.has_loops => body(func, env),
        OnLoops(_) => {}
        Full(body) => body(func, env)?,
    }
    env.observer.pass_finished(name, func);
    Ok(true)
}

fn check_ssa(func: &Function, env: &Env, pass: &str) -> Result<(), Error> {
    if !env.is_on(Switch::Checkers) {
        return Ok(());
    }
    check::ssa(func).map_err(|why| Error::Internal(format!("after {pass}: {why}")))
}
