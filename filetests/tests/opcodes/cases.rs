//! Spells out each opcode at each combination of types that its constraints allow.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::instructions::{InstructionFormat, ResolvedConstraint};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{AtomicRmwOp, Opcode};

/// How many words of input a function takes. Operands and memory repeat them in turn; the number
/// is odd so that no two halves of a vector are alike.
pub const INPUT_WORDS: usize = 7;

/// One instruction at one choice of types.
#[derive(Clone)]
pub struct Case {
    pub opcode: Opcode,
    /// The types of the operands `v1` to `v3`. An address is not among them: it is `v4`.
    pub operands: Vec<Type>,
    /// The types of the results `v5` and `v6`.
    pub results: Vec<Type>,
    /// The condition, lane, flags or other words that the instruction has besides its operands.
    pub detail: String,
    pub text: String,
    /// An operand that is a constant, and its bytes.
    pub constant: Option<(usize, Vec<u8>)>,
}

pub fn all_types() -> impl Iterator<Item = Type> + Clone {
    let lanes = [I8, I16, I32, I64, I128, F16, F32, F64, F128];
    lanes.into_iter().flat_map(|lane| (0..=8).filter_map(move |log| lane.by(1 << log)))
}

/// All but the two that need dynamic vectors, which a filetest shows to be refused.
pub fn opcodes() -> impl Iterator<Item = Opcode> {
    let dynamic = [Opcode::DynamicStackAddr, Opcode::ExtractVector];
    Opcode::all().iter().copied().filter(move |opcode| !dynamic.contains(opcode))
}

pub fn all() -> Vec<Case> {
    let mut cases: Vec<Case> = all_types().map(passing).collect();
    for opcode in opcodes() {
        let constraints = opcode.constraints();
        let controls: Vec<Type> = match constraints.ctrl_typeset() {
            Some(set) => all_types().filter(|&ty| set.contains(ty)).collect(),
            None => vec![INVALID],
        };
        for control in controls {
            let results =
                (0..constraints.num_fixed_results()).map(|n| constraints.result_type(n, control));
            let results: Vec<Type> = results.collect();
            for operands in operand_types(opcode, control) {
                let case = Case::new(opcode, operands, results.clone());
                cases.extend(spellings(&case, control));
            }
        }
    }
    cases
}

fn operand_types(opcode: Opcode, control: Type) -> Vec<Vec<Type>> {
    let constraints = opcode.constraints();
    let is_address = |n| match opcode.format() {
        InstructionFormat::Store | InstructionFormat::StoreNoOffset => n == 1,
        _ => n == 0 && opcode.can_load() && !opcode.is_call(),
    };
    let operands = (0..constraints.num_fixed_value_arguments()).filter(|&n| !is_address(n));
    operands.fold(vec![vec![]], |lists, n| {
        let types: Vec<Type> = match constraints.value_argument_constraint(n, control) {
            ResolvedConstraint::Bound(ty) => vec![ty],
            ResolvedConstraint::Free(set) => all_types()
                .filter(|&ty| {
                    set.contains(ty) && (opcode != Opcode::Bitcast || ty.bits() == control.bits())
                })
                .collect(),
        };
        let extend = |list: &Vec<Type>| {
            types.iter().map(|&ty| [&list[..], &[ty]].concat()).collect::<Vec<_>>()
        };
        lists.iter().flat_map(extend).collect()
    })
}

/// The ways to write `case`: none for what `passing` or a test of its own covers.
fn spellings(case: &Case, control: Type) -> Vec<Case> {
    use InstructionFormat as F;
    fn names<T: ToString>(items: &[T]) -> Vec<String> {
        items.iter().map(T::to_string).collect()
    }
    let orders = || names(&["little", "big"]);
    let list = ["v1", "v2", "v3"][..case.operands.len()].join(", ");
    // `@` stands for each detail in turn.
    let (operands, details): (&str, Vec<String>) = match case.opcode.format() {
        F::Unary | F::Binary | F::Ternary | F::NullAry => (&list, names(&[""])),
        F::IntCompare => ("@ v1, v2", names(IntCC::all())),
        F::FloatCompare => ("@ v1, v2", names(FloatCC::all())),
        F::BinaryImm8 | F::TernaryImm8 => {
            let last = case.operands[0].lane_count() - 1;
            (&format!("{list}, @"), names(&[last / 3, last]))
        }
        F::Load => ("@ v4", names(&["little", "big", "aligned"])),
        F::Store => ("@ v1, v4", names(&["little", "big", "aligned"])),
        F::LoadNoOffset if case.opcode == Opcode::Bitcast => ("@ v1", orders()),
        F::LoadNoOffset => ("@ v4", orders()),
        F::StoreNoOffset => ("@ v1, v4", orders()),
        F::AtomicCas => ("@ v4, v1, v2", orders()),
        F::AtomicRmw => {
            let both = |op| ["little", "big"].map(|order| format!("{order} {op}"));
            ("@ v4, v1", AtomicRmwOp::all().iter().flat_map(both).collect())
        }
        F::Shuffle => ("v1, v2, [@]", shuffles()),
        F::UnaryImm => ("@", names(&[-77])),
        F::UnaryConst if case.opcode == Opcode::Vconst => ("const0", names(&[""])),
        F::UnaryIeee16 | F::UnaryIeee32 | F::UnaryIeee64 | F::UnaryConst => {
            ("@", names(&["0x1.8p3"]))
        }
        F::CondTrap | F::IntAddTrap => (&format!("{list}, user1"), names(&[""])),
        F::Brif => ("v1, block1, block2\nblock1:\ntrap user1\nblock2:", names(&[""])),
        F::StackAddr => ("ss0", names(&[""])),
        F::UnaryGlobalValue if case.opcode == Opcode::TlsValue => ("gv1", names(&[""])),
        F::UnaryGlobalValue => ("gv0", names(&[""])),
        _ => return Vec::new(),
    };
    let results = ["", "v5 = ", "v5, v6 = "][case.results.len()];
    let suffix = if control == INVALID { String::new() } else { format!(".{control}") };
    let spell = |detail: String| {
        let text = format!("{results}{}{suffix} {}", case.opcode, operands.replace('@', &detail));
        Case { detail, text, ..case.clone() }
    };
    details.into_iter().map(spell).collect()
}

