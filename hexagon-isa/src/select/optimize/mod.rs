//! Runs Cranelift's own passes, and keeps them from the input that they get wrong.

mod cells;
mod disguise;
mod memory;

use crate::error::Error;
use crate::mir::Observer;
use crate::target::Target;
use crate::target::settings::Switch;
use cranelift_codegen::Context;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::Function;
use cranelift_codegen::ir::function::FunctionStencil;
use cranelift_codegen::settings::OptLevel;

/// All of them, but for NaN canonicalisation, which `legalize` does.
pub(crate) fn run(
    target: &Target,
    context: &mut Context,
    observer: &mut dyn Observer,
) -> Result<(), Error> {
    observer.pass_started("optimize");
    if context.func.layout.entry_block().is_none() {
        return Err(Error::unsupported("a function with no blocks", None));
    }
    context.verify_if(&*target.stand_in)?;
    if target.is_on(Switch::AssumeAligned) {
        assume_aligned(&mut context.func)?;
    }
    // The input is what needs verifying, and Cranelift would do it again after each step.
    let isa = &*target.trusting_stand_in;
    context.flowgraph();
    context.eliminate_unreachable_code(isa)?;
    context.remove_constant_phis(isa)?;
    context.func.dfg.resolve_all_aliases();
    if target.flags().opt_level() != OptLevel::None
        && !is_deeply_nested(context)
        && !is_deeply_dominated(context)
    {
        run_egraph(target, context)?;
    }
    observer.pass_finished("optimize", &context.func);
    Ok(())
}

fn assume_aligned(func: &mut Function) -> Result<(), Error> {
    let FunctionStencil { dfg, layout, .. } = &mut func.stencil;
    for inst in layout.blocks().flat_map(|block| layout.block_insts(block)) {
        let opcode = dfg.insts[inst].opcode();
        if let Some(flags) =
            dfg.insts[inst].memflags_mut().filter(|_| opcode.can_load() || opcode.can_store())
        {
            let aligned = dfg.mem_flags.insert(dfg.mem_flags[*flags].with_aligned());
            *flags = aligned.map_err(|_| Error::Limit("too many different memory flags".into()))?;
        }
    }
    Ok(())
}

fn run_egraph(target: &Target, context: &mut Context) -> Result<(), Error> {
    if target.flags().enable_alias_analysis() {
        cells::promote(context);
    }
    let disguised = disguise::put_on(&mut context.func);
    let fences = if target.flags().enable_alias_analysis() {
        memory::keep_stores_before_cycles(context);
        None
    } else {
        Some(memory::Fences::insert(&mut context.func))
    };
    context.egraph_pass(&*target.trusting_stand_in, &mut Default::default())?;
    if let Some(fences) = fences {
        fences.remove(&mut context.func);
    }
    if disguised {
        disguise::take_off(&mut context.func);
    }
    context.func.dfg.resolve_all_aliases();
    Ok(())
}

/// The e-graph's time grows with the cube of the depth of a loop nest.
fn is_deeply_nested(context: &mut Context) -> bool {
    const MAX_DEPTH: usize = 64;
    if context.func.dfg.num_blocks() <= MAX_DEPTH {
        return false;
    }
    context.compute_loop_analysis();
    context
        .func
        .layout
        .blocks()
        .any(|block| context.loop_analysis.loop_level(block).level() > MAX_DEPTH)
}

/// For each instruction, the e-graph walks up the dominator tree to where its operands are made.
fn is_deeply_dominated(context: &Context) -> bool {
    const MAX_MEAN_DEPTH: u64 = 512;
    let (func, tree) = (&context.func, &context.domtree);
    if func.dfg.num_blocks() as u64 <= MAX_MEAN_DEPTH {
        return false;
    }
    let mut depths = SecondaryMap::<_, u64>::new();
    let (mut total, mut count) = (0, 0);
    for &block in tree.cfg_rpo() {
        depths[block] = tree.idom(block).map_or(0, |parent| depths[parent] + 1);
        let insts = func.layout.block_insts(block).count() as u64;
        (total, count) = (total + insts * depths[block], count + insts);
    }
    total > MAX_MEAN_DEPTH * count
}
