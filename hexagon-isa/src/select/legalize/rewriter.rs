//! Copies a function instruction by instruction, expanding those that are not legal.

use super::nan::Nan;
use super::scan::{self, Legal, is_legal_type};
use super::{atomics, bits, convert, float, flow, fold, identities, memory, vector, wide};
use crate::target::Routine;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use cranelift_codegen::entity::{EntityList, EntitySet, ListPool, SecondaryMap};
use cranelift_codegen::ir::{
    Block, DataFlowGraph, ExtFuncData, ExternalName, FuncRef, Function, Inst, InstBuilder,
    InstBuilderBase, InstructionData, Opcode, StackSlot, Type, Value, types,
};
use cranelift_codegen::traversals::Dfs;
use smallvec::SmallVec;

pub(super) type Values = SmallVec<[Value; 4]>;

/// An instruction to expand.
pub(super) struct Op {
    pub data: InstructionData,
    pub opcode: Opcode,
    pub args: Values,
    /// The type of its first result, if it has one.
    pub ty: Type,
    pub big_endian: bool,
}

/// An [`InstBuilder`] that takes any CLIF, and appends its legal form to the current block.
pub(super) struct Rewriter<'a> {
    pub source: &'a Function,
    /// Starts as a copy of `source` with empty blocks, so legal instructions keep their numbers,
    /// and with them their stack maps and debug tags.
    pub func: Function,
    pub block: Block,
    pub legal: Legal,
    pub nan: Option<Nan>,
    /// The table that `swizzle` indexes.
    pub swizzle_slot: Option<StackSlot>,
    pub vector_slot: Option<StackSlot>,
    /// For a value that is not in the layout, the values there that stand for it: its words, or
    /// one value of the same type if that is legal.
    replacements: SecondaryMap<Value, EntityList<Value>>,
    pool: ListPool<Value>,
    /// The instruction of `source` that is being copied.
    origin: Option<Inst>,
    /// The instructions in the layout, definitions before uses.
    placed: Vec<Inst>,
    imports: BTreeMap<Routine, FuncRef>,
}

impl<'a> Rewriter<'a> {
    pub fn rewrite(source: &'a Function, legal: Legal, nan: Option<Nan>) -> Function {
        let mut func = source.clone();
        flow::split_signatures(&mut func, legal);
        // A depth-first walk meets every definition before its uses.
        let order: Vec<Block> = Dfs::new().pre_order_iter(source).collect();
        let Some(&block) = order.first() else { return func };
        keep_empty_blocks(&mut func, source, &order);
        let mut r = Rewriter {
            source,
            func,
            block,
            nan,
            legal,
            swizzle_slot: None,
            vector_slot: None,
            replacements: SecondaryMap::new(),
            pool: ListPool::new(),
            origin: None,
            placed: Vec::with_capacity(source.dfg.num_insts()),
            imports: BTreeMap::new(),
        };
        let carriers = flow::Carriers::choose(source);
        for block in order {
            r.block = block;
            r.origin = source.layout.first_inst(block);
            flow::split_params(&mut r, &carriers);
            for inst in source.layout.block_insts(block) {
                r.origin = Some(inst);
                let opcode = source.dfg.insts[inst].opcode();
                if opcode.is_call() || opcode.is_return() || opcode.is_branch() {
                    flow::rewrite(&mut r, inst, &carriers);
                } else if r.is_legal(inst) {
                    r.place(inst);
                } else {
                    r.expand(inst);
                }
            }
        }
        r.finish()
    }

    /// Expansions are written without a thought for what is used, so much of them is dead.
    fn finish(mut self) -> Function {
        let mut used = EntitySet::with_capacity(self.func.dfg.num_values());
        for &inst in self.placed.iter().rev() {
            let dfg = &self.func.dfg;
            if has_effect(dfg, inst) || dfg.inst_results(inst).iter().any(|&v| used.contains(v)) {
                for value in dfg.inst_values(inst) {
                    used.insert(value);
                }
            } else {
                self.func.layout.remove_inst(inst);
            }
        }
        flow::follow_moved_try_calls(&mut self.func, self.source, &self.placed);
        self.func
    }

    fn is_legal(&self, inst: Inst) -> bool {
        let dfg = &self.func.dfg;
        self.legal.takes_inst(dfg, inst) && self.legal.takes_all(dfg, dfg.inst_args(inst))
    }

