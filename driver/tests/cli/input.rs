//! Files as people save them, and files that must be refused.

use crate::{Folder, SAMPLE, assert_contains};

fn object_of(text: impl AsRef<[u8]>) -> Vec<u8> {
    let folder = Folder::with(text);
    folder.succeed("clif-util compile in.clif -o out.o");
    folder.read("out.o")
}

#[test]
fn every_way_of_saving_gives_the_same_object() {
    let crlf = SAMPLE.replace('\n', "\r\n");
    let utf16 = |unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{crlf}; \u{1f600}").encode_utf16().flat_map(unit).collect::<Vec<u8>>()
    };
    let any_bytes: Vec<u8> = (0..=255).filter(|&byte| byte != b'\n').collect();
    let header = "test compile precise-output\ntest unheard-of\nset opt_level=none no_such_setting\n\
                  target x86_64 has_avx ; or\ntarget no-such-target\nfeature \"function\"\n";
    let clean = object_of(SAMPLE);
    for (name, bytes) in [
        ("CRLF", crlf.clone().into_bytes()),
        ("CR", SAMPLE.replace('\n', "\r").into()),
        ("byte-order mark", format!("\u{feff}{SAMPLE}").into()),
        ("UTF-16LE", utf16(u16::to_le_bytes)),
        ("UTF-16BE", utf16(u16::to_be_bytes)),
        ("any bytes", [b";", &*any_bytes, b"\n", SAMPLE.as_bytes(), b";", &any_bytes].concat()),
        ("words in comments", SAMPLE.replace("the factor", "function \" v4000000000").into()),
        ("tabs", SAMPLE.replace(' ', "\t").into()),
        ("no last newline", SAMPLE.trim_end().into()),
        ("header", format!("{header}{SAMPLE}").into()),
    ] {
        assert!(object_of(bytes) == clean, "{name}");
    }
}

#[test]
fn an_empty_file_gives_an_empty_object() {
    assert!(object_of("").starts_with(b"\x7fELF"));
}

/// Checks the message for the sample with its line `line` changed to `text`.
#[track_caller]
fn assert_refused(line: usize, text: &str, cause: &str) {
    let mut lines: Vec<_> = SAMPLE.lines().collect();
    lines[line - 1] = text;
    let folder = Folder::with(lines.join("\n"));
    let message = folder.fail("ulimit -t 5; clif-util compile in.clif -o out.o");
    let (place, quote) = (format!("Error: in.clif:{line}: "), format!("{line} | {text}\n"));
    assert_contains(&message, &[&place, &quote, cause]);
    assert!(!folder.path("out.o").exists());
}

#[test]
fn parse_errors() {
    assert_refused(1, "#include <stdio.h>", "expected `function`");
    assert_refused(1, "isa x86_64", "`target`");
    assert_refused(2, "function %(i32) -> i32 {", "a name needs");
    assert_refused(5, "v2 = imult v0, v1", "unknown opcode `imult`");
    assert_refused(5, "v2 = imul v0,", "expected SSA value");
    assert_refused(5, "v2, v3 = imul v0, v1", "produces 1 result");
    assert_refused(5, "v2 = imul v0, v1 // product", "invalid character `/`");
    assert_refused(5, "v2 = iconst.i32 \u{2212}1", "U+2212");
    assert_refused(10, "region0 = 0 \"heap", "unterminated string");
    assert_refused(13, "v2 = call fn0(v7)", "undefined operand value v7");
    assert_refused(13, "v1 = call fn0(v1)", "duplicate");
}

#[test]
fn what_the_parser_only_asserts() {
    assert_refused(10, "dt0 = i32*gv0", "expected vector type");
    assert_refused(13, "v2 = vconst.i8x2 0x010203", "malformed CLIF");
    assert_refused(10, "fn0 = userextname3(i32) -> i32", "write the name as");
}

#[test]
fn a_truncated_file() {
    let message =
        Folder::with(SAMPLE.trim_end().trim_end_matches('}')).fail("clif-util cat in.clif");
    assert_contains(&message, &["in.clif:14: ", "return v2"]);
}

#[test]
fn verifier_errors() {
    assert_refused(6, "return", "in %triple: arguments of return must match");
    assert_refused(13, "v2 = call fn0(v1, v1)", "in %ninefold: mismatched argument count");
}

#[test]
fn invalid_clif_is_not_called_a_bug_when_the_verifier_is_off() {
    let folder = Folder::with("function %f() {\nblock0:\njump block7\n}");
    let message = folder.fail("clif-util compile --set enable_verifier=false in.clif");
    assert_contains(&message, &["in.clif:3: in %f: invalid block reference"]);
}

