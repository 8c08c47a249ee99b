//! What `has_guarded_heaps` promises. `docs/embedding.md` has it in full.
//!
//! An access is at `base + clamp(index, size - excess) + offset`. The heap's bytes run from `base` to
//! `base + size`, and never shrink; a guard region that faults comes next.

use core::num::NonZeroU8;
use cranelift_codegen::ir::TrapCode;

/// The guard region reaches this much further than any access's offset needs.
pub(crate) const SLACK: i32 = 1 << 16;
/// The base and the size are multiples of this.
pub(crate) const ALIGNMENT: i32 = 16;

/// For the trap code of an access to a heap: the alignment that its address is likely to have.
pub(crate) fn alignment_hint(code: TrapCode) -> Option<NonZeroU8> {
    NonZeroU8::new(match code.as_raw().get() {
        _ if code == TrapCode::HEAP_OUT_OF_BOUNDS => 8,
        number @ 200..=202 => 1 << (number - 200),
        _ => 0,
    })
}
