//! Rewrites CLIF into the subset that the lowering rules cover.
//!
//! Lowering knows `i8` to `i64`, `f32` and `f64`, and perhaps HVX's types. A value of any other type is cut into *words*:
//! its bytes, least significant first, as `i64`s, or as one narrower integer if that holds it all.
//! So memory, calls, branches and bitwise logic treat vectors, `i128`, `f16` and `f128` alike, and
//! a little-endian `bitcast` costs nothing. Only a packed instruction sees a word as a vector.
//!
//! An expansion is ordinary CLIF, which the [`Rewriter`] legalises as it is built: vectors fall to
//! lanes, and lanes to words. That nesting is bounded by the types, not by the function.

mod atomics;
mod bits;
mod convert;
mod float;
mod flow;
mod fold;
mod hvx;
mod identities;
mod memory;
mod nan;
mod packed;
mod rewriter;
mod scan;
mod shuffle;
mod vector;
mod wide;
mod words;

use crate::error::Error;
use crate::target::Target;
use cranelift_codegen::ir::Function;
use nan::Nan;
use rewriter::Rewriter;

/// Returns `func` rewritten, or `None` if it is legal as it stands. `func` must be valid CLIF.
pub(crate) fn run(func: &Function, target: &Target) -> Result<Option<Function>, Error> {
    let nan = Nan::wanted_by(target);
    let mut legal = None;
    let taken = scan::Legal { has_hvx: target.isa_flags().has_hvx() };
    if !scan::is_legal(func, taken) {
        scan::refuse_unsupported(func)?;
        legal = Some(Rewriter::rewrite(func, taken, nan));
    }
    if let Some(nan) = nan
        && nan::has_arithmetic(legal.as_ref().unwrap_or(func))
    {
        nan::replace(legal.get_or_insert_with(|| func.clone()), nan);
    }
    Ok(legal)
}
