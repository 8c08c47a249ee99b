//! One way through the rules, and the CLIF that takes it.
//!
//! Nothing is decided about an operand until a rule asks. Each question then has every answer in
//! turn, on paths of their own, so the paths together cover all inputs.

use crate::abstraction::rewrite;
use crate::clif::{Behaviour, Operation};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::instructions::{InstructionFormat, ResolvedConstraint};
use cranelift_codegen::ir::{Opcode, Type, types};
use hexagon_isle::bits::Bits;

pub const INTEGERS: [Type; 4] = [types::I8, types::I16, types::I32, types::I64];

/// Why a path ends early.
pub enum Stop {
    /// No input takes it, or it is not to be proved.
    Skip,
    /// It is wrong, if any input takes it.
    Fault(String),
}

impl From<String> for Stop {
    fn from(why: String) -> Stop {
        Stop::Fault(why)
    }
}

/// What makes a value.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Constant,
    Symbol,
    Slot,
    Opcode(Opcode),
}

pub struct Value {
    pub ty: Type,
    pub bits: Bits,
    /// A word or a pair, with anything above `bits`.
    pub register: Bits,
    pub origin: Option<Origin>,
    pub inst: Option<usize>,
    ruled_out: Vec<Origin>,
}

pub struct Inst {
    pub control: Type,
    pub args: Vec<usize>,
    pub results: Vec<Type>,
    pub is_aligned: Bits,
    pub operation: Operation,
    pub behaviour: Behaviour,
}

#[derive(Default)]
pub struct Path {
    /// For each question, the answer taken and how many there are.
    answers: Vec<(usize, usize)>,
    asked: usize,
    /// The truths that an input must meet to come this way.
    assumed: Vec<Bits>,
    /// Variables, each with what it is assumed to equal.
    equals: Vec<(Bits, Bits)>,
    pub values: Vec<Value>,
    pub insts: Vec<Inst>,
}

impl Path {
    /// The path that follows this one, to be run from the start.
    pub fn next(&self) -> Option<Path> {
        let last = self.answers.iter().rposition(|(taken, count)| taken + 1 < *count)?;
        let mut answers = self.answers[..=last].to_vec();
        answers[last].0 += 1;
        Some(Path { answers, ..Path::default() })
    }

    pub fn choose<T: Copy>(&mut self, options: &[T]) -> Result<T, Stop> {
        if self.asked == self.answers.len() {
            self.answers.push((0, options.len()));
        }
        self.asked += 1;
        options.get(self.answers[self.asked - 1].0).copied().ok_or(Stop::Skip)
    }

    pub fn assume(&mut self, truth: Bits) {
        self.assumed.push(truth);
    }

    pub fn assume_equal(&mut self, variable: Bits, value: Bits) {
        self.assume(variable.equals(&value));
        self.equals.push((variable, value));
    }

    /// `truth` in terms of what its variables equal, which shows the form of a product's factors.
    pub fn substitute(&self, truth: &Bits) -> Bits {
        rewrite(truth, &mut |part| match self.equals.iter().rfind(|it| it.0 == part) {
            Some((_, value)) => value.clone(),
            None => part,
        })
    }

    pub fn assumptions(&self) -> Bits {
        self.assumed.iter().fold(Bits::truth(true), |all, truth| truth & &all)
    }

    /// Whether `truth` holds on this path.
    pub fn decide(&mut self, truth: &Bits) -> Result<bool, Stop> {
        let options = [!truth, truth.clone()];
        let is_known = |it: &Bits| it.unsigned() == Some(1) || self.assumed.contains(it);
        if let Some(known) = options.iter().position(is_known) {
            return Ok(known == 1);
        }
        let holds = self.choose(&[false, true])?;
        self.assume(options[usize::from(holds)].clone());
        Ok(holds)
    }

    pub fn new_value(&mut self, ty: Type) -> usize {
        let number = self.values.len();
        let bits = Bits::variable(ty.bits(), format!("v{number}"));
        let register = match ty.bits() {
            narrow @ ..32 => Bits::variable(32 - narrow, format!("junk{number}")).above(&bits),
            _ => bits.clone(),
        };
        self.values.push(Value { ty, bits, register, origin: None, inst: None, ruled_out: vec![] });
        number
    }

