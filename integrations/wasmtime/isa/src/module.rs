//! Object files, for a front end that asks its module for a `TargetIsa`.
#![expect(clippy::result_large_err, reason = "`ModuleError` is Cranelift's")]

use crate::HexagonIsa;
use cranelift_codegen::ir::LibCall;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::{CodegenResult, Context};
use hexagon_isa::CompiledFunction;
use hexagon_isa::cranelift_module::ModuleResult;
use hexagon_isa::module::{IsaAdapter, ObjectBuilder};

/// Takes the place of `cranelift_object::ObjectBuilder::new`. In a module that is made from it, `isa` works,
/// and defining a function sets its context's `compiled_code`.
pub fn object_builder(
    isa: OwnedTargetIsa,
    name: impl Into<Vec<u8>>,
    libcall_names: Box<dyn Fn(LibCall) -> String + Send + Sync>,
) -> ModuleResult<ObjectBuilder> {
    let mut isa_flags = crate::flags::builder();
    hexagon_isa::Builder::new(isa.triple().clone())?;
    crate::flags::copy(isa.isa_flags().into_iter(), &mut isa_flags)?;
    let isa = HexagonIsa::new(isa.triple().clone(), isa.flags().clone(), &isa_flags)?;
    let mut builder = ObjectBuilder::new(isa.backend.clone(), name, libcall_names)?;
    builder.adapter(Box::new(isa));
    Ok(builder)
}

impl IsaAdapter for HexagonIsa {
    fn isa(&self) -> &dyn TargetIsa {
        self
    }

    fn record(&self, context: &mut Context, compiled: &CompiledFunction) -> CodegenResult<()> {
        let replaying = HexagonIsa { compiled: Some(compiled.clone()), ..self.clone() };
        context.compile(&replaying, &mut Default::default()).map(drop).map_err(|error| error.inner)
    }
}
