//! `cranelift_module::Module`, as a front end uses it.
#![expect(clippy::result_large_err, reason = "`ModuleError` is Cranelift's")]

use crate::tools::Folder;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlagsData, Signature, Value};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_module::{
    DataDescription, DataId, FuncId, Linkage, Module, ModuleError, ModuleReloc, ModuleResult,
};
use hexagon_isa::module::{ObjectBuilder, ObjectModule};

const RETURN: [u8; 4] = 0x529f_c000_u32.to_le_bytes();

fn builder(settings: &[&str]) -> ObjectBuilder {
    let backend = hexagon_filetests::backend(settings).unwrap();
    ObjectBuilder::new(backend, "test", Box::new(|libcall| format!("my_{libcall}"))).unwrap()
}

fn int_to_int(module: &ObjectModule) -> Signature {
    let mut signature = module.make_signature();
    signature.params.push(AbiParam::new(I32));
    signature.returns.push(AbiParam::new(I32));
    signature
}

fn declare(module: &mut ObjectModule, name: &str, linkage: Linkage) -> FuncId {
    module.declare_function(name, linkage, &int_to_int(module)).unwrap()
}

fn define(
    module: &mut ObjectModule,
    id: FuncId,
    body: impl FnOnce(&mut ObjectModule, &mut FunctionBuilder, Value) -> Value,
) -> ModuleResult<()> {
    let (mut context, mut scratch) = (module.make_context(), FunctionBuilderContext::new());
    context.func.signature = int_to_int(module);
    let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
    let entry = builder.create_block();
    let argument = builder.append_block_param(entry, I32);
    builder.switch_to_block(entry);
    let result = body(module, &mut builder, argument);
    builder.ins().return_(&[result]);
    builder.seal_all_blocks();
    builder.finalize(module.target_config());
    module.define_function(id, &mut context)
}

fn bytes(contents: &[u8]) -> DataDescription {
    let mut description = DataDescription::new();
    description.define(contents.into());
    description
}

fn zeros(size: usize) -> DataDescription {
    let mut description = DataDescription::new();
    description.define_zeroinit(size);
    description
}

#[test]
fn every_linkage_becomes_the_symbol_that_it_describes() {
    let mut module = ObjectModule::new(builder(&[]));
    let cases = [
        ("local", Linkage::Local, "FUNC LOCAL DEFAULT .text"),
        ("hidden", Linkage::Hidden, "FUNC GLOBAL HIDDEN .text"),
        ("preemptible", Linkage::Preemptible, "FUNC WEAK DEFAULT .text"),
        ("export", Linkage::Export, "FUNC GLOBAL DEFAULT .text"),
        ("import", Linkage::Import, "NOTYPE GLOBAL DEFAULT UND"),
        ("optional", Linkage::Preemptible, "NOTYPE WEAK DEFAULT UND"),
    ];
    for (name, linkage, expected) in cases {
        let id = declare(&mut module, name, linkage);
        if !expected.ends_with("UND") {
            module.define_function_bytes(id, 4, &RETURN, &[]).unwrap();
        }
    }
    let promoted = declare(&mut module, "promoted", Linkage::Local);
    module.define_function_bytes(promoted, 4, &RETURN, &[]).unwrap();
    declare(&mut module, "promoted", Linkage::Export);

    let folder = Folder::new();
    folder.write("ours.o", module.finish().emit().unwrap());
    for (name, _, expected) in cases {
        assert_eq!(folder.describe("ours.o", name), expected, "{name}");
    }
    assert_eq!(folder.describe("ours.o", "promoted"), "FUNC GLOBAL DEFAULT .text");
}

#[test]
fn every_kind_of_data_goes_to_its_section() {
    let mut pointer = zeros(4);
    let target = pointer.import_global_value(DataId::from_u32(0).into());
    pointer.write_data_addr(0, target, 0);
    let (mut custom, mut used) = (zeros(4), bytes(&[1]));
    custom.set_custom_section(".mine");
    used.set_used(true);
    let cases = [
        ("constant", false, false, bytes(&[1]), ".rodata"),
        ("blank", false, false, zeros(4), ".rodata"),
        ("pointer", false, false, pointer, ".data.rel.ro"),
        ("variable", true, false, bytes(&[1]), ".data"),
        ("zeroed", true, false, zeros(4), ".bss"),
        ("mine", true, true, bytes(&[1]), ".tdata"),
        ("my_zeros", true, true, zeros(4), ".tbss"),
        ("custom", true, false, custom, ".mine"),
        ("used", false, false, used, ".rodata"),
    ];
    let folder = Folder::new();
    for separate in [false, true] {
        let mut builder = builder(&["is_pic"]);
        builder.per_data_object_section(separate);
        let mut module = ObjectModule::new(builder);
        for (name, writable, tls, description, _) in &cases {
            let id = module.declare_data(name, Linkage::Hidden, *writable, *tls).unwrap();
            module.define_data(id, description).unwrap();
        }
        folder.write("ours.o", module.finish().emit().unwrap());
        for &(name, _, tls, _, section) in &cases {
            let is_own = separate && name != "custom" || name == "used";
            let suffix = if is_own { format!(".{name}") } else { String::new() };
            let kind = if tls { "TLS" } else { "OBJECT" };
            let expected = format!("{kind} GLOBAL HIDDEN {section}{suffix}");
            assert_eq!(folder.describe("ours.o", name), expected);
        }
        folder.tool("ld.lld-22 -shared --gc-sections ours.o");
        let kept = folder.tool("llvm-nm-22 a.out");
        assert!(kept.contains(" used") && !kept.contains("variable"), "{kept}");
    }
}

