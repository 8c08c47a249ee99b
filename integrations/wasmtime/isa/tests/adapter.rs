//! Uses the backend as an embedder does: through `isa::lookup` and `Context::compile` alone.

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::gimli::write::{Address, EhFrame, EndianVec, FrameTable};
use cranelift_codegen::gimli::{self, UnwindSection};
use cranelift_codegen::ir::{ExternalName, Function, SourceLoc, TrapCode, types};
use cranelift_codegen::isa::unwind::UnwindInfo;
use cranelift_codegen::isa::{self, IsaBuilder, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable, SetError};
use cranelift_codegen::{
    CodegenError, CompiledCode, Context, FinalizedMachExceptionHandler, FinalizedRelocTarget,
};
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::process::Command;

fn builder() -> isa::Builder {
    hexagon_target_isa::register();
    isa::lookup_by_name("hexagon-unknown-linux-musl").unwrap()
}

fn isa_with(settings: &[(&str, &str)]) -> OwnedTargetIsa {
    let (mut builder, mut shared) = (builder(), settings::builder());
    for (name, value) in
        [("enable_checkers", "true"), ("opt_level", "speed")].iter().chain(settings)
    {
        shared.set(name, value).or_else(|_| builder.set(name, value)).unwrap();
    }
    builder.finish(settings::Flags::new(shared)).unwrap()
}

fn parse(text: &str) -> Vec<Function> {
    cranelift_reader::parse_functions(text).unwrap()
}

fn compile(isa: &OwnedTargetIsa, func: &Function) -> CompiledCode {
    let mut context = Context::for_function(func.clone());
    context.compile(&**isa, &mut ControlPlane::default()).unwrap().clone()
}

/// The first function gives 42, by way of a call each way, a jump table and two routines.
const PROGRAM: &str = "
function u0:0() -> i32 system_v {
    fn0 = colocated u0:2(i32, i32) -> i32 system_v
block0:
    v0 = iconst.i32 4
    v1 = iconst.i32 6
    v2 = call fn0(v0, v1)
    return v2
}

function u0:1(i32) -> i32 system_v {
block0(v0: i32):
    v1 = fcvt_from_uint.f64 v0
    v2 = sqrt v1
    v3 = fcvt_to_uint_sat.i32 v2
    return v3
}

function u0:2(i32, i32) -> i32 system_v {
    fn0 = colocated u0:1(i32) -> i32 system_v
block0(v0: i32, v1: i32):
    br_table v0, block1, [block2, block1, block3, block2, block4, block3, block1, block2]
block1:
    return v0
block2:
    return v1
block3:
    trap user1
block4:
    v2 = iconst.i32 10584
    v3 = udiv v2, v1
    v4 = call fn0(v3)
    return v4
}";

/// Lays out [`PROGRAM`] with `gap` bytes after each function.
fn text_section(isa: &OwnedTargetIsa, gap: usize, force_veneers: bool) -> Vec<u8> {
    let (functions, plane) = (parse(PROGRAM), &mut ControlPlane::default());
    let mut text = isa.text_section_builder(functions.len());
    if force_veneers {
        text.force_veneers();
    }
    for func in &functions {
        let code = compile(isa, func);
        let start = text.append(true, code.code_buffer(), code.buffer.alignment, plane);
        for reloc in code.buffer.relocs() {
            let offset = start + u64::from(reloc.offset);
            assert!(match &reloc.target {
                FinalizedRelocTarget::ExternalName(ExternalName::User(name)) => {
                    let callee = func.params.user_named_funcs()[*name].index as usize;
                    text.resolve_reloc(offset, reloc.kind, reloc.addend, callee)
                }
                FinalizedRelocTarget::ExternalName(name) => {
                    text.resolve_routine(offset, reloc.kind, reloc.addend, name)
                }
                FinalizedRelocTarget::Func(_) => false,
            });
        }
        text.append(false, &vec![0; gap], 1, plane);
    }
    text.finish(plane)
}

/// Calls the start of `text` under QEMU, and returns the low byte of the result.
fn execute(text: &[u8]) -> Option<i32> {
    let folder = tempfile::tempdir().unwrap();
    let start = ".globl _start\n_start: call text\nr6 = #93\ntrap0(#1)\n.balign 16\ntext: .incbin \"text\"\n";
    fs::write(folder.path().join("start.s"), start).unwrap();
    fs::write(folder.path().join("text"), text).unwrap();
    let run = |line: &str| {
        let mut words = line.split(' ');
        let mut command = Command::new(words.next().unwrap());
        command
            .args(words)
            .current_dir(&folder)
            .status()
            .expect("scripts/install-tools has been run")
    };
    assert!(
        run("llvm-mc-22 -triple=hexagon -mcpu=hexagonv67 -filetype=obj start.s -o start.o")
            .success()
    );
    assert!(run("ld.lld-22 start.o -o program").success());
    run("qemu-hexagon -cpu v67 program").code()
}

