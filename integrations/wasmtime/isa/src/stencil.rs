//! Restates the backend's result in Cranelift's types.

use crate::body::Body;
use crate::unwind;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{ExternalName, Function, RelSourceLoc};
use cranelift_codegen::{
    CodegenError, CodegenResult, CompiledCodeStencil, ExceptionContextLoc, FinalizedMachCallSite,
    FinalizedMachExceptionHandler, FinalizedMachReloc, FinalizedRelocTarget, MachBufferFinalized,
    MachBufferFrameLayout, MachBufferStackSlot, MachSrcLoc, MachTrap, binemit,
};
use hexagon_isa::{CompiledFunction, ContextLocation, Handler, Reloc, RelocKind, RelocTarget};
use std::fmt::Debug;

pub fn new(
    func: &Function,
    compiled: &CompiledFunction,
    body: Body,
    with_unwind_info: bool,
) -> CodegenResult<CompiledCodeStencil> {
    let relocs = body.relocs.iter().map(reloc).collect::<CodegenResult<_>>()?;
    let traps = compiled.traps.iter().map(|trap| MachTrap { offset: trap.offset, code: trap.code });
    let sources = compiled.source_ranges.iter().map(|range| MachSrcLoc {
        start: range.offsets.start,
        end: range.offsets.end,
        loc: RelSourceLoc::from_base_offset(func.params.base_srcloc(), range.location),
    });
    let mut buffer = MachBufferFinalized::from_parts(
        body.bytes,
        body.alignment,
        relocs,
        traps.collect(),
        sources.collect(),
        frame_layout(func, compiled),
    );

    let frame_size = compiled.frame.fp_to_sp;
    for site in &compiled.call_sites {
        let handlers = site.handlers.iter().map(handler).collect::<CodegenResult<Vec<_>>>()?;
        buffer.push_call_site(FinalizedMachCallSite {
            ret_addr: site.return_offset,
            frame_offset: (!handlers.is_empty()).then_some(frame_size),
            exception_handlers: &handlers,
        });
        if !site.stack_map.is_empty() {
            let entries = site.stack_map.iter().map(|entry| (entry.ty, entry.sp_offset));
            buffer.push_user_stack_map(site.return_offset, frame_size, entries);
        }
    }
    buffer.systemv_unwind_info = with_unwind_info.then(|| unwind::info(compiled));

    Ok(CompiledCodeStencil {
        buffer,
        vcode: None,
        value_labels_ranges: Default::default(),
        bb_starts: Vec::new(),
        bb_edges: Vec::new(),
    })
}

/// Cranelift's name for a kind of relocation.
pub fn reloc_kind(kind: RelocKind) -> binemit::Reloc {
    match kind {
        RelocKind::Abs32 => binemit::Reloc::Abs4,
        _ => binemit::Reloc::Hexagon(kind.elf_type() as u8),
    }
}

fn reloc(reloc: &Reloc) -> CodegenResult<FinalizedMachReloc> {
    let target = match &reloc.target {
        RelocTarget::External(name) => FinalizedRelocTarget::ExternalName(name.clone()),
        RelocTarget::Routine(routine) => {
            FinalizedRelocTarget::ExternalName(ExternalName::testcase(routine.symbol()))
        }
        RelocTarget::Code => FinalizedRelocTarget::Func(0),
        other => return Err(inexpressible(other)),
    };
    let (offset, addend) = (reloc.offset, reloc.addend.into());
    Ok(FinalizedMachReloc { offset, kind: reloc_kind(reloc.kind), target, addend })
}

fn handler(handler: &Handler) -> CodegenResult<FinalizedMachExceptionHandler> {
    Ok(match *handler {
        Handler::Tag(tag, offset) => FinalizedMachExceptionHandler::Tag(tag, offset),
        Handler::Default(offset) => FinalizedMachExceptionHandler::Default(offset),
        Handler::Context(ContextLocation::SpOffset(offset)) => {
            FinalizedMachExceptionHandler::Context(ExceptionContextLoc::SPOffset(offset))
        }
        other => return Err(inexpressible(other)),
    })
}

fn frame_layout(func: &Function, compiled: &CompiledFunction) -> MachBufferFrameLayout {
    let mut stackslots = SecondaryMap::new();
    for ((slot, data), &offset) in
        func.sized_stack_slots.iter().zip(compiled.frame.slot_offsets.values())
    {
        stackslots[slot] = MachBufferStackSlot { offset, key: data.key };
    }
    MachBufferFrameLayout { frame_to_fp_offset: compiled.frame.fp_to_sp, stackslots }
}

/// The backend's result types may grow.
fn inexpressible(what: impl Debug) -> CodegenError {
    CodegenError::Unsupported(format!("{what:?} cannot be expressed through `TargetIsa`"))
}
