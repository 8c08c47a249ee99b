//! Functions and data gathered under their names: the input of the linker and of the ELF writer.
//!
//! Everything is checked as it is added, so that both can take their input on trust.

mod data;
mod stack;
mod symbol;

pub use data::Data;
pub use stack::StackUsage;
pub(crate) use symbol::GLOBAL_OFFSET_TABLE;
pub use symbol::{Linkage, Symbol};

use crate::backend::Backend;
use crate::compiled::CompiledFunction;
use crate::error::Error;
use crate::target::reloc::Quantity;
use crate::target::{Reloc, RelocKind, RelocTarget, Routine};
use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::ToString;
use alloc::vec::Vec;
use cranelift_codegen::entity::{PrimaryMap, entity_impl};
use cranelift_codegen::ir::{self, ExternalName};

/// The packet `{ nop }`, which fills the gaps between functions.
pub(crate) const NOP_PACKET: [u8; 4] = 0x7f00_c000_u32.to_le_bytes();

/// The alignment of a function's jump tables and constants.
pub(crate) const FUNCTION_DATA_ALIGNMENT: u32 = 8;

/// Compiled functions and data objects that refer to each other by name, with the routines that
/// they call. It can be written as an object file, linked for an address, or loaded by the JIT.
/// A name that is used and not defined is an import.
#[derive(Clone, Debug)]
pub struct Program {
    backend: Backend,
    ids: BTreeMap<Symbol, SymbolId>,
    pub(crate) symbols: PrimaryMap<SymbolId, SymbolEntry>,
    pub(crate) functions: Vec<Function>,
    pub(crate) objects: Vec<DataObject>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SymbolId(u32);
entity_impl!(SymbolId, "symbol");

#[derive(Clone, Debug)]
pub(crate) struct SymbolEntry {
    pub symbol: Symbol,
    pub linkage: Linkage,
    pub definition: Option<Definition>,
}

/// An index into [`Program::functions`] or [`Program::objects`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Definition {
    Function(usize),
    Object(usize),
}

#[derive(Clone, Debug)]
pub(crate) struct Function {
    pub id: SymbolId,
    pub compiled: CompiledFunction,
    pub code_fixups: Vec<Fixup>,
    pub data_fixups: Vec<Fixup>,
    #[cfg_attr(not(feature = "object"), expect(dead_code))]
    pub is_routine: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct DataObject {
    pub id: SymbolId,
    pub data: Data,
    pub fixups: Vec<Fixup>,
}

/// A [`Reloc`] whose target has been looked up.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fixup {
    pub offset: u32,
    pub kind: RelocKind,
    pub target: Target,
    pub addend: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Target {
    Symbol(SymbolId),
    /// The code of the function that has the relocation.
    Code,
    /// Its jump tables and constants.
    Data,
}

/// Says which symbol a function means by a name.
pub(crate) type Namer<'a> = &'a dyn Fn(&ExternalName) -> Result<Symbol, Error>;

impl Program {
    /// An empty program, for functions that `backend` compiles.
    pub fn new(backend: &Backend) -> Self {
        Self {
            backend: backend.clone(),
            ids: BTreeMap::new(),
            symbols: PrimaryMap::new(),
            functions: Vec::new(),
            objects: Vec::new(),
        }
    }

    /// The backend that it was made for.
    pub fn backend(&self) -> &Backend {
        &self.backend
    }

    /// Adds `compiled`, which is the code of `func`, under the name of `func`. Compiles and adds
    /// the routines that it calls too, unless they are here already.
    pub fn add_function(
        &mut self,
        func: &ir::Function,
        compiled: CompiledFunction,
    ) -> Result<(), Error> {
        let id = self.intern((&func.name).into());
        self.define_function(id, compiled, &|name| Symbol::external(name, &func.params), false)
    }

    /// Adds a data object.
    pub fn add_data(&mut self, symbol: impl Into<Symbol>, data: Data) -> Result<(), Error> {
        let id = self.intern(symbol.into());
        self.define_data(id, data)
    }

    /// Changes a symbol's linkage from [`Linkage::Export`], before or after it is defined.
    pub fn set_linkage(&mut self, symbol: impl Into<Symbol>, linkage: Linkage) {
        let id = self.intern(symbol.into());
        self.symbols[id].linkage = linkage;
    }

    pub(crate) fn intern(&mut self, symbol: Symbol) -> SymbolId {
        *self.ids.entry(symbol).or_insert_with_key(|symbol| {
            let (symbol, linkage) = (symbol.clone(), Linkage::default());
            self.symbols.push(SymbolEntry { symbol, linkage, definition: None })
        })
    }

