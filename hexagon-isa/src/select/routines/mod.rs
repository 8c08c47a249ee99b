//! The operations that Hexagon has no instruction for, written in CLIF.
//!
//! Division and square root start from the hardware's estimate of a reciprocal or an inverse root.
//! The architecture promises 6.6 good bits and no particular value, so every error bound here takes
//! the estimate to be off by up to 2^-6.6 either way. Floats must round to nearest, as in any CLIF.

mod builder;
mod divide;
mod double;
mod round;
mod sqrt;
#[cfg(test)]
mod tests;

use crate::target::Routine;
use alloc::vec;
use builder::Body;
use cranelift_codegen::ir::Function;

impl Routine {
    /// Its CLIF, which is the same for every architecture version so far.
    pub(crate) fn body(self) -> Function {
        use divide::Part::{Quotient, Remainder};
        Body::build(self, |args| {
            let x = args[0];
            vec![match self {
                Self::Udiv32 => divide::unsigned32(x, args[1], Quotient),
                Self::Urem32 => divide::unsigned32(x, args[1], Remainder),
                Self::Sdiv32 => divide::signed32(x, args[1], Quotient),
                Self::Srem32 => divide::signed32(x, args[1], Remainder),
                Self::Udiv64 => divide::unsigned64(x, args[1], Quotient),
                Self::Urem64 => divide::unsigned64(x, args[1], Remainder),
                Self::Sdiv64 => divide::signed64(x, args[1], Quotient),
                Self::Srem64 => divide::signed64(x, args[1], Remainder),
                Self::Udiv128 => return divide::unsigned128(args, Quotient),
                Self::Urem128 => return divide::unsigned128(args, Remainder),
                Self::SqrtF32 => sqrt::single(x),
                Self::SqrtF64 => sqrt::double(x),
                Self::CeilF32 | Self::CeilF64 => round::ceil(x),
                Self::FloorF32 | Self::FloorF64 => round::floor(x),
                Self::TruncF32 | Self::TruncF64 => round::trunc(x),
                Self::NearestF32 | Self::NearestF64 => round::nearest(x),
                Self::FmaF32 => args[2].plus_fused(x, args[1]),
                Self::MulF64 => double::multiply(x, args[1]),
                Self::DivF64 => double::divide(x, args[1]),
                Self::FmaF64 => double::multiply_add(x, args[1], args[2]),
                Self::F16ToF32 => round::half_to_single(x),
                Self::F64ToF16 => round::double_to_half(x),
            }]
        })
    }
}
