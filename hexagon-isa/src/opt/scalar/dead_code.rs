//! Removes the instructions and block parameters that nothing with an effect depends on, cycles of
//! them included. Linear.

use crate::analysis::Cfg;
use crate::edit::retain_params;
use crate::mir::{Block, Function};
use crate::target::Reg;
use alloc::vec;
use alloc::vec::Vec;
use smallvec::SmallVec;

#[derive(Clone, Copy)]
enum Source {
    /// Physical, or the result of an instruction that stays anyway.
    Nothing,
    Inst(Block, u32),
    Param(Block, u32),
}

pub(crate) fn run(func: &mut Function) {
    let cfg = Cfg::of(func);
    let mut sources = vec![Source::Nothing; func.units()];
    let mut work: Vec<Reg> = Vec::new();
    for &block in &func.order {
        let data = &func.blocks[block];
        for (index, param) in (0..).zip(&data.params) {
            sources[param.units()].fill(Source::Param(block, index));
        }
        for (index, inst) in (0..).zip(&data.insts) {
            if inst.has_effects() {
                func.each_use(inst, |reg| work.push(reg));
            } else {
                inst.defs()
                    .iter()
                    .for_each(|def| sources[def.units()].fill(Source::Inst(block, index)));
            }
        }
        work.extend(data.exit_operand());
    }

    // Whatever is needed loses its source.
    while let Some(reg) = work.pop() {
        match sources[reg.unit()] {
            Source::Nothing => {}
            Source::Inst(block, index) => {
                let inst = &func.blocks[block].insts[index as usize];
                inst.defs().iter().for_each(|def| sources[def.units()].fill(Source::Nothing));
                func.each_use(inst, |reg| work.push(reg));
            }
            Source::Param(block, index) => {
                sources[func.blocks[block].params[index as usize].units()].fill(Source::Nothing);
                work.extend(
                    cfg.preds(block)
                        .iter()
                        .map(|p| func.blocks[p.block].edges[p.edge].args[index as usize]),
                );
            }
        }
    }

    let is_needed = |reg: &Reg| matches!(sources[reg.unit()], Source::Nothing);
    for position in 0..func.order.len() {
        let block = func.order[position];
        func.blocks[block].insts.retain(|inst| inst.defs().first().is_none_or(is_needed));
        if !func.blocks[block].params.iter().all(is_needed) {
            let keep: SmallVec<[bool; 8]> =
                func.blocks[block].params.iter().map(is_needed).collect();
            retain_params(func, &cfg, block, &keep);
        }
    }
}
