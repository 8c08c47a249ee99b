//! What the compiler on the host and the runtime on Hexagon must agree on.

pub mod script;

use wasmtime::{Config, Result};

/// The address space that each linear memory gets, and so the most that it can grow to.
pub const MEMORY_RESERVATION: u64 = 512 << 20;

/// As [`MEMORY_RESERVATION`], for test scripts, which keep dozens of memories alive at once.
pub const SCRIPT_MEMORY_RESERVATION: u64 = 64 << 20;

const GC_HEAP_RESERVATION: u64 = 64 << 20;

/// The configuration of an engine for Hexagon. A module loads only into an engine with the
/// reservation that it was compiled for.
pub fn config(memory_reservation: u64) -> Result<Config> {
    let mut config = Config::new();
    config.target("hexagon-unknown-linux-musl")?;
    // The base and the bound of a memory that never moves stay in registers.
    config.memory_may_move(false).memory_reservation(memory_reservation);
    // Accesses share a bounds check if the guard covers their offsets, and the offset of an access
    // to a static array is its address.
    config.memory_guard_size(memory_reservation / 64);
    config.gc_heap_reservation(GC_HEAP_RESERVATION);
    Ok(config)
}

/// The Cranelift settings that go with [`config`]. A bounds check then faults by itself, beside
/// the access that it guards, where the Spectre mitigation would put a select before it.
pub const SETTINGS: [(&str, &str); 2] = [
    ("enable_heap_access_spectre_mitigation", "false"),
    ("enable_table_access_spectre_mitigation", "false"),
];
