//! Intrinsics that give the passes what plain CLIF cannot: shifts by any count, predicates of any bits,
//! and an instruction with no result.

use super::Generator;
use cranelift_codegen::ir::types::{I8, I32};
use cranelift_codegen::ir::{
    AbiParam, ExtFuncData, ExternalName, Function, InstBuilder, Signature, Type, Value,
};
use cranelift_codegen::isa::CallConv;
use std::sync::LazyLock;

/// Each one's extension, and its shifts for a positive count and for a negative one.
const SHIFTS: [(&str, [&str; 3]); 3] = [
    ("Q6_R_asl_RR", ["sextend", "ishl", "sshr"]),
    ("Q6_R_asr_RR", ["sextend", "sshr", "ishl"]),
    ("Q6_R_lsr_RR", ["uextend", "ushr", "ishl"]),
];

/// What the interpreter calls in their place.
pub fn interpreted_intrinsics() -> Vec<Function> {
    static MODELS: LazyLock<Vec<Function>> = LazyLock::new(|| {
        let shifts = SHIFTS.map(|(name, [extend, forth, back])| {
            format!(
                "function %{name}(i32, i32) -> i32 {{
                 block0(v0: i32, v1: i32):
                     v2 = {extend}.i64 v0
                     v3 = {forth} v2, v1
                     v4 = bnot v1
                     v5 = {back} v2, v4
                     v6 = iconst.i32 1
                     v7 = {back} v5, v6
                     v8 = iconst.i32 64
                     v9 = band v1, v8
                     v10 = select v9, v7, v3
                     v11 = ireduce.i32 v10
                     return v11
                 }}\n"
            )
        });
        let others = "function %Q6_dcfetch_A(i32) { block0(v0: i32): return }
            function %Q6_p_and_pnp(i8, i8) -> i8 { block0(v0: i8, v1: i8): v2 = bnot v1 v3 = band v0, v2 return v3 }
            function %Q6_R_mux_pRR(i8, i32, i32) -> i32 {
            block0(v0: i8, v1: i32, v2: i32): v3 = iconst.i8 1 v4 = band v0, v3 v5 = select v4, v1, v2 return v5 }";
        cranelift_reader::parse_functions(&(shifts.concat() + others)).expect("the models parse")
    });
    MODELS.clone()
}

impl Generator<'_, '_> {
    fn call_intrinsic(
        &mut self,
        name: &str,
        args: &[Value],
        result: Option<Type>,
    ) -> Option<Value> {
        let mut signature = Signature::new(CallConv::Fast);
        signature.params.extend(args.iter().map(|&arg| AbiParam::new(self.type_of(arg))));
        signature.returns.extend(result.map(AbiParam::new));
        let (name, signature) = (ExternalName::testcase(name), self.b.import_signature(signature));
        let callee = self.b.import_function(ExtFuncData {
            name,
            signature,
            colocated: false,
            patchable: false,
        });
        let call = self.b.ins().call(callee, args);
        self.b.inst_results(call).first().copied()
    }

    /// A word that is made from `x` and `y`.
    pub fn intrinsic(&mut self, x: Value, y: Value) -> Value {
        let result = match self.c.u8(..3) {
            0 => self.call_intrinsic("Q6_dcfetch_A", &[y], None),
            1 => {
                let name = self.c.pick(&SHIFTS).0;
                self.call_intrinsic(name, &[x, y], Some(I32))
            }
            _ => {
                let bytes = [x, y].map(|word| self.resize(I8, word));
                let both =
                    self.call_intrinsic("Q6_p_and_pnp", &bytes, Some(I8)).expect("it has a result");
                let chosen = self
                    .call_intrinsic("Q6_R_mux_pRR", &[both, x, y], Some(I32))
                    .expect("it has a result");
                Some(self.fold(chosen, both))
            }
        };
        result.unwrap_or(x)
    }
}
