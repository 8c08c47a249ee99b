//! What a read-modify-write atomic means: a loop of a locked load and a conditional store.

use crate::mir::{Block, BlockData, Edge, Function, Inst};
use crate::target::{Op, Reg};
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::ir::AtomicRmwOp;

/// Spells out each one in `func`.
pub(super) fn spell_out(func: &mut Function) {
    let atomics = [Op::AtomicCasW, Op::AtomicCasD, Op::AtomicRmwW, Op::AtomicRmwD];
    for block in func.order.clone() {
        while let Some(index) =
            func.blocks[block].insts.iter().rposition(|i| atomics.contains(&i.op))
        {
            let [start, rest] = [(); 2].map(|()| func.new_block(false));
            let data = &mut func.blocks[block];
            let (insts, atomic) = (data.insts.split_off(index + 1), data.insts.remove(index));
            let (exit, edges) = (data.exit, data.edges.clone());
            data.jump(Edge::to(start));
            func.blocks[rest] = BlockData { insts, exit, edges, ..BlockData::default() };
            write_loop(func, &atomic, start, rest);
        }
    }
}

fn write_loop(func: &mut Function, atomic: &Inst, start: Block, rest: Block) {
    let (defs, uses) = (atomic.defs(), atomic.uses());
    let (old, flag, address) = (defs[0], defs[defs.len() - 1], uses[0]);
    let [load, store, equal] = match old.is_pair() {
        true => [Op::LoadDLocked, Op::StoreDLocked, Op::Cmp64Eq],
        false => [Op::LoadWLocked, Op::StoreWLocked, Op::CmpEq],
    };
    let attempt = func.new_block(false);
    let mut insts = vec![atomic.replaced(load, &[old, address], &[])];
    let new = if let [_, expected, new] = *uses {
        insts.push(Inst::new(equal, &[flag, old, expected], &[]));
        func.blocks[start].branch(flag, Edge::to(attempt), Edge::to(rest));
        new
    } else {
        func.blocks[start].jump(Edge::to(attempt));
        modify(AtomicRmwOp::all()[atomic.imms[0] as usize], [defs[1], old, uses[1]], &mut insts)
    };
    func.blocks[start].insts = insts;
    func.blocks[attempt].insts = vec![atomic.replaced(store, &[flag, address, new], &[])];
    func.blocks[attempt].branch(flag, Edge::to(rest), Edge::to(start));
}

/// Appends what computes the new value, and returns its register.
fn modify(operation: AtomicRmwOp, regs @ [new, _, operand]: [Reg; 3], out: &mut Vec<Inst>) -> Reg {
    let (word, pair) = match operation {
        AtomicRmwOp::Xchg => return operand,
        AtomicRmwOp::Add => (Op::Add, Op::Add64),
        AtomicRmwOp::Sub => (Op::Sub, Op::Sub64),
        AtomicRmwOp::And | AtomicRmwOp::Nand => (Op::And, Op::And64),
        AtomicRmwOp::Or => (Op::Or, Op::Or64),
        AtomicRmwOp::Xor => (Op::Xor, Op::Xor64),
        AtomicRmwOp::Umin => (Op::Minu, Op::Minu64),
        AtomicRmwOp::Umax => (Op::Maxu, Op::Maxu64),
        AtomicRmwOp::Smin => (Op::Min, Op::Min64),
        AtomicRmwOp::Smax => (Op::Max, Op::Max64),
    };
    out.push(Inst::new(if new.is_pair() { pair } else { word }, &regs, &[]));
    out.extend((operation == AtomicRmwOp::Nand).then(|| match new.is_pair() {
        true => Inst::new(Op::Not64, &[new, new], &[]),
        false => Inst::new(Op::SubFromImm, &[new, new], &[-1]),
    }));
    new
}
