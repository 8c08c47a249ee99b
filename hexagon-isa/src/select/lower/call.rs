//! Both sides of a call: passing arguments and results where `abi` says.

use super::symbols::{Named, routine_named};
use super::{Lowering, context};
use crate::compiled::StackMapEntry;
use crate::error::Error;
use crate::mir::{Access, Call, Fixed, Inst, Link, Reference, Symbol};
use crate::target::abi::{self, Location, Locations};
use crate::target::settings::Switch;
use crate::target::{Class, Op, Reg, RegSet, RelocTarget, Routine, VECTOR_BYTES};
use alloc::vec::Vec;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{
    self, AbiParam, ArgumentExtension, ArgumentPurpose, ExternalName, InstructionData, LibCall,
    Signature, Type, Value,
};
use cranelift_codegen::isa::CallConv;
use smallvec::SmallVec;

/// A larger struct argument is copied by `memcpy`.
const MAX_INLINE_COPY: u32 = 32;

type Values = SmallVec<[Reg; 2]>;

#[derive(Clone, Copy)]
pub(super) enum Callee {
    Named(Symbol, Reference),
    At(Reg),
}

/// The words of `value`, each with its place.
fn placed(value: Reg, place: Reg) -> impl Iterator<Item = Fixed> {
    value.parts().zip(place.parts()).map(|(value, place)| Fixed { value, place })
}

