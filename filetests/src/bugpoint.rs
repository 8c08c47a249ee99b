//! Finds what is wrong with a file, and cuts the file down to a small one that shows the same.

use crate::reduce::{reduce, without_unused_declarations};
use crate::{
    Call, ClifFile, Emulator, Executable, Interpreter, Outcome, RunLine, Settings, panics,
};
use anyhow::{Result, bail};
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use hexagon_isa::{Backend, Error};
use std::fmt::Write;
use std::time::Duration;

/// A smaller function may never end.
const TIMEOUT: Duration = Duration::from_secs(2);

enum Fault {
    /// The compiler panics, or one of its checkers objects.
    Crash,
    /// It gives this error.
    Refusal(String),
    /// The last call gives something else than the interpreter does.
    Difference(Vec<Call>),
    /// The last call gives this, against its run line. The interpreter agrees, or cannot run it.
    Surprise(Vec<Call>, Outcome, String),
}

struct Judge {
    backend: Backend,
    emulator: Emulator,
}

/// Returns a filetest for `target`, which may have settings after it. `progress` hears how many
/// instructions are left, each time that there are fewer.
pub fn bugpoint(file: &ClifFile, target: &str, mut progress: impl FnMut(usize)) -> Result<String> {
    let mut settings = Settings::for_target(target)?;
    settings.set("enable_checkers")?;
    let (mut functions, mut lines) = (Vec::new(), Vec::new());
    for text in file.functions() {
        let parsed = text.parse()?;
        for (line, comment) in parsed.comments() {
            lines.extend(
                RunLine::parse(comment.text, &parsed.function)
                    .map_err(|error| file.source.error(line, error))?,
            );
        }
        let backend = settings.backend()?;
        parsed.with_context(&mut Context::new(), |context| {
            match panics::catch(|| backend.optimize(context)) {
                Ok(Err(invalid @ Error::Verifier(_))) => Err(invalid),
                _ => Ok(()),
            }
        })?;
        functions.push(parsed.function);
    }
    let backend =
        settings.backend()?.defining(file.functions().iter().filter_map(|text| text.name()));
    let judge = Judge { backend, emulator: Emulator { timeout: TIMEOUT, ..Emulator::strict() } };
    let Some(mut fault) = judge.find(&functions, &lines)? else {
        bail!(
            "{}: nothing to reduce: it compiles, and gives the expected results",
            file.source.name()
        );
    };
    judge.drop_calls(&functions, &mut fault);
    let functions = reduce(functions, |functions| {
        let fails = judge.shows(functions, &fault);
        if fails {
            progress(
                functions
                    .iter()
                    .map(|it| {
                        it.layout.blocks().flat_map(|block| it.layout.block_insts(block)).count()
                    })
                    .sum(),
            );
        }
        Ok(fails)
    })?;
    judge.filetest(&functions, &fault, target)
}

impl Judge {
    /// The first error in compiling, with a panic as an internal one.
    fn compile_error(&self, functions: &[Function]) -> Option<Error> {
        functions.iter().find_map(|function| {
            let result = panics::catch(|| {
                self.backend.compile(&mut Context::for_function(function.clone()))
            });
            result.unwrap_or_else(|panic| Err(Error::Internal(panic.to_string()))).err()
        })
    }

    fn execute(&self, functions: &[Function], calls: &[Call]) -> Result<Vec<Outcome>> {
        Executable::compile(&self.backend, functions)?.run(calls, &self.emulator)
    }

    fn interpret(&self, functions: &[Function], calls: &[Call]) -> Vec<Outcome> {
        let mut interpreter = Interpreter::new(functions);
        interpreter.timeout = TIMEOUT;
        calls.iter().map(|call| interpreter.call(call)).collect()
    }

