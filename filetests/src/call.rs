//! A call to make, and what came of it.

use cranelift_codegen::data_value::{DataValue, DisplayDataValues, write_data_value_list};
use cranelift_codegen::ir::{Signature, TrapCode};
use std::fmt;

/// A call of a function with arguments.
#[derive(Clone, Debug)]
pub struct Call {
    pub(crate) function: String,
    pub(crate) args: Vec<DataValue>,
}

impl Call {
    /// `function` is the name as CLIF writes it: `%f` or `u0:1`.
    pub fn new(function: impl Into<String>, args: Vec<DataValue>) -> Self {
        Self { function: function.into(), args }
    }

    /// The name of the function.
    pub fn function(&self) -> &str {
        &self.function
    }

    /// Refuses a call whose arguments or results do not fit `signature`.
    pub(crate) fn check(&self, signature: &Signature) -> Result<(), String> {
        let sizes = signature.params.iter().map(|param| param.value_type.bytes());
        if !sizes.eq(self.args.iter().map(|arg| arg.ty().bytes())) {
            return Err(format!("the arguments do not fit the signature {signature}"));
        }
        match signature.returns.iter().find(|result| result.value_type.bytes() > 16) {
            Some(wide) => Err(format!("a result of type {wide} is wider than 128 bits")),
            None => Ok(()),
        }
    }
}

/// How a call ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// It returned.
    Returned {
        /// The results.
        values: Vec<DataValue>,
        /// The packets executed from the function's first up to its return, modulo 2^32. The
        /// interpreter executes none.
        packets: u32,
    },
    /// It trapped.
    Trapped(TrapCode),
    /// Anything else: a crash, a misaligned access, a hang, a breach of the calling convention.
    Failed(String),
}

impl Outcome {
    /// Whether both returned the same bits, or both trapped with the same code.
    pub fn agrees_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Returned { values, .. }, Self::Returned { values: others, .. }) => {
                same_bits(values, others)
            }
            (Self::Trapped(code), Self::Trapped(other)) => code == other,
            _ => false,
        }
    }
}

pub(crate) fn same_bits(values: &[DataValue], others: &[DataValue]) -> bool {
    values.len() == others.len() && values.iter().zip(others).all(|(a, b)| a.bitwise_eq(b))
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Returned { values, .. } if values.is_empty() => write!(f, "[]"),
            Self::Returned { values, .. } => write!(f, "{}", DisplayDataValues(values)),
            Self::Trapped(code) => write!(f, "trap {code}"),
            Self::Failed(cause) => f.write_str(cause),
        }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}(", self.function)?;
        write_data_value_list(f, &self.args)?;
        write!(f, ")")
    }
}
