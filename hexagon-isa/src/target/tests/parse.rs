//! An assembler for tests, which checks nothing and keeps the order that it is given.

use super::{distance_to, encode_packet, encode_with_duplex, real_ops};
use crate::target::{Class, Op, Reg, Token, Word};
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
            let beyond = words.len() as u8 + 1;
            word.distance = distance_to(word.regs[operand], &words).unwrap_or(beyond);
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
    let banks = [
        ("r", [Class::Word, Class::Pair]),
        ("v", [Class::Vector, Class::VectorPair]),
        ("p", [Class::Pred; 2]),
        ("q", [Class::VectorPred; 2]),
    ];
    let (_, [single, pair]) = banks.into_iter().find(|bank| skip(text, bank.0))?;
    let first = number(text)?;
    let (class, number) = if skip(text, ":") { (pair, number(text)?) } else { (single, first) };
    Some(Reg::physical(class, number as u32))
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
                let scale = if row.is_hvx() { row.imms[usize::from(index)].scale } else { 0 };
                word.imms[usize::from(index)] = number(text)? << scale;
            }
        }
    }
    for (index, field) in row.regs.iter().enumerate() {
        word.regs[index] = word.regs[field.tied.map_or(index, usize::from)];
    }
    word.distance = u8::from(row.new_value_operand().is_some()) << u8::from(row.is_hvx());
    (text.is_empty() && word.encode().is_some()).then_some(word)
}