    fn find(&self, functions: &[Function], lines: &[RunLine]) -> Result<Option<Fault>> {
        match self.compile_error(functions) {
            Some(Error::Internal(_)) => return Ok(Some(Fault::Crash)),
            Some(error) => return Ok(Some(Fault::Refusal(error.to_string()))),
            None if lines.is_empty() => return Ok(None),
            None => {}
        }
        let calls: Vec<Call> = lines.iter().map(|line| line.call.clone()).collect();
        let outcomes =
            self.execute(functions, &calls)?.into_iter().zip(self.interpret(functions, &calls));
        let mut faults = lines.iter().zip(outcomes).enumerate().filter_map(
            |(index, (line, (actual, right)))| {
                let calls = || calls[..=index].to_vec();
                match right {
                    Outcome::Returned { .. } | Outcome::Trapped(_)
                        if !actual.agrees_with(&right) =>
                    {
                        Some(Fault::Difference(calls()))
                    }
                    _ if line.expected.allows(&actual) => None,
                    _ => Some(Fault::Surprise(calls(), actual, line.expected.to_string())),
                }
            },
        );
        Ok(faults.next())
    }

    fn shows(&self, functions: &[Function], fault: &Fault) -> bool {
        let last =
            |calls| self.execute(functions, calls).ok().and_then(|mut outcomes| outcomes.pop());
        match fault {
            Fault::Crash => matches!(self.compile_error(functions), Some(Error::Internal(_))),
            Fault::Refusal(text) => {
                self.compile_error(functions).is_some_and(|error| error.to_string() == *text)
            }
            Fault::Difference(calls) => {
                let right = self.interpret(functions, calls);
                !right.iter().any(|outcome| matches!(outcome, Outcome::Failed(_)))
                    && last(calls)
                        .is_some_and(|actual| !actual.agrees_with(&right[calls.len() - 1]))
            }
            Fault::Surprise(calls, outcome, _) => {
                last(calls).is_some_and(|it| it.to_string() == outcome.to_string())
            }
        }
    }

    /// Earlier calls matter only for what they leave in memory.
    fn drop_calls(&self, functions: &[Function], fault: &mut Fault) {
        let (Fault::Difference(calls) | Fault::Surprise(calls, ..)) = fault else { return };
        let (all, count) = (calls.clone(), calls.len());
        *calls = all[count - 1..].to_vec();
        if !self.shows(functions, fault)
            && let Fault::Difference(calls) | Fault::Surprise(calls, ..) = fault
        {
            *calls = all;
        }
    }

    fn filetest(&self, functions: &[Function], fault: &Fault, target: &str) -> Result<String> {
        let (test, calls, comment) = match fault {
            Fault::Crash | Fault::Refusal(_) => (
                "compile",
                &[][..],
                self.compile_error(functions).map(|it| it.to_string()).unwrap_or_default(),
            ),
            Fault::Difference(calls) => {
                let actual = &self.execute(functions, calls)?[calls.len() - 1];
                (
                    "run",
                    &calls[..],
                    format!("{} gives {actual}, unlike the interpreter.", calls[calls.len() - 1]),
                )
            }
            Fault::Surprise(calls, actual, expected) => (
                "run",
                &calls[..],
                format!(
                    "{} gives {actual}, where the file expected {expected}.",
                    calls[calls.len() - 1]
                ),
            ),
        };
        let mut text: String = comment.lines().map(|line| format!(";; {line}\n")).collect();
        writeln!(text, "test {test}\ntarget {target}")?;
        let right = self.interpret(functions, calls);
        for function in functions {
            write!(text, "\n{}", without_unused_declarations(function))?;
            for (call, outcome) in
                calls.iter().zip(&right).filter(|it| it.0.function == function.name.to_string())
            {
                match (fault, outcome) {
                    (Fault::Surprise(..), _) => writeln!(text, "; print: {call}"),
                    (_, Outcome::Trapped(code)) => writeln!(text, "; run: {call} traps {code}"),
                    _ => writeln!(text, "; run: {call} == {outcome}"),
                }?;
            }
        }
        Ok(text)
    }
}