/// Each shape that has a recogniser, at each lane size, and some that have none.
fn shuffles() -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut masks = Vec::new();
    for size in [1, 2, 4, 8] {
        let count = 16 / size;
        let mut add = |lane_at: &mut dyn FnMut(usize) -> usize| {
            let lanes: Vec<usize> = (0..count).map(|at| lane_at(at) % (2 * count)).collect();
            let bytes = (0..16).map(|at| (lanes[at / size] * size + at % size).to_string());
            masks.push(bytes.collect::<Vec<_>>().join(" "));
        };
        for k in 0..2 * count {
            add(&mut |at| at + k);
            add(&mut |at| (at + k) % count);
            add(&mut |_| k);
            add(&mut |at| at ^ k);
            add(&mut |at| 2 * at + k);
            add(&mut |at| k + at / 2 + at % 2 * count);
            add(&mut |at| at + count * random.usize(..2));
            add(&mut |_| random.usize(..32));
        }
    }
    masks
}

/// Hands a `ty` on through every kind of call and branch, among other values.
fn passing(ty: Type) -> Case {
    let text = format!(
        "v20 = iconst.i32 1
        v21 = func_addr.i32 fn0
        v22, v23 = call fn0(v20, v1)
        v24, v25 = call_indirect sig0, v21(v23, v22)
        try_call fn0(v25, v24), sig0, block1(ret1, ret0), [default: block5]
    block1(v26: i32, v27: {ty}):
        v28 = get_exception_handler_address.i32 block1, 0
        try_call_indirect v21(v26, v27), sig0, block2(ret0), [default: block5]
    block2(v29: {ty}):
        br_table v26, block5, [block5, block3(v29)]
    block3(v30: {ty}):
        brif v28, block4(v30), block5
    block5:
        trap user2
    block4(v31: {ty}):
        jump block6(v31)
    block6(v5: {ty}):"
    );
    Case { text, ..Case::new(Opcode::Call, vec![ty], vec![ty]) }
}

impl Case {
    fn new(opcode: Opcode, operands: Vec<Type>, results: Vec<Type>) -> Self {
        let (detail, text) = Default::default();
        Self { opcode, operands, results, detail, text, constant: None }
    }

    pub fn types(&self) -> impl Iterator<Item = Type> {
        self.operands.iter().chain(&self.results).copied()
    }

    /// What `const0` must hold, which [`Case::clif`] leaves zero.
    pub fn vector_constant(&self) -> Option<Vec<u8>> {
        match &self.constant {
            _ if self.opcode == Opcode::Vconst => {
                Some((1..=self.results[0].bytes()).map(|n| n as u8).collect())
            }
            Some((index, bytes)) if self.operands[*index].is_vector() => Some(bytes.clone()),
            _ => None,
        }
    }

    /// The size of the memory that the instruction is given, at any skew below 16.
    pub fn memory_words(&self) -> usize {
        let touches_memory = self.text.contains("v4");
        let widest = self.types().map(words_in).max().unwrap_or(0);
        if touches_memory { widest + 2 } else { 0 }
    }

