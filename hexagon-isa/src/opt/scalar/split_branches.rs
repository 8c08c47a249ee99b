//! Turns a branch on the `and` or `or` of two compares into two branches.
//!
//! Two jumps can share a packet with both their compares, where the logic would take a packet of
//! its own; and a loop's counter gets an exit to itself, as a hardware loop needs. Linear.

use crate::analysis::{Defs, Uses};
use crate::mir::{Edge, Exit, Function, Guard, Inst};
use crate::target::{Kind, Op, Reg};

pub(crate) fn applies(func: &Function) -> bool {
    func.insts().any(|inst| matches!(inst.op, Op::PAnd | Op::POr | Op::PAndNot | Op::POrNot))
}

pub(crate) fn run(func: &mut Function) {
    let (defs, uses) = (Defs::new(func), Uses::new(func));
    for position in 0..func.order.len() {
        let block = func.order[position];
        let Exit::Branch(pred) = func.blocks[block].exit else { continue };
        let own = |reg: Reg| defs.inst(func, reg).filter(|_| defs.block(reg) == Some(block));
        let logic = own(pred).filter(|_| uses.count(pred) == 1);
        let Some((logic, &[a, b])) = logic.map(|logic| (logic.op, logic.uses())) else { continue };
        // The edge that either test can decide on by itself, and the sense in which the second does.
        let (decided, second_sense) = match logic {
            Op::POr => (0, true),
            Op::POrNot => (0, false),
            Op::PAnd => (1, false),
            Op::PAndNot => (1, true),
            _ => continue,
        };
        let Some(compares) = own(a)
            .zip(own(b))
            .filter(|(a, b)| [a, b].iter().all(|test| test.row().opposite.is_some()))
        else {
            continue;
        };
        let mut tests = [Guard::when(a, decided == 0), Guard::when(b, second_sense)];
        // A counter is no load, and goes last.
        let reads_load = |test: &Inst| {
            test.uses()
                .iter()
                .any(|&reg| defs.inst(func, reg).is_some_and(|def| def.kind() == Kind::Load))
        };
        if reads_load(compares.1) && !reads_load(compares.0) {
            tests.reverse();
        }
        let second = func.new_block(func.blocks[block].cold);
        func.blocks[second].exit_loc = func.blocks[block].exit_loc;
        let [early, late] =
            [decided, 1 - decided].map(|edge| func.blocks[block].edges[edge].clone());
        for (home, test, onward) in [(block, tests[0], Edge::to(second)), (second, tests[1], late)]
        {
            let (taken, other) =
                if test.negated { (onward, early.clone()) } else { (early.clone(), onward) };
            func.blocks[home].branch(test.pred, taken, other);
        }
    }
    func.sort_blocks();
}
