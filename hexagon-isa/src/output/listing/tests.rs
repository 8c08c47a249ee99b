use crate::backend::Builder;
use crate::compiled::{CompiledFunction, Trap};
use crate::target::tests::llvm::{self, KEEP_ORDER, NO_COMPOUNDS, NO_DUPLEXES};
use crate::target::tests::parse::assemble;
use crate::target::{Reloc, RelocKind, RelocTarget, Routine};
use alloc::string::{String, ToString};
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::ir::{ExternalName, TrapCode};
use cranelift_codegen::settings::{self, Configurable, Flags};
use object::{Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget};

fn function(source: &str) -> CompiledFunction {
    CompiledFunction { code: assemble(source), ..CompiledFunction::default() }
}

fn external(name: &str) -> RelocTarget {
    RelocTarget::External(ExternalName::testcase(name))
}

/// Assembles the listing, checks that it gives the same bytes, and returns the code's relocations.
#[track_caller]
fn reassemble(function: &CompiledFunction, name: &str) -> Vec<(u32, u32, String, i32)> {
    let text = function.listing(name).with_words(true).to_string();
    let bytes = llvm::object(&text, &[NO_DUPLEXES, NO_COMPOUNDS, KEEP_ORDER]).unwrap();
    assert_eq!(llvm::section(&bytes, ".text"), function.code, "{text}");
    assert_eq!(llvm::section(&bytes, ".rodata"), function.data, "{text}");
    let file = object::File::parse(&*bytes).unwrap();
    let text = file.section_by_name(".text").unwrap();
    let relocs = text.relocations().map(|(offset, reloc)| match (reloc.flags(), reloc.target()) {
        (RelocationFlags::Elf { r_type }, RelocationTarget::Symbol(symbol)) => {
            let name = file.symbol_by_index(symbol).unwrap().name().unwrap();
            (offset as u32, r_type.0, name.into(), reloc.addend() as i32)
        }
        other => panic!("{other:?}"),
    });
    relocs.collect()
}

fn loop_comments(source: &str) -> Vec<String> {
    let text = function(source).listing("f").to_string();
    text.lines().filter_map(|line| Some(line.split_once("// ")?.1.into())).collect()
}

