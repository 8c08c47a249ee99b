//! Lets a routine be written as Rust expressions, each of which appends CLIF.

use super::Routine;
use alloc::format;
use alloc::vec::Vec;
use core::cell::{Cell, RefCell};
use core::ops;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F64, I8, I32, I64, I128};
use cranelift_codegen::ir::{
    AbiParam, Block, BlockArg, ExtFuncData, ExternalName, Function, InstBuilder, MemFlagsData,
    Signature, Type, UserFuncName, Value,
};
use cranelift_codegen::isa::CallConv;

/// A function under construction. Instructions go at the end of its last block.
pub(super) struct Body {
    func: RefCell<Function>,
    cold: Cell<bool>,
}

/// A value of a [`Body`]. Operators and comparisons follow its type, and treat integers as unsigned.
#[derive(Clone, Copy)]
pub(super) struct Val<'a> {
    body: &'a Body,
    value: Value,
}

impl Body {
    /// Builds a function whose result `write` computes from its parameters.
    pub fn build(routine: Routine, write: impl for<'a> FnOnce(&[Val<'a>]) -> Val<'a>) -> Function {
        let name = UserFuncName::testcase(routine.symbol());
        let func = RefCell::new(Function::with_name_signature(name, routine.signature()));
        let body = Self { func, cold: Cell::new(false) };
        let entry = body.new_block();
        body.enter(entry);
        let params: Vec<Val> = routine.types().0.iter().map(|&ty| body.param(entry, ty)).collect();
        body.return_(write(&params));
        body.func.into_inner()
    }

    fn at_end<T>(&self, emit: impl FnOnce(&mut FuncCursor) -> T) -> T {
        let mut func = self.func.borrow_mut();
        let block = func.layout.last_block().expect("`build` makes the entry block");
        emit(&mut FuncCursor::new(&mut func).at_bottom(block))
    }

    fn new_block(&self) -> Block {
        self.func.borrow_mut().dfg.make_block()
    }

    fn param(&self, block: Block, ty: Type) -> Val<'_> {
        Val { body: self, value: self.func.borrow_mut().dfg.append_block_param(block, ty) }
    }

    fn enter(&self, block: Block) {
        let layout = &mut self.func.borrow_mut().layout;
        layout.append_block(block);
        if self.cold.get() {
            layout.set_cold(block);
        }
    }

    /// An `i128` is returned as its halves, the low one first.
    fn return_(&self, result: Val) {
        let results =
            if result.ty() == I128 { &[result.low(), result.high()][..] } else { &[result] };
        self.at_end(|at| at.ins().return_(&values(results)));
    }
}

fn values(vals: &[Val]) -> Vec<Value> {
    vals.iter().map(|val| val.value).collect()
}

fn block_args(vals: &[Val]) -> Vec<BlockArg> {
    vals.iter().map(|val| val.value.into()).collect()
}

