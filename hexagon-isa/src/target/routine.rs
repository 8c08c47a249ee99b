//! The operations that Hexagon has no instruction for, which come with the code as routines.

use cranelift_codegen::ir::types::{F32, F64, I32, I64};
use cranelift_codegen::ir::{AbiParam, Signature, Type};
use cranelift_codegen::isa::CallConv;

macro_rules! routines {
    ($($name:ident $symbol:literal ($($param:ident),*) -> ($($result:ident),*), $registers:literal, $doc:literal;)*) => {
        /// A function of the backend's own that compiled code calls.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Routine { $(#[doc = $doc] $name,)* }

        impl Routine {
            /// Every routine.
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            /// Its symbol in an object file.
            pub fn symbol(self) -> &'static str {
                match self { $(Self::$name => concat!("__cranelift_hexagon_", $symbol),)* }
            }

            pub(crate) fn types(self) -> (&'static [Type], &'static [Type]) {
                match self { $(Self::$name => (&[$($param),*], &[$($result),*]),)* }
            }

            /// It may change this many registers from r0 up, besides r28 and the predicates. Too
            /// few only makes it spill, which `bench/run operations` shows.
            pub(crate) fn registers(self) -> u8 {
                match self { $(Self::$name => $registers,)* }
            }
        }
    };
}

routines! {
    Udiv32 "udiv32" (I32, I32) -> (I32), 10, "Unsigned 32-bit quotient.";
    Urem32 "urem32" (I32, I32) -> (I32), 10, "Unsigned 32-bit remainder.";
    Sdiv32 "sdiv32" (I32, I32) -> (I32), 12, "Signed 32-bit quotient.";
    Srem32 "srem32" (I32, I32) -> (I32), 12, "Signed 32-bit remainder.";
    Udiv64 "udiv64" (I64, I64) -> (I64), 16, "Unsigned 64-bit quotient.";
    Urem64 "urem64" (I64, I64) -> (I64), 16, "Unsigned 64-bit remainder.";
    Sdiv64 "sdiv64" (I64, I64) -> (I64), 16, "Signed 64-bit quotient.";
    Srem64 "srem64" (I64, I64) -> (I64), 16, "Signed 64-bit remainder.";
    Udiv128 "udiv128" (I64, I64, I64, I64) -> (I64, I64), 16, "Unsigned 128-bit quotient.";
    Urem128 "urem128" (I64, I64, I64, I64) -> (I64, I64), 16, "Unsigned 128-bit remainder.";
    SqrtF32 "sqrt_f32" (F32) -> (F32), 6, "Square root of an `f32`.";
    CeilF32 "ceil_f32" (F32) -> (F32), 4, "Rounds an `f32` up.";
    FloorF32 "floor_f32" (F32) -> (F32), 4, "Rounds an `f32` down.";
    TruncF32 "trunc_f32" (F32) -> (F32), 4, "Rounds an `f32` towards zero.";
    NearestF32 "nearest_f32" (F32) -> (F32), 6, "Rounds an `f32` to nearest, ties to even.";
    FmaF32 "fma_f32" (F32, F32, F32) -> (F32), 4, "Fused multiply-add, for the libcall.";
    MulF64 "mul_f64" (F64, F64) -> (F64), 16, "Product of `f64`s, for v66.";
    DivF64 "div_f64" (F64, F64) -> (F64), 16, "Quotient of `f64`s.";
    SqrtF64 "sqrt_f64" (F64) -> (F64), 16, "Square root of an `f64`.";
    FmaF64 "fma_f64" (F64, F64, F64) -> (F64), 16, "Fused multiply-add of `f64`s.";
    CeilF64 "ceil_f64" (F64) -> (F64), 8, "Rounds an `f64` up.";
    FloorF64 "floor_f64" (F64) -> (F64), 8, "Rounds an `f64` down.";
    TruncF64 "trunc_f64" (F64) -> (F64), 6, "Rounds an `f64` towards zero.";
    NearestF64 "nearest_f64" (F64) -> (F64), 10, "Rounds an `f64` to nearest, ties to even.";
    F16ToF32 "f16_to_f32" (I32) -> (F32), 6, "Widens the `f16` in the low half of a word.";
    F64ToF16 "f64_to_f16" (F64) -> (I32), 10, "Rounds an `f64` to the bits of an `f16`.";
    AddF128 "add_f128" (I64, I64, I64, I64) -> (I64, I64), 16, "Sum of `f128`s.";
    MulF128 "mul_f128" (I64, I64, I64, I64) -> (I64, I64), 16, "Product of `f128`s.";
    DivF128 "div_f128" (I64, I64, I64, I64) -> (I64, I64), 16, "Quotient of `f128`s.";
    SqrtF128 "sqrt_f128" (I64, I64) -> (I64, I64), 16, "Square root of an `f128`.";
    FmaF128 "fma_f128" (I64, I64, I64, I64, I64, I64) -> (I64, I64), 16, "Fused multiply-add of `f128`s.";
    CeilF128 "ceil_f128" (I64, I64) -> (I64, I64), 16, "Rounds an `f128` up.";
    FloorF128 "floor_f128" (I64, I64) -> (I64, I64), 16, "Rounds an `f128` down.";
    TruncF128 "trunc_f128" (I64, I64) -> (I64, I64), 16, "Rounds an `f128` towards zero.";
    NearestF128 "nearest_f128" (I64, I64) -> (I64, I64), 16, "Rounds an `f128` to nearest, ties to even.";
    F64ToF128 "f64_to_f128" (F64) -> (I64, I64), 16, "Widens an `f64`.";
    F128ToF64 "f128_to_f64" (I64, I64) -> (F64), 16, "Rounds an `f128` to an `f64`.";
}

impl Routine {
    /// The routine that a CLIF function name refers to.
    pub(crate) fn from_symbol(symbol: &[u8]) -> Option<Self> {
        Self::ALL.iter().copied().find(|routine| routine.symbol().as_bytes() == symbol)
    }

    /// The `tail` convention returns up to six words in registers.
    pub(crate) fn signature(self) -> Signature {
        let (params, results) = self.types();
        let abi = |types: &[Type]| types.iter().map(|&ty| AbiParam::new(ty)).collect();
        Signature { params: abi(params), returns: abi(results), call_conv: CallConv::Tail }
    }
}
