//! Runs the rules along one path, on values that are not known.

use crate::clif::{Behaviour, USER_TRAP};
use crate::path::{Origin, Path, Stop};
use crate::rules::Rules;
use cranelift_codegen::ir::{Opcode, TrapCode, Type};
use cranelift_isle::sema::{Expr, Pattern, Rule, TermId, TermKind, TypeId, VarId};
use hexagon_isle::Table;
use hexagon_isle::bits::Bits;
use std::collections::{BTreeSet, HashMap};

/// A value of one of ISLE's types.
#[derive(Clone, PartialEq)]
pub enum Item {
    /// A number, a truth, or what a register holds.
    Bits(Bits),
    Type(Type),
    /// An index into the path's values.
    Value(usize),
    /// An index into the path's instructions.
    Inst(usize),
    /// The instruction, if any, that makes this value.
    Maker(usize),
    Trap(TrapCode),
    /// A variant of an enum, or a named constant.
    Named(String, Vec<Item>),
    Regs(Vec<Bits>),
}

type Bindings = HashMap<VarId, Item>;

pub struct Execution<'a> {
    pub rules: &'a Rules,
    pub table: &'a Table,
    pub path: Path,
    /// Whether a call of a term that has a lemma is answered by the lemma.
    pub uses_lemmas: bool,
    /// The rules that have matched.
    pub taken: BTreeSet<&'a str>,
    /// The traps and the access of the code so far.
    pub done: Behaviour,
    /// Whether every immediate so far can be encoded.
    pub is_encodable: Bits,
}

impl<'a> Execution<'a> {
    pub fn new(rules: &'a Rules, table: &'a Table, path: Path, uses_lemmas: bool) -> Self {
        let (taken, done, is_encodable) =
            (BTreeSet::new(), Behaviour::default(), Bits::truth(true));
        Execution { rules, table, path, uses_lemmas, taken, done, is_encodable }
    }

    /// The result of the first rule of `term` that matches.
    pub fn run_rules(&mut self, term: TermId, args: &[Item]) -> Result<Option<Item>, Stop> {
        let rules = self.rules;
        for rule in rules.of(term) {
            let mut bindings = Bindings::new();
            if self.applies(rule, args, &mut bindings)? {
                let name = rule.name.map_or("", |name| rules.text(name));
                if rules.not_covered.contains(name) {
                    return Err(Stop::Skip);
                }
                self.taken.insert(name);
                return self.evaluate(&rule.rhs, &mut bindings);
            }
        }
        match &rules.terms.terms[term.index()] {
            term if term.is_partial() => Ok(None),
            term => Err(format!("no rule of `{}` matches", rules.text(term.name)).into()),
        }
    }

