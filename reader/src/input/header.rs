//! The `test`, `set`, `target` and `feature` lines above the first function.

use super::Source;
use crate::Settings;
use anyhow::Result;
use target_lexicon::{Architecture, Triple};

/// A header line, less its keyword and its comment. It has at least one word.
pub struct Directive<'a> {
    pub line: usize,
    pub words: Vec<&'a str>,
}

struct Target<'a> {
    directive: Directive<'a>,
    /// How many `set` lines stand above it.
    sets: usize,
}

/// A header, split into words. What the words mean is checked only when they are used, so that
/// `compile` takes a file whose header is meant for another version or another target.
#[derive(Default)]
pub struct Header<'a> {
    pub tests: Vec<Directive<'a>>,
    sets: Vec<Directive<'a>>,
    targets: Vec<Target<'a>>,
    /// Each comment, with its line.
    pub comments: Vec<(usize, &'a str)>,
    /// The offset of the first line that is not part of the header.
    pub end: usize,
    /// The number of that line.
    pub end_line: usize,
}

impl<'a> Header<'a> {
    pub fn read(source: &'a Source) -> Result<Self> {
        let mut header = Self { end_line: 1, ..Self::default() };
        for text in source.text().split_inclusive('\n') {
            let line = header.end_line;
            let (code, comment) = text.split_at(text.find(';').unwrap_or(text.len()));
            let mut words = code.split_ascii_whitespace();
            match words.next() {
                None | Some("feature") => {}
                Some(keyword @ ("test" | "set" | "target")) => {
                    let directive = Directive { line, words: words.collect() };
                    if directive.words.is_empty() {
                        return Err(source.error(line, format_args!("`{keyword}` needs a name")));
                    }
                    match keyword {
                        "test" => header.tests.push(directive),
                        "set" => header.sets.push(directive),
                        _ => header.targets.push(Target { directive, sets: header.sets.len() }),
                    }
                }
                Some("isa") => return Err(source.error(line, "`isa` is now spelt `target`")),
                Some(_) => break,
            }
            if !comment.is_empty() {
                header.comments.push((line, comment.trim_end()));
            }
            header.end += text.len();
            header.end_line += 1;
        }
        Ok(header)
    }

    /// Puts these in the place of its `target` and `test` lines. Each has at least one word.
    pub fn replace(&mut self, target: &'a str, tests: &'a [String]) {
        let directive =
            |text: &'a str| Directive { line: 1, words: text.split_whitespace().collect() };
        self.targets = vec![Target { directive: directive(target), sets: self.sets.len() }];
        self.tests = tests.iter().map(|test| directive(test)).collect();
    }

    /// The settings of each Hexagon target. A header without a `target` line means `hexagon`.
    pub fn hexagon_targets(&self, source: &Source) -> Result<Vec<Settings>> {
        let Some(last) = self.targets.last() else {
            return Ok(vec![self.with_sets(source, Settings::default(), self.sets.len())?]);
        };
        if let Some(set) = self.sets.get(last.sets) {
            return Err(source.error(set.line, "a `set` after the last `target` has no effect"));
        }
        let mut all = Vec::new();
        for Target { directive: Directive { line, words }, sets } in &self.targets {
            let triple = words[0].parse::<Triple>();
            if triple.is_ok_and(|triple| triple.architecture != Architecture::Hexagon) {
                continue;
            }
            let settings = Settings::for_target(words[0]).map_err(|e| source.error(*line, e))?;
            let mut settings = self.with_sets(source, settings, *sets)?;
            settings.set_all(&words[1..]).map_err(|e| source.error(*line, e))?;
            all.push(settings);
        }
        Ok(all)
    }

    fn with_sets(&self, source: &Source, mut settings: Settings, count: usize) -> Result<Settings> {
        for set in &self.sets[..count] {
            settings.set_all(&set.words).map_err(|error| source.error(set.line, error))?;
        }
        Ok(settings)
    }
}
