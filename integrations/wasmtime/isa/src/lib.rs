//! Cranelift's [`TargetIsa`] trait over the Hexagon backend, for embedders that are written against
//! the trait. It needs the patches to cranelift-codegen that come with it.
//!
//! ```
//! use cranelift_codegen::{isa, settings};
//!
//! hexagon_target_isa::register();
//! let builder = isa::lookup_by_name("hexagon-unknown-linux-musl")?;
//! let isa = builder.finish(settings::Flags::new(settings::builder()))?;
//! assert_eq!(isa.pointer_bits(), 32);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! - A function's jump tables and constants follow its code in the same buffer.
//! - A relocation is `Reloc::Abs4`, or `Reloc::Hexagon` with its ELF type.
//! - A relocation against an `ExternalName::TestCase` that starts with `__cranelift_hexagon_` names
//!   one of the backend's routines. Pass it to `TextSectionBuilder::resolve_routine`.

#![deny(missing_docs)]

mod body;
mod flags;
#[cfg(feature = "module")]
mod module;
mod routines;
mod stencil;
mod text;
mod unwind;

#[cfg(feature = "module")]
pub use module::object_builder;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::gimli::write::CommonInformationEntry;
use cranelift_codegen::ir::{ArgumentExtension, Function, Type};
use cranelift_codegen::isa::unwind::{UnwindInfo, UnwindInfoKind};
use cranelift_codegen::isa::{self, FunctionAlignment, IsaFlagsHashKey, TargetIsa};
use cranelift_codegen::{
    CodegenResult, CompiledCode, CompiledCodeStencil, Context, Reg, TextSectionBuilder, settings,
};
use hexagon_isa::{Backend, CompiledFunction};
use routines::Routines;
use std::fmt;
use std::sync::Arc;
use target_lexicon::{Architecture, Triple};

/// Makes `cranelift_codegen::isa::lookup` find Hexagon, and so everything that is built on it.
pub fn register() {
    isa::register(Architecture::Hexagon, |triple| {
        isa::Builder::new(triple, flags::builder(), |triple, shared, isa_flags| {
            Ok(HexagonIsa::new(triple, shared, isa_flags)?.wrapped())
        })
    });
}

#[derive(Clone)]
struct HexagonIsa {
    backend: Backend,
    isa_flags: settings::Builder,
    routines: Arc<Routines>,
    /// The code of the function that it will be asked for, if that has been compiled already.
    compiled: Option<CompiledFunction>,
}

impl HexagonIsa {
    fn new(
        triple: Triple,
        shared: settings::Flags,
        isa_flags: &settings::Builder,
    ) -> CodegenResult<Self> {
        let mut builder = hexagon_isa::Builder::new(triple)?;
        flags::copy(isa_flags.values(), &mut builder)?;
        let routines = Arc::new(Routines::new(&builder, &shared)?);
        Ok(Self {
            backend: builder.finish(shared)?,
            isa_flags: isa_flags.clone(),
            routines,
            compiled: None,
        })
    }
}

impl TargetIsa for HexagonIsa {
    fn name(&self) -> &'static str {
        flags::GROUP
    }

    fn triple(&self) -> &Triple {
        self.backend.triple()
    }

    fn flags(&self) -> &settings::Flags {
        self.backend.flags()
    }

    fn isa_flags(&self) -> Vec<settings::Value> {
        self.isa_flags.values().collect()
    }

    fn isa_flags_hash_key(&self) -> IsaFlagsHashKey<'_> {
        IsaFlagsHashKey(self.isa_flags.state_for(flags::GROUP))
    }

    fn runs_mid_end(&self) -> bool {
        true
    }

    fn compile_function(
        &self,
        func: &Function,
        _: &DominatorTree,
        _: &mut regalloc2::Ctx,
        _want_disasm: bool,
        _: &mut ControlPlane,
    ) -> CodegenResult<CompiledCodeStencil> {
        let compiled = match &self.compiled {
            Some(known) => known.clone(),
            None => self.backend.compile(&mut Context::for_function(func.clone()))?,
        };
        let body = body::Body::new(&compiled)?;
        // The text section builder has no way to report an error.
        self.routines.compile_callees(&body)?;
        stencil::new(func, &compiled, body, self.flags().unwind_info())
    }

    fn emit_unwind_info(
        &self,
        code: &CompiledCode,
        kind: UnwindInfoKind,
    ) -> CodegenResult<Option<UnwindInfo>> {
        let info = code.buffer.systemv_unwind_info.clone().map(UnwindInfo::SystemV);
        Ok(info.filter(|_| kind == UnwindInfoKind::SystemV))
    }

    fn create_systemv_cie(&self) -> Option<CommonInformationEntry> {
        Some(unwind::common_entry())
    }

    fn text_section_builder(&self, _functions: usize) -> Box<dyn TextSectionBuilder> {
        Box::new(text::TextSection::new(self.routines.clone()))
    }

    fn function_alignment(&self) -> FunctionAlignment {
        // A packet that crosses a 16-byte boundary costs a cycle when it is a branch's target.
        FunctionAlignment { minimum: 4, preferred: 16 }
    }

    fn page_size_align_log2(&self) -> u8 {
        self.backend.frontend_config().page_size_align_log2
    }

    fn dynamic_vector_bytes(&self, _: Type) -> u32 {
        16
    }

    fn pretty_print_reg(&self, reg: Reg, _size: u8) -> String {
        reg.to_real_reg().map_or_else(|| format!("{reg:?}"), |reg| format!("r{}", reg.hw_enc()))
    }

    fn has_native_fma(&self) -> bool {
        true
    }

    /// The backend has routines for rounding, which are cheaper than a call to the embedder.
    fn has_round(&self) -> bool {
        true
    }

    fn has_blendv_lowering(&self, _: Type) -> bool {
        false
    }

    fn has_x86_pshufb_lowering(&self) -> bool {
        false
    }

    fn has_x86_pmulhrsw_lowering(&self) -> bool {
        false
    }

    fn has_x86_pmaddubsw_lowering(&self) -> bool {
        false
    }

    /// Only the caller knows whether a narrow argument is signed; this is for those that are not.
    fn default_argument_extension(&self) -> ArgumentExtension {
        ArgumentExtension::Uext
    }
}

impl fmt::Display for HexagonIsa {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}\n{}", self.backend.flags(), self.backend.isa_flags())
    }
}
