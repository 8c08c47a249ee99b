//! Makes functions smaller for as long as they still show a fault.

use anyhow::Result;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::types::{F32, F64, I64, I128};
use cranelift_codegen::ir::{Block, Function, Inst, InstBuilder, Opcode, Type, Value};
use cranelift_codegen::settings::{self, Flags};
use cranelift_codegen::verify_function;
use hexagon_reader::panics;
use std::collections::{HashMap, HashSet};

/// Returns the smallest version of `functions` that it finds for which `still_fails` holds. That
/// sees no change that makes a function invalid, and never an empty list.
pub fn reduce(
    functions: Vec<Function>,
    mut still_fails: impl FnMut(&[Function]) -> Result<bool>,
) -> Result<Vec<Function>> {
    let mut reducer = Reducer { functions, still_fails: &mut still_fails, has_shrunk: true };
    while std::mem::take(&mut reducer.has_shrunk) {
        reducer.drop_functions()?;
        for index in 0..reducer.functions.len() {
            reducer.decide_branches(index)?;
            reducer.drop_instructions(index)?;
            reducer.bypass_instructions(index)?;
            reducer.attempt(index, join_blocks)?;
        }
    }
    Ok(reducer.functions)
}

struct Reducer<'a> {
    functions: Vec<Function>,
    still_fails: &'a mut dyn FnMut(&[Function]) -> Result<bool>,
    has_shrunk: bool,
}

fn instructions(function: &Function) -> Vec<Inst> {
    function.layout.blocks().flat_map(|block| function.layout.block_insts(block)).collect()
}

/// With no target the verifier rejects a few valid opcodes, so what counts is whether there are more.
fn errors(function: &Function) -> usize {
    let verdict = panics::catch(|| verify_function(function, &Flags::new(settings::builder())));
    verdict.map_or(usize::MAX, |verdict| verdict.err().map_or(0, |errors| errors.0.len()))
}

impl Reducer<'_> {
    fn drop_functions(&mut self) -> Result<()> {
        for index in (0..self.functions.len()).rev() {
            let dropped = self.functions.remove(index);
            if !self.functions.is_empty() && (self.still_fails)(&self.functions)? {
                self.has_shrunk = true;
            } else {
                self.functions.insert(index, dropped);
            }
        }
        Ok(())
    }

    /// Keeps `change`, which says whether it did anything, if the fault stays.
    fn attempt(
        &mut self,
        index: usize,
        change: impl FnOnce(&mut Function) -> bool,
    ) -> Result<bool> {
        let mut changed = self.functions[index].clone();
        if !change(&mut changed) {
            return Ok(false);
        }
        changed.dfg.resolve_all_aliases();
        if errors(&changed) > errors(&self.functions[index]) {
            return Ok(false);
        }
        let original = std::mem::replace(&mut self.functions[index], changed);
        let is_kept = (self.still_fails)(&self.functions)?;
        if !is_kept {
            self.functions[index] = original;
        }
        self.has_shrunk |= is_kept;
        Ok(is_kept)
    }

    fn decide_branches(&mut self, index: usize) -> Result<()> {
        for inst in instructions(&self.functions[index]) {
            let mut way = 0;
            while way < ways(&self.functions[index], inst)
                && !self.attempt(index, |it| always_take(it, inst, way))?
            {
                way += 1;
            }
        }
        Ok(())
    }

    /// Long runs first, as in delta debugging.
    fn drop_instructions(&mut self, index: usize) -> Result<()> {
        let mut length = instructions(&self.functions[index]).len();
        while length > 0 {
            for run in instructions(&self.functions[index]).rchunks(length) {
                self.attempt(index, |function| drop_run(function, run))?;
            }
            length /= 2;
        }
        Ok(())
    }

    /// Lets an operand stand for a result.
    fn bypass_instructions(&mut self, index: usize) -> Result<()> {
        for inst in instructions(&self.functions[index]) {
            for operand in 0..self.functions[index].dfg.inst_args(inst).len() {
                let bypass = |function: &mut Function| {
                    let (&[result], value) =
                        (function.dfg.inst_results(inst), function.dfg.inst_args(inst)[operand])
                    else {
                        return false;
                    };
                    let fits = function.dfg.value_type(result) == function.dfg.value_type(value);
                    fits.then(|| replace(function, inst, &[(result, value)])).is_some()
                };
                if self.attempt(index, bypass)? {
                    break;
                }
            }
        }
        Ok(())
    }
}

/// How many ways a conditional branch has that is still in the function.
fn ways(function: &Function, inst: Inst) -> usize {
    let (dfg, data) = (&function.dfg, &function.dfg.insts[inst]);
    let is_choice = matches!(data.opcode(), Opcode::Brif | Opcode::BrTable)
        && function.layout.inst_block(inst).is_some();
    if is_choice {
        data.branch_destination(&dfg.jump_tables, &dfg.exception_tables).len()
    } else {
        0
    }
}

fn always_take(function: &mut Function, branch: Inst, way: usize) -> bool {
    let dfg = &function.dfg;
    let call = dfg.insts[branch].branch_destination(&dfg.jump_tables, &dfg.exception_tables)[way];
    let (target, args) =
        (call.block(&dfg.value_lists), Vec::from_iter(call.args(&dfg.value_lists)));
    function.replace(branch).jump(target, &args);
    let tree = DominatorTree::with_function(function, &ControlFlowGraph::with_function(function));
    let unreached: Vec<Block> =
        function.layout.blocks().filter(|&block| !tree.is_reachable(block)).collect();
    unreached.into_iter().for_each(|block| function.layout.remove_block_and_insts(block));
    true
}

