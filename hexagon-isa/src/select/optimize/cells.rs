//! Keeps a word that is often loaded and seldom changed, such as a heap's base, in a value.
//!
//! It is loaded at the entry and after whatever may change it, and joins take it as a parameter. That
//! needs loads that `can_move`, from a parameter of the function. The loads and parameters that nothing
//! needs go with other dead code. Linear, for a few cells.

use alloc::vec::Vec;
use core::cmp::Reverse;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{
    Block, BlockArg, Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, Type,
    Value, types,
};
use cranelift_codegen::{Context, FxHashMap, FxHashSet};

const MAX_CELLS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Load {
    flags: MemFlagsData,
    offset: i32,
}

/// A load from `param`, or from a constant `pointer` that is loaded from there.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Cell {
    param: Value,
    pointer: Option<Load>,
    load: Load,
}

const WORD: Type = types::I32;

/// The flow graph and the dominator tree must be current, and stay so.
pub(super) fn promote(context: &mut Context) {
    let func = &context.func;
    let mut loads: FxHashMap<Cell, Vec<Inst>> = FxHashMap::default();
    for inst in func.layout.blocks().flat_map(|block| func.layout.block_insts(block)) {
        if let Some(cell) = Cell::read_by(func, inst) {
            loads.entry(cell).or_default().push(inst);
        }
    }
    let mut cells: Vec<(Cell, Vec<Inst>)> = loads.into_iter().collect();
    cells.sort_by_key(|(_, loads)| (Reverse(loads.len()), loads[0]));
    for (cell, loads) in cells.into_iter().take(MAX_CELLS) {
        cell.promote(context, &loads.into_iter().collect());
    }
}

/// The address and the rest of `inst`, if it loads a word and may move.
fn movable_load(func: &Function, inst: Inst) -> Option<(Value, Load)> {
    let InstructionData::Load { opcode: Opcode::Load, arg, flags, offset } = func.dfg.insts[inst]
    else {
        return None;
    };
    let flags = func.dfg.mem_flags[flags];
    (flags.can_move() && flags.notrap() && func.dfg.ctrl_typevar(inst) == WORD)
        .then_some((arg, Load { flags, offset: offset.into() }))
}

impl Cell {
    fn read_by(func: &Function, inst: Inst) -> Option<Cell> {
        let (address, load) =
            movable_load(func, inst).filter(|(_, load)| !load.flags.readonly())?;
        load.flags.alias_region()?;
        let outer = func.dfg.value_def(address).inst().and_then(|inst| movable_load(func, inst));
        let outer = outer.filter(|(_, load)| load.flags.readonly());
        let param = outer.map_or(address, |(param, _)| param);
        let is_param = func.dfg.block_params(func.layout.entry_block()?).contains(&param);
        is_param.then_some(Cell { param, pointer: outer.map(|(_, load)| load), load })
    }

    fn may_be_changed_by(&self, func: &Function, inst: Inst) -> bool {
        let data = &func.dfg.insts[inst];
        let region = || data.memflags().and_then(|flags| func.dfg.mem_flags[flags].alias_region());
        match data.opcode() {
            Opcode::Store | Opcode::Istore8 | Opcode::Istore16 | Opcode::Istore32 => {
                region().is_none() || region() == self.load.flags.alias_region()
            }
            opcode => {
                opcode.is_call()
                    || opcode.can_store()
                    || matches!(opcode, Opcode::Fence | Opcode::AtomicLoad)
            }
        }
    }

    fn emit(&self, cursor: &mut FuncCursor) -> Value {
        let loads = self.pointer.into_iter().chain([self.load]);
        loads.fold(self.param, |address, load| {
            cursor.ins().load(WORD, load.flags, address, load.offset)
        })
    }

    /// The blocks that start with a load, and the others that need a parameter.
    fn fresh_starts(&self, context: &Context) -> (EntitySet<Block>, EntitySet<Block>) {
        let Context { func, cfg, domtree, .. } = context;
        let (mut reloads, mut joins) = (EntitySet::new(), EntitySet::new());
        let mut frontiers = SecondaryMap::<Block, Vec<Block>>::new();
        let mut work = Vec::new();
        for &block in domtree.cfg_rpo() {
            // Nothing can follow a `try_call` in its block.
            if domtree.idom(block).is_none()
                || cfg.pred_iter(block).any(|pred| self.may_be_changed_by(func, pred.inst))
            {
                reloads.insert(block);
            }
            if reloads.contains(block)
                || func.layout.block_insts(block).any(|inst| self.may_be_changed_by(func, inst))
            {
                work.push(block);
            }
            for pred in cfg.pred_iter(block) {
                let mut above = Some(pred.block).filter(|&pred| domtree.is_reachable(pred));
                while let Some(it) = above.filter(|&it| {
                    above != domtree.idom(block) && frontiers[it].last() != Some(&block)
                }) {
                    frontiers[it].push(block);
                    above = domtree.idom(it);
                }
            }
        }
        while let Some(block) = work.pop() {
            for &join in &frontiers[block] {
                if !reloads.contains(join) && !joins.contains(join) {
                    // A table may be shared, so it gets no more arguments.
                    let is_in_table = cfg
                        .pred_iter(join)
                        .any(|pred| func.dfg.insts[pred.inst].opcode() == Opcode::BrTable);
                    if is_in_table {
                        reloads.insert(join)
                    } else {
                        joins.insert(join)
                    };
                    work.push(join);
                }
            }
        }
        (reloads, joins)
    }

    fn promote(&self, context: &mut Context, loads: &FxHashSet<Inst>) {
        let (reloads, joins) = self.fresh_starts(context);
        let mut at_end = SecondaryMap::<Block, Option<Value>>::new();
        let mut cursor = FuncCursor::new(&mut context.func);
        for &block in context.domtree.cfg_rpo() {
            let mut value = match context.domtree.idom(block) {
                _ if joins.contains(block) => Some(cursor.func.dfg.append_block_param(block, WORD)),
                Some(above) if !reloads.contains(block) => at_end[above],
                _ => None,
            };
            cursor.goto_top(block);
            while let Some(inst) = cursor.next_inst() {
                let opcode = cursor.func.dfg.insts[inst].opcode();
                // Within a block, the load can wait until it is needed.
                if loads.contains(&inst) {
                    let result = cursor.func.dfg.first_result(inst);
                    if let Some(value) = value {
                        cursor.func.dfg.clear_results(inst);
                        cursor.func.dfg.change_to_alias(result, value);
                        cursor.remove_inst_and_step_back();
                    }
                    value = value.or(Some(result));
                } else if opcode.is_branch() && !opcode.is_call() {
                    let value =
                        *at_end[block].insert(value.unwrap_or_else(|| self.emit(&mut cursor)));
                    let dfg = &mut cursor.func.dfg;
                    for call in dfg.insts[inst]
                        .branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables)
                    {
                        if joins.contains(call.block(&dfg.value_lists)) {
                            call.append_argument(BlockArg::Value(value), &mut dfg.value_lists);
                        }
                    }
                } else if self.may_be_changed_by(cursor.func, inst) {
                    value = None;
                }
            }
        }
        context.func.dfg.resolve_all_aliases();
    }
}
