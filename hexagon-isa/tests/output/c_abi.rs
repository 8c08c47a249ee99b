//! Calls in both directions with clang's code agree, on generated signatures.
//!
//! Each signature gets a caller and a callee in both languages. A caller takes its arguments from
//! the cells of `in`, and a callee copies what it receives to the cells of `out`; results go the
//! other way, through the last cell. Every pairing must leave `out` as C calling C does.

use crate::tools::{Folder, compile};
use std::fmt::Write;

const CELL: usize = 256;
const RESULT_CELL: usize = 23 * CELL;

/// A C type, with the CLIF type and attribute that stand for it.
#[derive(Clone, Copy)]
struct Scalar(&'static str, &'static str, &'static str);

const SCALARS: [Scalar; 11] = [
    Scalar("int8_t", "i8", "sext"),
    Scalar("uint8_t", "i8", "uext"),
    Scalar("int16_t", "i16", "sext"),
    Scalar("uint16_t", "i16", "uext"),
    Scalar("int32_t", "i32", ""),
    Scalar("int32_t", "i32", ""),
    Scalar("float", "f32", ""),
    Scalar("int64_t", "i64", ""),
    Scalar("double", "f64", ""),
    Scalar("TwoShorts", "i32", ""),
    Scalar("TwoInts", "i64", ""),
];

/// HVX's vectors and pairs, and enough else to fill the words and move the stack.
const WITH_VECTORS: [Scalar; 7] = [
    Scalar("Bytes", "i8x128", ""),
    Scalar("Words", "i32x32", ""),
    Scalar("HalfPair", "i16x128", ""),
    Scalar("WordPair", "i32x64", ""),
    Scalar("int32_t", "i32", ""),
    Scalar("int64_t", "i64", ""),
    Scalar("int8_t", "i8", "sext"),
];

#[derive(Clone, Copy)]
enum Value {
    Scalar(Scalar),
    /// A C struct and its size: `sarg` as an argument, and `sret` as a result.
    Memory(&'static str, usize),
}

const STRUCTS: [Value; 4] = [
    Value::Memory("ThreeInts", 12),
    Value::Memory("FiveInts", 20),
    Value::Memory("TwoLongs", 16),
    Value::Memory("Mixed", 24),
];

/// C structs that CLIF returns as several results, with the type and offset of each.
const TUPLES: [(&str, &[(&str, usize)]); 4] = [
    ("TwoInts", &[("i32", 0), ("i32", 4)]),
    ("ThreeInts", &[("i32", 0), ("f32", 4), ("i32", 8)]),
    ("TwoLongs", &[("i64", 0), ("f64", 8)]),
    ("Mixed", &[("i32", 0), ("i32", 4), ("i64", 8), ("i64", 16)]),
];

const PRELUDE: &str = r#"#include "support.h"
    typedef struct { uint16_t a, b; } TwoShorts;
    typedef struct { int32_t a, b; } TwoInts;
    typedef struct { int32_t a[3]; } ThreeInts;
    typedef struct { int32_t a[5]; } FiveInts;
    typedef struct { int64_t a, b; } TwoLongs;
    typedef struct { int32_t a, b; int64_t c, d; } Mixed;
    typedef int8_t Bytes __attribute__((vector_size(128)));
    typedef int32_t Words __attribute__((vector_size(128)));
    typedef int16_t HalfPair __attribute__((vector_size(256)));
    typedef int32_t WordPair __attribute__((vector_size(256)));
    enum { SIZE = 24 * 256 };
    _Alignas(256) unsigned char in[SIZE], out[SIZE], expected[SIZE];
    static void keep(void) { memcpy(expected, out, SIZE), memset(out, 0, SIZE); }
    static int agrees(void) {
        int same = 1;
        for (int i = 0; i < SIZE; i++) same &= out[i] == expected[i], out[i] = 0;
        return same;
    }
    static void fill(uint32_t seed) {
        for (int i = 0; i < SIZE; i++) in[i] = (seed = seed * 1664525 + 1013904223) >> 24;
    }
"#;

impl Value {
    fn c_type(self) -> &'static str {
        let (Value::Scalar(Scalar(name, ..)) | Value::Memory(name, _)) = self;
        name
    }

    /// A narrow integer is read from a whole word, so that its register is dirty unless the
    /// caller extends it, and written as one, so that it shows if it was not.
    fn c_cell(self, array: &str, offset: usize) -> String {
        let is_narrow = matches!(self, Value::Scalar(Scalar(_, _, "sext" | "uext")));
        format!("*({} *)({array} + {offset})", if is_narrow { "int32_t" } else { self.c_type() })
    }
}

/// The instructions of a CLIF function, in which v0 is `in` and v1 is `out`.
#[derive(Default)]
struct Body(String, usize);

impl Body {
    fn value(&mut self, expression: String) -> String {
        self.1 += 1;
        writeln!(self.0, "v{} = {expression}", 100 + self.1).unwrap();
        format!("v{}", 100 + self.1)
    }

    fn address(&mut self, array: &str, offset: usize) -> String {
        let offset = self.value(format!("iconst.i32 {offset}"));
        self.value(format!("iadd {array}, {offset}"))
    }

    fn read(&mut self, Scalar(_, ty, extension): Scalar, offset: usize) -> String {
        if extension.is_empty() {
            return self.value(format!("load.{ty} aligned v0+{offset}"));
        }
        let word = self.value(format!("load.i32 aligned v0+{offset}"));
        self.value(format!("ireduce.{ty} {word}"))
    }

    fn write(&mut self, Scalar(_, _, extension): Scalar, value: &str, offset: usize) {
        let value = match extension {
            "" => value.into(),
            _ => self.value(format!("{extension}end.i32 {value}")),
        };
        writeln!(self.0, "store aligned {value}, v1+{offset}").unwrap();
    }

    fn copy(&mut self, to: &str, from: &str, size: usize) {
        for offset in (0..size).step_by(4) {
            let word = self.value(format!("load.i32 aligned {from}+{offset}"));
            writeln!(self.0, "store aligned {word}, {to}+{offset}").unwrap();
        }
    }

    fn finish(self, header: String, declarations: &str, params: &[String]) -> String {
        let (params, text) = (params.join(", "), self.0);
        format!(
            "function {header} {{\ngv0 = symbol %in\ngv1 = symbol %out\n{declarations}
            block0({params}):\nv0 = symbol_value.i32 gv0\nv1 = symbol_value.i32 gv1\n{text}}}\n"
        )
    }
}

