//! Replaces the NaN that Hexagon's `f32` and `f64` arithmetic makes, which is all ones.
//!
//! ```text
//! v2 = fmul v0, v1; v3 = fadd v2, v1; store v3   =>   ...; store (v3 is NaN ? canonical : v3)
//! ```
//!
//! Arithmetic and comparisons treat all NaNs alike, so a NaN is replaced only where its bits can
//! be seen. The fix-up moves out through block parameters, and so out of loops, as long as no NaN
//! from elsewhere, whose bits must stay, can arrive by the same way. Linear in the function.

mod numbers;

use super::float::Format;
use super::scan::insts;
use crate::target::settings::Switch;
use crate::target::{Routine, Target};
use alloc::vec::Vec;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::types::{F32, F64};
use cranelift_codegen::ir::{
    Block, BlockArg, DataFlowGraph, ExternalName, Function, Inst, InstBuilder, InstructionData,
    LibCall, MemFlagsData, Opcode, Value,
};
use cranelift_codegen::loop_analysis::LoopAnalysis;
use numbers::Numbers;
use smallvec::SmallVec;

/// The NaN that takes the place of the hardware's. Both have only the top bit of the fraction.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Nan {
    /// CLIF leaves the sign free, and this one takes a single instruction.
    Negative,
    /// What `enable_nan_canonicalization` asks for.
    Positive,
}

impl Nan {
    /// `None` if the hardware's will do.
    pub fn wanted_by(target: &Target) -> Option<Self> {
        if target.flags().enable_nan_canonicalization() {
            Some(Self::Positive)
        } else {
            (!target.is_on(Switch::HardwareNan)).then_some(Self::Negative)
        }
    }
}

/// Whether `opcode` makes NaNs of its own, rather than passing on those that it is given.
pub(super) fn is_arithmetic(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(opcode, Fadd | Fsub | Fmul | Fdiv | Fma | Sqrt | Fmin | Fmax)
        || matches!(opcode, Ceil | Floor | Trunc | Nearest | Fpromote | Fdemote)
}

fn callee(dfg: &DataFlowGraph, inst: Inst) -> Option<&ExternalName> {
    match dfg.insts[inst] {
        InstructionData::Call { opcode: Opcode::Call, func_ref, .. } => {
            Some(&dfg.ext_funcs[func_ref].name)
        }
        _ => None,
    }
}

/// Arithmetic, or a library call that is served by the routine for some.
fn makes_nans(dfg: &DataFlowGraph, inst: Inst) -> bool {
    use LibCall::*;
    let Some(ExternalName::LibCall(call)) = callee(dfg, inst) else {
        return is_arithmetic(dfg.insts[inst].opcode());
    };
    matches!(call, CeilF32 | FloorF32 | TruncF32 | NearestF32 | FmaF32)
        || matches!(call, CeilF64 | FloorF64 | TruncF64 | NearestF64 | FmaF64)
}

fn is_blind_to_nan_bits(dfg: &DataFlowGraph, inst: Inst) -> bool {
    use Opcode::*;
    if let Some(ExternalName::TestCase(name)) = callee(dfg, inst) {
        return Routine::from_symbol(name.raw()).is_some();
    }
    let opcode = dfg.insts[inst].opcode();
    makes_nans(dfg, inst)
        || matches!(opcode, Fcmp | FcvtToSint | FcvtToUint | FcvtToSintSat | FcvtToUintSat)
}

