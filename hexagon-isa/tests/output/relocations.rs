//! Our linker and `ld.lld` patch the same bytes, for every kind and every bit of its value.

use crate::tools::{Folder, PAGE, handmade, program};
use cranelift_codegen::ir::ExternalName;
use hexagon_isa::link::Layout;
use hexagon_isa::{Data, Program, Reloc, RelocKind, RelocTarget};
use object::{Object, ObjectSection, RelocationFlags};
use std::collections::HashSet;

/// Low, since `ld.lld` 22 judges the range of a call to `__tls_get_addr` as if that were at 0.
const TEXT: u32 = 0x2_0000;
const GOT: u32 = TEXT + PAGE;
const GOT_PLT: u32 = GOT + PAGE;
const PLT: u32 = GOT_PLT + PAGE;
const SYMBOL: u32 = TEXT + 0x1234;

/// What a case's relocations come to with no addend.
#[derive(Clone, Copy, PartialEq)]
enum Base {
    Address,
    Distance,
    GotOffset,
    TlsIndexOffset,
    TlsLookup,
    GotAddress,
    ThreadOffset,
}

const CASES: &[(Base, &str)] = &[
    (Base::Address, ".word x"),
    (Base::Address, "r27 = ##x"),
    (Base::Address, "r5 = add(r21,##x)"),
    (Base::Address, "r3 = memw(##x)"),
    (Base::Address, "memw(##x) = r19"),
    (Base::Address, "r3 = memw(r17+##x)"),
    (Base::Address, "memw(r30+##x) = r15"),
    (Base::Address, "r3 = memw(r9<<#2+##x)"),
    (Base::Address, "memw(r9<<#2+##x) = r15"),
    (Base::Address, "{ r1 = ##x; r2 = #3 }"),
    (Base::Distance, ".word x - ."),
    (Base::Distance, "call x"),
    (Base::Distance, "{ r9 = mpyi(r8,r7); jump x }"),
    (Base::Distance, "call x@PLT"),
    (Base::Distance, "call ##x"),
    (Base::Distance, "jump ##x"),
    (Base::Distance, "r7 = add(pc,##x@PCREL)"),
    (Base::GotOffset, "r8 = memw(r24+##x@GOT)"),
    (Base::TlsIndexOffset, "r9 = add(r24,##x@GDGOT)"),
    (Base::TlsLookup, "call x@GDPLT"),
    (Base::TlsLookup, "call ##x@GDPLT"),
    (Base::GotAddress, "r9 = ##x@IE"),
    (Base::ThreadOffset, "r9 = add(r24,##x@TPREL)"),
];

/// The words and the relocations that LLVM's assembler makes of `text`.
fn assemble(folder: &Folder, text: &str) -> (Vec<u32>, Vec<Reloc>) {
    folder.write("case.s", text);
    folder.tool("llvm-mc-22 -triple=hexagon -mcpu=hexagonv67 -filetype=obj case.s -o case.o");
    let bytes = folder.read("case.o");
    let file = object::File::parse(&bytes[..]).unwrap();
    let section = file.section_by_name(".text").unwrap();
    let relocs = section.relocations().map(|(offset, reloc)| {
        let RelocationFlags::Elf { r_type } = reloc.flags() else { panic!("not ELF") };
        let kind =
            RelocKind::from_elf_type(r_type.0).unwrap_or_else(|| panic!("{text}: {r_type:?}"));
        let target = RelocTarget::External(ExternalName::testcase("x"));
        Reloc::new(offset as u32, kind, target, reloc.addend() as i32)
    });
    let words = section.data().unwrap().as_chunks().0.iter().copied().map(u32::from_le_bytes);
    (words.collect(), relocs.collect())
}

