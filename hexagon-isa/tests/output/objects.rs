//! The form of an object file.

use crate::tools::{Folder, compile, handmade, program};
use hexagon_isa::object::{Options, write};
use hexagon_isa::{Data, Routine};
use object::{Object, ObjectSection};

fn divider(name: &str) -> String {
    format!(
        "function %{name}(i32, i32) -> i32 {{
        block0(v0: i32, v1: i32):
            v2 = udiv v0, v1
            return v2
        }}\n"
    )
}

#[test]
fn each_cpu_is_marked_as_clang_marks_it() {
    let folder = Folder::new();
    let marks = |name| {
        let bytes = folder.read(name);
        let file = object::File::parse(&bytes[..]).unwrap();
        let section = file.section_by_name(".hexagon.attributes").unwrap();
        (file.flags(), section.flags(), section.data().unwrap().to_vec())
    };
    for cpu in [66, 67, 68, 69, 71, 73, 75, 79, 81] {
        folder.clang("empty.c", "", &format!("-mv{cpu}"));
        folder.write_object("ours.o", &program(&[&format!("cpu=v{cpu}")]));
        assert_eq!(marks("ours.o"), marks("empty.c.o"), "v{cpu}");
    }
}

#[test]
fn the_gap_between_functions_holds_nops() {
    let mut program = program(&[]);
    for name in ["f", "g"] {
        let (func, mut compiled) = handmade(name, &[0x529f_c000], vec![]);
        compiled.alignment = 16;
        program.add_function(&func, compiled).unwrap();
    }
    let folder = Folder::new();
    folder.write_object("ours.o", &program);
    assert_eq!(folder.tool("llvm-objdump-22 -d ours.o").matches("nop }").count(), 3);
    assert_eq!(folder.describe("ours.o", "g"), "FUNC GLOBAL DEFAULT .text");
}

#[test]
fn a_name_that_elf_cannot_hold_is_an_error() {
    for name in ["", "a\0b"] {
        let mut program = program(&[]);
        program.add_data(name, Data::new([1])).unwrap();
        let error = write(&program, &Options::default()).unwrap_err();
        assert!(error.to_string().contains("cannot be a name"), "{error}");
    }
}

#[test]
fn objects_share_one_copy_of_a_routine() {
    let folder = Folder::new();
    folder.write_object("f.o", &compile(&divider("f"), &[]));
    folder.write_object("g.o", &compile(&divider("g"), &[]));
    let routine = Routine::Udiv32.symbol();
    assert_eq!(folder.describe("f.o", routine), format!("FUNC WEAK HIDDEN .text.{routine}"));
    assert_eq!(folder.tool("llvm-nm-22 --undefined-only f.o"), "");

    let main = r#"#include "support.h"
        unsigned f(unsigned, unsigned), g(unsigned, unsigned);
        void test(void) { CHECK(f(84, 2) == 42 && g(-1, 3) == 0x55555555); }"#;
    folder.clang("main.c", main, "-fno-asynchronous-unwind-tables -fno-unwind-tables");
    folder.link_and_pass("f.o g.o");
    assert_eq!(folder.tool("llvm-dwarfdump-22 --eh-frame a.out").matches(" FDE ").count(), 3);
}

#[test]
fn a_section_for_each_function_lets_the_linker_drop_some() {
    let folder = Folder::new();
    let mut options = Options::default();
    options.function_sections = true;
    let program = compile(&(divider("used") + &divider("unused")), &[]);
    folder.write("ours.o", write(&program, &options).unwrap());
    folder.tool("ld.lld-22 ours.o --gc-sections --entry used");
    let symbols = folder.tool("llvm-nm-22 a.out");
    assert!(symbols.contains(" used") && !symbols.contains("unused"), "{symbols}");
}

#[test]
fn the_same_input_gives_the_same_bytes_on_any_thread() {
    let clif = include_str!("programs/frames.clif");
    let object = || write(&compile(clif, &[]), &Options::default()).unwrap();
    assert!(object() == std::thread::scope(|scope| scope.spawn(object).join().unwrap()));
}

#[test]
fn a_backend_and_its_results_can_be_shared_between_threads() {
    fn is_shareable<T: Send + Sync>(_: &T) {}
    let program = program(&[]);
    is_shareable(&(program.backend(), &program, hexagon_isa::CompiledFunction::default()));
}
