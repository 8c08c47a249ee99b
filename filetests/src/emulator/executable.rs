//! Compiled functions, and what the emulator's records say about calls of them.

use super::runtime::{self, Field, Record};
use super::{Emulator, Unavailable, trampoline};
use crate::{Call, Outcome, ParsedFunction, Recorder, Timings, panics};
use anyhow::{Context as _, Result, anyhow, ensure};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{ExternalName, Function, GlobalValueData, Signature};
use hexagon_isa::link::{Image, Layout};
use hexagon_isa::{Backend, CompiledFunction, Data, Program, Scratch, Symbol};
use std::collections::{BTreeSet, HashMap};

/// The size of each thread-local variable that a test names.
const THREAD_LOCAL_SIZE: usize = 64;

const PINNED_REGISTER: u32 = 27;

/// What an explicit trap loads a word from.
const TRAP_ADDRESS: u32 = 1;

const SIGILL: u32 = 4;
const SIGBUS: u32 = 7;
const SIGSEGV: u32 = 11;
const SIGPROF: u32 = 27;

/// Functions that are compiled, and may call each other.
///
/// They may also use `memcpy`, `memmove`, `memset`, `memcmp`, `%__cranelift_throw`, any
/// thread-local `%name`, and `%__test_memory`, which is 64 KiB between unmapped pages.
pub struct Executable {
    program: Program,
    /// By the name that CLIF writes.
    functions: HashMap<String, (Symbol, Signature)>,
    thread_locals: BTreeSet<Symbol>,
}

impl Executable {
    /// Compiles `functions`.
    pub fn compile(backend: &Backend, functions: &[Function]) -> Result<Self> {
        let mut executable = Self::new(backend);
        executable.extend(functions).map(|()| executable)
    }

    /// Compiles more functions. After an error, those before the one at fault can still be run.
    pub fn extend(&mut self, functions: &[Function]) -> Result<()> {
        let names: Vec<String> =
            functions.iter().map(|function| function.name.to_string()).collect();
        let names =
            names.iter().chain(self.functions.keys()).filter_map(|name| name.strip_prefix('%'));
        let backend = self.program.backend().defining(names);
        for function in functions {
            let mut context = Context::for_function(function.clone());
            let compiled = panics::catch(|| backend.compile(&mut context))
                .map_err(|panic| anyhow!("in {}: the compiler panicked: {panic}", function.name))?;
            let added = compiled.and_then(|compiled| self.add(&context.func, compiled));
            added.with_context(|| format!("in {}", function.name))?;
        }
        Ok(())
    }

    /// The error has a message for every function that does not compile.
    pub(crate) fn compile_parsed(
        backend: &Backend,
        functions: &[ParsedFunction],
        timings: &mut Timings,
    ) -> Result<Self> {
        let backend =
            &backend.defining(functions.iter().filter_map(|function| function.text.name()));
        let mut executable = Self::new(backend);
        let mut errors = Vec::new();
        for function in functions {
            let mut recorder = Recorder::default();
            let result = function.with_context(&mut Context::new(), |context| {
                let compiled =
                    backend.compile_with(context, &mut Scratch::default(), &mut recorder);
                executable.add(&context.func, compiled?)
            });
            errors.extend(result.err().map(|error| error.to_string()));
            timings.merge(recorder.timings);
        }
        ensure!(errors.is_empty(), errors.join("\n"));
        Ok(executable)
    }

    /// Starts with no functions.
    pub fn new(backend: &Backend) -> Self {
        let program = Program::new(backend);
        Self { program, functions: HashMap::new(), thread_locals: BTreeSet::new() }
    }

    /// Adds `function`, with `compiled` as its code.
    pub fn add(
        &mut self,
        function: &Function,
        compiled: CompiledFunction,
    ) -> Result<(), hexagon_isa::Error> {
        for value in function.global_values.values() {
            if let GlobalValueData::Symbol { name, tls: true, .. } = value {
                self.thread_locals.extend(match name {
                    ExternalName::TestCase(name) => {
                        str::from_utf8(name.raw()).ok().map(Symbol::from)
                    }
                    ExternalName::User(id) => {
                        Some((&function.params.user_named_funcs()[*id]).into())
                    }
                    _ => None,
                });
            }
        }
        let entry = ((&function.name).into(), function.signature.clone());
        self.functions.insert(function.name.to_string(), entry);
        self.program.add_function(function, compiled)
    }

    /// Makes the calls in order, and returns an outcome for each. Memory keeps its contents from
    /// one call to the next, except after a call that takes the emulator down with it.
    pub fn run(&self, calls: &[Call], emulator: &Emulator) -> Result<Vec<Outcome>> {
        let (image, records) = self.link(calls)?;
        let mut outcomes = Vec::with_capacity(calls.len());
        while outcomes.len() < calls.len() {
            let rest = &records[outcomes.len()..];
            let program = runtime::program(&image, rest, emulator.timeout)?;
            let size = 1 + rest.iter().map(|record| record.0.len()).sum::<usize>();
            let transcript = emulator.execute(&program, size)?;
            // The start-up writes a byte before it calls anything.
            let Some(mut output) = transcript.output.get(1..) else {
                let cause = format!("the emulator does not start: {}", transcript.last_words);
                return Err(Unavailable(cause).into());
            };
            for sent in rest {
                let Some(record) = sent.read_back(&mut output) else {
                    outcomes.push(Outcome::Failed(name_packet(&image, &transcript.last_words)));
                    break;
                };
                let signature = &self.functions[&calls[outcomes.len()].function].1;
                outcomes.push(self.outcome(&record, signature, &image, emulator));
            }
        }
        Ok(outcomes)
    }

