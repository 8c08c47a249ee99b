//! Executes a test script that the host has prepared.

use hexagon_wasmtime_shared::script::{
    Action, Command, Compiled, Ending, Number, Pattern, Script, Value,
};
use std::collections::BTreeMap;
use std::path::Path;
use wasmtime::{
    Engine, Error, ExternRef, FuncType, Global, GlobalType, Instance, Linker, Memory, MemoryType,
    Module, Mutability, Ref, RefType, Result, Store, Table, TableType, ThrownException, Trap, Val,
    ValType, WasmBacktrace, bail, ensure, format_err,
};

/// Prints a line for each failure, and then the numbers of passes and of failures. A pass is an
/// assertion that holds; a failure is any command that goes wrong.
pub fn run(engine: &Engine, folder: &Path) -> Result<()> {
    let script = Script::load(folder)?;
    let mut store = crate::store::new(engine, ());
    let linker = spectest(&mut store)?;
    let mut runner = Runner { folder, store, linker, instances: BTreeMap::new() };
    let (mut passed, mut failed) = (0, 0);
    for (line, command) in &script.commands {
        match runner.command(command) {
            Ok(()) if matches!(command, Command::Assert(..) | Command::Judged(_)) => passed += 1,
            Ok(()) => {}
            Err(error) => {
                failed += 1;
                println!("{}:{line}: {error:#}", script.name);
            }
        }
    }
    println!("{passed} {failed}");
    Ok(())
}

/// A linker with the module that the specification's scripts import from.
fn spectest(store: &mut Store<()>) -> Result<Linker<()>> {
    use ValType::{F32, F64, I32, I64};
    let mut linker = Linker::new(store.engine());
    linker.allow_shadowing(true);
    for (name, params) in [
        ("print", vec![]),
        ("print_i32", vec![I32]),
        ("print_i64", vec![I64]),
        ("print_f32", vec![F32]),
        ("print_f64", vec![F64]),
        ("print_i32_f32", vec![I32, F32]),
        ("print_f64_f64", vec![F64, F64]),
    ] {
        let ty = FuncType::new(store.engine(), params, []);
        linker.func_new("spectest", name, ty, |_, _, _| Ok(()))?;
    }
    for (name, ty, value) in [
        ("global_i32", I32, Val::I32(666)),
        ("global_i64", I64, Val::I64(666)),
        ("global_f32", F32, 666.6f32.into()),
        ("global_f64", F64, 666.6f64.into()),
    ] {
        let global = Global::new(&mut *store, GlobalType::new(ty, Mutability::Const), value)?;
        linker.define(&*store, "spectest", name, global)?;
    }
    let table_type = TableType::new(RefType::FUNCREF, 10, Some(20));
    let table = Table::new(&mut *store, table_type, Ref::Func(None))?;
    let memory = Memory::new(&mut *store, MemoryType::new(1, Some(2)))?;
    linker.define(&*store, "spectest", "table", table)?;
    linker.define(&*store, "spectest", "memory", memory)?;
    Ok(linker)
}

struct Runner<'a> {
    folder: &'a Path,
    store: Store<()>,
    linker: Linker<()>,
    /// By name; the current instance is also under `None`.
    instances: BTreeMap<Option<String>, Instance>,
}

