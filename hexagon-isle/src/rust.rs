//! Writes the table as Rust: the `Op` enum, and a `Row` for each of its values.

use crate::meaning::analysis;
use crate::table::{FLAGS, Immediate, Register, Row, Token, camel_case};
use std::collections::BTreeSet;

/// In the order of `AddressMode`.
const MODES: [(&str, &str); 6] = [
    ("", "Offset"),
    ("_indexed", "Indexed"),
    ("_absolute", "Absolute"),
    ("_scaled", "Scaled"),
    ("_step", "Step"),
    ("_imm", "StoreImm"),
];

pub fn table(rows: &[Row]) -> Result<String, String> {
    let table = Table { rows, names: rows.iter().map(|row| row.name.as_str()).collect() };
    let variants =
        list(rows, |row| format!("\n    /// `{}`\n    {}", row.syntax, camel_case(&row.name)));
    let all = list(rows, |row| op(&row.name));
    let entries =
        rows.iter().map(|row| table.entry(row)).collect::<Result<Vec<_>, _>>()?.join(",\n");
    let (count, candidates) = (rows.len(), candidates(rows));
    Ok(format!(
        "/// A row of the instruction table.\n\
         #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]\n\
         pub(crate) enum Op {{{variants}\n}}\n\
         impl Op {{ pub(crate) const ALL: &[Op] = &[{all}]; }}\n\
         static CANDIDATES: [&[Op]; 256] = [{candidates}];\n\
         static ROWS: [Row; {count}] = [\n{entries}\n];\n"
    ))
}

/// For each value of a word's top byte, the rows that the word may be.
fn candidates(rows: &[Row]) -> String {
    let fixed = |row: &Row| (row.mask('0') >> 24, row.mask('1') >> 24);
    let real: Vec<_> = rows.iter().map(|row| (row, fixed(row))).filter(|r| r.1 != (0, 0)).collect();
    list(0..256, |byte| {
        let matching = real.iter().filter(|(_, (zeros, ones))| byte & (zeros | ones) == *ones);
        format!("&[{}]", list(matching, |(row, _)| op(&row.name)))
    })
}

pub fn imm_field(imm: &Immediate, mask: u32) -> String {
    let Immediate { bits, scale, signed, extendable, pc_relative, .. } = imm;
    format!(
        "ImmField {{ mask: {mask:#x}, bits: {bits}, scale: {scale}, signed: {signed}, \
         extendable: {extendable}, pc_relative: {pc_relative} }}"
    )
}

pub fn op(name: &str) -> String {
    format!("Op::{}", camel_case(name))
}

pub fn list<T>(items: impl IntoIterator<Item = T>, each: impl FnMut(T) -> String) -> String {
    items.into_iter().map(each).collect::<Vec<_>>().join(", ")
}

fn option(value: Option<String>) -> String {
    value.map_or("None".into(), |value| format!("Some({value})"))
}

fn register_set(names: Option<&str>) -> String {
    let names = names.into_iter().flat_map(|names| names.split(','));
    let registers = list(names, |name| match name {
        "r27" => "Reg::PINNED".into(),
        "r28" => "Reg::SCRATCH".into(),
        "r29" => "Reg::SP".into(),
        "r30" => "Reg::FP".into(),
        "r31" => "Reg::LR".into(),
        other => format!("Reg::{}", other.to_uppercase()),
    });
    format!("RegSet::of(&[{registers}])")
}

/// The sets of functional units, from a list such as `mpy0+mpy1,shift+permute`.
fn units(sets: Option<&str>) -> Result<String, String> {
    const NAMES: [&str; 6] = ["mpy0", "mpy1", "shift", "permute", "load", "store"];
    let bit = |name| NAMES.iter().position(|&known| known == name).map(|index| 1 << index);
    let masks = sets.into_iter().flat_map(|sets| sets.split(',')).map(|set| {
        set.split('+').map(bit).sum::<Option<u8>>().ok_or(format!("unknown unit in `{set}`"))
    });
    let masks = masks.collect::<Result<Vec<_>, _>>()?;
    Ok(format!("&[{}]", list(masks, |mask| format!("Units({mask})"))))
}

struct Table<'a> {
    rows: &'a [Row],
    names: BTreeSet<&'a str>,
}

