//! Calls, in every convention. A callee takes a small array, a trip count, and anything after that.

use super::access::{Array, Base, SMALL};
use super::style::Style;
use super::{Choices, Generator};
use cranelift_codegen::ir::types::{I8, I16, I32};
use cranelift_codegen::ir::{AbiParam, ExtFuncData, ExternalName, FuncRef, Function};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Opcode, SigRef, Signature, Type, Value};
use cranelift_codegen::isa::CallConv;

/// It often returns what `previous` does, so that it can end in a tail call of that.
pub fn random_signature(c: &mut Choices, style: &Style, previous: Option<&Function>) -> Signature {
    use CallConv::*;
    let call_conv = c.pick(&[SystemV, SystemV, Fast, Tail, Tail, Tail, PreserveAll]);
    let pops = style.popping_calls && !c.one_in(4);
    let call_conv = if pops { Tail } else { call_conv };
    let mut list = |counts: &[usize]| -> Vec<AbiParam> {
        let param = |c: &mut Choices, ty: Type| match (ty, c.u8(..3)) {
            (I8 | I16, 0) => AbiParam::new(ty).sext(),
            (I8 | I16, 1) => AbiParam::new(ty).uext(),
            _ => AbiParam::new(ty),
        };
        let types: Vec<Type> = (0..c.pick(counts)).map(|_| c.pick(&style.types)).collect();
        types.into_iter().map(|ty| param(c, ty)).collect()
    };
    let counts: &[usize] = if pops { &[5, 6, 7, 11] } else { &[0, 1, 2, 3, 4, 5, 7, 11] };
    let params = [vec![AbiParam::new(I32); 2], list(counts)].concat();
    let returns = list(if call_conv == PreserveAll { &[0] } else { &[0, 1, 1, 1, 2, 3, 7] });
    match previous.map(|function| &function.signature) {
        Some(previous) if previous.call_conv == Tail => Signature { params, ..previous.clone() },
        _ => Signature { params, returns, call_conv },
    }
}

impl Generator<'_, '_> {
    pub fn import(&mut self, callee: &Function) -> FuncRef {
        let signature = self.b.import_signature(callee.signature.clone());
        let name = ExternalName::testcase(&callee.name.to_string()[1..]);
        let colocated = self.c.bool();
        self.b.import_function(ExtFuncData { name, signature, colocated, patchable: false })
    }

    /// The address of an array that a callee may write. A tail call cannot pass a stack slot.
    pub fn array_for_callee(&mut self, is_tail: bool) -> Value {
        let mut arrays = self.arrays.clone();
        arrays.retain(|array| !array.flags.readonly() && array.alignment >= self.style.alignment);
        let is_slot = |array: &Array| matches!(array.base, Base::Slot(..));
        if self.style.popping_calls && arrays.iter().any(is_slot) {
            arrays.retain(is_slot);
        }
        let array = (!is_tail && !arrays.is_empty()).then(|| self.c.pick(&arrays));
        // A block joins the layout only with its first instruction.
        let entry = self.b.func.layout.entry_block().or(self.b.current_block());
        let own = self.b.block_params(entry.expect("it has begun"))[0];
        array.map_or(own, |array| self.base_address(array.base))
    }

    /// Declares `callee`, and works out its arguments.
    fn prepare(&mut self, callee: &Function, is_tail: bool) -> (FuncRef, Vec<Value>) {
        let pointer = self.array_for_callee(is_tail);
        let mut args = vec![pointer, self.with_number(Opcode::Band, self.trips, 3)];
        // Arguments that are ready fill the packets before the call, and push other work past it.
        let are_ready = self.c.bool();
        for param in &callee.signature.params[2..] {
            let (ty, depth) = (param.value_type, self.c.u32(..2));
            args.push(if are_ready { self.at_hand(ty) } else { self.value(ty, depth) });
        }
        (self.import(callee), args)
    }

    /// The signature and the address of `callee`, if the call is to be indirect.
    fn indirectly(&mut self, callee: FuncRef) -> Option<(SigRef, Value)> {
        let signature = self.b.func.dfg.ext_funcs[callee].signature;
        self.c.one_in(4).then(|| (signature, self.b.ins().func_addr(I32, callee)))
    }

    pub fn call(&mut self) {
        let callee = &self.callees[self.c.usize(..self.callees.len())];
        let tries = self.style.exceptions && callee.signature.call_conv.supports_exceptions();
        let (callee, args) = self.prepare(callee, false);
        let call = match self.indirectly(callee) {
            address if tries && (self.is_entry || self.c.bool()) => {
                return self.try_call(callee, address.map(|(_, address)| address), &args);
            }
            Some((signature, address)) => self.b.ins().call_indirect(signature, address, &args),
            None => self.b.ins().call(callee, &args),
        };
        for result in self.b.inst_results(call).to_vec() {
            self.part(|this| this.keep(result));
        }
    }

    /// Writes fields of a stack slot, calls, and then needs their addresses in registers.
    pub fn call_beside_fields(&mut self) {
        let mut slots = self.arrays.clone();
        slots.retain(|array| matches!(array.base, Base::Slot(..)));
        if slots.is_empty() {
            return self.call();
        }
        let slot = self.c.pick(&slots);
        let start = self.base_address(slot.base);
        let write = |this: &mut Self| {
            let offset = 4 * this.c.i32(1..SMALL / 4);
            let (field, value) =
                (this.with_number(Opcode::Iadd, start, offset.into()), this.at_hand(I32));
            this.b.ins().store(MemFlagsData::trusted(), value, field, 0);
            field
        };
        let fields: Vec<Value> = (0..self.c.u8(1..=4)).filter_map(|_| self.part(write)).collect();
        self.call();
        for field in fields {
            self.part(|this| {
                let test = this.condition(0);
                let chosen = this.b.ins().select(test, field, start);
                let word = this.b.ins().load(I32, MemFlagsData::trusted(), chosen, 0);
                this.mix(word);
            });
        }
    }

    /// Returns results that depend on `digest` and on every parameter, or makes a tail call.
    pub fn leave_callee(&mut self, mut digest: Value) {
        for input in self.inputs.clone() {
            if self.c.keep() {
                digest = self.fold(digest, input);
            }
        }
        let own = self.b.func.signature.clone();
        self.b.def_var(self.variables[0].0, digest);
        if own.returns.is_empty() && self.style.memory {
            let array = self.arrays[0];
            let address = self.base_address(array.base);
            self.b.ins().store(array.flags, digest, address, 0);
        }
        let tail =
            self.callees.last().filter(|callee| callee.signature.call_conv == CallConv::Tail);
        if let Some(callee) = tail.filter(|_| self.c.keep() & !self.c.one_in(4)) {
            let (callee, args) = self.prepare(callee, true);
            match self.indirectly(callee) {
                Some((signature, to)) => self.b.ins().return_call_indirect(signature, to, &args),
                None => self.b.ins().return_call(callee, &args),
            };
            return;
        }
        let results = own.returns.iter().enumerate().map(|(index, result)| match index {
            0 => self.spread(result.value_type, digest),
            _ => self.value(result.value_type, 1),
        });
        let results: Vec<Value> = results.collect();
        self.b.ins().return_(&results);
    }
}
