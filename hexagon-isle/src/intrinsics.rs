//! Names each row as Qualcomm's intrinsics do, from its syntax.
//!
//! ```text
//! Rx += mpy(Rs.l,Rt.l):<<1:sat    =>    Q6_R_mpyacc_RlRl_s1_sat
//! ```

use crate::rust::{list, op};
use crate::table::{Register, Row, Token};
use std::collections::BTreeMap;

/// Every name with its row, in the order of the names.
pub fn table(rows: &[Row]) -> Result<String, String> {
    let mut named = BTreeMap::new();
    for row in rows {
        let given = row.get("intrinsic").filter(|name| !name.is_empty()).map(String::from);
        for name in is_named(row).then(|| name(row)).flatten().into_iter().chain(given) {
            if let Some(other) = named.insert(name.clone(), &row.name) {
                return Err(format!(
                    "{other} and {} are both {name}: mark one `unnamed`",
                    row.name
                ));
            }
        }
    }
    let entries = list(named, |(name, row)| format!("({name:?}, {})", op(row)));
    Ok(format!("static INTRINSICS: &[(&str, Op)] = &[{entries}];\n"))
}

fn is_named(row: &Row) -> bool {
    let computes = row.is_pure() && row.mask('P') != 0 && row.defs.len() == 1 && !row.is_guarded();
    (computes || row.has("by_name") || row.has("intrinsic")) && !row.has("unnamed")
}

#[derive(Default)]
struct Parts {
    result: String,
    functions: Vec<String>,
    accumulation: &'static str,
    operands: String,
    modifiers: Vec<String>,
}

/// None if the syntax has something that no name can say, such as a fixed register.
fn name(row: &Row) -> Option<String> {
    let (mut parts, mut is_negated) = (Parts::default(), false);
    for (index, token) in row.tokens.iter().enumerate() {
        match token {
            Token::Register(register) => {
                let lanes = match row.tokens.get(index + 1) {
                    Some(Token::Text(text)) => word(text.strip_prefix('.').unwrap_or("")).0,
                    _ => "",
                };
                parts.register(row, register, lanes, is_negated);
            }
            Token::Immediate(_) => parts.operands.push('I'),
            Token::Text(text) => is_negated = parts.text(text)?,
            Token::Mark(_) => return None,
        }
    }
    let Parts { result, functions, accumulation, mut operands, modifiers } = parts;
    if row.defs.is_empty() && !row.has("store") {
        operands.replace_range(..1, "A");
    }
    let function = match functions.join("_") {
        none if none.is_empty() && accumulation.is_empty() => "equals".into(),
        none if none.is_empty() => format!("cond{accumulation}"),
        function => function + accumulation,
    };
    let mut all = vec!["Q6".into(), result, function, operands.clone()];
    all.extend(modifiers);
    all.retain(|part| !part.is_empty());
    (!operands.is_empty()).then(|| all.join("_"))
}

/// The letters, digits and points that `text` starts with, and the rest.
fn word(text: &str) -> (&str, &str) {
    text.split_at(
        text.find(|c: char| !c.is_alphanumeric() && !"._".contains(c)).unwrap_or(text.len()),
    )
}

impl Parts {
    fn register(&mut self, row: &Row, register: &Register, lanes: &str, is_negated: bool) {
        let letter = match register.class {
            "Word" => "R",
            "Pair" => "P",
            "Pred" => "p",
            "Vector" => "V",
            "VectorPair" => "W",
            _ => "Q",
        };
        let spelt = match (is_negated, letter) {
            (false, _) => format!("{letter}{lanes}"),
            (true, "Q") => "Qn".into(),
            (true, _) => format!("n{letter}"),
        };
        let is_result = self.result.is_empty() && row.defs.contains(register);
        // HVX counts an accumulator among the operands too.
        if !is_result || row.has("units") && row.uses.contains(register) {
            self.operands += &spelt;
        }
        if is_result {
            self.result = spelt;
        }
    }

    /// Takes what lies between two operands. Returns whether it negates the next.
    fn text(&mut self, mut text: &str) -> Option<bool> {
        const ACCUMULATIONS: [(&str, &str); 5] =
            [("+=", "acc"), ("-=", "nac"), ("&=", "and"), ("|=", "or"), ("^=", "xacc")];
        let mut is_negated = false;
        while let Some(first) = text.chars().next() {
            if let Some((_, name)) = ACCUMULATIONS.iter().find(|known| text.starts_with(known.0)) {
                self.accumulation = name;
            }
            let shift = [(":<<", "s"), (":>>", "rs"), (":", "")]
                .into_iter()
                .find(|it| text.starts_with(it.0));
            text = match first {
                _ if text.starts_with("++") || text.starts_with(":raw") => return None,
                _ if let Some((mark, prefix)) = shift => {
                    let (modifier, rest) = word(&text[mark.len()..]);
                    self.modifiers.push(format!("{prefix}{modifier}"));
                    rest
                }
                '.' | '#' => word(&text[1..]).1,
                'a'..='z' => match word(text) {
                    ("if", rest) => rest,
                    (function, rest) if rest.starts_with('(') => {
                        self.functions
                            .extend(std::mem::take(&mut is_negated).then(|| "not".into()));
                        self.functions.push(function.replace('.', "_"));
                        rest
                    }
                    _ => return None,
                },
                _ => {
                    is_negated |= matches!(first, '!' | '~');
                    self.modifiers.extend((first == '*').then(|| "conj".into()));
                    &text[1..]
                }
            };
        }
        Some(is_negated)
    }
}
