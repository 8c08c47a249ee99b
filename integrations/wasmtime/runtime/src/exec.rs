//! Runs a WASI command, or one export of a module.

use crate::{misalignment, values};
use hexagon_wasmtime_shared::Options;
use std::path::Path;
use std::{env, thread};
use wasmtime::error::Context;
use wasmtime::{
    Engine, Instance, Linker, Module, Result, Store, StoreLimits, StoreLimitsBuilder, Val, bail,
    ensure, format_err,
};
use wasmtime_wasi::p1::{self, WasiP1Ctx};
use wasmtime_wasi::{FsPerms, WasiCtxBuilder};

#[derive(clap::Args)]
pub struct Exec {
    #[command(flatten)]
    options: Options,
    /// Let the module reach the files in a folder, by its own name or by GUEST
    #[arg(long = "dir", value_name = "HOST[::GUEST]")]
    folders: Vec<String>,
    /// Give the module an environment variable, by default with its value here
    #[arg(long = "env", value_name = "NAME[=VALUE]")]
    variables: Vec<String>,
    /// Call this export with the arguments, and print its results
    #[arg(long, value_name = "NAME")]
    invoke: Option<String>,
    /// The module, and its arguments
    #[arg(required = true, last = true)]
    words: Vec<String>,
}

struct Host {
    wasi: WasiP1Ctx,
    limits: StoreLimits,
}

impl Exec {
    pub fn run(mut self, load: impl Fn(&Engine, &Path) -> Result<Module>) -> Result<()> {
        let engine = Engine::new(&self.options.config()?)?;
        let module = load(&engine, Path::new(&self.words[0]))?;
        if self.invoke.is_none() && module.get_export("_start").is_none() {
            bail!("the module exports no `_start`; name a function with --invoke");
        }
        let mut store = self.store(&engine)?;
        let mut linker = Linker::new(&engine);
        p1::add_to_linker_sync(&mut linker, |host: &mut Host| &mut host.wasi)?;
        if self.options.common.wasm.unknown_imports_trap == Some(true) {
            linker.define_unknown_imports_as_traps(&module)?;
        }
        if self.options.common.wasm.unknown_imports_default == Some(true) {
            linker.define_unknown_imports_as_default_values(&mut store, &module)?;
        }
        let instance = linker.instantiate(&mut store, &module)?;
        match &self.invoke {
            Some(name) => invoke(&mut store, instance, name, &self.words[1..]),
            None => instance.get_typed_func::<(), ()>(&mut store, "_start")?.call(&mut store, ()),
        }
    }

    fn store(&self, engine: &Engine) -> Result<Store<Host>> {
        let mut store = Store::new(engine, Host { wasi: self.wasi()?, limits: self.limits() });
        misalignment::make_fatal(&mut store);
        store.limiter(|host| &mut host.limits);
        let wasm = &self.options.common.wasm;
        if let Some(fuel) = wasm.fuel {
            store.set_fuel(fuel)?;
        }
        store.set_epoch_deadline(1);
        if let Some(timeout) = wasm.timeout {
            let engine = engine.clone();
            thread::Builder::new().spawn(move || {
                thread::sleep(timeout);
                engine.increment_epoch();
            })?;
        }
        Ok(store)
    }

    fn wasi(&self) -> Result<WasiP1Ctx> {
        let (mut wasi, options) = (WasiCtxBuilder::new(), &self.options.common.wasi);
        wasi.allow_blocking_current_thread(true);
        wasi.args(if self.invoke.is_some() { &self.words[..1] } else { &self.words });
        if options.inherit_stdin != Some(false) {
            wasi.inherit_stdin();
        }
        if options.inherit_stdout != Some(false) {
            wasi.inherit_stdout();
        }
        if options.inherit_stderr != Some(false) {
            wasi.inherit_stderr();
        }
        if options.inherit_env == Some(true) {
            wasi.inherit_env();
        }
        for variable in &self.variables {
            match (variable.split_once('='), env::var(variable)) {
                (Some((name, value)), _) => _ = wasi.env(name, value),
                (None, Ok(value)) => _ = wasi.env(variable, value),
                (None, Err(env::VarError::NotPresent)) => {}
                (None, Err(error)) => bail!("cannot pass on {variable}: {error}"),
            }
        }
        for folder in &self.folders {
            let (host, guest) = folder.split_once("::").unwrap_or((folder, folder));
            wasi.preopened_dir(host, guest, FsPerms::ReadWrite)
                .with_context(|| format!("cannot open the folder {host}"))?;
        }
        Ok(wasi.build_p1())
    }

    fn limits(&self) -> StoreLimits {
        let wasm = &self.options.common.wasm;
        let limits: [(_, fn(_, _) -> _); 5] = [
            (wasm.max_memory_size, StoreLimitsBuilder::memory_size),
            (wasm.max_table_elements, StoreLimitsBuilder::table_elements),
            (wasm.max_instances, StoreLimitsBuilder::instances),
            (wasm.max_tables, StoreLimitsBuilder::tables),
            (wasm.max_memories, StoreLimitsBuilder::memories),
        ];
        let mut builder = StoreLimitsBuilder::new();
        for (limit, set) in limits {
            if let Some(limit) = limit {
                builder = set(builder, limit);
            }
        }
        builder.trap_on_grow_failure(wasm.trap_on_grow_failure == Some(true)).build()
    }
}

/// Calls the export `name`, and prints its results, one a line.
fn invoke(store: &mut Store<Host>, instance: Instance, name: &str, args: &[String]) -> Result<()> {
    let func = instance.get_func(&mut *store, name);
    let func = func.ok_or_else(|| format_err!("the module exports no function `{name}`"))?;
    let ty = func.ty(&*store);
    let wanted = ty.params().len();
    ensure!(args.len() == wanted, "`{name}` takes {wanted} arguments, not {}", args.len());
    let args = ty.params().zip(args).map(|(ty, text)| {
        values::parse(&ty, text).with_context(|| format!("`{text}` is not a value of type {ty}"))
    });
    let args = args.collect::<Result<Vec<_>>>()?;

    // A WASI reactor must be initialised before any other call.
    if name != "_initialize"
        && let Ok(initialize) = instance.get_typed_func::<(), ()>(&mut *store, "_initialize")
    {
        initialize.call(&mut *store, ())?;
    }
    let mut results = vec![Val::I32(0); ty.results().len()];
    func.call(&mut *store, &args, &mut results)?;
    results.iter().for_each(|result| println!("{}", values::show(result)));
    Ok(())
}
