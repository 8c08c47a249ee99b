//! Turns a row's `means=` expression into the Rust that builds it.

use crate::table::{Row, camel_case};

pub fn translate(row: &Row, text: &str) -> Result<String, String> {
    match expression(row, text) {
        Some((rust, "")) => Ok(rust),
        _ => Err(format!("{}: cannot read the expression `{text}`", row.name)),
    }
}

fn expression<'a>(row: &Row, text: &'a str) -> Option<(String, &'a str)> {
    let (word, rest) = text.split_at(text.find(['(', ',', ')']).unwrap_or(text.len()));
    let Some(rest) = rest.strip_prefix('(') else {
        return Some((leaf(row, word)?, rest));
    };
    let (left, rest) = expression(row, rest)?;
    let (right, rest) = expression(row, rest.strip_prefix(',')?)?;
    let rust = format!("Expr::Apply(Operator::{}, &{left}, &{right})", camel_case(word));
    Some((rust, rest.strip_prefix(')')?))
}

fn leaf(row: &Row, word: &str) -> Option<String> {
    if word == "any" {
        return Some("Expr::Any".into());
    }
    if let Ok(number) = word.parse::<i32>() {
        return Some(format!("Expr::Const({number})"));
    }
    let letter: char = word.parse().ok()?;
    let register = row.uses.iter().position(|register| register.letter == letter);
    let immediate = row.imms.iter().position(|immediate| immediate.letter == letter);
    register.map(|n| format!("Expr::Use({n})")).or(immediate.map(|n| format!("Expr::Imm({n})")))
}
