//! Asks z3 whether a truth can hold.

use crate::abstraction;
use anyhow::{Context, Result, bail};
use hexagon_isle::bits::{Binary, Bits, Form};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

/// The hardest proof takes a small part of this.
const PATIENCE_MILLISECONDS: u32 = 120_000;

pub enum Answer {
    Never,
    Example(Model),
    Unknown,
}

/// A value for each variable. One that it lacks does not matter, and is zero.
#[derive(Default)]
pub struct Model(pub BTreeMap<String, u128>);

impl Model {
    pub fn evaluate(&self, value: &Bits) -> Bits {
        abstraction::rewrite(value, &mut |part| match part.form() {
            Form::Variable(name) => part.like(self.0.get(name).map_or(0, |&value| value as i128)),
            _ => part,
        })
    }
}

/// A z3 process, started at the first question.
#[derive(Default)]
pub struct Solver {
    process: Option<(Child, BufReader<ChildStdout>)>,
    /// Paths often differ only in what does not change their question.
    refuted: HashSet<String>,
}

impl Solver {
    /// Tries first with no multipliers or dividers, which z3 cannot compare at these widths.
    pub fn solve(&mut self, truth: &Bits) -> Result<Answer> {
        if let Some(looser) = abstraction::loosen(truth)
            && let Answer::Never = self.solve_exactly(&looser)?
        {
            return Ok(Answer::Never);
        }
        self.solve_exactly(truth)
    }

    pub fn solve_exactly(&mut self, truth: &Bits) -> Result<Answer> {
        let mut script = Script::default();
        let name = script.name(truth);
        let question = format!("{}(assert (= {name} #b1))", script.text);
        if self.refuted.contains(&question) {
            return Ok(Answer::Never);
        }
        // Sorted, two sums of the same terms are one.
        let tactic = "(then (using-params simplify :bv_sort_ac true) qfbv)";
        let check = format!("(check-sat-using (try-for {tactic} {PATIENCE_MILLISECONDS}))");
        let answer = self.ask(&format!("(pop) (push) {question} {check}"))?;
        match &*answer {
            "unsat" => {
                self.refuted.insert(question);
                Ok(Answer::Never)
            }
            "sat" => {
                let values = script.variables.into_iter().map(|name| {
                    let text = self.ask(&format!("(eval |{name}| :completion true)"))?;
                    Ok((name, number(&text).with_context(|| format!("z3 said `{text}`"))?))
                });
                Ok(Answer::Example(Model(values.collect::<Result<_>>()?)))
            }
            "unknown" => Ok(Answer::Unknown),
            other => bail!("z3 said `{other}`"),
        }
    }

    fn ask(&mut self, commands: &str) -> Result<String> {
        let (child, answers) = match &mut self.process {
            Some(process) => process,
            none => none.insert(start().context("cannot run `z3`; `scripts/prove` installs it")?),
        };
        let input = child.stdin.as_mut().expect("it is a pipe");
        input.write_all(format!("{commands}\n").as_bytes()).context("z3 has stopped")?;
        let mut answer = String::new();
        answers.read_line(&mut answer)?;
        Ok(answer.trim().into())
    }
}

fn number(text: &str) -> Option<u128> {
    match text.split_at_checked(2)? {
        ("#x", digits) => u128::from_str_radix(digits, 16).ok(),
        ("#b", digits) => u128::from_str_radix(digits, 2).ok(),
        _ => None,
    }
}

fn start() -> Result<(Child, BufReader<ChildStdout>)> {
    let mut child =
        Command::new("z3").arg("-in").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    child.stdin.as_mut().expect("it is a pipe").write_all(b"(set-logic QF_BV) (push)\n")?;
    let answers = BufReader::new(child.stdout.take().expect("it is a pipe"));
    Ok((child, answers))
}

impl Drop for Solver {
    fn drop(&mut self) {
        if let Some((child, _)) = &mut self.process {
            // This closes its input, which ends it.
            let _ = child.wait();
        }
    }
}

/// SMT-LIB that gives each part of a value a name.
#[derive(Default)]
struct Script {
    text: String,
    names: HashMap<*const Form, String>,
    variables: Vec<String>,
}

impl Script {
    fn name(&mut self, value: &Bits) -> String {
        if let Some(name) = self.names.get(&(value.form() as _)) {
            return name.clone();
        }
        let (width, sort) = (value.width(), format!("(_ BitVec {})", value.width()));
        let body = match value.form() {
            Form::Constant(number) => return format!("(_ bv{number} {width})"),
            Form::Variable(name) => {
                if !self.variables.contains(name) {
                    self.text += &format!("(declare-const |{name}| {sort})");
                    self.variables.push(name.clone());
                }
                return format!("|{name}|");
            }
            Form::Binary(op, a, b) => binary(*op, &self.name(a), &self.name(b)),
            Form::If(truth, a, b) => {
                format!("(ite (= {} #b1) {} {})", self.name(truth), self.name(a), self.name(b))
            }
            Form::Slice(whole, start) => {
                format!("((_ extract {} {start}) {})", start + width - 1, self.name(whole))
            }
            Form::Concat(high, low) => format!("(concat {} {})", self.name(high), self.name(low)),
            Form::SignExtend(narrow) => {
                format!("((_ sign_extend {}) {})", width - narrow.width(), self.name(narrow))
            }
        };
        let name = format!("t{}", self.names.len());
        self.text += &format!("(define-fun {name} () {sort} {body})");
        self.names.insert(value.form(), name.clone());
        name
    }
}

fn binary(op: Binary, a: &str, b: &str) -> String {
    let name = match op {
        Binary::Eq => return format!("(ite (= {a} {b}) #b1 #b0)"),
        Binary::Gt => return format!("(ite (bvsgt {a} {b}) #b1 #b0)"),
        Binary::Gtu => return format!("(ite (bvugt {a} {b}) #b1 #b0)"),
        Binary::Shr => "lshr".into(),
        Binary::Sar => "ashr".into(),
        _ => format!("{op:?}").to_lowercase(),
    };
    format!("(bv{name} {a} {b})")
}
