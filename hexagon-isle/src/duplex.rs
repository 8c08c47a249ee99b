//! Writes the sub-instructions as Rust, by reading each one's syntax beside that of its full row.

use crate::rust::{imm_field, list, op};
use crate::table::{self, Row, Token, pattern_mask};
use std::collections::BTreeMap;
use std::path::Path;

/// `SUBS`, and the function `subs_of`, which gives the indices there of a row's abbreviations.
pub fn table(file: &Path, rows: &[Row]) -> Result<String, String> {
    let (mut entries, mut indices) = (Vec::new(), BTreeMap::<String, Vec<usize>>::new());
    table::for_each_line(file, |line, group| {
        let [name, pattern, syntax] = table::cells(line)[..] else {
            return Err("expected `name | pattern | syntax`".into());
        };
        let row = rows.iter().find(|row| row.name == name).ok_or("no row has this name")?;
        let pattern: Vec<char> = pattern.chars().filter(|&c| c != ' ').collect();
        if pattern.len() != 13 {
            return Err("the pattern needs 13 bits".into());
        }
        let operands = operands(row, &pattern, syntax)
            .ok_or_else(|| format!("this is no form of `{}`", row.syntax))?;
        let (ones, zeros) = (pattern_mask(&pattern, '1'), pattern_mask(&pattern, '0'));
        indices.entry(op(name)).or_default().push(entries.len());
        entries.push(format!(
            "\nSub {{ op: {}, group: Group::{group}, bits: {ones:#x}, fixed_mask: {:#x}, {operands} }}",
            op(name),
            ones | zeros
        ));
        Ok(())
    })?;
    Ok(format!(
        "static SUBS: [Sub; {}] = [{}];\n\
         fn subs_of(op: Op) -> &'static [usize] {{ match op {{ {}, _ => &[] }} }}\n",
        entries.len(),
        entries.join(","),
        list(indices, |(op, found)| format!("{op} => &{found:?}"))
    ))
}

/// Splits `text` after a number that has `prefix` before it.
fn literal<'a>(text: &'a str, prefix: &str) -> Option<(i32, &'a str)> {
    let text = text.strip_prefix(prefix)?;
    let rest = text.trim_start_matches(|c: char| c == '-' || c.is_ascii_digit());
    Some((text[..text.len() - rest.len()].parse().ok()?, rest))
}

fn operands(row: &Row, pattern: &[char], mut syntax: &str) -> Option<String> {
    let (mut regs, mut imms) = (BTreeMap::new(), Vec::new());
    let (negated, dot_new) = (syntax.contains('!'), syntax.contains(".new"));
    for token in &row.tokens {
        syntax = match token {
            Token::Text(text) => syntax.strip_prefix(text.as_str())?,
            Token::Mark("Guard") => syntax.strip_prefix("p0")?,
            Token::Mark("Hint") => syntax.strip_prefix("nt")?,
            Token::Mark("Negation") => syntax.trim_start_matches('!'),
            Token::Mark(_) => syntax.trim_start_matches(".new"),
            Token::Register(full) => {
                let (operand, rest) = match table::register(syntax) {
                    Some((Token::Register(short), rest)) => {
                        (format!("Field({:#x})", pattern_mask(pattern, short.letter)), rest)
                    }
                    _ => {
                        let (number, rest) = literal(syntax, "r").or(literal(syntax, "p"))?;
                        (format!("Fixed(Reg::physical(Class::{}, {number}))", full.class), rest)
                    }
                };
                regs.insert(full.letter, operand);
                rest
            }
            Token::Immediate(_) => {
                let (operand, rest) = match table::immediate(syntax) {
                    Some((Token::Immediate(short), rest)) => {
                        let field = imm_field(&short, pattern_mask(pattern, short.letter));
                        (format!("Field({field})"), rest)
                    }
                    _ => literal(syntax, "#").map(|(n, rest)| (format!("Fixed({n})"), rest))?,
                };
                imms.push(operand);
                rest
            }
        };
    }
    let regs = list(row.defs.iter().chain(&row.uses), |r| format!("Operand::{}", regs[&r.letter]));
    let imms = list(imms, |operand| format!("Operand::{operand}"));
    syntax.is_empty().then(|| {
        format!("regs: &[{regs}], imms: &[{imms}], negated: {negated}, dot_new: {dot_new}")
    })
}
