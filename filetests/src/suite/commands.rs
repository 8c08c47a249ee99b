//! The `test` lines, and the text that each checks for a function.

use super::middle_end;
use crate::input::{Directive, inert};
use crate::{ParsedFunction, Recorder, Timings, check_pass_name};
use anyhow::{Result, bail, ensure};
use cranelift_codegen::Context;
use cranelift_codegen::cfg_printer::CFGPrinter;
use cranelift_codegen::ir::entities::AnyEntity;
use hexagon_isa::{Backend, CompiledFunction, Scratch};
use std::fmt::Write;

pub(super) enum Command {
    Run,
    Interpret,
    Verifier,
    /// Checks `text` against filecheck directives, or whole if `is_precise`.
    Check {
        text: Text,
        is_precise: bool,
    },
}

/// Something to print about a function.
#[derive(PartialEq)]
pub(super) enum Text {
    Parsed,
    Optimized,
    Listing,
    AfterPass(String),
    Remarks,
    Refusal,
    Unwind,
    Graph,
    Dominators,
    Inlined { is_optimized: bool },
}

impl Command {
    pub fn parse(directive: &Directive) -> Result<Self> {
        let name = directive.words[0];
        let mut command = match name {
            "run" => Self::Run,
            "interpret" => Self::Interpret,
            "verifier" => Self::Verifier,
            "cat" => Self::Check { text: Text::Parsed, is_precise: false },
            "optimize" => Self::Check { text: Text::Optimized, is_precise: false },
            "compile" => Self::Check { text: Text::Listing, is_precise: false },
            "unwind" => Self::Check { text: Text::Unwind, is_precise: false },
            "print-cfg" => Self::Check { text: Text::Graph, is_precise: false },
            "domtree" => Self::Check { text: Text::Dominators, is_precise: false },
            "inline" => {
                Self::Check { text: Text::Inlined { is_optimized: false }, is_precise: false }
            }
            _ => bail!(
                "unknown test `{}`; the tests are cat, compile, domtree, inline, interpret, \
                 optimize, print-cfg, run, unwind and verifier",
                inert(name)
            ),
        };
        for &option in &directive.words[1..] {
            let Self::Check { text, is_precise } = &mut command else {
                bail!("`test {name}` takes no options");
            };
            match (option, option.strip_prefix("after="), &*text) {
                ("precise-output", ..) => *is_precise = true,
                ("expect-fail", _, Text::Listing) => *text = Text::Refusal,
                ("optimize", _, Text::Inlined { .. }) => {
                    *text = Text::Inlined { is_optimized: true }
                }
                ("remarks", _, Text::Listing) => *text = Text::Remarks,
                (_, Some(pass), Text::Listing) => {
                    check_pass_name(pass)?;
                    *text = Text::AfterPass(pass.into());
                }
                _ => bail!(
                    "unexpected option `{}`; a test takes precise-output, `inline` also optimize, \
                     and `compile` also one of after=PASS, remarks and expect-fail",
                    inert(option)
                ),
            }
        }
        Ok(command)
    }
}

impl Text {
    /// `so_far` are the file's functions up to this one.
    pub fn print(
        &self,
        function: &ParsedFunction,
        so_far: &[ParsedFunction],
        backend: &Backend,
        timings: &mut Timings,
    ) -> Result<String> {
        let mut context = Context::new();
        let mut recorder = match self {
            Self::AfterPass(pass) => Recorder::new(std::slice::from_ref(pass), false),
            _ => Recorder::new(&[], true),
        };
        let mut compile = |context: &mut Context| {
            backend.compile_with(context, &mut Scratch::default(), &mut recorder)
        };
        let fail = |cause: &str| function.error(AnyEntity::Function, cause);
        let text = match self {
            Self::Parsed => function.function.to_string(),
            Self::Graph => function
                .with_context(&mut context, |it| Ok(CFGPrinter::new(&it.func).to_string()))?,
            Self::Dominators => {
                function.with_context(&mut context, |_| Ok(middle_end::dominators(function)))??
            }
            Self::Inlined { is_optimized } => {
                middle_end::inlined(function, so_far, is_optimized.then_some(backend))?
            }
            Self::Optimized => {
                function.with_context(&mut context, |context| backend.optimize(context))?;
                context.func.to_string()
            }
            Self::Listing => {
                let compiled = function.with_context(&mut context, compile)?;
                compiled.listing(&context.func.name).with_params(&context.func.params).to_string()
            }
            Self::Unwind => unwind_rows(&function.with_context(&mut context, compile)?),
            Self::Remarks => {
                function.with_context(&mut context, compile)?;
                std::mem::take(&mut recorder.remarks)
            }
            Self::AfterPass(pass) => {
                function.with_context(&mut context, compile)?;
                let last = recorder.dumps.pop();
                last.ok_or_else(|| fail(&format!("the pass {pass} did not run")))?.1
            }
            Self::Refusal => {
                let refusal =
                    function.with_context(&mut context, |context| match compile(context) {
                        Err(bug @ hexagon_isa::Error::Internal(_)) => Err(bug),
                        result => Ok(result.err()),
                    })?;
                refusal.ok_or_else(|| fail("it compiled, but should have failed"))?.to_string()
            }
        };
        timings.merge(recorder.timings);
        Ok(text)
    }
}

fn unwind_rows(compiled: &CompiledFunction) -> String {
    let mut text = String::new();
    for row in &compiled.unwind {
        let _ = write!(text, "{:#x}: cfa=r{}{:+}", row.offset, row.cfa_register, row.cfa_offset);
        for (register, offset) in &row.saved {
            let _ = write!(text, " r{register}=[cfa{offset:+}]");
        }
        text.push('\n');
    }
    text
}

/// Checks that the verifier finds what the `; error: TEXT` comments say, and nothing else. A
/// comment speaks of the instruction or declaration before it.
pub(super) fn check_verifier(function: &ParsedFunction, backend: &Backend) -> Result<()> {
    let mut errors =
        function.with_context(&mut Context::new(), |context| match backend.optimize(context) {
            Err(hexagon_isa::Error::Verifier(errors)) => Ok(errors),
            result => result.map(|()| Default::default()),
        })?;
    for (line, comment) in function.comments() {
        let text = comment.text.trim_start_matches(';').trim_start();
        let Some(expected) = text.strip_prefix("error:").map(str::trim) else { continue };
        let count = errors.0.len();
        errors.0.retain(|e| e.location != comment.entity || !e.message.contains(expected));
        let cause = "the verifier did not report this";
        ensure!(errors.0.len() < count, function.text.source.error(line, cause));
    }
    ensure!(errors.is_empty(), function.explain(&hexagon_isa::Error::Verifier(errors)));
    Ok(())
}
