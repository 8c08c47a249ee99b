//! Running one filetest.

use super::commands::{self, Command, Text};
use super::{Mode, Report, Suite, expectation};
use crate::Interpreter;
use crate::emulator::Unavailable;
use crate::run_line::Expected;
use crate::{
    ClifFile, Definitions, Executable, Outcome, ParsedFunction, RunLine, Settings, Source,
};
use anyhow::{Result, ensure};
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{ExternalName, Opcode};
use cranelift_codegen::settings::{self, Flags};
use cranelift_codegen::{Context, verify_function};
use std::path::Path;

/// The error is [`Unavailable`]; every other goes in the report.
pub(super) fn run(suite: &Suite, source: &Source, path: Option<&Path>) -> Result<Report> {
    let mut report = Report { name: source.name().into(), ..Report::default() };
    match run_file(suite, source, path, &mut report) {
        Err(error) if error.is::<Unavailable>() => {
            return Err(error.downcast::<Unavailable>()?.into());
        }
        Err(error) => report.failures.push(format!("{error:#}")),
        Ok(()) => {}
    }
    Ok(report)
}

fn run_file(
    suite: &Suite,
    source: &Source,
    path: Option<&Path>,
    report: &mut Report,
) -> Result<()> {
    let mut file = ClifFile::scan(source)?;
    if let Some((target, tests)) = &suite.header {
        file.header.replace(target, tests);
    }
    let mut targets = Vec::new();
    if suite.mode != Mode::Interpret {
        targets = file.header.hexagon_targets(source)?;
        if targets.is_empty() {
            report.skipped = true;
            return Ok(());
        }
    }
    for settings in &mut targets {
        settings.set("enable_checkers")?;
        settings.set_all(&suite.overrides)?;
    }
    let commands = match suite.mode {
        Mode::Test => read_commands(&file, targets.len())?,
        Mode::Run => vec![Command::Run],
        Mode::Interpret => vec![Command::Interpret],
    };
    let parse = || file.functions().iter().map(|text| text.parse()).collect::<Result<Vec<_>>>();
    let functions = report.timings.time("parse", parse)?;
    let mut test =
        Test { suite, file: &file, path, functions: &functions, run_lines: Vec::new(), report };
    if commands.iter().any(|command| matches!(command, Command::Run | Command::Interpret)) {
        test.read_run_lines()?;
    }
    for command in &commands {
        test.run_command(command, &targets)?;
    }
    let checked = test.run_lines.iter().filter(|run| !run.is_print());
    test.report.run_lines = checked.clone().count();
    test.report.failed_run_lines = checked.filter(|run| run.has_failed).count();
    Ok(())
}

fn read_commands(file: &ClifFile, targets: usize) -> Result<Vec<Command>> {
    let ClifFile { source, header, .. } = file;
    ensure!(!header.tests.is_empty(), source.error(1, "the file has no `test` line"));
    let mut commands = Vec::new();
    let mut precise_outputs = 0;
    for test in &header.tests {
        let command = Command::parse(test).map_err(|error| source.error(test.line, error))?;
        if matches!(command, Command::Check { is_precise: true, .. }) {
            precise_outputs += targets;
            let cause = "a file can hold the precise output of only one test, for one target";
            ensure!(precise_outputs == 1, source.error(test.line, cause));
        }
        commands.push(command);
    }
    Ok(commands)
}

struct Test<'a> {
    suite: &'a Suite,
    file: &'a ClifFile<'a>,
    path: Option<&'a Path>,
    functions: &'a [ParsedFunction<'a>],
    run_lines: Vec<PlacedRunLine>,
    report: &'a mut Report,
}

struct PlacedRunLine {
    line: usize,
    run: RunLine,
    has_failed: bool,
}

impl PlacedRunLine {
    fn is_print(&self) -> bool {
        matches!(self.run.expected, Expected::Anything)
    }
}

