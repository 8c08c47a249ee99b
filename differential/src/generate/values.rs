//! Expressions of any type: their leaves, and the ways between types.

use super::Generator;
use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::immediates::{Ieee16, Ieee32, Ieee64};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{Endianness, InstBuilder, MemFlagsData, Opcode, Type, Value};
use std::cmp::Ordering;

/// Whether the interpreter does arithmetic on this type, and so makes NaNs of its own.
pub fn computes_nans(ty: Type) -> bool {
    matches!(ty.lane_type(), F32 | F64)
}

impl Generator<'_, '_> {
    pub fn unary(&mut self, opcode: Opcode, ty: Type, x: Value) -> Value {
        let (inst, dfg) = self.b.ins().Unary(opcode, ty, x);
        dfg.first_result(inst)
    }

    pub fn binary(&mut self, opcode: Opcode, x: Value, y: Value) -> Value {
        let ty = self.type_of(x);
        let (inst, dfg) = self.b.ins().Binary(opcode, ty, x, y);
        dfg.first_result(inst)
    }

    pub fn with_number(&mut self, opcode: Opcode, x: Value, number: i64) -> Value {
        let y = self.constant_of(self.type_of(x), number as u128);
        self.binary(opcode, x, y)
    }

    pub fn bitcast(&mut self, ty: Type, x: Value) -> Value {
        if self.type_of(x) == ty {
            return x;
        }
        let flags = MemFlagsData::new().with_endianness(Endianness::Little);
        self.b.ins().bitcast(ty, flags, x)
    }

    /// The low bits of `bits` as a value of `ty`.
    pub fn constant_of(&mut self, ty: Type, bits: u128) -> Value {
        let bytes = &bits.to_le_bytes()[..ty.bytes() as usize];
        match ty {
            I128 => {
                let [low, high] = [bits, bits >> 64].map(|half| self.constant_of(I64, half));
                self.b.ins().iconcat(low, high)
            }
            F16 => self.b.ins().f16const(Ieee16::with_bits(bits as u16)),
            F32 => self.b.ins().f32const(Ieee32::with_bits(bits as u32)),
            F64 => self.b.ins().f64const(Ieee64::with_bits(bits as u64)),
            _ if ty.is_int() => {
                self.b.ins().iconst(ty, (bits as u64 & u64::MAX >> (64 - ty.bits())) as i64)
            }
            _ => {
                let pooled = self.b.func.dfg.constants.insert(bytes.into());
                let ins = self.b.ins();
                if ty == F128 { ins.f128const(pooled) } else { ins.vconst(ty, pooled) }
            }
        }
    }

    pub fn constant(&mut self, ty: Type) -> Value {
        let (width, is_splat, mut lane) = (ty.lane_bits(), self.c.one_in(3), 0);
        let bits = (0..ty.lane_count()).fold(0, |bits, index| {
            if index == 0 || !is_splat {
                lane = if computes_nans(ty) { self.c.float(width) } else { self.c.integer(width) };
            }
            bits | lane << (index * width)
        });
        self.constant_of(ty, bits)
    }

    /// An integer of another width. Narrowing leaves the register's upper bits dirty.
    pub fn resize(&mut self, ty: Type, x: Value) -> Value {
        let extension = self.c.pick(&[Opcode::Uextend, Opcode::Sextend]);
        match ty.bits().cmp(&self.type_of(x).bits()) {
            Ordering::Less => self.b.ins().ireduce(ty, x),
            Ordering::Equal => x,
            Ordering::Greater => self.unary(extension, ty, x),
        }
    }

    /// The bits of `x`, with a NaN's all set: the interpreter's NaNs are not Hexagon's.
    pub fn bits_of(&mut self, x: Value) -> Value {
        let ty = self.type_of(x);
        let bits = self.bitcast(ty.as_int(), x);
        if !computes_nans(ty) {
            return bits;
        }
        let is_nan = self.b.ins().fcmp(FloatCC::Unordered, x, x);
        let mask = if ty.is_vector() { is_nan } else { self.b.ins().bmask(ty.as_int(), is_nan) };
        self.b.ins().bor(bits, mask)
    }

    /// `x`, but fit to be stored or to give its sign.
    pub fn settled(&mut self, x: Value) -> Value {
        let ty = self.type_of(x);
        if !computes_nans(ty) {
            return x;
        }
        let bits = self.bits_of(x);
        self.bitcast(ty, bits)
    }

    /// A word that depends on `digest` and on every bit of `x`.
    pub fn fold(&mut self, digest: Value, x: Value) -> Value {
        let x = self.bits_of(x);
        let pieces = match self.type_of(x) {
            I128 => <[Value; 2]>::from(self.b.ins().isplit(x)).to_vec(),
            I64 => {
                let high = self.with_number(Opcode::Ushr, x, 32);
                vec![self.b.ins().ireduce(I32, x), self.b.ins().ireduce(I32, high)]
            }
            I8 | I16 => vec![self.b.ins().uextend(I32, x)],
            I32 => {
                let scaled = self.with_number(Opcode::Imul, digest, 31);
                return self.b.ins().iadd(scaled, x);
            }
            vector => {
                let wide = I32.by(vector.bytes() / 4).filter(|ty| ty.is_vector()).unwrap_or(vector);
                let x = self.bitcast(wide, x);
                (0..wide.lane_count() as u8).map(|lane| self.b.ins().extractlane(x, lane)).collect()
            }
        };
        pieces.into_iter().fold(digest, |digest, piece| self.fold(digest, piece))
    }

