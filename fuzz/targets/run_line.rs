//! Run lines, against signatures of every kind of type.

#![no_main]

use hexagon_filetests::RunLine;

const FUNCTIONS: &str = "
    function %a() -> i8 {}
    function %b(i32) -> i128 {}
    function %c(f32, i64) -> f16, f128 {}
    function %d(i8x2, f64x2) {}
    function %e(i32x8) -> i16x4 {}";

libfuzzer_sys::fuzz_target!(|comment: &str| {
    for function in cranelift_reader::parse_functions(FUNCTIONS).unwrap() {
        for prefix in ["", "; run: %f(", "; run: %f(1) traps "] {
            let _ = RunLine::parse(&format!("{prefix}{comment}"), &function);
        }
    }
});
