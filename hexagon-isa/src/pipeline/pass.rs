//! What the list says of a pass, and how one is run.

use crate::check;
use crate::error::Error;
use crate::mir::{Env, Function, Phase};
use crate::target::Target;
use crate::target::settings::Switch;
use alloc::format;
use core::ops::RangeInclusive;

#[derive(Clone, Copy)]
pub(super) enum Run {
    Plain(fn(&mut Function)),
    WithEnv(fn(&mut Function, &mut Env)),
    /// These two say whether they left anything to tidy.
    Untidy(fn(&mut Function) -> bool),
    UntidyWithEnv(fn(&mut Function, &mut Env) -> bool),
    Fallible(fn(&mut Function, &mut Env) -> Result<(), Error>),
    UntidyFallible(fn(&mut Function) -> Result<bool, Error>),
}

pub(super) struct Pass {
    pub name: &'static str,
    takes: RangeInclusive<Phase>,
    /// If it is not the phase that it took.
    pub leaves: Option<Phase>,
    /// The passes that follow it, under its name, if it says that it left anything to tidy.
    tidied_by: &'static [Pass],
    run: Run,
    grows: bool,
    switch: Option<Switch>,
    /// A quick test for whether there can be anything to do.
    applies: fn(&Function) -> bool,
}

impl Pass {
    /// One that no setting turns off.
    pub const fn always(name: &'static str, takes: RangeInclusive<Phase>, run: Run) -> Pass {
        let (grows, switch) = (false, None);
        Pass { name, takes, leaves: None, tidied_by: &[], run, grows, switch, applies: |_| true }
    }

    pub const fn switched(
        name: &'static str,
        switch: Switch,
        takes: RangeInclusive<Phase>,
        run: Run,
    ) -> Pass {
        Pass { switch: Some(switch), ..Pass::always(name, takes, run) }
    }

    /// It buys speed with size.
    pub const fn grows(self) -> Pass {
        Pass { grows: true, ..self }
    }

    pub const fn leaves(self, phase: Phase) -> Pass {
        Pass { leaves: Some(phase), ..self }
    }

    pub const fn only_if(self, applies: fn(&Function) -> bool) -> Pass {
        Pass { applies, ..self }
    }

    pub const fn tidied_by(self, passes: &'static [Pass]) -> Pass {
        Pass { tidied_by: passes, ..self }
    }

    pub const fn takes(&self, phase: Phase) -> bool {
        *self.takes.start() as u8 <= phase as u8 && phase as u8 <= *self.takes.end() as u8
    }

    /// Whether settings can leave it out.
    pub const fn is_optional(&self) -> bool {
        self.grows || self.switch.is_some()
    }

    fn is_wanted(&self, target: &Target) -> bool {
        self.switch.is_none_or(|switch| target.is_on(switch)) && (!self.grows || target.may_grow())
    }

    /// Runs it, if the settings want it, and shows the observer and the checkers what it leaves.
    pub fn run(&self, func: &mut Function, env: &mut Env) -> Result<(), Error> {
        if !self.is_wanted(env.target) {
            return Ok(());
        }
        env.observer.pass_started(self.name);
        let has_run = self.transform(func, env)?;
        env.observer.pass_finished(self.name, func);
        if has_run { check_form(func, env.target, self.name) } else { Ok(()) }
    }

    fn transform(&self, func: &mut Function, env: &mut Env) -> Result<bool, Error> {
        assert!(self.takes(func.phase), "{} does not take {:?}", self.name, func.phase);
        let applies = (self.applies)(func);
        let is_untidy = applies
            && match self.run {
                Run::Plain(run) => {
                    run(func);
                    false
                }
                Run::WithEnv(run) => {
                    run(func, env);
                    false
                }
                Run::Untidy(run) => run(func),
                Run::UntidyWithEnv(run) => run(func, env),
                Run::UntidyFallible(run) => run(func)?,
                Run::Fallible(run) => run(func, env).map(|()| false)?,
            };
        func.phase = self.leaves.unwrap_or(func.phase);
        for pass in self.tidied_by.iter().filter(|_| is_untidy) {
            if pass.is_wanted(env.target) {
                pass.transform(func, env)?;
            }
        }
        Ok(applies)
    }
}

/// With `enable_checkers`: checks what the function's phase promises, after the pass `name`.
pub(super) fn check_form(func: &Function, target: &Target, name: &str) -> Result<(), Error> {
    if !target.is_on(Switch::Checkers) || func.phase >= Phase::LaidOut {
        return Ok(());
    }
    let verdict = if func.phase.is_ssa() { check::ssa(func) } else { Ok(()) };
    verdict
        .and_then(|()| check::order(func))
        .map_err(|why| Error::Internal(format!("after {name}: {why}")))
}
