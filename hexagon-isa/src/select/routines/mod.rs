//! The operations that Hexagon has no instruction for, written in CLIF.
//!
//! Division and square root start from the hardware's estimate of a reciprocal or an inverse root.
//! The architecture promises 6.6 good bits and no particular value, so every error bound here takes
//! the estimate to be off by up to 2^-6.6 either way. Routines that round a float's last place
//! need the default rounding mode, as any CLIF does. Division of integers and rounding to a whole
//! number take any.

mod builder;
mod divide;
mod double;
mod quad;
mod round;
mod sqrt;
#[cfg(test)]
mod tests;

use crate::target::Routine;
use builder::Body;
use cranelift_codegen::ir::Function;
use quad::Direction;

impl Routine {
    /// Its CLIF, which is the same for every architecture version so far.
    pub(crate) fn body(self) -> Function {
        use divide::Part::{Quotient, Remainder};
        Body::build(self, |args| {
            let x = args[0];
            // A value of 128 bits comes as its halves, the low one first.
            let wide = |index: usize| args[2 * index + 1].join(args[2 * index]);
            match self {
                Self::Udiv32 => divide::unsigned32(x, args[1], Quotient),
                Self::Urem32 => divide::unsigned32(x, args[1], Remainder),
                Self::Sdiv32 => divide::signed32(x, args[1], Quotient),
                Self::Srem32 => divide::signed32(x, args[1], Remainder),
                Self::Udiv64 => divide::unsigned64(x, args[1], Quotient),
                Self::Urem64 => divide::unsigned64(x, args[1], Remainder),
                Self::Sdiv64 => divide::signed64(x, args[1], Quotient),
                Self::Srem64 => divide::signed64(x, args[1], Remainder),
                Self::Udiv128 => divide::unsigned128(wide(0), wide(1), Quotient),
                Self::Urem128 => divide::unsigned128(wide(0), wide(1), Remainder),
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
                Self::AddF128 => quad::add(wide(0), wide(1)),
                Self::MulF128 => quad::multiply(wide(0), wide(1)),
                Self::DivF128 => quad::divide(wide(0), wide(1)),
                Self::SqrtF128 => quad::square_root(wide(0)),
                Self::FmaF128 => quad::multiply_add(wide(0), wide(1), wide(2)),
                Self::CeilF128 => quad::whole(wide(0), Direction::Up),
                Self::FloorF128 => quad::whole(wide(0), Direction::Down),
                Self::TruncF128 => quad::whole(wide(0), Direction::TowardsZero),
                Self::NearestF128 => quad::whole(wide(0), Direction::Nearest),
                Self::F64ToF128 => quad::from_double(x),
                Self::F128ToF64 => quad::to_double(wide(0)),
            }
        })
    }
}
