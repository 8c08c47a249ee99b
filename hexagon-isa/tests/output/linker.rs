//! Images: their layout, far calls, errors, and what an address means.

use crate::tools::{Folder, PAGE, add, compile, handmade, program};
use cranelift_codegen::ir::{ExternalName, SourceLoc, TrapCode};
use hexagon_isa::link::{Image, Layout, Protection};
use hexagon_isa::{Data, Error, Linkage, Program, Reloc, RelocKind, RelocTarget, Symbol};

const BASE: u32 = 0x2000_0000;
const JUMP: u32 = 0x5800_c000;
const NOP: u32 = 0x7f00_c000;

fn link(program: &Program) -> Result<Image, Error> {
    Layout::new(program, PAGE)?.link(BASE, |_| None)
}

fn jump_to(name: &str) -> Vec<Reloc> {
    vec![Reloc::new(0, RelocKind::B22Pcrel, RelocTarget::External(ExternalName::testcase(name)), 0)]
}

fn add_words(program: &mut Program, name: &str, words: &[u32], relocs: Vec<Reloc>) {
    let (func, compiled) = handmade(name, words, relocs);
    program.add_function(&func, compiled).unwrap();
}

fn writable(mut data: Data) -> Data {
    data.writable = true;
    data
}

#[test]
fn code_constants_and_variables_have_pages_of_their_own() {
    let mut program = program(&[]);
    program.add_data("zeros", writable(Data::zeroed(1 << 30))).unwrap();
    program.add_data("variable", writable(Data::new([1, 2, 3]))).unwrap();
    program.add_data("constant", Data::new([4])).unwrap();
    add_words(&mut program, "f", &[NOP], vec![]);
    let image = link(&program).unwrap();
    let segments = image.segments().iter().map(|s| (s.address, s.size, &s.bytes[..], s.protection));
    let expected = [
        (BASE, PAGE, &NOP.to_le_bytes()[..], Protection::Execute),
        (BASE + PAGE, PAGE, &[4], Protection::Read),
        (BASE + 2 * PAGE, (1 << 30) + PAGE, &[1, 2, 3], Protection::Write),
    ];
    assert_eq!(segments.collect::<Vec<_>>(), expected);
    assert_eq!(image.address_of("zeros"), Some(BASE + 2 * PAGE + 8));
}

#[test]
fn each_import_is_asked_for_once_and_a_weak_one_may_be_missing() {
    let mut table = Data::zeroed(12);
    table.write_address(0, Symbol::User(1, 2), 4);
    table.write_address(4, "weak", 0);
    table.write_address(8, Symbol::User(1, 2), -4);
    let mut program = program(&[]);
    program.add_data("table", table).unwrap();
    assert_eq!(link(&program).unwrap_err().to_string(), "undefined symbol `u1:2`");

    program.set_linkage("weak", Linkage::Preemptible);
    program.set_linkage("unused", Linkage::Export);
    let mut asked = Vec::new();
    let image = Layout::new(&program, PAGE).unwrap().link(BASE, |symbol| {
        asked.push(symbol.to_string());
        symbol.name().is_none().then_some(0x40)
    });
    assert_eq!(image.unwrap().segments()[0].bytes, [0x44, 0, 0, 0, 0, 0, 0, 0, 0x3c, 0, 0, 0]);
    assert_eq!(asked, ["u1:2", "weak"]);
}

#[test]
fn bad_definitions_are_refused_and_leave_the_program_as_it_was() {
    let mut program = program(&[]);
    program.add_data("x", Data::new([1])).unwrap();
    let mut refusal = |name, data| program.add_data(name, data).unwrap_err().to_string();
    assert_eq!(refusal("x", Data::new([2])), "symbol `x` is defined twice");
    assert!(refusal("y", Data::zeroed(1 << 31)).contains("2 GiB"));
    let mut data = Data::zeroed(7);
    data.write_address(4, "z", 0);
    assert!(refusal("y", data).contains("past its end"));
    let mut data = Data::zeroed(7);
    data.alignment = 3;
    assert!(refusal("y", data).contains("power of two"));

    let image = link(&program).unwrap();
    assert_eq!((&image.segments()[0].bytes[..], image.address_of("y")), (&[1][..], None));
}

