//! Compiles a CLIF file with Cranelift's pulley32 backend, and prints the size of the code.

use anyhow::{Context as _, Result, anyhow};
use cranelift_codegen::ir::{Function, InstructionData, Opcode};
use cranelift_codegen::settings::{self, Configurable, Flags};
use cranelift_codegen::{Context, isa};

/// Pulley has no atomics. SQLite has a few atomic loads and stores, which become plain ones.
fn without_atomics(mut func: Function) -> Function {
    let offset = 0.into();
    let stencil = &mut func.stencil;
    let (layout, insts) = (&stencil.layout, &mut stencil.dfg.insts);
    for inst in layout.blocks().flat_map(|block| layout.block_insts(block)) {
        insts[inst] = match insts[inst] {
            InstructionData::LoadNoOffset { opcode: Opcode::AtomicLoad, flags, arg } => {
                InstructionData::Load { opcode: Opcode::Load, flags, arg, offset }
            }
            InstructionData::StoreNoOffset { opcode: Opcode::AtomicStore, flags, args } => {
                InstructionData::Store { opcode: Opcode::Store, flags, args, offset }
            }
            other => other,
        };
    }
    func
}

fn main() -> Result<()> {
    let path = std::env::args_os().nth(1).context("usage: pulley-peer FILE.clif")?;
    let mut flags = settings::builder();
    flags.set("opt_level", "speed")?;
    flags.set("enable_verifier", "false")?;
    let isa = isa::lookup_by_name("pulley32")?.finish(Flags::new(flags))?;

    let mut context = Context::new();
    let mut bytes = 0;
    for func in cranelift_reader::parse_functions(&std::fs::read_to_string(path)?)? {
        context.clear();
        context.func = without_atomics(func);
        let code = context.compile(&*isa, &mut Default::default());
        bytes += code.map_err(|e| anyhow!("{}: {}", e.func.name, e.inner))?.code_buffer().len();
    }
    println!("{bytes} bytes");
    Ok(())
}
