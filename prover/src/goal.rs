//! What is to be proved of the rules, and the search through every path.

use crate::clif::{Access, Behaviour, extend};
use crate::execute::{Execution, Item};
use crate::filetest;
use crate::helpers::predicate_of;
use crate::path::{INTEGERS, Path, Stop, control_types};
use crate::rules::Rules;
use crate::solver::{Answer, Solver};
use anyhow::Result;
use cranelift_codegen::ir::{Opcode, Type, types};
use hexagon_isle::Table;
use hexagon_isle::bits::Bits;
use std::collections::BTreeSet;

/// The two lemmas are about terms with hundreds of paths, which would multiply their callers'.
#[derive(Clone, Copy, Debug)]
pub enum Goal {
    /// `lower` gives code that does what this instruction does, at this controlling type.
    Lower(Opcode, Type),
    /// `nonzero` gives a predicate of 0 or 0xff that says whether its value is not zero.
    Nonzero(Type),
    /// If `is_widened` holds of an i64, that is its low word extended, with a sign or without.
    IsWidened(bool),
}

#[derive(Default)]
pub struct Findings<'a> {
    /// The rules that some input reaches, on a path that is right.
    pub reached: BTreeSet<&'a str>,
    pub failure: Option<Failure<'a>>,
}

/// The first path of a goal that has no proof.
pub struct Failure<'a> {
    pub rules: BTreeSet<&'a str>,
    pub text: String,
    is_refuted: bool,
}

impl Goal {
    pub fn all() -> Vec<Goal> {
        let at_each_type =
            |&opcode| control_types(opcode).into_iter().map(move |ty| Goal::Lower(opcode, ty));
        let lemmas =
            INTEGERS.map(Goal::Nonzero).into_iter().chain([false, true].map(Goal::IsWidened));
        lemmas.chain(Opcode::all().iter().flat_map(at_each_type)).collect()
    }

    pub fn prove<'a>(
        self,
        rules: &'a Rules,
        table: &'a Table,
        solver: &mut Solver,
    ) -> Result<Findings<'a>> {
        let mut findings = self.search(rules, table, solver, true)?;
        if let Some(failure) = findings.failure.as_mut().filter(|failure| failure.is_refuted) {
            // A filetest must take the very path, so it needs an instruction, and no lemma.
            let user = match self {
                Goal::Lower(..) => self,
                Goal::Nonzero(_) => Goal::Lower(Opcode::Bmask, types::I32),
                Goal::IsWidened(_) => Goal::Lower(Opcode::Imul, types::I64),
            };
            if let Some(whole) = user.search(rules, table, solver, false)?.failure {
                failure.text = whole.text;
            }
        }
        Ok(findings)
    }

    fn search<'a>(
        self,
        rules: &'a Rules,
        table: &'a Table,
        solver: &mut Solver,
        uses_lemmas: bool,
    ) -> Result<Findings<'a>> {
        let (mut findings, mut next) = (Findings::default(), Some(Path::default()));
        while let Some(path) = next {
            let mut execution = Execution::new(rules, table, path, uses_lemmas);
            let outcome = self.run(&mut execution);
            let Execution { path, taken, is_encodable, .. } = execution;
            next = path.next();
            let (is_right, why) = match outcome {
                Ok(is_right) => (is_right, None),
                Err(Stop::Fault(why)) => (Bits::truth(false), Some(why)),
                Err(Stop::Skip) => continue,
            };
            let is_wrong = &path.assumptions() & &!&(&is_right & &is_encodable);
            let names = Vec::from_iter(taken.iter().copied()).join(", ");
            let answer = solver.solve(&path.substitute(&is_wrong))?;
            let is_refuted = matches!(answer, Answer::Example(_));
            let text = match answer {
                Answer::Never => {
                    let is_news = !taken.is_subset(&findings.reached);
                    if is_news
                        && let Answer::Example(_) = solver.solve_exactly(&path.assumptions())?
                    {
                        findings.reached.extend(taken);
                    }
                    continue;
                }
                Answer::Unknown => format!("; z3 cannot decide the path through {names}.\n"),
                Answer::Example(model) => {
                    let model =
                        match solver.solve_exactly(&(&is_wrong & &filetest::can_run(&path)))? {
                            Answer::Example(better) => better,
                            _ => model,
                        };
                    let why =
                        why.unwrap_or_else(|| match model.evaluate(&is_encodable).unsigned() {
                            Some(0) => "an immediate is out of range".into(),
                            _ => "the code does something else".into(),
                        });
                    let test =
                        matches!(self, Goal::Lower(..)).then(|| filetest::write(&path, &model));
                    format!("; Through {names}: {why}.\n{}", test.unwrap_or_default())
                }
            };
            findings.failure = Some(Failure { rules: taken, text, is_refuted });
            break;
        }
        Ok(findings)
    }

    /// Whether the path that `execution` takes is right.
    fn run(self, execution: &mut Execution) -> Result<Bits, Stop> {
        let path = &mut execution.path;
        let (name, args) = match self {
            Goal::Lower(opcode, ty) => ("lower", vec![Item::Inst(path.new_inst(opcode, ty)?)]),
            Goal::Nonzero(ty) => ("nonzero", vec![Item::Value(path.new_value(ty))]),
            Goal::IsWidened(signed) => {
                ("is_widened", vec![sign(signed), Item::Value(path.new_value(types::I64))])
            }
        };
        let term = execution.rules.term_named(name).ok_or(format!("no term is `{name}`"))?;
        // With no rule, the instruction is refused.
        let result = execution.run_rules(term, &args)?.ok_or(Stop::Skip)?;
        let (path, done) = (&execution.path, &mut execution.done);
        let has_no_effect = done.traps.is_empty() && done.access.is_none();
        let value = || &path.values[0].bits;
        match (self, result) {
            (Goal::Lower(..), Item::Regs(results)) => {
                done.results = results;
                agree(&path.insts[0].behaviour, done)
            }
            (Goal::Nonzero(_), condition) if has_no_effect => {
                let (predicate, sense) = predicate_of(&condition)?;
                Ok(predicate.equals(&nonzero(value(), sense)))
            }
            (Goal::IsWidened(signed), Item::Bits(holds)) => {
                Ok(&!&holds | &extend(signed, &value().low(32), 64).equals(value()))
            }
            _ => Err(format!("`{name}` does more than its lemma says").into()),
        }
    }
}

