//! Runs random functions under QEMU, with random settings, and compares them with Cranelift's
//! interpreter. Each difference is shrunk to a small filetest.

mod case;
mod coverage;
mod generate;
mod judge;
mod memory;
mod settings;
mod shrink;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result, bail, ensure};
use case::Case;
use clap::Parser;
use coverage::Coverage;
use hexagon_filetests::for_each_in_order;
use judge::{Tally, Verdict};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::PathBuf;

/// How many seeds share their settings, and one emulator process.
const BATCH: u64 = 40;

/// Compares the Hexagon backend with Cranelift's interpreter on random functions
#[derive(Parser)]
struct Options {
    /// How many functions to try
    #[arg(default_value_t = 50_000)]
    count: u64,
    /// The first seed; a seed decides a function, its arguments and its settings
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// A setting to apply after the random ones
    #[arg(long = "set", value_name = "SETTING")]
    settings: Vec<String>,
    /// Stop after this many differences
    #[arg(long, default_value_t = 3)]
    max_failures: usize,
    /// List the differences without shrinking them
    #[arg(long)]
    no_shrink: bool,
    /// Print each function as a filetest, and run nothing under the emulator
    #[arg(long)]
    print: bool,
    /// List the passes that changed no function, and the table rows that were never emitted
    #[arg(long, conflicts_with = "print")]
    coverage: bool,
    /// The folder for the filetests of the differences
    #[arg(short, long, default_value = "target/differential")]
    output: PathBuf,
    /// The number of threads [default: one for each core]
    #[arg(short = 'j')]
    threads: Option<NonZeroUsize>,
}

fn main() -> Result<()> {
    let (tally, _) = run(&Options::parse())?;
    ensure!(tally.differences == 0, "the backend and the interpreter differ");
    Ok(())
}

impl Options {
    fn batches(&self) -> Result<Vec<Range<u64>>> {
        let end = self.seed.checked_add(self.count).context("the seeds run past 2^64")?;
        let numbers = self.seed / BATCH..end.div_ceil(BATCH);
        Ok(numbers
            .map(|n| (n * BATCH).max(self.seed)..(n * BATCH).saturating_add(BATCH).min(end))
            .collect())
    }

    fn settings_for(&self, seed: u64) -> Vec<String> {
        [settings::random(seed / BATCH), self.settings.clone()].concat()
    }
}

fn run(options: &Options) -> Result<(Tally, Coverage)> {
    let (batches, mut tally) = (options.batches()?, Tally::default());
    let mut coverage = Coverage::default();
    if options.print {
        for seed in batches.into_iter().flatten() {
            let settings = options.settings_for(seed);
            println!("{}", Case::new(seed, &settings, &Default::default()).filetest(&settings));
        }
        return Ok((tally, coverage));
    }
    let work = |(): &mut (), seeds: &Range<u64>| {
        let settings = options.settings_for(seeds.start);
        let cases = seeds.clone().map(|seed| Case::new(seed, &settings, &Default::default()));
        let mut cases: Vec<Case> = cases.collect();
        // Long loops go last: the others may read what they leave beyond the windows.
        cases.sort_by_key(|case| case.has_margin);
        let verdicts = judge::judge(&cases, &settings)?;
        let judged: Vec<_> = cases.into_iter().zip(verdicts).collect();
        let covered =
            if options.coverage { cover(&judged, &settings)? } else { Coverage::default() };
        anyhow::Ok((judged, covered))
    };
    let result = for_each_in_order(&batches, options.threads, work, |_, batch| {
        let (judged, covered) = batch?;
        coverage.merge(covered);
        for (case, verdict) in judged {
            tally.count(&case, &verdict);
            if verdict != Verdict::Agrees {
                report(options, &case, &verdict)?;
            }
            if tally.differences >= options.max_failures.max(1) {
                bail!("stopped at seed {}", case.seed);
            }
        }
        Ok(())
    });
    println!("{tally}");
    if options.coverage {
        print!("{coverage}");
    }
    result.map(|()| (tally, coverage))
}

/// Only the cases that were run, and agreed, count.
fn cover(judged: &[(Case, Verdict)], settings: &[String]) -> Result<Coverage> {
    let (backend, mut coverage) = (settings::backend(settings)?, Coverage::default());
    for (case, verdict) in judged {
        if *verdict == Verdict::Agrees && !case.trials.is_empty() {
            case.functions.iter().try_for_each(|function| coverage.add(&backend, function))?;
        }
    }
    Ok(coverage)
}

fn report(options: &Options, case: &Case, verdict: &Verdict) -> Result<()> {
    let settings = options.settings_for(case.seed);
    println!("seed {} [{}]: {verdict}", case.seed, settings.join(" "));
    if !options.no_shrink {
        let path = options.output.join(format!("{}.clif", case.seed));
        let text = shrink::shrink(case.seed, settings, judge::judge_one)?;
        std::fs::create_dir_all(&options.output)
            .and_then(|()| std::fs::write(&path, text))
            .with_context(|| format!("cannot write {}", path.display()))?;
        println!("  shrunk to {}", path.display());
    }
    Ok(())
}
