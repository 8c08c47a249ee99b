//! [`cranelift_module::Module`] for Hexagon ELF, under the names that `cranelift-object` uses.
//!
//! Stock Cranelift does not let another crate implement its `TargetIsa`, which has three effects. An
//! [`IsaAdapter`] lifts the first two.
//! - [`Module::isa`] panics. Use [`Module::target_config`] or [`ObjectModule::backend`].
//! - `Context::compiled_code` stays `None`. Use [`ObjectModule::compiled`].
//! - [`Module::define_function_bytes`] takes only `Abs4` relocations.
#![expect(clippy::result_large_err, reason = "`ModuleError` is Cranelift's")]

mod product;

pub use ::object;
pub use product::ObjectProduct;

use super::object::{LineTable, Options};
use super::program::{Data, Definition, Linkage, Program, Symbol, SymbolId};
use crate::backend::Backend;
use crate::compiled::CompiledFunction;
use crate::error::Error;
use crate::mir::Scratch;
use crate::target::{Intrinsic, Reloc, RelocKind, RelocTarget};
use alloc::boxed::Box;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::entity::PrimaryMap;
use cranelift_codegen::ir::{ExternalName, Function, LibCall, Signature};
use cranelift_codegen::isa::{TargetFrontendConfig, TargetIsa};
use cranelift_codegen::{CodegenResult, Context, binemit};
use cranelift_module::{
    self as upstream, DataDescription, DataId, FuncId, FuncOrDataId, Init, Module,
    ModuleDeclarations, ModuleError, ModuleReloc, ModuleRelocTarget, ModuleResult,
};

type LibCallNames = Box<dyn Fn(LibCall) -> String + Send + Sync>;

/// A `TargetIsa` for the backend, which takes a patched Cranelift. The crate `hexagon-target-isa` has one.
pub trait IsaAdapter: Send + Sync {
    /// What [`Module::isa`] gives.
    fn isa(&self) -> &dyn TargetIsa;

    /// Makes `compiled`, which is the code of `context.func`, the context's `compiled_code`.
    fn record(&self, context: &mut Context, compiled: &CompiledFunction) -> CodegenResult<()>;
}

/// The choices that an [`ObjectModule`] is made with.
pub struct ObjectBuilder {
    backend: Backend,
    options: Options,
    libcall_names: LibCallNames,
    adapter: Option<Box<dyn IsaAdapter>>,
}

impl ObjectBuilder {
    /// Starts a module whose source file is called `name`. `libcall_names` is usually
    /// [`cranelift_module::default_libcall_names`].
    pub fn new(
        backend: Backend,
        name: impl Into<Vec<u8>>,
        libcall_names: Box<dyn Fn(LibCall) -> String + Send + Sync>,
    ) -> ModuleResult<Self> {
        let name = String::from_utf8(name.into()).map_err(|e| ModuleError::Backend(e.into()))?;
        let options = Options { file_name: Some(name), ..Options::default() };
        Ok(Self { backend, options, libcall_names, adapter: None })
    }

    /// Gives the module a `TargetIsa`.
    pub fn adapter(&mut self, adapter: Box<dyn IsaAdapter>) -> &mut Self {
        self.adapter = Some(adapter);
        self
    }

    /// Whether each function gets a section of its own.
    pub fn per_function_section(&mut self, on: bool) -> &mut Self {
        self.options.function_sections = on;
        self
    }

    /// Whether each data object gets a section of its own.
    pub fn per_data_object_section(&mut self, on: bool) -> &mut Self {
        self.options.data_sections = on;
        self
    }
}

/// A [`Module`] that becomes a Hexagon ELF object.
pub struct ObjectModule {
    program: Program,
    options: Options,
    names: Names,
    scratch: Scratch,
    adapter: Option<Box<dyn IsaAdapter>>,
}

/// What the module's numbers stand for.
struct Names {
    declarations: ModuleDeclarations,
    functions: PrimaryMap<FuncId, SymbolId>,
    data_objects: PrimaryMap<DataId, SymbolId>,
    libcalls: LibCallNames,
}