/// A copy of the case for each of `values`, with the addend that makes it come to that value.
fn repeat(base: Base, words: &[u32], relocs: &[Reloc], values: &[u32], for_lld: bool) -> Program {
    let size = 4 * words.len() as u32;
    let mut all = Vec::new();
    for (offset, value) in (0..).step_by(size as usize).zip(values) {
        let origin = match base {
            Base::Address => SYMBOL,
            Base::Distance => SYMBOL - (TEXT + offset),
            Base::GotOffset | Base::TlsIndexOffset if for_lld => GOT.wrapping_sub(GOT_PLT),
            Base::GotOffset | Base::TlsIndexOffset => 0,
            // After the table's header and an unused entry for `x`. Our stand-in follows the code.
            Base::TlsLookup if for_lld => PLT + 48 - (TEXT + offset),
            Base::TlsLookup => size * values.len() as u32 - offset,
            Base::GotAddress => GOT,
            Base::ThreadOffset => 8_u32.wrapping_neg(),
        };
        all.extend(relocs.iter().map(|reloc| {
            let addend = reloc.addend.wrapping_add_unsigned(value.wrapping_sub(origin));
            Reloc::new(offset + reloc.offset, reloc.kind, reloc.target.clone(), addend)
        }));
    }
    let mut program = program(&[]);
    let (func, compiled) = handmade("_start", &words.repeat(values.len()), all);
    program.add_function(&func, compiled).unwrap();
    if !matches!(base, Base::Address | Base::Distance | Base::GotOffset) {
        let mut data = Data::new([1; 8]);
        data.thread_local = true;
        program.add_data("x", data).unwrap();
    }
    program
}

#[test]
fn a_walking_one_and_a_walking_zero_match_lld_for_every_kind() {
    let folder = Folder::new();
    let mut seen = HashSet::new();
    for &(base, text) in CASES {
        let (words, relocs) = assemble(&folder, text);
        seen.extend(relocs.iter().map(|reloc| reloc.kind));
        let is_short_branch = format!("{:?}", relocs[0].kind).ends_with("B22Pcrel");
        let values: Vec<u32> = if is_short_branch {
            (2..23).flat_map(|bit| [1 << bit, !(1 << bit) & !3]).collect()
        } else {
            (0..32).flat_map(|bit| [1 << bit, !(1 << bit)]).collect()
        };

        folder.write_object("ours.o", &repeat(base, &words, &relocs, &values, true));
        let places = [("text", TEXT), ("got", GOT), ("got.plt", GOT_PLT), ("plt", PLT)];
        let places = places.map(|(name, at)| format!("--section-start=.{name}={at:#x}")).join(" ");
        let mode = match base {
            Base::Address | Base::Distance | Base::GotOffset => format!("--defsym=x={SYMBOL}"),
            Base::TlsIndexOffset | Base::TlsLookup => "-shared".into(),
            Base::GotAddress | Base::ThreadOffset => String::new(),
        };
        folder.tool(&format!("ld.lld-22 ours.o -z norelro {places} {mode}"));
        let linked = folder.read("a.out");
        let linked = object::File::parse(&linked[..]).unwrap();
        let expected = linked.section_by_name(".text").unwrap().data().unwrap();

        let program = repeat(base, &words, &relocs, &values, false);
        let image = Layout::new(&program, PAGE).unwrap().link(TEXT, |_| Some(SYMBOL)).unwrap();
        let size = 4 * words.len();
        assert_eq!(expected.len(), size * values.len(), "{text}");
        let pairs = image.segments()[0].bytes.chunks(size).zip(expected.chunks(size));
        for ((ours, theirs), value) in pairs.zip(&values) {
            assert_eq!(ours, theirs, "{text} with {value:#x}");
        }
        let distinct: HashSet<_> = expected.chunks(size).collect();
        assert_eq!(distinct.len(), values.len(), "{text} loses a bit");
    }
    assert_eq!(seen, RelocKind::ALL.iter().copied().collect());
}

#[test]
fn a_value_or_a_word_that_does_not_fit_is_refused() {
    let (call, nop) = (0x5a00_c000, 0x7f00_c000);
    for distance in [1 << 23, (-(1 << 23) - 4_i32).cast_unsigned(), 2] {
        assert_eq!(RelocKind::B22Pcrel.patch(call, distance), None);
    }
    for kind in [RelocKind::B22Pcrel, RelocKind::Abs32X, RelocKind::Abs16X] {
        assert_eq!(kind.patch(nop, 0), None);
    }
}
