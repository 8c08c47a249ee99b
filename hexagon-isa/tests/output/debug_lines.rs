//! DWARF line tables, as LLVM's tools read them.

use crate::tools::{Folder, add, program};
use cranelift_codegen::ir::{
    RelSourceLoc, SourceLoc, Value, ValueLabel, ValueLabelAssignments, ValueLabelStart,
};
use hexagon_isa::object::{LineTable, Options, write};

/// Each location is the line and the column, as two hexadecimal digits each.
const CLIF: &str = "
function %first(i32, i32) -> i32 {
    fn0 = colocated %second(i32) -> i32
block0(v0: i32, v1: i32):
    @0a03 trapz v0, user1
    @0b05 v2 = call fn0(v0)
    @1407 v3 = call fn0(v2)
    @0c01 v4 = udiv v3, v1
    @0d01 return v4
}

function %second(i32) -> i32 {
block0(v0: i32):
    @c802 v1 = load.i32 aligned user2 v0
    @c902 v2 = load.i32 aligned user3 v1
    @ca02 return v2
}";

#[test]
fn calls_and_traps_lead_back_to_their_lines() {
    let file = |line| if line < 200 { "main.toy" } else { "lib/other.toy" };
    let mut table = LineTable::new("/source", "main.toy");
    for bits in 0x100..0x10000 {
        table.insert(SourceLoc::new(bits), file(bits >> 8), bits >> 8, bits & 0xff);
    }
    let folder = Folder::new();
    for (level, function_sections) in [("opt_level=speed", false), ("opt_level=none", true)] {
        let mut program = program(&[level]);
        let functions = cranelift_reader::parse_functions(CLIF).unwrap();
        let [first, second] = [0, 1].map(|index| add(&mut program, functions[index].clone()));
        let mut options = Options::default();
        options.lines = Some(table.clone());
        options.function_sections = function_sections;
        folder.write("ours.o", write(&program, &options).unwrap());
        // With another unit first, an offset that is not relocated would show.
        folder.clang("start.c", "void _start(void) {}", "-g");
        folder.tool("ld.lld-22 start.c.o ours.o");
        assert!(folder.tool("llvm-dwarfdump-22 --verify a.out").contains("No errors"));

        let trap = |compiled: &hexagon_isa::CompiledFunction, code: &str| {
            compiled.traps.iter().find(|trap| trap.code.to_string() == code).unwrap().offset
        };
        for (name, offset, place) in [
            ("first", trap(&first, "user1"), "main.toy:10:3"),
            ("first", first.call_sites[0].return_offset - 4, "main.toy:11:5"),
            ("first", first.call_sites[1].return_offset - 4, "main.toy:20:7"),
            ("first", trap(&first, "int_divz"), "main.toy:12:1"),
            ("second", trap(&second, "user2"), "lib/other.toy:200:2"),
            ("second", trap(&second, "user3"), "lib/other.toy:201:2"),
        ] {
            let address = folder.address_of("a.out", name) + offset;
            let command = format!("llvm-addr2line-22 -f --output-style=LLVM -e a.out {address:#x}");
            assert_eq!(folder.tool(&command).trim_end(), format!("{name}\n/source/{place}"));
        }
        let entry = folder.address_of("a.out", "first");
        let line = folder.tool(&format!("llvm-addr2line-22 -e a.out {entry:#x}"));
        assert!(line.starts_with("/source/main.toy:1"), "{line}");
    }
}

#[test]
fn a_table_that_knows_no_location_still_gives_valid_dwarf() {
    let (folder, mut options) = (Folder::new(), Options::default());
    options.lines = Some(LineTable::new("", "main.toy"));
    for program in [program(&[]), crate::tools::compile(CLIF, &["unwind_info=false"])] {
        folder.write("ours.o", write(&program, &options).unwrap());
        assert!(folder.tool("llvm-dwarfdump-22 --verify ours.o").contains("No errors"));
    }
}

#[test]
fn the_prologue_ends_before_the_first_call() {
    let (folder, mut table) = (Folder::new(), LineTable::new("/source", "main.toy"));
    (0x100..0x10000).for_each(|bits| table.insert(SourceLoc::new(bits), "main.toy", bits >> 8, 0));
    for level in ["opt_level=speed", "opt_level=none"] {
        let mut program = program(&[level, "unwind_info=false"]);
        let first = add(&mut program, cranelift_reader::parse_functions(CLIF).unwrap().remove(0));
        let mut options = Options::default();
        options.lines = Some(table.clone());
        folder.write("ours.o", write(&program, &options).unwrap());
        let rows = folder.tool("llvm-dwarfdump-22 --debug-line ours.o");
        let ends = Vec::from_iter(rows.lines().filter(|row| row.contains("is_stmt prologue_end")));
        let [end] = ends[..] else { panic!("{rows}") };
        assert!(u32::from_str_radix(&end[2..18], 16).unwrap() <= first.traps[0].offset, "{rows}");
    }
}

/// `x = a; y = a + 1; look(); x = y; look()`, where `look` reads the caller's frame as a debugger would.
#[test]
fn a_labelled_variable_holds_its_latest_value() {
    let clif = "function %f(i32) { fn0 = %look()
        block0(v0: i32):
            @02 v1 = iconst.i32 1
            @02 v2 = iadd v0, v1
            @03 call fn0()
            @05 call fn0()
            @06 return }";
    let mut function = cranelift_reader::parse_functions(clif).unwrap().remove(0);
    let start = |line, label| {
        let from =
            RelSourceLoc::from_base_offset(function.params.base_srcloc(), SourceLoc::new(line));
        ValueLabelStart { from, label: ValueLabel::from_u32(label) }
    };
    let labels = [(0, vec![start(1, 0)]), (2, vec![start(2, 1), start(4, 0)])];
    let labels = labels
        .map(|(value, starts)| (Value::from_u32(value), ValueLabelAssignments::Starts(starts)));
    function.dfg.values_labels = Some(labels.into());

    let (folder, mut program) = (Folder::new(), program(&["opt_level=none", "unwind_info=false"]));
    let compiled = add(&mut program, function);
    let [x, y] = compiled.variables[..] else { panic!("{:?}", compiled.variables) };
    let mut table = LineTable::new("/source", "main.toy");
    table.name_variable("f", x.label, "x");
    let mut options = Options::default();
    options.lines = Some(table);
    folder.write("ours.o", write(&program, &options).unwrap());
    let entries = folder.tool("llvm-dwarfdump-22 ours.o");
    for part in ["(\"x\")", "(\"VL1\")", &format!("DW_OP_breg29 R29+{}", y.sp_offset), "\"i32\""] {
        assert!(entries.contains(part), "no {part} in {entries}");
    }
    let main = format!(
        r#"#include "support.h"
        int calls;
        void f(int);
        void seen(int *sp) {{ CHECK(sp[{}] == 40 + calls++ && sp[{}] == 41); }}
        __asm__(".globl look\nlook: {{ r0 = r29; jump seen }}");
        void test(void) {{ f(40); CHECK(calls == 2); }}"#,
        x.sp_offset / 4,
        y.sp_offset / 4
    );
    folder.clang("main.c", &main, "");
    folder.link_and_pass("ours.o");
}