impl Names {
    /// Namespace 0 has the functions and namespace 1 the data, by `cranelift-module`'s convention.
    fn user(&self, namespace: u32, index: u32) -> Result<Symbol, Error> {
        let (function, data) = (FuncId::from_u32(index), DataId::from_u32(index));
        let name = match namespace {
            0 if self.functions.is_valid(function) => {
                self.declarations.get_function_decl(function).linkage_name(function)
            }
            1 if self.data_objects.is_valid(data) => {
                self.declarations.get_data_decl(data).linkage_name(data)
            }
            _ => return Err(Error::UndefinedSymbol(Symbol::User(namespace, index).to_string())),
        };
        Ok(name.into_owned().into())
    }

    /// The backend knows an intrinsic by its name, and a module gives only numbers.
    fn spell_out_intrinsics(&self, func: &mut Function) {
        for callee in func.stencil.dfg.ext_funcs.values_mut() {
            let ExternalName::User(reference) = callee.name else { continue };
            let user =
                func.params.user_named_funcs().get(reference).filter(|user| user.namespace == 0);
            let id = user
                .map(|user| FuncId::from_u32(user.index))
                .filter(|&id| self.functions.is_valid(id));
            let declared = id.map(|id| self.declarations.get_function_decl(id));
            let import = declared
                .filter(|it| it.linkage == upstream::Linkage::Import)
                .and_then(|it| it.name.as_ref());
            if let Some(name) = import.filter(|name| name.starts_with(Intrinsic::PREFIX)) {
                callee.name = ExternalName::testcase(name);
            }
        }
    }

    /// The symbol that a relocation refers to, and the offset from it.
    fn target(&self, reloc: &ModuleReloc) -> Result<(Symbol, i32), Error> {
        let (symbol, offset) = match reloc.name {
            ModuleRelocTarget::User { namespace, index } => (self.user(namespace, index)?, 0),
            ModuleRelocTarget::FunctionOffset(id, offset) => (self.user(0, id.as_u32())?, offset),
            ModuleRelocTarget::LibCall(libcall) => ((self.libcalls)(libcall).into(), 0),
            ModuleRelocTarget::KnownSymbol(known) => (Symbol::known(known)?, 0),
        };
        if reloc.kind != binemit::Reloc::Abs4 {
            return Err(Error::unsupported(format!("the relocation {}", reloc.kind), None));
        }
        // Addresses wrap at 32 bits.
        Ok((symbol, reloc.addend.wrapping_add(offset.into()) as i32))
    }
}

impl ObjectModule {
    /// An empty module.
    pub fn new(builder: ObjectBuilder) -> Self {
        let names = Names {
            declarations: ModuleDeclarations::default(),
            functions: PrimaryMap::new(),
            data_objects: PrimaryMap::new(),
            libcalls: builder.libcall_names,
        };
        let program = Program::new(&builder.backend);
        Self {
            program,
            options: builder.options,
            names,
            scratch: Scratch::default(),
            adapter: builder.adapter,
        }
    }

    /// The backend that compiles its functions.
    pub fn backend(&self) -> &Backend {
        self.program.backend()
    }

    /// The code, traps and stack maps of a function that has been defined.
    pub fn compiled(&self, id: FuncId) -> Option<&CompiledFunction> {
        match self.program.symbols[*self.names.functions.get(id)?].definition? {
            Definition::Function(index) => Some(&self.program.functions[index].compiled),
            Definition::Object(_) => None,
        }
    }

    /// Has the object carry DWARF line tables, for the source locations in `lines`.
    pub fn set_line_table(&mut self, lines: LineTable) {
        self.options.lines = Some(lines);
    }

    /// All that is defined so far, to [link](crate::link) or [load](crate::jit) without a file.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Makes the object. [`ObjectProduct::emit`] reports anything that went wrong.
    pub fn finish(self) -> ObjectProduct {
        ObjectProduct::new(self)
    }

