//! Calls through `cranelift-interpreter`. Its own driver recurses at every call, tail calls too,
//! and cannot time out, so this one steps it.

mod lanes;
mod operations;
mod state;

use crate::{Call, Outcome, panics};
use anyhow::{Context, Result, anyhow, bail, ensure};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{
    Block, Function, Inst, LibCall, MemFlagsData, Opcode, TrapCode, types,
};
use cranelift_codegen::ir::{
    BlockArg, BlockCall, ExceptionTableItem, ExternalName, InstructionData,
};
use cranelift_interpreter::address::Address;
use cranelift_interpreter::environment::FunctionStore;
use cranelift_interpreter::instruction::DfgInstructionContext;
use cranelift_interpreter::interpreter::{InterpreterState, LibCallValues};
use cranelift_interpreter::state::{InterpreterFunctionRef, State};
use cranelift_interpreter::step::{ControlFlow, CraneliftTrap, step};
use state::{MappedState, MendedInstruction, widening_load};
use std::time::{Duration, Instant};

/// The memory that the active frames may take, for their slots and their values.
const MAX_STACK_BYTES: u64 = 1 << 28;

/// The clock is read once in this many instructions.
const STEPS_PER_CHECK: u32 = 1 << 12;

/// Interprets `call`. `functions` must be valid CLIF, with different names.
pub fn interpret(functions: &[Function], call: &Call) -> Outcome {
    Interpreter::new(functions).call(call)
}

/// Interprets calls one after another. `%__test_memory` keeps its contents between them.
pub struct Interpreter<'a> {
    /// The time that one call may take.
    pub timeout: Duration,
    /// About how many instructions one call may execute.
    pub max_steps: u64,
    state: MappedState<'a>,
    /// The calls that are waiting for results.
    callers: Vec<Inst>,
    stack_bytes: u64,
}

impl<'a> Interpreter<'a> {
    /// `functions` must be valid CLIF, with different names.
    pub fn new(functions: &'a [Function]) -> Self {
        let mut store = FunctionStore::default();
        for function in functions {
            store.add(function.name.to_string(), function);
        }
        let core =
            InterpreterState::default().with_function_store(store).with_libcall_handler(libcall);
        let (timeout, state) = (crate::DEFAULT_TIMEOUT, MappedState::new(core));
        Self { timeout, max_steps: u64::MAX, state, callers: Vec::new(), stack_bytes: 0 }
    }

    /// The contents of `%__test_memory`.
    pub fn test_memory(&mut self) -> &mut [u8] {
        &mut self.state.test_memory.stack
    }

    /// Makes one call.
    pub fn call(&mut self, call: &Call) -> Outcome {
        let result = panics::catch(|| self.run(call))
            .unwrap_or_else(|panic| Err(anyhow!("the interpreter cannot run this: {panic}")));
        self.callers.clear();
        while !self.state.core.frame_stack.is_empty() {
            self.leave();
        }
        result.unwrap_or_else(|error| Outcome::Failed(format!("{error:#}")))
    }

    fn run(&mut self, call: &Call) -> Result<Outcome> {
        let function = self.state.core.functions.get_by_name(&call.function);
        let function = function.with_context(|| format!("{} is not defined", call.function))?;
        call.check(&function.signature).map_err(anyhow::Error::msg)?;
        let start = Instant::now();
        let mut inst = self.enter(function, call.args.clone())?;
        for _ in 0..self.max_steps.div_ceil(STEPS_PER_CHECK.into()) {
            ensure!(start.elapsed() < self.timeout, "timed out after {:?}", self.timeout);
            for _ in 0..STEPS_PER_CHECK {
                inst = match self.step(inst)? {
                    ControlFlow::Assign(values) => self.finish(inst, values.into_vec())?,
                    ControlFlow::Continue => self.finish(inst, Vec::new())?,
                    ControlFlow::ContinueAt(block, args) => self.jump(block, args.into_vec())?,
                    ControlFlow::Call(callee, args) => {
                        self.callers.push(inst);
                        self.enter(callee, args.into_vec())?
                    }
                    ControlFlow::ReturnCall(callee, args) => {
                        self.leave();
                        self.enter(callee, args.into_vec())?
                    }
                    ControlFlow::Return(values) => {
                        self.leave();
                        let values = values.into_vec();
                        match self.callers.pop() {
                            Some(call) => self.finish(call, values)?,
                            None => return Ok(Outcome::Returned { values, packets: 0 }),
                        }
                    }
                    ControlFlow::Trap(CraneliftTrap::User(code)) => {
                        return Ok(Outcome::Trapped(code));
                    }
                    ControlFlow::Trap(other) => bail!("the interpreter stopped: {other}"),
                };
            }
        }
        bail!("took more than {} steps", self.max_steps)
    }

