//! Right code that no pass makes. The checker judges meanings, so it has nothing against it.

use super::{Sample, is, next};
use crate::mir::{Area, Edge, Inst, Link};
use crate::target::{Kind, Op, Reg};

/// Two arms, and a join that loads, computes and stores.
const DIAMOND: &str = "function %f(i32, i32, i32) -> i32 {
    block0(v0: i32, v1: i32, v2: i32):
        brif v0, block1, block2
    block1:
        v3 = imul v1, v1
        istore8 v3, v2+20
        jump block3(v3)
    block2:
        v4 = rotl v1, v0
        istore16 aligned v4, v2+24
        jump block3(v4)
    block3(v5: i32):
        store notrap aligned v5, v1
        v6 = load.i32 notrap aligned v2
        v7 = popcnt v6
        v8 = bxor v7, v5
        store notrap aligned v8, v2+4
        return v8
    }";

fn diamond() -> Sample {
    Sample::unpacked(
        DIAMOND,
        &[("enable_if_conversion", "false"), ("enable_cfg_optimizer", "false")],
    )
}

/// Moves the first packet of the diamond's join to the end of each of `ways` ways in.
fn hoist(sample: &mut Sample, join: usize, ways: usize) {
    let inst = sample.after.traces[join].packets.remove(0).items[0].inst;
    let label = Link::Block(sample.after.traces[join].blocks[0]);
    let (jump, _) = sample.find(|inst| inst.link == label);
    let ends = [jump, (join - 1, sample.after.traces[join - 1].packets.len())];
    ends.into_iter().take(ways).for_each(|at| sample.insert(at, inst));
}

#[test]
fn instructions_may_move_up_past_a_join_if_every_way_gets_them() {
    let mut sample = diamond();
    let (join, _) = sample.at(Op::LoadW);
    assert!(sample.after.traces[join].packets.len() > 5);
    while sample.after.traces[join].packets.len() > 1 {
        let mut one_way = sample.clone();
        hoist(&mut one_way, join, 1);
        assert!(one_way.verdict().is_err());
        hoist(&mut sample, join, 2);
        sample.accepts();
    }
}

#[test]
fn blocks_may_be_renumbered() {
    let mut sample = diamond();
    let func = &mut sample.after;
    for trace in 1..func.traces.len() {
        let old = func.traces[trace].blocks[0];
        let new = func.blocks.push(func.blocks[old].clone());
        func.traces[trace].blocks[0] = new;
        let items = func.traces.iter_mut().flat_map(|t| &mut t.packets).flat_map(|p| &mut p.items);
        let jumps = items.filter(|item| item.inst.link == Link::Block(old));
        jumps.for_each(|item| item.inst.link = Link::Block(new));
    }
    sample.accepts();
}

#[test]
fn a_branch_whose_arms_do_nothing_may_go() {
    let mut sample = diamond();
    let (func, dead) = (&mut sample.before, Reg::word(15));
    let (entry, [left, right, rest]) = (func.entry(), [(); 3].map(|()| func.new_block(false)));
    func.blocks[rest] = core::mem::take(&mut func.blocks[entry]);
    func.blocks[entry].insts.push(Inst::new(
        Op::CmpEq,
        &[Reg::pred(3), Reg::word(1), Reg::word(2)],
        &[],
    ));
    func.blocks[entry].branch(Reg::pred(3), Edge::to(left), Edge::to(right));
    func.blocks[left].insts.push(Inst::copy(dead, Reg::word(1)));
    [left, right].into_iter().for_each(|arm| func.blocks[arm].jump(Edge::to(rest)));
    sample.accepts();
    sample.before.blocks[right].insts.push(Inst::copy(Reg::word(1), Reg::word(2)));
    assert!(sample.verdict().is_err());
}

#[test]
fn a_load_from_the_frame_may_move_up_past_a_branch() {
    let mut sample = Sample::unpacked(
        "function %f(i32, i32, i32) -> i32 {
             ss0 = explicit_slot 8
         block0(v0: i32, v1: i32, v2: i32):
             v3 = stack_addr.i32 ss0
             v4 = iadd v3, v1
             istore8 notrap v2, v4
             brif v0, block1, block2
         block1:
             v5 = load.i32 notrap aligned v3+4
             v6 = popcnt v5
             return v6
         block2:
             return v0
         }",
        &[("enable_if_conversion", "false")],
    );
    let load = sample.inst(is(Op::LoadW));
    let (early, late) = (Reg::SCRATCH, load.def());
    let hoisted = load.replaced(Op::LoadW, &[early, load.uses()[0]], &load.imms);
    *load = Inst::copy(late, early);
    let (store, _) = sample.find(|inst| inst.kind() == Kind::Store);
    let mut too_far = sample.clone();
    sample.insert(next(store), hoisted);
    sample.accepts();
    too_far.insert(store, hoisted);
    too_far.rejects("r0 has the wrong value");
}

#[test]
fn a_spill_may_live_in_a_register() {
    let mut sample = Sample::unpacked(
        "function %f(i32) -> i32 tail {
             sig0 = () tail
             fn0 = colocated %g sig0
         block0(v0: i32):
             try_call fn0(), sig0, block1, [default: block2]
         block1:
             return v0
         block2:
             trap user1
         }",
        &[("opt_level", "none")],
    );
    // Once the call is one that keeps r16.
    for call in sample.before.calls.values_mut() {
        call.clobbers = call.clobbers - [Reg::word(16)].into_iter().collect();
    }
    let is_spill = |inst: &Inst| inst.access.area == Area::Spill;
    let spills = [(); 2].map(|()| {
        let inst = sample.inst(is_spill);
        let copy = match inst.stored() {
            Some(value) => Inst::copy(Reg::word(16), value),
            None => Inst::copy(inst.def(), Reg::word(16)),
        };
        core::mem::replace(inst, copy).op
    });
    assert_eq!(spills, [Op::StoreW, Op::LoadW]);
    sample.accepts();
}

#[test]
fn a_load_made_for_its_trap_may_share_a_register_with_its_opposite() {
    let mut sample = Sample::new(
        "function %f(i32, i32, i32) -> i32 {
         block0(v0: i32, v1: i32, v2: i32):
             brif v0, block1, block2
         block1:
             v3 = load.i32 aligned v1+12
             v4 = smax v2, v3
             jump block3(v4)
         block2:
             v5 = load.i32 aligned v1+4
             jump block3(v2)
         block3(v6: i32):
             return v6
         }",
        &[],
    );
    let loads_at = |offset| move |inst: &Inst| inst.op == Op::LoadW && inst.imms[0] == offset;
    let shared = sample.inst(loads_at(12)).def();
    sample.inst(loads_at(4)).regs[0] = shared;
    let mut before = sample.before.blocks.values_mut().flat_map(|data| &mut data.insts);
    before.find(|inst| loads_at(4)(inst)).unwrap().regs[0] = shared;
    sample.accepts();
}
