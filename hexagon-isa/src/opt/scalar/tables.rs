//! Takes the bias and the range check off a jump through a table, where a few more entries can do
//! their work.
//!
//! ```text
//! i = add(x,#-1); if i > 4 goto other; jump [a b c d e][i]    =>    jump [other a b c d e other other][x]
//! ```
//!
//! The check goes if the index has too few bits to pass the end, as an interpreter's opcode has. Linear.

use crate::analysis::{Cfg, Defs, KnownBits};
use crate::mir::{Block, Edge, Exit, Function, Inst, Table};
use crate::target::{Op, Reg};
use core::iter::repeat_n;

/// A table may grow by this many entries, and by five eighths of what it has.
const FREE_ENTRIES: usize = 6;

pub(crate) fn applies(func: &Function) -> bool {
    !func.tables.is_empty()
}

pub(crate) fn run(func: &mut Function) -> bool {
    let cfg = Cfg::of(func);
    let (defs, known) = (Defs::new(func), KnownBits::new(func, &cfg));
    let mut changed = false;
    for position in 0..func.order.len() {
        let switch = func.order[position];
        if let Some(dispatch) = Dispatch::find(func, &cfg, &defs, switch) {
            changed |= dispatch.widen(func, &defs, &known);
        }
    }
    func.sort_blocks();
    changed
}

/// A range check, whose edge 0 is the default, and the jump that it guards.
struct Dispatch {
    check: Block,
    switch: Block,
    table: Table,
    index: Reg,
    /// What the table is read with: `index`, or its clamp against Spectre.
    read: Reg,
}

impl Dispatch {
    fn find(func: &Function, cfg: &Cfg, defs: &Defs, switch: Block) -> Option<Dispatch> {
        let Exit::Switch(_, table) = func.blocks[switch].exit else { return None };
        let &[pred] = cfg.preds(switch) else { return None };
        let Exit::Branch(outside) = func.blocks[pred.block].exit else { return None };
        let test = defs.inst(func, outside).filter(|test| test.is(Op::CmpGtuImm))?;
        let (index, entries) = (test.uses()[0], func.tables[table].len());
        // With only what lowering made, nothing else relies on the check.
        let read = match &func.blocks[switch].insts[..] {
            [load] if load.op == Op::LoadWScaled => load.uses()[0],
            [start, load, sum] if (start.op, sum.op) == (Op::AddPc, Op::Add) => {
                match *load.uses() {
                    [base, read] if base == start.def() => read,
                    _ => return None,
                }
            }
            _ => return None,
        };
        let is_clamp = |mux: &Inst| mux.is(Op::MuxImmReg) && mux.uses() == [outside, index];
        let reads_index = read == index || defs.inst(func, read).is_some_and(is_clamp);
        let is_its_check = pred.edge == 1 && test.imms[0] as usize + 1 == entries;
        let dispatch = Dispatch { check: pred.block, switch, table, index, read };
        (reads_index && is_its_check).then_some(dispatch)
    }

    /// Says whether it was worth doing.
    fn widen(&self, func: &mut Function, defs: &Defs, known: &KnownBits) -> bool {
        let (table, entries) = (self.table, func.tables[self.table].len());
        let most = FREE_ENTRIES + entries * 5 / 8;
        let bias = defs.inst(func, self.index).filter(|sum| {
            sum.is(Op::AddImm)
                && sum.uses()[0].is_virtual()
                && (-(most as i32)..0).contains(&sum.imms[0])
        });
        let (index, before) =
            bias.map_or((self.index, 0), |sum| (sum.uses()[0], -sum.imms[0] as usize));
        let after = (known.of(index).possible() as usize).saturating_sub(before + entries - 1);
        let after = (after <= most - before).then_some(after);
        if before == 0 && after.is_none() {
            return false;
        }

        if before > 0 || after > Some(0) {
            // A table's edges have no arguments.
            let default = func.split_edge(self.check, 0);
            func.blocks[self.switch].edges.push(Edge::to(default));
            let edge = func.blocks[self.switch].edges.len() as u32 - 1;
            func.tables[table].splice(0..0, repeat_n(edge, before));
            func.tables[table].extend(repeat_n(edge, after.unwrap_or(0)));
        }
        let mut read = index;
        if after.is_some() {
            let onward = func.blocks[self.check].edges[1].clone();
            func.blocks[self.check].jump(onward);
        } else {
            let last = (before + entries - 1) as i32;
            let outside = func.append(self.check, Op::CmpGtuImm, &[index], &[last]);
            func.blocks[self.check].exit = Exit::Branch(outside);
            if self.read != self.index {
                read = func.append(self.check, Op::MuxImmReg, &[outside, index], &[0]);
            }
        }
        for inst in &mut func.blocks[self.switch].insts {
            inst.map_uses(|reg| if reg == self.read { read } else { reg });
        }
        true
    }
}