/// Takes `inst` out, with a new value for each of its results that is used.
fn replace(function: &mut Function, inst: Inst, values: &[(Value, Value)]) {
    function.dfg.clear_results(inst);
    values.iter().for_each(|&(old, new)| function.dfg.change_to_alias(old, new));
    function.layout.remove_inst(inst);
}

/// Zeros stand for the results that other instructions use.
fn drop_run(function: &mut Function, run: &[Inst]) -> bool {
    let mut uses = HashMap::<Value, usize>::new();
    for inst in instructions(function) {
        function.dfg.inst_values(inst).for_each(|value| *uses.entry(value).or_default() += 1);
    }
    let mut has_changed = false;
    for &inst in run.iter().rev() {
        let (dfg, opcode) = (&function.dfg, function.dfg.insts[inst].opcode());
        let used: Vec<Value> = dfg
            .inst_results(inst)
            .iter()
            .copied()
            .filter(|it| uses.get(it).is_some_and(|&count| count > 0))
            .collect();
        let is_constant = |value| {
            dfg.value_def(value).inst().is_some_and(|def| {
                dfg.inst_args(def).is_empty() && !dfg.insts[def].opcode().is_call()
            })
        };
        // A zero would be no simpler than these.
        let is_simple = matches!(opcode, Opcode::Iconst | Opcode::F32const | Opcode::F64const)
            || matches!(opcode, Opcode::Splat | Opcode::Uextend)
                && is_constant(dfg.inst_args(inst)[0]);
        let has_zero = |&value: &Value| {
            let ty = dfg.value_type(value);
            ty == I128
                || !ty.is_dynamic_vector()
                    && ty.lane_bits() <= 64
                    && (ty.lane_type().is_int() || ty.lane_bits() >= 32)
        };
        if opcode.is_terminator() || !used.is_empty() && is_simple || !used.iter().all(has_zero) {
            continue;
        }
        dfg.inst_values(inst).for_each(|value| *uses.entry(value).or_insert(1) -= 1);
        let mut cursor = FuncCursor::new(function).at_inst(inst);
        let zeros = used.into_iter().map(|value| {
            let ty = cursor.func.dfg.value_type(value);
            (value, zero(&mut cursor, ty))
        });
        let zeros: Vec<_> = zeros.collect();
        replace(function, inst, &zeros);
        has_changed = true;
    }
    has_changed
}

fn zero(cursor: &mut FuncCursor, ty: Type) -> Value {
    match ty {
        F32 => cursor.ins().f32const(Ieee32::with_bits(0)),
        F64 => cursor.ins().f64const(Ieee64::with_bits(0)),
        I128 => {
            let low = zero(cursor, I64);
            cursor.ins().uextend(I128, low)
        }
        _ if ty.is_vector() => {
            let lane = zero(cursor, ty.lane_type());
            cursor.ins().splat(ty, lane)
        }
        _ => cursor.ins().iconst(ty, 0),
    }
}

/// Joins each block to the one before it, if a jump from there is its only way in.
fn join_blocks(function: &mut Function) -> bool {
    let cfg = ControlFlowGraph::with_function(function);
    let only_jump = |block| match Vec::from_iter(cfg.pred_iter(block))[..] {
        [ref way]
            if function.dfg.insts[way.inst].opcode() == Opcode::Jump && way.block != block =>
        {
            Some((block, way.inst))
        }
        _ => None,
    };
    let joins: Vec<(Block, Inst)> = function.layout.blocks().filter_map(only_jump).collect();
    let mut has_changed = false;
    for (block, jump) in joins {
        let Some(before) = function.layout.inst_block(jump).filter(|&before| before != block)
        else {
            continue;
        };
        let (args, params) = (
            Vec::from_iter(function.dfg.inst_values(jump)),
            function.dfg.block_params(block).to_vec(),
        );
        function.dfg.detach_block_params(block);
        params
            .into_iter()
            .zip(args)
            .for_each(|(param, arg)| function.dfg.change_to_alias(param, arg));
        function.layout.remove_inst(jump);
        while let Some(inst) = function.layout.first_inst(block) {
            function.layout.remove_inst(inst);
            function.layout.append_inst(inst, before);
        }
        function.layout.remove_block(block);
        has_changed = true;
    }
    has_changed
}

/// The text of `function`, less the declarations that nothing in it names.
pub fn without_unused_declarations(function: &Function) -> String {
    let mut text = function.to_string();
    loop {
        let is_declaration = |line: &&str| line.contains(" = ") && !line.starts_with("block");
        let split = |line: &'_ str| line.split_once(" = ").map(|(name, _)| name.trim().to_string());
        let preamble = text.lines().skip(1).take_while(is_declaration);
        let declared: HashSet<String> =
            preamble.filter_map(split).filter(|name| name != "stack_limit").collect();
        let mut mentions = HashMap::<&str, usize>::new();
        text.split(|c: char| !c.is_alphanumeric() && c != '_')
            .for_each(|word| *mentions.entry(word).or_default() += 1);
        let is_needed = |line: &&str| {
            split(line)
                .is_none_or(|name| !declared.contains(&name) || mentions.get(&*name) != Some(&1))
        };
        let shorter: String = text.split_inclusive('\n').filter(is_needed).collect();
        if shorter.len() == text.len() {
            return text;
        }
        text = shorter;
    }
}
