//! Removes block parameters.

use super::Aliases;
use crate::analysis::Cfg;
use crate::mir::{Block, Function, Regs};
use smallvec::SmallVec;

/// Keeps the parameters of `block`, and the arguments for them, that `keep` marks.
pub(crate) fn retain_params(func: &mut Function, cfg: &Cfg, block: Block, keep: &[bool]) {
    let retain = |regs: &mut Regs| {
        let mut keep = keep.iter();
        regs.retain(|_| keep.next() == Some(&true));
    };
    retain(&mut func.blocks[block].params);
    cfg.preds(block)
        .iter()
        .for_each(|pred| retain(&mut func.blocks[pred.block].edges[pred.edge].args));
}

/// Removes the parameters that always get the same value, and says whether there were any.
pub(crate) fn remove_constant_params(func: &mut Function, cfg: &Cfg) -> bool {
    let mut aliases = Aliases::default();
    for position in 0..func.order.len() {
        let block = func.order[position];
        if func.blocks[block].params.is_empty() {
            continue;
        }
        let keep = func.blocks[block].params.iter().enumerate().map(|(index, &param)| {
            let args = cfg
                .preds(block)
                .iter()
                .map(|p| aliases.resolve(func.blocks[p.block].edges[p.edge].args[index]));
            let mut others = args.filter(|&arg| arg != param);
            let only = others.next().filter(|&first| others.all(|arg| arg == first));
            only.map(|value| aliases.set(param, value)).is_none()
        });
        let keep: SmallVec<[bool; 8]> = keep.collect();
        if keep.contains(&false) {
            retain_params(func, cfg, block, &keep);
        }
    }
    aliases.apply(func);
    !aliases.is_empty()
}
