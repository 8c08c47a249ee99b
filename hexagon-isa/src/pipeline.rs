//! The passes, in order, and the driver that runs them.

use crate::{Backend, CompiledFunction, Error, Observer, Routine, Scratch};
use cranelift_codegen::Context;

pub(crate) fn pass_names() -> impl Iterator<Item = &'static str> {
    ["optimize"].into_iter()
}

pub(crate) fn optimize(
    backend: &Backend,
    context: &mut Context,
    _observer: &mut dyn Observer,
) -> Result<(), Error> {
    Ok(context.optimize(&*backend.stand_in, &mut Default::default())?)
}

pub(crate) fn compile(
    backend: &Backend,
    context: &mut Context,
    _scratch: &mut Scratch,
    observer: &mut dyn Observer,
) -> Result<CompiledFunction, Error> {
    optimize(backend, context, observer)?;
    crate::legalize::run(&context.func, backend)?;
    Err(Error::unsupported("lowering", None))
}

pub(crate) fn compile_routine(_: &Backend, routine: Routine) -> Result<CompiledFunction, Error> {
    Err(Error::unsupported(routine.symbol(), None))
}