impl Runner<'_> {
    fn command(&mut self, command: &Command) -> Result<()> {
        match command {
            Command::Module { name, module } => {
                // If this module fails, its assertions must not run against the one before.
                self.instances.remove(&None);
                let module = self.load(module)?;
                let instance = self.linker.instantiate(&mut self.store, &module)?;
                self.instances.extend([(None, instance), (name.clone(), instance)]);
            }
            Command::Register { alias, instance } => {
                let instance = self.instance(instance)?;
                self.linker.instance(&mut self.store, alias, instance)?;
            }
            Command::Perform(action) => _ = self.perform(action)??,
            Command::Assert(action, ending) => {
                let outcome = self.perform(action)?;
                self.judge(outcome, ending)?;
            }
            Command::Judged(verdict) => verdict.clone().map_err(Error::msg)?,
        }
        Ok(())
    }

    fn load(&self, module: &Compiled) -> Result<Module> {
        let number = module.clone().map_err(Error::msg)?;
        crate::load_precompiled(self.store.engine(), &Script::module_path(self.folder, number))
    }

    fn instance(&self, name: &Option<String>) -> Result<Instance> {
        self.instances.get(name).copied().ok_or_else(|| format_err!("the module is missing"))
    }

    /// The outer error says that the action could not be tried; the inner is its outcome.
    fn perform(&mut self, action: &Action) -> Result<Result<Vec<Val>>> {
        Ok(match action {
            Action::Invoke { instance, name, args } => {
                let func = self.instance(instance)?.get_func(&mut self.store, name);
                let func = func.ok_or_else(|| format_err!("no function `{name}`"))?;
                let ty = func.ty(&self.store);
                let args = args.iter().zip(ty.params()).map(|(arg, ty)| self.argument(arg, &ty));
                let args = args.collect::<Result<Vec<_>>>()?;
                let mut results = vec![Val::I32(0); ty.results().len()];
                func.call(&mut self.store, &args, &mut results).map(|()| results)
            }
            Action::Get { instance, name } => {
                let global = self.instance(instance)?.get_global(&mut self.store, name);
                let global = global.ok_or_else(|| format_err!("no global `{name}`"))?;
                Ok(vec![global.get(&mut self.store)])
            }
            Action::Instantiate(module) => {
                let module = self.load(module)?;
                self.linker.instantiate(&mut self.store, &module).map(|_| Vec::new())
            }
        })
    }

    fn argument(&mut self, value: &Value, ty: &ValType) -> Result<Val> {
        Ok(match (value, ty) {
            (&Value::Bits(Number::I32, bits), _) => Val::I32(bits as i32),
            (&Value::Bits(Number::I64, bits), _) => Val::I64(bits as i64),
            (&Value::Bits(Number::F32, bits), _) => Val::F32(bits as u32),
            (&Value::Bits(Number::F64, bits), _) => Val::F64(bits as u64),
            (&Value::Bits(Number::V128, bits), _) => Val::V128(bits.into()),
            (&Value::Extern(number), _) => ExternRef::new(&mut self.store, number)?.into(),
            (Value::Null, ValType::Ref(ty)) => Val::null_ref(ty.heap_type()),
            (Value::Null, _) => bail!("null is not a value of type {ty}"),
        })
    }

    fn judge(&mut self, outcome: Result<Vec<Val>>, ending: &Ending) -> Result<()> {
        match (outcome, ending) {
            (Ok(results), Ending::Returns(patterns)) => {
                let right = results.len() == patterns.len()
                    && results.iter().zip(patterns).all(|(got, wanted)| self.matches(got, wanted));
                ensure!(right, "expected {patterns:x?}, got {results:x?}");
            }
            (Ok(results), _) => bail!("expected a failure, got {results:x?}"),
            (Err(error), Ending::Traps(wanted)) => {
                let got = describe_trap(error)?;
                // Wasmtime does not say which element of a table was uninitialised.
                let element = "uninitialized element";
                let wanted = if wanted.starts_with(element) { element } else { wanted };
                ensure!(got.contains(wanted), "expected `{wanted}`, got `{got}`");
            }
            (Err(error), Ending::Throws) if error.is::<ThrownException>() => {
                self.store.take_pending_exception();
            }
            (Err(error), Ending::FailsToLink) if is_link_error(&error) => {}
            (Err(error), _) => return Err(error),
        }
        Ok(())
    }

    fn matches(&self, value: &Val, pattern: &Pattern) -> bool {
        match (pattern, value) {
            (&Pattern::Bits { ty, bits, mask }, _) => {
                bits_of(value).is_some_and(|got| got.0 == ty && got.1 & mask == bits)
            }
            (Pattern::Null, _) => value.ref_().is_some_and(|reference| reference.is_null()),
            (Pattern::Extern(wanted), Val::ExternRef(Some(reference))) => {
                let data = reference.data(&self.store).ok().flatten();
                wanted.is_none() || data.and_then(|data| data.downcast_ref()) == wanted.as_ref()
            }
            (Pattern::Func, Val::FuncRef(Some(_))) => true,
            (Pattern::Either(patterns), _) => patterns.iter().any(|one| self.matches(value, one)),
            _ => false,
        }
    }
}

fn bits_of(value: &Val) -> Option<(Number, u128)> {
    Some(match *value {
        Val::I32(x) => (Number::I32, x.cast_unsigned().into()),
        Val::I64(x) => (Number::I64, x.cast_unsigned().into()),
        Val::F32(bits) => (Number::F32, bits.into()),
        Val::F64(bits) => (Number::F64, bits.into()),
        Val::V128(x) => (Number::V128, x.as_u128()),
        _ => return None,
    })
}

fn is_link_error(error: &Error) -> bool {
    let text = format!("{error:#}");
    text.contains("unknown import") || text.contains("incompatible import type")
}

/// Describes a trap as `wasm trap: WHAT in inner+3, outer+7.`, so that a script can assert its
/// backtrace. Each frame is a function's name and the offset in its body. Any other error is
/// passed on.
fn describe_trap(error: Error) -> Result<String> {
    let Some(trap) = error.downcast_ref::<Trap>() else { return Err(error) };
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    let frames = frames.iter().map(|frame| {
        let offset = frame.func_offset().map_or("?".into(), |offset| offset.to_string());
        format!("{}+{offset}", frame.func_name().unwrap_or("?"))
    });
    Ok(format!("{trap} in {}.", frames.collect::<Vec<_>>().join(", ")))
}
