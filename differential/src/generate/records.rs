//! What C does with structs: loops over fields that they reach through a pointer, and short copies.

use super::Generator;
use super::access::SMALL;
use cranelift_codegen::ir::Opcode::*;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use cranelift_codegen::ir::{AbiParam, Block, ExtFuncData, ExternalName, InstBuilder, LibCall};
use cranelift_codegen::ir::{MemFlagsData, Signature, Value};
use cranelift_codegen::isa::CallConv;

impl Generator<'_, '_> {
    /// A counted loop that reads and updates fields, arrays and tables, which may all overlap.
    pub fn record_loop(&mut self, pointers: [Value; 2]) {
        let flags = MemFlagsData::trusted();
        let bases = pointers.map(|pointer| self.with_number(Band, pointer, -8));
        let mut bases = bases.to_vec();
        // Nothing else writes so far below the arrays, so the pointer stays one.
        let (holder, field) = (self.c.pick(&bases), -200);
        let has_pointer = self.c.bool();
        if has_pointer {
            let distance = self.c.pick(&[-128, 0, 64]);
            let pointer = self.with_number(Iadd, bases[1], distance);
            self.b.ins().store(flags, pointer, holder, field);
        }
        let [body, exit] = [(); 2].map(|()| self.b.create_block());
        let (counter, zero) = (self.b.declare_var(I32), self.constant_of(I32, 0));
        self.b.def_var(counter, zero);
        self.b.ins().brif(self.trips, body, &[], exit, &[]);
        self.b.switch_to_block(body);
        let index = self.b.use_var(counter);
        if has_pointer {
            bases.push(self.b.ins().load(I32, flags, holder, field));
        }
        let mut latest = index;
        for _ in 0..self.c.usize(2..=6) {
            latest =
                self.part(|this| this.record_step(&bases, index, latest, exit)).unwrap_or(latest);
        }
        self.mix(latest);
        let next = self.with_number(Iadd, index, 1);
        self.b.def_var(counter, next);
        let goes_on = self.b.ins().icmp(IntCC::NotEqual, next, self.trips);
        self.b.ins().brif(goes_on, body, &[], exit, &[]);
        self.b.switch_to_block(exit);
    }

    /// Gives the word that the next step works with.
    fn record_step(&mut self, bases: &[Value], index: Value, latest: Value, exit: Block) -> Value {
        let (flags, base) = (MemFlagsData::trusted(), self.c.pick(bases));
        let ty = self.c.weighted(&[(4, I32), (2, I16), (2, I8), (1, I64)]);
        let position = match self.c.u8(..5) {
            0 | 1 if ty != I64 => Some(index),
            2 => Some(self.with_number(Band, latest, 7)),
            _ => None,
        };
        let address = position.map_or(base, |position| {
            let distance = self.with_number(Imul, position, ty.bytes().into());
            self.b.ins().iadd(base, distance)
        });
        let offset = self.c.pick(&[0, 0, 8, -8, -48, -64]);
        let (form, mut value) = (self.c.u8(..9), self.resize(ty, latest));
        if form == 0 {
            let (leaves, rest) = (self.rare_condition(), self.b.create_block());
            self.branch_on(leaves, exit, rest);
            self.b.switch_to_block(rest);
        }
        if form < 7 {
            let opcode = self.c.pick(&[Iadd, Bxor, Imul, Isub]);
            let old = self.b.ins().load(ty, flags, address, offset);
            value = self.binary(opcode, old, value);
        }
        if form > 3 {
            self.b.ins().store(flags, value, address, offset);
        }
        self.resize(I32, value)
    }

    /// A call of `memcpy`, `memmove` or `memset` with a constant length.
    pub fn short_copy(&mut self) {
        let (Some(to), Some(from)) = (self.array(true), self.array(false)) else { return };
        // These functions promise nothing about a fault.
        if self.style.faults {
            return;
        }
        let is_small = to.is_small || from.is_small;
        let bytes = match self.c.bool() {
            true => self.c.i64(0..=if is_small { 16 } else { 40 }),
            false => 4 * self.c.i64(1..=if is_small { i64::from(SMALL) / 4 - 2 } else { 18 }),
        };
        let [to, mut from] = [to, from].map(|array| {
            let (base, offset) =
                (self.base_address(array.base), self.c.pick(&[0, 0, 0, 1, 2, 4, 8]));
            self.with_number(Iadd, base, offset)
        });
        let mut function = self.c.pick(&[LibCall::Memmove, LibCall::Memset, LibCall::Memcpy]);
        match function {
            LibCall::Memset => from = self.value(I32, 0),
            LibCall::Memcpy if is_small => function = LibCall::Memmove,
            LibCall::Memcpy => {
                let gap = self.c.pick(&[0, 1, 4, 8]);
                from = self.with_number(Iadd, to, bytes + gap);
            }
            _ => {}
        }
        let words = |count| vec![AbiParam::new(I32); count];
        let signature =
            Signature { params: words(3), returns: words(1), call_conv: CallConv::SystemV };
        let signature = self.b.import_signature(signature);
        let name = ExternalName::LibCall(function);
        let callee = self.b.import_function(ExtFuncData {
            name,
            signature,
            colocated: true,
            patchable: false,
        });
        let length = self.constant_of(I32, bytes as u128);
        let call = self.b.ins().call(callee, &[to, from, length]);
        let result = self.b.inst_results(call)[0];
        let difference = self.b.ins().isub(result, to);
        self.mix(difference);
    }
}