    /// A value of `ty` that depends on the word or other integer `x`.
    pub fn spread(&mut self, ty: Type, x: Value) -> Value {
        if ty.is_vector() {
            let lane = self.spread(ty.lane_type(), x);
            let (splat, offsets) = (self.b.ins().splat(ty, lane), self.constant(ty));
            self.binary(if computes_nans(ty) { Opcode::Fadd } else { Opcode::Iadd }, splat, offsets)
        } else if computes_nans(ty) {
            let small = self.resize(I16, x);
            self.b.ins().fcvt_from_sint(ty, small)
        } else {
            let bits = self.resize(ty.as_int(), x);
            self.bitcast(ty, bits)
        }
    }

    pub fn initial_value(&mut self, ty: Type) -> Value {
        let input = self.c.pick(&self.inputs);
        match self.c.u8(..5) {
            0 => self.constant(ty),
            1 | 2 if !self.arrays.is_empty() => self.load(ty, 0),
            _ if self.type_of(input) == ty && self.c.bool() => input,
            _ => {
                let noise = self.constant(I32);
                let word = self.fold(noise, input);
                self.spread(ty, word)
            }
        }
    }

    /// A variable of type `ty`, if there is one.
    pub fn variable(&mut self, ty: Type) -> Option<Value> {
        let mut fitting = self.variables.clone();
        fitting.retain(|&(_, found)| found == ty);
        let index = self.c.u32(..) as usize;
        fitting.get(index.checked_rem(fitting.len())?).map(|&(found, _)| self.b.use_var(found))
    }

    /// A value that mostly takes no instruction.
    pub fn at_hand(&mut self, ty: Type) -> Value {
        self.variable(ty).unwrap_or_else(|| self.spread(ty, self.trips))
    }

    fn leaf(&mut self, ty: Type) -> Value {
        let in_loop = u32::from(!self.loops.is_empty());
        let loads = u32::from(!self.arrays.is_empty()) * (2 + 4 * in_loop);
        let found = match self.c.weighted(&[(2, 0), (7, 1), (1, 2), (in_loop, 3), (loads, 4)]) {
            0 => Some(self.constant(ty)),
            1 => self.variable(ty),
            2 => Some(self.c.pick(&self.inputs)).filter(|&input| self.type_of(input) == ty),
            3 => {
                let counter = self.c.pick(&self.loops).counter;
                let counter = self.b.use_var(counter);
                Some(self.spread(ty, counter))
            }
            _ => Some(self.load(ty, 0)),
        };
        found.or_else(|| self.variable(ty)).unwrap_or_else(|| self.initial_value(ty))
    }

    /// An expression at most `depth` operations deep.
    pub fn value(&mut self, ty: Type, depth: u32) -> Value {
        let made = self.part(|this| match depth.checked_sub(1).filter(|_| !this.c.one_in(6)) {
            None => this.leaf(ty),
            Some(depth) if this.c.one_in(12) => {
                let opcode =
                    this.c.weighted(&[(5, Opcode::Select), (1, Opcode::SelectSpectreGuard)]);
                let (test, [x, y]) = (this.condition(depth), this.values(ty, depth));
                let (inst, dfg) = this.b.ins().Ternary(opcode, ty, test, x, y);
                dfg.first_result(inst)
            }
            Some(depth) if !this.arrays.is_empty() && this.c.one_in(15) => this.load(ty, depth),
            Some(depth) if ty.is_float() || computes_nans(ty) => this.float(ty, depth),
            Some(depth) if ty.is_vector() => this.integer_vector(ty, depth),
            Some(depth) => this.integer(ty, depth),
        });
        made.unwrap_or_else(|| match self.variables.iter().find(|&&(_, found)| found == ty) {
            Some(&(variable, _)) => self.b.use_var(variable),
            None => self.constant_of(ty, 1),
        })
    }

    /// An integer that, in a loop, is unlikely to be the same in each iteration.
    pub fn varying(&mut self, ty: Type, depth: u32) -> Value {
        let x = self.value(ty, depth);
        let Some(innermost) = self.loops.last().filter(|_| self.c.bool()) else { return x };
        let counter = self.b.use_var(innermost.counter);
        let counter = self.resize(ty, counter);
        self.b.ins().iadd(x, counter)
    }

    pub fn values<const N: usize>(&mut self, ty: Type, depth: u32) -> [Value; N] {
        [(); N].map(|()| self.value(ty, depth))
    }

    /// One of the program's types that passes `test`, if there is one.
    pub fn some_type(&mut self, test: impl Fn(Type) -> bool) -> Option<Type> {
        let types: Vec<Type> = self.style.types.iter().copied().filter(|&ty| test(ty)).collect();
        (!types.is_empty()).then(|| self.c.pick(&types))
    }
}