#[test]
fn bad_layouts_are_refused() {
    let mut program = program(&[]);
    add_words(&mut program, "f", &[JUMP], jump_to("g"));
    assert!(Layout::new(&program, 3000).is_err());
    let layout = Layout::new(&program, PAGE).unwrap();
    let refusal = |at, g| layout.link(at, |_| Some(g)).unwrap_err().to_string();
    assert!(refusal(4096, 0).contains("not a multiple"));
    assert!(refusal(PAGE.wrapping_neg(), 0).contains("do not fit"));
    assert!(refusal(BASE, 2).contains("misaligned"));

    let mut huge = program.clone();
    for name in ["a", "b", "g"] {
        huge.add_data(name, Data::zeroed(0x7000_0000)).unwrap();
    }
    assert!(link(&huge).unwrap_err().to_string().contains("32-bit address space"));

    let mut data = Data::zeroed(4);
    data.thread_local = true;
    program.add_data("g", data).unwrap();
    assert!(link(&program).unwrap_err().to_string().contains("`g`: it is thread-local"));
}

#[test]
fn a_call_needs_a_veneer_from_one_word_past_its_range() {
    let mut program = program(&[]);
    add_words(&mut program, "f", &[JUMP], jump_to("g"));
    let layout = Layout::new(&program, PAGE).unwrap();
    let to_veneer = RelocKind::B22Pcrel.patch(JUMP, 4).unwrap().to_le_bytes();
    let reach = 8 << 20;
    for (distance, is_far) in
        [(reach - 4, false), (reach, true), (-reach, false), (-reach - 4, true)]
    {
        let image = layout.link(BASE, |_| Some(BASE.wrapping_add_signed(distance))).unwrap();
        assert_eq!(image.segments()[0].bytes.starts_with(&to_veneer), is_far, "{distance}");
    }
}

#[test]
fn veneers_reach_far_imports_and_far_functions_both_ways() {
    let mut program = program(&[]);
    add_words(&mut program, "back", &[JUMP], jump_to("triple"));
    add_words(&mut program, "first", &[JUMP], jump_to("last"));
    for name in ["a", "b", "c"] {
        add_words(&mut program, name, &vec![NOP; 3 << 18], vec![]);
    }
    add_words(&mut program, "last", &[JUMP], jump_to("back"));
    let image = Layout::new(&program, PAGE).unwrap().link(BASE, |_| Some(0x6000_0000)).unwrap();

    let folder = Folder::new();
    let main = r#"#include "support.h"
        __attribute__((section(".far"))) int triple(int x) { return 3 * x; }
        int first(int);
        void test(void) { CHECK(first(14) == 42); }"#;
    folder.clang("main.c", main, "-mlong-calls");
    folder.link_and_pass(&(folder.embed(&image, &["first"]) + " --section-start=.far=0x60000000"));
}

#[test]
fn a_function_too_long_for_any_veneer_gets_advice() {
    let mut program = program(&[]);
    add_words(&mut program, "f", &vec![JUMP; 1 << 21], jump_to("g"));
    let error = Layout::new(&program, PAGE).unwrap().link(BASE, |_| Some(0)).unwrap_err();
    assert!(error.to_string().contains("set `long_calls`"), "{error}");
}

#[test]
fn an_address_leads_to_its_trap_its_call_and_its_source() {
    let mut program = compile("function %before() { \n block0: \n return \n }", &[]);
    let clif = "function %f(i32) {
        fn0 = colocated %before()
    block0(v0: i32):
        @0010 trapz v0, user7
        @0020 call fn0()
        @0030 trap user9
    }";
    let compiled = add(&mut program, cranelift_reader::parse_functions(clif).unwrap().remove(0));
    let image = link(&program).unwrap();
    let start = image.address_of("f").unwrap();
    let addresses = start..start + compiled.code.len() as u32;
    assert_eq!(image.function_at(start).unwrap().addresses, addresses);
    assert!(image.function_at(addresses.end).is_none() && image.function_at(BASE - 4).is_none());

    let traps = (BASE - 8..addresses.end + 8)
        .filter_map(|pc| Some((image.source_location(pc)?.bits(), image.trap_code(pc)?)));
    let mut traps: Vec<_> = traps.collect();
    traps.sort_by_key(|trap| trap.0);
    assert_eq!(traps, [(0x10, TrapCode::unwrap_user(7)), (0x30, TrapCode::unwrap_user(9))]);

    let returns: Vec<_> =
        (BASE..=addresses.end).filter(|&a| image.call_site(a).is_some()).collect();
    assert_eq!(returns, [start + compiled.call_sites[0].return_offset]);
    assert_eq!(image.call_site(returns[0]).unwrap().0.symbol, "f".into());
    assert_eq!(image.source_location(returns[0] - 4), Some(SourceLoc::new(0x20)));
}
