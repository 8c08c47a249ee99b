//! Functions with far more live values, or a far deeper loop nest, than registers can hold.

use crate::{compare_with_interpreter, int};
use cranelift_codegen::Context;
use cranelift_codegen::ir::types::I32;
use hexagon_filetests::{Call, Recorder, backend};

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

/// A loop that reads every value in its first block, `reads` times, and then has a long chain of exits.
fn long_loop(reads: usize) -> String {
    let mut text =
        String::from("function %long(i32) -> i32 {\nblock0(v0: i32):\nv1 = iconst.i32 1\n");
    let made = 10..10 + SIZE;
    for v in made.clone() {
        text += &format!("v{} = iconst.i32 {v}\nv{v} = udiv v0, v{}\n", v + SIZE, v + SIZE);
    }
    text += "jump block2(v1, v0)\nblock1(v2: i32):\nreturn v2\nblock2(v3: i32, v4: i32):\n";
    let mut sum = 4;
    for (next, v) in (10 + 2 * SIZE..).zip(made.cycle().take(reads * SIZE)) {
        text += &format!("v{next} = {} v{sum}, v{v}\n", ["iadd", "rotl"][next % 2]);
        sum = next;
    }
    for exit in 1..=SIZE {
        let (number, test, block) = (sum + 2 * exit - 1, sum + 2 * exit, 2 + exit);
        text += &format!(
            "v{number} = iconst.i32 {exit}\nv{test} = icmp eq v{sum}, v{number}\n\
             brif v{test}, block1(v{number}), block{block}\nblock{block}:\n"
        );
    }
    text + &format!("v5 = isub v3, v1\nbrif v3, block2(v5, v{sum}), block1(v{sum})\n}}")
}

/// Liveness would cost the number of values times the number of blocks.
#[test]
fn values_live_round_a_long_loop_are_parked() {
    for reads in [1, 10] {
        let text = long_loop(reads);
        let calls = [0, 987_654_321].map(|start| Call::new("%long", vec![int(start, I32)]));
        compare_with_interpreter(&text, &calls, &["none", "speed"]);

        let function = cranelift_reader::parse_functions(&text).unwrap().remove(0);
        let mut recorder = Recorder::new(&["park".into()], false);
        let (mut context, mut scratch) = (Context::for_function(function), Default::default());
        backend(&[]).unwrap().compile_with(&mut context, &mut scratch, &mut recorder).unwrap();
        let stores = recorder.dumps[0].1.lines().filter(|line| line.starts_with("  memw(r29"));
        assert!(stores.count() > SIZE / 2, "with {reads} reads of each");
    }
}
