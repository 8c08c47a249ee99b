//! Why a backend could not be built or a function could not be compiled.

use alloc::string::{String, ToString};
use core::fmt;
use cranelift_codegen::CodegenError;
use cranelift_codegen::ir;
use cranelift_codegen::verifier::VerifierErrors;

/// The targets that the backend is tested for.
pub(crate) const TARGETS: &[&str] =
    &["hexagon", "hexagon-unknown-linux-musl", "hexagon-unknown-none-elf", QURT];
/// Qualcomm's own system, which `target-lexicon` does not know.
pub(crate) const QURT: &str = "hexagon-unknown-qurt";

/// Why a backend could not be built or a function could not be compiled.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// The triple, given here, does not name a Hexagon target that this backend knows.
    UnknownTarget(String),
    /// The function is not valid CLIF.
    Verifier(VerifierErrors),
    /// The function is valid CLIF, but uses something that Hexagon or this backend lacks.
    #[non_exhaustive]
    Unsupported {
        /// What it is.
        what: String,
        /// The instruction at fault, if there is one.
        inst: Option<ir::Inst>,
    },
    /// The function exceeds a documented limit.
    Limit(String),
    /// A checker or the register allocator rejected the backend's own work: a bug in the backend.
    Internal(String),
    /// The symbol, named here, is needed and has no definition.
    UndefinedSymbol(String),
    /// The symbol, named here, is defined twice.
    DuplicateSymbol(String),
    /// A program cannot be laid out, relocated, written or loaded, for the reason given.
    Link(String),
}

impl Error {
    pub(crate) fn unsupported(what: impl Into<String>, inst: Option<ir::Inst>) -> Self {
        Self::Unsupported { what: what.into(), inst }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::UnknownTarget(triple) => {
                let known = TARGETS.join(", ");
                write!(f, "unknown target `{triple}`; the targets are {known}")
            }
            Self::Verifier(errors) => write!(f, "invalid CLIF: {}", errors.to_string().trim_end()),
            Self::Unsupported { what, .. } => write!(f, "not supported on Hexagon: {what}"),
            Self::Limit(what) => write!(f, "limit exceeded: {what}"),
            Self::Internal(what) => write!(f, "internal error in the Hexagon backend: {what}"),
            Self::UndefinedSymbol(name) => write!(f, "undefined symbol `{name}`"),
            Self::DuplicateSymbol(name) => write!(f, "symbol `{name}` is defined twice"),
            Self::Link(why) => write!(f, "cannot link: {why}"),
        }
    }
}

impl core::error::Error for Error {}

impl From<CodegenError> for Error {
    fn from(error: CodegenError) -> Self {
        match error {
            CodegenError::Verifier(errors) => Self::Verifier(errors),
            CodegenError::Unsupported(what) => Self::unsupported(what, None),
            CodegenError::ImplLimitExceeded | CodegenError::CodeTooLarge => {
                Self::Limit(error.to_string())
            }
            other => Self::Internal(other.to_string()),
        }
    }
}

impl From<Error> for CodegenError {
    fn from(error: Error) -> Self {
        match error {
            Error::Verifier(errors) => Self::Verifier(errors),
            Error::Unsupported { what, .. } => Self::Unsupported(what),
            other => Self::Unsupported(other.to_string()),
        }
    }
}
