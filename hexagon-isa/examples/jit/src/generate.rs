//! Random functions that never trap: arithmetic on every scalar type, with memory, branches,
//! jump tables and loops. A seed gives the same function on every machine.

use alloc::vec::Vec;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{
    AbiParam, Function, InstBuilder, JumpTableData, MemFlagsData, Opcode, Signature, StackSlotData,
    StackSlotKind, Type, UserFuncName, Value,
};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::settings::{self, Flags};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};

/// Makes a function that returns what `body` computes from its two parameters.
pub fn build(
    name: &str,
    params: [Type; 2],
    result: Type,
    body: impl FnOnce(&mut FunctionBuilder, [Value; 2]) -> Value,
) -> Function {
    let mut signature = Signature::new(CallConv::SystemV);
    signature.params.extend(params.map(AbiParam::new));
    signature.returns.push(AbiParam::new(result));
    let mut func = Function::with_name_signature(UserFuncName::testcase(name), signature);
    let mut context = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut func, &mut context);
    let entry = builder.create_block();
    let params = params.map(|ty| builder.append_block_param(entry, ty));
    builder.switch_to_block(entry);
    let result = body(&mut builder, params);
    builder.ins().return_(&[result]);
    builder.seal_all_blocks();
    let backend = hexagon_isa::Builder::from_name("hexagon")
        .and_then(|builder| builder.finish(Flags::new(settings::builder())));
    builder.finalize(backend.expect("a backend").frontend_config());
    func
}

/// `%generated(i32, i64) -> i64`.
pub fn function(seed: u64) -> Function {
    build("generated", [I32, I64], I64, |builder, [a, b]| {
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, 32, 3);
        let slot = builder.create_sized_stack_slot(slot);
        let memory = builder.ins().stack_addr(I32, slot, 0);
        for offset in [0, 8, 16, 24] {
            builder.ins().store(MemFlagsData::trusted(), b, memory, offset);
        }
        let rng = fastrand::Rng::with_seed(seed);
        let mut generator = Generator { builder, rng, memory, variables: Vec::new() };
        for index in 0..generator.rng.u8(3..24) {
            let ty = generator.pick(&[I8, I16, I32, I32, I32, I64, I64]);
            let start = generator.resize([a, b][usize::from(index % 2)], ty);
            let constant = generator.constant(ty);
            let start = generator.builder.ins().bxor(start, constant);
            let variable = generator.builder.declare_var(ty);
            generator.builder.def_var(variable, start);
            generator.variables.push((variable, ty));
        }
        generator.statements(2);
        generator.checksum()
    })
}

struct Generator<'a, 'b> {
    builder: &'a mut FunctionBuilder<'b>,
    rng: fastrand::Rng,
    /// The address of 32 bytes.
    memory: Value,
    variables: Vec<(Variable, Type)>,
}

