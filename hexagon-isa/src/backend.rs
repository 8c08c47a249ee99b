//! The entry point: build a backend, then compile functions with it.

use crate::settings::{Flags as IsaFlags, Switch};
use crate::{CompiledFunction, Error, Observer, Routine, optimize, pipeline};
use alloc::format;
use alloc::string::ToString;
use core::fmt;
use cranelift_codegen::Context;
use cranelift_codegen::isa::{self, CallConv, OwnedTargetIsa, TargetFrontendConfig};
use cranelift_codegen::settings::{Configurable, Flags, SetResult};
use target_lexicon::{Architecture, PointerWidth, Triple};

/// No loader aligns code to more than a page.
const MAX_LOG2_ALIGNMENT: u8 = 16;

/// Collects Hexagon's own settings, through [`Configurable`], on the way to a [`Backend`].
#[derive(Clone, Debug)]
pub struct Builder {
    triple: Triple,
    isa_flags: IsaFlags,
}

impl Builder {
    /// The targets that the backend is tested for.
    pub const TARGETS: &[&str] =
        &["hexagon", "hexagon-unknown-linux-musl", "hexagon-unknown-none-elf"];

    /// Starts a backend for `triple`, whose architecture must be Hexagon.
    pub fn new(triple: Triple) -> Result<Self, Error> {
        if triple.architecture != Architecture::Hexagon {
            return Err(Error::UnknownTarget(triple.to_string()));
        }
        Ok(Self { triple, isa_flags: IsaFlags::default() })
    }

    /// Starts a backend for the triple spelt `name`.
    pub fn from_name(name: &str) -> Result<Self, Error> {
        Self::new(name.parse().map_err(|_| Error::UnknownTarget(name.into()))?)
    }

    /// The settings so far.
    pub fn isa_flags(&self) -> &IsaFlags {
        &self.isa_flags
    }

    /// Makes the backend, with Cranelift's shared settings.
    pub fn finish(&self, flags: Flags) -> Result<Backend, Error> {
        if flags.log2_min_function_alignment() > MAX_LOG2_ALIGNMENT {
            let what = format!("`log2_min_function_alignment` is at most {MAX_LOG2_ALIGNMENT}");
            return Err(Error::Limit(what));
        }
        let pulley = isa::lookup_by_name("pulley32").map_err(|e| Error::Internal(e.to_string()))?;
        let trusting_stand_in = pulley.finish(changed(&flags, &[("enable_verifier", "false")]))?;
        let stand_in = pulley.finish(flags)?;
        Ok(Backend {
            triple: self.triple.clone(),
            isa_flags: self.isa_flags,
            stand_in,
            trusting_stand_in,
        })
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
    isa_flags: IsaFlags,
    /// Cranelift's verifier learns the pointer width only from a `TargetIsa`, which cannot be
    /// implemented outside Cranelift. This is `pulley32`, with our flags; it never compiles.
    pub(crate) stand_in: OwnedTargetIsa,
    /// The same with the verifier off.
    pub(crate) trusting_stand_in: OwnedTargetIsa,
}

/// Working memory that [`Backend::compile_with`] reuses from one function to the next.
#[derive(Default)]
pub struct Scratch {
    pub(crate) regalloc: regalloc2::Ctx,
}

impl Backend {
    /// The target.
    pub fn triple(&self) -> &Triple {
        &self.triple
    }

    /// Cranelift's shared settings.
    pub fn flags(&self) -> &Flags {
        self.stand_in.flags()
    }

    /// Hexagon's own settings.
    pub fn isa_flags(&self) -> &IsaFlags {
        &self.isa_flags
    }

    /// What `cranelift-frontend` needs to know about the target.
    pub fn frontend_config(&self) -> TargetFrontendConfig {
        TargetFrontendConfig {
            default_call_conv: CallConv::SystemV,
            pointer_width: PointerWidth::U32,
            page_size_align_log2: 16,
        }
    }

    /// The names of the passes, in the order in which they first run.
    pub fn pass_names() -> impl Iterator<Item = &'static str> {
        pipeline::pass_names()
    }

    /// Verifies `context.func` and runs Cranelift's optimiser on it, as compiling does first.
    pub fn optimize(&self, context: &mut Context) -> Result<(), Error> {
        optimize::run(self, context, &mut ())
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
        pipeline::compile(self, context, scratch, observer)
    }

    /// Compiles a routine that [`RelocTarget::Routine`](crate::RelocTarget::Routine) names. Its
    /// relocations may name further routines.
    pub fn compile_routine(&self, routine: Routine) -> Result<CompiledFunction, Error> {
        pipeline::compile_routine(self, routine)
    }
}

impl Backend {
    /// Routines are shared between functions and objects, so they are compiled alike whatever the
    /// settings of their callers: optimised, and with no frame that they do not need.
    pub(crate) fn for_routines(&self) -> Result<Backend, Error> {
        let changes = [
            ("opt_level", "speed"),
            ("enable_nan_canonicalization", "false"),
            ("enable_licm", "true"),
            ("preserve_frame_pointers", "false"),
            ("bb_padding_log2_minus_one", "0"),
        ];
        // The caller replaces a NaN, if it has to.
        let isa_flags = self.isa_flags.with(Switch::HardwareNan);
        Builder { triple: self.triple.clone(), isa_flags }.finish(changed(self.flags(), &changes))
    }
}

/// `flags`, with some settings given other values.
fn changed(flags: &Flags, changes: &[(&str, &str)]) -> Flags {
    let mut builder = cranelift_codegen::settings::builder();
    for setting in flags.iter() {
        let own = setting.value_string();
        let value =
            changes.iter().find(|change| change.0 == setting.name).map_or(&*own, |change| change.1);
        builder.set(setting.name, value).expect("Cranelift accepts the values that it prints");
    }
    Flags::new(builder)
}

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Backend")
            .field("triple", &self.triple)
            .field("isa_flags", &self.isa_flags)
            .finish_non_exhaustive()
    }
}
