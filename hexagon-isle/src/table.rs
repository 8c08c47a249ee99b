//! Reads the instruction table. `table/README.md` gives the format.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub const KINDS: &[&str] = &[
    "alu", "slow", "multiply", "float", "load", "store", "memop", "jump", "call", "loop", "system",
];
pub const FLAGS: &[&str] = &[
    "extended",
    "compact",
    "late",
    "solo",
    "alu_company",
    "lone_branch",
    "lone_store",
    "early_defs",
    "commutes",
    "low_scalar",
    "unaligned",
    "by_name",
    "hint",
];
const KEYS: &[&str] = &[
    "slots",
    "units",
    "since",
    "bytes",
    "reads",
    "writes",
    "opposite",
    "fuses",
    "fixed",
    "means",
    "joins",
    "agrees",
    "intrinsic",
    "unnamed",
];

#[derive(Clone, Copy, PartialEq)]
pub struct Register {
    pub letter: char,
    pub class: &'static str,
    pub new_value: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Immediate {
    pub letter: char,
    pub signed: bool,
    pub bits: u32,
    pub scale: u32,
    pub extendable: bool,
    pub pc_relative: bool,
}

#[derive(Clone, PartialEq)]
pub enum Token {
    Text(String),
    Register(Register),
    Immediate(Immediate),
    /// A token with no data, by its name in the generated table.
    Mark(&'static str),
}

pub struct Row {
    pub name: String,
    /// Bit 31 first, and empty for a pseudo-instruction.
    pattern: Vec<char>,
    pub syntax: String,
    pub tokens: Vec<Token>,
    pub defs: Vec<Register>,
    pub uses: Vec<Register>,
    pub imms: Vec<Immediate>,
    attributes: BTreeMap<String, String>,
}

impl Row {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.attributes.get(key).map(String::as_str)
    }

    pub fn has(&self, key: &str) -> bool {
        self.attributes.contains_key(key)
    }

    pub fn kind(&self) -> &'static str {
        KINDS.iter().find(|kind| self.has(kind)).expect("checked when the row was read")
    }

    pub fn is_pure(&self) -> bool {
        matches!(self.kind(), "alu" | "slow" | "multiply" | "float")
    }

    /// The bits that the pattern gives to `letter`.
    pub fn mask(&self, letter: char) -> u32 {
        pattern_mask(&self.pattern, letter)
    }

    pub fn is_guarded(&self) -> bool {
        self.tokens.contains(&Token::Mark("Guard"))
    }

    fn check(&self) -> Result<(), String> {
        let known = |key: &str| [KINDS, FLAGS, KEYS].iter().any(|list| list.contains(&key));
        if let Some(key) = self.attributes.keys().find(|key| !known(key)) {
            return Err(format!("unknown attribute `{key}`"));
        }
        if KINDS.iter().filter(|kind| self.has(kind)).count() != 1 || !self.has("slots") {
            return Err("a row needs one kind, and its slots".into());
        }
        if self.pattern.is_empty() {
            return Ok(());
        }
        if self.pattern.len() != 32 {
            return Err("the pattern needs 32 bits: run scripts/probe-encodings".into());
        }
        match self.imms.iter().find(|imm| self.mask(imm.letter).count_ones() != imm.bits) {
            Some(imm) => Err(format!("field `{}` differs in width from the syntax", imm.letter)),
            None => Ok(()),
        }
    }
}

