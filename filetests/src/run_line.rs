//! The `; run:` and `; print:` comments. They are upstream's, and `; run: %f(1) traps CODE`.

use crate::call::same_bits;
use crate::input::inert;
use crate::{Call, Outcome, panics};
use anyhow::{Result, anyhow, bail};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{Function, TrapCode};
use cranelift_reader::{Comparison, RunCommand, parse_run_command};
use std::fmt;

/// A call of the function that the comment follows, whatever name the comment gives: upstream's
/// tests rely on that.
#[derive(Debug)]
pub struct RunLine {
    pub(crate) call: Call,
    pub(crate) expected: Expected,
}

#[derive(Debug)]
pub(crate) enum Expected {
    Equal(Vec<DataValue>),
    Unequal(Vec<DataValue>),
    Trap(TrapCode),
    /// A `print` line.
    Anything,
}

/// The keyword of a run line and the text after its colon, if it has a colon.
pub(crate) fn split(comment: &str) -> Option<(&'static str, Option<&str>)> {
    let text = comment.trim_start_matches(|c: char| c == ';' || c.is_whitespace());
    let keyword = ["run", "print"].into_iter().find(|keyword| text.starts_with(keyword))?;
    let rest = text[keyword.len()..].trim();
    match rest.strip_prefix(':') {
        Some(call) => Some((keyword, Some(call))),
        None if rest.is_empty() => Some((keyword, None)),
        // Prose may start with the keyword, but a call after it means that a colon was forgotten.
        None => rest.starts_with('%').then_some((keyword, Some(rest))),
    }
}

impl RunLine {
    /// Parses a comment that follows `function`. Most comments are not run lines.
    pub fn parse(comment: &str, function: &Function) -> Result<Option<Self>> {
        let Some((keyword, text)) = split(comment) else { return Ok(None) };
        let text = text.map(|text| text.split(';').next().unwrap_or_default());
        let trap = text.filter(|_| keyword == "run").and_then(|text| text.rsplit_once(')'));
        let trap = trap.and_then(|(call, end)| Some((call, end.trim().strip_prefix("traps")?)));
        let command = match (trap, text) {
            (Some((call, _)), _) => format!("print: {call})"),
            (None, Some(text)) => format!("{keyword}: {text}"),
            (None, None) => keyword.into(),
        };
        let signature = &function.signature;
        let command = panics::catch(|| parse_run_command(&command, signature))
            .map_err(|panic| anyhow!(panic.message))?
            .map_err(|error| anyhow!("{}; the signature is {signature}", error.message))?;
        let (invocation, expected) = match (command, trap) {
            (Some(RunCommand::Print(call)), Some((_, code))) => (call, parse_trap(code.trim())?),
            (Some(RunCommand::Print(call)), None) => (call, Expected::Anything),
            // Upstream compares a bare `run` with an i8 zero, which a wider zero differs from.
            (Some(RunCommand::Run(call, ..)), _) if text.is_none() => {
                let zero = DataValue::from_integer(0, signature.returns[0].value_type)?;
                (call, Expected::Unequal(vec![zero]))
            }
            (Some(RunCommand::Run(call, Comparison::Equals, values)), _) => {
                (call, Expected::Equal(values))
            }
            (Some(RunCommand::Run(call, Comparison::NotEquals, values)), _) => {
                (call, Expected::Unequal(values))
            }
            (None, _) => bail!("expected `run` or `print`"),
        };
        Ok(Some(Self { call: Call::new(function.name.to_string(), invocation.args), expected }))
    }
}

fn parse_trap(code: &str) -> Result<Expected> {
    code.parse().map(Expected::Trap).map_err(|()| {
        let codes = "heap_oob, int_ovf, int_divz, bad_toint, stk_ovf, and user1 upwards";
        anyhow!("unknown trap code `{}`; the codes are {codes}", inert(code))
    })
}

impl Expected {
    pub fn allows(&self, outcome: &Outcome) -> bool {
        match (self, outcome) {
            (Self::Equal(expected), Outcome::Returned { values, .. }) => {
                same_bits(expected, values)
            }
            (Self::Unequal(other), Outcome::Returned { values, .. }) => !same_bits(other, values),
            (Self::Trap(expected), Outcome::Trapped(code)) => expected == code,
            (Self::Anything, Outcome::Returned { .. } | Outcome::Trapped(_)) => true,
            _ => false,
        }
    }
}

impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let returned = |values: &Vec<_>| Outcome::Returned { values: values.clone(), packets: 0 };
        match self {
            Self::Equal(values) => write!(f, "{}", returned(values)),
            Self::Unequal(values) => write!(f, "anything but {}", returned(values)),
            Self::Trap(code) => write!(f, "{}", Outcome::Trapped(*code)),
            Self::Anything => write!(f, "a result"),
        }
    }
}