impl Generator<'_, '_> {
    /// The index is a `u32`, since a `usize` would draw differently on a 64-bit host.
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.u32(..choices.len() as u32) as usize]
    }

    fn resize(&mut self, value: Value, ty: Type) -> Value {
        match self.builder.func.dfg.value_type(value).bits() {
            bits if bits > ty.bits() => self.builder.ins().ireduce(ty, value),
            bits if bits == ty.bits() => value,
            _ if self.rng.bool() => self.builder.ins().sextend(ty, value),
            _ => self.builder.ins().uextend(ty, value),
        }
    }

    fn constant(&mut self, ty: Type) -> Value {
        let bits = self.rng.u64(..) >> self.rng.u32(64 - ty.bits()..64);
        self.builder.ins().iconst(ty, bits as i64)
    }

    fn variable(&mut self, ty: Type) -> Value {
        let (variable, _) = self.pick(&self.variables.clone());
        let value = self.builder.use_var(variable);
        self.resize(value, ty)
    }

    fn binary(&mut self, opcodes: &[Opcode], a: Value, b: Value) -> Value {
        let (opcode, ty) = (self.pick(opcodes), self.builder.func.dfg.value_type(a));
        let (inst, dfg) = self.builder.ins().Binary(opcode, ty, a, b);
        dfg.first_result(inst)
    }

    fn unary(&mut self, opcodes: &[Opcode], a: Value) -> Value {
        let (opcode, ty) = (self.pick(opcodes), self.builder.func.dfg.value_type(a));
        let (inst, dfg) = self.builder.ins().Unary(opcode, ty, a);
        dfg.first_result(inst)
    }

    fn condition(&mut self) -> Value {
        let (ty, code) = (self.pick(&[I8, I32, I64]), self.pick(IntCC::all()));
        let (a, b) = (self.variable(ty), self.variable(ty));
        self.builder.ins().icmp(code, a, b)
    }

    fn expression(&mut self, ty: Type) -> Value {
        use Opcode::*;
        let a = self.variable(ty);
        let b = if self.rng.u8(..3) == 0 { self.constant(ty) } else { self.variable(ty) };
        match self.rng.u8(..16) {
            0..6 => self.binary(&[Iadd, Isub, Imul, Band, Bor, Bxor, Smin, Umax], a, b),
            6..9 => self.binary(&[Ishl, Ushr, Sshr, Rotl, Rotr, Umulhi, Smulhi], a, b),
            9 => self.unary(&[Bnot, Ineg, Clz, Ctz, Popcnt, Bitrev], a),
            10 => {
                let one = self.builder.ins().iconst(ty, 1);
                let positive = self.builder.ins().ushr(b, one);
                let divisor = self.builder.ins().bor(positive, one);
                self.binary(&[Udiv, Sdiv, Urem, Srem], a, divisor)
            }
            11 | 12 => {
                let condition = self.condition();
                self.builder.ins().select(condition, a, b)
            }
            13 => {
                let float = self.pick(&[F32, F64]);
                let (x, y) = (self.variable(I32), self.variable(I32));
                let [x, y] = [x, y].map(|int| self.builder.ins().fcvt_from_sint(float, int));
                let z = self.binary(&[Fadd, Fsub, Fmul, Fdiv], x, y);
                let z = self.unary(&[Fneg, Fabs, Sqrt, Floor], z);
                let z = self.builder.ins().fcvt_to_sint_sat(I64, z);
                self.resize(z, ty)
            }
            _ => {
                let (flags, offsets) = (MemFlagsData::new(), [(); 2].map(|()| self.rng.i32(0..25)));
                self.builder.ins().store(flags, a, self.memory, offsets[0]);
                self.builder.ins().load(ty, flags, self.memory, offsets[1])
            }
        }
    }

    fn statements(&mut self, depth: u32) {
        for _ in 0..self.rng.u8(2..8) {
            match self.rng.u8(..8) {
                0 if depth > 0 => self.choice(depth - 1),
                1 if depth > 0 => self.repeat(depth - 1),
                _ => {
                    let (variable, ty) = self.pick(&self.variables.clone());
                    let value = self.expression(ty);
                    self.builder.def_var(variable, value);
                }
            }
        }
    }

    /// An `if` with two arms, or a `switch` with more.
    fn choice(&mut self, depth: u32) {
        let join = self.builder.create_block();
        let arms: Vec<_> =
            (0..self.pick(&[2, 2, 6])).map(|_| self.builder.create_block()).collect();
        if let [yes, no] = arms[..] {
            let condition = self.condition();
            self.builder.ins().brif(condition, yes, &[], no, &[]);
        } else {
            let (index, mask) = (self.variable(I32), self.builder.ins().iconst(I32, 7));
            let index = self.builder.ins().band(index, mask);
            let dfg = &mut self.builder.func.dfg;
            let calls: Vec<_> = arms.iter().map(|&arm| dfg.block_call(arm, &[])).collect();
            let table = self.builder.create_jump_table(JumpTableData::new(calls[0], &calls[1..]));
            self.builder.ins().br_table(index, table);
        }
        for &arm in &arms {
            self.builder.switch_to_block(arm);
            self.statements(if arms.len() == 2 { depth } else { 0 });
            self.builder.ins().jump(join, &[]);
        }
        self.builder.switch_to_block(join);
    }

    fn repeat(&mut self, depth: u32) {
        let (body, exit) = (self.builder.create_block(), self.builder.create_block());
        let (limit, mask) = (self.variable(I32), self.builder.ins().iconst(I32, 15));
        let limit = self.builder.ins().band(limit, mask);
        let [zero, one] = [0, 1].map(|constant| self.builder.ins().iconst(I32, constant));
        let counter = self.builder.append_block_param(body, I32);
        self.builder.ins().jump(body, &[zero.into()]);
        self.builder.switch_to_block(body);
        self.statements(depth);
        let next = self.builder.ins().iadd(counter, one);
        let again = self.builder.ins().icmp(IntCC::SignedLessThan, next, limit);
        self.builder.ins().brif(again, body, &[next.into()], exit, &[]);
        self.builder.switch_to_block(exit);
    }

    fn checksum(&mut self) -> Value {
        let factor = self.builder.ins().iconst(I64, 1_000_003);
        self.variables.clone().into_iter().fold(factor, |sum, (variable, _)| {
            let value = self.builder.use_var(variable);
            let value = self.resize(value, I64);
            let sum = self.builder.ins().imul(sum, factor);
            self.builder.ins().iadd(sum, value)
        })
    }
}