    fn link(&self, calls: &[Call]) -> Result<(Image, Vec<Record>)> {
        let mut program = self.program.clone();
        for symbol in &self.thread_locals {
            let mut data = Data::zeroed(THREAD_LOCAL_SIZE);
            (data.thread_local, data.writable) = (true, true);
            program.add_data(symbol.clone(), data)?;
        }
        let mut trampolines = HashMap::new();
        for call in calls {
            let function = self.functions.get(&call.function);
            let (_, signature) = function.with_context(|| format!("{call}: no such function"))?;
            call.check(signature).map_err(|cause| anyhow!("{call}: {cause}"))?;
            if !trampolines.contains_key(signature) {
                // No name in a CLIF file has a space.
                let name = format!("trampoline {}", trampolines.len());
                let mut context = Context::for_function(trampoline::build(&name, signature));
                let compiled = program.backend().compile(&mut context);
                let compiled =
                    compiled.with_context(|| format!("cannot call {}", call.function))?;
                program.add_function(&context.func, compiled)?;
                trampolines.insert(signature, Symbol::from(&*name));
            }
        }
        let layout = Layout::new(&program, Layout::LINUX_PAGE_SIZE)?;
        let image = layout.link(runtime::IMAGE, runtime::import)?;
        let address = |symbol: &Symbol| image.address_of(symbol.clone()).expect("it was added");
        let records = calls.iter().map(|call| {
            let (symbol, signature) = &self.functions[&call.function];
            Record::new(address(&trampolines[signature]), address(symbol), signature, &call.args)
        });
        let records = records.collect();
        Ok((image, records))
    }

    fn outcome(
        &self,
        record: &Record,
        signature: &Signature,
        image: &Image,
        emulator: &Emulator,
    ) -> Outcome {
        let (pc, address) = (record.field(Field::FaultPc), record.field(Field::FaultAddress));
        let failure = match (record.field(Field::Status), image.trap_code(pc)) {
            (0, _) => return self.returned(record, signature),
            // A packet's trap code does not excuse this.
            (SIGBUS, _) if address != TRAP_ADDRESS => format!("misaligned access of {address:#x}"),
            (SIGSEGV | SIGBUS, Some(code)) => return Outcome::Trapped(code),
            (SIGSEGV | SIGBUS, None) => format!("crashed on address {address:#x}"),
            (SIGILL, _) => "met an illegal instruction".into(),
            (SIGPROF, _) => format!("timed out after {:?}", emulator.timeout),
            (runtime::UNCAUGHT, _) => format!("threw tag{address}, which nothing caught,"),
            (signal, _) => format!("got signal {signal}"),
        };
        Outcome::Failed(format!("{failure} at {}", describe_pc(image, pc)))
    }

    fn returned(&self, record: &Record, signature: &Signature) -> Outcome {
        let is_pinned = self.program.backend().flags().enable_pinned_reg();
        let moved = record.field(Field::StackAfter).wrapping_sub(runtime::STACK_TOP) as i32;
        match record.clobbered().find(|&register| !(is_pinned && register == PINNED_REGISTER)) {
            Some(register) => Outcome::Failed(format!("returned with r{register} changed")),
            None if moved != 0 => Outcome::Failed(format!("returned with SP moved by {moved}")),
            None => Outcome::Returned {
                values: record.results(signature),
                packets: record.field(Field::Packets),
            },
        }
    }
}

fn describe_pc(image: &Image, pc: u32) -> String {
    match image.function_at(pc) {
        Some(function) => format!("{}+{:#x}", function.symbol, pc - function.addresses.start),
        None => format!("{pc:#x}"),
    }
}

/// Puts a function's name in place of the address in a message from the alignment plugin.
fn name_packet(image: &Image, message: &str) -> String {
    let named = message.split_once("in packet 0x").and_then(|(before, after)| {
        let pc = u32::from_str_radix(after.split(' ').next()?, 16).ok()?;
        Some(format!("{before}at {}", describe_pc(image, pc)))
    });
    named.unwrap_or_else(|| message.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use cranelift_codegen::ir::UserFuncName;

    /// The outcome of a call of one packet, and then `jumpr r31`.
    fn outcome_of(packet: u32) -> String {
        let mut function = Function::new();
        function.name = UserFuncName::testcase("f");
        let mut compiled = CompiledFunction::default();
        compiled.code = [packet, 0x529f_c000].into_iter().flat_map(u32::to_le_bytes).collect();
        let mut executable = Executable::new(&crate::backend(&[]).unwrap());
        executable.add(&function, compiled).unwrap();
        executable.run(&[Call::new("%f", vec![])], &Emulator::strict()).unwrap()[0].to_string()
    }

    #[test]
    fn only_a_callee_saved_register_must_survive() {
        const SET_TO_ZERO: u32 = 0x7800_c000;
        assert_eq!(outcome_of(SET_TO_ZERO | 15), "[]");
        assert_eq!(outcome_of(SET_TO_ZERO | 16), "returned with r16 changed");
        assert_eq!(outcome_of(SET_TO_ZERO | 27), "returned with r27 changed");
    }

    #[test]
    fn an_instruction_that_kills_the_emulator_fails() {
        const NO_INSTRUCTION: u32 = 0x6cff_ffff;
        let outcome = outcome_of(NO_INSTRUCTION);
        assert!(outcome.contains("ERROR") || outcome.contains("aborting"), "{outcome}");
    }
}
