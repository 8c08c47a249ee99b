//! An observer that keeps what a user asked to see of a compilation.

use hexagon_isa::Observer;
use std::fmt;
use std::time::{Duration, Instant};

/// Time spent, by pass, in the order in which the passes were first seen.
#[derive(Clone, Debug, Default)]
pub struct Timings(Vec<Timing>);

#[derive(Clone, Debug)]
struct Timing {
    name: &'static str,
    total: Duration,
    /// The part of the total that no pass within this one took.
    own: Duration,
}

impl Timings {
    /// Runs `work`, and charges its time to `name`.
    pub fn time<T>(&mut self, name: &'static str, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        let total = start.elapsed();
        self.add(Timing { name, total, own: total });
        result
    }

    /// Adds the times in `other` to these.
    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|timing| self.add(timing));
    }

    fn add(&mut self, timing: Timing) {
        match self.0.iter_mut().find(|known| known.name == timing.name) {
            Some(known) => {
                known.total += timing.total;
                known.own += timing.own;
            }
            None => self.0.push(timing),
        }
    }
}

impl fmt::Display for Timings {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const RULE: &str = "======== ========  ==================================";
        writeln!(f, "{RULE}\n   Total     Self  Pass\n{}", RULE.replace('=', "-"))?;
        for Timing { name, total, own } in &self.0 {
            writeln!(f, "{:8.3} {:8.3}  {name}", total.as_secs_f64(), own.as_secs_f64())?;
        }
        writeln!(f, "{RULE}")
    }
}

/// Times the passes, keeps their remarks, and keeps the IR that chosen passes leave.
#[derive(Default)]
#[non_exhaustive]
pub struct Recorder {
    /// The time that each pass took.
    pub timings: Timings,
    /// The IR after each run of a chosen pass, with the pass's name.
    pub dumps: Vec<(&'static str, String)>,
    /// What the passes said about loops, a line each, with the pass's name in front.
    pub remarks: String,
    dump_after: Vec<String>,
    keeps_remarks: bool,
    /// The passes that are running: each one's name and start, and the time that it has given
    /// to passes within it.
    running: Vec<(&'static str, Instant, Duration)>,
}

impl Recorder {
    /// Stands for every pass, in `dump_after`.
    pub const ALL_PASSES: &str = "all";

    /// A recorder that keeps the IR after the passes in `dump_after`.
    pub fn new(dump_after: &[String], keeps_remarks: bool) -> Self {
        Self { dump_after: dump_after.to_vec(), keeps_remarks, ..Self::default() }
    }

    /// Runs `work` as a pass called `name`, within which others may run.
    pub fn time<T>(&mut self, name: &'static str, work: impl FnOnce(&mut Self) -> T) -> T {
        let depth = self.running.len();
        self.pass_started(name);
        let result = work(self);
        // A pass that failed never finished.
        while self.running.len() > depth {
            self.stop_clock();
        }
        result
    }

    fn stop_clock(&mut self) {
        let Some((name, start, within)) = self.running.pop() else { return };
        let total = start.elapsed();
        self.timings.add(Timing { name, total, own: total.saturating_sub(within) });
        if let Some(outer) = self.running.last_mut() {
            outer.2 += total;
        }
    }
}

impl Observer for Recorder {
    fn pass_started(&mut self, name: &'static str) {
        self.running.push((name, Instant::now(), Duration::ZERO));
    }

    fn pass_finished(&mut self, name: &'static str, ir: &dyn fmt::Display) {
        self.stop_clock();
        if self.dump_after.iter().any(|chosen| chosen == name || chosen == Self::ALL_PASSES) {
            self.dumps.push((name, ir.to_string()));
        }
    }

    fn remark(&mut self, text: fmt::Arguments) {
        if self.keeps_remarks {
            let pass = self.running.last().map_or("", |running| running.0);
            self.remarks += &format!("{pass}: {text}\n");
        }
    }
}
