//! Rewrites CLIF into the subset that the lowering rules cover.

use crate::{Backend, Error};
use cranelift_codegen::ir::Function;

/// Returns `func` rewritten, or `None` if it is legal as it stands.
pub(crate) fn run(_func: &Function, _backend: &Backend) -> Result<Option<Function>, Error> {
    Ok(None)
}
