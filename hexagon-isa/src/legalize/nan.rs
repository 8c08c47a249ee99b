//! `enable_nan_canonicalization`, for `f32` and `f64`.
//!
//! ```text
//! v2 = fmul v0, v1; v3 = fadd v2, v1; store v3   =>   ...; store (v3 is NaN ? canonical : v3)
//! ```
//!
//! Arithmetic and comparisons treat all NaNs alike, so a NaN is replaced only where its bits can
//! be seen. The fix-up moves out through block parameters, and so out of loops, as long as no NaN
//! from elsewhere, whose bits must stay, can arrive by the same way. Linear in the function.

use super::float::Format;
use super::scan::insts;
use alloc::vec::Vec;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::types::{F32, F64};
use cranelift_codegen::ir::{
    Block, BlockArg, DataFlowGraph, Function, Inst, InstBuilder, InstructionData, Opcode, Value,
};
use smallvec::SmallVec;

/// Whether `opcode` makes NaNs of its own, rather than passing on those that it is given.
pub(super) fn is_arithmetic(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(opcode, Fadd | Fsub | Fmul | Fdiv | Fma | Sqrt | Fmin | Fmax)
        || matches!(opcode, Ceil | Floor | Trunc | Nearest | Fpromote | Fdemote)
}

fn is_blind_to_nan_bits(opcode: Opcode) -> bool {
    use Opcode::*;
    is_arithmetic(opcode)
        || matches!(opcode, Fcmp | FcvtToSint | FcvtToUint | FcvtToSintSat | FcvtToUintSat)
}

pub(super) fn has_arithmetic(func: &Function) -> bool {
    insts(func).any(|inst| is_arithmetic(func.dfg.insts[inst].opcode()))
}

/// The block parameters that `branch` sets, each with its argument.
pub(super) fn edge_arguments(
    dfg: &DataFlowGraph,
    branch: Inst,
) -> impl Iterator<Item = (Value, BlockArg)> {
    let calls = dfg.insts[branch].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
    calls.iter().flat_map(|call| {
        let params = dfg.block_params(call.block(&dfg.value_lists));
        params.iter().copied().zip(call.args(&dfg.value_lists))
    })
}

/// The value into which `inst` passes the bits of its operand `index`, perhaps with another sign.
fn passes_on(dfg: &DataFlowGraph, inst: Inst, index: usize) -> Option<Value> {
    use Opcode::*;
    let opcode = dfg.insts[inst].opcode();
    let passes = matches!((opcode, index), (Select | Fneg | Fabs, _) | (Fcopysign, 0));
    passes.then(|| dfg.first_result(inst))
}

/// For each value, others that it is joined to.
type Graph = SecondaryMap<Value, SmallVec<[Value; 2]>>;

fn reachable(graph: &Graph, mut pending: Vec<Value>) -> EntitySet<Value> {
    let mut found = EntitySet::new();
    while let Some(value) = pending.pop() {
        if found.insert(value) {
            pending.extend(&graph[value]);
        }
    }
    found
}

struct Analysis {
    /// Values whose NaNs all come from arithmetic, and have not been replaced yet.
    raw: EntitySet<Value>,
    /// Values whose bits can be seen, there or further on.
    seen: EntitySet<Value>,
}

