//! The decoder, through the listing, on bytes that may be anything.

#![no_main]

use hexagon_isa::CompiledFunction;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut compiled = CompiledFunction::default();
    compiled.code = bytes.to_vec();
    assert!(compiled.listing("f").with_words(true).to_string().contains("f:"));
});
