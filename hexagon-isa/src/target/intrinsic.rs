//! The functions named `Q6_` that stand for instructions, and their signatures.

use super::{Class, ImmField, Op, Row, Token, VECTOR_BYTES};
use alloc::borrow::Cow;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{F32, F64, I8, I32, I64};

include!(concat!(env!("OUT_DIR"), "/intrinsics.rs"));

/// A function that stands for an instruction. It prints as its signature, and that instruction.
#[derive(Clone, Debug)]
pub struct Intrinsic {
    name: Cow<'static, str>,
    pub(crate) action: Action,
    params: Vec<Operand>,
    results: Vec<Operand>,
    /// The parameter that the instruction changes, besides its first result.
    in_out: Option<usize>,
}

/// A parameter or a result of an [`Intrinsic`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operand {
    /// A value of this type. For a vector, any integer vector of the same width will do.
    Value(Type),
    /// A vector whose bytes are each 0 or -1.
    Mask,
    /// An `i32` constant.
    Immediate {
        /// The least that it may be.
        least: i32,
        /// The greatest.
        most: i32,
        /// What it must be a multiple of.
        step: i32,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Action {
    Row(Op),
    /// This load or store, and a move of its pointer.
    Walk(Op, Walk),
}

/// Each has its parameters beside it. A store's value comes where the star is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Walk {
    /// `pointer, bytes, modifier, *, base`
    CircularByImmediate,
    /// `pointer, modifier, *, base`
    CircularByModifier,
    /// `*, pointer, elements, length, k`
    CircularInAlignedBuffer,
    /// `*, pointer, log2_length`
    BitReversed,
}

/// Each access, as instructions and as macros spell it.
const ELEMENTS: [(Op, &str, &str); 11] = [
    (Op::LoadB, "R_memb", "B"),
    (Op::LoadUb, "R_memub", "UB"),
    (Op::LoadH, "R_memh", "H"),
    (Op::LoadUh, "R_memuh", "UH"),
    (Op::LoadW, "R_memw", "W"),
    (Op::LoadD, "P_memd", "D"),
    (Op::StoreB, "memb", "B"),
    (Op::StoreH, "memh", "HL"),
    (Op::StoreHi, "memh", "HH"),
    (Op::StoreW, "memw", "W"),
    (Op::StoreD, "memd", "D"),
];

const WORD: Operand = Operand::Value(I32);

impl Intrinsic {
    /// What every intrinsic's name starts with.
    pub const PREFIX: &str = "Q6_";

    /// All of them.
    pub fn all() -> impl Iterator<Item = Intrinsic> {
        INTRINSICS.iter().map(|&(name, op)| Intrinsic::of_row(name, op)).chain(Intrinsic::walks())
    }

