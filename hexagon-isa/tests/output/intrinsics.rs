//! Every intrinsic against clang's: its name, its types, and its results under QEMU.

use crate::tools::{Folder, add, program};
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{F32, F64, I8, I32, I64};
use fastrand::Rng;
use hexagon_isa::{Intrinsic, Operand};
use std::collections::BTreeSet;
use std::fmt::Write;

const HVX: &str = "-mhvx -mhvx-length=128b -w -Wno-incompatible-pointer-types";
/// Each parameter and result has so many bytes.
const SLOT: usize = 256;

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("intrinsics.h", include_str!("programs/intrinsics.h"));
    folder
}

/// Clang's headers for v67, with their comments and macros.
fn headers() -> String {
    let folder = folder();
    folder.tool(&format!(
        "clang-22 --target=hexagon -mv67 -ffreestanding {HVX} -E -C -dD intrinsics.h"
    ))
}

#[test]
fn the_names_are_clangs() {
    let headers = headers();
    let macros =
        headers.lines().filter_map(|line| line.strip_prefix("#define ")?.split([' ', '(']).next());
    // These need memory that only a core's own system has.
    let is_left_out = |name: &str| name.contains("vgather") || name.contains("vscatter");
    let theirs = macros.filter(|name| name.starts_with("Q6_") && !is_left_out(name));
    let theirs: BTreeSet<String> = theirs.map(String::from).collect();
    let ours: BTreeSet<String> = Intrinsic::all().map(|it| it.name().into()).collect();
    assert_eq!(Vec::from_iter(ours.symmetric_difference(&theirs)), [""; 0]);
    assert_eq!(ours.len(), Intrinsic::all().count());
}

#[test]
fn the_types_are_clangs() {
    let bits = |c_type: &str| match c_type.split(' ').next().unwrap() {
        pointer if pointer.ends_with('*') => I32,
        "Word32" | "UWord32" | "Address" => I32,
        "Word64" | "UWord64" => I64,
        "Float32" => F32,
        "Float64" => F64,
        "Byte" => I8,
        "HVX_VectorPair" => I8.by(256).unwrap(),
        _ => I8.by(128).unwrap(),
    };
    let (headers, mut count) = (headers(), 0);
    for prototype in
        headers.lines().filter_map(|line| Some(line.split_once("C Intrinsic Prototype: ")?.1))
    {
        let (head, params) = prototype.trim_end_matches(')').split_once('(').unwrap();
        let (result, name) = head.rsplit_once(' ').unwrap_or_default();
        let Some(intrinsic) = Intrinsic::named(name)
            .filter(|_| !name.contains("_update_") && !name.contains("maskedstore"))
        else {
            continue;
        };
        let (ours, our_results) = types(&intrinsic, true);
        assert_eq!(
            ours,
            Vec::from_iter(params.split(", ").filter(|it| !it.is_empty()).map(bits)),
            "{prototype}"
        );
        assert_eq!(
            our_results,
            Vec::from_iter((result != "void").then(|| bits(result))),
            "{prototype}"
        );
        count += 1;
    }
    assert!(count > 1200, "{count}");
}

/// Those of its parameters and its results.
fn types(intrinsic: &Intrinsic, by_address: bool) -> (Vec<Type>, Vec<Type>) {
    let [mut params, mut results] = [intrinsic.params(), intrinsic.results()]
        .map(|list| Vec::from_iter(list.iter().map(|it| it.ty())));
    if let Some(index) = intrinsic.in_out().filter(|_| by_address) {
        params[index] = I32;
        results.pop();
    }
    (params, results)
}

fn c_type(ty: Type) -> &'static str {
    match (ty, ty.bytes()) {
        (I8, _) => "unsigned char",
        (I32, _) => "int",
        (I64, _) => "long long",
        (F32, _) => "float",
        (F64, _) => "double",
        (_, 128) => "HVX_Vector",
        _ => "HVX_VectorPair",
    }
}