    fn applies(&mut self, rule: &Rule, args: &[Item], bound: &mut Bindings) -> Result<bool, Stop> {
        if !self.all_match(&rule.args, args, bound)? {
            return Ok(false);
        }
        for test in &rule.iflets {
            let Some(item) = self.evaluate(&test.rhs, bound)? else { return Ok(false) };
            if !self.matches(&test.lhs, &item, bound)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn all_match<'i>(
        &mut self,
        patterns: &[Pattern],
        items: impl IntoIterator<Item = &'i Item>,
        bound: &mut Bindings,
    ) -> Result<bool, Stop> {
        for (pattern, item) in patterns.iter().zip(items) {
            if !self.matches(pattern, item, bound)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn matches(
        &mut self,
        pattern: &Pattern,
        item: &Item,
        bound: &mut Bindings,
    ) -> Result<bool, Stop> {
        let wanted = match pattern {
            Pattern::Wildcard(_) => return Ok(true),
            Pattern::BindPattern(_, variable, inner) => {
                bound.insert(*variable, item.clone());
                return self.matches(inner, item, bound);
            }
            Pattern::And(_, all) => return self.all_match(all, std::iter::repeat(item), bound),
            Pattern::Term(_, term, parts) => {
                let Some(items) = self.take_apart(*term, item)? else { return Ok(false) };
                return self.all_match(parts, &items, bound);
            }
            Pattern::Var(_, variable) => bound[variable].clone(),
            Pattern::ConstBool(_, value) => Item::Bits(Bits::truth(*value)),
            Pattern::ConstInt(ty, value) => self.number(*ty, *value),
            Pattern::ConstPrim(_, name) => named_constant(self.rules.text(*name)),
        };
        match (item, &wanted) {
            (Item::Bits(a), Item::Bits(b)) => self.path.decide(&a.equals(b)),
            (&Item::Value(a), &Item::Value(b)) if a != b => {
                let (a, b) = (&self.path.values[a], &self.path.values[b]);
                let equal = (a.ty == b.ty).then(|| a.register.equals(&b.register));
                // Two that are equal need not be one.
                let is_one = equal.is_some() && self.path.choose(&[false, true])?;
                equal.into_iter().filter(|_| is_one).for_each(|equal| self.path.assume(equal));
                Ok(is_one)
            }
            _ => Ok(*item == wanted),
        }
    }

    fn take_apart(&mut self, id: TermId, item: &Item) -> Result<Option<Vec<Item>>, Stop> {
        let term = &self.rules.terms.terms[id.index()];
        let name = self.rules.text(term.name);
        let opcode = name.parse::<Opcode>().ok();
        let inst = match (item, opcode) {
            (Item::Named(variant, fields), _) if term.is_enum_variant() => {
                return Ok((variant == name).then(|| fields.clone()));
            }
            (&Item::Inst(inst), Some(opcode)) => {
                Some(inst).filter(|&inst| self.path.insts[inst].operation.opcode == opcode)
            }
            (&Item::Maker(value), Some(opcode)) => {
                let is_made_so = self.path.comes_from(value, Origin::Opcode(opcode))?;
                self.path.values[value].inst.filter(|_| is_made_so)
            }
            _ => return self.extract(name, item),
        };
        inst.map(|inst| self.fields(inst, &term.arg_tys)).transpose()
    }

    /// What the pattern of an instruction binds, by the types that it declares.
    fn fields(&self, inst: usize, types: &[TypeId]) -> Result<Vec<Item>, Stop> {
        let inst = &self.path.insts[inst];
        let mut args = inst.args.iter();
        let field = |&ty| {
            Ok(match self.type_name(ty) {
                "Type" => Item::Type(inst.results[0]),
                "Value" => Item::Value(*args.next().expect("the pattern is the opcode's")),
                "IntCC" => Item::Named(format!("IntCC.{:?}", inst.operation.condition), vec![]),
                "TrapCode" => Item::Trap(USER_TRAP),
                "MemFlags" => Item::Bits(inst.is_aligned.clone()),
                "Offset32" => Item::Bits(inst.operation.offset.clone()),
                other => return Err(format!("the prover has no model of `{other}`").into()),
            })
        };
        types.iter().map(field).collect()
    }

    /// `None` if a partial term fails.
    fn evaluate(&mut self, expr: &Expr, bound: &mut Bindings) -> Result<Option<Item>, Stop> {
        Ok(Some(match expr {
            Expr::Var(_, variable) => bound[variable].clone(),
            Expr::ConstBool(_, value) => Item::Bits(Bits::truth(*value)),
            Expr::ConstInt(ty, value) => self.number(*ty, *value),
            Expr::ConstPrim(_, name) => named_constant(self.rules.text(*name)),
            Expr::Let { bindings, body, .. } => {
                for (variable, _, value) in bindings {
                    let Some(item) = self.evaluate(value, bound)? else { return Ok(None) };
                    bound.insert(*variable, item);
                }
                return self.evaluate(body, bound);
            }
            Expr::Term(_, term, args) => {
                let args = args.iter().map(|arg| self.evaluate(arg, bound));
                let Some(args) = args.collect::<Result<_, _>>()? else { return Ok(None) };
                return self.call(*term, args);
            }
        }))
    }

    fn call(&mut self, id: TermId, args: Vec<Item>) -> Result<Option<Item>, Stop> {
        let term = &self.rules.terms.terms[id.index()];
        let name = self.rules.text(term.name);
        Ok(Some(match (&term.kind, name) {
            (_, "TrapCode.INTEGER_OVERFLOW") => Item::Trap(TrapCode::INTEGER_OVERFLOW),
            (_, "TrapCode.INTEGER_DIVISION_BY_ZERO") => {
                Item::Trap(TrapCode::INTEGER_DIVISION_BY_ZERO)
            }
            (TermKind::EnumVariant { .. }, _) => Item::Named(name.into(), args),
            _ if term.has_external_constructor() => self.construct(name, &args)?,
            _ => match self.by_lemma(name, &args)? {
                Some(item) => item,
                None => return self.run_rules(id, &args),
            },
        }))
    }

    fn type_name(&self, ty: TypeId) -> &'a str {
        self.rules.types.types[ty.index()].name(&self.rules.types)
    }

    fn number(&self, ty: TypeId, value: i128) -> Item {
        let width = self.type_name(ty)[1..].parse().expect("the rules use no `usize`");
        Item::Bits(Bits::constant(width, value))
    }
}

fn named_constant(name: &str) -> Item {
    let integer = name.strip_prefix('I').and_then(|bits| Type::int(bits.parse().ok()?));
    integer.map_or_else(|| Item::Named(name.into(), Vec::new()), Item::Type)
}
