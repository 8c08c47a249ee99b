//! Makes each counted loop a hardware loop.
//!
//! ```text
//! n = count(r); top: work; repeat n, top    =>    loop0(top, r); top: { work }:endloop0
//! ```
//!
//! A loop with another inside it takes `loop1`. `count-loops` counts no more than two levels, and no
//! pass adds one. Linear.

use crate::analysis::{Cfg, Defs};
use crate::mir::{Block, Exit, Function, HardwareLoop, Inst, Link};
use crate::target::{Kind, Op};
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;

pub(crate) fn applies(func: &Function) -> bool {
    func.insts().any(|inst| inst.kind() == Kind::Loop)
}

pub(crate) fn run(func: &mut Function) {
    let (cfg, defs) = (Cfg::of(func), Defs::new(func));
    let ends = func.order.iter().filter_map(|&block| match func.blocks[block].exit {
        Exit::Repeat(count) => {
            Some((block, defs.site(count).expect("a count is an instruction's")))
        }
        _ => None,
    });
    let ends: Vec<(Block, (Block, usize))> = ends.collect();
    let mut visitor = SecondaryMap::<Block, Option<u32>>::new();
    for (id, (end, (home, index))) in (0..).zip(ends) {
        let starts_loop = |insts: &[Inst]| insts.iter().any(|inst| inst.kind() == Kind::Loop);
        // The count is live in the blocks that lead to its end without passing its start.
        let (mut is_outer, mut work) =
            (starts_loop(&func.blocks[home].insts[index + 1..]), vec![end]);
        while let Some(block) = work.pop() {
            if block != home && visitor[block].replace(id) != Some(id) {
                is_outer |= starts_loop(&func.blocks[block].insts);
                work.extend(cfg.preds(block).iter().map(|pred| pred.block));
            }
        }
        let hardware = HardwareLoop { id, level: is_outer.into() };
        let (by_register, by_number) =
            if is_outer { (Op::Loop1, Op::Loop1Imm) } else { (Op::Loop0, Op::Loop0Imm) };
        let start = &mut func.blocks[home].insts[index];
        let set_up = match *start.uses() {
            [trips] => start.replaced(by_register, &[trips], &[0]),
            _ => start.replaced(by_number, &[], &[0, start.imms[0]]),
        };
        *start = set_up.linked(Link::Loop(hardware));
        func.blocks[end].exit = Exit::EndLoop(hardware);
    }
    // These started loops whose ends can no longer be reached.
    for data in func.blocks.values_mut() {
        data.insts.retain(|inst| !matches!(inst.op, Op::Count | Op::CountImm));
    }
}