    /// Appends `inst` as it is, but for its operands, each of which must have one replacement.
    pub fn place(&mut self, inst: Inst) {
        let (source, replacements, pool) = (self.source, &self.replacements, &self.pool);
        self.func.dfg.map_inst_values(inst, |value| {
            let value = unalias(source, value);
            replacements[value].first(pool).unwrap_or(value)
        });
        self.func.layout.append_inst(inst, self.block);
        self.placed.push(inst);
        if let Some(origin) = self.origin.filter(|_| !source.srclocs.is_empty()) {
            self.func.srclocs[inst] = source.srclocs[origin];
        }
    }

    fn expand(&mut self, inst: Inst) {
        let dfg = &self.func.dfg;
        let results = Values::from_slice(dfg.inst_results(inst));
        let op = Op {
            data: dfg.insts[inst],
            opcode: dfg.insts[inst].opcode(),
            args: Values::from_slice(dfg.inst_args(inst)),
            ty: results.first().map_or(types::INVALID, |&result| dfg.value_type(result)),
            big_endian: scan::is_big_endian(dfg, inst),
        };
        let expanded = if atomics::is_atomic(op.opcode) {
            atomics::expand(self, &op)
        } else if op.opcode.can_load() || op.opcode.can_store() {
            memory::expand(self, &op)
        } else if matches!(op.opcode, Opcode::Trapz | Opcode::Trapnz) {
            flow::conditional_trap(self, &op)
        } else if let Some(result) = self.expand_arithmetic(&op) {
            Values::from_slice(&[result])
        } else {
            wide::expand(self, &op)
        };
        for (result, value) in results.into_iter().zip(expanded) {
            self.replace(result, value);
        }
    }

    fn expand_arithmetic(&mut self, op: &Op) -> Option<Value> {
        if let Some(result) = bits::expand(self, op) {
            Some(result)
        } else if op.ty.is_vector() || self.ty(op.args[0]).is_vector() {
            Some(vector::expand(self, op))
        } else if op.ty.is_float() || self.ty(op.args[0]).is_float() {
            Some(convert::expand(self, op).unwrap_or_else(|| float::expand(self, op)))
        } else {
            identities::saturating(self, op)
        }
    }

    pub fn ty(&self, value: Value) -> Type {
        self.func.dfg.value_type(value)
    }

    /// The values in the layout that stand for `value`.
    pub fn replacements(&self, value: Value) -> Values {
        let value = unalias(self.source, value);
        match self.replacements[value].as_slice(&self.pool) {
            [] => Values::from_slice(&[value]),
            values => Values::from_slice(values),
        }
    }

    /// The value in the layout that stands for `value`, which fits a word.
    pub fn resolve(&self, value: Value) -> Value {
        let value = unalias(self.source, value);
        self.replacements[value].first(&self.pool).unwrap_or(value)
    }

    /// Lets `new` stand for `old`, which has the same type.
    pub fn replace(&mut self, old: Value, new: Value) {
        debug_assert_eq!(self.ty(old), self.ty(new));
        let values = self.replacements(new);
        self.replace_with_words(old, &values);
    }

    pub fn replace_with_words(&mut self, old: Value, words: &[Value]) {
        let words: Values = words.iter().map(|&word| self.resolve(word)).collect();
        self.replacements[old] = EntityList::from_slice(&words, &mut self.pool);
    }

    /// The value of type `ty` that is made of `words`.
    pub fn assemble(&mut self, ty: Type, words: &[Value]) -> Value {
        if is_legal_type(ty) {
            return self.cast(ty, words[0]);
        }
        if self.legal.is_hvx(ty) {
            return self.vector_of_words(ty, words);
        }
        // Only an instruction can make a value. This one is never placed.
        let inst = self.make(InstructionData::Unary { opcode: Opcode::Bnot, arg: words[0] }, ty);
        let value = self.func.dfg.first_result(inst);
        self.replace_with_words(value, words);
        value
    }

    fn make(&mut self, data: InstructionData, ty: Type) -> Inst {
        let inst = self.func.dfg.make_inst(data);
        self.func.dfg.make_inst_results(inst, ty);
        inst
    }

    fn emit(&mut self, data: InstructionData, ty: Type) -> Inst {
        let inst = self.make(data, ty);
        if !self.is_legal(inst) {
            self.expand(inst);
        } else if let Some(value) =
            (!self.legal.is_hvx(ty)).then(|| fold::simplify(self, data, ty)).flatten()
        {
            self.replace(self.func.dfg.first_result(inst), value);
        } else {
            self.place(inst);
        }
        inst
    }

