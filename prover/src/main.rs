//! Proves the scalar integer lowering rules and the table's relations. `docs/proofs.md` says how.

mod abstraction;
mod clif;
mod execute;
mod filetest;
mod goal;
mod helpers;
mod path;
mod relations;
mod rules;
mod solver;
#[cfg(test)]
mod tests;

use anyhow::{Context, Error, Result};
use clap::Parser;
use goal::Goal;
use hexagon_filetests::for_each_in_order;
use hexagon_isle::Table;
use rules::Rules;
use solver::Solver;
use std::collections::BTreeSet;
use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/proofs.md");

/// Proves the scalar integer lowering rules and the table's relations with z3
#[derive(Parser)]
struct Options {
    /// The folder of the ISLE rules
    #[arg(long, default_value = hexagon_isle::RULES_FOLDER, hide_default_value = true)]
    rules: PathBuf,
    /// The number of threads [default: one for each core]
    #[arg(short = 'j')]
    threads: Option<NonZeroUsize>,
}

#[derive(Default)]
struct Tally {
    proved: usize,
    failed: usize,
    not_covered: usize,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{} proved, {} failed, {} not covered",
            self.proved, self.failed, self.not_covered
        )
    }
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let table = Table::read().map_err(Error::msg)?;
    let manual = std::fs::read_to_string(MANUAL).context(MANUAL)?;
    let rules = Rules::read(&options.rules, &manual)?;
    let print = &mut |text: &str| println!("{text}");
    let rules = prove_rules(&rules, &table, &Goal::all(), options.threads, print)?;
    let relations = prove_relations(&table, options.threads, print)?;
    let (proved, failed) = (rules.proved + relations.proved, rules.failed + relations.failed);
    println!("Scalar integer rules: {rules}\nRelations between integer rows: {relations}");
    println!("{}", Tally { proved, failed, ..rules });
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A rule is proved if some input reaches it, and every path through it is right.
fn prove_rules(
    rules: &Rules,
    table: &Table,
    goals: &[Goal],
    threads: Option<NonZeroUsize>,
    print: &mut dyn FnMut(&str),
) -> Result<Tally> {
    let (mut reached, mut failed) = (BTreeSet::new(), BTreeSet::new());
    let prove = |solver: &mut Solver, goal: &Goal| goal.prove(rules, table, solver);
    for_each_in_order(goals, threads, prove, |_, findings| {
        let findings = findings?;
        reached.extend(findings.reached);
        if let Some(failure) = findings.failure {
            print(&failure.text);
            failed.extend(failure.rules);
        }
        Ok(())
    })?;
    let mut tally = Tally { not_covered: rules.not_covered.len(), ..Tally::default() };
    for name in rules.scalar.difference(&rules.not_covered) {
        let is_proved = reached.contains(&**name) && !failed.contains(&**name);
        *(if is_proved { &mut tally.proved } else { &mut tally.failed }) += 1;
        // The search stops at a goal's first failure, and may not have come to this rule.
        if !is_proved && failed.is_empty() {
            print(&format!("; No proof reaches `{name}`, and docs/proofs.md does not list it."));
        }
    }
    Ok(tally)
}

fn prove_relations(
    table: &Table,
    threads: Option<NonZeroUsize>,
    print: &mut dyn FnMut(&str),
) -> Result<Tally> {
    let mut tally = Tally::default();
    for_each_in_order(
        &relations::all(table),
        threads,
        |solver: &mut Solver, (row, relation)| relation.refute(row, table, solver),
        |_, refutation| {
            match refutation? {
                Some(text) => {
                    print(&text);
                    tally.failed += 1;
                }
                None => tally.proved += 1,
            }
            Ok(())
        },
    )?;
    Ok(tally)
}