    pub(crate) fn define_function(
        &mut self,
        id: SymbolId,
        mut compiled: CompiledFunction,
        namer: Namer,
        is_routine: bool,
    ) -> Result<(), Error> {
        compiled.alignment = compiled.alignment.max(4);
        self.check_definition(id, compiled.alignment, compiled.code.len())?;
        if !compiled.code.len().is_multiple_of(4) {
            return Err(self.malformed(id, "its code is not a whole number of words"));
        }
        let code_fixups = self.fixups(id, &compiled.relocs, compiled.code.len(), namer)?;
        let data_fixups = self.fixups(id, &compiled.data_relocs, compiled.data.len(), namer)?;
        let routines: Vec<Routine> = (compiled.relocs.iter().chain(&compiled.data_relocs))
            .filter_map(|reloc| match reloc.target {
                RelocTarget::Routine(routine) => Some(routine),
                _ => None,
            })
            .collect();

        self.symbols[id].definition = Some(Definition::Function(self.functions.len()));
        self.functions.push(Function { id, compiled, code_fixups, data_fixups, is_routine });
        routines.into_iter().try_for_each(|routine| self.add_routine(routine))
    }

    fn add_routine(&mut self, routine: Routine) -> Result<(), Error> {
        let id = self.intern(routine.symbol().into());
        if self.symbols[id].definition.is_some() {
            return Ok(());
        }
        self.symbols[id].linkage = Linkage::Hidden;
        let compiled = self.backend.compile_routine(routine)?;
        let params = ir::Function::new().params;
        self.define_function(id, compiled, &|name| Symbol::external(name, &params), true)
    }

    pub(crate) fn define_data(&mut self, id: SymbolId, mut data: Data) -> Result<(), Error> {
        self.check_definition(id, data.alignment, data.size)?;
        let mut fixups = Vec::with_capacity(data.pointers.len());
        for (offset, symbol, addend) in core::mem::take(&mut data.pointers) {
            self.check_offset(id, offset, data.size)?;
            let target = Target::Symbol(self.intern(symbol));
            fixups.push(Fixup { offset, kind: RelocKind::Abs32, target, addend });
        }
        if !fixups.is_empty() {
            data.bytes.resize(data.size, 0);
        }
        self.symbols[id].definition = Some(Definition::Object(self.objects.len()));
        self.objects.push(DataObject { id, data, fixups });
        Ok(())
    }

    fn fixups(
        &mut self,
        owner: SymbolId,
        relocs: &[Reloc],
        size: usize,
        namer: Namer,
    ) -> Result<Vec<Fixup>, Error> {
        let fixup = |&Reloc { offset, kind, ref target, addend }: &Reloc| {
            self.check_offset(owner, offset, size)?;
            let target = match target {
                RelocTarget::External(name) => Target::Symbol(self.intern(namer(name)?)),
                RelocTarget::Routine(name) => Target::Symbol(self.intern(name.symbol().into())),
                _ if !matches!(kind.quantity(), Quantity::Address | Quantity::Distance) => {
                    return Err(self.malformed(owner, "a GOT or TLS relocation has no symbol"));
                }
                RelocTarget::Code => Target::Code,
                RelocTarget::Data => Target::Data,
            };
            Ok(Fixup { offset, kind, target, addend })
        };
        relocs.iter().map(fixup).collect()
    }

    fn check_definition(&self, id: SymbolId, alignment: u32, size: usize) -> Result<(), Error> {
        if self.symbols[id].definition.is_some() {
            Err(Error::DuplicateSymbol(self.symbols[id].symbol.to_string()))
        } else if !alignment.is_power_of_two() {
            Err(self.malformed(id, "its alignment is not a power of two"))
        } else if i32::try_from(size).is_err() {
            Err(self.malformed(id, "it takes 2 GiB or more"))
        } else {
            Ok(())
        }
    }

    fn check_offset(&self, id: SymbolId, offset: u32, size: usize) -> Result<(), Error> {
        if u64::from(offset) + 4 > size as u64 {
            return Err(self.malformed(id, &format!("the relocation at {offset} is past its end")));
        }
        Ok(())
    }

    /// Checks that a reference treats its target as thread-local only if it is. An import can be
    /// either.
    pub(crate) fn check_reference(&self, fixup: &Fixup) -> Result<(), Error> {
        let Target::Symbol(id) = fixup.target else { return Ok(()) };
        let thread_local = match self.symbols[id].definition {
            None => return Ok(()),
            Some(Definition::Function(_)) => false,
            Some(Definition::Object(index)) => self.objects[index].data.thread_local,
        };
        match (thread_local, fixup.kind.is_thread_local()) {
            (true, false) => Err(self.malformed(id, "it is thread-local, but used as if not")),
            (false, true) => Err(self.malformed(id, "it is used as thread-local, but is not")),
            _ => Ok(()),
        }
    }

    /// Every relocation in the program.
    pub(crate) fn all_fixups(&self) -> impl Iterator<Item = &Fixup> {
        let functions = self.functions.iter();
        let of_functions = functions.flat_map(|f| f.code_fixups.iter().chain(&f.data_fixups));
        of_functions.chain(self.objects.iter().flat_map(|object| &object.fixups))
    }

    pub(crate) fn malformed(&self, id: SymbolId, why: &str) -> Error {
        Error::Link(format!("`{}`: {why}", self.symbols[id].symbol))
    }
}
