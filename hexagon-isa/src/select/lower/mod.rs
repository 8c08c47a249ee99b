//! Lowers legal CLIF to the machine IR.
//!
//! Blocks are lowered forwards, in reverse post-order. A rule that folds an operand's instruction
//! leaves that instruction's own code behind for dead code removal. Constants and addresses are
//! made afresh in each block that uses them and after each call, which keeps their live ranges short.

mod branch;
mod call;
mod context;
mod hvx;
mod intrinsics;
mod slots;
mod symbols;
mod vector;

use crate::error::Error;
use crate::mir::{Block, Function, Inst, Symbol};
use crate::target::abi::{self, Locations};
use crate::target::{Class, Op, Reg, RelocTarget, Routine, Target};
use alloc::format;
use alloc::vec::Vec;
use cranelift_codegen::FxHashMap;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{self, InstructionData, Opcode, SourceLoc, Type, Value};
use cranelift_codegen::traversals::Dfs;

/// The code between two calls: a block, and how many calls have been lowered.
type Stretch = (Block, u32);

struct Lowering<'a> {
    target: &'a Target,
    clif: &'a ir::Function,
    /// The routine that this function is, if it is one.
    routine: Option<Routine>,
    locations: Locations,
    func: Function,
    slots: slots::Slots,
    blocks: SecondaryMap<ir::Block, Option<Block>>,
    /// The block on each edge of a `try_call`.
    landings: FxHashMap<(ir::Block, usize), Block>,
    symbols: FxHashMap<RelocTarget, Symbol>,
    pool_offsets: FxHashMap<ir::Constant, i32>,
    /// Each value's register, and for a remade value the stretch of code that it is good in.
    values: SecondaryMap<Value, Option<(Reg, Option<Stretch>)>>,
    calls_so_far: u32,
    result_pointer: Reg,
    return_address: Reg,
    clif_block: ir::Block,
    block: Block,
    loc: SourceLoc,
    /// The first thing that could not be lowered, from helpers that cannot return an error.
    failure: Option<Error>,
}

pub(crate) fn run(
    clif: &ir::Function,
    target: &Target,
    routine: Option<Routine>,
) -> Result<Function, Error> {
    let clif_block = clif.layout.entry_block();
    let clif_block =
        clif_block.ok_or_else(|| Error::unsupported("a function with no blocks", None))?;
    let mut order: Vec<ir::Block> = Dfs::new().post_order_iter(clif).collect();
    order.reverse();
    let locations = Locations::of(&clif.signature)?;
    let slots = slots::survey(clif, &order);
    let mut func = Function::default();
    func.frame = slots::lay_out(clif, &order, &locations, &slots, target, routine)?;
    let mut lowering = Lowering {
        target,
        clif,
        routine,
        locations,
        slots,
        blocks: SecondaryMap::new(),
        landings: FxHashMap::default(),
        symbols: FxHashMap::default(),
        pool_offsets: FxHashMap::default(),
        values: SecondaryMap::with_capacity(clif.dfg.num_values()),
        calls_so_far: 0,
        result_pointer: Reg::NONE,
        return_address: Reg::NONE,
        clif_block,
        block: func.new_block(false),
        func,
        loc: SourceLoc::default(),
        failure: None,
    };
    lowering.receive_arguments();
    for &block in &order[1..] {
        lowering.declare_block(block);
    }
    for block in order {
        lowering.lower_block(block)?;
    }
    lowering.func.sort_blocks();
    Ok(lowering.func)
}