#[test]
fn only_the_backend_optimises() {
    // Cranelift's optimiser would drop the first store, which the callee can see.
    let text = "function u0:0(i32, i32) {
        fn0 = u0:1()
    block0(v0: i32, v1: i32):
        store notrap aligned v0, v0
        brif v1, block1, block2
    block1:
        v2 = iadd v1, v1
        store notrap aligned v1, v0
        return
    block2:
        call fn0()
        jump block3
    block3:
        jump block3
    }";
    let (isa, function) = (isa_with(&[]), parse(text).remove(0));
    let mut context = Context::for_function(function.clone());
    context.optimize(&*isa, &mut ControlPlane::default()).unwrap();
    context.compile(&*isa, &mut ControlPlane::default()).unwrap();
    assert_eq!(context.func.to_string(), function.to_string());
}

#[test]
fn a_text_section_runs() {
    let near = isa_with(&[("is_pic", "true")]);
    let (plain, veneered) = (text_section(&near, 0, false), text_section(&near, 0, true));
    assert!(veneered.len() > plain.len());
    assert_eq!(execute(&plain), Some(42));
    assert_eq!(execute(&veneered), Some(42));
}

#[test]
fn calls_reach_across_a_large_text_section() {
    for long_calls in ["false", "true"] {
        let isa = isa_with(&[("is_pic", "true"), ("long_calls", long_calls)]);
        assert_eq!(execute(&text_section(&isa, (9 << 20) + 1, false)), Some(42));
    }
}

#[test]
fn a_jump_table_is_left_to_the_embedder_without_is_pic() {
    let code = compile(&isa_with(&[]), &parse(PROGRAM)[2]);
    let entries = code.buffer.relocs().iter().filter(|reloc| reloc.kind == Reloc::Abs4);
    let targets: Vec<_> = entries.map(|reloc| reloc.target.clone()).collect();
    assert_eq!(targets, vec![FinalizedRelocTarget::Func(0); 8]);
}

#[test]
fn settings_go_in_and_come_out() {
    let isa = isa_with(&[("cpu", "v66"), ("enable_duplexes", "false")]);
    let copy = IsaBuilder::<()>::from_target_isa(&*isa).finish(isa.flags().clone()).unwrap();
    let value =
        |name| copy.isa_flags().iter().find(|flag| flag.name == name).unwrap().value_string();
    assert_eq!(
        [value("cpu"), value("enable_duplexes"), value("enable_compounds")],
        ["v66", "false", "true"]
    );
    assert!(copy.to_string().contains("cpu = v66"));

    let state = RandomState::new();
    let hash = |isa: &OwnedTargetIsa| state.hash_one(isa.isa_flags_hash_key());
    assert_eq!(hash(&isa), hash(&copy));
    assert_ne!(hash(&isa), hash(&isa_with(&[])));

    assert!(matches!(builder().set("cpu", "v5"), Err(SetError::BadValue(_))));
    assert!(matches!(builder().enable("has_avx"), Err(SetError::BadName(_))));
}

const RECORDS: &str = "
function u0:0(i32, i32) -> i32 tail {
    ss0 = explicit_slot 16, align = 4
    sig0 = (i32) tail
    fn0 = colocated u0:1 sig0
block0(v0: i32, v1: i32):
    v2 = stack_addr.i32 ss0+8
    @0100 store notrap aligned v0, v2
    @0104 trapz v1, user7
    @0108 call fn0(v0), stack_map=[i32 @ ss0+8]
    @010c try_call fn0(v1), sig0, block1, [tag3: block2(exn0), default: block2(exn1)]
block1:
    return v0
block2(v3: i32):
    return v3
}";

