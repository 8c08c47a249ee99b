//! The table's relations between integer rows, as truths about their meanings.

use crate::helpers::accepts;
use crate::solver::{Answer, Solver};
use anyhow::{Error, Result};
use hexagon_isle::bits::Bits;
use hexagon_isle::{Operands, Row, Table};

#[derive(Clone, Copy)]
pub enum Relation<'a> {
    /// The outer row and the inner one.
    Joins(&'a str, &'a str),
    Opposite(&'a str),
    Commutes,
    RegisterForm(&'a Row),
    /// A packed row with a number for each lane, or `valign_imm`, beside the row with a register.
    LastOperand(&'a Row),
}

pub fn all(table: &Table) -> Vec<(&Row, Relation<'_>)> {
    let mut all = Vec::new();
    for row in table.rows.iter().filter(|row| row.has("means") && row.bytes() == 0) {
        let namesake = row.name.strip_suffix("_imm").and_then(|stem| table.row(stem).ok());
        let is_packed = |other: &&Row| other.uses.last().is_some_and(|last| last.width() != 32);
        let relations = [
            row.get("joins")
                .and_then(|both| both.split_once(','))
                .map(|(a, b)| Relation::Joins(a, b)),
            row.get("opposite").map(Relation::Opposite),
            row.has("commutes").then_some(Relation::Commutes),
            row.register_form(&table.rows).map(Relation::RegisterForm),
            namesake.filter(is_packed).map(Relation::LastOperand),
        ];
        all.extend(relations.into_iter().flatten().map(|relation| (row, relation)));
    }
    all
}

impl Relation<'_> {
    /// Says how `row` breaks the relation, if it does.
    pub fn refute(self, row: &Row, table: &Table, solver: &mut Solver) -> Result<Option<String>> {
        let operands = Operands {
            uses: row.uses.iter().map(|used| Bits::variable(used.width(), used.letter)).collect(),
            imms: row.imms.iter().map(|imm| Bits::variable(32, imm.letter)).collect(),
            memory: None,
        };
        let (what, applies, other) = self.other_side(row, &operands, table).map_err(Error::msg)?;
        let own = table.result(row, &operands).map_err(Error::msg)?;
        let differs =
            if own.width() == other.width() { !&own.equals(&other) } else { Bits::truth(true) };
        let claim = format!("`{}` is {what}", row.name);
        Ok(match solver.solve(&(&(&applies & &accepts(row, &operands.imms)) & &differs))? {
            Answer::Never => None,
            Answer::Unknown => Some(format!("; z3 cannot decide whether {claim}.\n")),
            Answer::Example(model) => {
                let values = model.0.iter().map(|(letter, value)| format!(" {letter}={value:#x}"));
                Some(format!(
                    "; The table says that {claim}, but not for{}.\n",
                    String::from_iter(values)
                ))
            }
        })
    }

    /// What `row` should equal: in words, the condition, and the value.
    fn other_side(
        self,
        row: &Row,
        operands: &Operands,
        table: &Table,
    ) -> Result<(String, Bits, Bits), String> {
        let Operands { uses, imms, .. } = operands;
        let result = |row: &Row, uses: Vec<Bits>, imms: &[Bits]| {
            table.result(row, &Operands { uses, imms: imms.to_vec(), memory: None })
        };
        let with_last = |rest: &[Bits], last: Bits| [rest, &[last]].concat();
        let always = Bits::truth(true);
        Ok(match self {
            Relation::Joins(outer, inner) => {
                let what = format!("`{outer}` of `{inner}`");
                let (outer, inner) = (table.row(outer)?, table.row(inner)?);
                let uses = uses.split_at_checked(outer.uses.len() - 1);
                let (uses, imms) =
                    uses.zip(imms.split_at_checked(outer.imms.len())).ok_or(&what)?;
                let between = result(inner, uses.1.to_vec(), imms.1)?;
                (what, always, result(outer, with_last(uses.0, between), imms.0)?)
            }
            Relation::Opposite(other) => {
                let value = !&result(table.row(other)?, uses.clone(), imms)?;
                (format!("the opposite of `{other}`"), always, value)
            }
            Relation::Commutes => {
                let value = result(row, uses.iter().rev().cloned().collect(), imms)?;
                ("the same with its operands exchanged".into(), always, value)
            }
            Relation::RegisterForm(other) => {
                let value = result(other, with_last(uses, imms[0].clone()), &[])?;
                (format!("a form of `{}`", other.name), imms[0].within(row.agrees()?), value)
            }
            Relation::LastOperand(other) => {
                let lane = match &other.name {
                    name if name.starts_with("vcmpw") => 32,
                    name if name.starts_with("vcmph") => 16,
                    _ => 8,
                };
                let count = other.uses[other.uses.len() - 1].width() / lane;
                let last = Bits::from_parts((0..count).map(|_| imms[0].low(lane)));
                (
                    format!("a form of `{}`", other.name),
                    always,
                    result(other, with_last(uses, last), &[])?,
                )
            }
        })
    }
}