impl Lowering<'_> {
    fn declare_block(&mut self, clif_block: ir::Block) {
        let block = self.func.new_block(self.clif.layout.is_cold(clif_block));
        self.blocks[clif_block] = Some(block);
        for &param in self.clif.dfg.block_params(clif_block) {
            let reg = self.func.new_reg(abi::class_of(self.type_of(param)));
            self.func.blocks[block].params.push(reg);
            self.define(param, reg);
        }
    }

    fn lower_block(&mut self, clif_block: ir::Block) -> Result<(), Error> {
        self.clif_block = clif_block;
        self.block = self.blocks[clif_block].unwrap_or(self.block);
        for inst in self.clif.layout.block_insts(clif_block) {
            self.loc = self.clif.srcloc(inst);
            let outcome =
                self.lower_inst(inst).and_then(|()| self.failure.take().map_or(Ok(()), Err));
            outcome.map_err(|error| match error {
                Error::Unsupported { what, .. } => Error::unsupported(what, Some(inst)),
                other => other,
            })?;
        }
        Ok(())
    }

    fn lower_inst(&mut self, inst: ir::Inst) -> Result<(), Error> {
        let dfg = &self.clif.dfg;
        let opcode = dfg.insts[inst].opcode();
        if is_remade(opcode) {
            return Ok(());
        }
        if opcode.is_call() {
            return self.lower_call(inst);
        }
        if opcode.is_terminator() {
            return self.lower_terminator(inst);
        }
        let results = match dfg.insts[inst] {
            InstructionData::ExceptionHandlerAddress { block, imm, .. } => {
                Some([self.handler_address(block, imm.bits())?, Reg::NONE])
            }
            _ => context::lower(self, inst),
        };
        let results = results.ok_or_else(|| self.cannot_lower(inst))?;
        for (&value, reg) in dfg.inst_results(inst).iter().zip(results) {
            self.define(value, reg);
        }
        Ok(())
    }

    fn cannot_lower(&self, inst: ir::Inst) -> Error {
        let (opcode, ty) = (self.clif.dfg.insts[inst].opcode(), self.clif.dfg.ctrl_typevar(inst));
        let what =
            if ty.is_invalid() { format!("`{opcode}`") } else { format!("`{opcode}` on {ty}") };
        Error::unsupported(what, Some(inst))
    }

    /// Notes why lowering must stop after this instruction, and gives a word to go on with.
    fn fail(&mut self, what: &str) -> Reg {
        self.failure.get_or_insert_with(|| Error::unsupported(what, None));
        self.func.new_reg(Class::Word)
    }

    fn type_of(&self, value: Value) -> Type {
        self.clif.dfg.value_type(value)
    }

    fn define(&mut self, value: Value, reg: Reg) {
        self.values[value] = Some((reg, None));
    }

    fn data_of(&self, value: Value) -> Option<InstructionData> {
        Some(self.clif.dfg.insts[self.clif.dfg.value_def(value).inst()?])
    }

    /// The register that holds `value` here.
    fn value(&mut self, value: Value) -> Reg {
        let here = (self.block, self.calls_so_far);
        match self.values[value] {
            Some((reg, stretch)) if stretch.is_none_or(|stretch| stretch == here) => reg,
            _ => {
                let reg = self.remake(value);
                self.values[value] = Some((reg, Some(here)));
                reg
            }
        }
    }

    fn remake(&mut self, value: Value) -> Reg {
        if let Some(bits) = self.constant_bits(value) {
            return self.set(self.type_of(value), bits);
        }
        match self.data_of(value) {
            Some(InstructionData::StackAddr { stack_slot, offset, .. }) => {
                self.slot_address(stack_slot, offset.into())
            }
            Some(InstructionData::UnaryGlobalValue { global_value, .. }) => {
                self.global_address(global_value)
            }
            Some(InstructionData::FuncAddr { func_ref, .. }) => self.function_address(func_ref),
            _ => self.fail("a value that is used before its definition"),
        }
    }

    /// The bits of an integer constant, sign-extended, or of a float constant.
    fn constant_bits(&self, value: Value) -> Option<i64> {
        match self.data_of(value)? {
            InstructionData::UnaryImm { imm, .. } => {
                let unused = 64 - self.type_of(value).bits();
                Some(imm.bits() << unused >> unused)
            }
            InstructionData::UnaryIeee32 { imm, .. } => Some((imm.bits() as i32).into()),
            InstructionData::UnaryIeee64 { imm, .. } => Some(imm.bits() as i64),
            _ => None,
        }
    }

    fn set(&mut self, ty: Type, bits: i64) -> Reg {
        match abi::class_of(ty) {
            Class::Pair => self.set_pair(bits),
            _ => self.compute(Op::Set, &[], &[bits as i32]),
        }
    }

    fn push(&mut self, inst: Inst) {
        self.func.blocks[self.block].insts.push(inst.at(self.loc));
    }

    fn compute(&mut self, op: Op, uses: &[Reg], imms: &[i32]) -> Reg {
        self.compute_two(op, uses, imms)[0]
    }

    fn compute_two(&mut self, op: Op, uses: &[Reg], imms: &[i32]) -> [Reg; 2] {
        let inst = self.func.new_inst(op, uses, imms);
        self.push(inst);
        [inst.regs[0], inst.regs[1]]
    }

    fn intern(&mut self, target: RelocTarget) -> Symbol {
        let symbols = &mut self.func.symbols;
        *self.symbols.entry(target.clone()).or_insert_with(|| symbols.push(target))
    }
}

/// Whether the opcode's value is made where it is used, not where it is defined.
fn is_remade(opcode: Opcode) -> bool {
    use Opcode::{F32const, F64const, FuncAddr, Iconst, StackAddr, SymbolValue};
    matches!(opcode, Iconst | F32const | F64const | StackAddr | SymbolValue | FuncAddr)
}
