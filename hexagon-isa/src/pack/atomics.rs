//! Expands read-modify-write atomics into loops of a locked load and a conditional store. This
//! waits until after allocation because a spill inside the loop could lose the reservation each time.

use crate::mir::{BlockData, Edge, Function, Inst};
use crate::target::{Op, Reg};
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::ir::AtomicRmwOp;

fn is_atomic_loop(inst: &Inst) -> bool {
    matches!(inst.op, Op::AtomicCasW | Op::AtomicCasD | Op::AtomicRmwW | Op::AtomicRmwD)
}

pub(crate) fn run(func: &mut Function) {
    let blocks_before = func.blocks.len();
    for position in 0..func.order.len() {
        let block = func.order[position];
        while let Some(index) = func.blocks[block].insts.iter().rposition(is_atomic_loop) {
            let cold = func.blocks[block].cold;
            let [top, bottom, rest] = [(); 3].map(|()| func.new_block(cold));
            let data = &mut func.blocks[block];
            let insts = data.insts.split_off(index + 1);
            let atomic = data.insts.remove(index);
            let tail = BlockData {
                insts,
                exit: data.exit,
                edges: data.edges.clone(),
                cold,
                exit_loc: data.exit_loc,
                ..BlockData::default()
            };
            data.jump(Edge::to(top));
            func.blocks[rest] = tail;

            let (old, flag, address) =
                (atomic.def(), atomic.defs()[atomic.defs().len() - 1], atomic.uses()[0]);
            let sized = |word, pair| if old.is_pair() { pair } else { word };
            let locked = |op, regs: &[Reg]| atomic.replaced(op, regs, &[]);
            let mut insts = vec![locked(sized(Op::LoadWLocked, Op::LoadDLocked), &[old, address])];
            let new = if let [_, expected, new] = *atomic.uses() {
                insts.push(Inst::new(sized(Op::CmpEq, Op::Cmp64Eq), &[flag, old, expected], &[]));
                func.blocks[top].branch(flag, Edge::to(bottom), Edge::to(rest));
                new
            } else {
                func.blocks[top].jump(Edge::to(bottom));
                modify(
                    &mut insts,
                    AtomicRmwOp::all()[atomic.imms[0] as usize],
                    atomic.defs()[1],
                    old,
                    atomic.uses()[1],
                )
            };
            func.blocks[top].insts = insts;
            func.blocks[bottom].insts =
                vec![locked(sized(Op::StoreWLocked, Op::StoreDLocked), &[flag, address, new])];
            func.blocks[bottom].branch(flag, Edge::to(rest), Edge::to(top));
        }
    }
    if func.blocks.len() > blocks_before {
        func.sort_blocks();
    }
}

/// Works out the value to store, in `scratch` if it must be computed.
fn modify(
    insts: &mut Vec<Inst>,
    operation: AtomicRmwOp,
    scratch: Reg,
    old: Reg,
    operand: Reg,
) -> Reg {
    let ops = match operation {
        AtomicRmwOp::Xchg => return operand,
        AtomicRmwOp::Add => [Op::Add, Op::Add64],
        AtomicRmwOp::Sub => [Op::Sub, Op::Sub64],
        AtomicRmwOp::And | AtomicRmwOp::Nand => [Op::And, Op::And64],
        AtomicRmwOp::Or => [Op::Or, Op::Or64],
        AtomicRmwOp::Xor => [Op::Xor, Op::Xor64],
        AtomicRmwOp::Umin => [Op::Minu, Op::Minu64],
        AtomicRmwOp::Umax => [Op::Maxu, Op::Maxu64],
        AtomicRmwOp::Smin => [Op::Min, Op::Min64],
        AtomicRmwOp::Smax => [Op::Max, Op::Max64],
    };
    let size = usize::from(old.is_pair());
    insts.push(Inst::new(ops[size], &[scratch, old, operand], &[]));
    if operation == AtomicRmwOp::Nand {
        insts.push(Inst::new([Op::SubFromImm, Op::Not64][size], &[scratch, scratch], &[-1]));
    }
    scratch
}
