//! The entry point: build a backend, then compile functions with it.

use crate::compiled::CompiledFunction;
use crate::error::{Error, QURT, TARGETS};
use crate::mir::{Observer, Scratch};
use crate::pipeline;
use crate::select::optimize;
use crate::target::settings::Flags as IsaFlags;
use crate::target::{Intrinsic, Routine, Target};
use alloc::string::ToString;
use alloc::sync::Arc;
use core::fmt;
use cranelift_codegen::Context;
use cranelift_codegen::isa::{CallConv, TargetFrontendConfig};
use cranelift_codegen::settings::{Configurable, Flags, SetResult};
use target_lexicon::{Architecture, PointerWidth, Triple};

/// Collects Hexagon's own settings, through [`Configurable`], on the way to a [`Backend`].
#[derive(Clone, Debug)]
pub struct Builder {
    triple: Triple,
    isa_flags: IsaFlags,
}

impl Builder {
    /// The targets that the backend is tested for.
    pub const TARGETS: &[&str] = TARGETS;

    /// Starts a backend for `triple`, whose architecture must be Hexagon.
    pub fn new(triple: Triple) -> Result<Self, Error> {
        if triple.architecture != Architecture::Hexagon {
            return Err(Error::UnknownTarget(triple.to_string()));
        }
        Ok(Self { triple, isa_flags: IsaFlags::default() })
    }

    /// Starts a backend for the triple spelt `name`. For QuRT, [`Backend::triple`] is that of bare metal.
    pub fn from_name(name: &str) -> Result<Self, Error> {
        let name = if name == QURT { "hexagon-unknown-none-elf" } else { name };
        Self::new(name.parse().map_err(|_| Error::UnknownTarget(name.into()))?)
    }

    /// The settings so far.
    pub fn isa_flags(&self) -> &IsaFlags {
        &self.isa_flags
    }

    /// Makes the backend, with Cranelift's shared settings.
    pub fn finish(&self, flags: Flags) -> Result<Backend, Error> {
        Ok(Backend { triple: self.triple.clone(), target: Target::new(flags, self.isa_flags)? })
    }
}

impl Configurable for Builder {
    fn set(&mut self, name: &str, value: &str) -> SetResult<()> {
        self.isa_flags.set(name, value)
    }

    fn enable(&mut self, name: &str) -> SetResult<()> {
        self.isa_flags.enable(name)
    }
}

/// Compiles CLIF to Hexagon code. It never changes once built, is cheap to clone, and can be
/// shared between threads.
#[derive(Clone)]
pub struct Backend {
    triple: Triple,
    target: Target,
}

impl Backend {
    /// The target.
    pub fn triple(&self) -> &Triple {
        &self.triple
    }

    /// Cranelift's shared settings.
    pub fn flags(&self) -> &Flags {
        self.target.flags()
    }

    /// Hexagon's own settings.
    pub fn isa_flags(&self) -> &IsaFlags {
        self.target.isa_flags()
    }

    /// What `cranelift-frontend` needs to know about the target.
    pub fn frontend_config(&self) -> TargetFrontendConfig {
        TargetFrontendConfig {
            default_call_conv: CallConv::SystemV,
            pointer_width: PointerWidth::U32,
            page_size_align_log2: 16,
        }
    }

    /// The same backend, for a program that defines these functions. It matters only for names that
    /// start with `Q6_`: a call of any other such function is an [`Intrinsic`].
    #[must_use]
    pub fn defining<'a>(&self, functions: impl IntoIterator<Item = &'a str>) -> Backend {
        let own = functions.into_iter().filter(|name| name.starts_with(Intrinsic::PREFIX));
        let mut backend = self.clone();
        Arc::make_mut(&mut backend.target.own_functions).extend(own.map(ToString::to_string));
        backend
    }

    /// The names of the passes, in the order in which they first run.
    pub fn pass_names() -> impl Iterator<Item = &'static str> {
        pipeline::pass_names()
    }

    /// The names of the instruction table's rows, less those that have no encoding, or that only an
    /// intrinsic asks for.
    pub fn instruction_names() -> impl Iterator<Item = &'static str> {
        let rows = crate::target::Op::ALL.iter().map(|op| op.row());
        rows.filter(|row| row.fixed_mask != 0 && !row.by_name).map(|row| row.name)
    }

    /// Verifies `context.func` and runs Cranelift's optimiser on it, as compiling does first.
    pub fn optimize(&self, context: &mut Context) -> Result<(), Error> {
        optimize::run(&self.target, context, &mut ())
    }

    /// Compiles `context.func`, and leaves it optimised. `context.compiled_code()` stays `None`.
    pub fn compile(&self, context: &mut Context) -> Result<CompiledFunction, Error> {
        self.compile_with(context, &mut Scratch::default(), &mut ())
    }

    /// As [`compile`](Self::compile), but reuses `scratch` and reports to `observer`.
    pub fn compile_with(
        &self,
        context: &mut Context,
        scratch: &mut Scratch,
        observer: &mut dyn Observer,
    ) -> Result<CompiledFunction, Error> {
        pipeline::compile(&self.target, context, scratch, observer)
    }

    /// Compiles a routine that [`RelocTarget::Routine`](crate::RelocTarget::Routine) names. Its
    /// relocations may name further routines.
    pub fn compile_routine(&self, routine: Routine) -> Result<CompiledFunction, Error> {
        pipeline::compile_routine(&self.target, routine)
    }
}

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Backend")
            .field("triple", &self.triple)
            .field("isa_flags", self.isa_flags())
            .finish_non_exhaustive()
    }
}
