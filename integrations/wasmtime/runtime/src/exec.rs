//! Runs a WASI command, or one export of a module.

use crate::wasi::{self, Wasi};
use wasmtime::error::Context;
use wasmtime::{Instance, Module, Result, Store, Val, ValType, bail, ensure, format_err};

/// Runs a command. `argv` starts with its name.
pub fn start(module: &Module, argv: &[&str]) -> Result<()> {
    if module.get_export("_start").is_none() {
        bail!("the module exports no `_start`; name a function with --invoke");
    }
    let (mut store, instance) = instantiate(module, argv)?;
    instance.get_typed_func::<(), ()>(&mut store, "_start")?.call(&mut store, ())
}

/// Calls the export `name`, and prints its results, one a line.
pub fn invoke(module: &Module, path: &str, name: &str, args: &[&str]) -> Result<()> {
    let (mut store, instance) = instantiate(module, &[path])?;
    let func = instance.get_func(&mut store, name);
    let func = func.ok_or_else(|| format_err!("the module exports no function `{name}`"))?;
    let ty = func.ty(&store);
    let wanted = ty.params().len();
    ensure!(args.len() == wanted, "`{name}` takes {wanted} arguments, not {}", args.len());
    let args = ty.params().zip(args).map(|(ty, text)| {
        parse(&ty, text).with_context(|| format!("`{text}` is not a value of type {ty}"))
    });
    let args = args.collect::<Result<Vec<_>>>()?;

    // A WASI reactor must be initialised before any other call.
    if name != "_initialize"
        && let Ok(initialize) = instance.get_typed_func::<(), ()>(&mut store, "_initialize")
    {
        initialize.call(&mut store, ())?;
    }
    let mut results = vec![Val::I32(0); ty.results().len()];
    func.call(&mut store, &args, &mut results)?;
    results.iter().for_each(|result| println!("{}", show(result)));
    Ok(())
}

fn instantiate(module: &Module, argv: &[&str]) -> Result<(Store<Wasi>, Instance)> {
    let mut store = crate::store::new(module.engine(), Wasi::new(argv));
    let instance = wasi::linker(module)?.instantiate(&mut store, module)?;
    Ok((store, instance))
}

fn parse(ty: &ValType, text: &str) -> Result<Val> {
    Ok(match ty {
        ValType::I32 => Val::I32(integer(text, 32)? as i32),
        ValType::I64 => Val::I64(integer(text, 64)? as i64),
        ValType::V128 => Val::V128(integer(text, 128)?.into()),
        ValType::F32 => text.parse::<f32>()?.into(),
        ValType::F64 => text.parse::<f64>()?.into(),
        ValType::Ref(ty) if text == "null" => Val::null_ref(ty.heap_type()),
        ValType::Ref(_) => bail!("the only reference that can be given is `null`"),
    })
}

/// Parses a decimal or `0x` number that fits `bits`, as either signed or unsigned.
fn integer(text: &str, bits: u32) -> Result<u128> {
    let (negative, digits) = text.strip_prefix('-').map_or((false, text), |rest| (true, rest));
    let magnitude = match digits.strip_prefix("0x") {
        Some(hex) => u128::from_str_radix(hex, 16)?,
        None => digits.parse()?,
    };
    let limit = if negative { 1 << (bits - 1) } else { u128::MAX >> (128 - bits) };
    ensure!(magnitude <= limit, "it does not fit");
    Ok(if negative { magnitude.wrapping_neg() } else { magnitude })
}

fn show(value: &Val) -> String {
    match value {
        Val::I32(x) => x.to_string(),
        Val::I64(x) => x.to_string(),
        Val::F32(bits) => f32::from_bits(*bits).to_string(),
        Val::F64(bits) => f64::from_bits(*bits).to_string(),
        Val::V128(x) => format!("{:#034x}", x.as_u128()),
        other if other.ref_().is_some_and(|r| r.is_null()) => "null".into(),
        _ => "<reference>".into(),
    }
}