/// Runs `step` on the state until the condition that it returns is false: at least once.
pub(super) fn repeat<'a, const N: usize>(
    state: [Val<'a>; N],
    step: impl FnOnce([Val<'a>; N]) -> ([Val<'a>; N], Val<'a>),
) -> [Val<'a>; N] {
    let body = state[0].body;
    let (top, done) = (body.new_block(), body.new_block());
    body.at_end(|at| at.ins().jump(top, &block_args(&state)));
    body.enter(top);
    let (next, again) = step(state.map(|val| body.param(top, val.ty())));
    body.at_end(|at| at.ins().brif(again.value, top, &block_args(&next), done, &[]));
    body.enter(done);
    next
}

/// The second operand of an operation: a value, or a constant of the first one's type.
pub(super) trait Operand<'a> {
    fn like(self, first: Val<'a>) -> Val<'a>;
}

impl<'a> Operand<'a> for Val<'a> {
    fn like(self, _: Val<'a>) -> Val<'a> {
        self
    }
}

impl<'a> Operand<'a> for i64 {
    fn like(self, first: Val<'a>) -> Val<'a> {
        first.int(first.ty(), self)
    }
}

impl<'a> Operand<'a> for f64 {
    fn like(self, first: Val<'a>) -> Val<'a> {
        match first.ty() {
            F32 => first.then(|at| at.ins().f32const(self as f32)),
            _ => first.then(|at| at.ins().f64const(self)),
        }
    }
}

/// Defines methods of one operand, of two, and of an operand and a result type.
macro_rules! methods {
    (unary $($name:ident $opcode:ident),*) => {$(
        pub fn $name(self) -> Self {
            self.then(|at| at.ins().$opcode(self.value))
        }
    )*};
    (binary $($name:ident $opcode:ident $($code:path)?),*) => {$(
        pub fn $name(self, other: impl Operand<'a>) -> Self {
            let other = other.like(self).value;
            self.then(|at| at.ins().$opcode($($code,)? self.value, other))
        }
    )*};
    (convert $($name:ident $opcode:ident),*) => {$(
        pub fn $name(self, ty: Type) -> Self {
            self.then(|at| at.ins().$opcode(ty, self.value))
        }
    )*};
}

impl<'a> Val<'a> {
    fn then(self, emit: impl FnOnce(&mut FuncCursor) -> Value) -> Self {
        Self { body: self.body, value: self.body.at_end(emit) }
    }

    pub fn ty(self) -> Type {
        self.body.func.borrow().dfg.value_type(self.value)
    }

    /// An integer constant in the same function.
    pub fn int(self, ty: Type, bits: i64) -> Self {
        match ty.bits() {
            128 => self.int(I64, bits).sext(ty),
            width => self.then(|at| at.ins().iconst(ty, bits & (u64::MAX >> (64 - width)) as i64)),
        }
    }

    /// A constant of the same type.
    pub fn constant(self, value: impl Operand<'a>) -> Self {
        value.like(self)
    }

    methods!(unary abs iabs, clz clz, negated ineg, fabs fabs);
    methods!(convert zext uextend, sext sextend, narrow ireduce);
    methods!(convert unsigned_to fcvt_from_uint, signed_to fcvt_from_sint);
    methods!(binary mul_high umulhi, min_signed smin, max_signed smax);
    methods!(binary eq icmp IntCC::Equal, ne icmp IntCC::NotEqual);
    methods!(binary lt icmp IntCC::UnsignedLessThan, gt icmp IntCC::UnsignedGreaterThan);
    methods!(binary ge icmp IntCC::UnsignedGreaterThanOrEqual);
    methods!(binary lt_signed icmp IntCC::SignedLessThan, gt_signed icmp IntCC::SignedGreaterThan);
    methods!(binary lt_float fcmp FloatCC::LessThan, eq_float fcmp FloatCC::Equal);
    methods!(binary unordered fcmp FloatCC::Unordered);

    /// Shifts right, copying the sign.
    pub fn sar(self, amount: i64) -> Self {
        let amount = self.int(I32, amount).value;
        self.then(|at| at.ins().sshr(self.value, amount))
    }

    /// The same bits as a float if this is an integer, and the other way round.
    pub fn bitcast(self) -> Self {
        let ty = match self.ty() {
            I32 => F32,
            I64 => F64,
            float => float.as_int(),
        };
        self.then(|at| at.ins().bitcast(ty, MemFlagsData::new(), self.value))
    }

    /// The word of a float that holds its sign and exponent.
    pub fn top_word(self) -> Self {
        if self.ty() == F32 { self.bitcast() } else { self.bitcast().high() }
    }

    /// This float with another top word.
    pub fn with_top_word(self, word: Self) -> Self {
        if self.ty() == F32 { word } else { word.join(self.bitcast().low()) }.bitcast()
    }

    /// The low half of an integer.
    pub fn low(self) -> Self {
        self.then(|at| at.ins().isplit(self.value).0)
    }

    /// The high half of an integer.
    pub fn high(self) -> Self {
        self.then(|at| at.ins().isplit(self.value).1)
    }

    /// The integer of twice the width, with `self` as its high half.
    pub fn join(self, low: impl Operand<'a>) -> Self {
        let low = low.like(self).value;
        self.then(|at| at.ins().iconcat(low, self.value))
    }

    /// The whole product of two words.
    pub fn mul_wide(self, other: Self) -> Self {
        self.zext(I64) * other.zext(I64)
    }

    /// Has a word computed at this point. Cranelift's optimiser would move that to each use.
    pub fn here(self) -> Self {
        self.row("copy", &[], &[I32])
    }

    /// An `i64` less the whole product of two words.
    pub fn minus_wide(self, a: Self, b: Self) -> Self {
        self.row("sub_mpyu", &[a, b], &[I64])
    }

    /// The same for signed words.
    pub fn minus_wide_signed(self, a: Self, b: Self) -> Self {
        self.row("sub_mpy", &[a, b], &[I64])
    }

    /// Shifts a word left, or right by a negative amount, and adds a constant.
    pub fn shifted_plus(self, amount: i64, addend: i64) -> Self {
        let name = if amount < 0 { "imm_add_lsr" } else { "imm_add_asl" };
        self.constant(addend).row(name, &[self, self.constant(amount.abs())], &[I32])
    }

    /// Shifts an `i64` by less than 64.
    pub fn shift_left_unmasked(self, amount: Self) -> Self {
        self.row("asl64", &[amount], &[I64])
    }

    /// `self - a * b`, wrapping, where `a` is a word and `b` is of the type of `self`.
    pub fn minus_product(self, a: Self, b: Self) -> Self {
        if self.ty() == I32 {
            return self.row("sub_mpyi", &[a, b], &[I32]);
        }
        let partial = self - a.mul_wide(b.low());
        partial.high().minus_product(a, b.high()).join(partial.low())
    }

    /// `self + a * b`, rounded once.
    pub fn plus_fused(self, a: Self, b: impl Operand<'a>) -> Self {
        let b = b.like(a).value;
        self.then(|at| at.ins().fma(a.value, b, self.value))
    }

    /// `self - a * b` for finite `f32`s, rounded once.
    pub fn minus_fused(self, a: Self, b: Self) -> Self {
        self.row("sub_sfmpy_lib", &[a, b], &[F32])
    }

    /// Rounds a float towards zero. A value out of range gives the nearest integer in range.
    pub fn chop_unsigned(self, ty: Type) -> Self {
        self.row(if ty == I32 { "convert_sf2uw" } else { "convert_sf2ud" }, &[], &[ty])
    }

    /// Rounds a float towards zero, to a signed integer of its own width.
    pub fn chop_signed(self) -> Self {
        let name = if self.ty() == F32 { "convert_sf2w" } else { "convert_df2d" };
        self.row(name, &[], &[self.ty().as_int()])
    }

    /// About `1 / self`, for an `f32` between 2⁻¹⁰⁰ and 2¹⁰⁰.
    pub fn reciprocal_estimate(self) -> Self {
        self.row("sfrecipa", &[self], &[F32, I8])
    }

    /// About `1 / √self`, for a finite `f32` of at least 2⁻¹⁰⁰.
    pub fn inverse_root_estimate(self) -> Self {
        self.row("sfinvsqrta", &[], &[F32, I8])
    }

    /// The first result of the instruction-table row `name`, whose first input is `self`.
    fn row(self, name: &str, others: &[Self], results: &[Type]) -> Self {
        let args = [&[self], others].concat();
        let mut signature = Signature::new(CallConv::Tail);
        signature.params.extend(args.iter().map(|arg| AbiParam::new(arg.ty())));
        signature.returns.extend(results.iter().map(|&ty| AbiParam::new(ty)));
        self.then(|at| {
            let name = ExternalName::testcase(format!("hexagon_{name}"));
            let signature = at.func.import_signature(signature);
            let callee = ExtFuncData { name, signature, colocated: true, patchable: false };
            let callee = at.func.import_function(callee);
            let call = at.ins().call(callee, &values(&args));
            at.func.dfg.first_result(call)
        })
    }

    /// `yes` if this condition holds, and otherwise `no`.
    pub fn select(self, yes: Self, no: impl Operand<'a>) -> Self {
        let no = no.like(yes).value;
        self.then(|at| at.ins().select(self.value, yes.value, no))
    }

    /// If this condition holds, returns from the routine with what `result` computes out of line.
    pub fn return_with(self, result: impl FnOnce() -> Self) {
        self.return_if(true, result);
    }

    /// The same, for a condition that is not rare.
    pub fn return_often(self, result: impl FnOnce() -> Self) {
        self.return_if(self.body.cold.get(), result);
    }

    fn return_if(self, cold: bool, result: impl FnOnce() -> Self) {
        let body = self.body;
        let (exit, rest) = (body.new_block(), body.new_block());
        body.at_end(|at| at.ins().brif(self.value, exit, &[], rest, &[]));
        let was_cold = body.cold.replace(cold);
        body.enter(exit);
        body.return_(result());
        body.cold.set(was_cold);
        body.enter(rest);
    }
}

macro_rules! operators {
    ($($trait:ident $name:ident $int:ident $float:ident),*) => {$(
        impl<'a, T: Operand<'a>> ops::$trait<T> for Val<'a> {
            type Output = Self;

            fn $name(self, other: T) -> Self {
                let (a, b) = (self.value, other.like(self).value);
                let float = self.ty().is_float();
                self.then(|at| if float { at.ins().$float(a, b) } else { at.ins().$int(a, b) })
            }
        }
    )*};
}

operators!(Add add iadd fadd, Sub sub isub fsub, Mul mul imul fmul);
operators!(BitAnd bitand band band, BitOr bitor bor bor, BitXor bitxor bxor bxor);

macro_rules! shifts {
    ($($trait:ident $name:ident $opcode:ident),*) => {$(
        impl<'a> ops::$trait for Val<'a> {
            type Output = Self;

            fn $name(self, amount: Self) -> Self {
                self.then(|at| at.ins().$opcode(self.value, amount.value))
            }
        }

        impl ops::$trait<i64> for Val<'_> {
            type Output = Self;

            fn $name(self, amount: i64) -> Self {
                ops::$trait::$name(self, self.int(I32, amount))
            }
        }
    )*};
}

shifts!(Shl shl ishl, Shr shr ushr);

/// 2ⁿ.
pub(super) const fn power_of_two(n: i64) -> f64 {
    f64::from_bits(((1023 + n) as u64) << 52)
}
