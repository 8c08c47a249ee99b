//! Shared libraries for a phone, under a loader that holds them to the shape of Qualcomm's own.

#[path = "../../examples/skeleton/library.rs"]
mod example;

use crate::tools::{Folder, compile};
use hexagon_isa::object::LineTable;
use hexagon_isa::shared::{Options, write};
use hexagon_isa::{Data, Program};

const SKELETON: &str = include_str!("programs/skeleton.c");

fn load_and_run(folder: &Folder, main: &str) {
    folder.write("phone.h", include_str!("programs/phone.h"));
    folder.clang("main.c", main, "-Wno-logical-op-parentheses");
    folder.link_and_pass("");
}

#[test]
fn the_example_runs_and_has_the_shape_of_qualcomms_libraries() {
    let folder = Folder::new();
    folder.write("library.so", example::build().unwrap());
    load_and_run(&folder, SKELETON);
    let text = folder.tool("llvm-readelf-22 --all library.so");
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    let name = format!("soname: [{}]", example::NAME);
    for part in [
        "ELF32",
        "Type: DYN",
        "Flags: 0x67",
        "[libc.so]",
        "[libgcc.so]",
        &name,
        "(SYMBOLIC)",
        "(HEXAGON_VER) 3",
    ] {
        assert!(text.contains(part), "no {part} in {text}");
    }
    assert_eq!(folder.relocation_types("library.so"), ["JMP_SLOT"]);
    assert!(folder.tool("llvm-objdump-22 -d library.so").contains(".ub):rnd"));
}

#[test]
fn the_manuals_recipe_for_lld_gives_that_shape_too() {
    let folder = Folder::new();
    folder.write_object(
        "blend.o",
        &compile(include_str!("../../examples/skeleton/blend.clif"), &["is_pic", "has_hvx"]),
    );
    folder.write("phone.ld", include_str!("../../../examples/phone.ld"));
    folder.write("exports", "{ global: blend_skel_handle_invoke; local: *; };");
    folder.tool(
        "ld.lld-22 -shared -Bsymbolic -z text -z norelro -z max-page-size=4096 --hash-style=sysv \
         -T phone.ld --version-script exports -soname libblend_skel.so blend.o -o library.so",
    );
    load_and_run(&folder, SKELETON);
}

fn pointers(targets: &[(&str, i32)]) -> Data {
    let mut data = Data::zeroed(4 * targets.len());
    (0..)
        .step_by(4)
        .zip(targets)
        .for_each(|(at, &(name, addend))| data.write_address(at, name, addend));
    data
}

#[test]
fn calls_tables_data_and_constructors_are_relocated() {
    let folder = Folder::new();
    for extra in ["opt_level=speed", "opt_level=none", "long_calls"] {
        let mut program = compile(include_str!("programs/library.clif"), &["is_pic", extra]);
        let (mut counter, mut zeros) = (Data::new(1000_u32.to_le_bytes()), Data::zeroed(40_000));
        (counter.writable, zeros.writable, zeros.alignment) = (true, true, 128);
        let mut constructors = pointers(&[("start", 0)]);
        constructors.section = Some(".init_array".into());
        let table = pointers(&[("choose", 0), ("zeros", 8), ("host_array", 0)]);
        for (name, data) in
            [("zeros", zeros), ("counter", counter), ("table", table), ("first", constructors)]
        {
            program.add_data(name, data).unwrap();
        }
        let mut options = Options::new("library.so");
        options.lines = Some(LineTable::new("/source", "main.toy"));
        folder.write("library.so", write(&program, &options).unwrap());
        load_and_run(&folder, include_str!("programs/phone.c"));
        assert!(folder.read("library.so").len() < 20_000);
        assert!(folder.tool("llvm-dwarfdump-22 --verify library.so").contains("No errors"));
        let start = format!("pc={:08x}", folder.address_of("library.so", "choose"));
        assert!(folder.tool("llvm-dwarfdump-22 --eh-frame library.so").contains(&start));
    }
}

#[test]
fn what_the_loader_cannot_take_is_refused() {
    let refusal = |program: &Program, exports: Option<&str>| {
        let mut options = Options::new("library.so");
        options.exports = exports.map(|name| vec![name.into()]);
        write(program, &options).unwrap_err().to_string()
    };
    let with_data = |data| {
        let mut program = compile("", &["is_pic"]);
        program.add_data("data", data).unwrap();
        program
    };
    let mut far_aligned = Data::zeroed(4);
    far_aligned.alignment = 8192;
    let near = "function %f() -> i32 { gv0 = symbol colocated %absent\nblock0: v0 = symbol_value.i32 gv0\nreturn v0 }";
    for (program, exports, why) in [
        (compile("", &[]), None, "needs the setting `is_pic`"),
        (
            compile(include_str!("programs/thread_local.clif"), &["is_pic"]),
            None,
            "no thread-local data",
        ),
        (compile("", &["is_pic"]), Some("absent"), "the export `absent` is not defined"),
        (compile(near, &["is_pic"]), None, "`absent`: its address is taken as `colocated`"),
        (
            with_data(pointers(&[("import", 4)])),
            None,
            "`import`: a phone's loader cannot add an offset",
        ),
        (with_data(far_aligned), None, "needs 8192"),
    ] {
        let text = refusal(&program, exports);
        assert!(text.contains(why), "{text}");
    }
}
