//! Comparing printed text with a function's comments, and blessing it.

use crate::input::Header;
use crate::{ParsedFunction, Source, replace_file, run_line};
use anyhow::{Result, ensure};
use cranelift_codegen::ir::entities::AnyEntity;
use filecheck::{CheckerBuilder, NO_VARIABLES};
use similar::TextDiff;
use std::path::Path;

/// Applies the header's filecheck directives to `text`, and then the function's.
pub(super) fn filecheck(header: &Header, function: &ParsedFunction, text: &str) -> Result<()> {
    let own = function.comments().map(|(line, comment)| (line, comment.text));
    let mut builder = CheckerBuilder::new();
    for (line, comment) in header.comments.iter().copied().chain(own) {
        // A directive needs a space after its colon even if its pattern is empty, and comments have
        // lost theirs. Prose that happens to end in `not:` must stay prose.
        let is_one_word = !comment.trim_start_matches(';').trim().contains(char::is_whitespace);
        let directive =
            builder.directive(&format!("{comment}{}", if is_one_word { " " } else { "" }));
        directive.map_err(|error| function.text.source.error(line, error))?;
    }
    let fail = |cause: String| function.error(AnyEntity::Function, cause);
    let result = builder.finish().explain(text, NO_VARIABLES);
    let (passed, explanation) = result.map_err(|error| fail(error.to_string()))?;
    ensure!(passed, fail(format!("filecheck failed:\n{explanation}")));
    Ok(())
}

/// Splits a function's text after the line of its closing brace.
fn split_tail<'a>(function: &ParsedFunction<'a>) -> (&'a str, &'a str) {
    let text = function.text.text;
    let is_tail = |line: &&str| line.trim().is_empty() || line.trim_start().starts_with(';');
    let tail: usize = text.split_inclusive('\n').rev().take_while(is_tail).map(str::len).sum();
    text.split_at(text.len() - tail)
}

/// What a line after a function expects to be printed. `;;` comments and run lines expect nothing.
fn expected_line(line: &str) -> Option<&str> {
    let text = line.trim().strip_prefix(';').filter(|text| !text.starts_with(';'))?;
    run_line::split(line).is_none().then(|| text.strip_prefix(' ').unwrap_or(text))
}

/// Checks that the comments after the function are exactly `text`.
pub(super) fn precise(function: &ParsedFunction, text: &str) -> Result<()> {
    let lines = split_tail(function).1.lines().filter_map(expected_line);
    let expected: String = lines.map(|line| format!("{line}\n")).collect();
    let actual: String = text.trim_end().lines().map(|l| format!("{}\n", l.trim_end())).collect();
    if expected.trim_end() == actual.trim_end() {
        return Ok(());
    }
    let diff = TextDiff::from_lines(&expected, &actual);
    let diff = diff.unified_diff().header("expected", "actual").to_string();
    let cause = format!("the output differs; CRANELIFT_TEST_BLESS=1 accepts it\n{diff}");
    Err(function.error(AnyEntity::Function, cause))
}

/// Rewrites the file so that each of `changes`, which are in order, expects its text.
pub(super) fn bless(
    source: &Source,
    path: &Path,
    changes: &[(&ParsedFunction, String)],
) -> Result<()> {
    let old = source.text();
    let is_faithful = std::fs::read(path).is_ok_and(|bytes| bytes == old.as_bytes());
    ensure!(is_faithful, "{}: only a file in plain UTF-8 can be blessed", source.name());
    let newline = if old.contains("\r\n") { "\r\n" } else { "\n" };
    let mut new = String::new();
    let mut copied = 0;
    for (function, text) in changes {
        let (body, tail) = split_tail(function);
        let start = source.offset_of(body);
        new += &old[copied..start];
        copied = start + body.len() + tail.len();

        let mut lines = vec![body.trim_end().to_string(), String::new()];
        lines.extend(text.trim_end().lines().map(|line| format!("; {line}").trim_end().into()));
        let kept = tail.lines().filter(|line| expected_line(line).is_none());
        let kept: Vec<_> = kept.skip_while(|line| line.trim().is_empty()).collect();
        if copied < old.len() || !kept.is_empty() {
            lines.push(String::new());
        }
        lines.extend(kept.into_iter().map(String::from));
        new += &(lines.join(newline) + newline);
    }
    new += &old[copied..];
    replace_file(path, new.as_bytes())
}