impl Test<'_> {
    fn read_run_lines(&mut self) -> Result<()> {
        let source = self.file.source;
        let mut header = self.file.header.comments.iter();
        if let Some((line, _)) = header.find(|(_, text)| crate::run_line::split(text).is_some()) {
            return Err(source.error(*line, "a run line goes after its function"));
        }
        let mut definitions = Definitions::default();
        for function in self.functions {
            definitions.add(function.function.name.to_string(), function.text)?;
            for (line, comment) in function.comments() {
                let run = RunLine::parse(comment.text, &function.function);
                let run = run.map_err(|error| source.error(line, error))?;
                self.run_lines.extend(run.map(|run| PlacedRunLine {
                    line,
                    run,
                    has_failed: false,
                }));
            }
        }
        Ok(())
    }

    fn run_command(&mut self, command: &Command, targets: &[Settings]) -> Result<()> {
        if matches!(command, Command::Interpret) {
            let outcomes = self.interpret();
            return self.judge("interpreted", outcomes);
        }
        for (settings, number) in targets.iter().zip(1..) {
            let mut settings = settings.clone();
            match command {
                Command::Verifier => {
                    settings.set_all(["enable_verifier", "opt_level=none"])?;
                    let backend = settings.backend()?;
                    for function in self.functions {
                        self.note_failure(commands::check_verifier(function, &backend));
                    }
                }
                Command::Check { text, is_precise } => {
                    if *text == Text::Unwind {
                        settings.set("unwind_info")?;
                    }
                    self.check_text(text, *is_precise, &settings)?;
                }
                Command::Run | Command::Interpret => {
                    let outcomes = self.execute(&settings);
                    match targets.len() {
                        1 => self.judge("executed", outcomes)?,
                        _ => self.judge(&format!("executed for target {number}"), outcomes)?,
                    }
                }
            }
        }
        Ok(())
    }

    fn note_failure(&mut self, result: Result<()>) {
        self.report.failures.extend(result.err().map(|error| format!("{error:#}")));
    }

    fn check_text(&mut self, text: &Text, is_precise: bool, settings: &Settings) -> Result<()> {
        let backend =
            settings.backend()?.defining(self.functions.iter().filter_map(|it| it.text.name()));
        let blessed_path = self.path.filter(|_| is_precise && self.suite.bless);
        let mut changes = Vec::new();
        for (index, function) in self.functions.iter().enumerate() {
            let result = text
                .print(function, &self.functions[..=index], &backend, &mut self.report.timings)
                .and_then(|text| {
                    if !is_precise {
                        return expectation::filecheck(&self.file.header, function, &text);
                    }
                    match expectation::precise(function, &text) {
                        Err(_) if blessed_path.is_some() => changes.push((function, text)),
                        result => result?,
                    }
                    Ok(())
                });
            self.note_failure(result);
        }
        match blessed_path {
            Some(path) if !changes.is_empty() => {
                expectation::bless(self.file.source, path, &changes)
            }
            _ => Ok(()),
        }
    }

    fn execute(&mut self, settings: &Settings) -> Result<Vec<Outcome>> {
        let timings = &mut self.report.timings;
        let program = Executable::compile_parsed(&settings.backend()?, self.functions, timings)?;
        let calls: Vec<_> = self.run_lines.iter().map(|placed| placed.run.call.clone()).collect();
        let outcomes = timings.time("emulate", || program.run(&calls, &self.suite.emulator));
        outcomes.map_err(|error| match error.downcast_ref() {
            Some(hexagon_isa::Error::UndefinedSymbol(name)) => {
                self.undefined(name).unwrap_or(error)
            }
            _ => error.context(self.file.source.name().to_string()),
        })
    }

    /// An error that points at a declaration of `symbol`.
    fn undefined(&self, symbol: &str) -> Option<anyhow::Error> {
        self.functions.iter().find_map(|parsed| {
            let spell =
                |name: &ExternalName| name.display(Some(&parsed.function.params)).to_string();
            let mut names = parsed.names().map(|(entity, name)| (entity, spell(name)));
            let (entity, name) = names.find(|(_, name)| name.trim_start_matches('%') == symbol)?;
            Some(parsed.error(entity, format_args!("{name} is not defined in this file")))
        })
    }

    fn interpret(&mut self) -> Result<Vec<Outcome>> {
        // The interpreter takes addresses of any width, so this verifies for no target.
        let flags = Flags::new(settings::builder());
        for function in self.functions {
            function.with_context(&mut Context::new(), |context| {
                let mut errors = verify_function(&context.func, &flags).err().unwrap_or_default();
                // The verifier wants a target for these, but the interpreter has the register.
                errors.0.retain(|error| match error.location {
                    AnyEntity::Inst(inst) => !matches!(
                        context.func.dfg.insts[inst].opcode(),
                        Opcode::GetPinnedReg | Opcode::SetPinnedReg
                    ),
                    _ => true,
                });
                if errors.is_empty() { Ok(()) } else { Err(hexagon_isa::Error::Verifier(errors)) }
            })?;
        }
        let functions: Vec<_> = self.functions.iter().map(|f| f.function.clone()).collect();
        let timeout = self.suite.emulator.timeout;
        let calls = self.run_lines.iter().map(|placed| &placed.run.call);
        let run = || {
            let mut interpreter = Interpreter::new(&functions);
            interpreter.timeout = timeout;
            calls.map(|call| interpreter.call(call)).collect()
        };
        Ok(self.report.timings.time("interpret", run))
    }

    /// Compares an outcome for each run line, reached in the way `how`, with what it expects.
    fn judge(&mut self, how: &str, outcomes: Result<Vec<Outcome>>) -> Result<()> {
        let outcomes = match outcomes {
            Ok(outcomes) => outcomes,
            Err(error) if error.is::<Unavailable>() => return Err(error),
            Err(error) => {
                self.run_lines.iter_mut().for_each(|placed| placed.has_failed = true);
                self.note_failure(Err(error));
                return Ok(());
            }
        };
        let source = self.file.source;
        for (placed, outcome) in self.run_lines.iter_mut().zip(outcomes) {
            let RunLine { call, expected } = &placed.run;
            if !expected.allows(&outcome) {
                placed.has_failed = true;
                let name = &call.function;
                let cause = format!("{name} {how}: expected {expected}, actual {outcome}");
                self.report.failures.push(source.message(placed.line, cause));
            } else if placed.is_print() {
                self.report.notes.push(format!("{call} -> {outcome}"));
            }
            if let (true, Outcome::Returned { packets: packets @ 1.., .. }) =
                (self.suite.stats, outcome)
            {
                let place = format!("{}:{}", source.name(), placed.line);
                self.report.notes.push(format!("{place}: {call}: {packets} packets"));
            }
        }
        Ok(())
    }
}
