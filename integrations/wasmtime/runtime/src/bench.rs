//! Counts the packets that a benchmark kernel executes.

use wasmtime::{Linker, Module, Result, Store};

/// Calls `setup`, `run` and `check`, and prints the checksum and the packets in `run`. Those
/// include Wasmtime's way in and out.
pub fn measure(module: &Module) -> Result<()> {
    let mut store = Store::new(module.engine(), ());
    crate::misalignment::make_fatal(&mut store);
    // A C library imports WASI to report errors, which a right run never does.
    let mut linker = Linker::new(module.engine());
    linker.define_unknown_imports_as_traps(module)?;
    let instance = linker.instantiate(&mut store, module)?;
    let setup = instance.get_typed_func::<(), ()>(&mut store, "setup")?;
    let run = instance.get_typed_func::<(), ()>(&mut store, "run")?;
    let check = instance.get_typed_func::<(), u32>(&mut store, "check")?;

    setup.call(&mut store, ())?;
    let before = packets_so_far()?;
    run.call(&mut store, ())?;
    let packets = packets_so_far()?.wrapping_sub(before);
    println!("{:08x} {packets}", check.call(&mut store, ())?);
    Ok(())
}

#[cfg(target_arch = "hexagon")]
fn packets_so_far() -> Result<u32> {
    let count;
    // SAFETY: this is `r0 = c20`, which the assembler cannot spell. QEMU counts packets there.
    #[expect(unsafe_code)]
    unsafe {
        std::arch::asm!(".word 0x6a14c000", out("r0") count, options(nostack));
    }
    Ok(count)
}

#[cfg(not(target_arch = "hexagon"))]
fn packets_so_far() -> Result<u32> {
    wasmtime::bail!("only Hexagon has packets")
}