    /// The function `%NAME`, and any that it calls. It takes the input words and the skew of its
    /// address, and returns the digests of its results and of its memory.
    pub fn clif(&self, name: &str) -> String {
        let size = 8 * (self.types().map(words_in).max().unwrap_or(0) + 2);
        let (mut preamble, mut callees) = (String::new(), String::new());
        match self.opcode {
            Opcode::Vconst => preamble = "const0 = 0x00".into(),
            Opcode::SymbolValue | Opcode::TlsValue => {
                preamble = "gv0 = symbol %data\ngv1 = symbol tls %data".into();
            }
            Opcode::Call => (preamble, callees) = tail_callees(name, self.operands[0]),
            _ => {}
        }
        let mut body = Body { text: String::new(), next: 100 };
        for (n, ty) in self.operands.iter().enumerate() {
            let definition = match &self.constant {
                Some((index, _)) if *index == n && ty.is_vector() => {
                    preamble += "\nconst0 = 0x00";
                    format!("vconst.{ty} const0")
                }
                Some((index, bytes)) if *index == n => body.scalar(*ty, bytes),
                _ => {
                    body.fill("v18", 2 * n, words_in(*ty));
                    format!("load.{ty} notrap aligned v18")
                }
            };
            body.text += &format!("v{} = {definition}\n", n + 1);
        }
        body.fill("v19", 0, self.memory_words());
        body.text += &format!("v4 = iadd v19, v17\n{}\n", self.text);
        let mut digests = Vec::new();
        for (n, ty) in self.results.iter().enumerate() {
            body.text +=
                &format!("store notrap aligned v9, v18\nstore notrap aligned v{}, v18\n", n + 5);
            digests.push(body.digest("v18", words_in(*ty)));
        }
        digests.push(body.digest("v19", self.memory_words()));
        let params: String = (0..INPUT_WORDS).map(|n| format!("v{}: i64, ", 10 + n)).collect();
        format!(
            "function %{name}({}i32) -> {} tail {{
                ss0 = explicit_slot {size}, align = 8
                ss1 = explicit_slot {size}, align = 8
                {preamble}
            block0({params}v17: i32):
                v9 = iconst.i64 0
                v18 = stack_addr.i32 ss0
                v19 = stack_addr.i32 ss1
                {}
                return {}
            }}
            {callees}",
            "i64, ".repeat(INPUT_WORDS),
            vec!["i64"; digests.len()].join(", "),
            body.text,
            digests.join(", "),
        )
    }
}

/// The declaration of `fn0`, which swaps its arguments after two tail calls, and its definition.
fn tail_callees(name: &str, ty: Type) -> (String, String) {
    let signature = format!("(i32, {ty}) -> {ty}, i32 tail");
    let declare = |n| format!("sig0 = {signature}\nfn0 = %{name}_{n} sig0");
    let define = |n, preamble: &str, body| {
        format!(
            "function %{name}_{n}{signature} {{\n{preamble}\nblock0(v0: i32, v1: {ty}):\n{body}\n}}\n"
        )
    };
    let callees = [
        define(0, &declare(1), "return_call fn0(v0, v1)"),
        define(1, &declare(2), "v2 = func_addr.i32 fn0\nreturn_call_indirect sig0, v2(v0, v1)"),
        define(2, "", "return v1, v0"),
    ];
    (declare(0), callees.concat())
}

fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().rfold("0x".into(), |text, byte| format!("{text}{byte:02x}"))
}

pub fn words_in(ty: Type) -> usize {
    ty.bytes().div_ceil(8) as usize
}

struct Body {
    text: String,
    next: u32,
}

impl Body {
    fn define(&mut self, expression: String) -> String {
        self.next += 1;
        self.text += &format!("v{} = {expression}\n", self.next);
        format!("v{}", self.next)
    }

    /// An expression for the constant with these bytes.
    fn scalar(&mut self, ty: Type, bytes: &[u8]) -> String {
        if ty.is_float() {
            let bits = self.scalar(ty.as_int(), bytes);
            format!("bitcast.{ty} {}", self.define(bits))
        } else if ty == I128 {
            let halves = bytes
                .chunks(8)
                .map(|half| self.define(format!("iconst.i64 {}", hexadecimal(half))));
            format!("iconcat {}", halves.collect::<Vec<_>>().join(", "))
        } else {
            format!("iconst.{ty} {}", hexadecimal(bytes))
        }
    }

    fn fill(&mut self, address: &str, first: usize, words: usize) {
        for n in 0..words {
            let input = 10 + (first + n) % INPUT_WORDS;
            self.text += &format!("store notrap aligned v{input}, {address}+{}\n", 8 * n);
        }
    }

    /// As [`digest`].
    fn digest(&mut self, address: &str, words: usize) -> String {
        (0..words).fold("v9".into(), |sum, n| {
            let word = self.define(format!("load.i64 notrap aligned {address}+{}", 8 * n));
            let seven = self.define("iconst.i32 7".into());
            let sum = self.define(format!("rotl {sum}, {seven}"));
            self.define(format!("iadd {sum}, {word}"))
        })
    }
}

/// One word that depends on all of `bytes` and on their order. A single word is its own digest.
pub fn digest(bytes: &[u8]) -> u64 {
    let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
    bytes.chunks(8).fold(0, |sum: u64, bytes| sum.rotate_left(7).wrapping_add(word(bytes)))
}
