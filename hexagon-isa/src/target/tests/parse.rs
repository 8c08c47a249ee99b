//! An assembler for tests, which checks nothing and keeps the order that it is given.

use super::{encode_packet, encode_with_duplex, real_ops};
use crate::target::{Op, Reg, Token, Word};
use alloc::vec::Vec;

/// Assembles one packet a line. ` | ` separates instructions, and `:endloop0`, `:endloop1` or
/// `:duplex` may follow the last. A branch target is a distance, as in `jump .+8`.
pub(crate) fn assemble(source: &str) -> Vec<u8> {
    let lines = source.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.flat_map(packet).collect()
}

fn packet(line: &str) -> Vec<u8> {
    let mut words: Vec<Word> = Vec::new();
    for text in line.split(" :").next().unwrap().split(" | ") {
        let word = real_ops().find_map(|op| word_of(op, text));
        let mut word = word.unwrap_or_else(|| panic!("no row has the form `{text}`"));
        if let Some(operand) = word.op.row().new_value_operand() {
            let writes = |other: &Word| other.written().any(|r| r.overlaps(word.regs[operand]));
            word.distance = words.iter().rev().position(writes).unwrap_or(words.len()) as u8 + 1;
        }
        words.push(word);
    }
    match line.ends_with(":duplex") {
        true => encode_with_duplex(&words).expect("a duplex"),
        false => encode_packet(&words, None, [":endloop0", ":endloop1"].map(|m| line.contains(m))),
    }
}

fn skip(text: &mut &str, prefix: &str) -> bool {
    text.strip_prefix(prefix).map(|rest| *text = rest).is_some()
}

fn number(text: &mut &str) -> Option<i32> {
    let rest = text.trim_start_matches(['+', '-']).trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = &text[..text.len() - rest.len()];
    *text = rest;
    digits.parse().ok()
}

fn register(text: &mut &str) -> Option<Reg> {
    if skip(text, "p") {
        return Some(Reg::pred(number(text)? as u32));
    }
    let first = skip(text, "r").then(|| number(text))?? as u32;
    Some(if skip(text, ":") { Reg::pair(number(text)? as u32) } else { Reg::word(first) })
}

fn word_of(op: Op, mut text: &str) -> Option<Word> {
    let (row, mut word, text) = (op.row(), Word::new(op), &mut text);
    for token in row.syntax {
        match *token {
            Token::Text(expected) => skip(text, expected).then_some(())?,
            Token::Reg(index) => word.regs[usize::from(index)] = register(text)?,
            Token::Guard => word.guard = register(text)?,
            Token::Negation => word.negated = skip(text, "!"),
            Token::DotNew => word.dot_new = skip(text, ".new"),
            Token::Hint => word.taken = !skip(text, "nt") && skip(text, "t"),
            Token::Imm(index) => {
                word.extended |= skip(text, "##");
                *text = text.trim_start_matches(['#', '.']);
                word.imms[usize::from(index)] = number(text)?;
            }
        }
    }
    for (index, field) in row.regs.iter().enumerate() {
        word.regs[index] = word.regs[field.tied.map_or(index, usize::from)];
    }
    word.distance = row.new_value_operand().is_some().into();
    (text.is_empty() && word.encode().is_some()).then_some(word)
}