    /// `data` on other operands, with the controlling type `ty`.
    pub fn reapply(&mut self, mut data: InstructionData, ty: Type, args: &[Value]) -> Value {
        data.arguments_mut(&mut self.func.dfg.value_lists).copy_from_slice(args);
        let inst = self.emit(data, ty);
        self.func.dfg.first_result(inst)
    }

    pub fn unary(&mut self, opcode: Opcode, ty: Type, arg: Value) -> Value {
        let (inst, dfg) = self.Unary(opcode, ty, arg);
        dfg.first_result(inst)
    }

    pub fn binary(&mut self, opcode: Opcode, x: Value, y: Value) -> Value {
        let ty = self.ty(x);
        let (inst, dfg) = self.Binary(opcode, ty, x, y);
        dfg.first_result(inst)
    }

    /// A builder whose instructions are appended as they are.
    pub fn verbatim(&mut self) -> Verbatim<'_, 'a> {
        Verbatim(self)
    }

    /// A new, empty block, laid out after `previous`.
    pub fn block_after(&mut self, previous: Block) -> Block {
        let block = self.func.dfg.make_block();
        self.func.layout.insert_block_after(block, previous);
        if self.func.layout.is_cold(previous) {
            self.func.layout.set_cold(block);
        }
        block
    }

    /// Calls `routine` with the words of `args`, for a result of type `ty`.
    pub fn call_routine(&mut self, routine: Routine, ty: Type, args: &[Value]) -> Value {
        let func = &mut self.func;
        let callee = *self.imports.entry(routine).or_insert_with(|| {
            let signature = func.import_signature(routine.signature());
            let name = ExternalName::testcase(routine.symbol());
            func.import_function(ExtFuncData { name, signature, colocated: true, patchable: false })
        });
        let args: Values = args.iter().flat_map(|&arg| self.replacements(arg)).collect();
        let call = self.verbatim().call(callee, &args);
        let results = Values::from_slice(self.func.dfg.inst_results(call));
        self.assemble(ty, &results)
    }
}

impl<'r> InstBuilderBase<'r> for &'r mut Rewriter<'_> {
    fn data_flow_graph(&self) -> &DataFlowGraph {
        &self.func.dfg
    }

    fn data_flow_graph_mut(&mut self) -> &mut DataFlowGraph {
        &mut self.func.dfg
    }

    fn build(self, data: InstructionData, ty: Type) -> (Inst, &'r mut DataFlowGraph) {
        (self.emit(data, ty), &mut self.func.dfg)
    }

    fn build_aux_inst(&mut self, data: InstructionData, ty: Type) -> Inst {
        self.emit(data, ty)
    }
}

/// See [`Rewriter::verbatim`].
pub(super) struct Verbatim<'r, 'a>(&'r mut Rewriter<'a>);

impl<'r> InstBuilderBase<'r> for Verbatim<'r, '_> {
    fn data_flow_graph(&self) -> &DataFlowGraph {
        &self.0.func.dfg
    }

    fn data_flow_graph_mut(&mut self) -> &mut DataFlowGraph {
        &mut self.0.func.dfg
    }

    fn build(mut self, data: InstructionData, ty: Type) -> (Inst, &'r mut DataFlowGraph) {
        (self.build_aux_inst(data, ty), &mut self.0.func.dfg)
    }

    fn build_aux_inst(&mut self, data: InstructionData, ty: Type) -> Inst {
        let inst = self.0.make(data, ty);
        self.0.place(inst);
        inst
    }
}

fn unalias(source: &Function, value: Value) -> Value {
    if source.dfg.value_is_valid(value) { source.dfg.resolve_aliases(value) } else { value }
}

fn keep_empty_blocks(func: &mut Function, source: &Function, blocks: &[Block]) {
    let mut reachable = EntitySet::new();
    reachable.extend(blocks.iter().copied());
    func.layout.clear();
    for block in source.layout.blocks().filter(|&block| reachable.contains(block)) {
        func.layout.append_block(block);
        if source.layout.is_cold(block) {
            func.layout.set_cold(block);
        }
    }
}

fn has_effect(dfg: &DataFlowGraph, inst: Inst) -> bool {
    let opcode = dfg.insts[inst].opcode();
    opcode.can_trap()
        || opcode.can_store()
        || opcode.is_call()
        || opcode.is_terminator()
        || opcode.other_side_effects()
        || dfg.insts[inst].memflags_trap_code(dfg).is_some() && opcode.can_load()
}