#[test]
fn packets_labels_traps_and_data() {
    let mut function = function(
        "loop0(.+12,r1) | r2 = ##0
         r3 = memw(r0++#4)
         r2 = add(r2,r3) | nop :endloop0
         if (p0) jump:nt ##.+12
         jumpr r2
         call .+0",
    );
    function.relocs = vec![
        Reloc::new(4, RelocKind::Abs32X, RelocTarget::Data, 4),
        Reloc::new(8, RelocKind::Abs16X, RelocTarget::Data, 4),
        Reloc::new(36, RelocKind::B22Pcrel, RelocTarget::Routine(Routine::Udiv32), 0),
    ];
    function.traps = vec![Trap { offset: 12, code: TrapCode::HEAP_OUT_OF_BOUNDS }];
    function.data = vec![1, 2, 3, 4, 0, 0, 0, 0, 0, 0, 0, 0, 9];
    function.data_relocs = vec![
        Reloc::new(4, RelocKind::Abs32, RelocTarget::Code, 32),
        Reloc::new(8, RelocKind::Pcrel32, RelocTarget::Code, 40),
    ];
    let expected = "    .globl sum
sum:
    { loop0(.Lsum_1,r1)
      r2 = ##.Lsum_data+4 }
.Lsum_1:                                         // inner loop: 2 packets an iteration; bound 1 (slots 1, dependences 1)
    { r3 = memw(r0++#4) }                        // trap heap_oob
    { r2 = add(r2,r3)
      nop }:endloop0
    { if (p0) jump:nt ##.Lsum_3 }
.Lsum_2:
    { jumpr r2 }
.Lsum_3:
    { call __cranelift_hexagon_udiv32 }
    .section .rodata
    .p2align 3
.Lsum_data:
    .word 0x04030201
    .word .Lsum_2
    .word .Lsum_3-(.Lsum_data+4)
    .byte 0x09
    .text
";
    assert_eq!(function.listing("sum").to_string(), expected);
    assert!(
        function.listing("sum").with_words(true).to_string().contains("// 0004: 00004000 7800c002")
    );
    reassemble(&function, "sum");
}

#[test]
fn every_relocation_comes_back_from_the_assembler() {
    use RelocKind::*;
    let cases: [(&str, &[RelocKind], i32); 13] = [
        ("call ##.+0", &[GdPltB32PcrelX, GdPltB22PcrelX], 0),
        ("call .+0", &[B22Pcrel], 0),
        ("call .+0", &[PltB22Pcrel], 0),
        ("call .+0", &[GdPltB22Pcrel], 0),
        ("jump ##.+0", &[B32PcrelX, B22PcrelX], 0),
        ("r0 = add(pc,##0)", &[B32PcrelX, Pcrel6X], -8),
        ("r0 = ##0", &[Abs32X, Abs16X], 8),
        ("r0 = memw(r1+##0)", &[Abs32X, Abs11X], 8),
        ("r0 = memw(r1<<#2+##0)", &[Abs32X, Abs6X], 8),
        ("r0 = memw(r1+##0)", &[Got32X, Got11X], 0),
        ("r0 = add(r1,##0)", &[GdGot32X, GdGot16X], 0),
        ("r0 = ##0", &[Ie32X, Ie16X], 0),
        ("r0 = add(r1,##0)", &[Tprel32X, Tprel16X], 8),
    ];
    let mut all = CompiledFunction::default();
    for (source, kinds, addend) in cases {
        for (&kind, within) in kinds.iter().zip([0, 4]) {
            let addend = addend + if super::spelling(kind).1 { within } else { 0 };
            let offset = all.code.len() as u32 + within as u32;
            all.relocs.push(Reloc::new(offset, kind, external("g"), addend));
        }
        all.code.extend(assemble(source));
    }
    let ours = all.relocs.iter().map(|r| (r.offset, r.kind.elf_type(), "g".into(), r.addend));
    assert_eq!(reassemble(&all, "f"), ours.collect::<Vec<_>>());
}

#[test]
fn odd_names_stay_inert() {
    for name in
        ["r0", "SP", "lc1", "add", "jump", "9", "u0:1", "a.b", "a\"b", "}\n.word 1", "\x1b[2J"]
    {
        let mut function = function("r0 = ##0\n call .+0\n jump .-4");
        function.relocs = vec![
            Reloc::new(0, RelocKind::Abs32X, external(name), 0),
            Reloc::new(4, RelocKind::Abs16X, external(name), 0),
            Reloc::new(8, RelocKind::B22Pcrel, external(name), 0),
        ];
        assert_eq!(reassemble(&function, name).len(), 3, "{name}");
        assert!(!function.listing(name).to_string().contains('\x1b'));
    }
}

#[test]
fn bytes_that_are_no_code_are_shown_as_they_are() {
    let function = CompiledFunction { code: vec![0xff; 5], ..CompiledFunction::default() };
    assert!(function.listing("f").to_string().contains("no known instruction"));
    reassemble(&function, "f");
}

#[test]
fn loops_are_measured_against_their_bounds() {
    let chase = "r0 = memw(r0+#0)\n p0 = cmp.eq(r0,#0) | if (!p0.new) jump:t .-4\n jumpr r31";
    assert_eq!(
        loop_comments(chase),
        ["inner loop: 2 packets an iteration; bound 2 (slots 1, dependences 2)"]
    );
    let nested = "loop1(.+4,r0)
                  loop0(.+4,r1)
                  r2 = mpyi(r0,r1) | r3 = mpyi(r0,r1)
                  r4 = mpyi(r0,r1) | nop :endloop0
                  nop | nop | nop :endloop1";
    assert_eq!(
        loop_comments(nested),
        ["loop", "inner loop: 2 packets an iteration; bound 2 (slots 2, dependences 1)"]
    );
    // The jump back from the cold block is no loop of its own.
    let forked = "if (p0) jump:nt .+16
                  r0 = add(r0,#1)
                  if (p1) jump:t .-8
                  jumpr r31
                  jump .-12";
    assert_eq!(
        loop_comments(forked),
        [
            "inner loop: 3 packets an iteration on its straight path; bound 1 (slots 1, dependences 1)"
        ]
    );
}

#[test]
fn compiled_code_comes_back_from_the_assembler() {
    let mut builder = Builder::from_name("hexagon").unwrap();
    let backend = |builder: &Builder| builder.finish(Flags::new(settings::builder())).unwrap();
    let compact = backend(&builder);
    ["enable_duplexes", "enable_compounds"].iter().for_each(|s| builder.set(s, "false").unwrap());
    let (plain, mut text) = (backend(&builder), String::new());
    for &routine in Routine::ALL {
        reassemble(&plain.compile_routine(routine).unwrap(), routine.symbol());
        text += &compact.compile_routine(routine).unwrap().listing(routine.symbol()).to_string();
    }
    llvm::object(&text, &[]).unwrap();
}
