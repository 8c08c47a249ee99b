//! Wasmtime in a Rust program for Hexagon's Linux: a host function, the guest's memory, a trap, fuel
//! and a deadline.

use std::time::Duration;
use std::{env, thread};
use wasmtime::error::Context;
use wasmtime::{Caller, Config, Engine, Linker, Module, Result, Store, Trap};

/// A guest's pointer is an offset into its memory, and may be anything.
fn log(mut caller: Caller<()>, text: u32, length: u32) -> Result<()> {
    let memory = caller.get_export("memory").and_then(|item| item.into_memory());
    let bytes = memory.context("the guest has no memory")?.data(&caller);
    let text = bytes.get(text as usize..).and_then(|rest| rest.get(..length as usize));
    println!("guest says: {}", String::from_utf8_lossy(text.ok_or(Trap::MemoryOutOfBounds)?));
    Ok(())
}

/// Says why a call has trapped, and passes on any other error.
fn report(name: &str, result: Result<()>) -> Result<()> {
    let why = match result.as_ref().map_err(|error| error.downcast_ref()) {
        Err(Some(Trap::MemoryOutOfBounds)) => "out of bounds",
        Err(Some(Trap::OutOfFuel)) => "out of fuel",
        Err(Some(Trap::Interrupt)) => "past its deadline",
        _ => return result,
    };
    println!("{name} stopped: {why}");
    Ok(())
}

fn main() -> Result<()> {
    let path = env::args_os().nth(1).context("the argument is a .cwasm file")?;
    let engine = Engine::new(Config::new().consume_fuel(true).epoch_interruption(true))?;
    // SAFETY: the file is native code, so load only what you compiled yourself.
    let module = unsafe { Module::deserialize_file(&engine, path)? };

    let mut store = Store::new(&engine, ());
    store.set_fuel(100_000)?;
    store.set_epoch_deadline(1);
    let instance =
        Linker::new(&engine).func_wrap("host", "log", log)?.instantiate(&mut store, &module)?;
    let memory = instance.get_memory(&mut store, "memory").context("the guest has no memory")?;
    let shout = instance.get_typed_func::<(i32, i32), ()>(&mut store, "shout")?;
    let spin = instance.get_typed_func::<(), ()>(&mut store, "spin")?;

    memory.write(&mut store, 16, b"hello")?;
    shout.call(&mut store, (16, 5))?;
    report("shout", shout.call(&mut store, (-8, 4)))?;
    report("spin", spin.call(&mut store, ()))?;

    store.set_fuel(u64::MAX)?;
    thread::spawn(move || {
        thread::sleep(Duration::from_millis(100));
        engine.increment_epoch();
    });
    report("spin", spin.call(&mut store, ()))?;

    store.set_epoch_deadline(1);
    memory.write(&mut store, 16, b"still here")?;
    shout.call(&mut store, (16, 10))
}
