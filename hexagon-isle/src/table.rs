//! Reads the instruction table. `table/README.md` gives the format.

use crate::bits::Bits;
use crate::meaning::Call;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

pub const KINDS: &[&str] = &[
    "alu", "slow", "multiply", "float", "load", "store", "memop", "jump", "call", "loop", "system",
    "hint",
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

/// A register operand.
#[derive(Clone, Copy, PartialEq)]
pub struct Register {
    /// Its letter in the syntax.
    pub letter: char,
    pub(crate) class: &'static str,
    pub(crate) new_value: bool,
}

impl Register {
    /// How many bits it holds.
    pub fn width(&self) -> u32 {
        match self.class {
            "Pred" => 8,
            "Word" | "Loop" => 32,
            "Pair" => 64,
            "VectorPred" => 128,
            "Vector" => 1024,
            _ => 2048,
        }
    }
}

/// An immediate operand.
#[derive(Clone, Copy, PartialEq)]
pub struct Immediate {
    /// `i` or `I`.
    pub letter: char,
    pub(crate) signed: bool,
    pub(crate) bits: u32,
    pub(crate) scale: u32,
    /// Whether an extender can widen it to any word.
    pub extendable: bool,
    pub(crate) pc_relative: bool,
}

impl Immediate {
    /// Whether the field holds the word `value` with no extender.
    pub fn fits(&self, value: &Bits) -> Bits {
        let span = values(self.signed, self.bits + self.scale);
        &value.within(span) & &(value & &value.like((1 << self.scale) - 1)).is(0)
    }
}

fn values(signed: bool, bits: u32) -> RangeInclusive<i64> {
    let least = if signed { -1 << (bits - 1) } else { 0 };
    least..=least + (1 << bits) - 1
}

#[derive(Clone, PartialEq)]
pub enum Token {
    Text(String),
    Register(Register),
    Immediate(Immediate),
    /// A token with no data, by its name in the generated table.
    Mark(&'static str),
}

/// One instruction.
pub struct Row {
    /// The first cell.
    pub name: String,
    /// Bit 31 first, and empty for a pseudo-instruction.
    pattern: Vec<char>,
    pub(crate) syntax: String,
    pub(crate) tokens: Vec<Token>,
    /// The registers that it writes.
    pub defs: Vec<Register>,
    /// The registers that it reads.
    pub uses: Vec<Register>,
    /// Its immediates.
    pub imms: Vec<Immediate>,
    pub(crate) meaning: Option<Call>,
    attributes: BTreeMap<String, String>,
}

impl Row {
    /// The value of an attribute.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.attributes.get(key).map(String::as_str)
    }

    /// Whether it has an attribute.
    pub fn has(&self, key: &str) -> bool {
        self.attributes.contains_key(key)
    }

    /// The size of its access to memory, or 0.
    pub fn bytes(&self) -> u32 {
        self.get("bytes").and_then(|bytes| bytes.parse().ok()).unwrap_or(0)
    }

    /// The one of `rows` that has one more word, its last operand, in place of the immediate.
    pub fn register_form<'r>(&self, rows: &'r [Row]) -> Option<&'r Row> {
        let stem = self.name.strip_suffix("_imm").filter(|_| self.imms.len() == 1)?;
        let other = rows.iter().find(|other| other.name == stem)?;
        let (last, rest) = other.uses.split_last()?;
        let same_rest = rest.iter().map(|reg| reg.class).eq(self.uses.iter().map(|reg| reg.class));
        (other.imms.is_empty() && last.class == "Word" && same_rest && other.defs == self.defs)
            .then_some(other)
    }

    /// The immediates for which it equals its register form.
    pub fn agrees(&self) -> Result<RangeInclusive<i64>, String> {
        let text = self.get("agrees").unwrap_or("s32");
        match text.split_at_checked(1).map(|(sign, bits)| (sign, bits.parse())) {
            Some(("u", Ok(bits @ 1..32))) => Ok(values(false, bits)),
            Some(("s", Ok(bits @ 1..=32))) => Ok(values(true, bits)),
            _ => Err(format!("{}: `agrees={text}` is not like `u8` or `s16`", self.name)),
        }
    }

    pub(crate) fn kind(&self) -> &'static str {
        KINDS.iter().find(|kind| self.has(kind)).expect("checked when the row was read")
    }

    pub(crate) fn is_pure(&self) -> bool {
        matches!(self.kind(), "alu" | "slow" | "multiply" | "float")
    }

    /// The bits that the pattern gives to `letter`.
    pub(crate) fn mask(&self, letter: char) -> u32 {
        pattern_mask(&self.pattern, letter)
    }

    pub(crate) fn is_guarded(&self) -> bool {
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

/// A row's name as `Op` has it.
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
        meaning: None,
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
    row.meaning = row.get("means").map(Call::parse).transpose()?;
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
