//! Random programs: a function of statements over variables, and the functions that it calls.
//!
//! A program has one meaning. The bits of a computed NaN and the address of a stack slot never
//! reach a result. What cannot be ruled out here, such as a loop that runs away, the interpreter
//! finds, and that call is dropped.

mod access;
mod calls;
mod chains;
mod choices;
mod endless;
mod exceptions;
mod fixed_point;
mod heaps;
mod homes;
mod idioms;
mod intrinsics;
mod loops;
mod mazes;
mod modes;
mod pressure;
mod records;
mod scalars;
mod state_loops;
mod statements;
mod streams;
mod style;
mod values;
mod vectors;
mod wide_loops;
mod wide_values;

pub use choices::{Choices, Omitted};
pub use endless::stop;
pub use exceptions::{emulated_throw, interpreted_throw};
pub use heaps::without_hint;
pub use intrinsics::interpreted_intrinsics;

use crate::memory;
use crate::settings::{GUARDED_HEAPS, has};
use access::Array;
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::types::{I8, I32, I64};
use cranelift_codegen::ir::{AbiParam, Block, Function, InstBuilder, Opcode, Signature};
use cranelift_codegen::ir::{StackSlot, Type, UserFuncName, Value};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use hexagon_filetests::TEST_MEMORY;
use homes::Home;
use loops::Loop;
use std::sync::LazyLock;
use style::Style;

const CALLS_PER_PROGRAM: usize = 6;

/// The arguments of a call, and how to fill the memory before it.
#[derive(Clone)]
pub struct Input {
    pub args: Vec<DataValue>,
    pub fill: u32,
    pub mask: u32,
    /// How many bytes beyond the windows the call may use.
    pub margin: u32,
}

/// The functions, of which the last is `name`, and the inputs to call that one with.
pub fn program(c: &mut Choices, name: &str, settings: &[String]) -> (Vec<Function>, Vec<Input>) {
    let style = Style::new(c, settings);
    let mut functions: Vec<Function> = Vec::new();
    for index in 0..style.callees {
        let signature = calls::random_signature(c, &style, functions.last());
        let name = format!("{name}_{index}");
        functions.push(Generator::function(c, &style, &functions, &name, signature, false));
    }
    let signature = entry_signature(c);
    functions.push(Generator::function(c, &style, &functions, name, signature, true));
    if !c.keep() {
        functions.iter_mut().for_each(remove_dead_code);
    }
    if has(settings, GUARDED_HEAPS) {
        heaps::move_into_heap(c, &mut functions, name);
    }
    let inputs = (0..CALLS_PER_PROGRAM).filter_map(|index| {
        let input = c.begin().then(|| input(c, &style, index));
        c.end();
        input
    });
    (functions, inputs.collect())
}

/// Two arrays, a trip count, and some numbers. Each signature costs the runner a trampoline.
fn entry_signature(c: &mut Choices) -> Signature {
    let abi = |types: &[Type]| types.iter().copied().map(AbiParam::new).collect();
    let call_conv = c.pick(&[CallConv::SystemV, CallConv::SystemV, CallConv::Tail]);
    Signature { params: abi(&[I32, I32, I32, I32, I64, I8]), returns: abi(&[I32]), call_conv }
}

fn input(c: &mut Choices, style: &Style, index: usize) -> Input {
    let middle = memory::WINDOW / 2;
    // Code that tests for alignment has a path for each answer.
    let alignment = style.alignment.max(c.pick(&[1, 8]));
    let near = |c: &mut Choices, offset: usize| {
        let distance = c.pick(&[0, 4, 8, 16, 32]);
        (offset as u32).wrapping_add_signed(c.i32(-distance..=distance)) & !(alignment - 1)
    };
    let number = c.integer(32) as u32;
    let (offsets, trips) = match (style.wide_loop, style.stream) {
        (Some(shape), _) => shape.place(c, number),
        (_, Some(element)) => {
            let trips =
                c.u32(..=streams::MAX_TRIPS * (index as u32 + 1) / CALLS_PER_PROGRAM as u32);
            // An array that ends at the unmapped page shows any read beyond it.
            let last = memory::HIGH.end - (trips * element.bytes()) as usize;
            let first = if c.bool() { last as u32 } else { near(c, memory::HIGH.start + middle) };
            let second = c.pick(&[memory::LOW.start + middle, first as usize - 32]);
            ([first, near(c, second)], trips)
        }
        _ => {
            let runs_off = style.faults && c.one_in(3);
            let first =
                near(c, if runs_off { memory::HIGH.end - 48 } else { memory::HIGH.start + middle });
            let second = match style.disjoint {
                true => memory::LOW.start + if runs_off && c.bool() { 48 } else { middle },
                false => first as usize,
            };
            let ranges = [0..2, 2..4, 4..7, 7..10, 10..20, 0..45];
            ([first, near(c, second)], c.u32(ranges[index].clone()))
        }
    };
    let [first, second] = offsets.map(|offset| TEST_MEMORY.start + offset);
    let words = [first, second, trips, number];
    let mut args: Vec<DataValue> = words.map(|word| DataValue::I32(word as i32)).into();
    args.extend([DataValue::I64(c.integer(64) as i64), DataValue::I8(c.integer(8) as i8)]);
    let mask = c.weighted(&[(4, !0), (1, 0x0303_0303), (1, 0x8000_0007), (1, 0xc1f0_0000)]);
    Input { args, fill: c.u32(..), mask, margin: style.wide_loop.map_or(0, |_| memory::MARGIN) }
}

