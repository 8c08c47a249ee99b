//! Functions with far more live values, or a far deeper loop nest, than registers can hold.

use crate::{compare_with_interpreter, int};
use cranelift_codegen::ir::types::I32;
use hexagon_filetests::Call;

const SIZE: usize = 400;

/// Each level makes a word and a pair that are read only after all the levels inside it. The
/// outermost two run as often as the argument says, and the others once.
fn nest() -> String {
    let mut text = String::from(
        "function %nest(i32) -> i64 {\nblock0(v0: i32):\nv1 = iconst.i32 1\n\
         v2 = iconst.i32 0\nv3 = iconst.i64 7\njump block1(v2, v3)\n",
    );
    for level in 1..=SIZE {
        let v = 10 * level;
        text += &format!(
            "block{level}(v{v}: i32, v{}: i64):\nv{} = rotl v{}, v0\njump block{}(v2, v{})\n",
            v + 1,
            v + 2,
            v + 1,
            level + 1,
            v + 2
        );
    }
    for level in (1..=SIZE).rev() {
        let (block, v) = (2 * SIZE + 1 - level, 10 * level);
        let [pair, unused, inner, sum, next, more] = [2, 3, 4, 5, 6, 7].map(|n| v + n);
        let bound = if level <= 2 { "v0" } else { "v1" };
        text += &format!(
            "block{block}(v{unused}: i32, v{inner}: i64):\nv{sum} = iadd v{inner}, v{pair}\n\
             v{next} = iadd v{v}, v1\nv{more} = icmp slt v{next}, {bound}\n\
             brif v{more}, block{level}(v{next}, v{sum}), block{}(v2, v{sum})\n",
            block + 1
        );
    }
    text + &format!("block{}(v4: i32, v5: i64):\nreturn v5\n}}", 2 * SIZE + 1)
}

#[test]
fn values_live_through_a_deep_nest() {
    let calls = [1, 3].map(|trips| Call::new("%nest", vec![int(trips, I32)]));
    compare_with_interpreter(&nest(), &calls, &["none", "speed"]);
}
