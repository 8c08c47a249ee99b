//! The filetests, the runner's own tests, and sweeps that are too long to write out as files.

mod branch_ranges;
mod counted_loops;
mod crowds;
mod files;
mod identities;
mod immediates;
mod runner;
mod start_up;
mod stores;
mod wide_vectors;

use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::Type;
use hexagon_filetests::{Call, Emulator, Executable, Interpreter, backend};
use std::time::Duration;

/// Enough for the longest function, on a busy machine.
const TIMEOUT: Duration = Duration::from_secs(120);

/// The low bits of `value`, as a value of type `ty`.
fn int(value: i64, ty: Type) -> DataValue {
    DataValue::from_integer(value.into(), ty).unwrap()
}

/// Checks that each call does under the emulator what it does in the interpreter, at each of the
/// optimisation levels.
fn compare_with_interpreter(text: &str, calls: &[Call], levels: &[&str]) {
    assert!(!calls.is_empty());
    let functions = cranelift_reader::parse_functions(text).unwrap();
    let named = |call: &Call| functions.iter().find(|f| f.name.to_string() == call.function());
    let functions_by_call: Vec<_> = calls.iter().map(|call| named(call).unwrap()).collect();
    let expected: Vec<_> = (calls.iter().zip(&functions_by_call))
        .map(|(call, function)| {
            let mut interpreter = Interpreter::new(std::slice::from_ref(function));
            interpreter.timeout = TIMEOUT;
            interpreter.call(call)
        })
        .collect();
    let mut emulator = Emulator::strict();
    emulator.timeout = TIMEOUT;
    for level in levels {
        let backend = backend(&[&format!("opt_level={level}")]).unwrap();
        let executable = Executable::compile(&backend, &functions).unwrap();
        let outcomes = executable.run(calls, &emulator).unwrap();
        for (index, (actual, expected)) in outcomes.iter().zip(&expected).enumerate() {
            let (call, function) = (&calls[index], functions_by_call[index]);
            assert!(
                actual.agrees_with(expected),
                "{call} at opt_level={level}: expected {expected}, actual {actual}\n{:.2000}",
                function.to_string()
            );
        }
    }
}