/// For each parameter, the letter that tells `intrinsics.h` what to make.
fn input_kinds(intrinsic: &Intrinsic) -> Vec<char> {
    let (name, count) = (intrinsic.name(), intrinsic.params().len());
    let stored = if name.contains("store") || name.starts_with("Q6_mem") { "w" } else { "" };
    let letters = match name {
        _ if name.ends_with("_circ") => {
            format!("a{}m{stored}a", if name.contains("_IM") { "w" } else { "" })
        }
        _ if name.starts_with("Q6_circ") => format!("{stored}awnn"),
        _ if name.starts_with("Q6_bitrev") => format!("{stored}rn"),
        _ if name.starts_with("Q6_vm") => "qAv".into(),
        _ if intrinsic.results().is_empty() => "Aw"[..count].into(),
        _ => {
            let letter = |it: &Operand| match it {
                Operand::Mask => 'q',
                _ if it.ty().is_vector() => 'v',
                _ => 'w',
            };
            intrinsic.params().iter().map(letter).collect()
        }
    };
    letters.chars().collect()
}

/// `constants` has a number for each immediate.
fn in_c(intrinsic: &Intrinsic, constants: &[Option<i64>]) -> String {
    let (name, (params, results)) = (intrinsic.name(), types(intrinsic, false));
    let slot =
        |array: &str, index: usize, ty| format!("*({} *)({array} + {})", c_type(ty), index * SLOT);
    let argument = |(index, &ty): (usize, _)| {
        constants[index].map_or(slot("in", index, ty), |it| format!("(int){it}LL"))
    };
    let mut args: Vec<String> = params.iter().enumerate().map(argument).collect();
    let out = |index: usize| slot("out", index, results[index]);
    let (first, last) =
        (results.first().map(|_| out(0)).unwrap_or_default(), results.len().saturating_sub(1));
    if name.contains("_update_") {
        let loads = name.contains("load");
        let element = match name.rsplit('_').next().unwrap() {
            "B" => "int8_t",
            "UB" => "uint8_t",
            "H" => "int16_t",
            "UH" => "uint16_t",
            "W" => "int",
            _ => "long long",
        };
        let pointer = std::mem::replace(&mut args[usize::from(!loads)], "p".into());
        let call = format!("{name}({}{})", if loads { "value, " } else { "" }, args.join(", "));
        let loaded = if loads { format!("{first} = value;") } else { String::new() };
        return format!(
            "{element} value; void *p = (void *){pointer}; {call} {loaded} {} = (int)p;",
            out(last)
        );
    }
    let mut text = String::new();
    if let Some(index) = intrinsic.in_out() {
        text = format!("{} = {};", out(last), args[index]);
        args[index] = format!("&{}", out(last));
    }
    for (arg, kind) in args.iter_mut().zip(input_kinds(intrinsic)).filter(|it| "aA".contains(it.1))
    {
        *arg = format!("({} *){arg}", if kind == 'a' { "void" } else { "HVX_Vector" });
    }
    let has_result = results.len() > usize::from(intrinsic.in_out().is_some());
    format!(
        "{text} {}{}{name}({});",
        if has_result { &first } else { "" },
        if has_result { " = " } else { "" },
        args.join(", ")
    )
}

fn in_clif(
    intrinsic: &Intrinsic,
    constants: &[Option<i64>],
    by_address: bool,
    lane: Type,
) -> String {
    let (params, results) = types(intrinsic, by_address);
    let retyped =
        |ty: Type| if ty.is_vector() { lane.by(ty.bits() / lane.bits()).unwrap() } else { ty };
    let list =
        |types: &[Type]| Vec::from_iter(types.iter().map(|&ty| retyped(ty).to_string())).join(", ");
    let values = |first: usize, count: usize| {
        Vec::from_iter((first..first + count).map(|n| format!("v{n}"))).join(", ")
    };
    let arrow = if results.is_empty() { "" } else { " -> " };
    let mut text = format!(
        "fn0 = %{}({}){arrow}{}\nblock0(v0: i32, v1: i32):\n",
        intrinsic.name(),
        list(&params),
        list(&results)
    );
    for (index, &ty) in params.iter().enumerate() {
        let (value, offset) = (10 + index, index * SLOT);
        match constants[index] {
            _ if by_address && intrinsic.in_out() == Some(index) => {
                let (own, cell) = (intrinsic.params()[index].ty(), results.len() * SLOT);
                writeln!(text, "v2 = load.{own} notrap aligned v0+{offset}\nv3 = iconst.i32 {cell}\nv{value} = iadd v1, v3\nstore notrap aligned v2, v{value}")
            }
            Some(number) => writeln!(text, "v{value} = iconst.{ty} {}", number << (64 - ty.bits()) >> (64 - ty.bits())),
            None => writeln!(text, "v{value} = load.{} notrap aligned v0+{offset}", retyped(ty)),
        }
        .unwrap();
    }
    let equals = if results.is_empty() { "" } else { " = " };
    writeln!(text, "{}{equals}call fn0({})", values(20, results.len()), values(10, params.len()))
        .unwrap();
    for index in 0..results.len() {
        writeln!(text, "store notrap aligned v{}, v1+{}", 20 + index, index * SLOT).unwrap();
    }
    text + "return"
}

