//! The options that the compiler on the host and the runtime on Hexagon share.

use wasmtime::{Config, Result};
use wasmtime_cli_flags::CommonOptions;

/// Those of the `wasmtime` command, and `--set`. A module loads only where the options that shape its
/// code, such as fuel and the memory's reservation, are what they were when it was compiled.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    pub common: CommonOptions,
    /// Change a Cranelift or Hexagon setting
    #[arg(long = "set", value_name = "NAME[=VALUE]")]
    settings: Vec<String>,
}

impl Options {
    /// The configuration of an engine. Until this is called, `common` holds no values.
    pub fn config(&mut self) -> Result<Config> {
        for setting in self.settings.drain(..) {
            let (name, value) = setting.split_once('=').unwrap_or((&setting, "true"));
            self.common.codegen.cranelift.push((name.into(), Some(value.into())));
        }
        let mut config = self.common.config(None)?;
        let wasm = &self.common.wasm;
        if wasm.timeout.is_some() {
            config.epoch_interruption(true);
        }
        // No limit reaches the growth of a shared memory, and `wait` outlasts any deadline.
        let is_limited = wasm.max_memory_size.is_some() || wasm.timeout.is_some();
        config.shared_memory(wasm.shared_memory.unwrap_or(!is_limited));
        Ok(config)
    }
}