    /// The interpreter's own step, mended: it takes the address of an indirect call for 64 bits
    /// wide, it traps on the remainder of the least integer by -1, and it has no exceptions and
    /// no loads that widen lanes.
    fn step(&mut self, inst: Inst) -> Result<ControlFlow<'a>> {
        let dfg = &self.state.get_current_function().dfg;
        let opcode = dfg.insts[inst].opcode();
        if let Some(flow) = operations::evaluate(dfg, inst, self.state.current_frame()) {
            return Ok(flow);
        }
        if matches!(
            opcode,
            Opcode::CallIndirect | Opcode::ReturnCallIndirect | Opcode::TryCallIndirect
        ) {
            let mut args = self.state.current_frame().get_all(dfg.inst_args(inst));
            let callee = self.state.get_function_from_address(args.remove(0).try_into()?);
            return Ok(match callee.context("an indirect call is not to a function")? {
                InterpreterFunctionRef::LibCall(name) => {
                    ControlFlow::Assign(libcall(name, args.into())?)
                }
                InterpreterFunctionRef::Function(callee) if opcode.is_return() => {
                    ControlFlow::ReturnCall(callee, args.into())
                }
                InterpreterFunctionRef::Function(callee) => ControlFlow::Call(callee, args.into()),
            });
        }
        if let InstructionData::TryCall { func_ref, .. } = dfg.insts[inst] {
            let callee = self.state.get_function(func_ref).context("the callee is not defined")?;
            return Ok(ControlFlow::Call(callee, self.state.collect_values(dfg.inst_args(inst))));
        }
        if let InstructionData::Call { func_ref, .. } = dfg.insts[inst]
            && dfg.ext_funcs[func_ref].name == ExternalName::testcase("__cranelift_throw")
        {
            return self.throw(&self.state.collect_values(dfg.inst_args(inst)));
        }
        if let InstructionData::Call { func_ref, .. } = dfg.insts[inst]
            && let ExternalName::LibCall(
                function @ (LibCall::Memcpy | LibCall::Memmove | LibCall::Memset),
            ) = dfg.ext_funcs[func_ref].name
        {
            let args = self.state.collect_values(dfg.inst_args(inst));
            self.write_bytes(function, &args)?;
            let results = args.into_iter().take(dfg.inst_results(inst).len());
            return Ok(ControlFlow::Assign(results.collect()));
        }
        if opcode == Opcode::Store {
            self.state.stored_vector = dfg.ctrl_typevar(inst);
        }
        Ok(match step(&mut self.state, MendedInstruction(DfgInstructionContext::new(inst, dfg)))? {
            ControlFlow::Trap(CraneliftTrap::User(TrapCode::INTEGER_OVERFLOW))
                if opcode == Opcode::Srem =>
            {
                ControlFlow::Assign([DataValue::from_integer(0, dfg.ctrl_typevar(inst))?].into())
            }
            ControlFlow::Assign(loaded) if let Some((ty, is_signed)) = widening_load(opcode) => {
                let bits = if is_signed { ty.lane_bits() } else { 128 };
                let wide = lanes::split(&loaded[0], ty).into_iter();
                let wide = wide.map(|lane| lanes::signed(lane, bits) as u128);
                ControlFlow::Assign(
                    [lanes::join(wide, dfg.value_type(dfg.first_result(inst)))].into(),
                )
            }
            flow => flow,
        })
    }

    /// Does what `memcpy`, `memmove` or `memset` does.
    fn write_bytes(&mut self, function: LibCall, args: &[DataValue]) -> Result<()> {
        use DataValue::{I8, I32};
        let &[I32(to), I32(from), I32(length)] = args else { bail!("{function} takes three i32") };
        let at = |start: i32, index: i32| Address::try_from(I32(start.wrapping_add(index)));
        let flags = MemFlagsData::new();
        let bytes = (0..length).map(|index| match function {
            LibCall::Memset => Ok(I8(from as i8)),
            _ => Ok(self.state.checked_load(at(from, index)?, types::I8, flags)?),
        });
        for (byte, index) in bytes.collect::<Result<Vec<_>>>()?.into_iter().zip(0..) {
            self.state.checked_store(at(to, index)?, byte, flags)?;
        }
        Ok(())
    }

    /// Unwinds to the first handler of the tag. The emulator's hook also takes a context, a frame
    /// pointer and a return address; here the search starts at the caller.
    fn throw(&mut self, args: &[DataValue]) -> Result<ControlFlow<'a>> {
        let [_, _, _, DataValue::I32(tag), payloads @ ..] = args else {
            bail!("a throw has no tag")
        };
        while let Some(call) = self.callers.pop() {
            self.leave();
            let dfg = &self.state.get_current_function().dfg;
            let table = dfg.insts[call].exception_table().map(|table| &dfg.exception_tables[table]);
            let handler =
                table.into_iter().flat_map(|table| table.items()).find_map(|item| match item {
                    ExceptionTableItem::Tag(found, to) if found.as_u32() == *tag as u32 => Some(to),
                    ExceptionTableItem::Default(to) => Some(to),
                    _ => None,
                });
            if let Some(handler) = handler {
                let (block, args) = self.resume(handler, payloads);
                return Ok(ControlFlow::ContinueAt(block, args.into()));
            }
        }
        bail!("threw tag{tag}, which nothing caught")
    }

    /// The block and arguments of an edge of a `try_call`, given its results or payloads.
    fn resume(&self, edge: BlockCall, values: &[DataValue]) -> (Block, Vec<DataValue>) {
        let lists = &self.state.get_current_function().dfg.value_lists;
        let args = edge.args(lists).map(|arg| match arg {
            BlockArg::Value(value) => self.state.current_frame().get(value).clone(),
            BlockArg::TryCallRet(n) | BlockArg::TryCallExn(n) => values[n as usize].clone(),
        });
        (edge.block(lists), args.collect())
    }

    fn enter(&mut self, function: &'a Function, args: Vec<DataValue>) -> Result<Inst> {
        let stack_bytes = self.stack_bytes + frame_bytes(function);
        ensure!(stack_bytes <= MAX_STACK_BYTES, "the interpreter's stack overflowed");
        self.stack_bytes = stack_bytes;
        self.state.push_frame(function);
        self.jump(function.layout.entry_block().context("the function has no block")?, args)
    }

    fn leave(&mut self) {
        self.stack_bytes -= frame_bytes(self.state.get_current_function());
        self.state.pop_frame();
    }

    fn jump(&mut self, block: Block, args: Vec<DataValue>) -> Result<Inst> {
        let function = self.state.get_current_function();
        self.state.current_frame_mut().set_all(function.dfg.block_params(block), args);
        function.layout.first_inst(block).context("a block is empty")
    }

    /// Gives `inst` its results, and returns the instruction after it.
    fn finish(&mut self, inst: Inst, results: Vec<DataValue>) -> Result<Inst> {
        let function = self.state.get_current_function();
        if let Some(table) = function.dfg.insts[inst].exception_table() {
            let edge = *function.dfg.exception_tables[table].normal_return();
            let (block, args) = self.resume(edge, &results);
            return self.jump(block, args);
        }
        self.state.current_frame_mut().set_all(function.dfg.inst_results(inst), results);
        function.layout.next_inst(inst).context("a block has no terminator")
    }
}

