//! The flags of `compile`.

use crate::{Folder, SAMPLE, assert_contains, in_repository};
use hexagon_isa::Backend;

#[test]
fn the_number_of_threads_changes_nothing() {
    let folder = Folder::with(std::fs::read(in_repository("filetests/run/traps.clif")).unwrap());
    let compile = |threads| {
        let text = folder.succeed(&format!("clif-util compile -p -D -j{threads} in.clif -o out.o"));
        (text, folder.read("out.o"))
    };
    assert!(compile(1) == compile(2) && compile(1) == compile(7));
}

#[test]
fn the_first_error_wins_on_any_number_of_threads() {
    let bad = |n| format!("function %f{n}() {{\nblock0:\nopcode{n}\n}}\n");
    let folder = Folder::with(format!("{SAMPLE}{}", (0..50).map(bad).collect::<String>()));
    assert_contains(&folder.fail("clif-util compile -j8 in.clif"), &["`opcode0`"]);
}

#[test]
fn it_prints_only_what_is_asked_for() {
    let folder = Folder::with(SAMPLE);
    assert_eq!(folder.succeed("clif-util compile --target hexagon in.clif"), "");
    assert_contains(&folder.succeed("clif-util compile -p in.clif"), &["function %ninefold"]);
    assert_contains(&folder.succeed("clif-util compile -D - < in.clif"), &["ninefold:", "call"]);
    let timings = folder.succeed("clif-util compile -T in.clif -o out.o");
    assert_contains(&timings, &["Total", "  parse\n", "  write\n"]);
    let pass = Backend::pass_names().last().unwrap();
    assert_contains(&timings, &[pass]);
    let dump = folder.succeed(&format!("clif-util compile --print-after {pass} in.clif"));
    assert_contains(&dump, &[&format!("; %triple after {pass}\n")]);
}

#[test]
fn the_example_shows_a_hardware_loop() {
    let folder = Folder::with(std::fs::read(in_repository("examples/dot.clif")).unwrap());
    assert_contains(&folder.succeed("clif-util compile -D in.clif"), &[":endloop0"]);
    assert_contains(&folder.succeed("clif-util compile --remarks in.clif"), &["// %dot: "]);
}

#[test]
fn the_object_has_the_symbols_the_lines_and_the_cpu() {
    let folder = Folder::with(SAMPLE.replace("fn0 = %triple", "fn0 = %imported"));
    folder
        .write("more.clif", "\n\nfunction %more(i32) {\nblock0(v0: i32):\nstore v0, v0\nreturn\n}");
    folder.succeed(
        "clif-util compile -g --function-sections --set cpu=v68 in.clif more.clif -o out.o",
    );
    assert_contains(&folder.succeed("llvm-nm-22 out.o"), &["T triple", "T more", "U imported"]);
    assert_contains(&folder.succeed("llvm-readelf-22 -h -S out.o"), &["0x68", ".text.ninefold"]);
    assert_contains(
        &folder.succeed("llvm-objdump-22 -dl out.o 2>&1"),
        &["in.clif:13", "more.clif:5"],
    );
}

#[test]
fn an_empty_target_means_the_header() {
    let folder = Folder::with(format!("target aarch64\ntarget hexagon cpu=v73\n{SAMPLE}"));
    folder.succeed("clif-util compile --target '' in.clif -o out.o");
    assert_contains(&folder.succeed("llvm-readelf-22 -h out.o"), &["0x73"]);
}

#[test]
fn help_lists_every_setting_and_pass() {
    let help = Folder::with("").succeed("clif-util compile --help");
    let own = hexagon_isa::settings::Flags::default().iter().map(|setting| setting.name);
    let shared = cranelift_codegen::settings::builder().iter().map(|setting| setting.name);
    assert_contains(&help, &own.chain(shared).chain(Backend::pass_names()).collect::<Vec<_>>());
    assert_contains(&help, &["opt_level=speed\n"]);
}

#[test]
fn a_short_memset_is_expanded_unless_the_input_has_its_own() {
    let folder = Folder::with(
        "function %clear(i32) {
            fn0 = %memset(i32, i32, i32) -> i32
        block0(v0: i32):
            v1 = iconst.i32 2
            v2 = call fn0(v0, v1, v1)
            return
        }",
    );
    folder.write(
        "own.clif",
        "function ; not C's
        %memset (i32, i32, i32) -> i32 {
        block0(v0: i32, v1: i32, v2: i32):
            return v1
        }",
    );
    assert!(!folder.succeed("clif-util compile -D in.clif").contains("memset"));
    assert_contains(&folder.succeed("clif-util compile -D in.clif own.clif"), &["call memset"]);
}
