//! Calls, in every convention. A callee takes a small array, a trip count, and anything after that.

use super::style::Style;
use super::{Choices, Generator};
use cranelift_codegen::ir::types::{I8, I16, I32};
use cranelift_codegen::ir::{AbiParam, ExtFuncData, ExternalName, FuncRef, Function};
use cranelift_codegen::ir::{InstBuilder, Opcode, SigRef, Signature, Type, Value};
use cranelift_codegen::isa::CallConv;

/// It often returns what `previous` does, so that it can end in a tail call of that.
pub fn random_signature(c: &mut Choices, style: &Style, previous: Option<&Function>) -> Signature {
    use CallConv::*;
    let call_conv = c.pick(&[SystemV, SystemV, Fast, Tail, Tail, Tail, PreserveAll]);
    let mut list = |counts: &[usize]| -> Vec<AbiParam> {
        let param = |c: &mut Choices, ty: Type| match (ty, c.u8(..3)) {
            (I8 | I16, 0) => AbiParam::new(ty).sext(),
            (I8 | I16, 1) => AbiParam::new(ty).uext(),
            _ => AbiParam::new(ty),
        };
        let types: Vec<Type> = (0..c.pick(counts)).map(|_| c.pick(&style.types)).collect();
        types.into_iter().map(|ty| param(c, ty)).collect()
    };
    let params = [vec![AbiParam::new(I32); 2], list(&[0, 1, 2, 3, 4, 5, 7, 11])].concat();
    let returns = list(if call_conv == PreserveAll { &[0] } else { &[0, 1, 1, 1, 2, 3, 7] });
    match previous.map(|function| &function.signature) {
        Some(previous) if previous.call_conv == Tail => Signature { params, ..previous.clone() },
        _ => Signature { params, returns, call_conv },
    }
}

impl Generator<'_, '_> {
    /// Declares `callee`, and works out its arguments. A tail call cannot pass a stack slot.
    fn prepare(&mut self, callee: &Function, is_tail: bool) -> (FuncRef, Vec<Value>) {
        let signature = self.b.import_signature(callee.signature.clone());
        let name = ExternalName::testcase(&callee.name.to_string()[1..]);
        let colocated = self.c.bool();
        let data = ExtFuncData { name, signature, colocated, patchable: false };

        let mut arrays = self.arrays.clone();
        arrays.retain(|array| !array.flags.readonly() && array.alignment >= self.style.alignment);
        let array = (!is_tail && !arrays.is_empty()).then(|| self.c.pick(&arrays));
        // A block joins the layout only with its first instruction.
        let entry = self.b.func.layout.entry_block().or(self.b.current_block());
        let own = self.b.block_params(entry.expect("it has begun"))[0];
        let pointer = array.map_or(own, |array| self.base_address(array.base));
        let mut args = vec![pointer, self.with_number(Opcode::Band, self.trips, 3)];
        for param in &callee.signature.params[2..] {
            let depth = self.c.u32(..2);
            args.push(self.value(param.value_type, depth));
        }
        (self.b.import_function(data), args)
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
