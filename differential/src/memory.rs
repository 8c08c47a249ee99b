//! The memory that generated code uses: a window at each end of `%__test_memory`, beside unmapped
//! pages, and a constant table after the first.
//!
//! Before each call they are filled from a seed, and afterwards summed. The emulator runs the CLIF
//! below for that, and the interpreter's side uses the Rust beside it.

use cranelift_codegen::ir::Function;
use hexagon_filetests::TEST_MEMORY;
use std::ops::Range;

pub const WINDOW: usize = 1024;
const SIZE: usize = (TEST_MEMORY.end - TEST_MEMORY.start) as usize;
pub const LOW: Range<usize> = 0..WINDOW;
pub const TABLE: Range<usize> = WINDOW..WINDOW + 256;
pub const HIGH: Range<usize> = SIZE - WINDOW..SIZE;

/// How far beyond the windows and the table long loops reach.
pub const MARGIN: u32 = 3584;

/// With no margin: the first of the words that are filled and summed; they wrap round from `HIGH` to `LOW`.
const START: usize = HIGH.start;
const WORDS: usize = (HIGH.end - HIGH.start + TABLE.end) / 4;
const MULTIPLIER: u32 = 0x2c92_77b5;

fn offsets(margin: u32) -> impl Iterator<Item = usize> {
    let margin = margin as usize;
    (0..WORDS + margin / 2).map(move |index| (START - margin + 4 * index) % SIZE)
}

/// What a call must not write.
pub fn outside(margin: u32) -> Range<usize> {
    LOW.end + margin as usize..HIGH.start - margin as usize
}

/// A sparse `mask` leaves zeros and small numbers, which conditions need.
pub fn fill(memory: &mut [u8], mut state: u32, mask: u32, margin: u32) {
    for offset in offsets(margin) {
        state = state.wrapping_mul(MULTIPLIER).wrapping_add(1);
        memory[offset..][..4].copy_from_slice(&((state ^ state >> 15) & mask).to_le_bytes());
    }
}

pub fn checksum(memory: &[u8], margin: u32) -> u32 {
    offsets(margin).fold(0, |sum, offset| {
        let word = u32::from_le_bytes(*memory[offset..].first_chunk().expect("a whole word"));
        let product = (sum ^ word).wrapping_mul(MULTIPLIER);
        product ^ product >> 15
    })
}

/// `%fill(state, mask, margin)` and `%checksum(margin)`.
pub fn functions() -> Vec<Function> {
    let over_the_words = |head: &str, body: &str, results: &str| {
        format!(
            "function {head}
                 v2 = iconst.i32 {START}
                 v31 = isub v2, v30
                 jump block1(v31, v0)
             block1(v3: i32, v4: i32):
                 v5 = iconst.i32 {}
                 v6 = iconst.i32 {}
                 v7 = band v3, v6
                 v8 = iadd v5, v7
                 v9 = iconst.i32 {MULTIPLIER}
                 v10 = iconst.i32 15
                 {body}
                 v21 = iconst.i32 4
                 v22 = iadd v3, v21
                 v23 = iconst.i32 {}
                 v25 = iadd v23, v30
                 v24 = icmp ult v22, v25
                 brif v24, block1(v22, v20), block2
             block2:
                 return {results}
             }}\n",
            TEST_MEMORY.start,
            SIZE - 1,
            START + 4 * WORDS,
        )
    };
    let fill = "v11 = imul v4, v9
                v12 = iconst.i32 1
                v20 = iadd v11, v12
                v13 = ushr v20, v10
                v14 = bxor v20, v13
                v15 = band v14, v1
                store notrap aligned v15, v8";
    let sum = "v11 = load.i32 notrap aligned v8
               v12 = bxor v4, v11
               v13 = imul v12, v9
               v14 = ushr v13, v10
               v20 = bxor v13, v14";
    let text =
        over_the_words("%fill(i32, i32, i32) {\nblock0(v0: i32, v1: i32, v30: i32):", fill, "")
            + &over_the_words(
                "%checksum(i32) -> i32 {\nblock0(v30: i32):\nv0 = iconst.i32 0",
                sum,
                "v20",
            );
    cranelift_reader::parse_functions(&text).expect("valid CLIF")
}
