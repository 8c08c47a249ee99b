//! The settings that are Hexagon's own. The shared ones are `cranelift_codegen::settings`.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;
use cranelift_codegen::settings::{Configurable, SetError, SetResult};

/// The architecture versions that `cpu` accepts.
const CPUS: [u8; 9] = [66, 67, 68, 69, 71, 73, 75, 79, 81];

macro_rules! switches {
    ($($variant:ident $name:literal $default:literal $description:literal,)*) => {
        /// A setting that is on or off.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Switch { $($variant,)* }

        const SWITCHES: &[(&str, bool, &str)] = &[$(($name, $default, $description),)*];
    };
}

switches! {
    Checkers "enable_checkers" false "Check SSA form after every pass, the register allocation, the meaning of the scheduled code, and every packet.",
    Hvx "has_hvx" false "Use the 128-byte vector unit, which some cores lack.",
    AssumeAligned "assume_aligned" false "Take every load and store to have the `aligned` flag. One that is not then faults.",
    GuardedHeaps "has_guarded_heaps" false "Take heap accesses to have the form that Wasmtime's have, with clamped indices.",
    LongCalls "long_calls" false "Give every direct call a 32-bit range, not 8 MiB.",
    HardwareNan "enable_hardware_nan" false "Leave the all-ones NaN of Hexagon's arithmetic, which CLIF does not allow.",
    GenPredicate "enable_gen_predicate" true "Keep logic on comparison results in predicate registers.",
    RemoveExtends "enable_remove_extends" true "Drop extensions and masks that change no bit.",
    CommonGep "enable_common_gep" true "Reassociate, share and hoist address arithmetic.",
    GenExtract "enable_gen_extract" true "Turn shifts and masks into bit-field extracts.",
    GenInsert "enable_gen_insert" true "Turn mask-and-or into bit-field inserts.",
    FixedPoint "enable_fixed_point" true "Select the half, high, rounding and saturating instructions.",
    Peephole "enable_peephole" true "Remove predicate negations and needless transfers.",
    IfConversion "enable_if_conversion" true "Predicate small triangles and diamonds.",
    ExpandCondsets "enable_expand_condsets" true "Turn a mux into predicated producers.",
    Hoisting "enable_hoisting" true "Move loop-invariant instructions out of loops.",
    StrengthReduction "enable_strength_reduction" true "Step addresses through loops with post-increments.",
    MemoryOpt "enable_memory_opt" true "Reuse loaded values and form memops.",
    HardwareLoops "enable_hardware_loops" true "Count loops with loop0 and loop1.",
    Versioning "enable_versioning" true "Test alignment and bounds once, and keep a slow copy out of line.",
    Vectorizer "enable_vectorizer" true "Do several iterations of an inner loop at once, with packed instructions.",
    Unrolling "enable_unrolling" true "Unroll inner loops where that saves packets.",
    Pipelining "enable_pipelining" true "Overlap the iterations of inner loops by modulo scheduling.",
    Scheduler "enable_scheduler" true "Schedule before register allocation.",
    Spilling "enable_spill_planning" true "Choose spills by next use and frequency, ahead of the register allocator.",
    ShrinkWrapping "enable_shrink_wrapping" true "Build the frame only on the paths that need it.",
    CfgOptimizer "enable_cfg_optimizer" true "Thread jumps, invert branches and duplicate small tails.",
    CopyToCombine "enable_copy_to_combine" true "Turn two transfers into one combine.",
    Packetizer "enable_packetizer" true "Put up to four instructions in a packet.",
    Speculation "enable_speculation" true "Fill packets with instructions from beyond a branch.",
    NewValueJump "enable_new_value_jump" true "Let a producer, a compare and a jump share a packet.",
    Compounds "enable_compounds" true "Encode a compare or transfer and its jump in one word.",
    Duplexes "enable_duplexes" true "Encode two small instructions in one word.",
}

/// The values of Hexagon's own settings. Change them through [`Configurable`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Flags {
    cpu: u8,
    switches: u64,
}

/// A setting and its current value.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Setting {
    /// The name that [`Configurable::set`] takes.
    pub name: &'static str,
    /// One sentence on what it does.
    pub description: &'static str,
    /// The current value, spelt as [`Configurable::set`] takes it.
    pub value: String,
}

impl Default for Flags {
    fn default() -> Self {
        let defaults = SWITCHES.iter().enumerate().map(|(bit, row)| u64::from(row.1) << bit);
        Self { cpu: 67, switches: defaults.sum() }
    }
}

impl Flags {
    /// The architecture version: 67 for `cpu=v67`.
    pub fn cpu(&self) -> u8 {
        self.cpu
    }

    /// Whether code may use the vector unit.
    pub fn has_hvx(&self) -> bool {
        self.is_on(Switch::Hvx)
    }

    /// Every setting with its current value.
    pub fn iter(&self) -> impl Iterator<Item = Setting> + use<> {
        let cpu = Setting {
            name: "cpu",
            description: "The oldest architecture version that the code must run on.",
            value: format!("v{}", self.cpu),
        };
        let bits = self.switches;
        let switches = SWITCHES.iter().enumerate().map(move |(bit, &(name, _, description))| {
            Setting { name, description, value: (bits >> bit & 1 == 1).to_string() }
        });
        core::iter::once(cpu).chain(switches)
    }

    pub(crate) fn is_on(&self, switch: Switch) -> bool {
        self.switches >> switch as u32 & 1 == 1
    }

    pub(crate) fn with(mut self, switch: Switch, on: bool) -> Self {
        self.set_bit(switch as usize, on);
        self
    }

    fn set_bit(&mut self, bit: usize, on: bool) {
        self.switches = self.switches & !(1 << bit) | u64::from(on) << bit;
    }
}

fn parse_cpu(value: &str) -> SetResult<u8> {
    let name = value.strip_prefix("hexagon").unwrap_or(value);
    let names: Vec<String> = CPUS.iter().map(|version| format!("v{version}")).collect();
    match names.iter().position(|known| known == name) {
        Some(index) => Ok(CPUS[index]),
        None => Err(SetError::BadValue(format!("any among {}", names.join(", ")))),
    }
}

impl Configurable for Flags {
    fn set(&mut self, name: &str, value: &str) -> SetResult<()> {
        if name == "cpu" {
            self.cpu = parse_cpu(value)?;
            return Ok(());
        }
        let bit = SWITCHES.iter().position(|row| row.0 == name);
        let bit = bit.ok_or_else(|| SetError::BadName(name.into()))?;
        match value {
            "true" | "on" | "yes" | "1" => self.set_bit(bit, true),
            "false" | "off" | "no" | "0" => self.set_bit(bit, false),
            _ => return Err(SetError::BadValue("bool".into())),
        }
        Ok(())
    }

    fn enable(&mut self, name: &str) -> SetResult<()> {
        if name == "cpu" { Err(SetError::BadType) } else { self.set(name, "true") }
    }
}

impl fmt::Display for Flags {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "[hexagon]")?;
        self.iter().try_for_each(|setting| writeln!(f, "{} = {}", setting.name, setting.value))
    }
}
