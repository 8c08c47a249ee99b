//! Shared libraries, stack usage, the list of intrinsics, and the subcommands that help with a fault.

use crate::{Folder, SAMPLE, assert_contains};

#[test]
fn a_shared_library_has_the_chosen_name_exports_and_needs() {
    let folder = Folder::with(SAMPLE);
    let describe = |flags: &str| {
        folder.succeed(&format!("clif-util compile --target hexagon-unknown-qurt --shared in.clif -o libx_skel.so {flags}"));
        folder.succeed("llvm-readelf-22 --dynamic --dyn-syms libx_skel.so")
    };
    assert_contains(
        &describe(""),
        &["[libx_skel.so]", "[libc.so]", "[libgcc.so]", " triple", " ninefold"],
    );
    let text = describe("--export ninefold --needed libq.so --soname liby.so");
    assert_contains(&text, &["[liby.so]", "[libq.so]", " ninefold"]);
    assert!(!text.contains("triple") && !text.contains("libc.so"), "{text}");
    assert!(!describe("--needed ''").contains("NEEDED"));
    let before = folder.read("libx_skel.so");
    assert_contains(
        &folder.fail("clif-util compile --shared --export nine in.clif -o libx_skel.so"),
        &["`nine` is not defined"],
    );
    assert_eq!(folder.read("libx_skel.so"), before);
}

#[test]
fn stack_usage_follows_the_known_calls() {
    let function = |name: &str, bytes: u32, callee: &str| {
        format!(
            "function %{name}(i32) {{\nss0 = explicit_slot {bytes}\nfn0 = %{callee}(i32)\nblock0(v0: i32):\nv1 = stack_addr.i32 ss0\ncall fn0(v1)\nreturn\n}}\n"
        )
    };
    let rest = "function %leaf(i32) {\nblock0(v0: i32):\nreturn\n}\n\
                function %pointer(i32) {\nsig0 = ()\nblock0(v0: i32):\ncall_indirect sig0, v0()\nreturn\n}\n";
    let calls = [
        ("outer", 96, "big"),
        ("big", 40_000, "leaf"),
        ("even", 8, "odd"),
        ("odd", 16, "even"),
        ("asks", 8, "absent"),
    ];
    let folder = Folder::with(
        calls.map(|(name, bytes, callee)| function(name, bytes, callee)).concat() + rest,
    );
    let text = folder.succeed("clif-util compile --stack-usage in.clif | tr -s ' '");
    assert_contains(
        &text,
        &[
            " 104 40112 outer\n",
            " 40008 40008 big\n",
            " 0 0 leaf\n",
            "even, and more for recursion\n",
            "odd, and more for recursion\n",
            " 16 16 asks, and more for calls of imports\n",
            " 8 8 pointer, and more for calls through pointers\n",
        ],
    );
}

#[test]
fn intrinsics_are_listed_and_yield_to_a_definition() {
    let folder = Folder::with(SAMPLE.replace("triple", "Q6_R_abs_R"));
    let list = folder.succeed("clif-util intrinsics");
    assert_contains(
        &list,
        &[
            "%Q6_R_mpyacc_RlRl_s1_sat(i32, i32, i32) -> i32 ; Rx += mpy(Rs.l,Rt.l):<<1:sat\n",
            "argument 2 is a constant from 0 to 31\n",
        ],
    );
    assert_contains(&folder.succeed("clif-util compile -D in.clif"), &["call Q6_R_abs_R"]);
}

#[test]
fn graphs_are_printed_and_passes_replace_the_header() {
    let folder =
        Folder::with(format!("test verifier\ntarget x86_64\n{SAMPLE}; check: call triple\n"));
    assert_contains(
        &folder.succeed("clif-util print-cfg in.clif"),
        &["digraph \"%triple\"", "digraph \"%ninefold\""],
    );
    assert_contains(&folder.succeed("clif-util pass in.clif hexagon compile"), &["1 passed"]);
    assert_contains(&folder.fail("clif-util pass in.clif hexagon cat"), &["1 failure"]);
    assert_contains(&folder.fail("clif-util pass in.clif x86_64 cat"), &["unknown target"]);
}

/// `fault` has `v2`, which is an f32, and makes `v3`. The rest does not matter.
fn padded(fault: &str) -> String {
    let steps: String = (10..60).map(|n| format!("v{} = rotl v{n}, v0\n", n + 1)).collect();
    format!(
        "{SAMPLE}function %f(i32, f32) -> i32 {{\nfn0 = %ninefold(i32) -> i32\nfn1 = %Q6_absent(f32) -> f32\n\
         block0(v0: i32, v2: f32):\nv10 = call fn0(v0)\n{steps}brif v0, block1, block2(v60)\n\
         block1:\nv3 = {fault}\nv4 = bitcast.i32 v3\nv5 = bxor v4, v60\njump block2(v5)\nblock2(v6: i32):\nreturn v6\n}}\n\
         ; print: %f(0, 0x1.0)\n; print: %f(1, +Inf)\n"
    )
}

#[test]
fn bugpoint_reduces_wrong_results_and_errors() {
    // Hexagon's own NaN is not the interpreter's.
    for (fault, settings, kept) in
        [("fsub v2, v2", "--set enable_hardware_nan", "fsub"), ("call fn1(v2)", "", "Q6_absent")]
    {
        let folder = Folder::with(padded(fault));
        let text = folder
            .succeed(&format!("clif-util bugpoint {settings} in.clif hexagon | tee small.clif"));
        assert!(
            text.contains(kept) && text.lines().count() < 18 && !text.contains("ninefold"),
            "{text}"
        );
        assert_contains(&folder.fail("clif-util test small.clif"), &["failure"]);
    }
    assert_contains(
        &Folder::with(padded("fneg v2")).fail("clif-util bugpoint in.clif"),
        &["nothing to reduce"],
    );
}