fn frame_bytes(function: &Function) -> u64 {
    let slots: u64 = function.sized_stack_slots.values().map(|slot| u64::from(slot.size)).sum();
    slots + ((function.dfg.num_values() + 1) * size_of::<Option<DataValue>>()) as u64
}

fn libcall(name: LibCall, args: LibCallValues) -> Result<LibCallValues, CraneliftTrap> {
    use DataValue::{F32, F64};
    let result = match (name, &args[..]) {
        (LibCall::CeilF32, &[F32(x)]) => F32(x.ceil()),
        (LibCall::CeilF64, &[F64(x)]) => F64(x.ceil()),
        (LibCall::FloorF32, &[F32(x)]) => F32(x.floor()),
        (LibCall::FloorF64, &[F64(x)]) => F64(x.floor()),
        (LibCall::TruncF32, &[F32(x)]) => F32(x.trunc()),
        (LibCall::TruncF64, &[F64(x)]) => F64(x.trunc()),
        (LibCall::NearestF32, &[F32(x)]) => F32(x.round_ties_even()),
        (LibCall::NearestF64, &[F64(x)]) => F64(x.round_ties_even()),
        (LibCall::FmaF32, &[F32(x), F32(y), F32(z)]) => {
            let [x, y, z] = [x, y, z].map(|value| f32::from_bits(value.bits()));
            F32(x.mul_add(y, z).into())
        }
        (LibCall::FmaF64, &[F64(x), F64(y), F64(z)]) => {
            let [x, y, z] = [x, y, z].map(|value| f64::from_bits(value.bits()));
            F64(x.mul_add(y, z).into())
        }
        _ => return Err(CraneliftTrap::BadSignature),
    };
    Ok([result].into())
}