    /// Records a declaration, which may be a second one with another linkage.
    fn declare(&mut self, id: FuncOrDataId) {
        let (name, linkage) = self.declaration(id);
        let symbol = self.program.intern(name.into());
        self.program.symbols[symbol].linkage = match linkage {
            upstream::Linkage::Import | upstream::Linkage::Export => Linkage::Export,
            upstream::Linkage::Local => Linkage::Local,
            upstream::Linkage::Hidden => Linkage::Hidden,
            upstream::Linkage::Preemptible => Linkage::Preemptible,
        };
        let Names { functions, data_objects, .. } = &mut self.names;
        match id {
            FuncOrDataId::Func(id) if !functions.is_valid(id) => _ = functions.push(symbol),
            FuncOrDataId::Data(id) if !data_objects.is_valid(id) => _ = data_objects.push(symbol),
            _ => {}
        }
    }

    fn declaration(&self, id: FuncOrDataId) -> (String, upstream::Linkage) {
        match id {
            FuncOrDataId::Func(id) => {
                let declaration = self.names.declarations.get_function_decl(id);
                (declaration.linkage_name(id).into_owned(), declaration.linkage)
            }
            FuncOrDataId::Data(id) => {
                let declaration = self.names.declarations.get_data_decl(id);
                (declaration.linkage_name(id).into_owned(), declaration.linkage)
            }
        }
    }

    /// The symbol of `id`, if it is this module's to define and has not been.
    fn definable(&self, id: FuncOrDataId) -> ModuleResult<SymbolId> {
        let symbol = match id {
            FuncOrDataId::Func(id) => self.names.functions.get(id),
            FuncOrDataId::Data(id) => self.names.data_objects.get(id),
        };
        let &symbol = symbol.ok_or_else(|| ModuleError::Undeclared(format!("{id:?}")))?;
        match self.declaration(id) {
            (name, upstream::Linkage::Import) => Err(ModuleError::InvalidImportDefinition(name)),
            (name, _) if self.program.symbols[symbol].definition.is_some() => {
                Err(ModuleError::DuplicateDefinition(name))
            }
            _ => Ok(symbol),
        }
    }
}

impl Module for ObjectModule {
    /// # Panics
    ///
    /// Unless there is an [`IsaAdapter`]. A stand-in for another machine would make code for that machine without a word.
    fn isa(&self) -> &dyn TargetIsa {
        let advice = "Hexagon has no `TargetIsa`: use `target_config()` or `ObjectModule::backend()`, or make the module with `hexagon_target_isa::object_builder`";
        self.adapter.as_ref().expect(advice).isa()
    }

    fn declarations(&self) -> &ModuleDeclarations {
        &self.names.declarations
    }

    fn target_config(&self) -> TargetFrontendConfig {
        self.backend().frontend_config()
    }

    fn make_context(&self) -> Context {
        let mut context = Context::new();
        self.clear_context(&mut context);
        context
    }

    fn clear_context(&self, context: &mut Context) {
        context.clear();
        self.clear_signature(&mut context.func.signature);
    }

    fn make_signature(&self) -> Signature {
        Signature::new(self.target_config().default_call_conv)
    }

    fn clear_signature(&self, signature: &mut Signature) {
        signature.clear(self.target_config().default_call_conv);
    }

    fn declare_function(
        &mut self,
        name: &str,
        linkage: upstream::Linkage,
        signature: &Signature,
    ) -> ModuleResult<FuncId> {
        let (id, _) = self.names.declarations.declare_function(name, linkage, signature)?;
        self.declare(FuncOrDataId::Func(id));
        Ok(id)
    }

    fn declare_anonymous_function(&mut self, signature: &Signature) -> ModuleResult<FuncId> {
        let id = self.names.declarations.declare_anonymous_function(signature)?;
        self.declare(FuncOrDataId::Func(id));
        Ok(id)
    }

    fn declare_data(
        &mut self,
        name: &str,
        linkage: upstream::Linkage,
        writable: bool,
        tls: bool,
    ) -> ModuleResult<DataId> {
        let declarations = &mut self.names.declarations;
        // `ModuleDeclarations` would panic at this.
        if let Some(FuncOrDataId::Data(id)) = declarations.get_name(name)
            && declarations.get_data_decl(id).tls != tls
        {
            return Err(ModuleError::IncompatibleDeclaration(name.into()));
        }
        let (id, _) = declarations.declare_data(name, linkage, writable, tls)?;
        self.declare(FuncOrDataId::Data(id));
        let symbol = &self.program.symbols[self.names.data_objects[id]];
        if let Some(Definition::Object(index)) = symbol.definition {
            self.program.objects[index].data.writable |= writable;
        }
        Ok(id)
    }

