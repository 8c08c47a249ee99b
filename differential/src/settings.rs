//! Random settings.

use fastrand::Rng;
use hexagon_isa::settings::Flags;

/// The switches of the optional passes.
pub fn passes() -> Vec<&'static str> {
    switches("true")
}

/// Hexagon's own switches that have this default.
fn switches(default: &str) -> Vec<&'static str> {
    Flags::default().iter().filter(|setting| setting.value == default).map(|s| s.name).collect()
}

/// Mostly the default pipeline, since that is what people use; else one pass off, or several.
pub fn random(seed: u64) -> Vec<String> {
    let rng = &mut Rng::with_seed(seed);
    let mut off = passes();
    rng.shuffle(&mut off);
    off.truncate([0, 0, 0, 1, 1, 3, off.len() / 2][rng.usize(..7)]);
    let others = [
        (8, "opt_level=none"),
        (10, "opt_level=speed_and_size"),
        (16, "regalloc_algorithm=single_pass"),
        (8, "cpu=v66"),
        (6, "is_pic"),
        (4, FRAME_POINTERS),
        (10, "enable_nan_canonicalization"),
        (6, PINNED_REGISTER),
    ];
    // The checkers are always on, and some accesses are misaligned.
    let own = switches("false")
        .into_iter()
        .filter(|name| !["enable_checkers", "assume_aligned"].contains(name));
    let others = others.into_iter().chain(own.map(|name| (10, name)));
    let others = others.filter(|&(rarity, _)| rng.u8(..rarity) == 0);
    let off = off.iter().map(|name| format!("{name}=false"));
    off.chain(others.map(|(_, setting)| setting.to_string())).collect()
}

/// A program uses the pinned register only with this setting,
pub const PINNED_REGISTER: &str = "enable_pinned_reg";
/// most long loops only with this one,
pub const HVX: &str = "has_hvx";
/// a heap only with this one,
pub const GUARDED_HEAPS: &str = "has_guarded_heaps";
/// and exceptions only with this one.
pub const FRAME_POINTERS: &str = "preserve_frame_pointers";

pub fn backend(settings: &[String]) -> anyhow::Result<hexagon_isa::Backend> {
    hexagon_filetests::backend(&settings.iter().map(String::as_str).collect::<Vec<_>>())
}

pub fn has(settings: &[String], name: &str) -> bool {
    settings.iter().any(|setting| setting == name)
}