struct Signature {
    params: Vec<Value>,
    /// For each parameter, whether CLIF has a `sarg(4)` before it.
    padded: Vec<bool>,
    /// As C sees it.
    result: Option<Value>,
    /// As CLIF sees it, with offsets in the result's cell. Empty for `sret`.
    results: Vec<(Scalar, usize)>,
}

impl Signature {
    fn generate(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let value = |rng: &mut fastrand::Rng| match rng.u8(..7) {
            0 => rng.choice(STRUCTS).unwrap(),
            _ => Value::Scalar(rng.choice(SCALARS).unwrap()),
        };
        let params: Vec<_> = (0..rng.usize(..15)).map(|_| value(&mut rng)).collect();
        let (result, results) = match (rng.u8(..8), value(&mut rng)) {
            (0, _) => (None, vec![]),
            (1, _) => {
                let (name, fields) = rng.choice(TUPLES).unwrap();
                let fields = fields.iter().map(|&(ty, offset)| (Scalar("", ty, ""), offset));
                (Some(Value::Scalar(Scalar(name, "", ""))), fields.collect())
            }
            (_, Value::Scalar(scalar)) => (Some(Value::Scalar(scalar)), vec![(scalar, 0)]),
            (_, memory) => (Some(memory), vec![]),
        };
        let mut signature = Self { params, padded: Vec::new(), result, results };
        signature.follow_the_manual();
        signature
    }