    fn declare_anonymous_data(&mut self, writable: bool, tls: bool) -> ModuleResult<DataId> {
        let id = self.names.declarations.declare_anonymous_data(writable, tls)?;
        self.declare(FuncOrDataId::Data(id));
        Ok(id)
    }

    fn define_function_with_control_plane(
        &mut self,
        id: FuncId,
        context: &mut Context,
        _: &mut ControlPlane,
    ) -> ModuleResult<()> {
        let symbol = self.definable(FuncOrDataId::Func(id))?;
        self.names.spell_out_intrinsics(&mut context.func);
        let compiled = self.program.backend().compile_with(context, &mut self.scratch, &mut ())?;
        if let Some(adapter) = &self.adapter {
            adapter.record(context, &compiled)?;
        }
        let namer = |name: &ExternalName| match name {
            ExternalName::LibCall(libcall) => Ok((self.names.libcalls)(*libcall).into()),
            _ => match Symbol::external(name, &context.func.params)? {
                Symbol::User(namespace, index) => self.names.user(namespace, index),
                named => Ok(named),
            },
        };
        Ok(self.program.define_function(symbol, compiled, &namer, false)?)
    }

    fn define_function_bytes(
        &mut self,
        id: FuncId,
        alignment: u64,
        bytes: &[u8],
        relocs: &[ModuleReloc],
    ) -> ModuleResult<()> {
        let symbol = self.definable(FuncOrDataId::Func(id))?;
        let mut compiled = CompiledFunction {
            code: bytes.into(),
            alignment: narrow_alignment(alignment),
            ..CompiledFunction::default()
        };
        for reloc in relocs {
            let (target, addend) = self.names.target(reloc)?;
            let target = RelocTarget::External(ExternalName::testcase(target.to_string()));
            compiled.relocs.push(Reloc::new(reloc.offset, RelocKind::Abs32, target, addend));
        }
        let params = Function::new().params;
        let namer = |name: &ExternalName| Symbol::external(name, &params);
        Ok(self.program.define_function(symbol, compiled, &namer, false)?)
    }

    fn define_data(&mut self, id: DataId, description: &DataDescription) -> ModuleResult<()> {
        let symbol = self.definable(FuncOrDataId::Data(id))?;
        let mut data = match &description.init {
            Init::Zeros { size } => Data::zeroed(*size),
            Init::Bytes { contents } => Data::new(&contents[..]),
            Init::Uninitialized => Err(self.program.malformed(symbol, "it has no contents"))?,
        };
        let declaration = self.names.declarations.get_data_decl(id);
        data.writable = declaration.writable;
        data.thread_local = declaration.tls;
        data.section.clone_from(&description.custom_section);
        data.retain = description.used;
        // A front end that gives no alignment may still use aligned accesses, which would fault.
        let natural = data.size.min(8).next_power_of_two() as u32;
        data.alignment = description.align.map_or(natural, narrow_alignment);
        for reloc in description.all_relocs(binemit::Reloc::Abs4) {
            let (target, addend) = self.names.target(&reloc)?;
            data.write_address(reloc.offset, target, addend);
        }
        Ok(self.program.define_data(symbol, data)?)
    }
}

/// One that is too large becomes one that a program refuses.
fn narrow_alignment(alignment: u64) -> u32 {
    alignment.try_into().unwrap_or(u32::MAX)
}

impl From<Error> for ModuleError {
    fn from(error: Error) -> Self {
        match error {
            Error::UndefinedSymbol(name) => Self::Undeclared(name),
            Error::DuplicateSymbol(name) => Self::DuplicateDefinition(name),
            Error::Link(_) => Self::Backend(error.into()),
            _ => Self::Compilation(error.into()),
        }
    }
}
