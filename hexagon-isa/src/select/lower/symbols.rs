//! The addresses of symbols, in fixed and in position-independent code.

use super::Lowering;
use super::call::Callee;
use crate::mir::{Access, Link, Reference, Symbol};
use crate::target::settings::Switch;
use crate::target::{Op, Reg, RelocTarget, Routine};
use cranelift_codegen::ir::{
    ExternalName, FuncRef, GlobalValue, GlobalValueData, InstructionData, KnownSymbol, LibCall,
    Opcode, Value,
};
use cranelift_codegen::settings::TlsModel;

/// The routine that stands behind a name, if one does.
pub(super) fn routine_named(name: &ExternalName) -> Option<Routine> {
    Some(match name {
        ExternalName::TestCase(name) => return Routine::from_symbol(name.raw()),
        ExternalName::LibCall(LibCall::CeilF32) => Routine::CeilF32,
        ExternalName::LibCall(LibCall::CeilF64) => Routine::CeilF64,
        ExternalName::LibCall(LibCall::FloorF32) => Routine::FloorF32,
        ExternalName::LibCall(LibCall::FloorF64) => Routine::FloorF64,
        ExternalName::LibCall(LibCall::TruncF32) => Routine::TruncF32,
        ExternalName::LibCall(LibCall::TruncF64) => Routine::TruncF64,
        ExternalName::LibCall(LibCall::NearestF32) => Routine::NearestF32,
        ExternalName::LibCall(LibCall::NearestF64) => Routine::NearestF64,
        ExternalName::LibCall(LibCall::FmaF32) => Routine::FmaF32,
        ExternalName::LibCall(LibCall::FmaF64) => Routine::FmaF64,
        _ => return None,
    })
}

/// A symbol plus an offset.
#[derive(Clone, Copy)]
pub(super) struct Named {
    pub symbol: Symbol,
    pub offset: i32,
    /// It is in the same linked image as this function.
    pub colocated: bool,
}

impl Lowering<'_> {
    pub(super) fn named(&mut self, name: &ExternalName, offset: i64, colocated: bool) -> Named {
        let routine = routine_named(name);
        let target =
            routine.map_or_else(|| RelocTarget::External(name.clone()), RelocTarget::Routine);
        Named {
            symbol: self.intern(target),
            offset: offset as i32,
            colocated: colocated || routine.is_some(),
        }
    }

    fn global(&mut self, global: GlobalValue) -> Option<Named> {
        match &self.clif.global_values[global] {
            GlobalValueData::Symbol { name, offset, colocated, .. } => {
                Some(self.named(name, offset.bits(), *colocated))
            }
            _ => None,
        }
    }

    /// The symbol that `value` is the address of, if that address can stand in an instruction.
    pub(super) fn absolute_symbol(&mut self, value: Value) -> Option<Named> {
        match self.data_of(value)? {
            InstructionData::UnaryGlobalValue { opcode: Opcode::SymbolValue, global_value }
                if !self.target.flags().is_pic() =>
            {
                self.global(global_value)
            }
            _ => None,
        }
    }

    pub(super) fn compute_linked(&mut self, op: Op, uses: &[Reg], offset: i32, link: Link) -> Reg {
        let inst = self.func.new_inst(op, uses, &[offset]);
        let access = Access::to_constant();
        self.push(if inst.accesses_memory() { inst.accessing(access) } else { inst }.linked(link));
        inst.def()
    }

    /// The address of something in the same image.
    pub(super) fn near_address(&mut self, link: Link, offset: i32) -> Reg {
        let op = if self.target.flags().is_pic() { Op::AddPc } else { Op::Set };
        self.compute_linked(op, &[], offset, link)
    }

    fn offset_table(&mut self) -> Reg {
        let table =
            self.named(&ExternalName::KnownSymbol(KnownSymbol::ElfGlobalOffsetTable), 0, true);
        self.compute_linked(Op::AddPc, &[], 0, Link::Symbol(table.symbol, Reference::Direct))
    }

    fn plus_offset(&mut self, address: Reg, offset: i32) -> Reg {
        if offset == 0 { address } else { self.compute(Op::AddImm, &[address], &[offset]) }
    }

    fn address_of(&mut self, Named { symbol, offset, colocated }: Named) -> Reg {
        if colocated || !self.target.flags().is_pic() {
            return self.near_address(Link::Symbol(symbol, Reference::Direct), offset);
        }
        let table = self.offset_table();
        let address =
            self.compute_linked(Op::LoadW, &[table], 0, Link::Symbol(symbol, Reference::Got));
        self.plus_offset(address, offset)
    }

    pub(super) fn global_address(&mut self, global: GlobalValue) -> Reg {
        match self.global(global) {
            Some(named) => self.address_of(named),
            None => self.fail("`symbol_value` of a global value that is no symbol"),
        }
    }

    pub(super) fn function_address(&mut self, function: FuncRef) -> Reg {
        let data = &self.clif.dfg.ext_funcs[function];
        let named = self.named(&data.name, 0, data.colocated);
        self.address_of(named)
    }

    /// How to call a symbol; or, if no call instruction can, its address.
    pub(super) fn callee(&mut self, named: Named) -> Callee {
        let preemptible = self.target.flags().is_pic() && !named.colocated;
        match (preemptible, self.target.is_on(Switch::LongCalls)) {
            (false, false) => Callee::Named(named.symbol, Reference::Direct),
            (false, true) => Callee::Named(named.symbol, Reference::Far),
            (true, false) => Callee::Named(named.symbol, Reference::Plt),
            (true, true) => Callee::At(self.address_of(named)),
        }
    }

    pub(super) fn tls_address(&mut self, global: GlobalValue) -> Reg {
        let Some(Named { symbol, offset, colocated }) = self.global(global) else {
            return self.fail("`tls_value` of a global value that is no symbol");
        };
        let link = |reference| Link::Symbol(symbol, reference);
        let flags = self.target.flags();
        if flags.is_pic() || flags.tls_model() == TlsModel::ElfGd {
            let table = self.offset_table();
            let entry = self.compute_linked(Op::AddImm, &[table], 0, link(Reference::TlsGot));
            let address = self.call_tls_lookup(symbol, entry);
            return self.plus_offset(address, offset);
        }
        let thread = self.compute(Op::GetUgp, &[], &[]);
        if colocated {
            return self.compute_linked(
                Op::AddImm,
                &[thread],
                offset,
                link(Reference::TlsLocalExec),
            );
        }
        let distance =
            self.compute_linked(Op::LoadWAbsolute, &[], 0, link(Reference::TlsInitialExec));
        let address = self.compute(Op::Add, &[thread, distance], &[]);
        self.plus_offset(address, offset)
    }
}