/// Builds one function. Its methods are spread over the files of this folder.
struct Generator<'a, 'c> {
    b: FunctionBuilder<'a>,
    c: &'a mut Choices<'c>,
    style: &'a Style,
    callees: &'a [Function],
    /// The variables that statements assign.
    variables: Vec<(Variable, Type)>,
    flags: Vec<Variable>,
    /// Values that never change, for operands and to start the variables from.
    inputs: Vec<Value>,
    /// A small number that is not known until the call.
    trips: Value,
    /// What can be accessed here, the arrays of the innermost loop last.
    arrays: Vec<Array>,
    /// A slot of words that statements update, as they do variables.
    state: Option<StackSlot>,
    /// The loops that are open, the innermost last.
    loops: Vec<Loop>,
    /// The block that works out the results from the variables.
    end: Block,
    is_entry: bool,
}

impl Generator<'_, '_> {
    fn function(
        c: &mut Choices,
        style: &Style,
        callees: &[Function],
        name: &str,
        signature: Signature,
        is_entry: bool,
    ) -> Function {
        static BACKEND: LazyLock<hexagon_isa::Backend> =
            LazyLock::new(|| hexagon_filetests::backend(&[]).expect("the default settings"));
        let mut function = Function::with_name_signature(UserFuncName::testcase(name), signature);
        let mut context = FunctionBuilderContext::new();
        let mut b = FunctionBuilder::new(&mut function, &mut context);
        let (start, end) = (b.create_block(), b.create_block());
        b.append_block_params_for_function_params(start);
        b.switch_to_block(start);
        let params = b.block_params(start).to_vec();
        let pointers = if is_entry { 2 } else { 1 };
        let (trips, inputs) = (params[pointers], params[pointers..].to_vec());
        let (variables, flags, arrays, loops) = Default::default();
        let mut this = Generator {
            b,
            c,
            style,
            callees,
            variables,
            flags,
            inputs,
            trips,
            arrays,
            state: None,
            loops,
            end,
            is_entry,
        };
        if style.pinned_register && is_entry {
            this.b.ins().set_pinned_reg(params[3]);
        }
        this.declare_arrays(&params[..pointers]);
        if style.slot_state {
            this.part(|this| this.declare_state());
        }
        this.declare_variables(if is_entry { style.variables } else { style.variables / 2 });
        match style.stream.filter(|_| is_entry) {
            _ if is_entry && let Some(shape) = style.wide_loop => {
                this.wide_loop([params[0], params[1]], shape)
            }
            Some(element) => this.stream_loop([params[0], params[1]], element),
            None if is_entry && style.records => this.record_loop([params[0], params[1]]),
            None => this.body(),
        }
        this.b.ins().jump(end, &[]);
        this.b.switch_to_block(end);
        this.finish();
        this.b.seal_all_blocks();
        this.b.finalize(BACKEND.frontend_config());
        function.dfg.resolve_all_aliases();
        function
    }

    /// Makes a part of the program. Shrinking may leave it out, and then this gives `None`.
    fn part<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let made = self.c.begin().then(|| make(self));
        self.c.end();
        made
    }

    fn type_of(&self, value: Value) -> Type {
        self.b.func.dfg.value_type(value)
    }

    fn declare_variables(&mut self, extra: usize) {
        let mut types = self.style.types.clone();
        types.extend((0..extra).map(|_| self.c.pick(&self.style.types)));
        for ty in types {
            let variable = self.b.declare_var(ty);
            let value = self.part(|this| this.initial_value(ty));
            let value = value.unwrap_or_else(|| self.constant_of(ty, 0));
            self.b.def_var(variable, value);
            self.variables.push((variable, ty));
        }
        for _ in 0..self.style.flags {
            let (flag, value) = (self.b.declare_var(I8), self.boolean(1));
            self.b.def_var(flag, value);
            self.flags.push(flag);
        }
    }

    /// Returns a digest of most of the variables, so that they stay live to the end.
    fn finish(&mut self) {
        let mut digest = self.b.ins().iconst(I32, 0);
        let variables = self.variables.iter().map(|&(variable, _)| variable);
        for variable in variables.chain(self.flags.iter().copied()).collect::<Vec<_>>() {
            if self.c.keep() & !self.c.one_in(8) {
                let value = self.b.use_var(variable);
                digest = self.fold(digest, value);
            }
        }
        let pinned = self.style.pinned_register.then_some(Home::Pinned);
        for home in self.state_words().into_iter().chain(pinned) {
            if self.c.keep() & self.c.bool() {
                let word = self.read_home(home);
                digest = self.fold(digest, word);
            }
        }
        if self.is_entry {
            self.b.ins().return_(&[digest]);
        } else {
            self.leave_callee(digest);
        }
    }
}

/// Tidies a shrunk function for its reader.
fn remove_dead_code(function: &mut Function) {
    loop {
        let blocks = function.layout.blocks();
        let insts: Vec<_> = blocks.flat_map(|block| function.layout.block_insts(block)).collect();
        let used: std::collections::HashSet<Value> =
            insts.iter().flat_map(|&inst| function.dfg.inst_values(inst)).collect();
        let is_dead = |inst| {
            let (results, opcode) =
                (function.dfg.inst_results(inst), function.dfg.insts[inst].opcode());
            let effects = [Opcode::can_trap, Opcode::can_load, Opcode::can_store, Opcode::is_call];
            !results.is_empty()
                && !effects.iter().any(|has| has(opcode))
                && !results.iter().any(|result| used.contains(result))
        };
        let dead: Vec<_> = insts.into_iter().filter(|&inst| is_dead(inst)).collect();
        if dead.is_empty() {
            return;
        }
        dead.into_iter().for_each(|inst| function.layout.remove_inst(inst));
    }
}
