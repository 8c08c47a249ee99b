//! Compiled references to symbols, linked by `ld.lld` and by our linker, and run.

use crate::tools::{Folder, PAGE, compile};
use hexagon_isa::link::Layout;
use hexagon_isa::{Data, Program};
use object::{Object, ObjectSection};
use std::fmt::Write;

const MODELS: [(&[&str], &[&str]); 3] = [
    (&[], &["IE_32_6_X", "TPREL_32_6_X"]),
    (&["opt_level=none"], &["IE_32_6_X", "TPREL_32_6_X"]),
    (&["tls_model=elf_gd"], &["GD_GOT_32_6_X", "GD_PLT_B22_PCREL"]),
];

/// Defines `own`, 8 bytes into a block of 16.
pub fn add_thread_locals(program: &mut Program) {
    for name in ["first", "own"] {
        let mut data = Data::zeroed(8);
        data.thread_local = true;
        program.add_data(name, data).unwrap();
    }
}

fn thread_local_test(addresses: &str) -> String {
    format!(
        r#"#include "support.h"
        {addresses}
        int *own_address(void), *own_element(void), *foreign_address(void), *foreign_element(void);
        int mix(int, int);
        static _Alignas(8) int blocks[2][16];
        __attribute__((noinline)) static void on_thread(int *end) {{
            CHECK(own_address() == OWN && own_element() == OWN + 1);
            CHECK(foreign_address() == FOREIGN && foreign_element() == FOREIGN + 1);
            *FOREIGN = 30;
            CHECK(mix(5, 7) == 42 && mix(1, 2) == 38 && *OWN == 6);
        }}
        void test(void) {{
            for (int i = 0; i < 2; i++) set_thread_pointer(blocks[i] + 16), on_thread(blocks[i] + 16);
        }}"#
    )
}

#[test]
fn thread_local_addresses_agree_with_clangs_under_lld() {
    let folder = Folder::new();
    let addresses = "extern __thread int own[2]; __thread int foreign[2];
        #define OWN own
        #define FOREIGN foreign";
    folder.clang("main.c", &thread_local_test(addresses), "-ftls-model=local-exec");
    for (index, (settings, relocations)) in MODELS.into_iter().enumerate() {
        let mut program = compile(include_str!("programs/thread_local.clif"), settings);
        add_thread_locals(&mut program);
        folder.write_object("ours.o", &program);
        let types = folder.relocation_types("ours.o");
        assert!(relocations.iter().all(|r| types.iter().any(|t| t == r)), "{types:?}");
        // The general model needs a dynamic loader, as in shared_library.rs.
        if index < 2 {
            folder.link_and_pass("ours.o");
        }
    }
}

#[test]
fn our_linker_serves_every_thread_local_model() {
    let folder = Folder::new();
    let addresses = "#define OWN (end - 2)\n#define FOREIGN (end - 10)";
    folder.clang("main.c", &thread_local_test(addresses), "-mlong-calls");
    let functions = ["own_address", "own_element", "foreign_address", "foreign_element", "mix"];
    for settings in MODELS.map(|model| model.0).into_iter().chain([&["is_pic", "long_calls"][..]]) {
        let mut program = compile(include_str!("programs/thread_local.clif"), settings);
        add_thread_locals(&mut program);
        let layout = Layout::new(&program, PAGE).unwrap();
        let image = layout.link(0x5000_0000, |_| Some(40_u32.wrapping_neg())).unwrap();
        assert_eq!(image.thread_block().unwrap().size, 16);
        folder.link_and_pass(&folder.embed(&image, &functions));
    }
}

