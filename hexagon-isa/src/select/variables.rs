//! At `opt_level=none`, gives each variable that a front end labels a stack slot, for a debugger to read.
//!
//! A value is stored where it becomes the variable's. A sequence point keeps each source location's code
//! apart from the next one's, so a breakpoint sees the earlier assignments and none of the later.

use crate::error::Error;
use crate::target::Target;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{
    Function, Inst, InstBuilder, MemFlagsData, SourceLoc, StackSlot, StackSlotData, StackSlotKind,
    Type, Value, ValueDef, ValueLabel, ValueLabelAssignments,
};

pub(crate) struct Home {
    pub label: ValueLabel,
    pub ty: Type,
    pub slot: StackSlot,
    pub is_parameter: bool,
}

pub(crate) fn give_homes(target: &Target, context: &mut Context) -> Result<Vec<Home>, Error> {
    let assignments = assignments(&context.func);
    if target.optimizing() || assignments.is_empty() || context.func.layout.entry_block().is_none()
    {
        return Ok(Vec::new());
    }
    context.verify_if(&*target.stand_in)?;
    context.flowgraph();
    let Context { func, domtree, .. } = context;
    let insts: Vec<Inst> =
        func.layout.blocks().flat_map(|block| func.layout.block_insts(block)).collect();
    let located =
        insts.iter().rev().map(|&inst| (func.srcloc(inst), inst)).filter(|it| !it.0.is_default());
    let firsts: BTreeMap<u32, Inst> =
        located.map(|(location, inst)| (location.bits(), inst)).collect();

    let mut homes: BTreeMap<u32, Home> = BTreeMap::new();
    for (value, label, from) in assignments {
        let (ty, def) = (func.dfg.value_type(value), func.dfg.value_def(value));
        // The first instruction that can see the value, and the location that goes with that.
        let earliest = match def {
            ValueDef::Result(inst, _) => func
                .layout
                .inst_block(inst)
                .and(func.layout.next_inst(inst))
                .map(|next| (next, func.srcloc(inst))),
            ValueDef::Param(block, _) => {
                func.layout.first_inst(block).map(|first| (first, SourceLoc::default()))
            }
            ValueDef::Union(..) => None,
        };
        let Some((earliest, made_at)) = earliest.filter(|_| !ty.is_dynamic_vector()) else {
            continue;
        };
        // A plain copy has no instruction, and takes effect before whatever comes next.
        let later =
            firsts.range(from.bits()..).next().filter(|_| from != made_at).map(|(_, &inst)| inst);
        let later = later
            .filter(|&inst| inst != earliest && domtree.dominates(earliest, inst, &func.layout));
        let is_parameter = later.is_none()
            && matches!(def, ValueDef::Param(block, _) if Some(block) == func.layout.entry_block());
        let home = homes.entry(label.as_u32()).or_insert_with(|| {
            let slot = func.create_sized_stack_slot(StackSlotData::new(
                StackSlotKind::ExplicitSlot,
                ty.bytes(),
                3,
            ));
            Home { label, ty, slot, is_parameter: false }
        });
        if home.ty == ty {
            home.is_parameter |= is_parameter;
            let mut cursor = FuncCursor::new(func).at_inst(later.unwrap_or(earliest));
            cursor.set_srcloc(if later.is_some() { SourceLoc::default() } else { made_at });
            let address = cursor.ins().stack_addr(I32, home.slot, 0);
            cursor.ins().store(MemFlagsData::new().with_notrap(), value, address, 0);
        }
    }
    separate_locations(func);
    Ok(homes.into_values().collect())
}

/// Each labelled value, with its label and the location from which it has that.
fn assignments(func: &Function) -> Vec<(Value, ValueLabel, SourceLoc)> {
    let mut all = Vec::new();
    for (&value, assignments) in func.dfg.values_labels.iter().flatten() {
        let ValueLabelAssignments::Starts(starts) = assignments else { continue };
        let (value, base) = (func.dfg.resolve_aliases(value), func.params.base_srcloc());
        all.extend(starts.iter().map(|start| (value, start.label, start.from.expand(base))));
    }
    all
}

fn separate_locations(func: &mut Function) {
    let mut cursor = FuncCursor::new(func);
    while cursor.next_block().is_some() {
        let mut last = None;
        while let Some(inst) = cursor.next_inst() {
            let location = cursor.func.srcloc(inst);
            if last.replace(location).is_some_and(|last| last != location) {
                cursor.ins().sequence_point();
            }
        }
    }
}