#[test]
fn wide_addresses() {
    let text = "function %f(i64) -> i32 {\nblock0(v0: i64):\nv1 = load.i32 v0\nreturn v1\n}";
    let message = Folder::with(text).fail("clif-util compile in.clif");
    assert_contains(&message, &["in.clif:3: ", "v1 = load.i32 v0", "addresses on Hexagon are i32"]);
}

#[test]
fn duplicate_functions() {
    assert_refused(9, "function %triple(i32) -> i32 {", "%triple is already defined at in.clif:2");
    let folder = Folder::with(SAMPLE);
    folder.write("again.clif", SAMPLE);
    let message = folder.fail("clif-util compile in.clif again.clif");
    assert_contains(&message, &["again.clif:2: %triple is already defined at in.clif:2"]);
}

#[test]
fn an_impossible_frame() {
    let text = "function %f() -> i32 {\nss0 = explicit_slot 4294967295\nss1 = explicit_slot 8
                block0:\nv0 = stack_addr.i32 ss0\nreturn v0\n}";
    let message = Folder::with(text).fail("clif-util compile in.clif");
    assert_contains(&message, &["in.clif:1: in %f: limit exceeded", "frame"]);
}

#[test]
fn an_unsupported_opcode() {
    let text = "function %f(i8x16) -> i8x16 {\nblock0(v0: i8x16):
                v1 = x86_pshufb v0, v0\nreturn v1\n}";
    let message = Folder::with(text).fail("clif-util compile in.clif");
    assert_contains(&message, &["in.clif:3: in %f: not supported on Hexagon", "x86_pshufb"]);
}

#[test]
fn old_opcodes_name_their_replacements() {
    assert_refused(5, "v2 = iadd_imm v0, 1", "write `iconst`, then `iadd`");
    assert_refused(5, "v2 = band_not v0, v1", "write `bnot`");
    assert_refused(5, "v2 = stack_load.i32 ss0", "write `stack_addr.i32`, then `load`");
    assert_refused(5, "v2 = global_value.i32 gv0", "write `symbol_value`");
}

#[test]
fn large_entity_numbers_are_refused_at_once() {
    assert_refused(5, "v1000000000 = imul v0, v1", "value numbers must be below 16777216");
    assert_refused(5, "v99999999999999999999999 = imul v0, v1", "value numbers");
    assert_refused(5, "@0av1000000000 = imul v0, v1", "value numbers");
    assert_refused(3, "block4000000000(v0: i32):", "block numbers must be below 100000");
    assert_refused(6, "jump block4000000000", "block numbers");
    for entity in ["ss", "gv", "sig", "fn", "const", "dt", "dss"] {
        assert_refused(10, &format!("{entity}4000000000 = x"), "must be below 1048576");
    }
    let sparse = |n| format!("function %f{n}() {{\nblock0:\nv16000000 = iconst.i8 0\nreturn\n}}\n");
    let folder = Folder::with((0..1000).map(sparse).collect::<String>());
    assert_contains(
        &folder.fail("ulimit -t 5; clif-util compile in.clif"),
        &["in.clif:13: ", "unused"],
    );
}

#[test]
fn a_huge_file_is_refused_unread() {
    let folder = Folder::with("");
    std::fs::File::create(folder.path("in.clif")).unwrap().set_len(5 << 30).unwrap();
    let message = folder.fail("ulimit -v 500000; clif-util compile in.clif");
    assert_contains(&message, &["cannot read in.clif", "limit of 1024 MiB"]);
}

#[test]
fn files_that_are_not_text() {
    let folder = Folder::with(object_of(SAMPLE));
    assert_contains(&folder.fail("clif-util compile in.clif"), &["in.clif:1: "]);
    assert_contains(&folder.fail("clif-util compile absent.clif"), &["cannot read absent.clif"]);
    assert_contains(&folder.fail("clif-util compile ."), &["cannot read ."]);
}

#[test]
fn input_is_inert_in_messages() {
    let folder = Folder::with("");
    let long = "x".repeat(5000);
    folder.write(
        "\x1b[2J.clif",
        format!("function %f() {{\nblock0: oops ; \x1b[31m\u{202e}{long}\n}}"),
    );
    let message = folder.fail("clif-util compile $'\\e[2J.clif'");
    assert!(message.is_ascii() && !message.contains('\x1b') && message.len() < 400, "{message}");
}

#[test]
fn unknown_choices_list_the_valid_ones() {
    let folder = Folder::with(SAMPLE);
    for (flags, valid) in [
        ("--target x86_64", "hexagon-unknown-none-elf"),
        ("--set optlevel=speed", "opt_level, "),
        ("--set opt_level=fast", "speed_and_size"),
        ("--set cpu=v5", "v66, v67"),
        ("--target 'hexagon cpu'", "cpu=VALUE"),
        ("--print-after nothing", "the passes are"),
    ] {
        assert_contains(&folder.fail(&format!("clif-util compile {flags} in.clif")), &[valid]);
    }
}