/// An immediate is at its least in the first variant, at its most in the second, and anywhere in the third.
fn immediates(intrinsic: &Intrinsic, variant: usize, random: &mut Rng) -> Vec<Option<i64>> {
    let choose = |param: &Operand| {
        let &Operand::Immediate { least, most, step } = param else { return None };
        // Clang takes an extender for only some of the instructions that can have one.
        let (least, most) = if least == i32::MIN { (0, 31) } else { (least, most) };
        Some(i64::from(
            [least, most, random.i32(least / step..=most / step) * step][variant] / step * step,
        ))
    };
    intrinsic.params().iter().map(choose).collect()
}

fn compare_with_clang(is_hvx: bool) {
    const CONSTANTS: [i64; 12] =
        [0, 1, -1, 7, 16, 32, 40, -3, -40, 0x8000_8000, i64::MIN, 0x1234_5678_9abc_def0];
    let (mut ours, mut random) = (program(&["has_hvx"]), Rng::with_seed(1));
    let (mut functions, mut cases, mut count) = (String::new(), String::new(), 0);
    for intrinsic in Intrinsic::all().filter(|it| it.needs_hvx() == is_hvx) {
        let has_immediates = immediates(&intrinsic, 0, &mut random).iter().any(Option::is_some);
        for variant in 0..if has_immediates { 3 } else { 1 } {
            let (immediates, theirs) = (immediates(&intrinsic, variant, &mut random), count);
            writeln!(
                functions,
                "static void c{theirs}(char *in, char *out) {{ {} }}",
                in_c(&intrinsic, &immediates)
            )
            .unwrap();
            // The later forms give the passes some constants to fold.
            for form in 0..if is_hvx { 2 } else { 3 } {
                let (mut constants, mut kinds) = (immediates.clone(), input_kinds(&intrinsic));
                for (index, param) in intrinsic.params().iter().enumerate() {
                    if "wm".contains(kinds[index])
                        && param.ty().is_int()
                        && random.usize(..2) < form
                    {
                        constants[index].get_or_insert(CONSTANTS[random.usize(..CONSTANTS.len())]);
                        kinds[index] = '=';
                    }
                }
                let lane = if form == 0 { I8 } else { [I32, I32, I32, I64][random.usize(..4)] };
                let body = in_clif(&intrinsic, &constants, form == 1, lane);
                let clif = format!("function %f{count}(i32, i32) {{\n{body}\n}}");
                let compiled =
                    add(&mut ours, cranelift_reader::parse_functions(&clif).unwrap().remove(0));
                assert!(compiled.call_sites.is_empty() && compiled.relocs.is_empty(), "{clif}");
                let numbers = Vec::from_iter(
                    constants.iter().map(|it| format!("{}ULL", it.unwrap_or(0) as u64)),
                )
                .join(", ");
                let (name, kinds) = (intrinsic.name(), String::from_iter(kinds));
                writeln!(functions, "Function f{count};").unwrap();
                writeln!(cases, "{{\"{name} {constants:?}\\n\", c{theirs}, f{count}, \"{kinds}\", {{{numbers}}}}},").unwrap();
                count += 1;
            }
        }
    }
    let folder = folder();
    folder.write_object("ours.o", &ours);
    let main = format!(
        "#include \"intrinsics.h\"\n{functions}static const Case cases[] = {{\n{cases}}};\nvoid test(void) {{ compare(cases, cases + {count}); }}"
    );
    folder.clang("main.c", &main, HVX);
    folder.link_and_pass("ours.o");
}

#[test]
fn the_scalar_ones_give_clangs_results() {
    compare_with_clang(false);
}

#[test]
fn those_of_hvx_give_clangs_results() {
    compare_with_clang(true);
}
