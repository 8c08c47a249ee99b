//! Has registers stand in for a loop's cells.

use super::survey::{Site, Survey};
use crate::analysis::CountedLoop;
use crate::edit::Cloned;
use crate::mir::{Block, Function, Inst};
use crate::opt::scalar::memops::loaded_from;
use crate::target::{AddressMode, Op};
use alloc::vec::Vec;

/// Changes the loop `cloned`, whose preheader is `fast`.
pub(super) fn keep(
    func: &mut Function,
    this: &CountedLoop,
    survey: &Survey,
    fast: Block,
    cloned: &Cloned,
) {
    let header = cloned.block(this.header);
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for cell in &survey.cells {
        let sites = || survey.sites.iter().filter(|site| site.span == Some(cell.span));
        let reader = sites().find(|site| site.inst.stored().is_none()).expect("a cell is read");
        let first = survey.load(func, &mut before, reader, cell.span);
        // Its low bytes are those of the cell.
        let mut value = first;
        if cell.is_updated {
            value = func.new_reg(first.class());
            func.blocks[header].params.push(value);
            func.blocks[fast].edges[0].args.push(first);
        }
        let mut last_store: Option<&Site> = None;
        for site in sites() {
            let inst = &mut func.blocks[cloned.block(site.block)].insts[site.index];
            if let Some(stored) = inst.stored() {
                (value, last_store) = (stored, Some(site));
                if cell.is_stored_late {
                    *inst = Inst::new(Op::Removed, &[], &[]);
                }
            } else if !cell.is_updated && inst.op == reader.inst.op {
                *inst = Inst::copy(inst.def(), value).at(inst.loc);
            } else {
                *inst = loaded_from(inst, value).at(inst.loc);
            }
        }
        let Some(Site { inst: store, .. }) = last_store else { continue };
        func.blocks[header].edges[0].args.push(value);
        if cell.is_stored_late {
            let base = survey.extents.0[cell.span.extent].start.build(func, &mut before);
            let op = store.op.with_mode(AddressMode::Offset).expect("every store has this form");
            let late = Inst::new(op, &[base, value], &[cell.span.low]);
            after.push(late.accessing(store.access).at(store.loc));
        }
    }
    func.blocks[fast].insts.splice(0..0, before);
    if !after.is_empty() {
        func.blocks[header].insts.retain(|inst| inst.op != Op::Removed);
        let way_out = func.split_edge(header, 1);
        func.blocks[way_out].insts = after;
    }
}
