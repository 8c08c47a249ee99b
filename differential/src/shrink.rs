//! Makes a failing case small, by generating it again with more and more parts left out, and then
//! as `clif-util bugpoint` does.

use crate::case::Case;
use crate::generate::Omitted;
use crate::judge::Verdict;
use crate::settings;
use anyhow::Result;
use std::mem::discriminant;

/// A filetest that fails in the same way as `seed` does, with a comment that says how.
pub fn shrink(
    seed: u64,
    mut settings: Vec<String>,
    judge: impl Fn(&Case, &[String]) -> Result<Verdict>,
) -> Result<String> {
    let mut omitted = Omitted::new();
    let mut case = Case::new(seed, &settings, &omitted);
    let mut verdict = judge(&case, &settings)?;
    let kind = discriminant(&verdict);
    let still_fails = |settings: &[String], omitted: &Omitted| {
        let case = Case::new(seed, settings, omitted);
        let verdict = judge(&case, settings)?;
        anyhow::Ok((discriminant(&verdict) == kind).then_some((case, verdict)))
    };

    let mut has_shrunk = true;
    while std::mem::take(&mut has_shrunk) {
        for part in case.parts.clone() {
            if case.parts.contains(&part) {
                omitted.insert(part);
                match still_fails(&settings, &omitted)? {
                    Some(smaller) => ((case, verdict), has_shrunk) = (smaller, true),
                    None => _ = omitted.remove(&part),
                }
            }
        }
        for index in (0..settings.len()).rev() {
            let fewer = [&settings[..index], &settings[index + 1..]].concat();
            if let Some(smaller) = still_fails(&fewer, &omitted)? {
                ((case, verdict), settings, has_shrunk) = (smaller, fewer, true);
            }
        }
    }

    let functions = hexagon_filetests::reduce(case.functions.clone(), |functions| {
        Ok(discriminant(&judge(&case.with_functions(functions), &settings)?) == kind)
    })?;
    let smallest = case.with_functions(&functions);
    if smallest.functions != case.functions {
        (verdict, case) = (judge(&smallest, &settings)?, smallest);
    }

    let switches = settings::passes().into_iter().map(|name| format!("{name}=false"));
    let mut cures = Vec::new();
    for setting in switches.chain(["opt_level=none".into()]) {
        if judge(&case, &[&settings[..], std::slice::from_ref(&setting)].concat())?
            == Verdict::Agrees
        {
            cures.push(setting);
        }
    }
    let cures = if cures.is_empty() { "no setting".into() } else { cures.join(" or ") };
    let comment = format!("Seed {seed}: {verdict}\nIt passes with {cures}.");
    let comment: String = comment.lines().map(|line| format!(";; {line}\n")).collect();
    Ok(format!("{comment}\n{}", case.filetest(&settings)))
}
