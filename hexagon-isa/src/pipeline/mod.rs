//! Takes a function through every stage. `list` has the machine passes.

mod list;
mod pass;

use crate::check;
use crate::compiled::{CompiledFunction, Variable};
use crate::error::Error;
use crate::mir::{Env, Function, Observer, Phase, Scratch};
use crate::pack::emit;
use crate::select::variables::{self, Home};
use crate::select::{intrinsics, legalize, lower, optimize};
use crate::target::settings::Switch;
use crate::target::{Routine, Target};
use alloc::format;
use alloc::vec::Vec;
use cranelift_codegen::{Context, ir};
use list::{OPTIMIZING, QUICK};

pub(crate) fn pass_names() -> impl Iterator<Item = &'static str> {
    let machine = OPTIMIZING.iter().map(|pass| pass.name);
    let all = ["optimize", "legalize", "lower"].into_iter().chain(machine).chain(["emit"]);
    let mut names = Vec::new();
    all.for_each(|name| names.extend((!names.contains(&name)).then_some(name)));
    names.into_iter()
}

pub(crate) fn compile(
    target: &Target,
    context: &mut Context,
    scratch: &mut Scratch,
    observer: &mut dyn Observer,
) -> Result<CompiledFunction, Error> {
    let homes = variables::give_homes(target, context)?;
    optimize::run(target, context, observer)?;
    intrinsics::run(&mut context.func, target)?;
    let mut compiled = generate(&context.func, None, &mut Env { target, observer, scratch })?;
    let placed = homes.into_iter().map(|Home { label, ty, slot, is_parameter }| Variable {
        label,
        ty,
        sp_offset: compiled.frame.slot_offsets[slot],
        is_parameter,
    });
    compiled.variables = placed.collect();
    Ok(compiled)
}

pub(crate) fn compile_routine(
    target: &Target,
    routine: Routine,
) -> Result<CompiledFunction, Error> {
    let target = &target.for_routines()?;
    let mut context = Context::for_function(routine.body());
    optimize::run(target, &mut context, &mut ())?;
    let mut env = Env { target, observer: &mut (), scratch: &mut Scratch::default() };
    generate(&context.func, Some(routine), &mut env)
}

fn generate(
    clif: &ir::Function,
    routine: Option<Routine>,
    env: &mut Env,
) -> Result<CompiledFunction, Error> {
    if !clif.debug_tags.is_empty() {
        return Err(Error::unsupported("debug tags", None));
    }
    env.observer.pass_started("legalize");
    let legal = legalize::run(clif, env.target)?;
    let clif = legal.as_ref().unwrap_or(clif);
    env.observer.pass_finished("legalize", clif);

    env.observer.pass_started("lower");
    let mut func = lower::run(clif, env.target, routine).map_err(|error| match error {
        // The instructions of a legalised function mean nothing to the caller.
        Error::Unsupported { what, .. } if legal.is_some() => Error::unsupported(what, None),
        other => other,
    })?;
    env.observer.pass_finished("lower", &func);
    pass::check_form(&func, env.target, "lower")?;

    if let Some(allocated) = run_passes(&mut func, env)? {
        check::meaning(allocated, &func, env.target)
            .map_err(|why| Error::Internal(format!("meaning: {why}")))?;
    }

    env.observer.pass_started("emit");
    let compiled = emit::run(&func, env.target)?;
    env.observer.pass_finished("emit", &func);
    Ok(compiled)
}

/// Takes `func` from SSA form to packets. With `enable_checkers`, returns it as allocation left it.
pub(crate) fn run_passes(func: &mut Function, env: &mut Env) -> Result<Option<Function>, Error> {
    let mut allocated = None;
    for pass in if env.target.optimizing() { OPTIMIZING } else { QUICK } {
        pass.run(func, env)?;
        if pass.leaves == Some(Phase::Allocated) && env.target.is_on(Switch::Checkers) {
            allocated = Some(func.clone());
        }
    }
    Ok(allocated)
}