    /// An instruction with this controlling type, on new values.
    pub fn new_inst(&mut self, opcode: Opcode, control: Type) -> Result<usize, Stop> {
        let (constraints, number) = (opcode.constraints(), self.insts.len());
        let results = result_types(opcode, control);
        let mut args = Vec::new();
        for index in 0..constraints.num_fixed_value_arguments() {
            let constraint = constraints.value_argument_constraint(index, control);
            let allowed = integers(|ty| match &constraint {
                ResolvedConstraint::Bound(bound) => ty == *bound,
                ResolvedConstraint::Free(set) => set.contains(ty),
            });
            let ty = self.choose(&allowed)?;
            args.push(self.new_value(ty));
        }
        if !results.iter().all(|ty| INTEGERS.contains(ty)) {
            return Err(Stop::Skip);
        }
        let variable = |width, name: &str| Bits::variable(width, format!("{name}{number}"));
        let operation = Operation {
            opcode,
            args: args.iter().map(|&arg| self.values[arg].bits.clone()).collect(),
            width: results.first().map_or(0, |ty| ty.bits()),
            condition: if opcode == Opcode::Icmp {
                self.choose(IntCC::all())?
            } else {
                IntCC::Equal
            },
            offset: if has_offset(opcode) { variable(32, "offset") } else { Bits::constant(32, 0) },
            memory: variable(64, "memory"),
        };
        let (behaviour, is_aligned) =
            (operation.behaviour().ok_or(Stop::Skip)?, variable(1, "aligned"));
        self.insts.push(Inst { control, args, results, is_aligned, operation, behaviour });
        Ok(number)
    }

    /// Whether `value` comes from `origin` on this path.
    pub fn comes_from(&mut self, value: usize, origin: Origin) -> Result<bool, Stop> {
        let Value { ty, origin: known, ref ruled_out, .. } = self.values[value];
        if known.is_some() || ruled_out.contains(&origin) {
            return Ok(known == Some(origin));
        }
        let is_address = matches!(origin, Origin::Symbol | Origin::Slot);
        if is_address && ty != types::I32 || !self.choose(&[false, true])? {
            self.values[value].ruled_out.push(origin);
            return Ok(false);
        }
        let Value { bits, register, .. } = &self.values[value];
        let (bits, register) = (bits.clone(), register.clone());
        match origin {
            Origin::Constant => self.assume(register.equals(&bits.sign_extend(register.width()))),
            Origin::Symbol | Origin::Slot => {}
            Origin::Opcode(opcode) => {
                if opcode.constraints().num_fixed_results() != 1 {
                    return Err(format!("the prover cannot look through `{opcode}`").into());
                }
                let mut controls = control_types(opcode);
                controls.retain(|&control| result_types(opcode, control) == [ty]);
                let control = self.choose(&controls)?;
                let inst = self.new_inst(opcode, control)?;
                self.assume(bits.equals(&self.insts[inst].behaviour.results[0]));
                self.values[value].inst = Some(inst);
            }
        }
        self.values[value].origin = Some(origin);
        Ok(true)
    }
}

fn integers(keep: impl Fn(Type) -> bool) -> Vec<Type> {
    INTEGERS.into_iter().filter(|&ty| keep(ty)).collect()
}

pub fn control_types(opcode: Opcode) -> Vec<Type> {
    match opcode.constraints().ctrl_typeset() {
        // Its set has the scalars, but Cranelift panics if asked for their results.
        _ if opcode == Opcode::ExtractVector => Vec::new(),
        Some(set) => integers(|ty| set.contains(ty)),
        None => vec![types::INVALID],
    }
}

fn result_types(opcode: Opcode, control: Type) -> Vec<Type> {
    let constraints = opcode.constraints();
    (0..constraints.num_fixed_results()).map(|n| constraints.result_type(n, control)).collect()
}

pub fn has_offset(opcode: Opcode) -> bool {
    matches!(opcode.format(), InstructionFormat::Load | InstructionFormat::Store)
}
