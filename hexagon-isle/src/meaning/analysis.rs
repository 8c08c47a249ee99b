//! Writes as Rust the part of a meaning that the backend's analyses understand.

use super::Call;
use crate::table::{Row, camel_case};

const COMPARES: &[&str] = &["eq", "ne", "gt", "le", "gtu", "leu"];
const ARITHMETIC: &[&str] = &[
    "add", "sub", "mul", "mul_high", "add_sat", "sub_sat", "and", "or", "xor", "shl", "shr", "sar",
    "zext", "sext", "smin", "smax", "umin", "umax",
];

/// The `Expr` for a word, or for a compare's truth.
pub fn translate(row: &Row) -> Option<String> {
    let meaning = row.meaning.as_ref()?;
    match row.defs.first()?.class {
        "Word" => expression(row, meaning),
        "Pred" if COMPARES.contains(&&*meaning.name) => expression(row, meaning),
        _ => None,
    }
}

fn expression(row: &Row, call: &Call) -> Option<String> {
    let (operator, left, right) = match (&*call.name, &call.args[..]) {
        (word, []) => return leaf(row, word),
        ("if", [_, yes, no]) => ("either", expression(row, yes)?, no),
        // An extension says something even of an unknown value.
        (name @ ("zext" | "sext"), [value, bits]) => {
            (name, expression(row, value).unwrap_or("Expr::Any".into()), bits)
        }
        (name, [left, right]) if COMPARES.contains(&name) || ARITHMETIC.contains(&name) => {
            (name, expression(row, left)?, right)
        }
        _ => return None,
    };
    let (operator, right) = (camel_case(operator), expression(row, right)?);
    Some(format!("Expr::Apply(Operator::{operator}, &{left}, &{right})"))
}

fn leaf(row: &Row, word: &str) -> Option<String> {
    if let Ok(number) = word.parse::<i32>() {
        return Some(format!("Expr::Const({number})"));
    }
    let letter: char = word.parse().ok()?;
    let register = row.uses.iter().position(|used| used.letter == letter && used.class == "Word");
    let immediate = row.imms.iter().position(|immediate| immediate.letter == letter);
    register.map(|n| format!("Expr::Use({n})")).or(immediate.map(|n| format!("Expr::Imm({n})")))
}
