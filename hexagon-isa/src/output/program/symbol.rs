//! The names of functions and data, and how far each name is seen.

use crate::error::Error;
use alloc::format;
use alloc::string::String;
use core::fmt;
use cranelift_codegen::ir::function::FunctionParameters;
use cranelift_codegen::ir::{ExternalName, KnownSymbol, LibCall, UserExternalName, UserFuncName};

/// The symbol that position-independent code finds the global offset table by.
pub(crate) const GLOBAL_OFFSET_TABLE: &str = "_GLOBAL_OFFSET_TABLE_";

/// The name of a function or of a data object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Symbol {
    /// `%name` in CLIF. A libcall has the name of its C function, such as `memcpy`.
    Named(String),
    /// `u1:2` in CLIF, with its namespace and index. An object file spells it the same way.
    User(u32, u32),
}

/// Who can see a symbol of an object file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Linkage {
    /// Only its own object.
    Local,
    /// The executable or shared library that it is linked into.
    Hidden,
    /// Everyone, and another definition may replace it. If there is none at all, its address is 0.
    Preemptible,
    /// Everyone.
    #[default]
    Export,
}

impl Symbol {
    /// The name, unless the symbol is known by numbers.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Named(name) => Some(name),
            Self::User(..) => None,
        }
    }

    /// What `name` means in the function that has `params`.
    pub(crate) fn external(
        name: &ExternalName,
        params: &FunctionParameters,
    ) -> Result<Self, Error> {
        match name {
            ExternalName::User(reference) => match params.user_named_funcs().get(*reference) {
                Some(user) => Ok(user.into()),
                None => Err(Error::Link(format!("the function does not declare {reference}"))),
            },
            ExternalName::TestCase(name) => Ok(Self::from_bytes(name.raw())),
            ExternalName::LibCall(libcall) => Ok(libcall_name(*libcall).into()),
            ExternalName::KnownSymbol(known) => Self::known(*known),
        }
    }

    pub(crate) fn known(known: KnownSymbol) -> Result<Self, Error> {
        match known {
            KnownSymbol::ElfGlobalOffsetTable => Ok(GLOBAL_OFFSET_TABLE.into()),
            KnownSymbol::CoffTlsIndex => Err(Error::unsupported("the symbol %CoffTlsIndex", None)),
        }
    }

    fn from_bytes(name: &[u8]) -> Self {
        Self::Named(String::from_utf8_lossy(name).into_owned())
    }
}

/// The names that `cranelift_module::default_libcall_names` gives, which needs `std`.
fn libcall_name(libcall: LibCall) -> &'static str {
    match libcall {
        LibCall::Probestack => "__cranelift_probestack",
        LibCall::CeilF32 => "ceilf",
        LibCall::CeilF64 => "ceil",
        LibCall::FloorF32 => "floorf",
        LibCall::FloorF64 => "floor",
        LibCall::TruncF32 => "truncf",
        LibCall::TruncF64 => "trunc",
        LibCall::NearestF32 => "nearbyintf",
        LibCall::NearestF64 => "nearbyint",
        LibCall::FmaF32 => "fmaf",
        LibCall::FmaF64 => "fma",
        LibCall::Memcpy => "memcpy",
        LibCall::Memset => "memset",
        LibCall::Memmove => "memmove",
        LibCall::Memcmp => "memcmp",
        LibCall::ElfTlsGetAddr => "__tls_get_addr",
        LibCall::ElfTlsGetOffset => "__tls_get_offset",
        LibCall::X86Pshufb => "__cranelift_x86_pshufb",
    }
}

impl From<&str> for Symbol {
    fn from(name: &str) -> Self {
        Self::Named(name.into())
    }
}

impl From<String> for Symbol {
    fn from(name: String) -> Self {
        Self::Named(name)
    }
}

impl From<&UserExternalName> for Symbol {
    fn from(name: &UserExternalName) -> Self {
        Self::User(name.namespace, name.index)
    }
}

impl From<&UserFuncName> for Symbol {
    fn from(name: &UserFuncName) -> Self {
        match name {
            UserFuncName::User(user) => user.into(),
            UserFuncName::Testcase(name) => Self::from_bytes(name.raw()),
        }
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Named(name) => f.write_str(name),
            Self::User(namespace, index) => write!(f, "u{namespace}:{index}"),
        }
    }
}

#[cfg(all(test, feature = "module"))]
mod tests {
    use super::*;

    #[test]
    fn libcalls_have_the_names_that_cranelift_module_gives_them() {
        let upstream = cranelift_module::default_libcall_names();
        for &libcall in LibCall::all_libcalls() {
            assert_eq!(libcall_name(libcall), upstream(libcall));
        }
    }
}