impl Execution<'_> {
    /// Any result that a lemma allows for this call, if it has one.
    pub fn by_lemma(&mut self, name: &str, args: &[Item]) -> Result<Option<Item>, Stop> {
        Ok(Some(match (name, args) {
            _ if !self.uses_lemmas => return Ok(None),
            ("nonzero", &[Item::Value(value)]) => {
                let (name, sense) =
                    self.path.choose(&[("Cond.When", true), ("Cond.Unless", false)])?;
                let predicate = nonzero(&self.path.values[value].bits, sense);
                Item::Named(name.into(), vec![Item::Bits(predicate)])
            }
            ("is_widened", &[ref kind, Item::Value(value)])
                if self.path.values[value].ty == types::I64 =>
            {
                let signed = *kind == sign(true);
                let holds =
                    self.path.decide(&Bits::variable(1, format!("widened{value}_{signed}")))?;
                if holds {
                    let wide = extend(signed, &Bits::variable(32, format!("word{value}")), 64);
                    self.path.assume_equal(self.path.values[value].bits.clone(), wide);
                }
                Item::Bits(Bits::truth(holds))
            }
            _ => return Ok(None),
        }))
    }
}

fn sign(signed: bool) -> Item {
    Item::Named(if signed { "Sign.Signed" } else { "Sign.Unsigned" }.into(), Vec::new())
}

fn nonzero(value: &Bits, sense: bool) -> Bits {
    value.is(0).equals(&Bits::truth(!sense)).sign_extend(8)
}

/// Whether `code`, whose results are whole registers, does what is `wanted`.
fn agree(wanted: &Behaviour, code: &Behaviour) -> Result<Bits, Stop> {
    let classes = wanted.results.iter().map(|result| result.width().max(32));
    if !classes.eq(code.results.iter().map(Bits::width)) {
        return Err("the results are in the wrong registers".to_string().into());
    }
    let shape = |access: &Access| (access.bytes, access.stored.is_some());
    if wanted.access.as_ref().map(shape) != code.access.as_ref().map(shape) {
        return Err("the access is of the wrong size or kind".to_string().into());
    }
    let observed = |behaviour: &Behaviour| {
        let access =
            behaviour.access.iter().flat_map(|it| [&it.address].into_iter().chain(&it.stored));
        behaviour.results.iter().chain(access).cloned().collect::<Vec<_>>()
    };
    let pairs = observed(wanted).into_iter().zip(observed(code));
    let same = pairs.fold(Bits::truth(true), |all, (a, b)| &a.equals(&b.low(a.width())) & &all);
    Ok(&wanted.trap().equals(&code.trap()) & &(&!&wanted.trap().is(0) | &same))
}