impl Lowering<'_> {
    pub(super) fn receive_arguments(&mut self) {
        let mut entry = Call::default();
        if self.locations.result_bytes > 0 {
            self.result_pointer = self.receive(&mut entry, Reg::word(0));
        }
        let locations = self.locations.params.clone();
        let in_registers: Vec<Reg> =
            locations.iter().map(|&at| self.receive_at(&mut entry, at)).collect();
        self.push_call(Inst::new(Op::Entry, &[], &[]), entry);
        if self.func.frame.reads_return_address {
            self.return_address = self.compute(Op::GetLink, &[], &[]);
        }
        let values = self.clif.dfg.block_params(self.clif_block);
        for (index, (&value, param)) in values.iter().zip(&self.clif.signature.params).enumerate() {
            let reg = match (locations[index], param.purpose) {
                (Location::Reg(_), _) => in_registers[index],
                (Location::Memory(offset), purpose) => {
                    let offset = self.func.frame.incoming_offset() + offset as i32;
                    match purpose {
                        ArgumentPurpose::StructArgument(_) => {
                            self.compute(Op::AddImm, &[Reg::FP], &[offset])
                        }
                        _ => self.load_at(word_or_pair(param.value_type), Reg::FP, offset),
                    }
                }
            };
            let reg = self.assume_extended(reg, param);
            self.define(value, reg);
        }
    }

    fn receive(&mut self, call: &mut Call, place: Reg) -> Reg {
        let value = self.func.new_reg(place.class());
        call.results.extend(placed(value, place));
        value
    }

    fn receive_at(&mut self, call: &mut Call, location: Location) -> Reg {
        match location {
            Location::Reg(place) => self.receive(call, place),
            Location::Memory(_) => Reg::NONE,
        }
    }

    /// Tells the known-bits analysis that the other side of the call has extended `reg`.
    fn assume_extended(&mut self, reg: Reg, param: &AbiParam) -> Reg {
        let bits = param.value_type.bits() as i32;
        match param.extension {
            _ if !is_extended(param) => reg,
            _ if !self.target.is_on(Switch::RemoveExtends) => reg,
            ArgumentExtension::None => reg,
            ArgumentExtension::Sext => self.compute(Op::AssumeSext, &[reg], &[bits]),
            ArgumentExtension::Uext => self.compute(Op::AssumeZext, &[reg], &[bits]),
        }
    }

    fn extended(&mut self, value: Value, param: &AbiParam) -> Reg {
        match param.extension {
            ArgumentExtension::None => self.value(value),
            extension => context::extend(self, value, extension == ArgumentExtension::Sext),
        }
    }

    /// In an area that is aligned to 8 bytes.
    fn load_at(&mut self, ty: Type, base: Reg, offset: i32) -> Reg {
        match abi::is_hvx_type(ty) {
            true => self.load_vectors(abi::class_of(ty), base, offset, Access::unaligned()),
            false => self.compute(Op::load_of(ty.bytes()), &[base], &[offset]),
        }
    }

    fn store_at(&mut self, ty: Type, base: Reg, offset: i32, value: Reg) {
        match abi::is_hvx_type(ty) {
            true => self.store_vectors(value, base, offset, Access::unaligned()),
            false => self.push(Inst::new(Op::store_of(ty.bytes()), &[base, value], &[offset])),
        }
    }

    /// What a call may change. A routine uses no vector.
    fn clobbers(&self, convention: CallConv, routine: Option<Routine>) -> RegSet {
        let loses_vectors = self.target.is_on(Switch::Hvx) && routine.is_none();
        abi::clobbers(convention, routine) | if loses_vectors { RegSet::HVX } else { RegSet::EMPTY }
    }

    fn push_call(&mut self, inst: Inst, call: Call) {
        let call = self.func.calls.push(call);
        self.calls_so_far += 1;
        self.push(inst.linked(Link::Call(call)));
    }

    pub(super) fn lower_return(&mut self, values: &[Value]) {
        let mut call = Call { popped: self.locations.popped, ..Call::default() };
        for (index, (&value, param)) in values.iter().zip(&self.clif.signature.returns).enumerate()
        {
            let reg = self.extended(value, param);
            match self.locations.results[index] {
                Location::Reg(place) => call.args.extend(placed(reg, place)),
                Location::Memory(offset) => {
                    self.store_at(param.value_type, self.result_pointer, offset as i32, reg)
                }
            }
        }
        self.push_call(Inst::new(Op::Return, &[], &[]), call);
    }

    fn push_transfer(&mut self, callee: Callee, mut call: Call) {
        if self.target.flags().enable_pinned_reg() {
            // Any callee may set it.
            call.clobbers.insert(Reg::PINNED);
        }
        let inst = match callee {
            Callee::Named(symbol, reference) => {
                call.clobbers |= match reference {
                    Reference::Direct if self.target.flags().is_pic() => abi::THUNK_CLOBBERS,
                    Reference::Direct | Reference::Far => RegSet::EMPTY,
                    _ => abi::PLT_CLOBBERS,
                };
                call.callee = Some((symbol, reference));
                Inst::branch_to(Op::Call, reference)
            }
            Callee::At(address) => Inst::new(Op::Callr, &[address], &[]),
        };
        self.push_call(inst, call);
    }

    /// A call with all its arguments in registers, from r0 up, and one result.
    fn simple_call(
        &mut self,
        callee: Callee,
        clobbers: RegSet,
        args: &[Reg],
        result: Class,
    ) -> Reg {
        let mut call = Call { clobbers, ..Call::default() };
        for &arg in args {
            call.args.extend(placed(arg, Reg::new(arg.class(), call.args.len() as u32)));
        }
        let result = self.receive(&mut call, Reg::new(result, 0));
        self.push_transfer(callee, call);
        result
    }

    /// For the routines whose result is of the same class as their arguments.
    pub(super) fn call_routine(&mut self, routine: Routine, args: &[Reg]) -> Reg {
        let symbol = self.intern(RelocTarget::Routine(routine));
        let callee = self.callee(Named { symbol, offset: 0, colocated: true });
        self.simple_call(
            callee,
            abi::clobbers(CallConv::Tail, Some(routine)),
            args,
            args[0].class(),
        )
    }

    fn call_c(&mut self, callee: Callee, args: &[Reg]) -> Reg {
        self.simple_call(callee, self.clobbers(CallConv::SystemV, None), args, Class::Word)
    }

    pub(super) fn call_tls_lookup(&mut self, symbol: Symbol, entry: Reg) -> Reg {
        let is_far = self.target.is_on(Switch::LongCalls);
        let reference = if is_far { Reference::TlsFarPlt } else { Reference::TlsPlt };
        self.call_c(Callee::Named(symbol, reference), &[entry])
    }

    /// Copies a struct argument, whose alignment is not known, to the outgoing arguments.
    fn copy_struct(&mut self, from: Reg, base: Reg, offset: i32, bytes: u32) {
        if bytes > MAX_INLINE_COPY {
            let to = self.compute(Op::AddImm, &[base], &[offset]);
            let size = self.compute(Op::Set, &[], &[bytes as i32]);
            let colocated = self.target.flags().use_colocated_libcalls();
            let memcpy = self.named(&ExternalName::LibCall(LibCall::Memcpy), 0, colocated);
            let callee = self.callee(memcpy);
            self.call_c(callee, &[to, from, size]);
            return;
        }
        let mut done = 0;
        while done < bytes {
            let ty = if bytes - done >= 4 { I32 } else { ir::types::I8 };
            let load = self.func.new_inst(Op::load_of(ty.bytes()), &[from], &[done as i32]);
            self.push(load.accessing(Access { unaligned: ty == I32, ..Access::default() }));
            self.store_at(ty, base, offset + done as i32, load.def());
            done += ty.bytes();
        }
    }

    /// Stores the stack arguments from `base + start` up, and gives `call` the others.
    fn pass_arguments(
        &mut self,
        call: &mut Call,
        (signature, locations): (&Signature, &Locations),
        args: &[Value],
        (base, start): (Reg, i32),
    ) {
        for ((&value, param), &location) in
            args.iter().zip(&signature.params).zip(&locations.params)
        {
            let reg = self.extended(value, param);
            match (location, param.purpose) {
                (Location::Reg(place), _) => call.args.extend(placed(reg, place)),
                (Location::Memory(offset), ArgumentPurpose::StructArgument(bytes)) => {
                    self.copy_struct(reg, base, offset as i32, bytes);
                }
                (Location::Memory(offset), _) => {
                    self.store_at(word_or_pair(param.value_type), base, start + offset as i32, reg);
                }
            }
        }
    }

    pub(super) fn lower_call(&mut self, inst: ir::Inst) -> Result<(), Error> {
        let dfg = &self.clif.dfg;
        let signature = dfg.call_signature(inst).ok_or_else(|| self.cannot_lower(inst))?;
        let signature = &dfg.signatures[signature];
        let (callee, routine, args) = match dfg.insts[inst] {
            InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. } => {
                let callee = &dfg.ext_funcs[func_ref];
                if callee.patchable {
                    return Err(Error::unsupported("a call of a `patchable` function", None));
                }
                if let Some(intrinsic) = self.intrinsic(&callee.name) {
                    self.lower_intrinsic(inst, &intrinsic);
                    return Ok(());
                }
                let named = self.named(&callee.name, 0, callee.colocated);
                (self.callee(named), routine_named(&callee.name), dfg.inst_args(inst))
            }
            _ => (Callee::At(self.value(dfg.inst_args(inst)[0])), None, &dfg.inst_args(inst)[1..]),
        };
        let locations = Locations::of(signature)?;
        if dfg.insts[inst].opcode().is_return() {
            return self.lower_tail_call(callee, signature, &locations, args);
        }

        let mut call = Call {
            clobbers: self.clobbers(signature.call_conv, routine),
            aligns_stack: locations.aligns_stack,
            popped: locations.popped,
            stack_map: self.stack_map(inst)?,
            ..Call::default()
        };
        let mut base = Reg::SP;
        if locations.aligns_stack {
            let within = self.compute(Op::AddImm, &[Reg::SP], &[VECTOR_BYTES - 1]);
            base = self.compute(Op::AndImm, &[within], &[-VECTOR_BYTES]);
        }
        self.pass_arguments(&mut call, (signature, &locations), args, (base, 0));
        let mut area = 0;
        if locations.result_bytes > 0 {
            area = self.func.frame.reserve(locations.result_bytes.into(), 8)? as i32;
            let address = self.compute(Op::AddImm, &[Reg::SP], &[area]);
            call.args.extend(placed(address, Reg::word(0)));
        }
        let in_registers: Values =
            locations.results.iter().map(|&at| self.receive_at(&mut call, at)).collect();
        let results = |this: &mut Self| -> Values {
            let all = signature.returns.iter().zip(&locations.results).zip(in_registers);
            all.map(|((param, &location), reg)| match location {
                Location::Reg(_) => this.assume_extended(reg, param),
                Location::Memory(offset) => {
                    this.load_at(param.value_type, Reg::SP, area + offset as i32)
                }
            })
            .collect()
        };

        if let Some(table) = dfg.insts[inst].exception_table() {
            let table = &dfg.exception_tables[table];
            call.catches = self.catches(table)?;
            if table.all_branches().len() > 1 {
                call.clobbers |= abi::ALLOCATABLE;
            }
            // A payload arrives where a result would, and the edge tells which it is.
            let payloads = [0, 1].map(Reg::word).map(|place| {
                let result =
                    call.results.iter().find(|result| result.place == place).map(|r| r.value);
                result.unwrap_or_else(|| self.receive(&mut call, place))
            });
            self.push_transfer(callee, call);
            self.resume(table, payloads, results);
        } else {
            self.push_transfer(callee, call);
            for (&value, reg) in dfg.inst_results(inst).iter().zip(results(self)) {
                self.define(value, reg);
            }
        }
        Ok(())
    }

    /// The callee's stack arguments end where this function's did, since it pops them in its stead.
    fn lower_tail_call(
        &mut self,
        callee: Callee,
        signature: &Signature,
        locations: &Locations,
        args: &[Value],
    ) -> Result<(), Error> {
        let mut params = signature.params.iter().chain(&self.clif.signature.params);
        if params.any(|param| matches!(param.purpose, ArgumentPurpose::StructArgument(_))) {
            return Err(Error::unsupported(
                "a tail call to or from a function with an `sarg` parameter",
                None,
            ));
        }
        let mut results = self.clif.signature.returns.iter().zip(&signature.returns);
        if results.any(|(own, callee)| is_extended(own) && own.extension != callee.extension) {
            return Err(Error::unsupported(
                "a tail call whose callee does not extend a result as this function must",
                None,
            ));
        }
        let start = self.func.frame.incoming_offset() + self.locations.stack_bytes as i32
            - locations.stack_bytes as i32;
        let mut call = Call { popped: locations.popped, ..Call::default() };
        self.pass_arguments(&mut call, (signature, locations), args, (Reg::FP, start));
        if locations.result_bytes > 0 {
            call.args.extend(placed(self.result_pointer, Reg::word(0)));
        }
        match callee {
            Callee::Named(symbol, reference) => call.callee = Some((symbol, reference)),
            Callee::At(address) => call.args.extend(placed(address, abi::TAIL_CALL_TARGET)),
        }
        self.push_call(Inst::new(Op::TailCall, &[], &[]), call);
        Ok(())
    }

    fn stack_map(&self, inst: ir::Inst) -> Result<Vec<StackMapEntry>, Error> {
        let entries = self.clif.dfg.user_stack_map_entries(inst).into_iter().flatten();
        let entries = entries.map(|entry| {
            if !self.clif.sized_stack_slots.is_valid(entry.slot) {
                return Err(Error::unsupported(
                    "a stack map entry in a slot that is not declared",
                    None,
                ));
            }
            let start = self.slot_offset(entry.slot).ok_or_else(|| {
                let what = "a stack map entry in a slot that is aligned to more than 8 bytes, \
                            and whose address is put to other uses than loads and stores";
                Error::unsupported(what, None)
            })?;
            Ok(StackMapEntry { ty: entry.ty, sp_offset: (start as u32).wrapping_add(entry.offset) })
        });
        entries.collect()
    }
}

/// A stack argument takes a whole word or pair.
fn word_or_pair(ty: Type) -> Type {
    if ty.bytes() > 4 { ty } else { I32 }
}

/// Whether the bits of its register above `param` have a meaning.
fn is_extended(param: &AbiParam) -> bool {
    let is_narrow = param.value_type.is_int() && param.value_type.bits() < 32;
    is_narrow && param.extension != ArgumentExtension::None
}
