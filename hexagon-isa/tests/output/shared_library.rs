//! Position-independent code in a shared library, which a small loader runs under QEMU.

use crate::tools::{Folder, compile};
use hexagon_isa::Data;
use std::fmt::Write;

fn load_and_run(folder: &Folder, flags: &str) {
    folder.tool("ld.lld-22 -shared -z text --hash-style=sysv ours.o -o library.so");
    folder.clang("main.c", include_str!("programs/loader.c"), flags);
    folder.link_and_pass("");
}

#[test]
fn a_library_runs_through_its_got_and_its_plt() {
    let folder = Folder::new();
    for extra in ["opt_level=speed", "opt_level=none", "long_calls"] {
        let mut program = compile(include_str!("programs/library.clif"), &["is_pic", extra]);
        let mut counter = Data::new(1000_u32.to_le_bytes());
        counter.writable = true;
        program.add_data("counter", counter).unwrap();
        let mut table = Data::zeroed(8);
        table.write_address(0, "choose", 0);
        table.write_address(4, "counter", 0);
        program.add_data("table", table).unwrap();
        folder.write_object("ours.o", &program);

        load_and_run(&folder, "");
        // A long call to an import goes through the GOT.
        let expected = ["GLOB_DAT", "JMP_SLOT", "RELATIVE"];
        let expected = expected.into_iter().filter(|&t| (t, extra) != ("JMP_SLOT", "long_calls"));
        assert_eq!(folder.relocation_types("library.so"), expected.collect::<Vec<_>>());
    }
}

#[test]
fn a_library_finds_thread_local_data_through_tls_get_addr() {
    let folder = Folder::new();
    for extra in ["opt_level=speed", "opt_level=none", "long_calls"] {
        let mut program = compile(include_str!("programs/thread_local.clif"), &["is_pic", extra]);
        crate::symbols::add_thread_locals(&mut program);
        folder.write_object("ours.o", &program);
        let is_short = folder.relocation_types("ours.o").contains(&"GD_PLT_B22_PCREL".into());
        assert_eq!(is_short, extra != "long_calls");

        load_and_run(&folder, "-DTHREAD_LOCAL");
        assert_eq!(folder.relocation_types("library.so"), ["DTPMOD_32", "DTPREL_32", "JMP_SLOT"]);
    }
}

/// A routine keeps most registers, but the thunk on the way to it does not keep r14.
#[test]
fn values_survive_a_call_through_one_of_llds_thunks() {
    let mut clif =
        String::from("function %crowded(i32, i32) -> i32 {\nblock0(v0: i32, v1: i32):\n");
    for index in 0..20 {
        writeln!(clif, "v{} = load.i32 aligned v0+{}", 10 + index, 4 * index).unwrap();
    }
    clif += "v2 = udiv v29, v1\nstore aligned v2, v0\nv40 = load.i32 aligned v0+80\n";
    for index in 0..20 {
        writeln!(clif, "v{} = rotl v{}, v2", 100 + index, 40 + index).unwrap();
        writeln!(clif, "v{} = bxor v{}, v{}", 41 + index, 100 + index, 10 + index).unwrap();
    }
    clif += "return v60\n}";
    let main = r#"#include "support.h"
        uint32_t crowded(uint32_t *, uint32_t);
        void test(void) {
            uint32_t words[21], expected = 21;
            for (int i = 0; i < 21; i++) words[i] = i + 1;
            for (int i = 0; i < 20; i++) expected = (expected << 5 | expected >> 27) ^ (i + 1);
            CHECK(crowded(words, 4) == expected);
        }"#;
    let folder = Folder::new();
    folder.write_object("ours.o", &compile(&clif, &["is_pic"]));
    folder.clang("main.c", main, "-fPIE");
    let sections = ". = 0x10000; .text : { *(.text) } . = 0x2000000; .far : { *(.text.*) }";
    folder.write("script", format!("SECTIONS {{ {sections} . = ALIGN(0x10000); }}"));
    folder.link_and_pass("ours.o -pie --no-dynamic-linker -T script");
    assert!(folder.tool("llvm-objdump-22 -d a.out").contains("jumpr r14"));
}