impl Table<'_> {
    fn relative(&self, name: &str) -> String {
        option(self.names.contains(name).then(|| op(name)))
    }

    /// The addressing mode of a load or store, and the rows of all its modes.
    fn addressing(&self, row: &Row) -> Option<String> {
        let plain = row.name.trim_end_matches("_if").trim_end_matches("_new");
        let (stem, mode) = MODES.iter().rev().find_map(|(suffix, mode)| {
            let stem = plain.strip_suffix(suffix)?;
            self.names.contains(format!("{stem}_step").as_str()).then_some((stem, mode))
        })?;
        let family = list(MODES, |(suffix, _)| self.relative(&format!("{stem}{suffix}")));
        Some(format!("(AddressMode::{mode}, &[{family}])"))
    }

    /// Each operation that can be joined to `row` as its last operand, and the row that does both.
    fn joined(&self, row: &Row) -> String {
        let joined = self.rows.iter().filter_map(|both| {
            let (outer, inner) = both.get("joins")?.split_once(',')?;
            (outer == row.name).then(|| format!("({}, {})", op(inner), op(&both.name)))
        });
        list(joined, |pair| pair)
    }

    fn entry(&self, row: &Row) -> Result<String, String> {
        let operands: Vec<&Register> = row.defs.iter().chain(&row.uses).collect();
        let regs = list(operands.iter().enumerate(), |(index, register)| {
            let tied = row.defs.iter().position(|def| def == *register).filter(|&def| def != index);
            format!(
                "RegField {{ class: Class::{}, mask: {:#x}, tied: {tied:?}, new_value: {} }}",
                register.class,
                row.mask(register.letter),
                register.new_value
            )
        });
        let imms = list(&row.imms, |imm| imm_field(imm, row.mask(imm.letter)));
        let syntax = list(&row.tokens, |token| match token {
            Token::Text(text) => format!("Token::Text({text:?})"),
            Token::Mark(name) => format!("Token::{name}"),
            Token::Register(this) => {
                format!("Token::Reg({})", operands.iter().take_while(|that| **that != this).count())
            }
            Token::Immediate(this) => {
                format!("Token::Imm({})", row.imms.iter().take_while(|that| *that != this).count())
            }
        });
        let slots: u32 =
            row.get("slots").unwrap_or("").bytes().map(|slot| 1 << (slot - b'0')).sum();
        let fused = self.rows.iter().filter(|other| other.get("fuses") == Some(&row.name));
        let register_form = row.register_form(self.rows);
        if row.has("agrees") && register_form.is_none() {
            return Err(format!("{}: `agrees` needs a register form", row.name));
        }
        let with_immediate = self.rows.iter().find(|other| {
            other.name.strip_suffix("_imm") == Some(&row.name)
                && other.register_form(self.rows).is_some()
        });
        let hex = |letter| format!("{:#x}", row.mask(letter));
        let has_ties = row.uses.iter().any(|read| row.defs.contains(read));
        let fields = [
            ("has_ties", has_ties.to_string()),
            ("name", format!("{:?}", row.name)),
            ("syntax", format!("&[{syntax}]")),
            ("spelling", format!("{:?}", row.syntax)),
            ("bits", hex('1')),
            ("fixed_mask", format!("{:#x}", row.mask('0') | row.mask('1'))),
            ("guard_mask", hex('g')),
            ("negation_mask", hex('N')),
            ("dot_new_mask", hex('W')),
            ("hint_mask", hex('T')),
            ("regs", format!("&[{regs}]")),
            ("defs", row.defs.len().to_string()),
            ("imms", format!("&[{imms}]")),
            ("kind", format!("Kind::{}", camel_case(row.kind()))),
            ("slots", format!("Slots({slots})")),
            ("units", units(row.get("units"))?),
            ("since", row.get("since").unwrap_or("66").into()),
            ("bytes", row.get("bytes").unwrap_or("0").into()),
            ("reads", register_set(row.get("reads"))),
            ("writes", register_set(row.get("writes"))),
            ("predicated", self.relative(&format!("{}_if", row.name))),
            ("new_value", self.relative(&format!("{}_new", row.name))),
            ("opposite", option(row.get("opposite").map(op))),
            ("fused_jumps", format!("&[{}]", list(fused, |other| op(&other.name)))),
            ("joined", format!("&[{}]", self.joined(row))),
            ("register_form", option(register_form.map(|other| op(&other.name)))),
            ("immediate_form", option(with_immediate.map(|other| op(&other.name)))),
            ("agrees", format!("{:?}", row.agrees()?)),
            ("fixed", option(row.get("fixed").map(Into::into))),
            ("addressing", option(self.addressing(row))),
            ("means", option(analysis::translate(row).map(|rust| format!("&{rust}")))),
        ];
        let fields = list(fields, |(name, value)| format!("{name}: {value}"));
        let flags = list(FLAGS, |flag| format!("{flag}: {}", row.has(flag)));
        Ok(format!("Row {{ {fields}, {flags} }}"))
    }
}

#[cfg(test)]
mod tests {
    use crate::table::{Token, register};

    #[test]
    fn the_syntax_has_room_for_hvx() {
        let class = |text| match register(text) {
            Some((Token::Register(found), ".h")) => (found.class, found.new_value),
            _ => panic!("`{text}` is no register"),
        };
        let expected =
            [("Vector", false), ("VectorPair", false), ("VectorPred", false), ("Vector", true)];
        assert_eq!(["Vu.h", "Vdd.h", "Qt.h", "Os.h"].map(class), expected);
        assert_eq!(super::units(Some("mpy0+mpy1,shift")).unwrap(), "&[Units(3), Units(4)]");
        assert!(super::units(Some("adder")).is_err());
    }
}
