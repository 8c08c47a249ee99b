//! Extends a loop's narrow variable before the loop, if each iteration leaves it extended.
//!
//! ```text
//! top(m): x = sxtb(m); n = max(x,y); goto top(n)    =>    f = sxtb(first); top(m): n = max(m,y); goto top(n)
//! ```
//!
//! Linear.

use crate::analysis::{Cfg, KnownBits, Uses};
use crate::mir::{Exit, Function};
use crate::opt::scalar::field::Field;
use crate::target::Reg;

/// Leaves the extension in the loop for `remove-extends`, which calls this.
pub(crate) fn run(func: &mut Function, cfg: &Cfg, known: &KnownBits) -> bool {
    let mut uses: Option<Uses> = None;
    let mut changed = false;
    for position in 0..func.order.len() {
        let header = func.order[position];
        if !cfg.has_backward_edge(header) {
            continue;
        }
        for index in 0..func.blocks[header].insts.len() {
            let inst = func.blocks[header].insts[index];
            let Some(field) = Field::read_by(&inst).filter(|field| field.offset == 0) else {
                continue;
            };
            let params = &func.blocks[header].params;
            let Some(param) = params.iter().position(|&param| param == field.source) else {
                continue;
            };
            let is_extended = |reg: Reg| field.is_idle(known.of(reg));
            let arg =
                |func: &Function, block, edge: usize| func.blocks[block].edges[edge].args[param];
            let preds = cfg.preds(header).iter();
            let mut raw = preds.filter(|pred| !is_extended(arg(func, pred.block, pred.edge)));
            let (Some(&entry), None) = (raw.next(), raw.next()) else { continue };
            let uses = uses.get_or_insert_with(|| Uses::new(func));
            let is_plain_entry = cfg.position(entry.block) < position
                && func.blocks[entry.block].exit != Exit::Invoke;
            if is_plain_entry && uses.count(field.source) == 1 {
                let source = arg(func, entry.block, entry.edge);
                let extension = Field { source, ..field }.inst(func.new_reg(source.class()));
                func.blocks[entry.block].insts.push(extension.at(inst.loc));
                func.blocks[entry.block].edges[entry.edge].args[param] = extension.def();
                changed = true;
            }
        }
    }
    changed
}
