//! The machine that is being compiled for, with all the settings.

use super::settings::{Flags as IsaFlags, Switch};
use crate::error::Error;
use alloc::collections::BTreeSet;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{Configurable, Flags, OptLevel, RegallocAlgorithm};

/// No loader aligns code to more than a page.
const MAX_LOG2_ALIGNMENT: u8 = 16;

#[derive(Clone)]
pub(crate) struct Target {
    isa_flags: IsaFlags,
    /// Cranelift's verifier learns the pointer width only from a `TargetIsa`, which cannot be
    /// implemented outside Cranelift. This is `pulley32`, with our flags; it never compiles.
    pub stand_in: OwnedTargetIsa,
    /// The same with the verifier off.
    pub trusting_stand_in: OwnedTargetIsa,
    /// The functions that the program defines under the names of intrinsics.
    pub own_functions: Arc<BTreeSet<String>>,
}

impl Target {
    pub fn new(flags: Flags, isa_flags: IsaFlags) -> Result<Target, Error> {
        if flags.log2_min_function_alignment() > MAX_LOG2_ALIGNMENT {
            let what = format!("`log2_min_function_alignment` is at most {MAX_LOG2_ALIGNMENT}");
            return Err(Error::Limit(what));
        }
        let pulley = isa::lookup_by_name("pulley32").map_err(|e| Error::Internal(e.to_string()))?;
        let trusting_stand_in = pulley.finish(changed(&flags, &[("enable_verifier", "false")]))?;
        Ok(Target {
            isa_flags,
            stand_in: pulley.finish(flags)?,
            trusting_stand_in,
            own_functions: Arc::default(),
        })
    }

    pub fn flags(&self) -> &Flags {
        self.stand_in.flags()
    }

    pub fn isa_flags(&self) -> &IsaFlags {
        &self.isa_flags
    }

    /// Some switches are also subject to Cranelift's own settings for the same thing.
    pub fn is_on(&self, switch: Switch) -> bool {
        self.isa_flags.is_on(switch)
            && match switch {
                Switch::Hoisting => self.flags().enable_licm(),
                Switch::MemoryOpt => self.flags().enable_alias_analysis(),
                Switch::Spilling => !self.allocates_quickly(),
                _ => true,
            }
    }

    pub fn optimizing(&self) -> bool {
        self.flags().opt_level() != OptLevel::None
    }

    /// Cranelift's default is `backtracking`, so at `opt_level=none` that cannot be told from no choice.
    pub fn allocates_quickly(&self) -> bool {
        !self.optimizing() || self.flags().regalloc_algorithm() == RegallocAlgorithm::SinglePass
    }

    /// Whether speed may be bought with size.
    pub fn may_grow(&self) -> bool {
        self.flags().opt_level() == OptLevel::Speed
    }

    /// Routines are shared between functions and objects, so they are compiled alike whatever the
    /// settings of their callers: optimised, and with no frame that they do not need.
    pub fn for_routines(&self) -> Result<Target, Error> {
        let changes = [
            ("opt_level", "speed"),
            ("enable_nan_canonicalization", "false"),
            ("enable_licm", "true"),
            ("regalloc_algorithm", "backtracking"),
            ("preserve_frame_pointers", "false"),
            ("bb_padding_log2_minus_one", "0"),
        ];
        // The caller replaces a NaN, if it has to.
        let isa_flags = self
            .isa_flags
            .with(Switch::HardwareNan, true)
            .with(Switch::Hvx, false)
            .with(Switch::AssumeAligned, false);
        Target::new(changed(self.flags(), &changes), isa_flags)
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