    /// The one with this name.
    pub fn named(name: &str) -> Option<Intrinsic> {
        match INTRINSICS.binary_search_by_key(&name, |entry| entry.0) {
            Ok(index) => Some(Intrinsic::of_row(INTRINSICS[index].0, INTRINSICS[index].1)),
            Err(_) => Intrinsic::walks().find(|walk| walk.name == name),
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its parameters.
    pub fn params(&self) -> &[Operand] {
        &self.params
    }

    /// Its results.
    pub fn results(&self) -> &[Operand] {
        &self.results
    }

    /// Whether it needs `has_hvx`.
    pub fn needs_hvx(&self) -> bool {
        matches!(self.action, Action::Row(op) if op.row().is_hvx())
    }

    /// The index of a parameter that it changes, whose new value is the last result. As in C, the
    /// address of that value may be passed instead, and then there is no such result.
    pub fn in_out(&self) -> Option<usize> {
        self.in_out
    }

    pub(crate) fn of_row(name: &'static str, op: Op) -> Intrinsic {
        let row = op.row();
        let (float_results, float_params) = floats(name);
        let operand = |index: usize, is_float: bool| match (row.regs[index].class, is_float) {
            (Class::Word, true) => Operand::Value(F32),
            (Class::Pair, true) => Operand::Value(F64),
            (Class::Word | Class::Loop, _) => WORD,
            (Class::Pair, _) => Operand::Value(I64),
            (Class::Pred, _) => Operand::Value(I8),
            (Class::Vector, _) => Operand::Value(bytes(VECTOR_BYTES)),
            (Class::VectorPair, _) => Operand::Value(bytes(2 * VECTOR_BYTES)),
            (Class::VectorPred, _) => Operand::Mask,
        };
        let params: Vec<Operand> = row
            .inputs()
            .map(|input| match input {
                Input::Reg(index) => operand(index, float_params),
                Input::Imm(index) => immediate(&row.imms[index]),
            })
            .collect();
        let results = (0..row.defs.into()).map(|index| operand(index, float_results)).collect();
        let in_out = (row.defs == 2).then(|| params.len() - 1);
        Intrinsic { name: name.into(), action: Action::Row(op), params, results, in_out }
    }

    fn walks() -> impl Iterator<Item = Intrinsic> {
        use Walk::*;
        let kinds = [CircularByImmediate, CircularByModifier, CircularInAlignedBuffer, BitReversed];
        kinds.into_iter().flat_map(|walk| ELEMENTS.map(|element| Intrinsic::of_walk(walk, element)))
    }

    fn of_walk(walk: Walk, (op, mnemonic, size): (Op, &str, &str)) -> Intrinsic {
        let (bytes, is_store) = (i32::from(op.row().bytes), op.row().kind.is_store());
        let value = [Operand::Value(if bytes == 8 { I64 } else { I32 })];
        let (stored, loaded) = if is_store { (&value[..], &[][..]) } else { (&[][..], &value[..]) };
        let (direction, letters) = match op {
            _ if !is_store => ("load", ""),
            Op::StoreHi => ("store", "Rh"),
            _ => ("store", if bytes == 8 { "P" } else { "R" }),
        };
        let steps = |step| Operand::Immediate { least: -8 * step, most: 7 * step, step };
        let (name, params, in_out) = match walk {
            Walk::CircularByImmediate => (
                format!("Q6_{mnemonic}_IM{letters}_circ"),
                [&[WORD, steps(bytes), WORD], stored, &[WORD]].concat(),
                Some(0),
            ),
            Walk::CircularByModifier => (
                format!("Q6_{mnemonic}_M{letters}_circ"),
                [&[WORD, WORD], stored, &[WORD]].concat(),
                Some(0),
            ),
            Walk::CircularInAlignedBuffer => (
                format!("Q6_circ_{direction}_update_{size}"),
                [stored, &[WORD, steps(1), WORD, WORD]].concat(),
                None,
            ),
            Walk::BitReversed => (
                format!("Q6_bitrev_{direction}_update_{size}"),
                [stored, &[WORD, WORD]].concat(),
                None,
            ),
        };
        let results = [loaded, &[WORD]].concat();
        Intrinsic { name: name.into(), action: Action::Walk(op, walk), params, results, in_out }
    }

    /// The types, as CLIF spells them.
    pub(crate) fn signature(&self) -> String {
        let list = |operands: &[Operand]| {
            Vec::from_iter(operands.iter().map(Operand::to_string)).join(", ")
        };
        let arrow = if self.results.is_empty() { "" } else { " -> " };
        format!("%{}({}){arrow}{}", self.name, list(&self.params), list(&self.results))
    }
}

/// Whether the words and pairs of an intrinsic's result are floats, and whether those of its parameters are.
fn floats(name: &str) -> (bool, bool) {
    let is_float = |text: &str| text.starts_with("sf") || text.starts_with("df");
    let function = name.splitn(3, '_').last().unwrap_or(name);
    match function.strip_prefix("convert_").and_then(|types| types.split_once('2')) {
        Some((from, to)) => (is_float(to), is_float(from)),
        None => (is_float(function), is_float(function)),
    }
}

fn bytes(count: i32) -> Type {
    I8.by(count as u32).expect("CLIF has up to 256 lanes")
}

fn immediate(field: &ImmField) -> Operand {
    if field.extendable {
        return Operand::Immediate { least: i32::MIN, most: i32::MAX, step: 1 };
    }
    let (count, step) = (1 << field.bits, 1 << field.scale);
    let least = if field.signed { -count / 2 } else { 0 };
    Operand::Immediate { least: least * step, most: (least + count - 1) * step, step }
}

/// An index into a row's registers, or into its immediates.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Input {
    Reg(usize),
    Imm(usize),
}

impl Row {
    /// What it reads, in the order of an intrinsic's parameters: each where the syntax names it last.
    /// A store takes no offset.
    pub fn inputs(&self) -> impl Iterator<Item = Input> {
        let input = |token: &Token| match *token {
            Token::Reg(index) if index >= self.defs => Some(Input::Reg(index.into())),
            Token::Reg(def) => {
                self.regs.iter().position(|field| field.tied == Some(def)).map(Input::Reg)
            }
            Token::Imm(index) if !self.kind.is_store() => Some(Input::Imm(index.into())),
            _ => None,
        };
        let tokens = self.syntax.iter().enumerate();
        tokens.filter_map(move |(place, token)| {
            input(token).filter(|&own| {
                self.syntax[place + 1..].iter().all(|later| input(later) != Some(own))
            })
        })
    }
}

impl Operand {
    /// Whether a value of type `ty` may stand for it.
    pub fn accepts(self, ty: Type) -> bool {
        let own = self.ty();
        ty == own
            || own.is_vector()
                && ty.is_vector()
                && ty.lane_type().is_int()
                && ty.bits() == own.bits()
    }

    /// A type that it accepts.
    pub fn ty(self) -> Type {
        match self {
            Operand::Value(ty) => ty,
            Operand::Mask => bytes(VECTOR_BYTES),
            Operand::Immediate { .. } => I32,
        }
    }

    /// What an immediate may be, in words.
    pub(crate) fn limits(self) -> Option<String> {
        let Operand::Immediate { least, most, step } = self else { return None };
        Some(match step {
            _ if least == i32::MIN => "a constant".into(),
            1 => format!("a constant from {least} to {most}"),
            _ => format!("a constant multiple of {step} from {least} to {most}"),
        })
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.ty().fmt(f)
    }
}

impl fmt::Display for Intrinsic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ; ", self.signature())?;
        match self.action {
            Action::Row(op) => f.write_str(op.row().spelling)?,
            Action::Walk(_, Walk::BitReversed) => f.write_str("bit-reversed access")?,
            Action::Walk(..) => f.write_str("circular access")?,
        }
        for (number, limits) in
            (1..).zip(&self.params).filter_map(|(n, it)| Some((n, it.limits()?)))
        {
            write!(f, "; argument {number} is {limits}")?;
        }
        Ok(())
    }
}