#[test]
fn traps_calls_and_stack_maps_are_recorded() {
    let func = &parse(RECORDS)[0];
    let buffer = compile(&isa_with(&[]), func).buffer;
    let location = |offset| {
        let mut ranges = buffer.get_srclocs_sorted().iter();
        ranges.find(|range| (range.start..range.end).contains(&offset)).map(|range| range.loc)
    };
    let [trap] = buffer.traps() else { panic!("{:?}", buffer.traps()) };
    assert_eq!(trap.code, TrapCode::unwrap_user(7));
    assert_eq!(location(trap.offset), Some(SourceLoc::new(0x104)));

    let frame = buffer.frame_layout().unwrap();
    let [call, try_call] = &buffer.call_sites().collect::<Vec<_>>()[..] else { panic!() };
    assert_eq!(location(call.ret_addr - 1), Some(SourceLoc::new(0x108)));
    assert_eq!(try_call.frame_offset, Some(frame.frame_to_fp_offset));
    use FinalizedMachExceptionHandler::{Default, Tag};
    assert!(matches!(try_call.exception_handlers, [Tag(tag, _), Default(_)] if tag.as_u32() == 3));

    let [(offset, span, map)] = buffer.user_stack_maps() else { panic!() };
    let slot = frame.stackslots[func.sized_stack_slots.keys().next().unwrap()].offset;
    assert_eq!((*offset, *span), (call.ret_addr, frame.frame_to_fp_offset));
    assert_eq!(map.entries().collect::<Vec<_>>(), [(types::I32, slot + 8)]);
}

#[test]
fn unwind_information_finds_the_caller() {
    let isa = isa_with(&[]);
    let code = compile(&isa, &parse(RECORDS)[0]);
    let Some(UnwindInfo::SystemV(info)) = code.create_unwind_info(&*isa).unwrap() else { panic!() };
    let mut table = FrameTable::default();
    let common = table.add_cie(isa.create_systemv_cie().unwrap());
    table.add_fde(common, info.to_fde(Address::Constant(0)));
    let mut written = EhFrame(EndianVec::new(gimli::LittleEndian));
    table.write_eh_frame(&mut written).unwrap();

    let mut section = gimli::EhFrame::new(written.0.slice(), gimli::LittleEndian);
    section.set_address_size(4);
    let rules_at = |offset: u32| {
        let (bases, mut context) = (gimli::BaseAddresses::default(), gimli::UnwindContext::new());
        let get_cie = gimli::EhFrame::cie_from_offset;
        let row =
            section.unwind_info_for_address(&bases, &mut context, offset.into(), get_cie).unwrap();
        (row.cfa().clone(), row.register(gimli::Register(31)))
    };
    let cfa = |register, offset| gimli::CfaRule::RegisterAndOffset {
        register: gimli::Register(register),
        offset,
    };
    assert_eq!(rules_at(0), (cfa(29, 0), None));
    for call in code.buffer.call_sites() {
        assert_eq!(
            rules_at(call.ret_addr - 1),
            (cfa(30, 8), Some(gimli::RegisterRule::Offset(-4)))
        );
    }
}

#[test]
fn what_the_backend_lacks_is_an_error() {
    let text = "function u0:0(i32) system_v {
        block0(v0: i32):
            v1 = stack_switch v0, v0, v0
            return
        }";
    let mut context = Context::for_function(parse(text).remove(0));
    let error = context.compile(&*isa_with(&[]), &mut ControlPlane::default()).unwrap_err();
    assert!(matches!(error.inner, CodegenError::Unsupported(_)), "{error:?}");
}

#[test]
fn a_module_has_an_isa_and_writes_an_object() {
    use hexagon_isa::cranelift_module::{Linkage, Module, default_libcall_names};
    let builder = hexagon_target_isa::object_builder(
        isa_with(&[("cpu", "v68")]),
        "main",
        default_libcall_names(),
    );
    let mut module = hexagon_isa::module::ObjectModule::new(builder.unwrap());
    assert_eq!((module.isa().name(), module.backend().isa_flags().cpu()), ("hexagon", 68));

    let text =
        "function u0:0(i32, i32) -> i32 { block0(v0: i32, v1: i32): v2 = udiv v0, v1 return v2 }";
    let mut context = Context::for_function(parse(text).remove(0));
    let id = module.declare_function("divide", Linkage::Export, &context.func.signature).unwrap();
    module.define_function(id, &mut context).unwrap();
    assert_eq!(context.compiled_code().unwrap().code_buffer(), module.compiled(id).unwrap().code);

    let bytes = module.finish().emit().unwrap();
    let has = |name: &str| bytes.windows(name.len()).any(|window| window == name.as_bytes());
    assert!(
        bytes.starts_with(b"\x7fELF") && has("divide") && has(".text.__cranelift_hexagon_udiv32")
    );
}
