//! The order that memory accesses, traps and calls must keep.

use crate::mir::{Area, Inst};
use crate::target::{Kind, Op, Reg};
use cranelift_codegen::ir::TrapCode;

/// Whether it moves SP. Memory below SP can be overwritten by a signal at any time.
fn moves_stack(inst: &Inst) -> bool {
    inst.row().writes.touches(Reg::SP) || inst.defs().first() == Some(&Reg::SP)
}

pub(crate) fn touches_memory(inst: &Inst) -> bool {
    inst.accesses_memory() || matches!(inst.kind(), Kind::Call | Kind::System) || moves_stack(inst)
}

/// Whether it may fault if `check`, a trap before it, fires. Hardware reports either address of a
/// packet with two faults, and a runtime can make nothing of a wild one.
pub(crate) fn relies_on(check: &Inst, later: &Inst) -> bool {
    let is_in_frame = later.access.area == Area::Saved
        || later.base_and_offset().is_some_and(|(base, _)| [Reg::SP, Reg::FP].contains(&base));
    check.is_trap()
        && later.accesses_memory()
        && !later.is_trap()
        && !later.access.can_move
        && !is_in_frame
}

/// How many packets `later` must come after `earlier`, if they must keep their order at all. Both
/// touch memory. `may_overlap` says whether their footprints can meet.
///
/// Nothing in a packet takes effect if any of it faults, and a fault names only the packet. So what
/// must be done before a trap needs an earlier packet, and so does a trap with another code.
pub(crate) fn memory_distance(
    earlier: &Inst,
    later: &Inst,
    may_overlap: impl FnOnce() -> bool,
) -> Option<u8> {
    let (first, second) = (earlier.access, later.access);
    let is_barrier = |inst: &Inst| inst.kind() == Kind::System || inst.access.atomic;
    if earlier.kind() == Kind::Call || is_barrier(earlier) || is_barrier(later) {
        return Some(1);
    }
    // A trap handler walks the frame records.
    let is_seen =
        earlier.kind().is_store() && !first.area.is_private() || earlier.op == Op::Allocframe;
    if second.trap.is_some()
        && (is_seen || first.trap.is_some_and(|code| Some(code) != second.trap))
    {
        return Some(1);
    }
    let conflicts = (earlier.kind().is_store() || later.kind().is_store())
        && earlier.accesses_memory()
        && later.accesses_memory()
        && !moves_stack(earlier)
        && !moves_stack(later)
        && may_overlap();
    if conflicts {
        // Of two stores in a packet the later wins, but a load there would miss a store.
        // A vector store always comes last.
        let can_follow =
            later.kind() == Kind::Store && !earlier.row().is_hvx() && !later.row().is_hvx();
        return Some(u8::from(earlier.kind().is_store() && !can_follow));
    }
    // A trap may be the check that makes a later access safe, or that gives the function its frame.
    let is_checked = first.trap.is_some_and(|code| {
        !second.can_move && (second.area != Area::Spill || code == TrapCode::STACK_OVERFLOW)
    });
    let pops_record =
        moves_stack(earlier) && later.row().writes.touches(Reg::LR) && later.kind() != Kind::Call;
    if pops_record {
        return Some(1);
    }
    (is_checked || later.kind() == Kind::Call || moves_stack(earlier) || moves_stack(later))
        .then_some(0)
}
