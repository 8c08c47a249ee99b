//! A file's text, and messages that point into it.

use anyhow::{Context, Error, Result, anyhow, ensure};
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The largest file, in bytes.
const MAX_FILE_SIZE: u64 = 1 << 30;

/// A message shows this many characters of a source line.
const MAX_SHOWN: usize = 200;

/// The name and the text of an input file.
pub struct Source {
    name: String,
    text: String,
}

impl Source {
    /// Reads a file, or standard input for `-`.
    pub fn read(path: &Path) -> Result<Self> {
        let name = display_path(path);
        let bytes = read_bytes(path).with_context(|| format!("cannot read {name}"))?;
        Ok(Self::new(&name, bytes))
    }

    /// Decodes `bytes`: UTF-16 if they start with its byte-order mark, and otherwise UTF-8.
    /// Undecodable bytes become U+FFFD, which is harmless in a comment and an error elsewhere.
    pub fn new(name: &str, bytes: impl AsRef<[u8]>) -> Self {
        let mut text = encoding_rs::UTF_8.decode(bytes.as_ref()).0.into_owned();
        // Where lines end in a bare CR, the first comment would swallow the rest of the file.
        if !text.trim_end().contains('\n') {
            text = text.replace('\r', "\n");
        }
        Self { name: inert(name), text }
    }

    /// The name that messages use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The decoded text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Where `part`, which is a slice of the text, starts.
    pub fn offset_of(&self, part: &str) -> usize {
        part.as_ptr().addr() - self.text.as_ptr().addr()
    }

    /// An error that gives the file, the line's number, `cause` and the line.
    pub fn error(&self, line: usize, cause: impl Display) -> Error {
        anyhow!(self.message(line, cause))
    }

    pub fn message(&self, line: usize, cause: impl Display) -> String {
        let cause = cause.to_string();
        let mut cause = cause.lines().map(inert);
        let summary = cause.next().unwrap_or_default();
        let details: String = cause.map(|line| format!("\n{line}")).collect();
        let text = self.text.lines().nth(line.saturating_sub(1)).unwrap_or_default().trim_end();
        let cut = text.char_indices().nth(MAX_SHOWN);
        let text = cut.map_or_else(|| inert(text), |(end, _)| inert(&text[..end]) + "...");
        format!("{}:{line}: {summary}\n{line:>5} | {text}{details}", self.name)
    }
}

fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let too_large = || format!("it exceeds the limit of {} MiB", MAX_FILE_SIZE >> 20);
    let mut bytes = Vec::new();
    let input: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        ensure!(size <= MAX_FILE_SIZE, too_large());
        bytes.reserve_exact(size as usize);
        Box::new(file)
    };
    input.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_SIZE, too_large());
    Ok(bytes)
}

/// A path as messages show it.
pub fn display_path(path: &Path) -> String {
    if path == "-" { "<stdin>".into() } else { inert(&path.to_string_lossy()) }
}

/// Escapes the characters that a terminal would act on or hide.
pub fn inert(text: &str) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        if matches!(c, '\t' | '\\' | '\'' | '"') {
            shown.push(c);
        } else {
            shown.extend(c.escape_debug());
        }
    }
    shown
}