pub fn camel_case(name: &str) -> String {
    name.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

/// The bits that `pattern` gives to `letter`.
pub fn pattern_mask(pattern: &[char], letter: char) -> u32 {
    pattern.iter().fold(0, |mask, &found| mask << 1 | u32::from(found == letter))
}

pub fn read(files: &[PathBuf]) -> Result<Vec<Row>, String> {
    let mut rows = Vec::new();
    for file in files {
        for_each_line(file, |line, section| row(line, section).map(|row| rows.push(row)))?;
    }
    Ok(rows)
}

/// Calls `visit` with each row's line, and what the brackets above it hold.
pub fn for_each_line(
    file: &Path,
    mut visit: impl FnMut(&str, &str) -> Result<(), String>,
) -> Result<(), String> {
    let text = std::fs::read_to_string(file).map_err(crate::describe(file))?;
    let mut section = "";
    for (index, line) in text.lines().enumerate() {
        if line.starts_with('[') {
            section = line.trim_matches(['[', ']']);
        } else if !line.is_empty() && !line.starts_with('#') {
            let place = |error| format!("{}:{}: {error}", file.display(), index + 1);
            visit(line, section).map_err(place)?;
        }
    }
    Ok(())
}

pub fn cells(line: &str) -> Vec<&str> {
    line.split(" | ").map(str::trim).collect()
}

fn row(line: &str, section: &str) -> Result<Row, String> {
    let cells = cells(line);
    let [name, pattern, syntax, rest @ ..] = &cells[..] else {
        return Err("expected `name | pattern | syntax`".into());
    };
    let attributes =
        [section].into_iter().chain(rest.iter().copied()).flat_map(str::split_whitespace);
    let attributes = attributes.map(|word| word.split_once('=').unwrap_or((word, "")));
    let mut row = Row {
        name: name.to_string(),
        pattern: pattern.chars().filter(|c| !matches!(c, ' ' | '-')).collect(),
        syntax: syntax.to_string(),
        tokens: tokens(syntax),
        defs: Vec::new(),
        uses: Vec::new(),
        imms: Vec::new(),
        attributes: attributes.map(|(key, value)| (key.into(), value.into())).collect(),
    };
    for token in &row.tokens {
        match *token {
            Token::Register(register) => {
                // One that is named again on the right is read there.
                row.uses.retain(|used| *used != register || !"xy".contains(used.letter));
                for (letters, list) in [("defxy", &mut row.defs), ("stuvxy", &mut row.uses)] {
                    if letters.contains(register.letter) && !list.contains(&register) {
                        list.push(register);
                    }
                }
            }
            Token::Immediate(immediate) => row.imms.push(immediate),
            Token::Text(_) | Token::Mark(_) => {}
        }
    }
    // A masked store names its mask first, but every access has its base first.
    if row.has("store") && row.uses.first().is_some_and(|first| first.class == "VectorPred") {
        row.uses.swap(0, 1);
    }
    row.check().map(|()| row)
}

fn tokens(mut syntax: &str) -> Vec<Token> {
    let mut tokens = Vec::new();
    while let Some(first) = syntax.chars().next() {
        let found = mark(syntax).or_else(|| register(syntax)).or_else(|| immediate(syntax));
        let (token, rest) = found.unwrap_or((Token::Text(first.into()), &syntax[1..]));
        match (tokens.last_mut(), token) {
            (Some(Token::Text(text)), Token::Text(more)) => *text += &more,
            (_, token) => tokens.push(token),
        }
        syntax = rest;
    }
    tokens
}

fn mark(text: &str) -> Option<(Token, &str)> {
    let marks = [("Pg", "Guard"), ("[!]", "Negation"), ("[.new]", "DotNew"), ("[t]", "Hint")];
    marks.iter().find_map(|&(spelt, name)| Some((Token::Mark(name), text.strip_prefix(spelt)?)))
}

pub fn register(text: &str) -> Option<(Token, &str)> {
    let (file, letter) = (text.chars().next()?, text.chars().nth(1)?);
    let (class, length) = match file {
        'R' if text[2..].starts_with(letter) => ("Pair", 3),
        'R' | 'N' => ("Word", 2),
        'P' => ("Pred", 2),
        'V' if text[2..].starts_with(letter) => ("VectorPair", 3),
        'V' | 'O' => ("Vector", 2),
        'Q' => ("VectorPred", 2),
        'L' => ("Loop", 2),
        _ => return None,
    };
    Some((
        Token::Register(Register { letter, class, new_value: matches!(file, 'N' | 'O') }),
        &text[length..],
    ))
}

pub fn immediate(text: &str) -> Option<(Token, &str)> {
    fn number(text: &str) -> Option<(u32, &str)> {
        let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
        Some((text[..text.len() - rest.len()].parse().ok()?, rest))
    }
    let body = text.trim_start_matches(['#', '@']);
    let signs = text.len() - body.len();
    let kind = body.chars().next().filter(|&kind| signs > 0 && "suSU".contains(kind))?;
    let (bits, rest) = number(&body[1..])?;
    let (scale, rest) = rest.strip_prefix(':').and_then(number).unwrap_or((0, rest));
    let immediate = Immediate {
        letter: if kind.is_lowercase() { 'i' } else { 'I' },
        signed: kind.eq_ignore_ascii_case(&'s'),
        bits,
        scale,
        extendable: signs == 2,
        pc_relative: text.starts_with('@'),
    };
    Some((Token::Immediate(immediate), rest))
}