    fn with_vectors(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let count = rng.usize(..RESULT_CELL / CELL);
        let params = (0..count).map(|_| Value::Scalar(rng.choice(WITH_VECTORS).unwrap())).collect();
        let result = rng.choice(WITH_VECTORS).unwrap();
        Self {
            params,
            padded: vec![false; count],
            result: Some(Value::Scalar(result)),
            results: vec![(result, 0)],
        }
    }

    /// Does what docs/abi.md asks of a front end, since `sarg` says nothing of alignment.
    fn follow_the_manual(&mut self) {
        let in_memory = matches!(
            self.result.map(Value::c_type),
            Some("ThreeInts" | "FiveInts" | "TwoLongs" | "Mixed")
        );
        // Whether a small struct counts as an integer is decided as if there were no `sret`.
        let (mut register, mut without_sret, mut stack) =
            (usize::from(in_memory), 0_usize, 0_usize);
        for param in &mut self.params {
            if let Value::Scalar(Scalar(name, ty, _)) = *param {
                let words = if ty.ends_with("64") { 2 } else { 1 };
                without_sret = without_sret.next_multiple_of(words) + words;
                if without_sret > 6 && name.starts_with("Two") {
                    *param = Value::Memory(name, 4 * words);
                } else {
                    register = register.next_multiple_of(words) + words;
                    if register > 6 {
                        stack = stack.next_multiple_of(4 * words) + 4 * words;
                    }
                }
            }
            let needs_padding = matches!(param.c_type(), "TwoLongs" | "Mixed") && stack % 8 == 4;
            self.padded.push(needs_padding);
            if let Value::Memory(_, size) = *param {
                stack += size.max(8) + 4 * usize::from(needs_padding);
            }
        }
    }

    fn cells(&self) -> impl Iterator<Item = (Value, usize)> {
        self.params.iter().copied().zip((0..).step_by(CELL))
    }

    fn c(&self, n: u64) -> String {
        let params: Vec<_> = self.cells().map(|(p, at)| format!("{} a{at}", p.c_type())).collect();
        let params = if params.is_empty() { "void".into() } else { params.join(", ") };
        let stores: String =
            self.cells().map(|(p, at)| format!("{} = a{at};", p.c_cell("out", at))).collect();
        let arguments: Vec<_> = self.cells().map(|(p, at)| p.c_cell("in", at)).collect();
        let arguments = arguments.join(", ");
        let ty = self.result.map_or("void", Value::c_type);
        let result = self.result.map_or(String::new(), |r| r.c_cell("in", RESULT_CELL));
        let keep = self.result.map_or(String::new(), |r| r.c_cell("out", RESULT_CELL) + " = ");
        format!(
            "typedef {ty} F{n}({params});
            F{n} our_callee{n};
            void our_caller{n}(F{n} *), our_direct_caller{n}(F{n} *);
            {ty} c_callee{n}({params}) {{ {stores} return {result}; }}
            __attribute__((noinline)) void c_caller{n}(F{n} *f) {{ {keep} f({arguments}); }}
            static void test{n}(void) {{
                fill({n}), c_caller{n}(c_callee{n}), keep();
                CHECK((c_caller{n}(our_callee{n}), agrees()));
                CHECK((our_caller{n}(c_callee{n}), agrees()));
                CHECK((our_caller{n}(our_callee{n}), agrees()));
                CHECK((our_direct_caller{n}(0), agrees()));
            }}\n"
        )
    }

    fn sret_size(&self) -> Option<usize> {
        if let Some(Value::Memory(_, size)) = self.result { Some(size) } else { None }
    }

    fn clif(&self) -> String {
        let spell = |Scalar(_, ty, extension)| format!("{ty} {extension}");
        let params = self.cells().map(|(param, offset)| match param {
            Value::Scalar(scalar) => spell(scalar),
            Value::Memory(_, size) if self.padded[offset / CELL] => {
                format!("i32 sarg(4), i32 sarg({size})")
            }
            Value::Memory(_, size) => format!("i32 sarg({})", size.max(8)),
        });
        let params: Vec<_> =
            self.sret_size().map(|_| "i32 sret".into()).into_iter().chain(params).collect();
        let results: Vec<_> = self.results.iter().map(|result| spell(result.0)).collect();
        let arrow = if results.is_empty() { "" } else { "->" };
        format!("({}) {arrow} {} system_v", params.join(", "), results.join(", "))
    }

