//! The compiler, running on Hexagon. `scripts/test-jit` builds and runs this.
//!
//! On Hexagon it compiles generated functions, loads them and calls them, and then shows a
//! callback and a trap. On any other machine it compiles the same functions, and interprets them.
//! Both print a line for each function, with its linked bytes and its results, and must agree.

#![cfg_attr(target_arch = "hexagon", no_std, no_main, feature(asm_experimental_arch))]

extern crate alloc;

#[cfg(target_arch = "hexagon")]
mod dsp;
mod generate;
#[cfg(target_arch = "hexagon")]
mod heap;
#[cfg(target_arch = "hexagon")]
mod linux;

use alloc::format;
use alloc::string::String;
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use cranelift_codegen::settings::{self, Configurable, Flags};
use hexagon_isa::link::Layout;
use hexagon_isa::{Builder, Error, Program};

const FUNCTIONS: u64 = 300;
const ARGUMENTS: [(i32, i64); 3] = [(0, 0), (7, -3), (-0x1234_5678, 0x0fed_cba9_8765_4321)];

fn compile(func: Function, opt_level: &str, is_pic: bool) -> Result<Program, Error> {
    let mut flags = settings::builder();
    flags.set("opt_level", opt_level).expect("a known setting");
    flags.set("is_pic", if is_pic { "true" } else { "false" }).expect("a known setting");
    let mut builder = Builder::from_name("hexagon")?;
    // The host checks the same functions and the same bytes, far faster than an emulator can.
    let checks = if cfg!(target_arch = "hexagon") { "false" } else { "true" };
    flags.set("enable_verifier", checks).expect("a known setting");
    builder.set("enable_checkers", checks).expect("a known setting");
    let backend = builder.finish(Flags::new(flags))?;

    let mut context = Context::for_function(func);
    let compiled = backend.compile(&mut context)?;
    let mut program = Program::new(&backend);
    program.add_function(&context.func, compiled)?;
    Ok(program)
}

/// The line for one generated function. `run` gives its results for [`ARGUMENTS`].
fn report(seed: u64, run: impl Fn(&Function, &Program) -> [i64; 3]) -> String {
    let func = generate::function(seed);
    let opt_level = if seed % 5 == 4 { "none" } else { "speed" };
    let program = compile(func.clone(), opt_level, seed % 3 == 2).expect("it compiles");
    let image = Layout::new(&program, 4096).and_then(|layout| layout.link(0x8000_0000, |_| None));
    let image = image.expect("it links");
    let bytes = image.segments().iter().flat_map(|segment| &segment.bytes);
    let digits = bytes.flat_map(|byte| [byte >> 4, byte & 15]);
    let bytes: String = digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect();
    format!("function {seed}: {:x?} from {bytes}\n", run(&func, &program))
}

#[cfg(not(target_arch = "hexagon"))]
fn main() {
    use cranelift_codegen::data_value::DataValue::{I32, I64};
    use cranelift_interpreter::environment::FunctionStore;
    use cranelift_interpreter::interpreter::{Interpreter, InterpreterState};
    use cranelift_interpreter::step::ControlFlow;

    let interpret = |func: &Function, (a, b)| {
        let state = InterpreterState::default().with_function_store(FunctionStore::from(func));
        match Interpreter::new(state).call_by_name("%generated", &[I32(a), I64(b)]) {
            Ok(ControlFlow::Return(results)) if let [I64(result)] = results[..] => result,
            other => panic!("the interpreter gave {other:?} for {func}"),
        }
    };
    for seed in 0..FUNCTIONS {
        print!("{}", report(seed, |func, _| ARGUMENTS.map(|args| interpret(func, args))));
    }
}