pub(super) fn has_arithmetic(func: &Function) -> bool {
    insts(func).any(|inst| makes_nans(&func.dfg, inst))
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
        let (dfg, numbers) = (&func.dfg, Numbers::new(func));
        let may_be_nan =
            |&value: &Value| matches!(dfg.value_type(value), F32 | F64) && !numbers.contains(value);
        let (mut copied_to, mut passed_from) = (Graph::new(), Graph::new());
        let (mut computed, mut foreign, mut seen) = (Vec::new(), Vec::new(), Vec::new());
        foreign.extend(func.layout.entry_block().iter().flat_map(|&b| dfg.block_params(b)));
        for inst in insts(func) {
            let opcode = dfg.insts[inst].opcode();
            let results = dfg.inst_results(inst).iter().copied().filter(may_be_nan);
            if makes_nans(dfg, inst) {
                computed.extend(results);
            } else if opcode != Opcode::Select {
                foreign.extend(results);
            }
            for (index, &arg) in dfg.inst_args(inst).iter().enumerate().filter(|a| may_be_nan(a.1))
            {
                match passes_on(dfg, inst, index) {
                    Some(result) => passed_from[result].push(arg),
                    None if is_blind_to_nan_bits(dfg, inst) => {}
                    None => seen.push(arg),
                }
                if opcode == Opcode::Select {
                    copied_to[arg].push(dfg.first_result(inst));
                }
            }
            for (param, arg) in edge_arguments(dfg, inst).filter(|edge| may_be_nan(&edge.0)) {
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

/// Gives a block to each way out of a loop that needs a fix-up, which otherwise would come before
/// the branch, and so in the loop.
fn split_loop_exits(func: &mut Function, analysis: &Analysis) {
    let needs_fix = |(param, arg): (Value, BlockArg)| {
        arg.as_value().is_some_and(|arg| analysis.needs_fix(arg, Some(param)))
    };
    let branches: Vec<(Block, Inst)> = (func.layout.blocks())
        .filter_map(|block| Some((block, func.layout.last_inst(block)?)))
        .filter(|&(_, branch)| func.dfg.insts[branch].opcode() == Opcode::Brif)
        .filter(|&(_, branch)| edge_arguments(&func.dfg, branch).any(needs_fix))
        .collect();
    if branches.is_empty() {
        return;
    }
    let (cfg, mut loops) = (ControlFlowGraph::with_function(func), LoopAnalysis::new());
    loops.compute(func, &cfg, &DominatorTree::with_function(func, &cfg));
    for (block, branch) in branches {
        let InstructionData::Brif { opcode, arg, mut blocks } = func.dfg.insts[branch] else {
            continue;
        };
        for call in &mut blocks {
            let target = call.block(&func.dfg.value_lists);
            let args: Vec<BlockArg> = call.args(&func.dfg.value_lists).collect();
            let mut edges = func.dfg.block_params(target).iter().copied().zip(args.iter().copied());
            if loops.loop_level(target) < loops.loop_level(block) && edges.any(needs_fix) {
                let exit = func.dfg.make_block();
                func.layout.insert_block_after(exit, block);
                if func.layout.is_cold(block) || func.layout.is_cold(target) {
                    func.layout.set_cold(exit);
                }
                let mut cursor = FuncCursor::new(func).at_bottom(exit);
                cursor.use_srcloc(branch);
                cursor.ins().jump(target, &args);
                *call = func.dfg.block_call(exit, &[]);
            }
        }
        func.dfg.insts[branch] = InstructionData::Brif { opcode, arg, blocks };
    }
}

pub(super) fn replace(func: &mut Function, nan: Nan) {
    func.dfg.resolve_all_aliases();
    let analysis = Analysis::new(func);
    split_loop_exits(func, &analysis);
    // The latest fix-up of each value, which serves the rest of its block.
    let mut fixed = SecondaryMap::<Value, Option<(Block, Value)>>::new();
    let mut cursor = FuncCursor::new(func);
    while let Some(block) = cursor.next_block() {
        while let Some(inst) = cursor.next_inst() {
            let dfg = &cursor.func.dfg;
            if is_blind_to_nan_bits(dfg, inst) {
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
                    let fix = known.unwrap_or_else(|| (block, fix_up(&mut cursor, *value, nan)));
                    fixed[*value] = Some(fix);
                    *value = fix.1;
                }
            }
            cursor.func.dfg.overwrite_inst_values(inst, values.into_iter());
        }
    }
}

fn fix_up(cursor: &mut FuncCursor, value: Value, nan: Nan) -> Value {
    let ty = cursor.func.dfg.value_type(value);
    let positive = Format::of(ty).canonical_nan() as u64;
    if nan == Nan::Negative {
        // As an unsigned integer, this NaN lies above every number, and below all ones.
        let negative = cursor.ins().iconst(ty.as_int(), (positive | 1 << (ty.bits() - 1)) as i64);
        let bits = cursor.ins().bitcast(ty.as_int(), MemFlagsData::new(), value);
        let bits = cursor.ins().umin(bits, negative);
        return cursor.ins().bitcast(ty, MemFlagsData::new(), bits);
    }
    let positive = match ty {
        F32 => cursor.ins().f32const(Ieee32::with_bits(positive as u32)),
        _ => cursor.ins().f64const(Ieee64::with_bits(positive)),
    };
    let is_nan = cursor.ins().fcmp(FloatCC::Unordered, value, value);
    cursor.ins().select(is_nan, positive, value)
}
