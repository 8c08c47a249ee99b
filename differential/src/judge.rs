//! Compiles cases, runs them under the emulator, and compares.

use crate::case::Case;
use crate::{generate, memory, settings};
use anyhow::Result;
use hexagon_filetests::{Call, Emulator, Executable, Outcome};
use std::fmt;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Agrees,
    /// The compiler gave an error, one of its checkers objected, or it panicked.
    Refused(String),
    Differs(String),
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Agrees => f.write_str("agrees"),
            Self::Refused(why) | Self::Differs(why) => f.write_str(why),
        }
    }
}

pub fn judge_one(case: &Case, settings: &[String]) -> Result<Verdict> {
    Ok(judge(std::slice::from_ref(case), settings)?.remove(0))
}

/// A verdict for each case. An error means that nothing can be run.
pub fn judge(cases: &[Case], settings: &[String]) -> Result<Vec<Verdict>> {
    let backend = settings::backend(settings)?;
    let mut executable = Executable::compile(&backend, &memory::functions())?;
    executable.extend(&[generate::stop()])?;
    if backend.flags().preserve_frame_pointers() {
        executable.extend(&[generate::emulated_throw()])?;
    }
    let compile = |case: &Case| match executable.extend(&case.functions) {
        Ok(()) => Verdict::Agrees,
        Err(error) => Verdict::Refused(format!("{error:#}")),
    };
    let mut verdicts: Vec<Verdict> = cases.iter().map(compile).collect();

    let compiled = cases.iter().zip(&mut verdicts).filter(|(_, found)| **found == Verdict::Agrees);
    let compiled: Vec<_> = compiled.collect();
    let steps = compiled.iter().flat_map(|(case, _)| case.trials.as_flattened());
    let calls: Vec<Call> = steps.map(|(call, _)| call.clone()).collect();
    let mut emulator = Emulator::strict();
    emulator.timeout = Duration::from_millis(300);
    let outcomes = executable.run(&calls, &emulator)?;
    let mut outcomes = outcomes.iter();
    for (case, verdict) in compiled {
        for trial in &case.trials {
            for ((call, expected), actual) in trial.iter().zip(&mut outcomes) {
                if *verdict == Verdict::Agrees && !expected.agrees_with(actual) {
                    *verdict = Verdict::Differs(format!("{call} gives {actual}, not {expected}"));
                }
            }
        }
    }
    // Wrong code may have written outside the windows, where the cases after it can read.
    let first_wrong = verdicts.iter().position(|found| matches!(found, Verdict::Differs(_)));
    for index in first_wrong.map_or(0..0, |first| first + 1..cases.len()) {
        if matches!(verdicts[index], Verdict::Differs(_)) {
            verdicts[index] = judge_one(&cases[index], settings)?;
        }
    }
    Ok(verdicts)
}

#[derive(Debug, Default)]
pub struct Tally {
    pub functions: usize,
    pub calls: usize,
    pub traps: usize,
    pub dropped: usize,
    pub differences: usize,
}

impl Tally {
    pub fn count(&mut self, case: &Case, verdict: &Verdict) {
        self.functions += 1;
        self.calls += case.trials.len();
        self.traps += case.trials.iter().filter(|t| matches!(t[1].1, Outcome::Trapped(_))).count();
        self.dropped += case.dropped;
        self.differences += usize::from(*verdict != Verdict::Agrees);
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { functions, calls, traps, dropped, differences } = self;
        write!(
            f,
            "{functions} functions, {calls} calls compared ({traps} trapped; {dropped} more \
             dropped), {differences} differences"
        )
    }
}