#[test]
fn long_calls_reach_anywhere_with_no_thunk() {
    let clif = "function %near(i32) -> i32 tail {
        fn0 = %far(i32) -> i32 tail
    block0(v0: i32):
        v1 = call fn0(v0)
        v2 = udiv v1, v0
        return_call fn0(v2)
    }";
    let main = r#"#include "support.h"
        __attribute__((section(".far"))) int far(int x) { return x * x; }
        int near(int);
        void test(void) { CHECK(near(7) == 49); }"#;
    let folder = Folder::new();
    folder.clang("main.c", main, "");
    for (setting, has_thunks) in [("long_calls=true", false), ("long_calls=false", true)] {
        folder.write_object("ours.o", &compile(clif, &[setting]));
        let is_short = |name: &String| name.ends_with("B22_PCREL");
        assert_eq!(folder.relocation_types("ours.o").iter().any(is_short), has_thunks);
        folder.link_and_pass("ours.o -Ttext=0x100000 --section-start=.far=0x60000000");
        assert_eq!(folder.tool("llvm-nm-22 a.out").contains("thunk"), has_thunks);
    }
}

/// Functions that use the address of `x` in every way that an instruction might absorb.
fn uses_of_an_address() -> String {
    let addresses = ["v9 = iadd v3, v4", "v9 = iadd v3, v0", "v8 = ishl v0, v5\nv9 = iadd v3, v8"];
    let mut uses = vec![
        "v7 = icmp eq v9, v1\nv6 = uextend.i32 v7".to_owned(),
        "v6 = select v2, v9, v1".into(),
        "v6 = isub v9, v1".into(),
        "v6 = bor v9, v1".into(),
        "store aligned v9, v1\nv6 = iconst.i32 0".into(),
    ];
    for ty in ["i8", "i16", "i32", "i64"] {
        let (load, store) = (format!("v7 = load.{ty} aligned"), "v6 = iconst.i32 0\nstore aligned");
        uses.push(format!("{load} v9\n{store} v7, v1"));
        uses.push(format!("{load} v1\n{store} v7, v9"));
        uses.push(format!("v7 = iconst.{ty} 5\n{store} v7, v9"));
        uses.push(format!("{load} v9\nv10 = iconst.{ty} 1\nv11 = iadd v7, v10\n{store} v11, v9"));
    }
    uses.extend(["sload8", "sload16"].map(|load| format!("v6 = {load}.i32 aligned v9")));

    let mut clif = String::new();
    let entries = ["jump block1", "brif v2, block1, block2(v1)"];
    for (a, address) in addresses.iter().enumerate() {
        for ((u, user), (e, entry)) in uses
            .iter()
            .enumerate()
            .flat_map(|user| entries.iter().enumerate().map(move |entry| (user, entry)))
        {
            let head = format!("function %f{a}_{u}_{e}(i32, i32, i32) -> i32 {{\ngv0 = symbol %x");
            let setup = "v3 = symbol_value.i32 gv0\nv4 = iconst.i32 8\nv5 = iconst.i32 2";
            let body = format!("block1:\n{setup}\n{address}\n{user}\njump block2(v6)");
            let (start, end) =
                ("block0(v0: i32, v1: i32, v2: i32):", "block2(v20: i32):\nreturn v20");
            writeln!(clif, "{head}\n{start}\n{entry}\n{body}\n{end}\n}}").unwrap();
        }
    }
    clif
}

/// `ld.lld` picks a relocation's bits from a short list of opcodes, and silently damages others.
#[test]
fn lld_patches_every_instruction_that_takes_a_symbol_as_we_do() {
    let (program, folder) = (compile(&uses_of_an_address(), &[]), Folder::new());
    folder.write_object("ours.o", &program);
    for x in [0x5555_5555_u32, 0xaaaa_aaaa, 0x37] {
        folder
            .tool(&format!("ld.lld-22 ours.o -e 0 --section-start=.text=0x100000 --defsym=x={x}"));
        let linked = folder.read("a.out");
        let linked = object::File::parse(&linked[..]).unwrap();
        let theirs = linked.section_by_name(".text").unwrap().data().unwrap();
        let image = Layout::new(&program, PAGE).unwrap().link(0x10_0000, |_| Some(x)).unwrap();
        for function in image.functions() {
            let range = &function.addresses;
            let range = range.start as usize - 0x10_0000..range.end as usize - 0x10_0000;
            assert_eq!(
                image.segments()[0].bytes[range.clone()],
                theirs[range],
                "{}",
                function.symbol
            );
        }
    }
}
