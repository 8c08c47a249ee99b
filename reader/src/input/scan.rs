//! One pass over the text below the header, which cuts it into functions and refuses what would
//! stall the parser or get a misleading message from it.

use super::Source;
use anyhow::Result;

/// The parser fills a table up to the highest number that it meets, for each kind of entity.
const NUMBER_LIMITS: &[(&[&str], &str, u64)] = &[
    (&["v"], "value", 1 << 24),
    // The parser's own limit, which it applies only after filling the table.
    (&["block"], "block", 100_000),
    (
        &["ss", "dss", "dt", "gv", "fn", "sig", "const", "region", "userextname", "ret", "exn"],
        "entity",
        1 << 20,
    ),
    (&["tag"], "tag", u32::MAX as u64),
];

/// How many numbers a file's functions may leave unused in all. Without this, many small functions
/// that each stay just within the limits would take hours.
const MAX_UNUSED_NUMBERS: u64 = 1 << 25;

/// Returns the first line and the text of each function from `start`, which is on line `line`.
/// A function's text runs up to the next function, so that it holds the comments after it.
pub(super) fn functions(source: &Source, start: usize, line: usize) -> Result<Vec<(usize, &str)>> {
    let mut scanner = Scanner { source, position: start, line, highest: (0, line) };
    let mut functions = Vec::new();
    let mut unused = 0;
    let first = scanner.next_function()?;
    let text = source.text();
    if !text[start..first].trim_ascii().is_empty() {
        return Err(source.error(line, "expected `function`, `test`, `set` or `target`"));
    }
    let mut start = first;
    while start < text.len() {
        let line = scanner.line;
        scanner.highest = (0, line);
        let end = scanner.next_function()?;
        // A function cannot define more entities than it has bytes.
        unused += scanner.highest.0.saturating_sub((end - start) as u64);
        if unused > MAX_UNUSED_NUMBERS {
            let cause = format!(
                "the file leaves more than {MAX_UNUSED_NUMBERS} entity numbers unused; \
                 number each function's entities from 0"
            );
            return Err(source.error(scanner.highest.1, cause));
        }
        functions.push((line, &text[start..end]));
        start = end;
    }
    Ok(functions)
}

struct Scanner<'a> {
    source: &'a Source,
    position: usize,
    line: usize,
    /// The highest number in this function that sizes a table, and its line.
    highest: (u64, usize),
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

impl Scanner<'_> {
    /// Moves past the next `function` keyword and returns its offset, or else the text's length.
    fn next_function(&mut self) -> Result<usize> {
        let text = self.source.text();
        while let Some(&byte) = text.as_bytes().get(self.position) {
            let start = self.position;
            self.position += 1;
            match byte {
                b'\n' => self.line += 1,
                b' ' | b'\t'..=b'\r' | b'('..=b'.' | b':' | b'<'..=b'>' => {}
                b'!' | b'[' | b']' | b'{' | b'}' => {}
                b'a'..=b'z' | b'A'..=b'Z' => {
                    self.skip_while(is_in_word);
                    match &text[start..self.position] {
                        "function" => return Ok(start),
                        word => self.check_number(word)?,
                    }
                }
                b'0'..=b'9' => self.skip_while(is_in_word),
                b'#' | b'@' => self.skip_while(|byte| byte.is_ascii_hexdigit()),
                b';' => self.skip_while(|byte| byte != b'\n'),
                b'%' => {
                    self.skip_while(is_in_word);
                    if self.position == start + 1 {
                        let cause = "a name needs ASCII letters, digits or `_` after the `%`";
                        return Err(self.source.error(self.line, cause));
                    }
                }
                b'"' => {
                    self.skip_while(|byte| byte != b'"' && !byte.is_ascii_control());
                    if !text[self.position..].starts_with('"') {
                        return Err(self.source.error(self.line, "unterminated string"));
                    }
                    self.position += 1;
                }
                _ => return Err(self.invalid_character(start)),
            }
        }
        Ok(text.len())
    }

    fn skip_while(&mut self, accept: impl Fn(u8) -> bool) {
        let rest = &self.source.text().as_bytes()[self.position..];
        self.position += rest.iter().position(|&byte| !accept(byte)).unwrap_or(rest.len());
    }

    fn check_number(&mut self, word: &str) -> Result<()> {
        // Nearly every word is too short to hold a number that matters.
        if word.len() < "v1000".len() || !word.ends_with(|c: char| c.is_ascii_digit()) {
            return Ok(());
        }
        let prefix = word.trim_end_matches(|c: char| c.is_ascii_digit());
        let Some(&(_, kind, limit)) = NUMBER_LIMITS.iter().find(|row| row.0.contains(&prefix))
        else {
            return Ok(());
        };
        let number = word[prefix.len()..].parse().unwrap_or(u64::MAX);
        if number >= limit {
            let cause = format!("limit exceeded: {kind} numbers must be below {limit}");
            return Err(self.source.error(self.line, cause));
        }
        if prefix != "tag" {
            self.highest = self.highest.max((number, self.line));
        }
        Ok(())
    }

    fn invalid_character(&self, offset: usize) -> anyhow::Error {
        let cause = match self.source.text()[offset..].chars().next() {
            Some('\0') => "a NUL byte; is this a binary file, or UTF-16 with no byte-order mark?",
            Some(char::REPLACEMENT_CHARACTER) | None => "bytes that are not UTF-8",
            Some(c) => &format!("invalid character `{c}` (U+{:04X})", u32::from(c)),
        };
        self.source.error(self.line, cause)
    }
}
