//! Works out a row's result from its operands, known or not.

use super::{Call, Definitions};
use crate::bits::{Binary, Bits};
use crate::table::Row;

/// What an instruction reads.
#[derive(Clone, Default)]
pub struct Operands {
    /// The read registers, in order. A predicate has 8 bits.
    pub uses: Vec<Bits>,
    /// The immediates, as words.
    pub imms: Vec<Bits>,
    /// For a load, the 8 bytes at its address.
    pub memory: Option<Bits>,
}

/// A number or a truth has no width of its own, and takes that of the value that it meets.
#[derive(Clone)]
enum Value {
    Number(i128),
    Bits(Bits),
}

impl Value {
    fn width(&self) -> u32 {
        if let Value::Bits(bits) = self { bits.width().max(32) } else { 32 }
    }

    fn at(&self, width: u32) -> Result<Bits, String> {
        match self {
            Value::Number(number) => Ok(Bits::constant(width, *number)),
            Value::Bits(bits) if [1, width].contains(&bits.width()) => Ok(bits.zero_extend(width)),
            Value::Bits(_) => Err("a word meets a pair".into()),
        }
    }

    fn bits(&self) -> Bits {
        self.at(self.width()).expect("a value has its own width")
    }

    fn count(&self) -> Result<u32, String> {
        let count = self.bits().unsigned().filter(|count| (1..=64).contains(count));
        count.map(|count| count as u32).ok_or("a count must be a number from 1 to 64".into())
    }
}

type Scope<'a> = [(&'a str, Value)];

impl Definitions {
    pub fn result(&self, row: &Row, operands: &Operands) -> Result<Bits, String> {
        let (meaning, def) =
            row.meaning.as_ref().zip(row.defs.first()).ok_or("it has no meaning")?;
        let widths = row.uses.iter().map(|register| register.width());
        if !widths.eq(operands.uses.iter().map(Bits::width))
            || row.imms.len() != operands.imms.len()
        {
            return Err("it takes other operands".into());
        }
        let letters =
            row.uses.iter().map(|used| used.letter).chain(row.imms.iter().map(|imm| imm.letter));
        let names: Vec<String> = letters.map(String::from).collect();
        let as_value = |bits: &Bits| Value::Bits(bits.zero_extend(bits.width().max(32)));
        let values = operands.uses.iter().chain(&operands.imms).map(as_value);
        let mut scope: Vec<_> = names.iter().map(String::as_str).zip(values).collect();
        if let Some(memory) = operands.memory.as_ref().filter(|_| row.bytes() > 0) {
            scope.push(("memory", as_value(&memory.low(8 * row.bytes()))));
        }
        match (self.evaluate(meaning, &scope)?, def.width()) {
            (Value::Bits(truth), 8) if truth.width() == 1 => Ok(truth.sign_extend(8)),
            (value, 8) => Ok(value.at(32)?.low(8)),
            (value, width) => value.at(width),
        }
    }

    fn evaluate(&self, call: &Call, scope: &Scope) -> Result<Value, String> {
        let each = |index: &str, count: &Call, body: &Call| -> Result<Vec<Bits>, String> {
            let one = |number: u32| {
                let inner = [scope, &[(index, Value::Number(number.into()))]].concat();
                Ok(self.evaluate(body, &inner)?.bits())
            };
            (0..self.evaluate(count, scope)?.count()?).map(one).collect()
        };
        match (&*call.name, &call.args[..]) {
            (word, []) => match scope.iter().rev().find(|(name, _)| *name == word) {
                Some((_, value)) => Ok(value.clone()),
                None => {
                    word.parse().map(Value::Number).map_err(|_| format!("unknown name `{word}`"))
                }
            },
            ("lanes", [count, bits, lane]) => {
                let bits = self.evaluate(bits, scope)?.count()?;
                let all = Bits::from_parts(each("k", count, lane)?.iter().map(|it| it.low(bits)));
                Ok(Value::Bits(all.zero_extend(all.width().max(32))))
            }
            ("sum", [count, term]) => {
                let sum = each("j", count, term)?.into_iter().reduce(|sum, term| &sum + &term);
                Ok(Value::Bits(sum.expect("a count is at least 1")))
            }
            (name, args) => {
                let args = args.iter().map(|arg| self.evaluate(arg, scope));
                self.apply(name, args.collect::<Result<_, _>>()?)
            }
        }
    }

    fn apply(&self, name: &str, args: Vec<Value>) -> Result<Value, String> {
        if let Some((head, body)) = self.0.get(name).filter(|it| it.0.args.len() == args.len()) {
            let scope: Vec<_> = head.args.iter().map(|param| &*param.name).zip(args).collect();
            return self.evaluate(body, &scope);
        }
        Ok(Value::Bits(match (name, &args[..]) {
            ("width", [value]) => return Ok(Value::Number(value.width().into())),
            ("low", [value]) => value.bits().low(32),
            ("high", [pair]) => pair.at(64)?.slice(32, 32),
            ("wide", [word]) => word.at(32)?.sign_extend(64),
            ("pair", [high, low]) => high.at(32)?.above(&low.at(32)?),
            ("if", [condition, yes, no]) => {
                let width = yes.width().max(no.width());
                condition.bits().is(0).choose(&no.at(width)?, &yes.at(width)?)
            }
            ("shl" | "shr" | "sar", [value, count]) => {
                value.bits().apply(binary(name)?, &count.at(32)?.zero_extend(value.width()))
            }
            (_, [left, right]) => {
                let width = left.width().max(right.width());
                left.at(width)?.apply(binary(name)?, &right.at(width)?)
            }
            _ => return Err(format!("no `{name}` takes {} arguments", args.len())),
        }))
    }
}

fn binary(name: &str) -> Result<Binary, String> {
    Ok(match name {
        "add" => Binary::Add,
        "sub" => Binary::Sub,
        "mul" => Binary::Mul,
        "and" => Binary::And,
        "or" => Binary::Or,
        "xor" => Binary::Xor,
        "shl" => Binary::Shl,
        "shr" => Binary::Shr,
        "sar" => Binary::Sar,
        "eq" => Binary::Eq,
        "gt" => Binary::Gt,
        "gtu" => Binary::Gtu,
        _ => return Err(format!("no `{name}` takes 2 arguments")),
    })
}