#[test]
fn misuse_is_an_error() {
    let mut module = ObjectModule::new(builder(&[]));
    let import = declare(&mut module, "import", Linkage::Import);
    let f = declare(&mut module, "f", Linkage::Export);
    let mut refusal = |id, kind, name: FuncId| {
        let reloc = ModuleReloc { offset: 0, kind, name: name.into(), addend: 0 };
        module.define_function_bytes(id, 4, &RETURN, &[reloc]).err()
    };
    let unknown = FuncId::from_u32(9);
    assert!(matches!(
        refusal(import, Reloc::Abs4, f),
        Some(ModuleError::InvalidImportDefinition(_))
    ));
    assert!(matches!(refusal(unknown, Reloc::Abs4, f), Some(ModuleError::Undeclared(_))));
    assert!(matches!(refusal(f, Reloc::Abs4, unknown), Some(ModuleError::Undeclared(_))));
    assert!(matches!(refusal(f, Reloc::X86PCRel4, import), Some(ModuleError::Compilation(_))));
    assert!(refusal(f, Reloc::Abs4, import).is_none());
    assert!(matches!(refusal(f, Reloc::Abs4, import), Some(ModuleError::DuplicateDefinition(_))));

    let data = module.declare_data("data", Linkage::Local, true, false).unwrap();
    assert!(module.declare_data("data", Linkage::Local, true, true).is_err());
    assert!(module.define_data(data, &DataDescription::new()).is_err());
    assert_eq!(module.finish().emit().unwrap_err().to_string(), "undefined symbol `data`");
}

#[test]
#[should_panic(expected = "use `target_config()`")]
fn asking_for_the_isa_gives_advice() {
    ObjectModule::new(builder(&[])).isa();
}

/// `entry(x)` copies a table of `{ &double, &counter }`, adds x to the counter through it, and
/// returns `from_c(double(counter))`.
fn define_program(module: &mut ObjectModule) -> ModuleResult<()> {
    let from_c = declare(module, "from_c", Linkage::Import);
    let double = module.declare_anonymous_function(&int_to_int(module))?;
    define(module, double, |_, builder, x| builder.ins().iadd(x, x))?;
    let counter = module.declare_data("counter", Linkage::Export, true, false)?;
    module.define_data(counter, &bytes(&[0, 0, 0, 0, 100, 0, 0, 0]))?;
    let copy = module.declare_data("copy", Linkage::Local, true, false)?;
    module.define_data(copy, &zeros(8))?;

    let table = module.declare_anonymous_data(false, false)?;
    let mut description = zeros(8);
    let function = module.declare_func_in_data(double, &mut description);
    description.write_function_addr(0, function);
    let variable = module.declare_data_in_data(counter, &mut description);
    description.write_data_addr(4, variable, 4);
    module.define_data(table, &description)?;

    let entry = declare(module, "entry", Linkage::Export);
    define(module, entry, |module, builder, x| {
        let [table, copy] = [table, copy].map(|id| {
            let global = module.declare_data_in_func(id, builder.func);
            builder.ins().symbol_value(I32, global)
        });
        let (size, flags) = (builder.ins().iconst(I32, 8), MemFlagsData::trusted());
        builder.call_memcpy(module.target_config(), copy, table, size);
        let [double, counter] = [0, 4].map(|offset| builder.ins().load(I32, flags, copy, offset));
        let old = builder.ins().load(I32, flags, counter, 0);
        let new = builder.ins().iadd(old, x);
        builder.ins().store(flags, new, counter, 0);
        let signature = builder.import_signature(int_to_int(module));
        let call = builder.ins().call_indirect(signature, double, &[new]);
        let (doubled, from_c) =
            (builder.inst_results(call)[0], module.declare_func_in_func(from_c, builder.func));
        let call = builder.ins().call(from_c, &[doubled]);
        builder.inst_results(call)[0]
    })?;
    assert_eq!(module.compiled(entry).unwrap().call_sites.len(), 3);
    Ok(())
}

#[test]
fn a_module_links_with_c_and_runs() {
    let folder = Folder::new();
    let main = r#"#include "support.h"
        extern int counter[2], entry(int);
        int from_c(int x) { return x + 1; }
        void *my_Memcpy(void *to, const void *from, size_t size) { return memcpy(to, from, size); }
        void test(void) { CHECK(entry(5) == 211 && entry(5) == 221 && counter[1] == 110); }"#;
    folder.clang("main.c", main, "");
    for settings in [&[][..], &["is_pic"], &["opt_level=none"]] {
        let mut builder = builder(settings);
        builder.per_function_section(settings.is_empty());
        let mut module = ObjectModule::new(builder);
        define_program(&mut module).unwrap();
        folder.write("ours.o", module.finish().emit().unwrap());
        folder.link_and_pass("ours.o --gc-sections");
    }
}

#[test]
fn an_import_may_be_an_intrinsic_and_a_definition_is_none() {
    for (linkage, calls) in [(Linkage::Import, 0), (Linkage::Export, 1)] {
        let mut module = ObjectModule::new(builder(&[]));
        let (callee, caller) = (
            declare(&mut module, "Q6_R_abs_R_sat", linkage),
            declare(&mut module, "f", Linkage::Export),
        );
        let call = |module: &mut ObjectModule, builder: &mut FunctionBuilder, x| {
            let callee = module.declare_func_in_func(callee, builder.func);
            let call = builder.ins().call(callee, &[x]);
            builder.inst_results(call)[0]
        };
        define(&mut module, caller, call).unwrap();
        let compiled = module.compiled(caller).unwrap();
        assert_eq!(compiled.relocs.len(), calls);
        assert_eq!(compiled.listing("f").to_string().contains("abs(r0):sat"), calls == 0);
    }
}
