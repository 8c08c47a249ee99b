//! What a module becomes.

use super::ObjectModule;
use crate::error::Error;
use crate::output::object::{Elf, link_error};
use alloc::vec::Vec;
use cranelift_codegen::entity::PrimaryMap;
use cranelift_module::{DataId, FuncId, FuncOrDataId};
use object::write::{Object, SymbolId};

/// A finished module.
#[derive(Debug)]
pub struct ObjectProduct {
    /// The object, to which a front end may add sections of its own.
    pub object: Object<'static>,
    functions: PrimaryMap<FuncId, SymbolId>,
    data_objects: PrimaryMap<DataId, SymbolId>,
    /// `cranelift-object`'s `finish` returns no error, so one waits here for `emit`.
    outcome: Result<(), Error>,
}

impl ObjectProduct {
    pub(super) fn new(module: ObjectModule) -> Self {
        let names = &module.names;
        let mut elf = Elf::new(&module.program);
        let filled = elf.fill(&module.options);

        let functions = names.functions.iter().map(|(id, s)| (FuncOrDataId::Func(id), *s));
        let data = names.data_objects.iter().map(|(id, s)| (FuncOrDataId::Data(id), *s));
        let missing = (functions.chain(data))
            .filter(|&(_, symbol)| module.program.symbols[symbol].definition.is_none())
            .map(|(id, _)| module.declaration(id))
            .find(|(_, linkage)| linkage.requires_definition());
        Self {
            functions: names.functions.values().map(|&symbol| elf.symbols[symbol]).collect(),
            data_objects: names.data_objects.values().map(|&symbol| elf.symbols[symbol]).collect(),
            object: elf.object,
            outcome: missing.map_or(filled, |(name, _)| Err(Error::UndefinedSymbol(name))),
        }
    }

    /// The object's symbol for a function of this module.
    pub fn function_symbol(&self, id: FuncId) -> SymbolId {
        self.functions[id]
    }

    /// The object's symbol for a data object of this module.
    pub fn data_symbol(&self, id: DataId) -> SymbolId {
        self.data_objects[id]
    }

    /// Returns the bytes of the object file. Fails if something that was declared as local, hidden
    /// or exported was never defined.
    pub fn emit(self) -> Result<Vec<u8>, Error> {
        self.outcome?;
        self.object.write().map_err(link_error)
    }
}