    fn callee(&self, n: u64) -> String {
        let (mut body, mut params) = (Body::default(), Vec::new());
        if let Some(size) = self.sret_size() {
            params.push("v2: i32".into());
            let from = body.address("v0", RESULT_CELL);
            body.copy("v2", &from, size);
        }
        for (param, offset) in self.cells() {
            let name = format!("v{}", 3 + offset / CELL);
            match param {
                Value::Scalar(scalar) => {
                    params.push(format!("{name}: {}", scalar.1));
                    body.write(scalar, &name, offset);
                }
                Value::Memory(_, size) => {
                    params.extend(
                        self.padded[offset / CELL].then(|| format!("v{}: i32", 30 + offset / CELL)),
                    );
                    params.push(format!("{name}: i32"));
                    let to = body.address("v1", offset);
                    body.copy(&to, &name, size);
                }
            }
        }
        let results: Vec<_> =
            self.results.iter().map(|&(r, at)| body.read(r, RESULT_CELL + at)).collect();
        writeln!(body.0, "return {}", results.join(", ")).unwrap();
        body.finish(format!("%our_callee{n}{}", self.clif()), "", &params)
    }

    fn caller(&self, name: &str, call: &str, n: u64) -> String {
        let mut body = Body::default();
        let mut arguments =
            Vec::from_iter(self.sret_size().map(|_| body.address("v1", RESULT_CELL)));
        arguments.extend(self.cells().map(|(param, offset)| match param {
            Value::Scalar(scalar) => body.read(scalar, offset),
            Value::Memory(..) if self.padded[offset / CELL] => {
                format!("v0, {}", body.address("v0", offset))
            }
            Value::Memory(..) => body.address("v0", offset),
        }));
        let results: Vec<_> =
            (0..self.results.len()).map(|index| format!("v{}", 3 + index)).collect();
        let equals = if results.is_empty() { "" } else { "=" };
        writeln!(body.0, "{} {equals} {call}({})", results.join(", "), arguments.join(", "))
            .unwrap();
        for (name, &(result, offset)) in results.iter().zip(&self.results) {
            body.write(result, name, RESULT_CELL + offset);
        }
        body.0 += "return\n";
        let declarations = format!("sig0 = {}\nfn0 = %c_callee{n} sig0", self.clif());
        body.finish(format!("%{name}{n}(i32) system_v"), &declarations, &["v2: i32".into()])
    }
}

#[test]
fn generated_signatures_agree_with_clang_in_both_directions() {
    compare((0..100).map(Signature::generate), "", "has_hvx=false");
}

#[test]
fn so_do_those_with_vectors_of_hvx() {
    compare((0..40).map(Signature::with_vectors), "-mhvx -mhvx-length=128b", "has_hvx");
}

fn compare(signatures: impl Iterator<Item = Signature>, c_flags: &str, setting: &str) {
    let (mut c, mut clif, mut calls) = (PRELUDE.to_owned(), String::new(), String::new());
    for (n, signature) in (0..).zip(signatures) {
        c += &signature.c(n);
        clif += &signature.callee(n);
        clif += &signature.caller("our_caller", "call_indirect sig0, v2", n);
        clif += &signature.caller("our_direct_caller", "call fn0", n);
        write!(calls, "test{n}();").unwrap();
    }
    let folder = Folder::new();
    let flags = &format!("-fno-strict-aliasing -fno-inline-functions {c_flags}");
    folder.clang("main.c", &format!("{c} void test(void) {{ {calls} }}"), flags);
    for level in ["opt_level=speed", "opt_level=none"] {
        folder.write_object("ours.o", &compile(&clif, &[level, setting]));
        folder.link_and_pass("ours.o");
    }
}