impl Analysis {
    fn new(func: &Function) -> Self {
        let dfg = &func.dfg;
        let is_float = |value: &Value| matches!(dfg.value_type(*value), F32 | F64);
        let (mut copied_to, mut passed_from) = (Graph::new(), Graph::new());
        let (mut computed, mut foreign, mut seen) = (Vec::new(), Vec::new(), Vec::new());
        foreign.extend(func.layout.entry_block().iter().flat_map(|&b| dfg.block_params(b)));
        for inst in insts(func) {
            let opcode = dfg.insts[inst].opcode();
            let results = dfg.inst_results(inst).iter().copied().filter(is_float);
            if is_arithmetic(opcode) {
                computed.extend(results);
            } else if opcode != Opcode::Select && !is_never_nan(&dfg.insts[inst]) {
                foreign.extend(results);
            }
            for (index, &arg) in dfg.inst_args(inst).iter().enumerate().filter(|a| is_float(a.1)) {
                match passes_on(dfg, inst, index) {
                    Some(result) => passed_from[result].push(arg),
                    None if is_blind_to_nan_bits(opcode) => {}
                    None => seen.push(arg),
                }
                if opcode == Opcode::Select {
                    copied_to[arg].push(dfg.first_result(inst));
                }
            }
            for (param, arg) in edge_arguments(dfg, inst).filter(|edge| is_float(&edge.0)) {
                match arg.as_value() {
                    Some(arg) => {
                        passed_from[param].push(arg);
                        copied_to[arg].push(param);
                    }
                    None => foreign.push(param),
                }
            }
        }
        let (computed, foreign) = (reachable(&copied_to, computed), reachable(&copied_to, foreign));
        let mut raw = EntitySet::new();
        raw.extend(computed.iter().filter(|&value| !foreign.contains(value)));
        Self { raw, seen: reachable(&passed_from, seen) }
    }

    /// Whether `value` must be fixed before it flows into `destination`, or is seen if `None`.
    fn needs_fix(&self, value: Value, destination: Option<Value>) -> bool {
        self.raw.contains(value)
            && destination.is_none_or(|next| self.seen.contains(next) && !self.raw.contains(next))
    }
}

fn is_never_nan(data: &InstructionData) -> bool {
    match *data {
        InstructionData::UnaryIeee32 { imm, .. } => !imm.is_nan(),
        InstructionData::UnaryIeee64 { imm, .. } => !imm.is_nan(),
        _ => matches!(data.opcode(), Opcode::FcvtFromSint | Opcode::FcvtFromUint),
    }
}

pub(super) fn canonicalize(func: &mut Function) {
    func.dfg.resolve_all_aliases();
    let analysis = Analysis::new(func);
    // The latest fix-up of each value, which serves the rest of its block.
    let mut fixed = SecondaryMap::<Value, Option<(Block, Value)>>::new();
    let mut cursor = FuncCursor::new(func);
    while let Some(block) = cursor.next_block() {
        while let Some(inst) = cursor.next_inst() {
            let dfg = &cursor.func.dfg;
            if is_blind_to_nan_bits(dfg.insts[inst].opcode()) {
                continue;
            }
            // In the order of `inst_values`: operands, block arguments, exception contexts.
            let operands = (0..dfg.inst_args(inst).len()).map(|index| passes_on(dfg, inst, index));
            let edges = edge_arguments(dfg, inst).filter(|edge| edge.1.as_value().is_some());
            let destinations = operands.chain(edges.map(|edge| Some(edge.0)));
            let mut values: SmallVec<[Value; 8]> = dfg.inst_values(inst).collect();
            let destinations: SmallVec<[Option<Value>; 8]> = destinations.collect();
            cursor.use_srcloc(inst);
            for (value, destination) in values.iter_mut().zip(destinations) {
                if analysis.needs_fix(*value, destination) {
                    let known = fixed[*value].filter(|fix| fix.0 == block);
                    let fix = known.unwrap_or_else(|| (block, fix_up(&mut cursor, *value)));
                    fixed[*value] = Some(fix);
                    *value = fix.1;
                }
            }
            cursor.func.dfg.overwrite_inst_values(inst, values.into_iter());
        }
    }
}

fn fix_up(cursor: &mut FuncCursor, value: Value) -> Value {
    let ty = cursor.func.dfg.value_type(value);
    let bits = Format::of(ty).canonical_nan() as u64;
    let nan = match ty {
        F32 => cursor.ins().f32const(Ieee32::with_bits(bits as u32)),
        _ => cursor.ins().f64const(Ieee64::with_bits(bits)),
    };
    let is_nan = cursor.ins().fcmp(FloatCC::Unordered, value, value);
    cursor.ins().select(is_nan, nan, value)
}
